-- Checks of constraints against the data.
SELECT plan(199);

CREATE FUNCTION found(relation regclass, kind text, columns text[], params jsonb DEFAULT NULL)
RETURNS text LANGUAGE sql
RETURN (SELECT concat_ws(' ', outcome, assurance, violations)
        FROM incql.check_constraint(relation, kind, columns, params));

CREATE TABLE parent (id bigint, n int);
INSERT INTO parent VALUES (1, 1), (2, 1), (3, 2), (NULL, NULL);
CREATE TABLE good (id int, ref int, tag text, n numeric, day date, line int);
INSERT INTO good VALUES (1, 1, 'a', 1, '2026-06-01', 1), (2, 2, 'b', 2, '2026-06-02', 2),
                        (3, NULL, NULL, NULL, '2026-06-03', 3);
CREATE TABLE bad (LIKE good);
INSERT INTO bad VALUES (1, 9, 'a', 5, '2026-06-01', 1), (1, NULL, 'z', -1, '2026-06-01', 2),
                       (NULL, 1, NULL, NULL, NULL, 3), (NULL, 1, 'a', 11, '2026-06-03', 4);
CREATE TABLE empty (LIKE good);

CREATE TABLE cases (kind text, columns text[], params jsonb, in_bad int, in_empty int);
INSERT INTO cases VALUES
    ('unique_key', '{id}', NULL, 2, 0),
    ('unique_key', '{id}', '{"nulls_distinct": true}', 1, 0),
    ('unique_key', '{tag}', NULL, 1, 0),
    ('primary_key_shape', '{id}', NULL, 3, 0),
    ('foreign_key_relationship', '{ref}', '{"references": "parent", "referenced_columns": ["id"]}', 1, 0),
    ('non_null', '{id,day}', NULL, 2, 0),
    ('accepted_values', '{tag}', '{"values": ["a", "b", null]}', 1, 0),
    ('accepted_values', '{n}', '{"values": [1.0, "2"]}', 3, 0),
    ('range_bound', '{n}', '{"min": 0, "max": 10}', 2, 0),
    ('range_bound', '{ref}', '{"exclusive_min": 0.5, "exclusive_max": 9}', 1, 0),
    ('row_count_bound', NULL, '{"min": 2, "max": 3}', 1, 2),
    ('partition_coverage', '{day}', '{"from": "2026-06-01", "to": "2026-06-03"}', 1, 3),
    ('partition_coverage', '{tag}', '{"values": ["a", "b", null]}', 1, 3),
    ('sorted_by', '{n}', '{"order_by": ["line"]}', 2, 0),
    ('sorted_by', '{tag,id}', '{"order_by": ["ctid"]}', 1, 0),
    ('monotonic_by', '{n}', '{"order_by": ["line"]}', 1, 0),
    ('monotonic_by', '{day}', '{"order_by": ["line"], "strict": true}', 1, 0),
    ('one_to_one_mapping', '{id}', '{"to": ["line"]}', 4, 0),
    ('one_to_many_mapping', '{id}', '{"to": ["tag"]}', 2, 0),
    ('referential_completeness', '{id}', '{"references": "parent"}', 2, 0);

SELECT is(count(DISTINCT kind), 13::bigint, 'every kind has a case') FROM cases;
SELECT is(found('good', kind, columns, params), 'passed verified 0', kind || ' passes') FROM cases;
SELECT is(found('bad', kind, columns, params), 'failed verified ' || in_bad, kind || ' fails') FROM cases;
SELECT is(found('empty', kind, columns, params),
          CASE in_empty WHEN 0 THEN 'passed' ELSE 'failed' END || ' verified ' || in_empty,
          kind || ' of no rows') FROM cases;

-- The names that the counting queries use for themselves.
CREATE FUNCTION found_as(name text, c cases) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE VIEW renamed AS SELECT %I AS %I, line FROM bad', c.columns[1], name);
    RAISE SQLSTATE 'ZZ000' USING MESSAGE = found('renamed', c.kind, ARRAY[name], c.params);
EXCEPTION WHEN SQLSTATE 'ZZ000' THEN
    RETURN SQLERRM;
END
$$;
SELECT is(array_agg(DISTINCT found_as(name, c)), ARRAY['failed verified ' || in_bad],
          kind || ' fails whatever its column is called')
FROM cases c, unnest('{t,v,r,l,k,n,value,listed,part,rank,place,parents}'::text[]) name
WHERE cardinality(columns) = 1 AND kind <> 'referential_completeness' AND (params @> '{"to": ["tag"]}') IS NOT TRUE
GROUP BY kind, columns, params, in_bad;

SELECT is(found('good', 'foreign_key_relationship', '{id}', '{"references": "parent", "referenced_columns": ["n"]}'),
          'failed verified 2', 'a foreign key needs exactly one parent');
SELECT is(found('bad', 'foreign_key_relationship', '{id,ref}',
                '{"references": "parent", "referenced_columns": ["id", "n"], "match_full": true}'),
          'failed verified 4', 'MATCH FULL refuses a key that is partly NULL');
SELECT is(found('bad', 'monotonic_by', '{n}', '{"order_by": ["line"], "within": ["tag"]}'),
          'passed verified 0', 'each series rises by itself');
SELECT is(found('good', 'sorted_by', '{id}', '{"order_by": ["line"], "descending": true}'),
          'failed verified 2', 'descending');
CREATE TABLE times AS SELECT unnest('{2026-01-31 23:00, 2026-03-01}'::timestamp[]) AS at;
SELECT is(found('times', 'partition_coverage', '{at}', '{"from": "2026-01-01", "to": "2026-03-01", "step": "1 month"}'),
          'failed verified 1', 'a row covers the step in which it lies');

-- One scan.
BEGIN;
SELECT seq_scan AS scans FROM pg_stat_xact_user_tables WHERE relid = 'bad'::regclass \gset
SELECT results_eq($$SELECT violations FROM incql.check_constraints('bad', '[
    {"kind": "non_null", "columns": ["tag"]}, {"kind": "range_bound", "columns": ["n"], "params": {"min": 6}},
    {"kind": "accepted_values", "columns": ["line"], "params": {"values": [1]}},
    {"kind": "row_count_bound", "params": {"max": 0}}]')$$, ARRAY[1, 2, 3, 4]::bigint[], 'four checks');
SELECT is(seq_scan - :scans, 1::bigint, 'share one scan')
FROM pg_stat_xact_user_tables WHERE relid = 'bad'::regclass;
COMMIT;
SELECT is(count(*), (SELECT count(*) FROM cases), 'with no list, all that are recorded are checked')
FROM incql.check_constraints('empty');

-- Profiles and snapshots.
CREATE TABLE names AS SELECT unnest('{ann,Ann,""}'::text[]) AS name;
SELECT incql.declare_profile('folded', '{"case_insensitive": true, "empty_string_as_null": true}');
SELECT is(found('names', 'unique_key', '{name}'), 'passed verified 0', 'unique bytewise');
SELECT is((incql.check_constraint('names', 'unique_key', '{name}', profile => 'folded')).violations,
          1::bigint, 'but not under case folding');
SELECT is((incql.check_constraint('names', 'non_null', '{name}', profile => 'folded')).violations,
          1::bigint, 'the profile says what is NULL');
SELECT results_eq($$SELECT profile, outcome::text, snapshot IS NOT NULL FROM incql.current_constraints
                    WHERE subject = 'public.names' AND kind = 'unique_key' ORDER BY 1$$,
                  $$VALUES ('exact@1', 'passed', true), ('folded@1', 'failed', true)$$,
                  'each profile has evidence of its own, bound to a snapshot');

-- Samples, partitions and waivers.
CREATE TABLE big AS SELECT n AS id, n % 4 AS part, nullif(n, 7) AS v FROM generate_series(1, 4000) n;
SELECT ok(assurance = 'sampled' AND total = 4000 AND covered BETWEEN 200 AND 600, 'a sample is sampled')
FROM incql.check_constraint('big', 'unique_key', '{id}', sample => 0.1);
CREATE VIEW few AS SELECT * FROM big WHERE id <= 40;
SELECT ok(outcome = 'passed' AND assurance_summary = 'sampled:40/40' AND diagnostics @> '[{"code": "no_rows"}]',
          'also where a partition has no row in it')
FROM incql.check_constraint('few', 'unique_key', '{id}', sample => 0.5, partition_by => '{id}');
SELECT is(concat_ws(' ', outcome, covered, total, diagnostics -> 0 ->> 'code'), 'undetermined 0 40 empty_sample',
          'but a sample of no row at all gives no verdict')
FROM (VALUES ('{id}'::text[]), (NULL)) AS ways (partition_by),
     incql.check_constraint('few', 'unique_key', '{id}', sample => 1e-9, partition_by => partition_by);
SELECT ok(NOT incql.passes('unique_key:public.few(id)', '{sampled,unknown}'), 'and opens no gate');
SELECT is(outcome::text, 'passed', 'unless there was none to take')
FROM incql.check_constraint('empty', 'unique_key', '{line}', sample => 1e-9);
SELECT incql.check_constraint('big', 'non_null', '{v}', sample => 0.5, partition_by => '{part}') \gset
SELECT is(concat_ws(' ', outcome, assurance, assurance_summary), 'mixed sampled:2/4, verified:2/4',
          'assurance rolls up without flattening')
FROM incql.check_constraint('big', 'non_null', '{v}', partition_by => '{part}', partitions => '{part=0,part=3}');
SELECT incql.waive('non_null:public.big(v)/part=3', 'known', 'T-1');
SELECT is(assurance_summary, 'verified:3/4, waived:1/4', 'a waiver outlives a check that finds the same')
FROM incql.check_constraint('big', 'non_null', '{v}', partition_by => '{part}');
UPDATE big SET v = NULL WHERE id = 11;
SELECT is(assurance_summary, 'verified:4/4', 'but not one that finds more')
FROM incql.check_constraint('big', 'non_null', '{v}', partition_by => '{part}');
SELECT is(concat_ws(' ', outcome, assurance), 'passed verified', 'no partitions at all')
FROM incql.check_constraint('empty', 'non_null', '{id}', partition_by => '{day}');
SELECT is(assurance_summary, 'verified:3/3', 'an order splits by what it is within')
FROM incql.check_constraint('good', 'sorted_by', '{id}', '{"order_by": ["line"], "within": ["day"]}',
                            partition_by => '{day}');

-- Declarations.
SELECT is(concat_ws(' ', outcome, assurance, source), 'passed attested declared', 'a declaration is attested')
FROM incql.declare_constraint('bad', 'unique_key', '{id}');
SELECT ok(NOT incql.passes('unique_key:public.bad(id)', '{attested,verified}'), 'and hides no checked failure');
SELECT incql.observe_quality(incql.declare_quality_assertion('q', 'big', 'unique', '{part}'), 'failed') AS quality \gset
SELECT is(concat_ws(' ', outcome, assurance, source), 'failed attested quality_observation',
          'a quality observation attests its status')
FROM incql.declare_constraint('big', 'unique_key', '{part}', quality_observation => :quality);

SELECT refuses(format('SELECT incql.%s', call), code, call) FROM (VALUES
    ($$check_constraint('good', 'unique')$$, '22023'),
    ($$check_constraint('good', 'unique_key')$$, '22023'),
    ($$check_constraint('good', 'unique_key', '{nope}')$$, '42703'),
    ($$declare_constraint('good', 'unique_key', '{nope}')$$, '42703'),
    ($$check_constraint('good', 'sorted_by', '{id}')$$, '22023'),
    ($$check_constraint('good', 'range_bound', '{n}', '{"minimum": 1}')$$, '22023'),
    ($$check_constraint('good', 'range_bound', '{tag}', '{"min": "a"}', 'folded')$$, '22023'),
    ($$check_constraint('good', 'non_null', '{n}', profile => 'nope')$$, '42704'),
    ($$check_constraint('good', 'non_null', '{n}', sample => 'NaN')$$, '22023'),
    ($$check_constraint('good', 'row_count_bound', NULL, '{"min": 1}', sample => 0.5)$$, '22023'),
    ($$check_constraint('good', 'unique_key', '{id}', partition_by => '{day}')$$, '22023'),
    ($$check_constraint('good', 'sorted_by', '{id}', '{"order_by": ["line"]}', partition_by => '{day}')$$, '22023'),
    ($$check_constraint('good', 'row_count_bound', NULL, '{"min": 1}', partition_by => '{day}')$$, '22023'),
    ($$check_constraint('good', 'one_to_one_mapping', '{id}', '{"to": ["n"]}', partition_by => '{id}')$$, '22023'),
    ($$check_constraint('good', 'non_null', '{n}', partition_by => '{day,id}')$$, '22023'),
    ($$check_constraint('good', 'non_null', '{n}', partition_by => '{id}', partitions => '{id=9}')$$, '22023'),
    ($$check_constraint('good', 'partition_coverage', '{id}', '{"from": 1, "to": 1000000000000}')$$, '54000'),
    ($$check_constraint('good', 'partition_coverage', '{id}', '{"from": 3, "to": 1, "step": -1}')$$, '22023'),
    ($$check_constraint('good', 'referential_completeness', '{tag}',
                        '{"references": "parent", "referenced_columns": ["id"]}')$$, '42804'),
    ($$check_constraint('good', 'partition_coverage', '{id}', '{"values": []}')$$, '22023'),
    ($$check_constraint('good', 'row_count_bound', NULL, '{"min": 0}')$$, '22023'),
    ($$check_constraint('good', 'sorted_by', '{id,n}', '{"order_by": ["id"]}')$$, '22023'),
    ($$check_constraint('good', 'sorted_by', '{id}', '{"order_by": ["day", "id", "n"], "within": ["day"]}')$$, '22023'),
    ($$check_constraint('good', 'monotonic_by', '{id}', '{"order_by": ["n"], "within": ["id"], "descending": true}')$$, '22023'),
    ($$check_constraint('good', 'one_to_many_mapping', '{id}', '{"to": ["n", "id"]}')$$, '22023'),
    ($$declare_constraint('good', 'one_to_one_mapping', '{id,n}', '{"to": ["n", "id"]}')$$, '22023'),
    ($$check_constraints('good', '[]')$$, '22023'),
    ($$check_constraints('good', '[1]')$$, '22023'),
    ($$check_constraints('good', '{}')$$, '22023'),
    ($$declare_constraint('good', 'unique_key', '{id}', quality_observation => $$ || :quality || ')', '22023')
) AS calls (call, code);

-- Rights.
GRANT SELECT ON good TO a_writer;
ALTER TABLE names ENABLE ROW LEVEL SECURITY;
GRANT SELECT ON names TO a_writer;
SET ROLE a_writer;
SELECT is(found('good', 'non_null', '{id}'), 'passed verified 0', 'a writer checks what it may read');
SELECT throws_ok($$SELECT found('bad', 'non_null', '{id}')$$, '42501');
SELECT throws_ok($$SELECT incql.inspect_constraints('bad')$$, '42501');
SELECT throws_ok($$SELECT found('good', 'referential_completeness', '{id}', '{"references": "parent"}')$$, '42501');
SELECT throws_ok($$SELECT found('names', 'non_null', '{name}')$$, '42501');
CREATE TEMP VIEW mine AS SELECT id FROM good;
SELECT observation_ids[1] AS declared
FROM incql.declare_constraint('good', 'referential_completeness', '{id}', '{"references": "mine"}') \gset
RESET ROLE;
SELECT refuses($$SELECT incql.check_constraints('good')$$, '42501', 'another role''s view is not read unasked');
SELECT incql.revoke(:declared, 'not wanted');
ALTER TABLE good DROP n;
SELECT lives_ok($$SELECT incql.check_constraints('good')$$, 'what is revoked, or has lost a column, is passed over');
SET ROLE a_reader;
SELECT isnt_empty('SELECT * FROM incql.current_constraints', 'a reader sees the evidence');
RESET ROLE;

CREATE TABLE heaps (k int, v int) PARTITION BY LIST (k);
CREATE TABLE heap_1 PARTITION OF heaps FOR VALUES IN (1);
CREATE TABLE heap_2 PARTITION OF heaps FOR VALUES IN (2);
INSERT INTO heaps VALUES (1, 9), (2, 1), (2, 2);
SELECT refuses($$SELECT incql.check_constraint('heaps', 'sorted_by', '{v}', '{"order_by": ["ctid"]}')$$,
               '22023', 'several tables have no one order on disk');
SELECT is(outcome, 'passed', 'but each of them has')
FROM incql.check_constraint('heaps', 'sorted_by', '{v}', '{"order_by": ["ctid"], "within": ["tableoid"]}');

CREATE TABLE shrinking (a text, b text);
CREATE TABLE vanishing (a text);
CREATE TABLE renamed (z text, b text);
SELECT incql.check_constraints('shrinking', '[
    {"kind": "non_null", "columns": ["a"]},
    {"kind": "one_to_one_mapping", "columns": ["a"], "params": {"to": ["b"]}},
    {"kind": "sorted_by", "columns": ["a"], "params": {"order_by": ["b"]}},
    {"kind": "sorted_by", "columns": ["a"], "params": {"order_by": ["a"], "within": ["b"], "descending": true}},
    {"kind": "referential_completeness", "columns": ["a"], "params": {"references": "vanishing"}}]');
SELECT is(count(*), 5::bigint, 'recorded constraints are checked again') FROM incql.check_constraints('shrinking');
SELECT incql.declare_profile('mapped', '{"comparison": "keyed", "case_insensitive": true, "column_map": {"a": "z"}}');
SELECT incql.verify('mapped', source => 'shrinking', target => 'renamed', key => '{a}', profile => 'mapped');
SELECT is(array_agg(subject), '{public.renamed}', 'a renamed key with rules is of one side')
FROM incql.constraints WHERE params ? 'side';
SELECT lives_ok($$SELECT incql.check_constraints('shrinking', profile => 'mapped'),
                         incql.check_constraints('renamed', profile => 'mapped')$$,
                'a key as a comparison reads it is left to that comparison');
ALTER TABLE shrinking DROP b;
DROP TABLE vanishing;
SELECT is(array_agg(kind), '{non_null}', 'what names a lost column or table in its params is passed over')
FROM incql.check_constraints('shrinking');

SELECT is(found('bad', kind, columns, params), 'failed verified ' || violations, 'not vacuous: ' || params::text)
FROM (VALUES ('accepted_values', '{tag}'::text[], '{"values": []}'::jsonb, 3),
             ('sorted_by', '{line}', '{"order_by": ["line"], "descending": true}', 3),
             ('monotonic_by', '{id}', '{"order_by": ["id"], "strict": true}', 1),
             ('one_to_one_mapping', '{id}', '{"to": ["id", "line"]}', 4)) AS near (kind, columns, params, violations);

-- A value in the params means what it says, or is refused.
CREATE DOMAIN day AS date;
CREATE TABLE typed AS
SELECT '2026-01-01'::day AS d, timestamp '2026-01-01' AS ts, timestamptz '2026-01-01Z' AS tz, time '12:00' AS t,
       timetz '12:00Z' AS tt, interval '1 s' AS i, 16777216::real AS r, 0.1::float8 AS f, 1::money AS m,
       repeat('a', 63)::name AS nm, 'a'::"char" AS c, 1 AS n, 1::numeric(3, 1) AS scaled, 'ab'::varchar(2) AS short,
       '2026-01-01'::timestamp(0) AS coarse;
CREATE TABLE literals (name text, lossy text, exact text);
INSERT INTO literals VALUES
    ('d', '2026-01-01 12:00', '2026-01-01T00:00:00Z'), ('ts', '2026-01-01 00:00-05', '2026-01-01 00:00Z'),
    ('tz', '2026-01-01 00:00:00.0000001Z', '2026-01-01 01:00:00.000000000+01'), ('t', '12:00-05', '12:00'),
    ('tt', '2027-01-01 12:00Z', '12:00Z'), ('i', '1.0000001 s', '1000 ms'), ('r', '16777217', '16777216'),
    ('f', '0.100000000000000006', '0.10'), ('m', '1.001', '$1.00'), ('nm', repeat('a', 64), repeat('a', 63)),
    ('c', 'ab', 'a');
SELECT refuses(format('SELECT found(''typed'', %L, %L, %L)', kind, ARRAY[name], params), '22023', kind || ' ' || lossy)
FROM literals, LATERAL (VALUES ('range_bound', jsonb_build_object('min', lossy)),
                               ('accepted_values', jsonb_build_object('values', ARRAY[NULL, lossy])),
                               ('partition_coverage', jsonb_build_object('values', ARRAY[lossy]))) AS claims (kind, params);
SELECT refuses($$SELECT found('typed', 'partition_coverage', '{d}', '{"from": "2026-01-01 00:00-05", "to": "2026-01-01"}')$$,
               '22023', 'so is the end of a series');
SELECT is(found('typed', 'range_bound', ARRAY[name], jsonb_build_object('min', exact, 'max', exact)),
          'passed verified 0', exact)
FROM literals;
SELECT is(found('typed', 'range_bound', ARRAY[name], jsonb_build_object('min', bound)), 'failed verified 1',
          bound || ' is not rounded to its column')
FROM (VALUES ('n', '1.2'), ('scaled', '1.01'), ('short', 'abc'), ('coarse', '2026-01-01 00:00:00.1')) AS bounds (name, bound);

SELECT * FROM finish();
