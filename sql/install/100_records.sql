CREATE FUNCTION incql_internal.removable_tables() RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{incql.observations,incql.plans,incql.read_points,incql.restricted_details}'::text[];

-- The one change that it allows is to delete a record that a removal has listed.
CREATE FUNCTION incql_internal.refuse_change() RETURNS trigger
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

-- The statement trigger catches TRUNCATE. The row trigger catches logical replication and changes
-- made through an inheritance parent. ALWAYS holds under the replica role.
CREATE PROCEDURE incql_internal.guard(guarded regclass, trigger_name text)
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

-- The databases in which the extension has written records. The worker seals only there: in any
-- other, a restore or a subscription may still be bringing the ledger. It is not dumped.
CREATE TABLE incql_internal.ledger_homes (system_identifier bigint NOT NULL, database oid NOT NULL);

CREATE FUNCTION incql_internal.note_local_write() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_note_local_write';

-- Makes a table one of append-only records. It must have the columns id, recorded_at and
-- recorded_by. Records have no foreign keys and no triggers that stamp or validate, because a
-- parallel restore loads tables in any order; the functions that write them check references.
-- The ledger covers the table from here on. It needs recorded_at to be its default or a
-- shared_stamp(), and columns only ever added, at the end.
CREATE PROCEDURE incql_internal.keep_records(records regclass, reader text DEFAULT 'incql_reader')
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

CREATE TABLE incql.restricted_details (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    kind        text NOT NULL,
    content     jsonb NOT NULL
);
CALL incql_internal.keep_records('incql.restricted_details', 'incql_auditor');
COMMENT ON TABLE incql.restricted_details IS
    'SQL text, error messages and row values that other records refer to. For auditors only.';

-- One recorded_at for several records. The sealer counts a transaction as writing from its first
-- write lock on any table of records, and would take an earlier stamp for back-dating.
CREATE FUNCTION incql_internal.shared_stamp() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    LOCK incql.restricted_details IN ROW EXCLUSIVE MODE;
    RETURN clock_timestamp();
END
$$;

CREATE FUNCTION incql_internal.restrict(kind text, content jsonb) RETURNS bigint
LANGUAGE sql STRICT
BEGIN ATOMIC
    INSERT INTO incql.restricted_details (kind, content) VALUES (kind, content) RETURNING id;
END;

-- A restore adds the original's row to the one made here, and the older one names the store.
CREATE TABLE incql_internal.installations (
    store_id     uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    installed_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
INSERT INTO incql_internal.installations DEFAULT VALUES;
SELECT pg_catalog.pg_extension_config_dump('incql_internal.installations', '');
GRANT SELECT ON incql_internal.installations TO incql_reader;

CREATE FUNCTION incql.store_id() RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT store_id FROM incql_internal.installations ORDER BY installed_at LIMIT 1);
COMMENT ON FUNCTION incql.store_id IS
    'The UUID that qualifies this store''s ids in exports. It survives dump and restore.';
GRANT EXECUTE ON FUNCTION incql.store_id TO incql_reader;
