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

SELECT incql.declare_relationship('shop.sales', 'derives_from', 'function:public.rate(integer)',
                                  target_kind => 'expression');

LOAD 'pg_incql_evidence';
CREATE SCHEMA pay;
CREATE TABLE pay.payments (account int, cents int, is_void boolean);

SET incql.track_lineage = on;
CREATE TEMP TABLE valid AS SELECT account, cents / 100.0 AS amount FROM pay.payments WHERE NOT is_void;
CREATE TABLE pay.balances AS SELECT account, sum(amount) AS balance FROM valid GROUP BY 1;
RESET incql.track_lineage;

SELECT incql.flush_lineage() \gset
SELECT incql.as_tree(hop) FROM incql.where_does_field_come_from('pay.balances.balance') hop;

SET client_min_messages = warning;
DROP SCHEMA pay CASCADE;
DROP SCHEMA shop CASCADE;
DROP EXTENSION pg_incql_evidence;
