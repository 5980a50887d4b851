CREATE FUNCTION incql_internal.grant_outside_script(statement text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_grant_outside_script';

CREATE FUNCTION incql_internal.statements_to_set_privileges(routine pg_proc, wanted aclitem[])
RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(
               format(statement, routine.oid::regprocedure, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC')),
               '; ' ORDER BY step), '')
    FROM (SELECT 1, 'REVOKE ALL ON ROUTINE %s FROM %s CASCADE', grantee FROM aclexplode(routine.proacl)
          UNION ALL
          SELECT 2, 'GRANT EXECUTE ON ROUTINE %s TO %s' || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END,
                 grantee
          FROM aclexplode(wanted)) AS steps (step, statement, grantee)
    WHERE grantee <> routine.proowner
$$;

-- pg_dump writes out how an object's privileges differ from those that a script last left it with.
-- So the script grants what the extension does, and the administrator's changes are made outside it.
DO $$
DECLARE
    heir record;
BEGIN
    FOR heir IN
        SELECT p.oid, e.as_installed, e.as_found FROM incql_internal.earlier_privileges e
        JOIN pg_proc p ON p.oid = e.routine OR (p.pronamespace, p.proname) = ('incql'::regnamespace, e.name)
    LOOP
        EXECUTE (SELECT incql_internal.statements_to_set_privileges(p, heir.as_installed)
                 FROM pg_proc p WHERE p.oid = heir.oid);
        PERFORM incql_internal.grant_outside_script(
            (SELECT incql_internal.statements_to_set_privileges(p, heir.as_found)
             FROM pg_proc p WHERE p.oid = heir.oid));
    END LOOP;
END
$$;

DROP FUNCTION incql_internal.grant_outside_script, incql_internal.statements_to_set_privileges;
DROP TABLE incql_internal.earlier_privileges;
