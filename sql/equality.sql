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

DROP TABLE legacy, customers;
DROP EXTENSION pg_incql_evidence;
