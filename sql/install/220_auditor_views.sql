CREATE VIEW incql.history AS
SELECT o.id, a.name AS assertion, a.revision, o.run_id, o.scope, o.check_name, o.lifecycle,
       o.outcome, o.assurance, o.finality, o.basis, o.origin, o.covered, o.total, o.profile,
       o.profile_version, o.source_snapshot, o.target_snapshot, o.watermark, o.stream_position,
       o.event_time, o.recorded_at, o.recorded_by, o.supersedes,
       (SELECT min(later.id) FROM incql.observations later WHERE later.supersedes = o.id)
           AS superseded_by,
       o.reason, o.evidence, o.details, o.diagnostics
FROM incql.observations o
JOIN incql.assertions a ON a.id = o.assertion_id;
COMMENT ON VIEW incql.history IS 'Every observation, with its assertion and what corrected it.';

CREATE VIEW incql.waivers AS
WITH applying AS (
    SELECT unnest(s.observation_ids) AS id FROM incql.current_state s
    WHERE s.own_assurance = 'waived'
      AND s.assertion = ANY (ARRAY(
          SELECT DISTINCT incql_internal.root_scope(scope) FROM incql.observations
          WHERE assurance = 'waived'))
)
SELECT w.id, a.name AS assertion, a.revision, w.scope, w.outcome,
       CASE WHEN revocation.id IS NOT NULL THEN 'revoked'
            WHEN w.expires_at <= statement_timestamp() THEN 'expired'
            WHEN w.id IN (SELECT id FROM applying) THEN 'applies'
            ELSE 'lapsed' END AS status,
       w.reason, w.waiver_source AS source, w.evidence[1] AS evidence, w.recorded_by AS waived_by,
       w.recorded_at AS waived_at, w.expires_at, w.waived_observations, w.waived_checks,
       revocation.recorded_by AS revoked_by, revocation.recorded_at AS revoked_at,
       w.details ->> 'login' AS login
FROM incql.observations w
JOIN incql.assertions a ON a.id = w.assertion_id
LEFT JOIN LATERAL (SELECT r.id, r.recorded_by, r.recorded_at FROM incql.observations r
                   WHERE r.supersedes = w.id ORDER BY r.id LIMIT 1) revocation ON true
WHERE w.assurance = 'waived';
COMMENT ON VIEW incql.waivers IS 'Every waiver, and whether it applies, lapsed, expired or was revoked.';

CREATE VIEW incql.run_history AS
SELECT r.id, a.name AS assertion, a.revision, r.set_run_id, r.origin, r.recorded_by AS owner,
       coalesce(e.status, 'open') AS status, r.recorded_at AS started_at, e.recorded_at AS ended_at,
       r.profile, r.profile_version, r.source_snapshot, r.target_snapshot, r.watermark,
       r.stream_position, r.adapter, r.binding,
       (SELECT count(*) FROM incql.observations o WHERE o.run_id = r.id) AS observations,
       ARRAY(SELECT x.id FROM incql.execution_observations x WHERE x.run_id = r.id ORDER BY x.id)
           AS execution_ids,
       (SELECT coalesce(sum(p.observations), 0)::bigint FROM incql.pruned_runs p WHERE p.run_id = r.id)
           AS pruned_observations
FROM incql.runs r
JOIN incql.assertions a ON a.id = r.assertion_id
LEFT JOIN incql.run_endings e ON e.run_id = r.id;
COMMENT ON VIEW incql.run_history IS 'Every run, with its owner, context, start and end.';

GRANT SELECT ON incql.history, incql.waivers, incql.run_history TO incql_reader;
