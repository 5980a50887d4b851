-- The examples in docs/repair.md.
CREATE EXTENSION pg_incql_evidence;
CREATE SCHEMA old;
CREATE SCHEMA new;
CREATE TABLE old.customers (id integer PRIMARY KEY, name text, email text UNIQUE);
CREATE TABLE new.customers (LIKE old.customers INCLUDING ALL);
INSERT INTO old.customers VALUES
    (1, 'Ada', 'ada@example.com'), (2, 'O''Neill', 'pat@example.com'), (3, 'Chen', 'chen@example.com');
INSERT INTO new.customers VALUES (1, 'Ada', 'ada@example.com'), (2, 'ONeill', 'pat@example.com');

SELECT outcome FROM incql.verify('customers', 'old.customers', 'new.customers', key => '{id}');

SELECT kind, row_key, source_values, target_values FROM incql.differences('customers');

BEGIN;
SELECT statement FROM incql.repair_sql('customers') ORDER BY step \gexec
COMMIT;

SELECT outcome FROM incql.verify('customers');

DROP TABLE old.customers, new.customers;
DROP SCHEMA old, new;
DROP EXTENSION pg_incql_evidence;
