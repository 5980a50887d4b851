-- Takes back what the server grants by default, and whatever ALTER DEFAULT PRIVILEGES added.
-- PUBLIC keeps IMMUTABLE functions, which read no table. All else is granted where it is defined.
DO $$
DECLARE
    surplus record;
BEGIN
    FOR surplus IN
        WITH objects (object, schema, owner, acl, is_pure) AS (
            SELECT 'ROUTINE ' || oid::regprocedure, pronamespace, proowner,
                   coalesce(proacl, acldefault('f', proowner)), provolatile = 'i'
            FROM pg_proc
            UNION ALL
            SELECT 'TABLE ' || oid::regclass, relnamespace, relowner, relacl, false FROM pg_class
            UNION ALL
            SELECT 'SCHEMA ' || nspname, oid, nspowner, nspacl, true FROM pg_namespace
        )
        SELECT DISTINCT object, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS grantee
        FROM objects, aclexplode(acl)
        WHERE schema IN ('incql'::regnamespace, 'incql_internal'::regnamespace)
          AND grantee <> owner AND grantee::regrole::text NOT LIKE 'incql\_%'
          AND NOT (is_pure AND privilege_type IN ('EXECUTE', 'USAGE'))
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', surplus.object, surplus.grantee);
    END LOOP;

    FOR surplus IN
        SELECT oid::regprocedure AS object FROM pg_proc
        WHERE pronamespace IN ('incql'::regnamespace, 'incql_internal'::regnamespace)
          AND provolatile = 'i' AND NOT has_function_privilege('public', oid, 'EXECUTE')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', surplus.object);
    END LOOP;
END
$$;
GRANT USAGE ON SCHEMA incql, incql_internal TO PUBLIC;
