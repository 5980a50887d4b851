-- A row is a span: records of one table with consecutive ids, which are consecutive leaves.
-- nodes has each leaf's hash, followed by the interior nodes that the leaf completes.
CREATE TABLE incql_internal.ledger (
    first_leaf      bigint PRIMARY KEY,
    first_id        bigint NOT NULL,
    leaf_count      integer NOT NULL,
    column_count    integer NOT NULL,
    sealed_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    complete_before timestamptz NOT NULL,
    records         text COLLATE "C" NOT NULL,
    nodes           bytea NOT NULL
);
ALTER TABLE incql_internal.ledger ALTER nodes SET STORAGE EXTERNAL;
CREATE INDEX ON incql_internal.ledger (records, first_id);
CALL incql_internal.guard('incql_internal.ledger', 'ledger_append_only');
SELECT pg_catalog.pg_extension_config_dump('incql_internal.ledger', '');
GRANT SELECT ON incql_internal.ledger TO incql_auditor;

-- The tables that keep_records() has registered, whatever has become of their triggers since.
CREATE VIEW incql_internal.record_tables AS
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

-- The ranges of ids that no span covers: above each table's last span, and below each span that
-- was sealed since a time.
CREATE FUNCTION incql_internal.ledger_gaps(tables text[], since timestamptz)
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

-- No record that is still uncommitted, or not yet written, has an earlier stamp than this. A writer
-- locks its table before it stamps a record, and holds the lock until it ends.
CREATE FUNCTION incql_internal.earliest_open_stamp() RETURNS timestamptz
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

CREATE FUNCTION incql_internal.ledger_is_replicated_here() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'incql_internal.ledger'::regclass);

CREATE FUNCTION incql_internal.seal_records() RETURNS timestamptz
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_seal_records';

CREATE FUNCTION incql_internal.ledger_root(size bigint) RETURNS bytea
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_ledger_root';

-- complete_before is a later time than the ledger's own, from a seal that has just ended.
CREATE FUNCTION incql_internal.write_checkpoint(complete_before timestamptz) RETURNS text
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

CREATE FUNCTION incql_internal.seal() RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    complete_before CONSTANT timestamptz := incql_internal.seal_records();
BEGIN
    RETURN incql_internal.write_checkpoint(complete_before);
END
$$;

CREATE FUNCTION incql.seal() RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.seal IS
    'Seals every committed record, and returns a checkpoint to keep outside the database.';
GRANT EXECUTE ON FUNCTION incql.seal TO incql_writer, incql_auditor;

CREATE FUNCTION incql_internal.checkpoint() RETURNS text
LANGUAGE sql RETURN incql_internal.write_checkpoint(NULL);

CREATE FUNCTION incql.checkpoint() RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.checkpoint IS
    'A checkpoint of what is already sealed. It writes nothing, so it works on a standby.';
GRANT EXECUTE ON FUNCTION incql.checkpoint TO incql_writer, incql_auditor;

CREATE FUNCTION incql.inclusion_proof(
    records regclass, id bigint, size bigint DEFAULT NULL, OUT leaf bytea, OUT leaf_hash bytea,
    OUT leaf_index bigint, OUT tree_size bigint, OUT path bytea[], OUT root bytea)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_inclusion_proof';
COMMENT ON FUNCTION incql.inclusion_proof IS
    'A record''s canonical form, and the RFC 9162 proof that it is in the tree of that size.';
GRANT EXECUTE ON FUNCTION incql.inclusion_proof TO incql_auditor;

CREATE FUNCTION incql.consistency_proof(
    from_size bigint, to_size bigint DEFAULT NULL, OUT old_size bigint, OUT old_root bytea,
    OUT tree_size bigint, OUT root bytea, OUT path bytea[])
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_consistency_proof';
COMMENT ON FUNCTION incql.consistency_proof IS
    'The RFC 9162 proof that the tree of one size only grew into that of another.';
GRANT EXECUTE ON FUNCTION incql.consistency_proof TO incql_auditor;
