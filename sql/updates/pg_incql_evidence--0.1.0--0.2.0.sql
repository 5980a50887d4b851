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

-- These gain arguments, and so become other objects. arguments.after.sql hands their privileges on.
CREATE TABLE incql_internal.earlier_privileges AS
SELECT p.oid AS routine, p.proname AS name, i.initprivs AS as_installed, p.proacl AS as_found
FROM pg_proc p JOIN pg_init_privs i ON (i.classoid, i.objoid) = (p.tableoid, p.oid)
WHERE p.pronamespace = 'incql'::regnamespace AND p.proname IN ('passes', 'gate', 'verify_and_gate', 'report',
    'where_does_field_come_from', 'where_does_term_come_from', 'what_depends_on', 'which_outputs_depend_on',
    'which_products_consume_contract', 'which_runtime_jobs_wrote');

ALTER FUNCTION incql.passes RENAME TO passes_0_1;
ALTER FUNCTION incql.passes_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.gate RENAME TO gate_0_1;
ALTER FUNCTION incql.gate_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.report RENAME TO report_0_1;
ALTER FUNCTION incql.report_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.where_does_field_come_from RENAME TO where_does_field_come_from_0_1;
ALTER FUNCTION incql.where_does_field_come_from_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.where_does_term_come_from RENAME TO where_does_term_come_from_0_1;
ALTER FUNCTION incql.where_does_term_come_from_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.what_depends_on RENAME TO what_depends_on_0_1;
ALTER FUNCTION incql.what_depends_on_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.which_outputs_depend_on RENAME TO which_outputs_depend_on_0_1;
ALTER FUNCTION incql.which_outputs_depend_on_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.which_products_consume_contract RENAME TO which_products_consume_contract_0_1;
ALTER FUNCTION incql.which_products_consume_contract_0_1 SET SCHEMA incql_internal;
ALTER FUNCTION incql.which_runtime_jobs_wrote RENAME TO which_runtime_jobs_wrote_0_1;
ALTER FUNCTION incql.which_runtime_jobs_wrote_0_1 SET SCHEMA incql_internal;

-- No object can depend on a procedure.
DROP PROCEDURE incql.verify_and_gate;
ALTER TABLE incql.observations ADD extent text;
ALTER TYPE incql_internal.claim ADD ATTRIBUTE extent text;
-- These have other keys now, so that a question need not read every run of a job.
DROP INDEX incql_internal.edges_downstream, incql_internal.edges_upstream,
           incql_internal.bindings_downstream, incql_internal.bindings_upstream,
           incql_internal.node_records_node_id_idx, incql_internal.node_records_name_idx;
-- It gains the run.
DROP INDEX incql.observations_by_scope;
-- The type incql_internal.report_content takes its place.
DROP TYPE incql_internal.report_basis;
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
COMMENT ON SCHEMA incql_internal IS
    'Internals of pg_incql_evidence. All but the tables that are dumped may change in any release.';
CREATE OR REPLACE FUNCTION incql_internal.caller() RETURNS text
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'incql_caller';
CREATE OR REPLACE FUNCTION incql_internal.caller_has_role(role_name text) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'incql_caller_has_role';
CREATE OR REPLACE FUNCTION incql_internal.require(value "any", argument_name text) RETURNS void
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_require';
CREATE OR REPLACE FUNCTION incql_internal.scope_check(text) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_scope_check';
COMMENT ON DOMAIN incql.scope IS
    'A path whose first segment is an assertion''s name, such as orders/order_date=2026-06-19.';
CREATE OR REPLACE FUNCTION incql.scope_name(name text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_scope_name';
COMMENT ON FUNCTION incql.scope_name IS
    'Any text, escaped so that it can be an assertion''s name or a segment of a scope.';
CREATE OR REPLACE FUNCTION incql.parent_scope(scope text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_parent_scope';
COMMENT ON FUNCTION incql.parent_scope IS 'The scope one level up, or NULL for a root.';
CREATE OR REPLACE FUNCTION incql_internal.root_scope(scope text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN split_part(scope, '/', 1);
CREATE OR REPLACE FUNCTION incql_internal.diagnostics_check(jsonb) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_diagnostics_check';
COMMENT ON DOMAIN incql.diagnostics IS 'An array of objects, each with a "code".';
CREATE OR REPLACE FUNCTION incql_internal.diagnostic(code text, message text, hint text DEFAULT NULL)
RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN jsonb_build_array(jsonb_strip_nulls(
    jsonb_build_object('code', code, 'message', message, 'hint', hint)));
CREATE OR REPLACE FUNCTION incql.child_scope(parent text, name text, value "any") RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_child_scope';
COMMENT ON FUNCTION incql.child_scope IS
    'parent/name=value, with any value escaped and spelled as the engine spells it.';
CREATE OR REPLACE FUNCTION incql_internal.digest_step(internal, VARIADIC "any") RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'incql_digest_step';
CREATE OR REPLACE FUNCTION incql_internal.digest_combine(internal, internal) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_digest_combine';
CREATE OR REPLACE FUNCTION incql_internal.digest_serialize(internal) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_digest_serialize';
CREATE OR REPLACE FUNCTION incql_internal.digest_deserialize(bytea, internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_digest_deserialize';
CREATE OR REPLACE FUNCTION incql_internal.digest_final(internal) RETURNS text
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_digest_final';
CREATE OR REPLACE AGGREGATE incql.digest_agg(VARIADIC "any") (
    STYPE = internal, SSPACE = 64, SFUNC = incql_internal.digest_step,
    COMBINEFUNC = incql_internal.digest_combine, SERIALFUNC = incql_internal.digest_serialize,
    DESERIALFUNC = incql_internal.digest_deserialize, FINALFUNC = incql_internal.digest_final,
    PARALLEL = SAFE);
COMMENT ON AGGREGATE incql.digest_agg("any") IS
    'The digest of the rows, whatever their order. Takes the columns, or one whole row.';
CREATE OR REPLACE FUNCTION incql_internal.survey_step(internal, jsonb, VARIADIC "any") RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'incql_survey_step';
CREATE OR REPLACE FUNCTION incql_internal.survey_combine(internal, internal) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_survey_combine';
CREATE OR REPLACE FUNCTION incql_internal.survey_serialize(internal) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_survey_serialize';
CREATE OR REPLACE FUNCTION incql_internal.survey_deserialize(bytea, internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_survey_deserialize';
CREATE OR REPLACE FUNCTION incql_internal.survey_final(internal) RETURNS bytea
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_survey_final';
CREATE OR REPLACE AGGREGATE incql_internal.survey(jsonb, VARIADIC "any") (
    STYPE = internal, SFUNC = incql_internal.survey_step,
    COMBINEFUNC = incql_internal.survey_combine, SERIALFUNC = incql_internal.survey_serialize,
    DESERIALFUNC = incql_internal.survey_deserialize, FINALFUNC = incql_internal.survey_final,
    PARALLEL = SAFE);
CREATE OR REPLACE FUNCTION incql_internal.pack(jsonb, VARIADIC "any") RETURNS bytea
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_pack';
CREATE OR REPLACE FUNCTION incql_internal.locator(jsonb, VARIADIC "any") RETURNS bigint
LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5 AS 'MODULE_PATHNAME', 'incql_locator';
CREATE TYPE incql_internal.encoded_value;
CREATE OR REPLACE FUNCTION incql_internal.encoded_value_in(cstring) RETURNS incql_internal.encoded_value
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_encoded_value_in';
CREATE OR REPLACE FUNCTION incql_internal.encoded_value_out(incql_internal.encoded_value) RETURNS cstring
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_encoded_value_out';
CREATE TYPE incql_internal.encoded_value (
    INPUT = incql_internal.encoded_value_in, OUTPUT = incql_internal.encoded_value_out,
    INTERNALLENGTH = VARIABLE, STORAGE = extended);
CREATE OR REPLACE FUNCTION incql_internal.require_name(name text, argument_name text) RETURNS void
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_require_name';
CREATE OR REPLACE FUNCTION incql_internal.name_list(names text[], argument_name text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require_name(name, 'an element of ' || argument_name)
    FROM unnest(names) AS name;
    RETURN ARRAY(SELECT unnest(names));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.name_set(names text[], argument_name text) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT DISTINCT name COLLATE "C"
             FROM unnest(incql_internal.name_list(names, argument_name)) AS name ORDER BY 1);
CREATE OR REPLACE FUNCTION incql_internal.identifiers(name text) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE WHEN octet_length(name) > 10000 THEN NULL
            WHEN name || '.' ~ '^(?:(?:(?![0-9$])(?:[A-Za-z0-9_$]|[^[:ascii:]])+|"(?:[^"]|"")+")\.)+$' THEN parse_ident(name) END;
CREATE OR REPLACE FUNCTION incql_internal.warn_if_unqualified(names text[]) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    slip record;
BEGIN
    FOR slip IN
        SELECT name, string_agg(format('%I.%s', n.nspname, name), ' or ' ORDER BY n.nspname) AS meant
        FROM unnest(names) AS name, incql_internal.identifiers(name) AS parts,
             pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = parts[1]::name AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
          AND n.nspname !~ '^(pg_|(information_schema|incql|incql_internal)$)'
          AND (cardinality(parts) = 1 OR cardinality(parts) = 2
               AND EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attname = parts[2]::name)
               AND NOT EXISTS (SELECT FROM pg_class r JOIN pg_namespace s ON s.oid = r.relnamespace
                               WHERE s.nspname = parts[1]::name AND r.relname = parts[2]::name))
        GROUP BY name ORDER BY name
    LOOP
        RAISE WARNING '"%" is recorded as it stands, and names nothing in this database', slip.name USING
            DETAIL = 'A declaration names a local relation or column with its schema.',
            HINT = format('Perhaps you meant %s.', slip.meant);
    END LOOP;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.require_choice(value text, argument_name text, VARIADIC choices text[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL OR value <> ALL (choices) THEN
        RAISE EXCEPTION 'invalid %: %', argument_name, quote_nullable(value) USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It is one of a fixed set of words.',
            HINT = format('Use one of: %s.', array_to_string(choices, ', '));
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.require_record(records regclass, id bigint) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE id = $1)', records) INTO present USING id;
    IF NOT present THEN
        RAISE EXCEPTION 'record % does not exist in %', id, records USING
            ERRCODE = 'undefined_object',
            DETAIL = 'A record can only refer to one that is already stored.',
            HINT = format('Look the id up in %s.', records);
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.without_credentials(given text) RETURNS text
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_without_credentials';
CREATE OR REPLACE FUNCTION incql_internal.names_without_credentials(names text[]) RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(SELECT incql_internal.without_credentials(unnest(names)));
CREATE OR REPLACE FUNCTION incql_internal.json_without_credentials(given jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE jsonb_typeof(given)
    WHEN 'string' THEN
        RETURN to_jsonb(incql_internal.without_credentials(given #>> '{}'));
    WHEN 'array' THEN
        RETURN to_jsonb(ARRAY(SELECT incql_internal.json_without_credentials(jsonb_array_elements(given))));
    WHEN 'object' THEN
        RETURN (SELECT coalesce(jsonb_object_agg(
                    incql_internal.without_credentials(key),
                    CASE WHEN incql_internal.without_credentials(key || '=x') LIKE '%=' THEN '""'
                         ELSE incql_internal.json_without_credentials(value) END), '{}')
                FROM jsonb_each(given));
    ELSE
        RETURN given;
    END CASE;
END
$$;
CREATE OR REPLACE VIEW incql_internal.locks AS
SELECT CASE WHEN l.locktype = 'relation' THEN 'relation'
            WHEN l.locktype <> 'advisory' THEN NULL
            WHEN l.objsubid = 18769 THEN 'run_writer'
            WHEN l.objsubid = 18770 THEN 'runner'
            WHEN l.objsubid = 18771 THEN 'runner_slot'
            WHEN l.objsubid = 18772 THEN 'loader'
            WHEN l.objsubid = 18773 THEN 'turn' END AS kind,
       l.classid::bigint AS first_key, l.objid::bigint AS second_key, l.relation, l.mode, l.granted, l.pid,
       l.database = (SELECT d.oid FROM pg_database d WHERE d.datname = current_database()) AS is_here
FROM pg_locks l;
GRANT SELECT ON incql_internal.locks TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.relations_beneath(relation oid) RETURNS SETOF oid
LANGUAGE c STABLE STRICT ROWS 4 AS 'MODULE_PATHNAME', 'incql_relations_beneath';
CREATE OR REPLACE FUNCTION incql_internal.foreign_tables_beneath(relation oid)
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
CREATE OR REPLACE FUNCTION incql_internal.removable_tables() RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{incql.observations,incql.plans,incql.read_points,incql.restricted_details}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.refuse_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guarded CONSTANT text := TG_TABLE_SCHEMA || '.' || TG_TABLE_NAME;
BEGIN
    IF TG_OP = 'DELETE' AND guarded = ANY (incql_internal.removable_tables())
       AND has_function_privilege('incql_internal.removal_of(text, bigint)', 'EXECUTE') THEN
        IF TG_LEVEL = 'STATEMENT' THEN
            PERFORM FROM incql.removed_records r WHERE r.records = guarded LIMIT 1;
        ELSE
            PERFORM FROM incql_internal.removal_of(guarded, OLD.id);
        END IF;
        IF FOUND THEN
            RETURN OLD;
        END IF;
    END IF;
    RAISE EXCEPTION '%.% is append-only', TG_TABLE_SCHEMA, TG_TABLE_NAME USING
        ERRCODE = 'IQ001',
        DETAIL = format('%s would rewrite recorded evidence.', TG_OP),
        HINT = 'Record a later observation with supersedes, or call incql.revoke().';
END
$$;
CREATE OR REPLACE PROCEDURE incql_internal.guard(guarded regclass, trigger_name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE TRIGGER %2$I BEFORE UPDATE OR DELETE OR TRUNCATE ON %1$s
             FOR EACH STATEMENT EXECUTE FUNCTION incql_internal.refuse_change();
         CREATE TRIGGER %3$I BEFORE UPDATE OR DELETE ON %1$s
             FOR EACH ROW EXECUTE FUNCTION incql_internal.refuse_change();
         ALTER TABLE %1$s ENABLE ALWAYS TRIGGER %2$I, ENABLE ALWAYS TRIGGER %3$I',
        guarded, trigger_name, trigger_name || '_rows');
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.note_local_write() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_note_local_write';
CREATE OR REPLACE PROCEDURE incql_internal.keep_records(records regclass, reader text DEFAULT 'incql_reader')
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CALL incql_internal.guard(records, 'append_only');
    EXECUTE format(
        'CREATE TRIGGER to_be_sealed BEFORE INSERT ON %1$s
             FOR EACH STATEMENT EXECUTE FUNCTION incql_internal.note_local_write();
         GRANT SELECT ON %1$s TO %2$I', records, reader);
    PERFORM pg_extension_config_dump(records, '');
    PERFORM pg_extension_config_dump(pg_get_serial_sequence(records::text, 'id'), '');
    -- pg_dump reads the sequence.
    EXECUTE format('GRANT SELECT ON %s TO %I', pg_get_serial_sequence(records::text, 'id'), reader);
END
$$;
COMMENT ON TABLE incql.restricted_details IS
    'SQL text, error messages and row values that other records refer to. For auditors only.';
CREATE OR REPLACE FUNCTION incql_internal.shared_stamp() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    LOCK incql.restricted_details IN ROW EXCLUSIVE MODE;
    RETURN clock_timestamp();
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.restrict(kind text, content jsonb) RETURNS bigint
LANGUAGE sql STRICT
BEGIN ATOMIC
    INSERT INTO incql.restricted_details (kind, content) VALUES (kind, content) RETURNING id;
END;
CREATE OR REPLACE FUNCTION incql.store_id() RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT store_id FROM incql_internal.installations ORDER BY installed_at LIMIT 1);
COMMENT ON FUNCTION incql.store_id IS
    'The UUID that qualifies this store''s ids in exports. It survives dump and restore.';
CREATE TABLE incql.removals (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    kind        text NOT NULL,
    assertion   text COLLATE "C",
    before      timestamptz,
    reason      text
);
CALL incql_internal.keep_records('incql.removals');
COMMENT ON TABLE incql.removals IS 'Each call of incql.prune() and incql.erase().';
COMMENT ON COLUMN incql.removals.kind IS 'prune or erase.';
CREATE TABLE incql.removed_records (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    removal_id  bigint NOT NULL,
    first_id    bigint NOT NULL,
    last_id     bigint NOT NULL,
    records     text COLLATE "C" NOT NULL
);
CREATE INDEX ON incql.removed_records (records, first_id);
CALL incql_internal.keep_records('incql.removed_records');
COMMENT ON TABLE incql.removed_records IS 'The ranges of ids that each removal took from a table of records.';
CREATE OR REPLACE FUNCTION incql_internal.removal_of(records text, id bigint) RETURNS SETOF incql.removed_records
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM (SELECT * FROM incql.removed_records r
                   WHERE r.records = removal_of.records AND r.first_id <= removal_of.id
                   ORDER BY r.first_id DESC LIMIT 1) nearest
    WHERE nearest.last_id >= removal_of.id
      AND removal_of.records = ANY (incql_internal.removable_tables());
END;
CREATE TABLE incql.pruned_runs (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by  text NOT NULL DEFAULT incql_internal.caller(),
    removal_id   bigint NOT NULL,
    run_id       bigint NOT NULL,
    before       timestamptz NOT NULL,
    observations bigint NOT NULL,
    assertion    text COLLATE "C" NOT NULL,
    snapshots    text[] NOT NULL,
    result       jsonb NOT NULL
);
CREATE INDEX ON incql.pruned_runs (run_id);
CREATE INDEX ON incql.pruned_runs (assertion, before);
CALL incql_internal.keep_records('incql.pruned_runs');
COMMENT ON TABLE incql.pruned_runs IS 'Each run that has lost observations to incql.prune(), and its result.';
COMMENT ON COLUMN incql.pruned_runs.snapshots IS 'Those that the removed observations named.';
COMMENT ON COLUMN incql.pruned_runs.result IS 'As incql.run_results had it while the run was whole.';
CREATE OR REPLACE FUNCTION incql_internal.pruned_before(assertion text) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT max(p.before) FROM incql.pruned_runs p WHERE p.assertion = pruned_before.assertion);
GRANT EXECUTE ON FUNCTION incql_internal.pruned_before TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.refuse_pruned(what text, before timestamptz) RETURNS void
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION '% has been pruned', what USING
        ERRCODE = 'IQ002',
        DETAIL = format('Passes from before %s were removed, so the answer could be wrong.', before),
        HINT = 'Ask about a later time. incql.run_results still has each run''s result.';
END
$$;
GRANT EXECUTE ON FUNCTION incql_internal.refuse_pruned TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.require_unpruned(assertion text, as_of timestamptz, context jsonb)
RETURNS void LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.refuse_pruned(format('that part of the history of "%s"', assertion), (
        SELECT max(p.before) FROM incql.pruned_runs p
        WHERE p.assertion = require_unpruned.assertion
          AND (p.before > as_of OR context IS NOT NULL AND p.snapshots @> array_remove(
                   ARRAY[context ->> 'source_snapshot', context ->> 'target_snapshot'], NULL))));
END;
CREATE OR REPLACE FUNCTION incql_internal.is_erased(restricted_id bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN restricted_id IS NOT NULL AND NOT EXISTS (SELECT FROM incql.restricted_details WHERE id = restricted_id);
CREATE OR REPLACE FUNCTION incql_internal.require_not_erased(restricted_id bigint, what text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF incql_internal.is_erased(restricted_id) THEN
        RAISE EXCEPTION 'the options of % have been erased', what USING
            ERRCODE = 'IQ002', DETAIL = 'incql.removals says who did that, and why.',
            HINT = 'Give the relations and the options again.';
    END IF;
END
$$;
CREATE TABLE incql.retirements (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    is_retired  boolean NOT NULL,
    assertion   text COLLATE "C" NOT NULL,
    reason      text NOT NULL
);
CREATE INDEX ON incql.retirements (assertion, id);
CALL incql_internal.keep_records('incql.retirements');
COMMENT ON TABLE incql.retirements IS 'When each assertion was retired or reinstated. Its latest row counts.';
CREATE OR REPLACE VIEW incql_internal.retired_assertions AS
SELECT r.assertion FROM incql.retirements r
WHERE r.is_retired AND NOT EXISTS (SELECT FROM incql.retirements later
                                   WHERE later.assertion = r.assertion AND later.id > r.id);
COMMENT ON TABLE incql.assertions IS 'What should be checked: a row per revision of each assertion.';
COMMENT ON COLUMN incql.assertions.kind IS
    'declared (checked by outside jobs), comparison or proof (checked by the engine), imported, or set.';
COMMENT ON COLUMN incql.assertions.scope_model IS 'The name of each level of scopes below the root.';
COMMENT ON COLUMN incql.assertions.members IS 'The assertions that a set rolls up.';
COMMENT ON COLUMN incql.assertions.definition IS
    'What the engine needs to run the check again, with SQL text replaced by its hash.';
CREATE OR REPLACE FUNCTION incql_internal.find_assertion(name text, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.assertions LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql.assertions a
    WHERE a.name = find_assertion.name AND (as_of IS NULL OR a.recorded_at <= as_of)
    ORDER BY a.revision DESC LIMIT 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.current_assertion(name text) RETURNS incql.assertions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion incql.assertions;
    meant text;
BEGIN
    PERFORM incql_internal.require(name, 'assertion');
    SELECT * INTO assertion FROM incql_internal.find_assertion(name);
    IF NOT FOUND THEN
        -- An imported name has a prefix, and a test's may also have a hash, that its tool does not show.
        -- dbt's own id, test.PROJECT.NAME, has the parts of ours in another order.
        SELECT min(a.name) INTO meant
        FROM incql.assertions a, regexp_replace(left(current_assertion.name, 500), '^(\w+)\.([^.]+)\.', '\2.\1.') reordered
        WHERE a.name ~ '^(contract|dbt|openlineage):'
          AND (substring(a.name FROM ':(.*)') IN (current_assertion.name, reordered)
               OR substring(a.name FROM '^dbt:.*\.test\.([^.]+)') = current_assertion.name);
        -- No name is longer than this, and the rest could be megabytes.
        RAISE EXCEPTION 'assertion "%" does not exist', substr(name, 1, 500) USING
            ERRCODE = 'undefined_object',
            DETAIL = 'No assertion has been declared under this name.',
            HINT = coalesce('Perhaps you meant "' || meant || '".',
                            'Call incql.declare_assertion(), or incql.verify() with a source and a target.');
    END IF;
    RETURN assertion;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.assertion_owner(name text) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce((SELECT (SELECT first.recorded_by FROM incql.assertions first
                             WHERE first.name = s.name AND first.revision = 1)
                     FROM incql.assertions s
                     WHERE a.definition ? 'in_schema' AND a.name = ANY (s.members) AND s.definition IS NOT NULL
                       AND s.name IN (SELECT left(a.name, n) FROM generate_series(1, length(a.name)) n)
                     ORDER BY s.id LIMIT 1), a.recorded_by)
    FROM incql.assertions a WHERE a.name = assertion_owner.name AND a.revision = 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.require_own_assertion(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner CONSTANT text := incql_internal.assertion_owner(name);
BEGIN
    IF NOT (incql_internal.caller_has_role(owner) OR incql_internal.caller_has_role('incql_approver')) THEN
        RAISE EXCEPTION 'permission denied to redefine assertion "%"', name USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = format('It belongs to "%s", who first declared it.', owner),
            HINT = 'Run it as it is defined, choose another name, or ask a member of incql_approver.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.merely_follows(draft incql.assertions, latest incql.assertions)
RETURNS boolean LANGUAGE sql STABLE
RETURN (draft).kind = 'constraint' OR coalesce((draft).kind = (latest).kind AND CASE
    WHEN (draft).kind = 'contract' THEN true
    -- Another tool's test follows its bindings. OpenLineage's events are anyone's to send, and they only
    -- add to a job's set.
    WHEN (draft).kind = 'declared' AND (draft).definition ? 'datasets'
        THEN (draft).definition = (latest).definition AND (draft).severity IS NOT DISTINCT FROM (latest).severity
    WHEN (draft).kind = 'set' AND starts_with((draft).name, 'openlineage:') THEN (draft).members @> (latest).members
    WHEN (draft).required_checks <> (latest).required_checks
         AND NOT ((draft).definition ? 'in_schema' AND 'rows' = ANY ((draft).required_checks)) THEN false
    WHEN (draft).definition ? 'in_schema' THEN (draft).definition - 'key' = (latest).definition - 'key'
    WHEN (draft).kind IN ('comparison', 'set')
        THEN (draft).definition - 'omissions' = (latest).definition - 'omissions' END, false);
CREATE OR REPLACE FUNCTION incql_internal.chosen_by(assertion incql.assertions) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((SELECT a.recorded_by
                 FROM incql.assertions a JOIN incql.assertions earlier
                   ON (earlier.name, earlier.revision) = (a.name, a.revision - 1)
                 WHERE a.name = (assertion).name AND a.revision <= (assertion).revision
                   AND NOT incql_internal.merely_follows(a, earlier)
                 ORDER BY a.revision DESC LIMIT 1), incql_internal.assertion_owner((assertion).name));
CREATE OR REPLACE FUNCTION incql_internal.how_to_run(assertion incql.assertions) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (assertion).kind = 'imported' THEN 'Check it where it came from, and import a newer bundle.'
            WHEN (assertion).kind = 'declared' THEN 'Give a source and a target.'
            ELSE 'Run it with incql.verify() and its name alone.' END;
CREATE OR REPLACE FUNCTION incql_internal.require_same_kind(draft incql.assertions, latest incql.assertions)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF draft.kind NOT IN (latest.kind, 'constraint', 'contract')
       AND (latest.kind IN ('constraint', 'contract') OR 'declared' NOT IN (draft.kind, latest.kind)) THEN
        RAISE EXCEPTION '"%" is a %, and cannot be redefined as another kind', latest.name, latest.kind USING
            ERRCODE = 'wrong_object_type',
            DETAIL = 'Its evidence would no longer count.',
            HINT = incql_internal.how_to_run(latest) || ' For another check, choose another name.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.revise_assertion(draft incql.assertions, restricted jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stamps CONSTANT text[] := ARRAY['id', 'recorded_at', 'recorded_by', 'revision', 'restricted_id'];
    latest incql.assertions;
    new_id bigint;
BEGIN
    PERFORM incql_internal.require_name(draft.name, 'name');
    IF incql.parent_scope(draft.name::incql.scope) IS NOT NULL THEN
        RAISE EXCEPTION 'invalid assertion name "%"', draft.name USING
            ERRCODE = 'invalid_text_representation',
            DETAIL = 'The name is the first segment of its scopes, so it has no "/".',
            HINT = 'incql.scope_name() escapes any text.';
    END IF;
    IF draft.name ~ '@[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
       AND (draft.definition ? 'imported_from') IS NOT TRUE THEN
        RAISE EXCEPTION 'cannot declare an assertion named "%"', draft.name USING
            ERRCODE = 'reserved_name',
            DETAIL = 'A name that ends in "@" and a store''s id is for what a bundle of that store says.',
            HINT = 'Choose another name, or import a newer bundle.';
    END IF;
    draft.subjects := incql_internal.name_list(draft.subjects, 'subjects');
    draft.inputs := incql_internal.name_list(draft.inputs, 'inputs');
    draft.scope_model := incql_internal.name_list(draft.scope_model, 'scope_model');
    draft.evidence := incql_internal.name_list(draft.evidence, 'evidence');
    draft.required_checks := incql_internal.name_set(draft.required_checks, 'required_checks');
    draft.required_profiles := incql_internal.name_set(draft.required_profiles, 'required_profiles');
    draft.members := incql_internal.name_set(draft.members, 'members');

    -- Goes round again when another transaction stored a revision first.
    WHILE new_id IS NULL LOOP
        SELECT * INTO latest FROM incql_internal.find_assertion(draft.name);
        IF to_jsonb(latest) - stamps = to_jsonb(draft) - stamps
           AND NOT incql_internal.is_erased(latest.restricted_id) THEN
            RETURN latest.id;
        ELSIF latest.id IS NOT NULL AND NOT incql_internal.merely_follows(draft, latest) THEN
            PERFORM incql_internal.require_own_assertion(draft.name);
            PERFORM incql_internal.require_same_kind(draft, latest);
        END IF;
        INSERT INTO incql.assertions
            (name, revision, kind, intent, subjects, inputs, scope_model, required_checks,
             required_profiles, severity, evidence, members, definition, restricted_id)
        VALUES (draft.name, coalesce(latest.revision, 0) + 1, draft.kind, draft.intent,
                draft.subjects, draft.inputs, draft.scope_model, draft.required_checks,
                draft.required_profiles, draft.severity, draft.evidence, draft.members,
                draft.definition, incql_internal.restrict('assertion', restricted))
        ON CONFLICT (name, revision) DO NOTHING
        RETURNING id INTO new_id;
    END LOOP;
    RETURN new_id;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_assertion(
    name text, intent text, subjects text[], required_checks text[], inputs text[],
    scope_model text[], required_profiles text[], severity text, evidence text[])
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
BEGIN
    IF 'population' = ANY (required_checks) THEN
        RAISE EXCEPTION '"population" cannot be a required check' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Rows with that check name report progress, and give no verdict.',
            HINT = 'Give the check another name.';
    END IF;
    PERFORM incql_internal.warn_if_unqualified(incql_internal.name_list(subjects, 'subjects')
                                               || incql_internal.name_list(inputs, 'inputs'));
    SELECT name, 'declared', intent, incql_internal.names_without_credentials(subjects), required_checks,
           incql_internal.names_without_credentials(inputs), scope_model, required_profiles, severity,
           incql_internal.names_without_credentials(evidence)
    INTO draft.name, draft.kind, draft.intent, draft.subjects, draft.required_checks, draft.inputs,
         draft.scope_model, draft.required_profiles, draft.severity, draft.evidence;
    RETURN incql_internal.revise_assertion(draft);
END
$$;
CREATE OR REPLACE FUNCTION incql.declare_assertion(
    name text, intent text DEFAULT NULL, subjects text[] DEFAULT NULL,
    required_checks text[] DEFAULT NULL, inputs text[] DEFAULT NULL, scope_model text[] DEFAULT NULL,
    required_profiles text[] DEFAULT NULL, severity text DEFAULT NULL, evidence text[] DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_assertion IS
    'Declares what should be checked. Another definition makes a new revision, with no evidence.';
CREATE OR REPLACE FUNCTION incql_internal.declare_assertion_set(name text, members text[], intent text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
    member text;
BEGIN
    IF coalesce(cardinality(members), 0) = 0 THEN
        RAISE EXCEPTION 'set "%" has no members', name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'An empty set would have nothing to gate on.',
            HINT = 'Name at least one assertion.';
    END IF;
    FOREACH member IN ARRAY members LOOP
        IF member = name OR (incql_internal.current_assertion(member)).kind = 'set' THEN
            RAISE EXCEPTION 'set "%" cannot contain the set "%"', name, member USING
                ERRCODE = 'invalid_parameter_value',
                DETAIL = 'Sets do not nest.',
                HINT = 'List the inner set''s members instead.';
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM incql.assertions a
               WHERE declare_assertion_set.name = ANY (a.members)
                 AND a.id = (SELECT id FROM incql_internal.find_assertion(a.name))) THEN
        RAISE EXCEPTION '"%" is a member of a set, so it cannot become one', name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Sets do not nest.',
            HINT = 'Choose another name, or take it out of the outer set first.';
    END IF;
    SELECT name, 'set', intent, members INTO draft.name, draft.kind, draft.intent, draft.members;
    RETURN incql_internal.revise_assertion(draft);
END
$$;
CREATE OR REPLACE FUNCTION incql.declare_assertion_set(name text, members text[], intent text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_assertion_set IS
    'Names a set of assertions, which can be run, projected and gated as one.';
COMMENT ON TABLE incql.snapshots IS
    'References to the snapshots and commitments that checks ran against. '
    'The first row of a name and kind is the one that counts.';
COMMENT ON COLUMN incql.snapshots.kind IS 'snapshot or commitment.';
CREATE OR REPLACE FUNCTION incql_internal.mention_snapshot(name text, kind text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require_name(name, 'a ' || kind || '''s name');
    INSERT INTO incql.snapshots (name, kind, capture_basis)
    SELECT name, kind, 'user_declared'
    WHERE NOT EXISTS (SELECT FROM incql.snapshots s
                      WHERE s.name = mention_snapshot.name AND s.kind = mention_snapshot.kind);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_snapshot(
    name text, authority text, captured_at timestamptz, capture_basis incql.capture_basis,
    location text, version text, kind text, diagnostics jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known incql.snapshots;
BEGIN
    PERFORM incql_internal.require_name(name, 'name');
    PERFORM incql_internal.require(capture_basis, 'capture_basis');
    PERFORM incql_internal.require_choice(kind, 'kind', 'snapshot', 'commitment');
    IF capture_basis = 'internally_computed' THEN
        RAISE EXCEPTION 'only the engine records a reference as internally_computed' USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'That basis says that this extension took the snapshot itself.',
            HINT = 'Use connector_attested, external_artifact, trusted_party or user_declared.';
    END IF;

    authority := incql_internal.without_credentials(authority);
    location := incql_internal.without_credentials(location);
    SELECT * INTO known FROM incql.snapshots s WHERE s.name = name AND s.kind = kind
    ORDER BY s.id LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO incql.snapshots AS s
            (name, kind, capture_basis, authority, captured_at, location, version, diagnostics)
        VALUES (name, kind, capture_basis, authority, captured_at, location, version,
                coalesce(diagnostics, '[]'))
        RETURNING s.* INTO known;
    ELSIF (known.capture_basis, known.authority, known.captured_at, known.location, known.version)
          IS DISTINCT FROM (capture_basis, authority, captured_at, location, version) THEN
        RAISE EXCEPTION '% "%" is already recorded with other facts', kind, name USING
            ERRCODE = 'duplicate_object',
            DETAIL = 'Evidence may rest on what was recorded, so it cannot change.',
            HINT = 'Declare a reference before its first use, or choose a new name.';
    END IF;
    RETURN known.id;
END
$$;
CREATE OR REPLACE FUNCTION incql.declare_snapshot(
    name text, authority text DEFAULT NULL, captured_at timestamptz DEFAULT NULL,
    capture_basis incql.capture_basis DEFAULT 'user_declared', location text DEFAULT NULL,
    version text DEFAULT NULL, kind text DEFAULT 'snapshot', diagnostics jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_snapshot IS
    'Records a snapshot or commitment reference, with who took it, when and how.';
COMMENT ON TABLE incql.profiles IS 'What "equal" means to a check: a row per version of a profile.';
COMMENT ON COLUMN incql.profiles.options IS
    'The equality options, with SQL text and salt replaced by their hash. '
    'NULL for an outside tool''s profile, which the engine cannot run.';
CREATE OR REPLACE FUNCTION incql_internal.find_profile(name text, version integer DEFAULT NULL)
RETURNS SETOF incql.profiles LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql.profiles p
    WHERE p.name = find_profile.name AND (p.version = find_profile.version) IS NOT FALSE
    ORDER BY p.version DESC, p.id LIMIT 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.engine_digest_algorithm() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'incql-sha256-sum-1';
CREATE OR REPLACE FUNCTION incql_internal.revise_profile(
    name text, options jsonb, is_exact boolean, restricted jsonb DEFAULT NULL,
    digest_algorithm text DEFAULT NULL, description text DEFAULT NULL)
RETURNS incql.profiles LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    profile incql.profiles;
BEGIN
    PERFORM incql_internal.require_name(name, 'a profile''s name');
    IF options IS NOT NULL THEN
        digest_algorithm := incql_internal.engine_digest_algorithm();
    END IF;
    SELECT * INTO profile FROM incql_internal.find_profile(name);
    IF FOUND AND (profile.options, profile.digest_algorithm)
                 IS NOT DISTINCT FROM (options, digest_algorithm)
       AND NOT incql_internal.is_erased(profile.restricted_id) THEN
        RETURN profile;
    END IF;
    INSERT INTO incql.profiles AS p
        (name, version, is_exact, digest_algorithm, options, description, diagnostics, restricted_id)
    VALUES (name, coalesce(profile.version, 0) + 1, is_exact, digest_algorithm, options, description,
            CASE WHEN NOT options ? 'salt' THEN incql_internal.diagnostic(
                'digest_unsalted',
                'A sum of row hashes resists accidents, but not someone who chooses rows to collide.',
                'Set the option salt to a value that they cannot know.') ELSE '[]' END,
            incql_internal.restrict('profile', restricted))
    RETURNING p.* INTO profile;
    RETURN profile;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.profile_reference(reference text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN regexp_match(reference, '^(.*?)(?:@([0-9]{1,9}))?$');
CREATE OR REPLACE FUNCTION incql_internal.named_profile(reference text) RETURNS SETOF incql.profiles
LANGUAGE plpgsql ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT text[] := incql_internal.profile_reference(reference);
BEGIN
    IF parts[1] = 'exact' THEN
        PERFORM incql_internal.revise_profile('exact', '{}', true);
    END IF;
    RETURN QUERY SELECT * FROM incql_internal.find_profile(parts[1], parts[2]::integer);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.check_profile_name(name text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF name = 'exact' OR name LIKE 'options-%' OR name LIKE '%@%' THEN
        RAISE EXCEPTION 'cannot declare a profile named "%"', name USING
            ERRCODE = 'reserved_name',
            DETAIL = '"exact" and "options-..." are the engine''s names, and "@" picks a version.',
            HINT = 'Choose another name, or look the version up in incql.profiles.';
    END IF;
END
$$;
COMMENT ON TABLE incql.runs IS
    'Attempts to evaluate an assertion. recorded_at is the start, and recorded_by the owner.';
COMMENT ON COLUMN incql.runs.origin IS
    'reported (by a job), engine, approval (a waiver or a revocation), or imported (from a bundle).';
COMMENT ON COLUMN incql.runs.set_run_id IS 'The run of a set that this run is part of.';
COMMENT ON COLUMN incql.runs.digest_algorithm IS 'The profile''s, if the run named its profile.';
COMMENT ON COLUMN incql.runs.binding IS 'How the run was bound to its inputs, and its own options.';
COMMENT ON TABLE incql.run_endings IS
    'How and when each run ended: complete, errored or cancelled. It says nothing of the verdict.';
CREATE TABLE incql.read_points (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    run_id      bigint NOT NULL,
    extent      text NOT NULL,
    relation    text COLLATE "C" NOT NULL,
    side        text NOT NULL,
    snapshot    text COLLATE "C",
    layout      jsonb NOT NULL,
    mark        jsonb
);
CREATE INDEX ON incql.read_points (run_id, id);
CALL incql_internal.keep_records('incql.read_points');
COMMENT ON TABLE incql.read_points IS 'What each relation looked like when one of the engine''s runs read it.';
COMMENT ON COLUMN incql.read_points.extent IS 'The scopes that the run covered, as confirmed under its locks.';
COMMENT ON COLUMN incql.read_points.snapshot IS 'NULL if the run went on in batches, each of which cites its own.';
COMMENT ON COLUMN incql.read_points.layout IS 'Hashes of the relation''s identity, definition and storage.';
COMMENT ON COLUMN incql.read_points.side IS
    'source or target of a comparison, subject of another check, or other if a subquery or a function read it.';
COMMENT ON COLUMN incql.read_points.mark IS 'The transaction ids and the count from which incql.changed_since() works.';
CREATE OR REPLACE FUNCTION incql_internal.latest_run(assertion_id bigint, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.runs LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql.runs r
    WHERE r.assertion_id = latest_run.assertion_id AND r.origin <> 'approval'
      AND (as_of IS NULL OR r.recorded_at <= as_of)
    ORDER BY r.id DESC LIMIT 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.require_own_run(run bigint) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_require_own_run';
CREATE OR REPLACE FUNCTION incql_internal.open_run(draft incql.runs) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    required CONSTANT text[] :=
        (SELECT a.required_profiles FROM incql.assertions a WHERE a.id = draft.assertion_id);
    run_id bigint;
BEGIN
    IF required <> '{}'
       AND NOT required && ARRAY[draft.profile, draft.profile || '@' || draft.profile_version] THEN
        RAISE EXCEPTION 'the assertion does not allow the profile "%"', draft.profile USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('It requires one of: %s.', array_to_string(required, ', ')),
            HINT = 'Name one of those profiles, or declare the assertion again.';
    END IF;
    PERFORM incql_internal.mention_snapshot(draft.source_snapshot, 'snapshot');
    PERFORM incql_internal.mention_snapshot(draft.target_snapshot, 'snapshot');
    PERFORM incql_internal.mention_snapshot(draft.source_commitment, 'commitment');
    PERFORM incql_internal.mention_snapshot(draft.target_commitment, 'commitment');
    INSERT INTO incql.runs
        (assertion_id, set_run_id, origin, profile, profile_version, digest_algorithm,
         source_profile, target_profile, source_snapshot, target_snapshot, source_commitment,
         target_commitment, watermark, stream_position, adapter, binding)
    VALUES (draft.assertion_id, draft.set_run_id, draft.origin, draft.profile, draft.profile_version,
            draft.digest_algorithm, draft.source_profile, draft.target_profile,
            draft.source_snapshot, draft.target_snapshot, draft.source_commitment,
            draft.target_commitment, draft.watermark, draft.stream_position, draft.adapter,
            coalesce(draft.binding, '{}'))
    RETURNING id INTO run_id;
    RETURN run_id;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.end_run(run bigint, status text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.run_endings (run_id, status) VALUES (run, status) ON CONFLICT DO NOTHING;
END;
CREATE OR REPLACE FUNCTION incql_internal.open_reported_run(draft incql.runs, name text, reference text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
    latest CONSTANT incql.runs := (SELECT r FROM incql_internal.latest_run(assertion.id) r);
    run incql.runs := draft;
    profile incql.profiles;
BEGIN
    -- With no profile named it stays the same, or starting a run would hide what has failed.
    SELECT * INTO profile FROM incql_internal.named_profile(
        coalesce(reference, latest.profile || '@' || latest.profile_version, 'exact'));
    IF NOT FOUND THEN
        PERFORM incql_internal.check_profile_name(reference);
        profile := incql_internal.revise_profile(reference, NULL, false);
    END IF;
    run.assertion_id := assertion.id;
    run.profile := profile.name;
    run.profile_version := profile.version;
    run.source_profile := coalesce(draft.source_profile, latest.source_profile);
    run.target_profile := coalesce(draft.target_profile, latest.target_profile);
    run.digest_algorithm := CASE WHEN reference IS NOT NULL THEN profile.digest_algorithm END;
    run.id := incql_internal.open_run(run);

    IF draft.set_run_id IS NULL THEN
        draft.set_run_id := run.id;
        PERFORM incql_internal.open_reported_run(draft, member, reference)
        FROM unnest(assertion.members) AS member;
    END IF;
    RETURN run.id;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.start_run(
    assertion text, source_snapshot text, target_snapshot text, profile text, watermark timestamptz,
    stream_position bigint, source_commitment text, target_commitment text, source_profile text,
    target_profile text, adapter text, binding jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.runs;
BEGIN
    IF NOT isfinite(watermark) OR stream_position < 0 THEN
        RAISE EXCEPTION 'impossible time or position' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'watermark is finite, and stream_position is not negative.',
            HINT = 'Leave it out if it is unknown.';
    END IF;
    SELECT 'reported', source_snapshot, target_snapshot, watermark, stream_position,
           source_commitment, target_commitment, source_profile, target_profile,
           incql_internal.without_credentials(adapter), incql_internal.json_without_credentials(binding)
    INTO draft.origin, draft.source_snapshot, draft.target_snapshot, draft.watermark,
         draft.stream_position, draft.source_commitment, draft.target_commitment,
         draft.source_profile, draft.target_profile, draft.adapter, draft.binding;
    RETURN incql_internal.open_reported_run(draft, assertion, profile);
END
$$;
CREATE OR REPLACE FUNCTION incql.start_run(
    assertion text, source_snapshot text DEFAULT NULL, target_snapshot text DEFAULT NULL,
    profile text DEFAULT NULL, watermark timestamptz DEFAULT NULL, stream_position bigint DEFAULT NULL,
    source_commitment text DEFAULT NULL, target_commitment text DEFAULT NULL,
    source_profile text DEFAULT NULL, target_profile text DEFAULT NULL, adapter text DEFAULT NULL,
    binding jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.start_run IS
    'Starts a run of an assertion or a set, for a job that reports its own observations.';
COMMENT ON TABLE incql.execution_observations IS
    'Attempts to run a job. That one succeeded never implies that a check passed.';
CREATE OR REPLACE FUNCTION incql_internal.record_execution(
    job text, status text, run bigint, adapter text, started_at timestamptz, ended_at timestamptz,
    inputs text[], outputs text[], diagnostics jsonb)
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.require_name(job, 'job'),
           incql_internal.require_choice(status, 'status', 'running', 'succeeded', 'failed',
                                         'cancelled'),
           incql_internal.require_own_run(run);
    INSERT INTO incql.execution_observations
        (job, status, run_id, adapter, started_at, ended_at, inputs, outputs, diagnostics)
    VALUES (job, status, run, incql_internal.without_credentials(adapter), started_at, ended_at,
            incql_internal.name_list(incql_internal.names_without_credentials(inputs), 'inputs'),
            incql_internal.name_list(incql_internal.names_without_credentials(outputs), 'outputs'),
            coalesce(diagnostics, '[]'))
    RETURNING id;
END;
CREATE OR REPLACE FUNCTION incql.record_execution(
    job text, status text, run bigint DEFAULT NULL, adapter text DEFAULT NULL,
    started_at timestamptz DEFAULT NULL, ended_at timestamptz DEFAULT NULL,
    inputs text[] DEFAULT NULL, outputs text[] DEFAULT NULL, diagnostics jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.record_execution IS
    'Records an attempt to run a job, and the verification run that it worked for, if any.';
COMMENT ON TABLE incql.quality_assertions IS 'Predicates that a relation''s data should satisfy.';
CREATE OR REPLACE FUNCTION incql_internal.declare_quality_assertion(
    name text, subject text, predicate text, fields text[], severity text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    assertion_id bigint;
BEGIN
    PERFORM incql_internal.require_name(name, 'name'), incql_internal.require_name(subject, 'subject'),
            incql_internal.require(predicate, 'predicate');
    fields := incql_internal.name_list(fields, 'fields');
    SELECT min(q.id) INTO assertion_id FROM incql.quality_assertions q
    WHERE q.name = name AND (q.subject, q.predicate, q.fields, q.severity)
                            IS NOT DISTINCT FROM (subject, predicate, fields, severity);
    IF assertion_id IS NULL THEN
        INSERT INTO incql.quality_assertions AS q (name, subject, predicate, fields, severity)
        VALUES (name, subject, predicate, fields, severity) RETURNING q.id INTO assertion_id;
    END IF;
    RETURN assertion_id;
END
$$;
CREATE OR REPLACE FUNCTION incql.declare_quality_assertion(
    name text, subject text, predicate text, fields text[] DEFAULT NULL, severity text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_quality_assertion IS
    'Describes a quality predicate, which is never run. The same definition gives the same id.';
COMMENT ON TABLE incql.quality_observations IS
    'Whether a quality predicate held. How that is known is a verification observation''s to say.';
CREATE OR REPLACE FUNCTION incql_internal.observe_quality(
    quality_assertion bigint, status text, metrics jsonb, event_time timestamptz, execution bigint,
    diagnostics jsonb)
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.require(quality_assertion, 'quality_assertion'),
           incql_internal.require_record('incql.quality_assertions', quality_assertion),
           incql_internal.require_record('incql.execution_observations', execution),
           incql_internal.require_choice(status, 'status', 'passed', 'failed', 'errored', 'skipped',
                                         'unsupported');
    INSERT INTO incql.quality_observations
        (quality_assertion_id, status, event_time, metrics, execution_id, diagnostics)
    VALUES (quality_assertion, status, coalesce(event_time, clock_timestamp()), metrics, execution,
            coalesce(diagnostics, '[]'))
    RETURNING id;
END;
CREATE OR REPLACE FUNCTION incql.observe_quality(
    quality_assertion bigint, status text, metrics jsonb DEFAULT NULL,
    event_time timestamptz DEFAULT NULL, execution bigint DEFAULT NULL, diagnostics jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.observe_quality IS 'Records whether a quality predicate held.';
COMMENT ON TABLE incql.adapter_capabilities IS
    'What a connector can do, which is not what it has done. The latest row counts.';
CREATE OR REPLACE FUNCTION incql_internal.declare_capability(
    adapter text, capability text, coverage text, diagnostics jsonb)
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.require_name(adapter, 'adapter'),
           incql_internal.require_choice(
               capability, 'capability', 'snapshot_capture', 'canonical_digest',
               'cross_relation_reconciliation', 'incremental_watermark', 'verification_event_stream',
               'waiver_recording', 'cryptographic_query_proof'),
           incql_internal.require_choice(coverage, 'coverage', 'covered', 'partially_covered',
                                         'uncovered', 'unknown');
    INSERT INTO incql.adapter_capabilities (adapter, capability, coverage, diagnostics)
    VALUES (adapter, capability, coverage, coalesce(diagnostics, '[]'))
    RETURNING id;
END;
CREATE OR REPLACE FUNCTION incql.declare_capability(
    adapter text, capability text, coverage text DEFAULT 'covered', diagnostics jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_capability IS 'Records how far an adapter covers a capability.';
CREATE INDEX observations_by_scope ON incql.observations (assertion_id, scope, run_id);
CREATE INDEX observations_failed ON incql.observations (assertion_id, run_id) WHERE outcome IN ('failed', 'mixed');
COMMENT ON TABLE incql.observations IS
    'The append-only stream of results, waivers and corrections. incql.current_state projects it.';
COMMENT ON COLUMN incql.observations.origin IS 'The run''s origin. Only the engine writes "engine".';
COMMENT ON COLUMN incql.observations.basis IS 'The method behind the result, such as row_digest.';
COMMENT ON COLUMN incql.observations.expected_children IS
    'Declares that the run covers this scope, which has so many children.';
COMMENT ON COLUMN incql.observations.fingerprint IS
    'Identifies a discrepancy, so that its waiver survives a rerun that finds it again.';
COMMENT ON COLUMN incql.observations.details IS 'Measurements, such as counts and digests.';
COMMENT ON COLUMN incql.observations.extent IS
    'The scopes that the engine''s run covered: all, failed_scopes, newer_scopes or named_scopes.';
COMMENT ON COLUMN incql.observations.waived_checks IS 'Required checks whose absence a waiver accepts.';
CREATE OR REPLACE FUNCTION incql.observe(
    run bigint, scope text, lifecycle incql.lifecycle, outcome incql.outcome,
    assurance incql.assurance, check_name text DEFAULT NULL, basis text DEFAULT NULL,
    expected_children bigint DEFAULT NULL, covered bigint DEFAULT NULL, total bigint DEFAULT NULL,
    watermark timestamptz DEFAULT NULL, event_time timestamptz DEFAULT NULL,
    finality incql.finality DEFAULT NULL, supersedes bigint DEFAULT NULL,
    fingerprint text DEFAULT NULL, idempotency_key text DEFAULT NULL,
    stream_position bigint DEFAULT NULL, source_snapshot text DEFAULT NULL,
    target_snapshot text DEFAULT NULL, source_commitment text DEFAULT NULL,
    target_commitment text DEFAULT NULL, digest_algorithm text DEFAULT NULL,
    evidence text[] DEFAULT NULL, diagnostics jsonb DEFAULT NULL, details jsonb DEFAULT NULL,
    sample_reference text DEFAULT NULL, quality_observation bigint DEFAULT NULL,
    execution bigint DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_observe';
COMMENT ON FUNCTION incql.observe IS 'Checks a claim, and appends it to the caller''s run.';
CREATE OR REPLACE FUNCTION incql_internal.run_declarations(run bigint)
RETURNS TABLE (scope text, lifecycle incql.lifecycle, children bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.scope::text, (array_agg(o.lifecycle ORDER BY o.id DESC))[1],
           (array_agg(o.expected_children ORDER BY o.id DESC)
                FILTER (WHERE o.expected_children IS NOT NULL))[1]
    FROM incql.observations o
    WHERE o.run_id = run AND o.finality <> 'revoked'
      AND (o.check_name = 'population' OR o.expected_children IS NOT NULL)
      AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = o.id)
    GROUP BY o.scope;
END;
CREATE OR REPLACE FUNCTION incql_internal.declare_last(
    run bigint, scopes text[], children bigint[], lifecycle incql.lifecycle, outcome incql.outcome)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
    SELECT incql.observe(run, d.scope, declare_last.lifecycle, declare_last.outcome, 'unknown',
                         'population', expected_children => d.children, finality => 'final',
                         watermark => newest.watermark, stream_position => newest.stream_position,
                         event_time => newest.event_time)
    FROM unnest(scopes, children) AS d (scope, children),
         (SELECT max(watermark) AS watermark, max(stream_position) AS stream_position,
                 greatest(max(event_time), clock_timestamp()) AS event_time
          FROM incql.observations WHERE run_id = run) newest;
END;
CREATE OR REPLACE FUNCTION incql_internal.declare_children_seen(run bigint, root text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    WITH RECURSIVE seen (scope) AS (
        SELECT scope::text FROM incql.observations o WHERE o.run_id = run AND o.finality <> 'revoked'
        UNION SELECT root COLLATE "C"
        UNION SELECT incql.parent_scope(scope) FROM seen WHERE scope IS NOT NULL
    ), counts (scope, children) AS (
        SELECT incql.parent_scope(scope), count(*) FROM seen GROUP BY 1
        UNION ALL SELECT scope, coalesce(children, 0) FROM incql_internal.run_declarations(run)
        UNION ALL SELECT root, 0
    )
    SELECT incql_internal.declare_last(run, array_agg(scope), array_agg(children),
                                       'complete', 'undetermined')
    FROM (SELECT scope, max(children) AS children FROM counts WHERE scope IS NOT NULL
          GROUP BY scope ORDER BY scope) parents;
END;
CREATE OR REPLACE FUNCTION incql_internal.finish_run(run bigint, covers_all boolean, status text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    open_run record;
BEGIN
    PERFORM incql_internal.require(run, 'run');
    PERFORM incql_internal.require_own_run(run);
    PERFORM incql_internal.require_choice(status, 'status', 'complete', 'errored', 'cancelled');
    IF covers_all AND status <> 'complete' THEN
        RAISE EXCEPTION 'a run that is % cannot cover everything', status USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'The children that it saw may not be all there are.',
            HINT = 'Leave covers_all out.';
    END IF;

    FOR open_run IN
        SELECT r.id, a.name, a.kind
        FROM incql.runs r JOIN incql.assertions a ON a.id = r.assertion_id
        WHERE (r.id = run OR r.set_run_id = run)
          AND NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = r.id)
        ORDER BY r.id DESC
    LOOP
        IF covers_all AND open_run.kind <> 'set' THEN
            PERFORM incql_internal.declare_children_seen(open_run.id, open_run.name);
        ELSIF status <> 'complete' THEN
            -- Or what it left unfinished would read as running for ever.
            PERFORM incql_internal.declare_last(
                open_run.id, array_agg(d.scope ORDER BY d.scope), NULL, 'blocked',
                CASE status WHEN 'errored' THEN 'errored' ELSE 'undetermined' END)
            FROM incql_internal.run_declarations(open_run.id) d
            WHERE d.lifecycle IN ('pending', 'running');
        END IF;
        PERFORM incql_internal.end_run(open_run.id, status);
    END LOOP;

    -- A retry is harmless, but a declaration that comes too late must not vanish.
    IF NOT FOUND AND covers_all AND NOT EXISTS (
        SELECT FROM incql.runs r JOIN incql.observations o ON o.run_id = r.id
        WHERE (r.id = run OR r.set_run_id = run) AND o.expected_children IS NOT NULL)
    THEN
        RAISE EXCEPTION 'run % has ended', run USING
            ERRCODE = 'IQ021',
            DETAIL = 'It ended without declaring its children.',
            HINT = 'Start a new run with incql.start_run().';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.finish_run(
    run bigint, covers_all boolean DEFAULT false, status text DEFAULT 'complete')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.finish_run IS
    'Ends a run. covers_all declares that the children it saw are all there are.';
CREATE OR REPLACE FUNCTION incql_internal.retried_claims(claims incql_internal.claim[])
RETURNS TABLE (id bigint, idempotency_key text, is_same boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.id, c.idempotency_key,
           (o.scope, o.check_name, o.lifecycle, o.outcome, o.assurance, o.finality,
            o.expected_children, o.covered, o.total, o.watermark, o.stream_position, o.supersedes,
            o.fingerprint, o.source_snapshot, o.target_snapshot) IS NOT DISTINCT FROM
           (c.scope, c.check_name, c.lifecycle, c.outcome, c.assurance, c.finality,
            c.expected_children, c.covered, c.total, c.watermark, c.stream_position, c.supersedes,
            c.fingerprint, c.source_snapshot, c.target_snapshot)
    FROM unnest(claims) c,
         LATERAL (SELECT * FROM incql.observations o
                  WHERE o.run_id = c.run_id AND o.idempotency_key = c.idempotency_key OFFSET 0) o;
END;
CREATE OR REPLACE FUNCTION incql_internal.require_triggers() RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_require_triggers';
GRANT EXECUTE ON FUNCTION incql_internal.require_triggers TO incql_writer;
CREATE OR REPLACE VIEW incql.intake AS
SELECT NULL::incql_internal.intake_run AS run, NULL::text AS scope, NULL::incql.lifecycle AS lifecycle,
       NULL::incql.outcome AS outcome, NULL::incql.assurance AS assurance, NULL::text AS check_name,
       NULL::text AS basis, NULL::bigint AS expected_children, NULL::bigint AS covered,
       NULL::bigint AS total, NULL::timestamptz AS watermark, NULL::timestamptz AS event_time,
       NULL::incql.finality AS finality, NULL::bigint AS supersedes, NULL::text AS fingerprint,
       NULL::text AS idempotency_key, NULL::bigint AS stream_position, NULL::text AS source_snapshot,
       NULL::text AS target_snapshot, NULL::text AS source_commitment, NULL::text AS target_commitment,
       NULL::text AS digest_algorithm, NULL::text[] AS evidence, NULL::jsonb AS diagnostics,
       NULL::jsonb AS details, NULL::text AS sample_reference, NULL::bigint AS quality_observation,
       NULL::bigint AS execution
WHERE false;
COMMENT ON VIEW incql.intake IS
    'INSERT or COPY here to report many observations. Each row is a call of incql.observe().';
CREATE OR REPLACE FUNCTION incql_internal.take_in() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_take_in';
COMMENT ON TYPE incql.projection IS 'The state of one scope, as reduced from observations.';
CREATE OR REPLACE FUNCTION incql.project(assertion text, as_of timestamptz DEFAULT NULL, context jsonb DEFAULT NULL)
RETURNS SETOF incql.projection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_project';
COMMENT ON FUNCTION incql.project IS
    'A row per scope of an assertion or set, reduced from the observations recorded up to as_of.';
CREATE OR REPLACE FUNCTION incql.passes(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL, unchanged boolean DEFAULT false,
    min_rows bigint DEFAULT NULL, ignore_severities text[] DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'incql_passes';
COMMENT ON FUNCTION incql.passes IS
    'Whether the assertion is complete, and every part passed with an accepted label.';
CREATE OR REPLACE FUNCTION incql.gate(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL, unchanged boolean DEFAULT false,
    min_rows bigint DEFAULT NULL, ignore_severities text[] DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'incql_gate';
COMMENT ON FUNCTION incql.gate IS 'As incql.passes(), but raises IQ030 with the reasons if not.';
CREATE OR REPLACE FUNCTION incql_internal.passes_0_1(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'incql_passes';
COMMENT ON FUNCTION incql_internal.passes_0_1 IS 'incql.passes(), for views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.passes_0_1 TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.gate_0_1(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'incql_gate';
COMMENT ON FUNCTION incql_internal.gate_0_1 IS 'incql.gate(), for views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.gate_0_1 TO incql_reader;
CREATE INDEX ON incql.observations (assertion_id, run_id);
CREATE INDEX observations_correcting ON incql.observations (assertion_id) WHERE supersedes IS NOT NULL;
CREATE OR REPLACE FUNCTION incql_internal.last_counting_run(
    revision_id bigint, root text, profile_name text, version integer, as_of timestamptz)
RETURNS TABLE (run_id bigint) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT o.run_id FROM incql.observations o
    WHERE o.assertion_id = revision_id AND o.scope = root AND o.expected_children IS NOT NULL
      AND o.profile = profile_name AND o.profile_version = version
      AND o.finality <> 'revoked' AND o.assurance <> 'waived'
      AND (as_of IS NULL OR o.recorded_at <= as_of)
    ORDER BY o.run_id DESC LIMIT 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.failing_runs(revision_id bigint, before_run bigint)
RETURNS TABLE (run_id bigint, failures bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT f.run_id, count(*) FROM incql.observations f
    WHERE f.assertion_id = revision_id AND f.outcome IN ('failed', 'mixed') AND f.run_id < before_run
    GROUP BY f.run_id;
END;
CREATE OR REPLACE FUNCTION incql_internal.runs_up_to_next_count(revision_id bigint, root text, first_run bigint)
RETURNS TABLE (run_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT r.id FROM incql.runs r
    WHERE r.assertion_id = revision_id AND r.id > first_run
      AND r.id <= (SELECT o.run_id FROM incql.observations o
                   WHERE o.assertion_id = revision_id AND o.scope = root AND o.run_id > first_run
                     AND o.expected_children IS NOT NULL
                   ORDER BY o.run_id LIMIT 1)
    UNION ALL
    SELECT first_run;
END;
CREATE OR REPLACE FUNCTION incql_internal.recent_evidence(
    revision_id bigint, first_run bigint, whole_runs bigint[], failing_runs bigint[])
RETURNS TABLE (place tid, scope text) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH failed AS MATERIALIZED (
        SELECT f.scope, run AS run_id
        FROM unnest(failing_runs) AS run,
             LATERAL (SELECT DISTINCT scope::text FROM incql.observations
                      WHERE assertion_id = revision_id AND run_id = run
                        AND outcome IN ('failed', 'mixed')) f
    ), waivers AS MATERIALIZED (
        SELECT scope::text, run_id, waived_observations FROM incql.observations
        WHERE assertion_id = revision_id AND assurance = 'waived'
    ), kept (scope, run_id) AS (
        TABLE failed
        UNION
        SELECT f.scope, (SELECT o.run_id FROM incql.observations o
                         WHERE o.assertion_id = revision_id AND o.scope = f.scope AND o.run_id > f.run_id
                         ORDER BY o.run_id LIMIT 1)
        FROM failed f
        UNION
        SELECT scope, run_id FROM waivers
        UNION
        SELECT w.scope, (SELECT o.run_id FROM incql.observations o WHERE o.id = named)
        FROM waivers w, unnest(w.waived_observations) AS named
        UNION
        SELECT scope::text, run_id FROM incql.observations
        WHERE assertion_id = revision_id AND supersedes IS NOT NULL
    )
    SELECT o.ctid, o.scope::text FROM incql.observations o
    WHERE o.assertion_id = revision_id AND o.run_id >= first_run
    UNION ALL
    SELECT o.ctid, o.scope::text
    FROM (SELECT DISTINCT run FROM unnest(whole_runs) AS run WHERE run < first_run) whole,
         LATERAL (SELECT o.ctid, o.scope FROM incql.observations o
                  WHERE o.assertion_id = revision_id AND o.run_id = whole.run OFFSET 0) o
    UNION ALL
    SELECT o.ctid, k.scope
    FROM (SELECT * FROM kept OFFSET 0) k,
         LATERAL (SELECT o.ctid FROM incql.observations o
                  WHERE o.assertion_id = revision_id AND o.scope = k.scope AND o.run_id = k.run_id
                  OFFSET 0) o
    WHERE k.run_id < first_run AND k.run_id <> ALL (whole_runs);
END;
CREATE OR REPLACE FUNCTION incql_internal.queue_observation() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_queue_observation';
CREATE OR REPLACE FUNCTION incql_internal.queue_assertion() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_queue_assertion';
CREATE OR REPLACE FUNCTION incql_internal.queue_pruned() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO incql_internal.queue (assertion_id, first_id, last_id)
    SELECT a.id, 0, 0 FROM incql_internal.find_assertion(NEW.assertion) a;
    RETURN NULL;
END
$$;
CREATE TRIGGER queue AFTER INSERT ON incql.pruned_runs
    FOR EACH ROW EXECUTE FUNCTION incql_internal.queue_pruned();
ALTER TABLE incql.pruned_runs ENABLE ALWAYS TRIGGER queue;
CREATE OR REPLACE FUNCTION incql_internal.waivers_expiring_between(assertion_id bigint, a timestamptz, b timestamptz)
RETURNS TABLE (scope text, expires_at timestamptz) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT w.scope, w.expires_at FROM incql.observations w
    WHERE w.assertion_id = waivers_expiring_between.assertion_id AND w.assurance = 'waived'
      AND w.expires_at > least(a, b) AND w.expires_at <= greatest(a, b);
END;
CREATE OR REPLACE VIEW incql_internal.outdated_assertions (name, reason, since) AS
SELECT a.name, 'queued', q.queued_at
FROM incql_internal.queue q JOIN incql.assertions a ON a.id = q.assertion_id
UNION ALL
SELECT s.name, 'expiry', w.expires_at
FROM incql_internal.stored_assertions s,
     incql_internal.waivers_expiring_between(s.assertion_id, s.judged_at, statement_timestamp()) w
UNION ALL
-- A restore may load a profile after the runs that name it.
SELECT a.name, 'unbuilt', NULL
FROM incql.assertions a LEFT JOIN incql_internal.stored_assertions s ON s.name = a.name
WHERE a.revision = 1
  AND (s.rule_version IS DISTINCT FROM 2
       OR NOT s.has_profile AND NOT s.is_set AND EXISTS (
           SELECT FROM incql_internal.latest_run(s.assertion_id) r,
                       incql_internal.find_profile(r.profile, r.profile_version)));
CREATE OR REPLACE FUNCTION incql_internal.queued_scopes(revision_id bigint)
RETURNS TABLE (scope text, raises_cover boolean, run_id bigint, corrected_run_id bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.scope,
           CASE WHEN o.expected_children IS NULL AND o.check_name <> 'population' THEN false
                ELSE o.run_id > coalesce((SELECT s.cover FROM incql_internal.stored_scopes s
                                          WHERE s.scope = o.scope), 0) END,
           o.run_id,
           CASE WHEN o.supersedes IS NOT NULL THEN
               (SELECT c.run_id FROM incql.observations c WHERE c.id = o.supersedes) END
    FROM incql_internal.queue q,
         LATERAL (SELECT * FROM incql.observations o
                  WHERE o.id BETWEEN q.first_id AND q.last_id OFFSET 0) o
    WHERE q.assertion_id = revision_id AND o.assertion_id = revision_id;
END;
CREATE OR REPLACE FUNCTION incql_internal.carried_scopes(name text, revision_id bigint, runs bigint[], scopes text[])
RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.scope FROM incql_internal.stored_scopes s
    WHERE s.assertion = name AND s.released_by > 0
      AND s.released_by >= (SELECT min(run) FROM unnest(runs) AS run)
    UNION ALL
    SELECT s.scope FROM incql_internal.stored_scopes s
    WHERE s.assertion = name AND s.awaits_release
      AND CASE WHEN EXISTS (SELECT FROM incql_internal.stored_scopes w
                            WHERE w.assertion = name AND w.awaits_release)
          THEN EXISTS (
              SELECT FROM unnest(scopes) AS changed,
                   LATERAL (SELECT d.run_id, d.expected_children FROM incql.observations d
                            WHERE d.assertion_id = revision_id AND d.scope = changed OFFSET 0) d
              WHERE d.run_id = ANY (runs) AND d.expected_children IS NOT NULL
                AND EXISTS (SELECT FROM incql.observations o WHERE o.run_id = d.run_id
                            OFFSET d.expected_children)) END;
END;
CREATE OR REPLACE FUNCTION incql_internal.lock_stored(assertion text, wait boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM incql_internal.stored_assertions WHERE name = assertion) THEN
        INSERT INTO incql_internal.stored_assertions (name) VALUES (assertion) ON CONFLICT DO NOTHING;
    END IF;
    IF wait THEN
        PERFORM FROM incql_internal.stored_assertions WHERE name = assertion FOR UPDATE;
    ELSE
        PERFORM FROM incql_internal.stored_assertions WHERE name = assertion FOR UPDATE SKIP LOCKED;
    END IF;
    RETURN FOUND;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.store_scopes(scopes incql_internal.stored_scopes[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO incql_internal.stored_scopes SELECT * FROM unnest(scopes)
    ON CONFLICT (scope) DO UPDATE SET
        (assertion, scope, lifecycle, outcome, assurance, assurance_summary, own_assurance, evidence,
         depth, is_leaf, leaves, attested_leaves, proven_leaves, sampled_leaves, unknown_leaves,
         verified_leaves, waived_leaves, combined_leaves, missing_leaves, passed_leaves,
         failed_leaves, mixed_leaves, errored_leaves, skipped_leaves, unsupported_leaves,
         undetermined_leaves, covered, total, observation_ids, revision, profile, context,
         rule_version, diagnostics, is_shown, awaits_release, released_by, cover, memo)
        = ROW(excluded.*);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.differing_rows(root incql.projection) RETURNS numeric
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF root.failed_leaves + root.mixed_leaves NOT BETWEEN 1 AND 1000 THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT sum((SELECT incql_internal.differences_found(o) FROM incql.observations o WHERE o.id = shown))
            FROM unnest(coalesce(nullif((SELECT members FROM incql_internal.find_assertion(root.assertion)), '{}'),
                                 ARRAY[root.assertion])) AS name
            JOIN incql_internal.stored_scopes s ON s.assertion = name AND s.outcome <> 'passed' AND s.is_shown,
                 unnest(s.observation_ids) AS shown);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.finish_refresh(
    root incql.projection, revision_id bigint, of_set boolean, new_basis text, judged timestamptz,
    queue_rows tid[])
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_state CONSTANT text := ROW(root.revision, root.profile, root.lifecycle, root.outcome,
                                   root.assurance_summary, root.evidence, root.failed_leaves, root.mixed_leaves,
                                   root.errored_leaves, incql_internal.differing_rows(root))::text;
    queued_a_set boolean := false;
BEGIN
    DELETE FROM incql_internal.queue WHERE ctid = ANY (queue_rows);
    IF new_state IS DISTINCT FROM
       (SELECT root_state FROM incql_internal.stored_assertions WHERE name = root.assertion) THEN
        -- Any role can listen, so the payload says nothing to one that cannot read the evidence.
        PERFORM pg_notify('incql_state', revision_id::text);
        INSERT INTO incql_internal.queue (assertion_id)
        SELECT s.id FROM incql.assertions s
        WHERE s.kind = 'set' AND root.assertion = ANY (s.members) AND NOT of_set
          AND s.id = (SELECT latest.id FROM incql_internal.find_assertion(s.name) latest);
        queued_a_set := FOUND;
    END IF;
    UPDATE incql_internal.stored_assertions
    SET assertion_id = revision_id, is_set = of_set, has_profile = root.profile IS NOT NULL,
        rule_version = root.rule_version, basis = new_basis, judged_at = judged, root_state = new_state
    WHERE name = root.assertion;
    RETURN queued_a_set;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.refresh_assertion(assertion text, from_nothing boolean) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_refresh_assertion';
CREATE OR REPLACE FUNCTION incql_internal.refresh(assertion text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scopes bigint := 0;
    outdated text;
BEGIN
    IF assertion IS NOT NULL THEN
        RETURN incql_internal.refresh_assertion((incql_internal.current_assertion(assertion)).name, false);
    END IF;
    PERFORM incql_internal.flush_lineage();
    -- The first round queues the sets whose members it changed.
    FOR round IN 1..2 LOOP
        FOR outdated IN SELECT DISTINCT name FROM incql_internal.outdated_assertions ORDER BY name LOOP
            scopes := scopes + incql_internal.refresh_assertion(outdated, false);
        END LOOP;
    END LOOP;
    RETURN scopes;
END
$$;
CREATE OR REPLACE FUNCTION incql.refresh(assertion text DEFAULT NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.refresh IS
    'Brings stored state up to date, as the worker does. Returns how many scopes it reduced.';
CREATE OR REPLACE FUNCTION incql_internal.named_or_all(assertion text) RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (incql_internal.current_assertion(assertion)).name WHERE assertion IS NOT NULL
    UNION ALL
    SELECT name FROM incql.assertions WHERE assertion IS NULL AND revision = 1
    ORDER BY 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.rebuild(assertion text) RETURNS bigint LANGUAGE sql
RETURN (SELECT coalesce(sum(incql_internal.refresh_assertion(name, true)), 0)
        FROM incql_internal.named_or_all(assertion) AS name);
CREATE OR REPLACE FUNCTION incql.rebuild(assertion text DEFAULT NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.rebuild IS
    'Replaces stored state with a reduction of the observations. Returns how many scopes it stored.';
CREATE OR REPLACE FUNCTION incql_internal.is_up_to_date(assertion text, scope text) RETURNS boolean
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_is_up_to_date';
CREATE OR REPLACE FUNCTION incql_internal.unstored_rows(assertion text) RETURNS SETOF incql.projection
LANGUAGE c STABLE STRICT ROWS 3 AS 'MODULE_PATHNAME', 'incql_unstored_rows';
GRANT EXECUTE ON FUNCTION incql_internal.is_up_to_date TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.unstored_rows TO incql_reader;
CREATE OR REPLACE VIEW incql.current_state AS
SELECT s.assertion, s.scope, s.lifecycle, s.outcome, s.assurance, s.assurance_summary,
       s.own_assurance, s.evidence, s.depth, s.is_leaf, s.leaves, s.attested_leaves,
       s.proven_leaves, s.sampled_leaves, s.unknown_leaves, s.verified_leaves, s.waived_leaves,
       s.combined_leaves, s.missing_leaves, s.passed_leaves, s.failed_leaves, s.mixed_leaves,
       s.errored_leaves, s.skipped_leaves, s.unsupported_leaves, s.undetermined_leaves, s.covered,
       s.total, s.observation_ids, s.revision, s.profile, s.context, s.rule_version, s.diagnostics
FROM incql_internal.stored_scopes s
WHERE s.is_shown AND incql_internal.is_up_to_date(s.assertion, s.scope)
UNION ALL
SELECT a.name, p.scope, p.lifecycle, p.outcome, p.assurance, p.assurance_summary,
       p.own_assurance, p.evidence, p.depth, p.is_leaf, p.leaves, p.attested_leaves,
       p.proven_leaves, p.sampled_leaves, p.unknown_leaves, p.verified_leaves, p.waived_leaves,
       p.combined_leaves, p.missing_leaves, p.passed_leaves, p.failed_leaves, p.mixed_leaves,
       p.errored_leaves, p.skipped_leaves, p.unsupported_leaves, p.undetermined_leaves, p.covered,
       p.total, p.observation_ids, p.revision, p.profile, p.context, p.rule_version, p.diagnostics
FROM incql.assertions a, incql_internal.unstored_rows(a.name) p
WHERE a.revision = 1;
COMMENT ON VIEW incql.current_state IS
    'incql.project() of every assertion, now. What is not yet stored is reduced as it is read.';
CREATE OR REPLACE FUNCTION incql.check_stored_state(assertion text DEFAULT NULL)
RETURNS TABLE (scope text, stored jsonb, projected jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT d.* FROM incql_internal.named_or_all(assertion) AS name, LATERAL (
        SELECT scope, s.state, p.state
        FROM (SELECT c.scope, to_jsonb(c) AS state FROM incql.current_state c WHERE c.assertion = name) s
        FULL JOIN (SELECT r.scope, to_jsonb(r) AS state FROM incql.project(name) r) p USING (scope)
        WHERE s.state IS DISTINCT FROM p.state) d;
END;
COMMENT ON FUNCTION incql.check_stored_state IS
    'A row for each scope at which incql.current_state differs from incql.project(); none when sound.';
GRANT EXECUTE ON FUNCTION incql_internal.named_or_all TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.current_assertion TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.find_assertion TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.require TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.record_approval(draft incql.observations) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run incql.runs;
BEGIN
    SELECT draft.assertion_id, 'approval', draft.profile, draft.profile_version
    INTO run.assertion_id, run.origin, run.profile, run.profile_version;
    run.id := incql_internal.open_run(run);
    INSERT INTO incql.observations
        (run_id, origin, event_time, assertion_id, profile, profile_version, scope, check_name,
         source_snapshot, target_snapshot, watermark, stream_position, lifecycle, outcome, assurance,
         finality, basis, supersedes, waived_observations, waived_checks, expires_at, reason,
         waiver_source, evidence, details)
    VALUES (run.id, run.origin, clock_timestamp(), draft.assertion_id, draft.profile,
            draft.profile_version, draft.scope, draft.check_name, draft.source_snapshot,
            draft.target_snapshot, draft.watermark, draft.stream_position, draft.lifecycle,
            draft.outcome, draft.assurance, draft.finality, draft.basis, draft.supersedes,
            draft.waived_observations, draft.waived_checks, draft.expires_at, draft.reason,
            draft.waiver_source, draft.evidence, jsonb_build_object('login', SESSION_USER))
    RETURNING id INTO draft.id;
    PERFORM incql_internal.end_run(run.id, 'complete');
    RETURN draft.id;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.waivable(
    scope text, OUT observations bigint[], OUT checks text[], OUT outcome incql.outcome,
    OUT context_of bigint)
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_waivable';
CREATE OR REPLACE FUNCTION incql_internal.waive(
    scope text, reason text, evidence text, source text, expires_at timestamptz)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named record;
    draft incql.observations;
BEGIN
    PERFORM incql_internal.require(scope, 'scope');
    source := coalesce(source, incql_internal.caller());
    IF (reason ~ '\S' AND evidence ~ '\S' AND source ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'a waiver needs a reason, a source and evidence' USING
            ERRCODE = 'IQ013',
            DETAIL = 'At least one of them is NULL or blank.',
            HINT = 'Say why the exception is accepted, and refer to a ticket or a document.';
    END IF;
    IF expires_at <= clock_timestamp() THEN
        RAISE EXCEPTION 'the waiver would already have expired' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('expires_at is %s.', expires_at),
            HINT = 'Give a time in the future, or none.';
    END IF;

    -- A set shows each member's scope below its own name.
    IF EXISTS (SELECT FROM incql_internal.find_assertion(incql_internal.root_scope(scope)) a
               WHERE split_part(scope, '/', 2) = ANY (a.members)) THEN
        scope := substr(scope, strpos(scope, '/') + 1);
    END IF;
    SELECT * INTO named FROM incql_internal.waivable(scope);
    SELECT * INTO STRICT draft FROM incql.observations o WHERE o.id = named.context_of;
    draft.check_name := 'waiver';
    draft.basis := 'waiver';
    draft.lifecycle := 'complete';
    draft.outcome := named.outcome;
    draft.assurance := 'waived';
    draft.finality := 'final';
    draft.supersedes := NULL;
    draft.waived_observations := named.observations;
    draft.waived_checks := named.checks;
    draft.expires_at := expires_at;
    draft.reason := reason;
    draft.waiver_source := source;
    draft.evidence := ARRAY[evidence];

    -- A retry must not leave a twin that stays in force when this waiver is revoked.
    RETURN coalesce((
        SELECT min(w.id) FROM incql.observations w
        WHERE w.assertion_id = draft.assertion_id AND w.scope = draft.scope
          AND w.assurance = 'waived' AND w.recorded_by = incql_internal.caller()
          AND coalesce(w.details ->> 'login', SESSION_USER) = SESSION_USER
          AND (w.profile, w.profile_version, w.waived_observations, w.waived_checks, w.expires_at,
               w.reason, w.waiver_source, w.evidence) IS NOT DISTINCT FROM
              (draft.profile, draft.profile_version, draft.waived_observations, draft.waived_checks,
               draft.expires_at, draft.reason, draft.waiver_source, draft.evidence)
          AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = w.id)
    ), incql_internal.record_approval(draft));
END
$$;
CREATE OR REPLACE FUNCTION incql.waive(
    scope text, reason text, evidence text, source text DEFAULT NULL,
    expires_at timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.waive IS
    'Accepts what did not pass at one scope. The failure stays on record, and is never a pass.';
CREATE OR REPLACE FUNCTION incql_internal.require_correctable(observation bigint) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_require_correctable';
CREATE OR REPLACE FUNCTION incql_internal.revoke(observation bigint, reason text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.observations;
    earlier bigint;
BEGIN
    PERFORM incql_internal.require(observation, 'observation');
    IF (reason ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'a revocation needs a reason' USING
            ERRCODE = 'IQ022',
            DETAIL = 'The reason is NULL or blank.',
            HINT = 'Say what was wrong with the observation.';
    END IF;
    PERFORM incql_internal.require_correctable(observation);
    SELECT min(o.id) INTO earlier FROM incql.observations o
    WHERE o.supersedes = observation AND o.finality = 'revoked';
    IF earlier IS NOT NULL THEN
        RETURN earlier;
    END IF;

    SELECT * INTO STRICT draft FROM incql.observations o WHERE o.id = observation;
    draft.basis := 'revocation';
    draft.lifecycle := 'superseded';
    draft.outcome := 'undetermined';
    draft.assurance := 'unknown';
    draft.finality := 'revoked';
    draft.supersedes := observation;
    draft.waived_observations := NULL;
    draft.waived_checks := NULL;
    draft.expires_at := NULL;
    draft.reason := reason;
    draft.waiver_source := NULL;
    draft.evidence := ARRAY[]::text[];
    RETURN incql_internal.record_approval(draft);
END
$$;
CREATE OR REPLACE FUNCTION incql.revoke(observation bigint, reason text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.revoke IS
    'Withdraws an observation or a waiver. What it had displaced does not come back.';
CREATE OR REPLACE VIEW incql.history AS
SELECT o.id, a.name AS assertion, a.revision, o.run_id, o.scope, o.check_name, o.lifecycle,
       o.outcome, o.assurance, o.finality, o.basis, o.origin, o.covered, o.total, o.profile,
       o.profile_version, o.source_snapshot, o.target_snapshot, o.watermark, o.stream_position,
       o.event_time, o.recorded_at, o.recorded_by, o.supersedes,
       (SELECT min(later.id) FROM incql.observations later WHERE later.supersedes = o.id)
           AS superseded_by,
       o.reason, o.evidence, o.details, o.diagnostics
FROM incql.observations o
JOIN incql.assertions a ON a.id = o.assertion_id;
COMMENT ON VIEW incql.history IS 'Every observation, with its assertion and what corrected it.';
CREATE OR REPLACE VIEW incql.waivers AS
WITH applying AS (
    SELECT unnest(s.observation_ids) AS id FROM incql.current_state s
    WHERE s.own_assurance = 'waived'
      AND s.assertion = ANY (ARRAY(
          SELECT DISTINCT incql_internal.root_scope(scope) FROM incql.observations
          WHERE assurance = 'waived'))
)
SELECT w.id, a.name AS assertion, a.revision, w.scope, w.outcome,
       CASE WHEN revocation.id IS NOT NULL THEN 'revoked'
            WHEN w.expires_at <= statement_timestamp() THEN 'expired'
            WHEN w.id IN (SELECT id FROM applying) THEN 'applies'
            ELSE 'lapsed' END AS status,
       w.reason, w.waiver_source AS source, w.evidence[1] AS evidence, w.recorded_by AS waived_by,
       w.recorded_at AS waived_at, w.expires_at, w.waived_observations, w.waived_checks,
       revocation.recorded_by AS revoked_by, revocation.recorded_at AS revoked_at,
       w.details ->> 'login' AS login
FROM incql.observations w
JOIN incql.assertions a ON a.id = w.assertion_id
LEFT JOIN LATERAL (SELECT r.id, r.recorded_by, r.recorded_at FROM incql.observations r
                   WHERE r.supersedes = w.id ORDER BY r.id LIMIT 1) revocation ON true
WHERE w.assurance = 'waived';
COMMENT ON VIEW incql.waivers IS 'Every waiver, and whether it applies, lapsed, expired or was revoked.';
CREATE OR REPLACE VIEW incql.run_history AS
SELECT r.id, a.name AS assertion, a.revision, r.set_run_id, r.origin, r.recorded_by AS owner,
       coalesce(e.status, 'open') AS status, r.recorded_at AS started_at, e.recorded_at AS ended_at,
       r.profile, r.profile_version, r.source_snapshot, r.target_snapshot, r.watermark,
       r.stream_position, r.adapter, r.binding,
       (SELECT count(*) FROM incql.observations o WHERE o.run_id = r.id) AS observations,
       ARRAY(SELECT x.id FROM incql.execution_observations x WHERE x.run_id = r.id ORDER BY x.id)
           AS execution_ids,
       (SELECT coalesce(sum(p.observations), 0)::bigint FROM incql.pruned_runs p WHERE p.run_id = r.id)
           AS pruned_observations
FROM incql.runs r
JOIN incql.assertions a ON a.id = r.assertion_id
LEFT JOIN incql.run_endings e ON e.run_id = r.id;
COMMENT ON VIEW incql.run_history IS 'Every run, with its owner, context, start and end.';
CREATE OR REPLACE FUNCTION incql.events(run bigint, after bigint DEFAULT 0, max_rows bigint DEFAULT NULL)
RETURNS SETOF incql.history LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    followed bigint;
    horizon bigint;
BEGIN
    PERFORM incql_internal.require(run, 'run');
    IF pg_is_in_recovery()
       OR current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE EXCEPTION 'incql.events() needs READ COMMITTED, on the primary' USING
            ERRCODE = 'IQ060',
            DETAIL = 'Otherwise it cannot tell which earlier ids are yet to appear.',
            HINT = 'Read incql.history instead, once the run has ended.';
    END IF;
    PERFORM incql_internal.require_record('incql.runs', run);
    PERFORM incql_internal.refuse_pruned('run ' || run, max(p.before)) FROM incql.pruned_runs p
    WHERE p.run_id IN (SELECT run UNION ALL SELECT r.id FROM incql.runs r WHERE r.set_run_id = run);
    SELECT coalesce(r.set_run_id, r.id) INTO followed FROM incql.runs r WHERE r.id = run;

    -- Three steps, in this order. Whoever has an id up to the last one took a lock before that.
    -- Either we see the lock, or the transaction has ended by the time we read the rows.
    horizon := pg_sequence_last_value('incql.observations_id_seq');
    -- A lock holds the low 32 bits of its run and of its id, which may be beyond the horizon.
    SELECT horizon - coalesce(max((horizon - l.second_key)::bit(32)::integer)
                              FILTER (WHERE (horizon - l.second_key)::bit(32)::integer > 0), 0)
    INTO horizon FROM incql_internal.locks l
    WHERE l.kind = 'run_writer' AND l.is_here AND l.first_key IN (0, followed & 4294967295)
      AND l.pid IS DISTINCT FROM pg_backend_pid();
    RETURN QUERY
    SELECT h.* FROM (SELECT run AS id UNION ALL SELECT r.id FROM incql.runs r WHERE r.set_run_id = run) part,
         LATERAL (SELECT * FROM incql.history h
                  WHERE h.run_id = part.id AND h.id > coalesce(after, 0) AND h.id <= horizon
                  ORDER BY h.id LIMIT max_rows) h
    ORDER BY h.id LIMIT max_rows;
END
$$;
COMMENT ON FUNCTION incql.events IS
    'A run''s observations after an id, in order. No row with a lower id than these can come later.';
GRANT EXECUTE ON FUNCTION incql_internal.require_record TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.catalog_change(relation text, layout jsonb, mark jsonb) RETURNS text
LANGUAGE c STABLE STRICT COST 50 AS 'MODULE_PATHNAME', 'incql_catalog_change';
CREATE OR REPLACE FUNCTION incql_internal.relation_changes(assertion text)
RETURNS TABLE (relation text, change text, weight integer) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT DISTINCT p.relation, change,
           array_position('{truncated_or_rewritten,definition_changed,replaced,dropped}', change)
    FROM incql_internal.find_assertion(assertion) named,
         unnest(named.name || named.members) AS member,
         incql_internal.find_assertion(member) a,
         LATERAL (SELECT DISTINCT ON (p.relation) p.relation, p.layout, p.mark FROM incql.read_points p
                  WHERE p.run_id = (SELECT r.id FROM incql.runs r
                                    WHERE r.assertion_id = a.id AND r.origin = 'engine'
                                      AND (SELECT true FROM incql.read_points q WHERE q.run_id = r.id LIMIT 1)
                                    ORDER BY r.id DESC LIMIT 1)
                  ORDER BY p.relation, p.id DESC) p,
         incql_internal.catalog_change(p.relation, p.layout, p.mark) AS change
    WHERE change IS NOT NULL;
END;
CREATE OR REPLACE FUNCTION incql_internal.relation_change(assertion text, OUT change text, OUT relations text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (array_agg(c.change ORDER BY c.weight DESC))[1], string_agg(DISTINCT c.relation, ', ')
    FROM incql_internal.relation_changes(assertion) c;
END;
CREATE OR REPLACE FUNCTION incql_internal.relation_change_diagnostics(assertion text, as_of timestamptz)
RETURNS jsonb LANGUAGE sql STABLE
RETURN coalesce((
    SELECT jsonb_build_array(jsonb_build_object(
               'code', 'relation_changed', 'change', c.change,
               'message', left(format('Changed since the check: %s.', c.relations), 1000),
               'hint', 'See incql.changed_since(), and run the check again.'))
    FROM incql_internal.relation_change(assertion) c
    WHERE as_of IS NULL AND c.change IS NOT NULL), '[]');
GRANT EXECUTE ON FUNCTION incql_internal.catalog_change TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.relation_changes TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.relation_change TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.relation_change_diagnostics TO incql_reader;
CREATE OR REPLACE VIEW incql.assertion_status AS
SELECT a.name AS assertion, a.id AS assertion_id, a.revision, a.kind, a.intent, a.severity,
       s.lifecycle::text, s.outcome::text, s.assurance::text, s.assurance_summary, s.evidence,
       s.leaves, s.passed_leaves, s.failed_leaves + s.mixed_leaves AS failed_leaves, s.errored_leaves,
       s.verified_leaves + s.proven_leaves AS checked_leaves, s.waived_leaves, s.missing_leaves,
       s.covered, s.total, s.profile, r.id AS last_run_id, r.recorded_at AS last_run_started_at,
       e.recorded_at AS last_run_ended_at,
       CASE WHEN r.id IS NOT NULL THEN coalesce(e.status, 'open') END AS last_run_status,
       (incql_internal.relation_change(a.name)).change AS relation_change,
       (incql_internal.relation_change(a.name)).relations AS changed_relations
FROM incql.assertions a
CROSS JOIN LATERAL (SELECT * FROM incql.current_state s
                    WHERE s.assertion = a.name AND s.scope = a.name OFFSET 0) s
LEFT JOIN LATERAL incql_internal.latest_run(a.id) r ON true
LEFT JOIN incql.run_endings e ON e.run_id = r.id
WHERE NOT EXISTS (SELECT FROM incql.assertions later
                  WHERE later.name = a.name AND later.revision > a.revision)
  AND a.name NOT IN (SELECT assertion FROM incql_internal.retired_assertions);
COMMENT ON VIEW incql.assertion_status IS 'A row per assertion or set: its state now, and its last run.';
CREATE OR REPLACE VIEW incql.failing_scopes AS
SELECT s.assertion, s.scope, incql.parent_scope(s.scope) AS parent_scope, s.depth, s.lifecycle::text,
       s.outcome::text, s.assurance_summary, s.own_assurance IS NOT DISTINCT FROM 'waived' AS is_waived,
       f.failing_checks,
       (SELECT string_agg(DISTINCT d ->> 'code', ', ') FROM jsonb_array_elements(s.diagnostics) d)
           AS diagnostic_codes,
       s.covered, s.total, f.last_run_id, f.last_failed_at,
       (incql_internal.relation_change(s.assertion)).change AS relation_change
FROM incql.current_state s,
     LATERAL (SELECT string_agg(DISTINCT o.check_name, ', ') AS failing_checks,
                     max(o.run_id) AS last_run_id, max(o.recorded_at) AS last_failed_at
              FROM incql.observations o
              WHERE o.id = ANY (s.observation_ids) AND o.scope = s.scope AND o.assurance <> 'waived'
                AND o.outcome IN ('failed', 'mixed', 'errored', 'unsupported')) f
WHERE s.outcome <> 'passed' AND f.failing_checks IS NOT NULL
  AND s.assertion NOT IN (SELECT assertion FROM incql_internal.retired_assertions);
COMMENT ON VIEW incql.failing_scopes IS
    'A row per scope with a check of its own that failed, errored or is unsupported, waived or not.';
CREATE OR REPLACE VIEW incql.open_waivers AS
SELECT w.id AS waiver_id, w.assertion, w.scope::text, w.outcome::text, w.status, w.reason, w.source,
       w.evidence, w.waived_by, w.waived_at, w.expires_at,
       CASE WHEN isfinite(w.expires_at)
            THEN round(extract(epoch FROM w.expires_at - statement_timestamp()) / 86400, 2) END AS days_left,
       coalesce(w.expires_at <= statement_timestamp() + '7 days', false) AS is_expiring, w.login
FROM incql.waivers w
WHERE w.status IN ('applies', 'lapsed')
  AND NOT EXISTS (SELECT FROM incql.assertions later
                  WHERE later.name = w.assertion AND later.revision > w.revision)
  AND w.assertion NOT IN (SELECT assertion FROM incql_internal.retired_assertions);
COMMENT ON VIEW incql.open_waivers IS
    'A row per waiver of a current revision that is neither revoked nor expired.';
CREATE OR REPLACE VIEW incql.daily_history AS
SELECT a.name AS assertion, (o.recorded_at AT TIME ZONE 'UTC')::date AS day, o.outcome::text,
       o.assurance::text, count(*) AS observations, count(DISTINCT o.scope) AS scopes,
       count(DISTINCT o.run_id) AS runs,
       coalesce(min(o.recorded_at AT TIME ZONE 'UTC')::date
                < incql_internal.pruned_before(a.name) AT TIME ZONE 'UTC', false) AS is_pruned
FROM incql.observations o JOIN incql.assertions a ON a.id = o.assertion_id
WHERE o.lifecycle = 'complete' AND o.finality <> 'revoked'
  AND (o.check_name <> 'population' OR o.outcome = 'errored')
GROUP BY a.name, day, o.outcome, o.assurance;
COMMENT ON VIEW incql.daily_history IS
    'The complete results and waivers recorded on each day, by assertion, outcome and assurance.';
DO $replay$
DECLARE
    described record;
BEGIN
    FOR described IN
        SELECT DISTINCT ON (a.attrelid, a.attname) a.attrelid::regclass AS view, a.attname, d.meaning
        FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
        JOIN (VALUES
            ('assertion', 'The assertion''s name.'),
            ('assertion_id', 'The current revision''s id, which NOTIFY incql_state carries.'),
            ('revision', 'Counts the assertion''s definitions, from 1.'),
            ('kind', 'declared (checked by outside jobs), comparison (by the engine) or set.'),
            ('intent', 'What the assertion is meant to establish.'),
            ('severity', 'How much a failure matters, in its declarer''s words.'),
            ('scope', 'The part of the assertion, as a path.'),
            ('parent_scope', 'The scope one level up, or NULL for the root.'),
            ('depth', 'How far below the root the scope is.'),
            ('lifecycle', 'pending, running, blocked or complete.'),
            ('outcome', 'passed, failed, mixed, errored, skipped, unsupported or undetermined.'),
            ('assurance', 'How the results are known. The words have no order of strength.'),
            ('assertion_status.assurance', 'The label that all leaves share, or else NULL.'),
            ('assurance_summary', 'Leaves by label, as in "verified:399/400, waived:1/400".'),
            ('evidence', 'present, partial or missing.'),
            ('open_waivers.evidence', 'The ticket or document behind the waiver.'),
            ('leaves', 'Scopes with none below them, and declared ones not yet seen.'),
            ('passed_leaves', 'Leaves that passed, under any label.'),
            ('failed_leaves', 'Leaves that failed or are mixed, waived or not.'),
            ('errored_leaves', 'Leaves whose check could not be finished.'),
            ('checked_leaves', 'Leaves that are verified or proven, whether they passed or failed.'),
            ('waived_leaves', 'Leaves under a waiver.'),
            ('missing_leaves', 'Leaves with no evidence.'),
            ('covered', 'How many rows were checked, where that was reported.'),
            ('total', 'How many rows there are, if every leaf says.'),
            ('profile', 'What "equal" means to the current evidence.'),
            ('last_run_id', 'The latest run.'),
            ('failing_scopes.last_run_id', 'The latest run among the failing checks.'),
            ('last_run_started_at', 'When the latest run started.'),
            ('last_run_ended_at', 'When the latest run ended, if it has.'),
            ('last_run_status', 'open, complete, errored or cancelled. It is not the verdict.'),
            ('relation_change', 'dropped, replaced, definition_changed or truncated_or_rewritten, if the '
                                'catalogs show that of a local relation since it was read. NULL says nothing of its rows.'),
            ('changed_relations', 'The names of those relations, joined by commas.'),
            ('is_waived', 'Whether a waiver applies to the scope.'),
            ('failing_checks', 'The names of the checks that did not pass, joined by commas.'),
            ('diagnostic_codes', 'The codes of the scope''s diagnostics, joined by commas.'),
            ('last_failed_at', 'When the latest of those failures was recorded.'),
            ('waiver_id', 'The observation to give to incql.revoke().'),
            ('status', 'applies, or lapsed when the scope is no longer as the waiver found it.'),
            ('reason', 'Why the exception was accepted.'),
            ('source', 'On whose authority.'),
            ('waived_by', 'The role that recorded the waiver.'),
            ('login', 'The session''s user, who may have taken that role with SET ROLE.'),
            ('waived_at', 'When it was recorded.'),
            ('expires_at', 'When it ends, or NULL for never.'),
            ('days_left', 'Days until it ends, or NULL for never.'),
            ('is_expiring', 'Whether it ends within seven days.'),
            ('day', 'The day, in UTC, on which they were recorded.'),
            ('observations', 'How many were recorded, those corrected since included.'),
            ('scopes', 'How many scopes they are of.'),
            ('is_pruned', 'Whether incql.prune() may have removed passes of that day.'),
            ('runs', 'How many runs they are of.')
        ) d (name, meaning) ON d.name IN (a.attname, c.relname || '.' || a.attname)
        WHERE c.relnamespace = 'incql'::regnamespace
          AND c.relname IN ('assertion_status', 'failing_scopes', 'open_waivers', 'daily_history')
        ORDER BY a.attrelid, a.attname, length(d.name) DESC
    LOOP
        EXECUTE format('COMMENT ON COLUMN %s.%I IS %L', described.view, described.attname,
                       described.meaning);
    END LOOP;
END
$replay$;
CREATE TYPE incql_internal.run_tally AS (
    outcomes text[], assurances text[], leaves bigint, passed_leaves bigint, failed_leaves bigint,
    errored_leaves bigint, rows_checked numeric, differences numeric);
CREATE OR REPLACE FUNCTION incql_internal.differences_found(o incql.observations) RETURNS numeric
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN (o).origin = 'engine' THEN coalesce(
    ((o).details ->> 'missing')::numeric + ((o).details ->> 'extra')::numeric + ((o).details ->> 'changed')::numeric,
    ((o).details ->> 'violations')::numeric) END;
CREATE OR REPLACE FUNCTION incql_internal.is_taken_back(failure incql.observations) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (
    SELECT FROM incql.observations o
    WHERE o.assertion_id = (failure).assertion_id AND o.scope = (failure).scope AND o.run_id = (failure).run_id
      AND o.check_name = (failure).check_name
      AND (o.supersedes = (failure).id
           OR o.lifecycle = 'complete' AND o.outcome IN ('passed', 'failed', 'mixed')
              AND (o.assurance IN ('verified', 'proven') OR o.assurance = (failure).assurance)
              AND (o.watermark < (failure).watermark OR o.stream_position < (failure).stream_position) IS NOT TRUE
              AND (o.watermark > (failure).watermark OR o.stream_position > (failure).stream_position
                   OR (o.event_time, o.id) > ((failure).event_time, (failure).id))));
CREATE OR REPLACE FUNCTION incql_internal.tally_of_run(run bigint) RETURNS SETOF incql_internal.run_tally
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    WITH said AS (
        SELECT DISTINCT ON (o.scope, o.check_name) o.scope, o.assurance::text, o.covered,
               CASE WHEN o.outcome = 'passed' AND o.lifecycle <> 'complete' THEN 'undetermined'
                    ELSE o.outcome::text END AS outcome,
               incql_internal.differences_found(o) AS differences, o.check_name = 'clause' AS shares_rows
        FROM incql.observations o
        WHERE o.run_id = run AND (o.check_name <> 'population' OR o.outcome = 'errored')
        ORDER BY o.scope, o.check_name,
                 CASE WHEN o.outcome NOT IN ('failed', 'mixed') THEN 2
                      WHEN incql_internal.is_taken_back(o) THEN 3 ELSE 1 END, o.id DESC
    ), scopes AS (
        SELECT every(outcome = 'passed') AS passed, bool_or(outcome IN ('failed', 'mixed')) AS failed,
               bool_or(outcome = 'errored') AS errored, max(covered) AS covered, sum(differences) AS differences,
               bool_or(shares_rows) AS shares_rows
        FROM said GROUP BY scope
    )
    SELECT pruned.* FROM (SELECT result FROM incql.pruned_runs WHERE run_id = run ORDER BY id LIMIT 1) p,
                         jsonb_populate_record(NULL::incql_internal.run_tally, p.result) pruned
    UNION ALL
    SELECT ARRAY(SELECT DISTINCT outcome FROM said ORDER BY 1), ARRAY(SELECT DISTINCT assurance FROM said ORDER BY 1),
           count(*), count(*) FILTER (WHERE passed), count(*) FILTER (WHERE failed), count(*) FILTER (WHERE errored),
           CASE WHEN bool_or(shares_rows) THEN max(covered) ELSE sum(covered) END, sum(differences)
    FROM scopes HAVING NOT EXISTS (SELECT FROM incql.pruned_runs WHERE run_id = run);
END;
GRANT EXECUTE ON FUNCTION incql_internal.tally_of_run TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.differences_found TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.is_taken_back TO incql_reader;
CREATE OR REPLACE VIEW incql.run_results AS
SELECT r.id AS run_id, a.name AS assertion, r.set_run_id, r.origin, coalesce(e.status, 'open') AS status,
       CASE WHEN cardinality(t.outcomes) > 1 THEN 'mixed'
            WHEN t.outcomes = '{passed}' AND (t.is_undetermined OR e.status IS DISTINCT FROM 'complete')
                THEN 'undetermined'
            ELSE coalesce(t.outcomes[1], 'undetermined') END AS outcome,
       t.assurance, r.recorded_at AS started_at, e.recorded_at AS ended_at,
       extract(epoch FROM e.recorded_at - r.recorded_at) AS seconds,
       t.leaves, t.passed_leaves, t.failed_leaves, t.errored_leaves, t.rows_checked, t.differences
FROM incql.runs r
JOIN incql.assertions a ON a.id = r.assertion_id
LEFT JOIN incql.run_endings e ON e.run_id = r.id
CROSS JOIN LATERAL (
    WITH parts AS (
        SELECT tally.* FROM (SELECT r.id UNION ALL SELECT id FROM incql.runs WHERE set_run_id = r.id) part,
                            incql_internal.tally_of_run(part.id) tally
    )
    SELECT ARRAY(SELECT unnest(outcomes) FROM parts EXCEPT SELECT 'undetermined') AS outcomes,
           bool_or('undetermined' = ANY (outcomes)) AS is_undetermined,
           (SELECT string_agg(DISTINCT label, '+' ORDER BY label) FROM parts, unnest(assurances) label) AS assurance,
           sum(leaves)::bigint AS leaves, sum(passed_leaves)::bigint AS passed_leaves,
           sum(failed_leaves)::bigint AS failed_leaves, sum(errored_leaves)::bigint AS errored_leaves,
           sum(rows_checked) AS rows_checked, sum(differences) AS differences
    FROM parts) t
WHERE r.origin <> 'approval';
COMMENT ON VIEW incql.run_results IS 'A row per run, with what it found by itself. Pruning leaves it as it is.';
COMMENT ON COLUMN incql.run_results.run_id IS 'The run.';
COMMENT ON COLUMN incql.run_results.assertion IS 'The name of the assertion or the set.';
COMMENT ON COLUMN incql.run_results.set_run_id IS 'The run of a set that counts this one again, or NULL.';
COMMENT ON COLUMN incql.run_results.origin IS 'engine, reported (by a job) or imported (from a bundle).';
COMMENT ON COLUMN incql.run_results.status IS 'open, complete, errored or cancelled. It is not the verdict.';
COMMENT ON COLUMN incql.run_results.outcome IS 'Of the scopes that this run checked, and before any waiver.';
COMMENT ON COLUMN incql.run_results.assurance IS 'The labels of its results, joined by "+".';
COMMENT ON COLUMN incql.run_results.started_at IS 'When it was opened.';
COMMENT ON COLUMN incql.run_results.ended_at IS 'When it ended, if it has.';
COMMENT ON COLUMN incql.run_results.seconds IS 'How long it was open.';
COMMENT ON COLUMN incql.run_results.leaves IS 'The scopes that it reported on.';
COMMENT ON COLUMN incql.run_results.passed_leaves IS 'Those where every check passed.';
COMMENT ON COLUMN incql.run_results.failed_leaves IS 'Those where a check failed.';
COMMENT ON COLUMN incql.run_results.errored_leaves IS 'Those where a check could not be finished.';
COMMENT ON COLUMN incql.run_results.rows_checked IS 'How many rows it looked at, where that was reported.';
COMMENT ON COLUMN incql.run_results.differences IS 'Rows that the engine found missing, extra, changed or in violation.';
CREATE OR REPLACE FUNCTION incql_internal.gate_reasons(assertion text, accept incql.assurance[])
RETURNS TABLE (scope text, reason text) LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_objections';
GRANT EXECUTE ON FUNCTION incql_internal.gate_reasons TO incql_reader;
CREATE OR REPLACE VIEW incql.gate_status AS
SELECT a.name AS assertion, unwaived.count = 0 AS passes, waived.count = 0 AS passes_with_waivers,
       waived.count AS reason_count, waived.reasons
FROM incql.assertions a,
     LATERAL (SELECT count(*) FROM incql_internal.gate_reasons(a.name, '{verified,proven}')) unwaived,
     LATERAL (SELECT count(*), string_agg(scope || ': ' || reason, E'\n' ORDER BY place) FILTER (WHERE place <= 10)
              FROM incql_internal.gate_reasons(a.name, '{verified,proven,waived}')
                   WITH ORDINALITY AS r (scope, reason, place)
              WHERE unwaived.count > 0) waived (count, reasons)
WHERE a.revision = 1 AND a.name NOT IN (SELECT assertion FROM incql_internal.retired_assertions);
COMMENT ON VIEW incql.gate_status IS 'A row per assertion or set: whether its gate opens, and if not, why.';
COMMENT ON COLUMN incql.gate_status.assertion IS 'The name of the assertion or the set.';
COMMENT ON COLUMN incql.gate_status.passes IS 'Whether the gate opens for verified and proven evidence.';
COMMENT ON COLUMN incql.gate_status.passes_with_waivers IS 'Whether it opens if waivers are accepted too.';
COMMENT ON COLUMN incql.gate_status.reason_count IS 'How many reasons keep it shut even then.';
COMMENT ON COLUMN incql.gate_status.reasons IS 'The first ten of those, a line each.';
GRANT SELECT ON incql.run_results TO incql_reader;
GRANT SELECT ON incql.gate_status TO incql_reader;
CREATE OR REPLACE FUNCTION incql.merkle_root(leaves bytea[]) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_merkle_root';
COMMENT ON FUNCTION incql.merkle_root IS 'The root of the RFC 9162 tree over these leaves.';
CREATE OR REPLACE FUNCTION incql.verify_inclusion(
    leaf_hash bytea, leaf_index bigint, tree_size bigint, path bytea[], root bytea)
RETURNS boolean LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_verify_inclusion';
COMMENT ON FUNCTION incql.verify_inclusion IS 'Checks an RFC 9162 inclusion proof. Never NULL.';
CREATE OR REPLACE FUNCTION incql.verify_consistency(
    old_size bigint, old_root bytea, tree_size bigint, root bytea, path bytea[])
RETURNS boolean LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_verify_consistency';
COMMENT ON FUNCTION incql.verify_consistency IS 'Checks an RFC 9162 consistency proof. Never NULL.';
CREATE OR REPLACE FUNCTION incql.canonical_json(document json) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_canonical_json';
COMMENT ON FUNCTION incql.canonical_json IS 'The RFC 8785 form of a JSON document, in UTF-8.';
CREATE OR REPLACE FUNCTION incql_internal.digest_name(content bytea) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'sha256:' || encode(sha256(content), 'hex');
CREATE OR REPLACE FUNCTION incql_internal.document_name(document jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.digest_name(incql.canonical_json(document::json));
CREATE OR REPLACE FUNCTION incql_internal.to_base64(content bytea) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN replace(encode(content, 'base64'), E'\n', '');
CREATE OR REPLACE FUNCTION incql_internal.from_base64(spelled text) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT CASE WHEN digits !~ '[^A-Za-z0-9+/]' AND length(digits) % 4 <> 1
                    THEN decode(digits || repeat('=', (4 - length(digits) % 4) % 4), 'base64') END
        FROM translate(rtrim(spelled, '='), E'-_\r\n', '+/') AS digits);
CREATE OR REPLACE FUNCTION incql_internal.utc_text(moment timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"');
CREATE OR REPLACE FUNCTION incql_internal.from_utc_text(spelled text) RETURNS timestamptz
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN substring(spelled FROM '^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?Z$')::timestamptz;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.key_id(public_key bytea) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'ed25519:' || encode(public_key, 'hex');
CREATE OR REPLACE FUNCTION incql_internal.key_of_id(key_id text) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN decode(substring(key_id FROM '^ed25519:([0-9a-f]{64})$'), 'hex');
CREATE OR REPLACE FUNCTION incql_internal.public_key_from_pem(pem text) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_public_key_from_pem';
CREATE OR REPLACE FUNCTION incql.key_id(public_key text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key CONSTANT bytea := coalesce(incql_internal.key_of_id(public_key),
                                   incql_internal.public_key_from_pem(public_key));
BEGIN
    -- The text is not repeated, since it may be a private key given by mistake.
    IF key IS NULL THEN
        RAISE EXCEPTION 'not an Ed25519 public key' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'A key is given in PEM, or as "ed25519:" and 64 hexadecimal digits.',
            HINT = 'Use the signer''s incql.public_key(), or "openssl pkey -pubout".';
    END IF;
    RETURN incql_internal.key_id(key);
END
$$;
COMMENT ON FUNCTION incql.key_id IS 'The id under which signatures name an Ed25519 public key.';
CREATE OR REPLACE FUNCTION incql_internal.own_public_key() RETURNS bytea
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_own_public_key';
CREATE OR REPLACE FUNCTION incql_internal.public_key() RETURNS text LANGUAGE sql STABLE
RETURN E'-----BEGIN PUBLIC KEY-----\n'
       || incql_internal.to_base64('\x302a300506032b6570032100' || incql_internal.own_public_key())
       || E'\n-----END PUBLIC KEY-----\n';
CREATE OR REPLACE FUNCTION incql.public_key() RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.public_key IS
    'The public half of incql.signing_key_file, in PEM. NULL when no key is configured.';
CREATE OR REPLACE FUNCTION incql_internal.sign(message bytea) RETURNS bytea
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_sign';
CREATE OR REPLACE FUNCTION incql_internal.signature_holds(public_key bytea, message bytea, signature bytea)
RETURNS boolean LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE
AS 'MODULE_PATHNAME', 'incql_signature_holds';
CREATE OR REPLACE FUNCTION incql_internal.signed_bytes(payload_type text, payload bytea) RETURNS bytea
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN convert_to(format('DSSEv1 %s %s %s ', length(convert_to(payload_type, 'UTF8')), payload_type,
                         length(payload)), 'UTF8') || payload;
CREATE OR REPLACE FUNCTION incql_internal.signature(payload_type text, payload bytea) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT jsonb_build_object('keyid', incql_internal.key_id(substr(signed, 1, 32)),
                                  'sig', incql_internal.to_base64(substr(signed, 33)))
        FROM incql_internal.sign(incql_internal.signed_bytes(payload_type, payload)) AS signed
        WHERE signed IS NOT NULL);
CREATE OR REPLACE FUNCTION incql_internal.signed_document(document jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN document || jsonb_strip_nulls(jsonb_build_object(
    'signature', incql_internal.signature(document ->> 'type', incql.canonical_json(document::json))));
CREATE OR REPLACE FUNCTION incql_internal.document_signature_holds(document jsonb) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN document ? 'signature' THEN incql_internal.signature_holds(
    incql_internal.key_of_id(document #>> '{signature,keyid}'),
    incql_internal.signed_bytes(document ->> 'type',
                                incql.canonical_json((document - 'signature')::json)),
    incql_internal.from_base64(document #>> '{signature,sig}')) IS TRUE END;
CREATE OR REPLACE FUNCTION incql_internal.document_text(document jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN convert_from(incql.canonical_json(document::json), 'UTF8');
CREATE OR REPLACE FUNCTION incql_internal.refuse_document(what text, reason text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'malformed %', what USING
        ERRCODE = 'IQ073', DETAIL = reason, HINT = 'Pass it on exactly as it was issued.';
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.read_document(document text, what text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parsed jsonb;
    canonical jsonb;
BEGIN
    PERFORM incql_internal.require(document, what);
    IF octet_length(document) > 16 * 1024 * 1024 THEN
        RAISE EXCEPTION 'the % is too large', what USING
            ERRCODE = 'program_limit_exceeded', DETAIL = 'The limit is 16 MB.',
            HINT = 'Split it into several.';
    END IF;
    BEGIN
        parsed := document::jsonb;
        canonical := convert_from(incql.canonical_json(document::json), 'UTF8')::jsonb;
    EXCEPTION WHEN data_exception OR statement_too_complex THEN
        PERFORM incql_internal.refuse_document(what, format('It cannot be read: %s.', SQLERRM));
    END;
    IF jsonb_typeof(parsed) <> 'object' THEN
        PERFORM incql_internal.refuse_document(what, 'It is not a JSON object.');
    ELSIF parsed <> canonical THEN
        PERFORM incql_internal.refuse_document(what, 'It has a number that a double cannot carry.');
    END IF;
    RETURN canonical;
END
$$;
CREATE OR REPLACE VIEW incql_internal.record_tables AS
SELECT c.oid::regclass AS records,
       format('%s.%s', n.nspname, c.relname) COLLATE "C" AS name,
       (SELECT k.conindid FROM pg_constraint k
        WHERE k.conrelid = c.oid AND k.contype = 'p' AND k.conkey = ARRAY[id.attnum]) AS primary_key
FROM pg_extension e
CROSS JOIN unnest(e.extconfig) AS registered
JOIN pg_class c ON c.oid = registered AND c.relkind = 'r'
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute id ON (id.attrelid, id.attname, id.atttypid) = (c.oid, 'id', 'bigint'::regtype)
JOIN pg_attribute stamp
    ON (stamp.attrelid, stamp.attname, stamp.atttypid) = (c.oid, 'recorded_at', 'timestamptz'::regtype)
WHERE e.extname = 'pg_incql_evidence';
CREATE OR REPLACE FUNCTION incql_internal.ledger_gaps(tables text[], since timestamptz)
RETURNS TABLE (records text, first_id bigint, last_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT above.records, coalesce(below.next_id, -9223372036854775808)::bigint, above.last_id
    FROM (SELECT l.records, l.first_id - 1 AS last_id FROM incql_internal.ledger l
          WHERE l.first_id > -9223372036854775808
            AND l.first_leaf BETWEEN CASE WHEN since = '-infinity' THEN 0 ELSE coalesce(
                (SELECT old.first_leaf FROM incql_internal.ledger old WHERE old.sealed_at < since
                 ORDER BY old.first_leaf DESC LIMIT 1), 0) END AND 9223372036854775807
          UNION ALL
          SELECT name COLLATE "C", 9223372036854775807 FROM unnest(tables) AS name) above
    LEFT JOIN LATERAL (SELECT l.first_id::numeric + l.leaf_count AS next_id
                       FROM incql_internal.ledger l
                       WHERE l.records = above.records AND l.first_id <= above.last_id
                       ORDER BY l.first_id DESC LIMIT 1) below ON true
    WHERE (below.next_id <= above.last_id) IS NOT FALSE;
END;
CREATE OR REPLACE FUNCTION incql_internal.earliest_open_stamp() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earliest CONSTANT timestamptz := clock_timestamp();
    tables CONSTANT oid[] := ARRAY(SELECT records::oid FROM incql_internal.record_tables);
    pids integer[];
    starts timestamptz[];
BEGIN
    -- Replicated records arrive at any time after they were stamped.
    IF EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = ANY (tables)) THEN
        RETURN timestamptz '-infinity';
    END IF;

    -- Starts are read before locks, so a writer that is not found here began after "earliest".
    PERFORM pg_stat_clear_snapshot();
    SELECT array_agg(a.pid), array_agg(coalesce(a.xact_start, '-infinity')) INTO pids, starts
    FROM pg_stat_get_activity(NULL) a WHERE a.xact_start IS NOT NULL OR a.state = 'disabled';

    -- Nothing says when a prepared transaction began.
    RETURN least(earliest,
                 (SELECT min(CASE WHEN l.pid IS NULL THEN '-infinity'
                                  ELSE starts[array_position(pids, l.pid)] END)
                  FROM incql_internal.locks l
                  WHERE l.is_here AND l.relation = ANY (tables)
                    AND l.mode = 'RowExclusiveLock'));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.ledger_is_replicated_here() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'incql_internal.ledger'::regclass);
CREATE OR REPLACE FUNCTION incql_internal.seal_records() RETURNS timestamptz
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_seal_records';
CREATE OR REPLACE FUNCTION incql_internal.ledger_root(size bigint) RETURNS bytea
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_ledger_root';
CREATE OR REPLACE FUNCTION incql_internal.write_checkpoint(complete_before timestamptz) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.document_text(incql_internal.signed_document(jsonb_build_object(
        'type', 'incql-checkpoint-1', 'store', incql.store_id(), 'size', size,
        'root', encode(incql_internal.ledger_root(size), 'hex'),
        'complete_before', incql_internal.utc_text(
            greatest(write_checkpoint.complete_before, head.complete_before)))))
    FROM (SELECT) AS one
    LEFT JOIN (SELECT * FROM incql_internal.ledger ORDER BY first_leaf DESC LIMIT 1) head ON true
    CROSS JOIN coalesce(head.first_leaf + head.leaf_count, 0) AS size;
END;
CREATE OR REPLACE FUNCTION incql_internal.seal() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    complete_before CONSTANT timestamptz := incql_internal.seal_records();
BEGIN
    RETURN incql_internal.write_checkpoint(complete_before);
END
$$;
CREATE OR REPLACE FUNCTION incql.seal() RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.seal IS
    'Seals every committed record, and returns a checkpoint to keep outside the database.';
CREATE OR REPLACE FUNCTION incql_internal.checkpoint() RETURNS text
LANGUAGE sql RETURN incql_internal.write_checkpoint(NULL);
CREATE OR REPLACE FUNCTION incql.checkpoint() RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.checkpoint IS
    'A checkpoint of what is already sealed. It writes nothing, so it works on a standby.';
CREATE OR REPLACE FUNCTION incql.inclusion_proof(
    records regclass, id bigint, size bigint DEFAULT NULL, OUT leaf bytea, OUT leaf_hash bytea,
    OUT leaf_index bigint, OUT tree_size bigint, OUT path bytea[], OUT root bytea)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_inclusion_proof';
COMMENT ON FUNCTION incql.inclusion_proof IS
    'A record''s canonical form, and the RFC 9162 proof that it is in the tree of that size.';
CREATE OR REPLACE FUNCTION incql.consistency_proof(
    from_size bigint, to_size bigint DEFAULT NULL, OUT old_size bigint, OUT old_root bytea,
    OUT tree_size bigint, OUT root bytea, OUT path bytea[])
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_consistency_proof';
COMMENT ON FUNCTION incql.consistency_proof IS
    'The RFC 9162 proof that the tree of one size only grew into that of another.';
CREATE OR REPLACE VIEW incql_internal.guard_faults AS
WITH guarded (records, name, primary_key) AS (
    SELECT records, name, primary_key FROM incql_internal.record_tables
    UNION ALL SELECT 'incql_internal.ledger', 'incql_internal.ledger', 0
), guards (level, trigger_type) AS (
    -- pg_trigger.tgtype: BEFORE 2, INSERT 4, DELETE 8, UPDATE 16, and TRUNCATE 32 or ROW 1.
    VALUES ('statement', 58), ('row', 27)
)
SELECT g.name, format('Its %s trigger is missing, altered, or not ENABLE ALWAYS.', level) AS detail
FROM guarded g, guards
WHERE NOT EXISTS (SELECT FROM pg_trigger t
                  WHERE t.tgrelid = g.records AND t.tgtype = trigger_type AND t.tgenabled = 'A'
                    AND t.tgfoid = 'incql_internal.refuse_change'::regproc
                    AND t.tgqual IS NULL AND cardinality(t.tgattr::smallint[]) = 0)
UNION ALL
SELECT g.name, fault.detail
FROM guarded g JOIN pg_class c ON c.oid = g.records,
     LATERAL (VALUES
         (g.primary_key IS NULL, 'It has lost its primary key.'),
         (c.relrowsecurity, 'It has row security, which can hide records from readers.'),
         (c.relpersistence <> 'p', 'It is unlogged, so a crash would empty it.'),
         (EXISTS (SELECT FROM pg_rewrite r WHERE r.ev_class = c.oid),
          'It has a rule, which can divert records.'),
         (EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgtype & 7 = 7
                    AND t.tgfoid NOT IN ('incql_internal.queue_observation'::regproc,
                                         'incql_internal.queue_assertion'::regproc)),
          'It has an added BEFORE INSERT row trigger, which can alter or drop records.'),
         (EXISTS (SELECT FROM pg_inherits i WHERE i.inhparent = c.oid),
          'It has a child table, whose rows read as records but are not sealed.')
     ) AS fault (applies, detail)
WHERE fault.applies
UNION ALL
-- The ledger cannot miss a table of which it has sealed nothing.
SELECT format('incql.%s', c.relname) COLLATE "C",
       'It is not one of the extension''s tables of records, so it is neither sealed nor audited.'
FROM pg_class c
WHERE c.relnamespace = 'incql'::regnamespace AND c.relkind IN ('r', 'p', 'f')
  AND c.oid NOT IN (SELECT records FROM guarded);
CREATE OR REPLACE FUNCTION incql_internal.audit_records(
    size bigint, root bytea, complete_before timestamptz, include_unsealed boolean)
RETURNS TABLE (kind text, records text, id bigint, leaf_index bigint, detail text)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_audit_records';
CREATE OR REPLACE FUNCTION incql_internal.checkpoint_objection(checkpoint jsonb, signed_by text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN NOT incql_internal.document_signature_holds(checkpoint)
        THEN 'The checkpoint''s signature does not hold.'
    WHEN signed_by IS NOT NULL
         AND checkpoint #>> '{signature,keyid}' IS DISTINCT FROM incql.key_id(signed_by)
        THEN 'The checkpoint is not signed by the expected key.' END;
CREATE OR REPLACE FUNCTION incql_internal.audit(checkpoint text, signed_by text, include_unsealed boolean)
RETURNS TABLE (kind text, records text, id bigint, leaf_index bigint, detail text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    kept jsonb;
    objection text;
BEGIN
    IF checkpoint IS NOT NULL OR signed_by IS NOT NULL THEN
        kept := incql_internal.read_document(checkpoint, 'checkpoint');
        IF (kept ->> 'type' = 'incql-checkpoint-1' AND kept ->> 'size' ~ '^[0-9]{1,15}$'
            AND kept ->> 'root' ~ '^[0-9a-f]{64}$' AND kept ? 'complete_before'
            AND (kept -> 'complete_before' = 'null'
                 OR incql_internal.from_utc_text(kept ->> 'complete_before') IS NOT NULL))
           IS NOT TRUE THEN
            PERFORM incql_internal.refuse_document(
                'checkpoint', 'A checkpoint has a type, a size, a root and complete_before.');
        END IF;
        objection := incql_internal.checkpoint_objection(kept, signed_by);
    END IF;
    IF objection IS NOT NULL THEN
        RETURN QUERY SELECT 'checkpoint_invalid', NULL, NULL::bigint, NULL::bigint, objection;
        kept := NULL;
    END IF;

    RETURN QUERY SELECT 'guard_off', f.name COLLATE "default", NULL::bigint, NULL::bigint, f.detail
                 FROM incql_internal.guard_faults f ORDER BY f.name, f.detail;
    RETURN QUERY
    SELECT f.kind, f.records, f.id, f.leaf_index,
           f.detail || CASE WHEN f.kind LIKE 'tree%' AND kept ->> 'store' <> incql.store_id()::text
                            THEN ' The checkpoint names another store.' ELSE '' END
    FROM incql_internal.audit_records(
        (kept ->> 'size')::bigint, decode(kept ->> 'root', 'hex'),
        coalesce(incql_internal.from_utc_text(kept ->> 'complete_before'), '-infinity'),
        include_unsealed) f
    -- A removal accounts for a record only if it is itself sealed, and so cannot be taken back unseen.
    WHERE f.kind <> 'removed' OR NOT EXISTS (
        SELECT FROM incql_internal.removal_of(f.records, f.id) r,
                    LATERAL (SELECT l.first_id, l.leaf_count FROM incql_internal.ledger l
                             WHERE l.records = 'incql.removed_records' AND l.first_id <= r.id
                             ORDER BY l.first_id DESC LIMIT 1) span
        WHERE r.id - span.first_id < span.leaf_count);
END
$$;
CREATE OR REPLACE FUNCTION incql.audit(
    checkpoint text DEFAULT NULL, signed_by text DEFAULT NULL, include_unsealed boolean DEFAULT false)
RETURNS TABLE (kind text, records text, id bigint, leaf_index bigint, detail text)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.audit IS
    'Checks every record against the ledger, and the ledger against a checkpoint. No rows: sound.';
COMMENT ON TABLE incql.trusted_keys IS
    'Each time that a public key was trusted or retired. The latest row of a key counts.';
COMMENT ON COLUMN incql.trusted_keys.status IS 'trusted or retired.';
COMMENT ON TABLE incql.verifier_profiles IS
    'Each time that a verifier was registered or retired. The latest row of a name counts.';
COMMENT ON COLUMN incql.verifier_profiles.status IS 'active or retired.';
COMMENT ON COLUMN incql.verifier_profiles.function_name IS 'NULL for the built-in verifier.';
COMMENT ON TABLE incql.commitments IS 'Commitments to the rows of a relation, made here or received.';
COMMENT ON COLUMN incql.commitments.name IS
    'The digest of the document. Runs and observations have it as their source_commitment.';
COMMENT ON COLUMN incql.commitments.relation IS 'The name that this database has for the relation.';
COMMENT ON COLUMN incql.commitments.key_id IS 'The key whose signature on it holds, if any.';
COMMENT ON TABLE incql.verifier_statements IS
    'What a proof claims about a commitment, and what it leaves out.';
COMMENT ON COLUMN incql.verifier_statements.name IS
    'The statement''s identity: the digest of the five fields that follow, in canonical JSON.';
COMMENT ON TABLE incql.proof_artifacts IS
    'Proofs that were received. That one is here does not say that it holds: see proof_checks.';
COMMENT ON COLUMN incql.proof_artifacts.restricted_id IS
    'The proof''s evidence, which can hold keys of rows.';
COMMENT ON TABLE incql.proof_checks IS 'Each check of a proof against a relation, and its observation.';
COMMENT ON COLUMN incql.proof_checks.status IS 'proven, failed, missing, unsupported or errored.';
COMMENT ON COLUMN incql.proof_checks.authority_status IS
    'The commitment''s at the time of the check, as in incql.commitment_authorities.';
COMMENT ON TABLE incql.attestations IS 'The DSSE envelopes that were received.';
COMMENT ON COLUMN incql.attestations.name IS 'The digest of the in-toto statement.';
COMMENT ON COLUMN incql.attestations.status IS
    'Of the signature: trusted, retired, untrusted, invalid or unsigned. Only trusted is evidence.';
CREATE OR REPLACE VIEW incql.current_keys AS
SELECT DISTINCT ON (key_id) key_id, authority, status, reason, recorded_at AS since
FROM incql.trusted_keys ORDER BY key_id, id DESC;
COMMENT ON VIEW incql.current_keys IS 'Each public key that is known, and whether it is trusted now.';
CREATE OR REPLACE FUNCTION incql_internal.trust_key(public_key text, authority text) RETURNS text
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.require(public_key, 'public_key'),
           incql_internal.require_name(authority, 'authority');
    INSERT INTO incql.trusted_keys (key_id, authority, status)
    SELECT incql.key_id(public_key), authority, 'trusted'
    EXCEPT SELECT k.key_id, k.authority, k.status FROM incql.current_keys k;
    SELECT incql.key_id(public_key);
END;
CREATE OR REPLACE FUNCTION incql.trust_key(public_key text, authority text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.trust_key IS
    'Trusts an Ed25519 public key to speak for an authority, and returns its id.';
CREATE OR REPLACE FUNCTION incql_internal.retire_key(public_key text, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require(public_key, 'public_key'), incql_internal.require(reason, 'reason');
    INSERT INTO incql.trusted_keys (key_id, authority, status, reason)
    SELECT k.key_id, k.authority, 'retired', retire_key.reason
    FROM incql.current_keys k WHERE k.key_id = incql.key_id(public_key);
    IF NOT FOUND THEN
        RAISE EXCEPTION 'key % was never trusted', incql.key_id(public_key) USING
            ERRCODE = 'undefined_object', DETAIL = 'Only a known key can be retired.',
            HINT = 'Look it up in incql.current_keys.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.retire_key(public_key text, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.retire_key IS 'Stops trusting a key, whenever its signatures were made.';
CREATE OR REPLACE VIEW incql.commitment_authorities AS
SELECT c.id, c.name AS commitment, c.relation, c.committed_at, c.capture_basis, c.key_id,
       coalesce(k.authority, c.key_id, CASE standing.status WHEN 'local' THEN 'this database' END,
                'unidentified') AS authority,
       standing.status AS authority_status,
       standing.status IN ('trusted', 'local') AS authority_trusted
FROM incql.commitments c
LEFT JOIN incql.current_keys k ON k.key_id = c.key_id,
LATERAL (SELECT coalesce(k.status, CASE WHEN c.capture_basis = 'internally_computed' THEN 'local'
                                        WHEN c.key_id IS NOT NULL THEN 'untrusted'
                                        WHEN c.document ? 'signature' THEN 'invalid'
                                        ELSE 'unsigned' END)) AS standing (status);
COMMENT ON VIEW incql.commitment_authorities IS
    'Who stands behind each commitment, and whether they are trusted now.';
COMMENT ON COLUMN incql.commitment_authorities.authority_status IS
    'trusted, local (computed here), retired, untrusted, invalid (its signature) or unsigned.';
CREATE OR REPLACE FUNCTION incql_internal.range_scheme() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'incql-merkle-range-1';
CREATE OR REPLACE VIEW incql.verifiers AS
SELECT DISTINCT ON (name) name, proof_system, status, function_name, function_digest, description,
       id AS verifier_profile_id
FROM (SELECT id, name, proof_system, status, function_name, function_digest, description
      FROM incql.verifier_profiles
      UNION ALL
      SELECT NULL, incql_internal.range_scheme(), 'sorted Merkle tree (RFC 9162, SHA-256)', 'active',
             NULL, NULL, 'A relation is exactly the committed rows with keys in a range.') profiles
ORDER BY name, id DESC NULLS LAST;
COMMENT ON VIEW incql.verifiers IS 'Each verifier, and whether it is active.';
CREATE OR REPLACE FUNCTION incql_internal.function_digest(function regprocedure) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT incql_internal.digest_name(convert_to(
                   concat_ws(' ', p.probin, p.prosrc, pg_get_function_sqlbody(p.oid), p.proconfig),
                   'UTF8'))
        FROM pg_proc p WHERE p.oid = function);
CREATE OR REPLACE FUNCTION incql_internal.function_objection(function regprocedure) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT CASE
            WHEN p.oid IS NULL THEN 'The verifier''s function does not exist.'
            WHEN oidvectortypes(p.proargtypes) <> 'jsonb, jsonb, jsonb, jsonb' OR p.proretset
                 OR p.prorettype <> 'boolean'::regtype OR p.prokind <> 'f'
                THEN 'The verifier''s function does not take four jsonb and return boolean.'
            WHEN p.prosecdef THEN 'The verifier''s function is SECURITY DEFINER.'
            WHEN NOT (has_function_privilege('incql_proof_sandbox', p.oid, 'EXECUTE')
                      AND has_schema_privilege('incql_proof_sandbox', p.pronamespace, 'USAGE'))
                THEN 'The role incql_proof_sandbox may not call the verifier''s function.' END
        FROM (SELECT) AS one LEFT JOIN pg_proc p ON p.oid = function);
CREATE OR REPLACE FUNCTION incql_internal.verifier_objection(verifier text) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT CASE
            WHEN v.name IS NULL THEN format('No verifier "%s" is registered.', verifier)
            WHEN v.status = 'retired' THEN format('The verifier "%s" is retired.', verifier)
            WHEN incql_internal.function_digest(function) <> v.function_digest
                THEN 'The verifier''s function has changed since it was registered.'
            WHEN v.function_name IS NOT NULL THEN incql_internal.function_objection(function) END
        FROM (SELECT) AS one LEFT JOIN incql.verifiers v ON v.name = verifier
        CROSS JOIN to_regprocedure(v.function_name) AS function);
CREATE OR REPLACE FUNCTION incql_internal.restate_verifier(verifier text, new_status text) RETURNS bigint
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.verifier_profiles
        (name, proof_system, status, function_name, function_digest, description)
    SELECT name, proof_system, new_status, function_name, function_digest, description
    FROM incql.verifiers WHERE name = verifier RETURNING id;
END;
CREATE OR REPLACE FUNCTION incql_internal.register_verifier(
    name text, function regprocedure, proof_system text, description text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    objection text := incql_internal.function_objection(function);
    profile_id bigint;
BEGIN
    PERFORM incql_internal.require_name(name, 'name');
    IF name = incql_internal.range_scheme() THEN
        IF function IS NULL THEN
            RETURN incql_internal.restate_verifier(name, 'active');
        END IF;
        objection := 'That is the name of the built-in verifier.';
    END IF;
    IF objection IS NOT NULL THEN
        RAISE EXCEPTION 'cannot register the verifier "%"', name USING
            ERRCODE = 'invalid_parameter_value', DETAIL = objection,
            HINT = 'A verifier is f(statement jsonb, commitment jsonb, evidence jsonb, rows jsonb) '
                   'RETURNS boolean, and runs as incql_proof_sandbox.';
    END IF;
    PERFORM incql_internal.require_name(coalesce(proof_system, name), 'proof_system');
    INSERT INTO incql.verifier_profiles
        (name, proof_system, status, function_name, function_digest, description)
    VALUES (name, coalesce(proof_system, name), 'active', function::text,
            incql_internal.function_digest(function), description)
    RETURNING id INTO profile_id;
    RETURN profile_id;
END
$$;
CREATE OR REPLACE FUNCTION incql.register_verifier(
    name text, function regprocedure, proof_system text DEFAULT NULL, description text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.register_verifier IS
    'Lets a function decide the proofs that name this verifier. What it accepts is proven.';
CREATE OR REPLACE FUNCTION incql_internal.retire_verifier(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require(name, 'name');
    IF incql_internal.restate_verifier(name, 'retired') IS NULL THEN
        RAISE EXCEPTION 'verifier "%" does not exist', name USING
            ERRCODE = 'undefined_object', DETAIL = 'Only a registered verifier can be retired.',
            HINT = 'Look it up in incql.verifiers.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.retire_verifier(name text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.retire_verifier IS 'Makes the proofs that name this verifier unsupported.';
CREATE OR REPLACE FUNCTION incql_internal.call_verifier(
    function oid, statement jsonb, commitment jsonb, evidence jsonb, result jsonb,
    OUT accepted boolean, OUT error text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT %s($1, $2, $3, $4)', function::regproc) INTO accepted
    USING statement, commitment, evidence, result;
EXCEPTION WHEN OTHERS OR assert_failure THEN
    error := format('%s: %s', SQLSTATE, SQLERRM);
END
$$;
GRANT EXECUTE ON FUNCTION incql_internal.call_verifier TO incql_proof_sandbox;
CREATE OR REPLACE FUNCTION incql_internal.row_leaf(key record, content record) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_row_leaf';
CREATE OR REPLACE FUNCTION incql_internal.range_statement(commitment jsonb, scope jsonb) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_range_statement';
CREATE OR REPLACE FUNCTION incql_internal.require_texts(document jsonb, what text, VARIADIC members text[])
RETURNS void LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.refuse_document(what, format('It has no usable "%s".', member))
    FROM unnest(members) AS member
    WHERE (jsonb_typeof(document -> member) = 'string'
           AND octet_length(document ->> member) BETWEEN 1 AND 500) IS NOT TRUE;
END;
CREATE OR REPLACE FUNCTION incql_internal.read_commitment(commitment text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known CONSTANT jsonb :=
        (SELECT c.document FROM incql.commitments c WHERE c.name = commitment LIMIT 1);
BEGIN
    IF known IS NULL AND commitment LIKE 'sha256:%' THEN
        RAISE EXCEPTION 'commitment "%" does not exist', commitment USING
            ERRCODE = 'undefined_object', DETAIL = 'None is recorded under this name.',
            HINT = 'Give the commitment itself, or look its name up in incql.commitments.';
    END IF;
    RETURN coalesce(known, incql_internal.read_document(commitment, 'commitment'));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.keep_commitment(
    document jsonb, source text, basis incql.capture_basis DEFAULT 'external_artifact')
RETURNS incql.commitments LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    name CONSTANT text := incql_internal.document_name(document);
    kept incql.commitments;
BEGIN
    PERFORM incql_internal.require_texts(document, 'commitment', 'type', 'scheme', 'relation', 'root');
    IF document ->> 'type' <> 'incql-commitment-1'
       OR incql_internal.from_utc_text(document ->> 'committed_at') IS NULL THEN
        PERFORM incql_internal.refuse_document(
            'commitment', 'A commitment has the type incql-commitment-1, and committed_at in UTC.');
    END IF;

    -- Without a source, it keeps the name that it was last given here.
    SELECT * INTO kept FROM incql.commitments c
    WHERE c.name = name AND (c.relation = source) IS NOT FALSE ORDER BY c.id DESC LIMIT 1;
    IF FOUND THEN
        RETURN kept;
    END IF;
    source := coalesce(source, document ->> 'relation');
    PERFORM incql_internal.require_name(source, 'source');
    IF source <> document ->> 'relation' AND NOT incql_internal.caller_has_role('incql_verifier') THEN
        RAISE EXCEPTION 'permission denied to record a commitment under another name' USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = format('It is to %s, and no signature says that this is %s.',
                            document ->> 'relation', source),
            HINT = 'Leave source out, or ask a member of incql_verifier.';
    END IF;

    INSERT INTO incql.commitments AS c
        (name, relation, scheme, root, committed_at, capture_basis, key_id, document)
    VALUES (name, source, document ->> 'scheme', document ->> 'root',
            incql_internal.from_utc_text(document ->> 'committed_at'), basis,
            CASE WHEN incql_internal.document_signature_holds(document)
                 THEN document #>> '{signature,keyid}' END, document)
    RETURNING c.* INTO kept;
    PERFORM incql_internal.note_commitment(name, basis, kept.key_id, kept.committed_at,
                                           document ->> 'relation');
    RETURN kept;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.note_commitment(
    commitment text, basis incql.capture_basis, signer text, moment timestamptz, relation text)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.snapshots (name, kind, capture_basis, authority, captured_at, location)
    SELECT commitment, wanted, basis, signer, moment, relation
    FROM unnest('{commitment,snapshot}'::text[]) AS wanted
    WHERE commitment IS NOT NULL
      AND NOT EXISTS (SELECT FROM incql.snapshots s WHERE s.name = commitment AND s.kind = wanted);
END;
CREATE OR REPLACE FUNCTION incql_internal.issue_commitment(tree jsonb) RETURNS text LANGUAGE sql
RETURN (SELECT incql_internal.document_text(document)
        FROM incql_internal.keep_commitment(incql_internal.signed_document(tree || jsonb_build_object(
            'type', 'incql-commitment-1', 'store', incql.store_id(),
            'committed_by', incql_internal.caller(),
            'committed_at', incql_internal.utc_text(clock_timestamp()))), NULL, 'internally_computed'));
CREATE OR REPLACE FUNCTION incql.commit_relation(relation regclass, key text[], columns text[] DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_commit_relation';
COMMENT ON FUNCTION incql.commit_relation IS
    'Commits to a relation''s rows as a Merkle tree sorted by key, and returns the signed root.';
CREATE OR REPLACE FUNCTION incql_internal.range_to_prove(
    commitment text, from_key text[], to_key text[], relation regclass,
    OUT proof jsonb, OUT relation_id bigint, OUT needs_trust boolean, OUT author text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    document CONSTANT jsonb := incql_internal.read_commitment(commitment);
BEGIN
    proof := jsonb_build_object(
        'type', 'incql-proof-1', 'commitment', document,
        'statement', incql_internal.range_statement(
            document, jsonb_build_object('from', from_key, 'to', to_key)));
    relation_id := coalesce(relation, to_regclass(document ->> 'relation'));
    IF relation_id IS NULL THEN
        RAISE EXCEPTION 'relation % does not exist', document ->> 'relation' USING
            ERRCODE = 'undefined_table', DETAIL = 'A proof is made from the committed rows.',
            HINT = 'Give as relation a copy of them.';
    END IF;
    needs_trust := relation IS NULL AND incql_internal.can_run_code(relation_id::oid);
    author := (SELECT c.recorded_by FROM incql.commitments c
               WHERE c.name = incql_internal.document_name(proof -> 'commitment') ORDER BY c.id LIMIT 1);
END
$$;
CREATE OR REPLACE FUNCTION incql.prove_range(
    commitment text, from_key text[] DEFAULT NULL, to_key text[] DEFAULT NULL,
    relation regclass DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_prove_range';
COMMENT ON FUNCTION incql.prove_range IS
    'A proof of exactly which committed rows have keys from one bound to another, inclusive.';
CREATE OR REPLACE FUNCTION incql_internal.record_commitment(commitment text, source text) RETURNS text
LANGUAGE sql
RETURN (SELECT name
        FROM incql_internal.keep_commitment(incql_internal.read_commitment(commitment), source));
CREATE OR REPLACE FUNCTION incql.record_commitment(commitment text, source text DEFAULT NULL) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.record_commitment IS
    'Records a commitment that was made elsewhere, and returns its name.';
CREATE OR REPLACE FUNCTION incql_internal.keep_statement(stated jsonb, commitment incql.commitments)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fields jsonb;
    statement_id bigint;
BEGIN
    PERFORM incql_internal.require_texts(stated, 'statement', 'verifier', 'claim');
    IF jsonb_typeof(stated -> 'supported_scope') IS DISTINCT FROM 'object'
       OR jsonb_typeof(stated -> 'excluded_scope') IS DISTINCT FROM 'object' THEN
        PERFORM incql_internal.refuse_document(
            'statement', 'A statement has the objects supported_scope and excluded_scope.');
    END IF;
    fields := jsonb_build_object(
        'verifier', stated -> 'verifier', 'commitment', commitment.name, 'claim', stated -> 'claim',
        'supported_scope', stated -> 'supported_scope', 'excluded_scope', stated -> 'excluded_scope');

    -- Only the bounds are taken on the prover's word, so no statement claims more than is checked.
    IF stated ->> 'verifier' = incql_internal.range_scheme() THEN
        fields := fields || incql_internal.range_statement(commitment.document,
                                                           stated -> 'supported_scope');
    END IF;

    SELECT min(s.id) INTO statement_id FROM incql.verifier_statements s
    WHERE s.name = incql_internal.document_name(fields);
    IF statement_id IS NULL THEN
        INSERT INTO incql.verifier_statements
            (name, verifier, commitment, claim, supported_scope, excluded_scope)
        VALUES (incql_internal.document_name(fields), fields ->> 'verifier', fields ->> 'commitment',
                fields ->> 'claim', fields -> 'supported_scope', fields -> 'excluded_scope')
        RETURNING id INTO statement_id;
    END IF;
    RETURN statement_id;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.record_proof(proof text, source text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    document CONSTANT jsonb := incql_internal.read_document(proof, 'proof');
    digest CONSTANT text := incql_internal.document_name(document);
    commitment incql.commitments;
    artifact_id bigint;
BEGIN
    IF (document ->> 'type' = 'incql-proof-1' AND document ?& '{commitment,statement,evidence}')
       IS NOT TRUE THEN
        PERFORM incql_internal.refuse_document(
            'proof', 'A proof has the type incql-proof-1, a commitment, a statement and evidence.');
    END IF;
    commitment := incql_internal.keep_commitment(document -> 'commitment', source);
    PERFORM incql_internal.restate_verifier(v.name, v.status) FROM incql.verifiers v
    WHERE v.name = document #>> '{statement,verifier}' AND v.verifier_profile_id IS NULL;

    SELECT min(a.id) INTO artifact_id FROM incql.proof_artifacts a
    WHERE a.commitment_id = commitment.id AND a.name = digest;
    IF artifact_id IS NULL THEN
        INSERT INTO incql.proof_artifacts (name, commitment_id, statement_id, byte_count, restricted_id)
        VALUES (digest, commitment.id,
                incql_internal.keep_statement(document -> 'statement', commitment),
                length(incql.canonical_json(document::json)),
                incql_internal.restrict('proof', document))
        RETURNING id INTO artifact_id;
    END IF;
    RETURN artifact_id;
END
$$;
CREATE OR REPLACE FUNCTION incql.record_proof(proof text, source text DEFAULT NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.record_proof IS
    'Records a proof with its commitment and statement, unchecked, and returns the artifact''s id.';
CREATE OR REPLACE VIEW incql_internal.proofs AS
SELECT a.id, a.name, a.restricted_id, a.commitment_id, c.commitment, c.relation, c.capture_basis,
       c.key_id, c.authority, c.authority_status, c.authority_trusted, s.name AS statement,
       s.verifier, s.claim, s.supported_scope, s.excluded_scope
FROM incql.proof_artifacts a
JOIN incql.commitment_authorities c ON c.id = a.commitment_id
JOIN incql.verifier_statements s ON s.id = a.statement_id;
CREATE OR REPLACE FUNCTION incql_internal.find_proof(
    source text, OUT artifact_id bigint, OUT code text, OUT reason text, OUT commitment text,
    OUT statement text, OUT verifier text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE WHEN obstacle.code IS NULL THEN p.id END, obstacle.code, obstacle.reason,
           c.commitment, p.statement, p.verifier
    FROM (SELECT) AS one
    LEFT JOIN (SELECT * FROM incql.commitment_authorities WHERE relation = source
               ORDER BY authority_trusted DESC, committed_at DESC, id DESC LIMIT 1) c ON true
    LEFT JOIN LATERAL (
        SELECT * FROM incql_internal.proofs p,
                      LATERAL (SELECT p.verifier = incql_internal.range_scheme()
                                      AND p.excluded_scope = '{}') AS whole (is_whole)
        WHERE p.commitment_id = c.id ORDER BY is_whole DESC, p.id DESC LIMIT 1) p ON true
    CROSS JOIN incql_internal.verifier_objection(p.verifier) AS objection
    LEFT JOIN LATERAL (
        SELECT * FROM (VALUES
            (1, c.id IS NULL, 'commitment_missing', 'No commitment to the source is recorded.'),
            (2, NOT c.authority_trusted, 'commitment_authority_untrusted',
             'No commitment to the source is signed by a trusted key.'),
            (3, p.id IS NULL, 'proof_missing', 'The source''s newest commitment has no proof.'),
            (4, objection IS NOT NULL, 'verifier_missing', objection),
            (5, NOT p.is_whole, 'proof_partial', 'No proof is of all the source''s rows and columns.')
        ) AS obstacles (rank, applies, code, reason)
        WHERE applies ORDER BY rank LIMIT 1) obstacle ON true;
END;
CREATE OR REPLACE FUNCTION incql_internal.proof_task(artifact_id bigint)
RETURNS TABLE (commitment jsonb, statement jsonb, evidence jsonb, function oid,
               verifier_objection text, is_forged boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT d.content -> 'commitment',
           jsonb_build_object('verifier', p.verifier, 'commitment', p.commitment, 'claim', p.claim,
                              'supported_scope', p.supported_scope,
                              'excluded_scope', p.excluded_scope),
           d.content -> 'evidence', to_regprocedure(v.function_name),
           incql_internal.verifier_objection(p.verifier), p.authority_status = 'invalid'
    FROM incql_internal.proofs p
    JOIN incql.restricted_details d ON d.id = p.restricted_id
    LEFT JOIN incql.verifiers v ON v.name = p.verifier
    WHERE p.id = artifact_id;
END;
CREATE OR REPLACE FUNCTION incql_internal.account_for_check(
    artifact_id bigint, proof_status text, target text, result text, row_count bigint, verdict jsonb,
    error text, OUT details jsonb, OUT diagnostics jsonb, OUT evidence text[], OUT restricted_id bigint)
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.note_commitment(result, 'internally_computed', NULL, clock_timestamp(), target);
    SELECT jsonb_strip_nulls(jsonb_build_object(
               'proof_status', proof_status, 'proof_system', v.proof_system, 'verifier', p.verifier,
               'verifier_profile_id', v.verifier_profile_id, 'proof_artifact_id', p.id,
               'statement', p.statement, 'claim', p.claim, 'source', p.relation,
               'source_commitment', p.commitment, 'commitment_authority', p.authority,
               'commitment_key', p.key_id, 'commitment_basis', p.capture_basis,
               'authority_status', p.authority_status, 'authority_trusted', p.authority_trusted,
               'target', target, 'result_commitment', result,
               'target_rows', CASE WHEN result IS NOT NULL THEN row_count END))
           || CASE WHEN p.id IS NULL THEN '{}' ELSE jsonb_build_object(
               'supported_scope', p.supported_scope, 'excluded_scope', p.excluded_scope) END,
           jsonb_build_array(verdict)
           || CASE WHEN NOT p.authority_trusted THEN incql_internal.diagnostic(
               'commitment_authority_untrusted',
               format('Nothing trusted says that the commitment is to the real source: it is %s.',
                      p.authority_status),
               'An administrator can trust the signer''s key with incql.trust_key().') ELSE '[]' END
           || CASE WHEN p.excluded_scope <> '{}' THEN incql_internal.diagnostic(
               'proof_scope_limited', 'The statement leaves some rows or columns of the source out.',
               'See excluded_scope in incql.verifier_statements.') ELSE '[]' END,
           array_remove(ARRAY['proof:' || p.name, 'statement:' || p.statement], NULL),
           incql_internal.restrict('error', nullif(jsonb_build_object('message', error),
                                                   '{"message": null}'))
    FROM (SELECT) AS one
    LEFT JOIN incql_internal.proofs p ON p.id = artifact_id
    LEFT JOIN incql.verifiers v ON v.name = p.verifier;
END;
CREATE OR REPLACE FUNCTION incql_internal.record_check(observation bigint, details jsonb) RETURNS bigint
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.proof_checks
        (observation_id, artifact_id, verifier_profile_id, target, status, authority_status)
    VALUES (observation, (details -> 'proof_artifact_id')::bigint,
            (details -> 'verifier_profile_id')::bigint, details ->> 'target',
            details ->> 'proof_status', details ->> 'authority_status')
    RETURNING id;
END;
CREATE OR REPLACE VIEW incql.proof_results AS
SELECT k.id, o.scope::text, k.status, o.outcome, o.assurance, p.authority, p.authority_status,
       p.authority_trusted, p.relation AS source, k.target, p.verifier, p.statement, p.commitment,
       o.diagnostics::jsonb, k.observation_id, k.recorded_at AS checked_at
FROM incql.proof_checks k
JOIN incql.observations o ON o.id = k.observation_id
LEFT JOIN incql_internal.proofs p ON p.id = k.artifact_id;
COMMENT ON VIEW incql.proof_results IS
    'Each check of a proof, with whether its commitment''s authority is trusted now.';
CREATE OR REPLACE FUNCTION incql_internal.is_as_asked(proof incql_internal.proofs, bounds jsonb, defined jsonb)
RETURNS boolean LANGUAGE sql STABLE
RETURN CASE
    WHEN bounds IS NULL THEN defined IS NULL OR (
        (proof).verifier = defined ->> 'verifier' AND (proof).claim = defined ->> 'claim'
        AND (proof).supported_scope = defined -> 'scope')
    WHEN (proof).verifier = incql_internal.range_scheme() THEN
        (proof).supported_scope = incql_internal.range_statement(
            (SELECT c.document FROM incql.commitments c WHERE c.id = (proof).commitment_id), bounds)
            -> 'supported_scope'
    ELSE false END;
CREATE OR REPLACE FUNCTION incql_internal.choose_proof(
    assertion incql.assertions, proof text, commitment text, source text, only_range boolean,
    bounds jsonb)
RETURNS incql_internal.proofs LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_defined CONSTANT boolean := assertion.kind = 'proof' AND assertion.definition ? 'verifier';
    defined CONSTANT jsonb := CASE WHEN is_defined AND NOT only_range
                                        AND assertion.definition -> 'only_range' = 'false'
                                   THEN assertion.definition END;
    relation_asked CONSTANT text :=
        coalesce(source, CASE WHEN is_defined AND commitment IS NULL THEN assertion.subjects[1] END);
    wanted text;
    given bigint;
    chosen incql_internal.proofs;
BEGIN
    IF commitment IS NOT NULL THEN
        wanted := incql_internal.record_commitment(commitment, source);
    ELSIF proof IS NULL THEN
        wanted := (incql_internal.find_proof(coalesce(source, assertion.subjects[1]))).commitment;
    END IF;
    IF proof IS NOT NULL THEN
        given := incql_internal.record_proof(proof, source);
        SELECT * INTO chosen FROM incql_internal.proofs p
        WHERE p.id = given AND (p.commitment = wanted) IS NOT FALSE
          AND (p.relation = relation_asked) IS NOT FALSE
          AND incql_internal.is_as_asked(p, bounds, defined);
    ELSE
        SELECT * INTO chosen FROM incql_internal.proofs p
        WHERE p.commitment = wanted AND (p.relation = relation_asked) IS NOT FALSE
          AND incql_internal.is_as_asked(p, bounds, defined)
        ORDER BY p.id DESC LIMIT 1;
    END IF;
    chosen.relation := coalesce(
        chosen.relation, relation_asked,
        (SELECT c.relation FROM incql.commitments c WHERE c.name = wanted ORDER BY c.id DESC LIMIT 1),
        assertion.subjects[1], (SELECT p.relation FROM incql_internal.proofs p WHERE p.id = given));
    RETURN chosen;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.require_proof_fits(
    assertion incql.assertions, proof incql_internal.proofs, target text)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Each leaves it to the caller's word that the proof bears on the assertion.
    doubt CONSTANT text := CASE
        WHEN NOT proof.authority_trusted
            THEN 'Its commitment''s authority is not trusted, so anyone could have made it.'
        WHEN proof.relation = target OR NOT assertion.subjects @> ARRAY[proof.relation, target]
            THEN 'Its source and its target are not two subjects of the assertion.'
        WHEN proof.excluded_scope <> '{}' THEN 'It leaves some rows or columns out.' END;
BEGIN
    IF assertion.kind <> 'declared' OR NOT (assertion.subjects <@ ARRAY[proof.relation, target]) THEN
        RAISE EXCEPTION 'the proof is not about the assertion "%"', assertion.name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('That is of the kind "%s", with the subjects %s.', assertion.kind,
                            assertion.subjects),
            HINT = 'Give the proof an assertion of its own.';
    ELSIF doubt IS NOT NULL AND NOT incql_internal.caller_has_role('incql_verifier') THEN
        RAISE EXCEPTION 'permission denied to add this proof to "%"', assertion.name USING
            ERRCODE = 'insufficient_privilege', DETAIL = doubt,
            HINT = 'Give the proof an assertion of its own, or ask a member of incql_verifier.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.standing_profile(assertion_id bigint) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((SELECT r.profile || '@' || r.profile_version FROM incql_internal.latest_run(assertion_id) r),
                'exact');
CREATE OR REPLACE FUNCTION incql_internal.proof_to_run(
    name text, target text, proof text, commitment text, source text, only_range boolean,
    from_key text[], to_key text[], OUT assertion_id bigint, OUT profile text, OUT source_commitment text,
    OUT binding jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion incql.assertions;
    draft incql.assertions;
    chosen incql_internal.proofs;
    scope text := '';
    artifact_id bigint;
    is_vouched_for boolean;
BEGIN
    SELECT * INTO assertion FROM incql_internal.find_assertion(name);
    chosen := incql_internal.choose_proof(
        assertion, proof, commitment, source, only_range,
        CASE WHEN coalesce(from_key, to_key) IS NOT NULL
             THEN jsonb_build_object('from', from_key, 'to', to_key) END);
    artifact_id := chosen.id;
    is_vouched_for := chosen.authority_trusted
        OR (commitment IS NOT NULL AND chosen.authority_status <> 'retired'
            AND incql_internal.caller_has_role('incql_verifier'));

    IF assertion.kind <> 'proof' THEN
        PERFORM incql_internal.require_proof_fits(assertion, chosen, target);
    ELSIF assertion.id IS NULL OR artifact_id IS NOT NULL
          OR assertion.subjects <> ARRAY[chosen.relation, target] THEN
        PERFORM incql_internal.require(chosen.relation, 'proof, commitment or source');
        SELECT name, 'proof', ARRAY[chosen.relation, target],
               CASE WHEN artifact_id IS NULL THEN coalesce(assertion.definition, '{}')
                    ELSE jsonb_build_object(
                        'signer', coalesce(chosen.key_id, chosen.authority_status),
                        'verifier', chosen.verifier, 'claim', chosen.claim, 'only_range', only_range,
                        'scope', CASE WHEN NOT only_range THEN chosen.supported_scope
                                      WHEN chosen.verifier = incql_internal.range_scheme()
                                          THEN chosen.supported_scope - '{from,to}'::text[] END) END
        INTO draft.name, draft.kind, draft.subjects, draft.definition;
        assertion.id := incql_internal.revise_assertion(draft);
    END IF;
    IF only_range OR assertion.kind <> 'proof' THEN
        scope := CASE
            WHEN artifact_id IS NULL THEN '/keys=..'
            WHEN chosen.verifier = incql_internal.range_scheme() THEN '/keys=' || incql.scope_name(
                incql_internal.bound_text(chosen.supported_scope -> 'from') || '..'
                || incql_internal.bound_text(chosen.supported_scope -> 'to'))
            ELSE '/claim=' || incql_internal.document_name(
                jsonb_build_array(chosen.verifier, chosen.claim, chosen.supported_scope)) END;
    END IF;

    assertion_id := assertion.id;
    profile := incql_internal.standing_profile(assertion.id);
    source_commitment := chosen.commitment;
    binding := jsonb_build_object('target', target, 'only_range', only_range, 'proofs', jsonb_build_array(
        jsonb_build_object('scope', scope, 'artifact', artifact_id, 'is_vouched_for', is_vouched_for)));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.proofs_to_rerun(
    name text, OUT assertion_id bigint, OUT profile text, OUT source_commitment text, OUT binding jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
BEGIN
    IF assertion.definition -> 'only_range' = 'true' THEN
        SELECT assertion.id, incql_internal.standing_profile(assertion.id),
               jsonb_build_object('target', assertion.subjects[2], 'only_range', true, 'proofs', jsonb_agg(last))
        INTO assertion_id, profile, binding
        FROM (SELECT DISTINCT ON (o.scope) substr(o.scope, length(name) + 1) AS scope, k.artifact_id AS artifact
              FROM incql.observations o JOIN incql.proof_checks k ON k.observation_id = o.id
              WHERE o.assertion_id = assertion.id ORDER BY o.scope, o.id DESC) last;
    ELSE
        SELECT * INTO assertion_id, profile, source_commitment, binding
        FROM incql_internal.proof_to_run(name, assertion.subjects[2], NULL, NULL, NULL, false, NULL, NULL);
    END IF;
    SELECT jsonb_set(binding, '{proofs}', jsonb_agg(trial || jsonb_build_object(
               'is_vouched_for', p.authority_trusted OR (
                   p.authority_status <> 'retired' AND incql_internal.caller_has_role('incql_verifier')
                   AND EXISTS (SELECT FROM incql.runs r
                               WHERE r.assertion_id = proofs_to_rerun.assertion_id AND r.origin = 'engine'
                                 AND r.binding -> 'proofs' @> jsonb_build_array(
                                     jsonb_build_object('artifact', p.id, 'is_vouched_for', true)))))))
    INTO binding
    FROM jsonb_array_elements(binding -> 'proofs') AS trial
    LEFT JOIN incql_internal.proofs p ON p.id = (trial ->> 'artifact')::bigint;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.bound_text(bound jsonb) RETURNS text LANGUAGE sql STABLE
RETURN coalesce((SELECT array_agg(value)::text FROM jsonb_array_elements_text(bound)), '');
CREATE OR REPLACE FUNCTION incql.verify_proof(
    assertion text, target regclass, proof text DEFAULT NULL, commitment text DEFAULT NULL,
    source text DEFAULT NULL, only_range boolean DEFAULT false, from_key text[] DEFAULT NULL,
    to_key text[] DEFAULT NULL)
RETURNS incql.proof_results LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_proof';
COMMENT ON FUNCTION incql.verify_proof IS
    'Checks a relation against a proof and its commitment, and records the result.';
CREATE OR REPLACE FUNCTION incql_internal.attest(assertion text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    payload_type CONSTANT text := 'application/vnd.in-toto+json';
    declared CONSTANT incql.assertions := incql_internal.current_assertion(assertion);
    identity CONSTANT jsonb := jsonb_build_object(
        'store', incql.store_id(), 'assertion', declared.name, 'revision', declared.revision,
        'subjects', declared.subjects);
    payload bytea;
    signature jsonb;
BEGIN
    -- A double cannot carry every stream position.
    SELECT incql.canonical_json(json_build_object(
        '_type', 'https://in-toto.io/Statement/v1',
        'subject', json_build_array(json_build_object(
            'name', declared.name, 'digest', json_build_object(
                'sha256', encode(sha256(incql.canonical_json(identity::json)), 'hex')))),
        'predicateType', 'urn:incql:projection:1',
        'predicate', to_jsonb(p) || identity || jsonb_build_object(
            'context', p.context || jsonb_build_object('stream_position',
                                                       p.context ->> 'stream_position'),
            'attested_at', incql_internal.utc_text(clock_timestamp()))))
    INTO payload FROM incql.project(declared.name) p WHERE p.scope = declared.name;

    signature := incql_internal.signature(payload_type, payload);
    IF signature IS NULL THEN
        RAISE EXCEPTION 'there is no key to sign with' USING
            ERRCODE = 'IQ070', DETAIL = 'An attestation is nothing without its signature.',
            HINT = 'Set incql.signing_key_file.';
    END IF;
    RETURN incql_internal.document_text(jsonb_build_object(
        'payloadType', payload_type, 'payload', incql_internal.to_base64(payload),
        'signatures', jsonb_build_array(signature)));
END
$$;
CREATE OR REPLACE FUNCTION incql.attest(assertion text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.attest IS
    'An assertion''s current state, as an in-toto statement in a signed DSSE envelope.';
CREATE OR REPLACE FUNCTION incql_internal.open_envelope(envelope jsonb, OUT payload bytea, OUT statement jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    spelled text;
BEGIN
    payload := incql_internal.from_base64(envelope ->> 'payload');
    IF (envelope ->> 'payloadType' ~ '^application/vnd\.in-toto(\.[a-z0-9_-]+)?\+json$'
        AND payload IS NOT NULL AND jsonb_typeof(envelope -> 'signatures') = 'array') IS NOT TRUE THEN
        PERFORM incql_internal.refuse_document(
            'envelope', 'An envelope has an in-toto payloadType, a payload in base64, and signatures.');
    ELSIF jsonb_array_length(envelope -> 'signatures') > 16 THEN
        RAISE EXCEPTION 'the envelope has too many signatures' USING
            ERRCODE = 'program_limit_exceeded', DETAIL = 'The limit is 16.',
            HINT = 'Leave out those of keys that are not trusted here.';
    END IF;

    -- The signature is over the bytes, so the statement need not be canonical: only unambiguous.
    BEGIN
        spelled := convert_from(payload, 'UTF8');
        PERFORM incql.canonical_json(spelled::json);
        statement := spelled::jsonb;
    EXCEPTION WHEN data_exception OR statement_too_complex THEN
        PERFORM incql_internal.refuse_document('envelope',
                                               format('Its payload cannot be read: %s.', SQLERRM));
    END;
    PERFORM incql_internal.require_texts(statement, 'in-toto statement', '_type', 'predicateType');
    IF statement ->> '_type' !~ '^https://in-toto\.io/Statement/v(1|0\.1)$'
       OR jsonb_path_match(statement, 'strict $.subject.size() > 0 && !exists($.subject[*] ? '
                                      '((exists(@.digest.*)) is unknown || !exists(@.digest.*)))',
                           silent => true) IS NOT TRUE THEN
        PERFORM incql_internal.refuse_document(
            'in-toto statement', 'A statement has a known _type, and subjects that each have a digest.');
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.envelope_signer(
    envelope jsonb, payload bytea, OUT status text, OUT key_id text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT verdict, signer FROM (
        SELECT CASE WHEN holds THEN k.status ELSE 'invalid' END, CASE WHEN holds THEN k.key_id END
        FROM incql_internal.signed_bytes(envelope ->> 'payloadType', payload) AS message,
             jsonb_array_elements(envelope -> 'signatures') AS signature, incql.current_keys k,
             incql_internal.signature_holds(incql_internal.key_of_id(k.key_id), message,
                                            incql_internal.from_base64(signature ->> 'sig')) AS holds
        WHERE holds OR signature ->> 'keyid' = k.key_id
        UNION ALL
        SELECT CASE WHEN envelope -> 'signatures' = '[]' THEN 'unsigned' ELSE 'untrusted' END, NULL
    ) AS verdicts (verdict, signer)
    ORDER BY array_position('{trusted,retired,invalid}', verdict), signer LIMIT 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.attested_outcome(statement jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE statement ->> 'predicateType'
    WHEN 'urn:incql:projection:1' THEN substring(
        statement #>> '{predicate,outcome}'
        FROM '^(passed|failed|mixed|errored|skipped|unsupported|undetermined)$')
    WHEN 'https://in-toto.io/attestation/test-result/v0.1' THEN
        '{"PASSED": "passed", "WARNED": "passed", "FAILED": "failed"}'::jsonb
        ->> (statement #>> '{predicate,result}')
    WHEN 'https://slsa.dev/verification_summary/v1' THEN
        '{"PASSED": "passed", "FAILED": "failed"}'::jsonb
        ->> (statement #>> '{predicate,verificationResult}') END;
CREATE OR REPLACE FUNCTION incql_internal.observe_attestation(assertion text, name text, signer text, statement jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outcome CONSTANT text := incql_internal.attested_outcome(statement);
    run CONSTANT bigint := incql.start_run(assertion);
    observation bigint;
BEGIN
    observation := incql.observe(
        run, assertion, 'complete', coalesce(outcome, 'undetermined'), 'attested', 'attestation',
        'signed_attestation', evidence => ARRAY['attestation:' || name],
        diagnostics => CASE WHEN outcome IS NULL THEN incql_internal.diagnostic(
            'predicate_unsupported', 'The statement gives no verdict in a form that is known.') END,
        details => jsonb_strip_nulls(jsonb_build_object(
            'key_id', signer, 'predicate_type', statement -> 'predicateType',
            'authority', (SELECT k.authority FROM incql.current_keys k WHERE k.key_id = signer),
            'signer_assurance', statement #> '{predicate,assurance_summary}')));
    PERFORM incql.finish_run(run);
    RETURN observation;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.import_attestation(envelope text, assertion text)
RETURNS incql.attestations LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    document CONSTANT jsonb := incql_internal.read_document(envelope, 'envelope');
    opened record;
    signer record;
    digest text;
    about bigint;
    kept incql.attestations;
BEGIN
    opened := incql_internal.open_envelope(document);
    signer := incql_internal.envelope_signer(document, opened.payload);
    digest := incql_internal.digest_name(opened.payload);
    PERFORM incql_internal.require(assertion, 'assertion');
    about := coalesce((SELECT a.id FROM incql_internal.find_assertion(assertion) a),
                      incql.declare_assertion(assertion));

    -- Sent again, an old pass must not displace a newer failure.
    SELECT * INTO kept FROM incql.attestations a
    WHERE (a.name, a.assertion_id, a.status) = (digest, about, signer.status) ORDER BY a.id LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO incql.attestations AS a
            (name, assertion_id, status, key_id, predicate_type, subjects, observation_id, restricted_id)
        VALUES (digest, about, signer.status, signer.key_id, opened.statement ->> 'predicateType',
                opened.statement -> 'subject',
                CASE WHEN signer.status = 'trusted' THEN incql_internal.observe_attestation(
                    assertion, digest, signer.key_id, opened.statement) END,
                incql_internal.restrict('attestation', document))
        RETURNING a.* INTO kept;
    END IF;
    RETURN kept;
END
$$;
CREATE OR REPLACE FUNCTION incql.import_attestation(envelope text, assertion text) RETURNS incql.attestations
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.import_attestation IS
    'Records a DSSE envelope. If a trusted key signed it, its verdict is observed as attested.';
CREATE OR REPLACE FUNCTION incql_internal.has_foreign_writes() RETURNS boolean
LANGUAGE sql
RETURN EXISTS (SELECT FROM incql_internal.locks l JOIN pg_foreign_table t ON t.ftrelid = l.relation
               WHERE l.pid = pg_backend_pid() AND l.mode <> 'AccessShareLock');
CREATE OR REPLACE FUNCTION incql_internal.relation_size(
    relation oid, OUT row_count bigint, OUT bytes bigint, OUT is_known boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guessed_width CONSTANT integer := 100;
    page CONSTANT bigint := current_setting('block_size')::bigint;
BEGIN
    SELECT coalesce(sum(CASE WHEN c.reltuples > 0 AND c.relpages > 0
                             THEN c.reltuples::float8 * size / (c.relpages * page)
                             ELSE greatest(c.reltuples, size / guessed_width) END), 0)::bigint,
           coalesce(sum(size), 0)::bigint, coalesce(every(c.reltuples >= 0), false)
    INTO row_count, bytes, is_known
    FROM incql_internal.relations_beneath(relation) AS beneath
    JOIN pg_class c ON c.oid = beneath AND c.relkind IN ('r', 'm', 'f'),
    coalesce(CASE c.relkind WHEN 'f' THEN c.relpages * page ELSE pg_relation_size(c.oid) END, 0) AS size;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.fold_name(name text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_fold_name';
CREATE OR REPLACE FUNCTION incql_internal.is_name_on_server(name text) RETURNS boolean
LANGUAGE sql STABLE RETURN regexp_replace(name, '"[^"]*"', '', 'g') LIKE '%@%';
CREATE OR REPLACE FUNCTION incql_internal.is_hidden_from(relation oid, role_name text) RETURNS boolean
LANGUAGE sql STABLE STRICT
RETURN NOT EXISTS (
    SELECT FROM pg_roles r, pg_class c
    WHERE r.rolname = role_name AND c.oid = relation AND has_table_privilege(r.oid, c.oid, 'SELECT')
      AND (NOT c.relrowsecurity OR r.rolsuper OR r.rolbypassrls
           OR (NOT c.relforcerowsecurity AND pg_has_role(r.oid, c.relowner, 'USAGE'))));
CREATE OR REPLACE FUNCTION incql_internal.can_run_code(relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables CONSTANT oid[] := ARRAY(SELECT incql_internal.relations_beneath(relation)
                                   UNION SELECT pg_partition_ancestors(relation)::oid);
BEGIN
    RETURN EXISTS (SELECT FROM pg_class WHERE oid = ANY (tables) AND relkind IN ('v', 'f')) OR EXISTS (
        WITH RECURSIVE used (class, id) AS (
            SELECT 'pg_class'::regclass::oid, unnest(tables)
            UNION
            SELECT d.classid, d.objid FROM pg_depend d
            WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (tables)
              AND d.classid IN ('pg_class'::regclass, 'pg_constraint'::regclass, 'pg_statistic_ext'::regclass)
            UNION
            SELECT 'pg_attrdef'::regclass::oid, d.oid FROM pg_attrdef d
            JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
            WHERE d.adrelid = ANY (tables) AND a.attgenerated = 'v'
            UNION
            SELECT further.* FROM used u, LATERAL (
                SELECT d.refclassid, d.refobjid FROM pg_depend d
                WHERE (d.classid, d.objid) = (u.class, u.id)
                  AND d.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
                UNION ALL
                SELECT d.classid, d.objid FROM pg_depend d
                WHERE u.class = 'pg_type'::regclass AND (d.refclassid, d.refobjid) = (u.class, u.id)
                  AND d.classid = 'pg_cast'::regclass
                UNION ALL
                SELECT 'pg_class'::regclass::oid, t.typrelid FROM pg_type t
                WHERE u.class = 'pg_type'::regclass AND t.oid = u.id AND t.typrelid <> 0) further
        )
        SELECT FROM used u
        WHERE CASE u.class
            WHEN 'pg_proc'::regclass THEN (SELECT l.lanname NOT IN ('c', 'internal') FROM pg_proc p
                                           JOIN pg_language l ON l.oid = p.prolang WHERE p.oid = u.id)
            -- A domain's check is run, not just planned, so even a built-in function can do harm.
            WHEN 'pg_type'::regclass THEN EXISTS (SELECT FROM pg_constraint c
                                                  WHERE c.contypid = u.id AND c.contype = 'c') END);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.needs_trust(relation oid, author text) RETURNS boolean
LANGUAGE sql STABLE STRICT
RETURN incql_internal.is_hidden_from(relation, author) OR incql_internal.can_run_code(relation);
CREATE OR REPLACE FUNCTION incql_internal.layout_of_0_1_0(relations oid[], up_to oid) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT concat(max(id), ':', encode(sha256(convert_to(string_agg((
               id, pg_relation_filenode(id),
               (SELECT r.ev_action FROM pg_rewrite r WHERE r.ev_class = id AND r.ev_type = '1'),
               (SELECT (s.oid, s.srvoptions, t.ftoptions)::text
                FROM pg_foreign_table t JOIN pg_foreign_server s ON s.oid = t.ftserver WHERE t.ftrelid = id),
               ARRAY(SELECT (a.attname, a.atttypid)::text FROM pg_attribute a
                     WHERE a.attrelid = id AND id = top AND a.attnum > 0 ORDER BY a.attnum))::text,
               '' ORDER BY place, id), 'UTF8')), 'hex'))
    FROM unnest(relations) WITH ORDINALITY AS given (top, place), incql_internal.relations_beneath(top) AS id
    WHERE id <= up_to;
END;
CREATE OR REPLACE FUNCTION incql_internal.layout_since_0_1_0(run bigint, names text[])
RETURNS TABLE (is_same boolean, has_only_grown boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT layout = incql_internal.layout_of_0_1_0(relations, 4294967295),
           layout = incql_internal.layout_of_0_1_0(relations, nullif(split_part(layout, ':', 1), '')::oid)
    FROM (SELECT binding ->> 'layout', ARRAY(SELECT to_regclass(unnest(names))::oid)
          FROM incql.runs WHERE id = run AND binding ? 'layout') AS recorded (layout, relations);
END;
CREATE OR REPLACE FUNCTION incql_internal.store_profile(
    name text, shown jsonb, whole jsonb, is_exact boolean, digest_algorithm text, description text)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    previous incql.profiles;
    profile incql.profiles;
BEGIN
    IF name IS NOT NULL THEN
        PERFORM incql_internal.check_profile_name(name);
        PERFORM pg_advisory_xact_lock('incql.profiles'::regclass::integer, hashtext(name));
        SELECT * INTO previous FROM incql_internal.find_profile(name);
    END IF;
    profile := incql_internal.revise_profile(
        CASE WHEN name IS NOT NULL THEN name
             WHEN shown = '{}' THEN 'exact'
             ELSE 'options-' || left(encode(sha256(convert_to(shown::text, 'UTF8')), 'hex'), 20) END,
        shown, is_exact, nullif(whole, shown), digest_algorithm, description);

    -- Others' checks go by the name, so only its author may change what it means.
    IF profile.id <> previous.id AND NOT incql_internal.caller_has_role(previous.recorded_by) THEN
        RAISE EXCEPTION 'permission denied to change profile "%"', name USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = format('"%s" declared it.', previous.recorded_by),
            HINT = 'Choose another name.';
    END IF;
    RETURN profile.name || '@' || profile.version;
END
$$;
CREATE OR REPLACE FUNCTION incql.declare_profile(
    name text, options jsonb DEFAULT NULL, description text DEFAULT NULL,
    digest_algorithm text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_declare_profile';
COMMENT ON FUNCTION incql.declare_profile IS
    'Names a set of equality options, or an outside tool''s digest. Returns "name@version".';
CREATE OR REPLACE FUNCTION incql_internal.unredacted(shown jsonb, restricted_id bigint) RETURNS jsonb
LANGUAGE sql STABLE
RETURN coalesce((SELECT content FROM incql.restricted_details WHERE id = restricted_id), shown);
CREATE OR REPLACE FUNCTION incql_internal.profile_to_run(
    reference text, OUT options jsonb, OUT author text, OUT is_familiar boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT text[] := incql_internal.profile_reference(reference);
    profile incql.profiles;
BEGIN
    IF reference IN ('exact', 'exact@1') THEN
        options := jsonb_build_object();
        RETURN;
    END IF;
    SELECT * INTO profile FROM incql_internal.find_profile(parts[1], parts[2]::integer);
    IF profile.options IS NULL THEN
        RAISE EXCEPTION 'the engine has no profile "%"', reference USING
            ERRCODE = 'undefined_object',
            DETAIL = 'It was never declared, or is an outside tool''s and has no options.',
            HINT = 'Call incql.declare_profile() with its options.';
    END IF;
    PERFORM incql_internal.require_not_erased(profile.restricted_id, format('profile "%s"', reference));
    options := incql_internal.unredacted(profile.options, profile.restricted_id);
    author := profile.recorded_by;
    is_familiar := author = incql_internal.caller() OR EXISTS (
        SELECT FROM incql.runs r
        WHERE r.profile = profile.name AND r.profile_version = profile.version
          AND r.origin = 'engine' AND r.recorded_by = incql_internal.caller());
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_comparison(
    name text, shown jsonb, whole jsonb, scope_model text[], check_name text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
BEGIN
    SELECT * INTO draft FROM incql_internal.find_assertion(name);
    IF draft.kind = 'comparison' THEN
        draft.required_checks := ARRAY(SELECT unnest(draft.required_checks)
                                       EXCEPT VALUES ('rows'), ('aggregates'), ('position'));
    END IF;
    draft.name := name;
    draft.kind := 'comparison';
    draft.intent := coalesce(draft.intent, 'the target matches the source');
    draft.subjects := ARRAY[shown ->> 'source', shown ->> 'target'];
    draft.inputs := ARRAY[shown ->> 'source'];
    draft.scope_model := scope_model;
    draft.required_checks := draft.required_checks || check_name;
    draft.members := NULL;
    draft.definition := shown;
    RETURN incql_internal.revise_assertion(draft, nullif(whole, shown));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.has_run(assertion_id bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM incql.runs r
               WHERE r.assertion_id = has_run.assertion_id AND r.origin = 'engine'
                 AND r.recorded_by = incql_internal.caller()
                 -- A run whose tables could not be listed has read nothing.
                 AND NOT r.binding ? 'unlisted'
                 -- Reading the catalog for a constraint is not running it.
                 AND NOT EXISTS (SELECT FROM incql.observations o WHERE o.run_id = r.id AND o.basis = 'catalog'
                                   AND o.check_name = 'constraint' OFFSET 0));
CREATE OR REPLACE FUNCTION incql_internal.check_kind(assertion incql.assertions) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (assertion).kind = 'comparison' AND (assertion).definition ? 'sequences' THEN 'sequences'
            WHEN (assertion).kind = 'comparison' AND (assertion).definition ? 'objects' THEN 'objects'
            WHEN (assertion).kind = 'comparison' AND (assertion).definition ? 'large_objects' THEN 'large_objects'
            WHEN (assertion).kind IN ('comparison', 'constraint', 'contract', 'proof') THEN (assertion).kind END;
CREATE OR REPLACE FUNCTION incql_internal.kind_to_run(name text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion incql.assertions;
BEGIN
    IF starts_with(name, 'contract:') AND NOT EXISTS (SELECT FROM incql_internal.find_assertion(name)) THEN
        RETURN 'contract';
    END IF;
    assertion := incql_internal.current_assertion(name);
    PERFORM incql_internal.require_not_erased(assertion.restricted_id, format('"%s"', name));
    IF assertion.kind <> 'set' AND incql_internal.check_kind(assertion) IS NULL THEN
        PERFORM incql_internal.refuse_to_compare(assertion);
    END IF;
    RETURN coalesce(incql_internal.check_kind(assertion), 'set');
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.refuse_to_compare(assertion incql.assertions) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'assertion "%" does not say which relations to compare', assertion.name USING
        ERRCODE = 'invalid_parameter_value',
        DETAIL = 'Its current revision was not made by incql.verify().',
        HINT = incql_internal.how_to_run(assertion);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.author_to_trust(name text) RETURNS SETOF text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.recorded_by FROM incql_internal.find_assertion(name) a
    WHERE NOT incql_internal.has_run(a.id)
      AND (a.restricted_id IS NOT NULL OR a.definition ?| '{sequences,objects,large_objects}' OR EXISTS (
               SELECT FROM unnest(CASE a.kind WHEN 'proof' THEN a.subjects[2:] ELSE a.subjects || a.inputs END)
                           AS relation
               WHERE CASE WHEN incql_internal.is_name_on_server(relation) THEN true
                          ELSE incql_internal.needs_trust(to_regclass(relation), a.recorded_by) END));
END;
CREATE OR REPLACE FUNCTION incql_internal.comparison_to_rerun(
    name text, OUT assertion_id bigint, OUT definition jsonb, OUT profile text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
    followed CONSTANT text[] := ARRAY[incql_internal.chosen_by(assertion), incql_internal.caller()];
BEGIN
    IF incql_internal.check_kind(assertion) IS DISTINCT FROM 'comparison' THEN
        PERFORM incql_internal.refuse_to_compare(assertion);
    END IF;
    assertion_id := assertion.id;
    definition := incql_internal.unredacted(assertion.definition, assertion.restricted_id);
    -- A looser profile that a third role has tried must not become everybody's.
    SELECT used.profile || '@' || used.profile_version INTO profile
    FROM (SELECT r.profile, r.profile_version, r.recorded_by, true AS is_run, r.id FROM incql.runs r
          WHERE r.assertion_id = assertion.id AND r.origin = 'engine'
          UNION ALL
          SELECT p.profile, p.profile_version, p.recorded_by, false, p.id FROM incql.plans p
          WHERE p.assertion_id = assertion.id AND p.run_id IS NULL) used
    ORDER BY used.recorded_by = ANY (followed) DESC, used.is_run DESC,
             CASE WHEN used.recorded_by = ANY (followed) THEN -used.id ELSE used.id END
    LIMIT 1;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.open_engine_run(
    assertion_id bigint, profile text, binding jsonb, extent text, set_run bigint, watermark timestamptz,
    stream_position bigint, commitment text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.runs;
BEGIN
    -- Constraints and proofs compare no digests of the profile's.
    SELECT p.name, p.version, CASE WHEN a.kind IN ('comparison', 'contract', 'set') THEN p.digest_algorithm END
    INTO STRICT draft.profile, draft.profile_version, draft.digest_algorithm
    FROM incql_internal.named_profile(profile) p, incql.assertions a WHERE a.id = assertion_id;
    draft.assertion_id := assertion_id;
    draft.origin := 'engine';
    draft.binding := binding || jsonb_strip_nulls(jsonb_build_object('extent', extent));
    draft.set_run_id := set_run;
    draft.watermark := watermark;
    draft.stream_position := stream_position;
    draft.source_commitment := commitment;
    draft.source_snapshot := commitment;
    RETURN incql_internal.open_run(draft);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.recorded_extent(run incql.runs) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((SELECT p.extent FROM incql.read_points p WHERE p.run_id = (run).id ORDER BY p.id DESC LIMIT 1),
                (run).binding ->> 'extent');
CREATE OR REPLACE VIEW incql_internal.engine_runs AS
SELECT r.id, r.assertion_id, r.profile, r.profile_version,
       coalesce(incql_internal.recorded_extent(r),
                CASE WHEN r.binding -> 'options' ? 'recheck_failed' THEN 'failed_scopes'
                     WHEN r.binding -> 'options' ? 'incremental' THEN 'newer_scopes' ELSE 'all' END) AS extent,
       r.binding, r.watermark, r.stream_position,
       EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = r.id AND e.status = 'complete') AS is_complete
FROM incql.runs r WHERE r.origin = 'engine';
CREATE OR REPLACE FUNCTION incql_internal.engine_job(run bigint)
RETURNS TABLE (kind text, definition jsonb, equality jsonb, binding jsonb, extent text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(incql_internal.check_kind(a), 'proof'),
           incql_internal.unredacted(a.definition, a.restricted_id),
           incql_internal.unredacted(p.options, p.restricted_id), r.binding,
           coalesce(incql_internal.recorded_extent(r), 'all')
    FROM incql.runs r
    JOIN incql.assertions a ON a.id = r.assertion_id AND a.kind <> 'set'
    CROSS JOIN incql_internal.find_profile(r.profile, r.profile_version) p
    WHERE r.id = run AND r.origin = 'engine';
END;
CREATE OR REPLACE FUNCTION incql_internal.listed_scopes(run bigint)
RETURNS TABLE (scope text, total bigint, is_pending boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.scope::text, coalesce(max(o.total) FILTER (WHERE o.lifecycle = 'pending'), 0),
           every(o.lifecycle = 'pending')
    FROM incql.observations o WHERE o.run_id = run AND o.check_name <> 'population'
    GROUP BY o.scope HAVING bool_or(o.lifecycle = 'pending') ORDER BY min(o.id);
END;
CREATE OR REPLACE FUNCTION incql_internal.discrepancy_behind(revision_id bigint, at_scope text, old_fingerprint text)
RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.details ->> 'discrepancy' FROM incql.observations o
    WHERE o.assertion_id = revision_id AND o.scope = at_scope AND o.origin = 'engine'
      AND o.fingerprint = old_fingerprint AND o.details ? 'discrepancy'
    ORDER BY o.id LIMIT 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.open_parts(run bigint) RETURNS SETOF bigint
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT r.id
    FROM (SELECT id, assertion_id FROM incql.runs WHERE id = run
          UNION ALL SELECT id, assertion_id FROM incql.runs WHERE set_run_id = run) r
    WHERE (SELECT a.kind FROM incql.assertions a WHERE a.id = r.assertion_id) <> 'set'
      AND (SELECT e.id FROM incql.run_endings e WHERE e.run_id = r.id) IS NULL
    ORDER BY r.id;
END;
CREATE OR REPLACE FUNCTION incql_internal.finish_engine_run(run bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.end_run(run, CASE WHEN bool_or(e.status = 'cancelled') THEN 'cancelled'
                                            WHEN bool_or(e.status = 'errored') THEN 'errored'
                                            ELSE 'complete' END)
    FROM incql.runs part JOIN incql.run_endings e ON e.run_id = part.id
    WHERE part.set_run_id = run;
END;
CREATE OR REPLACE FUNCTION incql.verify(
    assertion text, source regclass DEFAULT NULL, target regclass DEFAULT NULL,
    key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify';
COMMENT ON FUNCTION incql.verify IS
    'Compares two relations, records the evidence and returns the root''s state. '
    'The name alone runs it again.';
CREATE OR REPLACE PROCEDURE incql_internal.require_own_transaction()
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_require_own_transaction';
GRANT EXECUTE ON PROCEDURE incql_internal.require_own_transaction TO incql_writer;
CREATE OR REPLACE PROCEDURE incql.verify_and_gate(
    assertion text, source regclass DEFAULT NULL, target regclass DEFAULT NULL,
    key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL,
    accept incql.assurance[] DEFAULT '{verified,proven}', max_age interval DEFAULT NULL,
    unchanged boolean DEFAULT false, min_rows bigint DEFAULT NULL, ignore_severities text[] DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL incql_internal.require_own_transaction();
    PERFORM incql.verify(assertion, source, target, key, partition_by, options, assurance, profile);
    COMMIT;
    PERFORM incql.gate(assertion, accept, max_age, profile, unchanged, min_rows, ignore_severities);
END
$$;
COMMENT ON PROCEDURE incql.verify_and_gate IS
    'Verifies, commits the evidence, and then raises IQ030 unless the gate opens.';
CREATE OR REPLACE FUNCTION incql.diff(
    source regclass, target regclass, key text[] DEFAULT NULL, options jsonb DEFAULT NULL,
    max_rows bigint DEFAULT NULL, profile text DEFAULT NULL)
RETURNS TABLE (kind text, row_key jsonb, columns text[], source_row jsonb, target_row jsonb,
               truncated boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_diff';
COMMENT ON FUNCTION incql.diff IS
    'A row for each row that is missing from the target, extra there, or changed. Stores nothing.';
CREATE OR REPLACE FUNCTION incql_internal.declare_catalog_member(name text, kind text, definition jsonb) RETURNS bigint
LANGUAGE sql
RETURN incql_internal.declare_comparison(
    name, definition || jsonb_build_object(kind, true, 'in_schema', true), NULL, ARRAY[rtrim(kind, 's')],
    CASE kind WHEN 'sequences' THEN 'position' WHEN 'objects' THEN 'definition' ELSE 'content' END);
CREATE OR REPLACE FUNCTION incql_internal.catalog_member(name text)
RETURNS TABLE (id bigint, definition jsonb, binding jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.id, a.definition,
           (SELECT jsonb_build_object('columns', r.binding -> 'columns') FROM incql.runs r
            WHERE r.assertion_id = a.id AND r.origin = 'engine' ORDER BY r.id DESC LIMIT 1)
    FROM incql_internal.find_assertion(name) a
    WHERE incql_internal.check_kind(a) IN ('sequences', 'objects', 'large_objects');
END;
CREATE OR REPLACE FUNCTION incql_internal.canonical_sql(definition text, source_schema text, target_schema text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_canonical_sql';
CREATE OR REPLACE FUNCTION incql_internal.folds_names(options jsonb, profile text) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(options -> 'fold_names' = 'true', (
    SELECT p.options -> 'fold_names' = 'true'
    FROM incql_internal.profile_reference(profile) parts,
         incql_internal.find_profile(parts[1], parts[2]::integer) p), false);
CREATE OR REPLACE FUNCTION incql_internal.name_as_it_is(name text) RETURNS text
LANGUAGE sql STABLE RETURN encode(convert_to(name, 'UTF8'), 'hex');
CREATE OR REPLACE FUNCTION incql_internal.check_set_options(options jsonb) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables CONSTANT jsonb := options -> 'tables';
    schema_map CONSTANT jsonb := nullif(options -> 'schema_map', 'null');
    list text;
BEGIN
    IF jsonb_typeof(options) <> 'object' OR jsonb_typeof(tables) <> 'object'
       OR jsonb_path_exists(tables, 'strict $.* ? (@.type() != "object")')
       OR jsonb_path_exists(tables, 'lax $.*.keyvalue() ? ((@.key == "key" || @.key == "partition_by")'
                                    ' && @.value.type() != "array")') THEN
        RAISE EXCEPTION 'malformed options' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Options are an object, and "tables" has an object for each table.',
            HINT = 'For example: {"tables": {"orders": {"partition_by": ["day"]}}}.';
    END IF;
    FOREACH list IN ARRAY ARRAY['include', 'exclude'] LOOP
        IF jsonb_typeof(options -> list) NOT IN ('array', 'null') OR options -> list = '[]' AND list = 'include'
           OR jsonb_path_exists(nullif(options -> list, 'null'),
                                'strict $[*] ? (@.type() != "string" || !(@ like_regex "[.]"))') THEN
            RAISE EXCEPTION 'invalid value for option "%"', list USING
                ERRCODE = 'invalid_parameter_value',
                DETAIL = 'It takes an array of patterns, each of a schema, a dot and a table.',
                HINT = 'For example: ["public.*", "*.orders"].';
        END IF;
    END LOOP;
    IF jsonb_typeof(schema_map) <> 'object'
       OR jsonb_path_exists(schema_map, 'strict $.* ? (@.type() != "string" || @ == "")') THEN
        RAISE EXCEPTION 'invalid value for option "schema_map"' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It takes an object whose values are strings.',
            HINT = 'For example: {"public": "shop"}.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.matches_pattern(name text, pattern text) RETURNS boolean
LANGUAGE sql STABLE
RETURN name LIKE replace(regexp_replace(pattern, '[\\%_]', '\\\&', 'g'), '*', '%') COLLATE "C";
CREATE OR REPLACE FUNCTION incql_internal.matches_any(name text, patterns jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE WHEN jsonb_typeof(patterns) = 'array' THEN EXISTS (
    SELECT FROM jsonb_array_elements_text(patterns) pattern WHERE incql_internal.matches_pattern(name, pattern)) END;
CREATE OR REPLACE FUNCTION incql_internal.is_chosen(name text, options jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN incql_internal.matches_any(name, options -> 'include') IS NOT FALSE
   AND incql_internal.matches_any(name, options -> 'exclude') IS NOT TRUE;
CREATE OR REPLACE FUNCTION incql_internal.name_on_server(schema text, name text, server text) RETURNS text
LANGUAGE sql STABLE RETURN format('%I.%I', schema, name) || coalesce('@' || quote_ident(server), '');
CREATE OR REPLACE FUNCTION incql_internal.pair_tables(
    set_name text, tables jsonb, source_server text, target_server text, is_of_databases boolean,
    options jsonb, profile text, is_rerun boolean)
RETURNS TABLE (assertion text, source_table text, target_table text, source_columns text[],
               target_columns text[], key text[], partition_by text[], table_options jsonb, own_options jsonb,
               left_out text, shown text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fold CONSTANT boolean := incql_internal.folds_names(options, profile);
    shared CONSTANT jsonb := coalesce(options, '{}') - '{tables,include,exclude}'::text[]
                             - CASE WHEN is_of_databases THEN '{schema_map}' ELSE '{}' END::text[];
    mark CONSTANT text := options ->> 'watermark_column';
    unused jsonb := coalesce(options -> 'tables', '{}');
    unmatched text[] := ARRAY(SELECT jsonb_array_elements_text(nullif(options -> 'include', 'null')));
    is_mark_found boolean := mark IS NULL;
    has_mark boolean;
    label text;
    pair record;
BEGIN
    FOR pair IN
        WITH listed AS (
            SELECT l.*,
                   -- Names that differ only in case within one schema are not folded, nor is one that
                   -- both sides have. Otherwise two pairs could get one name.
                   CASE WHEN fold AND count(*) OVER (PARTITION BY l.side, l.target_schema, folded) = 1
                             AND count(*) OVER (PARTITION BY l.target_schema, l.name) = 1
                        THEN folded ELSE incql_internal.name_as_it_is(l.name) END AS pairing
            FROM jsonb_to_recordset(tables) AS l (side text, source_schema text, target_schema text, name text,
                                                  kind text, columns text[], ancestors text[], key text[]),
                 incql_internal.fold_name(l.name) AS folded
            -- A partition goes the way of its parent, unless include names it and not the parent.
            WHERE NOT EXISTS (SELECT FROM unnest(l.ancestors) AS ancestor
                              WHERE incql_internal.matches_any(ancestor, options -> 'include') IS NOT FALSE
                                 OR incql_internal.matches_any(ancestor, options -> 'exclude'))
        )
        SELECT coalesce(s.source_schema, t.source_schema) COLLATE "C" AS schema,
               coalesce(s.name, t.name) COLLATE "C" AS name, target_schema,
               coalesce(t.name, s.name) AS target_name, coalesce(s.key, t.key) AS key,
               s.kind AS source_kind, t.kind AS target_kind,
               s.columns AS source_columns, t.columns AS target_columns
        FROM (SELECT * FROM listed WHERE side = 'source') s
        FULL JOIN (SELECT * FROM listed WHERE side = 'target') t USING (target_schema, pairing)
        ORDER BY 1, 2
    LOOP
        label := CASE WHEN is_of_databases THEN pair.schema || '.' ELSE '' END || pair.name;
        own_options := unused -> label;
        unused := unused - label;
        unmatched := ARRAY(SELECT pattern FROM unnest(unmatched) AS pattern
                           WHERE NOT incql_internal.matches_pattern(pair.schema || '.' || pair.name, pattern));
        -- Without the quotes, two tables could have one name.
        assertion := set_name || '.' || incql.scope_name(
            CASE WHEN is_of_databases AND pair.schema ~ '[."]' THEN format('%I.%s', pair.schema, pair.name)
                 ELSE label END);
        source_table := incql_internal.name_on_server(pair.schema, pair.name, source_server);
        target_table := incql_internal.name_on_server(pair.target_schema, pair.target_name, target_server);
        source_columns := pair.source_columns;
        target_columns := pair.target_columns;
        shown := array_remove(ARRAY[CASE WHEN pair.source_kind IS NOT NULL THEN source_table END,
                                    CASE WHEN pair.target_kind IS NOT NULL THEN target_table END], NULL);
        left_out := CASE WHEN 'table' IN (pair.source_kind, pair.target_kind) THEN NULL
                         WHEN pair.source_kind = pair.target_kind THEN pair.source_kind
                         WHEN 'unpopulated' IN (pair.source_kind, pair.target_kind) THEN NULL
                         ELSE coalesce(pair.source_kind, pair.target_kind) END;
        IF NOT incql_internal.is_chosen(pair.schema || '.' || pair.name, options) THEN
            left_out := 'not_chosen';
        END IF;
        -- What two databases have under one name is named once, and with neither's server.
        IF left_out IS NOT NULL AND cardinality(shown) = 2
           AND (pair.schema, pair.name) = (pair.target_schema, pair.target_name) THEN
            shown := ARRAY[incql_internal.name_on_server(pair.schema, pair.name, NULL)];
        ELSIF left_out = 'not_chosen' THEN
            shown := shown[:1];
        END IF;

        table_options := shared || coalesce(own_options, '{}');
        key := CASE WHEN table_options ? 'key'
                    THEN ARRAY(SELECT jsonb_array_elements_text(table_options -> 'key'))
                    WHEN (table_options -> 'ignore_columns' ?| pair.key) IS NOT TRUE THEN pair.key END;
        partition_by := ARRAY(SELECT jsonb_array_elements_text(table_options -> 'partition_by'));
        table_options := table_options - 'key' - 'partition_by';
        has_mark := mark IS NOT NULL AND left_out IS NULL AND EXISTS (
            SELECT FROM unnest(source_columns || target_columns) AS c
            WHERE c = mark OR (fold AND incql_internal.fold_name(c) = incql_internal.fold_name(mark)));
        -- A table that the set's watermark does not fit is compared in full.
        IF mark IS NOT NULL AND (has_mark AND cardinality(key) > 0) IS NOT TRUE
           AND (own_options ? 'watermark_column') IS NOT TRUE THEN
            table_options := table_options - 'watermark_column' - 'watermark' - 'incremental';
        END IF;
        is_mark_found := is_mark_found OR has_mark;
        RETURN NEXT;
    END LOOP;

    label := CASE WHEN is_of_databases THEN 'database' ELSE 'schema' END;
    IF NOT is_mark_found THEN
        RAISE EXCEPTION 'column "%" does not exist', mark USING
            ERRCODE = 'undefined_column',
            DETAIL = format('It is named in watermark_column, and is in no table of either %s.', label),
            HINT = 'Give the name as it is stored, without quotes.';
    END IF;
    IF unused <> '{}' THEN
        RAISE EXCEPTION 'table "%" is in neither %', (SELECT min(k) FROM jsonb_object_keys(unused) k), label
        USING
            ERRCODE = 'undefined_table',
            DETAIL = 'It is named in the option tables.',
            HINT = format('Give the name as it is stored in the source, %s the schema.',
                          CASE WHEN is_of_databases THEN 'with' ELSE 'without' END);
    END IF;
    -- A misspelt pattern would leave out what it was meant to include.
    IF cardinality(unmatched) > 0 AND NOT is_rerun THEN
        RAISE EXCEPTION 'no table of either % matches "%"', label, unmatched[1] USING
            ERRCODE = 'undefined_table',
            DETAIL = 'The pattern is in the option include. A partition of an included table does not count.',
            HINT = 'Give the source''s names as they are stored, without quotes.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_table_set(
    name text, intent text, sides jsonb, lasting jsonb, profile text, members text[], omissions jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    whole CONSTANT jsonb := sides || jsonb_build_object('options', lasting, 'profile', profile)
                            || jsonb_strip_nulls(jsonb_build_object('omissions', nullif(omissions, '[]')));
    draft incql.assertions;
BEGIN
    draft.name := name;
    draft.kind := 'set';
    draft.intent := intent;
    draft.members := members;
    draft.definition := whole;
    IF lasting <> '{}' THEN
        draft.definition := whole || jsonb_build_object(
            'options', 'sha256:' || encode(sha256(convert_to(lasting::text, 'UTF8')), 'hex'));
    END IF;
    RETURN incql_internal.revise_assertion(draft, nullif(whole, draft.definition));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.stored_set(name text)
RETURNS TABLE (set_id bigint, members text[], definition jsonb, author text, is_familiar boolean,
               has_options boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.id, a.members, incql_internal.unredacted(a.definition, a.restricted_id),
           incql_internal.chosen_by(a), incql_internal.has_run(a.id), a.restricted_id IS NOT NULL
    FROM incql_internal.find_assertion(name) a WHERE a.kind = 'set';
END;
CREATE OR REPLACE FUNCTION incql_internal.member_to_fail(name text, OUT assertion_id bigint, OUT profile text, OUT binding jsonb)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT m.id, m.binding INTO assertion_id, binding FROM incql_internal.catalog_member(name) m;
    IF NOT FOUND THEN
        SELECT c.assertion_id, c.profile INTO assertion_id, profile FROM incql_internal.comparison_to_rerun(name) c;
    END IF;
    profile := coalesce(profile, 'exact');
    binding := coalesce(binding, '{}');
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_schemas(
    name text, source text, target text, lasting jsonb, profile text, members text[], omissions jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(members) = 0 THEN
        RAISE EXCEPTION 'there is nothing to compare' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('Neither %I nor %I has a table or a materialized view.', source, target),
            HINT = 'Check the schemas'' names. Compare plain views with incql.verify().';
    END IF;
    RETURN incql_internal.declare_table_set(
        name, 'the target schema matches the source', jsonb_build_object('source', source, 'target', target),
        lasting, profile, members, omissions);
END
$$;
CREATE OR REPLACE FUNCTION incql.verify_schema(
    source regnamespace, target regnamespace, assertion text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_schema';
COMMENT ON FUNCTION incql.verify_schema IS
    'Verifies all tables and sequences of two schemas as one set, by default named as the target.';
CREATE OR REPLACE FUNCTION incql_internal.declare_databases(
    name text, source text, target text, lasting jsonb, profile text, members text[], omissions jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(members) = 0 THEN
        RAISE EXCEPTION 'there is nothing to compare' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Neither database has a table that the options leave in.',
            HINT = 'Check the foreign servers'' dbname, and the options include and exclude.';
    END IF;
    RETURN incql_internal.declare_table_set(
        name, 'the target database matches the source',
        jsonb_build_object('source_server', source, 'target_server', target), lasting, profile, members, omissions);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.reads_this_whole_database(run bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT 'null' IN (a.definition -> 'source_server', a.definition -> 'target_server')
        FROM incql.runs r JOIN incql.assertions a ON a.id = r.assertion_id WHERE r.id = run);
CREATE OR REPLACE FUNCTION incql.verify_database(
    assertion text, source text, target text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_database';
COMMENT ON FUNCTION incql.verify_database IS
    'Verifies two whole databases as one set. Each is named by its foreign server, and NULL is this one.';
GRANT EXECUTE ON FUNCTION incql.verify_database TO incql_writer;
CREATE OR REPLACE FUNCTION incql_internal.standing_reads(name text)
RETURNS TABLE (relation text, side text, checked_at timestamptz, layout jsonb, mark jsonb, doubt text,
               assertion text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH evidence AS (
        SELECT a.name, a.subjects || a.inputs AS subjects, a.kind, o.run_id, o.checked_at, o.rows
        FROM incql_internal.current_assertion(standing_reads.name) named,
             unnest(coalesce(nullif(named.members, '{}'), ARRAY[named.name])) AS member,
             incql_internal.find_assertion(member) a,
             LATERAL (SELECT o.run_id, min(least(o.event_time, o.recorded_at)) AS checked_at,
                             jsonb_build_object('source', sum(o.source_rows), 'target', sum(o.target_rows)) AS rows
                      FROM incql.project(a.name) s, unnest(s.observation_ids) AS shown,
                           LATERAL (SELECT o.*,
                                           CASE o.origin WHEN 'engine' THEN (o.details -> 'source_rows')::numeric END
                                               AS source_rows,
                                           CASE o.origin WHEN 'engine' THEN (o.details -> 'target_rows')::numeric END
                                               AS target_rows
                                    FROM incql.observations o WHERE o.id = shown AND o.scope = s.scope OFFSET 0) o
                      -- That a scope has no other children is evidence too, and may outlast the verdicts of its run.
                      WHERE o.expected_children IS NOT NULL
                         OR o.check_name <> 'population' AND o.assurance <> 'waived' AND o.lifecycle = 'complete'
                      GROUP BY o.run_id) o
        -- Checks of sequences and definitions are of no relation's rows.
        WHERE coalesce(incql_internal.check_kind(a) IN ('comparison', 'constraint', 'contract', 'proof'), true)
    ), reads AS (
        SELECT p.relation, p.side, e.checked_at, p.layout, p.mark,
               CASE WHEN p.mark IS NULL THEN 'Its rows are read in a way that leaves no trace of changes.'
                    -- A mark that was taken before the batches does not show a row that came and went.
                    WHEN p.snapshot IS NULL AND (p.mark -> 'listed_rows' = e.rows -> p.side) IS NOT TRUE
                    THEN 'The check went in batches, which may not have seen the rows that it has now.'
               END, e.name
        FROM evidence e,
             LATERAL (SELECT DISTINCT ON (p.relation, p.side) * FROM incql.read_points p
                      WHERE p.run_id = e.run_id ORDER BY p.relation, p.side, p.id DESC) p
        UNION ALL
        SELECT DISTINCT subject, CASE WHEN e.kind <> 'comparison' THEN 'subject'
                                      WHEN subject = e.subjects[1] THEN 'source' ELSE 'target' END,
               e.checked_at, NULL::jsonb, NULL::jsonb,
               'The evidence does not say what it looked like: a job or an earlier release made it, or no row was read.',
               e.name
        FROM evidence e LEFT JOIN LATERAL unnest(e.subjects) AS subject ON true
        WHERE NOT EXISTS (SELECT FROM incql.read_points p WHERE p.run_id = e.run_id)
    )
    SELECT * FROM reads ORDER BY name, side COLLATE "C", relation, checked_at
$$;
CREATE OR REPLACE FUNCTION incql.changed_since(
    assertion text, OUT relation text, OUT side text, OUT status text, OUT checked_at timestamptz,
    OUT member text, OUT detail text)
RETURNS SETOF record LANGUAGE c ROWS 2 AS 'MODULE_PATHNAME', 'incql_changed_since';
COMMENT ON FUNCTION incql.changed_since IS
    'A row per relation that the standing evidence read, with what has happened to it since.';
GRANT EXECUTE ON FUNCTION incql.changed_since TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.changed_relations(assertion text) RETURNS TABLE (scope text, reason text)
LANGUAGE sql
BEGIN ATOMIC
    SELECT c.member, CASE WHEN c.status <> 'unchanged' THEN
               format('the status of %s is %s', coalesce(c.relation, 'its subject'), c.status)
               || coalesce(' (' || rtrim(c.detail, '.') || ')', '') END
    FROM incql.changed_since(assertion) c;
END;
GRANT EXECUTE ON FUNCTION incql_internal.changed_relations TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.recorded_checks(assertion text, function_name text)
RETURNS TABLE (name text, compares_rows boolean, definition jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named CONSTANT incql.assertions := incql_internal.current_assertion(assertion);
BEGIN
    RETURN QUERY
    SELECT a.name COLLATE "default", incql_internal.check_kind(a) = 'comparison',
           incql_internal.unredacted(a.definition, a.restricted_id)
    FROM unnest(CASE named.kind WHEN 'set' THEN named.members ELSE ARRAY[named.name] END) AS member,
         incql_internal.find_assertion(member) a
    WHERE a.kind = 'comparison' ORDER BY a.name;
    IF NOT FOUND THEN
        RAISE EXCEPTION '"%" does not compare two relations', assertion USING
            ERRCODE = 'wrong_object_type',
            DETAIL = format('incql.%s() is for a comparison, or a set that has some.', function_name),
            HINT = 'Make one with incql.verify(), incql.verify_schema() or incql.verify_database().';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.recorded_scopes(name text)
RETURNS TABLE (is_one_scope boolean, waived text[]) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(bool_or(s.depth = 0), true),
           array_agg(substr(s.scope, length(name) + 1)) FILTER (WHERE s.own_assurance = 'waived')
    FROM incql.current_state s WHERE s.assertion = name AND s.is_leaf;
END;
CREATE OR REPLACE FUNCTION incql.differences(assertion text, max_rows bigint DEFAULT NULL)
RETURNS TABLE (assertion text, scope text, kind text, row_key jsonb, columns text[],
               source_values jsonb, target_values jsonb, truncated boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_differences';
COMMENT ON FUNCTION incql.differences IS
    'The rows that differ now, for a comparison or a set, under its recorded key and options. Stores nothing.';
GRANT EXECUTE ON FUNCTION incql.differences TO incql_reader;
CREATE OR REPLACE FUNCTION incql.repair_sql(assertion text, options jsonb DEFAULT NULL)
RETURNS TABLE (step bigint, assertion text, statement text)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_repair_sql';
COMMENT ON FUNCTION incql.repair_sql IS
    'The statements that make the target equal the source, when run in order in one transaction. Runs nothing.';
GRANT EXECUTE ON FUNCTION incql.repair_sql TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.validate_mysql_options(options text[], catalog oid) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_validate_mysql_options';
CREATE FOREIGN DATA WRAPPER incql_mysql VALIDATOR incql_internal.validate_mysql_options;
COMMENT ON FOREIGN DATA WRAPPER incql_mysql IS
    'Holds the address of a MySQL or MariaDB server, for incql.verify_database().';
CREATE OR REPLACE FUNCTION incql_internal.mysql_rows(
    reader text, server text, database text, name text, columns text[])
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_mysql_rows';
CREATE OR REPLACE FUNCTION incql_internal.geometry_text(wkb bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_geometry_text';
CREATE OR REPLACE FUNCTION incql_internal.options_to_extend(
    assertion text, OUT options jsonb, OUT is_of_databases boolean, OUT may_see boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named CONSTANT incql.assertions := incql_internal.current_assertion(assertion);
    whole CONSTANT jsonb := incql_internal.unredacted(named.definition, named.restricted_id);
    reference text := whole ->> 'profile';
    profile incql.profiles;
BEGIN
    IF named.kind <> 'set' THEN
        SELECT c.profile INTO reference FROM incql_internal.comparison_to_rerun(assertion) c;
    ELSIF whole -> 'options' IS NULL THEN
        RAISE EXCEPTION 'the members of "%" have no options in common', assertion USING
            ERRCODE = 'wrong_object_type',
            DETAIL = 'The set was made by neither incql.verify_schema() nor incql.verify_database().',
            HINT = 'Ask for each member by its name.';
    END IF;
    IF reference IS NOT NULL THEN
        SELECT p.* INTO profile FROM incql_internal.profile_reference(reference) parts,
                                     incql_internal.find_profile(parts[1], parts[2]::integer) p;
    END IF;
    options := coalesce(incql_internal.unredacted(profile.options, profile.restricted_id), '{}')
               || coalesce(whole -> 'options', '{}');
    is_of_databases := whole ? 'source_server';
    may_see := incql_internal.caller_has_role('incql_auditor')
               OR (profile.restricted_id IS NULL OR incql_internal.caller_has_role(profile.recorded_by))
                  AND (named.kind <> 'set' OR named.restricted_id IS NULL
                       OR incql_internal.caller_has_role(incql_internal.chosen_by(named)));
END
$$;
CREATE OR REPLACE FUNCTION incql.suggest_options(assertion text) RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_suggest_options';
COMMENT ON FUNCTION incql.suggest_options IS
    'The options that would make an unsupported comparison, or a set''s unsupported tables, comparable. Applies nothing.';
GRANT EXECUTE ON FUNCTION incql.suggest_options TO incql_reader;
COMMENT ON TABLE incql.constraints IS
    'What each constraint claims. Whether it holds is for its assertion''s observations to say.';
COMMENT ON COLUMN incql.constraints.name IS 'Its assertion''s name, and so its root scope.';
COMMENT ON COLUMN incql.constraints.subject IS 'A relation''s qualified name, or an outside name.';
COMMENT ON COLUMN incql.constraints.profile IS
    'What "equal" means to it. The same claim under another profile is another constraint.';
CREATE OR REPLACE FUNCTION incql_internal.constraint_params(kind text, columns text[], params jsonb)
RETURNS jsonb LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_constraint_params';
CREATE OR REPLACE FUNCTION incql_internal.constraint_name(
    kind text, subject text, columns text[], params jsonb, profile text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN incql.scope_name(
        format('%s:%s(%s)', kind, subject, (
            SELECT string_agg(CASE WHEN name ~ '[",()]' THEN to_json(name)::text ELSE name END, ','
                              ORDER BY CASE WHEN kind IN ('unique_key', 'primary_key_shape', 'non_null')
                                            THEN convert_to(name, 'UTF8') END, place)
            FROM unnest(columns) WITH ORDINALITY AS listed (name, place)))
        || CASE WHEN params = '{}' AND profile = 'exact@1' THEN ''
                ELSE '~' || left(encode(sha256(convert_to(params::text || profile, 'UTF8')), 'hex'), 16)
           END);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.keep_constraint(
    kind text, subject text, columns text[], params jsonb, profile text)
RETURNS incql.constraints LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    named incql.profiles;
    draft incql.assertions;
    kept incql.constraints;
BEGIN
    SELECT * INTO STRICT named FROM incql_internal.named_profile(profile);
    profile := named.name || '@' || named.version;
    draft.name := incql_internal.constraint_name(kind, subject, columns, params, profile);
    draft.kind := 'constraint';
    draft.intent := kind || ' holds';
    draft.subjects := ARRAY[subject];
    draft.inputs := array_remove(ARRAY[params ->> 'references'], NULL);
    draft.required_checks := ARRAY['constraint'];
    draft.required_profiles := ARRAY[profile];
    draft.id := incql_internal.revise_assertion(draft);

    INSERT INTO incql.constraints
        (assertion_id, name, kind, subject, columns, params, profile, profile_version)
    SELECT draft.id, draft.name, kind, subject, coalesce(columns, '{}'), params, named.name,
           named.version
    WHERE NOT EXISTS (SELECT FROM incql.constraints c WHERE c.assertion_id = draft.id)
    ON CONFLICT DO NOTHING;
    SELECT * INTO STRICT kept FROM incql.constraints c WHERE c.assertion_id = draft.id;
    RETURN kept;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.record_attestation(
    claim incql.constraints, origin text, source text, outcome incql.outcome, evidence text[],
    diagnostics jsonb, quality_observation bigint DEFAULT NULL, of_contract boolean DEFAULT false)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    earlier incql.observations;
    draft incql.runs;
    run bigint;
    observation bigint;
BEGIN
    SELECT * INTO earlier FROM incql.observations o
    WHERE o.assertion_id = claim.assertion_id AND o.scope = claim.name AND o.basis = source
      AND o.origin = origin
      AND (origin = 'engine' OR of_contract OR o.recorded_by = incql_internal.caller())
      AND o.assurance IN ('attested', 'unknown') AND o.check_name = 'constraint'
      AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = o.id)
    ORDER BY o.id DESC LIMIT 1;
    IF NOT of_contract
       AND (earlier.outcome, earlier.evidence, earlier.diagnostics::jsonb, earlier.quality_observation_id)
       IS NOT DISTINCT FROM (outcome, evidence, diagnostics, quality_observation) THEN
        RETURN earlier.id;
    END IF;

    SELECT claim.assertion_id, origin, claim.profile, claim.profile_version
    INTO draft.assertion_id, draft.origin, draft.profile, draft.profile_version;
    run := incql_internal.open_run(draft);
    INSERT INTO incql.observations AS o
        (run_id, origin, event_time, assertion_id, profile, profile_version, scope, check_name,
         lifecycle, outcome, assurance, finality, basis, supersedes, evidence, diagnostics,
         quality_observation_id)
    VALUES (run, origin, clock_timestamp(), claim.assertion_id, claim.profile, claim.profile_version,
            claim.name, 'constraint', 'complete', outcome,
            CASE WHEN outcome IN ('passed', 'failed') THEN 'attested' ELSE 'unknown' END, 'final',
            source, earlier.id, evidence, diagnostics, quality_observation)
    RETURNING o.id INTO observation;
    PERFORM incql_internal.end_run(run, 'complete');
    RETURN observation;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.attest_constraint(
    kind text, subject text, columns text[], params jsonb, source text, evidence text[],
    diagnostics jsonb DEFAULT NULL, profile text DEFAULT 'exact',
    quality_observation bigint DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    quality record;
BEGIN
    PERFORM incql_internal.require_name(subject, 'subject'),
            incql_internal.require_name(source, 'source'),
            incql_internal.require_record('incql.quality_observations', quality_observation);
    IF source IN ('catalog', 'check') THEN
        RAISE EXCEPTION 'the source "%" is the engine''s', source USING
            ERRCODE = 'reserved_name',
            DETAIL = 'It says that this extension read the catalog or the rows itself.',
            HINT = 'Name the contract, the model or the tool that makes the claim.';
    END IF;
    SELECT o.status, q.subject, q.fields INTO quality
    FROM incql.quality_observations o JOIN incql.quality_assertions q ON q.id = o.quality_assertion_id
    WHERE o.id = quality_observation;
    IF FOUND AND NOT (right('.' || subject, length(quality.subject) + 1) = '.' || quality.subject
                      AND (quality.fields = '{}' OR quality.fields @> coalesce(columns, '{}'))) THEN
        RAISE EXCEPTION 'quality observation % is about something else', quality_observation USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('Its subject is %s, and its fields are %s.', quality.subject, quality.fields),
            HINT = 'Give one of the same relation and columns.';
    END IF;
    RETURN incql_internal.record_attestation(
        incql_internal.keep_constraint(kind, subject, columns,
                                       incql_internal.constraint_params(kind, columns, params), profile),
        'reported', source, coalesce(quality.status, 'passed'),
        incql_internal.name_list(evidence, 'evidence'), coalesce(diagnostics, '[]'),
        quality_observation);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.subject_name(relation oid) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_subject_name';
CREATE OR REPLACE FUNCTION incql_internal.diagnostic_if(applies boolean, code text, message text)
RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE WHEN applies THEN incql_internal.diagnostic(code, message) ELSE '[]' END;
CREATE OR REPLACE FUNCTION incql_internal.column_names(relation oid, numbers smallint[]) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT a.attname::text FROM unnest(numbers) WITH ORDINALITY AS k (attnum, place)
             JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = k.attnum ORDER BY k.place);
CREATE OR REPLACE FUNCTION incql_internal.doubt_if_foreign(relation oid) RETURNS jsonb LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(
    EXISTS (SELECT FROM incql_internal.foreign_tables_beneath(relation)), 'foreign_table',
    'The rows lie on another server, and this one enforces nothing on them.');
CREATE OR REPLACE FUNCTION incql_internal.doubt_if_inherited(relation oid, is_local boolean) RETURNS jsonb
LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(
    is_local AND EXISTS (SELECT FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid
                         WHERE i.inhparent = relation AND NOT c.relispartition),
    'inheritance_children', 'It does not bind the rows of the tables that inherit.');
CREATE OR REPLACE FUNCTION incql_internal.doubt_if_not_valid(is_valid boolean) RETURNS jsonb LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(NOT is_valid, 'not_valid',
                                    'It is NOT VALID: rows that were already there may break it.');
CREATE OR REPLACE FUNCTION incql_internal.doubt_if_unchecked(constraint_id oid) RETURNS jsonb LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN to_jsonb(c) -> 'conenforced' = 'false'
                    THEN incql_internal.diagnostic('not_enforced', 'It is NOT ENFORCED: any row may break it.')
                    ELSE incql_internal.doubt_if_not_valid(c.convalidated) END
        FROM pg_constraint c WHERE c.oid = constraint_id);
CREATE OR REPLACE FUNCTION incql_internal.may_have_older_nulls(relation oid, number smallint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_constraint c
               WHERE c.conrelid = relation AND c.contype = 'n' AND c.conkey = ARRAY[number]
                 AND NOT c.convalidated);
CREATE OR REPLACE FUNCTION incql_internal.note_if_deferrable(is_deferrable boolean) RETURNS jsonb
LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(is_deferrable, 'deferrable',
                                    'It is deferrable: a transaction may break it until it commits.');
CREATE OR REPLACE FUNCTION incql_internal.catalog_keys(relation oid)
RETURNS SETOF incql_internal.catalog_claim LANGUAGE plpgsql STABLE ROWS 2
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT claimed.kind, incql_internal.column_names(relation, k.numbers),
           CASE WHEN n.lets_nulls_repeat THEN '{"nulls_distinct": true}' ELSE '{}' END::jsonb,
           'index:' || incql_internal.subject_name(i.indexrelid),
           incql_internal.diagnostic_if(NOT i.indisvalid, 'index_invalid',
                                        'The index is invalid, so rows may break it.')
           || incql_internal.diagnostic_if(i.indpred IS NOT NULL, 'index_partial',
                                           'The index is partial, and binds only some rows.')
           || incql_internal.doubt_if_inherited(relation, true),
           incql_internal.note_if_deferrable(NOT i.indimmediate)
           || incql_internal.diagnostic_if(n.lets_nulls_repeat, 'nulls_distinct',
                                           'Keys with a NULL may repeat, and a comparison takes them as equal.')
           || incql_internal.diagnostic_if(i.indnullsnotdistinct, 'nulls_not_distinct',
                                           'It is NULLS NOT DISTINCT: keys with a NULL cannot repeat either.')
    FROM pg_index i
    CROSS JOIN LATERAL (SELECT ARRAY(
        SELECT number FROM unnest(i.indkey::smallint[]) WITH ORDINALITY AS listed (number, place)
        WHERE place <= i.indnkeyatts GROUP BY number ORDER BY min(place))) AS k (numbers)
    CROSS JOIN LATERAL (
        SELECT NOT i.indnullsnotdistinct
               AND NOT every(a.attnotnull AND NOT incql_internal.may_have_older_nulls(relation, a.attnum))
        FROM pg_attribute a
        WHERE a.attrelid = relation AND a.attnum = ANY (k.numbers)) AS n (lets_nulls_repeat)
    JOIN (VALUES ('unique_key'), ('primary_key_shape')) AS claimed (kind)
      ON claimed.kind = 'unique_key' OR i.indisprimary
    WHERE i.indrelid = relation AND i.indisunique AND 0 <> ALL (k.numbers);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.catalog_non_nulls(relation oid)
RETURNS SETOF incql_internal.catalog_claim LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT 'non_null', ARRAY[a.attname::text], '{}'::jsonb, 'column:' || a.attname,
           incql_internal.doubt_if_foreign(relation)
           || incql_internal.doubt_if_not_valid(NOT incql_internal.may_have_older_nulls(relation, a.attnum))
           || incql_internal.doubt_if_inherited(relation, EXISTS (
               SELECT FROM incql_internal.relations_beneath(relation) AS beneath
               JOIN pg_attribute child ON child.attrelid = beneath AND child.attname = a.attname
               WHERE NOT child.attnotnull)),
           '[]'::jsonb
    FROM pg_attribute a
    WHERE a.attrelid = relation AND a.attnum > 0 AND a.attnotnull AND NOT a.attisdropped;
END;
CREATE OR REPLACE FUNCTION incql_internal.doubt_if_disabled(foreign_key oid) RETURNS jsonb LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(
    EXISTS (WITH RECURSIVE family (id) AS (
                SELECT foreign_key
                UNION ALL
                SELECT c.oid FROM family JOIN pg_constraint c ON c.conparentid = family.id)
            SELECT FROM family JOIN pg_trigger t ON t.tgconstraint = family.id
            WHERE t.tgenabled IN ('D', 'R')),
    'not_enforced', 'The triggers that enforce it are disabled.');
CREATE OR REPLACE FUNCTION incql_internal.doubt_if_loosely_matched(foreign_key oid) RETURNS jsonb
LANGUAGE sql STABLE
RETURN incql_internal.diagnostic_if(
    EXISTS (SELECT FROM pg_constraint c JOIN pg_operator o ON o.oid = ANY (c.conpfeqop)
            WHERE c.oid = foreign_key
              AND (o.oprnamespace <> 'pg_catalog'::regnamespace OR o.oprleft = 'interval'::regtype))
    OR EXISTS (SELECT FROM pg_constraint c
               JOIN pg_attribute a ON a.attrelid = c.confrelid AND a.attnum = ANY (c.confkey)
               JOIN pg_collation l ON l.oid = a.attcollation
               WHERE c.oid = foreign_key AND NOT l.collisdeterministic),
    'other_equality', 'Its type or collation may match values that are not exactly equal.');
CREATE OR REPLACE FUNCTION incql_internal.catalog_references(relation oid)
RETURNS SETOF incql_internal.catalog_claim LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT 'foreign_key_relationship', incql_internal.column_names(relation, c.conkey),
           jsonb_build_object('references', incql_internal.subject_name(c.confrelid),
                              'referenced_columns', incql_internal.column_names(c.confrelid, c.confkey),
                              'match_full', c.confmatchtype = 'f'),
           'constraint:' || c.conname,
           incql_internal.doubt_if_unchecked(c.oid)
           || coalesce(nullif(incql_internal.doubt_if_inherited(relation, true), '[]'),
                       incql_internal.doubt_if_inherited(c.confrelid, true))
           || incql_internal.doubt_if_disabled(c.oid)
           || incql_internal.doubt_if_loosely_matched(c.oid),
           incql_internal.note_if_deferrable(c.condeferrable)
    FROM pg_constraint c
    WHERE c.conrelid = relation AND c.contype = 'f' AND pg_get_constraintdef(c.oid) !~ ', PERIOD '
      AND NOT EXISTS (SELECT FROM pg_constraint parent
                      WHERE parent.oid = c.conparentid AND parent.conrelid = relation);
END;
CREATE OR REPLACE FUNCTION incql_internal.read_check(expression text, column_name text, OUT kind text, OUT params jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := regexp_replace(quote_ident(column_name), '(\W)', '\\\1', 'g');
    number CONSTANT text := $re$[(']?(-?[0-9]+(?:\.[0-9]+)?)[)']?(?:::(?:integer|bigint|numeric))?$re$;
    bound CONSTANT text := format('\(%s ([<>]=?) %s\)', name, number);
    item CONSTANT text := $re$'((?:[^'\\]|'')*)'::(?:text|character varying)|([0-9]+)$re$;
    items CONSTANT text := (regexp_match(expression, format(
        '^\((?:%1$s|\(%1$s\)::text) = ANY \(\(?ARRAY\[(.*[^[])\](?:\)::text\[\])?\)\)$', name)))[1];
BEGIN
    IF items ~ format('^(?:%1$s)(?:, (?:%1$s))*$', item) THEN
        SELECT 'accepted_values', jsonb_build_object('values', jsonb_agg(
                   coalesce(to_jsonb(replace(m[1], '''''', '''')), to_jsonb(m[2]::numeric))))
        INTO kind, params FROM regexp_matches(items, item, 'g') AS m;
    ELSIF expression ~ format('^(?:%1$s|\(%1$s AND %1$s\))$', bound) THEN
        SELECT 'range_bound', jsonb_object_agg(
                   CASE m[1] WHEN '>=' THEN 'min' WHEN '<=' THEN 'max'
                             WHEN '>' THEN 'exclusive_min' ELSE 'exclusive_max' END, m[2]::numeric)
        INTO kind, params FROM regexp_matches(expression, bound, 'g') AS m;
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.catalog_checks(relation oid)
RETURNS SETOF incql_internal.catalog_claim LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT claim.kind, ARRAY[a.attname::text], claim.params, 'constraint:' || c.conname,
           incql_internal.doubt_if_unchecked(c.oid)
           || incql_internal.doubt_if_foreign(relation)
           || incql_internal.doubt_if_inherited(relation, c.connoinherit),
           incql_internal.diagnostic_if(
               claim.kind = 'range_bound' AND NOT claim.params ?| '{max,exclusive_max}'
               AND a.atttypid NOT IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype),
               'admits_nan', 'The server lets NaN pass a lower bound, and a check does not.')
    FROM pg_constraint c
    JOIN pg_attribute a ON a.attrelid = relation AND c.conkey = ARRAY[a.attnum]
    LEFT JOIN pg_collation l ON l.oid = a.attcollation
    CROSS JOIN incql_internal.read_check(pg_get_expr(c.conbin, relation), a.attname) AS claim
    WHERE c.conrelid = relation AND c.contype = 'c' AND claim.kind IS NOT NULL
      AND l.collisdeterministic IS NOT FALSE;
END;
CREATE OR REPLACE FUNCTION incql_internal.attest_catalog(relation oid, only_name text DEFAULT NULL)
RETURNS bigint[] LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    subject CONSTANT text := incql_internal.subject_name(relation);
    claim record;
    standing bigint[] := ARRAY[]::bigint[];
BEGIN
    FOR claim IN
        SELECT DISTINCT ON (name COLLATE "C") c.kind, c.columns, checked, c.reference, c.doubts, c.notes
        FROM (SELECT * FROM incql_internal.catalog_keys(relation)
              UNION ALL SELECT * FROM incql_internal.catalog_non_nulls(relation)
              UNION ALL SELECT * FROM incql_internal.catalog_references(relation)
              UNION ALL SELECT * FROM incql_internal.catalog_checks(relation)) c,
             incql_internal.constraint_params(c.kind, c.columns, c.params) AS checked,
             incql_internal.constraint_name(c.kind, subject, c.columns, checked, 'exact@1') AS name
        WHERE (name = only_name) IS NOT FALSE
        ORDER BY name COLLATE "C", jsonb_array_length(c.doubts), jsonb_array_length(c.notes), c.reference
    LOOP
        standing := standing || incql_internal.record_attestation(
            incql_internal.keep_constraint(claim.kind, subject, claim.columns, claim.checked, 'exact'),
            'engine', 'catalog', CASE WHEN claim.doubts = '[]' THEN 'passed' ELSE 'undetermined' END,
            ARRAY[claim.reference], claim.doubts || claim.notes);
    END LOOP;

    PERFORM incql_internal.record_attestation(
        c, 'engine', 'catalog', 'undetermined', '{}',
        incql_internal.diagnostic('left_catalog', 'The catalog no longer says this.'))
    FROM incql.constraints c
    WHERE c.subject = subject AND (c.name = only_name) IS NOT FALSE
      AND (SELECT o.basis = 'catalog' AND o.id <> ALL (standing) FROM incql.observations o
           WHERE o.assertion_id = c.assertion_id AND o.origin = 'engine' ORDER BY o.id DESC LIMIT 1)
      AND NOT EXISTS (SELECT FROM incql.observations o
                      WHERE o.id = ANY (standing) AND o.assertion_id = c.assertion_id);
    RETURN standing;
END
$$;
COMMENT ON TYPE incql.constraint_evidence IS 'A constraint, with what is known of it and how.';
CREATE OR REPLACE FUNCTION incql_internal.constraint_state(constraint_id bigint) RETURNS incql.constraint_evidence
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH claim AS (
        SELECT * FROM incql.constraints c WHERE c.id = constraint_id
    ), state AS (
        SELECT p.* FROM claim, incql.project(claim.name) p
    ), standing AS (
        SELECT o.* FROM state, unnest(state.observation_ids) AS ids (id)
        JOIN incql.observations o ON o.id = ids.id WHERE o.check_name <> 'population'
    )
    SELECT c.id, c.name, c.subject, c.kind, c.columns, c.params, root.lifecycle,
           coalesce(root.outcome, 'undetermined'),
           CASE WHEN root.evidence = 'missing' THEN 'unknown' ELSE root.assurance END,
           root.assurance_summary, found.sources, c.profile || '@' || c.profile_version,
           found.snapshot, found.observed_at, found.violations, root.covered, root.total,
           ARRAY(SELECT DISTINCT unnest(evidence) FROM standing ORDER BY 1),
           ARRAY(SELECT id FROM standing ORDER BY id), root.diagnostics
    FROM claim c
    LEFT JOIN state root ON root.depth = 0
    CROSS JOIN (SELECT string_agg(DISTINCT basis, '+' ORDER BY basis) AS sources,
                       CASE WHEN count(DISTINCT source_snapshot) = 1 THEN min(source_snapshot) END AS snapshot,
                       min(event_time) AS observed_at,
                       sum((details ->> 'violations')::bigint) FILTER (WHERE origin = 'engine')::bigint
                           AS violations
                FROM standing) found;
END;
GRANT EXECUTE ON FUNCTION incql_internal.constraint_state TO incql_reader;
CREATE OR REPLACE VIEW incql_internal.live_constraints AS
SELECT c.* FROM incql.constraints c
WHERE c.assertion_id = (SELECT a.id FROM incql.assertions a WHERE a.name = c.name
                        ORDER BY a.revision DESC LIMIT 1);
CREATE OR REPLACE VIEW incql.current_constraints AS
SELECT c.id AS constraint_id, c.name AS scope, c.subject, c.kind, c.columns, c.params, s.lifecycle,
       s.outcome, s.assurance, s.assurance_summary, s.source, s.profile, s.snapshot, s.observed_at,
       s.violations, s.covered, s.total, s.evidence, s.observation_ids, s.diagnostics
FROM incql_internal.live_constraints c, incql_internal.constraint_state(c.id) s;
COMMENT ON VIEW incql.current_constraints IS
    'Each constraint with the evidence that stands. That is of its snapshot, not of the table now.';
CREATE OR REPLACE FUNCTION incql_internal.attested_evidence(observations bigint[])
RETURNS SETOF incql.constraint_evidence LANGUAGE sql
BEGIN ATOMIC
    SELECT c.id, c.name, c.subject, c.kind, c.columns, c.params, o.lifecycle, o.outcome, o.assurance,
           o.assurance::text || ':1/1', o.basis, c.profile || '@' || c.profile_version,
           o.source_snapshot, o.event_time, NULL::bigint, o.covered, o.total, o.evidence, ARRAY[o.id],
           o.diagnostics::jsonb
    FROM incql.observations o JOIN incql.constraints c ON c.assertion_id = o.assertion_id
    WHERE o.id = ANY (observations) ORDER BY c.name;
END;
CREATE OR REPLACE FUNCTION incql_internal.inspect_catalog(relation oid) RETURNS SETOF incql.constraint_evidence
LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM incql_internal.attested_evidence(incql_internal.attest_catalog(relation));
END;
CREATE OR REPLACE FUNCTION incql.inspect_constraints(relation regclass) RETURNS SETOF incql.constraint_evidence
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_inspect_constraints';
COMMENT ON FUNCTION incql.inspect_constraints IS
    'Records and returns what the catalogs say of a relation. That is attested at best.';
CREATE OR REPLACE FUNCTION incql_internal.declare_constraint(
    kind text, subject text, columns text[], params jsonb, source text, evidence text[], profile text,
    quality_observation bigint)
RETURNS incql.constraint_evidence LANGUAGE sql
BEGIN ATOMIC
    SELECT * FROM incql_internal.attested_evidence(ARRAY[incql_internal.attest_constraint(
        kind, subject, columns, params,
        coalesce(source, CASE WHEN quality_observation IS NULL THEN 'declared' ELSE 'quality_observation' END),
        evidence, NULL, profile, quality_observation)]);
END;
CREATE OR REPLACE FUNCTION incql.declare_constraint(
    relation regclass, kind text, columns text[] DEFAULT NULL, params jsonb DEFAULT NULL,
    source text DEFAULT NULL, evidence text[] DEFAULT NULL, profile text DEFAULT NULL,
    quality_observation bigint DEFAULT NULL)
RETURNS incql.constraint_evidence LANGUAGE c AS 'MODULE_PATHNAME', 'incql_declare_constraint';
COMMENT ON FUNCTION incql.declare_constraint IS
    'Records, as attested, that a constraint holds, or what a quality observation says of it.';
CREATE OR REPLACE FUNCTION incql_internal.keep_local_constraint(
    relation oid, kind text, columns text[], params jsonb, profile text)
RETURNS incql.constraints LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claim CONSTANT incql.constraints := incql_internal.keep_constraint(
        kind, incql_internal.subject_name(relation), columns, params, profile);
BEGIN
    PERFORM incql_internal.attest_catalog(relation, claim.name);
    RETURN claim;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.constraint_to_rerun(
    name text, OUT assertion_id bigint, OUT profile text, OUT subject text, OUT kind text, OUT columns text[],
    OUT params jsonb, OUT partition_by text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT c.assertion_id, c.profile || '@' || c.profile_version, c.subject, c.kind,
           CASE WHEN last.binding ? 'column_order'
                THEN ARRAY(SELECT jsonb_array_elements_text(last.binding -> 'column_order')) ELSE c.columns END,
           c.params, last.binding ->> 'partition_by'
    INTO STRICT assertion_id, profile, subject, kind, columns, params, partition_by
    FROM incql_internal.find_assertion(name) a JOIN incql.constraints c ON c.assertion_id = a.id
    LEFT JOIN LATERAL (SELECT r.binding FROM incql.runs r
                       WHERE r.assertion_id = a.id AND r.origin = 'engine' AND r.binding <> '{}'
                       ORDER BY r.id DESC LIMIT 1) last ON true;
    IF params ? 'side' OR profile <> 'exact@1' AND EXISTS (
        SELECT FROM incql_internal.named_profile(profile) p WHERE p.restricted_id IS NOT NULL OR p.options IS NULL)
    THEN
        RAISE EXCEPTION 'constraint "%" cannot be checked by its name', name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It is about the rows as a comparison reads them, or its profile has restricted options.',
            HINT = 'Run that comparison, or call incql.check_constraint().';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.check_constraint(
    relation regclass, kind text, columns text[] DEFAULT NULL, params jsonb DEFAULT NULL,
    profile text DEFAULT NULL, sample float8 DEFAULT NULL, partition_by text[] DEFAULT NULL,
    partitions text[] DEFAULT NULL)
RETURNS incql.constraint_evidence LANGUAGE c AS 'MODULE_PATHNAME', 'incql_check_constraint';
COMMENT ON FUNCTION incql.check_constraint IS
    'Counts the violations of a constraint, records the result and returns the constraint''s state.';
CREATE OR REPLACE FUNCTION incql_internal.has_columns(relation oid, names jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN coalesce(names <@ (SELECT jsonb_agg(attname) FROM pg_attribute WHERE attrelid = relation), false);
CREATE OR REPLACE FUNCTION incql_internal.can_be_checked(relation oid, columns text[], params jsonb) RETURNS boolean
LANGUAGE sql STABLE
RETURN NOT params ? 'side'
   AND incql_internal.has_columns(
           relation,
           to_jsonb(columns) || coalesce(params -> 'order_by', '[]')
           || coalesce(params -> 'within', '[]')
           || CASE WHEN jsonb_typeof(params -> 'to') = 'array' THEN params -> 'to' ELSE '[]' END)
   AND (NOT params ? 'references' OR incql_internal.has_columns(
           to_regclass(params ->> 'references'),
           coalesce(params -> 'referenced_columns', to_jsonb(columns))));
CREATE OR REPLACE FUNCTION incql_internal.constraints_to_check(relation_name text, given jsonb, reference text)
RETURNS TABLE (kind text, columns text[], params jsonb, author text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF given IS NULL THEN
        RETURN QUERY
        SELECT c.kind, c.columns, c.params,
               CASE WHEN incql_internal.needs_trust(to_regclass(c.params ->> 'references'), c.recorded_by)
                      OR incql_internal.is_hidden_from(relation_name::regclass, c.recorded_by)
                    THEN c.recorded_by END
        FROM incql_internal.named_profile(reference) p
        JOIN incql_internal.live_constraints c ON (c.profile, c.profile_version) = (p.name, p.version)
        WHERE c.subject = relation_name
          AND CASE WHEN c.subject = relation_name -- others may refer to outside names
                   THEN incql_internal.can_be_checked(relation_name::regclass, c.columns, c.params) END
          AND (SELECT o.finality = 'revoked' OR o.diagnostics @> '[{"code": "left_catalog"}]'
               FROM incql.observations o
               WHERE o.assertion_id = c.assertion_id ORDER BY o.id DESC LIMIT 1) IS NOT TRUE
        ORDER BY c.name;
    ELSIF jsonb_typeof(given) <> 'array' OR given = '[]' OR EXISTS (
        SELECT FROM jsonb_array_elements(given) AS item
        WHERE CASE WHEN jsonb_typeof(item -> 'kind') = 'string'
                   THEN item - '{kind,columns,params}'::text[] <> '{}'
                        OR jsonb_typeof(item -> 'columns') <> 'array'
                   ELSE true END)
    THEN
        RAISE EXCEPTION 'malformed constraints' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'They are an array of one or more objects, each with a kind, and perhaps columns and params.',
            HINT = 'For example: [{"kind": "non_null", "columns": ["id"]}].';
    ELSE
        RETURN QUERY
        SELECT *, NULL::text
        FROM jsonb_to_recordset(given) AS item (kind text, columns text[], params jsonb);
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.check_constraints(
    relation regclass, constraints jsonb DEFAULT NULL, profile text DEFAULT NULL,
    sample float8 DEFAULT NULL, partition_by text[] DEFAULT NULL, partitions text[] DEFAULT NULL)
RETURNS SETOF incql.constraint_evidence LANGUAGE c AS 'MODULE_PATHNAME', 'incql_check_constraints';
COMMENT ON FUNCTION incql.check_constraints IS
    'Checks several constraints, or all that are recorded, under one snapshot and in few scans.';
COMMENT ON TABLE incql.plans IS 'How an assertion is to be checked, and why that is sound.';
COMMENT ON COLUMN incql.plans.run_id IS 'The run that follows it; NULL if it was only planned.';
COMMENT ON COLUMN incql.plans.status IS
    'ready, blocked (until an approver acts) or unavailable (nothing gives the assurance).';
COMMENT ON COLUMN incql.plans.fallback IS 'The strategy that runs if a precondition fails.';
COMMENT ON COLUMN incql.plans.constraint_ids IS 'The constraints that the strategy requires.';
COMMENT ON COLUMN incql.plans.coverage IS 'What will be compared, and the omissions.';
COMMENT ON TABLE incql.plan_decisions IS 'Whether an approver approved or rejected a blocked plan.';
CREATE OR REPLACE FUNCTION incql_internal.awaits_approval(run bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM incql.plans p
               WHERE p.run_id = run AND p.status = 'blocked'
                 AND NOT EXISTS (SELECT FROM incql.plan_decisions d
                                 WHERE d.plan_id = p.id AND d.decision = 'approved'));
CREATE OR REPLACE FUNCTION incql_internal.has_blocked_work(run bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM incql_internal.open_parts(run) AS part
               JOIN incql.plans p ON p.run_id = part AND p.status = 'blocked'
               WHERE NOT EXISTS (SELECT FROM incql.observations o
                                 WHERE o.run_id = part AND o.check_name <> 'population'));
CREATE OR REPLACE FUNCTION incql_internal.is_held(run bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT coalesce(every(incql_internal.awaits_approval(part)), false)
        FROM incql_internal.open_parts(run) AS part);
GRANT EXECUTE ON FUNCTION incql_internal.is_held TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.awaits_approval TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.has_blocked_work TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.open_parts TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.store_plan(
    assertion_id bigint, run bigint, profile text, document jsonb, constraint_ids bigint[])
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.plans
        (assertion_id, run_id, status, requested_assurance, strategy, fallback, steps, rewrites,
         constraint_ids, required_evidence, available_evidence, rejected, coverage, estimated_seconds,
         adapter_requirements, profile, profile_version, diagnostics)
    SELECT store_plan.assertion_id, run, d.status, d.requested_assurance, d.strategy, d.fallback,
           d.steps, d.rewrites, array_remove(store_plan.constraint_ids, NULL), d.required_evidence,
           d.available_evidence, d.rejected, d.coverage, d.estimated_seconds, d.adapter_requirements,
           p.name, p.version, d.diagnostics
    FROM jsonb_to_record(document) AS d (
             status text, requested_assurance text, strategy text, fallback text, steps jsonb,
             rewrites jsonb, required_evidence jsonb, available_evidence jsonb, rejected jsonb,
             coverage jsonb, estimated_seconds numeric, adapter_requirements jsonb, diagnostics jsonb),
         incql_internal.named_profile(store_plan.profile) p
    RETURNING id;
END;
CREATE OR REPLACE FUNCTION incql_internal.plan_of_run(run bigint)
RETURNS TABLE (evidence text[], strategy text, checks_key boolean, proof_artifact bigint,
               is_blocked boolean, is_approved boolean, diagnostics jsonb)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT array_remove(ARRAY['plan:' || p.id, 'plan_decision:' || d.id], NULL), p.strategy,
           p.steps @> '[{"action": "verify_unique"}]', (p.steps -> -1 -> 'proof_artifact_id')::bigint,
           incql_internal.awaits_approval(run), d.decision = 'approved', p.diagnostics::jsonb
    FROM incql.plans p LEFT JOIN incql.plan_decisions d ON d.plan_id = p.id
    WHERE p.run_id = run;
END;
CREATE OR REPLACE FUNCTION incql_internal.key_evidence(relation oid, key text[], key_params jsonb, reference text)
RETURNS TABLE (key_columns text[], key_constraint text, said_of text, outcome incql.outcome,
               assurance incql.assurance, source text, profile text, applies boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    relation_name CONSTANT text := incql_internal.subject_name(relation);
    parts CONSTANT text[] := incql_internal.profile_reference(reference);
    key_profile CONSTANT text := parts[1] || '@' || coalesce(
        parts[2], (SELECT p.version::text FROM incql_internal.find_profile(parts[1]) p), '1');
BEGIN
    RETURN QUERY
    WITH said (name, columns, params, outcome, assurance, source, profile) AS (
        SELECT incql_internal.constraint_name(k.kind, relation_name, k.columns, k.params, 'exact@1'),
               k.columns, k.params,
               (CASE WHEN k.doubts = '[]' THEN 'passed' ELSE 'undetermined' END)::incql.outcome,
               (CASE WHEN k.doubts = '[]' THEN 'attested' ELSE 'unknown' END)::incql.assurance,
               'catalog', 'exact@1'
        FROM incql_internal.catalog_keys(relation) k WHERE k.kind = 'unique_key' AND k.columns <@ key
        UNION ALL
        SELECT c.scope, c.columns, c.params, c.outcome, c.assurance, c.source, c.profile
        FROM incql.current_constraints c
        WHERE c.subject = relation_name AND c.kind IN ('unique_key', 'primary_key_shape')
          AND c.columns <@ key AND c.source <> 'catalog'
    )
    SELECT key, incql_internal.constraint_name('unique_key', relation_name, key, key_params, key_profile),
           s.name, s.outcome, s.assurance, s.source, s.profile,
           s.profile = key_profile AND s.params = key_params AS is_under_same_equality
    FROM (SELECT) AS one
    LEFT JOIN said s ON s.columns @> key OR s.outcome = 'passed'
    ORDER BY is_under_same_equality DESC, s.outcome IN ('failed', 'mixed') DESC,
             s.outcome = 'passed' DESC, s.source = 'catalog' DESC, s.name COLLATE "C";
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.failed_since_commitment(assertion_id bigint, commitment text)
RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM (SELECT other.name, array_agg(other.id) AS revisions
                 FROM incql.assertions this, incql.assertions other
                 WHERE this.id = failed_since_commitment.assertion_id AND other.kind = 'comparison'
                   AND other.subjects @> this.subjects GROUP BY other.name) a,
                incql.project(a.name) state, incql.observations o, incql.commitments c
    WHERE o.id = ANY (state.observation_ids) AND o.assertion_id = ANY (a.revisions)
      AND c.name = commitment AND o.outcome IN ('failed', 'mixed') AND o.assurance IN ('verified', 'sampled')
      AND o.source_commitment IS DISTINCT FROM commitment AND o.recorded_at > c.committed_at);
COMMENT ON TYPE incql.plan_step IS
    'A step of a plan. outcome, assurance and source are the evidence so far for a precondition.';
CREATE OR REPLACE FUNCTION incql.plan_steps(plan bigint) RETURNS SETOF incql.plan_step
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT p.id, p.status, p.strategy, listed.place::integer, s.action, s.planned_step, s.subject,
           s.required_for, s.required_assurance, s.outcome, s.assurance, s.source, s.estimated_seconds,
           s.detail, last.rejected, last.diagnostics
    FROM incql.plans p
    CROSS JOIN jsonb_array_elements(p.steps) WITH ORDINALITY AS listed (step, place)
    CROSS JOIN jsonb_populate_record(NULL::incql.plan_step, listed.step) s
    LEFT JOIN LATERAL (SELECT p.rejected, p.diagnostics::jsonb) AS last
           ON listed.place = jsonb_array_length(p.steps)
    WHERE p.id = plan ORDER BY listed.place;
END;
COMMENT ON FUNCTION incql.plan_steps IS
    'The steps of a stored plan. The last has the rejected strategies and the diagnostics.';
CREATE OR REPLACE FUNCTION incql.plan_verification(
    assertion text, assurance incql.assurance DEFAULT NULL, source regclass DEFAULT NULL,
    target regclass DEFAULT NULL, key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL,
    options jsonb DEFAULT NULL, profile text DEFAULT NULL)
RETURNS SETOF incql.plan_step LANGUAGE c AS 'MODULE_PATHNAME', 'incql_plan_verification';
COMMENT ON FUNCTION incql.plan_verification IS
    'Declares the assertion as incql.verify() would, stores its plan and returns the steps.';
CREATE OR REPLACE FUNCTION incql_internal.plan_lines(plan jsonb, costs boolean) RETURNS SETOF text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item jsonb;
BEGIN
    RETURN NEXT format('Verify %s: %s', plan ->> 'assertion', coalesce(plan ->> 'strategy', 'no strategy'))
        || CASE WHEN costs THEN format('  (seconds=%s rows=%s)', coalesce(plan ->> 'estimated_seconds', '0'),
                                       plan #>> '{coverage,estimated_rows}') ELSE '' END;
    RETURN NEXT format('  Status: %s', concat_ws(', ', plan ->> 'status', plan ->> 'decision'));
    RETURN NEXT format('  Requested: %s, under profile %s@%s', plan ->> 'requested_assurance',
                       plan ->> 'profile', plan ->> 'profile_version');
    RETURN QUERY SELECT format('  %s: %s (%s)', initcap(a ->> 'side'), a ->> 'relation', a ->> 'access')
                 FROM jsonb_array_elements(plan -> 'adapter_requirements') a;
    RETURN NEXT format('  Covers: %s', plan #>> '{coverage,of}')
        || coalesce(', a fraction of ' || nullif(nullif(plan #>> '{coverage,fraction}', '1'), '0'), '');
    RETURN QUERY SELECT '  Omits: ' || (o ->> 'message')
                 FROM jsonb_array_elements(plan #> '{coverage,omissions}') o;
    FOR item IN SELECT jsonb_array_elements(plan -> 'steps') LOOP
        RETURN NEXT concat('  ->  ', item ->> 'planned_step', ' on ' || (item ->> 'subject'),
                           CASE WHEN costs THEN '  (seconds=' || (item ->> 'estimated_seconds') || ')' END);
        RETURN NEXT '        ' || (item ->> 'detail');
        IF item ? 'required_for' THEN
            RETURN NEXT format('        Required for %s, as %s.', item ->> 'required_for',
                               item ->> 'required_assurance');
        END IF;
    END LOOP;
    RETURN QUERY SELECT '  Fallback: ' || (plan ->> 'fallback') WHERE plan ->> 'fallback' IS NOT NULL;
    RETURN QUERY SELECT format('  Rewrite: %s. %s', r ->> 'rewrite', r ->> 'sound_because')
                 FROM jsonb_array_elements(plan -> 'rewrites') r;
    RETURN QUERY SELECT format('  Evidence: %s is %s', e ->> 'constraint', e ->> 'weakness')
                 FROM jsonb_array_elements(plan -> 'available_evidence') e;
    RETURN QUERY SELECT concat('  Rejected: ', r ->> 'strategy', '. ', r ->> 'reason',
                               CASE WHEN costs THEN '  (seconds=' || (r ->> 'estimated_seconds') || ')' END)
                 FROM jsonb_array_elements(plan -> 'rejected') r;
    RETURN QUERY SELECT format('  Note: %s. %s', d ->> 'code', d ->> 'message')
                 FROM jsonb_array_elements(plan -> 'diagnostics') d;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.show_plan(plan bigint, format text, costs boolean, omitted text[])
RETURNS SETOF text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    document jsonb;
BEGIN
    IF (format IN ('text', 'json')) IS NOT TRUE THEN
        RAISE EXCEPTION 'invalid format: %', quote_nullable(format) USING
            ERRCODE = 'invalid_parameter_value', DETAIL = 'It is one of a fixed set of words.',
            HINT = 'Use one of: text, json.';
    END IF;
    SELECT to_jsonb(p) || jsonb_build_object('assertion', a.name, 'decision', d.decision) INTO document
    FROM incql.plans p JOIN incql.assertions a ON a.id = p.assertion_id
    LEFT JOIN incql.plan_decisions d ON d.plan_id = p.id
    WHERE p.id = plan;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'plan % does not exist', quote_nullable(plan) USING
            ERRCODE = 'undefined_object', DETAIL = 'None is stored under this id.',
            HINT = 'Look the id up in incql.plans.';
    ELSIF format = 'json' THEN
        RETURN NEXT jsonb_pretty(document - omitted);
    ELSE
        RETURN QUERY SELECT incql_internal.plan_lines(document, costs);
    END IF;
END
$$;
GRANT EXECUTE ON FUNCTION incql_internal.plan_lines TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.show_plan TO incql_reader;
CREATE OR REPLACE FUNCTION incql.explain_plan(plan bigint, format text DEFAULT 'text', costs boolean DEFAULT true)
RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.show_plan(plan, format, costs, '{}');
END;
COMMENT ON FUNCTION incql.explain_plan IS 'A stored plan as lines of text, or as one JSON document.';
CREATE OR REPLACE FUNCTION incql.explain_verification(
    assertion text, assurance incql.assurance DEFAULT NULL, source regclass DEFAULT NULL,
    target regclass DEFAULT NULL, key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL,
    options jsonb DEFAULT NULL, profile text DEFAULT NULL, format text DEFAULT 'text',
    costs boolean DEFAULT true)
RETURNS SETOF text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plan bigint;
    lines text[];
BEGIN
    BEGIN
        SELECT min(s.plan_id) INTO plan
        FROM incql.plan_verification(assertion, assurance, source, target, key, partition_by, options,
                                     profile) s;
        lines := ARRAY(SELECT incql_internal.show_plan(
            plan, format, costs, '{id,recorded_at,recorded_by,assertion_id,run_id,constraint_ids,decision}'));
        RAISE SQLSTATE 'IQ05Z';
    EXCEPTION WHEN SQLSTATE 'IQ05Z' THEN
        RETURN QUERY SELECT unnest(lines);
    END;
END
$$;
COMMENT ON FUNCTION incql.explain_verification IS
    'How incql.verify() would check an assertion, as lines of text or as JSON. Stores nothing.';
CREATE OR REPLACE FUNCTION incql_internal.find_blocked_run(assertion bigint, reference text, request jsonb, wanted text)
RETURNS SETOF bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('incql.plans'::regclass::integer, hashint8(assertion));
    RETURN QUERY
    SELECT r.id
    FROM incql_internal.latest_run(assertion) r
    JOIN incql_internal.named_profile(reference) f ON (f.name, f.version) = (r.profile, r.profile_version)
    JOIN incql.plans p ON p.run_id = r.id AND p.strategy = wanted
    WHERE r.binding - '{extent,layout}'::text[] = request AND r.recorded_by = incql_internal.caller()
      AND r.set_run_id IS NULL
      AND incql_internal.has_blocked_work(r.id)
      AND NOT EXISTS (SELECT FROM incql_internal.submissions s WHERE s.run_id = r.id);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.decide_run(run bigint, verdict text, why text)
RETURNS TABLE (part bigint, whole bigint, login bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require(run, 'run'), incql_internal.require_record('incql.runs', run);
    IF (why ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'a decision needs a reason' USING
            ERRCODE = 'invalid_parameter_value', DETAIL = 'The reason is NULL or blank.',
            HINT = 'Say why the plan may or may not run.';
    END IF;
    IF verdict = 'approved'
       AND (SELECT r.recorded_by FROM incql.runs r WHERE r.id = run) = incql_internal.caller()
       AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = incql_internal.caller()) THEN
        RAISE EXCEPTION 'permission denied to approve your own run' USING
            ERRCODE = 'insufficient_privilege', DETAIL = 'An approval is a second role''s word.',
            HINT = 'Ask another member of incql_approver.';
    END IF;
    RETURN QUERY
    WITH decided AS (
        INSERT INTO incql.plan_decisions (plan_id, decision, reason)
        SELECT p.id, verdict, why FROM incql_internal.open_parts(run) AS open_part
        JOIN incql.plans p ON p.run_id = open_part AND p.status = 'blocked'
        ON CONFLICT DO NOTHING RETURNING plan_id
    )
    SELECT r.id, coalesce(r.set_run_id, r.id), incql_internal.runner_login(coalesce(r.set_run_id, r.id))
    FROM decided JOIN incql.plans p ON p.id = decided.plan_id JOIN incql.runs r ON r.id = p.run_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'run % awaits no approval', run USING
            ERRCODE = 'IQ050', DETAIL = 'It was never blocked, has been decided, or has ended.',
            HINT = 'incql.pending_approvals lists those that do.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.approve_run(run bigint, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_approve_run';
COMMENT ON FUNCTION incql.approve_run IS 'Lets a blocked run go on, with its owner''s rights.';
CREATE OR REPLACE FUNCTION incql.reject_run(run bigint, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_reject_run';
COMMENT ON FUNCTION incql.reject_run IS 'Ends a blocked run as cancelled.';
CREATE OR REPLACE VIEW incql.pending_approvals AS
SELECT p.run_id, p.id AS plan_id, a.name AS assertion, p.recorded_by AS owner, p.recorded_at AS since,
       p.strategy, p.estimated_seconds, p.diagnostics::jsonb
FROM incql.plans p JOIN incql.assertions a ON a.id = p.assertion_id
WHERE p.status = 'blocked' AND incql_internal.awaits_approval(p.run_id)
  AND NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = p.run_id);
COMMENT ON VIEW incql.pending_approvals IS 'The runs that are blocked until an approver acts.';
CREATE OR REPLACE FUNCTION incql_internal.node_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{semantic_target, relation, field, expression, plan, result, contract_artifact,
         contract_clause, data_product, product_port, source_binding, quality_assertion,
         quality_observation, constraint, execution_run, runtime_lineage_event,
         verification_assertion, verification_run, verification_observation, verifier_statement,
         proof_artifact, profile, adapter_capability, waiver, external_artifact}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.forward_edge_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{value_lineage, control_lineage, grouping_lineage, ordering_lineage, join_lineage,
         window_lineage, conditional_lineage, unknown_lineage, derives_from, writes, produces,
         exports_to, affects}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.edge_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN incql_internal.forward_edge_kinds()
       || '{reads, consumes, measures, constrains, asserts, observes, verifies, proves, waives,
            depends_on, imports_from, requires_profile, requires_capability, binds_to}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.edge_direction(edge_kind text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN edge_kind = ANY (incql_internal.forward_edge_kinds()) THEN 'forward'
            WHEN edge_kind = 'binds_to' THEN 'both' ELSE 'reverse' END;
CREATE OR REPLACE FUNCTION incql_internal.layers() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{declared, semantic, observed, verified, proven, waived, imported, projected}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.evidence_families() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{semantic_lineage, contracts, runtime_observations, verification, product_topology,
         catalog, declarations}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.node(
    kind text, name text, namespace text DEFAULT NULL, field text DEFAULT NULL)
RETURNS incql_internal.node LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_node';
CREATE OR REPLACE FUNCTION incql_internal.owner_ids(local_names text[]) RETURNS bigint[]
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'incql_owner_ids';
CREATE OR REPLACE FUNCTION incql_internal.edge_id(
    source_id bigint, target_id bigint, edge_kind text, layer text, basis text,
    scope text DEFAULT NULL, assurance text DEFAULT NULL, outcome text DEFAULT NULL)
RETURNS bigint LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_edge_id';
CREATE OR REPLACE FUNCTION incql_internal.without_schema(name text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN starts_with(name, '"') THEN substring(name FROM '^(?:"[^"]*")+\.(.*)')
            ELSE substr(name, strpos(name, '.') + 1) END;
CREATE INDEX nodes_by_id ON incql_internal.node_records (node_id, id);
CREATE INDEX nodes_by_name ON incql_internal.node_records (name, node_id);
CREATE OR REPLACE FUNCTION incql_internal.edge_series(
    edge_id bigint, edge_kind text, layer text, far_kind text, far_namespace text, far_name text)
RETURNS bigint LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_edge_series';
CREATE INDEX edges_downstream ON incql_internal.edge_records (
    (CASE direction WHEN 'reverse' THEN target_owner_id ELSE source_owner_id END),
    (CASE direction WHEN 'reverse' THEN target_id ELSE source_id END),
    (CASE direction
     WHEN 'reverse' THEN incql_internal.edge_series(edge_id, edge_kind, layer, source_kind, source_namespace, source_name)
     ELSE incql_internal.edge_series(edge_id, edge_kind, layer, target_kind, target_namespace, target_name) END),
    coalesce(event_time, '-infinity') DESC, edge_id, is_restricted, source_artifact, artifact_id DESC);
CREATE INDEX edges_upstream ON incql_internal.edge_records (
    (CASE direction WHEN 'reverse' THEN source_owner_id ELSE target_owner_id END),
    (CASE direction WHEN 'reverse' THEN source_id ELSE target_id END),
    (CASE direction
     WHEN 'reverse' THEN incql_internal.edge_series(edge_id, edge_kind, layer, target_kind, target_namespace, target_name)
     ELSE incql_internal.edge_series(edge_id, edge_kind, layer, source_kind, source_namespace, source_name) END),
    coalesce(event_time, '-infinity') DESC, edge_id, is_restricted, source_artifact, artifact_id DESC);
CREATE INDEX bindings_downstream ON incql_internal.edge_records
    (target_owner_id, target_id, edge_id, coalesce(event_time, '-infinity') DESC, is_restricted,
     source_artifact, artifact_id DESC)
    WHERE direction = 'both';
CREATE INDEX bindings_upstream ON incql_internal.edge_records
    (source_owner_id, source_id, edge_id, coalesce(event_time, '-infinity') DESC, is_restricted,
     source_artifact, artifact_id DESC)
    WHERE direction = 'both';
CREATE OR REPLACE VIEW incql_internal.live_artifacts AS
SELECT * FROM incql_internal.artifact_records a
WHERE NOT EXISTS (SELECT FROM incql_internal.artifact_endings e WHERE e.artifact_id = a.id);
CREATE OR REPLACE VIEW incql_internal.restricted_nodes AS
SELECT n.node_id FROM incql_internal.node_records n
WHERE n.restricts
  AND NOT EXISTS (SELECT FROM incql_internal.artifact_endings e
                  WHERE e.artifact_id = n.artifact_id AND e.status = 'retracted');
CREATE OR REPLACE VIEW incql_internal.revealing_artifacts AS
SELECT n.artifact_id FROM incql_internal.node_records n
WHERE n.node_id = ANY (ARRAY(TABLE incql_internal.restricted_nodes)) AND n.node_id = n.owner_id
  AND n.is_described AND n.family IN ('semantic_lineage', 'declarations');
CREATE OR REPLACE FUNCTION incql_internal.sees_restricted() RETURNS boolean
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'incql_sees_restricted';
GRANT EXECUTE ON FUNCTION incql_internal.sees_restricted TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.draft_artifact(
    name text, family text, format text, fingerprint text, effective_at timestamptz DEFAULT NULL,
    is_restricted boolean DEFAULT false, coverage text DEFAULT 'complete', details jsonb DEFAULT NULL,
    diagnostics jsonb DEFAULT '[]', restricted jsonb DEFAULT NULL)
RETURNS incql_internal.artifact_draft LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(name, family, format, fingerprint, effective_at, is_restricted, coverage, details,
           diagnostics, restricted)::incql_internal.artifact_draft;
CREATE OR REPLACE FUNCTION incql_internal.draft_node(
    artifact text, node incql_internal.node, basis text, assurance incql.assurance DEFAULT NULL,
    status text DEFAULT NULL, event_time timestamptz DEFAULT NULL, restricts boolean DEFAULT false,
    attributes jsonb DEFAULT NULL, diagnostics jsonb DEFAULT '[]')
RETURNS incql_internal.node_draft LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(artifact, node, basis, assurance, status, event_time, restricts, attributes,
           diagnostics)::incql_internal.node_draft;
CREATE OR REPLACE FUNCTION incql_internal.draft_edge(
    artifact text, source incql_internal.node, edge_kind text, target incql_internal.node,
    layer text, basis text, assurance incql.assurance DEFAULT 'attested',
    outcome incql.outcome DEFAULT NULL, status text DEFAULT NULL, scope text DEFAULT NULL,
    coverage text DEFAULT 'exact', is_summary boolean DEFAULT false,
    event_time timestamptz DEFAULT NULL, evidence text[] DEFAULT NULL, diagnostics jsonb DEFAULT '[]')
RETURNS incql_internal.edge_draft LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(artifact, source, edge_kind, target, layer, basis, assurance, outcome, status, scope,
           coverage, is_summary, event_time, evidence, diagnostics)::incql_internal.edge_draft;
CREATE OR REPLACE FUNCTION incql_internal.last_effective_at(name text, effective_at timestamptz)
RETURNS timestamptz LANGUAGE sql STABLE
RETURN greatest(effective_at, (
    SELECT max(r.effective_at) FROM incql_internal.live_artifacts r
    WHERE r.name = 'repeat:' || last_effective_at.name));
CREATE OR REPLACE FUNCTION incql_internal.store_artifacts(drafts incql_internal.artifact_draft[], stamp timestamptz)
RETURNS SETOF incql_internal.recorded_artifact LANGUAGE sql
BEGIN ATOMIC
    WITH judged AS MATERIALIZED (
        SELECT d.*, live.id AS live_id,
               coalesce((d.effective_at, d.fingerprint COLLATE "C")
                        < (live.effective_at, live.fingerprint), false) AS is_outdated,
               (SELECT max(a.revision) FROM incql_internal.artifact_records a
                WHERE a.name = d.name) AS revision,
               (SELECT max(a.id) FROM incql_internal.artifact_records a
                WHERE a.name = d.name AND a.fingerprint = d.fingerprint
                  AND a.is_restricted = d.is_restricted
                  AND (a.id = live.id OR a.effective_at = d.effective_at
                       AND (a.effective_at, a.fingerprint) < (live.effective_at, live.fingerprint))
               ) AS same_id
        FROM unnest(drafts) d
        LEFT JOIN LATERAL (
            SELECT a.id, a.fingerprint,
                   CASE WHEN a.format = 'dbt_manifest' THEN incql_internal.last_effective_at(a.name, a.effective_at)
                        ELSE a.effective_at END AS effective_at
            FROM incql_internal.live_artifacts a WHERE a.name = d.name ORDER BY a.revision DESC LIMIT 1) live ON true
    ), stored AS (
        INSERT INTO incql_internal.artifact_records AS a
            (recorded_at, name, revision, family, format, fingerprint, effective_at, is_restricted,
             coverage, details, diagnostics, restricted_id)
        SELECT stamp, name, coalesce(revision, 0) + 1, family, format, fingerprint, effective_at,
               is_restricted, coverage, details, coalesce(diagnostics, '[]'),
               incql_internal.restrict('artifact', restricted)
        FROM judged WHERE same_id IS NULL ORDER BY name COLLATE "C"
        ON CONFLICT (name, revision) DO NOTHING
        RETURNING a.name, a.id
    ), paired AS (
        -- Grouped rather than joined, since the planner knows the size of neither side.
        SELECT name, max(id) AS id, max(live_id) AS live_id, bool_or(is_outdated) AS is_outdated
        FROM (SELECT name, id, NULL::bigint AS live_id, false AS is_outdated FROM stored
              UNION ALL SELECT name, NULL, live_id, is_outdated FROM judged) sides
        GROUP BY name HAVING max(id) IS NOT NULL
    ), ended AS (
        INSERT INTO incql_internal.artifact_endings (recorded_at, artifact_id, status)
        SELECT stamp, CASE WHEN is_outdated THEN id ELSE live_id END, 'superseded'
        FROM paired WHERE live_id IS NOT NULL
        ON CONFLICT DO NOTHING
    )
    SELECT name, id, CASE WHEN is_outdated THEN 'outdated' ELSE 'recorded' END FROM paired
    UNION ALL SELECT name, same_id, 'unchanged' FROM judged WHERE same_id IS NOT NULL;
END;
CREATE OR REPLACE FUNCTION incql_internal.store_statements(
    artifacts jsonb, nodes incql_internal.node_draft[], edges incql_internal.edge_draft[],
    stamp timestamptz)
RETURNS void LANGUAGE sql
BEGIN ATOMIC
    WITH mentioned AS MATERIALIZED (
        SELECT n.*, true AS is_described FROM unnest(nodes) n WHERE artifacts ? n.artifact
        UNION ALL
        SELECT e.artifact, CASE side WHEN 1 THEN e.source ELSE e.target END, e.basis, NULL, NULL,
               e.event_time, false, NULL, NULL, false
        FROM unnest(edges) e, (VALUES (1), (2)) sides (side) WHERE artifacts ? e.artifact
    ), owners AS MATERIALIZED (
        SELECT artifact, incql_internal.node('relation', (node).relation, (node).namespace) AS node,
               basis, event_time
        FROM (SELECT DISTINCT ON (artifact COLLATE "C", (node).owner_id) * FROM mentioned
              WHERE (node).field IS NOT NULL
              ORDER BY artifact COLLATE "C", (node).owner_id, event_time DESC NULLS LAST, basis) fields
    )
    INSERT INTO incql_internal.node_records
        (recorded_at, artifact_id, family, is_restricted, node_id, owner_id, event_time, restricts,
         is_described, assurance, node_kind, namespace, name, relation, field, basis,
         source_artifact, status, attributes, diagnostics)
    SELECT DISTINCT ON (artifact COLLATE "C", (node).id)
           stamp, (artifacts -> artifact -> 0)::bigint, artifacts -> artifact ->> 1,
           (artifacts -> artifact -> 2)::boolean, (node).id, (node).owner_id, event_time, restricts,
           is_described, assurance, (node).kind, (node).namespace, (node).name, (node).relation,
           (node).field, basis, artifact, status, attributes, coalesce(diagnostics, '[]')
    FROM (SELECT * FROM mentioned
          UNION ALL SELECT artifact, node, basis, NULL, NULL, event_time, false, NULL, NULL, false
                    FROM owners) n
    ORDER BY artifact COLLATE "C", (node).id, restricts DESC, is_described DESC,
             event_time DESC NULLS LAST, basis, status, attributes;

    INSERT INTO incql_internal.edge_records
        (recorded_at, artifact_id, family, is_restricted, edge_id, source_owner_id, source_id,
         target_owner_id, target_id, is_summary, direction, edge_kind, layer, event_time,
         source_kind, source_namespace, source_name, target_kind, target_namespace, target_name,
         basis, source_artifact, assurance, outcome, status, scope, coverage, evidence, diagnostics)
    SELECT DISTINCT ON (artifact COLLATE "C", (target).id, edge_id)
           stamp, (artifacts -> artifact -> 0)::bigint, artifacts -> artifact ->> 1,
           (artifacts -> artifact -> 2)::boolean, edge_id, (source).owner_id, (source).id,
           (target).owner_id, (target).id, is_summary, incql_internal.edge_direction(edge_kind),
           edge_kind, layer, event_time, (source).kind, (source).namespace, (source).name,
           (target).kind, (target).namespace, (target).name, basis, artifact, assurance, outcome,
           status, scope, coverage, evidence, coalesce(diagnostics, '[]')
    FROM (SELECT e.*, incql_internal.edge_id((e.source).id, (e.target).id, e.edge_kind, e.layer,
                                             e.basis, e.scope, e.assurance::text, e.outcome::text)
          FROM unnest(edges) e WHERE artifacts ? e.artifact) e
    ORDER BY artifact COLLATE "C", (target).id, edge_id, event_time DESC NULLS LAST, is_summary,
             coverage, status, diagnostics;
END;
CREATE OR REPLACE FUNCTION incql_internal.bound_name(binding incql_internal.binding_records, name text)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN binding.relation IS NOT NULL
            THEN CASE WHEN name = binding.prefix THEN binding.relation END
            WHEN starts_with(name, binding.prefix)
            THEN (SELECT (incql_internal.node('relation', format('%I.%I', parts[1], parts[2]))).name
                  FROM regexp_match(substr(name, length(binding.prefix) + 1),
                                    '^([^.]+)\.([^.]+)$') parts
                  WHERE parts IS NOT NULL) END;
CREATE OR REPLACE VIEW incql_internal.live_bindings AS
SELECT b AS binding, b.namespace, a.id AS artifact_id, a.name AS artifact, a.is_restricted,
       a.recorded_by
FROM incql_internal.binding_records b JOIN incql_internal.live_artifacts a ON a.id = b.artifact_id;
CREATE OR REPLACE FUNCTION incql_internal.apply_bindings(after_record bigint, stamp timestamptz) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    WITH outside AS MATERIALIZED (
        SELECT n.node_id, n.owner_id, n.namespace, coalesce(n.relation, n.name) AS name, n.field,
               bool_and(n.is_restricted) AS is_restricted
        FROM incql_internal.node_records n
        WHERE n.id > after_record AND n.node_kind IN ('relation', 'field')
          AND n.namespace = ANY (ARRAY(SELECT namespace FROM incql_internal.live_bindings))
        GROUP BY 1, 2, 3, 4, 5
    )
    SELECT incql_internal.store_statements(
        jsonb_build_object(b.artifact, jsonb_build_array(b.artifact_id, 'declarations',
                                                         b.is_restricted OR o.is_restricted)),
        NULL,
        array_agg(incql_internal.draft_edge(
            b.artifact, incql_internal.node('relation', o.name, o.namespace, o.field), 'binds_to',
            incql_internal.node('relation', local_name, NULL, o.field), 'declared', 'declared_binding')),
        stamp)
    -- The prefix spares a call for each binding of another name.
    FROM outside o JOIN incql_internal.live_bindings b
      ON b.namespace = o.namespace AND starts_with(o.name, (b.binding).prefix),
         incql_internal.bound_name(b.binding, o.name) local_name
    WHERE local_name IS NOT NULL
      AND NOT EXISTS (SELECT FROM incql_internal.edge_records e
                      WHERE (e.source_owner_id, e.source_id) = (o.owner_id, o.node_id)
                        AND e.direction = 'both' AND e.artifact_id = b.artifact_id
                        AND e.is_restricted <= (b.is_restricted OR o.is_restricted) OFFSET 0)
    GROUP BY b.artifact, b.artifact_id, b.is_restricted OR o.is_restricted;
END;
CREATE OR REPLACE FUNCTION incql_internal.record_graph(
    artifacts incql_internal.artifact_draft[], nodes incql_internal.node_draft[],
    edges incql_internal.edge_draft[])
RETURNS SETOF incql_internal.recorded_artifact
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    pending incql_internal.artifact_draft[] := ARRAY(
        SELECT DISTINCT ON (d.name COLLATE "C", d.fingerprint COLLATE "C") d FROM unnest(artifacts) d);
    results incql_internal.recorded_artifact[];
    last_record bigint;
    stamp timestamptz;
    repeated text;
    done jsonb;
BEGIN
    SELECT d.name INTO repeated FROM unnest(pending) d GROUP BY d.name HAVING count(*) > 1;
    IF FOUND THEN
        RAISE EXCEPTION 'artifact "%" is given twice, with different content', repeated USING
            ERRCODE = 'cardinality_violation',
            DETAIL = 'One call records at most one revision of an artifact.',
            HINT = 'Record them one after the other.';
    END IF;

    -- Conflicts only with declaring a binding, so that one of the two sees what the other wrote.
    LOCK TABLE incql_internal.binding_records IN ROW SHARE MODE;
    last_record := (SELECT coalesce(max(id), 0) FROM incql_internal.node_records);

    -- Goes round again for those that another transaction revised first.
    WHILE cardinality(pending) > 0 LOOP
        stamp := incql_internal.shared_stamp();
        results := ARRAY(SELECT r FROM incql_internal.store_artifacts(pending, stamp) r);
        PERFORM incql_internal.store_statements(
            jsonb_object_agg(a.name, jsonb_build_array(a.id, a.family, a.is_restricted)),
            nodes, edges, stamp)
        FROM incql_internal.artifact_records a
        WHERE a.id = ANY (ARRAY(SELECT artifact_id FROM unnest(results) WHERE status <> 'unchanged'));
        RETURN QUERY SELECT * FROM unnest(results);
        done := (SELECT jsonb_object_agg(r.name, true) FROM unnest(results) r);
        pending := ARRAY(SELECT d FROM unnest(pending) d WHERE (done ? d.name) IS NOT TRUE);
    END LOOP;

    IF EXISTS (SELECT FROM incql_internal.live_bindings) THEN
        PERFORM incql_internal.apply_bindings(last_record, stamp);
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.selects(
    s incql_internal.selection, family text, recorded_at timestamptz, event_time timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (recorded_at <= s.as_of) IS NOT FALSE AND (event_time <@ s.during) IS NOT FALSE
   AND (family = ANY (s.include)) IS NOT FALSE;
CREATE OR REPLACE FUNCTION incql_internal.has_ended(s incql_internal.selection, ended_at timestamptz)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (ended_at <= coalesce(s.as_of, 'infinity')) IS TRUE;
CREATE OR REPLACE FUNCTION incql_internal.state_time(s incql_internal.selection) RETURNS timestamptz
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN least(s.as_of, upper(s.during));
CREATE OR REPLACE FUNCTION incql_internal.state_context(s incql_internal.selection, assertion_id bigint)
RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(jsonb_strip_nulls(jsonb_build_object(
    'watermark', s.watermark,
    CASE WHEN s.snapshot IS NULL OR EXISTS (
        SELECT FROM incql.observations o
        WHERE o.assertion_id = state_context.assertion_id AND o.target_snapshot = s.snapshot
          AND (o.recorded_at <= s.as_of) IS NOT FALSE)
    THEN 'target_snapshot' ELSE 'source_snapshot' END, s.snapshot)), '{}');
CREATE OR REPLACE FUNCTION incql_internal.observed_during(s incql_internal.selection, assertion_id bigint)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN s.during IS NULL OR EXISTS (
    SELECT FROM incql.observations o
    WHERE o.assertion_id = observed_during.assertion_id
      AND incql_internal.selects(s, NULL, o.recorded_at, o.event_time));
CREATE OR REPLACE FUNCTION incql_internal.root_state(assertion text, as_of timestamptz, context jsonb)
RETURNS incql.projection LANGUAGE c STABLE COST 50 AS 'MODULE_PATHNAME', 'incql_root_state';
CREATE OR REPLACE FUNCTION incql_internal.with_relation_change(state incql.projection, s incql_internal.selection)
RETURNS incql.projection LANGUAGE plpgsql STABLE COST 50 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF state.assertion IS NOT NULL THEN
        state.diagnostics := state.diagnostics
            || incql_internal.relation_change_diagnostics(state.assertion, incql_internal.state_time(s));
    END IF;
    RETURN state;
END
$$;
GRANT EXECUTE ON FUNCTION incql_internal.with_relation_change TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.state_context TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.observed_during TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.root_state TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.as_node(
    kind text, record bigint, name text, recorded_at timestamptz, source_artifact text, basis text,
    family text DEFAULT 'verification', assurance incql.assurance DEFAULT NULL,
    outcome incql.outcome DEFAULT NULL, status text DEFAULT NULL, ended_at timestamptz DEFAULT NULL,
    ended_status text DEFAULT 'superseded', expires_at timestamptz DEFAULT NULL,
    scope text DEFAULT NULL, coverage text DEFAULT NULL, profile text DEFAULT NULL,
    source_snapshot text DEFAULT NULL, target_snapshot text DEFAULT NULL,
    watermark timestamptz DEFAULT NULL, event_time timestamptz DEFAULT NULL,
    evidence text[] DEFAULT NULL, diagnostics jsonb DEFAULT '[]')
RETURNS incql_internal.record_node LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(kind, record, name, recorded_at, source_artifact, basis, family, assurance, outcome, status,
           ended_at, ended_status, expires_at, scope, coverage, profile, source_snapshot,
           target_snapshot, watermark, event_time, evidence, diagnostics)::incql_internal.record_node;
CREATE OR REPLACE FUNCTION incql_internal.record_node_id(kind text, record bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN -(record * 100 + array_position(incql_internal.node_kinds(), kind));
CREATE OR REPLACE FUNCTION incql_internal.node_status(s incql_internal.selection, n incql_internal.record_node)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN incql_internal.has_ended(s, n.ended_at) THEN n.ended_status
            WHEN n.expires_at <= coalesce(s.as_of, statement_timestamp()) THEN 'expired'
            ELSE n.status END;
GRANT EXECUTE ON FUNCTION incql_internal.node_status TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.selects_node(s incql_internal.selection, n incql_internal.record_node)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN incql_internal.selects(s, n.family, n.recorded_at, n.event_time)
   AND (n.kind NOT IN ('verification_observation', 'waiver')
        OR (s.snapshot IS NULL OR s.snapshot IN (n.source_snapshot, n.target_snapshot))
           AND (s.watermark IS NULL OR s.watermark = n.watermark));
CREATE OR REPLACE VIEW incql_internal.assertion_nodes AS
SELECT a.*, later.recorded_at AS ended_at, incql_internal.as_node(
    'verification_assertion', a.id, 'assertion:' || a.name || '@' || a.revision::text, a.recorded_at,
    'incql.assertions:' || a.id::text, a.kind, status => 'current', ended_at => later.recorded_at,
    scope => a.name, evidence => a.evidence) AS node
FROM incql.assertions a
LEFT JOIN incql.assertions later ON later.name = a.name AND later.revision = a.revision + 1;
CREATE OR REPLACE VIEW incql_internal.run_nodes AS
SELECT r.*, incql_internal.as_node(
    'verification_run', r.id, 'run:' || r.id::text, r.recorded_at, 'incql.runs:' || r.id::text,
    r.origin, status => 'open', ended_at => e.recorded_at, ended_status => e.status,
    profile => r.profile || '@' || r.profile_version::text, source_snapshot => r.source_snapshot,
    target_snapshot => r.target_snapshot, watermark => r.watermark) AS node
FROM incql.runs r LEFT JOIN incql.run_endings e ON e.run_id = r.id;
CREATE OR REPLACE FUNCTION incql_internal.observation_kind(assurance incql.assurance) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN assurance = 'waived' THEN 'waiver' ELSE 'verification_observation' END;
CREATE OR REPLACE VIEW incql_internal.observation_nodes AS
SELECT o.*, incql_internal.as_node(
    incql_internal.observation_kind(o.assurance), o.id,
    CASE WHEN o.assurance = 'waived' THEN 'waiver:' ELSE 'observation:' END || o.id::text,
    o.recorded_at, 'incql.observations:' || o.id::text, o.basis, 'verification', o.assurance,
    o.outcome, o.lifecycle::text,
    (SELECT min(later.recorded_at) FROM incql.observations later WHERE later.supersedes = o.id),
    'superseded', o.expires_at, o.scope, o.covered::text || '/' || o.total::text,
    o.profile || '@' || o.profile_version::text, o.source_snapshot, o.target_snapshot, o.watermark,
    o.event_time, o.evidence, o.diagnostics) AS node
FROM incql.observations o;
CREATE OR REPLACE VIEW incql_internal.profile_nodes AS
SELECT p.*, incql_internal.as_node(
    'profile', p.id, 'profile:' || p.name || '@' || p.version::text, p.recorded_at,
    'incql.profiles:' || p.id::text, 'declaration', profile => p.name || '@' || p.version::text,
    diagnostics => p.diagnostics) AS node
FROM incql.profiles p
WHERE NOT EXISTS (SELECT FROM incql.profiles earlier
                  WHERE (earlier.name, earlier.version) = (p.name, p.version) AND earlier.id < p.id);
CREATE OR REPLACE VIEW incql_internal.capability_nodes AS
SELECT c.*, incql_internal.as_node(
    'adapter_capability', c.id, 'capability:' || c.adapter || '/' || c.capability || '#' || c.id::text,
    c.recorded_at, 'incql.adapter_capabilities:' || c.id::text, 'declaration', assurance => 'attested',
    status => c.coverage, coverage => c.coverage, diagnostics => c.diagnostics,
    ended_at => (SELECT min(later.recorded_at) FROM incql.adapter_capabilities later
                 WHERE (later.adapter, later.capability) = (c.adapter, c.capability)
                   AND later.id > c.id)) AS node
FROM incql.adapter_capabilities c;
CREATE OR REPLACE VIEW incql_internal.execution_nodes AS
SELECT x.*, incql_internal.as_node(
    'execution_run', x.id, 'execution:' || x.job || '#' || x.id::text, x.recorded_at,
    'incql.execution_observations:' || x.id::text, 'reported_execution', 'runtime_observations',
    'attested', status => x.status, event_time => coalesce(x.ended_at, x.started_at, x.recorded_at),
    diagnostics => x.diagnostics) AS node
FROM incql.execution_observations x;
CREATE OR REPLACE VIEW incql_internal.quality_assertion_nodes AS
SELECT q.*, incql_internal.as_node(
    'quality_assertion', q.id, 'quality:' || q.name || '#' || q.id::text, q.recorded_at,
    'incql.quality_assertions:' || q.id::text, 'declaration') AS node
FROM incql.quality_assertions q;
CREATE OR REPLACE VIEW incql_internal.quality_observation_nodes AS
SELECT q.*, incql_internal.as_node(
    'quality_observation', q.id, 'quality_observation:' || q.id::text, q.recorded_at,
    'incql.quality_observations:' || q.id::text, 'reported_quality', 'runtime_observations',
    'attested', q.status::incql.outcome, event_time => q.event_time,
    diagnostics => q.diagnostics) AS node
FROM incql.quality_observations q;
CREATE OR REPLACE VIEW incql_internal.constraint_nodes AS
SELECT c.*, incql_internal.as_node(
    'constraint', c.id, 'constraint:' || c.name || '#' || c.id::text, c.recorded_at,
    'incql.constraints:' || c.id::text, c.kind, scope => c.name,
    profile => c.profile || '@' || c.profile_version::text) AS node
FROM incql.constraints c;
CREATE OR REPLACE VIEW incql_internal.plan_nodes AS
SELECT p.*, incql_internal.as_node(
    'plan', p.id, 'plan:' || p.id::text, p.recorded_at, 'incql.plans:' || p.id::text,
    coalesce(p.strategy, 'no_strategy'), status => p.status, ended_at => d.recorded_at,
    ended_status => d.decision, profile => p.profile || '@' || p.profile_version::text,
    diagnostics => p.diagnostics) AS node
FROM incql.plans p LEFT JOIN incql.plan_decisions d ON d.plan_id = p.id;
CREATE OR REPLACE VIEW incql_internal.statement_nodes AS
SELECT s.*, incql_internal.as_node(
    'verifier_statement', s.id, 'verifier_statement:' || s.id::text, s.recorded_at,
    'incql.verifier_statements:' || s.id::text, s.verifier, scope => s.claim,
    evidence => ARRAY[s.name, s.commitment]::text[]) AS node
FROM incql.verifier_statements s;
CREATE OR REPLACE VIEW incql_internal.proof_nodes AS
SELECT p.*, incql_internal.as_node(
    'proof_artifact', p.id, 'proof:' || p.id::text, p.recorded_at,
    'incql.proof_artifacts:' || p.id::text, 'received', evidence => ARRAY[p.name::text]) AS node
FROM incql.proof_artifacts p;
CREATE OR REPLACE VIEW incql_internal.attestation_nodes AS
SELECT a.*, incql_internal.as_node(
    'external_artifact', a.id, 'attestation:' || a.id::text, a.recorded_at,
    'incql.attestations:' || a.id::text, 'attestation', status => a.status,
    evidence => ARRAY[a.name::text]) AS node
FROM incql.attestations a;
CREATE OR REPLACE VIEW incql_internal.record_nodes AS
SELECT node FROM incql_internal.assertion_nodes
UNION ALL SELECT node FROM incql_internal.run_nodes
UNION ALL SELECT node FROM incql_internal.observation_nodes
UNION ALL SELECT node FROM incql_internal.profile_nodes
UNION ALL SELECT node FROM incql_internal.capability_nodes
UNION ALL SELECT node FROM incql_internal.execution_nodes
UNION ALL SELECT node FROM incql_internal.quality_assertion_nodes
UNION ALL SELECT node FROM incql_internal.quality_observation_nodes
UNION ALL SELECT node FROM incql_internal.constraint_nodes
UNION ALL SELECT node FROM incql_internal.plan_nodes
UNION ALL SELECT node FROM incql_internal.statement_nodes
UNION ALL SELECT node FROM incql_internal.proof_nodes
UNION ALL SELECT node FROM incql_internal.attestation_nodes;
GRANT SELECT ON incql_internal.assertion_nodes TO incql_reader;
GRANT SELECT ON incql_internal.execution_nodes TO incql_reader;
GRANT SELECT ON incql_internal.quality_assertion_nodes TO incql_reader;
GRANT SELECT ON incql_internal.constraint_nodes TO incql_reader;
GRANT SELECT ON incql_internal.record_nodes TO incql_reader;
CREATE OR REPLACE VIEW incql_internal.anchors AS
SELECT incql_internal.owner_ids(subjects || inputs) AS anchors, false AS is_execution FROM incql.assertions
UNION ALL
SELECT incql_internal.owner_ids(inputs || outputs), true FROM incql.execution_observations
UNION ALL
SELECT incql_internal.owner_ids(ARRAY[subject]), false FROM incql.quality_assertions;
CREATE INDEX executions_by_series ON incql.execution_observations (
    hash_array_extended(job || inputs || ARRAY[''] || outputs, 0),
    coalesce(ended_at, started_at, recorded_at) DESC, id DESC);
CREATE OR REPLACE FUNCTION incql_internal.latest_executions(s incql_internal.selection)
RETURNS TABLE (id bigint, names text[]) LANGUAGE sql STABLE SET enable_seqscan = off SET enable_sort = off
SET jit = off
BEGIN ATOMIC
    WITH RECURSIVE executions AS NOT MATERIALIZED (
        SELECT *, hash_array_extended(job || inputs || ARRAY[''] || outputs, 0) AS series,
               coalesce(ended_at, started_at, recorded_at) AS event_time
        FROM incql.execution_observations
    ), found (series) AS (
        SELECT min(series) FROM executions
        UNION ALL
        SELECT (SELECT min(x.series) FROM executions x WHERE x.series > found.series)
        FROM found WHERE series IS NOT NULL
    )
    SELECT latest.id, latest.inputs || latest.outputs
    FROM found, LATERAL (SELECT * FROM executions x
                         WHERE x.series = found.series
                           AND incql_internal.selects(s, 'runtime_observations', x.recorded_at, x.event_time)
                         ORDER BY x.event_time DESC, x.id DESC LIMIT 1) latest;
END;
CREATE OR REPLACE FUNCTION incql_internal.assurance_layer(assurance incql.assurance) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE assurance WHEN 'verified' THEN 'verified' WHEN 'proven' THEN 'proven'
                      WHEN 'waived' THEN 'waived' ELSE 'observed' END;
CREATE OR REPLACE FUNCTION incql_internal.assurance_edge_kind(assurance incql.assurance) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE assurance WHEN 'verified' THEN 'verifies' WHEN 'proven' THEN 'proves'
                      WHEN 'waived' THEN 'waives' ELSE 'observes' END;
CREATE OR REPLACE FUNCTION incql_internal.compared_columns(assertion bigint, name text, as_of timestamptz)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    RETURN (WITH bindings AS (
        SELECT CASE WHEN EXISTS (SELECT FROM incql.plans p
                                 WHERE p.run_id = r.id AND p.strategy IN ('row_count', 'aggregate') OFFSET 0)
                      OR EXISTS (SELECT FROM incql_internal.find_profile(r.profile, r.profile_version) p
                                 WHERE p.options ->> 'comparison' = 'aggregate')
                    THEN '[]' ELSE r.binding -> 'columns' END AS pairs
        FROM incql.runs r
        WHERE r.assertion_id = assertion AND r.origin = 'engine' AND r.binding -> 'columns' -> 0 IS NOT NULL
          AND (r.recorded_at <= as_of) IS NOT FALSE
          AND r.id >= coalesce((
              SELECT full_run.id FROM incql.runs full_run
              WHERE full_run.assertion_id = assertion AND EXISTS (
                  SELECT FROM (SELECT * FROM incql.observations WHERE run_id = full_run.id OFFSET 0) o
                  WHERE o.scope = name AND o.origin = 'engine' AND o.check_name = 'population'
                    AND (o.recorded_at <= as_of) IS NOT FALSE OFFSET 0)
              ORDER BY full_run.id DESC LIMIT 1), 0)
    )
    SELECT coalesce(jsonb_agg(pair ORDER BY pair), (SELECT '[]'::jsonb FROM bindings LIMIT 1))
    FROM (SELECT pair FROM bindings, jsonb_array_elements(pairs) pair
          GROUP BY pair HAVING count(*) = (SELECT count(*) FROM bindings)) common);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.current_assertions(s incql_internal.selection)
RETURNS TABLE (anchors bigint[], node incql_internal.record_node, id bigint, name text, kind text,
               subjects text[], inputs text[], definition jsonb, columns jsonb)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT incql_internal.owner_ids(a.subjects || a.inputs), a.node, a.id, a.name, a.kind,
           CASE WHEN a.kind = 'declared' AND a.subjects = '{}' AND a.definition ? 'datasets'
                THEN ARRAY(SELECT jsonb_array_elements_text(a.definition -> 'datasets')) ELSE a.subjects END,
           CASE a.kind WHEN 'proof' THEN a.subjects[1:1] ELSE a.inputs END, a.definition,
           CASE a.kind WHEN 'comparison' THEN incql_internal.compared_columns(a.id, a.name, s.as_of)
                       WHEN 'constraint' THEN (
                           SELECT coalesce(jsonb_agg(jsonb_build_object('target', field)), '[]')
                           FROM incql.constraints c, unnest(c.columns) field WHERE c.assertion_id = a.id)
                       WHEN 'declared' THEN CASE WHEN a.definition ? 'column' THEN
                           jsonb_build_array(jsonb_build_object('target', a.definition -> 'column')) END
           END
    FROM incql_internal.assertion_nodes a
    WHERE incql_internal.selects(s, 'verification', a.recorded_at, NULL)
      AND NOT incql_internal.has_ended(s, a.ended_at);
END;
CREATE OR REPLACE FUNCTION incql_internal.assertion_subjects(subjects text[], inputs text[], columns jsonb)
RETURNS TABLE (name text, field text, is_summary boolean, is_covered boolean)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 2 SET jit = off
BEGIN ATOMIC
    SELECT DISTINCT subject, f.field, f.field IS NULL AND columns IS NOT NULL, side.is_covered
    FROM unnest(subjects || inputs) subject,
         LATERAL (SELECT subject = ANY (subjects) AND (subject <> ALL (inputs) OR subjects <@ inputs)
                 ) side (is_covered),
         LATERAL (SELECT NULL
                  UNION ALL SELECT c ->> CASE WHEN side.is_covered THEN 'target' ELSE 'source' END
                            FROM jsonb_array_elements(columns) c) f (field);
END;
CREATE OR REPLACE FUNCTION incql_internal.with_state(
    n incql_internal.record_node, state incql.projection, assurance incql.assurance, coverage text)
RETURNS incql_internal.record_node LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.as_node(
    n.kind, n.record, n.name, n.recorded_at, n.name, 'projection_rule_' || state.rule_version::text,
    n.family, assurance, state.outcome, state.lifecycle::text, scope => state.scope,
    coverage => coverage, profile => state.profile,
    source_snapshot => state.context ->> 'source_snapshot',
    target_snapshot => state.context ->> 'target_snapshot',
    watermark => (state.context ->> 'watermark')::timestamptz, evidence => ARRAY[n.source_artifact],
    diagnostics => state.diagnostics);
CREATE OR REPLACE FUNCTION incql_internal.assertion_states(s incql_internal.selection)
RETURNS TABLE (anchors bigint[], node incql_internal.record_node, kind text, subjects text[],
               inputs text[], columns jsonb, state incql.projection)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.anchors, a.node, a.kind, a.subjects, a.inputs, a.columns, state
    FROM incql_internal.current_assertions(s) a,
         incql_internal.with_relation_change(
             incql_internal.root_state(a.name, incql_internal.state_time(s),
                                       incql_internal.state_context(s, a.id)), s) state
    WHERE a.subjects <> '{}' AND state.scope IS NOT NULL AND incql_internal.observed_during(s, a.id);
END;
CREATE OR REPLACE FUNCTION incql_internal.subject_links(s incql_internal.selection)
RETURNS TABLE (anchors bigint[], node incql_internal.record_node, edge_kind text, layer text,
               name text, field text, is_summary boolean, assurance_summary text, source_name text,
               source_field text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.anchors, a.node, 'asserts', 'declared', t.name, t.field, t.is_summary, NULL::text,
           NULL::text, NULL::text
    FROM incql_internal.current_assertions(s) a,
         incql_internal.assertion_subjects(a.subjects, a.inputs, a.columns) t
    UNION ALL
    -- An edge per label, so that the waived part of a result never hides behind the verified part.
    SELECT a.anchors,
           incql_internal.with_state(a.node, a.state, l.label, l.leaves || '/' || (a.state).leaves),
           incql_internal.assurance_edge_kind(l.label),
           CASE WHEN l.label IS NULL THEN 'projected' ELSE incql_internal.assurance_layer(l.label) END,
           t.name, t.field, t.is_summary, (a.state).assurance_summary, NULL, NULL
    FROM incql_internal.assertion_states(s) a,
         LATERAL (VALUES ('attested'::incql.assurance, (a.state).attested_leaves),
                         ('proven', (a.state).proven_leaves), ('sampled', (a.state).sampled_leaves),
                         ('unknown', (a.state).unknown_leaves), ('verified', (a.state).verified_leaves),
                         ('waived', (a.state).waived_leaves),
                         (NULL, (a.state).combined_leaves + (a.state).missing_leaves)
                 ) l (label, leaves),
         incql_internal.assertion_subjects(a.subjects, a.inputs, a.columns) t
    WHERE l.leaves > 0 AND t.is_covered
    UNION ALL
    -- A comparison or a proof is a hop from its source to its target, which carries the result.
    SELECT a.anchors,
           incql_internal.with_state(a.node, a.state, (a.state).assurance,
                                     (a.state).leaves - (a.state).missing_leaves || '/' || (a.state).leaves),
           'derives_from', 'projected', a.subjects[2], c ->> 'target',
           c IS NULL AND a.columns IS NOT NULL, (a.state).assurance_summary, a.subjects[1], c ->> 'source'
    FROM incql_internal.assertion_states(s) a,
         unnest(ARRAY[NULL::jsonb] || ARRAY(SELECT jsonb_array_elements(a.columns))) c
    WHERE a.kind IN ('comparison', 'proof') AND cardinality(a.subjects) = 2
    UNION ALL
    SELECT a.anchors,
           incql_internal.with_state(c.node, a.state, (a.state).assurance, NULL), 'constrains', 'projected',
           c.subject, field, field IS NULL AND c.columns <> '{}', (a.state).assurance_summary, NULL, NULL
    FROM incql_internal.assertion_states(s) a
    JOIN incql_internal.constraint_nodes c ON c.assertion_id = (a.node).record,
         unnest(ARRAY[NULL] || c.columns) field
    WHERE a.kind = 'constraint'
    UNION ALL
    SELECT incql_internal.owner_ids(x.inputs || x.outputs), x.node, 'reads', 'observed', t.name, NULL,
           false, NULL, NULL, NULL
    FROM incql_internal.execution_nodes x, LATERAL (SELECT DISTINCT unnest(x.inputs)) t (name)
    UNION ALL
    SELECT incql_internal.owner_ids(x.inputs || x.outputs), x.node, 'writes', 'observed', t.name, NULL,
           false, NULL, NULL, NULL
    FROM incql_internal.execution_nodes x, LATERAL (SELECT DISTINCT unnest(x.outputs)) t (name)
    UNION ALL
    SELECT incql_internal.owner_ids(ARRAY[q.subject]), q.node, 'measures', 'declared', q.subject,
           t.field, t.field IS NULL AND q.fields <> '{}', NULL, NULL, NULL
    FROM incql_internal.quality_assertion_nodes q,
         LATERAL (SELECT NULL UNION SELECT unnest(q.fields)) t (field);
END;
CREATE OR REPLACE VIEW incql_internal.record_links (source, edge_kind, layer, target, shows_target) AS
SELECT a.node, 'depends_on', 'declared', m.node, false
FROM incql_internal.assertion_nodes a JOIN incql_internal.assertion_nodes m ON m.name = ANY (a.members)
WHERE a.kind = 'set' AND (m.ended_at <= a.recorded_at) IS NOT TRUE
  AND (a.ended_at <= m.recorded_at) IS NOT TRUE
UNION ALL
SELECT a.node, 'requires_profile', 'declared', p.node, false
FROM incql_internal.assertion_nodes a
JOIN incql_internal.profile_nodes p ON a.required_profiles && ARRAY[p.name::text, (p.node).profile]
WHERE a.required_profiles <> '{}'
UNION ALL
SELECT r.node, 'observes', 'observed', a.node, false
FROM incql_internal.run_nodes r JOIN incql_internal.assertion_nodes a ON a.id = r.assertion_id
UNION ALL
SELECT r.node, 'requires_profile', 'observed', p.node, false
FROM incql_internal.run_nodes r
JOIN incql_internal.profile_nodes p ON (p.name, p.version) = (r.profile, r.profile_version)
UNION ALL
SELECT r.node, 'requires_capability', 'declared', c.node, false
FROM incql_internal.run_nodes r JOIN incql_internal.capability_nodes c ON c.adapter = r.adapter
WHERE c.recorded_at <= r.recorded_at AND ((c.node).ended_at <= r.recorded_at) IS NOT TRUE
UNION ALL
SELECT r.node, 'produces', incql_internal.assurance_layer(o.assurance), o.node, true
FROM incql_internal.observation_nodes o JOIN incql_internal.run_nodes r ON r.id = o.run_id
UNION ALL
SELECT o.node, incql_internal.assurance_edge_kind(o.assurance),
       incql_internal.assurance_layer(o.assurance), a.node, false
FROM incql_internal.observation_nodes o JOIN incql_internal.assertion_nodes a ON a.id = o.assertion_id
UNION ALL
SELECT w.node, 'waives', 'waived', o.node, false
FROM incql_internal.observation_nodes w
JOIN incql_internal.observation_nodes o
  ON (o.assertion_id, o.scope) = (w.assertion_id, w.scope) AND o.id = ANY (w.waived_observations)
WHERE w.assurance = 'waived'
UNION ALL
SELECT o.node, 'affects', 'observed', earlier.node, false
FROM incql_internal.observation_nodes o
JOIN incql_internal.observation_nodes earlier ON earlier.id = o.supersedes
WHERE o.supersedes IS NOT NULL
UNION ALL
SELECT o.node, 'depends_on', 'observed', q.node, false
FROM incql_internal.observation_nodes o
JOIN incql_internal.quality_observation_nodes q ON q.id = o.quality_observation_id
WHERE o.quality_observation_id IS NOT NULL
UNION ALL
SELECT o.node, 'depends_on', 'observed', x.node, false
FROM incql_internal.observation_nodes o JOIN incql_internal.execution_nodes x ON x.id = o.execution_id
WHERE o.execution_id IS NOT NULL
UNION ALL
SELECT x.node, 'affects', 'observed', r.node, false
FROM incql_internal.execution_nodes x JOIN incql_internal.run_nodes r ON r.id = x.run_id
UNION ALL
SELECT o.node, 'observes', 'observed', q.node, false
FROM incql_internal.quality_observation_nodes o
JOIN incql_internal.quality_assertion_nodes q ON q.id = o.quality_assertion_id
UNION ALL
SELECT x.node, 'produces', 'observed', o.node, true
FROM incql_internal.quality_observation_nodes o
JOIN incql_internal.execution_nodes x ON x.id = o.execution_id
UNION ALL
SELECT a.node, 'asserts', 'declared', c.node, false
FROM incql_internal.constraint_nodes c JOIN incql_internal.assertion_nodes a ON a.id = c.assertion_id
UNION ALL
SELECT p.node, 'depends_on', 'declared', a.node, false
FROM incql_internal.plan_nodes p JOIN incql_internal.assertion_nodes a ON a.id = p.assertion_id
UNION ALL
SELECT p.node, 'depends_on', 'declared', c.node, false
FROM incql_internal.plan_nodes p JOIN incql_internal.constraint_nodes c ON c.id = ANY (p.constraint_ids)
UNION ALL
SELECT p.node, 'produces', 'observed', r.node, false
FROM incql_internal.plan_nodes p JOIN incql_internal.run_nodes r ON r.id = p.run_id
UNION ALL
SELECT p.node, 'asserts', 'declared', s.node, false
FROM incql_internal.proof_nodes p JOIN incql_internal.statement_nodes s ON s.id = p.statement_id
UNION ALL
-- Only a check that held makes a proof prove anything, so the edge shows that check's observation.
SELECT o.node, 'proves', 'proven', s.node, false
FROM incql.proof_checks c JOIN incql_internal.observation_nodes o ON o.id = c.observation_id
JOIN incql.proof_artifacts p ON p.id = c.artifact_id
JOIN incql_internal.statement_nodes s ON s.id = p.statement_id
WHERE c.status = 'proven' AND o.assurance = 'proven'
UNION ALL
SELECT o.node, 'depends_on', incql_internal.assurance_layer(o.assurance), p.node, false
FROM incql.proof_checks c JOIN incql_internal.observation_nodes o ON o.id = c.observation_id
JOIN incql_internal.proof_nodes p ON p.id = c.artifact_id
UNION ALL
SELECT o.node, 'imports_from', 'imported', a.node, false
FROM incql_internal.attestation_nodes a
JOIN incql_internal.observation_nodes o ON o.id = a.observation_id;
GRANT SELECT ON incql_internal.record_links TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.compared_columns TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.current_assertions TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.with_state TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.assertion_states TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.subject_links TO incql_reader;
COMMENT ON TYPE incql.graph_edge IS 'An edge of the evidence graph, with the evidence for it.';
CREATE OR REPLACE PROCEDURE incql_internal.extend_edge_type(name text, before text, after text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE (SELECT format('CREATE TYPE %s AS (%s, %s, %s)', name, before,
                           string_agg(format('%I %s', attname, atttypid::regtype)
                                      || CASE WHEN attcollation = '"C"'::regcollation
                                              THEN ' COLLATE "C"' ELSE '' END, ', ' ORDER BY attnum),
                           after)
             FROM pg_attribute WHERE attrelid = 'incql.graph_edge'::regclass);
END
$$;
COMMENT ON TYPE incql.graph_node IS 'A node of the evidence graph, with the evidence for it.';
CREATE OR REPLACE FUNCTION incql_internal.subject_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT source.owner_id, target.owner_id, l.is_summary,
           incql_internal.edge_id(source.id, target.id, l.edge_kind, l.layer, (l.node).name,
                                  CASE WHEN l.edge_kind = 'observes' THEN (l.node).assurance::text END),
           l.edge_kind, l.layer, source.id, source.kind, NULL::text COLLATE "C", source.name COLLATE "C",
           target.id, target.kind, target.namespace COLLATE "C", target.name COLLATE "C",
           incql_internal.edge_direction(l.edge_kind), (l.node).basis,
           (l.node).source_artifact COLLATE "C",
           CASE WHEN l.assurance_summary IS NULL THEN coalesce((l.node).assurance, 'unknown')
                ELSE (l.node).assurance END,
           l.assurance_summary, (l.node).outcome, incql_internal.node_status(s, l.node), (l.node).scope,
           coalesce((l.node).coverage, 'exact'), (l.node).profile, (l.node).source_snapshot,
           (l.node).target_snapshot, (l.node).watermark, (l.node).event_time, (l.node).recorded_at,
           (l.node).evidence, 'public', (l.node).diagnostics, l.anchors,
           CASE WHEN l.source_name IS NULL THEN (l.node).record END, NULL::bigint
    FROM incql_internal.subject_links(s) l,
         LATERAL (SELECT CASE WHEN l.source_name IS NOT NULL
                         THEN incql_internal.node('relation', l.source_name, NULL, l.source_field)
                         END) named (n),
         LATERAL (SELECT coalesce((n).id, incql_internal.record_node_id((l.node).kind, (l.node).record)),
                         coalesce((n).owner_id,
                                  incql_internal.record_node_id((l.node).kind, (l.node).record)),
                         coalesce((n).kind, (l.node).kind), coalesce((n).name, (l.node).name)
                 ) source (id, owner_id, kind, name),
         incql_internal.node('relation', l.name,
                             CASE WHEN l.anchors = '{}' THEN (SELECT a.definition ->> 'namespace' FROM incql.assertions a
                                                              WHERE a.id = (l.node).record) END, l.field) target
    WHERE incql_internal.selects_node(s, l.node);
END;
CREATE OR REPLACE FUNCTION incql_internal.record_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT source_id, target_id, false,
           incql_internal.edge_id(source_id, target_id, l.edge_kind, l.layer, (n).basis), l.edge_kind,
           l.layer, source_id, (l.source).kind, NULL::text COLLATE "C", (l.source).name COLLATE "C",
           target_id, (l.target).kind, NULL::text COLLATE "C", (l.target).name COLLATE "C",
           incql_internal.edge_direction(l.edge_kind), (n).basis, (n).source_artifact COLLATE "C",
           coalesce((n).assurance, 'unknown'), NULL::text, (n).outcome, incql_internal.node_status(s, n),
           (n).scope, coalesce((n).coverage, 'exact'), (n).profile, (n).source_snapshot,
           (n).target_snapshot, (n).watermark, (n).event_time, (n).recorded_at, (n).evidence, 'public',
           (n).diagnostics, NULL::bigint[], (l.source).record, (l.target).record
    FROM incql_internal.record_links l,
         LATERAL (SELECT CASE WHEN l.shows_target THEN l.target ELSE l.source END,
                         incql_internal.record_node_id((l.source).kind, (l.source).record),
                         incql_internal.record_node_id((l.target).kind, (l.target).record)
                 ) shown (n, source_id, target_id)
    WHERE incql_internal.selects_node(s, l.source) AND incql_internal.selects_node(s, l.target);
END;
CREATE OR REPLACE VIEW incql_internal.edge_statements WITH (security_barrier) AS
SELECT e.*, ending.recorded_at AS ended_at
FROM incql_internal.edge_records e
LEFT JOIN incql_internal.artifact_endings ending ON ending.artifact_id = e.artifact_id
WHERE (SELECT incql_internal.sees_restricted())
   OR NOT e.is_restricted AND e.artifact_id NOT IN (TABLE incql_internal.revealing_artifacts)
      AND e.source_id NOT IN (TABLE incql_internal.restricted_nodes)
      AND e.target_id NOT IN (TABLE incql_internal.restricted_nodes)
      AND e.source_owner_id NOT IN (TABLE incql_internal.restricted_nodes)
      AND e.target_owner_id NOT IN (TABLE incql_internal.restricted_nodes);
CREATE OR REPLACE VIEW incql_internal.node_statements WITH (security_barrier) AS
SELECT n.*, ending.recorded_at AS ended_at
FROM incql_internal.node_records n
LEFT JOIN incql_internal.artifact_endings ending ON ending.artifact_id = n.artifact_id
WHERE (SELECT incql_internal.sees_restricted())
   OR NOT n.is_restricted AND n.artifact_id NOT IN (TABLE incql_internal.revealing_artifacts)
      AND n.node_id NOT IN (TABLE incql_internal.restricted_nodes)
      AND n.owner_id NOT IN (TABLE incql_internal.restricted_nodes);
CREATE OR REPLACE FUNCTION incql_internal.stated_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT DISTINCT ON (edge_id, edge_kind, layer, source_id, target_id, source_name, target_name)
           source_owner_id, target_owner_id, is_summary, edge_id, edge_kind, layer, source_id,
           source_kind, source_namespace, source_name, target_id, target_kind, target_namespace,
           target_name, direction, basis, source_artifact, assurance, NULL::text, outcome, status,
           scope, coverage, NULL::text, NULL::text, NULL::text, NULL::timestamptz, event_time,
           recorded_at, evidence, CASE WHEN is_restricted THEN 'restricted' ELSE 'public' END,
           diagnostics::jsonb, NULL::bigint[], NULL::bigint, NULL::bigint
    FROM incql_internal.edge_statements e
    WHERE incql_internal.selects(s, family, recorded_at, event_time)
      AND NOT incql_internal.has_ended(s, ended_at)
    ORDER BY edge_id, edge_kind, layer, source_id, target_id, source_name, target_name,
             event_time DESC NULLS LAST, is_restricted, source_artifact;
END;
CREATE OR REPLACE FUNCTION incql_internal.listed_subject_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM incql_internal.subject_edges(s);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.listed_record_edges(s incql_internal.selection, wanted_kind text)
RETURNS SETOF incql_internal.hop
LANGUAGE plpgsql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan SET enable_nestloop = off AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM incql_internal.record_edges(s) WHERE edge_kind = wanted_kind;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.all_edges(s incql_internal.selection)
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.stated_edges(s)
    UNION ALL SELECT * FROM incql_internal.listed_subject_edges(s)
    UNION ALL
    SELECT source_owner_id, target_owner_id, is_summary, edge_id, kind, layer, source_id, source_kind,
           source_namespace, source_name, target_id, target_kind, target_namespace, target_name,
           direction, basis, source_artifact, assurance, assurance_summary, outcome, status, scope,
           coverage, profile, source_snapshot, target_snapshot, watermark, event_time, recorded_at,
           evidence, visibility, diagnostics, anchors, source_record, target_record
    FROM unnest(incql_internal.edge_kinds()) kind, incql_internal.listed_record_edges(s, kind);
END;
CREATE OR REPLACE FUNCTION incql_internal.node_and_relation(name text, field text)
RETURNS SETOF incql_internal.node LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT incql_internal.node('relation', coalesce(n.relation, n.name), NULL, part)
    FROM incql_internal.node('relation', name, NULL, nullif(field, '')) n,
         LATERAL (SELECT n.field UNION SELECT NULL) parts (part);
END;
CREATE OR REPLACE FUNCTION incql_internal.subject_nodes(s incql_internal.selection)
RETURNS TABLE (anchors bigint[], node incql_internal.node, stated_by incql_internal.record_node)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT l.anchors, n, l.node
    FROM incql_internal.subject_links(s) l, incql_internal.node_and_relation(l.name, coalesce(l.field, '')) n
    WHERE l.edge_kind IN ('asserts', 'reads', 'writes', 'measures', 'constrains') AND l.anchors <> '{}'
      AND incql_internal.selects_node(s, l.node);
END;
CREATE OR REPLACE FUNCTION incql_internal.listed_subject_nodes(s incql_internal.selection)
RETURNS TABLE (node incql_internal.node, stated_by incql_internal.record_node)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT n.node, n.stated_by FROM incql_internal.subject_nodes(s) n;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.listed_record_nodes(s incql_internal.selection, wanted_kind text)
RETURNS SETOF incql.graph_node
LANGUAGE plpgsql STABLE ROWS 100 SET search_path = pg_catalog, pg_temp SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT id, (node).kind, NULL::text, (node).name, NULL::text, NULL::text, (node).basis,
           (node).source_artifact,
           coalesce((node).assurance, state.assurance), state.assurance_summary,
           coalesce((node).outcome, state.outcome),
           coalesce(state.lifecycle::text, incql_internal.node_status(s, node)),
           (node).scope, coalesce((node).profile, state.profile),
           coalesce((node).source_snapshot, state.context ->> 'source_snapshot'),
           coalesce((node).target_snapshot, state.context ->> 'target_snapshot'),
           coalesce((node).watermark, (state.context ->> 'watermark')::timestamptz),
           (node).event_time, (node).recorded_at, 'public',
           CASE WHEN state.scope IS NOT NULL THEN jsonb_build_object('rule_version', state.rule_version) END,
           coalesce(state.diagnostics, (node).diagnostics)
    FROM incql_internal.record_nodes, incql_internal.record_node_id((node).kind, (node).record) id,
         incql_internal.with_relation_change(incql_internal.root_state(
             CASE WHEN (node).kind = 'verification_assertion'
                       AND NOT incql_internal.has_ended(s, (node).ended_at)
                       AND incql_internal.observed_during(s, (node).record) THEN (node).scope END,
             incql_internal.state_time(s),
             CASE WHEN (node).kind = 'verification_assertion'
                  THEN incql_internal.state_context(s, (node).record) END), s) state
    WHERE (node).kind = wanted_kind AND incql_internal.selects_node(s, node);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.all_nodes(s incql_internal.selection)
RETURNS TABLE (owner_id bigint, node incql.graph_node) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT owner_id, ROW(node_id, node_kind, namespace, name, relation, field, basis, source_artifact,
                         assurance, NULL, NULL, status, NULL, NULL, NULL, NULL, NULL, event_time,
                         recorded_at, CASE WHEN is_restricted THEN 'restricted' ELSE 'public' END,
                         attributes, diagnostics)::incql.graph_node
    FROM (SELECT DISTINCT ON (node_id, node_kind, name) *
          FROM (SELECT node_id, owner_id, node_kind, namespace, name, relation, field, basis,
                       source_artifact, assurance, status, event_time, recorded_at, is_restricted,
                       is_described, attributes, diagnostics::jsonb
                FROM incql_internal.node_statements
                WHERE incql_internal.selects(s, family, recorded_at, event_time)
                  AND NOT incql_internal.has_ended(s, ended_at)
                UNION ALL
                SELECT (node).id, (node).owner_id, (node).kind, NULL, (node).name, (node).relation,
                       (node).field, (stated_by).basis, (stated_by).source_artifact, NULL, NULL,
                       (stated_by).event_time, (stated_by).recorded_at, false, false, NULL, '[]'
                FROM incql_internal.listed_subject_nodes(s)) statements
          ORDER BY node_id, node_kind, name, is_described DESC, event_time DESC NULLS LAST,
                   is_restricted, source_artifact) named
    UNION ALL
    SELECT node_id, ROW(node_id, kind, namespace, name, relation, field, basis, source_artifact,
                        assurance, assurance_summary, outcome, status, scope, profile, source_snapshot,
                        target_snapshot, watermark, event_time, recorded_at, visibility, attributes,
                        diagnostics)::incql.graph_node
    FROM unnest(incql_internal.node_kinds()) kind, incql_internal.listed_record_nodes(s, kind);
END;
GRANT SELECT ON incql_internal.edge_statements TO incql_reader;
GRANT SELECT ON incql_internal.node_statements TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.subject_edges TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.record_edges TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.stated_edges TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.all_edges TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.subject_nodes TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.listed_subject_edges TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.listed_record_edges TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.listed_subject_nodes TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.listed_record_nodes TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.all_nodes TO incql_reader;
DO $replay$
DECLARE
    listing record;
BEGIN
    FOR listing IN SELECT * FROM (VALUES
        ('edge', $$
            SELECT edge_id, edge_kind, layer, source_id, source_kind, source_namespace, source_name,
                   target_id, target_kind, target_namespace, target_name, direction, basis,
                   source_artifact, assurance, assurance_summary, outcome, status, scope, coverage,
                   profile, source_snapshot, target_snapshot, watermark, event_time, recorded_at,
                   evidence, CASE WHEN restricted THEN 'restricted' ELSE visibility END AS visibility,
                   diagnostics
            FROM incql_internal.all_edges(%s),
                 LATERAL (SELECT source_id IN (TABLE incql_internal.restricted_nodes)
                              OR target_id IN (TABLE incql_internal.restricted_nodes)
                              OR source_owner_id IN (TABLE incql_internal.restricted_nodes)
                              OR target_owner_id IN (TABLE incql_internal.restricted_nodes)
                         ) r (restricted)$$),
        ('node', $$
            SELECT node_id, node_kind, namespace, name, relation, field, basis, source_artifact,
                   assurance, assurance_summary, outcome, status, scope, profile, source_snapshot,
                   target_snapshot, watermark, event_time, recorded_at,
                   CASE WHEN restricted THEN 'restricted' ELSE visibility END AS visibility,
                   attributes, diagnostics
            FROM (SELECT owner_id, (node).* FROM incql_internal.all_nodes(%s)) n,
                 LATERAL (SELECT n.node_id IN (TABLE incql_internal.restricted_nodes)
                              OR n.owner_id IN (TABLE incql_internal.restricted_nodes)
                         ) r (restricted)$$)
    ) AS listings (element, query)
    LOOP
        listing.query := listing.query
                         || ' WHERE (SELECT incql_internal.sees_restricted()) OR NOT restricted';
        EXECUTE format('CREATE OR REPLACE VIEW incql.graph_%ss WITH (security_barrier) AS %s',
                       listing.element, format(listing.query, 'NULL'));
        EXECUTE format('CREATE OR REPLACE FUNCTION incql_internal.visible_%1$ss(s incql_internal.selection)
                        RETURNS SETOF incql.graph_%1$s LANGUAGE sql STABLE BEGIN ATOMIC %2$s; END',
                       listing.element, format(listing.query, 's'));
    END LOOP;
END
$replay$;
COMMENT ON VIEW incql.graph_edges IS 'Every edge of the evidence graph that the reader may see, now.';
COMMENT ON VIEW incql.graph_nodes IS 'Every node of the evidence graph that the reader may see, now.';
CREATE OR REPLACE VIEW incql.graph_artifacts WITH (security_barrier) AS
SELECT a.id, a.name, a.revision, a.family, a.format, a.fingerprint,
       coalesce(e.status, 'live') AS status, a.effective_at, a.coverage, a.details, a.diagnostics,
       CASE WHEN a.is_restricted THEN 'restricted' ELSE 'public' END AS visibility, a.restricted_id,
       a.recorded_at, a.recorded_by, e.recorded_at AS ended_at, e.recorded_by AS ended_by, e.reason
FROM incql_internal.artifact_records a
LEFT JOIN incql_internal.artifact_endings e ON e.artifact_id = a.id
WHERE (SELECT incql_internal.sees_restricted())
   OR NOT a.is_restricted AND a.id NOT IN (TABLE incql_internal.revealing_artifacts);
COMMENT ON VIEW incql.graph_artifacts IS
    'Every revision of every captured view, declaration and imported document.';
CREATE OR REPLACE FUNCTION incql_internal.fingerprint_of(content jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN 'sha256:' || encode(sha256(convert_to(content::text, 'UTF8')), 'hex');
CREATE OR REPLACE FUNCTION incql_internal.is_restricted(visibility text) RETURNS boolean
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.require_choice(visibility, 'visibility', 'public', 'restricted');
    SELECT visibility = 'restricted';
END;
CREATE OR REPLACE FUNCTION incql_internal.require_own_artifact(name text, fingerprint text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    IF NOT incql_internal.caller_has_role('incql_approver') AND EXISTS (
        SELECT FROM incql_internal.live_artifacts a
        WHERE a.name = name AND a.fingerprint IS DISTINCT FROM fingerprint
          AND NOT incql_internal.caller_has_role(a.recorded_by))
    THEN
        RAISE EXCEPTION 'permission denied to replace or retract what another role recorded' USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Only the role that recorded an artifact, or an approver, may end it.',
            HINT = 'Ask a member of incql_approver.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.record_declaration(
    name text, format text, content jsonb, visibility text, nodes incql_internal.node_draft[],
    edges incql_internal.edge_draft[])
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fingerprint CONSTANT text := incql_internal.fingerprint_of(jsonb_build_array(content, visibility));
BEGIN
    PERFORM incql_internal.require_own_artifact(name, fingerprint);
    RETURN (SELECT artifact_id FROM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(name, 'declarations', format, fingerprint,
                                            is_restricted => incql_internal.is_restricted(visibility))],
        nodes, edges));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.named_node(kind text, name text, namespace text, argument_name text)
RETURNS incql_internal.node LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The other kinds stand for evidence, which cannot be declared into being.
    kinds CONSTANT text[] := '{relation, field, semantic_target, expression, result, plan,
                               contract_artifact, contract_clause, data_product, product_port,
                               external_artifact}'::text[];
    parts CONSTANT text[] := regexp_match(name, '^(.+)\.([^.]+)$');
    node incql_internal.node;
BEGIN
    PERFORM incql_internal.require_name(name, argument_name);
    PERFORM incql_internal.require_choice(coalesce(kind, 'relation'), argument_name || '''s kind',
                                          VARIADIC kinds);
    IF kind = 'field' AND namespace IS NOT NULL AND parts IS NOT NULL THEN
        RETURN incql_internal.node(kind, parts[1], namespace, parts[2]);
    END IF;
    node := incql_internal.node(coalesce(kind, 'relation'), name, namespace);
    IF node.kind <> kind THEN
        RAISE EXCEPTION '"%" is not the name of a %', node.name, kind USING
            ERRCODE = 'invalid_name',
            DETAIL = format('It reads as the name of a %s.', node.kind),
            HINT = 'Write schema.relation, or schema.relation.column.';
    END IF;
    IF namespace IS NULL AND node.kind = 'relation' THEN
        PERFORM incql_internal.warn_if_unqualified(ARRAY[node.name]);
    END IF;
    RETURN node;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_term(name text, fields text[], description text, visibility text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    term CONSTANT incql_internal.node := incql_internal.named_node('semantic_target', name, NULL, 'name');
    artifact CONSTANT text := 'term:' || term.name;
BEGIN
    fields := incql_internal.name_set(fields, 'fields');
    PERFORM incql_internal.warn_if_unqualified(fields);
    RETURN incql_internal.record_declaration(
        artifact, 'term', jsonb_build_array(fields, description), visibility,
        ARRAY[incql_internal.draft_node(
            artifact, term, 'declaration', 'attested',
            attributes => jsonb_strip_nulls(jsonb_build_object('description', description)))],
        ARRAY(SELECT incql_internal.draft_edge(artifact, incql_internal.node('relation', field),
                                               'derives_from', term, 'declared', 'declaration')
              FROM unnest(fields) field));
END
$$;
CREATE OR REPLACE FUNCTION incql.declare_term(
    name text, fields text[] DEFAULT NULL, description text DEFAULT NULL,
    visibility text DEFAULT 'public')
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_term IS
    'Declares a business term, and the fields or relations that it comes from. Gives an artifact id.';
CREATE OR REPLACE FUNCTION incql_internal.declare_relationship(
    source text, edge_kind text, target text, source_kind text, target_kind text,
    source_namespace text, target_namespace text, evidence text[], visibility text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tail CONSTANT incql_internal.node :=
        incql_internal.named_node(source_kind, source, source_namespace, 'source');
    head CONSTANT incql_internal.node :=
        incql_internal.named_node(target_kind, target, target_namespace, 'target');
    artifact text;
BEGIN
    PERFORM incql_internal.require_choice(edge_kind, 'edge_kind', VARIADIC ARRAY(
        SELECT k FROM unnest(incql_internal.edge_kinds()) k
        WHERE k NOT IN ('observes', 'verifies', 'proves', 'waives')));
    -- A reference is often a URL, and loses its password as a node's name does.
    evidence := ARRAY(SELECT (incql_internal.node('external_artifact', reference)).name
                      FROM unnest(incql_internal.name_list(evidence, 'evidence')) reference);
    artifact := 'relationship:'
                || incql_internal.edge_id(tail.id, head.id, edge_kind, 'declared', 'declaration');
    RETURN incql_internal.record_declaration(
        artifact, 'relationship', to_jsonb(evidence), visibility, NULL,
        ARRAY[incql_internal.draft_edge(artifact, tail, edge_kind, head, 'declared', 'declaration',
                                        evidence => evidence)]);
END
$$;
CREATE OR REPLACE FUNCTION incql.declare_relationship(
    source text, edge_kind text, target text, source_kind text DEFAULT NULL,
    target_kind text DEFAULT NULL, source_namespace text DEFAULT NULL,
    target_namespace text DEFAULT NULL, evidence text[] DEFAULT NULL, visibility text DEFAULT 'public')
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_relationship IS
    'Declares one edge, which is attested and lies in the declared layer. Gives an artifact id.';
CREATE OR REPLACE FUNCTION incql_internal.declare_binding(
    namespace text, name text, relation text, prefix text, visibility text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    binding incql_internal.node;
    draft incql_internal.binding_records;
    artifact_id bigint;
    is_new boolean;
BEGIN
    PERFORM incql_internal.require_name(namespace, 'namespace');
    IF (name IS NULL) <> (relation IS NULL) OR name IS NOT NULL AND prefix IS NOT NULL THEN
        RAISE EXCEPTION 'a binding takes a name with a relation, or else a prefix' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It binds either one outside name, or every name that starts with the prefix.',
            HINT = 'Give only the namespace to bind its names of the form database.schema.table.';
    END IF;
    IF relation IS NOT NULL THEN
        relation := (incql_internal.named_node('relation', relation, NULL, 'relation')).name;
    END IF;
    namespace := (incql_internal.node('source_binding', '', namespace)).namespace;
    prefix := (incql_internal.node('relation', coalesce(name, prefix, current_database() || '.'),
                                   namespace)).name;
    binding := incql_internal.node(
        'source_binding', format('binding:%s %s', namespace, prefix || CASE WHEN name IS NULL THEN '*'
                                                                            ELSE '' END));

    LOCK TABLE incql_internal.binding_records IN EXCLUSIVE MODE;
    SELECT namespace, prefix, relation INTO draft.namespace, draft.prefix, draft.relation;
    PERFORM incql_internal.require_may_rebind(draft), incql_internal.warn_if_no_such_dataset(draft);
    artifact_id := incql_internal.record_declaration(
        binding.name, 'binding', jsonb_build_array(relation), visibility,
        ARRAY[incql_internal.draft_node(
            binding.name, binding, 'declaration', 'attested',
            attributes => jsonb_build_object('namespace', namespace, 'prefix', prefix))], NULL);
    INSERT INTO incql_internal.binding_records (artifact_id, namespace, prefix, relation)
    SELECT artifact_id, namespace, prefix, relation
    WHERE NOT EXISTS (SELECT FROM incql_internal.binding_records b WHERE b.artifact_id = artifact_id);
    is_new := FOUND;
    PERFORM incql_internal.apply_bindings(0, incql_internal.shared_stamp());
    PERFORM incql_internal.rebind_outside_tests(), incql_internal.rebind_dbt_models() WHERE is_new;
    PERFORM incql_internal.attest_contracts();
    RETURN artifact_id;
END
$$;
CREATE OR REPLACE FUNCTION incql.declare_binding(
    namespace text, name text DEFAULT NULL, relation text DEFAULT NULL, prefix text DEFAULT NULL,
    visibility text DEFAULT 'public')
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_binding IS
    'Declares that an outside name, or a whole namespace, means local relations. Gives an artifact id.';
CREATE OR REPLACE FUNCTION incql_internal.restrict_node(name text, node_kind text, namespace text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    node CONSTANT incql_internal.node := incql_internal.named_node(node_kind, name, namespace, 'name');
    artifact CONSTANT text := 'restriction:' || node.id;
BEGIN
    RETURN incql_internal.record_declaration(
        artifact, 'restriction', '{}', 'restricted',
        ARRAY[incql_internal.draft_node(artifact, node, 'declaration', restricts => true)], NULL);
END
$$;
CREATE OR REPLACE FUNCTION incql.restrict_node(name text, node_kind text DEFAULT NULL, namespace text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.restrict_node IS
    'Hides a node, its fields and their edges from all but auditors. Gives an artifact id.';
CREATE OR REPLACE FUNCTION incql_internal.retract(artifact bigint, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    live incql_internal.live_artifacts;
BEGIN
    PERFORM incql_internal.require(artifact, 'artifact');
    IF (reason ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'a retraction needs a reason' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'The reason is NULL or blank.',
            HINT = 'Say what was wrong with the artifact.';
    END IF;
    SELECT * INTO live FROM incql_internal.live_artifacts a WHERE a.id = artifact;
    IF FOUND THEN
        PERFORM incql_internal.require_own_artifact(live.name);
        INSERT INTO incql_internal.artifact_endings (artifact_id, status, reason)
        VALUES (artifact, 'retracted', reason) ON CONFLICT DO NOTHING;
        PERFORM incql_internal.attest_contracts() WHERE live.family = 'contracts' OR live.format = 'binding';
        PERFORM incql_internal.rebind_outside_tests(), incql_internal.rebind_dbt_models()
        WHERE live.format IN ('binding', 'dbt_manifest');
    ELSIF NOT EXISTS (SELECT FROM incql_internal.artifact_endings e
                      WHERE e.artifact_id = artifact AND e.status = 'retracted') THEN
        RAISE EXCEPTION 'there is no live artifact %', artifact USING
            ERRCODE = 'undefined_object',
            DETAIL = 'It was never recorded, or a later revision has replaced it.',
            HINT = 'Look the id up in incql.graph_artifacts.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.retract(artifact bigint, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.retract IS
    'Takes an artifact out of the graph from now on. Questions about the past still see it.';
COMMENT ON TABLE incql.evidence_graphs IS
    'Manifests of graph projections, to which questions can be pinned. recorded_at is the build time.';
COMMENT ON COLUMN incql.evidence_graphs.status IS
    'complete, or incomplete when a selected artifact was mapped only in part.';
COMMENT ON COLUMN incql.evidence_graphs.artifact_ids IS
    'The selected rows of incql.graph_artifacts, without the restricted ones.';
CREATE OR REPLACE FUNCTION incql_internal.graph_profile() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'incql-graph-1';
CREATE OR REPLACE FUNCTION incql_internal.choose_evidence(
    graph bigint, as_of timestamptz, during tstzrange DEFAULT NULL)
RETURNS incql_internal.selection LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen incql_internal.selection := ROW(as_of, during, NULL, NULL, NULL);
BEGIN
    IF graph IS NULL THEN
        RETURN chosen;
    END IF;
    IF as_of IS NOT NULL OR during IS NOT NULL THEN
        RAISE EXCEPTION 'a question pinned to a graph cannot choose its own time' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'The graph''s manifest fixes as_of and during.',
            HINT = 'Leave them out, or record another with incql.evidence_graph().';
    END IF;
    PERFORM incql_internal.require_record('incql.evidence_graphs', graph);
    SELECT g.as_of, g.during, g.snapshot, g.watermark, g.include INTO chosen
    FROM incql.evidence_graphs g WHERE g.id = graph;
    RETURN chosen;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.selected_artifacts(s incql_internal.selection)
RETURNS SETOF incql_internal.artifact_records LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.* FROM incql_internal.artifact_records a
    LEFT JOIN incql_internal.artifact_endings e ON e.artifact_id = a.id
    WHERE incql_internal.selects(s, a.family, a.recorded_at, NULL)
      AND NOT incql_internal.has_ended(s, e.recorded_at) AND NOT a.is_restricted;
END;
CREATE OR REPLACE FUNCTION incql_internal.evidence_graph(
    include text[], during tstzrange, as_of timestamptz, snapshot text, watermark timestamptz)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s incql_internal.selection;
    coverage jsonb;
    diagnostics jsonb;
    graph_id bigint;
BEGIN
    include := incql_internal.name_set(
        coalesce(include, incql_internal.evidence_families()) || '{declarations}', 'include');
    PERFORM incql_internal.require_choice(family, 'element of include',
                                          VARIADIC incql_internal.evidence_families())
    FROM unnest(include) family;
    IF as_of > clock_timestamp() THEN
        RAISE EXCEPTION 'a graph cannot be pinned to the future' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Its answers would change as evidence arrives.',
            HINT = 'Give an as_of in the past, or none.';
    END IF;
    s := ROW(coalesce(as_of, clock_timestamp()), during, snapshot, watermark, include);

    WITH artifacts AS (
        SELECT a.family, count(*) AS total, count(*) FILTER (WHERE a.coverage <> 'complete') AS partial
        FROM incql_internal.selected_artifacts(s) a GROUP BY 1
    ), records AS (
        SELECT (node).family, count(*) AS total FROM incql_internal.record_nodes
        WHERE incql_internal.selects_node(s, node) GROUP BY 1
    )
    SELECT jsonb_object_agg(family, jsonb_build_object(
               'artifacts', coalesce(a.total, 0), 'partly_mapped', coalesce(a.partial, 0),
               'records', coalesce(r.total, 0))),
           coalesce(jsonb_agg(CASE
               WHEN a.partial > 0 THEN incql_internal.diagnostic(
                   'mapping_incomplete', format('%s of the %s artifacts of %s were mapped only in part.',
                                                a.partial, a.total, family),
                   'See incql.graph_artifacts.')
               ELSE incql_internal.diagnostic(
                   'no_evidence', format('No evidence of the family %s was selected.', family)) END -> 0
               ORDER BY family) FILTER (WHERE a.partial > 0 OR a.total IS NULL AND r.total IS NULL), '[]')
    INTO coverage, diagnostics
    FROM unnest(include) family LEFT JOIN artifacts a USING (family) LEFT JOIN records r USING (family);

    INSERT INTO incql.evidence_graphs AS g
        (profile, schema_version, include, as_of, during, snapshot, watermark, status, artifact_ids,
         coverage, diagnostics)
    VALUES (incql_internal.graph_profile(), 2, include, s.as_of, during, snapshot, watermark,
            CASE WHEN diagnostics @> '[{"code": "mapping_incomplete"}]' THEN 'incomplete'
                 ELSE 'complete' END,
            ARRAY(SELECT a.id FROM incql_internal.selected_artifacts(s) a ORDER BY 1), coverage,
            diagnostics)
    RETURNING g.id INTO graph_id;
    RETURN graph_id;
END
$$;
CREATE OR REPLACE FUNCTION incql.evidence_graph(
    include text[] DEFAULT NULL, during tstzrange DEFAULT NULL, as_of timestamptz DEFAULT NULL,
    snapshot text DEFAULT NULL, watermark timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.evidence_graph IS
    'Records the manifest of a graph projection, and gives the id to pin questions to.';
CREATE OR REPLACE FUNCTION incql_internal.graph_edges_at(graph bigint, as_of timestamptz)
RETURNS SETOF incql.graph_edge
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    s CONSTANT incql_internal.selection := incql_internal.choose_evidence(graph, as_of);
BEGIN
    RETURN QUERY SELECT * FROM incql_internal.visible_edges(s);
END
$$;
CREATE OR REPLACE FUNCTION incql.graph_edges_at(graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.graph_edge LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.graph_edges_at IS 'incql.graph_edges of a recorded graph, or of a past time.';
CREATE OR REPLACE FUNCTION incql_internal.graph_nodes_at(graph bigint, as_of timestamptz)
RETURNS SETOF incql.graph_node
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    s CONSTANT incql_internal.selection := incql_internal.choose_evidence(graph, as_of);
BEGIN
    RETURN QUERY SELECT * FROM incql_internal.visible_nodes(s);
END
$$;
CREATE OR REPLACE FUNCTION incql.graph_nodes_at(graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.graph_node LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.graph_nodes_at IS 'incql.graph_nodes of a recorded graph, or of a past time.';
COMMENT ON TYPE incql.graph_answer IS
    'A hop of an answer, or a row that says why the answer is empty, ambiguous, cut short or incomplete.';
CREATE OR REPLACE FUNCTION incql_internal.graph_rule() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN incql_internal.graph_profile() || '/rule-1';
CREATE OR REPLACE FUNCTION incql_internal.require_words(words text[], argument_name text, choices text[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF words = '{}' THEN
        RAISE EXCEPTION 'the list for % is empty', argument_name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Nothing could match it.',
            HINT = 'Pass NULL to admit everything.';
    END IF;
    IF NOT words <@ choices THEN
        PERFORM incql_internal.require_choice(word, argument_name, VARIADIC choices)
        FROM unnest(words) word;
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.check_question(
    direction text, node_kinds text[], edge_kinds text[], layers text[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require_choice(direction, 'direction', 'downstream', 'upstream', 'both'),
            incql_internal.require_words(node_kinds, 'node_kind', incql_internal.node_kinds()),
            incql_internal.require_words(edge_kinds, 'edge_kinds', incql_internal.edge_kinds()),
            incql_internal.require_words(layers, 'layers', incql_internal.layers());
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.selected_statements(s incql_internal.selection)
RETURNS TABLE (id bigint, kind text, namespace text, name text, owner_id bigint, record_id bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT node_id, node_kind, namespace, name, owner_id, id FROM incql_internal.node_records n
    WHERE incql_internal.selects(s, family, recorded_at, event_time)
      AND NOT incql_internal.has_ended(s, (SELECT e.recorded_at FROM incql_internal.artifact_endings e
                                           WHERE e.artifact_id = n.artifact_id))
      AND ((SELECT incql_internal.sees_restricted())
           OR NOT is_restricted AND artifact_id NOT IN (TABLE incql_internal.revealing_artifacts));
END;
CREATE OR REPLACE FUNCTION incql_internal.matches_at_step(s incql_internal.selection, wanted text, step integer)
RETURNS SETOF incql_internal.match LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named_id CONSTANT bigint := (SELECT n::bigint FROM substring(wanted FROM '^id:(-?[0-9]{1,19})$') n
                                 WHERE abs(n::numeric) < 2::numeric ^ 63);
    local CONSTANT incql_internal.node := incql_internal.node('relation', wanted);
    record_id CONSTANT bigint := coalesce(-named_id / 100, substring(wanted FROM '[:#]([0-9]{1,16})$')::bigint);
    matches incql_internal.match[];
    owners bigint[];
BEGIN
    IF step = 1 THEN
        -- Each run of a job states a node again, so this steps from node to node, and reads the latest.
        matches := ARRAY(
            WITH RECURSIVE named (id) AS (
                SELECT min(node_id) FROM incql_internal.node_records WHERE name = wanted COLLATE "C"
                UNION ALL
                SELECT (SELECT min(node_id) FROM incql_internal.node_records
                        WHERE name = wanted COLLATE "C" AND node_id > named.id)
                FROM named WHERE id IS NOT NULL)
            SELECT ROW(n.id, n.kind, n.namespace, n.name, n.owner_id)
            FROM (SELECT id FROM named UNION VALUES (local.id), (named_id)) candidate,
                 LATERAL (SELECT * FROM incql_internal.selected_statements(s) n WHERE n.id = candidate.id
                          ORDER BY n.record_id DESC LIMIT 1) n);
        RETURN QUERY SELECT * FROM unnest(matches);
        IF NOT EXISTS (SELECT FROM unnest(matches) m WHERE m.id = local.id)
           AND EXISTS (SELECT FROM incql_internal.anchors WHERE anchors && ARRAY[local.owner_id]) THEN
            RETURN QUERY SELECT (node).id, (node).kind, NULL::text, (node).name, (node).owner_id
                         FROM incql_internal.subject_nodes(s)
                         WHERE anchors && ARRAY[local.owner_id] AND (node).id = local.id LIMIT 1;
        END IF;
    ELSIF step = 2 AND wanted LIKE '%:%' THEN
        RETURN QUERY
        SELECT id, (node).kind, NULL::text, (node).name, id
        FROM (SELECT node FROM incql_internal.record_nodes WHERE (node).record = record_id
              UNION ALL SELECT node FROM incql_internal.assertion_nodes
              UNION ALL SELECT node FROM incql_internal.profile_nodes) n,
             incql_internal.record_node_id((node).kind, (node).record) id
        WHERE incql_internal.selects_node(s, node)
          AND (id = named_id OR (node).name = wanted
               OR wanted = 'assertion:' || (node).scope AND (node).kind = 'verification_assertion'
                  AND NOT incql_internal.has_ended(s, (node).ended_at));
    ELSIF step = 3 THEN
        -- A local name without its schema.
        RETURN QUERY SELECT DISTINCT n.id, n.kind, n.namespace, n.name, n.owner_id
                     FROM incql_internal.selected_statements(s) n
                     WHERE n.namespace IS NULL AND n.kind IN ('relation', 'field')
                       AND incql_internal.without_schema(n.name) = local.name COLLATE "C"
                       AND (n.kind = 'relation' OR local.name LIKE '%.%');
        owners := ARRAY(
            SELECT n.owner_id
            FROM (SELECT unnest(subjects || inputs) FROM incql.assertions
                  UNION SELECT subject FROM incql.quality_assertions) mentioned (subject),
                 incql_internal.node('relation', subject) n
            WHERE named_id IS NOT NULL
               OR starts_with(local.name, incql_internal.without_schema(coalesce(n.relation, n.name))));
        RETURN QUERY SELECT DISTINCT (node).id, (node).kind, NULL::text, (node).name, (node).owner_id
                     FROM (SELECT node FROM incql_internal.subject_nodes(s)
                           WHERE owners <> '{}' AND anchors && owners AND (stated_by).kind <> 'execution_run'
                           UNION ALL
                           SELECT n FROM incql_internal.latest_executions(s), unnest(names) subject,
                                         incql_internal.node_and_relation(subject, '') n) mentioned
                     WHERE (node).id = named_id
                        OR incql_internal.without_schema((node).name) = local.name
                           AND ((node).kind = 'relation' OR local.name LIKE '%.%');
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.find_nodes(
    s incql_internal.selection, wanted text, kinds text[], in_namespace text, max_rows bigint)
RETURNS SETOF incql_internal.match LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    FOR step IN 1..3 LOOP
        RETURN QUERY
        SELECT * FROM (SELECT DISTINCT * FROM incql_internal.matches_at_step(s, wanted, step)) m
        WHERE (m.kind = ANY (kinds)) IS NOT FALSE
          AND (coalesce(m.namespace, '') = in_namespace) IS NOT FALSE
          AND (incql_internal.sees_restricted()
               OR NOT EXISTS (SELECT FROM incql_internal.restricted_nodes r
                              WHERE r.node_id IN (m.id, m.owner_id)))
        ORDER BY m.name COLLATE "C", m.namespace COLLATE "C" NULLS FIRST, m.id LIMIT max_rows;
        EXIT WHEN FOUND;
    END LOOP;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.follows(
    from_source boolean, direction text, downstream boolean, upstream boolean)
RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN from_source = (direction = 'forward') THEN downstream ELSE upstream END;
CREATE OR REPLACE FUNCTION incql_internal.relation_hops(
    s incql_internal.selection, owners bigint[], downstream boolean, upstream boolean,
    edge_kinds text[], layers text[], max_rows bigint, executions bigint[])
RETURNS SETOF incql_internal.hop LANGUAGE sql STABLE
BEGIN ATOMIC
    (SELECT * FROM incql_internal.subject_edges(s)
     WHERE anchors && owners AND edge_kind NOT IN ('reads', 'writes')
       AND (edge_kinds IS NULL OR edge_kind = ANY (edge_kinds)
            OR edge_kind IN ('verifies', 'proves', 'waives', 'observes'))
     ORDER BY source_name, edge_id)
    UNION ALL
    (SELECT * FROM incql_internal.subject_edges(s)
     WHERE executions IS NULL
       AND anchors && owners AND edge_kind IN ('reads', 'writes') AND target_owner_id = ANY (owners)
       AND incql_internal.follows(false, direction, downstream, upstream)
       AND (edge_kind = ANY (edge_kinds)) IS NOT FALSE AND (layer = ANY (layers)) IS NOT FALSE
     ORDER BY event_time DESC, edge_id LIMIT max_rows)
    UNION ALL
    (SELECT DISTINCT ON (target_id, edge_kind, regexp_replace(source_name, '#[0-9]+$', '')) *
     FROM incql_internal.subject_edges(s)
     WHERE executions <> '{}' AND source_kind = 'execution_run' AND source_record = ANY (executions)
       AND target_owner_id = ANY (owners)
     ORDER BY target_id, edge_kind, regexp_replace(source_name, '#[0-9]+$', ''), event_time DESC,
              source_record DESC);
END;
CREATE OR REPLACE FUNCTION incql_internal.record_hops(
    s incql_internal.selection, nodes bigint[], downstream boolean, upstream boolean,
    edge_kinds text[], layers text[], max_rows bigint, is_general boolean)
RETURNS SETOF incql_internal.hop LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text;
    records bigint[];
BEGIN
    FOR kind, records IN
        SELECT (incql_internal.node_kinds())[-id % 100], array_agg(-id / 100)
        FROM unnest(nodes) id GROUP BY 1 ORDER BY 1
    LOOP
        CONTINUE WHEN NOT is_general AND kind <> 'execution_run';
        RETURN QUERY
        SELECT * FROM incql_internal.subject_edges(s)
        WHERE source_kind = kind AND source_record = ANY (records)
          AND incql_internal.follows(true, direction, downstream, upstream)
        ORDER BY edge_id;
        CONTINUE WHEN NOT is_general;
        RETURN QUERY
        SELECT * FROM (SELECT * FROM incql_internal.record_edges(s)
                       WHERE source_kind = kind AND source_record = ANY (records)
                         AND incql_internal.follows(true, direction, downstream, upstream)
                       UNION ALL
                       SELECT * FROM incql_internal.record_edges(s)
                       WHERE target_kind = kind AND target_record = ANY (records)
                         AND incql_internal.follows(false, direction, downstream, upstream)) hops
        WHERE (edge_kind = ANY (edge_kinds)) IS NOT FALSE AND (layer = ANY (layers)) IS NOT FALSE
        -- An edge between two of the nodes comes twice.
        ORDER BY edge_id LIMIT 2 * max_rows;
    END LOOP;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.result_hops(
    s incql_internal.selection, wanted_assurance incql.assurance, wanted_outcome incql.outcome)
RETURNS SETOF incql_internal.hop LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertions bigint[];
BEGIN
    IF wanted_assurance IS NULL AND wanted_outcome IS NULL THEN
        RAISE EXCEPTION 'the question needs an assurance or an outcome' USING
            ERRCODE = 'null_value_not_allowed',
            DETAIL = 'They choose the results whose dependents are listed.',
            HINT = 'Ask for assurance => ''waived'', or outcome => ''failed''.';
    END IF;
    assertions := ARRAY(
        SELECT a.id FROM incql_internal.current_assertions(s) a
        WHERE a.subjects <> '{}' AND EXISTS (
            SELECT FROM incql.project(a.name, incql_internal.state_time(s),
                                      incql_internal.state_context(s, a.id)) p
            WHERE (wanted_outcome IS NULL OR p.outcome = wanted_outcome
                   -- One check's result must not hide behind another's at the same scope.
                   OR p.outcome = 'mixed' AND EXISTS (
                       SELECT FROM incql.observations o
                       WHERE o.id = ANY (p.observation_ids)
                         AND (o.outcome = wanted_outcome
                              OR o.outcome = 'mixed' AND wanted_outcome = 'failed')))
              AND (wanted_assurance IS NULL OR p.own_assurance = wanted_assurance
                   OR p.is_leaf AND p.assurance_summary ~ ('\m' || wanted_assurance::text))));
    RETURN QUERY
    WITH hops AS (
        SELECT h AS hop, rank() OVER (PARTITION BY source_id, target_owner_id
                                      ORDER BY target_kind = 'field') AS place
        FROM incql_internal.subject_edges(s) h
        WHERE source_kind = 'verification_assertion' AND source_record = ANY (assertions)
          AND edge_kind IN ('verifies', 'proves', 'waives', 'observes')
    )
    SELECT DISTINCT ON ((hop).source_name, (hop).target_name) (hop).* FROM hops WHERE place = 1
    ORDER BY (hop).source_name, (hop).target_name,
             (hop).assurance IS DISTINCT FROM wanted_assurance, (hop).edge_id;
END
$$;
CREATE INDEX opaque_edges ON incql_internal.edge_records (source_id)
    WHERE source_kind = 'expression' AND coverage = 'unknown';
CREATE OR REPLACE FUNCTION incql_internal.standing_caveats(s incql_internal.selection, is_about_impact boolean)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_bitmapscan = off AS $$
DECLARE
    caveats jsonb := '[]'::jsonb;
BEGIN
    -- Lineage is never pruned, so such a question has an answer. It may only lack passes.
    IF (s.as_of IS NOT NULL OR s.during IS NOT NULL) AND EXISTS (
        SELECT FROM incql.removals r
        WHERE r.before > s.as_of OR tstzrange(NULL, r.before) && s.during AND r.before IS NOT NULL)
    THEN
        caveats := incql_internal.diagnostic(
            'history_pruned', 'Passes from that time have been pruned, so checks may be missing from the answer.',
            'incql.run_results still has each run''s result.');
    END IF;
    IF ('semantic_lineage' = ANY (s.include)) IS FALSE THEN
        RETURN caveats;
    END IF;
    caveats := caveats || coalesce((
        SELECT a.diagnostics FROM (SELECT * FROM incql_internal.artifact_records
                                   WHERE name = 'lost_lineage' AND (recorded_at <= s.as_of) IS NOT FALSE
                                   ORDER BY revision DESC LIMIT 1) a
        WHERE NOT incql_internal.has_ended(s, (SELECT e.recorded_at FROM incql_internal.artifact_endings e
                                               WHERE e.artifact_id = a.id))), '[]');
    IF s.as_of IS NULL AND EXISTS (SELECT FROM incql_internal.lineage_queue) THEN
        caveats := caveats || incql_internal.diagnostic(
            'lineage_pending', 'Some tracked statements are queued, and not yet in the graph.',
            'Ask again in a moment, or call incql.flush_lineage().');
    END IF;
    IF is_about_impact AND EXISTS (
        SELECT FROM incql_internal.edge_records e
        WHERE e.source_kind = 'expression' AND e.coverage = 'unknown'
          AND (e.recorded_at <= s.as_of) IS NOT FALSE AND (NOT e.is_restricted OR incql_internal.sees_restricted())
          AND NOT incql_internal.has_ended(s, (SELECT ending.recorded_at FROM incql_internal.artifact_endings ending
                                               WHERE ending.artifact_id = e.artifact_id))
          AND NOT EXISTS (
              SELECT FROM incql_internal.edge_records input
              JOIN incql_internal.live_artifacts a ON a.id = input.artifact_id
              WHERE CASE input.direction WHEN 'reverse' THEN input.source_owner_id
                                         ELSE input.target_owner_id END = e.source_id OFFSET 0))
    THEN
        caveats := caveats || incql_internal.diagnostic(
            'opaque_function', 'Some views or tables call a function that cannot be seen through, and may read this.',
            'They are the edges with coverage "unknown". Declare what each function reads.');
    END IF;
    RETURN caveats;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.walk(
    noun text, name text, node_kinds text[], namespace text, direction text, edge_kinds text[],
    layers text[], max_depth integer, max_rows integer, graph bigint, as_of timestamptz,
    during tstzrange, is_general boolean DEFAULT false, skips_fields boolean DEFAULT false,
    destination text DEFAULT NULL, assurance incql.assurance DEFAULT NULL,
    outcome incql.outcome DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_walk';
GRANT EXECUTE ON FUNCTION incql_internal.walk TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.flow_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN incql_internal.forward_edge_kinds()
       || '{reads, consumes, depends_on, imports_from, constrains}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.as_list(word text) RETURNS text[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN ARRAY[word];
CREATE OR REPLACE FUNCTION incql.where_does_field_come_from(
    field text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'field', field, '{field}', namespace, 'upstream',
        coalesce(edge_kinds, incql_internal.flow_kinds()), NULL,
        max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql.where_does_field_come_from IS
    'The hops that lead to a field, each with its evidence.';
CREATE OR REPLACE FUNCTION incql.where_does_term_come_from(
    term text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'term', term, '{semantic_target}', NULL, 'upstream',
        coalesce(edge_kinds, incql_internal.flow_kinds()), NULL,
        max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql.where_does_term_come_from IS
    'The hops that lead to a declared term, each with its evidence.';
CREATE OR REPLACE FUNCTION incql.what_depends_on(
    target text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, node_kind text DEFAULT NULL, edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'target', target, incql_internal.as_list(node_kind), namespace, 'downstream',
        coalesce(edge_kinds, incql_internal.flow_kinds() || '{asserts, measures, requires_profile}'::text[]), NULL,
        max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql.what_depends_on IS
    'What a change to a node could affect: fields, relations, terms, jobs, products and checks.';
CREATE OR REPLACE FUNCTION incql.which_outputs_depend_on(
    assurance incql.assurance DEFAULT NULL, outcome incql.outcome DEFAULT NULL,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'result', NULL, NULL, NULL, 'downstream',
        coalesce(edge_kinds, incql_internal.flow_kinds()), NULL,
        max_depth, max_rows, graph, as_of, during, assurance => assurance, outcome => outcome);
END;
COMMENT ON FUNCTION incql.which_outputs_depend_on IS
    'What rests on data of which some part has this assurance and outcome.';
CREATE OR REPLACE FUNCTION incql.which_products_consume_contract(
    contract text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'contract', contract, '{contract_artifact}', namespace, 'downstream',
        coalesce(edge_kinds, '{consumes}'), NULL,
        max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql.which_products_consume_contract IS
    'The ports and products that consume a contract.';
CREATE OR REPLACE FUNCTION incql.which_runtime_jobs_wrote(
    target text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'relation', target, '{relation}', namespace, 'upstream', coalesce(edge_kinds, '{writes}'), '{observed}',
        max_depth, max_rows, graph, as_of, during, skips_fields => true);
END;
COMMENT ON FUNCTION incql.which_runtime_jobs_wrote IS
    'The job runs that were observed to write a relation, under any of its bound names.';
CREATE OR REPLACE FUNCTION incql.traverse_graph(
    start text, direction text DEFAULT 'downstream',
    edge_kinds text[] DEFAULT NULL, layers text[] DEFAULT NULL,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, node_kind text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'node', start, incql_internal.as_list(node_kind), namespace, direction, edge_kinds, layers,
        max_depth, max_rows, graph, as_of, during, is_general => true);
END;
COMMENT ON FUNCTION incql.traverse_graph IS
    'Every edge that can be reached from a node, through the chosen kinds and layers.';
CREATE OR REPLACE FUNCTION incql.path_between(
    source text, target text, direction text DEFAULT 'downstream',
    edge_kinds text[] DEFAULT NULL, layers text[] DEFAULT NULL,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 100000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'node', source, NULL, NULL, direction, edge_kinds, layers,
        max_depth, max_rows, graph, as_of, during, is_general => true,
        destination => coalesce(target, incql_internal.require(target, 'target')::text));
END;
COMMENT ON FUNCTION incql.path_between IS
    'A shortest path from one node to another, with the evidence for each hop.';
CREATE OR REPLACE FUNCTION incql_internal.where_does_field_come_from_0_1(
    field text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.where_does_field_come_from(
        field, max_depth, max_rows, graph, as_of, during, namespace);
END;
COMMENT ON FUNCTION incql_internal.where_does_field_come_from_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.where_does_field_come_from_0_1 TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.where_does_term_come_from_0_1(
    term text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.where_does_term_come_from(
        term, max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql_internal.where_does_term_come_from_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.where_does_term_come_from_0_1 TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.what_depends_on_0_1(
    target text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, node_kind text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.what_depends_on(
        target, max_depth, max_rows, graph, as_of, during, namespace, node_kind);
END;
COMMENT ON FUNCTION incql_internal.what_depends_on_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.what_depends_on_0_1 TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.which_outputs_depend_on_0_1(
    assurance incql.assurance DEFAULT NULL, outcome incql.outcome DEFAULT NULL,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.which_outputs_depend_on(
        assurance, outcome, max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql_internal.which_outputs_depend_on_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.which_outputs_depend_on_0_1 TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.which_products_consume_contract_0_1(
    contract text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.which_products_consume_contract(
        contract, max_depth, max_rows, graph, as_of, during, namespace);
END;
COMMENT ON FUNCTION incql_internal.which_products_consume_contract_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.which_products_consume_contract_0_1 TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.which_runtime_jobs_wrote_0_1(
    target text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.which_runtime_jobs_wrote(
        target, max_depth, max_rows, graph, as_of, during, namespace);
END;
COMMENT ON FUNCTION incql_internal.which_runtime_jobs_wrote_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.which_runtime_jobs_wrote_0_1 TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.view_lineage(view oid, checks_rights boolean) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_view_lineage';
CREATE OR REPLACE FUNCTION incql_internal.trigger_diagnostics(lineage jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN lineage @> '{"has_triggers": true}' THEN incql_internal.diagnostic(
            'triggers_not_followed', 'A relation that is written is a view, or has triggers or rules.',
            'Record their statements too.') ELSE '[]' END;
CREATE OR REPLACE FUNCTION incql_internal.lineage_edges(
    artifact text, lineage jsonb, basis text, assurance incql.assurance, result incql_internal.node)
RETURNS SETOF incql_internal.edge_draft LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.draft_edge(
        artifact, CASE WHEN e.kind = 'depends_on' THEN target ELSE origin END, e.kind,
        CASE WHEN e.kind = 'depends_on' THEN origin ELSE target END, 'semantic', basis,
        CASE WHEN e.coverage = 'exact' THEN assurance ELSE 'unknown' END, coverage => e.coverage,
        is_summary => e.kind IN ('derives_from', 'depends_on'),
        diagnostics => CASE
            WHEN e.kind = 'depends_on' THEN incql_internal.diagnostic(
                'no_effect', 'The query mentions this, but no output uses it.')
            WHEN e.function = 'variable' THEN incql_internal.diagnostic(
                'opaque_function', 'A variable of a function or procedure may hold what was read from any relation.')
            WHEN e.coverage = 'unknown' THEN incql_internal.diagnostic(
                'opaque_function', 'The function may read relations that the query does not show.')
            WHEN e.coverage = 'conservative' AND e.field IS NULL THEN incql_internal.diagnostic(
                'shares_rows', 'This is a partition, child or parent of a relation that the query reads.')
            WHEN e.coverage = 'conservative' THEN incql_internal.diagnostic(
                'conservative', 'The field is part of a row or an argument that may not all be used.')
            ELSE '[]' END || incql_internal.trigger_diagnostics(lineage))
    FROM jsonb_to_recordset(lineage -> 'outputs') o (relation text, edges jsonb),
         jsonb_to_recordset(o.edges)
             e (relation text, field text, function text, kind text, target_field text, coverage text),
         LATERAL (SELECT CASE WHEN e.function IS NULL
                              THEN incql_internal.node('relation', e.relation, NULL, e.field)
                              ELSE incql_internal.node('expression', 'function:' || e.function) END,
                         CASE WHEN o.relation IS NULL THEN result
                              ELSE incql_internal.node('relation', o.relation, NULL, e.target_field) END
                  OFFSET 0) ends (origin, target)
    WHERE (origin).id <> (target).id OR e.field IS NOT NULL;
END;
CREATE OR REPLACE FUNCTION incql_internal.lineage_diagnostics(lineage jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN lineage @? '$.outputs[*].edges[*].function' THEN incql_internal.diagnostic(
            'opaque_function', 'A function may read relations that the query does not show.',
            'Add what it reads with incql.declare_relationship().') ELSE '[]' END
    || incql_internal.trigger_diagnostics(lineage);
CREATE OR REPLACE FUNCTION incql_internal.lineage_artifact(
    name text, format text, lineage jsonb, visibility text, details jsonb, restricted jsonb DEFAULT NULL)
RETURNS incql_internal.artifact_draft LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    diagnostics CONSTANT jsonb := incql_internal.lineage_diagnostics(lineage);
    was_restricted CONSTANT boolean :=
        (SELECT bool_or(a.is_restricted) FROM incql_internal.live_artifacts a WHERE a.name = name);
    is_restricted CONSTANT boolean :=
        CASE WHEN visibility IS NULL THEN was_restricted IS TRUE
             ELSE incql_internal.is_restricted(visibility) END;
BEGIN
    IF was_restricted <> is_restricted THEN
        PERFORM incql_internal.require_own_artifact(name);
    END IF;
    RETURN incql_internal.draft_artifact(
        name, 'semantic_lineage', format,
        incql_internal.fingerprint_of(jsonb_build_array(lineage, restricted)), NULL, is_restricted,
        CASE WHEN diagnostics = '[]' THEN 'complete' ELSE 'partial' END, details, diagnostics, restricted);
END
$$;
COMMENT ON TYPE incql.captured_view IS
    'What capture_lineage() did with a view: recorded, unchanged, dropped or skipped.';
CREATE OR REPLACE FUNCTION incql_internal.capture_views(
    names text[], visibility text, is_beneath boolean, checks_rights boolean DEFAULT true)
RETURNS SETOF incql.captured_view
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    seen text[] := ARRAY[]::text[];
    views jsonb;
BEGIN
    WHILE names <> '{}' LOOP
        views := (SELECT jsonb_object_agg(name, incql_internal.view_lineage(to_regclass(name), checks_rights))
                  FROM unnest(names) name);
        RETURN QUERY
        WITH readable AS MATERIALIZED (
            SELECT key AS name, 'view:' || key AS artifact, value AS lineage FROM jsonb_each(views)
            WHERE value <> 'null'
        )
        SELECT substr(r.name, length('view:') + 1), r.status, r.artifact_id,
               CASE WHEN diagnostics = '[]' THEN 'complete' ELSE 'partial' END, diagnostics
        FROM incql_internal.record_graph(
            ARRAY(SELECT incql_internal.lineage_artifact(
                      artifact, 'view', lineage,
                      CASE WHEN NOT is_beneath OR NOT EXISTS (
                          SELECT FROM incql_internal.live_artifacts a WHERE a.name = artifact)
                      THEN visibility END,
                      jsonb_build_object('schema', (parse_ident(name))[1], 'relation', name))
                  FROM readable),
            ARRAY(SELECT incql_internal.draft_node(
                      artifact, incql_internal.node('relation', name, NULL, field), 'view_definition')
                  FROM readable,
                       LATERAL (SELECT NULL UNION ALL
                                SELECT jsonb_array_elements_text(lineage #> '{outputs,0,fields}')) f (field)),
            ARRAY(SELECT e FROM readable,
                                incql_internal.lineage_edges(artifact, lineage, 'view_definition',
                                                             'verified', NULL) e)) r,
             incql_internal.lineage_diagnostics(views -> substr(r.name, length('view:') + 1)) diagnostics
        UNION ALL
        SELECT key, 'skipped', NULL, NULL,
               incql_internal.diagnostic('not_readable', 'The caller may not read this view.')
        FROM jsonb_each(views) WHERE value = 'null';

        seen := seen || names;
        names := ARRAY(SELECT jsonb_array_elements_text(value -> 'views') FROM jsonb_each(views)
                       EXCEPT SELECT unnest(seen));
        is_beneath := true;
    END LOOP;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.schema_meant(given text) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((
    SELECT name
    FROM incql_internal.identifiers(given) AS parts,
         LATERAL (VALUES (1, given), (2, CASE WHEN cardinality(parts) = 1 THEN parts[1] END)) tries (place, name)
    WHERE EXISTS (SELECT FROM pg_namespace n WHERE n.nspname = name)
       OR EXISTS (SELECT FROM incql_internal.live_artifacts a
                  WHERE starts_with(a.name, 'view:') AND a.details ->> 'schema' = tries.name)
    ORDER BY place LIMIT 1), given);
CREATE OR REPLACE FUNCTION incql_internal.capture_lineage(given text, visibility text)
RETURNS SETOF incql.captured_view LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema_name CONSTANT text := incql_internal.schema_meant(given);
    schema_id CONSTANT oid := (SELECT oid FROM pg_namespace WHERE nspname = schema_name);
    names CONSTANT text[] := ARRAY(
        SELECT (incql_internal.node('relation', format('%I.%I', schema_name, relname))).name
        FROM pg_class WHERE relnamespace = schema_id AND relkind IN ('v', 'm'));
    dropped CONSTANT bigint[] := ARRAY(
        SELECT id FROM incql_internal.live_artifacts
        WHERE starts_with(name, 'view:') AND details ->> 'schema' = schema_name
          AND details ->> 'relation' NOT IN (SELECT unnest(names)));
BEGIN
    PERFORM incql_internal.require(schema_name, 'schema_name'),
            incql_internal.is_restricted(coalesce(visibility, 'public'));
    IF schema_id IS NULL AND dropped = '{}' THEN
        RAISE EXCEPTION 'schema "%" does not exist', schema_name USING
            ERRCODE = 'invalid_schema_name',
            DETAIL = 'Nor is any view of such a schema in the graph.',
            HINT = 'Give the name as pg_namespace has it, or as SQL quotes it.';
    ELSIF NOT has_schema_privilege(incql_internal.caller(), schema_id, 'USAGE') THEN
        RAISE EXCEPTION 'permission denied for schema %', schema_name USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Lineage is captured only for views that the caller may read.',
            HINT = 'Grant USAGE on the schema, and SELECT on its views.';
    END IF;

    INSERT INTO incql_internal.artifact_endings (artifact_id, status)
    SELECT unnest(dropped), 'dropped' ON CONFLICT DO NOTHING;
    RETURN QUERY
    SELECT * FROM (SELECT * FROM incql_internal.capture_views(names, visibility, false)
                   UNION ALL
                   SELECT details ->> 'relation', 'dropped', id, NULL, '[]'
                   FROM incql.graph_artifacts WHERE id = ANY (dropped)) views
    ORDER BY relation COLLATE "C";
END
$$;
CREATE OR REPLACE FUNCTION incql.capture_lineage(schema_name text, visibility text DEFAULT NULL)
RETURNS SETOF incql.captured_view LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.capture_lineage IS
    'Records the column lineage of a schema''s views and materialized views, without running them.';
CREATE OR REPLACE FUNCTION incql_internal.store_statement_lineage(
    lineage jsonb, name text, visibility text, statement text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    label CONSTANT text := coalesce(name, substr(incql_internal.fingerprint_of(lineage), 8, 16));
    plan CONSTANT incql_internal.node := incql_internal.node('plan', 'statement:' || label);
    result CONSTANT incql_internal.node := incql_internal.node('result', 'result:' || label);
    artifact incql_internal.artifact_draft;
    skipped text;
BEGIN
    PERFORM incql_internal.require_name(label, 'name');
    artifact := incql_internal.lineage_artifact(
        plan.name, 'statement', lineage, visibility, NULL,
        CASE WHEN statement IS NOT NULL THEN jsonb_build_object('sql', statement) END);
    PERFORM incql_internal.require_own_artifact(plan.name, artifact.fingerprint);
    skipped := (SELECT string_agg(v.relation, ', ' ORDER BY v.relation COLLATE "C")
                FROM incql_internal.capture_views(
                    ARRAY(SELECT jsonb_array_elements_text(lineage -> 'views')), visibility, true) v
                WHERE v.status = 'skipped');
    IF skipped IS NOT NULL THEN
        RAISE WARNING 'some views beneath the statement were not captured' USING
            DETAIL = format('The caller may not read %s.', skipped),
            HINT = 'Run incql.capture_lineage() as a role that may.';
    END IF;
    RETURN (SELECT artifact_id FROM incql_internal.record_graph(
        ARRAY[artifact], ARRAY[incql_internal.draft_node(plan.name, plan, 'statement', 'attested')],
        ARRAY(SELECT e FROM incql_internal.lineage_edges(plan.name, lineage, 'statement', 'attested',
                                                         result) e
              UNION ALL
              SELECT incql_internal.draft_edge(
                  plan.name, plan, CASE WHEN relation IS NULL THEN 'produces' ELSE 'writes' END,
                  CASE WHEN relation IS NULL THEN result
                       ELSE incql_internal.node('relation', relation) END,
                  'semantic', 'statement', is_summary => true)
              FROM jsonb_to_recordset(lineage -> 'outputs') o (relation text))));
END
$$;
CREATE OR REPLACE FUNCTION incql.record_lineage(
    statement text, name text DEFAULT NULL, visibility text DEFAULT NULL, keep_sql boolean DEFAULT false)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_record_lineage';
COMMENT ON FUNCTION incql.record_lineage IS
    'Records the column lineage of one statement, without running it. Gives an artifact id.';
CREATE TABLE incql_internal.lineage_queue (
    queued_at timestamptz NOT NULL,
    events    jsonb  -- NULL says that some were lost
) USING heap WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
                   vacuum_truncate = off, toast.vacuum_truncate = off);
ALTER TABLE incql_internal.lineage_queue REPLICA IDENTITY FULL;
CREATE TABLE incql_internal.tracked_tables (
    relation    text COLLATE "C" PRIMARY KEY,
    relation_id oid,
    is_emptied  boolean NOT NULL
);
CREATE OR REPLACE FUNCTION incql_internal.skip_row() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NULL;
END
$$;
CREATE TRIGGER not_replicated BEFORE INSERT ON incql_internal.lineage_queue
    FOR EACH ROW EXECUTE FUNCTION incql_internal.skip_row();
CREATE TRIGGER not_replicated BEFORE INSERT ON incql_internal.tracked_tables
    FOR EACH ROW EXECUTE FUNCTION incql_internal.skip_row();
ALTER TABLE incql_internal.lineage_queue ENABLE REPLICA TRIGGER not_replicated;
ALTER TABLE incql_internal.tracked_tables ENABLE REPLICA TRIGGER not_replicated;
CREATE OR REPLACE FUNCTION incql_internal.take_queued_lineage(most bigint) RETURNS SETOF jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM incql_internal.lineage_queue) THEN
        RETURN;
    END IF;
    -- Events must be applied in order, so by one session at a time.
    LOCK TABLE incql_internal.tracked_tables IN SHARE ROW EXCLUSIVE MODE;
    RETURN QUERY
    WITH taken AS (
        DELETE FROM incql_internal.lineage_queue
        WHERE ctid = ANY (ARRAY(SELECT ctid FROM incql_internal.lineage_queue ORDER BY queued_at LIMIT most))
        RETURNING *)
    SELECT events FROM taken ORDER BY queued_at;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.tracked_table(relation text, OUT edges jsonb, OUT is_emptied boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    edges := (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
                   CASE e.source_kind WHEN 'expression' THEN 'function' ELSE 'relation' END,
                   CASE e.source_kind WHEN 'expression' THEN substr(e.source_name, length('function:') + 1)
                                      ELSE coalesce(source.relation, source.name) END,
                   'field', source.field, 'kind', e.edge_kind, 'target_field', target.field,
                   'coverage', e.coverage)), '[]')
        FROM incql_internal.live_artifacts a
        JOIN incql_internal.edge_records e ON e.artifact_id = a.id,
             incql_internal.node(e.source_kind, e.source_name) source,
             incql_internal.node(e.target_kind, e.target_name) target
        WHERE a.name = 'table:' || tracked_table.relation AND e.basis = 'tracked_statement');
    is_emptied := EXISTS (SELECT FROM incql_internal.tracked_tables t
                          WHERE t.relation = tracked_table.relation AND t.is_emptied);
END
$$;
CREATE INDEX tracked_edges ON incql_internal.edge_records (artifact_id) WHERE basis = 'tracked_statement';
CREATE OR REPLACE FUNCTION incql_internal.recorded_readers(source text) RETURNS TABLE (relation text, is_view boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    owner CONSTANT bigint := (incql_internal.node('relation', source)).id;
BEGIN
    RETURN QUERY
    SELECT a.details ->> 'relation', a.format = 'view'
    FROM incql_internal.live_artifacts a
    WHERE a.id = ANY (ARRAY(
              SELECT e.artifact_id FROM incql_internal.edge_records e
              WHERE CASE e.direction WHEN 'reverse' THEN e.target_owner_id ELSE e.source_owner_id END = owner
                AND e.basis IN ('tracked_statement', 'view_definition')))
      AND a.family = 'semantic_lineage';
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.changes_rows_by_trigger(relation regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_trigger
               WHERE tgrelid = relation AND NOT tgisinternal
                 AND tgtype & 1 <> 0 AND tgtype & (2 | 64) <> 0);  -- FOR EACH ROW, BEFORE or INSTEAD OF

-- tables has the whole lineage of each table that may have changed, and views the names of
-- relations that may be, or have been, views.
CREATE FUNCTION incql_internal.store_tracked_lineage(tables jsonb, views text[], has_lost boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    present_views CONSTANT text[] := ARRAY(
        SELECT DISTINCT name FROM unnest(views) name JOIN pg_class c ON c.oid = to_regclass(name)
        WHERE c.relkind IN ('v', 'm'));
BEGIN
    INSERT INTO incql_internal.artifact_endings (artifact_id, status)
    SELECT a.id, 'dropped' FROM incql_internal.live_artifacts a
    WHERE a.name = ANY (ARRAY(
        SELECT 'table:' || t.relation FROM jsonb_to_recordset(tables) t (relation text, edges jsonb)
        WHERE t.edges = '[]'
        UNION (SELECT 'view:' || unnest(views) EXCEPT SELECT 'view:' || unnest(present_views))))
    ON CONFLICT DO NOTHING;

    DELETE FROM incql_internal.tracked_tables
    WHERE relation = ANY (ARRAY(SELECT t ->> 'relation' FROM jsonb_array_elements(tables) t));
    INSERT INTO incql_internal.tracked_tables
    SELECT t.relation, to_regclass(t.relation), t.is_emptied
    FROM jsonb_to_recordset(tables) t (relation text, edges jsonb, is_emptied boolean) WHERE t.edges <> '[]';

    -- We saw the statements run, so their edges are verified.
    PERFORM FROM (
        WITH written AS MATERIALIZED (
            SELECT t.relation, 'table:' || t.relation AS artifact, jsonb_build_object(
                       'outputs', jsonb_build_array(to_jsonb(t)),
                       'has_triggers', incql_internal.changes_rows_by_trigger(to_regclass(t.relation))) AS lineage
            FROM jsonb_to_recordset(tables) t (relation text, edges jsonb) WHERE t.edges <> '[]'
        )
        SELECT count(*) FROM incql_internal.record_graph(
            ARRAY(SELECT incql_internal.lineage_artifact(artifact, 'table', lineage, NULL,
                                                         jsonb_build_object('relation', relation))
                  FROM written),
            ARRAY(SELECT incql_internal.draft_node(
                             artifact, incql_internal.node('relation', relation, NULL, field), 'tracked_statement')
                  FROM written,
                       LATERAL (SELECT NULL UNION ALL
                                SELECT attname::text FROM pg_attribute
                                WHERE attrelid = to_regclass(relation) AND attnum > 0 AND NOT attisdropped
                               ) f (field)),
            ARRAY(SELECT e FROM written, incql_internal.lineage_edges(artifact, lineage, 'tracked_statement',
                                                                      'verified', NULL) e))) recorded;

    PERFORM incql_internal.capture_views(present_views, NULL, true, checks_rights => false);

    IF has_lost THEN
        PERFORM incql_internal.record_graph(ARRAY[incql_internal.draft_artifact(
            'lost_lineage', 'semantic_lineage', 'lost_lineage',
            incql_internal.fingerprint_of(to_jsonb(clock_timestamp())), coverage => 'partial',
            diagnostics => incql_internal.diagnostic(
                'lineage_lost', 'The lineage of some committed statements could not be queued, and is lost.',
                'Once those jobs have run again, retract the artifact lost_lineage.'))], NULL, NULL);
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.flush_lineage() RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_flush_lineage';
CREATE OR REPLACE FUNCTION incql.flush_lineage() RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.flush_lineage IS
    'Adds the queued lineage of tracked statements to the graph, as the worker does. Counts transactions.';
GRANT EXECUTE ON FUNCTION incql.flush_lineage TO incql_writer;
CREATE OR REPLACE FUNCTION incql_internal.one_line(value text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN value ~ '[\x01-\x1f\x7f]'
            THEN (SELECT string_agg(CASE WHEN c ~ '[\x01-\x1f\x7f]'
                                         THEN '\x' || lpad(to_hex(ascii(c)), 2, '0') ELSE c END,
                                    '' ORDER BY n)
                  FROM string_to_table(value, NULL) WITH ORDINALITY characters (c, n))
            ELSE value END;
CREATE OR REPLACE FUNCTION incql_internal.node_caption(name text, namespace text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.one_line(name || coalesce(' in ' || namespace, ''));
CREATE OR REPLACE FUNCTION incql_internal.state_captions(verification jsonb) RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(SELECT incql_internal.one_line(CASE count(*) WHEN 1 THEN min(assertion) || ': '
                                                          ELSE count(*) || ' assertions, each: ' END || state)
             FROM ROWS FROM (jsonb_to_recordset(verification) AS (
                      assertion text, outcome text, lifecycle text, assurance_summary text, relation_change text))
                  WITH ORDINALITY s,
                  concat_ws(' ', outcome, nullif(lifecycle, 'complete'), assurance_summary,
                            '(since ' || relation_change || ')') state,
                  coalesce(outcome = 'passed' AND lifecycle = 'complete' AND relation_change IS NULL, false) is_pass
             GROUP BY state, is_pass, CASE WHEN NOT is_pass THEN assertion END ORDER BY is_pass, min(ordinality));
CREATE OR REPLACE FUNCTION incql_internal.evidence_caption(hop incql.graph_answer) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.one_line(concat_ws(
    ' ', coalesce(hop.assurance::text, hop.assurance_summary),
    CASE WHEN hop.assurance IS NOT NULL THEN nullif(hop.coverage, 'exact') END, hop.outcome::text,
    CASE WHEN hop.status NOT IN ('complete', 'current') THEN hop.status END,
    '(since ' || (jsonb_path_query_first(hop.diagnostics, '$[*] ? (@.code == "relation_changed").change') #>> '{}')
    || ')'));
CREATE OR REPLACE FUNCTION incql_internal.notice_lines(answer incql.graph_answer[]) RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(
    SELECT incql_internal.one_line(line)
    FROM unnest(answer) WITH ORDINALITY a,
         LATERAL (VALUES (0::bigint, 'result=' || a.result),
                         (1000, CASE WHEN a.result = 'ambiguous' THEN format(
                              'candidate=%s %s (id:%s)', a.source_kind,
                              incql_internal.node_caption(a.source_name, a.source_namespace), a.source_id)
                             END)
                  UNION ALL
                  SELECT n, 'diagnostic=' || (d ->> 'message')
                  FROM jsonb_array_elements(a.diagnostics) WITH ORDINALITY diagnostics (d, n)) lines (place, line)
    WHERE a.result <> 'found' AND line IS NOT NULL
    GROUP BY line ORDER BY min(ARRAY[a.ordinality, place]));
CREATE OR REPLACE FUNCTION incql_internal.drawing_rank(edge_kind text) RETURNS integer
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN edge_kind = 'value_lineage' THEN 1
            WHEN edge_kind IN ('window_lineage', 'conditional_lineage', 'unknown_lineage', 'derives_from') THEN 2
            WHEN edge_kind LIKE '%\_lineage' THEN 3 ELSE 4 END;
CREATE OR REPLACE FUNCTION incql_internal.as_drawn(answer incql.graph_answer[]) RETURNS incql.graph_answer[]
LANGUAGE sql STABLE PARALLEL SAFE SET enable_nestloop = off SET jit = off
BEGIN ATOMIC
    WITH RECURSIVE hops AS (
        SELECT place, answer[place] AS hop FROM generate_subscripts(answer, 1) place
    ), names AS (
        SELECT e.*, place FROM hops,
             LATERAL (VALUES ((hop).source_id, (hop).target_id, (hop).source_namespace, (hop).source_name,
                              (hop).source_verification),
                             ((hop).target_id, (hop).source_id, (hop).target_namespace, (hop).target_name,
                              (hop).target_verification)) e (id, other, namespace, name, verification)
        WHERE (hop).edge_kind = 'binds_to' AND (hop).source_kind = (hop).target_kind
          AND EXISTS (SELECT FROM hops WHERE (hop).edge_kind <> 'binds_to')
    ), aliases (id, other) AS (
        SELECT id, id FROM names WHERE namespace IS NOT NULL
        UNION SELECT a.id, n.other FROM aliases a JOIN names n ON n.id = a.other AND n.namespace IS NOT NULL
    ), shown AS (
        SELECT DISTINCT ON (a.id) a.id AS alias, n.* FROM aliases a JOIN names n ON n.id = a.other
        ORDER BY a.id, n.namespace IS NOT NULL, n.place, n.id
    ), merged AS (
        SELECT h.*, (hop).edge_kind = 'binds_to'
                    AND coalesce(s.id, (hop).source_id) = coalesce(t.id, (hop).target_id) AS is_merged,
               CASE WHEN s.id IS NULL THEN '{}' ELSE jsonb_build_object(
                   'source_id', s.id, 'source_namespace', s.namespace, 'source_name', s.name,
                   'source_verification', s.verification) END
               || CASE WHEN t.id IS NULL THEN '{}' ELSE jsonb_build_object(
                   'target_id', t.id, 'target_namespace', t.namespace, 'target_name', t.name,
                   'target_verification', t.verification) END
               || CASE WHEN r.id IS NULL THEN '{}'
                       ELSE jsonb_build_object('reached_id', r.id, 'reached_name', r.name) END AS ends
        FROM hops h LEFT JOIN shown s ON s.alias = (hop).source_id AND (hop).result = 'found'
        LEFT JOIN shown t ON t.alias = (hop).target_id LEFT JOIN shown r ON r.alias = (hop).reached_id
    ), arrivals AS (
        SELECT DISTINCT ON ((hop).reached_id) hop, is_merged FROM merged ORDER BY (hop).reached_id, place
    ), continued (place, depth, id, name) AS (
        SELECT place, (hop).depth, (hop).via_id, (hop).via_name FROM merged WHERE is_merged IS NOT TRUE
        UNION ALL
        SELECT c.place, (hop).depth, (hop).via_id, (hop).via_name
        FROM continued c JOIN arrivals ON (hop).reached_id = c.id AND (hop).depth < c.depth AND is_merged
    )
    SELECT array_agg(CASE WHEN ends = '{}' AND v.id IS NULL AND c.id IS NOT DISTINCT FROM (hop).via_id THEN hop
                          ELSE jsonb_populate_record(hop, ends || jsonb_build_object(
                              'via_id', coalesce(v.id, c.id), 'via_name', coalesce(v.name, c.name))) END
                     ORDER BY incql_internal.drawing_rank((hop).edge_kind), m.place)
    FROM (SELECT DISTINCT ON (place) * FROM continued ORDER BY place, depth) c JOIN merged m USING (place)
    LEFT JOIN shown v ON v.alias = c.id;
END;
CREATE OR REPLACE FUNCTION incql_internal.answer_nodes(answer incql.graph_answer[])
RETURNS TABLE (id bigint, place bigint, kind text, captions text[], frame text, has_failed boolean)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT id, row_number() OVER (ORDER BY ordinality, side), kind,
           incql_internal.node_caption(name, namespace) || incql_internal.state_captions(verification),
           incql_internal.node_caption(
               CASE kind WHEN 'field' THEN regexp_replace(name, '\.(("[^"]*")+|[^."]*)$', '')
                         WHEN 'relation' THEN name END, namespace),
           verification @? '$[*] ? (@.outcome == "failed" || @.outcome == "mixed")'
    FROM (SELECT DISTINCT ON (n.id) n.*, a.ordinality
          FROM unnest(answer) WITH ORDINALITY a,
               LATERAL (VALUES (1, a.source_id, a.source_kind, a.source_name, a.source_namespace,
                                a.source_verification),
                               (2, a.target_id, a.target_kind, a.target_name, a.target_namespace,
                                a.target_verification)) n (side, id, kind, name, namespace, verification)
          WHERE a.result = 'found' ORDER BY n.id, a.ordinality, n.side) nodes;
END;
CREATE OR REPLACE FUNCTION incql_internal.draw_tree(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET enable_nestloop = off SET jit = off
BEGIN ATOMIC
    WITH RECURSIVE hops AS (
        SELECT place, answer[place] AS hop FROM generate_subscripts(answer, 1) place
        WHERE (answer[place]).result = 'found'
    ), nodes AS (
        SELECT id, captions[1] || coalesce('  {' || nullif(array_to_string(captions[2:], '; '), '') || '}', '')
                   AS caption
        FROM incql_internal.answer_nodes(answer)
    ), linked AS (
        SELECT h.*, p.parent, min(h.place) OVER (PARTITION BY (hop).via_id, p.parent) AS first_sibling
        FROM hops h
        LEFT JOIN (SELECT DISTINCT ON (1) (hop).reached_id, (hop).depth, place FROM hops ORDER BY 1, 2, 3)
            p (id, depth, parent) ON p.id = (hop).via_id AND p.depth < (hop).depth
    ), tree (place, path) AS (
        SELECT place, ARRAY[first_sibling, place] FROM linked WHERE parent IS NULL
        UNION ALL SELECT l.place, t.path || l.place FROM tree t JOIN linked l ON l.parent = t.place
    )
    SELECT array_to_string(array_agg(concat_ws(
               E'\n',
               CASE WHEN l.parent IS NULL AND l.place = l.first_sibling
                    THEN coalesce(via.caption, incql_internal.one_line((hop).via_name)) END,
               format('%s%s %s %s by %s [%s]%s', indent,
                      CASE WHEN (hop).direction = 'both' THEN '=='
                           WHEN ((hop).reached_id = (hop).source_id) = ((hop).direction = 'forward')
                           THEN '<-' ELSE '->' END,
                      (hop).edge_kind, incql_internal.evidence_caption(hop),
                      incql_internal.one_line((hop).source_artifact), (hop).layer,
                      ' at ' || incql_internal.one_line(nullif(
                          CASE (hop).reached_id WHEN (hop).source_id THEN (hop).target_name
                                                ELSE (hop).source_name END, (hop).via_name))),
               indent || reached.caption) ORDER BY t.path)
           || incql_internal.notice_lines(answer), E'\n')
    FROM (SELECT *, repeat('  ', cardinality(path) - 1) AS indent FROM tree) t JOIN linked l USING (place)
    JOIN nodes reached ON reached.id = (hop).reached_id LEFT JOIN nodes via ON via.id = (hop).via_id;
END;
CREATE OR REPLACE FUNCTION incql_internal.layer_style(
    layer text, OUT colour text, OUT dot_style text, OUT mermaid_arrow text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT colour, dot_style, mermaid_arrow
    FROM (VALUES ('semantic', '#1f4e9c', 'solid', '-->'), ('projected', '#333333', 'bold', '==>'),
                 ('verified', '#1b7837', 'bold', '==>'), ('proven', '#006d77', 'bold', '==>'),
                 ('waived', '#b35806', 'bold,dashed', '-.->'), ('observed', '#762a83', 'dashed', '-.->'),
                 ('declared', '#666666', 'dotted', '-.->'), ('imported', '#8c510a', 'dotted', '-.->')
         ) styles (name, colour, dot_style, mermaid_arrow)
    WHERE name = layer;
END;
CREATE OR REPLACE FUNCTION incql_internal.drawn_edges(answer incql.graph_answer[])
RETURNS TABLE (place integer, source bigint, target bigint, direction text, captions text[],
               is_value boolean, colour text, dot_style text, mermaid_arrow text)
LANGUAGE sql STABLE PARALLEL SAFE SET enable_nestloop = off SET jit = off
BEGIN ATOMIC
    WITH nodes AS (SELECT * FROM incql_internal.answer_nodes(answer))
    SELECT row_number() OVER (ORDER BY h.place), s.place, t.place, (hop).direction,
           ARRAY[(hop).edge_kind, (hop).layer || ': ' || incql_internal.evidence_caption(hop)],
           (hop).edge_kind = 'value_lineage', (incql_internal.layer_style((hop).layer)).*
    FROM (SELECT place, answer[place] AS hop FROM generate_subscripts(answer, 1) place) h
    JOIN nodes s ON s.id = (hop).source_id JOIN nodes t ON t.id = (hop).target_id
    WHERE (hop).result = 'found';
END;
CREATE OR REPLACE FUNCTION incql_internal.dot_label(lines text[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN '"' || replace(replace(regexp_replace(array_to_string(lines, E'\n'), '["\\]', '\\\&', 'g'),
                              '&', '&amp;'), E'\n', '\n') || '"';
CREATE OR REPLACE FUNCTION incql_internal.draw_dot(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN concat_ws(
    E'\n', 'digraph evidence {', '  rankdir=LR;', '  node [fontname="Helvetica", fontsize=11];',
    '  edge [fontname="Helvetica", fontsize=9];',
    (SELECT format('  label=%s;', incql_internal.dot_label(lines))
     FROM incql_internal.notice_lines(answer) lines WHERE lines <> '{}'),
    (SELECT string_agg(lines, E'\n' ORDER BY first) FROM (
         SELECT min(place) AS first,
                format(CASE WHEN frame IS NULL OR count(*) = 1 THEN '%2$s'
                            ELSE E'  subgraph cluster_%s {\n  label=""; color="#bbbbbb";\n%s\n  }' END,
                       min(place),
                       string_agg(format('  n%s [label=%s, shape=%s%s];', place,
                                         incql_internal.dot_label(captions),
                                         CASE kind WHEN 'field' THEN 'box, style=rounded'
                                                   WHEN 'relation' THEN 'box, style=filled, fillcolor="#eeeeee"'
                                                   WHEN 'execution_run' THEN 'component' ELSE 'note' END,
                                         CASE WHEN has_failed THEN ', color="#b2182b", penwidth=3' END),
                                  E'\n' ORDER BY place)) AS lines
         FROM incql_internal.answer_nodes(answer) GROUP BY frame) frames),
    (SELECT string_agg(format('  %s, label=%s, style="%s", color="%4$s", fontcolor="%4$s"%5$s];',
                              CASE direction WHEN 'reverse' THEN format('n%s -> n%s [dir=back', target, source)
                                             ELSE format('n%s -> n%s [dir=%s', source, target, direction) END,
                              incql_internal.dot_label(captions), dot_style, colour,
                              CASE WHEN is_value THEN ', penwidth=2.5, weight=8' END), E'\n' ORDER BY place)
     FROM incql_internal.drawn_edges(answer)),
    '}');
CREATE OR REPLACE FUNCTION incql_internal.mermaid_label(lines text[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT '"' || string_agg(CASE WHEN c = E'\n' THEN '<br>'
                                      WHEN c ~ '[A-Za-z0-9 ._,/@-]' OR c COLLATE "C" > '~' THEN c
                                      ELSE '#' || ascii(c) || ';' END, '' ORDER BY n) || '"'
        FROM string_to_table(array_to_string(lines, E'\n'), NULL) WITH ORDINALITY characters (c, n));
CREATE OR REPLACE FUNCTION incql_internal.draw_mermaid(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN concat_ws(
    E'\n', 'flowchart LR',
    (SELECT format('  notice>%s]', incql_internal.mermaid_label(lines))
     FROM incql_internal.notice_lines(answer) lines WHERE lines <> '{}'),
    (SELECT string_agg(lines, E'\n' ORDER BY first) FROM (
         SELECT min(place) AS first,
                format(CASE WHEN frame IS NULL OR count(*) = 1 THEN '%2$s'
                            ELSE E'  subgraph f%s [" "]\n%s\n  end' END, min(place),
                       string_agg(format(CASE kind WHEN 'field' THEN '  n%s(%s)'
                                                   WHEN 'relation' THEN '  n%s[%s]' ELSE '  n%s[[%s]]' END,
                                         place, incql_internal.mermaid_label(captions))
                                  || CASE WHEN has_failed THEN format(E'\n  style n%s stroke:#b2182b,stroke-width:3px', place)
                                          ELSE '' END,
                                  E'\n' ORDER BY place)) AS lines
         FROM incql_internal.answer_nodes(answer) GROUP BY frame) frames),
    (SELECT string_agg(format(E'  n%s %s|%s| n%s\n  linkStyle %s stroke:%s%s', source, mermaid_arrow,
                              incql_internal.mermaid_label(captions), target, place - 1, colour,
                              CASE WHEN is_value THEN ',stroke-width:3px' END),
                       E'\n' ORDER BY place)
     FROM incql_internal.drawn_edges(answer)));
CREATE OR REPLACE FUNCTION incql_internal.tree_of(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN incql_internal.draw_tree(incql_internal.as_drawn(answer));
CREATE OR REPLACE FUNCTION incql_internal.dot_of(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN incql_internal.draw_dot(incql_internal.as_drawn(answer));
CREATE OR REPLACE FUNCTION incql_internal.mermaid_of(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN incql_internal.draw_mermaid(incql_internal.as_drawn(answer));
CREATE OR REPLACE AGGREGATE incql.as_tree(incql.graph_answer)
    (SFUNC = array_append, STYPE = incql.graph_answer[], FINALFUNC = incql_internal.tree_of);
CREATE OR REPLACE AGGREGATE incql.as_dot(incql.graph_answer)
    (SFUNC = array_append, STYPE = incql.graph_answer[], FINALFUNC = incql_internal.dot_of);
CREATE OR REPLACE AGGREGATE incql.as_mermaid(incql.graph_answer)
    (SFUNC = array_append, STYPE = incql.graph_answer[], FINALFUNC = incql_internal.mermaid_of);
COMMENT ON AGGREGATE incql.as_tree(incql.graph_answer) IS 'An answer as an indented text tree.';
COMMENT ON AGGREGATE incql.as_dot(incql.graph_answer) IS 'An answer as a Graphviz graph.';
COMMENT ON AGGREGATE incql.as_mermaid(incql.graph_answer) IS 'An answer as a Mermaid flowchart.';
GRANT EXECUTE ON FUNCTION incql_internal.one_line TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.node_caption TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.state_captions TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.evidence_caption TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.notice_lines TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.answer_nodes TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.drawn_edges TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.drawing_rank TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.as_drawn TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.draw_tree TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.draw_dot TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.draw_mermaid TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.dot_label TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.mermaid_label TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.argument_schema(name text) RETURNS jsonb LANGUAGE sql STABLE
RETURN (SELECT jsonb_build_object('type', type, 'description', description) || coalesce(more, '{}')
        FROM (VALUES
    ('field', 'string', 'A field, as schema.relation.column or as its outside name.', NULL::jsonb),
    ('term', 'string', 'A declared term, spelled exactly.', NULL),
    ('contract', 'string', 'A contract''s name.', NULL),
    ('start', 'string', 'A node''s exact name, or "id:" and its id.', NULL),
    ('source', 'string', 'The first node''s exact name, or "id:" and its id.', NULL),
    ('target', 'string', 'A node''s exact name, such as schema.relation, or "id:" and its id.', NULL),
    ('words', 'string', 'Words that the name contains, in any order and any case.', NULL),
    ('assertion', 'string', 'The name of an assertion, or of a set of them.', NULL),
    ('accept', 'array', 'The labels that count. Results of dbt and other tools are attested.',
     '{"minItems": 1, "items": {"enum": ["attested", "proven", "sampled", "verified", "waived"]},
       "default": ["verified", "proven"]}'),
    ('max_age', 'string', 'How old the evidence may be, such as "1 day".', NULL),
    ('ignore_severities', 'array', 'The severities of checks that may fail, such as "warning".',
     '{"items": {"type": "string"}}'),
    ('namespace', 'string', 'The outside system that the name belongs to; empty for this database.', NULL),
    ('node_kind', 'string', 'The kind of node that the name is of.',
     jsonb_build_object('enum', incql_internal.node_kinds())),
    ('direction', 'string', 'Towards what depends on the node, or towards what it depends on.',
     '{"enum": ["downstream", "upstream", "both"], "default": "downstream"}'),
    ('edge_kinds', 'array', 'The only kinds of edge to follow. ["value_lineage"] gives just the path of the values.',
     jsonb_build_object('minItems', 1, 'items', jsonb_build_object('enum', incql_internal.edge_kinds()))),
    ('layers', 'array', 'The only layers to follow.',
     jsonb_build_object('minItems', 1, 'items', jsonb_build_object('enum', incql_internal.layers()))),
    ('assurance', 'string', 'How a result is known. Give this, an outcome, or both.',
     '{"enum": ["attested", "proven", "sampled", "unknown", "verified", "waived"]}'),
    ('outcome', 'string', 'What a check found.',
     '{"enum": ["passed", "failed", "mixed", "errored", "skipped", "unsupported", "undetermined"]}'),
    ('max_depth', 'integer', 'The most hops from the start.', '{"minimum": 1, "maximum": 50, "default": 20}'),
    ('max_rows', 'integer', 'The most hops or entries in the answer.', '{"minimum": 1, "maximum": 200, "default": 50}'),
    ('graph', 'integer', 'The id of a recorded graph to pin the question to.',
     '{"minimum": 1, "maximum": 9007199254740991}'),
    ('as_of', 'string', 'Answer from what had been recorded by this time.', '{"format": "date-time"}'),
    ('during', 'string', 'A window of event times, as [2026-06-19T00:00Z,2026-06-20T00:00Z).', NULL)
        ) arguments (argument, type, description, more)
        WHERE argument = name);
CREATE OR REPLACE VIEW incql_internal.tool_arguments AS
SELECT regexp_replace(p.proname, '^tool_', '') AS tool, p.proretset AS is_question,
       obj_description(p.oid, 'pg_proc') AS description, a.name,
       a.type::regtype, a.place <= p.pronargs - p.pronargdefaults AS is_required,
       incql_internal.argument_schema(a.name) AS schema
FROM pg_proc p, unnest(p.proargnames, p.proargtypes::oid[]) WITH ORDINALITY a (name, type, place)
WHERE (p.pronamespace = to_regnamespace('incql') AND p.prorettype = 'incql.graph_answer'::regtype AND p.proretset
       OR p.pronamespace = to_regnamespace('incql_internal') AND starts_with(p.proname, 'tool_'))
  AND (p.proname, a.name) <> ('path_between', 'max_rows');
CREATE OR REPLACE FUNCTION incql_internal.agent_tools() RETURNS jsonb LANGUAGE sql STABLE
RETURN (SELECT jsonb_agg(definition ORDER BY tool COLLATE "C") FROM (
    SELECT tool, jsonb_build_object(
        'name', tool,
        'description', description || ' Read-only.' || CASE WHEN is_question THEN
            ' no_evidence means that nothing recorded says so, never that it is not so.'
            ' The diagnostics say if the answer may be incomplete.' ELSE '' END
            || CASE WHEN tool IN ('what_depends_on', 'which_outputs_depend_on') THEN
            ' "outputs" names the relations, results, terms and products reached, however small max_rows is.'
            ELSE '' END,
        'inputSchema', jsonb_build_object(
            'type', 'object', 'properties', jsonb_object_agg(name, schema),
            'required', coalesce(jsonb_agg(name ORDER BY name) FILTER (WHERE is_required), '[]'),
            'additionalProperties', false),
        'annotations', jsonb_build_object('readOnlyHint', true, 'openWorldHint', false)) AS definition
    FROM incql_internal.tool_arguments GROUP BY tool, is_question, description) tools);
CREATE OR REPLACE FUNCTION incql.agent_tools() RETURNS jsonb
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.agent_tools IS 'The read-only tools for agents, as an MCP server lists them.';
CREATE OR REPLACE FUNCTION incql_internal.argument_fault(wanted_tool text, arguments jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN jsonb_typeof(arguments) <> 'object' THEN 'The arguments are not a JSON object.' ELSE (
    SELECT min(CASE
        WHEN a.name IS NULL THEN format('There is no argument "%s".', given.key)
        WHEN coalesce(given.value, 'null') = 'null'
            THEN CASE WHEN a.is_required THEN format('"%s" is required.', a.name) END
        WHEN jsonb_typeof(given.value) <> replace(a.schema ->> 'type', 'integer', 'number')
            THEN format('"%s" must be of type %s.', a.name, a.schema ->> 'type')
        WHEN jsonb_typeof(given.value) <> 'number' THEN NULL
        WHEN given.value NOT BETWEEN a.schema -> 'minimum' AND a.schema -> 'maximum'
             OR given.value::numeric % 1 <> 0
            THEN format('"%s" must be a whole number from %s to %s.', a.name, a.schema -> 'minimum',
                        a.schema -> 'maximum') END)
    FROM (SELECT * FROM incql_internal.tool_arguments WHERE tool = wanted_tool) a
    FULL JOIN jsonb_each(arguments) given ON given.key = a.name) END;
CREATE OR REPLACE FUNCTION incql_internal.outputs_reached(answer incql.graph_answer[])
RETURNS TABLE (kind text, name text, namespace text, depth integer) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM (
        SELECT replace(reached_kind, 'field', 'relation'),
               CASE reached_kind WHEN 'field' THEN regexp_replace(reached_name, '\.(("[^"]*")+|[^."]*)$', '')
                                 ELSE reached_name END,
               CASE reached_id WHEN source_id THEN source_namespace ELSE target_namespace END, min(h.depth)
        FROM unnest(answer) h
        WHERE result = 'found' AND reached_kind IN ('field', 'relation', 'result', 'semantic_target', 'data_product')
        GROUP BY 1, 2, 3) o (kind, name, namespace, depth)
    WHERE o.namespace IS NULL OR (o.namespace, o.name) NOT IN (
        SELECT coalesce(source_namespace, target_namespace),
               CASE WHEN source_namespace IS NULL THEN target_name ELSE source_name END
        FROM unnest(answer) WHERE edge_kind = 'binds_to' AND (source_namespace IS NULL) <> (target_namespace IS NULL));
END;
CREATE OR REPLACE FUNCTION incql_internal.answer_json(tool text, answer incql.graph_answer[]) RETURNS jsonb
LANGUAGE sql STABLE SET timezone = 'UTC'
BEGIN ATOMIC
    WITH spelled AS (
        SELECT a.*, jsonb_strip_nulls(
            to_jsonb(a) - '{result,ordinality,projection_rule}'::text[] || jsonb_build_object(
                'edge_id', edge_id::text, 'source_id', source_id::text, 'target_id', target_id::text,
                'via_id', via_id::text, 'reached_id', reached_id::text)) AS entry
        FROM unnest(answer) WITH ORDINALITY a
    ), sized AS (
        SELECT *, sum(octet_length(entry::text)) OVER (ORDER BY ordinality) <= 200000 AS fits FROM spelled
    )
    SELECT jsonb_build_object(
        'tool', tool, 'projection_rule', min(projection_rule),
        'result', coalesce(min(result) FILTER (WHERE result NOT IN ('found', 'incomplete')),
                           CASE WHEN bool_and(fits) THEN 'found' ELSE 'truncated' END),
        'matched', coalesce(jsonb_agg(DISTINCT jsonb_build_object(
            'id', coalesce(via_id, source_id)::text, 'name', coalesce(via_name, source_name)))
            FILTER (WHERE fits AND (depth = 1 OR result = 'no_evidence' AND source_id IS NOT NULL)), '[]'),
        'hops', coalesce(jsonb_agg(entry ORDER BY ordinality) FILTER (WHERE fits AND result = 'found'), '[]'),
        'candidates', coalesce(jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'id', source_id::text, 'kind', source_kind, 'namespace', source_namespace, 'name', source_name))
            ORDER BY ordinality) FILTER (WHERE fits AND result = 'ambiguous'), '[]'),
        'diagnostics', jsonb_path_query_array(coalesce(jsonb_agg(diagnostics ORDER BY ordinality) FILTER (
                           WHERE result IN ('no_evidence', 'truncated', 'incomplete')
                              OR result = 'ambiguous' AND ordinality = 1), '[]'), '$[*][*]')
            || CASE WHEN bool_and(fits) THEN '[]' ELSE incql_internal.diagnostic(
                   'max_bytes_reached', 'the rest of the answer would exceed 200,000 bytes',
                   'Narrow the question.') END)
    FROM sized;
END;
CREATE OR REPLACE FUNCTION incql_internal.outputs_json(answer incql.graph_answer[]) RETURNS jsonb LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT jsonb_build_object(
        'names', coalesce(jsonb_agg(entry ORDER BY place) FILTER (WHERE bytes <= 50000), '[]'),
        'truncated', coalesce(max(bytes), 0) > 50000 OR EXISTS (SELECT FROM unnest(answer) WHERE result = 'truncated'),
        'diagnostics', CASE WHEN (answer[cardinality(answer)]).result = 'found' THEN '[]'
                            ELSE (answer[cardinality(answer)]).diagnostics END)
    FROM (SELECT entry, row_number() OVER nearest AS place, sum(octet_length(entry::text)) OVER nearest AS bytes
          FROM incql_internal.outputs_reached(answer) o,
               jsonb_strip_nulls(jsonb_build_object('kind', o.kind, 'name', o.name, 'namespace', o.namespace)) entry
          WINDOW nearest AS (ORDER BY o.kind <> 'relation', o.depth, o.name COLLATE "C", o.namespace COLLATE "C",
                                      o.kind)) sized;
END;
CREATE OR REPLACE FUNCTION incql_internal.agent_call(tool text, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    fault text;
    argument_list text;
    other_arguments text;
    answer incql.graph_answer[];
    reply jsonb;
BEGIN
    PERFORM incql_internal.require_choice(tool, 'tool', VARIADIC ARRAY(
        SELECT DISTINCT a.tool FROM incql_internal.tool_arguments a ORDER BY 1));
    fault := incql_internal.argument_fault(tool, coalesce(arguments, '{}'));
    IF fault IS NOT NULL THEN
        RAISE EXCEPTION 'invalid arguments for the tool %', tool USING
            ERRCODE = 'invalid_parameter_value', DETAIL = fault,
            HINT = 'incql.agent_tools() gives each tool''s input schema.';
    END IF;

    SELECT string_agg(passed, ', '), string_agg(passed, ', ') FILTER (WHERE a.name <> 'max_rows')
    INTO argument_list, other_arguments
    FROM incql_internal.tool_arguments a,
         coalesce(nullif(arguments -> a.name, 'null'), a.schema -> 'default') value,
         format('%I => %L::%s', a.name,
                CASE jsonb_typeof(value) WHEN 'array' THEN ARRAY(SELECT jsonb_array_elements_text(value))::text
                                         WHEN 'number' THEN value::bigint::text ELSE value #>> '{}' END,
                a.type) passed
    WHERE a.tool = tool AND value IS NOT NULL;
    IF NOT EXISTS (SELECT FROM incql_internal.tool_arguments a WHERE a.tool = tool AND a.is_question) THEN
        EXECUTE format('SELECT incql_internal.%I(%s)', 'tool_' || tool, argument_list) INTO reply;
        RETURN jsonb_build_object('tool', tool) || reply;
    END IF;
    EXECUTE format('SELECT array_agg(a) FROM incql.%I(%s) a', tool, argument_list) INTO answer;
    reply := incql_internal.answer_json(tool, answer);
    IF tool NOT IN ('what_depends_on', 'which_outputs_depend_on') THEN
        RETURN reply;
    END IF;

    -- A few dbt models have more hops than an agent can read, so the outputs come from a longer answer.
    IF EXISTS (SELECT FROM unnest(answer) a WHERE a.result = 'truncated') THEN
        EXECUTE format('SELECT array_agg(a) FROM incql.%I(%s) a', tool,
                       concat_ws(', ', other_arguments, 'max_rows => 20000')) INTO answer;
    END IF;
    RETURN reply || jsonb_build_object('outputs', incql_internal.outputs_json(answer));
END
$$;
CREATE OR REPLACE FUNCTION incql.agent_call(tool text, arguments jsonb DEFAULT '{}') RETURNS jsonb
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.agent_call IS 'Answers one of incql.agent_tools() as bounded JSON.';
CREATE OR REPLACE FUNCTION incql_internal.listed_for_agent(member text, entries jsonb[], max_rows integer) RETURNS jsonb
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT jsonb_build_object(
        member, coalesce(jsonb_agg(entry ORDER BY place) FILTER (WHERE fits), '[]'),
        'result', CASE WHEN count(*) = 0 THEN 'none' WHEN bool_and(fits) THEN 'found' ELSE 'truncated' END)
    FROM (SELECT jsonb_strip_nulls(entry) AS entry, place,
                 place <= max_rows AND sum(octet_length(entry::text)) OVER (ORDER BY place) <= 200000 AS fits
          FROM unnest(entries) WITH ORDINALITY e (entry, place)) sized;
END;
CREATE OR REPLACE FUNCTION incql_internal.tool_search_names(
    words text, node_kind text DEFAULT NULL, max_rows integer DEFAULT 50)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    wanted CONSTANT text[] := regexp_split_to_array(lower(trim(words)), '\s+');
BEGIN
    PERFORM incql_internal.require_words(incql_internal.as_list(node_kind), 'node_kind', incql_internal.node_kinds());
    RETURN incql_internal.listed_for_agent('names', ARRAY(
        WITH assertions AS (
            SELECT * FROM incql_internal.assertion_nodes WHERE ended_at IS NULL
        ), named (id, owner_id, kind, namespace, name) AS (
            SELECT n.node_id, n.owner_id, n.node_kind, n.namespace, n.name
            FROM incql_internal.node_statements n WHERE n.ended_at IS NULL
            UNION
            SELECT n.id, n.owner_id, n.kind, NULL, n.name
            FROM (SELECT unnest(subjects || inputs) FROM assertions
                  UNION SELECT unnest(names) FROM incql_internal.latest_executions(NULL)) mentioned (subject),
                 incql_internal.node('relation', subject) n
            UNION
            SELECT incql_internal.record_node_id('verification_assertion', a.id), NULL, 'verification_assertion',
                   NULL, a.name
            FROM assertions a
        )
        SELECT jsonb_build_object('id', n.id::text, 'kind', n.kind, 'namespace', n.namespace, 'name', n.name)
        FROM named n
        WHERE coalesce(n.kind = node_kind, n.kind NOT IN ('execution_run', 'quality_observation',
                                                          'runtime_lineage_event', 'external_artifact'))
          AND NOT EXISTS (SELECT FROM unnest(wanted) word WHERE strpos(lower(n.name COLLATE "default"), word) = 0)
          AND (incql_internal.sees_restricted()
               OR NOT EXISTS (SELECT FROM incql_internal.restricted_nodes r WHERE r.node_id IN (n.id, n.owner_id)))
        ORDER BY length(n.name), n.name COLLATE "C", n.namespace COLLATE "C" NULLS FIRST, n.id
        LIMIT max_rows + 1), max_rows);
END
$$;
COMMENT ON FUNCTION incql_internal.tool_search_names IS
    'Finds the exact names of relations, fields, jobs, terms and assertions, which the other tools need.';
CREATE OR REPLACE FUNCTION incql_internal.tool_read_gate(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}', max_age interval DEFAULT NULL,
    ignore_severities text[] DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    reasons text;
BEGIN
    BEGIN
        PERFORM incql.gate(assertion, accept, max_age, ignore_severities => ignore_severities);
    EXCEPTION WHEN SQLSTATE 'IQ030' THEN
        GET STACKED DIAGNOSTICS reasons = PG_EXCEPTION_DETAIL;
    END;
    RETURN (SELECT jsonb_build_object(
                'assertion', assertion, 'result', CASE WHEN reasons IS NULL THEN 'open' ELSE 'closed' END,
                'accept', accept, 'reasons', coalesce(string_to_array(reasons, E'\n'), '{}'),
                'lifecycle', s.lifecycle, 'outcome', s.outcome, 'assurance_summary', s.assurance_summary)
            FROM incql_internal.root_state(assertion, NULL, NULL) s);
END
$$;
COMMENT ON FUNCTION incql_internal.tool_read_gate IS
    'Whether the gate of an assertion or a set is open, with the first reasons if it is closed.';
CREATE OR REPLACE FUNCTION incql_internal.assertions_meant(assertion text) RETURNS text[] LANGUAGE sql STABLE STRICT
RETURN assertion || (incql_internal.current_assertion(assertion)).members;
CREATE OR REPLACE FUNCTION incql_internal.tool_list_failures(assertion text DEFAULT NULL, max_rows integer DEFAULT 50)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    meant CONSTANT text[] := incql_internal.assertions_meant(assertion);
BEGIN
    RETURN incql_internal.listed_for_agent('failures', ARRAY(
        SELECT to_jsonb(f) - '{parent_scope,depth,last_run_id}'::text[]
               || jsonb_build_object('severity', a.severity, 'subjects', a.subjects)
        FROM incql.failing_scopes f, incql_internal.find_assertion(f.assertion) a
        WHERE meant IS NULL OR f.assertion = ANY (meant)
        ORDER BY f.is_waived, f.assertion, f.scope LIMIT max_rows + 1), max_rows);
END
$$;
COMMENT ON FUNCTION incql_internal.tool_list_failures IS
    'Lists what has failed, errored or is unsupported now. What was never checked is not here: read the gate.';
CREATE OR REPLACE FUNCTION incql_internal.tool_list_waivers(assertion text DEFAULT NULL, max_rows integer DEFAULT 50)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    meant CONSTANT text[] := incql_internal.assertions_meant(assertion);
BEGIN
    RETURN incql_internal.listed_for_agent('waivers', ARRAY(
        SELECT to_jsonb(w) || jsonb_build_object('waiver_id', w.waiver_id::text)
        FROM incql.open_waivers w WHERE meant IS NULL OR w.assertion = ANY (meant)
        ORDER BY w.assertion, w.scope, w.waiver_id LIMIT max_rows + 1), max_rows);
END
$$;
COMMENT ON FUNCTION incql_internal.tool_list_waivers IS
    'Lists the waivers that are neither revoked nor expired, with who gave each, why, and until when.';
CREATE OR REPLACE FUNCTION incql_internal.rpc_error(id jsonb, code integer, message text) RETURNS jsonb
LANGUAGE sql STABLE
RETURN jsonb_build_object('jsonrpc', '2.0', 'id', id, 'error', jsonb_build_object('code', code, 'message', message));
CREATE OR REPLACE FUNCTION incql_internal.mcp_tool_result(tool text, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer jsonb;
    detail text;
    hint text;
BEGIN
    answer := incql_internal.agent_call(tool, nullif(arguments, 'null'));
    RETURN jsonb_build_object('isError', false, 'structuredContent', answer, 'content',
                              jsonb_build_array(jsonb_build_object('type', 'text', 'text', answer::text)));
EXCEPTION WHEN OTHERS OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN jsonb_build_object('isError', true, 'content', jsonb_build_array(jsonb_build_object(
        'type', 'text', 'text', concat_ws(E'\n', SQLERRM, nullif(detail, ''), nullif(hint, '')))));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.mcp_response(request jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    versions CONSTANT text[] := ARRAY['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05'];
    id CONSTANT jsonb := request -> 'id';
    parameters CONSTANT jsonb := request -> 'params';
    result jsonb;
BEGIN
    IF jsonb_typeof(request) = 'object' AND (request ?| '{result,error}' OR request ? 'method' AND id IS NULL) THEN
        RETURN NULL;
    ELSIF (request ->> 'jsonrpc' = '2.0' AND jsonb_typeof(request -> 'method') = 'string'
           AND jsonb_typeof(id) IN ('string', 'number')) IS NOT TRUE THEN
        RETURN incql_internal.rpc_error(id, -32600, 'This is not a JSON-RPC 2.0 request.');
    END IF;

    CASE request ->> 'method'
    WHEN 'initialize' THEN
        result := jsonb_build_object(
            'protocolVersion', versions[coalesce(array_position(versions, parameters ->> 'protocolVersion'), 1)],
            'capabilities', '{"tools": {}}'::jsonb,
            'serverInfo', jsonb_build_object('name', 'incql', 'version', incql_internal.extension_version()),
            'instructions', 'Evidence on whether data is right, and on what depends on it. Find exact names with '
                            'search_names. Only "verified" and "proven" results were checked by this database.');
    WHEN 'ping' THEN
        result := '{}';
    WHEN 'tools/list' THEN
        result := jsonb_build_object('tools', incql_internal.agent_tools());
    WHEN 'tools/call' THEN
        IF NOT EXISTS (SELECT FROM incql_internal.tool_arguments a WHERE a.tool = parameters ->> 'name') THEN
            RETURN incql_internal.rpc_error(id, -32602, 'There is no such tool.');
        END IF;
        result := incql_internal.mcp_tool_result(parameters ->> 'name', parameters -> 'arguments');
    ELSE
        RETURN incql_internal.rpc_error(id, -32601, 'There is no such method.');
    END CASE;
    RETURN jsonb_build_object('jsonrpc', '2.0', 'id', id, 'result', result);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.mcp_reply(message text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    request jsonb;
BEGIN
    BEGIN
        request := message::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        RETURN incql_internal.rpc_error(NULL, -32700, 'The message is not valid JSON.');
    END;
    IF jsonb_typeof(request) = 'array' AND request <> '[]' THEN
        RETURN (SELECT jsonb_agg(response)
                FROM jsonb_array_elements(request) batched, incql_internal.mcp_response(batched) response
                WHERE response IS NOT NULL);
    END IF;
    RETURN incql_internal.mcp_response(request);
END
$$;
CREATE OR REPLACE FUNCTION incql.mcp_reply(message text) RETURNS jsonb
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.mcp_reply IS
    'Answers one message of the Model Context Protocol with the agents'' tools. NULL if it needs no reply.';
GRANT EXECUTE ON FUNCTION incql.mcp_reply TO incql_reader;
COMMENT ON TYPE incql.import_result IS 'What an import stored, and how much of it reached the graph.';
CREATE OR REPLACE FUNCTION incql_internal.record_imported(
    artifacts incql_internal.artifact_draft[], statements incql_internal.imported_statement[],
    OUT recorded bigint, OUT outdated bigint, OUT superseding bigint, OUT last_id bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    results incql_internal.recorded_artifact[];
BEGIN
    -- Anyone may deliver again what is already stored, since that changes nothing.
    PERFORM incql_internal.require_own_artifact(d.name)
    FROM unnest(artifacts) d
    WHERE EXISTS (SELECT FROM incql_internal.artifact_records a WHERE a.name = d.name OFFSET 0)
      AND NOT EXISTS (
          SELECT FROM incql_internal.artifact_records a
          WHERE (a.name, a.fingerprint, a.is_restricted) = (d.name, d.fingerprint, d.is_restricted)
            AND (EXISTS (SELECT FROM incql_internal.live_artifacts live
                         WHERE live.name = a.name
                           AND (live.id = a.id OR (live.effective_at, live.fingerprint)
                                                  > (a.effective_at, a.fingerprint))))
          OFFSET 0);

    results := ARRAY(SELECT r FROM incql_internal.record_graph(
        artifacts,
        ARRAY(SELECT incql_internal.draft_node(
                         s.artifact, incql_internal.node(s.kind, s.name, s.namespace, s.field), s.basis,
                         'attested', s.status, s.event_time, attributes => s.attributes)
              FROM unnest(statements) s WHERE s.edge_kind IS NULL),
        ARRAY(SELECT incql_internal.draft_edge(
                         s.artifact, incql_internal.node(s.kind, s.name, s.namespace, s.field),
                         s.edge_kind,
                         incql_internal.node(s.target_kind, s.target_name, s.target_namespace,
                                             s.target_field),
                         s.layer, s.basis, 'attested', s.outcome, s.status,
                         is_summary => s.is_summary, event_time => s.event_time)
              FROM unnest(statements) s WHERE s.edge_kind IS NOT NULL)) r);

    PERFORM incql_internal.report_openlineage_tests(array_agg(s))
    FROM unnest(statements) s
    WHERE s.kind = 'quality_observation' AND s.edge_kind IS NULL AND s.basis = 'openlineage'
      AND s.artifact IN (SELECT name FROM unnest(results) WHERE status = 'recorded'
                         EXCEPT SELECT name FROM unnest(artifacts) WHERE is_restricted)
    HAVING count(*) > 0;

    SELECT count(*) FILTER (WHERE r.status = 'recorded'), count(*) FILTER (WHERE r.status = 'outdated'),
           count(*) FILTER (WHERE r.status = 'recorded' AND a.revision > 1), max(a.id)
    INTO recorded, outdated, superseding, last_id
    FROM unnest(results) r,
         LATERAL (SELECT * FROM incql_internal.artifact_records WHERE id = r.artifact_id OFFSET 0) a
    WHERE a.restricted_id IS NOT NULL;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.import_documents(
    document text, format text, namespace text, is_restricted boolean)
RETURNS incql.import_result LANGUAGE c AS 'MODULE_PATHNAME', 'incql_import_documents';
CREATE OR REPLACE FUNCTION incql_internal.import_artifact(document text, format text, namespace text, visibility text)
RETURNS incql.import_result LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bundle CONSTANT jsonb := incql_internal.as_bundle(document, format);
BEGIN
    IF bundle IS NOT NULL THEN
        RETURN incql_internal.import_bundle(bundle, namespace, incql_internal.is_restricted(visibility));
    END IF;
    RETURN incql_internal.import_documents(document, format, namespace,
                                           incql_internal.is_restricted(visibility));
END
$$;
CREATE OR REPLACE FUNCTION incql.import_artifact(
    document text, format text DEFAULT NULL, namespace text DEFAULT NULL,
    visibility text DEFAULT 'public')
RETURNS incql.import_result LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.import_artifact IS
    'Imports lineage events, contracts, products, dbt artifacts or bundles, as attested evidence.';
CREATE OR REPLACE FUNCTION incql_internal.local_names(namespace text, name text) RETURNS SETOF text
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT local_name
    FROM incql_internal.live_bindings b, incql_internal.bound_name(b.binding, local_names.name) local_name
    WHERE b.namespace = local_names.namespace AND NOT b.is_restricted AND local_name IS NOT NULL
    ORDER BY (b.binding).relation IS NULL, length((b.binding).prefix) DESC;
END;
CREATE OR REPLACE FUNCTION incql_internal.last_outside_result(assertion_id bigint) RETURNS SETOF incql.observations
LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT o.* FROM incql_internal.latest_run(assertion_id) r,
                    LATERAL (SELECT * FROM incql.observations WHERE run_id = r.id ORDER BY id DESC LIMIT 1) o
    WHERE o.origin = 'reported' AND o.assurance = 'attested'
      AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = o.id);
END;
CREATE OR REPLACE FUNCTION incql_internal.report_outside_test(
    assertion incql.assertions, outcome incql.outcome, event_time timestamptz, basis text, evidence text[],
    details jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    moment CONSTANT timestamptz := least(event_time, clock_timestamp());
    run incql.runs;
BEGIN
    IF EXISTS (SELECT FROM incql_internal.last_outside_result(assertion.id) o
               WHERE o.event_time > moment
                  OR (o.event_time, o.outcome, o.evidence, o.details)
                     = (moment, report_outside_test.outcome, report_outside_test.evidence,
                        report_outside_test.details)) THEN
        RETURN;
    END IF;
    run.origin := 'reported';
    run.adapter := assertion.definition ->> 'tool';
    run.id := incql_internal.open_reported_run(run, assertion.name, NULL);

    -- A waiver goes on covering a failure that is reported again with the same measurements.
    PERFORM incql.observe(
        run.id, assertion.name, 'complete', outcome, 'attested', basis => basis, event_time => moment,
        evidence => evidence, details => details,
        fingerprint => CASE WHEN outcome = 'failed' THEN incql_internal.fingerprint_of(details) END);
    PERFORM incql_internal.end_run(run.id, 'complete');
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_outside_test(name text, intent text, severity text, definition jsonb)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest CONSTANT incql.assertions := (SELECT a FROM incql_internal.find_assertion(name) a);
    draft incql.assertions;
    revision_id bigint;
BEGIN
    SELECT name, 'declared', intent, severity, definition,
           ARRAY(SELECT DISTINCT local_name COLLATE "C"
                 FROM jsonb_array_elements_text(definition -> 'datasets') dataset,
                      incql_internal.local_names(definition ->> 'namespace', dataset) local_name ORDER BY 1)
    INTO draft.name, draft.kind, draft.intent, draft.severity, draft.definition, draft.subjects;
    IF (draft.intent, draft.severity, draft.definition, draft.subjects)
       IS NOT DISTINCT FROM (latest.intent, latest.severity, latest.definition, latest.subjects) THEN
        RETURN;
    END IF;
    revision_id := incql_internal.revise_assertion(draft);
    PERFORM incql_internal.reinstate(name, 'back in the dbt project') WHERE latest.definition = '{"tool": "dbt"}';

    -- A new revision starts without evidence. But this is the same test, and its failure must not vanish.
    PERFORM incql_internal.report_outside_test(a, o.outcome, o.event_time, o.basis, o.evidence, o.details)
    FROM incql.assertions a, incql_internal.last_outside_result(latest.id) o
    WHERE a.id = revision_id AND a.definition = latest.definition;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.rebind_outside_tests() RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.declare_outside_test(a.name, a.intent, a.severity, a.definition)
    FROM incql.assertions a
    WHERE a.kind = 'declared' AND a.definition ? 'datasets'
      AND a.id = (SELECT id FROM incql_internal.find_assertion(a.name))
    ORDER BY a.name;
END;
CREATE OR REPLACE FUNCTION incql_internal.add_to_set(name text, members text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    latest CONSTANT incql.assertions := (SELECT a FROM incql_internal.find_assertion(name) a);
BEGIN
    IF (members <@ latest.members) IS NOT TRUE THEN
        PERFORM incql_internal.declare_assertion_set(name, latest.members || members, latest.intent);
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_openlineage_tests(results incql_internal.imported_statement[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    result record;
    jobs text[];
    names text[];
BEGIN
    FOR result IN
        SELECT r.*, r.attributes ->> 'assertion' AS test, incql.scope_name(format(
                   'openlineage:%s.%s', replace(r.attributes ->> 'assertion', '/', '.'),
                   substr(incql_internal.fingerprint_of(jsonb_build_array(
                              r.namespace, r.attributes -> 'assertion', r.attributes -> 'job')), 8, 8))) AS assertion
        FROM unnest(results) r ORDER BY assertion, r.event_time, r.status = 'failed'
    LOOP
        PERFORM incql_internal.declare_outside_test(
            result.assertion, result.test || ' passes', lower(result.attributes ->> 'severity'),
            jsonb_strip_nulls(jsonb_build_object(
                'tool', 'openlineage', 'namespace', result.namespace, 'column', result.attributes -> 'column',
                'datasets', jsonb_build_array(result.attributes -> 'dataset'))));
        PERFORM incql_internal.report_outside_test(a, result.status::incql.outcome, result.event_time,
                                                   'openlineage', ARRAY[result.artifact], NULL)
        FROM incql_internal.find_assertion(result.assertion) a;
        jobs := array_append(jobs, result.attributes ->> 'job');
        names := array_append(names, result.assertion);
    END LOOP;
    PERFORM incql_internal.add_to_set(incql.scope_name('openlineage:' || job), members)
    FROM (SELECT job, array_agg(DISTINCT name) AS members FROM unnest(jobs, names) tests (job, name)
          WHERE job IS NOT NULL GROUP BY job ORDER BY job) sets;
END
$$;
CREATE INDEX dbt_manifest_repeats ON incql_internal.artifact_records ((details ->> 'invocation_id'))
    WHERE format = 'dbt_manifest_repeat';
CREATE OR REPLACE FUNCTION incql_internal.dbt_manifest_of(invocation text)
RETURNS SETOF incql_internal.artifact_records LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql_internal.artifact_records a
    WHERE a.id = ANY (ARRAY(
              SELECT id FROM incql_internal.artifact_records
              WHERE format = 'dbt_manifest' AND details ->> 'invocation_id' = invocation
              UNION ALL
              SELECT (details -> 'manifest_id')::bigint FROM incql_internal.artifact_records
              WHERE format = 'dbt_manifest_repeat' AND details ->> 'invocation_id' = invocation))
      AND NOT EXISTS (SELECT FROM incql_internal.artifact_endings e
                      WHERE e.artifact_id = a.id AND e.status = 'retracted')
    ORDER BY a.effective_at DESC, a.id DESC LIMIT 1;
END;
CREATE OR REPLACE FUNCTION incql_internal.dbt_node(artifact bigint, node_name text)
RETURNS SETOF incql_internal.node_records LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql_internal.node_records n
    WHERE n.name = node_name COLLATE "C" AND n.artifact_id + 0 = artifact OFFSET 0;
END;
CREATE OR REPLACE FUNCTION incql_internal.report_dbt_result(
    node incql_internal.node_records, result incql_internal.node_records, is_live boolean,
    takes_passes boolean DEFAULT true)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c record;
BEGIN
    FOR c IN SELECT * FROM jsonb_to_recordset(node.attributes -> 'checks') AS checks (
        name text, set_name text, intent text, severity text, definition jsonb, passes_on_warn boolean,
        is_optional boolean)
    LOOP
        IF c.is_optional AND is_live THEN
            PERFORM incql_internal.declare_outside_test(c.name, c.intent, c.severity, c.definition);
            PERFORM incql_internal.add_to_set(c.set_name, ARRAY[c.name]);
        END IF;
        PERFORM incql_internal.report_outside_test(
            a, outcome::incql.outcome, result.event_time, result.basis, ARRAY[result.source_artifact],
            result.attributes - 'job')
        FROM incql_internal.find_assertion(c.name) a,
             LATERAL (SELECT CASE WHEN c.passes_on_warn AND result.attributes ->> 'reported_status' = 'warn'
                                  THEN 'passed' ELSE result.status END) said (outcome)
        WHERE a.definition = c.definition AND (takes_passes OR outcome <> 'passed');
    END LOOP;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.dbt_was_built(status text) RETURNS boolean
LANGUAGE sql STABLE
RETURN status IN ('success', 'partial success', 'warn');
CREATE OR REPLACE FUNCTION incql_internal.report_dbt_results(
    manifest incql_internal.artifact_records, results incql_internal.artifact_records, unique_ids text[],
    takes_passes boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    invocation CONSTANT text := results.details ->> 'invocation_id';
    is_live CONSTANT boolean := EXISTS (SELECT FROM incql_internal.live_artifacts WHERE id = manifest.id);
    built record;
BEGIN
    -- Assertions are for every reader, so a restricted document gives none.
    IF manifest.is_restricted OR results.is_restricted THEN
        RETURN;
    END IF;
    PERFORM incql_internal.report_dbt_result(node, result, is_live, takes_passes)
    FROM (SELECT DISTINCT unnest(unique_ids) ORDER BY 1) ids (unique_id),
         incql_internal.dbt_node(results.id, unique_id || '#' || invocation) result,
         incql_internal.dbt_node(manifest.id, unique_id) node
    WHERE result.node_kind = 'quality_observation';

    SELECT array_agg(node.attributes ->> 'relation') AS relations,
           max(result.event_time) AS event_time INTO built
    FROM unnest(unique_ids) unique_id,
         incql_internal.dbt_node(results.id, unique_id || '#' || invocation) result,
         incql_internal.dbt_node(manifest.id, unique_id) node
    WHERE incql_internal.dbt_was_built(result.status) AND node.attributes ? 'relation';

    PERFORM incql_internal.report_outside_test(a, 'skipped', built.event_time, results.format, ARRAY[results.name],
                                               '{"reason": "its model was built again, and it did not run"}')
    FROM incql_internal.find_assertion(
             incql.scope_name('dbt:' || substr(manifest.name, length('dbt_manifest:') + 1))) project,
         unnest(project.members) member, incql_internal.find_assertion(member) a
    WHERE a.definition -> 'datasets' ?| built.relations AND starts_with(a.intent, 'test.')
      AND NOT EXISTS (
          SELECT FROM incql_internal.dbt_node(results.id, left(a.intent, -length(' passes')) || '#' || invocation) r
          WHERE r.node_kind = 'quality_observation')
      AND EXISTS (SELECT FROM incql_internal.last_outside_result(a.id) o WHERE o.outcome = 'passed');
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.join_dbt_results(
    manifest incql_internal.artifact_records, results incql_internal.artifact_records, unique_ids text[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    invocation CONSTANT text := results.details ->> 'invocation_id';
    joined CONSTANT text :=
        CASE results.format WHEN 'dbt_sources' THEN 'dbt_freshness:' ELSE 'dbt_invocation:' END || invocation;
    is_restricted CONSTANT boolean := manifest.is_restricted OR results.is_restricted;
    status text;
BEGIN
    -- The model's own edges say what a run read, field by field where that is known.
    SELECT r.status INTO status FROM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(
            joined, 'runtime_observations', 'dbt_invocation',
            incql_internal.fingerprint_of(
                jsonb_build_array(manifest.name, manifest.fingerprint, results.fingerprint)),
            is_restricted => is_restricted,
            details => jsonb_build_object('manifest', manifest.name, 'results', results.name))],
        NULL,
        ARRAY(SELECT incql_internal.draft_edge(
                  joined, incql_internal.node(result.node_kind, result.name, result.namespace), e.kind,
                  incql_internal.node(e.target_kind, e.target, node.namespace), 'observed',
                  results.format, outcome => CASE e.kind WHEN 'observes' THEN result.status END,
                  status => result.attributes ->> 'reported_status', is_summary => e.kind = 'reads',
                  event_time => result.event_time)
              FROM unnest(unique_ids) unique_id,
                   incql_internal.dbt_node(results.id, unique_id || '#' || invocation) result,
                   incql_internal.dbt_node(manifest.id, unique_id) node,
                   LATERAL (SELECT incql_internal.dbt_was_built(result.status)) built (was_built),
                   LATERAL (SELECT CASE result.node_kind WHEN 'quality_observation' THEN 'observes'
                                                         ELSE 'depends_on' END, node.node_kind, node.name
                            UNION ALL
                            SELECT 'writes', 'relation', node.attributes ->> 'relation' WHERE was_built
                            UNION ALL
                            SELECT 'reads', 'relation', parent
                            FROM jsonb_array_elements_text(node.attributes -> 'reads') parent WHERE was_built
                           ) e (kind, target_kind, target)
              WHERE e.target IS NOT NULL)) r;

    PERFORM incql_internal.report_dbt_results(manifest, results, unique_ids, true) WHERE status = 'recorded';
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.join_dbt_invocation(
    invocation text, unique_ids text[], imported_format text, namespace text)
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    manifest incql_internal.artifact_records := (SELECT a FROM incql_internal.dbt_manifest_of(invocation) a);
BEGIN
    -- "dbt source freshness" is a command of its own, whose manifest the next command overwrites.
    -- So its results may also go with the one live manifest that has their sources in that namespace.
    IF manifest.id IS NULL AND imported_format = 'dbt_sources' THEN
        SELECT a.* INTO manifest FROM incql_internal.artifact_records a
        WHERE a.id = (SELECT min(n.artifact_id)
                      FROM incql_internal.node_records n JOIN incql_internal.live_artifacts m ON m.id = n.artifact_id
                      WHERE n.name = ANY (unique_ids) AND m.format = 'dbt_manifest'
                        AND n.namespace = coalesce(join_dbt_invocation.namespace,
                                                   'dbt://' || substr(m.name, length('dbt_manifest:') + 1))
                      HAVING count(DISTINCT n.artifact_id) = 1);
    END IF;
    PERFORM incql_internal.join_dbt_results(manifest, a, unique_ids)
    FROM incql_internal.artifact_records a
    WHERE manifest.id IS NOT NULL AND a.name IN ('dbt_run_results:' || invocation, 'dbt_sources:' || invocation)
      AND imported_format IN (a.format, 'dbt_manifest')
      AND EXISTS (SELECT FROM incql_internal.live_artifacts live WHERE live.id = a.id);

    -- The manifest may never come, as a later command may have overwritten it. The results may be of
    -- another target, and so lift nothing. But no gate that they may be for stays open over their failures.
    IF manifest.id IS NULL AND imported_format = 'dbt_run_results' THEN
        PERFORM incql_internal.report_dbt_results(m, a, unique_ids, false)
        FROM incql_internal.artifact_records a, incql_internal.artifact_records m
        WHERE a.id = (SELECT id FROM incql_internal.live_artifacts WHERE name = 'dbt_run_results:' || invocation)
          AND m.id IN (SELECT n.artifact_id
                       FROM incql_internal.node_records n
                       JOIN incql_internal.live_artifacts live ON live.id = n.artifact_id
                       WHERE n.name = ANY (unique_ids) AND live.format = 'dbt_manifest');
    END IF;
    RETURN manifest.id IS NOT NULL;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.compiled_lineage(code text, relation text, local_names jsonb) RETURNS jsonb
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_compiled_lineage';
CREATE OR REPLACE VIEW incql_internal.traced_dbt_models AS
SELECT id, name, details ->> 'manifest' AS manifest, details ->> 'model' AS model, details
FROM incql_internal.live_artifacts
WHERE name >= 'dbt_lineage:' AND name < 'dbt_lineage;';
CREATE OR REPLACE FUNCTION incql_internal.trace_dbt_models(manifest incql_internal.artifact_records, nodes jsonb)
RETURNS TABLE (model text, reason text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    visibility CONSTANT text := CASE WHEN manifest.is_restricted THEN 'restricted' ELSE 'public' END;
    m record;
    lineage jsonb;
    views text[];
    artifacts incql_internal.artifact_draft[];
    drafts incql_internal.node_draft[];
    edges incql_internal.edge_draft[];
    edge incql_internal.edge_draft;
    field incql_internal.node_draft;
BEGIN
    FOR m IN
        SELECT n.name, n.namespace, n.attributes, bound.relation, entry.value ->> 'language' AS language,
               coalesce(entry.value ->> 'compiled_code', entry.value ->> 'compiled_sql') AS code,
               format('dbt_lineage:%s %s', substr(manifest.name, length('dbt_manifest:') + 1), n.name) AS artifact
        FROM jsonb_each(nodes) entry, incql_internal.dbt_node(manifest.id, entry.key) n,
             LATERAL (SELECT * FROM incql_internal.local_names(n.namespace, n.attributes ->> 'relation')
                      LIMIT 1) bound (relation)
        WHERE entry.value ->> 'resource_type' IN ('model', 'snapshot') ORDER BY n.name
    LOOP
        -- A view's own definition is better evidence than the code that it was made from.
        IF EXISTS (SELECT FROM pg_class c
                   WHERE c.oid = to_regclass(m.relation) AND c.relkind IN ('v', 'm')
                     AND has_table_privilege(incql_internal.caller(), c.oid, 'SELECT')) THEN
            lineage := jsonb_build_object('outputs', '[]'::jsonb, 'views', ARRAY[m.relation]);
        ELSIF m.code IS NULL THEN
            RETURN QUERY SELECT m.name::text, 'the manifest has no compiled code for it'
                         WHERE NOT EXISTS (SELECT FROM incql_internal.live_artifacts a WHERE a.name = m.artifact);
            CONTINUE;
        ELSIF m.language <> 'sql' THEN
            lineage := jsonb_build_object('error', 'it is not written in SQL');
        ELSE
            lineage := incql_internal.compiled_lineage(m.code, m.relation, (
                SELECT coalesce(jsonb_object_agg(outside, local_name), '{}')
                FROM jsonb_array_elements_text(m.attributes -> 'reads' || (m.attributes -> 'relation')) outside,
                     LATERAL (SELECT * FROM incql_internal.local_names(m.namespace, outside)
                              LIMIT 1) bound (local_name)));
        END IF;
        IF lineage ? 'error' THEN
            INSERT INTO incql_internal.artifact_endings (artifact_id, status)
            SELECT a.id, 'superseded' FROM incql_internal.live_artifacts a WHERE a.name = m.artifact
            ON CONFLICT DO NOTHING;
            RETURN QUERY SELECT m.name::text, lineage ->> 'error';
            CONTINUE;
        END IF;

        views := views || ARRAY(SELECT jsonb_array_elements_text(lineage -> 'views'));
        artifacts := array_append(artifacts, incql_internal.lineage_artifact(
            m.artifact, 'dbt_lineage', lineage || jsonb_build_object('model', m.attributes), visibility,
            jsonb_build_object('manifest', manifest.name, 'model', m.name, 'namespace', m.namespace,
                               'name', m.attributes -> 'relation', 'relation', m.relation)));
        CONTINUE WHEN EXISTS (
            SELECT FROM incql_internal.live_artifacts a
            WHERE (a.name, a.fingerprint, a.is_restricted)
                  = (m.artifact, (artifacts[cardinality(artifacts)]).fingerprint, manifest.is_restricted));
        FOR field IN
            SELECT d.* FROM (SELECT NULL UNION ALL
                             SELECT jsonb_array_elements_text(lineage #> '{outputs,0,fields}')) f (name),
                 incql_internal.draft_node(m.artifact, incql_internal.node('relation', m.relation, NULL, f.name),
                                           'dbt_compiled_code') d
            WHERE lineage -> 'outputs' <> '[]'
        LOOP
            drafts := array_append(drafts, field);
        END LOOP;
        FOR edge IN
            SELECT * FROM incql_internal.lineage_edges(m.artifact, lineage, 'dbt_compiled_code', 'attested', NULL)
            UNION ALL
            SELECT d.* FROM (SELECT 'reads', jsonb_array_elements_text(m.attributes -> 'reads')
                             UNION ALL SELECT 'writes', m.attributes ->> 'relation') e (kind, relation),
                 incql_internal.draft_edge(
                     m.artifact, incql_internal.node('plan', m.name, m.namespace), e.kind,
                     incql_internal.node('relation', e.relation, m.namespace), 'imported', 'dbt_manifest',
                     is_summary => true) d
        LOOP
            edges := array_append(edges, edge);
        END LOOP;
    END LOOP;
    PERFORM incql_internal.capture_views(ARRAY(SELECT DISTINCT unnest(views)), visibility, true);
    PERFORM incql_internal.record_graph(artifacts, drafts, edges) WHERE artifacts IS NOT NULL;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_dbt_tests(set_name text, checks jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier CONSTANT text[] := (SELECT a.members FROM incql_internal.find_assertion(set_name) a);
    members text[];
    c record;
BEGIN
    FOR c IN
        SELECT d.* FROM jsonb_array_elements(checks) of_node,
               jsonb_to_recordset(of_node) d (name text, intent text, severity text, definition jsonb,
                                              is_optional boolean)
        WHERE NOT d.is_optional OR EXISTS (SELECT FROM incql_internal.find_assertion(d.name) a
                                           WHERE a.definition = d.definition)
        ORDER BY d.name
    LOOP
        PERFORM incql_internal.declare_outside_test(c.name, c.intent, c.severity, c.definition);
        members := array_append(members, c.name);
    END LOOP;
    PERFORM incql_internal.declare_outside_test(gone.name, 'no longer in the dbt project', NULL, '{"tool": "dbt"}'),
            incql_internal.retire(gone.name, 'no longer in the dbt project')
    FROM (SELECT unnest(earlier) EXCEPT SELECT unnest(members)) gone (name), incql_internal.find_assertion(gone.name) a
    WHERE a.definition ->> 'tool' = 'dbt';
    PERFORM incql_internal.declare_assertion_set(set_name, members, 'The dbt project''s tests pass')
    WHERE members IS NOT NULL;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.adopt_dbt_manifest(
    manifest_name text, manifest_fingerprint text, invocation text, written_at timestamptz, set_name text,
    checks jsonb, nodes jsonb)
RETURNS TABLE (model text, reason text) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    manifest incql_internal.artifact_records;
BEGIN
    SELECT * INTO manifest FROM incql_internal.live_artifacts a
    WHERE (a.name, a.fingerprint) = (manifest_name, manifest_fingerprint);
    IF NOT FOUND THEN
        RETURN;
    END IF;
    IF invocation IS NOT NULL
       AND NOT EXISTS (SELECT FROM incql_internal.dbt_manifest_of(invocation) a WHERE a.id = manifest.id) THEN
        PERFORM incql_internal.require_own_artifact(manifest.name);
        PERFORM incql_internal.record_graph(ARRAY[incql_internal.draft_artifact(
            'repeat:' || manifest.name, 'catalog', 'dbt_manifest_repeat',
            incql_internal.fingerprint_of(jsonb_build_array(manifest.fingerprint, invocation)), written_at,
            manifest.is_restricted,
            details => jsonb_build_object('invocation_id', invocation, 'manifest_id', manifest.id))], NULL, NULL);
    END IF;

    -- Anyone may deliver a manifest again, but that must change nothing.
    IF written_at < incql_internal.last_effective_at(manifest.name, manifest.effective_at)
       OR NOT (incql_internal.caller_has_role(manifest.recorded_by)
               OR incql_internal.caller_has_role('incql_approver')) THEN
        RETURN;
    END IF;
    PERFORM incql_internal.declare_dbt_tests(set_name, checks) WHERE checks IS NOT NULL AND NOT manifest.is_restricted;
    INSERT INTO incql_internal.artifact_endings (artifact_id, status)
    SELECT t.id, 'dropped' FROM incql_internal.traced_dbt_models t
    WHERE t.manifest = manifest_name AND NOT nodes ? t.model ON CONFLICT DO NOTHING;
    RETURN QUERY SELECT * FROM incql_internal.trace_dbt_models(manifest, nodes);

    -- A project may be bound later, or in part. But a binding that covers no model has the wrong prefix.
    RETURN QUERY
    WITH models AS (
        SELECT n.name::text, n.namespace, n.attributes ->> 'relation' AS relation
        FROM jsonb_object_keys(nodes) id, incql_internal.dbt_node(manifest.id, id) n WHERE n.attributes ? 'relation'
    )
    SELECT m.name, format('the bindings of %s cover neither "%s" nor any other model. Their prefix must be the '
                          'database''s name there, and a dot', m.namespace, m.relation)
    FROM (SELECT * FROM models ORDER BY name LIMIT 1) m
    WHERE EXISTS (SELECT FROM incql_internal.live_bindings b WHERE b.namespace = m.namespace AND NOT b.is_restricted)
      AND NOT EXISTS (SELECT FROM models, incql_internal.local_names(models.namespace, models.relation));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.rebind_dbt_models() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored incql_internal.artifact_records;
    untraced text;
BEGIN
    INSERT INTO incql_internal.artifact_endings (artifact_id, status)
    SELECT t.id, 'dropped' FROM incql_internal.traced_dbt_models t
    WHERE NOT EXISTS (SELECT FROM incql_internal.live_artifacts a WHERE a.name = t.manifest)
       OR t.details ->> 'relation' NOT IN (
              SELECT incql_internal.local_names(t.details ->> 'namespace', t.details ->> 'name'))
    ON CONFLICT DO NOTHING;

    FOR stored IN
        SELECT a.* FROM incql_internal.live_artifacts a JOIN pg_roles importer ON importer.rolname = a.recorded_by
        WHERE a.name >= 'dbt_manifest:' AND a.name < 'dbt_manifest;'
          AND pg_has_role(importer.oid, (SELECT oid FROM pg_roles WHERE rolname = incql_internal.caller()), 'USAGE')
    LOOP
        SELECT string_agg(m.model, ', ') INTO untraced
        FROM incql.restricted_details d, incql_internal.trace_dbt_models(
                 stored, ((d.content ->> 'document')::jsonb -> 'nodes')
                         - ARRAY(SELECT t.model FROM incql_internal.traced_dbt_models t
                                 WHERE t.manifest = stored.name)) m
        WHERE d.id = stored.restricted_id AND d.content ? 'document';
        IF untraced IS NOT NULL THEN
            RAISE WARNING 'some dbt models have no column lineage' USING
                DETAIL = format('They are %s.', untraced), HINT = 'Import the manifest again to see why.';
        END IF;
    END LOOP;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.reread_contract(document text, format text) RETURNS SETOF jsonb
LANGUAGE c STABLE STRICT ROWS 50 AS 'MODULE_PATHNAME', 'incql_reread_contract';
GRANT EXECUTE ON FUNCTION incql_internal.reread_contract TO incql_reader;
CREATE OR REPLACE VIEW incql_internal.clause_statements WITH (security_barrier) AS
SELECT n.artifact_id, n.namespace, n.attributes FROM incql_internal.node_statements n
WHERE n.node_kind = 'contract_clause' AND n.ended_at IS NULL AND n.attributes -> 'reading' = '2'
UNION ALL
SELECT a.id, a.name,
       coalesce((SELECT n.attributes FROM incql_internal.node_records n
                 WHERE a.diagnostics @> '[{"code": "credentials_removed"}]'
                   AND clause ->> 'kind' IN ('pattern', 'accepted_values', 'metric', 'sql')
                   AND (n.node_id, n.artifact_id) = (node.id, a.id) AND n.attributes ->> 'kind' = 'custom'),
                jsonb_build_object('contract', substr(a.name, length('contract:') + 1)) || clause)
FROM incql_internal.live_artifacts a,
     incql_internal.reread_contract((SELECT r.content ->> 'document' FROM incql.restricted_details r
                                     WHERE r.id = a.restricted_id), a.format) AS clause,
     incql_internal.node('contract_clause', concat_ws('/', clause ->> 'dataset', clause ->> 'clause'), a.name) node
WHERE a.family = 'contracts' AND a.format IN ('odcs', 'datacontract')
  AND (SELECT n.attributes -> 'reading' FROM incql_internal.node_records n
       WHERE n.artifact_id = a.id AND n.node_kind = 'contract_clause' LIMIT 1) IS DISTINCT FROM '2'
  AND ((SELECT incql_internal.sees_restricted())
       OR NOT a.is_restricted AND node.id NOT IN (TABLE incql_internal.restricted_nodes));
CREATE OR REPLACE VIEW incql.contract_clauses AS
SELECT n.attributes ->> 'contract' AS contract, n.attributes ->> 'dataset' AS dataset,
       n.attributes ->> 'clause' AS clause, n.attributes ->> 'kind' AS kind,
       ARRAY(SELECT jsonb_array_elements_text(n.attributes -> 'columns')) AS columns,
       coalesce(n.attributes -> 'params', '{}') AS params, n.attributes ->> 'severity' AS severity,
       (n.attributes -> 'is_nested')::boolean AS is_nested,
       concat_ws('/', incql.scope_name(n.namespace),
                 'dataset=' || incql.scope_name(n.attributes ->> 'dataset'),
                 'clause=' || incql.scope_name(n.attributes ->> 'clause')) AS scope,
       n.artifact_id
FROM incql_internal.clause_statements n;
COMMENT ON VIEW incql.contract_clauses IS 'What each imported contract declares now.';
COMMENT ON COLUMN incql.contract_clauses.scope IS 'Where incql.verify_contract() records its verdict.';
CREATE OR REPLACE FUNCTION incql_internal.dataset_bindings(
    contract incql_internal.live_artifacts, dataset text, with_restricted boolean)
RETURNS TABLE (relation text, author text) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT local_name, b.recorded_by
    FROM (SELECT 1, (contract).name, dataset
          UNION ALL
          SELECT 2, place ->> 'namespace', place ->> 'name'
          FROM incql_internal.node_records n, jsonb_array_elements(n.attributes -> 'locations') place
          WHERE n.node_id = (incql_internal.node('relation', dataset, (contract).name)).id
            AND n.artifact_id = (contract).id) outside (preference, namespace, name)
    -- The prefix spares a call for each binding of another name.
    JOIN incql_internal.live_bindings b
      ON b.namespace = outside.namespace COLLATE "C" AND starts_with(outside.name, (b.binding).prefix),
         incql_internal.bound_name(b.binding, outside.name) local_name
    WHERE local_name IS NOT NULL AND (with_restricted OR NOT b.is_restricted)
    ORDER BY preference FETCH FIRST ROW WITH TIES;
END;
CREATE OR REPLACE FUNCTION incql_internal.require_may_rebind(wanted incql_internal.binding_records) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM incql_internal.live_artifacts contract,
         LATERAL (SELECT DISTINCT c.dataset FROM incql.contract_clauses c
                  WHERE c.artifact_id = contract.id) datasets,
         incql_internal.dataset_bindings(contract, datasets.dataset, true) b
    WHERE contract.name = wanted.namespace AND contract.family = 'contracts'
      AND incql_internal.bound_name(wanted, datasets.dataset) IS NOT NULL
      AND NOT EXISTS (SELECT FROM incql_internal.live_bindings same
                      WHERE (same.namespace, (same.binding).prefix, (same.binding).relation)
                            IS NOT DISTINCT FROM (wanted.namespace, wanted.prefix, wanted.relation))
      AND NOT (incql_internal.caller_has_role(b.author) OR incql_internal.caller_has_role(contract.recorded_by)
               OR incql_internal.caller_has_role('incql_approver'));
    IF FOUND THEN
        RAISE EXCEPTION 'permission denied to bind "%" again', wanted.prefix USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Another role''s binding already says which relation it is.',
            HINT = 'Ask that role, the contract''s importer, or a member of incql_approver.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.bound_clauses(
    document incql_internal.live_artifacts, with_restricted boolean)
RETURNS TABLE (clause incql.contract_clauses, relations text[], referenced text, claim jsonb)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH clauses AS MATERIALIZED (
        SELECT * FROM incql.contract_clauses c WHERE c.artifact_id = (document).id
    ), bindings (by_dataset) AS MATERIALIZED (
        SELECT jsonb_object_agg(dataset, ARRAY(
                   SELECT DISTINCT relation
                   FROM incql_internal.dataset_bindings(document, dataset, with_restricted) ORDER BY 1))
        FROM (SELECT DISTINCT dataset FROM clauses WHERE dataset IS NOT NULL) datasets
    )
    SELECT ROW(c.*)::incql.contract_clauses, ARRAY(SELECT jsonb_array_elements_text(by_dataset -> c.dataset)),
           parent,
           CASE WHEN c.is_nested OR c.params ? 'referenced_paths' THEN NULL
                WHEN c.kind IN ('non_null', 'primary_key_shape', 'accepted_values', 'range_bound')
                THEN c.params - 'zone'
                WHEN c.kind = 'unique_key' THEN '{"nulls_distinct": true}'::jsonb
                WHEN c.kind = 'foreign_key_relationship' AND parent IS NOT NULL
                THEN jsonb_build_object('references', parent, 'referenced_columns', c.params -> 'columns') END
    FROM clauses c, bindings,
         LATERAL (SELECT by_dataset -> (c.params ->> 'dataset')) p (parents),
         LATERAL (SELECT CASE WHEN jsonb_array_length(parents) = 1 THEN parents ->> 0 END) r (parent);
END;
CREATE OR REPLACE FUNCTION incql_internal.contract_definition(
    contract incql_internal.live_artifacts, with_restricted boolean, OUT definition jsonb, OUT subjects text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    SELECT jsonb_build_object('fingerprint', contract.fingerprint, 'relations', jsonb_object_agg(dataset, relations)),
           array_agg(DISTINCT relations[1])
    INTO definition, subjects
    FROM (SELECT DISTINCT (b.clause).dataset, b.relations
          FROM incql_internal.bound_clauses(contract, with_restricted) b
          WHERE cardinality(b.relations) > 0) datasets;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.declare_contract(contract incql_internal.live_artifacts, with_restricted boolean)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
BEGIN
    SELECT * INTO draft.definition, draft.subjects FROM incql_internal.contract_definition(contract, with_restricted);
    draft.name := incql.scope_name(contract.name);
    draft.kind := 'contract';
    draft.intent := 'the bound relations keep the contract';
    draft.scope_model := ARRAY['dataset', 'clause'];
    draft.required_checks := ARRAY['clause'];
    draft.evidence := ARRAY[contract.name];
    RETURN incql_internal.revise_assertion(draft);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.has_local_verdict(constraint_name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM incql_internal.find_assertion(constraint_name) a,
                    incql.project(a.name, clock_timestamp()) s, unnest(s.observation_ids) AS shown (id)
        JOIN incql.observations o USING (id)
        WHERE o.assurance <> 'unknown' AND starts_with(o.basis, 'contract:') IS NOT TRUE);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.attest_contract(name text, to_repeat text[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    contract incql_internal.live_artifacts;
    attested jsonb;
    standing text[] := ARRAY[]::text[];
    withdrawn text[];
    claim record;
BEGIN
    SELECT * INTO contract FROM incql_internal.live_artifacts a WHERE a.name = name AND NOT a.is_restricted;
    SELECT coalesce(jsonb_object_agg(o.scope::text, o.outcome = 'passed' ORDER BY o.id), '{}') INTO attested
    FROM incql.observations o
    WHERE starts_with(o.basis, 'contract:') AND o.check_name = 'constraint' AND o.basis = name;

    FOR claim IN
        SELECT (b.clause).kind, (b.clause).columns, (b.clause).scope, b.claim AS params, relation
        FROM incql_internal.bound_clauses(contract, false) b, unnest(b.relations) relation
        WHERE b.claim IS NOT NULL AND NOT (b.clause).params ? 'zone' ORDER BY 3, 5
    LOOP
        BEGIN
            standing := standing || incql_internal.constraint_name(
                claim.kind, claim.relation, claim.columns,
                incql_internal.constraint_params(claim.kind, claim.columns, claim.params), 'exact@1');
            CONTINUE WHEN attested -> standing[cardinality(standing)] = 'true'
                          OR incql_internal.has_local_verdict(standing[cardinality(standing)]);
            PERFORM incql_internal.attest_constraint(claim.kind, claim.relation, claim.columns,
                                                     claim.params, name, ARRAY[name]);
        EXCEPTION WHEN invalid_parameter_value OR name_too_long THEN
            -- It stays a clause, and verify_contract() says what is wrong with it.
            NULL;
        END;
    END LOOP;

    PERFORM incql_internal.record_attestation(c, 'reported', name, 'passed', ARRAY[name], '[]',
                                              of_contract => true)
    FROM incql.constraints c
    WHERE c.name = ANY (to_repeat) AND c.name = ANY (standing) AND attested -> c.name = 'true';

    withdrawn := ARRAY(
        SELECT key FROM (SELECT key FROM jsonb_each(attested) WHERE value = 'true'
                         EXCEPT SELECT unnest(standing)) gone
        WHERE NOT incql_internal.has_local_verdict(key));
    PERFORM incql_internal.record_attestation(
        c, 'reported', name, 'undetermined', ARRAY[name],
        incql_internal.diagnostic('left_contract', 'The contract no longer says this.'),
        of_contract => true)
    FROM incql.constraints c WHERE c.name = ANY (withdrawn);
    PERFORM incql_internal.attest_contract(other, withdrawn)
    FROM (SELECT DISTINCT o.basis FROM incql.constraints c
          JOIN incql.observations o ON o.assertion_id = c.assertion_id
          WHERE c.name = ANY (withdrawn) AND starts_with(o.basis, 'contract:') AND o.basis <> name
          ORDER BY 1) others (other);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.contract_imported(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    IF EXISTS (SELECT FROM incql_internal.binding_records) THEN
        PERFORM incql_internal.attest_contract(name);
    END IF;

    -- Or the gate would stay open on what the earlier version asked for.
    PERFORM incql_internal.declare_contract(contract, incql_internal.sees_restricted())
    FROM incql_internal.live_artifacts contract, incql_internal.find_assertion(incql.scope_name(name)) a
    WHERE contract.name = name AND a.kind = 'contract'
      AND a.definition ->> 'fingerprint' <> contract.fingerprint;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.attest_contracts() RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.attest_contract(name)
    FROM (SELECT DISTINCT name FROM incql_internal.artifact_records
          WHERE family = 'contracts' ORDER BY 1) contracts;

    -- Or the gate would stay open on what was found in another table. The revision may have been
    -- declared with the restricted bindings or without, and the new one must not show them.
    SELECT incql_internal.declare_contract(contract, false)
    FROM incql_internal.live_artifacts contract, incql_internal.find_assertion(incql.scope_name(contract.name)) a
    WHERE contract.family = 'contracts' AND a.kind = 'contract'
      AND NOT EXISTS (SELECT FROM unnest('{f,t}'::boolean[]) with_restricted,
                                  incql_internal.contract_definition(contract, with_restricted) bound
                      WHERE bound.definition = a.definition);
END;
CREATE OR REPLACE FUNCTION incql_internal.warn_if_no_such_dataset(binding incql_internal.binding_records) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    datasets CONSTANT text[] := ARRAY(
        SELECT DISTINCT c.dataset FROM incql_internal.live_artifacts contract
        JOIN incql.contract_clauses c ON c.artifact_id = contract.id
        WHERE contract.name = binding.namespace AND contract.family = 'contracts' AND c.dataset IS NOT NULL
        ORDER BY 1);
BEGIN
    IF binding.relation IS NOT NULL AND datasets <> '{}' AND binding.prefix <> ALL (datasets) THEN
        RAISE WARNING '% has no dataset "%"', binding.namespace, binding.prefix USING
            ERRCODE = 'undefined_object',
            DETAIL = format('Its datasets are %s.', array_to_string(datasets, ', ')),
            HINT = 'Bind the dataset by its name, and retract this binding.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.contract_named(id text) RETURNS incql_internal.live_artifacts
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    contract incql_internal.live_artifacts;
BEGIN
    SELECT * INTO contract FROM incql_internal.live_artifacts a
    WHERE a.name = 'contract:' || id AND a.family = 'contracts'
      AND (NOT a.is_restricted OR incql_internal.sees_restricted());
    IF NOT FOUND THEN
        RAISE EXCEPTION 'contract "%" does not exist', id USING
            ERRCODE = 'undefined_object',
            DETAIL = 'No contract has been imported with this id.',
            HINT = CASE WHEN starts_with(id, 'contract:') THEN 'Give the id alone, without "contract:".'
                        ELSE 'Look the id up in incql.contract_clauses.' END;
    END IF;
    RETURN contract;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.contract_bindings(id text)
RETURNS TABLE (relation bigint, author text, needs_trust boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT bound::oid::bigint, b.author, incql_internal.needs_trust(bound, b.author)
    FROM incql_internal.contract_named(id) contract,
         LATERAL (SELECT DISTINCT dataset FROM incql.contract_clauses c
                  WHERE c.artifact_id = contract.id AND dataset IS NOT NULL) datasets,
         incql_internal.dataset_bindings(contract, dataset, incql_internal.sees_restricted()) b,
         to_regclass(b.relation) AS bound;
END;
CREATE OR REPLACE FUNCTION incql_internal.contract_queries(contract incql_internal.live_artifacts) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (incql_internal.caller_has_role(contract.recorded_by) OR incql_internal.sees_restricted()) THEN
        RAISE EXCEPTION 'permission denied to run the SQL of contract "%"',
                        substr(contract.name, length('contract:') + 1) USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Another role imported it, and it would run with your rights unseen.',
            HINT = 'Run it as the role that imported it, or as a member of incql_auditor.';
    END IF;
    RETURN (SELECT r.content -> 'queries' FROM incql.restricted_details r WHERE r.id = contract.restricted_id);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.contract_to_run(id text, run_sql boolean)
RETURNS TABLE (assertion text, assertion_id bigint, subjects text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    contract CONSTANT incql_internal.live_artifacts := incql_internal.contract_named(id);
    dataset record;
BEGIN
    IF run_sql THEN
        PERFORM incql_internal.contract_queries(contract);
    END IF;
    IF NOT incql_internal.sees_restricted() AND EXISTS (
        SELECT FROM incql_internal.node_records n JOIN incql_internal.restricted_nodes USING (node_id)
        WHERE n.artifact_id = contract.id AND n.node_kind = 'contract_clause')
    THEN
        RAISE EXCEPTION 'permission denied to verify contract "%"', id USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'One of its clauses is restricted, and would go unchecked.',
            HINT = 'Run it as a member of incql_auditor.';
    END IF;
    SELECT (b.clause).dataset AS name, b.relations INTO dataset
    FROM incql_internal.bound_clauses(contract, incql_internal.sees_restricted()) b
    WHERE (b.clause).dataset IS NOT NULL ORDER BY cardinality(b.relations) DESC, 1 LIMIT 1;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'contract "%" has nothing to check', id USING
            ERRCODE = 'IQ094',
            DETAIL = coalesce((SELECT c.params ->> 'reason' FROM incql.contract_clauses c
                               WHERE c.artifact_id = contract.id AND c.kind = 'unreadable'),
                              'It has no clause about a dataset.'),
            HINT = 'Import a version that describes its columns.';
    ELSIF cardinality(dataset.relations) <> 1 THEN
        RAISE EXCEPTION 'dataset "%" of contract "%" is not bound to one relation', dataset.name, id USING
            ERRCODE = 'IQ094',
            DETAIL = coalesce('Its servers lead to ' || nullif(array_to_string(dataset.relations, ' and '), '') || '.',
                              'A name in a contract means a local relation only once that is declared.'),
            HINT = format('Call incql.declare_binding(%L, %L, ''schema.table'').', contract.name, dataset.name);
    END IF;

    assertion_id := incql_internal.declare_contract(contract, incql_internal.sees_restricted());
    RETURN QUERY SELECT a.name::text, a.id, a.subjects FROM incql.assertions a WHERE a.id = assertion_id;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.contract_to_rerun(name text, OUT id text, OUT run_sql boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT substr(coalesce(contract.name, contract_to_rerun.name), length('contract:') + 1),
           (SELECT r.binding -> 'run_sql' = 'true'
            FROM incql_internal.find_assertion(contract_to_rerun.name) a JOIN incql.runs r ON r.assertion_id = a.id
            WHERE r.origin = 'engine' AND r.recorded_by = incql_internal.caller()
              AND a.definition ->> 'fingerprint' = contract.fingerprint
            ORDER BY r.id DESC LIMIT 1)
    FROM (SELECT) AS one
    LEFT JOIN incql_internal.live_artifacts contract
           ON contract.family = 'contracts' AND incql.scope_name(contract.name) = contract_to_rerun.name;
END;
CREATE OR REPLACE FUNCTION incql_internal.contract_of_revision(revision_id bigint) RETURNS incql_internal.live_artifacts
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    assertion CONSTANT incql.assertions := (SELECT a FROM incql.assertions a WHERE a.id = revision_id);
    contract CONSTANT incql_internal.live_artifacts :=
        incql_internal.contract_named(substr(assertion.evidence[1], length('contract:') + 1));
BEGIN
    IF (incql_internal.contract_definition(contract, incql_internal.sees_restricted())).definition
       <> assertion.definition THEN
        RAISE EXCEPTION '% has changed since the run was opened', contract.name USING
            ERRCODE = 'object_not_in_prerequisite_state',
            DETAIL = 'Another version was imported, or a dataset was bound anew.',
            HINT = 'Run the check again.';
    END IF;
    RETURN contract;
END
$$;
CREATE TYPE incql_internal.contract_leaf AS (
    scope text, dataset text, kind text, columns text[], params jsonb, severity text, relation text,
    referenced text, claim jsonb, query text);
CREATE OR REPLACE FUNCTION incql_internal.leaves_of(contract incql_internal.live_artifacts, queries jsonb)
RETURNS SETOF incql_internal.contract_leaf LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (c).scope COLLATE "default", (c).dataset, (c).kind, (c).columns, (c).params, (c).severity,
           CASE WHEN cardinality(b.relations) = 1 THEN b.relations[1] END, b.referenced, b.claim,
           queries ->> ((c).dataset || '/' || (c).clause)
    FROM incql_internal.bound_clauses(contract, incql_internal.sees_restricted()) b (c, relations, referenced, claim)
    WHERE (c).kind <> 'service_level'
    ORDER BY (c).dataset COLLATE "C", (c).clause COLLATE "C";
END;
CREATE OR REPLACE FUNCTION incql_internal.contract_leaves(revision_id bigint, run_sql boolean)
RETURNS SETOF incql_internal.contract_leaf
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    contract CONSTANT incql_internal.live_artifacts := incql_internal.contract_of_revision(revision_id);
BEGIN
    RETURN QUERY SELECT * FROM incql_internal.leaves_of(
        contract, CASE WHEN run_sql THEN incql_internal.contract_queries(contract) END);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.contract_leaf_at(id text, wanted text) RETURNS incql_internal.contract_leaf
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    leaf incql_internal.contract_leaf;
BEGIN
    SELECT * INTO leaf FROM incql_internal.leaves_of(incql_internal.contract_named(id), NULL) l
    WHERE l.scope = wanted;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'clause "%" does not exist', wanted USING
            ERRCODE = 'undefined_object',
            DETAIL = 'The contract has no clause about the data at this scope.',
            HINT = 'Look the scope up in incql.contract_clauses.';
    END IF;
    RETURN leaf;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.contract_omissions(revision_id bigint)
RETURNS TABLE (service_levels text[], unread_fields text[]) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT ARRAY(SELECT c.clause FROM incql.contract_clauses c
                 WHERE c.artifact_id = contract.id AND c.kind = 'service_level' ORDER BY c.clause COLLATE "C"),
           ARRAY(SELECT path FROM jsonb_array_elements_text(contract.details -> 'unsupported_fields') AS path
                 ORDER BY path !~ '^(schema|dataset|models|definitions)\M', path COLLATE "C")
    FROM incql_internal.contract_of_revision(revision_id) contract;
END;
CREATE OR REPLACE FUNCTION incql_internal.matches(value text, pattern text) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'incql_matches';
CREATE OR REPLACE FUNCTION incql.verify_contract(contract text, run_sql boolean DEFAULT false)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_contract';
COMMENT ON FUNCTION incql.verify_contract IS
    'Checks a contract''s clauses against the relations bound to it. Its SQL runs only with run_sql.';
CREATE OR REPLACE FUNCTION incql.violations(scope text, max_rows bigint DEFAULT NULL)
RETURNS TABLE (row_key jsonb, row_values jsonb, truncated boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_violations';
COMMENT ON FUNCTION incql.violations IS
    'The rows that break a constraint, or a clause of a contract, now. Stores nothing.';
GRANT EXECUTE ON FUNCTION incql.violations TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.markup_text(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(
    replace(replace(replace(replace(replace(replace(replace(value, '&', '&amp;'), '<', '&lt;'),
        '>', '&gt;'), '"', '&quot;'), E'\t', '&#9;'), E'\n', '&#10;'), E'\r', '&#13;'),
    '[\x01-\x1f\uFFFE\uFFFF]', '&#xFFFD;', 'g');
CREATE OR REPLACE FUNCTION incql_internal.markdown_text(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(
    regexp_replace(value, '[][\\`*_<>|~&#$@]|:(?=//)|(?<=www)\.', '\\\&', 'gi'),
    '[\x01-\x1f]+', ' ', 'g');
CREATE OR REPLACE FUNCTION incql_internal.reads_as_formula(value text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN value ~ '^[-=+@\t\r]';
CREATE OR REPLACE FUNCTION incql_internal.csv_line(VARIADIC fields text[]) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT string_agg(coalesce('"' || CASE WHEN incql_internal.reads_as_formula(field) THEN '''' ELSE '' END
                               || replace(field, '"', '""') || '"', ''), ',' ORDER BY position) || E'\n'
    FROM unnest(fields) WITH ORDINALITY AS f (field, position);
END;
CREATE OR REPLACE FUNCTION incql_internal.cypher_string(value text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN to_json(value)::text;
CREATE OR REPLACE FUNCTION incql_internal.with_members(assertion text) RETURNS SETOF incql.assertions
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.*
    FROM (SELECT DISTINCT unnest(named.name || named.members) AS name
          FROM incql_internal.named_or_all(assertion) AS given,
               incql_internal.find_assertion(given) named) names,
         incql_internal.find_assertion(names.name) a
    ORDER BY a.name;
END;
CREATE OR REPLACE FUNCTION incql_internal.state_word(state incql.projection) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN state.is_leaf AND state.own_assurance = 'waived' THEN 'waived'
            WHEN state.outcome = 'passed' AND (state.waived_leaves > 0 OR state.own_assurance = 'waived')
            THEN 'waived'
            WHEN state.evidence = 'missing' AND coalesce(state.outcome, 'undetermined') = 'undetermined'
            THEN 'missing'
            ELSE state.outcome::text END;
CREATE OR REPLACE FUNCTION incql_internal.unseen_children(states incql.projection[])
RETURNS TABLE (scope text, children bigint) LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT scope, sum(missing)::bigint
    FROM (SELECT s.scope, s.missing_leaves FROM unnest(states) s
          WHERE NOT s.is_leaf AND s.missing_leaves > 0
          UNION ALL
          SELECT incql.parent_scope(s.scope), -s.missing_leaves FROM unnest(states) s
          WHERE s.depth > 0 AND s.missing_leaves > 0) counts (scope, missing)
    GROUP BY scope HAVING sum(missing) > 0;
END;
CREATE OR REPLACE FUNCTION incql_internal.extension_version() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT extversion FROM pg_extension WHERE extname = 'pg_incql_evidence');
COMMENT ON TYPE incql.exported IS 'An export, with diagnostics for what its format could not carry.';
CREATE OR REPLACE FUNCTION incql_internal.loss(code text, message text, count bigint DEFAULT NULL) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN count = 0 THEN '[]' ELSE jsonb_build_array(jsonb_strip_nulls(
    jsonb_build_object('code', code, 'message', message, 'count', count))) END;
CREATE OR REPLACE FUNCTION incql_internal.redaction_loss(request incql_internal.export_request) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN request.include_restricted THEN '[]'
            ELSE incql_internal.loss('redacted', 'Whatever only auditors may read is left out.') END;
CREATE OR REPLACE FUNCTION incql_internal.graph_only_loss() RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.loss('records_abridged', 'The graph lacks what only records hold, such as '
                                               'measurements and the reasons for waivers.');
CREATE OR REPLACE FUNCTION incql_internal.without_nulls(object jsonb) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN object - ARRAY(SELECT key FROM jsonb_each(object) WHERE value = 'null');
CREATE OR REPLACE FUNCTION incql_internal.flat_properties(object jsonb) RETURNS TABLE (key text, value jsonb)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 12
BEGIN ATOMIC
    SELECT key, CASE WHEN jsonb_typeof(value) IN ('object', 'array') THEN to_jsonb(value::text) ELSE value END
    FROM jsonb_each(object) WHERE value NOT IN ('null', '[]', '{}');
END;
CREATE OR REPLACE FUNCTION incql_internal.qualified_id(store uuid, kind text, id bigint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN store::text || ':' || kind || ':' || id::text;
CREATE OR REPLACE FUNCTION incql_internal.id_digest(store uuid, kind text, id bigint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN encode(sha256(convert_to(incql_internal.qualified_id(store, kind, id), 'UTF8')), 'hex');
CREATE OR REPLACE FUNCTION incql_internal.run_uuid(store uuid, run bigint) RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN overlay(overlay(left(incql_internal.id_digest(store, 'run', run), 32) PLACING '8' FROM 13)
               PLACING '8' FROM 17)::uuid;
CREATE OR REPLACE FUNCTION incql_internal.vocabulary_iri() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'urn:incql:evidence:1#';
CREATE OR REPLACE FUNCTION incql_internal.store_iri(store uuid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN 'urn:uuid:' || store::text || '#';
CREATE OR REPLACE FUNCTION incql_internal.store_namespace(store uuid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN 'incql://' || store::text;
CREATE OR REPLACE FUNCTION incql_internal.exported_runs(request incql_internal.export_request)
RETURNS TABLE (run incql.runs, assertion incql.assertions, status text, ended_at timestamptz)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT r, a, coalesce(e.status, 'open'), e.recorded_at
    FROM unnest(request.revisions) AS revisions (id) JOIN incql.assertions a USING (id)
    JOIN incql.runs r ON r.assertion_id = a.id LEFT JOIN incql.run_endings e ON e.run_id = r.id
    WHERE (e.recorded_at < request.since) IS NOT TRUE;
END;
CREATE OR REPLACE FUNCTION incql_internal.limit_export(amount bigint, most bigint, of_what text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF amount > most THEN
        RAISE EXCEPTION 'the export is too large' USING
            ERRCODE = 'program_limit_exceeded',
            DETAIL = format('It would have more than %s %s.', most, of_what),
            HINT = 'Export one assertion at a time, give "since", or COPY from the views.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.limit_history(request incql_internal.export_request) RETURNS void
LANGUAGE sql STABLE
RETURN incql_internal.limit_export(
    (SELECT count(*) FROM (SELECT FROM incql_internal.exported_runs(request) r
                           JOIN incql.observations o ON o.run_id = (r.run).id LIMIT 100001) first),
    100000, 'observations');
CREATE OR REPLACE FUNCTION incql_internal.exported_states(request incql_internal.export_request)
RETURNS SETOF incql.projection LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.* FROM unnest(request.names) AS name, incql.project(name, request.made_at) s;
END;
CREATE OR REPLACE VIEW incql_internal.visible_subjects AS
SELECT e.scope COLLATE "C" AS assertion, e.target_id AS node_id, e.target_name AS name,
       NOT e.target_id = ANY (incql_internal.owner_ids(a.inputs))
           OR a.subjects <@ a.inputs AS is_checked
FROM incql.graph_edges e, incql_internal.find_assertion(e.scope) a
WHERE e.edge_kind = 'asserts' AND e.source_kind = 'verification_assertion'
  AND e.target_kind = 'relation' AND e.target_namespace IS NULL;
CREATE OR REPLACE FUNCTION incql_internal.exported_edges(request incql_internal.export_request)
RETURNS SETOF incql.graph_edge LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.graph_edges WHERE request.assertion IS NULL
    UNION ALL
    (WITH own (id) AS MATERIALIZED (
        SELECT incql_internal.record_node_id('verification_assertion', id)
        FROM unnest(request.revisions) AS id
        UNION ALL
        SELECT incql_internal.record_node_id('verification_run', r.id)
        FROM incql.runs r WHERE r.assertion_id = ANY (request.revisions)
        UNION ALL
        SELECT incql_internal.record_node_id(incql_internal.observation_kind(o.assurance), o.id)
        FROM incql.observations o WHERE o.assertion_id = ANY (request.revisions)
    ), subjects (id) AS MATERIALIZED (
        SELECT target_id FROM incql.graph_edges
        WHERE edge_kind = 'asserts' AND source_kind = 'verification_assertion'
          AND scope = ANY (request.names)
    )
    SELECT e.* FROM incql.graph_edges e
    WHERE request.assertion IS NOT NULL
      AND CASE WHEN e.source_kind = 'verification_assertion' THEN e.source_id IN (TABLE own)
               WHEN e.layer = 'projected' THEN e.scope = ANY (request.names)
               ELSE e.source_id IN (TABLE own) OR e.target_id IN (TABLE own)
                    OR e.source_id IN (TABLE subjects) OR e.target_id IN (TABLE subjects) END);
END;
CREATE OR REPLACE FUNCTION incql_internal.exported_graph(request incql_internal.export_request)
RETURNS incql_internal.exported_graph
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    graph incql_internal.exported_graph;
    edges incql.graph_edge[];
BEGIN
    PERFORM incql_internal.limit_history(request);
    edges := ARRAY(SELECT e FROM incql_internal.exported_edges(request) e LIMIT 400001);
    PERFORM incql_internal.limit_export(cardinality(edges), 400000, 'edges');
    graph.edges := ARRAY(SELECT e FROM unnest(edges) e ORDER BY e.edge_id);
    graph.nodes := ARRAY(
        WITH ends (id) AS MATERIALIZED (
            SELECT unnest(ARRAY[e.source_id, e.target_id]) FROM unnest(edges) e
            UNION SELECT incql_internal.record_node_id('verification_assertion', id)
                  FROM unnest(request.revisions) AS id
        )
        SELECT ROW(n.*)::incql.graph_node FROM incql.graph_nodes n
        WHERE request.assertion IS NULL OR n.node_id IN (TABLE ends) ORDER BY n.node_id);
    RETURN graph;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.node_json(store uuid, n incql.graph_node) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_jsonb(n) || jsonb_build_object('node_id', incql_internal.qualified_id(store, 'node', n.node_id));
CREATE OR REPLACE FUNCTION incql_internal.edge_json(store uuid, e incql.graph_edge) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_jsonb(e) || jsonb_build_object(
    'edge_id', incql_internal.qualified_id(store, 'edge', e.edge_id),
    'source_id', incql_internal.qualified_id(store, 'node', e.source_id),
    'target_id', incql_internal.qualified_id(store, 'node', e.target_id));
CREATE OR REPLACE FUNCTION incql_internal.edge_properties(e incql.graph_edge) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_jsonb(e) - '{edge_id, source_id, source_kind, source_namespace, source_name, target_id,
                       target_kind, target_namespace, target_name}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.is_lineage(e incql.graph_edge) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (e.edge_kind = 'derives_from' OR e.edge_kind LIKE '%\_lineage') AND e.layer <> 'projected'
   AND e.source_kind IN ('relation', 'field') AND e.target_kind IN ('relation', 'field');
CREATE OR REPLACE FUNCTION incql_internal.openlineage_producer() RETURNS text LANGUAGE sql STABLE
RETURN 'urn:incql:pg_incql_evidence:' || incql_internal.extension_version();
CREATE OR REPLACE FUNCTION incql_internal.openlineage_facet(name text, version text, content jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN content || jsonb_build_object(
    '_producer', incql_internal.openlineage_producer(),
    '_schemaURL', 'https://openlineage.io/spec/' || coalesce('facets/' || version || '/' || name,
                                                             '2-0-2/OpenLineage') || '.json#/$defs/' || name);
CREATE OR REPLACE FUNCTION incql_internal.openlineage_event(kind text, moment timestamptz, content jsonb)
RETURNS jsonb LANGUAGE sql STABLE
RETURN content || jsonb_build_object(
    'eventTime', incql_internal.utc_text(moment), 'producer', incql_internal.openlineage_producer(),
    'schemaURL', 'https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/' || kind);
CREATE OR REPLACE FUNCTION incql_internal.openlineage_dataset(local_namespace text, namespace text, name text)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'namespace', coalesce(namespace, local_namespace),
    'name', CASE WHEN namespace IS NOT NULL THEN name ELSE current_database() || '.'
                 || replace(regexp_replace(name, '"((?:[^"]|"")*)"', '\1', 'g'), '""', '"') END);
CREATE OR REPLACE FUNCTION incql_internal.openlineage_job(
    request incql_internal.export_request, name text, loss jsonb)
RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'namespace', incql_internal.store_namespace(request.store), 'name', name,
    'facets', jsonb_build_object('incql_export', incql_internal.openlineage_facet(
        'JobFacet', NULL, jsonb_build_object('mapping_loss', loss))));
CREATE OR REPLACE FUNCTION incql_internal.openlineage_assertions(
    request incql_internal.export_request, assertion incql.assertions)
RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT incql_internal.openlineage_facet('DataQualityAssertionsDatasetFacet', '1-1-0', jsonb_build_object(
        'assertions', jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'assertion', s.scope, 'success', word = 'passed', 'expected', 'passed', 'actual', word,
            'description', CASE WHEN s.depth = 0 THEN assertion.intent END,
            'severity', assertion.severity,
            'params', jsonb_build_object('lifecycle', s.lifecycle, 'outcome', s.outcome,
                                         'assurance_summary', s.assurance_summary,
                                         'covered', s.covered, 'total', s.total, 'profile', s.profile,
                                         'diagnostics', nullif(s.diagnostics, '[]')))) ORDER BY s.scope)))
    FROM incql.project(assertion.name, request.made_at) s, incql_internal.state_word(s) word
    WHERE s.depth = 0 OR word <> 'passed' AND (s.is_leaf OR s.own_assurance IS NOT NULL);
$$;
CREATE OR REPLACE FUNCTION incql_internal.openlineage_ending(status text) RETURNS text LANGUAGE sql STABLE
RETURN CASE WHEN status IS NULL THEN 'OTHER' WHEN status = 'complete' THEN 'COMPLETE'
            WHEN status = 'errored' THEN 'FAIL' ELSE 'ABORT' END;
CREATE OR REPLACE FUNCTION incql_internal.openlineage_run_events(request incql_internal.export_request, loss jsonb)
RETURNS TABLE (moment timestamptz, event jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH subjects AS MATERIALIZED (
        SELECT assertion, jsonb_agg(jsonb_build_array(
                   incql_internal.openlineage_dataset(request.namespace, NULL, name), is_checked)
                   ORDER BY name) AS datasets
        FROM incql_internal.visible_subjects GROUP BY assertion
    ), current AS MATERIALIZED (
        SELECT a.id, a AS assertion, subjects.datasets
        FROM incql_internal.with_members(request.assertion) a
        LEFT JOIN subjects ON subjects.assertion = a.name
    ), latest AS MATERIALIZED (
        SELECT c.*, r AS run, e.status, e.recorded_at AS ended_at
        FROM current c, incql_internal.latest_run(c.id) r LEFT JOIN incql.run_endings e ON e.run_id = r.id
    ), moments (run, assertion, event_type, moment, datasets, state) AS (
        SELECT r.run, r.assertion, m.event_type, m.moment, current.datasets, NULL::jsonb
        FROM incql_internal.exported_runs(request) r LEFT JOIN current ON current.id = (r.assertion).id,
             LATERAL (VALUES ('START', (r.run).recorded_at),
                             (incql_internal.openlineage_ending(r.status), r.ended_at)) m (event_type, moment)
        WHERE (r.run).origin <> 'approval' AND m.moment IS NOT NULL
          AND (m.event_type = 'START' OR (r.run).id NOT IN (SELECT (run).id FROM latest))
        UNION ALL
        SELECT l.run, l.assertion, incql_internal.openlineage_ending(l.status),
               coalesce(l.ended_at, request.made_at), l.datasets,
               incql_internal.openlineage_assertions(request, l.assertion)
        FROM latest l
    )
    SELECT moment, incql_internal.openlineage_event('RunEvent', moment, jsonb_build_object(
        'eventType', event_type,
        'job', incql_internal.openlineage_job(request, 'verify.' || (assertion).name, loss),
        'run', jsonb_build_object(
            'runId', incql_internal.run_uuid(request.store, (run).id),
            'facets', jsonb_build_object('incql_run', incql_internal.openlineage_facet(
                'RunFacet', NULL, incql_internal.without_nulls(jsonb_build_object(
                    'id', incql_internal.qualified_id(request.store, 'run', (run).id),
                    'assertion', (assertion).name, 'revision', (assertion).revision,
                    'origin', (run).origin, 'profile', (run).profile || '@' || (run).profile_version,
                    'source_snapshot', (run).source_snapshot, 'target_snapshot', (run).target_snapshot,
                    'state', state #> '{assertions,0}'))))),
        'inputs', ARRAY(SELECT (d -> 0) || CASE WHEN state IS NOT NULL AND (d -> 1)::boolean
                            THEN jsonb_build_object('inputFacets',
                                                    jsonb_build_object('dataQualityAssertions', state))
                            ELSE '{}' END
                        FROM jsonb_array_elements(datasets) d),
        'outputs', '[]'::jsonb))
    FROM moments;
END;
CREATE OR REPLACE FUNCTION incql_internal.openlineage_transformation(edge_kind text) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN edge_kind = 'value_lineage' THEN '{"type": "DIRECT"}'
            ELSE (SELECT jsonb_build_object('type', 'INDIRECT', 'subtype', subtype)
                  FROM (VALUES ('control_lineage', 'FILTER'), ('conditional_lineage', 'CONDITIONAL'),
                               ('grouping_lineage', 'GROUP_BY'), ('ordering_lineage', 'SORT'),
                               ('join_lineage', 'JOIN'), ('window_lineage', 'WINDOW')) k (kind, subtype)
                  WHERE kind = edge_kind) END;
CREATE OR REPLACE FUNCTION incql_internal.openlineage_job_events(
    request incql_internal.export_request, edges incql.graph_edge[], loss jsonb)
RETURNS SETOF jsonb LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH ends AS MATERIALIZED (
        SELECT n.node_id, n.field, incql_internal.openlineage_dataset(
                   request.namespace, n.namespace, coalesce(n.relation, n.name)) AS dataset
        FROM incql.graph_nodes n WHERE n.node_kind IN ('relation', 'field')
    ), links AS (
        SELECT target.dataset AS output, target.field, source.dataset AS input,
               source.dataset || jsonb_build_object(
                   'field', source.field,
                   'transformations', coalesce(jsonb_agg(DISTINCT how) FILTER (WHERE how IS NOT NULL), '[]')
               ) AS input_field, source.field IS NOT NULL AS is_from_field
        FROM unnest(edges) e JOIN ends source ON source.node_id = e.source_id
        JOIN ends target ON target.node_id = e.target_id,
             incql_internal.openlineage_transformation(e.edge_kind) how
        WHERE incql_internal.is_lineage(e) GROUP BY 1, 2, 3, source.field
    ), fields AS (
        SELECT output, field, jsonb_agg(input_field ORDER BY input_field) AS inputs
        FROM links WHERE is_from_field GROUP BY 1, 2
    ), facets AS (
        SELECT output, jsonb_build_object('facets', jsonb_build_object(
                   'columnLineage', incql_internal.openlineage_facet(
                       'ColumnLineageDatasetFacet', '1-2-0', jsonb_build_object(
                           'fields', coalesce(jsonb_object_agg(field, jsonb_build_object('inputFields', inputs))
                                                  FILTER (WHERE field IS NOT NULL), '{}'),
                           'dataset', coalesce(jsonb_agg(inputs) FILTER (WHERE field IS NULL) -> 0, '[]')
                       )))) AS facets
        FROM fields GROUP BY output
    )
    SELECT incql_internal.openlineage_event('JobEvent', request.made_at, jsonb_build_object(
        'job', incql_internal.openlineage_job(
            request, concat('derive.', nullif(output ->> 'namespace', request.namespace) || '/',
                            output ->> 'name'), loss),
        'inputs', inputs, 'outputs', jsonb_build_array(output || coalesce(facets, '{}'))))
    FROM (SELECT output, jsonb_agg(DISTINCT input) AS inputs FROM links GROUP BY output) sources
    LEFT JOIN facets USING (output);
END;
CREATE OR REPLACE FUNCTION incql_internal.export_openlineage(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    edges CONSTANT incql.graph_edge[] := ARRAY(
        SELECT e FROM incql_internal.exported_edges(request) e
        WHERE e.source_id > 0 AND e.layer <> 'projected' LIMIT 400001);
    loss jsonb;
BEGIN
    PERFORM incql_internal.limit_export(cardinality(edges), 400000, 'edges');
    PERFORM incql_internal.limit_export(count(*), 100000, 'runs') FROM incql_internal.exported_runs(request);
    request.namespace := coalesce(
        (incql_internal.node('source_binding', '', request.namespace)).namespace,
        (SELECT min(b.namespace) FROM incql_internal.live_bindings b
         WHERE NOT b.is_restricted AND (b.binding).relation IS NULL
           AND (b.binding).prefix = current_database() || '.'));
    loss := incql_internal.redaction_loss(request)
        || incql_internal.loss('assurance_not_standard',
                               '"success" does not say how a result is known; see its "params".')
        || incql_internal.loss('waiver_as_failure',
                               'A waived scope has "success" false, and its reason is left out.')
        || incql_internal.loss('history_omitted',
                               'Only the current state is given, without the scopes that passed.')
        || incql_internal.loss('edges_unmapped', 'Edges other than lineage have no event.',
                               (SELECT count(*) FROM unnest(edges) e WHERE NOT incql_internal.is_lineage(e)))
        || incql_internal.loss('lineage_unqualified', 'Lineage loses its layer, basis and assurance.',
                               (SELECT count(*) FROM unnest(edges) e WHERE incql_internal.is_lineage(e)))
        || incql_internal.loss('never_run', 'Assertions with no run have no event.',
                               (SELECT count(*) FROM incql_internal.with_members(request.assertion) a
                                WHERE NOT EXISTS (SELECT FROM incql_internal.latest_run(a.id))));
    IF request.namespace IS NULL THEN
        request.namespace := incql_internal.store_namespace(request.store);
        loss := loss || incql_internal.loss(
            'namespace_unknown', 'Local datasets are in the store''s namespace, which no other producer uses.');
    END IF;
    RETURN (SELECT ROW(coalesce(string_agg(event::text || E'\n', '' ORDER BY moment, event -> 'job' -> 'name',
                                           event ->> 'eventType' <> 'START'), ''),
                       'application/x-ndjson', loss)::incql.exported
            FROM (SELECT * FROM incql_internal.openlineage_run_events(request, loss)
                  UNION ALL SELECT request.made_at, e
                            FROM incql_internal.openlineage_job_events(request, edges, loss) e) events);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.is_activity(node_kind text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN node_kind IN ('verification_run', 'execution_run');
CREATE OR REPLACE FUNCTION incql_internal.compact_iri(kind text, id bigint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN 'store:' || kind || '_' || id::text;
CREATE OR REPLACE FUNCTION incql_internal.prov_attributes(properties jsonb) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT jsonb_object_agg('incql:' || key, value) FROM incql_internal.flat_properties(properties));
CREATE OR REPLACE FUNCTION incql_internal.prov_relation(e incql.graph_edge)
RETURNS TABLE (relation text, cause text, effect text) LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT words[1], words[2], words[3] FROM (SELECT CASE
        WHEN incql_internal.is_lineage(e) THEN '{wasDerivedFrom, prov:usedEntity, prov:generatedEntity}'
        WHEN NOT incql_internal.is_activity(e.source_kind) OR incql_internal.is_activity(e.target_kind)
             OR e.edge_kind NOT IN ('reads', 'requires_profile', 'observes', 'writes', 'produces')
        THEN '{wasInfluencedBy, prov:influencer, prov:influencee}'
        WHEN e.direction = 'forward' THEN '{wasGeneratedBy, prov:activity, prov:entity}'
        ELSE '{used, prov:entity, prov:activity}' END::text[]) chosen (words);
END;
CREATE OR REPLACE FUNCTION incql_internal.prov_records(graph incql_internal.exported_graph)
RETURNS TABLE (section text, id text, content jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT CASE WHEN incql_internal.is_activity(n.node_kind) THEN 'activity' ELSE 'entity' END,
           incql_internal.compact_iri('node', n.node_id),
           incql_internal.prov_attributes(to_jsonb(n) - '{node_id, name}'::text[])
           || jsonb_strip_nulls(jsonb_build_object(
                  'prov:label', n.name,
                  'prov:type', jsonb_build_object('$', 'incql:' || n.node_kind, 'type', 'prov:QUALIFIED_NAME'),
                  'prov:startTime', r.recorded_at, 'prov:endTime', e.recorded_at))
    FROM unnest(graph.nodes) n
    LEFT JOIN incql.runs r ON incql_internal.record_node_id('verification_run', r.id) = n.node_id
    LEFT JOIN incql.run_endings e ON e.run_id = r.id
    UNION ALL
    SELECT r.relation, incql_internal.compact_iri('edge', e.edge_id),
           incql_internal.prov_attributes(incql_internal.edge_properties(e)) || jsonb_build_object(
               CASE e.direction WHEN 'reverse' THEN r.effect ELSE r.cause END,
               incql_internal.compact_iri('node', e.source_id),
               CASE e.direction WHEN 'reverse' THEN r.cause ELSE r.effect END,
               incql_internal.compact_iri('node', e.target_id))
    FROM unnest(graph.edges) e, incql_internal.prov_relation(e) r
    UNION ALL
    SELECT DISTINCT v.*
    FROM unnest(graph.nodes) n
    JOIN incql.runs r ON incql_internal.record_node_id('verification_run', r.id) = n.node_id,
         concat('store:role_', encode(convert_to(r.recorded_by, 'UTF8'), 'hex')) AS agent,
         LATERAL (VALUES ('agent', agent, jsonb_build_object('prov:label', r.recorded_by)),
                         ('wasAssociatedWith', incql_internal.compact_iri('owner_of_run', r.id),
                          jsonb_build_object('prov:activity', incql_internal.compact_iri('node', n.node_id),
                                             'prov:agent', agent))) v;
END;
CREATE OR REPLACE FUNCTION incql_internal.export_prov(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    graph CONSTANT incql_internal.exported_graph := incql_internal.exported_graph(request);
    loss CONSTANT jsonb := incql_internal.redaction_loss(request)
        || incql_internal.loss('assurance_not_standard',
                               'PROV has no outcome, assurance or waiver; see the "incql:" attributes.')
        || incql_internal.loss('edges_generalized', 'Edges that PROV has no word for are wasInfluencedBy.',
                               (SELECT count(*) FROM unnest(graph.edges) e, incql_internal.prov_relation(e) r
                                WHERE r.relation = 'wasInfluencedBy'))
        || incql_internal.graph_only_loss();
BEGIN
    RETURN (
        SELECT ROW(json_object_agg(section, records ORDER BY section <> 'prefix', section)::text,
                   'application/json', loss)::incql.exported
        FROM (SELECT section, json_object_agg(id, content ORDER BY id COLLATE "C") AS records
              FROM (SELECT * FROM incql_internal.prov_records(graph)
                    UNION ALL
                    VALUES ('prefix', 'incql', to_jsonb(incql_internal.vocabulary_iri())),
                           ('prefix', 'store', to_jsonb(incql_internal.store_iri(request.store))),
                           ('entity', 'store:export', jsonb_build_object('incql:mapping_loss', loss::text))
                   ) all_records
              GROUP BY section) sections);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.dqv_context(store uuid) RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN jsonb_build_object('incql', incql_internal.vocabulary_iri(), 'store', incql_internal.store_iri(store))
    || '{"dqv": "http://www.w3.org/ns/dqv#", "dcat": "http://www.w3.org/ns/dcat#",
         "dcterms": "http://purl.org/dc/terms/", "oa": "http://www.w3.org/ns/oa#",
         "prov": "http://www.w3.org/ns/prov#", "skos": "http://www.w3.org/2004/02/skos/core#",
         "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#", "xsd": "http://www.w3.org/2001/XMLSchema#",
         "dqv:computedOn": {"@type": "@id"}, "dqv:isMeasurementOf": {"@type": "@id"},
         "dqv:inDimension": {"@type": "@id"}, "dqv:expectedDataType": {"@type": "@id"},
         "oa:hasTarget": {"@type": "@id"}, "oa:motivatedBy": {"@type": "@id"},
         "dcterms:isPartOf": {"@type": "@id"},
         "prov:generatedAtTime": {"@type": "xsd:dateTime"}, "incql:expires_at": {"@type": "xsd:dateTime"}}';
CREATE OR REPLACE FUNCTION incql_internal.dqv_state_iri(scope text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN 'store:state_' || left(encode(sha256(convert_to(scope, 'UTF8')), 'hex'), 32);
CREATE OR REPLACE FUNCTION incql_internal.dqv_resources(
    request incql_internal.export_request, states incql.projection[])
RETURNS SETOF jsonb LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH subjects AS MATERIALIZED (
        SELECT *, incql_internal.compact_iri('node', node_id) AS iri FROM incql_internal.visible_subjects
        WHERE is_checked AND assertion = ANY (request.names)
    ), metrics AS MATERIALIZED (
        SELECT a.name, a.intent, a.revision, named.datasets, incql_internal.compact_iri(
                   'node', incql_internal.record_node_id('verification_assertion', a.id)) AS iri
        FROM incql_internal.with_members(request.assertion) a
        LEFT JOIN (SELECT assertion, array_agg(iri ORDER BY iri) AS datasets FROM subjects
                   GROUP BY assertion) named ON named.assertion = a.name
    )
    SELECT DISTINCT jsonb_build_object('@id', iri, '@type', 'dcat:Dataset', 'dcterms:title', name)
    FROM subjects
    UNION ALL
    SELECT jsonb_build_object('@id', iri, '@type', 'dqv:Metric', 'skos:prefLabel', name,
                              'skos:definition', intent, 'dqv:expectedDataType', 'xsd:string',
                              'dqv:inDimension', 'incql:verification', 'incql:revision', revision)
    FROM metrics
    UNION ALL
    SELECT jsonb_build_object(
               '@id', incql_internal.dqv_state_iri(s.scope), '@type', 'dqv:QualityMeasurement',
               'dqv:isMeasurementOf', m.iri, 'dqv:value', incql_internal.state_word(s),
               -- A partition's result is not the dataset's.
               'dqv:computedOn', CASE WHEN s.depth = 0 THEN m.datasets END,
               'dcterms:isPartOf', incql_internal.dqv_state_iri(incql.parent_scope(s.scope)),
               'prov:generatedAtTime', request.made_at, 'incql:scope', s.scope,
               'incql:lifecycle', s.lifecycle, 'incql:outcome', s.outcome, 'incql:assurance', s.assurance,
               'incql:assurance_summary', s.assurance_summary, 'incql:covered', s.covered,
               'incql:total', s.total, 'incql:profile', s.profile,
               'incql:diagnostic', jsonb_path_query_array(s.diagnostics, '$[*].code'))
    FROM unnest(states) s JOIN metrics m ON m.name = s.assertion
    UNION ALL
    SELECT jsonb_build_object(
               '@id', incql_internal.compact_iri('node', incql_internal.record_node_id('waiver', w.id)),
               '@type', '["dqv:QualityAnnotation", "incql:waiver"]'::jsonb,
               'oa:motivatedBy', 'dqv:qualityAssessment',
               'oa:hasTarget', incql_internal.dqv_state_iri(s.scope),
               'oa:hasBody', jsonb_build_object('@type', 'oa:TextualBody', 'rdf:value', w.reason),
               'prov:generatedAtTime', w.recorded_at, 'incql:waived_by', w.recorded_by,
               'incql:source', w.waiver_source, 'incql:evidence', w.evidence,
               'incql:expires_at', w.expires_at)
    FROM unnest(states) s JOIN incql.observations w ON w.id = ANY (s.observation_ids)
    WHERE s.own_assurance = 'waived' AND w.assurance = 'waived' AND w.scope = s.scope;
END;
CREATE OR REPLACE FUNCTION incql_internal.export_dqv(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    states CONSTANT incql.projection[] :=
        ARRAY(SELECT s FROM incql_internal.exported_states(request) s LIMIT 400001);
    loss CONSTANT jsonb := incql_internal.redaction_loss(request)
        || incql_internal.loss('assurance_not_standard',
                               'A value does not say how it is known; see "incql:assurance_summary".')
        || incql_internal.loss('history_omitted',
                               'Only the current state is given, without runs, snapshots or lineage.');
BEGIN
    PERFORM incql_internal.limit_export(cardinality(states), 400000, 'scopes');
    RETURN (
        SELECT ROW(json_build_object(
                       '@context', incql_internal.dqv_context(request.store),
                       '@graph', json_agg(incql_internal.without_nulls(resource)
                                          ORDER BY resource -> '@type', resource -> 'incql:scope',
                                                   resource -> '@id'))::text,
                   'application/ld+json', loss)::incql.exported
        FROM (SELECT * FROM incql_internal.dqv_resources(request, states)
              UNION ALL
              VALUES (jsonb_build_object('@id', 'incql:verification', '@type', 'dqv:Dimension',
                                         'skos:prefLabel', 'Verification')),
                     (jsonb_build_object('@id', 'store:export', '@type', 'dqv:QualityMetadata',
                                         'prov:generatedAtTime', request.made_at,
                                         'incql:mapping_loss', loss::text))) resources (resource));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.otlp_attributes(properties jsonb, prefix text DEFAULT 'incql.')
RETURNS jsonb LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT jsonb_agg(jsonb_build_object('key', prefix || key, 'value', jsonb_build_object(
            CASE jsonb_typeof(value) WHEN 'number' THEN 'intValue' ELSE 'stringValue' END, value #>> '{}')))
        FROM incql_internal.flat_properties(properties));
CREATE OR REPLACE FUNCTION incql_internal.otlp_time(moment timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN trunc(extract(epoch FROM moment) * 1000000000)::text;
CREATE OR REPLACE FUNCTION incql_internal.otlp_span_id(store uuid, kind text, id bigint) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN right(incql_internal.id_digest(store, kind, id), 16);
CREATE OR REPLACE FUNCTION incql_internal.otlp_ids(store uuid, run bigint, kind text, id bigint) RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
RETURN jsonb_build_object('traceId', replace(incql_internal.run_uuid(store, run)::text, '-', ''),
                          'spanId', incql_internal.otlp_span_id(store, kind, id));
CREATE OR REPLACE FUNCTION incql_internal.otlp_observation_span(store uuid, o incql.observations) RETURNS jsonb
LANGUAGE sql STABLE AS $$
SELECT incql_internal.otlp_ids(store, o.run_id, 'observation', o.id) || jsonb_build_object(
    'parentSpanId', incql_internal.otlp_span_id(store, 'run', o.run_id), 'name', o.check_name, 'kind', 1,
    'startTimeUnixNano', incql_internal.otlp_time(o.recorded_at),
    'endTimeUnixNano', incql_internal.otlp_time(o.recorded_at),
    'status', CASE
        WHEN o.assurance = 'waived' THEN '{"code": 0}'
        WHEN o.outcome IN ('failed', 'mixed', 'errored') THEN jsonb_build_object('code', 2, 'message', o.outcome)
        WHEN o.lifecycle = 'complete' AND o.outcome = 'passed' AND o.assurance IN ('verified', 'proven')
             AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = o.id)
        THEN '{"code": 1}' ELSE '{"code": 0}' END,
    'attributes', incql_internal.otlp_attributes(jsonb_build_object(
        'id', incql_internal.qualified_id(store, 'observation', o.id), 'scope', o.scope,
        'lifecycle', o.lifecycle, 'outcome', o.outcome, 'assurance', o.assurance, 'finality', o.finality,
        'basis', o.basis, 'covered', o.covered, 'total', o.total, 'expected_children', o.expected_children,
        'source_snapshot', o.source_snapshot, 'target_snapshot', o.target_snapshot,
        'watermark', o.watermark, 'stream_position', o.stream_position, 'event_time', o.event_time,
        'reason', o.reason, 'expires_at', o.expires_at, 'evidence', o.evidence,
        'details', nullif(o.details, 'null')::text, 'diagnostics', o.diagnostics)),
    'links', ARRAY(SELECT incql_internal.otlp_ids(store, named.run_id, 'observation', named.id)
                   FROM incql.observations named
                   WHERE named.id = ANY (o.waived_observations || o.supersedes) ORDER BY named.id));
$$;
CREATE OR REPLACE FUNCTION incql_internal.otlp_spans(request incql_internal.export_request)
RETURNS TABLE (run_id bigint, observation_id bigint, span jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (run).id, 0::bigint,
           incql_internal.otlp_ids(request.store, (run).id, 'run', (run).id) || jsonb_build_object(
               'name', CASE (run).origin WHEN 'approval' THEN 'approve ' ELSE 'verify ' END || (assertion).name,
               'kind', 1, 'startTimeUnixNano', incql_internal.otlp_time((run).recorded_at),
               'endTimeUnixNano', incql_internal.otlp_time(coalesce(ended_at, request.made_at)),
               'status', CASE WHEN status = 'errored' OR EXISTS (
                                  SELECT FROM incql.observations o
                                  WHERE o.run_id = (run).id AND o.assurance <> 'waived'
                                    AND o.outcome IN ('failed', 'mixed', 'errored'))
                              THEN '{"code": 2, "message": "a check failed or errored"}'
                              ELSE '{"code": 0}' END::jsonb,
               'attributes', incql_internal.otlp_attributes(jsonb_build_object(
                   'id', incql_internal.qualified_id(request.store, 'run', (run).id),
                   'assertion', (assertion).name, 'revision', (assertion).revision, 'status', status,
                   'origin', (run).origin, 'owner', (run).recorded_by,
                   'profile', (run).profile || '@' || (run).profile_version)))
    FROM incql_internal.exported_runs(request)
    UNION ALL
    SELECT o.run_id, o.id, incql_internal.otlp_observation_span(request.store, o)
    FROM incql_internal.exported_runs(request) r JOIN incql.observations o ON o.run_id = (r.run).id;
END;
CREATE OR REPLACE FUNCTION incql_internal.export_otlp(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    loss CONSTANT jsonb := incql_internal.redaction_loss(request)
        || incql_internal.loss('assurance_not_standard',
                               'Waivers and unchecked passes have an unset status; see "incql.assurance".')
        || incql_internal.loss('state_omitted', 'Only history is given, without current state or lineage.')
        || incql_internal.loss('duration_unknown', 'An observation''s span is the instant of its recording.')
        || incql_internal.loss('runs_open', 'The span of an open run ends at the time of the export.',
                               (SELECT count(*) FROM incql_internal.exported_runs(request) WHERE status = 'open'));
BEGIN
    PERFORM incql_internal.limit_history(request);
    RETURN ROW(json_build_object('resourceSpans', json_build_array(json_build_object(
        'resource', json_build_object('attributes', incql_internal.otlp_attributes(jsonb_build_object(
            'service.name', 'pg_incql_evidence', 'service.instance.id', request.store,
            'incql.mapping_loss', loss), '')),
        'scopeSpans', json_build_array(json_build_object(
            'scope', json_build_object('name', 'pg_incql_evidence',
                                       'version', incql_internal.extension_version()),
            'spans', (SELECT coalesce(json_agg(span ORDER BY run_id, observation_id), '[]')
                      FROM incql_internal.otlp_spans(request)))))))::text,
        'application/json', loss)::incql.exported;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.export_csv(
    request incql_internal.export_request, headers text[], lines jsonb[])
RETURNS incql.exported LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT ROW(incql_internal.csv_line(VARIADIC headers)
                   || coalesce(string_agg(incql_internal.csv_line(VARIADIC fields), '' ORDER BY n), ''),
               'text/csv',
               incql_internal.redaction_loss(request) || incql_internal.graph_only_loss()
               || incql_internal.loss('formulas_defused',
                                      'Text that a spreadsheet would run has an apostrophe before it.',
                                      coalesce(sum(formulas), 0)::bigint))::incql.exported
    FROM unnest(lines) WITH ORDINALITY AS l (line, n),
         LATERAL (SELECT array_agg(line ->> header ORDER BY position) AS fields,
                         count(*) FILTER (WHERE incql_internal.reads_as_formula(line ->> header)) AS formulas
                  FROM unnest(headers) WITH ORDINALITY AS h (header, position)) cells;
END;
CREATE OR REPLACE FUNCTION incql_internal.export_nodes_csv(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE sql STABLE
RETURN incql_internal.export_csv(
    request,
    '{id:ID, :LABEL, namespace, name, relation, field, basis, source_artifact, assurance,
      assurance_summary, outcome, status, scope, profile, source_snapshot, target_snapshot, watermark,
      event_time, recorded_at, visibility, attributes, diagnostics}',
    ARRAY(SELECT to_jsonb(n) || jsonb_build_object(
                     'id:ID', incql_internal.qualified_id(request.store, 'node', n.node_id),
                     ':LABEL', n.node_kind)
          FROM unnest((incql_internal.exported_graph(request)).nodes) n));
CREATE OR REPLACE FUNCTION incql_internal.export_edges_csv(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE sql STABLE
RETURN incql_internal.export_csv(
    request,
    '{id, :START_ID, :END_ID, :TYPE, layer, direction, basis, source_artifact, assurance,
      assurance_summary, outcome, status, scope, coverage, profile, source_snapshot, target_snapshot,
      watermark, event_time, recorded_at, evidence, visibility, diagnostics}',
    ARRAY(SELECT to_jsonb(e) || jsonb_build_object(
                     'id', incql_internal.qualified_id(request.store, 'edge', e.edge_id),
                     ':START_ID', incql_internal.qualified_id(request.store, 'node', e.source_id),
                     ':END_ID', incql_internal.qualified_id(request.store, 'node', e.target_id),
                     ':TYPE', e.edge_kind)
          FROM unnest((incql_internal.exported_graph(request)).edges) e));
CREATE OR REPLACE FUNCTION incql_internal.cypher_map(properties jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT '{' || string_agg(key || ': ' || incql_internal.cypher_string(value #>> '{}'), ', ') || '}'
        FROM incql_internal.flat_properties(properties));
CREATE OR REPLACE FUNCTION incql_internal.export_cypher(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT ROW(concat(
        '// mapping loss: ', loss, E'\n',
        (SELECT string_agg(format(E'MERGE (n:incql {id: "%s"}) SET n = %s, n:`%s`;\n', id,
                                  incql_internal.cypher_map(
                                      to_jsonb(n) - 'node_id' || jsonb_build_object('id', id)),
                                  n.node_kind), '' ORDER BY n.node_id)
         FROM unnest(graph.nodes) n, incql_internal.qualified_id(request.store, 'node', n.node_id) id),
        (SELECT string_agg(format(E'MATCH (a:incql {id: "%s"}), (b:incql {id: "%s"}) '
                                  'MERGE (a)-[e:`%s` {id: "%s"}]->(b) SET e = %s;\n',
                                  incql_internal.qualified_id(request.store, 'node', e.source_id),
                                  incql_internal.qualified_id(request.store, 'node', e.target_id),
                                  e.edge_kind, id, incql_internal.cypher_map(
                                      incql_internal.edge_properties(e) || jsonb_build_object('id', id))),
                           '' ORDER BY e.edge_id)
         FROM unnest(graph.edges) e, incql_internal.qualified_id(request.store, 'edge', e.edge_id) id)),
        'text/plain', loss)::incql.exported
    FROM incql_internal.exported_graph(request) graph,
         (SELECT incql_internal.redaction_loss(request) || incql_internal.graph_only_loss()) l (loss);
END;
CREATE OR REPLACE FUNCTION incql_internal.bundle_section(state text, rows json) RETURNS json
LANGUAGE sql STABLE PARALLEL SAFE
RETURN json_build_object('state', state, 'rows', coalesce(rows, '[]'));
CREATE OR REPLACE FUNCTION incql_internal.absent_section(state text, reason text) RETURNS json
LANGUAGE sql STABLE PARALLEL SAFE RETURN json_build_object('state', state, 'reason', reason);
CREATE OR REPLACE FUNCTION incql_internal.record_section(state text, records anyarray) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT incql_internal.bundle_section(state, json_agg(incql_internal.without_nulls(to_jsonb(r)) ORDER BY r.id))
    FROM unnest(records) r;
$$;
CREATE OR REPLACE FUNCTION incql_internal.limit_bundle(document text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(document) > 200 * 1024 * 1024 THEN
        RAISE EXCEPTION 'the bundle is too large' USING
            ERRCODE = 'program_limit_exceeded', DETAIL = 'The limit is 200 MB.',
            HINT = 'Export one assertion at a time.';
    END IF;
    RETURN document;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.bundled_records(request incql_internal.export_request)
RETURNS TABLE (name text, section json) LANGUAGE sql STABLE AS $$
    WITH a AS (SELECT * FROM incql.assertions WHERE id = ANY (request.revisions)),
    r AS (SELECT * FROM incql.runs WHERE assertion_id = ANY (request.revisions)),
    o AS (SELECT * FROM incql.observations WHERE assertion_id = ANY (request.revisions)),
    p AS (SELECT * FROM incql.profiles WHERE (name, version) IN (SELECT profile, profile_version FROM r)),
    plans AS (SELECT * FROM incql.plans WHERE assertion_id = ANY (request.revisions)),
    quality AS (SELECT * FROM incql.quality_observations WHERE id IN (SELECT quality_observation_id FROM o)),
    checks AS (SELECT * FROM incql.proof_checks WHERE observation_id IN (SELECT id FROM o)),
    proofs AS (SELECT * FROM incql.proof_artifacts WHERE id IN (SELECT artifact_id FROM checks)),
    attested AS (SELECT * FROM incql.attestations WHERE assertion_id = ANY (request.revisions)),
    named (name) AS (
        SELECT unnest(ARRAY[source_snapshot, target_snapshot, source_commitment, target_commitment]) FROM o
        UNION
        SELECT unnest(ARRAY[source_snapshot, target_snapshot, source_commitment, target_commitment]) FROM r)
    VALUES
    ('assertions', incql_internal.record_section('required', ARRAY(SELECT a::incql.assertions FROM a))),
    ('profiles', incql_internal.record_section('required', ARRAY(SELECT p::incql.profiles FROM p))),
    ('runs', incql_internal.record_section('required', ARRAY(SELECT r::incql.runs FROM r))),
    ('observations', incql_internal.record_section('required', ARRAY(SELECT o::incql.observations FROM o))),
    ('run_endings', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.run_endings t WHERE run_id IN (SELECT id FROM r)))),
    ('pruned_runs', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.pruned_runs t WHERE run_id IN (SELECT id FROM r)))),
    ('snapshots', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.snapshots t WHERE t.name IN (TABLE named)))),
    ('plans', incql_internal.record_section('optional', ARRAY(SELECT plans::incql.plans FROM plans))),
    ('plan_decisions', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.plan_decisions t WHERE plan_id IN (SELECT id FROM plans)))),
    ('constraints', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.constraints t
        WHERE assertion_id IN (SELECT id FROM a) OR id IN (SELECT unnest(constraint_ids) FROM plans)))),
    ('execution_observations', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.execution_observations t
        WHERE run_id IN (SELECT id FROM r)
           OR id IN (SELECT execution_id FROM o UNION SELECT execution_id FROM quality)))),
    ('quality_assertions', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.quality_assertions t WHERE id IN (SELECT quality_assertion_id FROM quality)))),
    ('quality_observations', incql_internal.record_section('optional', ARRAY(
        SELECT quality::incql.quality_observations FROM quality))),
    ('commitments', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.commitments t WHERE t.name IN (TABLE named)))),
    ('verifier_statements', incql_internal.record_section('optional', ARRAY(
        SELECT t FROM incql.verifier_statements t WHERE id IN (SELECT statement_id FROM proofs)))),
    ('proof_artifacts', incql_internal.record_section('optional', ARRAY(
        SELECT proofs::incql.proof_artifacts FROM proofs))),
    ('proof_checks', incql_internal.record_section('optional', ARRAY(
        SELECT checks::incql.proof_checks FROM checks))),
    ('attestations', incql_internal.record_section('optional', ARRAY(
        SELECT attested::incql.attestations FROM attested))),
    ('restricted_details', CASE WHEN request.include_restricted
        THEN incql_internal.record_section('optional', ARRAY(
            SELECT t FROM incql.restricted_details t
            WHERE id IN (SELECT restricted_id FROM a UNION SELECT restricted_id FROM o
                         UNION SELECT restricted_id FROM p UNION SELECT restricted_id FROM proofs
                         UNION SELECT restricted_id FROM attested)))
        ELSE incql_internal.absent_section('unavailable', 'redacted') END);
$$;
CREATE OR REPLACE FUNCTION incql_internal.bundled_graph(request incql_internal.export_request)
RETURNS TABLE (name text, section json) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT sections.* FROM incql_internal.exported_graph(request) graph, LATERAL (VALUES
        ('graph_manifest', incql_internal.bundle_section('optional', (
            SELECT json_build_array(json_build_object(
                'profile', incql_internal.graph_profile(), 'as_of', request.made_at,
                'status', CASE WHEN bool_or(a.coverage <> 'complete') THEN 'incomplete' ELSE 'complete' END,
                'artifacts', coalesce(json_agg(json_build_object(
                    'name', a.name, 'format', a.format, 'fingerprint', a.fingerprint,
                    'coverage', a.coverage) ORDER BY a.name), '[]')))
            FROM incql.graph_artifacts a
            WHERE a.status = 'live'
              AND a.name IN (SELECT source_artifact FROM unnest(graph.edges)
                             UNION SELECT source_artifact FROM unnest(graph.nodes))))),
        -- Runs and observations have sections of their own, from which their nodes and edges follow.
        ('graph_nodes', incql_internal.bundle_section('optional', (
            SELECT json_agg(incql_internal.without_nulls(incql_internal.node_json(request.store, n)))
            FROM unnest(graph.nodes) n
            WHERE n.node_kind NOT IN ('verification_run', 'verification_observation', 'waiver')))),
        ('graph_edges', incql_internal.bundle_section('optional', (
            SELECT json_agg(incql_internal.without_nulls(incql_internal.edge_json(request.store, e)))
            FROM unnest(graph.edges) e
            WHERE NOT ARRAY[e.source_kind, e.target_kind]
                      && '{verification_run, verification_observation, waiver}'))),
        ('graph_query_results',
         incql_internal.absent_section('unsupported', 'answers to graph questions are not stored'))
    ) sections;
END;
CREATE OR REPLACE FUNCTION incql_internal.export_bundle(request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checkpoint CONSTANT jsonb := incql_internal.write_checkpoint(NULL)::jsonb;
    loss CONSTANT jsonb := incql_internal.redaction_loss(request);
BEGIN
    PERFORM incql_internal.limit_history(request);
    RETURN ROW(incql_internal.limit_bundle(json_build_object(
        'type', 'incql-bundle', 'version', 1, 'store', request.store, 'created_at', request.made_at,
        'producer', 'pg_incql_evidence ' || incql_internal.extension_version(),
        'redacted', NOT request.include_restricted, 'mapping_loss', loss,
        'sections', (SELECT json_object_agg(name, section) FROM (
            SELECT * FROM incql_internal.bundled_records(request)
            UNION ALL
            VALUES ('projections', incql_internal.bundle_section('required', (
                        SELECT json_agg(incql_internal.without_nulls(to_jsonb(s)) ORDER BY s.scope)
                        FROM incql_internal.exported_states(request) s))),
                   ('checkpoint', CASE WHEN checkpoint -> 'size' = '0'
                                       THEN incql_internal.absent_section('unavailable', 'nothing is sealed')
                                       ELSE incql_internal.bundle_section('optional', json_build_array(checkpoint))
                                  END)
            UNION ALL SELECT * FROM incql_internal.bundled_graph(request)) sections))::text),
        'application/json', loss)::incql.exported;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.write_export(format text, request incql_internal.export_request)
RETURNS incql.exported LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    made incql.exported;
BEGIN
    -- It is read after the snapshot was taken, so every record that is seen is older.
    request.made_at := clock_timestamp();
    request.store := incql.store_id();
    request.names := ARRAY(SELECT name FROM incql_internal.with_members(request.assertion));
    request.revisions := ARRAY(SELECT id FROM incql.assertions WHERE name = ANY (request.names));
    made := CASE format
        WHEN 'openlineage' THEN incql_internal.export_openlineage(request)
        WHEN 'prov' THEN incql_internal.export_prov(request)
        WHEN 'dqv' THEN incql_internal.export_dqv(request)
        WHEN 'otlp' THEN incql_internal.export_otlp(request)
        WHEN 'nodes_csv' THEN incql_internal.export_nodes_csv(request)
        WHEN 'edges_csv' THEN incql_internal.export_edges_csv(request)
        WHEN 'cypher' THEN incql_internal.export_cypher(request)
        WHEN 'bundle' THEN incql_internal.export_bundle(request) END;
    made.mapping_loss := made.mapping_loss || incql_internal.loss(
        'history_pruned', 'Some runs have lost their passes to incql.prune().',
        (SELECT count(DISTINCT p.run_id) FROM incql.pruned_runs p
         WHERE p.assertion = ANY (request.names) AND (p.before > request.since) IS NOT FALSE));
    RETURN made;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.export_with_loss(
    format text, assertion text, since timestamptz, namespace text, include_restricted boolean)
RETURNS incql.exported LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off SET timezone = 'UTC' SET datestyle = 'ISO, YMD'
SET incql.hide_restricted = on AS $$
DECLARE
    request incql_internal.export_request;
BEGIN
    format := lower(format);
    PERFORM incql_internal.require_choice(format, 'format', 'openlineage', 'prov', 'dqv', 'otlp',
                                          'nodes_csv', 'edges_csv', 'cypher', 'bundle');
    IF since IS NOT NULL AND format NOT IN ('openlineage', 'otlp')
       OR namespace IS NOT NULL AND format <> 'openlineage' THEN
        RAISE EXCEPTION 'an argument does not apply to the format "%"', format USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = '"since" is for openlineage and otlp, and "namespace" is for openlineage.',
            HINT = 'Leave it out.';
    END IF;
    IF include_restricted THEN
        IF NOT incql_internal.caller_has_role('incql_auditor') THEN
            RAISE EXCEPTION 'permission denied to export what is restricted' USING
                ERRCODE = 'insufficient_privilege',
                DETAIL = 'Only members of incql_auditor may read it.',
                HINT = 'Leave include_restricted out.';
        END IF;
        SET LOCAL incql.hide_restricted = off;
    END IF;
    SELECT assertion, since, namespace, include_restricted IS TRUE
    INTO request.assertion, request.since, request.namespace, request.include_restricted;
    RETURN incql_internal.write_export(format, request);
END
$$;
CREATE OR REPLACE FUNCTION incql.export_with_loss(
    format text, assertion text DEFAULT NULL, since timestamptz DEFAULT NULL,
    namespace text DEFAULT NULL, include_restricted boolean DEFAULT false)
RETURNS incql.exported LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.export_with_loss IS
    'As incql.export(), with the media type and what the format could not carry.';
CREATE OR REPLACE FUNCTION incql.export(
    format text, assertion text DEFAULT NULL, since timestamptz DEFAULT NULL,
    namespace text DEFAULT NULL, include_restricted boolean DEFAULT false)
RETURNS text LANGUAGE sql
RETURN (incql.export_with_loss(format, assertion, since, namespace, include_restricted)).document;
COMMENT ON FUNCTION incql.export IS
    'Evidence as openlineage, prov, dqv, otlp, nodes_csv, edges_csv, cypher or bundle. It writes nothing.';
CREATE OR REPLACE FUNCTION incql_internal.record_export(
    destination text, format text, assertion text, since timestamptz, namespace text,
    include_restricted boolean)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target CONSTANT incql_internal.node :=
        incql_internal.named_node('external_artifact', destination, NULL, 'destination');
    result CONSTANT incql_internal.node := incql_internal.node('result', 'evidence:' || coalesce(assertion, '*'));
    artifact CONSTANT text := 'export:' || incql_internal.edge_id(
        result.id, target.id, 'exports_to', 'observed', 'export', incql_internal.caller());
    made CONSTANT incql.exported :=
        incql_internal.export_with_loss(format, assertion, since, namespace, include_restricted);
    fingerprint CONSTANT text := incql_internal.digest_name(convert_to(made.document, 'UTF8'));
    moment CONSTANT timestamptz := clock_timestamp();
BEGIN
    PERFORM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(
            artifact, 'runtime_observations', 'export', fingerprint,
            is_restricted => include_restricted IS TRUE,
            details => jsonb_build_object('format', lower(format), 'destination', target.name,
                                          'assertion', assertion, 'mapping_loss', made.mapping_loss))],
        NULL,
        incql_internal.draft_edge(artifact, result, 'exports_to', target, 'observed', 'export',
                                  status => lower(format), event_time => moment, evidence => ARRAY[fingerprint])
        || ARRAY(SELECT incql_internal.draft_edge(artifact, result, 'measures',
                                                  incql_internal.node('relation', subject), 'observed',
                                                  'export', event_time => moment)
                 FROM incql_internal.with_members(assertion) a, unnest(a.subjects) subject));
    RETURN made.document;
END
$$;
CREATE OR REPLACE FUNCTION incql.record_export(
    destination text, format text, assertion text DEFAULT NULL, since timestamptz DEFAULT NULL,
    namespace text DEFAULT NULL, include_restricted boolean DEFAULT false)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.record_export IS
    'As incql.export(), and records in the graph where the caller says that the document goes.';
CREATE OR REPLACE FUNCTION incql_internal.refuse_bundle(reason text) RETURNS void
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'malformed evidence bundle' USING
        ERRCODE = 'IQ095', DETAIL = reason, HINT = 'Pass it on exactly as incql.export() wrote it.';
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.as_bundle(document text, format text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_named CONSTANT boolean := lower(format) = 'bundle';
    -- Outside UTF-8 databases a byte order mark is three characters.
    mark CONSTANT text := substring(substr(document, 1, 3) FROM '^(?:\uFEFF|\u00EF\u00BB\u00BF)?');
    parsed jsonb;
    detail text;
    place text;
BEGIN
    IF document IS NULL OR NOT coalesce(is_named, strpos(document, '"incql-bundle"') > 0) THEN
        RETURN NULL;
    END IF;
    PERFORM incql_internal.limit_bundle(document);
    BEGIN
        parsed := substr(document, length(mark) + 1)::jsonb;
    EXCEPTION WHEN data_exception THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, place = PG_EXCEPTION_CONTEXT;
        IF is_named THEN
            PERFORM incql_internal.refuse_bundle(
                format('It is not JSON, at %s. %s', substring(place FROM 'line \d+'), detail));
        END IF;
    END;
    RETURN CASE WHEN is_named OR parsed ->> 'type' = 'incql-bundle' THEN parsed END;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.bundle_rows(bundle jsonb, section text) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN coalesce(bundle #> ARRAY['sections', section, 'rows'], '[]');
CREATE OR REPLACE FUNCTION incql_internal.required_sections() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN '{assertions, profiles, runs, observations, projections}'::text[];
CREATE OR REPLACE FUNCTION incql_internal.check_bundle_outline(bundle jsonb) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unknown text;
BEGIN
    IF (bundle ->> 'type' = 'incql-bundle' AND bundle ->> 'version' ~ '^[1-9][0-9]*$') IS NOT TRUE THEN
        PERFORM incql_internal.refuse_bundle('It lacks the type "incql-bundle", or a version.');
    END IF;
    IF bundle ->> 'version' <> '1' THEN
        unknown := 'version ' || (bundle ->> 'version');
    ELSIF (bundle ->> 'store' IS NOT NULL AND bundle ->> 'created_at' ~ '^\d{4}-.*(Z|[-+]\d\d:\d\d)$'
           AND jsonb_typeof(bundle -> 'redacted') = 'boolean'
           AND jsonb_typeof(bundle -> 'sections') = 'object') IS NOT TRUE THEN
        PERFORM incql_internal.refuse_bundle('It needs "store", "created_at", "redacted" and "sections".');
    ELSE
        SELECT format('the required section "%s"', key) INTO unknown FROM jsonb_each(bundle -> 'sections')
        WHERE value ->> 'state' = 'required' AND key <> ALL (incql_internal.required_sections());
    END IF;
    IF unknown IS NOT NULL THEN
        RAISE EXCEPTION 'the bundle needs a later release of pg_incql_evidence' USING
            ERRCODE = 'IQ096', DETAIL = format('This release does not know %s.', unknown),
            HINT = 'Update the extension in this database.';
    END IF;

    PERFORM (bundle ->> 'store')::uuid, (bundle ->> 'created_at')::timestamptz;
    PERFORM incql_internal.refuse_bundle(format('Its section "%s" is not marked required.', name))
    FROM unnest(incql_internal.required_sections()) AS name
    WHERE bundle #>> ARRAY['sections', name, 'state'] IS DISTINCT FROM 'required';
    PERFORM incql_internal.refuse_bundle(format('The state of its section "%s" does not fit its rows.', key))
    FROM jsonb_each(bundle -> 'sections')
    WHERE (CASE WHEN value ->> 'state' IN ('required', 'optional') THEN jsonb_typeof(value -> 'rows') = 'array'
                WHEN value ->> 'state' IN ('unavailable', 'unsupported') THEN NOT value ? 'rows' END) IS NOT TRUE;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.bundle_fault(bundle jsonb) RETURNS text LANGUAGE sql STABLE AS $$
    WITH a AS MATERIALIZED (
        SELECT * FROM jsonb_populate_recordset(NULL::incql.assertions,
                                               incql_internal.bundle_rows(bundle, 'assertions'))
    ), r AS MATERIALIZED (
        SELECT * FROM jsonb_populate_recordset(NULL::incql.runs, incql_internal.bundle_rows(bundle, 'runs'))
    ), o AS MATERIALIZED (
        SELECT id, run_id, assertion_id, scope,
               num_nulls(recorded_at, event_time, profile, profile_version, lifecycle, outcome, assurance,
                         finality, check_name, diagnostics) = 0
               AND isfinite(recorded_at) AND isfinite(event_time) AND isfinite(watermark) IS NOT FALSE
               AND least(expected_children, covered, total, stream_position, 0) = 0
               AND (expected_children <= 1000000000 AND covered <= total) IS NOT FALSE AS is_whole
        FROM jsonb_populate_recordset(NULL::incql.observations,
                                      incql_internal.bundle_rows(bundle, 'observations'))
    )
    SELECT format('Its assertion %s is incomplete.', id) FROM a
    WHERE (num_nulls(recorded_at, revision, kind, required_checks, members) = 0 AND id > 0 AND name <> ''
           AND incql.parent_scope(name::incql.scope) IS NULL AND (kind = 'set') = (members <> '{}')) IS NOT TRUE
    UNION ALL
    SELECT format('Its run %s is incomplete, or has no assertion.', r.id)
    FROM r LEFT JOIN a ON a.id = r.assertion_id
    WHERE (num_nulls(a.id, r.recorded_at, r.origin, r.profile, r.profile_version) = 0 AND r.id > 0) IS NOT TRUE
    UNION ALL
    SELECT format('Its observation %s is incomplete, or does not fit its run.', o.id)
    FROM o LEFT JOIN r ON r.id = o.run_id LEFT JOIN a ON a.id = o.assertion_id
    WHERE (o.is_whole AND o.id > 0 AND r.assertion_id = a.id
           AND incql_internal.root_scope(o.scope) = a.name) IS NOT TRUE
    UNION ALL
    SELECT format('It has %s twice.', record)
    FROM (SELECT 'assertion ' || id FROM a UNION ALL SELECT name || '@' || revision FROM a
          UNION ALL SELECT 'run ' || id FROM r UNION ALL SELECT 'observation ' || id FROM o) records (record)
    GROUP BY record HAVING count(*) > 1
    LIMIT 1;
$$;
CREATE OR REPLACE FUNCTION incql_internal.reduce_given(
    assertion text, revision integer, required_checks text[], profile text, profile_version integer,
    profile_is_exact boolean, side_profiles_differ boolean, other_profiles_run bigint, as_of timestamptz,
    by_scope incql.observations[], rule_version integer)
RETURNS SETOF incql.projection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_reduce_given';
CREATE OR REPLACE FUNCTION incql_internal.bundle_assertions(bundle jsonb, as_of timestamptz)
RETURNS SETOF incql.assertions LANGUAGE sql STABLE AS $$
    SELECT DISTINCT ON (name) *
    FROM jsonb_populate_recordset(NULL::incql.assertions, incql_internal.bundle_rows(bundle, 'assertions'))
    WHERE recorded_at <= as_of ORDER BY name, revision DESC;
$$;
CREATE OR REPLACE FUNCTION incql_internal.bundle_projection(bundle jsonb, as_of timestamptz)
RETURNS SETOF incql.projection LANGUAGE sql STABLE AS $$
    WITH runs AS (
        SELECT *, ROW(profile, profile_version, source_profile, target_profile)::text AS profiles
        FROM jsonb_populate_recordset(NULL::incql.runs, incql_internal.bundle_rows(bundle, 'runs'))
        WHERE origin <> 'approval' AND recorded_at <= as_of
    ), latest AS (
        SELECT DISTINCT ON (assertion_id) assertion_id, profile, profile_version,
               source_profile <> target_profile AS sides_differ,
               max(id + 1) FILTER (WHERE profiles <> newest) OVER (PARTITION BY assertion_id) AS other_run
        FROM (SELECT *, first_value(profiles) OVER (PARTITION BY assertion_id ORDER BY id DESC) AS newest
              FROM runs) ranked
        ORDER BY assertion_id, id DESC
    ), profiles AS (
        SELECT DISTINCT ON (name, version) *
        FROM jsonb_populate_recordset(NULL::incql.profiles, incql_internal.bundle_rows(bundle, 'profiles'))
        ORDER BY name, version, id
    ), facts AS (
        SELECT o.assertion_id, array_agg(o ORDER BY o.scope COLLATE "C", o.id) AS by_scope
        FROM jsonb_populate_recordset(NULL::incql.observations,
                                      incql_internal.bundle_rows(bundle, 'observations')) o
        GROUP BY 1
    )
    SELECT s.*
    FROM incql_internal.bundle_assertions(bundle, as_of) a
    LEFT JOIN latest ON latest.assertion_id = a.id LEFT JOIN facts ON facts.assertion_id = a.id
    LEFT JOIN profiles p ON (p.name, p.version) = (latest.profile, latest.profile_version),
         incql_internal.reduce_given(a.name, a.revision, a.required_checks, p.name, coalesce(p.version, 0),
                                     p.is_exact IS NOT FALSE, latest.sides_differ IS TRUE,
                                     coalesce(latest.other_run, 0), as_of, coalesce(facts.by_scope, '{}'),
                                     CASE WHEN incql_internal.bundle_rows(bundle, 'projections')
                                               @> '[{"rule_version": 1}]' THEN 1 ELSE 2 END) s
    WHERE a.kind <> 'set';
$$;
CREATE OR REPLACE FUNCTION incql_internal.check_bundle(bundle jsonb) RETURNS incql.projection[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_nestloop = off AS $$
DECLARE
    replayed incql.projection[];
    differing text;
BEGIN
    BEGIN
        PERFORM incql_internal.check_bundle_outline(bundle);
        PERFORM incql_internal.refuse_bundle(incql_internal.bundle_fault(bundle));
        replayed := ARRAY(SELECT s FROM incql_internal.bundle_projection(
                              bundle, (bundle ->> 'created_at')::timestamptz) s);
        SELECT min(scope) INTO differing
        FROM (SELECT * FROM jsonb_populate_recordset(NULL::incql.projection,
                                                     incql_internal.bundle_rows(bundle, 'projections'))
              WHERE assertion NOT IN (SELECT name FROM incql_internal.bundle_assertions(bundle, 'infinity')
                                      WHERE kind = 'set')) stated
        FULL JOIN unnest(replayed) r USING (scope)
        WHERE (stated.rule_version <> coalesce(r.rule_version, (replayed[1]).rule_version)) IS NOT TRUE
          AND (stated.lifecycle, stated.outcome, stated.assurance_summary, stated.observation_ids)
              IS DISTINCT FROM (r.lifecycle, r.outcome, r.assurance_summary, r.observation_ids);
    EXCEPTION WHEN data_exception OR check_violation THEN
        PERFORM incql_internal.refuse_bundle(format('A value in it cannot be read: %s.', SQLERRM));
    END;
    IF differing IS NOT NULL THEN
        RAISE EXCEPTION 'the bundle''s records do not give the projection that it states' USING
            ERRCODE = 'IQ097', DETAIL = format('They first differ at "%s".', differing),
            HINT = 'It was changed after it was made. Export it again.';
    END IF;
    RETURN replayed;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.replay_bundle(document text, as_of timestamptz)
RETURNS SETOF incql.projection
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET timezone = 'UTC' AS $$
DECLARE
    bundle CONSTANT jsonb := incql_internal.as_bundle(document, 'bundle');
    replayed incql.projection[];
BEGIN
    PERFORM incql_internal.require(document, 'bundle');
    replayed := incql_internal.check_bundle(bundle);
    IF as_of IS NULL THEN
        RETURN QUERY SELECT * FROM unnest(replayed);
    ELSE
        PERFORM incql_internal.refuse_pruned('that part of the bundle''s history', max(p.before))
        FROM jsonb_to_recordset(incql_internal.bundle_rows(bundle, 'pruned_runs')) AS p (before timestamptz)
        WHERE p.before > as_of;
        RETURN QUERY SELECT * FROM incql_internal.bundle_projection(bundle, as_of);
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.replay_bundle(bundle text, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.projection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.replay_bundle IS
    'What a bundle claims, reduced again from its records. The labels are its own, and unchecked here.';
COMMENT ON TABLE incql.bundles IS 'Imported evidence bundles, with their claims as they were made.';
COMMENT ON COLUMN incql.bundles.content IS
    'Cast it to text for incql.replay_bundle(). If it was not redacted, it is whole only in restricted_details.';
CREATE OR REPLACE FUNCTION incql_internal.readable_bundle(bundle jsonb) RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE WHEN (bundle -> 'redacted')::boolean THEN bundle ELSE bundle || jsonb_build_object(
    'redacted', true, 'sections',
    (SELECT jsonb_object_agg(key, CASE WHEN key = ANY (incql_internal.required_sections()) OR NOT value ? 'rows'
                                       THEN value
                                       ELSE incql_internal.absent_section('unavailable', 'redacted')::jsonb END)
     FROM jsonb_each(bundle -> 'sections'))) END;
CREATE OR REPLACE FUNCTION incql_internal.imported_label(claimed text) RETURNS incql.assurance
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN claimed IN ('sampled', 'unknown') THEN claimed ELSE 'attested' END::incql.assurance;
CREATE OR REPLACE FUNCTION incql_internal.imported_name(name text, store uuid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN name || '@' || store::text;
CREATE OR REPLACE FUNCTION incql_internal.declare_imported(claimed incql.assertions, store uuid) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
BEGIN
    draft.name := incql_internal.imported_name(claimed.name, store);
    draft.kind := CASE claimed.kind WHEN 'set' THEN 'set' ELSE 'imported' END;
    -- Even with the same definition, the bundle's state would replace what is there.
    PERFORM incql_internal.require_own_assertion(draft.name) FROM incql_internal.find_assertion(draft.name);
    IF EXISTS (SELECT FROM incql_internal.find_assertion(draft.name) a WHERE a.kind <> draft.kind) THEN
        RAISE EXCEPTION 'cannot import "%" over the assertion of that name', draft.name USING
            ERRCODE = 'IQ098',
            DETAIL = 'Only one of the two is a set.',
            HINT = 'Read the bundle with incql.replay_bundle(), or export it without that assertion.';
    END IF;
    draft.intent := claimed.intent;
    draft.severity := claimed.severity;
    draft.scope_model := claimed.scope_model;
    draft.members := ARRAY(SELECT incql_internal.imported_name(m, store) FROM unnest(claimed.members) m);
    draft.definition := jsonb_build_object('imported_from', jsonb_build_object(
        'store', store, 'assertion', claimed.name, 'revision', claimed.revision, 'kind', claimed.kind,
        'subjects', claimed.subjects));
    IF claimed.kind = 'set' AND claimed.definition ? 'omissions' THEN
        draft.definition['omissions'] := (claimed.definition -> 'omissions')::incql.diagnostics;
    END IF;
    RETURN incql_internal.revise_assertion(draft);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.claimed_states(bundle jsonb, replayed incql.projection[])
RETURNS TABLE (assertion text, states incql_internal.claimed_state[]) LANGUAGE sql STABLE
SET enable_nestloop = off AS $$
    SELECT s.assertion, array_agg(ROW(s, drawn.shown)::incql_internal.claimed_state)
    FROM unnest(replayed) s
    LEFT JOIN (SELECT o.scope::text COLLATE "C" AS scope, array_agg(o ORDER BY o.id) AS shown
               FROM jsonb_populate_recordset(NULL::incql.observations,
                                             incql_internal.bundle_rows(bundle, 'observations')) o
               WHERE o.id IN (SELECT unnest(r.observation_ids) FROM unnest(replayed) r)
               GROUP BY 1) drawn ON drawn.scope = s.scope
    GROUP BY s.assertion;
$$;
CREATE OR REPLACE FUNCTION incql_internal.restated_results(state incql.projection, shown incql.observations[])
RETURNS TABLE (check_name text, lifecycle incql.lifecycle, outcome incql.outcome, assurance incql.assurance)
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT 'imported_' || label::text, state.lifecycle,
           CASE WHEN claimed = 'waived' AND state.outcome = 'passed' THEN 'skipped' ELSE state.outcome END, label
    FROM string_to_table(split_part(state.assurance_summary, ':', 1), '+') claimed,
         incql_internal.imported_label(claimed) label
    WHERE state.is_leaf AND state.outcome IS NOT NULL
    UNION ALL
    SELECT DISTINCT concat_ws('_', 'imported', label, own), 'complete'::incql.lifecycle, own, label
    FROM unnest(shown) o, incql_internal.imported_label(o.assurance::text) label,
         LATERAL (SELECT CASE WHEN o.assurance = 'waived' AND o.outcome = 'passed' THEN 'skipped'
                              ELSE o.outcome END) w (own)
    WHERE NOT state.is_leaf AND CASE
        WHEN state.own_assurance = 'waived' THEN o.assurance = 'waived'
        WHEN o.assurance IN ('verified', 'proven') AND o.outcome IN ('failed', 'mixed') THEN true
        WHEN o.check_name = 'population' OR o.expected_children IS NOT NULL
        THEN o.outcome = 'errored' AND state.outcome IN ('errored', 'mixed')
        ELSE o.lifecycle = 'complete'
             AND (o.assurance <> 'unknown' OR NOT EXISTS (
                 SELECT FROM unnest(shown) known
                 WHERE known.check_name = o.check_name AND known.assurance <> 'unknown'
                   AND known.expected_children IS NULL
                   AND (known.lifecycle = 'complete' OR known.assurance IN ('verified', 'proven')
                                                        AND known.outcome IN ('failed', 'mixed')))) END;
$$;
CREATE OR REPLACE FUNCTION incql_internal.restated_populations(states incql.projection[])
RETURNS TABLE (scope text, children bigint) LANGUAGE sql STABLE SET enable_nestloop = off
BEGIN ATOMIC
    SELECT s.scope, CASE
        WHEN s.is_leaf THEN 0
        WHEN unseen.children > 0 OR s.lifecycle = 'complete'
             OR NOT seen.are_complete AND NOT s.diagnostics @? '$[*] ? (@.code == "population_undeclared"
                                                                        && exists(@.message))'
        THEN coalesce(seen.children, 0) + coalesce(unseen.children, 0) END
    FROM unnest(states) s
    LEFT JOIN incql_internal.unseen_children(states) unseen ON unseen.scope = s.scope
    LEFT JOIN (SELECT incql.parent_scope(c.scope) AS scope, count(*) AS children,
                      bool_and(c.lifecycle = 'complete') AS are_complete
               FROM unnest(states) c GROUP BY 1) seen ON seen.scope = s.scope
    WHERE s.depth = 0 OR NOT s.is_leaf OR s.outcome IS NULL;
END;
CREATE OR REPLACE FUNCTION incql_internal.restate(run incql.runs, name text, states incql_internal.claimed_state[])
RETURNS void LANGUAGE sql AS $$
    INSERT INTO incql.observations
        (run_id, assertion_id, origin, profile, profile_version, basis, evidence, finality, scope,
         check_name, lifecycle, outcome, assurance, expected_children, event_time, covered, total,
         fingerprint, details, diagnostics)
    SELECT run.id, run.assertion_id, run.origin, run.profile, run.profile_version, 'bundle',
           ARRAY['bundle:' || (run.binding ->> 'bundle')], 'final',
           name || substr(scope, length(incql_internal.root_scope(scope)) + 1), check_name, lifecycle,
           outcome, assurance, children, least(event_time, (run.binding ->> 'created_at')::timestamptz),
           covered, total, fingerprint, details, diagnostics
    FROM (SELECT p.scope, 'population', s.lifecycle, 'undetermined'::incql.outcome,
                 'unknown'::incql.assurance, p.children, NULL::timestamptz, NULL::bigint, NULL::bigint,
                 NULL, NULL::jsonb,
                 CASE WHEN s.is_leaf THEN '[]' ELSE jsonb_path_query_array(
                     s.diagnostics, '$[*] ? (exists(@.message) && @.code != "population_undeclared")') END
          FROM incql_internal.restated_populations(ARRAY(SELECT c.state FROM unnest(states) c)) p
          JOIN (SELECT (c.state).* FROM unnest(states) c) s ON s.scope = p.scope
          UNION ALL
          SELECT (c.state).scope, r.check_name, r.lifecycle, r.outcome, r.assurance, NULL, own.oldest,
                 CASE WHEN (c.state).is_leaf THEN (c.state).covered END,
                 CASE WHEN (c.state).is_leaf THEN (c.state).total END, own.fingerprint,
                 jsonb_build_object('claim', jsonb_build_object(
                     'outcome', (c.state).outcome, 'assurance_summary', (c.state).assurance_summary,
                     'observation_ids', (c.state).observation_ids, 'context', (c.state).context)),
                 CASE WHEN (c.state).is_leaf THEN (c.state).diagnostics ELSE '[]' END
                 || CASE WHEN own.waiver IS NULL THEN '[]' ELSE incql_internal.diagnostic(
                        'waived_elsewhere', own.waiver, 'An approver here can waive it too.') END
          FROM unnest(states) c, incql_internal.restated_results(c.state, c.shown) r,
               LATERAL (SELECT min(least(o.event_time, o.recorded_at)) AS oldest,
                               max(format('The bundle has a waiver by %s: %s', o.waiver_source, o.reason))
                                   FILTER (WHERE o.assurance = 'waived') AS waiver,
                               CASE WHEN every(o.fingerprint IS NOT NULL) FILTER (WHERE is_unpassed)
                                    THEN incql_internal.fingerprint_of(
                                        jsonb_agg(DISTINCT jsonb_build_array(o.check_name, o.fingerprint))
                                            FILTER (WHERE is_unpassed)) END AS fingerprint
                        FROM unnest(c.shown) o,
                             LATERAL (SELECT o.outcome <> 'passed' AND o.assurance <> 'waived'
                                             AND o.check_name <> 'population') u (is_unpassed)) own
         ) restated (scope, check_name, lifecycle, outcome, assurance, children, event_time, covered, total,
                     fingerprint, details, diagnostics)
    ORDER BY scope COLLATE "C", check_name <> 'population', check_name;
$$;
CREATE OR REPLACE FUNCTION incql_internal.restate_bundle(stored incql.bundles, replayed incql.projection[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claimed record;
    name text;
    run incql.runs;
BEGIN
    FOR claimed IN
        SELECT a AS assertion, c.states, (c.states[1]).state AS state
        FROM incql_internal.bundle_assertions(stored.content, stored.created_at) a
        LEFT JOIN incql_internal.claimed_states(stored.content, replayed) c ON c.assertion = a.name
        ORDER BY a.kind = 'set', a.name
    LOOP
        name := incql_internal.imported_name((claimed.assertion).name, stored.store_id);
        CONTINUE WHEN EXISTS (
            SELECT FROM incql.assertions a JOIN incql.runs r ON r.assertion_id = a.id
            WHERE a.name = incql_internal.imported_name((claimed.assertion).name, stored.store_id)
              AND CASE r.origin WHEN 'imported'
                  THEN (r.binding ->> 'created_at')::timestamptz > stored.created_at END);
        run.assertion_id := incql_internal.declare_imported(claimed.assertion, stored.store_id);
        run.origin := 'imported';
        run.binding := jsonb_build_object('bundle', stored.id, 'created_at', stored.created_at);
        -- Its "exact" need not be ours, and a gate that asks for ours must not take it.
        SELECT p.name, p.version INTO run.profile, run.profile_version
        FROM incql_internal.revise_profile(
            format('%s.%s of %s',
                   CASE WHEN length(convert_to((claimed.state).profile, 'UTF8')) > 400
                        THEN incql_internal.fingerprint_of(to_jsonb((claimed.state).profile))
                        ELSE coalesce((claimed.state).profile, 'none') END,
                   coalesce((claimed.state).context ->> 'profile_version', '0'), stored.store_id), NULL,
            NOT EXISTS (SELECT FROM unnest(claimed.states) c
                        WHERE (c.state).diagnostics @> '[{"code": "profile_not_exact"}]')) p;
        run.id := incql_internal.open_run(run);
        PERFORM incql_internal.restate(run, name, claimed.states);
        PERFORM incql_internal.end_run(run.id, 'complete');
    END LOOP;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.bundle_edges(bundle jsonb, artifact text)
RETURNS incql_internal.edge_draft[] LANGUAGE sql STABLE SET enable_nestloop = off
BEGIN ATOMIC
    WITH nodes AS MATERIALIZED (
        SELECT node_id, incql_internal.node(
                   CASE node_kind WHEN 'field' THEN 'relation' ELSE node_kind END, coalesce(relation, name),
                   coalesce(namespace, incql_internal.store_namespace((bundle ->> 'store')::uuid)),
                   CASE node_kind WHEN 'field' THEN field END) AS node
        FROM jsonb_to_recordset(incql_internal.bundle_rows(bundle, 'graph_nodes'))
             AS (node_id text, node_kind text, namespace text, name text, relation text, field text)
        WHERE name IS NOT NULL
          AND node_kind = ANY ('{relation, field, semantic_target, expression, result, contract_artifact,
                                 contract_clause, data_product, product_port, execution_run,
                                 external_artifact}')
    )
    SELECT array_agg(incql_internal.draft_edge(
               artifact, source.node, e.edge_kind, target.node, 'imported', 'bundle',
               CASE WHEN e.assurance IN ('attested', 'verified') THEN 'attested' ELSE 'unknown' END,
               coverage => coalesce(e.coverage, 'exact'), event_time => e.event_time))
    FROM jsonb_to_recordset(incql_internal.bundle_rows(bundle, 'graph_edges'))
         AS e (source_id text, target_id text, edge_kind text, layer text, assurance text, coverage text,
               event_time timestamptz)
    JOIN nodes source ON source.node_id = e.source_id JOIN nodes target ON target.node_id = e.target_id
    WHERE e.layer IN ('declared', 'semantic', 'observed', 'imported')
      AND e.edge_kind = ANY (incql_internal.edge_kinds())
      AND e.edge_kind NOT IN ('observes', 'verifies', 'proves', 'waives');
END;
CREATE OR REPLACE FUNCTION incql_internal.bundle_diagnostics(bundle jsonb, replayed incql.projection[]) RETURNS jsonb
LANGUAGE sql STABLE
RETURN incql_internal.loss('claims_attested', 'Results that were verified or proven there are attested here.',
                           (SELECT count(*) FROM unnest(replayed) s
                            WHERE s.is_leaf AND s.assurance_summary ~ 'verified|proven'))
    || incql_internal.loss('waived_elsewhere', 'Its waivers do not apply here.',
                           (SELECT count(*) FROM unnest(replayed) s WHERE s.own_assurance = 'waived'))
    || incql_internal.loss('rule_differs', 'It was projected by another rule, so its stated rows are unchecked.',
                           (SELECT count(*) FROM jsonb_array_elements(incql_internal.bundle_rows(bundle, 'projections')) s
                            WHERE s -> 'rule_version' <> to_jsonb((replayed[1]).rule_version)))
    || (SELECT coalesce(jsonb_agg(incql_internal.diagnostic(
                   'section_' || (value ->> 'state'), concat_ws(': ', key, value ->> 'reason')) -> 0), '[]')
        FROM jsonb_each(bundle -> 'sections') WHERE NOT value ? 'rows');
CREATE OR REPLACE FUNCTION incql_internal.record_bundle(bundle jsonb) RETURNS incql_internal.recorded_artifact
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET timezone = 'UTC' AS $$
DECLARE
    replayed CONSTANT incql.projection[] := incql_internal.check_bundle(bundle);
    store CONSTANT uuid := (bundle ->> 'store')::uuid;
    made_at CONSTANT timestamptz := (bundle ->> 'created_at')::timestamptz;
    is_restricted CONSTANT boolean := NOT (bundle -> 'redacted')::boolean;
    names CONSTANT text[] := ARRAY(SELECT name FROM incql_internal.bundle_assertions(bundle, made_at));
    artifact CONSTANT text := format('bundle:%s:%s', store,
                                     right(incql_internal.fingerprint_of(to_jsonb(names)), 16));
    fingerprint CONSTANT text := incql_internal.fingerprint_of(bundle);
    unknown CONSTANT text[] := ARRAY(
        SELECT 'sections.' || key FROM jsonb_each(bundle -> 'sections')
        WHERE value ? 'rows' AND key <> ALL (incql_internal.required_sections() || '{run_endings, pruned_runs, snapshots,
            plans, plan_decisions, constraints, execution_observations, quality_assertions,
            quality_observations, commitments, verifier_statements, proof_artifacts, proof_checks,
            attestations, restricted_details, checkpoint, graph_manifest, graph_nodes, graph_edges}'));
    edges incql_internal.edge_draft[];
    recorded incql_internal.recorded_artifact;
    stored incql.bundles;
BEGIN
    -- Or it would keep every true bundle out until then.
    IF made_at > clock_timestamp() + interval '1 hour' THEN
        PERFORM incql_internal.refuse_bundle('It says that it was made in the future.');
    END IF;
    PERFORM incql_internal.refuse_bundle(format('Its set "%s" has a member that it lacks.', a.name))
    FROM incql_internal.bundle_assertions(bundle, made_at) a
    WHERE a.kind = 'set' AND NOT a.members <@ ARRAY(SELECT s.assertion FROM unnest(replayed) s WHERE s.depth = 0);
    BEGIN
        edges := incql_internal.bundle_edges(bundle, artifact);
    EXCEPTION WHEN data_exception THEN
        PERFORM incql_internal.refuse_bundle(format('Its graph cannot be read: %s.', SQLERRM));
    END;

    PERFORM incql_internal.require_own_artifact(artifact, fingerprint);
    SELECT * INTO recorded FROM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(
            artifact, 'verification', 'bundle', fingerprint, made_at, is_restricted,
            CASE WHEN unknown = '{}' THEN 'complete' ELSE 'partial' END,
            jsonb_build_object('format_version', bundle ->> 'version', 'store', store, 'assertions', names,
                               'unsupported_fields', unknown),
            incql_internal.bundle_diagnostics(bundle, replayed))], NULL, edges);
    IF recorded.status <> 'unchanged' THEN
        INSERT INTO incql.bundles (artifact_id, store_id, created_at, content, restricted_id)
        VALUES (recorded.artifact_id, store, made_at, incql_internal.readable_bundle(bundle),
                incql_internal.restrict('bundle', CASE WHEN is_restricted THEN bundle END))
        RETURNING * INTO stored;
        PERFORM incql_internal.restate_bundle(stored, replayed);
    END IF;
    RETURN recorded;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.import_bundle(bundle jsonb, namespace text, is_restricted boolean)
RETURNS incql.import_result LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    recorded incql_internal.recorded_artifact;
    result incql.import_result;
BEGIN
    IF namespace IS NOT NULL OR is_restricted THEN
        RAISE EXCEPTION 'a bundle takes no namespace, and cannot be imported as restricted' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It names its own store, and every reader sees the state of every assertion.',
            HINT = 'Leave both out, or read it with incql.replay_bundle(), which stores nothing.';
    END IF;
    recorded := incql_internal.record_bundle(bundle);
    SELECT replace(recorded.status, 'recorded', 'imported'), a.format, bundle ->> 'version', a.id, a.name,
           a.fingerprint, 1::bigint, (recorded.status <> 'unchanged')::integer::bigint, a.coverage,
           NULL::bigint, NULL::bigint,
           ARRAY(SELECT jsonb_array_elements_text(a.details -> 'unsupported_fields')), a.diagnostics::jsonb
    INTO result FROM incql_internal.artifact_records a WHERE a.id = recorded.artifact_id;
    RETURN result;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.objections(
    assertion text, accept incql.assurance[], max_age interval, profile text, unchanged boolean,
    min_rows bigint, ignore_severities text[])
RETURNS SETOF incql_internal.objection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_objections';
CREATE OR REPLACE VIEW incql_internal.map_marks (rank, mark, glyph, meaning) AS VALUES
    (1, 'failed', '&#215;', 'failed'), (2, 'errored', '!', 'not checked'),
    (3, 'missing', '&#8211;', 'without evidence'), (4, 'unfinished', '&#8230;', 'unfinished'),
    (5, 'waived', 'W', 'waived'), (6, 'unknown', '?', 'unknown'), (7, 'sampled', 'S', 'sampled'),
    (8, 'attested', 'A', 'attested'), (9, 'combined', '+', 'with several labels'),
    (10, 'verified', '&#10003;', 'verified'), (11, 'proven', 'P', 'proven');
CREATE OR REPLACE FUNCTION incql_internal.mark_of(s incql.projection, word text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE
    WHEN NOT s.is_leaf THEN CASE
        WHEN s.own_assurance = 'waived' THEN 'waived'
        WHEN word IN ('failed', 'mixed') AND s.passed_leaves = s.leaves THEN 'failed'
        WHEN word = 'errored' AND s.errored_leaves = 0 THEN 'errored'
        WHEN s.lifecycle <> 'complete' THEN 'unfinished' END
    WHEN word IN ('waived', 'missing') THEN word
    WHEN word IN ('failed', 'mixed') THEN 'failed'
    WHEN word IN ('errored', 'skipped', 'unsupported') THEN 'errored'
    WHEN s.lifecycle <> 'complete' THEN 'unfinished'
    WHEN s.assurance = 'unknown' THEN 'unknown'
    WHEN word <> 'passed' THEN 'unfinished'
    ELSE coalesce(s.assurance::text, 'combined') END;
CREATE TYPE incql_internal.report_scope AS (
    scope text COLLATE "C", leaves bigint, mark text, state text, observation_ids bigint[]);
CREATE TYPE incql_internal.report_note AS (
    assertion text COLLATE "C", code text COLLATE "C", message text, place text COLLATE "C", places bigint,
    is_finding boolean);
CREATE TYPE incql_internal.report_part AS (
    name text COLLATE "C", kind text, noun text, subjects text[], key text[], options jsonb, profile text,
    mark text, leaves bigint, covered numeric, total numeric, source_rows numeric, target_rows numeric,
    missing numeric, extra numeric, changed numeric, source_system text, target_system text,
    first_read timestamptz, last_read timestamptz, runs bigint[]);
CREATE TYPE incql_internal.report_content AS (
    assertion incql.assertions, parts incql_internal.report_part[], scopes incql_internal.report_scope[],
    notes incql_internal.report_note[], objections incql_internal.objection[], accept text[],
    max_age interval, profile text, ignore_severities text[], made_at timestamptz);
CREATE OR REPLACE FUNCTION incql_internal.readable_time(moment timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS "UTC"');
CREATE OR REPLACE FUNCTION incql_internal.readable_number(amount numeric) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(amount::text, '(\d)(?=(?:\d{3})+$)', '\1,', 'g');
CREATE OR REPLACE FUNCTION incql_internal.counted(amount numeric, noun text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN incql_internal.readable_number(amount) || ' ' || noun || CASE WHEN amount = 1 THEN '' ELSE 's' END;
CREATE OR REPLACE FUNCTION incql_internal.first_and_others(first text, total numeric) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN first || CASE WHEN total > 1 THEN ' and ' || incql_internal.counted(total - 1, 'other') ELSE '' END;
CREATE OR REPLACE FUNCTION incql_internal.readable_options(options jsonb) RETURNS text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT string_agg(key || CASE WHEN value = 'true' THEN '' ELSE ': ' || regexp_replace(
                          value::text, '"sha256:[0-9a-f]{64}"', '(hidden)', 'g') END, '; ' ORDER BY key COLLATE "C")
    FROM jsonb_each(options);
END;
CREATE OR REPLACE FUNCTION incql_internal.observations_among(ids bigint[]) RETURNS SETOF incql.observations
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT o.* FROM unnest(ids) AS shown,
                    LATERAL (SELECT * FROM incql.observations WHERE id = shown OFFSET 0) o;
$$;
CREATE OR REPLACE FUNCTION incql_internal.read_report_scopes(
    name text, OUT scopes incql_internal.report_scope[], OUT notes incql_internal.report_note[],
    OUT root incql.projection)
LANGUAGE sql STABLE AS $$
    WITH states AS MATERIALIZED (
        SELECT s AS whole, incql_internal.mark_of(s, incql_internal.state_word(s)) AS mark
        FROM (SELECT ROW(c.*)::incql.projection AS s FROM incql.current_state c WHERE c.assertion = name OFFSET 0) c
    ), unseen AS (
        SELECT * FROM incql_internal.unseen_children(
            ARRAY(SELECT whole FROM states WHERE (whole).missing_leaves > 0))
    ), noted (code, message, place, is_finding) AS (
        SELECT d ->> 'code', d ->> 'message', (whole).scope, (whole).outcome IN ('failed', 'mixed') AND (whole).is_leaf
        FROM states, jsonb_array_elements((whole).diagnostics) d
        WHERE (whole).is_leaf OR d ? 'message' OR NOT d ? 'count'
        UNION ALL
        SELECT 'not_reported', 'Declared, and never reported: ' || incql_internal.counted(children, 'scope') || '.',
               scope, false
        FROM unseen
        UNION ALL
        SELECT 'no_evidence', 'No check has given a result.', (whole).scope, false
        FROM states WHERE (whole).is_leaf AND (whole).evidence = 'missing'
        UNION ALL
        SELECT 'partly_covered', 'The check read only some of the rows.', (whole).scope, false
        FROM states WHERE (whole).is_leaf AND (whole).covered < (whole).total
        UNION ALL
        SELECT 'no_verdict', format('The outcome is "%s", so the check says nothing of the data.', (whole).outcome),
               (whole).scope, false
        FROM states WHERE (whole).is_leaf AND (whole).outcome IN ('errored', 'skipped', 'unsupported')
                      AND (whole).diagnostics = '[]'
    )
    SELECT ARRAY(SELECT ((whole).scope, (whole).is_leaf::integer, mark,
                         concat_ws(', ', nullif((whole).lifecycle::text, 'complete'), (whole).outcome,
                                   CASE WHEN (whole).is_leaf THEN split_part((whole).assurance_summary, ':', 1) END),
                         (whole).observation_ids)::incql_internal.report_scope FROM states
                 UNION ALL
                 SELECT (scope || '/~not reported', children, 'missing', NULL, '{}')::incql_internal.report_scope
                 FROM unseen) AS scopes,
           -- What the root says, it says of all below it.
           ARRAY(SELECT (name, code, message, min(place), CASE WHEN min(place) = name THEN 1 ELSE count(*) END,
                         every(is_finding IS TRUE))::incql_internal.report_note
                 FROM noted GROUP BY code, message) AS notes,
           (SELECT whole FROM states WHERE (whole).depth = 0) AS root;
$$;
CREATE OR REPLACE FUNCTION incql_internal.leaf_noun(a incql.assertions, kind text, root incql.projection) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN kind = 'contract' THEN 'clause'
                WHEN kind = 'sequences' THEN 'sequence'
                WHEN kind = 'objects' THEN 'definition'
                WHEN kind = 'large_objects' THEN 'large object check'
                WHEN root.is_leaf THEN CASE kind WHEN 'comparison' THEN 'table' WHEN 'constraint' THEN kind
                                                 ELSE 'check' END
                WHEN kind = 'comparison' AND a.definition -> 'partition_by' = '[]' THEN 'hash bucket'
                ELSE 'partition' END;
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_part(
    a incql.assertions, root incql.projection, scopes incql_internal.report_scope[])
RETURNS incql_internal.report_part LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part incql_internal.report_part;
BEGIN
    WITH verdicts AS MATERIALIZED (
        SELECT o.run_id, o.source_snapshot, o.target_snapshot, o.event_time, o.is_verdict,
               CASE WHEN s.leaves = 1 AND o.place = 1 THEN o.counts END AS counts
        FROM unnest(scopes) s, LATERAL (
            -- That a table is absent cites this database's snapshot, wherever the table should have been.
            SELECT o.run_id, CASE WHEN NOT is_absence THEN o.source_snapshot END AS source_snapshot,
                   CASE WHEN NOT is_absence THEN o.target_snapshot END AS target_snapshot,
                   least(o.event_time, o.recorded_at) AS event_time,
                   o.origin <> 'approval' AND o.check_name <> 'population' AND o.lifecycle = 'complete' AS is_verdict,
                   ARRAY[o.details -> 'source_rows', o.details -> 'target_rows', o.details -> 'missing',
                         o.details -> 'extra', o.details -> 'changed'] AS counts,
                   CASE WHEN o.origin = 'engine' AND o.check_name IN ('rows', 'counts') THEN
                       row_number() OVER (ORDER BY o.origin = 'engine' AND o.check_name IN ('rows', 'counts') DESC,
                                                   o.outcome = 'failed' DESC, o.id DESC) END AS place
            FROM incql_internal.observations_among(s.observation_ids) o,
                 LATERAL (VALUES ((o.fingerprint IN ('table_missing', 'table_extra')) IS TRUE)) v (is_absence)) o
    ), reads AS (
        SELECT side, s.authority, coalesce(s.captured_at, first_event) AS first_read,
               coalesce(s.captured_at, last_event) AS last_read
        FROM (SELECT side, snapshot, min(event_time) AS first_event, max(event_time) AS last_event
              FROM verdicts, LATERAL (VALUES ('source', source_snapshot), ('target', target_snapshot)) s (side, snapshot)
              WHERE is_verdict AND (snapshot IS NOT NULL OR coalesce(source_snapshot, target_snapshot) IS NULL)
              GROUP BY 1, 2) named
        LEFT JOIN LATERAL (SELECT * FROM incql.snapshots s WHERE s.name = snapshot ORDER BY s.id LIMIT 1) s ON true
    )
    SELECT sums.*, sides.* INTO
        part.source_rows, part.target_rows, part.missing, part.extra, part.changed, part.runs,
        part.source_system, part.target_system, part.first_read, part.last_read
    FROM (SELECT sum(counts[1]::numeric), sum(counts[2]::numeric), sum(counts[3]::numeric),
                 sum(counts[4]::numeric), sum(counts[5]::numeric), array_agg(DISTINCT run_id) FROM verdicts) sums,
         (SELECT string_agg(DISTINCT authority, ' ') FILTER (WHERE side = 'source'),
                 string_agg(DISTINCT authority, ' ') FILTER (WHERE side = 'target'),
                 min(first_read), max(last_read) FROM reads) sides;

    part.name := a.name;
    part.kind := coalesce(incql_internal.check_kind(a), a.kind);
    part.noun := incql_internal.leaf_noun(a, part.kind, root);
    part.subjects := a.subjects;
    part.key := ARRAY(SELECT jsonb_array_elements_text(a.definition -> 'key') WHERE part.kind = 'comparison');
    part.leaves := root.leaves;
    part.mark := (SELECT mark FROM incql_internal.map_marks WHERE mark IN (SELECT s.mark FROM unnest(scopes) s)
                  ORDER BY rank LIMIT 1);
    SELECT p.name, p.options INTO part.profile, part.options
    FROM incql_internal.find_profile(root.profile, (root.context ->> 'profile_version')::integer) p;

    -- A contract's clauses read the same rows, and sequences and definitions have none.
    IF part.kind = 'contract' THEN
        SELECT sum(total), sum(total) INTO part.covered, part.total
        FROM incql_internal.contract_rows(scopes) WHERE total IS NOT NULL;
    ELSIF part.kind NOT IN ('sequences', 'objects', 'large_objects')
          AND (part.options ->> 'comparison') IS DISTINCT FROM 'aggregate' THEN
        part.covered := root.covered;
        part.total := root.total;
    END IF;
    RETURN part;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.contract_rows(scopes incql_internal.report_scope[])
RETURNS TABLE (dataset text, total bigint) LANGUAGE sql STABLE AS $$
    SELECT incql.parent_scope(s.scope), max(o.total)
    FROM unnest(scopes) s, incql_internal.observations_among(s.observation_ids) o
    WHERE s.leaves = 1 GROUP BY 1;
$$;
CREATE OR REPLACE FUNCTION incql_internal.notes_on_part(part incql_internal.report_part, root incql.projection)
RETURNS SETOF incql_internal.report_note LANGUAGE sql STABLE AS $$
    SELECT part.name, code, message, part.name, 1::bigint, false FROM (
        SELECT d ->> 'code', d ->> 'message'
        FROM incql_internal.find_profile(root.profile, (root.context ->> 'profile_version')::integer) p,
             jsonb_array_elements(p.diagnostics) d
        WHERE part.kind NOT IN ('contract', 'sequences', 'objects', 'large_objects')
        UNION ALL
        SELECT 'profile_options', 'Values that differ may count as equal, under these options: '
                                  || incql_internal.readable_options(loosening) || '.'
        FROM (SELECT part.options - '{ignore_columns,source_filter,target_filter,column_map,fold_names,salt,
                                      comparison,order_by,aggregates}'::text[]) o (loosening)
        WHERE loosening <> '{}'
        UNION ALL
        SELECT 'filter_left_no_rows', 'The filter left no rows, so nothing was compared.'
        WHERE part.source_rows + part.target_rows = 0 AND part.options ?| '{source_filter,target_filter}'
    ) notes (code, message);
$$;
CREATE OR REPLACE FUNCTION incql_internal.notes_on_whole(a incql.assertions, parts incql_internal.report_part[])
RETURNS SETOF incql_internal.report_note LANGUAGE sql STABLE AS $$
    SELECT a.name, code, message, a.name, 1::bigint, false FROM (
        SELECT d ->> 'code', d ->> 'message'
        FROM jsonb_array_elements(a.definition -> 'omissions') d WHERE a.kind = 'set'
        UNION ALL
        SELECT 'definitions_not_compared', 'Indexes, constraints and other definitions were not compared.'
        WHERE a.kind = 'set' AND a.definition IS NOT NULL
          AND NOT EXISTS (SELECT FROM unnest(parts) WHERE kind = 'objects')
        UNION ALL
        SELECT 'relation_changed', format('%s was %s after the check.', relation,
                                          replace(replace(change, 'definition_changed', 'redefined'), '_', ' '))
        FROM incql_internal.relation_changes(a.name)
    ) notes (code, message);
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_basis(
    assertion text, accept incql.assurance[], max_age interval, profile text, ignore_severities text[])
RETURNS incql_internal.report_content LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named CONSTANT incql.assertions := incql_internal.current_assertion(assertion);
    made_at CONSTANT timestamptz := clock_timestamp();
    objections CONSTANT incql_internal.objection[] :=
        ARRAY(SELECT o FROM incql_internal.objections(assertion, accept, max_age, profile, false, NULL,
                                                      ignore_severities) o);
BEGIN
    RETURN (
        WITH members AS MATERIALIZED (
            SELECT s.*, incql_internal.report_part(a, s.root, s.scopes) AS part
            FROM incql_internal.with_members(assertion) a, incql_internal.read_report_scopes(a.name) s
            WHERE a.kind <> 'set'
        )
        SELECT (named, parts, ARRAY(SELECT unnest(scopes) FROM members),
                ARRAY(SELECT unnest(notes) FROM members
                      UNION ALL SELECT n FROM members, incql_internal.notes_on_part(part, root) n
                      UNION ALL SELECT n FROM incql_internal.notes_on_whole(named, parts) n),
                objections, accept::text[], max_age, profile, ignore_severities,
                made_at)::incql_internal.report_content
        FROM (SELECT ARRAY(SELECT part FROM members) OFFSET 0) p (parts));
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_units(basis incql_internal.report_content)
RETURNS TABLE (noun text, scope text, mark text, state text, units bigint) LANGUAGE sql STABLE AS $$
    WITH parts AS (
        SELECT p.name, p.noun, p.mark, p.kind = 'comparison' AND (basis.assertion).kind = 'set' AS is_whole
        FROM unnest(basis.parts) p
    )
    SELECT 'table', name, mark, m.meaning, 1 FROM parts JOIN incql_internal.map_marks m USING (mark) WHERE is_whole
    UNION ALL
    SELECT p.noun, s.scope, s.mark, coalesce(s.state, 'missing'), s.leaves
    FROM unnest(basis.scopes) s JOIN parts p ON p.name = incql_internal.root_scope(s.scope)
    WHERE s.leaves > 0 AND NOT p.is_whole;
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_tallies(basis incql_internal.report_content)
RETURNS TABLE (place bigint, noun text, rank integer, mark text, meaning text, units numeric, first text)
LANGUAGE sql STABLE AS $$
    SELECT dense_rank() OVER (ORDER BY u.noun <> 'table', u.noun COLLATE "C"), u.noun, m.rank, m.mark, m.meaning,
           u.units, u.first
    FROM (SELECT noun, mark, sum(units) AS units, min(scope COLLATE "C") AS first
          FROM incql_internal.report_units(basis) GROUP BY 1, 2) u
    JOIN incql_internal.map_marks m USING (mark);
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_verdict(
    basis incql_internal.report_content, OUT kind text, OUT headline text, OUT result text, OUT terms text)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN basis.objections <> '{}' THEN 'closed'
                WHEN waivers > 0 OR doubt IS NOT NULL THEN 'qualified' ELSE 'open' END,
           CASE WHEN basis.objections <> '{}' THEN 'Not accepted'
                ELSE concat('Accepted', ', with ' || incql_internal.counted(nullif(waivers, 0), 'waiver'),
                            ', but ' || doubt) END,
           (SELECT string_agg(tally, ' ' ORDER BY place)
            FROM (SELECT place, format('%s: %s.', incql_internal.counted(sum(units), noun), string_agg(
                             incql_internal.readable_number(units) || ' ' || meaning, ', ' ORDER BY rank))
                  FROM incql_internal.report_tallies(basis) GROUP BY place, noun) tallies (place, tally)),
           concat('To be accepted, every check must ',
                  coalesce(concat_ws(', or ',
                      'pass with evidence that is ' || nullif(array_to_string(array_remove(basis.accept, 'waived'), ' or '), ''),
                      CASE WHEN 'waived' = ANY (basis.accept) THEN 'be waived' END,
                      CASE WHEN basis.accept = '{}' THEN 'have a label from an empty list' END)), '.',
                  CASE WHEN waivers > 0 AND 'waived' <> ALL (basis.accept) THEN ' Waivers are not accepted.' END,
                  ' The evidence may be at most ' || basis.max_age::text || ' old.',
                  ' It must be under the profile ' || basis.profile || '.',
                  ' A check may fail if its severity is '
                  || nullif(array_to_string(basis.ignore_severities, ' or '), '') || '.')
    FROM (SELECT count(*) FROM unnest(basis.scopes) s WHERE s.mark = 'waived') w (waivers),
         (SELECT CASE WHEN 'relation_changed' = ANY (codes) THEN 'a table has changed since'
                      WHEN (SELECT sum(total) FROM unnest(basis.parts)) = 0 THEN 'no rows were checked'
                      WHEN 'filter_left_no_rows' = ANY (codes) THEN 'a filter left no rows'
                      WHEN basis.ignore_severities <> '{}' AND 'failed' IN (SELECT mark FROM unnest(basis.scopes))
                      THEN 'a check of an ignored severity has failed' END
          FROM (SELECT array_agg(DISTINCT code) FROM unnest(basis.notes)) n (codes)) d (doubt);
$$;
CREATE OR REPLACE FUNCTION incql_internal.table_and_server(subject text, OUT relation text, OUT server text)
LANGUAGE sql STABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT coalesce(parts[1], subject), (parse_ident(parts[2]))[1]
    FROM regexp_match(subject, '^((?:"[^"]*"|[^"@])+)@((?:"[^"]*")+|[a-z_][a-z0-9_$]*)$') AS parts;
END;
CREATE OR REPLACE FUNCTION incql_internal.readable_place(server text, systems text) RETURNS text LANGUAGE sql STABLE AS $$
    WITH address AS (
        SELECT jsonb_object_agg(option_name, option_value) AS options
        FROM pg_foreign_server s, pg_options_to_table(s.srvoptions) WHERE s.srvname = server
    ), databases AS (
        SELECT DISTINCT parts[1] AS system, parts[2] AS name
        FROM regexp_matches(systems, '(?:^| )postgresql:(\d+)/(.*?(?= postgresql:\d+/|$))', 'g') AS parts
    )
    SELECT coalesce(string_agg(concat(
               'database "' || coalesce(name, options ->> 'dbname') || '" on ',
               CASE WHEN server IS NOT NULL THEN format('server "%s"', server)
                    WHEN system = (SELECT system_identifier::text FROM pg_control_system())
                    THEN concat('this server', ', "' || nullif(current_setting('cluster_name'), '') || '"')
                    ELSE 'another server' END,
               ' (' || nullif(concat_ws(', ', 'now at ' || CASE WHEN NOT starts_with(server, host) THEN
                                                  host || coalesce(':' || (options ->> 'port'), '') END,
                                        'system ' || system), '') || ')'), ' and ' ORDER BY system, name), systems)
    FROM address LEFT JOIN databases ON true, coalesce(options ->> 'host', options ->> 'hostaddr') AS host
    WHERE server IS NOT NULL OR system IS NOT NULL;
$$;
CREATE OR REPLACE FUNCTION incql_internal.server_of_subject(subject text) RETURNS text LANGUAGE sql STABLE
RETURN coalesce((incql_internal.table_and_server(subject)).server, (
    SELECT s.srvname::text FROM pg_foreign_table f JOIN pg_foreign_server s ON s.oid = f.ftserver
    JOIN pg_class c ON c.oid = f.ftrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE format('%I.%I', n.nspname, c.relname) = subject));
CREATE OR REPLACE FUNCTION incql_internal.readable_side(basis incql_internal.report_content, side integer) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH tables AS (
        SELECT (incql_internal.table_and_server(p.subjects[side])).relation,
               incql_internal.server_of_subject(p.subjects[side]) AS server,
               CASE side WHEN 1 THEN p.source_system ELSE p.target_system END AS system
        FROM unnest(basis.parts) p WHERE p.kind = 'comparison'
    ), places AS (
        SELECT incql_internal.first_and_others(min(relation COLLATE "C"), count(*)) AS relations,
               incql_internal.readable_place(server, string_agg(DISTINCT system, ' ')) AS place
        FROM tables GROUP BY server
    )
    SELECT CASE WHEN definition ? (name || '_server') THEN string_agg(place, '; ' ORDER BY place)
                WHEN (basis.assertion).kind = 'set' AND definition ? name
                THEN format('schema "%s"', definition ->> name) || coalesce(' in ' || string_agg(place, ' and ' ORDER BY place), '')
                ELSE string_agg(relations || coalesce(' in ' || place, ''), '; ' ORDER BY relations) END
    FROM places, LATERAL (VALUES ((basis.assertion).definition, (ARRAY['source', 'target'])[side])) v (definition, name)
    GROUP BY definition, name;
$$;
CREATE OR REPLACE FUNCTION incql_internal.readable_differences(missing numeric, extra numeric, changed numeric) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(array_to_string(ARRAY[incql_internal.readable_number(nullif(missing, 0)) || ' missing',
                                    incql_internal.readable_number(nullif(extra, 0)) || ' extra',
                                    incql_internal.readable_number(nullif(changed, 0)) || ' changed'], ', '), '');
CREATE OR REPLACE FUNCTION incql_internal.report_facts(basis incql_internal.report_content)
RETURNS TABLE (label text, value text) LANGUAGE sql STABLE AS $$
    SELECT facts.* FROM (
        SELECT min(first_read) AS first_read, max(last_read) AS last_read,
               sum(source_rows) AS source_rows, sum(target_rows) AS target_rows,
               incql_internal.readable_differences(sum(missing), sum(extra), sum(changed)) AS differences,
               sum(covered) FILTER (WHERE source_rows IS NOT NULL) AS compared,
               sum(total) FILTER (WHERE source_rows IS NOT NULL) AS comparable,
               sum(covered) FILTER (WHERE source_rows IS NULL) AS covered,
               CASE WHEN every(total IS NOT NULL) FILTER (WHERE source_rows IS NULL AND covered IS NOT NULL)
                    THEN sum(total) FILTER (WHERE source_rows IS NULL) END AS total,
               string_agg(DISTINCT coalesce(target_system, source_system), ' ')
                   FILTER (WHERE kind IN ('contract', 'constraint', 'proof')) AS systems
        FROM unnest(basis.parts)
    ) p, LATERAL (VALUES
        ('Source', incql_internal.readable_side(basis, 1)),
        ('Target', incql_internal.readable_side(basis, 2)),
        ('Checked', (SELECT string_agg(DISTINCT subject, ', ') FROM unnest(basis.parts) part, unnest(part.subjects) subject
                     WHERE part.kind NOT IN ('comparison', 'sequences', 'objects', 'large_objects'))
                    || coalesce(' in ' || incql_internal.readable_place(NULL, systems), '')),
        ('Claim', (basis.assertion).intent),
        ('Data read', CASE WHEN first_read IS NULL THEN 'never'
                           WHEN date_trunc('second', first_read) = date_trunc('second', last_read)
                           THEN incql_internal.readable_time(first_read)
                           ELSE format('between %s and %s', incql_internal.readable_time(first_read),
                                       incql_internal.readable_time(last_read)) END),
        ('Rows', incql_internal.readable_number(source_rows) || ' in the source, '
                 || incql_internal.readable_number(target_rows) || ' in the target'
                 || CASE WHEN compared < comparable
                         THEN '; only ' || incql_internal.readable_number(compared) || ' were compared' ELSE '' END),
        ('Differences', differences),
        ('Rows checked', incql_internal.readable_number(covered)
                         || coalesce(' of ' || incql_internal.readable_number(nullif(total, covered)), '')),
        ('Report made', incql_internal.readable_time(basis.made_at) || ' by ' || incql_internal.caller())
    ) facts (label, value) WHERE value IS NOT NULL;
$$;
CREATE OR REPLACE FUNCTION incql_internal.note_class(note incql_internal.report_note) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN note.code IN ('remote_digest', 'rows_fetched', 'spans_contexts', 'plan_approved',
                               'precondition_failed', 'compared_as_text', 'profile_not_exact',
                               'digest_unsalted', 'failure_rechecked', 'population_shrank', 'object_renamed',
                               'extension_newer', 'live_aligned') THEN 'method'
            WHEN note.is_finding AND (
                note.code ~ '^(table|sequence|object|large_objects?|row_counts)_(missing|extra|differs?|lags|exhausted)$'
                OR note.code IN ('limit_broken', 'type_mismatch', 'column_missing', 'columns_undescribed'))
            THEN 'finding'
            ELSE 'omission' END;
CREATE OR REPLACE FUNCTION incql_internal.report_notes(basis incql_internal.report_content, class text)
RETURNS TABLE (place bigint, message text, scopes text, code text) LANGUAGE sql STABLE AS $$
    SELECT row_number() OVER (ORDER BY turn, code NOT IN ('relation_changed', 'filter_left_no_rows'), code),
           message, scopes, code
    FROM (SELECT row_number() OVER (PARTITION BY code ORDER BY message COLLATE "C") AS turn, code,
                 coalesce(message, code) AS message,
                 array_to_string((array_agg(incql_internal.first_and_others(n.place, n.places) ORDER BY n.place))[:10], ', ')
                 || CASE WHEN count(*) > 10 THEN format(' and %s more', count(*) - 10) ELSE '' END AS scopes
          FROM unnest(basis.notes) n WHERE incql_internal.note_class(n) = class GROUP BY code, message) notes;
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_table(
    title text, if_empty text, headers text[], cells jsonb[], most integer DEFAULT 200, total bigint DEFAULT NULL)
RETURNS incql_internal.report_table LANGUAGE sql STABLE PARALLEL SAFE
RETURN ROW(title, if_empty, headers, to_jsonb(coalesce(cells[:most], '{}')),
           coalesce(total, cardinality(cells), 0))::incql_internal.report_table;
CREATE OR REPLACE FUNCTION incql_internal.rows_left_out(t incql_internal.report_table) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN t.total > jsonb_array_length(t.cells)
            THEN format('The first %s of %s are shown.', incql_internal.readable_number(jsonb_array_length(t.cells)),
                        incql_internal.counted(t.total, 'row')) END;
CREATE OR REPLACE FUNCTION incql_internal.findings(o incql.observations) RETURNS text LANGUAGE sql STABLE AS $$
SELECT concat_ws('; ',
    CASE WHEN o.origin = 'engine' AND o.details ? 'source_rows' THEN concat(
        incql_internal.readable_differences((o.details -> 'missing')::numeric, (o.details -> 'extra')::numeric,
                                            (o.details -> 'changed')::numeric)
            || coalesce(' (' || (SELECT string_agg(name, ', ')
                                 FROM jsonb_object_keys(o.details -> 'changed_columns') name) || ')', '') || '; ',
        incql_internal.counted((o.details -> 'source_rows')::numeric, 'row'), ' in the source, ',
        incql_internal.readable_number((o.details -> 'target_rows')::numeric), ' in the target')
    WHEN jsonb_typeof(o.details) = 'object' AND o.origin <> 'approval' THEN (
        SELECT string_agg(replace(key, '_', ' ') || ': ' || (value #>> '{}'), ', '
                          ORDER BY key LIKE '%\_rows', key COLLATE "C")
        FROM jsonb_each(o.details)
        WHERE key NOT LIKE '%digest' AND key NOT IN ('claim', 'discrepancy') AND value NOT IN ('0', '{}', 'null')) END,
    (SELECT string_agg(concat_ws(' ', coalesce(d ->> 'message', d ->> 'code'), d ->> 'hint'), ' ')
     FROM jsonb_array_elements(o.diagnostics) d
     WHERE o.origin <> 'engine' OR (o.details ? 'source_rows') IS NOT TRUE));
$$;
CREATE OR REPLACE FUNCTION incql_internal.omissions_tables(basis incql_internal.report_content)
RETURNS TABLE (is_first boolean, content incql_internal.report_table) LANGUAGE sql STABLE AS $$
    SELECT is_first, incql_internal.report_table(title, 'Nothing was left out.', '{What,Where,Code}', part,
                                                 most => cardinality(part))
    FROM (SELECT ARRAY(SELECT jsonb_build_array(message, scopes, code)
                       FROM incql_internal.report_notes(basis, 'omission') ORDER BY place) OFFSET 0) n (cells),
         LATERAL (VALUES (true, 'Not checked' || CASE WHEN cardinality(cells) > 8 THEN format(
                              ' (the first 8 of %s, continued below)', cardinality(cells)) ELSE '' END, cells[:8]),
                         (false, 'Not checked (continued)', cells[9:])) halves (is_first, title, part)
    WHERE is_first OR part <> '{}';
$$;
CREATE OR REPLACE FUNCTION incql_internal.readable_reason(reason text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN regexp_replace(regexp_replace(regexp_replace(regexp_replace(reason,
    ' is complete, (failed|errored) \(\w+\)$', ' \1'), ' is complete, (\w+) \(\w+\)$', ' is \1'),
    ' is (\w+), undetermined \(\w+\)$', ' is \1'), '^it is (\w+), at .*', 'the check as a whole is \1');
CREATE OR REPLACE FUNCTION incql_internal.objections_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Why it is not accepted', NULL, '{Reason,Where}',
    ARRAY(SELECT jsonb_build_array(plain, incql_internal.first_and_others(min(o.scope), count(*)))
          FROM unnest(basis.objections) o, incql_internal.readable_reason(o.reason) AS plain
          GROUP BY plain ORDER BY min(o.scope), plain COLLATE "C"));
$$;
CREATE OR REPLACE FUNCTION incql_internal.failures(basis incql_internal.report_content)
RETURNS TABLE (scope text, is_waived boolean, id bigint) LANGUAGE sql STABLE AS $$
    SELECT s.scope, (s.mark = 'waived') IS TRUE, o.id
    FROM unnest(basis.scopes) s, incql_internal.observations_among(s.observation_ids) o
    WHERE (s.leaves = 0 OR s.mark NOT IN ('verified', 'proven'))
      AND o.outcome NOT IN ('passed', 'undetermined') AND o.assurance <> 'waived';
$$;
CREATE OR REPLACE FUNCTION incql_internal.failures_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
           'Failures', 'No check has failed or errored.', '{Scope,Check,Outcome,Assurance,Found,Observation}',
           array_agg(jsonb_build_array(o.scope, o.check_name,
                                       o.outcome::text || CASE WHEN is_waived THEN ' (waived)' ELSE '' END,
                                       o.assurance, incql_internal.findings(o), o.id)
                     ORDER BY is_waived, o.scope, o.id), total => max(failures))
FROM (SELECT is_waived, id, count(*) OVER () AS failures FROM incql_internal.failures(basis)
      ORDER BY is_waived, scope COLLATE "C", id LIMIT 200) first,
     incql_internal.observations_among(ARRAY[first.id]) o;
$$;
CREATE OR REPLACE FUNCTION incql_internal.failed_relations(basis incql_internal.report_content) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT relation
    FROM (SELECT DISTINCT incql_internal.root_scope(scope) AS name, split_part(scope, '/', 2) AS dataset
          FROM incql_internal.failures(basis)) f
    JOIN unnest(basis.parts) p USING (name),
    unnest(CASE WHEN p.kind = 'comparison' THEN p.subjects[2:]
                WHEN p.kind = 'contract' THEN ARRAY(
                    SELECT jsonb_array_elements_text(bound.value)
                    FROM incql_internal.find_assertion(p.name) a, jsonb_each(a.definition -> 'relations') bound
                    WHERE incql.child_scope('x', 'dataset', bound.key) = 'x/' || f.dataset)
                WHEN p.kind NOT IN ('sequences', 'objects', 'large_objects') THEN p.subjects END) AS relation;
$$;
CREATE OR REPLACE FUNCTION incql_internal.readable_dependents(relation text) RETURNS text LANGUAGE sql STABLE AS $$
    WITH hops AS MATERIALIZED (
        SELECT * FROM incql_internal.walk('target', relation, NULL, NULL, 'downstream',
                                          array_remove(incql_internal.flow_kinds(), 'constrains'), NULL,
                                          20, 1000, NULL, NULL, NULL, skips_fields => true)
    ), reached AS (
        SELECT o.name || coalesce(' (' || CASE o.kind WHEN 'relation' THEN o.namespace WHEN 'semantic_target' THEN 'term'
                                                      ELSE replace(o.kind, '_', ' ') END || ')', '') AS name,
               min(o.depth) AS depth
        FROM incql_internal.outputs_reached(ARRAY(
            SELECT ROW(h.*)::incql.graph_answer FROM hops h
            WHERE h.visibility <> 'restricted' AND NOT EXISTS (
                SELECT FROM incql_internal.restricted_nodes r WHERE r.node_id IN (h.source_id, h.target_id)))) o
        WHERE o.name <> relation
        GROUP BY 1
    )
    SELECT string_agg(name, ', ' ORDER BY depth, name COLLATE "C")
           || CASE WHEN EXISTS (SELECT FROM hops WHERE result = 'truncated') THEN ', and perhaps more' ELSE '' END
    FROM reached;
$$;
CREATE OR REPLACE FUNCTION incql_internal.downstream_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
WITH failed AS MATERIALIZED (SELECT relation FROM incql_internal.failed_relations(basis) AS relation)
SELECT incql_internal.report_table(
    'What rests on the failures', NULL, '{Table,"Used by"}',
    ARRAY(SELECT jsonb_build_array(relation, coalesce(incql_internal.readable_dependents(relation),
                                                      'nothing, as far as lineage is recorded'))
          FROM (SELECT relation FROM failed ORDER BY relation COLLATE "C" LIMIT 200) first),
    total => (SELECT count(*) FROM failed));
$$;
CREATE OR REPLACE FUNCTION incql_internal.readable_waiver(waived_by text, login text, source text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN login <> waived_by THEN login || ' as ' || waived_by ELSE waived_by END
       || coalesce(' for ' || nullif(source, waived_by), '');
CREATE OR REPLACE FUNCTION incql_internal.waivers_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Waivers', 'Nothing has been waived.', '{Scope,Status,Reason,Evidence,By,When,Expires}',
    ARRAY(SELECT jsonb_build_array(
                     w.scope, w.status, w.reason, w.evidence,
                     incql_internal.readable_waiver(w.waived_by, w.login, w.source),
                     incql_internal.readable_time(w.waived_at),
                     coalesce(incql_internal.readable_time(w.expires_at), 'never'))
          FROM incql.waivers w
          JOIN incql_internal.with_members((basis.assertion).name) a
            ON (a.name, a.revision) = (w.assertion, w.revision)
          ORDER BY w.status <> 'applies', w.scope, w.id));
$$;
CREATE OR REPLACE FUNCTION incql_internal.tables_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Tables', NULL, '{Table,Result,"Source rows","Target rows",Differences,Key,Options}',
    ARRAY(SELECT jsonb_build_array(
                     t.relation || coalesce(' (from ' || nullif(s.relation, t.relation) || ')', ''), m.meaning,
                     incql_internal.readable_number(p.source_rows), incql_internal.readable_number(p.target_rows),
                     incql_internal.readable_differences(p.missing, p.extra, p.changed),
                     coalesce(nullif(array_to_string(p.key, ', '), ''), 'none'),
                     coalesce(incql_internal.readable_options(
                         coalesce(p.options, '{}') || coalesce(r.binding -> 'options', '{}') - 'hash_at'), 'exact'))
          FROM unnest(basis.parts) p JOIN incql_internal.map_marks m USING (mark)
          CROSS JOIN incql_internal.table_and_server(p.subjects[1]) s
          CROSS JOIN incql_internal.table_and_server(p.subjects[2]) t
          LEFT JOIN LATERAL (SELECT binding FROM incql.runs WHERE id = ANY (p.runs) AND origin = 'engine'
                             ORDER BY id + 0 DESC LIMIT 1) r ON true
          WHERE p.kind = 'comparison' ORDER BY m.rank, p.name), most => 10000);
$$;
CREATE OR REPLACE FUNCTION incql_internal.clauses_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Clauses', NULL, '{Dataset,Clause,Result,"Rows checked"}',
    ARRAY(SELECT jsonb_build_array(
                     substring(s.scope FROM '/dataset=([^/]*)'), substring(s.scope FROM '[^/=]*$'), m.meaning,
                     (SELECT incql_internal.readable_number(max(o.covered))
                      FROM incql_internal.observations_among(s.observation_ids) o))
          FROM unnest(basis.scopes) s JOIN incql_internal.map_marks m USING (mark)
          WHERE s.leaves > 0 AND incql_internal.root_scope(s.scope) IN (
                    SELECT name FROM unnest(basis.parts) WHERE kind = 'contract')
          ORDER BY m.rank, s.scope), most => 10000);
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_tables(basis incql_internal.report_content)
RETURNS SETOF incql_internal.report_table LANGUAGE sql STABLE AS $$
    SELECT * FROM incql_internal.failures_table(basis)
    UNION ALL SELECT * FROM incql_internal.downstream_table(basis)
    UNION ALL SELECT * FROM incql_internal.waivers_table(basis)
    UNION ALL SELECT (content).* FROM incql_internal.omissions_tables(basis) WHERE NOT is_first
    UNION ALL SELECT * FROM incql_internal.tables_table(basis)
    UNION ALL SELECT * FROM incql_internal.clauses_table(basis);
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_runs(basis incql_internal.report_content) RETURNS SETOF bigint
LANGUAGE sql STABLE AS $$ SELECT unnest(p.runs) FROM unnest(basis.parts) p $$;
CREATE OR REPLACE FUNCTION incql_internal.method_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Notes on the method', NULL, '{Note,Where,Code}',
    ARRAY(SELECT jsonb_build_array(message, scopes, code)
          FROM incql_internal.report_notes(basis, 'method') ORDER BY place));
$$;
CREATE OR REPLACE FUNCTION incql_internal.snapshots_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Snapshots', 'The evidence names no snapshot.', '{Name,Side,Basis,Authority,Captured,Scopes}',
    ARRAY(SELECT jsonb_build_array(used.name, used.sides, s.capture_basis, s.authority,
                                   incql_internal.readable_time(s.captured_at), used.scopes)
          FROM (SELECT r.name, r.kind, string_agg(DISTINCT r.side, ', ') AS sides,
                       count(DISTINCT o.scope) AS scopes
                FROM unnest(basis.scopes) shown, incql_internal.observations_among(shown.observation_ids) o,
                     LATERAL (VALUES ('source', 'snapshot', o.source_snapshot),
                                     ('target', 'snapshot', o.target_snapshot),
                                     ('source', 'commitment', nullif(o.source_commitment, o.source_snapshot)),
                                     ('target', 'commitment', nullif(o.target_commitment, o.target_snapshot))
                             ) r (side, kind, name)
                WHERE r.name IS NOT NULL AND o.check_name <> 'population' GROUP BY 1, 2) used
          LEFT JOIN LATERAL (SELECT * FROM incql.snapshots s WHERE (s.name, s.kind) = (used.name, used.kind)
                             ORDER BY s.id + 0 LIMIT 1) s ON true
          ORDER BY s.id));
$$;
CREATE OR REPLACE FUNCTION incql_internal.plans_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Plans', 'No run has recorded a plan.', '{Run,Strategy,Step,Detail}',
    ARRAY(SELECT jsonb_build_array(
                     p.run_id, concat(coalesce(p.strategy, 'none'), ' (' || nullif(p.status, 'ready') || ')'),
                     coalesce(step ->> 'planned_step', 'left out: ' || (step ->> 'code')),
                     coalesce(step ->> 'detail', step ->> 'message'))
          FROM (SELECT incql_internal.report_runs(basis)
                UNION
                SELECT r.id FROM incql_internal.with_members((basis.assertion).name) a,
                                 incql_internal.latest_run(a.id) r) runs (run),
               LATERAL (SELECT * FROM incql.plans WHERE run_id = run OFFSET 0) p,
               jsonb_array_elements(p.steps || coalesce(p.coverage -> 'omissions', '[]'))
                   WITH ORDINALITY AS s (step, n)
          ORDER BY p.id DESC, n));
$$;
CREATE OR REPLACE FUNCTION incql_internal.runs_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Runs', 'No run has given evidence.', '{Run,Assertion,Revision,Profile,Origin,By,Started,Status,Watermark}',
    ARRAY(SELECT jsonb_build_array(r.id, r.assertion, r.revision, r.profile, r.origin, r.owner,
                                   incql_internal.readable_time(r.started_at), r.status,
                                   coalesce(incql_internal.readable_time(r.watermark), r.stream_position::text))
          FROM incql_internal.report_runs(basis) AS run,
               LATERAL (SELECT * FROM incql.run_history WHERE id = run OFFSET 0) r
          WHERE r.origin <> 'approval' ORDER BY r.id DESC));
$$;
CREATE OR REPLACE FUNCTION incql_internal.appendix_tables(basis incql_internal.report_content)
RETURNS SETOF incql_internal.report_table LANGUAGE sql STABLE AS $$
    SELECT * FROM incql_internal.method_table(basis)
    UNION ALL SELECT * FROM incql_internal.snapshots_table(basis)
    UNION ALL SELECT * FROM incql_internal.plans_table(basis)
    UNION ALL SELECT * FROM incql_internal.runs_table(basis);
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_checkpoint(
    basis incql_internal.report_content, OUT checkpoint text, OUT remark text)
LANGUAGE sql STABLE AS $$
    SELECT checkpoint,
           format('This checkpoint is of the store %s, in the database "%s". ', incql.store_id(), current_database())
           || CASE WHEN unsealed = 0 THEN 'It covers every observation in this report.'
                   ELSE format('It does not yet cover %s in this report. Call incql.seal(), and make the '
                               'report again.', incql_internal.counted(unsealed, 'observation')) END
           || CASE WHEN checkpoint::jsonb ? 'signature' THEN '' ELSE ' It is not signed.' END
           || ' Pass it to incql.audit() to learn whether the records have changed since.'
    FROM incql_internal.write_checkpoint(NULL) AS checkpoint,
         (SELECT count(*) FROM unnest(basis.scopes) s, unnest(s.observation_ids) AS shown (id)
          WHERE (SELECT shown.id < l.first_id + l.leaf_count FROM incql_internal.ledger l
                 WHERE l.records = 'incql.observations' AND l.first_id <= shown.id
                 ORDER BY l.first_id DESC LIMIT 1) IS NOT TRUE) u (unsealed);
$$;
CREATE OR REPLACE FUNCTION incql_internal.report_style() RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN $css$
body{font:14px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1120px;margin:24px auto;
padding:0 20px;print-color-adjust:exact;-webkit-print-color-adjust:exact}
h1{font-size:24px;margin:0 0 12px;overflow-wrap:anywhere}h1 small{font-size:14px;font-weight:400;color:#566070}
h2{font-size:16px;margin:22px 0 6px}p{margin:6px 0}.note{color:#566070}
.verdict{border-left:6px solid;padding:10px 16px}.verdict strong{display:block;font-size:20px}
.verdict.open{background:#e6f4ea;border-color:#1e7a3c}.verdict.qualified{background:#fff4d6;border-color:#a66a00}
.verdict.closed{background:#fde8e6;border-color:#a4160c}
dl{display:grid;grid-template-columns:auto 1fr;gap:2px 14px;margin:14px 0}dt{color:#566070}
dd{margin:0;overflow-wrap:anywhere}
table{border-collapse:collapse;width:100%;font-size:13px}th{color:#566070;font-weight:600}
th,td{text-align:left;vertical-align:top;padding:4px 14px 4px 0;border-bottom:1px solid #dde2e8}
td{overflow-wrap:break-word;max-width:560px}td.number,th.number{text-align:right;font-variant-numeric:tabular-nums}
td:first-child{overflow-wrap:anywhere;min-width:200px;max-width:400px}
.scroll,.map{overflow-x:auto}
pre{white-space:pre-wrap;overflow-wrap:anywhere;background:#f3f5f7;padding:8px;font-size:12px;margin:6px 0}
.legend{display:flex;flex-wrap:wrap;gap:4px 16px;margin:6px 0 10px}
.legend span{display:flex;gap:5px;align-items:center}
.legend,.map{--cell:20px}.map.dense{--cell:11px}
.map div{display:flex;align-items:center;break-inside:avoid}
.map span{flex:none;width:200px;margin-right:8px;font-size:11px;line-height:1.1;color:#566070;
overflow:hidden;text-overflow:ellipsis;white-space:nowrap}
.sign{display:flex;gap:24px;margin:56px 0 0;break-inside:avoid}
.sign span{flex:1;border-top:1px solid #1c2430;padding-top:3px;color:#566070}
.appendix{margin-top:40px;border-top:3px solid #dde2e8;break-before:page}h3{font-size:14px;margin:18px 0 4px}
i{flex:none;box-sizing:border-box;width:var(--cell);height:var(--cell);border:1px solid #fff;text-align:center;
font:700 calc(var(--cell)*.72)/calc(var(--cell) - 2px) system-ui,sans-serif;overflow:hidden}
i.verified,i.proven{background:#d9efdf;color:#2c7a45;font-weight:400}
i.attested,i.combined{background:#d8e6fb;color:#123f85;border-radius:50%}
i.sampled{background:#e8dcf7;color:#4a1f86;border-bottom-color:#4a1f86}
i.waived{background:#ffd666;color:#000;border-color:#000}
i.unknown,i.unfinished{background:#c9ced6;color:#000}i.missing{border:1px dashed #39424e}
i.failed{background:#a4160c;color:#fff}i.errored{background:#20262e;color:#fff;border-radius:50%}
@media(max-width:700px){.map span{width:110px}}
@media print{body{margin:0;max-width:none;zoom:.62}}
$css$;
CREATE OR REPLACE FUNCTION incql_internal.html_cells(
    basis incql_internal.report_content, noun text, per_cell bigint, per_line integer)
RETURNS text LANGUAGE sql STABLE AS $$
    WITH placed AS (
        SELECT u.*, m.rank, m.glyph,
               (sum(u.units) OVER (ORDER BY u.scope COLLATE "C" ROWS UNBOUNDED PRECEDING))::bigint AS through
        FROM incql_internal.report_units(basis) u JOIN incql_internal.map_marks m USING (mark)
        WHERE u.noun = html_cells.noun
    ), cells AS (
        SELECT DISTINCT ON (cell) *
        FROM placed, generate_series((through - units) / per_cell, (through - 1) / per_cell) AS cell
        ORDER BY cell, rank, through
    ), lines AS (
        SELECT cell / per_line AS line,
               incql_internal.markup_text(regexp_replace(min(scope COLLATE "C"), '^[^/]*/', '')) AS label,
               string_agg(format('<i class="%s" title="%s: %s">%s</i>', mark,
                                 incql_internal.markup_text(scope), state, glyph),
                          '' ORDER BY cell) AS marks
        FROM cells GROUP BY 1
    )
    SELECT string_agg(format(E'<div>%s%s</div>\n', CASE WHEN (SELECT count(*) FROM lines) > 1 THEN
                                 format('<span title="%1$s">%1$s</span>', label) END, marks), '' ORDER BY line)
    FROM lines;
$$;
CREATE OR REPLACE FUNCTION incql_internal.html_maps(basis incql_internal.report_content) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(concat(
               '<h2>', incql_internal.counted(total, noun), E'</h2>\n<div class="legend">', legend, E'</div>\n',
               CASE WHEN per_cell > 1 THEN format(
                   '<p class="note">A cell stands for %s %ss, and shows the one that most needs attention.</p>',
                   per_cell, noun) END,
               '<div class="map', CASE WHEN total > 1600 THEN ' dense' END, E'">\n',
               incql_internal.html_cells(basis, noun, per_cell, CASE WHEN total > 1600 THEN 80 ELSE 40 END),
               E'</div>\n'), '' ORDER BY place)
    FROM (SELECT t.place, t.noun, sum(t.units) AS total, ceil(sum(t.units) / 20000)::bigint AS per_cell,
                 string_agg(format('<span><i class="%s">%s</i>%s %s</span>', t.mark, m.glyph,
                                   incql_internal.readable_number(t.units), t.meaning), '' ORDER BY t.rank) AS legend
          FROM incql_internal.report_tallies(basis) t JOIN incql_internal.map_marks m USING (mark)
          GROUP BY 1, 2) nouns
    WHERE (noun, total) <> ('table', 1);
$$;
CREATE OR REPLACE FUNCTION incql_internal.html_table(t incql_internal.report_table, heading text DEFAULT 'h2') RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT format(E'<%1$s>%2$s</%1$s>\n', heading, t.title) || CASE
        WHEN t.total = 0 THEN '<p class="note">' || t.if_empty || E'</p>\n'
        ELSE concat(
            '<div class="scroll"><table><tr>', header, E'</tr>\n',
            (SELECT string_agg('<tr>' || (
                        SELECT string_agg(format('<td%s>%s</td>', classes[n], incql_internal.markup_text(cell)),
                                          '' ORDER BY n)
                        FROM jsonb_array_elements_text(line) WITH ORDINALITY AS c (cell, n)) || E'</tr>\n',
                        '' ORDER BY n)
             FROM jsonb_array_elements(t.cells) WITH ORDINALITY AS l (line, n)),
            E'</table></div>\n', '<p class="note">' || incql_internal.rows_left_out(t) || E'</p>\n') END
    FROM (SELECT array_agg(class ORDER BY n), string_agg(format('<th%s>%s</th>', class, name), '' ORDER BY n)
          FROM unnest(t.headers) WITH ORDINALITY AS h (name, n),
               LATERAL (VALUES (CASE WHEN name ~* 'rows' THEN ' class="number"' END)) c (class)) h (classes, header);
END;
CREATE OR REPLACE FUNCTION incql_internal.html_report(basis incql_internal.report_content) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($page$<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%1$s: %2$s</title>
<style>%3$s</style></head><body>
<h1>%1$s <small>verification report</small></h1>
<div class="verdict %4$s"><strong>%2$s</strong><p>%5$s</p><p class="note">%6$s</p></div>
<dl>%7$s</dl>
%8$s%9$s%10$s%11$s<div class="sign"><span>Name</span><span>Signature</span><span>Date</span></div>
<div class="appendix"><h2>Appendix</h2>
%12$s<h3>Ledger checkpoint</h3>
<pre>%13$s</pre>
<p class="note">%14$s</p></div>
</body></html>
$page$,
        incql_internal.markup_text((basis.assertion).name), v.headline, incql_internal.report_style(),
        v.kind, v.result, incql_internal.markup_text(v.terms),
        (SELECT string_agg(format('<dt>%s</dt><dd>%s</dd>', label, incql_internal.markup_text(value)), '')
         FROM incql_internal.report_facts(basis)),
        (SELECT incql_internal.html_table(content) FROM incql_internal.omissions_tables(basis) WHERE is_first),
        (SELECT incql_internal.html_table(t) FROM incql_internal.objections_table(basis) t),
        incql_internal.html_maps(basis),
        (SELECT string_agg(incql_internal.html_table(t), '') FROM incql_internal.report_tables(basis) t),
        (SELECT string_agg(incql_internal.html_table(t, 'h3'), '') FROM incql_internal.appendix_tables(basis) t),
        incql_internal.markup_text(c.checkpoint), incql_internal.markup_text(c.remark))
    FROM incql_internal.report_verdict(basis) v, incql_internal.report_checkpoint(basis) c;
$$;
CREATE OR REPLACE FUNCTION incql_internal.markdown_table(t incql_internal.report_table, heading text DEFAULT '##')
RETURNS text LANGUAGE sql STABLE
RETURN format(E'\n%s %s\n\n', heading, t.title) || CASE
    WHEN t.total = 0 THEN t.if_empty || E'\n'
    ELSE concat(
        '| ', array_to_string(t.headers, ' | '), E' |\n|', repeat('---|', cardinality(t.headers)), E'\n',
        (SELECT string_agg('|' || (
                    SELECT string_agg(format(' %s |', incql_internal.markdown_text(cell)), '' ORDER BY n)
                    FROM jsonb_array_elements_text(line) WITH ORDINALITY AS c (cell, n)) || E'\n',
                    '' ORDER BY n)
         FROM jsonb_array_elements(t.cells) WITH ORDINALITY AS l (line, n)),
        E'\n' || incql_internal.rows_left_out(t) || E'\n') END;
CREATE OR REPLACE FUNCTION incql_internal.markdown_report(basis incql_internal.report_content) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(E'# %s: verification report\n\n**%s.** %s\n\n%s\n\n%s%s%s%s\n## Appendix\n%s'
                  '\n### Ledger checkpoint\n\n```json\n%s\n```\n\n%s\n',
        incql_internal.markdown_text((basis.assertion).name), v.headline, v.result,
        incql_internal.markdown_text(v.terms),
        (SELECT string_agg(format(E'- %s: %s\n', label, incql_internal.markdown_text(value)), '')
         FROM incql_internal.report_facts(basis)),
        (SELECT incql_internal.markdown_table(content) FROM incql_internal.omissions_tables(basis) WHERE is_first),
        (SELECT incql_internal.markdown_table(t) FROM incql_internal.objections_table(basis) t),
        (SELECT string_agg(incql_internal.markdown_table(t), '') FROM incql_internal.report_tables(basis) t),
        (SELECT string_agg(incql_internal.markdown_table(t, '###'), '') FROM incql_internal.appendix_tables(basis) t),
        c.checkpoint, incql_internal.markdown_text(c.remark))
    FROM incql_internal.report_verdict(basis) v, incql_internal.report_checkpoint(basis) c;
$$;
CREATE OR REPLACE FUNCTION incql_internal.junit_cases(basis incql_internal.report_content)
RETURNS TABLE (assertion text, scope text, result text, element text) LANGUAGE sql STABLE AS $$
    SELECT incql_internal.root_scope(s.scope), s.scope, r.result, format(
               E'<testcase classname="%s" name="%s" time="0">%s<system-out>%s</system-out></testcase>\n',
               incql_internal.markup_text(incql_internal.root_scope(s.scope)), incql_internal.markup_text(s.scope),
               '<' || r.result || ' message="' || incql_internal.markup_text(
                   concat_ws('; ', objected.reasons, CASE WHEN r.result <> 'skipped' THEN own.findings END, own.waiver,
                             CASE WHEN r.result = 'skipped' AND s.mark = 'failed'
                                  THEN 'failed, with a severity that is ignored' END)) || '"/>',
               incql_internal.markup_text(concat_ws('; ', s.state, own.findings)))
    FROM unnest(basis.scopes) s
    LEFT JOIN (SELECT o.scope, string_agg(o.reason, '; ') AS reasons FROM unnest(basis.objections) o
               GROUP BY o.scope) objected ON objected.scope = s.scope
    CROSS JOIN LATERAL (SELECT CASE
        WHEN objected.reasons IS NULL THEN CASE WHEN s.mark = 'waived' OR s.mark = 'failed' AND basis.ignore_severities <> '{}'
                                              THEN 'skipped' END
        WHEN s.state ~ '\merrored\M' THEN 'error' ELSE 'failure' END) r (result)
    CROSS JOIN LATERAL (
        SELECT max(format('waived by %s: %s (%s)',
                          incql_internal.readable_waiver(o.recorded_by, o.details ->> 'login', o.waiver_source),
                          o.reason, o.evidence[1])) FILTER (WHERE o.assurance = 'waived') AS waiver,
               string_agg(nullif(incql_internal.findings(o), ''), '; ' ORDER BY o.id) AS findings
        FROM incql_internal.observations_among(s.observation_ids) o WHERE r.result IS NOT NULL) own
    WHERE s.state IS NOT NULL AND (s.leaves > 0 OR r.result IS NOT NULL);
$$;
CREATE OR REPLACE FUNCTION incql_internal.junit_report(basis incql_internal.report_content) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH cases AS (
        SELECT assertion COLLATE "C", count(*) AS tests, count(*) FILTER (WHERE result = 'failure') AS failures,
               count(*) FILTER (WHERE result = 'error') AS errors,
               count(*) FILTER (WHERE result = 'skipped') AS skipped,
               string_agg(element, '' ORDER BY scope COLLATE "C") AS elements
        FROM incql_internal.junit_cases(basis) GROUP BY 1
    ), omissions AS (
        SELECT n.assertion, string_agg(incql_internal.markup_text(format(
                   'Not checked, at %s: %s (%s)', incql_internal.first_and_others(n.place, n.places),
                   n.message, n.code)), E'\n' ORDER BY n.code, n.place, n.message) AS lines
        FROM unnest(basis.notes) n WHERE incql_internal.note_class(n) = 'omission' GROUP BY 1
    )
    SELECT format(
        E'<?xml version="1.0" encoding="UTF-8"?>\n'
        '<testsuites name="%s" tests="%s" failures="%s" errors="%s">\n%s</testsuites>\n',
        incql_internal.markup_text((basis.assertion).name), sum(tests), sum(failures), sum(errors),
        string_agg(format(
            E'<testsuite name="%s" tests="%s" failures="%s" errors="%s" skipped="%s" time="0" '
            'timestamp="%s">\n<properties><property name="accept" value="%s"/>'
            '<property name="store" value="%s"/></properties>\n%s%s</testsuite>\n',
            incql_internal.markup_text(assertion), coalesce(tests, 0), coalesce(failures, 0), coalesce(errors, 0),
            coalesce(skipped, 0), left(incql_internal.utc_text(basis.made_at), 19),
            array_to_string(basis.accept, ','), incql.store_id(), elements,
            '<system-out>' || lines || E'</system-out>\n'), '' ORDER BY assertion))
    FROM cases FULL JOIN omissions USING (assertion);
$$;
CREATE OR REPLACE FUNCTION incql_internal.write_report(
    assertion text, format text, accept incql.assurance[], max_age interval, profile text,
    ignore_severities text[])
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    basis CONSTANT incql_internal.report_content :=
        incql_internal.report_basis(assertion, accept, max_age, profile, ignore_severities);
BEGIN
    RETURN CASE format WHEN 'html' THEN incql_internal.html_report(basis)
                       WHEN 'markdown' THEN incql_internal.markdown_report(basis)
                       ELSE incql_internal.junit_report(basis) END;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.report(
    assertion text, format text, accept incql.assurance[], max_age interval, profile text,
    ignore_severities text[])
RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off SET intervalstyle = postgres AS $$
BEGIN
    PERFORM incql_internal.require_choice(lower(format), 'format', 'html', 'markdown', 'junit');
    RETURN incql_internal.write_report(assertion, lower(format), accept, max_age, profile, ignore_severities);
END
$$;
CREATE OR REPLACE FUNCTION incql.report(
    assertion text, format text DEFAULT 'html', accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL, ignore_severities text[] DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.report IS
    'A sign-off report as html, markdown or junit. Its verdict is the gate''s, with the same arguments.';
CREATE OR REPLACE FUNCTION incql_internal.report_0_1(
    assertion text, format text DEFAULT 'html', accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL)
RETURNS text LANGUAGE sql RETURN incql.report(assertion, format, accept, max_age, profile);
COMMENT ON FUNCTION incql_internal.report_0_1 IS 'incql.report(), for views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.report_0_1 TO incql_reader;
CREATE OR REPLACE FUNCTION incql_internal.record_worker_error(task text, subject text, sqlstate text, message text)
RETURNS timestamptz LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql_internal.worker_errors AS e
    VALUES (task, subject, clock_timestamp(), sqlstate, message, 1, clock_timestamp() + '1 s')
    ON CONFLICT (task, subject) DO UPDATE
    SET failed_at = excluded.failed_at, sqlstate = excluded.sqlstate, message = excluded.message,
        failures = e.failures + 1,
        retry_at = excluded.failed_at + interval '1 s' * 2 ^ least(e.failures, 6)
    RETURNING retry_at;
END;
CREATE OR REPLACE FUNCTION incql_internal.worker_posting(OUT is_preloaded boolean, OUT pid integer, OUT lacks_slot boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_worker_posting';
GRANT EXECUTE ON FUNCTION incql_internal.worker_posting TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.waivers_expiring_between TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.latest_run TO incql_reader;
GRANT EXECUTE ON FUNCTION incql_internal.find_profile TO incql_reader;
CREATE OR REPLACE VIEW incql.worker_status AS
WITH outdated AS (
    SELECT count(DISTINCT name) AS assertions, min(since) AS since
    FROM incql_internal.outdated_assertions
), status AS (
    SELECT p.pid,
           CASE WHEN pg_is_in_recovery() THEN 'standby'
                WHEN NOT p.is_preloaded THEN 'off'
                WHEN p.pid IS NOT NULL THEN 'running'
                WHEN p.lacks_slot THEN 'waiting'
                ELSE 'idle' END AS state
    FROM incql_internal.worker_posting() p
)
SELECT s.state, s.pid,
       greatest(o.assertions,
                (SELECT count(DISTINCT queued.id) FROM incql_internal.queue q,
                        LATERAL (SELECT id, assertion_id FROM incql.observations
                                 WHERE id BETWEEN q.first_id AND q.last_id OFFSET 0) queued
                 WHERE queued.assertion_id = q.assertion_id)) AS backlog,
       o.assertions AS outdated_assertions,
       greatest(clock_timestamp() - o.since, '0') AS lag,
       e.message AS last_error, e.sqlstate AS last_error_code, e.failed_at AS last_error_at,
       e.task AS last_error_task, nullif(e.subject, '') AS last_error_subject,
       CASE s.state
           WHEN 'off' THEN 'Add pg_incql_evidence to shared_preload_libraries and restart the '
                           'server, or call incql.refresh().'
           WHEN 'waiting' THEN 'No worker slot is free. Raise incql.max_workers or '
                               'max_worker_processes, or call incql.refresh().'
           WHEN 'standby' THEN 'The primary''s worker keeps the stored state.'
       END AS hint
FROM status s CROSS JOIN outdated o
LEFT JOIN (SELECT * FROM incql_internal.worker_errors ORDER BY failed_at DESC LIMIT 1) e ON true;
COMMENT ON VIEW incql.worker_status IS 'One row: how far this database''s stored state is behind, and why.';
COMMENT ON COLUMN incql.worker_status.state IS
    'running, idle (it starts when there is work), waiting (for a slot), off or standby.';
COMMENT ON COLUMN incql.worker_status.backlog IS
    'Observations that are queued, and at least one per outdated assertion. 0 when all is stored.';
COMMENT ON COLUMN incql.worker_status.lag IS 'The age of the oldest change that is not yet stored.';
CREATE OR REPLACE VIEW incql_internal.runners AS
SELECT (l.first_key << 32) + l.second_key AS run_id, l.pid, l.is_here
FROM incql_internal.locks l WHERE l.kind = 'runner' AND l.granted;
CREATE OR REPLACE FUNCTION incql_internal.can_connect(login oid) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_roles r WHERE r.oid = login AND r.rolcanlogin
                 AND has_database_privilege(r.oid, current_database(), 'CONNECT'));
CREATE OR REPLACE FUNCTION incql_internal.submit_run(run bigint, role oid, session_role oid, authenticated oid)
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql_internal.submissions (run_id, role, login, was_member)
    SELECT run, role, login, pg_has_role(login, role, 'MEMBER')
    FROM (SELECT CASE WHEN incql_internal.can_connect(session_role) THEN session_role
                      ELSE authenticated END) AS chosen (login)
    ON CONFLICT DO NOTHING;
    SELECT login::bigint FROM incql_internal.submissions WHERE run_id = run;
END;
CREATE OR REPLACE FUNCTION incql_internal.runner_login(run bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN (SELECT CASE WHEN incql_internal.can_connect(s.login) THEN s.login::bigint ELSE 0 END
        FROM incql_internal.submissions s WHERE s.run_id = run);
CREATE OR REPLACE FUNCTION incql_internal.runs_to_start(most_at_once bigint)
RETURNS TABLE (run_id bigint, login bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.run_id, incql_internal.runner_login(s.run_id)
    FROM incql_internal.submissions s
    WHERE s.run_id NOT IN (SELECT r.run_id FROM incql_internal.runners r WHERE r.is_here)
      AND NOT incql_internal.is_held(s.run_id)
    ORDER BY s.run_id
    LIMIT greatest(most_at_once - (SELECT count(*) FROM incql_internal.locks WHERE kind = 'runner_slot'), 0);
END;
CREATE OR REPLACE FUNCTION incql_internal.rows_read_by(pid integer) RETURNS bigint
LANGUAGE c STRICT STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'incql_rows_read_by';
GRANT EXECUTE ON FUNCTION incql_internal.rows_read_by TO incql_reader;
CREATE OR REPLACE VIEW incql_internal.submission_progress AS
SELECT s.*, parts.total AS parts_total, parts.done AS parts_done,
       (parts.done + CASE WHEN EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = s.part_id) THEN 0
                          ELSE coalesce((s.rows_done + scan.rows + s.scopes_done)::float8
                                        / nullif(s.rows_total + s.scopes_total, 0), 0) END
       ) / parts.total AS fraction,
       scan.rows AS rows_scanned
FROM incql_internal.submissions s,
     LATERAL (SELECT coalesce(max(least(incql_internal.rows_read_by(r.pid) / 2, s.rows_total)), 0) AS rows
              FROM incql_internal.runners r
              WHERE r.run_id = s.run_id AND r.is_here AND s.scopes_total = 1 AND s.scopes_done = 0) scan,
     LATERAL (SELECT greatest(count(*), 1) AS total, count(e.id) AS done
              FROM incql.runs r LEFT JOIN incql.run_endings e ON e.run_id = r.id
              WHERE r.set_run_id = s.run_id) parts;
CREATE OR REPLACE FUNCTION incql_internal.note_start(run bigint) RETURNS TABLE (role bigint, starts bigint)
LANGUAGE sql
BEGIN ATOMIC
    UPDATE incql_internal.submissions s
    SET starts = s.starts + 1, started_at = clock_timestamp(), progressed_at = NULL, phase = 'starting',
        started_fraction = (SELECT fraction FROM incql_internal.submission_progress WHERE run_id = run)
    WHERE s.run_id = run
    RETURNING (SELECT r.oid::bigint FROM pg_roles r WHERE r.oid = s.role), s.starts;
END;
CREATE OR REPLACE FUNCTION incql_internal.note_stop(run bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM incql_internal.submissions
    WHERE run_id = run AND EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = run);
    UPDATE incql_internal.submissions SET starts = 0 WHERE run_id = run AND incql_internal.is_held(run);
END;
CREATE OR REPLACE FUNCTION incql_internal.note_progress(
    run bigint, part bigint, new_phase text, scopes_listed bigint, rows_listed bigint,
    scopes_checked bigint, rows_checked bigint)
RETURNS SETOF bigint LANGUAGE sql
BEGIN ATOMIC
    UPDATE incql_internal.submissions
    SET part_id = part, scopes_total = NULL, scopes_done = 0, rows_total = NULL, rows_done = 0
    WHERE run_id = run AND part_id IS DISTINCT FROM part;
    UPDATE incql_internal.submissions
    SET phase = new_phase,
        scopes_total = CASE WHEN scopes_listed > 0 THEN scopes_done + scopes_listed ELSE scopes_total END,
        rows_total = CASE WHEN scopes_listed > 0 THEN rows_done + rows_listed ELSE rows_total END,
        scopes_done = scopes_done + scopes_checked, rows_done = rows_done + rows_checked,
        starts = CASE WHEN scopes_checked > 0 THEN 1 ELSE starts END,
        progressed_at = CASE WHEN scopes_checked > 0 THEN clock_timestamp() ELSE progressed_at END
    WHERE run_id = run
    RETURNING run_id;
END;
CREATE OR REPLACE FUNCTION incql.submit(
    assertion text, source regclass DEFAULT NULL, target regclass DEFAULT NULL,
    key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_submit';
COMMENT ON FUNCTION incql.submit IS
    'As incql.verify(), but returns the run''s id at once. A background process does the work.';
CREATE OR REPLACE FUNCTION incql.submit_schema(
    source regnamespace, target regnamespace, assertion text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_submit_schema';
COMMENT ON FUNCTION incql.submit_schema IS
    'As incql.verify_schema(), but returns the run''s id at once. A background process does the work.';
CREATE OR REPLACE FUNCTION incql.submit_database(
    assertion text, source text, target text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_submit_database';
COMMENT ON FUNCTION incql.submit_database IS
    'As incql.verify_database(), but returns the run''s id once the tables are listed.';
GRANT EXECUTE ON FUNCTION incql.submit_database TO incql_writer;
CREATE OR REPLACE FUNCTION incql_internal.submitter_is_entitled(run bigint) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM incql_internal.submissions s JOIN pg_roles r ON r.oid = s.role
    WHERE s.run_id = run AND incql_internal.can_connect(s.login)
      AND (NOT s.was_member OR pg_has_role(s.login, r.oid, 'MEMBER'))
      AND (has_function_privilege(r.oid, 'incql.submit'::regproc, 'EXECUTE')
           OR has_function_privilege(r.oid, 'incql.submit_schema'::regproc, 'EXECUTE')
           OR has_function_privilege(r.oid, 'incql.submit_database'::regproc, 'EXECUTE')));
CREATE OR REPLACE FUNCTION incql_internal.may_steer(run bigint, as_approver boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    steered incql.runs;
BEGIN
    PERFORM incql_internal.require_record('incql.runs', run);
    SELECT * INTO steered FROM incql.runs r WHERE r.id = run;
    IF steered.origin <> 'engine' OR steered.set_run_id IS NOT NULL THEN
        RAISE EXCEPTION 'run % was not submitted', run USING
            ERRCODE = 'wrong_object_type',
            DETAIL = 'It is a job''s own run, or a part of a set''s.',
            HINT = 'Use the id that incql.submit() returned. incql.finish_run() ends a job''s run.';
    END IF;
    IF steered.recorded_by <> incql_internal.caller()
       AND NOT (as_approver AND incql_internal.caller_has_role('incql_approver')) THEN
        RAISE EXCEPTION 'run % belongs to "%"', run, steered.recorded_by USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Its owner can resume or cancel it, and a member of incql_approver can cancel it.',
            HINT = 'Ask one of them.';
    END IF;
    PERFORM FROM incql_internal.submissions WHERE run_id = run FOR UPDATE;
    RETURN NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = run);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.withdraw_submission(run bigint) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM incql_internal.submissions WHERE run_id = run;
    SELECT pg_cancel_backend(r.pid) FROM incql_internal.runners r WHERE r.run_id = run AND r.is_here;
END;
CREATE OR REPLACE FUNCTION incql.cancel(run bigint) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_cancel';
COMMENT ON FUNCTION incql.cancel IS
    'Ends a submitted run. What it had not checked is errored. Returns false if it had already ended.';
CREATE OR REPLACE FUNCTION incql.resume(run bigint) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_resume';
COMMENT ON FUNCTION incql.resume IS
    'Queues a submitted run again after a restore. Returns false if it has ended.';
CREATE OR REPLACE FUNCTION incql_internal.awaited_run(run bigint, OUT has_ended boolean, OUT submitted_by xid)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    awaited incql.runs;
BEGIN
    SELECT * INTO awaited FROM incql.runs r WHERE r.id = run;
    IF NOT FOUND THEN
        PERFORM incql_internal.require_record('incql.runs', run);
    END IF;
    has_ended := EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = run);
    SELECT s.xmin INTO submitted_by FROM incql_internal.submissions s
    WHERE s.run_id = coalesce(awaited.set_run_id, run);
    IF NOT FOUND AND NOT has_ended AND awaited.origin = 'engine' THEN
        RAISE EXCEPTION 'nothing is working on run %', run USING
            ERRCODE = 'IQ061',
            DETAIL = CASE WHEN incql_internal.has_blocked_work(run)
                          THEN 'It is not queued, and its plan was blocked.'
                          ELSE 'It had not ended when its records were dumped or copied here.' END,
            HINT = 'Call incql.resume() or incql.cancel().';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql.wait(run bigint, timeout interval DEFAULT NULL) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_wait';
COMMENT ON FUNCTION incql.wait IS 'Returns true once the run has ended, or false at the timeout.';
CREATE OR REPLACE VIEW incql.run_progress AS
SELECT r.id AS run_id, a.name AS assertion, r.recorded_by AS owner, runner.pid,
       CASE WHEN incql_internal.is_held(r.id) THEN 'blocked'
            WHEN s.run_id IS NULL THEN 'interrupted'
            WHEN runner.pid IS NULL AND NOT pg_is_in_recovery() THEN 'queued'
            ELSE coalesce(s.phase, 'queued') END AS phase,
       CASE WHEN incql_internal.is_held(r.id) THEN
                'Its plan needs approval. See incql.pending_approvals.'
            WHEN s.run_id IS NULL AND incql_internal.has_blocked_work(r.id) THEN
                'Its plan is approved. Its owner repeats the call, or calls incql.resume().'
            WHEN s.run_id IS NULL THEN
                'It was restored from a dump. Call incql.resume() or incql.cancel().'
            WHEN runner.pid IS NOT NULL OR pg_is_in_recovery() THEN NULL
            WHEN (SELECT count(*) FROM incql_internal.runners)
                 >= current_setting('incql.max_concurrent_runs')::integer THEN
                'As many runs are under way as incql.max_concurrent_runs allows.'
            ELSE 'It is waiting for a background worker slot, or for its worker to start. If this lasts, see '
                 'max_worker_processes.'
                 || CASE WHEN p.is_preloaded THEN ''
                         ELSE ' The library is not preloaded, so call incql.wait() to try again.' END
       END AS waiting_because,
       r.recorded_at AS submitted_at, s.started_at,
       s.parts_total AS assertions_total, s.parts_done AS assertions_done,
       (SELECT part_of.name FROM incql.runs part JOIN incql.assertions part_of ON part_of.id = part.assertion_id
        WHERE part.id = s.part_id) AS current_assertion,
       s.scopes_total, s.scopes_done, s.rows_total, s.rows_done + s.rows_scanned AS rows_done,
       round(100 * s.fraction::numeric, 1) AS percent_done,
       CASE WHEN runner.pid IS NOT NULL AND s.fraction > s.started_fraction THEN
           s.started_at
           + (CASE WHEN s.rows_scanned > 0 THEN clock_timestamp() ELSE s.progressed_at END - s.started_at)
             * ((1 - s.started_fraction) / (s.fraction - s.started_fraction))
       END AS estimated_end
FROM incql.runs r
JOIN incql.assertions a ON a.id = r.assertion_id
CROSS JOIN incql_internal.worker_posting() p
LEFT JOIN incql_internal.submission_progress s ON s.run_id = r.id
LEFT JOIN incql_internal.runners runner ON runner.run_id = r.id AND runner.is_here
WHERE r.origin = 'engine' AND r.set_run_id IS NULL
  AND NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = r.id);
COMMENT ON VIEW incql.run_progress IS 'A row per submitted run that has not ended.';
COMMENT ON COLUMN incql.run_progress.phase IS 'blocked, queued, starting, listing scopes, checking or interrupted.';
COMMENT ON COLUMN incql.run_progress.current_assertion IS
    'The assertion, or the member of the set, whose scopes and rows are counted.';
COMMENT ON COLUMN incql.run_progress.estimated_end IS 'From the pace since the run last started.';
CREATE OR REPLACE FUNCTION incql_internal.lifters(assertion text, as_of timestamptz)
RETURNS TABLE (observation_id bigint, run_id bigint)
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_lifters';
CREATE OR REPLACE FUNCTION incql_internal.all_lifters(name text) RETURNS TABLE (observation_id bigint, run_id bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT l.*
    FROM (SELECT a.id, a.revision, max(r.id) AS last_run
          FROM incql.assertions a JOIN incql.runs r ON r.assertion_id = a.id AND r.origin <> 'approval'
          WHERE a.name = all_lifters.name
            AND EXISTS (SELECT FROM incql.observations WHERE assertion_id = a.id AND outcome IN ('failed', 'mixed'))
          GROUP BY a.id, r.profile, r.profile_version) era,
         incql_internal.lifters(all_lifters.name, coalesce(least(
             (SELECT min(recorded_at) FROM incql.runs
              WHERE assertion_id = era.id AND id > era.last_run AND origin <> 'approval'),
             (SELECT recorded_at FROM incql.assertions a
              WHERE a.name = all_lifters.name AND a.revision = era.revision + 1)) - interval '1 microsecond',
             clock_timestamp())) l;
END;
CREATE OR REPLACE FUNCTION incql_internal.prunable(name text, before timestamptz)
RETURNS TABLE (id bigint, run_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH revisions AS (
        SELECT a.id, coalesce(lead(a.recorded_at) OVER (ORDER BY a.revision) < before, false) AS is_replaced
        FROM incql.assertions a WHERE a.name = prunable.name
    ), earlier_runs AS (
        SELECT r.id, r.assertion_id, r.origin, e.recorded_at < before AS has_ended,
               lag((r.profile, r.profile_version)::text) OVER (PARTITION BY r.assertion_id ORDER BY r.id)
                   <> (r.profile, r.profile_version)::text AS changes_profile
        FROM revisions a JOIN incql.runs r ON r.assertion_id = a.id
        LEFT JOIN incql.run_endings e ON e.run_id = r.id
        WHERE r.recorded_at < before AND r.origin <> 'approval'
    ), earlier AS (
        SELECT o.id, o.run_id, o.assertion_id, o.scope, r.has_ended, a.is_replaced, declares,
               -- An attestation of a constraint is looked up again, to know whether to repeat it.
               (o.outcome = 'passed' OR o.outcome = 'undetermined' AND o.assurance = 'unknown'
                                        AND (declares OR o.lifecycle <> 'complete'))
                   AND o.supersedes IS NULL AND (o.check_name <> 'constraint' OR o.basis = 'check') AS is_plain,
               o.diagnostics @> '[{"code": "failure_rechecked"}]' AS names_failures,
               max(o.run_id) FILTER (WHERE declares AND o.scope = prunable.name)
                   OVER (PARTITION BY o.assertion_id) AS root_covered_by,
               max(o.run_id) FILTER (WHERE declares) OVER (PARTITION BY o.assertion_id, o.scope) AS covered_by,
               -- One that was corrected has not displaced what arrived after that.
               max(o.run_id) FILTER (WHERE o.assurance IN ('verified', 'proven') AND NOT declares
                                       AND NOT EXISTS (SELECT FROM incql.observations c WHERE c.supersedes = o.id))
                   OVER (PARTITION BY o.assertion_id, o.scope, o.check_name) AS displaced_by
        FROM earlier_runs r JOIN revisions a ON a.id = r.assertion_id
        JOIN incql.observations o ON o.run_id = r.id,
        LATERAL (SELECT o.check_name = 'population' OR o.expected_children IS NOT NULL) AS d (declares)
        WHERE o.recorded_at < before AND o.finality <> 'revoked'
    ), lifters AS MATERIALIZED (
        SELECT * FROM incql_internal.all_lifters(prunable.name)
        UNION ALL SELECT id, CASE WHEN declares THEN run_id END FROM earlier WHERE names_failures
    )
    SELECT o.id, o.run_id
    -- A run's rows at one scope are ordered by each other's watermarks, so they go or stay together.
    FROM (SELECT *, every(is_plain) OVER (PARTITION BY run_id, scope) AS all_are_plain FROM earlier) o
    LEFT JOIN (SELECT assertion_id, max(id) AS run FROM earlier_runs WHERE changes_profile GROUP BY 1) other_profile
           ON other_profile.assertion_id = o.assertion_id
    WHERE o.all_are_plain AND o.has_ended
      AND (o.is_replaced OR o.run_id < greatest(o.root_covered_by, o.covered_by, other_profile.run,
                                                CASE WHEN NOT o.declares THEN o.displaced_by END))
      AND NOT EXISTS (SELECT FROM lifters l WHERE l.observation_id = o.id)
      AND NOT EXISTS (SELECT FROM lifters l WHERE l.run_id = o.run_id);
END;
CREATE OR REPLACE FUNCTION incql_internal.prunable_of(assertion text, before timestamptz)
RETURNS TABLE (name text, id bigint, run_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH candidates AS MATERIALIZED (
        SELECT named.name, p.id, p.run_id
        FROM (SELECT name FROM incql_internal.named_or_all(assertion) AS name
              UNION SELECT unnest(members) FROM incql.assertions WHERE name = assertion) named,
             incql_internal.prunable(named.name, before) p
    ), cited (id) AS (
        SELECT cited FROM incql.observations o, LATERAL (
            SELECT o.supersedes
            UNION ALL SELECT unnest(o.waived_observations)
            UNION ALL SELECT substring(reference FROM '^(?:observation|incql\.observations):([0-9]{1,18})$')::bigint
                      FROM unnest(o.evidence) AS reference WHERE o.origin = 'engine') AS c (cited)
        WHERE cited IS NOT NULL AND NOT EXISTS (SELECT FROM candidates c WHERE c.id = o.id)
        UNION ALL SELECT observation_id FROM incql.proof_checks
        UNION ALL SELECT observation_id FROM incql.attestations
    )
    SELECT * FROM candidates c WHERE NOT EXISTS (SELECT FROM cited WHERE cited.id = c.id);
END;
CREATE OR REPLACE FUNCTION incql_internal.state_digest(removal bigint, as_of timestamptz) RETURNS bytea
LANGUAGE sql STABLE
RETURN (SELECT sha256(string_agg((SELECT sha256(string_agg(sha256(convert_to(s::text, 'UTF8')), ''))
                                  FROM incql.project(assertion, as_of) s), '' ORDER BY assertion))
        FROM (SELECT DISTINCT assertion FROM incql.pruned_runs WHERE removal_id = removal) pruned);
CREATE OR REPLACE FUNCTION incql_internal.delete_removed(removal bigint, records regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM incql.removed_records r
               WHERE r.removal_id = removal AND r.records = delete_removed.records::text) THEN
        EXECUTE format('DELETE FROM %s t USING incql.removed_records r
                        WHERE r.removal_id = $1 AND r.records = $2 AND t.id BETWEEN r.first_id AND r.last_id', records)
        USING removal, records::text;
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.list_as_removed(removal incql.removals, records regclass, ids_query text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('INSERT INTO incql.removed_records (removal_id, records, first_id, last_id)
                    SELECT $1, $4, min(id), max(id)
                    FROM (SELECT id, id - row_number() OVER (ORDER BY id) AS island FROM (%s) ids) numbered
                    GROUP BY island ORDER BY 3', ids_query)
    USING removal.id, removal.assertion, removal.before, records::text;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.prune(before timestamptz, assertion text, dry_run boolean)
RETURNS TABLE (name text, runs bigint, observations bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    emptied_runs CONSTANT text := 'run_id IN (SELECT run_id FROM incql.pruned_runs p WHERE removal_id = $1 AND NOT EXISTS ('
                                  'SELECT FROM incql.observations o WHERE o.run_id = p.run_id))';
    removal incql.removals;
    settled timestamptz;
    state bytea;
BEGIN
    PERFORM incql_internal.require(before, 'before');
    IF before > clock_timestamp() THEN
        RAISE EXCEPTION 'before is in the future' USING
            ERRCODE = 'invalid_parameter_value', DETAIL = 'Only what has happened can be pruned.',
            HINT = 'Give a time such as now() - interval ''30 days''.';
    END IF;
    IF dry_run THEN
        RETURN QUERY SELECT p.name, count(DISTINCT p.run_id), count(*)
                     FROM incql_internal.prunable_of(assertion, before) p GROUP BY 1 ORDER BY 1;
        RETURN;
    END IF;

    -- What is removed must be in the ledger first. Sealing also keeps other removals out, and says
    -- up to when every record is committed, so that the state as of then cannot change beneath us.
    settled := incql_internal.seal_records();
    INSERT INTO incql.removals AS r (kind, assertion, before) VALUES ('prune', assertion, least(before, settled))
    RETURNING r.* INTO removal;
    PERFORM incql_internal.list_as_removed(removal, 'incql.observations',
                                           'SELECT id FROM incql_internal.prunable_of($2, $3)');
    INSERT INTO incql.pruned_runs (removal_id, run_id, before, observations, assertion, snapshots, result)
    SELECT removal.id, o.run_id, removal.before, count(*), min(a.name),
           array_remove(array_agg(DISTINCT o.source_snapshot) || array_agg(DISTINCT o.target_snapshot), NULL),
           (SELECT to_jsonb(t) FROM incql_internal.tally_of_run(o.run_id) t)
    FROM incql.removed_records r
    JOIN incql.observations o ON o.id BETWEEN r.first_id AND r.last_id
    JOIN incql.assertions a ON a.id = o.assertion_id
    WHERE r.removal_id = removal.id GROUP BY o.run_id ORDER BY o.run_id;

    state := incql_internal.state_digest(removal.id, settled);
    PERFORM incql_internal.delete_removed(removal.id, 'incql.observations');
    IF state <> incql_internal.state_digest(removal.id, settled) THEN
        RAISE EXCEPTION 'pruning would have changed the state of an assertion' USING
            ERRCODE = 'internal_error', DETAIL = 'Nothing was removed.',
            HINT = 'Prune one assertion at a time, and report the one for which this happens.';
    END IF;

    PERFORM incql_internal.list_as_removed(
        removal, 'incql.plans',
        'SELECT id FROM incql.plans WHERE id NOT IN (SELECT plan_id FROM incql.plan_decisions) AND ' || emptied_runs);
    -- The latest read stays, since the views and the next run hold the relations against it.
    PERFORM incql_internal.list_as_removed(
        removal, 'incql.read_points',
        'SELECT id FROM incql.read_points r WHERE ' || emptied_runs || ' AND EXISTS (
             SELECT FROM incql.runs own
             JOIN incql.runs later ON later.assertion_id = own.assertion_id AND later.id > own.id
             JOIN incql.read_points q ON q.run_id = later.id WHERE own.id = r.run_id OFFSET 0)');
    PERFORM incql_internal.delete_removed(removal.id, 'incql.plans');
    PERFORM incql_internal.delete_removed(removal.id, 'incql.read_points');
    PERFORM incql_internal.seal_records();
    RETURN QUERY SELECT p.assertion COLLATE "default", count(*), sum(p.observations)::bigint
                 FROM incql.pruned_runs p WHERE p.removal_id = removal.id GROUP BY p.assertion ORDER BY p.assertion;
END
$$;
CREATE OR REPLACE FUNCTION incql.prune(before timestamptz, assertion text DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS TABLE (assertion text, runs bigint, observations bigint) LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.prune IS
    'Removes the passes that had ceased to count by a time, and says how many of each assertion.';
CREATE OR REPLACE FUNCTION incql_internal.require_reason(reason text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (reason ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'this needs a reason' USING
            ERRCODE = 'invalid_parameter_value', DETAIL = 'The reason is NULL or blank.',
            HINT = 'Say why, for whoever reads the record. Every reader can.';
    END IF;
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.erase(detail bigint, reason text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    removal bigint;
BEGIN
    PERFORM incql_internal.require(detail, 'detail'), incql_internal.require_reason(reason);
    PERFORM incql_internal.seal_records();
    SELECT r.removal_id INTO removal FROM incql.removed_records r
    WHERE r.records = 'incql.restricted_details' AND detail BETWEEN r.first_id AND r.last_id
      AND NOT EXISTS (SELECT FROM incql.restricted_details d WHERE d.id = detail);
    IF FOUND THEN
        RAISE EXCEPTION 'detail % has already been erased', detail USING
            ERRCODE = 'IQ002',
            DETAIL = format('It went with removal %s.', removal),
            HINT = 'incql.removals says who erased it, and why.';
    END IF;
    PERFORM incql_internal.require_record('incql.restricted_details', detail);
    INSERT INTO incql.removals AS r (kind, reason) VALUES ('erase', reason) RETURNING r.id INTO removal;
    INSERT INTO incql.removed_records (removal_id, records, first_id, last_id)
    VALUES (removal, 'incql.restricted_details', detail, detail);
    PERFORM incql_internal.delete_removed(removal, 'incql.restricted_details');
    PERFORM incql_internal.seal_records();
    RETURN removal;
END
$$;
CREATE OR REPLACE FUNCTION incql.erase(detail bigint, reason text) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.erase IS 'Removes one row of incql.restricted_details. Returns the removal''s id.';
GRANT EXECUTE ON FUNCTION incql.prune TO incql_archivist;
GRANT EXECUTE ON FUNCTION incql.erase TO incql_archivist;
CREATE OR REPLACE FUNCTION incql_internal.record_leaves(
    records text, first_id bigint, last_id bigint, column_count integer, since timestamptz, until timestamptz)
RETURNS TABLE (id bigint, recorded_at timestamptz, leaf bytea)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_record_leaves';
CREATE OR REPLACE FUNCTION incql_internal.export_history(since timestamptz, until timestamptz)
RETURNS TABLE (records text, id bigint, recorded_at timestamptz, leaf_index bigint, leaf bytea)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables CONSTANT text[] := ARRAY(SELECT t.name FROM incql_internal.record_tables t
                                    WHERE has_table_privilege('incql_reader', t.records, 'SELECT'));
BEGIN
    PERFORM incql_internal.require(since, 'since'), incql_internal.require(until, 'until');
    RETURN QUERY
    SELECT span.records COLLATE "default", l.id, l.recorded_at, span.first_leaf + (l.id - span.sealed_from), l.leaf
    FROM (SELECT s.records, s.first_id, s.first_id + (s.leaf_count - 1), s.column_count, s.first_leaf, s.first_id
          FROM incql_internal.ledger s WHERE s.records = ANY (tables)
          UNION ALL
          SELECT *, NULL, NULL, NULL FROM incql_internal.ledger_gaps(tables, '-infinity') g
          WHERE g.records = ANY (tables)
         ) AS span (records, first_id, last_id, column_count, first_leaf, sealed_from),
         incql_internal.record_leaves(span.records, span.first_id, span.last_id, span.column_count, since, until) l;
END
$$;
CREATE OR REPLACE FUNCTION incql.export_history(since timestamptz, until timestamptz)
RETURNS TABLE (records text, id bigint, recorded_at timestamptz, leaf_index bigint, leaf bytea)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.export_history IS
    'Every unrestricted record of a period, as the JSON that the ledger hashes. It has no limit on size.';
GRANT EXECUTE ON FUNCTION incql.export_history TO incql_archivist, incql_auditor;
CREATE OR REPLACE FUNCTION incql_internal.record_retirement(name text, reason text, is_retired boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
BEGIN
    PERFORM incql_internal.require_reason(reason), incql_internal.require_own_assertion(name);
    INSERT INTO incql.retirements (assertion, is_retired, reason)
    SELECT retired, record_retirement.is_retired, record_retirement.reason
    FROM (SELECT record_retirement.name
          UNION SELECT unnest(a.members) FROM incql.assertions a
                WHERE a.name = record_retirement.name AND a.definition IS NOT NULL) AS names (retired)
    ORDER BY 1;
    PERFORM pg_notify('incql_state', assertion.id::text);
END
$$;
CREATE OR REPLACE FUNCTION incql_internal.retire(assertion text, reason text) RETURNS void
LANGUAGE sql RETURN incql_internal.record_retirement(assertion, reason, true);
CREATE OR REPLACE FUNCTION incql.retire(assertion text, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.retire IS 'Takes an assertion off the dashboards, and shuts its gate. Its history stays.';
CREATE OR REPLACE FUNCTION incql_internal.reinstate(assertion text, reason text) RETURNS void
LANGUAGE sql RETURN incql_internal.record_retirement(assertion, reason, false);
CREATE OR REPLACE FUNCTION incql.reinstate(assertion text, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.reinstate IS 'Undoes incql.retire().';
GRANT EXECUTE ON FUNCTION incql.retire TO incql_writer;
GRANT EXECUTE ON FUNCTION incql.reinstate TO incql_writer;
CREATE OR REPLACE FUNCTION incql_internal.require_owner() RETURNS trigger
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
