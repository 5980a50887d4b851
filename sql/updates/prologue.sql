\echo Use "ALTER EXTENSION pg_incql_evidence UPDATE" to load this file. \quit

-- Views and SQL function bodies depend on what they call, which would keep that from changing. So
-- they are emptied here, and the rest of the script defines them again.
DO $$
DECLARE
    extension CONSTANT oid := (SELECT oid FROM pg_extension WHERE extname = 'pg_incql_evidence');
    members CONSTANT oid[] := ARRAY(SELECT objid FROM pg_depend
                                    WHERE refclassid = 'pg_extension'::regclass AND refobjid = extension
                                      AND deptype = 'e'
                                      AND classid IN ('pg_proc'::regclass, 'pg_class'::regclass));
    statement text;
BEGIN
    FOR statement IN
        SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', c.oid::regclass,
                      string_agg(concat('CAST(NULL AS ', format_type(a.atttypid, a.atttypmod), ')',
                                        ' COLLATE ' || nullif(a.attcollation, 0)::regcollation,
                                        ' AS ', quote_ident(a.attname)), ', ' ORDER BY a.attnum))
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
        WHERE c.oid = ANY (members) AND c.relkind = 'v' GROUP BY c.oid
        UNION ALL
        SELECT format('CREATE OR REPLACE FUNCTION %s.%I(%s) RETURNS %s LANGUAGE sql AS %L',
                      pronamespace::regnamespace, proname, pg_get_function_arguments(oid),
                      pg_get_function_result(oid), '')
        FROM pg_proc WHERE oid = ANY (members) AND prosqlbody IS NOT NULL
    LOOP
        EXECUTE statement;
    END LOOP;

    -- One that a table, a type or a user's object needs stays, and is replaced in place.
    FOR statement IN
        SELECT 'DROP ' || object FROM (
            SELECT CASE prokind WHEN 'a' THEN 1 ELSE 2 END, 'ROUTINE ' || oid::regprocedure FROM pg_proc
            WHERE oid = ANY (members) AND pronamespace = 'incql_internal'::regnamespace
            UNION ALL
            SELECT 3, 'VIEW ' || oid::regclass FROM pg_class
            WHERE oid = ANY (members) AND relnamespace = 'incql_internal'::regnamespace AND relkind = 'v'
        ) AS internal (place, object) ORDER BY place
    LOOP
        BEGIN
            EXECUTE statement;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            NULL;
        END;
    END LOOP;

    -- What stays keeps the privileges that its administrator has given it. See 990_privileges.sql.
    PERFORM set_config('incql_update.kept_objects',
                       (members || ARRAY['incql', 'incql_internal']::regnamespace[]::oid[])::text, true);
END
$$;

