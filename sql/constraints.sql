CREATE EXTENSION pg_incql_evidence;
CREATE TABLE orders (order_id int PRIMARY KEY, day date NOT NULL, status text, amount numeric);
INSERT INTO orders VALUES (1, '2026-06-18', 'paid', 10), (2, '2026-06-19', 'open', -5),
                          (3, '2026-06-19', 'Paid', NULL);

SELECT kind, columns, outcome, assurance, source FROM incql.inspect_constraints('orders');

SELECT scope, outcome, assurance, violations FROM incql.check_constraint('orders', 'unique_key', '{order_id}');

SELECT kind, outcome, violations FROM incql.check_constraints('orders', '[
    {"kind": "accepted_values", "columns": ["status"], "params": {"values": ["open", "paid"]}},
    {"kind": "range_bound", "columns": ["amount"], "params": {"min": 0}},
    {"kind": "row_count_bound", "params": {"min": 1}}]');

SELECT outcome, assurance, source
FROM incql.declare_constraint('orders', 'unique_key', '{status}', source => 'orders contract');

SELECT incql.declare_profile('folded', '{"case_insensitive": true}');
SELECT outcome, violations FROM incql.check_constraint('orders', 'unique_key', '{status}', profile => 'folded');

SELECT outcome, assurance_summary FROM incql.check_constraint('orders', 'non_null', '{amount}', partition_by => '{day}');
SELECT incql.waive('non_null:public.orders(amount)/day=2026-06-19', 'priced later', 'TICKET-7') \gset
SELECT outcome, assurance_summary FROM incql.current_constraints WHERE scope = 'non_null:public.orders(amount)';

DROP TABLE orders;
DROP EXTENSION pg_incql_evidence;
