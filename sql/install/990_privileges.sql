-- pg_write_all_data needs no grant, so a trigger keeps its members from forging evidence.
CREATE FUNCTION incql_internal.require_owner() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_require_owner';

DO $replay$
DECLARE
    ours regclass;
BEGIN
    FOR ours IN
        SELECT oid FROM pg_class
        WHERE relnamespace IN ('incql'::regnamespace, 'incql_internal'::regnamespace) AND relkind = 'r'
          AND oid NOT IN (SELECT tgrelid FROM pg_trigger WHERE tgname = 'owner_only')
    LOOP
        EXECUTE format('CREATE TRIGGER owner_only BEFORE INSERT OR UPDATE OR DELETE ON %s
                        FOR EACH STATEMENT EXECUTE FUNCTION incql_internal.require_owner()', ours);
    END LOOP;
END
$replay$;

-- Takes back what the server grants by default, and whatever ALTER DEFAULT PRIVILEGES added.
-- PUBLIC keeps IMMUTABLE functions, which read no table. All else is granted where it is defined.
DO $replay$
DECLARE
    -- An update names the objects that it found, whose privileges are the administrator's by now.
    kept CONSTANT oid[] := coalesce(nullif(current_setting('incql_update.kept_objects', true), ''), '{}')::oid[];
    -- The server marks every aggregate IMMUTABLE.
    pure CONSTANT oid[] := ARRAY(
        SELECT p.oid FROM pg_proc p
        WHERE p.pronamespace IN ('incql'::regnamespace, 'incql_internal'::regnamespace)
          AND p.provolatile = 'i' AND p.oid <> ALL (kept)
          AND NOT EXISTS (SELECT FROM pg_aggregate a JOIN pg_proc f ON f.oid = a.aggfinalfn
                          WHERE a.aggfnoid = p.oid AND f.provolatile <> 'i'));
    surplus record;
BEGIN
    FOR surplus IN
        WITH objects (object, schema, owner, acl, is_pure) AS (
            SELECT 'ROUTINE ' || oid::regprocedure, pronamespace, proowner,
                   coalesce(proacl, acldefault('f', proowner)), oid = ANY (pure)
            FROM pg_proc WHERE oid <> ALL (kept)
            UNION ALL
            SELECT 'TABLE ' || oid::regclass, relnamespace, relowner, relacl, false FROM pg_class
            WHERE oid <> ALL (kept)
            UNION ALL
            SELECT 'SCHEMA ' || nspname, oid, nspowner, nspacl, true FROM pg_namespace
            WHERE oid <> ALL (kept)
        )
        SELECT DISTINCT object, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS grantee
        FROM objects, aclexplode(acl)
        WHERE schema IN ('incql'::regnamespace, 'incql_internal'::regnamespace)
          AND grantee <> owner
          AND grantee::regrole::text !~ '^incql_(reader|auditor|writer|verifier|approver|archivist|proof_sandbox)$'
          AND NOT (is_pure AND privilege_type IN ('EXECUTE', 'USAGE'))
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', surplus.object, surplus.grantee);
    END LOOP;

    FOR surplus IN
        SELECT oid::regprocedure AS object FROM unnest(pure) AS oid
        WHERE NOT has_function_privilege('public', oid, 'EXECUTE')
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', surplus.object);
    END LOOP;
END
$replay$;
GRANT USAGE ON SCHEMA incql, incql_internal TO PUBLIC;
