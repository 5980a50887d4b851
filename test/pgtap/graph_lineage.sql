-- Lineage from query trees. Each expectation was worked out from the query's meaning.
SELECT plan(67);
SET client_min_messages = warning;

CREATE TABLE a (id int PRIMARY KEY, gone int, x int, y int, g text, list int[], doc xml);
ALTER TABLE a DROP COLUMN gone;
CREATE TABLE b (id int, z int, parent int);
CREATE TABLE t (id int PRIMARY KEY, p int, q int);
CREATE TABLE slots (id int UNIQUE, n int, size int, is_held boolean, note text,
                    CONSTRAINT taken EXCLUDE (n WITH =, (size / 2) WITH =) INCLUDE (note) WHERE (is_held));
CREATE INDEX ON slots (note);
CREATE FUNCTION rate(int) RETURNS int LANGUAGE sql STABLE AS 'SELECT max(z) FROM b';
CREATE SCHEMA s;

-- "source kind target" for each edge of an artifact, with ~ where it is not exact.
CREATE FUNCTION shown(artifact text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT regexp_replace(concat_ws(' ', source_name, replace(edge_kind, '_lineage', ''), target_name),
                          '\m(public|s)\.', '', 'g') || CASE WHEN coverage <> 'exact' THEN ' ~' ELSE '' END
    FROM incql.graph_edges
    WHERE source_artifact = artifact AND edge_kind <> 'writes'
      AND (edge_kind <> 'derives_from' OR target_kind = 'field')
$$;

CREATE TABLE disagreements (query text, column_name text);

CREATE FUNCTION view_has(query text, expected text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    DROP VIEW IF EXISTS s.v;
    EXECUTE 'CREATE VIEW s.v AS ' || query;
    PERFORM incql.capture_lineage('s');
    -- pg_depend lists no columns for a whole-row reference, which is the only conservative case here.
    WITH listed AS (
        SELECT format('public.%s.%s', refobjid::regclass, attname) COLLATE "C" AS name
        FROM pg_depend JOIN pg_rewrite r ON (classid, objid) = ('pg_rewrite'::regclass, r.oid)
        JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
        WHERE r.ev_class = 's.v'::regclass AND refobjid <> r.ev_class
    ), found AS (
        SELECT CASE edge_kind WHEN 'depends_on' THEN target_name ELSE source_name END AS name, coverage
        FROM incql.graph_edges WHERE source_artifact = 'view:s.v'
           AND 'field' = CASE edge_kind WHEN 'depends_on' THEN target_kind ELSE source_kind END
    )
    INSERT INTO disagreements
    SELECT query, name FROM ((TABLE listed EXCEPT SELECT name FROM found)
                             UNION (SELECT name FROM found WHERE coverage = 'exact' EXCEPT TABLE listed)) d;
    RETURN bag_eq($q$SELECT shown('view:s.v')$q$, regexp_split_to_array(expected, ',\s+'),
                  split_part(query, E'\n', 1));
END
$$;

CREATE FUNCTION statement_has(statement text, expected text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM incql.record_lineage(statement, 'job');
    RETURN bag_eq($q$SELECT shown('statement:job')$q$, regexp_split_to_array(expected, ',\s+'),
                  split_part(statement, E'\n', 1));
END
$$;

SELECT view_has(query, expected) FROM (VALUES
('SELECT x + y AS o, 1 AS one FROM a WHERE g > '''' ORDER BY id LIMIT 3',
 'a.x value v.o, a.y value v.o, a.g control v, a.id ordering v'),
('SELECT g, sum(x) FILTER (WHERE y > 0) AS o, count(*) AS n FROM a GROUP BY g HAVING max(id) > 1',
 'a.g value v.g, a.x value v.o, a.y conditional v.o, a derives_from v.n, a.g grouping v, a.id control v'),
('SELECT id, z FROM a FULL JOIN b USING (id)',
 'a.id value v.id, b.id value v.id, b.z value v.z, a.id join v, b.id join v'),
('SELECT j.z FROM (a NATURAL JOIN b) j', 'b.z value v.z, a.id join v, b.id join v'),
('SELECT sum(x) OVER (PARTITION BY g ORDER BY id) AS o, CASE WHEN y > 0 THEN x END AS c,
         CASE g WHEN ''k'' THEN 1 ELSE y END AS d FROM a',
 'a.x value v.o, a.g window v.o, a.id window v.o, a.y conditional v.c, a.x value v.c,
  a.g conditional v.d, a.y value v.d'),
('SELECT o FROM (SELECT x AS o, y AS unused, id FROM a WHERE g = '''') i WHERE id > 0',
 'a.x value v.o, a.g control v, a.id control v, v depends_on a.y'),
('SELECT (SELECT max(z) FROM b WHERE b.id = a.id) AS o FROM a WHERE x IN (SELECT parent FROM b)',
 'b.z value v.o, b.id control v, a.id control v, a.x control v, b.parent control v'),
('SELECT EXISTS (SELECT z FROM b WHERE b.id = a.id) AS o FROM a',
 'b derives_from v.o, b.id control v, a.id control v, v depends_on b.z'),
('SELECT o, e FROM a, LATERAL (SELECT z + x AS o FROM b) l, unnest(list) e',
 'b.z value v.o, a.x value v.o, a.list value v.e, a.list join v'),
('WITH one AS (SELECT x FROM a), two AS (SELECT x AS o FROM one), idle AS (SELECT z FROM b)
  SELECT (SELECT o FROM two) AS o', 'a.x value v.o, v depends_on b.z, v depends_on b'),
('WITH RECURSIVE r (m, n, o) AS (SELECT id, x, y FROM a UNION ALL SELECT n, o, z FROM r, b) SELECT m FROM r',
 'a.id value v.m, a.x value v.m, a.y value v.m, b.z value v.m'),
('WITH RECURSIVE r (m) AS (SELECT x FROM a UNION ALL SELECT m FROM r) CYCLE m SET o USING trail
  SELECT o FROM r', 'a.x value v.o ~'),
('SELECT x AS o FROM a UNION SELECT z FROM b ORDER BY 1',
 'a.x value v.o, b.z value v.o, a.x grouping v, b.z grouping v, a.x ordering v, b.z ordering v'),
('SELECT x AS o FROM a EXCEPT ALL SELECT z FROM b', 'a.x value v.o, a.x control v, b.z control v'),
('SELECT grouping(x) AS o, string_agg(g, '''' ORDER BY id) AS l FROM a GROUP BY GROUPING SETS ((x), (y), ())',
 'a.x conditional v.o, a.g value v.l, a.id ordering v, a.x grouping v, a.y grouping v'),
('SELECT DISTINCT ON (g) x FROM a', 'a.x value v.x, a.g grouping v'),
('SELECT to_jsonb(b) AS o FROM b', 'b.id value v.o ~, b.z value v.o ~, b.parent value v.o ~'),
('SELECT to_jsonb(i) AS o FROM (SELECT x FROM a) i', 'a.x value v.o ~'),
('SELECT rate(x) AS o FROM a', 'a.x value v.o ~, function:rate(integer) unknown v.o ~'),
('SELECT m FROM a, LATERAL (VALUES (x, id), (y, 0)) w (m, n)', 'a.x value v.m, a.y value v.m, v depends_on a.id'),
('SELECT o FROM a, xmltable(''/r'' PASSING doc COLUMNS o int)', 'a.doc value v.o, a.doc join v'),
('SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY x) AS o FROM a TABLESAMPLE system (5)', 'a.x value v.o')
) cases (query, expected);
SELECT is_empty('TABLE disagreements', 'the source columns agree with pg_depend');

SELECT statement_has(statement, expected) FROM (VALUES
('INSERT INTO t (q, id) SELECT x, id FROM a WHERE y > $1', 'a.x value t.q, a.id value t.id, a.y control t'),
('INSERT INTO a (y) SELECT z FROM b', 'b.z value a.y'),
('INSERT INTO t SELECT id, x, y FROM a ON CONFLICT (id) DO UPDATE SET p = excluded.q WHERE t.q > 0',
 'a.id value t.id, a.x value t.p, a.y value t.q, a.y value t.p, t.id join t, t.q control t'),
('INSERT INTO t SELECT id FROM a ON CONFLICT ON CONSTRAINT t_pkey DO NOTHING', 'a.id value t.id, t.id join t'),
('INSERT INTO slots (n) SELECT x FROM a ON CONFLICT ON CONSTRAINT taken DO NOTHING',
 'a.x value slots.n, slots.n join slots, slots.size join slots, slots.is_held control slots'),
('INSERT INTO slots (n) SELECT x FROM a ON CONFLICT DO NOTHING',
 'a.x value slots.n, slots.id join slots, slots.n join slots, slots.size join slots, slots.is_held control slots'),
('UPDATE t SET p = p + x FROM a WHERE a.id = t.id',
 't.p value t.p, a.x value t.p, a.id control t, t.id control t'),
('UPDATE t SET (q, p) = (SELECT x, y FROM a WHERE g = '''')', 'a.x value t.q, a.y value t.p, a.g control t'),
('MERGE INTO t USING a ON a.id = t.id WHEN MATCHED AND g = '''' THEN UPDATE SET p = x
  WHEN NOT MATCHED THEN INSERT (id, q) VALUES (a.id, y)',
 'a.id join t, t.id join t, a.g control t, a.x value t.p, a.id value t.id, a.y value t.q'),
('CREATE TABLE fresh (m) AS SELECT x, y AS n FROM a ORDER BY g',
 'a.x value fresh.m, a.y value fresh.n, a.g ordering fresh'),
('WITH moved AS (DELETE FROM b WHERE parent = 0 RETURNING z) INSERT INTO t (p) SELECT z FROM moved',
 'b.parent control b, b.z value t.p, b.parent control t'),
('SELECT x FROM a WHERE y = 1',
 'a.x value result:job, a.y control result:job, statement:job produces result:job')
) cases (statement, expected);
SELECT hasnt_table('fresh', 'nothing is run');
SELECT refuses($$SELECT incql.record_lineage('VACUUM')$$, '0A000', 'a utility command is refused');
SELECT refuses($$SELECT incql.record_lineage('SELECT 1; SELECT 2')$$, '0A000', 'and two statements');
SELECT throws_ok($$SELECT incql.record_lineage('SELECT nope FROM a')$$, '42703');
SELECT is(incql.record_lineage('INSERT INTO t SELECT id FROM a WHERE g = ''monday'''),
          incql.record_lineage('INSERT INTO t SELECT id FROM a WHERE g = ''tuesday'''),
          'statements that differ in a literal are one artifact');
SELECT is_empty('TABLE incql.restricted_details', 'no SQL is kept');
SELECT incql.record_lineage('SELECT ''hunter2'' FROM a', 'kept', keep_sql => true) \gset
SELECT is((SELECT content ->> 'sql' FROM incql.restricted_details), 'SELECT ''hunter2'' FROM a',
          'unless asked for, and then for auditors');

-- Changes and drops.
DROP VIEW s.v;
CREATE VIEW inner_view AS SELECT x FROM a;
CREATE MATERIALIZED VIEW s."Outer.view" ("O") AS SELECT x FROM inner_view WITH NO DATA;
SELECT results_eq($$SELECT relation, status FROM incql.capture_lineage('s')$$,
                  $$VALUES ('public.inner_view', 'recorded'), ('s."Outer.view"', 'recorded'), ('s.v', 'dropped')$$,
                  'views beneath are captured wherever they are, and a dropped one ends');
SELECT clock_timestamp() AS before \gset
CREATE OR REPLACE VIEW inner_view AS SELECT y AS x FROM a;
SET quote_all_identifiers = on;
SELECT results_eq($$SELECT status FROM incql.capture_lineage('s')$$, '{recorded,unchanged}'::text[],
                  'only what changed is recorded again');
RESET quote_all_identifiers;
CREATE FUNCTION origin(as_of timestamptz) RETURNS text LANGUAGE sql AS $$
    SELECT source_name FROM incql.where_does_field_come_from('s."Outer.view"."O"', 2, as_of => as_of)
    WHERE depth = 2 AND edge_kind = 'value_lineage'
$$;
SELECT is(ARRAY[origin(:'before'), origin(NULL)], '{public.a.x,public.a.y}', 'the old edges stay history');
DROP SCHEMA s CASCADE;
SELECT results_eq($$SELECT status FROM incql.capture_lineage('s')$$, '{dropped}'::text[],
                  'a dropped schema ends its views');
SELECT refuses($$SELECT incql.capture_lineage('s')$$, '3F000', 'and is then unknown');

CREATE SCHEMA s;
SELECT view_has('SELECT row_number() OVER () AS n, sum(1) OVER () AS m FROM a',
                'a derives_from v.n, a derives_from v.m');
SELECT view_has('SELECT id FROM (SELECT id, unnest(list) FROM a) spread', 'a.id value v.id, a.list join v');
SELECT view_has('SELECT ts_rewrite(g::tsquery, ''TABLE aliases'') AS r FROM a',
                'a.g value v.r ~, function:pg_catalog.ts_rewrite(pg_catalog.tsquery,pg_catalog.text) unknown v.r ~');

CREATE TABLE priced (net int, gross int GENERATED ALWAYS AS (net * 2) STORED);
SELECT statement_has('INSERT INTO priced SELECT x FROM a', 'a.x value priced.net, a.x value priced.gross ~');

-- Rights.
CREATE SCHEMA closed;
GRANT SELECT (x) ON a TO a_writer;
SET ROLE a_writer;
SELECT refuses($$SELECT incql.capture_lineage('closed')$$, '42501', 'capturing needs the schema');
SELECT is((SELECT status FROM incql.capture_lineage('public') WHERE relation = 'public.inner_view'),
          'skipped', 'and the view');
SELECT lives_ok($$SELECT incql.record_lineage('SELECT x FROM a')$$, 'a statement needs its own rights');
SELECT refuses($$SELECT incql.record_lineage('SELECT y FROM a')$$, '42501', 'to read each column');
SELECT refuses($$SELECT incql.record_lineage('INSERT INTO t SELECT x FROM a')$$, '42501', 'and to write');
SELECT refuses($$SELECT incql.record_lineage('SELECT x FROM a', 'job')$$, '42501', 'a name is its author''s');
RESET ROLE;

SELECT is((SELECT count(*) FROM incql.capture_lineage(name)
           WHERE status IN ('recorded', 'unchanged') AND starts_with(relation, name || '.')),
          (SELECT count(*) FROM pg_views WHERE schemaname = name), 'every view of ' || name || ' is captured')
FROM unnest('{pg_catalog,information_schema,incql,incql_internal}'::text[]) name;
SELECT isnt_empty($$SELECT 1 FROM incql.where_does_field_come_from('information_schema.columns.column_name')
                    WHERE source_name = 'pg_catalog.pg_attribute.attname' AND edge_kind = 'value_lineage'$$,
                  'with the lineage that one expects');

CREATE SCHEMA "B I" CREATE VIEW v AS SELECT 1 AS x;
CREATE SCHEMA "Twin" CREATE VIEW v AS SELECT 1 AS x;
CREATE SCHEMA twin CREATE VIEW v AS SELECT 1 AS x;
SELECT is((SELECT relation FROM incql.capture_lineage(given)), expected, 'a schema named as ' || given)
FROM (VALUES ('B I', '"B I".v'), ('"B I"', '"B I".v'), ('Twin', '"Twin".v'), ('TWIN', 'twin.v')) AS names (given, expected);
DROP SCHEMA "B I" CASCADE;
SELECT is(status, 'dropped', 'also once it is gone') FROM incql.capture_lineage('"B I"');
SELECT finish();
