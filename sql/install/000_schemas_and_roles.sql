\echo Use "CREATE EXTENSION pg_incql_evidence" to load this file. \quit

DO $$
DECLARE
    role_name text;
    membership record;
BEGIN
    -- Whoever owns the schema could put objects in the way of ours.
    IF NOT (SELECT r.rolsuper
            FROM pg_catalog.pg_namespace n
            JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
            WHERE n.nspname OPERATOR(pg_catalog.=) 'incql') THEN
        RAISE EXCEPTION 'schema "incql" must be owned by a superuser' USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'It already exists, and its owner could replace the extension''s objects.',
            HINT = 'Drop the schema, or change its owner.';
    END IF;

    -- A call could resolve to such a function in place of ours.
    IF EXISTS (SELECT FROM pg_catalog.pg_proc p
               JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) p.pronamespace
               JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) p.proowner
               WHERE n.nspname OPERATOR(pg_catalog.=) 'incql' AND NOT r.rolsuper) THEN
        RAISE EXCEPTION 'schema "incql" has a function that no superuser owns' USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'It could stand in for one of the extension''s.',
            HINT = 'Drop it, or move it to another schema.';
    END IF;

    -- The last script takes default privileges back, but could not tell these from our own grants.
    IF EXISTS (SELECT FROM pg_default_acl d, aclexplode(d.defaclacl) a
               JOIN pg_roles r ON r.oid = a.grantee
               WHERE pg_get_userbyid(d.defaclrole) = current_user
                 AND d.defaclnamespace IN (0, 'incql'::regnamespace)
                 AND r.rolname ~ '^incql_(reader|auditor|writer|verifier|approver|archivist|proof_sandbox)$') THEN
        RAISE EXCEPTION 'default privileges would widen the extension''s roles' USING
            ERRCODE = 'invalid_grant_operation',
            DETAIL = 'They would apply to the extension''s own tables and functions.',
            HINT = 'Limit them to your schemas, with ALTER DEFAULT PRIVILEGES IN SCHEMA.';
    END IF;

    -- Roles belong to the cluster, so another database may have made them.
    FOREACH role_name IN ARRAY
        '{incql_reader,incql_auditor,incql_writer,incql_verifier,incql_approver,incql_archivist}'::text[]
    LOOP
        IF to_regrole(role_name) IS NULL THEN
            BEGIN
                EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
            EXCEPTION WHEN duplicate_object OR unique_violation THEN
                NULL;
            END;
        END IF;
    END LOOP;

    FOR membership IN
        SELECT * FROM (VALUES ('incql_auditor', 'incql_reader'), ('incql_writer', 'incql_reader'),
                              ('incql_verifier', 'incql_writer'), ('incql_approver', 'incql_writer'),
                              ('incql_archivist', 'incql_reader')
                      ) AS wanted (member, granted)
        WHERE NOT EXISTS (SELECT FROM pg_auth_members m
                          WHERE m.member = wanted.member::regrole
                            AND m.roleid = wanted.granted::regrole)
    LOOP
        BEGIN
            EXECUTE format('GRANT %I TO %I', membership.granted, membership.member);
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END LOOP;
END
$$;

CREATE SCHEMA incql_internal;
COMMENT ON SCHEMA incql_internal IS
    'Internals of pg_incql_evidence. All but the tables that are dumped may change in any release.';

CREATE FUNCTION incql_internal.caller() RETURNS text
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'incql_caller';

CREATE FUNCTION incql_internal.caller_has_role(role_name text) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'incql_caller_has_role';

CREATE FUNCTION incql_internal.require(value "any", argument_name text) RETURNS void
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_require';
