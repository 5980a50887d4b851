-- dbt's results name nodes, and only the manifest of the same invocation says which relations those
-- were: another may have been compiled for another target.

CREATE INDEX ON incql_internal.artifact_records ((details ->> 'invocation_id'))
    WHERE format IN ('dbt_manifest', 'dbt_run_results');
CREATE INDEX dbt_manifest_repeats ON incql_internal.artifact_records ((details ->> 'invocation_id'))
    WHERE format = 'dbt_manifest_repeat';

-- A superseded manifest still tells what its invocation built.
CREATE FUNCTION incql_internal.dbt_manifest_of(invocation text)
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

CREATE FUNCTION incql_internal.dbt_node(artifact bigint, node_name text)
RETURNS SETOF incql_internal.node_records LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql_internal.node_records n
    WHERE n.name = node_name COLLATE "C" AND n.artifact_id + 0 = artifact OFFSET 0;
END;

-- "checks" are the assertions that stand for a test or a source. src/exchange/import_dbt_project.c
-- describes them. Only a result of the test as it is defined now counts.
CREATE FUNCTION incql_internal.report_dbt_result(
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

CREATE FUNCTION incql_internal.dbt_was_built(status text) RETURNS boolean
LANGUAGE sql STABLE
RETURN status IN ('success', 'partial success', 'warn');

-- Reports the results of an invocation's tests. A pass speaks of the rows that were there, so a test
-- whose model was built again without it counts as skipped. Unit tests are of the code, and stand.
CREATE FUNCTION incql_internal.report_dbt_results(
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

CREATE FUNCTION incql_internal.join_dbt_results(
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

-- Follows the import of one of an invocation's files. Tells whether its manifest is there.
CREATE FUNCTION incql_internal.join_dbt_invocation(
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
