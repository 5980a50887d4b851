-- Equality options, comparisons, profiles, samples and watermarks.
SELECT plan(101);
SET client_min_messages = error;

-- Compares two queries, and gives "missing extra changed" from diff() if verify() agrees.
CREATE FUNCTION compared(source text, target text, options jsonb DEFAULT NULL, key text[] DEFAULT '{id}')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    root incql.projection;
    counts text;
BEGIN
    EXECUTE format('DROP TABLE IF EXISTS s, t; CREATE TABLE s AS %s; CREATE TABLE t AS %s', source, target);
    root := incql.verify('c' || (SELECT count(*) FROM incql.runs), 's', 't', key, options => options);
    IF root.outcome = 'unsupported' THEN
        RETURN root.diagnostics #>> '{0,code}';
    END IF;
    SELECT concat_ws(' ', count(*) FILTER (WHERE kind = 'missing'), count(*) FILTER (WHERE kind = 'extra'),
                     count(*) FILTER (WHERE kind = 'changed'))
    INTO counts FROM incql.diff('s', 't', key, options);
    RETURN CASE WHEN (root.outcome = 'passed') = (counts = '0 0 0') THEN counts ELSE 'they disagree' END;
END
$$;

CREATE TYPE ab AS (a int, b int);
CREATE TYPE ba AS (b int, a int);
SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu') AS has_icu \gset
\if :has_icu
CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
SELECT is(compared($$SELECT 1 AS id, 'a' COLLATE blind AS v$$, $$SELECT 1 AS id, 'A' COLLATE blind AS v$$),
          '0 0 1', 'a collation that ignores case hides no difference');
\else
SELECT skip('this server has no ICU');
\endif

SELECT is(compared(format('SELECT 1 AS id, %s AS v', source), format('SELECT 1 AS id, %s AS v', target), options::jsonb),
          CASE verdict WHEN 'equal' THEN '0 0 0' WHEN 'differs' THEN '0 0 1' ELSE verdict END,
          format('%s against %s under %s: %s', source, target, options, verdict))
FROM (VALUES
    ('1::int2', '1.000', '{}', 'equal'),
    ('0.1::float4', '0.1::float8', '{}', 'differs'),
    ('0.5::float8', '0.5', '{}', 'type_mismatch'),
    ('0.1::float4', '0.1', '{"numeric_scale": 9}', 'equal'),
    ('1234567.0::float4', '1234568.0::float4', '{"numeric_scale": 0}', 'differs'),
    ('-2.5', '-3', '{"numeric_scale": 0}', 'equal'),
    ('''ΣΊΣΥΦΟΣ''', '''σίσυφος''', '{"case_insensitive": true}', 'equal'),
    ('''a''', '''A''', '{"case_insensitive": true, "columns": {"v": {"case_insensitive": false}}}', 'differs'),
    ('''  ''', 'NULL::text', '{"empty_string_as_null": true}', 'differs'),
    ('''  ''', 'NULL::text', '{"empty_string_as_null": true, "trim_trailing_spaces": true}', 'equal'),
    (''' a''', '''a''', '{"trim_trailing_spaces": true}', 'differs'),
    ('ARRAY['' a'']', 'ARRAY[''a'']', '{"columns": {"v": {"trim_leading_spaces": true}}}', 'equal'),
    ('''{1,2}''::int[]', '''[0:1]={1,2}''::int[]', '{}', 'differs'),
    ('''null''::jsonb', 'NULL::jsonb', '{}', 'differs'),
    ('ROW(1, 2)::ab', 'ROW(1, 2)::ba', '{}', 'type_mismatch'),
    ('ROW(NULL, NULL)::ab', 'NULL::ab', '{}', 'differs'),
    ('''1.2.3.4''::inet', '''1.2.3.4''::cidr', '{}', 'type_mismatch'),
    ('date ''2031-01-01''', 'timestamp ''2031-01-01''', '{}', 'type_mismatch'),
    ('date ''2031-01-01''', 'timestamp ''2031-01-01''', '{"columns": {"v": {"source_cast": "timestamp"}}}', 'equal'),
    ('timestamp ''2031-07-01 12:00''', 'timestamptz ''2031-07-01 10:00Z''', '{}', 'type_mismatch'),
    ('timestamp ''2031-07-01 12:00''', 'timestamptz ''2031-07-01 10:00Z''', '{"assume_time_zone": "Europe/Paris"}', 'equal'),
    ('timestamp ''2031-01-01 12:00''', 'timestamptz ''2031-01-01 10:00Z''', '{"assume_time_zone": "Europe/Paris"}', 'differs'),
    ('timestamp ''1969-01-01 00:00:00.9''', 'timestamp ''1969-01-01''', '{"timestamp_precision": 0, "timestamp_rounding": "truncate"}', 'equal'),
    ('timestamp ''1969-01-01 00:00:00.5''', 'timestamp ''1969-01-01 00:00:01''', '{"timestamp_precision": 0}', 'equal'),
    ('0.0049', '0.0051', '{"tolerance": 0.001}', 'equal'),
    ('0.0051', '0.0149', '{"tolerance": 0.001}', 'differs'),
    ('1.1::float8', '1.0::float8', '{"tolerance": 0.1}', 'equal'),
    ('1000', '1001', '{"relative_tolerance": 0.001}', 'equal'),
    ('10', '11', '{"relative_tolerance": 0.001}', 'differs'),
    ('''Infinity''::float8', '1::float8', '{"relative_tolerance": 2}', 'differs'),
    ('0', 'NULL::int', '{"tolerance": 1}', 'differs'),
    ('''1''', '''2''', '{"tolerance": 5}', 'differs')
) AS cases (source, target, options, verdict);

SELECT is(compared('SELECT 1 AS id, 1 AS v', 'SELECT 2 AS id, 1 AS v', '{"tolerance": 5}'), '1 1 0', 'keys get no tolerance');
SELECT is(compared('SELECT 1 AS id, 1 AS a, 2 AS b', 'SELECT 1 AS id, 2 AS a, 1 AS b', '{"column_map": {"a": "b", "b": "a"}}'),
          '0 0 0', 'a map may swap columns');
SELECT is(compared('SELECT 1 AS id, 1 AS a, 1 AS b', 'SELECT 1 AS id, 1 AS b', '{"column_map": {"a": "b"}}'),
          'column_unmatched', 'a column that a map leaves over is noticed');
SELECT is(compared('SELECT 1 AS "ID"', 'SELECT 1 AS id', '{"fold_names": true}'), '0 0 0', 'a key goes by either name');
SELECT is(compared($$SELECT 1 AS id, 'a' AS f, 'b' AS l$$, $$SELECT 1 AS id, 'a b' AS name$$,
                   $${"ignore_columns": ["f", "l"], "columns": {"name": {"source_expression": "f || ' ' || l -- joined"}}}$$),
          '0 0 0', 'an expression stands in for a column');

-- Comparisons
\set history 'SELECT * FROM (VALUES (1, 1, ''old''), (1, 2, ''new''), (1, 2, ''new''), (2, 1, ''only'')) v (id, version, v)'
\set latest '{"comparison": "latest", "order_by": ["version"], "ignore_columns": ["version"]}'
SELECT is(compared(:'history', $$SELECT * FROM (VALUES (1, 'new'), (2, 'only')) v (id, v)$$, :'latest'), '0 0 0', 'latest row per key');
SELECT is(compared(:'history', $$SELECT * FROM (VALUES (1, 'old'), (2, 'only'), (2, 'only')) v (id, v)$$, :'latest'), '0 1 1',
          'a stale row and a repeated one differ from it');
SELECT is(compared(:'history' || $$ UNION ALL VALUES (2, 1, 'tie')$$, $$SELECT * FROM (VALUES (1, 'new'), (2, 'only')) v (id, v)$$, :'latest'),
          '1 0 0', 'a tie for latest hides nothing');
\set ordered '{"comparison": "ordered", "order_by": ["id"], "ignore_columns": ["id"]}'
SELECT is(compared($$SELECT * FROM (VALUES (1, 'a'), (2, 'b')) v (id, v)$$, $$SELECT * FROM (VALUES (20, 'b'), (10, 'a')) v (id, v)$$,
                   :'ordered', NULL), '0 0 0', 'the same rows in the same order');
SELECT is(compared($$SELECT * FROM (VALUES (1, 'a'), (2, 'b')) v (id, v)$$, $$SELECT * FROM (VALUES (10, 'b'), (20, 'a')) v (id, v)$$,
                   :'ordered', NULL), '0 0 2', 'and in another');
\set swapped 'SELECT * FROM (VALUES (1, 75), (2, 40)) v (id, n)'
SELECT is(compared('SELECT * FROM (VALUES (1, 40), (2, 75)) v (id, n)', :'swapped', '{"comparison": "aggregate"}'), '0 0 0',
          'aggregates miss a swap');
SELECT incql.verify('sums', 's', 't', partition_by => '{"id % 2"}', options => '{"comparison": "aggregate"}') \gset
SELECT is(state('sums') || codes('sums')::text, 'complete failed verified:2/2{profile_not_exact,rows_not_compared}',
          'unless partitions split it, and they say what they are');
SELECT results_eq($$SELECT columns FROM incql.diff('s', 't', options => '{"comparison": "aggregate", "aggregates":
                    {"top": "max(n)", "weighted": "sum(id * n)"}}')$$, $$VALUES (ARRAY['weighted'])$$, 'aggregates of one''s own');

-- Omissions and profiles
CREATE TABLE a AS SELECT n AS id, n % 4 AS part, n::numeric AS v, point(n, n) AS p, timestamptz '2031-01-01Z' AS at
FROM generate_series(1, 1000) n;
CREATE TABLE b AS TABLE a;
SELECT incql.verify('loose', 'a', 'b', '{id}', options => '{"ignore_columns": ["at"], "columns": {"v": {"tolerance": 1}},
                                                           "target_filter": "id <> 12345", "salt": "pepper"}') \gset
SELECT is(codes('loose'), '{columns_ignored,compared_as_text,profile_not_exact,rows_filtered,tolerance}', 'omissions are visible');
SELECT ok(NOT incql.passes('loose', profile => 'exact'), 'and never pass as exact');
SELECT is_empty($$SELECT FROM incql.profiles p WHERE p::text ~ '12345"|pepper'$$, 'SQL and salt are restricted');
SELECT is(incql.declare_profile('oracle', '{"empty_string_as_null": true}'), 'oracle@1', 'a profile has a name');
SELECT is(incql.declare_profile('oracle', '{"empty_string_as_null": true, "unicode_nfc": false}'), 'oracle@1', 'the same again is the same');
SELECT is(incql.declare_profile('oracle', '{"ignore_columns": ["p"]}'), 'oracle@2', 'another is a new version');
SELECT is((incql.verify('named', 'a', 'b', profile => 'oracle')).context -> 'profile_version', '2', 'the name means the latest');
SELECT is((incql.verify('named', profile => 'oracle@1')).context -> 'profile_version', '1', 'unless it has a version');
SELECT is((incql.verify('named')).context -> 'profile_version', '1', 'which a rerun keeps');
SET ROLE a_writer;
SELECT refuses($$SELECT incql.declare_profile('oracle', '{}')$$, '42501', 'only its author changes a profile');
RESET ROLE;
SELECT refuses($$SELECT incql.declare_profile('exact', '{"tolerance": 1}')$$, '42939', 'nobody changes "exact"');
SELECT refuses($$SELECT incql.verify('n', 'a', 'b', profile => 'nope')$$, '42704', 'an unknown profile');
SELECT refuses($$SELECT incql.verify('n', 'a', 'b', options => '{"tolerance": 1}', profile => 'oracle')$$, '22023', 'a profile with more options');

SELECT refuses(format($$SELECT incql.verify('n', 'a', 'b', options => %L)$$, options), code, options)
FROM (VALUES ('[]', '22023'), ('{"tolerance": "1"}', '22023'), ('{"tolerance": -1}', '22023'), ('{"tolerance": 1}', '22023'),
             ('{"numeric_scale": 1.5}', '22023'), ('{"timestamp_precision": 7}', '22023'), ('{"comparison": "sett"}', '22023'),
             ('{"assume_time_zone": "+02"}', '22023'), ('{"source_cast": "int"}', '22023'), ('{"sample": 0}', '22023'),
             ('{"columns": {"v": {"salt": "x"}}}', '22023'), ('{"columns": {"w": {}}}', '42703'), ('{"ignore_columns": ["w"]}', '42703'),
             ('{"column_map": {"v": "w"}}', '42703'), ('{"comparison": "latest"}', '22023'), ('{"order_by": ["id"]}', '22023'),
             ('{"watermark": 1}', '22023'), ('{"watermark": 1, "watermark_column": "id"}', '22023'), ('{"incremental": true}', '22023'),
             ('{"buckets": 100001}', '22023'), ('{"ignore_columns": ["id", "part", "v", "p", "at"]}', '22023')) AS wrong (options, code);
CREATE FUNCTION hint_for(options jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    PERFORM incql.diff('a', 'b', options => options);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN hint;
END
$$;
SELECT is(hint_for('{"case_insensitve": true}'), 'Perhaps you meant "case_insensitive".', 'a misspelt option gets a suggestion');
SELECT is(hint_for('{"ignore": ["v"]}'), 'Perhaps you meant "ignore_columns".', 'so does one cut short');

-- Samples
SELECT covered AS sampled FROM incql.verify('sample', 'a', 'b', '{id}', options => '{"sample": 0.1}') \gset
SELECT results_eq($$SELECT assurance::text, covered BETWEEN 70 AND 130, total FROM incql.project('sample')$$,
                  $$VALUES ('sampled', true, 1000::bigint)$$, 'a sample says what it covers');
SELECT ok(NOT incql.passes('sample') AND incql.passes('sample', '{sampled}'), 'and is not verified');
UPDATE b SET v = -v;
SELECT is((SELECT count(*) FROM incql.diff('a', 'b', '{id}', '{"sample": 0.1}')), :sampled::bigint, 'the same keys are drawn again');
UPDATE b SET v = -v;
SELECT min(id) AS undrawn FROM a WHERE id NOT IN (
    SELECT (row_key -> 'id')::int FROM incql.diff('a', 'b', '{id}', '{"sample": 0.1, "target_filter": "false"}')) \gset
INSERT INTO b SELECT * FROM a WHERE id = :undrawn;
SELECT is((incql.verify('sample', options => '{"sample": 0.1}')).outcome::text, 'failed', 'counts that differ fail a sample');
TRUNCATE b;
INSERT INTO b TABLE a;

-- max_rows
SELECT results_eq($$SELECT count(*), every(truncated) FROM incql.diff('a', 'b', options => '{"target_filter": "id > 5"}', max_rows => 4)$$,
                  $$VALUES (4::bigint, true)$$, 'a cut-off is reported');
SELECT results_eq($$SELECT count(*), bool_or(truncated) FROM incql.diff('a', 'b', options => '{"target_filter": "id > 5"}', max_rows => 5)$$,
                  $$VALUES (5::bigint, false)$$, 'only when there is more');

-- Watermarks
CREATE FUNCTION live(watermark text, incremental boolean) RETURNS incql.projection LANGUAGE sql AS $$
    SELECT incql.verify('live', 'a', 'b', '{id}', ARRAY['part', 'id / 500 AS block'], jsonb_build_object(
        'watermark_column', 'at', 'watermark', watermark, 'incremental', incremental))
$$;
UPDATE a SET v = 0, at = '2031-01-03Z' WHERE id = 1;
INSERT INTO a VALUES (2001, 1, 0, NULL, '2031-01-03Z');
SELECT results_eq($$SELECT outcome::text, covered, context ->> 'watermark' FROM live('2031-01-02Z', true)$$,
                  $$VALUES ('passed', 999::bigint, '2031-01-02T00:00:00+00:00')$$, 'keys past the watermark leave both sides');
SELECT ok('past_watermark' = ANY (codes('live')), 'visibly');
DELETE FROM b WHERE id = 2;
SELECT is((live('2031-01-04Z', true)).failed_leaves, 2::bigint, 'an incremental run finds what has not arrived');
SELECT is_empty($$SELECT FROM incql.observations WHERE run_id = (SELECT max(id) FROM incql.runs) AND scope NOT LIKE 'live/part=1%'$$,
                'in the touched partitions alone');
SELECT ok('incremental' = ANY (codes('live')), 'and says what it cannot see');
DELETE FROM b WHERE part = 1;
INSERT INTO b SELECT * FROM a WHERE part = 1;
SELECT is((SELECT failed_leaves + mixed_leaves FROM live('2031-01-02Z', false)), 3::bigint, 'an earlier watermark clears no failure');
SELECT is((live('2031-01-04Z', false)).failed_leaves, 1::bigint, 'a full run sees the deletion');
SELECT is((incql.verify('offsets', 'a', 'b', '{id}', options => '{"watermark_column": "id", "watermark": 1}')).context -> 'stream_position',
          '1', 'a number is a stream position');
SELECT refuses($$SELECT incql.verify('n', 'a', 'b', '{id}', options => '{"watermark_column": "at", "watermark": 1}')$$, '42804',
               'a watermark of the wrong kind');

CREATE TABLE odd AS
SELECT interval '1 mon 2 days 03:00' AS i, timetz '01:02:03+05:30' AS z, '[0:1]={1,NULL}'::int[] AS a,
       'empty'::int4range AS r, jsonb '{"a": [1, "x"]}' AS j, '{[1,3)}'::int4multirange AS m;
SELECT incql.verify('odd', 'odd', 'odd', partition_by => '{i,z,a,r,j,m}') \gset
SELECT is(scope::text, 'odd/i=1 mon 2 days 03:00:00/z=01:02:03+05:30/a=[0:1]{1,null}/r=empty/j={"a":[1,"x"]}/m={[1,3)}',
          'how rarer types are spelled in a scope')
FROM incql.project('odd') WHERE is_leaf;
SELECT is(compared('SELECT 1 AS id, m FROM odd', $$SELECT 1 AS id, '{[1,2)}'::int4multirange AS m$$), '0 0 1',
          'multiranges compare');
SELECT is(compared('SELECT 1 AS id, m FROM odd', 'SELECT 1 AS id, r AS m FROM odd'), 'type_mismatch',
          'but not with ranges');
CREATE TYPE axb AS (a int, x text, b int);
ALTER TYPE axb DROP ATTRIBUTE x;
SELECT is(compared('SELECT 1 AS id, (1, 2)::ab AS v', 'SELECT 1 AS id, (1, 2)::axb AS v'), '0 0 0',
          'a dropped attribute is no part of a composite');

SELECT * FROM finish();
