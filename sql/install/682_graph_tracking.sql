-- Lineage that incql.track_lineage has seen. src/graph/tracking.h has the design.

-- A row for each committed transaction. It must get no index: src/graph/tracking_queue.c writes it
-- without the executor. Truncation would take a lock that made a committing transaction give up.
CREATE TABLE incql_internal.lineage_queue (
    queued_at timestamptz NOT NULL,
    events    jsonb  -- NULL says that some were lost
) USING heap WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
                   vacuum_truncate = off, toast.vacuum_truncate = off);
ALTER TABLE incql_internal.lineage_queue REPLICA IDENTITY FULL;

-- What tracking last saw of each table that has lineage. The OID shows when a table was replaced
-- unseen. A table that was truncated or dropped is emptied: the next statement to fill it replaces
-- its lineage. This is no evidence, and is not dumped.
CREATE TABLE incql_internal.tracked_tables (
    relation    text COLLATE "C" PRIMARY KEY,
    relation_id oid,
    is_emptied  boolean NOT NULL
);

-- A publication FOR ALL TABLES would bring these two along. A subscriber must not apply the
-- publisher's events, since the records that come of them arrive as well.
CREATE FUNCTION incql_internal.skip_row() RETURNS trigger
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

CREATE FUNCTION incql_internal.take_queued_lineage(most bigint) RETURNS SETOF jsonb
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

-- The edges of a table's live artifact, as they were given to lineage_edges().
CREATE FUNCTION incql_internal.tracked_table(relation text, OUT edges jsonb, OUT is_emptied boolean)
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

-- The tracked tables and the captured views that have an edge from a relation.
CREATE FUNCTION incql_internal.recorded_readers(source text) RETURNS TABLE (relation text, is_view boolean)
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

-- A trigger's own statements are tracked. What it does to the row on its way in is not.
CREATE FUNCTION incql_internal.changes_rows_by_trigger(relation regclass) RETURNS boolean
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

CREATE FUNCTION incql_internal.flush_lineage() RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_flush_lineage';

CREATE FUNCTION incql.flush_lineage() RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.flush_lineage IS
    'Adds the queued lineage of tracked statements to the graph, as the worker does. Counts transactions.';
GRANT EXECUTE ON FUNCTION incql.flush_lineage TO incql_writer;
