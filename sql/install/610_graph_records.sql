-- What artifacts say: captured views, declarations and imported documents.
--
-- An artifact states nodes and edges. It has a name, and of the revisions under one name at most
-- one is live. Several artifacts may state the same node or edge: the graph shows the statement
-- with the latest event_time, then the first artifact name, so arrival order never matters.

CREATE TABLE incql_internal.artifact_records (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by   text NOT NULL DEFAULT incql_internal.caller(),
    name          text COLLATE "C" NOT NULL,
    revision      integer NOT NULL,
    family        text NOT NULL CHECK (family = ANY (incql_internal.evidence_families())),
    format        text NOT NULL,
    fingerprint   text COLLATE "C" NOT NULL,
    effective_at  timestamptz,
    is_restricted boolean NOT NULL,
    coverage      text NOT NULL,
    details       jsonb,
    diagnostics   incql.diagnostics NOT NULL,
    restricted_id bigint,
    UNIQUE (name, revision)
);
CALL incql_internal.keep_records('incql_internal.artifact_records', 'incql_auditor');

CREATE TABLE incql_internal.artifact_endings (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    artifact_id bigint NOT NULL CONSTRAINT endings_by_artifact UNIQUE,
    status      text NOT NULL CHECK (status IN ('superseded', 'retracted', 'dropped')),
    reason      text
);
CALL incql_internal.keep_records('incql_internal.artifact_endings', 'incql_auditor');

-- is_restricted hides one statement. restricts hides the node, its fields and all their edges,
-- whoever states them.
CREATE TABLE incql_internal.node_records (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at     timestamptz NOT NULL,
    artifact_id     bigint NOT NULL,
    node_id         bigint NOT NULL,
    owner_id        bigint NOT NULL,
    event_time      timestamptz,
    is_restricted   boolean NOT NULL,
    restricts       boolean NOT NULL,
    is_described    boolean NOT NULL,
    assurance       incql.assurance,
    node_kind       text NOT NULL CHECK (node_kind = ANY (incql_internal.node_kinds())),
    namespace       text COLLATE "C",
    name            text COLLATE "C" NOT NULL,
    relation        text COLLATE "C",
    field           text COLLATE "C",
    family          text NOT NULL,
    basis           text NOT NULL,
    source_artifact text COLLATE "C" NOT NULL,
    status          text,
    attributes      jsonb,
    diagnostics     incql.diagnostics NOT NULL,
    recorded_by     text NOT NULL DEFAULT incql_internal.caller()
);
CALL incql_internal.keep_records('incql_internal.node_records', 'incql_auditor');

CREATE FUNCTION incql_internal.without_schema(name text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN starts_with(name, '"') THEN substring(name FROM '^(?:"[^"]*")+\.(.*)')
            ELSE substr(name, strpos(name, '.') + 1) END;

-- Every run of a job states its relations again, so a look-up must be able to stop at the latest.
CREATE INDEX nodes_by_id ON incql_internal.node_records (node_id, id);
CREATE INDEX nodes_by_name ON incql_internal.node_records (name, node_id);
CREATE INDEX ON incql_internal.node_records (incql_internal.without_schema(name))
    WHERE namespace IS NULL AND node_kind IN ('relation', 'field');
CREATE INDEX node_restrictions ON incql_internal.node_records (node_id) WHERE restricts;

-- A row holds all that an answer shows of a hop, so that the traversal reads nothing else.
-- src/graph/stated.c lists these columns in this order.
CREATE TABLE incql_internal.edge_records (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at      timestamptz NOT NULL,
    artifact_id      bigint NOT NULL,
    edge_id          bigint NOT NULL,
    source_owner_id  bigint NOT NULL,
    source_id        bigint NOT NULL,
    target_owner_id  bigint NOT NULL,
    target_id        bigint NOT NULL,
    is_restricted    boolean NOT NULL,
    is_summary       boolean NOT NULL,
    direction        text NOT NULL,
    edge_kind        text NOT NULL CHECK (edge_kind = ANY (incql_internal.edge_kinds())),
    layer            text NOT NULL CHECK (layer = ANY (incql_internal.layers())),
    family           text NOT NULL,
    event_time       timestamptz,
    source_kind      text NOT NULL,
    source_namespace text COLLATE "C",
    source_name      text COLLATE "C" NOT NULL,
    target_kind      text NOT NULL,
    target_namespace text COLLATE "C",
    target_name      text COLLATE "C" NOT NULL,
    basis            text NOT NULL,
    source_artifact  text COLLATE "C" NOT NULL,
    assurance        incql.assurance NOT NULL,
    outcome          incql.outcome,
    status           text,
    scope            text,
    coverage         text NOT NULL,
    evidence         text[],
    diagnostics      incql.diagnostics NOT NULL,
    recorded_by      text NOT NULL DEFAULT incql_internal.caller(),
    -- Checks of data are observations, never statements of an artifact.
    CONSTRAINT claims_no_check CHECK (
        layer IN ('declared', 'semantic', 'observed', 'imported')
        AND (assurance IN ('attested', 'unknown') OR assurance = 'verified' AND layer = 'semantic'))
);
CALL incql_internal.keep_records('incql_internal.edge_records', 'incql_auditor');

-- The edges from one node to all the runs of one job are a series, and so are those to all the
-- results of one test, and to all events. Any other edge is a series by itself, known by its id.
CREATE FUNCTION incql_internal.edge_series(
    edge_id bigint, edge_kind text, layer text, far_kind text, far_namespace text, far_name text)
RETURNS bigint LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_edge_series';

-- The traversal reads these four by name. They follow dependence rather than the arrow, so that a
-- step fetches no row that leads the other way. Bindings lead both ways. Within a series, the
-- statement to show comes first, and the rest can be skipped. No key is NULL, which would slow
-- every comparison.
CREATE INDEX edges_downstream ON incql_internal.edge_records (
    (CASE direction WHEN 'reverse' THEN target_owner_id ELSE source_owner_id END),
    (CASE direction WHEN 'reverse' THEN target_id ELSE source_id END),
    (CASE direction
     WHEN 'reverse' THEN incql_internal.edge_series(edge_id, edge_kind, layer, source_kind, source_namespace, source_name)
     ELSE incql_internal.edge_series(edge_id, edge_kind, layer, target_kind, target_namespace, target_name) END),
    coalesce(event_time, '-infinity') DESC, edge_id, is_restricted, source_artifact, artifact_id DESC);
CREATE INDEX edges_upstream ON incql_internal.edge_records (
    (CASE direction WHEN 'reverse' THEN source_owner_id ELSE target_owner_id END),
    (CASE direction WHEN 'reverse' THEN source_id ELSE target_id END),
    (CASE direction
     WHEN 'reverse' THEN incql_internal.edge_series(edge_id, edge_kind, layer, target_kind, target_namespace, target_name)
     ELSE incql_internal.edge_series(edge_id, edge_kind, layer, source_kind, source_namespace, source_name) END),
    coalesce(event_time, '-infinity') DESC, edge_id, is_restricted, source_artifact, artifact_id DESC);
CREATE INDEX bindings_downstream ON incql_internal.edge_records
    (target_owner_id, target_id, edge_id, coalesce(event_time, '-infinity') DESC, is_restricted,
     source_artifact, artifact_id DESC)
    WHERE direction = 'both';
CREATE INDEX bindings_upstream ON incql_internal.edge_records
    (source_owner_id, source_id, edge_id, coalesce(event_time, '-infinity') DESC, is_restricted,
     source_artifact, artifact_id DESC)
    WHERE direction = 'both';

-- With a relation it binds the one outside name. Without, it binds every name that is the prefix
-- followed by "schema.table".
CREATE TABLE incql_internal.binding_records (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    artifact_id bigint NOT NULL,
    namespace   text COLLATE "C" NOT NULL,
    prefix      text COLLATE "C" NOT NULL,
    relation    text COLLATE "C"
);
CALL incql_internal.keep_records('incql_internal.binding_records', 'incql_auditor');

CREATE VIEW incql_internal.live_artifacts AS
SELECT * FROM incql_internal.artifact_records a
WHERE NOT EXISTS (SELECT FROM incql_internal.artifact_endings e WHERE e.artifact_id = a.id);

-- A restriction holds for questions about the past too.
CREATE VIEW incql_internal.restricted_nodes AS
SELECT n.node_id FROM incql_internal.node_records n
WHERE n.restricts
  AND NOT EXISTS (SELECT FROM incql_internal.artifact_endings e
                  WHERE e.artifact_id = n.artifact_id AND e.status = 'retracted');

-- A captured view or a declared term is an artifact named after its node, so it is hidden with it.
CREATE VIEW incql_internal.revealing_artifacts AS
SELECT n.artifact_id FROM incql_internal.node_records n
WHERE n.node_id = ANY (ARRAY(TABLE incql_internal.restricted_nodes)) AND n.node_id = n.owner_id
  AND n.is_described AND n.family IN ('semantic_lineage', 'declarations');

CREATE FUNCTION incql_internal.sees_restricted() RETURNS boolean
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'incql_sees_restricted';
GRANT EXECUTE ON FUNCTION incql_internal.sees_restricted TO incql_reader;
