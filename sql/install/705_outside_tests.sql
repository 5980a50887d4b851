-- Other tools' tests as assertions, whose results are attested.
--
-- Such an assertion's definition has the "namespace" and the "datasets" that the tool names, and
-- perhaps a "column". Its subjects are the local relations that those are bound to.

-- A restricted binding must not show in what every reader sees.
CREATE FUNCTION incql_internal.local_names(namespace text, name text) RETURNS SETOF text
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT local_name
    FROM incql_internal.live_bindings b, incql_internal.bound_name(b.binding, local_names.name) local_name
    WHERE b.namespace = local_names.namespace AND NOT b.is_restricted AND local_name IS NOT NULL
    ORDER BY (b.binding).relation IS NULL, length((b.binding).prefix) DESC;
END;

CREATE FUNCTION incql_internal.last_outside_result(assertion_id bigint) RETURNS SETOF incql.observations
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT o.* FROM incql_internal.latest_run(assertion_id) r,
                    LATERAL (SELECT * FROM incql.observations WHERE run_id = r.id ORDER BY id DESC LIMIT 1) o
    WHERE o.origin = 'reported' AND o.assurance = 'attested'
      AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = o.id);
END;

-- Records one result as a run of its own. Files arrive in any order, and the later run counts, so a
-- result that is older than the last one, or is that one again, is left out. One that is dated in the
-- future would keep out all that follow, and so counts as of now.
CREATE FUNCTION incql_internal.report_outside_test(
    assertion incql.assertions, outcome incql.outcome, event_time timestamptz, basis text, evidence text[],
    details jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment CONSTANT timestamptz := least(event_time, clock_timestamp());
    run incql.runs;
BEGIN
    IF EXISTS (SELECT FROM incql_internal.last_outside_result(assertion.id) o
               WHERE o.event_time > moment
                  OR (o.event_time, o.outcome, o.evidence, o.details)
                     = (moment, report_outside_test.outcome, report_outside_test.evidence,
                        report_outside_test.details)) THEN
        RETURN;
    END IF;
    run.origin := 'reported';
    run.adapter := assertion.definition ->> 'tool';
    run.id := incql_internal.open_reported_run(run, assertion.name, NULL);

    -- A waiver goes on covering a failure that is reported again with the same measurements.
    PERFORM incql.observe(
        run.id, assertion.name, 'complete', outcome, 'attested', basis => basis, event_time => moment,
        evidence => evidence, details => details,
        fingerprint => CASE WHEN outcome = 'failed' THEN incql_internal.fingerprint_of(details) END);
    PERFORM incql_internal.end_run(run.id, 'complete');
END
$$;

CREATE FUNCTION incql_internal.declare_outside_test(name text, intent text, severity text, definition jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest CONSTANT incql.assertions := (SELECT a FROM incql_internal.find_assertion(name) a);
    draft incql.assertions;
    revision_id bigint;
BEGIN
    SELECT name, 'declared', intent, severity, definition,
           ARRAY(SELECT DISTINCT local_name COLLATE "C"
                 FROM jsonb_array_elements_text(definition -> 'datasets') dataset,
                      incql_internal.local_names(definition ->> 'namespace', dataset) local_name ORDER BY 1)
    INTO draft.name, draft.kind, draft.intent, draft.severity, draft.definition, draft.subjects;
    IF (draft.intent, draft.severity, draft.definition, draft.subjects)
       IS NOT DISTINCT FROM (latest.intent, latest.severity, latest.definition, latest.subjects) THEN
        RETURN;
    END IF;
    revision_id := incql_internal.revise_assertion(draft);
    PERFORM incql_internal.reinstate(name, 'back in the dbt project') WHERE latest.definition = '{"tool": "dbt"}';

    -- A new revision starts without evidence. But this is the same test, and its failure must not vanish.
    PERFORM incql_internal.report_outside_test(a, o.outcome, o.event_time, o.basis, o.evidence, o.details)
    FROM incql.assertions a, incql_internal.last_outside_result(latest.id) o
    WHERE a.id = revision_id AND a.definition = latest.definition;
END
$$;

CREATE FUNCTION incql_internal.rebind_outside_tests() RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.declare_outside_test(a.name, a.intent, a.severity, a.definition)
    FROM incql.assertions a
    WHERE a.kind = 'declared' AND a.definition ? 'datasets'
      AND a.id = (SELECT id FROM incql_internal.find_assertion(a.name))
    ORDER BY a.name;
END;

CREATE FUNCTION incql_internal.add_to_set(name text, members text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest CONSTANT incql.assertions := (SELECT a FROM incql_internal.find_assertion(name) a);
BEGIN
    IF (members <@ latest.members) IS NOT TRUE THEN
        PERFORM incql_internal.declare_assertion_set(name, latest.members || members, latest.intent);
    END IF;
END
$$;

-- The statements are of quality observations. Each job's assertions make a set. Two jobs may give one
-- name to different tests, such as two ranges, so a job's pass never speaks for another job.
CREATE FUNCTION incql_internal.report_openlineage_tests(results incql_internal.imported_statement[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    result record;
    jobs text[];
    names text[];
BEGIN
    FOR result IN
        SELECT r.*, r.attributes ->> 'assertion' AS test, incql.scope_name(format(
                   'openlineage:%s.%s', replace(r.attributes ->> 'assertion', '/', '.'),
                   substr(incql_internal.fingerprint_of(jsonb_build_array(
                              r.namespace, r.attributes -> 'assertion', r.attributes -> 'job')), 8, 8))) AS assertion
        FROM unnest(results) r ORDER BY assertion, r.event_time, r.status = 'failed'
    LOOP
        PERFORM incql_internal.declare_outside_test(
            result.assertion, result.test || ' passes', lower(result.attributes ->> 'severity'),
            jsonb_strip_nulls(jsonb_build_object(
                'tool', 'openlineage', 'namespace', result.namespace, 'column', result.attributes -> 'column',
                'datasets', jsonb_build_array(result.attributes -> 'dataset'))));
        PERFORM incql_internal.report_outside_test(a, result.status::incql.outcome, result.event_time,
                                                   'openlineage', ARRAY[result.artifact], NULL)
        FROM incql_internal.find_assertion(result.assertion) a;
        jobs := array_append(jobs, result.attributes ->> 'job');
        names := array_append(names, result.assertion);
    END LOOP;
    PERFORM incql_internal.add_to_set(incql.scope_name('openlineage:' || job), members)
    FROM (SELECT job, array_agg(DISTINCT name) AS members FROM unnest(jobs, names) tests (job, name)
          WHERE job IS NOT NULL GROUP BY job ORDER BY job) sets;
END
$$;
