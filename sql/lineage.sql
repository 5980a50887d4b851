CREATE EXTENSION pg_incql_evidence;
\pset format unaligned

CREATE SCHEMA shop;
CREATE TABLE shop.sales (id int, region text, amount numeric, is_test boolean);
CREATE TABLE shop.totals (region text, total numeric);
CREATE VIEW shop.by_region AS
    SELECT region, sum(amount) AS total FROM shop.sales WHERE NOT is_test GROUP BY region;

SELECT relation, status, coverage FROM incql.capture_lineage('shop');
SELECT incql.record_lineage('INSERT INTO shop.totals TABLE shop.by_region', name => 'nightly');
SELECT source_name, edge_kind, target_name, assurance FROM incql.graph_edges ORDER BY 3, 1, 2;

SET client_min_messages = warning;
DROP SCHEMA shop CASCADE;
DROP EXTENSION pg_incql_evidence;
