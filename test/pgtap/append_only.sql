-- No table of records can be rewritten, even by a superuser.

-- Found by their columns, so that one which was never guarded fails here.
CREATE VIEW records AS
SELECT c.oid::regclass AS name FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relnamespace IN ('incql'::regnamespace, 'incql_internal'::regnamespace)
  AND c.relkind IN ('r', 'p') AND a.attname = 'recorded_by';
SELECT plan(4 + 2 * 7 * count(*)::integer) FROM records;
SELECT set_has('TABLE records', $$VALUES ('incql.observations'::regclass), ('incql.runs')$$, 'there are some');
SELECT set_has($$SELECT unnest(extconfig) FROM pg_extension$$, 'SELECT name::oid FROM records', 'all are dumped');

CREATE VIEW rewrites AS
SELECT format(statement, name) AS statement FROM records, unnest(ARRAY[
    'UPDATE %s SET recorded_by = ''x''',
    'DELETE FROM %s',
    'TRUNCATE %s CASCADE',
    'WITH gone AS (DELETE FROM %s RETURNING 1) TABLE gone',
    'MERGE INTO %1$s t USING %1$s s ON s.id = t.id WHEN MATCHED THEN UPDATE SET recorded_by = ''x''',
    'MERGE INTO %1$s t USING %1$s s ON s.id = t.id WHEN MATCHED THEN DELETE',
    'INSERT INTO %1$s OVERRIDING SYSTEM VALUE TABLE %1$s ON CONFLICT (id) DO UPDATE SET recorded_by = ''x'''
]) statement;

SELECT verdict(new_run('t'), 't', 'failed') \gset
SELECT refuses(statement, 'IQ001', statement) FROM rewrites;
SET session_replication_role = replica;
SELECT refuses(statement, 'IQ001', 'as a replica: ' || statement) FROM rewrites;

CREATE TABLE parent (id bigint);
ALTER TABLE incql.observations INHERIT parent;
SELECT refuses('DELETE FROM parent', 'IQ001', 'nor through an inheritance parent');
SELECT is(state('t'), 'complete failed verified:1/1', 'the evidence is as it was');

SELECT * FROM finish();
