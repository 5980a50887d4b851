-- The records behind the engine's runs. The driver is in src/run.

-- What a user has declared of the assertion carries over, so that a rerun cannot weaken the gate.
CREATE FUNCTION incql_internal.declare_comparison(
    name text, shown jsonb, whole jsonb, scope_model text[], check_name text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
BEGIN
    SELECT * INTO draft FROM incql_internal.find_assertion(name);
    IF draft.kind = 'comparison' THEN
        draft.required_checks := ARRAY(SELECT unnest(draft.required_checks)
                                       EXCEPT VALUES ('rows'), ('aggregates'), ('position'));
    END IF;
    draft.name := name;
    draft.kind := 'comparison';
    draft.intent := coalesce(draft.intent, 'the target matches the source');
    draft.subjects := ARRAY[shown ->> 'source', shown ->> 'target'];
    draft.inputs := ARRAY[shown ->> 'source'];
    draft.scope_model := scope_model;
    draft.required_checks := draft.required_checks || check_name;
    draft.members := NULL;
    draft.definition := shown;
    RETURN incql_internal.revise_assertion(draft, nullif(whole, shown));
END
$$;

CREATE FUNCTION incql_internal.has_run(assertion_id bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM incql.runs r
               WHERE r.assertion_id = has_run.assertion_id AND r.origin = 'engine'
                 AND r.recorded_by = incql_internal.caller()
                 -- A run whose tables could not be listed has read nothing.
                 AND NOT r.binding ? 'unlisted'
                 -- Reading the catalog for a constraint is not running it.
                 AND NOT EXISTS (SELECT FROM incql.observations o WHERE o.run_id = r.id AND o.basis = 'catalog'
                                   AND o.check_name = 'constraint' OFFSET 0));

-- The name of the CheckKind that runs an assertion; NULL if the engine does not.
CREATE FUNCTION incql_internal.check_kind(assertion incql.assertions) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (assertion).kind = 'comparison' AND (assertion).definition ? 'sequences' THEN 'sequences'
            WHEN (assertion).kind = 'comparison' AND (assertion).definition ? 'objects' THEN 'objects'
            WHEN (assertion).kind = 'comparison' AND (assertion).definition ? 'large_objects' THEN 'large_objects'
            WHEN (assertion).kind IN ('comparison', 'constraint', 'contract', 'proof') THEN (assertion).kind END;

-- The same by name, or "set". A contract can be run by its name before it has an assertion.
CREATE FUNCTION incql_internal.kind_to_run(name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion incql.assertions;
BEGIN
    IF starts_with(name, 'contract:') AND NOT EXISTS (SELECT FROM incql_internal.find_assertion(name)) THEN
        RETURN 'contract';
    END IF;
    assertion := incql_internal.current_assertion(name);
    PERFORM incql_internal.require_not_erased(assertion.restricted_id, format('"%s"', name));
    IF assertion.kind <> 'set' AND incql_internal.check_kind(assertion) IS NULL THEN
        PERFORM incql_internal.refuse_to_compare(assertion);
    END IF;
    RETURN coalesce(incql_internal.check_kind(assertion), 'set');
END
$$;

CREATE FUNCTION incql_internal.refuse_to_compare(assertion incql.assertions) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'assertion "%" does not say which relations to compare', assertion.name USING
        ERRCODE = 'invalid_parameter_value',
        DETAIL = 'Its current revision was not made by incql.verify().',
        HINT = incql_internal.how_to_run(assertion);
END
$$;

-- The role on whose say-so a run by name alone would run SQL or read hidden rows. There is none if
-- the caller has run this revision before.
CREATE FUNCTION incql_internal.author_to_trust(name text) RETURNS SETOF text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.recorded_by FROM incql_internal.find_assertion(name) a
    WHERE NOT incql_internal.has_run(a.id)
      AND (a.restricted_id IS NOT NULL OR a.definition ?| '{sequences,objects,large_objects}' OR EXISTS (
               SELECT FROM unnest(CASE a.kind WHEN 'proof' THEN a.subjects[2:] ELSE a.subjects || a.inputs END)
                           AS relation
               WHERE CASE WHEN incql_internal.is_name_on_server(relation) THEN true
                          ELSE incql_internal.needs_trust(to_regclass(relation), a.recorded_by) END));
END;

CREATE FUNCTION incql_internal.comparison_to_rerun(
    name text, OUT assertion_id bigint, OUT definition jsonb, OUT profile text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
    followed CONSTANT text[] := ARRAY[incql_internal.chosen_by(assertion), incql_internal.caller()];
BEGIN
    IF incql_internal.check_kind(assertion) IS DISTINCT FROM 'comparison' THEN
        PERFORM incql_internal.refuse_to_compare(assertion);
    END IF;
    assertion_id := assertion.id;
    definition := incql_internal.unredacted(assertion.definition, assertion.restricted_id);
    -- A looser profile that a third role has tried must not become everybody's.
    SELECT used.profile || '@' || used.profile_version INTO profile
    FROM (SELECT r.profile, r.profile_version, r.recorded_by, true AS is_run, r.id FROM incql.runs r
          WHERE r.assertion_id = assertion.id AND r.origin = 'engine'
          UNION ALL
          SELECT p.profile, p.profile_version, p.recorded_by, false, p.id FROM incql.plans p
          WHERE p.assertion_id = assertion.id AND p.run_id IS NULL) used
    ORDER BY used.recorded_by = ANY (followed) DESC, used.is_run DESC,
             CASE WHEN used.recorded_by = ANY (followed) THEN -used.id ELSE used.id END
    LIMIT 1;
END
$$;

CREATE FUNCTION incql_internal.open_engine_run(
    assertion_id bigint, profile text, binding jsonb, extent text, set_run bigint, watermark timestamptz,
    stream_position bigint, commitment text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.runs;
BEGIN
    -- Constraints and proofs compare no digests of the profile's.
    SELECT p.name, p.version, CASE WHEN a.kind IN ('comparison', 'contract', 'set') THEN p.digest_algorithm END
    INTO STRICT draft.profile, draft.profile_version, draft.digest_algorithm
    FROM incql_internal.named_profile(profile) p, incql.assertions a WHERE a.id = assertion_id;
    draft.assertion_id := assertion_id;
    draft.origin := 'engine';
    draft.binding := binding || jsonb_strip_nulls(jsonb_build_object('extent', extent));
    draft.set_run_id := set_run;
    draft.watermark := watermark;
    draft.stream_position := stream_position;
    draft.source_commitment := commitment;
    draft.source_snapshot := commitment;
    RETURN incql_internal.open_run(draft);
END
$$;

-- The extent that a run's read has confirmed, or else the one that it was opened with.
CREATE FUNCTION incql_internal.recorded_extent(run incql.runs) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((SELECT p.extent FROM incql.read_points p WHERE p.run_id = (run).id ORDER BY p.id DESC LIMIT 1),
                (run).binding ->> 'extent');

-- A run of 0.1.0 recorded no extent, and is taken to have covered no more than it was asked to.
CREATE VIEW incql_internal.engine_runs AS
SELECT r.id, r.assertion_id, r.profile, r.profile_version,
       coalesce(incql_internal.recorded_extent(r),
                CASE WHEN r.binding -> 'options' ? 'recheck_failed' THEN 'failed_scopes'
                     WHEN r.binding -> 'options' ? 'incremental' THEN 'newer_scopes' ELSE 'all' END) AS extent,
       r.binding, r.watermark, r.stream_position,
       EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = r.id AND e.status = 'complete') AS is_complete
FROM incql.runs r WHERE r.origin = 'engine';

-- A proof may also be checked for an assertion that jobs report on.
CREATE FUNCTION incql_internal.engine_job(run bigint)
RETURNS TABLE (kind text, definition jsonb, equality jsonb, binding jsonb, extent text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(incql_internal.check_kind(a), 'proof'),
           incql_internal.unredacted(a.definition, a.restricted_id),
           incql_internal.unredacted(p.options, p.restricted_id), r.binding,
           coalesce(incql_internal.recorded_extent(r), 'all')
    FROM incql.runs r
    JOIN incql.assertions a ON a.id = r.assertion_id AND a.kind <> 'set'
    CROSS JOIN incql_internal.find_profile(r.profile, r.profile_version) p
    WHERE r.id = run AND r.origin = 'engine';
END;

-- The scopes that a run has recorded as pending, with the rows that they had then.
CREATE FUNCTION incql_internal.listed_scopes(run bigint)
RETURNS TABLE (scope text, total bigint, is_pending boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.scope::text, coalesce(max(o.total) FILTER (WHERE o.lifecycle = 'pending'), 0),
           every(o.lifecycle = 'pending')
    FROM incql.observations o WHERE o.run_id = run AND o.check_name <> 'population'
    GROUP BY o.scope HAVING bool_or(o.lifecycle = 'pending') ORDER BY min(o.id);
END;

-- What a fingerprint of 0.1.0 has come to stand for. See findings_keep_old_waiver().
CREATE FUNCTION incql_internal.discrepancy_behind(revision_id bigint, at_scope text, old_fingerprint text)
RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.details ->> 'discrepancy' FROM incql.observations o
    WHERE o.assertion_id = revision_id AND o.scope = at_scope AND o.origin = 'engine'
      AND o.fingerprint = old_fingerprint AND o.details ? 'discrepancy'
    ORDER BY o.id LIMIT 1;
END;

CREATE FUNCTION incql_internal.open_parts(run bigint) RETURNS SETOF bigint
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT r.id
    FROM (SELECT id, assertion_id FROM incql.runs WHERE id = run
          UNION ALL SELECT id, assertion_id FROM incql.runs WHERE set_run_id = run) r
    WHERE (SELECT a.kind FROM incql.assertions a WHERE a.id = r.assertion_id) <> 'set'
      AND (SELECT e.id FROM incql.run_endings e WHERE e.run_id = r.id) IS NULL
    ORDER BY r.id;
END;

CREATE FUNCTION incql_internal.finish_engine_run(run bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.end_run(run, CASE WHEN bool_or(e.status = 'cancelled') THEN 'cancelled'
                                            WHEN bool_or(e.status = 'errored') THEN 'errored'
                                            ELSE 'complete' END)
    FROM incql.runs part JOIN incql.run_endings e ON e.run_id = part.id
    WHERE part.set_run_id = run;
END;
