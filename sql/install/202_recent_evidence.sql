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

CREATE FUNCTION incql_internal.size_of_recent_evidence(revision_id bigint, first_run bigint)
RETURNS TABLE (runs bigint, observations bigint, failures bigint) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT count(DISTINCT o.run_id), count(*),
           (SELECT count(*) FROM incql.observations f
            WHERE f.assertion_id = revision_id AND f.outcome IN ('failed', 'mixed'))
    FROM incql.observations o WHERE o.assertion_id = revision_id AND o.run_id >= first_run;
END;

-- All that the runs from first_run on have reported. Of earlier runs, all that one reported at a
-- scope if it failed there, was the next to report there after a failure, waived or corrected
-- something there, or reported what a waiver names.
CREATE FUNCTION incql_internal.recent_evidence(revision_id bigint, first_run bigint)
RETURNS TABLE (place tid, scope text) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH failed AS MATERIALIZED (
        SELECT DISTINCT f.scope::text, f.run_id
        FROM (SELECT scope, run_id FROM incql.observations
              WHERE assertion_id = revision_id AND outcome IN ('failed', 'mixed') OFFSET 0) f
        WHERE f.run_id < first_run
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
    SELECT o.ctid, k.scope
    FROM (SELECT * FROM kept OFFSET 0) k,
         LATERAL (SELECT o.ctid FROM incql.observations o
                  WHERE o.assertion_id = revision_id AND o.scope = k.scope AND o.run_id = k.run_id
                  OFFSET 0) o
    WHERE k.run_id < first_run;
END;
