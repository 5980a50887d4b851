-- What src/objects/canonical.c takes for the same definition, and what it must keep apart.
SELECT plan(44);

SELECT is(incql_internal.canonical_sql(source, 'a', 'b') = incql_internal.canonical_sql(target, 'b', 'b'), is_same,
          source || CASE WHEN is_same THEN ' is ' ELSE ' is not ' END || target)
FROM (VALUES
    (true, 'SELECT t.x FROM a.t WHERE (t.y > 0)', 'SELECT x FROM b.t WHERE (y > 0)'),
    (false, 'SELECT t.x FROM a.t, a.u', 'SELECT u.x FROM b.t, b.u'),
    (false, 'SELECT t.x FROM (a.t JOIN a.u ON (true))', 'SELECT u.x FROM (b.t JOIN b.u ON (true))'),
    (false, 'SELECT ( SELECT t.x FROM a.u) AS y FROM a.t', 'SELECT ( SELECT u.x FROM b.u) AS y FROM b.t'),
    (false, 'SELECT t.x FROM a.t', 'SELECT x FROM a.t'),
    (true, 'SELECT a.x FROM a.a, a.t', 'SELECT a.x FROM b.a, b.t'),
    (false, 'SELECT 1 FROM a.t, a.u', 'SELECT 1 FROM b.t, a.u'),
    (false, 'SELECT 1 FROM (a.t JOIN a.u USING (x))', 'SELECT 1 FROM (a.t JOIN b.u USING (x))'),
    (false, 'SELECT a.f(t.x) FROM a.t', 'SELECT a.f(t.x) FROM b.t'),
    (false, 'SELECT (t.x)::a.d AS x FROM a.t', 'SELECT (t.x)::a.d AS x FROM b.t'),
    (false, 'SELECT (1 OPERATOR(a.+) 1)', 'SELECT (1 OPERATOR(a.+) 1)'),
    (true, 'nextval(''a."S"''::regclass)', 'nextval(''b."S"''::regclass)'),
    (false, '''a.s''::text', '''b.s''::text'),

    (true, 'SELECT 1 AS x UNION SELECT 2', 'SELECT 1 AS x UNION SELECT 2 AS x'),
    (false, 'SELECT 1 AS x UNION SELECT 2', 'SELECT 1 AS y UNION SELECT 2'),
    (false, '( SELECT 1 AS x) UNION SELECT 2', '( SELECT 1 AS y) UNION SELECT 2'),
    (true, '(EXISTS ( SELECT 1))', '(EXISTS ( SELECT 1 AS one))'),
    (false, 'SELECT s.x FROM ( SELECT 1 AS x, 2 AS y) s', 'SELECT s.x FROM ( SELECT 1 AS y, 2 AS x) s'),
    (false, 'WITH s AS ( SELECT 1 AS x, 2 AS y) SELECT s.x FROM s', 'WITH s AS ( SELECT 1 AS y, 2 AS x) SELECT s.x FROM s'),
    (false, 'DELETE FROM a.t USING ( SELECT 1 AS x, 2 AS y) s', 'DELETE FROM b.t USING ( SELECT 1 AS y, 2 AS x) s'),
    (true, 'UPDATE a.t AS u SET x = 1', 'UPDATE b.t u SET x = 1'),

    (true, '((x AND y) AND z)', '(x AND y AND z)'),
    (false, '((x OR y) AND z)', '(x OR (y AND z))'),
    (false, '((NOT x) AND y)', '(NOT (x AND y))'),
    (false, '((x - y) - z)', '(x - (y - z))'),
    (true, '(x = ANY ((ARRAY[y, z])::text[]))', '(x = ANY (ARRAY[(y)::text, (z)::text]))'),
    (false, '(ARRAY[y, z])::text[]', 'ARRAY[y, z]'),
    (false, '(ARRAY[y])::character(1)[]', '(ARRAY[y])::character(2)[]'),

    (true, 'timezone(z, x)', '(x AT TIME ZONE z)'),
    (false, 'timezone(x, z)', '(x AT TIME ZONE z)'),
    (true, 'rtrim(x, y)', 'TRIM(TRAILING y FROM x)'),
    (false, 'btrim(x)', 'TRIM(LEADING FROM x)'),
    (true, '"position"(x, y)', 'POSITION((y) IN (x))'),
    (true, '"substring"(x, 1, 2)', 'SUBSTRING(x FROM 1 FOR 2)'),
    (true, 'CREATE INDEX i ON a.t USING btree (timezone(z, x))', 'CREATE INDEX j ON b.t USING btree (((x AT TIME ZONE z)))'),
    (true, 'x integer, OUT y a.d', 'IN x integer, OUT y b.d'),
    (false, 'x integer', 'INOUT x integer'),

    (true, 'json', '"json"'),
    (false, 'true', '"true"'),
    (false, '"USER"', 'USER'),
    (false, '"X"', 'x'),
    (false, '''x  y''', '''x y'''),
    (false, '''x'' ''y''', '''x'''' ''''y'''),
    (false, 'f((''x', 'f((''y')
) AS cases (is_same, source, target);

SELECT * FROM finish();
