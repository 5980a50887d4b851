-- The reducer reads observations by position, so each way of storing a value must come out right.
SELECT plan(5);

CREATE FUNCTION noise(length integer, seed text) RETURNS text LANGUAGE sql
RETURN left((SELECT string_agg(md5(seed || n), '') FROM generate_series(0, length / 32) n), length);

-- Short and long headers, compressed and out of line, and every padding between them.
CREATE TABLE cases AS
SELECT 't/' || CASE WHEN n % 2 = 0 THEN repeat('x', length) ELSE noise(length, 'scope') END || n AS scope,
       repeat('s', 1 + n * 37 % 200) AS snapshot,
       jsonb_build_array(jsonb_build_object(
           'code', 'c', 'message', CASE WHEN n % 4 < 2 THEN repeat('m', size) ELSE noise(size, 'm') END))
           AS diagnostics,
       CASE WHEN n % 3 = 0 THEN n END AS stream_position, n AS covered
FROM (SELECT length, size, row_number() OVER ()::integer AS n
      FROM unnest('{1,2,3,4,120,124,125,1900,1901}'::integer[]) length,
           unnest('{1,2,200,3000,40000}'::integer[]) size) shapes;

SELECT new_run('t') AS run \gset
SELECT count(incql.observe(:run, scope, 'complete', 'failed', 'verified', covered => covered, total => covered,
                           source_snapshot => snapshot, stream_position => stream_position,
                           fingerprint => nullif(repeat('f', covered % 5), ''), diagnostics => diagnostics))
FROM cases \gset

SELECT ok(bool_or(pg_column_compression(diagnostics) IS NOT NULL)
          AND bool_or(pg_column_compression(scope) IS NOT NULL)
          AND (SELECT pg_relation_size(reltoastrelid) > 0 FROM pg_class
               WHERE oid = 'incql.observations'::regclass),
          'some values are compressed, and some out of line')
FROM incql.observations;
SELECT bag_eq($$SELECT scope::text COLLATE "default", context ->> 'source_snapshot', diagnostics::jsonb,
                       (context ->> 'stream_position')::integer, covered::integer
                FROM incql.project('t') WHERE is_leaf$$,
              'TABLE cases', 'each value is projected as it was given');

SELECT count(incql.waive(scope, noise(3000, 'reason'), 'TICKET-1', expires_at => '2999-01-01')) FROM cases \gset
SELECT is(waived_leaves, 45::bigint, 'each waiver names its failure') FROM incql.project('t') WHERE scope = 't';
SELECT is(waived_leaves, 0::bigint, 'and expires') FROM incql.project('t', '2999-01-02') WHERE scope = 't';

ALTER TABLE incql.observations RENAME covered TO covered_rows;
SELECT throws_ok($$SELECT incql.project('t')$$, 'XX001',
                 'column "covered" of incql.observations has been altered', 'an altered table is refused');

SELECT * FROM finish();
