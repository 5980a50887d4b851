-- What the catalogs say is attested at best.
SELECT plan(23);

CREATE FUNCTION said(relation regclass, wanted text) RETURNS text[] LANGUAGE sql
RETURN ARRAY(SELECT concat_ws(' ', columns, outcome, assurance,
                              (SELECT string_agg(d ->> 'code', ' ') FROM jsonb_array_elements(diagnostics) d))
             FROM incql.inspect_constraints(relation) WHERE kind = wanted ORDER BY columns);

CREATE TABLE t (id int PRIMARY KEY, a int UNIQUE, b int UNIQUE NULLS NOT DISTINCT,
                c int NOT NULL UNIQUE DEFERRABLE, d int NOT NULL, e int NOT NULL, f text);
CREATE UNIQUE INDEX ON t (d) WHERE d > 0;
CREATE UNIQUE INDEX ON t (lower(f));
INSERT INTO t VALUES (1, 1, 1, 1, 1, 1), (2, 2, 2, 2, 2, 1);
CREATE TABLE parted (e int NOT NULL) PARTITION BY LIST (e);
CREATE TABLE parted_1 PARTITION OF parted DEFAULT;
CREATE UNIQUE INDEX ON ONLY parted (e);

SELECT is(said('t', 'unique_key'), ARRAY[
    '{a} passed attested nulls_distinct', '{b} passed attested nulls_not_distinct',
    '{c} passed attested deferrable', '{d} undetermined unknown index_partial', '{id} passed attested'],
    'unique indexes');
SELECT is(said('parted', 'unique_key'), '{"{e} undetermined unknown index_invalid"}', 'an invalid index');
SELECT is(said('t', 'primary_key_shape'), '{"{id} passed attested"}', 'the primary key');
SELECT is(cardinality(said('t', 'non_null')), 4, 'NOT NULL');
SELECT is_empty($$SELECT FROM incql.inspect_constraints('t') WHERE source <> 'catalog'$$, 'the source');
SELECT is(count(*), 11::bigint, 'inspecting again records nothing') FROM incql.observations o
JOIN incql.constraints c USING (assertion_id) WHERE c.subject = 'public.t' OR c.kind = 'unique_key';
SELECT ok(NOT incql.passes('unique_key:public.t(id)'), 'the catalog opens no gate');

CREATE TABLE child (x int REFERENCES t, y int, z int CHECK (z BETWEEN -1 AND 10),
                    s varchar CHECK (s IN ('a', 'it''s, 1')), m numeric CHECK (m > 0),
                    o int CHECK (o > 0 OR o < -5), p int CHECK (p IN (1, 2)));
ALTER TABLE child ADD FOREIGN KEY (y) REFERENCES t NOT VALID;
SELECT is(said('child', 'foreign_key_relationship'),
          '{"{x} passed attested","{y} undetermined unknown not_valid"}', 'foreign keys');
SELECT results_eq($$SELECT columns[1], params FROM incql.inspect_constraints('child')
                    WHERE kind IN ('range_bound', 'accepted_values') ORDER BY 1$$,
                  $$VALUES ('m', '{"exclusive_min": 0}'::jsonb), ('p', '{"values": [1, 2]}'),
                           ('s', '{"values": ["a", "it''s, 1"]}'), ('z', '{"min": -1, "max": 10}')$$,
                  'simple CHECK constraints, and no others');
SELECT is(count(*), 6::bigint, 'what the catalog says can be checked')
FROM incql.check_constraints('child') WHERE assurance = 'verified' AND outcome = 'passed';
ALTER TABLE child DISABLE TRIGGER ALL;
SELECT is((said('child', 'foreign_key_relationship'))[1], '{x} undetermined unknown not_enforced',
          'disabled triggers');

CREATE TABLE heir () INHERITS (t);
SELECT is(said('t', 'primary_key_shape'), '{"{id} undetermined unknown inheritance_children"}', 'inheritance');
SELECT is(state('unique_key:public.t(id)'), 'complete undetermined unknown:1/1', 'replaces the earlier word');
DROP TABLE heir;
ALTER TABLE t DROP CONSTRAINT t_b_key;
SELECT is(cardinality(said('t', 'unique_key')), 4, 'a dropped constraint is not listed');
SELECT is(state('unique_key:public.t(b)'), 'complete undetermined unknown:1/1', 'and is no longer attested');

CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
CREATE FOREIGN TABLE far (id int NOT NULL) SERVER nowhere;
SELECT is(said('far', 'non_null'), '{"{id} undetermined unknown foreign_table"}', 'a foreign table');

SELECT EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu') AS has_icu \gset
\if :has_icu
CREATE EXTENSION citext;
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TABLE names (a citext UNIQUE, b text COLLATE caseless UNIQUE, c interval UNIQUE, d varchar UNIQUE);
CREATE TABLE named (a citext REFERENCES names (a), b text COLLATE caseless REFERENCES names (b),
                    c interval REFERENCES names (c), d varchar REFERENCES names (d));
INSERT INTO names VALUES ('x', 'x', '1 day', 'x');
INSERT INTO named VALUES ('X', 'X', '24 hours', 'x');
SELECT is(said('named', 'foreign_key_relationship'), ARRAY[
    '{a} undetermined unknown other_equality', '{b} undetermined unknown other_equality',
    '{c} undetermined unknown other_equality', '{d} passed attested'],
    'a foreign key under a looser equality does not attest the exact one');
SELECT is(array_agg(violations ORDER BY columns), '{1,1,1,0}', 'which its rows may break')
FROM incql.check_constraints('named');
\else
SELECT skip('this server has no ICU', 2);
\endif

CREATE TABLE split (x int REFERENCES t) PARTITION BY LIST (x);
CREATE TABLE split_1 PARTITION OF split DEFAULT;
SELECT is(said('split', 'foreign_key_relationship'), '{"{x} passed attested"}', 'a partitioned foreign key');
CREATE TABLE heir () INHERITS (t);
SELECT is(said('split', 'foreign_key_relationship'), '{"{x} undetermined unknown inheritance_children"}',
          'the referenced table''s children may repeat a parent');
DROP TABLE heir;
ALTER TABLE split_1 DISABLE TRIGGER ALL;
SELECT is(said('split', 'foreign_key_relationship'), '{"{x} undetermined unknown not_enforced"}',
          'triggers disabled on a partition');

CREATE TABLE late (id int PRIMARY KEY);
SELECT incql.check_constraint('late', 'unique_key', '{id}');
SELECT is(said('late', 'unique_key'), '{"{id} passed attested"}', 'the catalog never says verified');
SELECT ok(incql.passes('unique_key:public.late(id)'), 'and inspecting does not undo a check');

SELECT * FROM finish();
