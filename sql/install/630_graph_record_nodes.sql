-- The nodes that stand for verification records. Nothing is stored for them, so writing an
-- observation costs nothing more. Each view is its table with a column "node".

CREATE TYPE incql_internal.record_node AS (
    kind text, record bigint, name text, recorded_at timestamptz, source_artifact text, basis text,
    family text, assurance incql.assurance, outcome incql.outcome, status text, ended_at timestamptz,
    ended_status text, expires_at timestamptz, scope text, coverage text, profile text,
    source_snapshot text, target_snapshot text, watermark timestamptz, event_time timestamptz,
    evidence text[], diagnostics jsonb);

CREATE FUNCTION incql_internal.as_node(
    kind text, record bigint, name text, recorded_at timestamptz, source_artifact text, basis text,
    family text DEFAULT 'verification', assurance incql.assurance DEFAULT NULL,
    outcome incql.outcome DEFAULT NULL, status text DEFAULT NULL, ended_at timestamptz DEFAULT NULL,
    ended_status text DEFAULT 'superseded', expires_at timestamptz DEFAULT NULL,
    scope text DEFAULT NULL, coverage text DEFAULT NULL, profile text DEFAULT NULL,
    source_snapshot text DEFAULT NULL, target_snapshot text DEFAULT NULL,
    watermark timestamptz DEFAULT NULL, event_time timestamptz DEFAULT NULL,
    evidence text[] DEFAULT NULL, diagnostics jsonb DEFAULT '[]')
RETURNS incql_internal.record_node LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(kind, record, name, recorded_at, source_artifact, basis, family, assurance, outcome, status,
           ended_at, ended_status, expires_at, scope, coverage, profile, source_snapshot,
           target_snapshot, watermark, event_time, evidence, diagnostics)::incql_internal.record_node;

-- Negative, so that no hashed id can equal it. It holds the kind and the record's id.
CREATE FUNCTION incql_internal.record_node_id(kind text, record bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN -(record * 100 + array_position(incql_internal.node_kinds(), kind));

CREATE FUNCTION incql_internal.node_status(s incql_internal.selection, n incql_internal.record_node)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN incql_internal.has_ended(s, n.ended_at) THEN n.ended_status
            WHEN n.expires_at <= coalesce(s.as_of, statement_timestamp()) THEN 'expired'
            ELSE n.status END;
GRANT EXECUTE ON FUNCTION incql_internal.node_status TO incql_reader;

CREATE FUNCTION incql_internal.selects_node(s incql_internal.selection, n incql_internal.record_node)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN incql_internal.selects(s, n.family, n.recorded_at, n.event_time)
   AND (n.kind NOT IN ('verification_observation', 'waiver')
        OR (s.snapshot IS NULL OR s.snapshot IN (n.source_snapshot, n.target_snapshot))
           AND (s.watermark IS NULL OR s.watermark = n.watermark));

CREATE VIEW incql_internal.assertion_nodes AS
SELECT a.*, later.recorded_at AS ended_at, incql_internal.as_node(
    'verification_assertion', a.id, 'assertion:' || a.name || '@' || a.revision::text, a.recorded_at,
    'incql.assertions:' || a.id::text, a.kind, status => 'current', ended_at => later.recorded_at,
    scope => a.name, evidence => a.evidence) AS node
FROM incql.assertions a
LEFT JOIN incql.assertions later ON later.name = a.name AND later.revision = a.revision + 1;

CREATE VIEW incql_internal.run_nodes AS
SELECT r.*, incql_internal.as_node(
    'verification_run', r.id, 'run:' || r.id::text, r.recorded_at, 'incql.runs:' || r.id::text,
    r.origin, status => 'open', ended_at => e.recorded_at, ended_status => e.status,
    profile => r.profile || '@' || r.profile_version::text, source_snapshot => r.source_snapshot,
    target_snapshot => r.target_snapshot, watermark => r.watermark) AS node
FROM incql.runs r LEFT JOIN incql.run_endings e ON e.run_id = r.id;

CREATE FUNCTION incql_internal.observation_kind(assurance incql.assurance) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN assurance = 'waived' THEN 'waiver' ELSE 'verification_observation' END;

CREATE VIEW incql_internal.observation_nodes AS
SELECT o.*, incql_internal.as_node(
    incql_internal.observation_kind(o.assurance), o.id,
    CASE WHEN o.assurance = 'waived' THEN 'waiver:' ELSE 'observation:' END || o.id::text,
    o.recorded_at, 'incql.observations:' || o.id::text, o.basis, 'verification', o.assurance,
    o.outcome, o.lifecycle::text,
    (SELECT min(later.recorded_at) FROM incql.observations later WHERE later.supersedes = o.id),
    'superseded', o.expires_at, o.scope, o.covered::text || '/' || o.total::text,
    o.profile || '@' || o.profile_version::text, o.source_snapshot, o.target_snapshot, o.watermark,
    o.event_time, o.evidence, o.diagnostics) AS node
FROM incql.observations o;

CREATE VIEW incql_internal.profile_nodes AS
SELECT p.*, incql_internal.as_node(
    'profile', p.id, 'profile:' || p.name || '@' || p.version::text, p.recorded_at,
    'incql.profiles:' || p.id::text, 'declaration', profile => p.name || '@' || p.version::text,
    diagnostics => p.diagnostics) AS node
FROM incql.profiles p
WHERE NOT EXISTS (SELECT FROM incql.profiles earlier
                  WHERE (earlier.name, earlier.version) = (p.name, p.version) AND earlier.id < p.id);

CREATE VIEW incql_internal.capability_nodes AS
SELECT c.*, incql_internal.as_node(
    'adapter_capability', c.id, 'capability:' || c.adapter || '/' || c.capability || '#' || c.id::text,
    c.recorded_at, 'incql.adapter_capabilities:' || c.id::text, 'declaration', assurance => 'attested',
    status => c.coverage, coverage => c.coverage, diagnostics => c.diagnostics,
    ended_at => (SELECT min(later.recorded_at) FROM incql.adapter_capabilities later
                 WHERE (later.adapter, later.capability) = (c.adapter, c.capability)
                   AND later.id > c.id)) AS node
FROM incql.adapter_capabilities c;

CREATE VIEW incql_internal.execution_nodes AS
SELECT x.*, incql_internal.as_node(
    'execution_run', x.id, 'execution:' || x.job || '#' || x.id::text, x.recorded_at,
    'incql.execution_observations:' || x.id::text, 'reported_execution', 'runtime_observations',
    'attested', status => x.status, event_time => coalesce(x.ended_at, x.started_at, x.recorded_at),
    diagnostics => x.diagnostics) AS node
FROM incql.execution_observations x;

CREATE VIEW incql_internal.quality_assertion_nodes AS
SELECT q.*, incql_internal.as_node(
    'quality_assertion', q.id, 'quality:' || q.name || '#' || q.id::text, q.recorded_at,
    'incql.quality_assertions:' || q.id::text, 'declaration') AS node
FROM incql.quality_assertions q;

CREATE VIEW incql_internal.quality_observation_nodes AS
SELECT q.*, incql_internal.as_node(
    'quality_observation', q.id, 'quality_observation:' || q.id::text, q.recorded_at,
    'incql.quality_observations:' || q.id::text, 'reported_quality', 'runtime_observations',
    'attested', q.status::incql.outcome, event_time => q.event_time,
    diagnostics => q.diagnostics) AS node
FROM incql.quality_observations q;

CREATE VIEW incql_internal.constraint_nodes AS
SELECT c.*, incql_internal.as_node(
    'constraint', c.id, 'constraint:' || c.name || '#' || c.id::text, c.recorded_at,
    'incql.constraints:' || c.id::text, c.kind, scope => c.name,
    profile => c.profile || '@' || c.profile_version::text) AS node
FROM incql.constraints c;

CREATE VIEW incql_internal.plan_nodes AS
SELECT p.*, incql_internal.as_node(
    'plan', p.id, 'plan:' || p.id::text, p.recorded_at, 'incql.plans:' || p.id::text,
    coalesce(p.strategy, 'no_strategy'), status => p.status, ended_at => d.recorded_at,
    ended_status => d.decision, profile => p.profile || '@' || p.profile_version::text,
    diagnostics => p.diagnostics) AS node
FROM incql.plans p LEFT JOIN incql.plan_decisions d ON d.plan_id = p.id;

CREATE VIEW incql_internal.statement_nodes AS
SELECT s.*, incql_internal.as_node(
    'verifier_statement', s.id, 'verifier_statement:' || s.id::text, s.recorded_at,
    'incql.verifier_statements:' || s.id::text, s.verifier, scope => s.claim,
    evidence => ARRAY[s.name, s.commitment]::text[]) AS node
FROM incql.verifier_statements s;

CREATE VIEW incql_internal.proof_nodes AS
SELECT p.*, incql_internal.as_node(
    'proof_artifact', p.id, 'proof:' || p.id::text, p.recorded_at,
    'incql.proof_artifacts:' || p.id::text, 'received', evidence => ARRAY[p.name::text]) AS node
FROM incql.proof_artifacts p;

CREATE VIEW incql_internal.attestation_nodes AS
SELECT a.*, incql_internal.as_node(
    'external_artifact', a.id, 'attestation:' || a.id::text, a.recorded_at,
    'incql.attestations:' || a.id::text, 'attestation', status => a.status,
    evidence => ARRAY[a.name::text]) AS node
FROM incql.attestations a;

CREATE VIEW incql_internal.record_nodes AS
SELECT node FROM incql_internal.assertion_nodes
UNION ALL SELECT node FROM incql_internal.run_nodes
UNION ALL SELECT node FROM incql_internal.observation_nodes
UNION ALL SELECT node FROM incql_internal.profile_nodes
UNION ALL SELECT node FROM incql_internal.capability_nodes
UNION ALL SELECT node FROM incql_internal.execution_nodes
UNION ALL SELECT node FROM incql_internal.quality_assertion_nodes
UNION ALL SELECT node FROM incql_internal.quality_observation_nodes
UNION ALL SELECT node FROM incql_internal.constraint_nodes
UNION ALL SELECT node FROM incql_internal.plan_nodes
UNION ALL SELECT node FROM incql_internal.statement_nodes
UNION ALL SELECT node FROM incql_internal.proof_nodes
UNION ALL SELECT node FROM incql_internal.attestation_nodes;

-- Inlined functions read these with the caller's rights. They show no more than their tables do.
GRANT SELECT ON incql_internal.assertion_nodes, incql_internal.execution_nodes,
    incql_internal.quality_assertion_nodes, incql_internal.constraint_nodes,
    incql_internal.record_nodes TO incql_reader;
