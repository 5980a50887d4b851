-- Flat views for watching runs and gates over time.

CREATE TYPE incql_internal.run_tally AS (
    outcomes text[], assurances text[], leaves bigint, passed_leaves bigint, failed_leaves bigint,
    errored_leaves bigint, rows_checked numeric, differences numeric);

-- How many rows the engine found wrong; NULL if it did not count them.
CREATE FUNCTION incql_internal.differences_found(o incql.observations) RETURNS numeric
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN (o).origin = 'engine' THEN coalesce(
    ((o).details ->> 'missing')::numeric + ((o).details ->> 'extra')::numeric + ((o).details ->> 'changed')::numeric,
    ((o).details ->> 'violations')::numeric) END;

-- Whether a failure's own run has taken it back. A job may report out of order, or with weaker labels.
CREATE FUNCTION incql_internal.is_taken_back(failure incql.observations) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (
    SELECT FROM incql.observations o
    WHERE o.assertion_id = (failure).assertion_id AND o.scope = (failure).scope AND o.run_id = (failure).run_id
      AND o.check_name = (failure).check_name
      AND (o.supersedes = (failure).id
           OR o.lifecycle = 'complete' AND o.outcome IN ('passed', 'failed', 'mixed')
              AND (o.assurance IN ('verified', 'proven') OR o.assurance = (failure).assurance)
              AND (o.watermark < (failure).watermark OR o.stream_position < (failure).stream_position) IS NOT TRUE
              AND (o.watermark > (failure).watermark OR o.stream_position > (failure).stream_position
                   OR (o.event_time, o.id) > ((failure).event_time, (failure).id))));

-- What one run said by itself: on each check of each scope, a failure that it left standing, or its last word.
CREATE FUNCTION incql_internal.tally_of_run(run bigint) RETURNS SETOF incql_internal.run_tally
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    WITH said AS (
        SELECT DISTINCT ON (o.scope, o.check_name) o.scope, o.assurance::text, o.covered,
               CASE WHEN o.outcome = 'passed' AND o.lifecycle <> 'complete' THEN 'undetermined'
                    ELSE o.outcome::text END AS outcome,
               incql_internal.differences_found(o) AS differences, o.check_name = 'clause' AS shares_rows
        FROM incql.observations o
        WHERE o.run_id = run AND (o.check_name <> 'population' OR o.outcome = 'errored')
        ORDER BY o.scope, o.check_name,
                 CASE WHEN o.outcome NOT IN ('failed', 'mixed') THEN 2
                      WHEN incql_internal.is_taken_back(o) THEN 3 ELSE 1 END, o.id DESC
    ), scopes AS (
        SELECT every(outcome = 'passed') AS passed, bool_or(outcome IN ('failed', 'mixed')) AS failed,
               bool_or(outcome = 'errored') AS errored, max(covered) AS covered, sum(differences) AS differences,
               bool_or(shares_rows) AS shares_rows
        FROM said GROUP BY scope
    )
    SELECT pruned.* FROM (SELECT result FROM incql.pruned_runs WHERE run_id = run ORDER BY id LIMIT 1) p,
                         jsonb_populate_record(NULL::incql_internal.run_tally, p.result) pruned
    UNION ALL
    SELECT ARRAY(SELECT DISTINCT outcome FROM said ORDER BY 1), ARRAY(SELECT DISTINCT assurance FROM said ORDER BY 1),
           count(*), count(*) FILTER (WHERE passed), count(*) FILTER (WHERE failed), count(*) FILTER (WHERE errored),
           CASE WHEN bool_or(shares_rows) THEN max(covered) ELSE sum(covered) END, sum(differences)
    FROM scopes HAVING NOT EXISTS (SELECT FROM incql.pruned_runs WHERE run_id = run);
END;
GRANT EXECUTE ON FUNCTION incql_internal.tally_of_run, incql_internal.differences_found,
    incql_internal.is_taken_back TO incql_reader;

CREATE VIEW incql.run_results AS
SELECT r.id AS run_id, a.name AS assertion, r.set_run_id, r.origin, coalesce(e.status, 'open') AS status,
       CASE WHEN cardinality(t.outcomes) > 1 THEN 'mixed'
            WHEN t.outcomes = '{passed}' AND (t.is_undetermined OR e.status IS DISTINCT FROM 'complete')
                THEN 'undetermined'
            ELSE coalesce(t.outcomes[1], 'undetermined') END AS outcome,
       t.assurance, r.recorded_at AS started_at, e.recorded_at AS ended_at,
       extract(epoch FROM e.recorded_at - r.recorded_at) AS seconds,
       t.leaves, t.passed_leaves, t.failed_leaves, t.errored_leaves, t.rows_checked, t.differences
FROM incql.runs r
JOIN incql.assertions a ON a.id = r.assertion_id
LEFT JOIN incql.run_endings e ON e.run_id = r.id
CROSS JOIN LATERAL (
    WITH parts AS (
        SELECT tally.* FROM (SELECT r.id UNION ALL SELECT id FROM incql.runs WHERE set_run_id = r.id) part,
                            incql_internal.tally_of_run(part.id) tally
    )
    SELECT ARRAY(SELECT unnest(outcomes) FROM parts EXCEPT SELECT 'undetermined') AS outcomes,
           bool_or('undetermined' = ANY (outcomes)) AS is_undetermined,
           (SELECT string_agg(DISTINCT label, '+' ORDER BY label) FROM parts, unnest(assurances) label) AS assurance,
           sum(leaves)::bigint AS leaves, sum(passed_leaves)::bigint AS passed_leaves,
           sum(failed_leaves)::bigint AS failed_leaves, sum(errored_leaves)::bigint AS errored_leaves,
           sum(rows_checked) AS rows_checked, sum(differences) AS differences
    FROM parts) t
WHERE r.origin <> 'approval';
COMMENT ON VIEW incql.run_results IS 'A row per run, with what it found by itself. Pruning leaves it as it is.';
COMMENT ON COLUMN incql.run_results.run_id IS 'The run.';
COMMENT ON COLUMN incql.run_results.assertion IS 'The name of the assertion or the set.';
COMMENT ON COLUMN incql.run_results.set_run_id IS 'The run of a set that counts this one again, or NULL.';
COMMENT ON COLUMN incql.run_results.origin IS 'engine, reported (by a job) or imported (from a bundle).';
COMMENT ON COLUMN incql.run_results.status IS 'open, complete, errored or cancelled. It is not the verdict.';
COMMENT ON COLUMN incql.run_results.outcome IS 'Of the scopes that this run checked, and before any waiver.';
COMMENT ON COLUMN incql.run_results.assurance IS 'The labels of its results, joined by "+".';
COMMENT ON COLUMN incql.run_results.started_at IS 'When it was opened.';
COMMENT ON COLUMN incql.run_results.ended_at IS 'When it ended, if it has.';
COMMENT ON COLUMN incql.run_results.seconds IS 'How long it was open.';
COMMENT ON COLUMN incql.run_results.leaves IS 'The scopes that it reported on.';
COMMENT ON COLUMN incql.run_results.passed_leaves IS 'Those where every check passed.';
COMMENT ON COLUMN incql.run_results.failed_leaves IS 'Those where a check failed.';
COMMENT ON COLUMN incql.run_results.errored_leaves IS 'Those where a check could not be finished.';
COMMENT ON COLUMN incql.run_results.rows_checked IS 'How many rows it looked at, where that was reported.';
COMMENT ON COLUMN incql.run_results.differences IS 'Rows that the engine found missing, extra, changed or in violation.';

CREATE FUNCTION incql_internal.gate_reasons(assertion text, accept incql.assurance[])
RETURNS TABLE (scope text, reason text) LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_objections';
GRANT EXECUTE ON FUNCTION incql_internal.gate_reasons TO incql_reader;

CREATE VIEW incql.gate_status AS
SELECT a.name AS assertion, unwaived.count = 0 AS passes, waived.count = 0 AS passes_with_waivers,
       waived.count AS reason_count, waived.reasons
FROM incql.assertions a,
     LATERAL (SELECT count(*) FROM incql_internal.gate_reasons(a.name, '{verified,proven}')) unwaived,
     LATERAL (SELECT count(*), string_agg(scope || ': ' || reason, E'\n' ORDER BY place) FILTER (WHERE place <= 10)
              FROM incql_internal.gate_reasons(a.name, '{verified,proven,waived}')
                   WITH ORDINALITY AS r (scope, reason, place)
              WHERE unwaived.count > 0) waived (count, reasons)
WHERE a.revision = 1 AND a.name NOT IN (SELECT assertion FROM incql_internal.retired_assertions);
COMMENT ON VIEW incql.gate_status IS 'A row per assertion or set: whether its gate opens, and if not, why.';
COMMENT ON COLUMN incql.gate_status.assertion IS 'The name of the assertion or the set.';
COMMENT ON COLUMN incql.gate_status.passes IS 'Whether the gate opens for verified and proven evidence.';
COMMENT ON COLUMN incql.gate_status.passes_with_waivers IS 'Whether it opens if waivers are accepted too.';
COMMENT ON COLUMN incql.gate_status.reason_count IS 'How many reasons keep it shut even then.';
COMMENT ON COLUMN incql.gate_status.reasons IS 'The first ten of those, a line each.';

GRANT SELECT ON incql.run_results, incql.gate_status TO incql_reader;
