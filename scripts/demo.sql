\set ON_ERROR_STOP on
\set state 'scope, lifecycle, outcome, assurance_summary'

\echo '1. Verify 200,000 migrated orders, day by day.'
SELECT :state FROM incql.verify('orders', source => 'ops.orders', target => 'dw.orders',
                                key => '{order_id}', partition_by => '{order_date}');

\echo '2. Which days failed, and which rows?'
SELECT scope, outcome FROM incql.current_state WHERE assertion = 'orders' AND outcome = 'failed' ORDER BY 1;
SELECT kind, row_key, columns, source_row -> 'amount' AS source, target_row -> 'amount' AS target
FROM incql.diff('ops.orders', 'dw.orders', key => '{order_id}');

\echo '3. The gate is shut.'
SELECT incql.passes('orders', accept => '{verified,waived}');

\echo '4. Repair the changed row and recheck. Waive the day whose test orders were purged.'
UPDATE dw.orders d SET amount = o.amount FROM ops.orders o WHERE o.order_id = 70274 AND d.order_id = 70274;
SELECT FROM incql.verify('orders', options => '{"recheck_failed": true}') \gset
SELECT FROM incql.waive('orders/order_date=2026-06-19', reason => 'test orders purged',
                        evidence => 'TICKET-412') \gset
SELECT :state FROM incql.current_state WHERE scope = 'orders';

\echo '5. The gate opens, for a caller who accepts waivers.'
SELECT incql.gate('orders', accept => '{verified,waived}');

\echo '6. Where does the revenue figure come from, and how far has that been checked?'
SELECT count(*) FROM incql.capture_lineage('dw') \gset
SELECT incql.as_tree(hop) AS lineage FROM incql.where_does_field_come_from('dw.revenue.revenue') hop \gset
\echo :lineage

\echo '7. Seal the records, and write the page to sign.'
SELECT FROM incql.seal() \gset
SELECT incql.report('orders', accept => '{verified,waived}') \g (format=unaligned tuples_only) :report
\echo Open :report in a browser.
