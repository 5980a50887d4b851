-- The relation, and every one beneath it through inheritance, partitions and views.
CREATE FUNCTION incql_internal.relations_beneath(relation oid) RETURNS SETOF oid
LANGUAGE plpgsql STABLE ROWS 4 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE beneath (id) AS (
        SELECT relation
        UNION
        SELECT inner_relation.id FROM beneath b, LATERAL (
            SELECT i.inhrelid FROM pg_inherits i WHERE i.inhparent = b.id
            UNION ALL
            SELECT d.refobjid
            FROM pg_class v
            JOIN pg_rewrite r ON r.ev_class = v.oid
            JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
            WHERE v.oid = b.id AND v.relkind = 'v' AND d.refclassid = 'pg_class'::regclass
        ) AS inner_relation (id)
    )
    SELECT id FROM beneath;
END
$$;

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
