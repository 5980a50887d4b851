-- Each kind of node and edge, and each layer, comes from some real record or call.
SELECT plan(3);
SET client_min_messages = warning;

\o /dev/null
\i test/populate/10_reported.sql
\i test/populate/30_proofs.sql
\i test/populate/40_engine.sql
\i test/populate/50_plans.sql
\i test/populate/60_graph.sql
\set events `cat test/fixtures/events.jsonl`
\set contract `cat test/fixtures/orders.odcs.yaml`
\set product `cat test/fixtures/revenue.odps.yaml`
\set manifest `cat test/fixtures/manifest.json`
SELECT incql.import_artifact(document)
FROM unnest(ARRAY[:'events', :'contract', :'product', :'manifest']) document;

CREATE FUNCTION rate() RETURNS int LANGUAGE sql STABLE AS 'SELECT 1';
SELECT incql.record_lineage('SELECT s.id FROM engine_source s');
SELECT incql.record_lineage($$
    CREATE TABLE ranked AS
    SELECT rank() OVER (ORDER BY s.part), CASE WHEN s.part = 0 THEN max(t.v) END, rate()
    FROM engine_source s JOIN engine_target t USING (id) WHERE s.v <> '' GROUP BY s.part ORDER BY s.part$$);
\o

SET ROLE a_reader;
CREATE TEMP TABLE edges AS SELECT DISTINCT edge_kind, layer FROM incql.graph_edges;
SELECT set_eq('SELECT node_kind FROM incql.graph_nodes',
              '{semantic_target, relation, field, expression, plan, result, contract_artifact,
                contract_clause, data_product, product_port, source_binding, quality_assertion,
                quality_observation, constraint, execution_run, runtime_lineage_event,
                verification_assertion, verification_run, verification_observation, verifier_statement,
                proof_artifact, profile, adapter_capability, waiver, external_artifact}'::text[],
              'the 25 kinds of node');
SELECT set_eq('SELECT edge_kind FROM edges',
              '{value_lineage, control_lineage, grouping_lineage, ordering_lineage, join_lineage,
                derives_from, reads, writes, consumes, produces, measures, constrains, asserts, observes,
                verifies, proves, waives, binds_to, depends_on, affects, exports_to, imports_from,
                requires_profile, requires_capability,
                window_lineage, conditional_lineage, unknown_lineage}'::text[],
              'the 24 kinds of edge, and our three kinds of lineage');
SELECT set_eq('SELECT layer FROM edges',
              '{declared, semantic, observed, verified, proven, waived, imported, projected}'::text[],
              'the 8 layers');
RESET ROLE;
SELECT finish();
