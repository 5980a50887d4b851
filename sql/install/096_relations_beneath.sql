-- The relation, and every one beneath it through inheritance, partitions and views.
CREATE FUNCTION incql_internal.relations_beneath(relation oid) RETURNS SETOF oid
LANGUAGE c STABLE STRICT ROWS 4 AS 'MODULE_PATHNAME', 'incql_relations_beneath';

CREATE FUNCTION incql_internal.foreign_tables_beneath(relation oid)
RETURNS TABLE (name text, server oid, is_postgres boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT t.ftrelid::regclass::text, s.oid, p.prosrc IS NOT DISTINCT FROM 'postgres_fdw_handler'
    FROM incql_internal.relations_beneath(relation) AS beneath
    JOIN pg_foreign_table t ON t.ftrelid = beneath
    JOIN pg_foreign_server s ON s.oid = t.ftserver
    JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
    LEFT JOIN pg_proc p ON p.oid = w.fdwhandler;
END;
