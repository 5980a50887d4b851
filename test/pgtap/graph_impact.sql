-- "Which reports rest on such data?" misses none.
SELECT plan(9);

CREATE TABLE sales (day int, amount int) PARTITION BY LIST (day);
CREATE TABLE monday PARTITION OF sales FOR VALUES IN (1);
CREATE TABLE tuesday PARTITION OF sales FOR VALUES IN (2);
CREATE TABLE stock (amount int);
CREATE SCHEMA report;
CREATE VIEW report.week AS SELECT sum(amount) FROM sales;
CREATE VIEW report.tuesday AS SELECT sum(amount) FROM tuesday;
CREATE VIEW report.stock AS SELECT sum(amount) FROM stock;
SELECT count(*) FROM incql.capture_lineage('report') \gset

CREATE FUNCTION reports(assurance incql.assurance, outcome incql.outcome) RETURNS text[]
RETURN ARRAY(SELECT DISTINCT reached_name FROM incql.which_outputs_depend_on(assurance, outcome)
             WHERE reached_kind = 'relation' AND reached_name LIKE 'report.%' ORDER BY 1);

SELECT incql.declare_assertion(name, subjects => ARRAY['public.' || name])
FROM unnest('{monday,sales,stock}'::text[]) name \g /dev/null

SELECT verdict(new_run('monday'), 'monday', 'errored', 'attested') \gset
SELECT incql.waive('monday', 'known gap', 'TICKET-1') \gset
SELECT is(reports('waived', NULL), '{report.week}', 'a partition''s waiver reaches readers of its parent');
SELECT verdict(new_run('sales'), 'sales', 'passed', 'attested') \gset
SELECT is(reports('attested', 'passed'), '{report.tuesday,report.week}',
          'and a parent''s result reaches readers of a partition');
SELECT is(array_agg(source_name), '{public.sales.amount}', 'a field''s origin lists no partitions')
FROM incql.where_does_field_come_from('report.week.sum');

SELECT new_run('stock') AS run \gset
SELECT verdict(:run, 'stock', 'passed', check_name => 'rows') \gset
SELECT verdict(:run, 'stock', 'skipped', check_name => 'sums') \gset
SELECT is(reports(NULL, 'failed'), '{}', 'a skipped check is no failure');
SELECT verdict(:run, 'stock', 'failed', check_name => 'keys') \gset
SELECT is(reports(NULL, 'failed'), '{report.stock}', 'a failed check does not hide behind a passed one');

GRANT USAGE ON SCHEMA report TO a_writer;
GRANT SELECT ON report.stock TO a_writer;
SET ROLE a_writer;
SELECT incql.record_lineage('TABLE report.stock', visibility => 'restricted') \gset
SELECT is(reports(NULL, 'failed'), '{report.stock}', 'a restricted statement hides no view beneath it');
SELECT refuses($$SELECT incql.capture_lineage('report', 'restricted')$$, '42501',
               'nor may another role hide one');
RESET ROLE;

CREATE VIEW intake AS TABLE stock;
SELECT incql.record_lineage('INSERT INTO intake SELECT amount FROM sales') \gset
SELECT is(array_agg(diagnostics -> 0 ->> 'code'), '{triggers_not_followed}', 'a hop says where lineage ends')
FROM incql.what_depends_on('public.sales.amount') WHERE reached_name = 'public.intake.amount';

SELECT incql.declare_relationship('public.stock', 'exports_to', 'public.copy',
                                  evidence => '{https://etl:hunter2@ci.example/7}') \gset
SELECT ok(evidence[1] LIKE '%ci.example/7' AND evidence[1] NOT LIKE '%hunter2%', 'evidence loses its password')
FROM incql.graph_edges WHERE edge_kind = 'exports_to';
SELECT finish();
