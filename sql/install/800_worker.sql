-- The latest error of each of the worker's tasks on each subject.
CREATE TABLE incql_internal.worker_errors (
    task      text,
    subject   text,
    failed_at timestamptz NOT NULL,
    sqlstate  text NOT NULL,
    message   text NOT NULL,
    failures  integer NOT NULL,  -- in a row
    retry_at  timestamptz,       -- NULL once it has succeeded
    PRIMARY KEY (task, subject)
);

CREATE FUNCTION incql_internal.record_worker_error(task text, subject text, sqlstate text, message text)
RETURNS timestamptz LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql_internal.worker_errors AS e
    VALUES (task, subject, clock_timestamp(), sqlstate, message, 1, clock_timestamp() + '1 s')
    ON CONFLICT (task, subject) DO UPDATE
    SET failed_at = excluded.failed_at, sqlstate = excluded.sqlstate, message = excluded.message,
        failures = e.failures + 1,
        retry_at = excluded.failed_at + interval '1 s' * 2 ^ least(e.failures, 6)
    RETURNING retry_at;
END;

CREATE FUNCTION incql_internal.worker_posting(OUT is_preloaded boolean, OUT pid integer, OUT lacks_slot boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_worker_posting';
GRANT EXECUTE ON FUNCTION incql_internal.worker_posting, incql_internal.waivers_expiring_between,
                          incql_internal.latest_run, incql_internal.find_profile TO incql_reader;

CREATE VIEW incql.worker_status AS
WITH outdated AS (
    SELECT count(DISTINCT name) AS assertions, min(since) AS since
    FROM incql_internal.outdated_assertions
), status AS (
    SELECT p.pid,
           CASE WHEN pg_is_in_recovery() THEN 'standby'
                WHEN NOT p.is_preloaded THEN 'off'
                WHEN p.pid IS NOT NULL THEN 'running'
                WHEN p.lacks_slot THEN 'waiting'
                ELSE 'idle' END AS state
    FROM incql_internal.worker_posting() p
)
SELECT s.state, s.pid,
       greatest(o.assertions,
                (SELECT count(DISTINCT queued.id) FROM incql_internal.queue q,
                        LATERAL (SELECT id, assertion_id FROM incql.observations
                                 WHERE id BETWEEN q.first_id AND q.last_id OFFSET 0) queued
                 WHERE queued.assertion_id = q.assertion_id)) AS backlog,
       o.assertions AS outdated_assertions,
       greatest(clock_timestamp() - o.since, '0') AS lag,
       e.message AS last_error, e.sqlstate AS last_error_code, e.failed_at AS last_error_at,
       e.task AS last_error_task, nullif(e.subject, '') AS last_error_subject,
       CASE s.state
           WHEN 'off' THEN 'Add pg_incql_evidence to shared_preload_libraries and restart the '
                           'server, or call incql.refresh().'
           WHEN 'waiting' THEN 'No worker slot is free. Raise incql.max_workers or '
                               'max_worker_processes, or call incql.refresh().'
           WHEN 'standby' THEN 'The primary''s worker keeps the stored state.'
       END AS hint
FROM status s CROSS JOIN outdated o
LEFT JOIN (SELECT * FROM incql_internal.worker_errors ORDER BY failed_at DESC LIMIT 1) e ON true;
COMMENT ON VIEW incql.worker_status IS 'One row: how far this database''s stored state is behind, and why.';
COMMENT ON COLUMN incql.worker_status.state IS
    'running, idle (it starts when there is work), waiting (for a slot), off or standby.';
COMMENT ON COLUMN incql.worker_status.backlog IS
    'Observations that are queued, and at least one per outdated assertion. 0 when all is stored.';
COMMENT ON COLUMN incql.worker_status.lag IS 'The age of the oldest change that is not yet stored.';
GRANT SELECT ON incql.worker_status TO incql_reader;
