-- What a release's dump holds besides test/populate: things that later versions must compute alike.
CREATE TYPE pair AS (a integer, b text);
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE many_types AS
SELECT n AS id, n::smallint AS small, n * 3000000000 AS big, n / 8.0 AS exact, (n / 7.0)::real AS single,
       (n / 7.0)::float8 AS double, 'NaN'::numeric AS not_a_number, n % 2 = 0 AS even, nullif(n, 2) AS gap,
       'Straße 😀 ' || n AS words, n::text::char(4) AS padded, int4send(n) AS bytes, md5(n::text)::uuid AS uuid,
       date '1999-12-30' + n AS day, time '00:00' + n * interval '1.5 s' AS time, timetz '10:00+02' AS zoned,
       timestamp '1999-12-31' + n * interval '9 h' AS local, to_timestamp(n * 1e7) AS instant,
       n * interval '1 month 2 days 3.5 s' AS span, jsonb_build_object('b', n, 'a', ARRAY[1.50, 2]) AS document,
       ARRAY[[n, NULL], [2, 3]] AS matrix, ROW(n, 'x')::pair AS pair, 'calm'::mood AS mood,
       int4range(0, n) AS range, inet '10.0.0.0' + n AS address, n::bit(12) AS bits
FROM generate_series(1, 3) n;
CREATE TABLE many_types_copy AS SELECT * FROM many_types WHERE id <> 2;

-- These waivers outlive a later check only if it gives the same fingerprints.
SELECT incql.verify('typed', 'many_types', 'many_types_copy', '{id}', '{day}');
SELECT incql.waive('typed/day=2000-01-01', 'left out on purpose', 'TICKET-2');
SELECT incql.check_constraint('many_types', 'non_null', '{gap}');
SELECT incql.waive('non_null:public.many_types(gap)', 'unknown at the source', 'TICKET-3');

CREATE VIEW even_days AS SELECT day, sum(exact) AS total FROM many_types WHERE even GROUP BY day;
SELECT incql.capture_lineage('public');

-- What a user would keep outside the extension.
CREATE TABLE handed_out (name text PRIMARY KEY, document text NOT NULL);
INSERT INTO handed_out VALUES ('public key', incql.public_key());
INSERT INTO handed_out VALUES ('digest', (SELECT incql.digest_agg(t) FROM many_types t));
SELECT incql.trust_key(incql.public_key(), 'this store');
INSERT INTO handed_out VALUES ('proof', incql.prove_range(incql.commit_relation('many_types', '{id}')));
INSERT INTO handed_out VALUES ('attestation', incql.attest('typed'));
INSERT INTO handed_out VALUES ('bundle', incql.export('bundle', 'compared'));
INSERT INTO handed_out VALUES ('checkpoint', incql.seal());
