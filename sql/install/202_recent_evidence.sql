-- What a projection needs of a long history. src/reduce/recent.c gives the argument.

CREATE INDEX ON incql.observations (assertion_id, run_id);
CREATE INDEX observations_correcting ON incql.observations (assertion_id) WHERE supersedes IS NOT NULL;

-- The latest run under this profile that has declared how many children the root has.
CREATE FUNCTION incql_internal.last_counting_run(
    revision_id bigint, root text, profile_name text, version integer, as_of timestamptz)
RETURNS TABLE (run_id bigint) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT o.run_id FROM incql.observations o
    WHERE o.assertion_id = revision_id AND o.scope = root AND o.expected_children IS NOT NULL
      AND o.profile = profile_name AND o.profile_version = version
      AND o.finality <> 'revoked' AND o.assurance <> 'waived'
      AND (as_of IS NULL OR o.recorded_at <= as_of)
    ORDER BY o.run_id DESC LIMIT 1;
END;

-- For each run that has failures, how many.
CREATE FUNCTION incql_internal.failing_runs(revision_id bigint, before_run bigint)
RETURNS TABLE (run_id bigint, failures bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT f.run_id, count(*) FROM incql.observations f
    WHERE f.assertion_id = revision_id AND f.outcome IN ('failed', 'mixed') AND f.run_id < before_run
    GROUP BY f.run_id;
END;

-- The runs from this one up to the next that counts the root's children, which has read every scope.
CREATE FUNCTION incql_internal.runs_up_to_next_count(revision_id bigint, root text, first_run bigint)
RETURNS TABLE (run_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT r.id FROM incql.runs r
    WHERE r.assertion_id = revision_id AND r.id > first_run
      AND r.id <= (SELECT o.run_id FROM incql.observations o
                   WHERE o.assertion_id = revision_id AND o.scope = root AND o.run_id > first_run
                     AND o.expected_children IS NOT NULL
                   ORDER BY o.run_id LIMIT 1)
    UNION ALL
    SELECT first_run;
END;

-- All that the runs from first_run on have reported, and all that whole_runs have. Of other runs,
-- all that one reported at a scope if it is among failing_runs and failed there, was the next to
-- report there after such a failure, waived or corrected something there, or reported what a waiver
-- names.
CREATE FUNCTION incql_internal.recent_evidence(
    revision_id bigint, first_run bigint, whole_runs bigint[], failing_runs bigint[])
RETURNS TABLE (place tid, scope text) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH failed AS MATERIALIZED (
        SELECT f.scope, run AS run_id
        FROM unnest(failing_runs) AS run,
             LATERAL (SELECT DISTINCT scope::text FROM incql.observations
                      WHERE assertion_id = revision_id AND run_id = run
                        AND outcome IN ('failed', 'mixed')) f
    ), waivers AS MATERIALIZED (
        SELECT scope::text, run_id, waived_observations FROM incql.observations
        WHERE assertion_id = revision_id AND assurance = 'waived'
    ), kept (scope, run_id) AS (
        TABLE failed
        UNION
        SELECT f.scope, (SELECT o.run_id FROM incql.observations o
                         WHERE o.assertion_id = revision_id AND o.scope = f.scope AND o.run_id > f.run_id
                         ORDER BY o.run_id LIMIT 1)
        FROM failed f
        UNION
        SELECT scope, run_id FROM waivers
        UNION
        SELECT w.scope, (SELECT o.run_id FROM incql.observations o WHERE o.id = named)
        FROM waivers w, unnest(w.waived_observations) AS named
        UNION
        SELECT scope::text, run_id FROM incql.observations
        WHERE assertion_id = revision_id AND supersedes IS NOT NULL
    )
    SELECT o.ctid, o.scope::text FROM incql.observations o
    WHERE o.assertion_id = revision_id AND o.run_id >= first_run
    UNION ALL
    SELECT o.ctid, o.scope::text
    FROM (SELECT DISTINCT run FROM unnest(whole_runs) AS run WHERE run < first_run) whole,
         LATERAL (SELECT o.ctid, o.scope FROM incql.observations o
                  WHERE o.assertion_id = revision_id AND o.run_id = whole.run OFFSET 0) o
    UNION ALL
    SELECT o.ctid, k.scope
    FROM (SELECT * FROM kept OFFSET 0) k,
         LATERAL (SELECT o.ctid FROM incql.observations o
                  WHERE o.assertion_id = revision_id AND o.scope = k.scope AND o.run_id = k.run_id
                  OFFSET 0) o
    WHERE k.run_id < first_run AND k.run_id <> ALL (whole_runs);
END;
