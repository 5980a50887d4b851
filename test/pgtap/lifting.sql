-- A failure goes only when its rows have been read again, and a waiver covers only what it was given for.
SELECT plan(33);
SET client_min_messages = error;

CREATE TABLE src AS SELECT n AS id, n / 10 AS day, n AS seq, 0 AS v FROM generate_series(0, 29) n;
CREATE TABLE tgt AS TABLE src;
CREATE FUNCTION at_mark(name text, mark integer, more jsonb DEFAULT '{}') RETURNS text LANGUAGE sql
RETURN (incql.verify(name, 'src', 'tgt', '{id}', '{day}',
                     more || jsonb_build_object('watermark_column', 'seq', 'watermark', mark))).outcome::text;
CREATE PROCEDURE reset() LANGUAGE sql AS 'DELETE FROM tgt; INSERT INTO tgt TABLE src';

UPDATE tgt SET v = 1 WHERE id = 5;
SELECT at_mark('moved', 25) \gset
UPDATE tgt SET v = 2, seq = 99 WHERE id = 5;
SELECT is(at_mark('moved', 25, '{"recheck_failed": true}'), 'mixed', 'a bad repair cannot move a row out of sight');
SELECT ok('failure_not_rechecked' = ANY (codes('moved')), 'and the verdict says why the failure stands');
CALL reset();
UPDATE tgt SET v = 1, seq = 99 WHERE id = 6;
SELECT is(at_mark('moved', 25, '{"recheck_failed": true}'), 'passed', 'another key that is late does not hold it up');
SELECT is((SELECT d -> 'observations' FROM incql.observations, jsonb_array_elements(diagnostics) d
           WHERE scope = 'moved/day=0' AND d ->> 'code' = 'failure_rechecked'),
          (SELECT jsonb_agg(id) FROM incql.observations WHERE scope = 'moved/day=0' AND outcome = 'failed'),
          'the pass names the failure that it lifts');
SELECT results_eq($$SELECT DISTINCT p.extent, o.extent FROM incql.read_points p JOIN incql.observations o USING (run_id)
                    ORDER BY 1$$, $$VALUES ('all', 'all'), ('failed_scopes', 'failed_scopes')$$,
                  'reads and verdicts record their extent by name');

CALL reset();
SELECT at_mark('reloaded', 25) \gset
TRUNCATE tgt;
INSERT INTO tgt SELECT id, day, seq, (id = 15)::int FROM src;
SELECT is(at_mark('reloaded', 9, '{"recheck_failed": true}'), 'passed', 'a reload is checked as far as it has come');
SELECT is(at_mark('reloaded', 29, '{"incremental": true}'), 'mixed', 'and an incremental run goes on from there');

CALL reset();
SELECT incql.verify('job', 'src', 'tgt', '{id}', '{day}') \gset
UPDATE tgt SET v = 1 WHERE id = 28;
SELECT verdict(incql.start_run('job', 's', 't'), 'job/day=2', 'failed', 'attested', 'rows') \gset
SELECT is(at_mark('job', 25), 'mixed', 'a watermark does not hide what a job found');
CALL reset();
SELECT is(at_mark('job', 25), 'passed', 'unless the late rows are equal too');

DELETE FROM tgt WHERE id = 28;
SELECT count(incql.verify(name, 'src', 'tgt', '{id}', '{day}')) FROM unnest('{unmarked,excused}'::text[]) name \gset
SELECT is(at_mark('unmarked', 25), 'mixed', 'a late row that failed without a watermark still fails with one');
CALL reset();
DELETE FROM tgt WHERE id = 29;
SELECT at_mark('unmarked', 25) \gset
SELECT matches(diagnostics::text, 'A failure was found with no watermark', 'any reader sees why the run is errored')
FROM incql.project('unmarked') WHERE depth = 0;
SELECT incql.waive('excused/day=2', 'it was late', 'T-0') \gset
SELECT at_mark('excused', 25) \gset
SELECT ok(incql.passes('excused', '{verified,waived}'), 'a waiver is one way out');
CALL reset();
SELECT is(at_mark('unmarked', 25), 'passed', 'and a night with no late difference is another');

UPDATE tgt SET v = 1;
SELECT incql.verify('sample', 'src', 'tgt', '{id}', options => '{"sample": 0.6}') \gset
CALL reset();
SELECT isnt((incql.verify('sample', options => '{"sample": 0.3}')).outcome::text, 'passed',
            'a smaller sample lifts no failure');
SELECT is((incql.verify('sample', options => '{"sample": 0.7}')).outcome::text, 'passed', 'a larger one does');

UPDATE tgt SET v = 1 WHERE id = 28;
SELECT incql.verify('waived', 'src', 'tgt', '{id}', '{day}') \gset
SELECT incql.waive('waived/day=2', 'for now', 'T-1') AS waiver \gset
SELECT at_mark('waived', 25) \gset
SELECT ok(NOT incql.passes('waived') AND incql.passes('waived', '{verified,waived}'),
          'a waived failure that is left out stays waived');
SELECT incql.revoke(:waiver, 'no longer') \gset
SELECT ok(NOT incql.passes('waived', '{verified,waived}'), 'and is back when the waiver is revoked');

DELETE FROM tgt WHERE id = 27;
SELECT incql.verify('waived', options => '{"strategy": "staged"}') \gset
SELECT is((SELECT count(*) FROM incql.project('waived') s JOIN incql.observations o ON o.id = ANY (s.observation_ids)
           WHERE o.outcome = 'failed'), 2::bigint, 'counts that differ do not take the place of rows that do');
SELECT incql.waive('waived/day=2', 'one is missing', 'T-2') \gset
DELETE FROM tgt WHERE id = 26;
INSERT INTO tgt VALUES (27, 2, 27, 0);
SELECT incql.verify('waived', options => '{"strategy": "staged"}') \gset
SELECT ok(NOT incql.passes('waived', '{verified,waived}'), 'the waiver of a count does not cover the next');

-- A job that is retried reports what it read before.
SELECT incql.declare_assertion('retried'), incql.declare_snapshot('old', captured_at => now() - interval '1 day'),
       incql.declare_snapshot('new', captured_at => now()) \gset
SELECT verdict(incql.start_run('retried', 'new', 'new'), 'retried', 'failed') \gset
SELECT verdict(incql.start_run('retried', 'old', 'old'), 'retried', 'passed') \gset
SELECT ok(NOT incql.passes('retried'), 'a pass of older snapshots lifts nothing');
SELECT verdict(incql.start_run('retried', 'newer', 'newer'), 'retried', 'passed') \gset
SELECT ok(incql.passes('retried'), 'one of newer snapshots does');

CREATE TABLE payments (id integer PRIMARY KEY, payer integer);
INSERT INTO payments VALUES (1, NULL), (2, 7);
SELECT scope AS claim FROM incql.check_constraint('payments', 'non_null', '{payer}') \gset
SELECT incql.import_artifact('{"apiVersion": "v3.1.0", "kind": "DataContract", "id": "c", "version": "1",
    "status": "active", "schema": [{"name": "t", "properties": [{"name": "payer", "required": true,
                                                                 "quality": [{"metric": "nullValues", "mustBe": 0}]}]}]}'),
       incql.declare_binding('contract:c', 't', 'public.payments') \gset
SELECT incql.verify('contract:c') \gset
SELECT count(incql.waive(scope, 'a test row', 'T-3')) FROM incql.current_state
WHERE assertion IN (:'claim', 'contract:c') AND is_leaf AND outcome = 'failed' \gset
INSERT INTO payments VALUES (3, 8);
SELECT is((incql.verify(name)).waived_leaves, waived::bigint, 'the waiver of a NULL holds for the same row')
FROM (VALUES (:'claim', 1), ('contract:c', 2)) expected (name, waived);
UPDATE payments SET payer = nullif(id, 2);
SELECT is((incql.verify(name)).waived_leaves, 0::bigint, 'and not for another') FROM unnest(ARRAY[:'claim', 'contract:c']) name;

CREATE SCHEMA old CREATE SEQUENCE q CREATE TABLE t (id integer PRIMARY KEY);
CREATE SCHEMA new CREATE SEQUENCE q CREATE TABLE t (id integer PRIMARY KEY);
INSERT INTO old.t VALUES (1);
INSERT INTO new.t VALUES (1);
SELECT setval('old.q', 2) AS old, setval('new.q', 1) AS new \gset
SELECT incql.verify_schema('old', 'new', options => '{"tables": {"t": {"watermark_column": "id", "watermark": 1}}}') \gset
SELECT incql.waive('new:sequences/sequence=q', 'one behind', 'T-4') \gset
SELECT is((incql.verify('new')).waived_leaves, 1::bigint, 'the waiver of a sequence holds at the same positions');
SELECT setval('old.q', 1000) \gset
SELECT is((incql.verify('new:sequences')).waived_leaves, 0::bigint, 'and not once it is further behind');
INSERT INTO old.t VALUES (2);
SELECT incql.verify('new') \gset
SELECT is(state('new.t'), 'complete failed verified:1/1', 'a table''s own run options are not repeated');

-- What a verdict may claim.
CALL reset();
SELECT incql.verify('sums', 'src', 'tgt', options => '{"comparison": "aggregate", "aggregates": {"v": "sum(v)"}}') \gset
SELECT incql.verify('fixed', 'src', 'tgt', options => '{"columns": {"v": {"target_expression": "0 * seq"}}}') \gset
SELECT is(ARRAY(SELECT target_name FROM incql.graph_edges
                WHERE source_name = 'assertion:' || name || '@1' AND edge_kind = 'verifies' AND target_kind = 'field'
                ORDER BY 1)::text, verified, 'only columns whose values were compared are verified')
FROM (VALUES ('sums', '{}'), ('fixed', '{public.tgt.day,public.tgt.id,public.tgt.seq}')) expected (name, verified);

SELECT incql.declare_assertion('claims', subjects => '{s.t,d.t}', inputs => '{s.t}'),
       incql.declare_capability('no_marks', 'incremental_watermark', 'uncovered'),
       incql.declare_capability('no_pairs', 'cross_relation_reconciliation', 'uncovered') \gset
SELECT refuses(format($$SELECT verdict(incql.start_run('claims', 's', 't', adapter => %L, watermark => now()), 'claims',
                                       'passed')$$, adapter), 'IQ011', adapter || ' cannot claim what it cannot do')
FROM unnest('{no_marks,no_pairs}'::text[]) adapter;
SELECT lives_ok($$SELECT verdict(new_run('claims'), 'claims', 'passed', check_name => 'hashtags')$$,
                'a check is no digest for having "hash" within a word of its name');

SELECT finish();
