-- The examples of the manual's page rights.md
\set SHOW_CONTEXT never
CREATE EXTENSION pg_incql_evidence;
CREATE ROLE regress_loader IN ROLE incql_writer;
CREATE ROLE regress_nightly IN ROLE incql_writer;
CREATE TABLE old_orders AS SELECT n AS id, n % 3 AS day, 5 AS amount FROM generate_series(1, 30) AS n;
CREATE TABLE new_orders AS TABLE old_orders;
GRANT SELECT ON old_orders, new_orders TO regress_loader, regress_nightly;

SET ROLE regress_loader;
SELECT outcome FROM incql.verify('orders', 'old_orders', 'new_orders', '{id}');
SET ROLE regress_nightly;
SELECT outcome FROM incql.verify('orders', 'old_orders', 'new_orders', key => '{day}');

SET ROLE regress_loader;
SELECT outcome FROM incql.verify('tens', 'old_orders', 'new_orders', '{id}', '{id / 10 AS ten}');
SET ROLE regress_nightly;
SELECT outcome FROM incql.verify('tens');

SELECT outcome FROM incql.verify('tens', 'old_orders', 'new_orders', '{id}', '{id / 10 AS ten}');
SELECT outcome FROM incql.verify('tens');

RESET ROLE;
DROP TABLE old_orders, new_orders;
DROP ROLE regress_loader, regress_nightly;

SET client_min_messages = warning;
DROP EXTENSION pg_incql_evidence CASCADE;
