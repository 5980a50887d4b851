-- Who may redefine an assertion, or approve a run.
SELECT plan(36);
SET client_min_messages = warning;

CREATE SCHEMA a;
CREATE SCHEMA b;
CREATE TABLE a.t AS SELECT 1 AS id;
CREATE TABLE b.t AS SELECT 2 AS id;
GRANT USAGE ON SCHEMA a, b TO PUBLIC;
GRANT SELECT ON a.t, b.t TO PUBLIC;

SET ROLE a_writer;
SELECT incql.verify('t', 'a.t', 'b.t'), incql.verify_schema('a', 'b'), incql.declare_assertion('d', 'mine') AS d,
       incql.declare_assertion_set('s', '{t,d}'), incql.declare_assertion('non_null:a.t(id)') \gset

SET ROLE another_writer;
SELECT refuses(statement, '42501', statement)
FROM unnest(ARRAY[
    $$SELECT incql.verify('t', 'b.t', 'a.t')$$, $$SELECT incql.submit('t', 'b.t', 'a.t')$$,
    $$SELECT incql.plan_verification('t', NULL, 'b.t', 'a.t')$$, $$SELECT incql.verify('t', key => '{id}')$$,
    $$SELECT incql.declare_assertion('t')$$, $$SELECT incql.declare_assertion('d', 'ours')$$,
    $$SELECT incql.verify('d', 'b.t', 'a.t')$$, $$SELECT incql.declare_assertion_set('s', '{d}')$$,
    $$SELECT incql.verify_schema('b', 'a', 'b')$$, $$SELECT incql.verify('b.t', 'b.t', 'a.t')$$,
    $$SELECT incql.verify('t', options => '{"comparison": "aggregate"}')$$,
    $$SELECT incql.verify('b.t', key => '{id}')$$,
    $$SELECT incql.verify_schema('a', 'b', options => '{"ignore_columns": ["id"]}')$$]) AS statement;
SELECT is((incql.verify('t', 'a.t', 'b.t')).outcome, 'failed', 'any writer runs it as it is defined');
SELECT is((incql.verify('t', options => '{"source_filter": "false", "target_filter": "false"}')).outcome, 'passed',
          'or under a profile of their own');
SET ROLE a_writer;
SELECT is((incql.verify('t')).outcome, 'failed', 'which its author''s rerun does not take over');
SET ROLE another_writer;
SELECT is(incql.declare_assertion('d', 'mine'), :d::bigint, 'any writer repeats the definition');
SELECT is((incql.check_constraint('a.t', 'non_null', '{id}')).outcome, 'passed',
          'taking a constraint''s name keeps nobody from checking it');

RESET ROLE;
ALTER TABLE a.t ADD PRIMARY KEY (id);
CREATE TABLE a.u (id integer);
CREATE TABLE b.u (id integer);
GRANT SELECT ON a.u, b.u TO PUBLIC;
SET ROLE another_writer;
SELECT is((incql.verify('b')).assurance_summary, 'verified:2/2', 'a rerun of schemas follows new tables and keys');
SELECT refuses($$SELECT incql.verify('b.u', 'b.u', 'a.u')$$, '42501', 'a new table belongs to the set''s owner');
SELECT is((incql.verify('b.t', options => '{"source_filter": "false", "target_filter": "false"}')).outcome, 'passed',
          'whoever made a revision by following runs it under a profile of their own');
SET ROLE a_writer;
SELECT is((incql.verify('b.t')).outcome, 'failed', 'which the owner''s rerun does not take over either');
SELECT incql.verify('b.u', options => '{"comparison": "aggregate"}') \gset
SET ROLE another_writer;
SELECT lives_ok($$SELECT incql.verify('b')$$, 'any writer''s rerun of the set goes back to comparing rows');

RESET ROLE;
SELECT incql.verify('b') \gset
CREATE TABLE a.v (id integer);
CREATE TABLE b.v (id integer);
GRANT SELECT ON a.v, b.v TO PUBLIC;
SELECT is((incql.verify('b')).leaves, 3::bigint, 'a superuser''s rerun takes in what the owner may read');
CREATE TABLE a.secret (id integer);
SELECT refuses($$SELECT incql.verify('b')$$, '42501', 'and no other new table, though it has run the set before');

SET ROLE a_writer;
SELECT incql.import_artifact('{"apiVersion": "v3.1.0", "kind": "DataContract", "id": "c", "version": "1", "status": "active",
    "servers": [{"server": "w", "type": "postgres", "host": "dw.example", "database": "shop", "schema": "b"}],
    "schema": [{"name": "t", "properties": [{"name": "id", "required": true}]}]}'),
       incql.declare_binding('postgres://dw.example:5432', prefix => 'shop.') \gset
SET ROLE another_writer;
SELECT refuses($$SELECT incql.declare_binding('contract:c', 't', 'a.t')$$, '42501',
               'a contract is not turned to another table');
SELECT refuses($$SELECT incql.declare_binding('contract:c', 't', 'b.t')$$, '42501', 'nor its binding taken over');
SET ROLE a_writer;
SELECT lives_ok($$SELECT incql.declare_binding('contract:c', 't', 'a.t')$$, 'except by those whose it is');
SET ROLE another_writer;
SELECT lives_ok($$SELECT incql.declare_binding('contract:c', 't', 'a.t')$$, 'any writer repeats a binding');
SELECT refuses($$SELECT incql.declare_binding('contract:c', 't', 'b.t')$$, '42501', 'which does not make it theirs');

SET ROLE an_approver;
SELECT isnt(incql.declare_assertion('d', 'approved'), :d::bigint, 'an approver may redefine');
SET ROLE a_writer;
SELECT lives_ok($$SELECT incql.declare_assertion('d', 'mine again')$$, 'which does not take it from its owner');
SET ROLE incql_writer;
SELECT incql.declare_assertion('shared') \gset
SET ROLE another_writer;
SELECT lives_ok($$SELECT incql.declare_assertion('shared', 'ours')$$, 'members share what their group declared');

RESET ROLE;
SELECT refuses(format($$SELECT incql.declare_assertion('t@%s')$$, gen_random_uuid()), '42939',
               'nobody declares a name that is for bundles');

SET ROLE an_approver;
SELECT incql.verify('asked', 'a.t', 'b.t', options => '{"max_seconds": 0, "over_budget": "ask"}') \gset
SELECT run_id AS run FROM incql.pending_approvals \gset
SELECT refuses(format($$SELECT incql.approve_run(%s, 'mine')$$, :run), '42501', 'an approver needs another''s approval');
SELECT lives_ok(format($$SELECT incql.reject_run(%s, 'mine')$$, :run), 'but may withdraw');

SELECT * FROM finish();
