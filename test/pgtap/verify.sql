-- verify(): what it reads, what it records, and what it refuses.
SELECT plan(73);
SET client_min_messages = error;

CREATE TABLE src AS
SELECT n AS id, date '2026-06-18' + n % 3 AS day, n % 2 AS half, 'secret' || n AS v FROM generate_series(1, 30) n;
CREATE TABLE tgt (LIKE src) PARTITION BY RANGE (id);
CREATE TABLE tgt_low PARTITION OF tgt FOR VALUES FROM (0) TO (10);
CREATE TABLE tgt_rest PARTITION OF tgt DEFAULT;
INSERT INTO tgt TABLE src;
CREATE VIEW tgt_view AS SELECT v, half, day, id FROM tgt;
CREATE MATERIALIZED VIEW src_copy AS TABLE src;
GRANT SELECT ON src, tgt, tgt_view TO a_writer, another_writer;

SELECT results_eq(
    $$SELECT scope, lifecycle::text, outcome::text, assurance_summary, covered, total
      FROM incql.verify('o', 'src', 'tgt', '{id}', '{day}')$$,
    $$VALUES ('o' COLLATE "C", 'complete', 'passed', 'verified:3/3', 30::bigint, 30::bigint)$$,
    'a table equals a partitioned table');
SELECT is((incql.verify('views', 'src_copy', 'tgt_view')).assurance_summary, 'verified:1/1',
          'views and materialized views, with columns in any order');
SELECT results_eq(
    $$SELECT DISTINCT o.source_snapshot = o.target_snapshot, s.capture_basis::text, s.version ~ '^\d+:\d+:',
             o.digest_algorithm, o.origin
      FROM incql.observations o JOIN incql.snapshots s ON s.name = o.source_snapshot WHERE o.scope LIKE 'o/%'$$,
    $$VALUES (true, 'internally_computed', true, 'incql-sha256-sum-1', 'engine')$$,
    'both sides are under one recorded snapshot');

-- Faults, waivers and rechecks
UPDATE tgt SET v = 'x', half = 9 WHERE id = 1;
DELETE FROM tgt WHERE id = 4;
INSERT INTO tgt VALUES (99, '2027-01-01', 0, 'new');
SELECT is((incql.verify('o')).assurance_summary, 'verified:4/4', 'the name alone runs it again');
SELECT is(state('o/day=2027-01-01'), 'complete failed verified:1/1', 'a partition on one side only fails');
SELECT is((SELECT details - 'source_digest' - 'target_digest' FROM incql.observations
           WHERE scope = 'o/day=2026-06-19' AND outcome = 'failed'),
          '{"source_rows": 10, "target_rows": 9, "missing": 1, "extra": 0, "changed": 1,
            "changed_columns": {"v": 1, "half": 1}}', 'a failure has counts, per column too');
SELECT is_empty($$SELECT FROM incql.observations o WHERE o::text LIKE '%secret%'
                  UNION ALL SELECT FROM incql.restricted_details$$, 'and no row values');
SELECT incql.verify('o', options => '{"keep_rows": 1}') \gset
SELECT is((SELECT d.content #>> '{0,source_row,v}' FROM incql.observations o
           JOIN incql.restricted_details d ON d.id = o.restricted_id), 'secret1',
          'unless asked for, and then restricted');

SELECT incql.waive('o/day=2026-06-19', 'known', 'T-1') \gset
UPDATE src SET v = 'moved on' WHERE id = 7;
UPDATE tgt SET v = 'moved on' WHERE id = 7;
DELETE FROM tgt WHERE id = 99;
SELECT is((incql.verify('o')).assurance_summary, 'verified:2/3, waived:1/3',
          'a waiver survives a rerun that finds the same rows, and a vanished partition goes');
UPDATE tgt SET v = 'y' WHERE id IN (1, 3);
SELECT incql.verify('o') \gset
SELECT ok('waiver_lapsed' = ANY (codes('o/day=2026-06-19')), 'but not one that finds others');

UPDATE tgt SET v = 'secret3' WHERE id = 3;
UPDATE tgt SET v = 'unseen' WHERE id = 2;
SELECT incql.verify('o', options => '{"recheck_failed": true}') \gset
SELECT set_eq($$SELECT scope::text FROM incql.observations WHERE run_id = (SELECT max(id) FROM incql.runs)$$,
              ARRAY['o/day=2026-06-18', 'o/day=2026-06-19'], 'a recheck reads only what had failed');
SELECT is((SELECT failed_leaves FROM incql.current_state WHERE scope = 'o'), 1::bigint, 'and replaces just that');
TRUNCATE tgt;
INSERT INTO tgt TABLE src;
SELECT is((incql.verify('o', options => '{"recheck_failed": true, "case_insensitive": true}')).assurance_summary,
          'verified:3/3', 'with nothing to add to, a recheck does the whole');

CREATE TABLE before AS SELECT n AS id, timestamp '2026-01-01' + n % 2 * interval '1 day' AS day, n AS v
FROM generate_series(1, 10) n;
CREATE TABLE after AS TABLE before;
UPDATE after SET v = 0 WHERE id = 1;
SELECT incql.verify('altered', 'before', 'after', '{id}', '{day}') \gset
ALTER TABLE before ALTER day TYPE date;
ALTER TABLE after ALTER day TYPE date;
SELECT is((incql.verify('altered', options => '{"recheck_failed": true}')).outcome::text, 'mixed',
          'so it does once the partitions are spelled otherwise');
UPDATE after SET v = id;
ALTER TABLE before ADD w int DEFAULT 1;
ALTER TABLE after ADD w int DEFAULT 2;
SELECT is((incql.verify('altered', options => '{"recheck_failed": true}')).failed_leaves, 2::bigint, 'or there is a new column');
UPDATE after SET w = 1 WHERE id % 2 = 0;
SELECT incql.verify('altered') \gset
TRUNCATE after;
INSERT INTO after SELECT * FROM before WHERE id % 2 = 1;
SELECT is((incql.verify('altered', options => '{"recheck_failed": true}')).outcome::text, 'mixed', 'or a table was loaded again');
SELECT incql.verify('altered', options => '{"watermark_column": "id", "watermark": 0, "recheck_failed": true}') \gset
SELECT ok(NOT incql.passes('altered'), 'a watermark that leaves out every row passes no recheck');
SELECT incql.verify('altered', options => '{"watermark_column": "id", "watermark": 0}') \gset
SELECT ok(NOT incql.passes('altered'), 'and no full run');
SELECT refuses($$SELECT incql.diff('before', 'after', '{id}', '{"watermark_column": "id", "watermark": 0}')$$,
               '22023', 'nor does it read as no differences');

CREATE TABLE live (id, at) AS VALUES (1, timestamp '2026-01-01 00:00'), (2, '2026-01-01 00:00');
CREATE TABLE follower AS TABLE live;
SET TimeZone = 'America/New_York';
SELECT incql.verify('live', 'live', 'follower', '{id}', '{id}', '{"watermark_column": "at", "watermark": "2026-01-01 01:00"}') \gset
UPDATE live SET at = '2026-01-01 02:00' WHERE id = 1;
SET TimeZone = 'Asia/Tokyo';
SELECT is((incql.verify('live', options => '{"watermark_column": "at", "watermark": "2026-01-03", "incremental": true}')).outcome::text,
          'mixed', 'an incremental run goes on from where a session in another zone stopped');
RESET TimeZone;

-- Nothing drops rows unseen
SELECT refuses($$SELECT incql.verify('n', 'src', 'tgt', partition_by => ARRAY['regexp_matches(v, ''1'')'])$$,
               '22023', 'a set-returning function in partition_by');
SELECT refuses($$SELECT incql.diff('src', 'tgt', '{id}', '{"comparison": "latest", "order_by": ["day"],
                   "columns": {"half": {"target_expression": "generate_series(1, half)"}}}')$$, '22023', 'or for a column');
CREATE TABLE tagged AS SELECT n AS id, ARRAY['a'] AS tags FROM generate_series(1, 2000) n;
CREATE INDEX ON tagged USING gin (tags);
SET gin_fuzzy_search_limit = 10;
SET enable_seqscan = off;
SET array_nulls = off;
SELECT is((incql.verify('tagged', 'tagged', 'tagged', options => jsonb_build_object(
              'source_filter', $$tags @> '{a}'$$, 'target_filter', $$('{NULL}'::text[])[1] IS NULL$$))).outcome::text,
          'passed', 'whatever the session has set');
RESET gin_fuzzy_search_limit;
RESET enable_seqscan;
RESET array_nulls;
CREATE VIEW floats AS SELECT 1.5::real AS x;
CREATE VIEW other_floats AS SELECT 2.5::float8 AS x;
SELECT results_eq($$SELECT columns FROM incql.diff('floats', 'other_floats', options => '{"comparison": "aggregate"}')$$,
                  $$VALUES ('{sum(x)}'::text[])$$, 'the default aggregates sum floats too');
SELECT is(incql_internal.locator('{"args": [{"key": true}], "integer_key": true}', 'a'::text),
          incql_internal.locator('{"args": [{"key": true}]}', 'a'::text), 'only an integer is its own locator');

-- Partitions
SELECT incql.verify('levels', 'src', 'tgt', '{id}', ARRAY['date_trunc(''month'', day)::date AS month', 'half', 'id / 100']) \gset
SELECT is(state('levels/month=2026-06-01/half=1/expression=0'), 'complete passed verified:1/1', 'expressions, on several levels');
SELECT ok(incql.passes('levels'), 'every level is declared');
SELECT unalike((SELECT a::text FROM incql.assertions a WHERE name = 'levels'), '%date_trunc%', 'their SQL is restricted');
SELECT is((incql.verify('levels')).leaves, 2::bigint, 'and runs again');
CREATE FUNCTION only_partition(entry text) RETURNS text LANGUAGE sql AS $$
    SELECT incql.verify('alias', 'src', 'tgt', partition_by => ARRAY[entry]);
    SELECT scope FROM incql.project('alias') WHERE is_leaf;
$$;
SELECT is(only_partition(entry), 'alias/' || segment, 'the alias in ' || to_json(entry))
FROM (VALUES ('id / 100 n', 'n=0'), ('CAST(id / 100 AS text) n', 'n=0'), ('(id / 100)AS"a as b"', 'a as b=0'),
             (E'id / 100 -- as is\n + 1 n -- as said', 'n=1')) cases (entry, segment);
SELECT is((incql.verify('buckets', 'src', 'tgt', options => '{"buckets": 4}')).assurance_summary, 'verified:4/4', 'hash buckets');
CREATE VIEW million AS SELECT generate_series(1, 1000000) AS id;
SELECT is((incql.verify('big', 'million', 'million', '{id}')).assurance_summary, 'verified:64/64', 'which a large table gets by itself');
SELECT is((incql.verify('too_many', 'million', 'million', partition_by => '{id}')).diagnostics #>> '{0,sqlstate}', '54000',
          'the number of partitions is limited');

CREATE TABLE odd (p text);
INSERT INTO odd VALUES (NULL), (''), ('%NULL'), ('a/b=c'), (E'\n'), (repeat('é', 5000)), (repeat('é', 5000) || '!');
SELECT incql.verify('odd', 'odd', 'odd', partition_by => '{p}') \gset
SELECT set_eq($$SELECT scope FROM incql.project('odd') WHERE is_leaf$$, $$SELECT incql.child_scope('odd', 'p', p) FROM odd$$,
              'any value makes a scope, spelled as child_scope() spells it');
SELECT is((SELECT leaves FROM incql.current_state WHERE scope = 'odd'), 7::bigint, 'and each its own');
CREATE VIEW odd_twice AS TABLE odd UNION ALL TABLE odd;
SELECT incql.verify('odd', 'odd', 'odd_twice', partition_by => '{p}') \gset
SELECT is((incql.verify('odd', options => '{"recheck_failed": true}')).failed_leaves, 7::bigint, 'a recheck finds them all again');
SET DateStyle = 'German';
SET TimeZone = 'Asia/Kolkata';
SELECT is(incql.child_scope(incql.child_scope('a', 'd', date '2026-06-19'), 't', timestamptz '2026-06-19 05:30'),
          'a/d=2026-06-19/t=2026-06-19 00:00:00+00', 'under any DateStyle and TimeZone');
RESET DateStyle;
RESET TimeZone;
TRUNCATE odd;
SELECT is((incql.verify('odd')).assurance_summary, 'verified:1/1', 'with no rows, the root is a leaf');
SELECT ok(incql.passes('odd') AND 'no_rows' = ANY (codes('odd')), 'which passes, and says that it is empty');

-- A declaration's own demands outlive verify()
SELECT incql.declare_assertion('strict', 'mine', required_checks => '{sign_off}') \gset
SELECT is((incql.verify('strict', 'src', 'tgt')).evidence, 'partial', 'verify() keeps the required checks');

-- Errors
SELECT count(*) AS stored FROM incql.runs \gset
SELECT refuses($$SELECT incql.verify('n', 'src', 'tgt', '{idd}')$$, '42703', 'an unknown key column');
SELECT refuses($$SELECT incql.verify('n', 'src', 'tgt', partition_by => '{dya}')$$, '42703', 'an unknown partition column');
SELECT refuses($$SELECT incql.verify('n', 'src')$$, '22023', 'a source without a target');
SELECT refuses($$SELECT incql.verify('n')$$, '42704', 'an unknown name alone');
SELECT refuses($$SELECT incql.verify('a/b', 'src', 'tgt')$$, '22P02', 'a name with a slash');
SELECT refuses($$SELECT incql.verify('n', 'src', 'tgt', '{NULL}')$$, '22004', 'NULL in the key');
SELECT refuses($$SELECT incql.verify('n', 'src', 'pg_class_oid_index')$$, '42809', 'an index');
SELECT refuses($$SELECT incql.verify('n', 'src', 'tgt', partition_by => '{"1 FROM src"}')$$, '42601', 'more than an expression');
SELECT throws_ok($$SELECT incql.verify('n', 'src', 'tgt', options => '{"source_filter": "true) OR (true"}')$$, '42601');
SELECT is((SELECT count(*) FROM incql.runs), :stored::bigint, 'a wrong argument stores nothing');

CREATE VIEW breaks AS SELECT id, day, half, v::int::text AS v FROM src;
SELECT incql.verify('broken', 'breaks', 'tgt') \gset
SELECT is(state('broken'), 'complete errored unknown:1/1', 'an execution error is evidence');
SELECT is_empty($$SELECT FROM incql.observations o WHERE o::text LIKE '%secret%'$$, 'whose message, with its value, is restricted');
ALTER TABLE tgt RENAME TO gone;
SELECT is((incql.verify('o')).outcome::text, 'errored', 'so is a table that has gone');
SELECT ok(NOT incql.passes('o'), 'and the earlier pass no longer opens the gate');
ALTER TABLE gone RENAME TO tgt;
SELECT is((incql.verify('o')).outcome::text, 'passed', 'a clean run clears it');

-- Rights
CREATE TABLE private AS TABLE src;
CREATE TABLE guarded AS TABLE src;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY nothing ON guarded USING (false);
GRANT SELECT ON guarded TO a_writer;
GRANT SELECT (id, day, half) ON private TO another_writer;
CREATE TABLE written (n int);
GRANT INSERT ON written TO a_writer;
CREATE FUNCTION writes() RETURNS boolean LANGUAGE sql AS 'INSERT INTO public.written VALUES (1) RETURNING true';
CREATE FUNCTION escapes() RETURNS boolean LANGUAGE sql AS $$SELECT set_config('role', 'none', false) <> ''$$;

SET ROLE a_writer;
SELECT throws_ok($$SELECT incql.verify('p', 'private', 'tgt')$$, '42501', 'permission denied for table private');
SELECT throws_ok($$SELECT * FROM incql.diff('tgt', 'private')$$, '42501', 'permission denied for table private');
SELECT incql.verify('rls', 'guarded', 'guarded') \gset
SELECT is(state('rls') || codes('rls')::text, 'complete errored unknown:1/1{row_security}', 'row security hides nothing silently');
SELECT throws_ok($$SELECT * FROM incql.diff('guarded', 'guarded')$$, '42501');
SELECT throws_ok($$SELECT * FROM incql.diff('src', 'tgt', options => '{"source_filter": "public.writes()"}')$$, '25006');
SELECT throws_ok($$SELECT * FROM incql.diff('src', 'tgt', options => '{"source_filter": "public.escapes()"}')$$, '42501');
SELECT is((incql.verify('mine', 'src', 'tgt', options => '{"source_filter": "current_user = ''a_writer''"}')).outcome::text,
          'passed', 'a user''s SQL runs as that user');
SELECT is((incql.verify('mine')).outcome::text, 'passed', 'who may run it again');
SELECT incql.verify('plain', 'src', 'tgt'), incql.verify('viewed', 'src', 'tgt_view') \gset
SET ROLE another_writer;
SELECT refuses($$SELECT incql.verify('mine')$$, '42501', 'another role does not run that SQL unseen');
SELECT refuses($$SELECT incql.verify('viewed')$$, '42501', 'nor a view that it did not choose');
SELECT is((incql.verify('plain')).outcome::text, 'passed', 'but it may rerun a check of plain tables');
SELECT throws_ok($$SELECT incql.verify('p', 'private', 'tgt')$$, '42501');
SELECT is((incql.verify('p', 'private', 'tgt', options => '{"ignore_columns": ["v"]}')).outcome::text, 'passed',
          'column privileges are enough for the columns compared');
RESET ROLE;
SELECT refuses($$SELECT incql.verify('mine')$$, '42501', 'a superuser is protected too');
CREATE FUNCTION planted() RETURNS int IMMUTABLE LANGUAGE sql RETURN 1;
CREATE INDEX ON tgt_low ((id + planted()));
SELECT refuses($$SELECT incql.verify('plain')$$, '42501', 'also from a function that the planner would run for an index');

SELECT * FROM finish();
