-- The words of the evidence graph, and the identity of its nodes and edges.

-- Ids of record nodes depend on a kind's position: add at the end, and never reorder.
CREATE FUNCTION incql_internal.node_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{semantic_target, relation, field, expression, plan, result, contract_artifact,
         contract_clause, data_product, product_port, source_binding, quality_assertion,
         quality_observation, constraint, execution_run, runtime_lineage_event,
         verification_assertion, verification_run, verification_observation, verifier_statement,
         proof_artifact, profile, adapter_capability, waiver, external_artifact}'::text[];

-- The target depends on the source.
CREATE FUNCTION incql_internal.forward_edge_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{value_lineage, control_lineage, grouping_lineage, ordering_lineage, join_lineage,
         window_lineage, conditional_lineage, unknown_lineage, derives_from, writes, produces,
         exports_to, affects}'::text[];

CREATE FUNCTION incql_internal.edge_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN incql_internal.forward_edge_kinds()
       || '{reads, consumes, measures, constrains, asserts, observes, verifies, proves, waives,
            depends_on, imports_from, requires_profile, requires_capability, binds_to}'::text[];

CREATE FUNCTION incql_internal.edge_direction(edge_kind text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN edge_kind = ANY (incql_internal.forward_edge_kinds()) THEN 'forward'
            WHEN edge_kind = 'binds_to' THEN 'both' ELSE 'reverse' END;

CREATE FUNCTION incql_internal.layers() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{declared, semantic, observed, verified, proven, waived, imported, projected}'::text[];

-- What evidence_graph(include) chooses among.
CREATE FUNCTION incql_internal.evidence_families() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{semantic_lineage, contracts, runtime_observations, verification, product_topology,
         catalog, declarations}'::text[];

-- owner_id is the id of a field's relation, and any other node's own.
CREATE TYPE incql_internal.node AS (
    id bigint, owner_id bigint, kind text, namespace text, name text, relation text, field text);

-- A node of this database has no namespace. A field is given by its relation's name and its own.
-- A local relation's name is read as SQL reads it, and one of three identifiers is a field's.
-- Credentials in a name or a namespace are dropped.
CREATE FUNCTION incql_internal.node(
    kind text, name text, namespace text DEFAULT NULL, field text DEFAULT NULL)
RETURNS incql_internal.node LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_node';

CREATE FUNCTION incql_internal.owner_ids(local_names text[]) RETURNS bigint[]
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'incql_owner_ids';

-- Statements that agree on all of these are one edge. Any that differ stand side by side.
CREATE FUNCTION incql_internal.edge_id(
    source_id bigint, target_id bigint, edge_kind text, layer text, basis text,
    scope text DEFAULT NULL, assurance text DEFAULT NULL, outcome text DEFAULT NULL)
RETURNS bigint LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_edge_id';
