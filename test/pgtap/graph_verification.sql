-- What the engine, constraints and proofs add to the graph, and that it claims no more than they do.
SELECT plan(12);

CREATE TABLE source (id int PRIMARY KEY, day int, amount int, note text);
INSERT INTO source VALUES (1, 1, 10, 'a'), (2, 2, 20, 'b');
CREATE TABLE target AS TABLE source;
CREATE TABLE replica AS TABLE source;
UPDATE target SET amount = 0 WHERE id = 2;

CREATE FUNCTION covered(label text) RETURNS text[]
RETURN ARRAY(SELECT target_name FROM incql.graph_edges
             WHERE layer = label AND source_kind = 'verification_assertion' ORDER BY 1);

SELECT FROM incql.verify('copy', 'source', 'target', '{id}', '{day}', '{"ignore_columns": ["note"]}') \gset
SELECT is(covered('verified'), '{public.target,public.target.amount,public.target.day,public.target.id}',
          'a comparison covers the target''s compared columns');
SELECT is(incql.as_tree(a), $$public.target.amount  {copy: mixed verified:2/2}
  <- derives_from verified 2/2 mixed by assertion:copy@1 [projected]
  public.source.amount$$, 'and is a hop that shows its outcome')
FROM incql.where_does_field_come_from('public.target.amount') a;

ALTER TABLE source ADD extra int;
ALTER TABLE target ADD extra int;
UPDATE target SET amount = 20 WHERE id = 2;
SELECT ok('public.target.extra' <> ALL (covered('verified')), 'a new column is not covered');
SELECT FROM incql.verify('copy', options => '{"recheck_failed": true}') \gset
SELECT ok('public.target.extra' = ANY (covered('verified')), 'until a run, which it makes a full one');
ALTER TABLE source DROP extra;

SELECT incql_internal.attest_constraint('non_null', 'public.replica', '{id}', NULL, 'contract', '{v1}') \gset
SELECT incql.declare_term('Both', '{public.replica.id,public.replica.note}') \gset
SELECT is(array_agg(jsonb_path_query_array(source_verification, '$[*].assurance_summary')::text),
          '{"[\"attested:1/1\"]",NULL}', 'a constraint covers its own columns')
FROM incql.where_does_term_come_from('Both');
SELECT is(array_agg(concat_ws(' ', reached_kind, assurance, outcome)), '{constraint attested passed}',
          'and constrains them')
FROM incql.what_depends_on('public.replica.id') WHERE edge_kind = 'constrains';

SELECT FROM incql.verify_proof('proof', 'replica', incql.prove_range(incql.commit_relation('source', '{id}'))) \gset
SELECT is(covered('proven'), '{public.replica}', 'a proof covers its target alone');
SELECT is(array_agg(edge_kind || ' ' || reached_kind),
          '{proves verification_observation,proves verifier_statement}', 'and leads to its statement')
FROM incql.path_between('assertion:proof', 'verifier_statement:1', 'both', layers => '{proven}');

-- Every kind of record.
\o /dev/null
\i test/populate/10_reported.sql
\i test/populate/40_engine.sql
\i test/populate/50_plans.sql
\o
SET ROLE a_reader;
SELECT set_has('SELECT node_kind FROM incql.graph_nodes',
               $$SELECT unnest('{verification_assertion,verification_run,verification_observation,waiver,
                                 profile,adapter_capability,execution_run,quality_assertion,plan,constraint,
                                 quality_observation,verifier_statement,proof_artifact}'::text[])$$,
               'each kind of record is a node');
SELECT is_empty('SELECT unnest(ARRAY[source_id, target_id]) FROM incql.graph_edges
                 EXCEPT SELECT node_id FROM incql.graph_nodes', 'both ends of every edge are nodes');
SELECT is(count(DISTINCT edge_id), count(*), 'an edge''s id is its own') FROM incql.graph_edges;
SELECT set_eq($$SELECT edge_id FROM incql.graph_nodes n, incql.traverse_graph('id:' || node_id, 'both', max_depth => 1)
                WHERE result = 'found'$$, 'SELECT edge_id FROM incql.graph_edges',
              'the traversal finds the edges that the view lists');
RESET ROLE;
SELECT finish();
