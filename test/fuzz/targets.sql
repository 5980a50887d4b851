-- What scripts/fuzz tries: each target's statement, with the input as $1, and inputs to start from.
CREATE EXTENSION pg_incql_evidence;
CREATE SCHEMA fuzz;

CREATE FUNCTION fuzz.run(statement text, options text[]) RETURNS integer
LANGUAGE c STRICT AS 'pg_incql_evidence', 'incql_fuzz_run';
CREATE FUNCTION fuzz.receive(receiver regproc, message bytea) RETURNS void
LANGUAGE c STRICT AS 'pg_incql_evidence', 'incql_fuzz_receive';
CREATE FUNCTION fuzz.pass_state(deserializer regproc, serializer regproc, state bytea) RETURNS bytea
LANGUAGE c STRICT AS 'pg_incql_evidence', 'incql_fuzz_pass_state';
CREATE FUNCTION fuzz.use_survey(survey bytea) RETURNS void
LANGUAGE c STRICT AS 'pg_incql_evidence', 'incql_fuzz_use_survey';
CREATE FUNCTION fuzz.encoding(value anyelement) RETURNS text
LANGUAGE c STRICT AS 'pg_incql_evidence', 'incql_fuzz_encoding';
CREATE FUNCTION fuzz.parse_value(type regtype, printed text) RETURNS text
LANGUAGE c STRICT AS 'pg_incql_evidence', 'incql_fuzz_parse_value';
CREATE FUNCTION fuzz.copy_row(columns regtype, message bytea) RETURNS void
LANGUAGE c STRICT AS 'pg_incql_evidence', 'incql_fuzz_copy_row';

CREATE FUNCTION fuzz.text(input bytea) RETURNS text RETURN convert_from(input, 'UTF8');
CREATE FUNCTION fuzz.bytes(VARIADIC inputs text[]) RETURNS bytea[]
RETURN ARRAY(SELECT convert_to(input, 'UTF8') FROM unnest(inputs) input);

CREATE FUNCTION fuzz.require(condition boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF condition IS NOT TRUE THEN
        RAISE internal_error USING MESSAGE = 'the target''s condition does not hold';
    END IF;
END
$$;

-- Every kind of container, each inside another. Types of our own are parsed as another server's are.
CREATE DOMAIN word AS text;
CREATE TYPE span AS RANGE (subtype = text);
CREATE TYPE pair AS (n integer, words word[]);
CREATE TYPE nest AS (pairs pair[], span span, spans span_multirange, word word);
CREATE TABLE copied (a boolean, b smallint, c date, d real, e timestamptz, f uuid, g bytea, h text, i numeric,
                     j time, k timetz, l interval, m jsonb, n pair);
SELECT ROW('[0:0][2:3]={{"(1,\"{a,NULL,\"\"\"\"}\")",NULL}}', '["a b",)', '{[a,b),(c,"d\\"]}', 'x"y')::nest AS nest,
       ROW('{}', 'empty', '{}', '')::nest AS hollow \gset

-- A malformed value is an error, which would end the statement before its condition is tested.
CREATE FUNCTION fuzz.parses_as_it_is(value nest) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN fuzz.parse_value('nest', concat(value)) = fuzz.encoding(value);
EXCEPTION WHEN data_exception THEN
    RETURN false;
END
$$;

CREATE TABLE source AS SELECT n AS id, n % 2 AS part, 'row ' || n AS label FROM generate_series(1, 9) n;
CREATE TABLE whole AS SELECT * FROM source WHERE id BETWEEN 3 AND 5;
CREATE TABLE lacking AS SELECT * FROM whole WHERE id <> 4;
SELECT incql.commit_relation('source', '{id}') AS commitment \gset
SELECT incql.prove_range(:'commitment', '{3}', '{5}') AS proof \gset
SELECT incql.declare_assertion('fuzzed');
SELECT incql.seal() AS checkpoint \gset
\set contract `cat test/fixtures/orders.odcs.yaml`
\set manifest `cat test/fixtures/manifest.json`
\set events `head -n 1 test/fixtures/events.jsonl`
\set shape '{"args": [{"partition": "part"}, {"key": true}, {"value": true}], "sketch_cells": 12}'

CREATE TABLE fuzz.targets (name text PRIMARY KEY, statement text NOT NULL, seeds bytea[] NOT NULL);
INSERT INTO fuzz.targets VALUES
    ('label',
     $$SELECT CASE length($1) % 3 WHEN 0 THEN fuzz.text($1)::incql.outcome::text
                                  WHEN 1 THEN fuzz.text($1)::incql.assurance::text
                                  ELSE fuzz.text($1)::incql.lifecycle::text END$$,
     fuzz.bytes('passed', ' Verified ', 'complete')),
    ('json_value',
     $$SELECT fuzz.require(incql.digest_agg(j)::text = incql.digest_agg(j::jsonb)::text)
       FROM (SELECT fuzz.text($1)::json) given (j)$$,
     fuzz.bytes('{"b": [1.50e2, null], "a": "\ud83d\ude00\n", "a": {}}', '-0.001e131074')),
    ('receive',
     $$SELECT fuzz.receive((ARRAY['incql_internal.outcome_recv', 'incql_internal.assurance_recv',
                                  'incql_internal.lifecycle_recv']::regproc[])[length($1) % 3 + 1], $1)$$,
     fuzz.bytes('passed', 'waived ', 'complete')),
    ('geometry', $$SELECT incql_internal.geometry_text($1)$$,
     ARRAY['\x0101000000000000000000f83f00000000000002c0',
           '\x010200000001000000000000000000f83f00000000000002c0']::bytea[]),
    ('scope',
     $$SELECT fuzz.require(incql_internal.scope_check(coalesce(incql.parent_scope(fuzz.text($1)), 'a')))$$,
     fuzz.bytes('orders/day=2026-06-19/region=%NULL', 'a%2Fb/c=%25', incql.scope_name(repeat('é', 400)))),
    ('scope_name',
     $$SELECT incql_internal.scope_check(incql.child_scope(incql.scope_name(t), t, t)) FROM fuzz.text($1) t$$,
     fuzz.bytes('a/b=%c', repeat('é', 400))),
    ('json',
     $$SELECT fuzz.require(incql.canonical_json(fuzz.text(once)::json) = once)
       FROM incql.canonical_json(fuzz.text($1)::json) once$$,
     fuzz.bytes('{"b": [1e21, -0.0, 1.5E-7, null], "\ud83d\ude00": "\u0001", "a": {"c": true}}')),
    ('checkpoint', $$SELECT * FROM incql.audit(fuzz.text($1))$$, fuzz.bytes(:'checkpoint')),
    ('proof', $$SELECT incql.verify_proof('proved', 'whole', fuzz.text($1))$$, fuzz.bytes(:'proof')),
    ('false_proof',
     format($$SELECT fuzz.require(status <> 'proven')
              FROM incql.verify_proof('proved', 'lacking', fuzz.text($1), %L)
              WHERE fuzz.text($1)::jsonb -> 'statement' = %L$$, :'commitment', :'proof'::jsonb -> 'statement'),
     fuzz.bytes(:'proof')),
    ('import', $$SELECT incql.import_artifact(fuzz.text($1))$$, fuzz.bytes(:'contract', :'events', :'manifest')),
    ('mcp', $$SELECT incql.mcp_reply(fuzz.text($1))$$,
     fuzz.bytes('{"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                  "params": {"name": "search_names", "arguments": {"words": "fuzzed"}}}')),
    ('definition', $$SELECT incql_internal.canonical_sql(fuzz.text($1), 'a', 'b')$$,
     fuzz.bytes($$SELECT t."X" AS y, TRIM(BOTH 'x' FROM t.v), (t.d AT TIME ZONE 'UTC'), POSITION((1) IN (2))
                  FROM a.t WHERE (((t.x) AND t.y) AND (t.v = ANY ((ARRAY['a.s'::regclass])::text[])))$$,
                'CREATE INDEX i ON a.t USING btree (((x)), SUBSTRING(y FROM 1), ((1, 2) OVERLAPS (3, 4)))')),
    ('pattern', $$SELECT incql_internal.matches('a.b-1 é', fuzz.text($1))$$,
     fuzz.bytes('^[\w-.]+\s(?<n>\u00e9|[^\S]){1,2}?$', '(a)(?=.)\1|\p{L}')),
    ('value', $$SELECT fuzz.parse_value('nest', fuzz.text($1))$$, fuzz.bytes(:'nest', :'hollow')),
    ('true_value', $$SELECT fuzz.require(fuzz.parses_as_it_is(fuzz.text($1)::nest))$$,
     fuzz.bytes(:'nest', :'hollow')),
    ('copy_row', $$SELECT fuzz.copy_row('copied', $1)$$,
     ARRAY['\x5047434f50590aff0d0a000000000000000000'::bytea || int2send('14') || (
         SELECT string_agg(int4send(length(field)) || field, '') FROM unnest(ARRAY[
             boolsend(true), int2send('1'), date_send('2026-01-02'), float4send('0.5'), timestamptz_send('epoch'),
             uuid_send(md5('')::uuid), '\x00ff', textsend('é'), numeric_send(-12.50), time_send('10:11'),
             timetz_send('10:11+02'), interval_send('1 mon 2 s'), textsend('{"a": [1]}'),
             textsend('(1,"{a,b}")')]) field)]),
    ('digest_state',
     $$SELECT fuzz.require($1 = fuzz.pass_state('incql_internal.digest_deserialize',
                                                'incql_internal.digest_serialize', $1))$$,
     ARRAY[int8send(1) || sha256('')]),
    ('survey_state',
     $$SELECT fuzz.use_survey(fuzz.pass_state('incql_internal.survey_deserialize',
                                              'incql_internal.survey_serialize', $1))$$,
     (SELECT ARRAY[incql_internal.survey(:'shape', part, id, label)] FROM whole)),
    ('survey_request',
     $$SELECT incql_internal.survey(fuzz.text($1)::jsonb, part, id, label) FROM whole$$,
     fuzz.bytes(:'shape', :'shape'::jsonb || '{"salt": "s", "buckets": 2, "sample": 9, "integer_key": true,
                                               "only": ["/part=1"], "skip_keys": ["00ff"]}' #>> '{}'));

-- A target that refused its own seeds would try nothing but its first check.
BEGIN;
DO $$
DECLARE
    trial record;
BEGIN
    FOR trial IN SELECT statement, seed FROM fuzz.targets, unnest(seeds) seed LOOP
        EXECUTE trial.statement USING trial.seed;
    END LOOP;
END
$$;
ROLLBACK;

CREATE TABLE fuzz.seeds AS
SELECT name AS target, lo_from_bytea(0, seed) AS object, md5(seed) AS name
FROM fuzz.targets, unnest(seeds) seed;

CREATE FUNCTION fuzz.write_seeds(text, directory text) RETURNS SETOF integer
BEGIN ATOMIC
    SELECT lo_export(object, format('%s/seed-%s', directory, name)) FROM fuzz.seeds WHERE target = $1;
END;
