-- src/reduce/fact_row.c reads the columns up to origin, and extent, by their position.
CREATE TABLE incql.observations (
    id                     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at            timestamptz NOT NULL DEFAULT clock_timestamp(),
    run_id                 bigint NOT NULL,
    assertion_id           bigint NOT NULL,
    event_time             timestamptz NOT NULL,
    profile_version        integer NOT NULL,
    lifecycle              incql.lifecycle NOT NULL,
    outcome                incql.outcome NOT NULL,
    assurance              incql.assurance NOT NULL,
    finality               incql.finality NOT NULL,
    scope                  incql.scope NOT NULL,
    check_name             text COLLATE "C" NOT NULL,
    profile                text COLLATE "C" NOT NULL,
    source_snapshot        text COLLATE "C",
    target_snapshot        text COLLATE "C",
    watermark              timestamptz,
    stream_position        bigint,
    expected_children      bigint,
    covered                bigint,
    total                  bigint,
    supersedes             bigint,
    fingerprint            text,
    diagnostics            incql.diagnostics NOT NULL DEFAULT '[]',
    waived_observations    bigint[],
    waived_checks          text[],
    expires_at             timestamptz,
    recorded_by            text NOT NULL DEFAULT incql_internal.caller(),
    origin                 text NOT NULL,
    basis                  text NOT NULL,
    evidence               text[] NOT NULL DEFAULT '{}',
    digest_algorithm       text,
    source_commitment      text COLLATE "C",
    target_commitment      text COLLATE "C",
    details                jsonb,
    sample_reference       text,
    quality_observation_id bigint,
    execution_id           bigint,
    reason                 text,
    waiver_source          text,
    idempotency_key        text COLLATE "C",
    restricted_id          bigint,
    extent                 text
) USING heap;
CREATE INDEX observations_by_scope ON incql.observations (assertion_id, scope, run_id);
CREATE INDEX ON incql.observations (run_id, id);
CREATE INDEX ON incql.observations (supersedes) WHERE supersedes IS NOT NULL;
CREATE INDEX observations_failed ON incql.observations (assertion_id, run_id) WHERE outcome IN ('failed', 'mixed');
CREATE UNIQUE INDEX ON incql.observations (run_id, idempotency_key) WHERE idempotency_key IS NOT NULL;
CALL incql_internal.keep_records('incql.observations');
COMMENT ON TABLE incql.observations IS
    'The append-only stream of results, waivers and corrections. incql.current_state projects it.';
COMMENT ON COLUMN incql.observations.origin IS 'The run''s origin. Only the engine writes "engine".';
COMMENT ON COLUMN incql.observations.basis IS 'The method behind the result, such as row_digest.';
COMMENT ON COLUMN incql.observations.expected_children IS
    'Declares that the run covers this scope, which has so many children.';
COMMENT ON COLUMN incql.observations.fingerprint IS
    'Identifies a discrepancy, so that its waiver survives a rerun that finds it again.';
COMMENT ON COLUMN incql.observations.details IS 'Measurements, such as counts and digests.';
COMMENT ON COLUMN incql.observations.extent IS
    'The scopes that the engine''s run covered: all, failed_scopes, newer_scopes or named_scopes.';
COMMENT ON COLUMN incql.observations.waived_checks IS 'Required checks whose absence a waiver accepts.';

CREATE FUNCTION incql.observe(
    run bigint, scope text, lifecycle incql.lifecycle, outcome incql.outcome,
    assurance incql.assurance, check_name text DEFAULT NULL, basis text DEFAULT NULL,
    expected_children bigint DEFAULT NULL, covered bigint DEFAULT NULL, total bigint DEFAULT NULL,
    watermark timestamptz DEFAULT NULL, event_time timestamptz DEFAULT NULL,
    finality incql.finality DEFAULT NULL, supersedes bigint DEFAULT NULL,
    fingerprint text DEFAULT NULL, idempotency_key text DEFAULT NULL,
    stream_position bigint DEFAULT NULL, source_snapshot text DEFAULT NULL,
    target_snapshot text DEFAULT NULL, source_commitment text DEFAULT NULL,
    target_commitment text DEFAULT NULL, digest_algorithm text DEFAULT NULL,
    evidence text[] DEFAULT NULL, diagnostics jsonb DEFAULT NULL, details jsonb DEFAULT NULL,
    sample_reference text DEFAULT NULL, quality_observation bigint DEFAULT NULL,
    execution bigint DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_observe';
COMMENT ON FUNCTION incql.observe IS 'Checks a claim, and appends it to the caller''s run.';
GRANT EXECUTE ON FUNCTION incql.observe TO incql_writer;

-- The last word of a run at each scope that it has declared.
CREATE FUNCTION incql_internal.run_declarations(run bigint)
RETURNS TABLE (scope text, lifecycle incql.lifecycle, children bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.scope::text, (array_agg(o.lifecycle ORDER BY o.id DESC))[1],
           (array_agg(o.expected_children ORDER BY o.id DESC)
                FILTER (WHERE o.expected_children IS NOT NULL))[1]
    FROM incql.observations o
    WHERE o.run_id = run AND o.finality <> 'revoked'
      AND (o.check_name = 'population' OR o.expected_children IS NOT NULL)
      AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = o.id)
    GROUP BY o.scope;
END;

-- The declarations with which a run ends. They are newer than all that it has reported.
CREATE FUNCTION incql_internal.declare_last(
    run bigint, scopes text[], children bigint[], lifecycle incql.lifecycle, outcome incql.outcome)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
    SELECT incql.observe(run, d.scope, declare_last.lifecycle, declare_last.outcome, 'unknown',
                         'population', expected_children => d.children, finality => 'final',
                         watermark => newest.watermark, stream_position => newest.stream_position,
                         event_time => newest.event_time)
    FROM unnest(scopes, children) AS d (scope, children),
         (SELECT max(watermark) AS watermark, max(stream_position) AS stream_position,
                 greatest(max(event_time), clock_timestamp()) AS event_time
          FROM incql.observations WHERE run_id = run) newest;
END;

-- Declares, for each scope that the run saw as a parent, how many children it saw there.
-- A child that the run announced and never reported stays missing.
CREATE FUNCTION incql_internal.declare_children_seen(run bigint, root text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    WITH RECURSIVE seen (scope) AS (
        SELECT scope::text FROM incql.observations o WHERE o.run_id = run AND o.finality <> 'revoked'
        UNION SELECT root COLLATE "C"
        UNION SELECT incql.parent_scope(scope) FROM seen WHERE scope IS NOT NULL
    ), counts (scope, children) AS (
        SELECT incql.parent_scope(scope), count(*) FROM seen GROUP BY 1
        UNION ALL SELECT scope, coalesce(children, 0) FROM incql_internal.run_declarations(run)
        UNION ALL SELECT root, 0
    )
    SELECT incql_internal.declare_last(run, array_agg(scope), array_agg(children),
                                       'complete', 'undetermined')
    FROM (SELECT scope, max(children) AS children FROM counts WHERE scope IS NOT NULL
          GROUP BY scope ORDER BY scope) parents;
END;

CREATE FUNCTION incql_internal.finish_run(run bigint, covers_all boolean, status text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    open_run record;
BEGIN
    PERFORM incql_internal.require(run, 'run');
    PERFORM incql_internal.require_own_run(run);
    PERFORM incql_internal.require_choice(status, 'status', 'complete', 'errored', 'cancelled');
    IF covers_all AND status <> 'complete' THEN
        RAISE EXCEPTION 'a run that is % cannot cover everything', status USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'The children that it saw may not be all there are.',
            HINT = 'Leave covers_all out.';
    END IF;

    FOR open_run IN
        SELECT r.id, a.name, a.kind
        FROM incql.runs r JOIN incql.assertions a ON a.id = r.assertion_id
        WHERE (r.id = run OR r.set_run_id = run)
          AND NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = r.id)
        ORDER BY r.id DESC
    LOOP
        IF covers_all AND open_run.kind <> 'set' THEN
            PERFORM incql_internal.declare_children_seen(open_run.id, open_run.name);
        ELSIF status <> 'complete' THEN
            -- Or what it left unfinished would read as running for ever.
            PERFORM incql_internal.declare_last(
                open_run.id, array_agg(d.scope ORDER BY d.scope), NULL, 'blocked',
                CASE status WHEN 'errored' THEN 'errored' ELSE 'undetermined' END)
            FROM incql_internal.run_declarations(open_run.id) d
            WHERE d.lifecycle IN ('pending', 'running');
        END IF;
        PERFORM incql_internal.end_run(open_run.id, status);
    END LOOP;

    -- A retry is harmless, but a declaration that comes too late must not vanish.
    IF NOT FOUND AND covers_all AND NOT EXISTS (
        SELECT FROM incql.runs r JOIN incql.observations o ON o.run_id = r.id
        WHERE (r.id = run OR r.set_run_id = run) AND o.expected_children IS NOT NULL)
    THEN
        RAISE EXCEPTION 'run % has ended', run USING
            ERRCODE = 'IQ021',
            DETAIL = 'It ended without declaring its children.',
            HINT = 'Start a new run with incql.start_run().';
    END IF;
END
$$;

CREATE FUNCTION incql.finish_run(
    run bigint, covers_all boolean DEFAULT false, status text DEFAULT 'complete')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.finish_run IS
    'Ends a run. covers_all declares that the children it saw are all there are.';
GRANT EXECUTE ON FUNCTION incql.finish_run TO incql_writer;
