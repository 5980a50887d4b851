-- The examples of docs/export.md.
CREATE EXTENSION pg_incql_evidence;
CREATE TABLE source_orders AS SELECT n AS id, n % 2 AS day FROM generate_series(1, 6) n;
CREATE TABLE target_orders AS SELECT * FROM source_orders WHERE id <> 3;
SELECT outcome FROM incql.verify('orders', 'source_orders', 'target_orders', '{id}', '{day}');
SELECT incql.waive('orders/day=1', 'test orders purged', 'TICKET-412') \gset

SELECT loss ->> 'code' AS code
FROM incql.export_with_loss('dqv', 'orders'), jsonb_array_elements(mapping_loss) AS loss;

SELECT incql.record_export('s3://audit/orders.jsonld', 'dqv', 'orders') AS document \gset
SELECT source_name, edge_kind, target_name FROM incql.graph_edges WHERE basis = 'export' ORDER BY 2, 3;

SELECT incql.export('bundle', 'orders') AS bundle \gset
SELECT scope, outcome, assurance_summary FROM incql.replay_bundle(:'bundle');

SELECT status, format FROM incql.import_artifact(:'bundle');
SELECT outcome, assurance_summary FROM incql.current_state WHERE depth = 0 AND assertion LIKE 'orders@%';
SELECT s.scope, s.assurance_summary FROM incql.bundles b, incql.replay_bundle(b.content::text) s;

DROP TABLE source_orders, target_orders;
DROP EXTENSION pg_incql_evidence;
