-- The examples in docs/equality.md.
CREATE EXTENSION pg_incql_evidence;
CREATE TABLE legacy AS SELECT 1 AS "ID", NULL::text AS "NOTE", 'Y' AS "ACTIVE", 10.004 AS "BALANCE";
CREATE TABLE customers AS SELECT 1 AS id, '' AS note, true AS active, 10.00 AS balance, now() AS loaded_at;

SELECT outcome, profile <> 'exact' AS is_loose FROM incql.verify('customers', 'legacy', 'customers', '{id}',
    options => '{"fold_names": true, "empty_string_as_null": true, "ignore_columns": ["loaded_at"],
                 "columns": {"ACTIVE": {"source_expression": "\"ACTIVE\" = ''Y''"},
                             "BALANCE": {"tolerance": 0.005}}}');

SELECT incql.declare_profile('oracle', '{"fold_names": true, "empty_string_as_null": true}');
SELECT count(*) FROM incql.diff('legacy', 'legacy', profile => 'oracle');

CREATE TABLE old_orders AS SELECT 1 AS "orderId", 1::smallint AS paid;
CREATE TABLE new_orders AS SELECT 1 AS order_id, true AS paid;
SELECT outcome FROM incql.verify('orders', 'old_orders', 'new_orders');
SELECT incql.suggest_options('orders');
SELECT outcome FROM incql.verify('orders', options => incql.suggest_options('orders'));

DROP TABLE legacy, customers, old_orders, new_orders;
DROP EXTENSION pg_incql_evidence;
