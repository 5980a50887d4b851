-- The questions, starting with the examples of RFC 047.
SELECT plan(56);

CREATE TABLE raw_payments (id int, amount numeric);
CREATE TABLE payments (id int, amount numeric, note text);
CREATE VIEW orders AS SELECT sum(amount) AS total_amount FROM payments;
CREATE VIEW notes AS SELECT note FROM payments WHERE id > 0;
CREATE VIEW board AS SELECT note FROM notes;
SELECT count(*) FROM incql.capture_lineage('public') \gset
SELECT incql.declare_binding('postgres://dw:5432', prefix => 'dw.') \gset

CREATE FUNCTION outside(name text, field text DEFAULT NULL) RETURNS incql_internal.node
RETURN incql_internal.node('relation', 'dw.public.' || name, 'postgres://dw:5432', field);

CREATE PROCEDURE job_ran(run text, at timestamptz) LANGUAGE sql AS $$
    SELECT incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(run, 'runtime_observations', 'openlineage', run)], NULL,
        ARRAY[incql_internal.draft_edge(run, outside('raw_payments', 'amount'), 'value_lineage',
                                        outside('payments', 'amount'), 'observed', 'runtime_observed',
                                        event_time => at),
              incql_internal.draft_edge(run, incql_internal.node('execution_run', run, 'airflow'), 'writes',
                                        outside('payments'), 'observed', 'runtime_observed',
                                        is_summary => true, event_time => at)])
$$;
CALL job_ran('openlineage-run:2', '2026-06-20+00');
CALL job_ran('openlineage-run:1', '2026-06-19+00');

CREATE FUNCTION add_name(names text[], a incql.graph_answer) RETURNS text[]
RETURN names || CASE a.result WHEN 'found' THEN a.reached_name ELSE a.diagnostics -> 0 ->> 'code' END;
CREATE AGGREGATE reached(incql.graph_answer) (SFUNC = add_name, STYPE = text[]);

SET ROLE a_reader;
SELECT is(incql.as_tree(a), $$public.orders.total_amount
  <- value_lineage verified by view:public.orders [semantic]
  public.payments.amount
    <- value_lineage attested by openlineage-run:2 [observed]
    public.raw_payments.amount$$, 'a field''s origin crosses layers, with evidence on every hop')
FROM incql.where_does_field_come_from('orders.total_amount') a;
SELECT is(incql.as_tree(a), E'result=no_evidence\ndiagnostic=no selected evidence graph node matched term Margin',
          'an unknown term has no evidence')
FROM incql.where_does_term_come_from('Margin') a;
SELECT is(array_agg(reached_name), '{public.orders.total_amount}', 'impact follows only the field asked about')
FROM incql.what_depends_on('payments.amount') WHERE edge_kind <> 'binds_to';
SELECT is(array_agg(reached_name), '{public.notes,public.board,public.board.note}',
          'a filter''s field affects every field of the view')
FROM incql.what_depends_on('payments.id') WHERE edge_kind <> 'binds_to';
SELECT is(reached(a), '{dw.public.payments,openlineage-run:1,openlineage-run:2}', 'jobs are found through bindings')
FROM incql.which_runtime_jobs_wrote('public.payments') a;
SELECT is(reached(a), '{dw.public.payments,openlineage-run:1}', 'and within a window')
FROM incql.which_runtime_jobs_wrote('public.payments', during => '[2026-06-19+00,2026-06-20+00)') a;
SELECT is(reached(a), '{no_edge_matched}', 'a binding alone is no answer')
FROM incql.which_runtime_jobs_wrote('public.raw_payments') a;
SELECT is(reached(a), '{dw.public.raw_payments.amount,dw.public.payments.amount,public.payments.amount,
                        public.orders.total_amount}', 'a path has only its own hops')
FROM incql.path_between('public.raw_payments.amount', 'orders.total_amount') a;
SELECT is(reached(a), '{no_edge_matched}', 'and a direction')
FROM incql.path_between('orders.total_amount', 'public.raw_payments.amount') a;
SELECT is(reached(a), '{max_rows_reached}', 'a search that gave up says so')
FROM incql.path_between('public.raw_payments.amount', 'orders.total_amount', max_rows => 2) a;
SELECT is(reached(a), '{public.payments.amount}', 'a traversal keeps to its layers')
FROM incql.traverse_graph('orders.total_amount', 'upstream', layers => '{semantic}') a;

SELECT is(reached(a), '{public.notes.note,max_depth_reached}', 'depth is bounded')
FROM incql.where_does_field_come_from('board.note', max_depth => 1) a;
SELECT is(reached(a), '{public.notes.note,max_rows_reached}', 'and size')
FROM incql.where_does_field_come_from('board.note', max_rows => 1) a;
SELECT is(reached(a), '{public.payments.amount}', 'an answer that just fits is not truncated')
FROM incql.traverse_graph('orders.total_amount', 'upstream', NULL, '{semantic}', 1, 1) a;
SELECT is(reached(a), '{no_node_matched}', 'nothing is inferred from ' || name)
FROM unnest('{total_amount,orders.total,order.total_amount,id:99999999999999999999,run:1}'::text[]) name,
     incql.what_depends_on(name) a GROUP BY name;
SELECT refuses('SELECT incql.' || call, code, call) FROM (VALUES
    ($$what_depends_on('x', max_depth => 0)$$, '22023'), ($$what_depends_on('x', max_rows => 1000001)$$, '22023'),
    ($$what_depends_on('x', max_rows => NULL)$$, '22004'), ($$what_depends_on(NULL)$$, '22004'),
    ($$what_depends_on('x', graph => 99)$$, '42704'), ($$what_depends_on('x', graph => 1, as_of => now())$$, '22023'),
    ($$traverse_graph('x', 'up')$$, '22023'), ($$traverse_graph('x', layers => '{true}')$$, '22023'),
    ($$traverse_graph('x', edge_kinds => '{}')$$, '22023'), ($$path_between('x', NULL)$$, '22004'),
    ($$which_outputs_depend_on()$$, '22004'), ($$agent_call('waive')$$, '22023'),
    ($$agent_call('what_depends_on')$$, '22023'), ($$agent_call('what_depends_on', '[]')$$, '22023'),
    ($$agent_call('what_depends_on', '{"target": 1}')$$, '22023'),
    ($$agent_call('what_depends_on', '{"target": "x", "max_rows": 201}')$$, '22023'),
    ($$agent_call('what_depends_on', '{"target": "x", "limit": 1}')$$, '22023')) calls (call, code);

SET ROLE a_writer;
SELECT incql.declare_term('Revenue', '{public.orders.total_amount}'),
       incql.declare_relationship('input', 'consumes', 'customer-contract', 'product_port', 'contract_artifact'),
       incql.declare_relationship('crm', 'consumes', 'input', 'data_product', 'product_port'),
       incql.declare_relationship('shop', 'produces', 'customer-contract', 'data_product', 'contract_artifact'),
       incql.declare_relationship('old.orders.total_amount', 'derives_from', 'old.x.y'),
       incql.declare_relationship('old.x.y', 'derives_from', 'old.orders.total_amount') \gset
SELECT is(reached(a), '{input,crm}', 'a contract''s consumers, without its producer')
FROM incql.which_products_consume_contract('customer-contract') a;
SELECT is(reached(a), '{public.orders.total_amount,public.payments.amount,max_depth_reached}', 'a term''s origin')
FROM incql.where_does_term_come_from('Revenue', 2) a;
SELECT is(reached(a), '{old.orders.total_amount,old.x.y}', 'a cycle ends')
FROM incql.what_depends_on('old.x.y') a;
SELECT is(array_agg(result || ' ' || source_name),
          '{ambiguous old.orders.total_amount,ambiguous public.orders.total_amount}',
          'an ambiguous name lists its candidates')
FROM incql.where_does_field_come_from('orders.total_amount');
SELECT is(reached(a), '{old.x.y,old.orders.total_amount}', 'whose ids settle it')
FROM incql.graph_nodes n, incql.what_depends_on('id:' || node_id) a WHERE n.name = 'old.orders.total_amount';

-- Values that are compressed or stored out of line.
SELECT incql.declare_relationship(
    repeat('long/', 100), 'affects', 'wide', source_namespace => repeat('n', 1900),
    evidence => ARRAY(SELECT md5(n::text) FROM generate_series(1, 500) n)) \gset
SELECT is((a.evidence, a.source_namespace, a.reached_name, to_jsonb(a) - ARRAY(
               SELECT jsonb_object_keys(to_jsonb(a)) EXCEPT SELECT jsonb_object_keys(to_jsonb(e))))::text,
          (e.evidence, e.source_namespace, e.source_name, to_jsonb(e))::text, 'a hop has every value of its edge')
FROM incql.traverse_graph('wide', 'upstream') a JOIN incql.graph_edges e USING (edge_id);

-- Verification state, as it changes.
SET ROLE a_verifier;
CREATE TEMP TABLE moments AS SELECT 0 AS n, clock_timestamp() AS at;
SELECT incql.declare_assertion('paid', subjects => '{public.raw_payments,public.payments}',
                               inputs => '{public.raw_payments}') \gset
INSERT INTO moments VALUES (1, clock_timestamp());
SELECT incql.start_run('paid', 'raw@1', 'pay@1', watermark => '2026-06-19+00') AS run \gset
SELECT incql.observe(:run, 'paid/day=1', 'complete', 'passed', 'attested'), incql.finish_run(:run, true) \gset
INSERT INTO moments VALUES (2, clock_timestamp());
SELECT incql.evidence_graph() AS pinned \gset
SELECT incql.start_run('paid', 'raw@2', 'pay@2', watermark => '2026-06-20+00') AS run \gset
SELECT incql.observe(:run, 'paid/day=1', 'complete', 'passed', 'verified', covered => 1, total => 1),
       incql.observe(:run, 'paid/day=2', 'complete', 'failed', 'verified'), incql.finish_run(:run, true) \gset
SELECT is(reached(a), '{no_result_matched}', 'nothing rests on a waiver yet')
FROM incql.which_outputs_depend_on('waived') a;
RESET ROLE;
SELECT incql.waive('paid/day=2', 'known', 'T-1') AS waiver \gset

CREATE FUNCTION checked(graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL) RETURNS text
RETURN (SELECT source_verification -> 0 ->> 'assurance_summary'
        FROM incql.where_does_field_come_from('public.orders.total_amount', graph => graph, as_of => as_of)
        WHERE depth = 1);
SELECT is(array_agg(checked(as_of => at) ORDER BY n), '{NULL,missing:1/1,attested:1/1}',
          'a hop shows the state of its time') FROM moments;
SELECT is(checked(), 'verified:1/2, waived:1/2', 'and today''s');
SELECT is(checked(:pinned), 'attested:1/1', 'a pinned graph stays as it was');
SELECT incql.evidence_graph(snapshot => 'raw@1') AS by_source, incql.evidence_graph(snapshot => 'pay@1') AS by_target,
       incql.evidence_graph(watermark => '2026-06-19+00') AS by_watermark,
       incql.evidence_graph('{semantic_lineage}') AS bare,
       incql.evidence_graph(during => '[2001-01-01,2002-01-01)') AS long_ago \gset
SELECT is(ARRAY[checked(:by_source), checked(:by_target), checked(:by_watermark), checked(:bare), checked(:long_ago)],
          '{attested:1/1,attested:1/1,attested:1/1,NULL,NULL}', 'a graph selects snapshot, watermark, family and window');
SELECT set_eq($$SELECT reached_name FROM incql.which_outputs_depend_on('waived') WHERE reached_kind <> 'field'$$,
              '{public.payments,dw.public.payments,public.orders,public.notes,public.board,Revenue}'::text[],
              'what rests on waived data, which is not the check''s input');
SELECT is((SELECT concat_ws(' ', edge_kind, layer, assurance, outcome, coverage, projection_rule)
           FROM incql.which_outputs_depend_on(outcome => 'failed', assurance => 'waived') WHERE depth = 1),
          'waives waived waived mixed 1/2 incql-graph-1/rule-1', 'starting from the waived share');
SELECT is(reached(a), '{no_result_matched}', 'the two must hold at one scope')
FROM incql.which_outputs_depend_on('waived', 'passed') a;
SELECT set_eq(format($$SELECT edge_kind || ' ' || reached_kind FROM incql.traverse_graph('waiver:%s', 'upstream', max_depth => 1)
                       WHERE result = 'found'$$, :waiver),
              '{waives verification_assertion,waives verification_observation,produces verification_run}'::text[],
              'a traversal goes on into the records');

-- Restrictions.
SELECT incql.restrict_node('public.notes') \gset
SET ROLE a_reader;
SELECT is(reached(a), '{no_node_matched}', 'a restricted field is not even matched')
FROM incql.what_depends_on('notes.note') a;
SELECT is(reached(a), '{no_edge_matched}', 'no path leads through it')
FROM incql.path_between('public.payments', 'public.board') a;
SELECT unalike(incql.agent_call('traverse_graph', '{"start": "public.payments", "direction": "both", "max_rows": 200}')::text
               || (SELECT string_agg(n::text, '') FROM incql.graph_nodes n WHERE name NOT LIKE '%board%'),
               '%notes%', 'and nothing else tells of it');
SET ROLE an_auditor;
SELECT is(array_agg(visibility), '{restricted,restricted}', 'but to an auditor')
FROM incql.path_between('public.payments', 'public.board');
SET ROLE a_stranger;
SELECT throws_ok($$SELECT incql.what_depends_on('x')$$, '42501', NULL, 'a role of ours is needed');
RESET ROLE;
SELECT finish();
