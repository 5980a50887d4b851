-- The examples of docs/changes.md.
CREATE EXTENSION pg_incql_evidence;
CREATE TABLE prices AS SELECT n AS id, n * 10 AS cents FROM generate_series(1, 100) n;
CREATE TABLE prices_copy AS TABLE prices;
SELECT outcome FROM incql.verify('prices', 'prices', 'prices_copy', '{id}');
DELETE FROM prices_copy WHERE id = 7;
SELECT relation, side, status, detail FROM incql.changed_since('prices');
SELECT incql.passes('prices') AS as_checked, incql.passes('prices', unchanged => true) AS as_it_is_now;
TRUNCATE prices_copy;
SELECT outcome, relation_change, changed_relations FROM incql.assertion_status WHERE assertion = 'prices';
DROP TABLE prices, prices_copy;
DROP EXTENSION pg_incql_evidence;
