CREATE EXTENSION pg_incql_evidence;
\pset format unaligned

CREATE SCHEMA ops;
CREATE SCHEMA dw;
CREATE TABLE ops.payments AS SELECT 1 AS id, 9.5 AS amount;
CREATE TABLE dw.payments AS TABLE ops.payments;
CREATE VIEW dw.orders AS SELECT sum(amount) AS total_amount FROM dw.payments;

SELECT outcome FROM incql.verify('payments', 'ops.payments', 'dw.payments', key => '{id}');
SELECT relation, status FROM incql.capture_lineage('dw');
SELECT incql.as_tree(hop) FROM incql.where_does_field_come_from('orders.total_amount') hop;

SELECT depth, edge_kind, reached_name FROM incql.what_depends_on('ops.payments.amount');
SELECT DISTINCT reached_name FROM incql.which_outputs_depend_on(assurance => 'verified')
WHERE reached_kind = 'relation' ORDER BY 1;
SELECT incql.as_tree(hop) FROM incql.where_does_term_come_from('Margin') hop;

SELECT incql.as_dot(hop) FROM incql.where_does_field_come_from('dw.orders.total_amount') hop;

SELECT incql.agent_call('where_does_term_come_from', '{"term": "Margin"}') ->> 'result' AS result;

SELECT incql.declare_term('Revenue', '{dw.orders.total_amount}', 'Paid, before refunds') AS term \gset
SELECT incql.declare_relationship('dw.orders', 'exports_to', 'finance/orders.csv',
                                  target_namespace => 's3://reports');
SELECT incql.declare_binding('postgres://dw.example:5432', prefix => 'warehouse.');
SELECT incql.retract(:term, 'Finance defines it differently');

SELECT incql.evidence_graph(include => '{semantic_lineage}') AS graph \gset
SELECT count(*) FROM incql.where_does_field_come_from('dw.orders.total_amount', graph => :graph);

SET client_min_messages = warning;
DROP SCHEMA ops, dw CASCADE;
DROP EXTENSION pg_incql_evidence;
