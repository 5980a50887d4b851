-- The submitted runs that have not ended. It is not dumped: a restore must not start runs, which
-- would write among the records that it has yet to load.
CREATE TABLE incql_internal.submissions (
    run_id           bigint PRIMARY KEY,
    role             oid NOT NULL,
    login            oid NOT NULL,
    was_member       boolean NOT NULL,           -- of the role; not so inside SECURITY DEFINER
    starts           bigint NOT NULL DEFAULT 0,  -- since it last made progress
    started_at       timestamptz,                -- by its present runner
    started_fraction float8,
    phase            text,
    part_id          bigint,                     -- the run, or the member's run, that is counted below
    scopes_total     bigint,
    scopes_done      bigint NOT NULL DEFAULT 0,
    rows_total       bigint,
    rows_done        bigint NOT NULL DEFAULT 0,
    progressed_at    timestamptz
);

-- A runner holds a lock that is named after its run, and one of the server's slots.
CREATE VIEW incql_internal.runners AS
SELECT (l.first_key << 32) + l.second_key AS run_id, l.pid, l.is_here
FROM incql_internal.locks l WHERE l.kind = 'runner' AND l.granted;

CREATE FUNCTION incql_internal.can_connect(login oid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_roles r WHERE r.oid = login AND r.rolcanlogin
                 AND has_database_privilege(r.oid, current_database(), 'CONNECT'));

CREATE FUNCTION incql_internal.submit_run(run bigint, role oid, session_role oid, authenticated oid)
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql_internal.submissions (run_id, role, login, was_member)
    SELECT run, role, login, pg_has_role(login, role, 'MEMBER')
    FROM (SELECT CASE WHEN incql_internal.can_connect(session_role) THEN session_role
                      ELSE authenticated END) AS chosen (login)
    ON CONFLICT DO NOTHING;
    SELECT login::bigint FROM incql_internal.submissions WHERE run_id = run;
END;

-- The role that a submitted run's process connects as, or 0 if it no longer can.
CREATE FUNCTION incql_internal.runner_login(run bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN incql_internal.can_connect(s.login) THEN s.login::bigint ELSE 0 END
        FROM incql_internal.submissions s WHERE s.run_id = run);

CREATE FUNCTION incql_internal.runs_to_start(most_at_once bigint)
RETURNS TABLE (run_id bigint, login bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.run_id, incql_internal.runner_login(s.run_id)
    FROM incql_internal.submissions s
    WHERE s.run_id NOT IN (SELECT r.run_id FROM incql_internal.runners r WHERE r.is_here)
      AND NOT incql_internal.is_held(s.run_id)
    ORDER BY s.run_id
    LIMIT greatest(most_at_once - (SELECT count(*) FROM incql_internal.locks WHERE kind = 'runner_slot'), 0);
END;

CREATE FUNCTION incql_internal.rows_read_by(pid integer) RETURNS bigint
LANGUAGE c STRICT STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'incql_rows_read_by';
GRANT EXECUTE ON FUNCTION incql_internal.rows_read_by TO incql_reader;

-- A run that scans once commits nothing until it is done, so its process is asked. That counts the
-- rows of both sides, and the total is an estimate.
CREATE VIEW incql_internal.submission_progress AS
SELECT s.*, parts.total AS parts_total, parts.done AS parts_done,
       (parts.done + CASE WHEN EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = s.part_id) THEN 0
                          ELSE coalesce((s.rows_done + scan.rows + s.scopes_done)::float8
                                        / nullif(s.rows_total + s.scopes_total, 0), 0) END
       ) / parts.total AS fraction,
       scan.rows AS rows_scanned
FROM incql_internal.submissions s,
     LATERAL (SELECT coalesce(max(least(incql_internal.rows_read_by(r.pid) / 2, s.rows_total)), 0) AS rows
              FROM incql_internal.runners r
              WHERE r.run_id = s.run_id AND r.is_here AND s.scopes_total = 1 AND s.scopes_done = 0) scan,
     LATERAL (SELECT greatest(count(*), 1) AS total, count(e.id) AS done
              FROM incql.runs r LEFT JOIN incql.run_endings e ON e.run_id = r.id
              WHERE r.set_run_id = s.run_id) parts;

CREATE FUNCTION incql_internal.note_start(run bigint) RETURNS TABLE (role bigint, starts bigint)
LANGUAGE sql
BEGIN ATOMIC
    UPDATE incql_internal.submissions s
    SET starts = s.starts + 1, started_at = clock_timestamp(), progressed_at = NULL, phase = 'starting',
        started_fraction = (SELECT fraction FROM incql_internal.submission_progress WHERE run_id = run)
    WHERE s.run_id = run
    RETURNING (SELECT r.oid::bigint FROM pg_roles r WHERE r.oid = s.role), s.starts;
END;

-- A runner has done all it can. The run has ended, or it rests until an approver acts, and then its
-- starts were no crashes.
CREATE FUNCTION incql_internal.note_stop(run bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM incql_internal.submissions
    WHERE run_id = run AND EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = run);
    UPDATE incql_internal.submissions SET starts = 0 WHERE run_id = run AND incql_internal.is_held(run);
END;

-- Adds scopes that were listed as still to do, or that were checked.
CREATE FUNCTION incql_internal.note_progress(
    run bigint, part bigint, new_phase text, scopes_listed bigint, rows_listed bigint,
    scopes_checked bigint, rows_checked bigint)
RETURNS SETOF bigint LANGUAGE sql
BEGIN ATOMIC
    UPDATE incql_internal.submissions
    SET part_id = part, scopes_total = NULL, scopes_done = 0, rows_total = NULL, rows_done = 0
    WHERE run_id = run AND part_id IS DISTINCT FROM part;
    UPDATE incql_internal.submissions
    SET phase = new_phase,
        scopes_total = CASE WHEN scopes_listed > 0 THEN scopes_done + scopes_listed ELSE scopes_total END,
        rows_total = CASE WHEN scopes_listed > 0 THEN rows_done + rows_listed ELSE rows_total END,
        scopes_done = scopes_done + scopes_checked, rows_done = rows_done + rows_checked,
        starts = CASE WHEN scopes_checked > 0 THEN 1 ELSE starts END,
        progressed_at = CASE WHEN scopes_checked > 0 THEN clock_timestamp() ELSE progressed_at END
    WHERE run_id = run
    RETURNING run_id;
END;

CREATE FUNCTION incql.submit(
    assertion text, source regclass DEFAULT NULL, target regclass DEFAULT NULL,
    key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_submit';
COMMENT ON FUNCTION incql.submit IS
    'As incql.verify(), but returns the run''s id at once. A background process does the work.';

CREATE FUNCTION incql.submit_schema(
    source regnamespace, target regnamespace, assertion text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_submit_schema';
COMMENT ON FUNCTION incql.submit_schema IS
    'As incql.verify_schema(), but returns the run''s id at once. A background process does the work.';

CREATE FUNCTION incql.submit_database(
    assertion text, source text, target text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_submit_database';
COMMENT ON FUNCTION incql.submit_database IS
    'As incql.verify_database(), but returns the run''s id once the tables are listed.';
GRANT EXECUTE ON FUNCTION incql.submit_database TO incql_writer;

-- Whether whoever submitted the run could still do so.
CREATE FUNCTION incql_internal.submitter_is_entitled(run bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM incql_internal.submissions s JOIN pg_roles r ON r.oid = s.role
    WHERE s.run_id = run AND incql_internal.can_connect(s.login)
      AND (NOT s.was_member OR pg_has_role(s.login, r.oid, 'MEMBER'))
      AND (has_function_privilege(r.oid, 'incql.submit'::regproc, 'EXECUTE')
           OR has_function_privilege(r.oid, 'incql.submit_schema'::regproc, 'EXECUTE')
           OR has_function_privilege(r.oid, 'incql.submit_database'::regproc, 'EXECUTE')));

-- Raises an error unless the caller may cancel or resume the run, and returns whether it is open.
-- It then stays open until this transaction ends.
CREATE FUNCTION incql_internal.may_steer(run bigint, as_approver boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    steered incql.runs;
BEGIN
    PERFORM incql_internal.require_record('incql.runs', run);
    SELECT * INTO steered FROM incql.runs r WHERE r.id = run;
    IF steered.origin <> 'engine' OR steered.set_run_id IS NOT NULL THEN
        RAISE EXCEPTION 'run % was not submitted', run USING
            ERRCODE = 'wrong_object_type',
            DETAIL = 'It is a job''s own run, or a part of a set''s.',
            HINT = 'Use the id that incql.submit() returned. incql.finish_run() ends a job''s run.';
    END IF;
    IF steered.recorded_by <> incql_internal.caller()
       AND NOT (as_approver AND incql_internal.caller_has_role('incql_approver')) THEN
        RAISE EXCEPTION 'run % belongs to "%"', run, steered.recorded_by USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Its owner can resume or cancel it, and a member of incql_approver can cancel it.',
            HINT = 'Ask one of them.';
    END IF;
    PERFORM FROM incql_internal.submissions WHERE run_id = run FOR UPDATE;
    RETURN NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = run);
END
$$;

CREATE FUNCTION incql_internal.withdraw_submission(run bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM incql_internal.submissions WHERE run_id = run;
    SELECT pg_cancel_backend(r.pid) FROM incql_internal.runners r WHERE r.run_id = run AND r.is_here;
END;

CREATE FUNCTION incql.cancel(run bigint) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_cancel';
COMMENT ON FUNCTION incql.cancel IS
    'Ends a submitted run. What it had not checked is errored. Returns false if it had already ended.';

CREATE FUNCTION incql.resume(run bigint) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_resume';
COMMENT ON FUNCTION incql.resume IS
    'Queues a submitted run again after a restore. Returns false if it has ended.';
GRANT EXECUTE ON FUNCTION incql.submit, incql.submit_schema, incql.cancel, incql.resume TO incql_writer;

CREATE FUNCTION incql_internal.awaited_run(run bigint, OUT has_ended boolean, OUT submitted_by xid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    awaited incql.runs;
BEGIN
    SELECT * INTO awaited FROM incql.runs r WHERE r.id = run;
    IF NOT FOUND THEN
        PERFORM incql_internal.require_record('incql.runs', run);
    END IF;
    has_ended := EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = run);
    SELECT s.xmin INTO submitted_by FROM incql_internal.submissions s
    WHERE s.run_id = coalesce(awaited.set_run_id, run);
    IF NOT FOUND AND NOT has_ended AND awaited.origin = 'engine' THEN
        RAISE EXCEPTION 'nothing is working on run %', run USING
            ERRCODE = 'IQ061',
            DETAIL = CASE WHEN incql_internal.has_blocked_work(run)
                          THEN 'It is not queued, and its plan was blocked.'
                          ELSE 'It had not ended when its records were dumped or copied here.' END,
            HINT = 'Call incql.resume() or incql.cancel().';
    END IF;
END
$$;

CREATE FUNCTION incql.wait(run bigint, timeout interval DEFAULT NULL) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_wait';
COMMENT ON FUNCTION incql.wait IS 'Returns true once the run has ended, or false at the timeout.';
GRANT EXECUTE ON FUNCTION incql.wait TO incql_reader;

CREATE VIEW incql.run_progress AS
SELECT r.id AS run_id, a.name AS assertion, r.recorded_by AS owner, runner.pid,
       CASE WHEN incql_internal.is_held(r.id) THEN 'blocked'
            WHEN s.run_id IS NULL THEN 'interrupted'
            WHEN runner.pid IS NULL AND NOT pg_is_in_recovery() THEN 'queued'
            ELSE coalesce(s.phase, 'queued') END AS phase,
       CASE WHEN incql_internal.is_held(r.id) THEN
                'Its plan needs approval. See incql.pending_approvals.'
            WHEN s.run_id IS NULL AND incql_internal.has_blocked_work(r.id) THEN
                'Its plan is approved. Its owner repeats the call, or calls incql.resume().'
            WHEN s.run_id IS NULL THEN
                'It was restored from a dump. Call incql.resume() or incql.cancel().'
            WHEN runner.pid IS NOT NULL OR pg_is_in_recovery() THEN NULL
            WHEN (SELECT count(*) FROM incql_internal.runners)
                 >= current_setting('incql.max_concurrent_runs')::integer THEN
                'As many runs are under way as incql.max_concurrent_runs allows.'
            ELSE 'It is waiting for a background worker slot, or for its worker to start. If this lasts, see '
                 'max_worker_processes.'
                 || CASE WHEN p.is_preloaded THEN ''
                         ELSE ' The library is not preloaded, so call incql.wait() to try again.' END
       END AS waiting_because,
       r.recorded_at AS submitted_at, s.started_at,
       s.parts_total AS assertions_total, s.parts_done AS assertions_done,
       (SELECT part_of.name FROM incql.runs part JOIN incql.assertions part_of ON part_of.id = part.assertion_id
        WHERE part.id = s.part_id) AS current_assertion,
       s.scopes_total, s.scopes_done, s.rows_total, s.rows_done + s.rows_scanned AS rows_done,
       round(100 * s.fraction::numeric, 1) AS percent_done,
       CASE WHEN runner.pid IS NOT NULL AND s.fraction > s.started_fraction THEN
           s.started_at
           + (CASE WHEN s.rows_scanned > 0 THEN clock_timestamp() ELSE s.progressed_at END - s.started_at)
             * ((1 - s.started_fraction) / (s.fraction - s.started_fraction))
       END AS estimated_end
FROM incql.runs r
JOIN incql.assertions a ON a.id = r.assertion_id
CROSS JOIN incql_internal.worker_posting() p
LEFT JOIN incql_internal.submission_progress s ON s.run_id = r.id
LEFT JOIN incql_internal.runners runner ON runner.run_id = r.id AND runner.is_here
WHERE r.origin = 'engine' AND r.set_run_id IS NULL
  AND NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = r.id);
COMMENT ON VIEW incql.run_progress IS 'A row per submitted run that has not ended.';
COMMENT ON COLUMN incql.run_progress.phase IS 'blocked, queued, starting, listing scopes, checking or interrupted.';
COMMENT ON COLUMN incql.run_progress.current_assertion IS
    'The assertion, or the member of the set, whose scopes and rows are counted.';
COMMENT ON COLUMN incql.run_progress.estimated_end IS 'From the pace since the run last started.';
GRANT SELECT ON incql.run_progress TO incql_reader;
