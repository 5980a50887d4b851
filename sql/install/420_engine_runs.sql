-- The records behind the engine's runs. The engine itself is in src/verify.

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
                 AND r.recorded_by = incql_internal.caller());

CREATE FUNCTION incql_internal.comparison_to_rerun(
    name text, OUT assertion_id bigint, OUT definition jsonb, OUT needs_trust boolean,
    OUT author text, OUT is_familiar boolean, OUT profile text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
    followed CONSTANT text[] := ARRAY[incql_internal.chosen_by(assertion), incql_internal.caller()];
BEGIN
    IF assertion.kind <> 'comparison' OR assertion.definition ? 'sequences' THEN
        RAISE EXCEPTION 'assertion "%" does not say which relations to compare', name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Its current revision was not made by incql.verify().',
            HINT = incql_internal.how_to_run(assertion);
    END IF;
    assertion_id := assertion.id;
    definition := incql_internal.unredacted(assertion.definition, assertion.restricted_id);
    author := assertion.recorded_by;
    needs_trust := assertion.restricted_id IS NOT NULL
        OR incql_internal.needs_trust(to_regclass(definition ->> 'source'), author)
        OR incql_internal.needs_trust(to_regclass(definition ->> 'target'), author);
    is_familiar := incql_internal.has_run(assertion.id);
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

CREATE FUNCTION incql_internal.compared_relations(assertion_id bigint) RETURNS oid[]
LANGUAGE sql STABLE
RETURN (SELECT ARRAY[to_regclass(a.definition ->> 'source'), to_regclass(a.definition ->> 'target')]::oid[]
        FROM incql.assertions a
        WHERE a.id = assertion_id AND a.kind = 'comparison' AND NOT a.definition ? 'sequences');

-- to_read is as open_run() takes it: NULL for a run that must wait for nobody.
CREATE FUNCTION incql_internal.open_engine_run(
    assertion_id bigint, profile text, binding jsonb, set_run bigint DEFAULT NULL,
    watermark timestamptz DEFAULT NULL, stream_position bigint DEFAULT NULL, to_read oid[] DEFAULT '{}')
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relations CONSTANT oid[] := incql_internal.compared_relations(assertion_id);
    draft incql.runs;
BEGIN
    SELECT p.name, p.version, p.digest_algorithm
    INTO STRICT draft.profile, draft.profile_version, draft.digest_algorithm
    FROM incql_internal.named_profile(profile) p;
    draft.assertion_id := assertion_id;
    draft.origin := 'engine';
    draft.binding := binding || CASE WHEN relations IS NULL THEN '{}'
                                     ELSE jsonb_build_object('layout', incql_internal.layout(relations)) END;
    draft.set_run_id := set_run;
    draft.watermark := watermark;
    draft.stream_position := stream_position;
    RETURN incql_internal.open_run(draft, to_read);
END
$$;

CREATE FUNCTION incql_internal.engine_job(run bigint)
RETURNS TABLE (definition jsonb, equality jsonb, binding jsonb, covers_all boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.unredacted(a.definition, a.restricted_id),
           incql_internal.unredacted(p.options, p.restricted_id), r.binding,
           EXISTS (SELECT FROM incql.observations o
                   WHERE o.assertion_id = a.id AND o.scope = a.name AND o.run_id = r.id
                     AND o.check_name = 'population')
    FROM incql.runs r
    JOIN incql.assertions a ON a.id = r.assertion_id AND a.kind = 'comparison'
    CROSS JOIN incql_internal.find_profile(r.profile, r.profile_version) p
    WHERE r.id = run AND r.origin = 'engine';
END;

-- The run from whose watermark an incremental run goes on.
CREATE FUNCTION incql_internal.last_watermark_run(run bigint) RETURNS SETOF incql.runs
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT earlier.*
    FROM incql.runs r
    JOIN incql.runs earlier
      ON (earlier.assertion_id, earlier.profile, earlier.profile_version, earlier.origin)
         = (r.assertion_id, r.profile, r.profile_version, r.origin)
     AND earlier.id < r.id
     AND earlier.binding #> '{options,watermark_column}' = r.binding #> '{options,watermark_column}'
     AND NOT earlier.binding -> 'options' ?| '{sample,recheck_failed}'
    JOIN incql.run_endings e ON e.run_id = earlier.id AND e.status = 'complete'
    WHERE r.id = run
    ORDER BY earlier.id DESC LIMIT 1;
END;

-- A run may check only some partitions if the engine has listed them all, nothing is wrong at the
-- root, and the relations are those of the run before. Otherwise it does the whole.
CREATE FUNCTION incql_internal.may_add_to_projection(run bigint) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    this incql.runs;
    last_layout text;
BEGIN
    SELECT * INTO STRICT this FROM incql.runs r WHERE r.id = run;
    IF NOT (this.binding -> 'options' ? 'recheck_failed'
            OR (this.binding -> 'options' ? 'incremental'
                AND EXISTS (SELECT FROM incql_internal.last_watermark_run(run)))) THEN
        RETURN false;
    END IF;
    SELECT r.binding ->> 'layout' INTO last_layout FROM incql.runs r
    WHERE (r.assertion_id, r.profile, r.profile_version, r.origin)
          = (this.assertion_id, this.profile, this.profile_version, this.origin) AND r.id < run
    ORDER BY r.id DESC LIMIT 1;
    -- An incremental run finds the newer rows of an added partition, and a recheck would not.
    IF last_layout IS DISTINCT FROM this.binding ->> 'layout' AND NOT (
        this.binding -> 'options' ? 'incremental'
        AND incql_internal.has_only_grown(incql_internal.compared_relations(this.assertion_id), last_layout))
    THEN
        RETURN false;
    END IF;
    RETURN EXISTS (
        SELECT FROM incql.assertions a, incql.project(a.name) root
        WHERE a.id = this.assertion_id AND root.depth = 0 AND NOT root.is_leaf
          AND root.lifecycle = 'complete'
          AND NOT EXISTS (SELECT FROM incql.observations o
                          WHERE o.id = ANY (root.observation_ids)
                            AND CASE WHEN o.expected_children IS NOT NULL THEN o.origin <> 'engine'
                                     ELSE o.origin = 'engine' END));
END
$$;

-- The leaves where the engine's own verdict is not a pass, without the root's name.
CREATE FUNCTION incql_internal.scopes_to_recheck(run bigint) RETURNS text[]
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT array_agg(substr(leaf.scope, length(a.name) + 1))
    FROM incql.runs r
    JOIN incql.assertions a ON a.id = r.assertion_id
    CROSS JOIN incql.project(a.name) leaf
    WHERE r.id = run AND leaf.is_leaf AND leaf.depth > 0 AND leaf.outcome <> 'passed'
      AND EXISTS (SELECT FROM incql.observations o
                  WHERE o.id = ANY (leaf.observation_ids) AND o.origin = 'engine'
                    AND o.outcome <> 'passed');
END;

-- The scopes, without the root's name, where a failure stands unwaived that was found with no
-- watermark or with one that this run's cannot be held against. If the relations have been laid out
-- anew, its rows could be anywhere.
CREATE FUNCTION incql_internal.failures_beyond_watermark(run bigint) RETURNS text[]
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT array_agg(DISTINCT CASE WHEN finder.binding -> 'layout' = r.binding -> 'layout'
                                     OR incql_internal.has_only_grown(incql_internal.compared_relations(a.id),
                                                                      finder.binding ->> 'layout')
                                   THEN substr(state.scope, length(a.name) + 1) ELSE '' END)
    FROM incql.runs r
    JOIN incql.assertions a ON a.id = r.assertion_id
    CROSS JOIN incql.project(a.name) state
    JOIN incql.observations o ON o.id = ANY (state.observation_ids)
    JOIN incql.runs finder ON finder.id = o.run_id
    WHERE r.id = run AND state.outcome IN ('failed', 'mixed')
      AND state.own_assurance IS DISTINCT FROM 'waived'
      AND o.origin = 'engine' AND o.outcome = 'failed' AND o.assurance IN ('verified', 'proven')
      AND (finder.binding #> '{options,watermark_column}', finder.binding -> 'time_zone')
          IS DISTINCT FROM (r.binding #> '{options,watermark_column}', r.binding -> 'time_zone');
END;

CREATE FUNCTION incql_internal.open_parts(run bigint) RETURNS SETOF bigint
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT r.id FROM incql.runs r JOIN incql.assertions a ON a.id = r.assertion_id
    WHERE (r.id = run OR r.set_run_id = run) AND a.kind <> 'set'
      AND NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = r.id)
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
