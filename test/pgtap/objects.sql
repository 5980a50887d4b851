-- Definitions between two schemas. test/t/test_objects.py has every kind, between servers.
SELECT plan(26);
SET client_min_messages = error;

CREATE FUNCTION pg_temp.failing(member text) RETURNS text[] LANGUAGE sql
RETURN ARRAY(SELECT split_part(scope, '/', 2) FROM incql.project(member)
             WHERE depth = 1 AND outcome <> 'passed' ORDER BY scope COLLATE "C");

-- The schemas are named as a trigger's rows are, and a table is named as its schema.
CREATE EXTENSION citext;
CREATE FUNCTION pg_temp.build(schema text) RETURNS void LANGUAGE plpgsql AS $build$ BEGIN EXECUTE replace($$
    CREATE SCHEMA @;
    CREATE TYPE @.mood AS ENUM ('low', 'high');
    CREATE TABLE @.old (id serial PRIMARY KEY, mood @.mood DEFAULT 'low', name citext, t int, note text DEFAULT 'old.t');
    CREATE TABLE @.t (id int REFERENCES @.old, t int CHECK (t > 0));
    CREATE FUNCTION @.f(@.mood) RETURNS int LANGUAGE sql IMMUTABLE RETURN 1;
    CREATE FUNCTION @.fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE INDEX by_f ON @.old (@.f(mood));
    CREATE TRIGGER g BEFORE UPDATE ON @.t FOR EACH ROW WHEN (old.t <> new.t) EXECUTE FUNCTION @.fire();
    CREATE VIEW @.v AS SELECT old.t, @.f(old.mood), extract(day FROM now() + old.t * interval '1 day')
        FROM @.old, @.t JOIN LATERAL (SELECT old.t AS u FROM @.t x) l ON true WHERE old.t IS DISTINCT FROM t.t;
    CREATE POLICY p ON @.t USING (EXISTS (SELECT FROM @.old WHERE old.t = t.t));
    CREATE RULE r AS ON DELETE TO @.t DO ALSO UPDATE @.old o SET t = old.t FROM @.t x WHERE o.id = x.id$$,
    '@', schema); END $build$;
SELECT pg_temp.build('old') AS a, pg_temp.build('new') AS b \gset

SELECT incql.verify_schema('old', 'new', 'data') \gset
SELECT is((SELECT members FROM incql.assertions WHERE name = 'data'), '{data.old,data.t,data:sequences}',
          'definitions are compared only on request');
SELECT is((incql.verify_schema('old', 'new', options => '{"objects": true}')).outcome::text, 'passed',
          'a copy in another schema passes');
SELECT is(pg_temp.failing('new:objects') || codes('new:objects'), '{properties_not_compared}', 'and says what that leaves out');

ALTER TABLE new.t DROP CONSTRAINT t_id_fkey, ADD FOREIGN KEY (id) REFERENCES old.old;
ALTER TABLE new.old ALTER id SET DEFAULT nextval('old.old_id_seq'), ALTER note SET DEFAULT 'new.t';
ALTER POLICY p ON new.t USING (EXISTS (SELECT FROM old.old WHERE old.t = t.t));
CREATE OR REPLACE VIEW new.v AS SELECT old.t, new.f(old.mood), extract(day FROM now() + old.t * interval '1 day')
    FROM new.old, old.t JOIN LATERAL (SELECT old.t AS u FROM new.t x) l ON true WHERE old.t IS DISTINCT FROM t.t;
SELECT incql.verify('new') \gset
SELECT is(pg_temp.failing('new:objects'), '{column=old.id,column=old.note,constraint=t.t_id_fkey,policy=t.p,view=v}',
          'what still points at the source differs, and a string is no name');
SELECT is((SELECT d.content FROM incql.observations o JOIN incql.restricted_details d ON d.id = o.restricted_id
           WHERE o.scope = 'new:objects/column=old.note'),
          $${"source": {"type": "text", "default": "'old.t'::text", "nullability": "NULL"},
             "target": {"type": "text", "default": "'new.t'::text", "nullability": "NULL"}}$$, 'an auditor sees both');
SELECT is_empty($$SELECT FROM incql.observations o WHERE o::text ~ '::text|REFERENCES|nextval'$$, 'and nobody else');

SELECT count(incql.waive('new:objects/' || scope, 'meant', 'T-1')) FROM unnest(pg_temp.failing('new:objects')) scope \gset
SELECT incql.verify('new:objects') \gset
SELECT ok(incql.passes('new:objects', '{verified,waived}'), 'each can be waived, for later runs too');
ALTER TABLE new.old ALTER note SET DEFAULT 'third';
SELECT incql.verify('new:objects') \gset
SELECT ok(NOT incql.passes('new:objects', '{verified,waived}'), 'until it differs in another way');
DROP SCHEMA new CASCADE;
SELECT pg_temp.build('new') \gset
SELECT incql.verify('new') \gset
SELECT ok(incql.passes('new'), 'and a mended copy needs no waiver');

DROP TABLE new.t CASCADE;
SELECT incql.verify('new') \gset
SELECT is(pg_temp.failing('new:objects'), '{table=t,view=v}', 'a missing table fails once, not for each of its parts');

-- Other names
CREATE SCHEMA a;
CREATE SCHEMA b;
CREATE TABLE a.items (id serial PRIMARY KEY, date date CHECK (date > date '2020-01-01'), x int, y int);
CREATE TABLE b.items (item_id serial CONSTRAINT pk PRIMARY KEY, day date CHECK (day > date '2020-01-01'), x int, y int, loaded date);
CREATE TABLE a.lines (item int REFERENCES a.items);
CREATE TABLE b.lines (item int REFERENCES b.items);
CREATE INDEX one ON a.items (x);
CREATE INDEX another ON b.items (x);
\set mapped '{"objects": true, "column_map": {"id": "item_id", "date": "day"}, "ignore_columns": ["loaded"]}'
SELECT is((incql.verify_schema('a', 'b', options => :'mapped')).outcome::text, 'passed',
          'column_map applies, and indexes, constraints and owned sequences pair by what they are');
SELECT is(codes('b:objects/index=items.one'), '{object_renamed}', 'which is said');
SELECT ok('ignored_columns_not_compared' = ANY (codes('b:objects')), 'as is a column that is ignored');
SELECT is((incql.verify('b:objects')).outcome::text, 'passed', 'also when the member is run by its name');
SELECT incql.verify_schema('a', 'b', 'swapped', :'mapped'::jsonb || '{"column_map": {"id": "item_id", "date": "day", "x": "y", "y": "x"}}') \gset
SELECT is(pg_temp.failing('swapped:objects'), '{index=items.another,index=items.one}', 'an index follows its column');

CREATE SCHEMA upper;
CREATE SCHEMA lower;
CREATE TABLE upper."T" ("ID" serial PRIMARY KEY, "V" text DEFAULT 'A');
CREATE TABLE lower.t (id serial PRIMARY KEY, v text DEFAULT 'a');
CREATE VIEW upper."W" AS SELECT "ID" FROM upper."T";
CREATE VIEW lower.w AS SELECT id FROM lower.t;
SELECT incql.verify_schema('upper', 'lower', options => '{"objects": true, "fold_names": true}') \gset
SELECT is(pg_temp.failing('lower:objects'), '{column=T.V}', 'fold_names folds names, and no strings');

-- Owners and grants
GRANT SELECT (x) ON a.items TO a_writer;
ALTER TABLE b.lines OWNER TO a_writer;
SELECT is((incql.verify('b')).outcome::text, 'passed', 'are not compared');
SELECT incql.verify_schema('a', 'b', options => :'mapped'::jsonb - 'objects' || '{"owners": true, "grants": true}') \gset
SELECT is(pg_temp.failing('b:objects'), '{"grants=table items","owner=table lines"}', 'unless that is asked for');

-- What cannot be compared
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE SCHEMA far;
CREATE SCHEMA near;
CREATE FOREIGN TABLE far.t (body oid) SERVER files OPTIONS (filename '/dev/null');
CREATE TABLE near.t (body oid);
SELECT is(jsonb_path_query_array((incql.verify_schema('far', 'near')).diagnostics,
                                 '$[*] ? (@.code == "large_objects_not_compared").relations'), '[["far.t"]]',
          'large objects behind a foreign table are named');
SELECT incql.verify_schema('far', 'near', options => '{"objects": true}') \gset
SELECT is(state('near:objects/table=t'), 'complete unsupported unknown:1/1', 'and its definition is not taken for the table''s');

CREATE SCHEMA one;
CREATE SCHEMA two;
CREATE TABLE one.t (x int); CREATE TABLE two.t (x int);
CREATE TABLE one.scratch (id serial);
CREATE MATERIALIZED VIEW one.m AS SELECT 1 WITH NO DATA;
CREATE MATERIALIZED VIEW two.m AS SELECT 1 WITH NO DATA;
SELECT is((incql.verify_schema('one', 'two', options => '{"objects": true, "exclude": ["one.scr*"]}')).outcome::text,
          'passed', 'neither what is excluded nor a view that is populated on neither side is a difference');
SELECT refuses($$SELECT incql.verify_schema('one', 'two', options => '{"large_objects": true}')$$, '22023',
               'schemas have no large objects to compare');

CREATE SCHEMA empty;
CREATE SCHEMA void;
SELECT refuses($$SELECT incql.verify_schema('empty', 'void', options => '{"objects": true}')$$, '22023', 'nothing is no pass');
SELECT refuses($$SELECT incql.verify_schema('a', 'b', options => '{"objects": "yes"}')$$, '22023', 'objects is a boolean');
SELECT refuses($$SELECT incql.verify_schema('a', 'b', options => '{"objects": false, "grants": true}')$$, '22023', 'that grants need');
SELECT refuses($$SELECT incql.verify('one', 'a.lines', 'b.lines', options => '{"objects": true}')$$, '22023', 'and no option of one table');

SELECT * FROM finish();
