-- Casts, conversions and the preset, and the options that are suggested for what is unsupported.
SELECT plan(20);

CREATE FUNCTION pg_temp.outcome(source text, target text, options jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DROP TABLE IF EXISTS s, t; CREATE TABLE s AS SELECT %s AS v; CREATE TABLE t AS SELECT %s AS v',
                   source, target);
    RETURN (incql.verify('pair', 's', 't', options => options)).outcome;
END
$$;
SET client_min_messages = warning;

SELECT is_empty($$
    SELECT source FROM (VALUES ('1::smallint', 'true', 'boolean'), ('0::bigint', 'false', 'boolean'),
                               ('1.0', 'true', 'boolean'), ('B''1''', 'true', 'boolean'),
                               ('true', '1::smallint', 'smallint'), ('''7''::json', '7', 'integer')) c (source, target, type)
    WHERE pg_temp.outcome(source, target, jsonb_build_object('columns', jsonb_build_object(
              'v', jsonb_build_object('source_cast', type)))) <> 'passed'$$,
    'a cast works where the server has none');

CREATE TABLE pairs (source text, same text, other text);
INSERT INTO pairs VALUES
    ('1::smallint', 'true', 'false'), ('B''0''', 'false', 'NULL::boolean'),
    ('''a,c''::text', 'ARRAY[''a'', ''c'']', 'ARRAY[''a,c'']'), ('''''::text', '''{}''::text[]', 'NULL::text[]'),
    ('interval ''1 hour''', 'time ''01:00''', 'time ''01:00:00.5'''),
    ('3.14::real', '3.14::float8', '3.1400004::float8'), ('0::real', '0::float8', '1e-300::float8'),
    ('3e38::real', '3e38::float8', '1e300::float8'),
    ('timestamp ''2024-01-01 10:00''', 'timestamptz ''2024-01-01 10:00Z''', 'timestamptz ''2024-01-01 10:00+01'''),
    ('''\x0101000000000000000000f83f00000000000002c0''::bytea', 'point(1.5, -2.25)', 'point(1.5, 2.25)');
SELECT is_empty($$SELECT source FROM pairs WHERE pg_temp.outcome(source, same, '{"preset": "mysql"}') <> 'passed'$$,
                'the preset takes a usual migration for equal');
SELECT is_empty($$SELECT source FROM pairs WHERE pg_temp.outcome(source, other, '{"preset": "mysql"}') <> 'failed'$$,
                'and finds another value');
SELECT is(pg_temp.outcome('2', 'true', '{"preset": "mysql"}'), 'failed', 'a 2 that became true is lost');
SELECT is(pg_temp.outcome('interval ''25 hours''', 'time ''01:00''', '{"preset": "mysql"}'), 'failed',
          'and so is a time that wrapped');
SELECT is(pg_temp.outcome('1.23456789012::float8', '1.23456789012::real', '{"preset": "mysql"}'), 'failed',
          'and the digits of a double that became a real');
SELECT is(pg_temp.outcome('1', 'true', '{"preset": "mysql", "columns": {"V": {"boolean_as_number": false}}}'),
          'unsupported', 'a column can do without a conversion');
SELECT is(pg_temp.outcome('timestamp ''2024-01-01 10:00''', 'timestamptz ''2024-01-01 09:00Z''',
                          '{"preset": "mysql", "assume_time_zone": "Europe/Berlin", "set_as_array": false}'),
          'passed', 'options override the preset');
SELECT is((SELECT options FROM incql.profiles ORDER BY id DESC LIMIT 1),
          '{"fold_names": true, "assume_time_zone": "Europe/Berlin", "zero_dates_as_null": true,
            "boolean_as_number": true, "time_as_interval": true, "double_as_real": true, "geometry_as_native": true}',
          'the profile has each loosening, and not the preset');
SELECT throws_ok($$SELECT pg_temp.outcome('1', '1', '{"preset": "oracle"}')$$, '22023');

CREATE SCHEMA a;
CREATE SCHEMA b;
CREATE TABLE a.kinds AS
SELECT 1 AS id, 1::smallint AS flag, timestamp '2024-01-01' AS at, 0.1::float8 AS ratio, date '2024-01-01' AS day,
       B'101' AS bits, B'101' AS mask, '{"a":1}'::text AS doc, 7 AS code, 'é'::text AS blob,
       '00000000-0000-0000-0000-000000000001'::uuid AS token, '10.0.0.1/8'::inet AS address, 'X' AS name;
CREATE TABLE b.kinds AS
SELECT 1 AS id, true AS flag, timestamptz '2024-01-01Z' AS at, 0.1 AS ratio, timestamp '2024-01-01' AS day,
       B'101'::varbit AS bits, 5 AS mask, '{"a": 1}'::jsonb AS doc, '7'::text AS code, '\xc3a9'::bytea AS blob,
       '\x00000000000000000000000000000001'::bytea AS token, '10.0.0.1/8'::inet AS address, 'x' AS name;
CREATE TABLE a."Names" AS SELECT 1 AS "orderId", 1::smallint AS "isPaid", 1 AS gone;
CREATE TABLE b."Names" AS SELECT 1 AS order_id, true AS is_paid, 2 AS added, 3 AS loaded;
CREATE TABLE a.fine AS SELECT 1 AS id;
CREATE TABLE b.fine AS SELECT 1 AS id;

SELECT isnt((incql.verify_schema('a', 'b', 'set', '{"ignore_columns": ["loaded"],
                                                   "columns": {"name": {"case_insensitive": true}}}')).outcome,
            'passed', 'the set has unsupported members');
SELECT is(incql.suggest_options('set') #> '{tables,Names}',
          '{"column_map": {"orderId": "order_id", "isPaid": "is_paid"}, "ignore_columns": ["added", "gone", "loaded"],
            "columns": {"isPaid": {"boolean_as_number": true}}}',
          'one call sees the types behind the names');
SELECT is(ARRAY(SELECT jsonb_object_keys(incql.suggest_options('set') -> 'tables') ORDER BY 1), '{Names,kinds}',
          'a table that can be compared gets nothing');
SELECT is((incql.verify_schema('a', 'b', 'set', incql.suggest_options('set'))).outcome, 'passed',
          'the block works as it is, and keeps what was given');
SELECT is(incql.suggest_options('set'), '{}', 'then there is nothing to suggest');

SELECT is(pg_temp.outcome('1 AS "W", 1::smallint', '1 AS w, true', '{"salt": "pepper"}'), 'unsupported',
          'a single comparison');
SELECT is(incql.suggest_options('pair'),
          '{"salt": "pepper", "fold_names": true, "columns": {"v": {"boolean_as_number": true}}}',
          'gets its options at the top');

GRANT SELECT ON s, t TO a_reader;
SET ROLE a_reader;
SELECT throws_ok($$SELECT incql.suggest_options('pair')$$, '42501', NULL, 'another role does not see the salt');
RESET ROLE;
SELECT is((incql.verify('pair', options => incql.suggest_options('pair'))).outcome, 'passed', 'which a rerun takes');

SELECT incql.declare_assertion_set('by_hand', '{pair}');
SELECT throws_ok($$SELECT incql.suggest_options('by_hand')$$, '42809', NULL, 'a set without options of its own');

SELECT * FROM finish();
