-- Constraints as evidence. A constraint is an assertion of the kind "constraint" with one subject,
-- and a row here that says what it claims. Its evidence is that assertion's observations, under the
-- check name "constraint", each with its source as the basis.
--
-- To record what a contract or another tool says, call, as the extension's owner,
--     incql_internal.attest_constraint(kind, subject, columns, params, source, evidence)
-- It declares the constraint, appends an attested observation unless that source's latest says the
-- same, and returns the observation's id; its assertion_id leads to incql.constraints. The subject,
-- and the param "references", may be outside names. The params are, with ? for optional:
--     unique_key                nulls_distinct?
--     primary_key_shape, non_null
--     foreign_key_relationship  references, referenced_columns?, match_full?
--     referential_completeness  references, referenced_columns?
--     accepted_values           values
--     range_bound               min?, max?, exclusive_min?, exclusive_max?
--     row_count_bound           min?, max? (and no columns)
--     partition_coverage        values, or from, to, step?
--     sorted_by, monotonic_by   order_by, descending?, within?, and for monotonic_by strict?
--     one_to_one_mapping, one_to_many_mapping   to
-- Anything else raises invalid_parameter_value. src/plan/kinds.c has the rules.

CREATE TABLE incql.constraints (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by     text NOT NULL DEFAULT incql_internal.caller(),
    assertion_id    bigint NOT NULL UNIQUE,
    name            text COLLATE "C" NOT NULL,
    kind            text NOT NULL,
    subject         text COLLATE "C" NOT NULL,
    columns         text[] NOT NULL,
    params          jsonb NOT NULL,
    profile         text COLLATE "C" NOT NULL,
    profile_version integer NOT NULL
);
CREATE INDEX ON incql.constraints (subject);
CALL incql_internal.keep_records('incql.constraints');
COMMENT ON TABLE incql.constraints IS
    'What each constraint claims. Whether it holds is for its assertion''s observations to say.';
COMMENT ON COLUMN incql.constraints.name IS 'Its assertion''s name, and so its root scope.';
COMMENT ON COLUMN incql.constraints.subject IS 'A relation''s qualified name, or an outside name.';
COMMENT ON COLUMN incql.constraints.profile IS
    'What "equal" means to it. The same claim under another profile is another constraint.';

CREATE FUNCTION incql_internal.constraint_params(kind text, columns text[], params jsonb)
RETURNS jsonb LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_constraint_params';

-- Such as unique_key:ops.orders(order_id). Params and a profile ("name@version") add their hash.
CREATE FUNCTION incql_internal.constraint_name(
    kind text, subject text, columns text[], params jsonb, profile text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN incql.scope_name(
        format('%s:%s(%s)', kind, subject, (
            SELECT string_agg(CASE WHEN name ~ '[",()]' THEN to_json(name)::text ELSE name END, ','
                              ORDER BY CASE WHEN kind IN ('unique_key', 'primary_key_shape', 'non_null')
                                            THEN convert_to(name, 'UTF8') END, place)
            FROM unnest(columns) WITH ORDINALITY AS listed (name, place)))
        || CASE WHEN params = '{}' AND profile = 'exact@1' THEN ''
                ELSE '~' || left(encode(sha256(convert_to(params::text || profile, 'UTF8')), 'hex'), 16)
           END);
END
$$;

-- The params have been checked. The same claim gives the same row.
CREATE FUNCTION incql_internal.keep_constraint(
    kind text, subject text, columns text[], params jsonb, profile text)
RETURNS incql.constraints LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    named incql.profiles;
    draft incql.assertions;
    kept incql.constraints;
BEGIN
    SELECT * INTO STRICT named FROM incql_internal.named_profile(profile);
    profile := named.name || '@' || named.version;
    draft.name := incql_internal.constraint_name(kind, subject, columns, params, profile);
    draft.kind := 'constraint';
    draft.intent := kind || ' holds';
    draft.subjects := ARRAY[subject];
    draft.inputs := array_remove(ARRAY[params ->> 'references'], NULL);
    draft.required_checks := ARRAY['constraint'];
    draft.required_profiles := ARRAY[profile];
    draft.id := incql_internal.revise_assertion(draft);

    INSERT INTO incql.constraints
        (assertion_id, name, kind, subject, columns, params, profile, profile_version)
    SELECT draft.id, draft.name, kind, subject, coalesce(columns, '{}'), params, named.name,
           named.version
    WHERE NOT EXISTS (SELECT FROM incql.constraints c WHERE c.assertion_id = draft.id)
    ON CONFLICT DO NOTHING;
    SELECT * INTO STRICT kept FROM incql.constraints c WHERE c.assertion_id = draft.id;
    RETURN kept;
END
$$;

-- Appends what a source says, in a run of its own. It replaces that source's earlier word, if that
-- came from the catalog, a contract or the same role. Only a contract repeats itself. With no
-- verdict, the assurance is unknown.
CREATE FUNCTION incql_internal.record_attestation(
    claim incql.constraints, origin text, source text, outcome incql.outcome, evidence text[],
    diagnostics jsonb, quality_observation bigint DEFAULT NULL, of_contract boolean DEFAULT false)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    earlier incql.observations;
    draft incql.runs;
    run bigint;
    observation bigint;
BEGIN
    SELECT * INTO earlier FROM incql.observations o
    WHERE o.assertion_id = claim.assertion_id AND o.scope = claim.name AND o.basis = source
      AND o.origin = origin
      AND (origin = 'engine' OR of_contract OR o.recorded_by = incql_internal.caller())
      AND o.assurance IN ('attested', 'unknown') AND o.check_name = 'constraint'
      AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = o.id)
    ORDER BY o.id DESC LIMIT 1;
    IF NOT of_contract
       AND (earlier.outcome, earlier.evidence, earlier.diagnostics::jsonb, earlier.quality_observation_id)
       IS NOT DISTINCT FROM (outcome, evidence, diagnostics, quality_observation) THEN
        RETURN earlier.id;
    END IF;

    SELECT claim.assertion_id, origin, claim.profile, claim.profile_version
    INTO draft.assertion_id, draft.origin, draft.profile, draft.profile_version;
    run := incql_internal.open_run(draft);
    INSERT INTO incql.observations AS o
        (run_id, origin, event_time, assertion_id, profile, profile_version, scope, check_name,
         lifecycle, outcome, assurance, finality, basis, supersedes, evidence, diagnostics,
         quality_observation_id)
    VALUES (run, origin, clock_timestamp(), claim.assertion_id, claim.profile, claim.profile_version,
            claim.name, 'constraint', 'complete', outcome,
            CASE WHEN outcome IN ('passed', 'failed') THEN 'attested' ELSE 'unknown' END, 'final',
            source, earlier.id, evidence, diagnostics, quality_observation)
    RETURNING o.id INTO observation;
    PERFORM incql_internal.end_run(run, 'complete');
    RETURN observation;
END
$$;

CREATE FUNCTION incql_internal.attest_constraint(
    kind text, subject text, columns text[], params jsonb, source text, evidence text[],
    diagnostics jsonb DEFAULT NULL, profile text DEFAULT 'exact',
    quality_observation bigint DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    quality record;
BEGIN
    PERFORM incql_internal.require_name(subject, 'subject'),
            incql_internal.require_name(source, 'source'),
            incql_internal.require_record('incql.quality_observations', quality_observation);
    IF source IN ('catalog', 'check') THEN
        RAISE EXCEPTION 'the source "%" is the engine''s', source USING
            ERRCODE = 'reserved_name',
            DETAIL = 'It says that this extension read the catalog or the rows itself.',
            HINT = 'Name the contract, the model or the tool that makes the claim.';
    END IF;
    SELECT o.status, q.subject, q.fields INTO quality
    FROM incql.quality_observations o JOIN incql.quality_assertions q ON q.id = o.quality_assertion_id
    WHERE o.id = quality_observation;
    IF FOUND AND NOT (right('.' || subject, length(quality.subject) + 1) = '.' || quality.subject
                      AND (quality.fields = '{}' OR quality.fields @> coalesce(columns, '{}'))) THEN
        RAISE EXCEPTION 'quality observation % is about something else', quality_observation USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('Its subject is %s, and its fields are %s.', quality.subject, quality.fields),
            HINT = 'Give one of the same relation and columns.';
    END IF;
    RETURN incql_internal.record_attestation(
        incql_internal.keep_constraint(kind, subject, columns,
                                       incql_internal.constraint_params(kind, columns, params), profile),
        'reported', source, coalesce(quality.status, 'passed'),
        incql_internal.name_list(evidence, 'evidence'), coalesce(diagnostics, '[]'),
        quality_observation);
END
$$;
