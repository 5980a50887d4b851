-- The label types, with the schema incql off the search_path as a BI tool has it.
SELECT plan(78);

CREATE TABLE words (type, words) AS VALUES
    ('lifecycle', '{blocked,complete,pending,running,superseded}'::text[]),
    ('outcome', '{errored,failed,mixed,passed,skipped,undetermined,unsupported}'),
    ('assurance', '{attested,proven,sampled,unknown,verified,waived}'),
    ('finality', '{final,provisional,revoked}'),
    ('capture_basis', '{connector_attested,external_artifact,internally_computed,'
                      'trusted_execution_environment,trusted_party,unknown,user_declared}');

SELECT results_eq(
    format($$SELECT l::text FROM (SELECT DISTINCT spelled::incql.%s AS l
                                  FROM unnest(%L::text[]) w,
                                       unnest(ARRAY[w, upper(w), E' \t' || initcap(w) || E'\n']) spelled
                                  ORDER BY 1) sorted$$, type, words),
    format('SELECT unnest(%L::text[])', words),
    type || ' ignores case and spaces, and sorts alphabetically') FROM words;
SELECT refuses(format('SELECT %L::incql.%s', w, type), '22P02', format('%s refuses %L', type, w))
FROM words, unnest(ARRAY['', ' ', 'fin al', words[1] || 'x', left(words[1], -1),
                         CASE type WHEN 'outcome' THEN 'verified' ELSE 'passed' END]) w;

SELECT throws_ok(format($$SELECT a %s b FROM (VALUES (%2$L::incql.%3$s, %2$L::incql.%3$s)) v (a, b)$$,
                        operator, words[1], type), '42883', NULL, type || ' has no ' || operator)
FROM words, unnest('{<,<=,>,>=}'::text[]) operator;
SELECT throws_ok('SELECT ' || expression || ' FROM incql.observations', '42883', NULL, expression)
FROM unnest(ARRAY[$$assurance >= 'sampled'$$, $$assurance >= 'sampled'::varchar$$, 'max(assurance)',
                  $$assurance BETWEEN 'attested' AND 'verified'$$, 'min(assurance)',
                  'assurance = outcome']) expression;

CREATE TABLE labelled AS
SELECT n, words[1 + n % 6]::incql.assurance AS assurance
FROM words, generate_series(1, 600) n WHERE type = 'assurance';
PREPARE by_varchar(varchar) AS SELECT count(*) FROM labelled WHERE assurance = $1;
PREPARE by_text(text) AS SELECT count(*) FROM labelled WHERE $1 <> assurance;
PREPARE by_list(varchar, varchar) AS SELECT count(*) FROM labelled WHERE assurance IN ($1, $2);
PREPARE by_array(varchar[]) AS SELECT count(*) FROM labelled WHERE assurance = ANY ($1);
SELECT results_eq($$EXECUTE by_varchar('Verified')$$, 'VALUES (100::bigint)', 'a varchar parameter');
SELECT results_eq($$EXECUTE by_text('verified')$$, 'VALUES (500::bigint)', 'a text parameter');
SELECT results_eq($$EXECUTE by_list('proven', 'waived')$$, 'VALUES (200::bigint)', 'a list of them');
SELECT results_eq($$EXECUTE by_array('{proven,waived}')$$, 'VALUES (200::bigint)', 'an array of them');
SELECT is((SELECT 'is ' || assurance::varchar FROM labelled WHERE n = 1), 'is proven', 'as text');
SELECT is((SELECT to_jsonb(l) FROM labelled l WHERE n = 1), '{"n": 1, "assurance": "proven"}', 'as JSON');

CREATE FUNCTION plan_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT yaml) ' || query INTO plan;
    RETURN plan;
END
$$;
SET enable_seqscan = off;
CREATE INDEX by_hash ON labelled USING hash (assurance);
SELECT matches(plan_of($$EXECUTE by_varchar('waived')$$), 'by_hash', 'a hash index serves');
SELECT results_eq($$EXECUTE by_varchar('waived')$$, 'VALUES (100::bigint)', 'and finds the rows');
DROP INDEX by_hash;
CREATE INDEX by_tree ON labelled (assurance);
SELECT matches(plan_of($$EXECUTE by_array('{waived}')$$), 'Index Cond', 'so does a btree');
SELECT results_eq($$EXECUTE by_array('{waived,attested}')$$, 'VALUES (200::bigint)', 'with the same rows');
RESET enable_seqscan;
ANALYZE labelled;
SET enable_nestloop = off;
SET enable_hashjoin = off;
SELECT is(count(*), 60000::bigint, 'a merge join') FROM labelled a JOIN labelled b USING (assurance);
RESET enable_hashjoin;
SET enable_mergejoin = off;
SELECT is(count(*), 60000::bigint, 'a hash join') FROM labelled a JOIN labelled b USING (assurance);

\getenv scratch INCQL_SCRATCH
\set file :scratch/labels.copy
CREATE TABLE received (LIKE labelled);
CREATE TABLE as_text (n integer, assurance text);
CREATE TABLE as_outcome (n integer, outcome incql.outcome);
COPY labelled TO :'file' (FORMAT binary) \g /dev/null
COPY received FROM :'file' (FORMAT binary) \g /dev/null
COPY as_text FROM :'file' (FORMAT binary) \g /dev/null
SELECT bag_eq('TABLE received', 'TABLE labelled', 'binary COPY brings labels back');
SELECT bag_eq('TABLE as_text', 'SELECT n, assurance::text FROM labelled', 'on the wire they are words');
SELECT throws_ok(format('COPY as_outcome FROM %L (FORMAT binary)', :'file'), '22P02', NULL,
                 'binary input is checked');
CREATE TABLE rarer (lifecycle incql.lifecycle, finality incql.finality, basis incql.capture_basis);
INSERT INTO rarer VALUES ('superseded', 'revoked', 'user_declared');
COPY rarer TO :'file' (FORMAT binary) \g /dev/null
COPY rarer FROM :'file' (FORMAT binary) \g /dev/null
SELECT is(array_agg(r::text), array_fill('(superseded,revoked,user_declared)'::text, '{2}'),
          'the other labels come back too')
FROM rarer r;

SET ROLE a_stranger;
SELECT ok('failed'::incql.outcome = 'FAILED', 'the types need no role');

SELECT * FROM finish();
