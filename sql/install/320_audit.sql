-- Every way in which a guarded table has been opened to change, or made to read differently.
CREATE VIEW incql_internal.guard_faults AS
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

CREATE FUNCTION incql_internal.audit_records(
    size bigint, root bytea, complete_before timestamptz, include_unsealed boolean)
RETURNS TABLE (kind text, records text, id bigint, leaf_index bigint, detail text)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_audit_records';

-- Why a checkpoint is not to be believed, or NULL.
CREATE FUNCTION incql_internal.checkpoint_objection(checkpoint jsonb, signed_by text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN NOT incql_internal.document_signature_holds(checkpoint)
        THEN 'The checkpoint''s signature does not hold.'
    WHEN signed_by IS NOT NULL
         AND checkpoint #>> '{signature,keyid}' IS DISTINCT FROM incql.key_id(signed_by)
        THEN 'The checkpoint is not signed by the expected key.' END;

CREATE FUNCTION incql_internal.audit(checkpoint text, signed_by text, include_unsealed boolean)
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

CREATE FUNCTION incql.audit(
    checkpoint text DEFAULT NULL, signed_by text DEFAULT NULL, include_unsealed boolean DEFAULT false)
RETURNS TABLE (kind text, records text, id bigint, leaf_index bigint, detail text)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.audit IS
    'Checks every record against the ledger, and the ledger against a checkpoint. No rows: sound.';
GRANT EXECUTE ON FUNCTION incql.audit TO incql_auditor;
