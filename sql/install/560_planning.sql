-- What the planner is told, and how its plans are shown. Its rules are in src/plan.

-- What the catalog and the records say of a key's uniqueness, the most telling first. A part of the
-- key that is unique speaks for the whole. With no evidence there is one row, with only the key.
CREATE FUNCTION incql_internal.key_evidence(relation oid, key text[], key_params jsonb, reference text)
RETURNS TABLE (key_columns text[], key_constraint text, said_of text, outcome incql.outcome,
               assurance incql.assurance, source text, profile text, applies boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    relation_name CONSTANT text := incql_internal.subject_name(relation);
    parts CONSTANT text[] := incql_internal.profile_reference(reference);
    key_profile CONSTANT text := parts[1] || '@' || coalesce(
        parts[2], (SELECT p.version::text FROM incql_internal.find_profile(parts[1]) p), '1');
BEGIN
    RETURN QUERY
    WITH said (name, columns, params, outcome, assurance, source, profile) AS (
        SELECT incql_internal.constraint_name(k.kind, relation_name, k.columns, k.params, 'exact@1'),
               k.columns, k.params,
               (CASE WHEN k.doubts = '[]' THEN 'passed' ELSE 'undetermined' END)::incql.outcome,
               (CASE WHEN k.doubts = '[]' THEN 'attested' ELSE 'unknown' END)::incql.assurance,
               'catalog', 'exact@1'
        FROM incql_internal.catalog_keys(relation) k WHERE k.kind = 'unique_key' AND k.columns <@ key
        UNION ALL
        SELECT c.scope, c.columns, c.params, c.outcome, c.assurance, c.source, c.profile
        FROM incql.current_constraints c
        WHERE c.subject = relation_name AND c.kind IN ('unique_key', 'primary_key_shape')
          AND c.columns <@ key AND c.source <> 'catalog'
    )
    SELECT key, incql_internal.constraint_name('unique_key', relation_name, key, key_params, key_profile),
           s.name, s.outcome, s.assurance, s.source, s.profile,
           s.profile = key_profile AND s.params = key_params AS is_under_same_equality
    FROM (SELECT) AS one
    LEFT JOIN said s ON s.columns @> key OR s.outcome = 'passed'
    ORDER BY is_under_same_equality DESC, s.outcome IN ('failed', 'mixed') DESC,
             s.outcome = 'passed' DESC, s.source = 'catalog' DESC, s.name COLLATE "C";
END
$$;

-- A proof of what the source once was must not outweigh a difference that was found later, whichever
-- assertion of the same relations found it.
CREATE FUNCTION incql_internal.failed_since_commitment(assertion_id bigint, commitment text)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM (SELECT other.name, array_agg(other.id) AS revisions
                 FROM incql.assertions this, incql.assertions other
                 WHERE this.id = failed_since_commitment.assertion_id AND other.kind = 'comparison'
                   AND other.subjects @> this.subjects GROUP BY other.name) a,
                incql.project(a.name) state, incql.observations o, incql.commitments c
    WHERE o.id = ANY (state.observation_ids) AND o.assertion_id = ANY (a.revisions)
      AND c.name = commitment AND o.outcome IN ('failed', 'mixed') AND o.assurance IN ('verified', 'sampled')
      AND o.source_commitment IS DISTINCT FROM commitment AND o.recorded_at > c.committed_at);

CREATE TYPE incql.plan_step AS (
    plan_id            bigint,
    status             text,
    strategy           text,
    step               integer,
    action             text,
    planned_step       text,
    subject            text,
    required_for       text,
    required_assurance incql.assurance,
    outcome            incql.outcome,
    assurance          incql.assurance,
    source             text,
    estimated_seconds  numeric,
    detail             text,
    rejected           jsonb,
    diagnostics        jsonb
);
COMMENT ON TYPE incql.plan_step IS
    'A step of a plan. outcome, assurance and source are the evidence so far for a precondition.';

CREATE FUNCTION incql.plan_steps(plan bigint) RETURNS SETOF incql.plan_step
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT p.id, p.status, p.strategy, listed.place::integer, s.action, s.planned_step, s.subject,
           s.required_for, s.required_assurance, s.outcome, s.assurance, s.source, s.estimated_seconds,
           s.detail, last.rejected, last.diagnostics
    FROM incql.plans p
    CROSS JOIN jsonb_array_elements(p.steps) WITH ORDINALITY AS listed (step, place)
    CROSS JOIN jsonb_populate_record(NULL::incql.plan_step, listed.step) s
    LEFT JOIN LATERAL (SELECT p.rejected, p.diagnostics::jsonb) AS last
           ON listed.place = jsonb_array_length(p.steps)
    WHERE p.id = plan ORDER BY listed.place;
END;
COMMENT ON FUNCTION incql.plan_steps IS
    'The steps of a stored plan. The last has the rejected strategies and the diagnostics.';
GRANT EXECUTE ON FUNCTION incql.plan_steps TO incql_reader;

CREATE FUNCTION incql.plan_verification(
    assertion text, assurance incql.assurance DEFAULT NULL, source regclass DEFAULT NULL,
    target regclass DEFAULT NULL, key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL,
    options jsonb DEFAULT NULL, profile text DEFAULT NULL)
RETURNS SETOF incql.plan_step LANGUAGE c AS 'MODULE_PATHNAME', 'incql_plan_verification';
COMMENT ON FUNCTION incql.plan_verification IS
    'Declares the assertion as incql.verify() would, stores its plan and returns the steps.';
GRANT EXECUTE ON FUNCTION incql.plan_verification TO incql_writer;

CREATE FUNCTION incql_internal.plan_lines(plan jsonb, costs boolean) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item jsonb;
BEGIN
    RETURN NEXT format('Verify %s: %s', plan ->> 'assertion', coalesce(plan ->> 'strategy', 'no strategy'))
        || CASE WHEN costs THEN format('  (seconds=%s rows=%s)', coalesce(plan ->> 'estimated_seconds', '0'),
                                       plan #>> '{coverage,estimated_rows}') ELSE '' END;
    RETURN NEXT format('  Status: %s', concat_ws(', ', plan ->> 'status', plan ->> 'decision'));
    RETURN NEXT format('  Requested: %s, under profile %s@%s', plan ->> 'requested_assurance',
                       plan ->> 'profile', plan ->> 'profile_version');
    RETURN QUERY SELECT format('  %s: %s (%s)', initcap(a ->> 'side'), a ->> 'relation', a ->> 'access')
                 FROM jsonb_array_elements(plan -> 'adapter_requirements') a;
    RETURN NEXT format('  Covers: %s', plan #>> '{coverage,of}')
        || coalesce(', a fraction of ' || nullif(nullif(plan #>> '{coverage,fraction}', '1'), '0'), '');
    RETURN QUERY SELECT '  Omits: ' || (o ->> 'message')
                 FROM jsonb_array_elements(plan #> '{coverage,omissions}') o;
    FOR item IN SELECT jsonb_array_elements(plan -> 'steps') LOOP
        RETURN NEXT concat('  ->  ', item ->> 'planned_step', ' on ' || (item ->> 'subject'),
                           CASE WHEN costs THEN '  (seconds=' || (item ->> 'estimated_seconds') || ')' END);
        RETURN NEXT '        ' || (item ->> 'detail');
        IF item ? 'required_for' THEN
            RETURN NEXT format('        Required for %s, as %s.', item ->> 'required_for',
                               item ->> 'required_assurance');
        END IF;
    END LOOP;
    RETURN QUERY SELECT '  Fallback: ' || (plan ->> 'fallback') WHERE plan ->> 'fallback' IS NOT NULL;
    RETURN QUERY SELECT format('  Rewrite: %s. %s', r ->> 'rewrite', r ->> 'sound_because')
                 FROM jsonb_array_elements(plan -> 'rewrites') r;
    RETURN QUERY SELECT format('  Evidence: %s is %s', e ->> 'constraint', e ->> 'weakness')
                 FROM jsonb_array_elements(plan -> 'available_evidence') e;
    RETURN QUERY SELECT concat('  Rejected: ', r ->> 'strategy', '. ', r ->> 'reason',
                               CASE WHEN costs THEN '  (seconds=' || (r ->> 'estimated_seconds') || ')' END)
                 FROM jsonb_array_elements(plan -> 'rejected') r;
    RETURN QUERY SELECT format('  Note: %s. %s', d ->> 'code', d ->> 'message')
                 FROM jsonb_array_elements(plan -> 'diagnostics') d;
END
$$;

-- omitted lists members that the JSON form is to leave out.
CREATE FUNCTION incql_internal.show_plan(plan bigint, format text, costs boolean, omitted text[])
RETURNS SETOF text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    document jsonb;
BEGIN
    IF (format IN ('text', 'json')) IS NOT TRUE THEN
        RAISE EXCEPTION 'invalid format: %', quote_nullable(format) USING
            ERRCODE = 'invalid_parameter_value', DETAIL = 'It is one of a fixed set of words.',
            HINT = 'Use one of: text, json.';
    END IF;
    SELECT to_jsonb(p) || jsonb_build_object('assertion', a.name, 'decision', d.decision) INTO document
    FROM incql.plans p JOIN incql.assertions a ON a.id = p.assertion_id
    LEFT JOIN incql.plan_decisions d ON d.plan_id = p.id
    WHERE p.id = plan;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'plan % does not exist', quote_nullable(plan) USING
            ERRCODE = 'undefined_object', DETAIL = 'None is stored under this id.',
            HINT = 'Look the id up in incql.plans.';
    ELSIF format = 'json' THEN
        RETURN NEXT jsonb_pretty(document - omitted);
    ELSE
        RETURN QUERY SELECT incql_internal.plan_lines(document, costs);
    END IF;
END
$$;
GRANT EXECUTE ON FUNCTION incql_internal.plan_lines, incql_internal.show_plan TO incql_reader;

CREATE FUNCTION incql.explain_plan(plan bigint, format text DEFAULT 'text', costs boolean DEFAULT true)
RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.show_plan(plan, format, costs, '{}');
END;
COMMENT ON FUNCTION incql.explain_plan IS 'A stored plan as lines of text, or as one JSON document.';
GRANT EXECUTE ON FUNCTION incql.explain_plan TO incql_reader;

-- Planning may revise the assertion, which would close its gate, so this takes all of it back.
CREATE FUNCTION incql.explain_verification(
    assertion text, assurance incql.assurance DEFAULT NULL, source regclass DEFAULT NULL,
    target regclass DEFAULT NULL, key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL,
    options jsonb DEFAULT NULL, profile text DEFAULT NULL, format text DEFAULT 'text',
    costs boolean DEFAULT true)
RETURNS SETOF text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan bigint;
    lines text[];
BEGIN
    BEGIN
        SELECT min(s.plan_id) INTO plan
        FROM incql.plan_verification(assertion, assurance, source, target, key, partition_by, options,
                                     profile) s;
        lines := ARRAY(SELECT incql_internal.show_plan(
            plan, format, costs, '{id,recorded_at,recorded_by,assertion_id,run_id,constraint_ids,decision}'));
        RAISE SQLSTATE 'IQ05Z';
    EXCEPTION WHEN SQLSTATE 'IQ05Z' THEN
        RETURN QUERY SELECT unnest(lines);
    END;
END
$$;
COMMENT ON FUNCTION incql.explain_verification IS
    'How incql.verify() would check an assertion, as lines of text or as JSON. Stores nothing.';
GRANT EXECUTE ON FUNCTION incql.explain_verification TO incql_writer;
