-- What the live manifest of a dbt project means for this database: its tests are assertions, and
-- each model that is bound here has the column lineage of its compiled code.

CREATE FUNCTION incql_internal.compiled_lineage(code text, relation text, local_names jsonb) RETURNS jsonb
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_compiled_lineage';

CREATE VIEW incql_internal.traced_dbt_models AS
SELECT id, name, details ->> 'manifest' AS manifest, details ->> 'model' AS model, details
FROM incql_internal.live_artifacts
WHERE name >= 'dbt_lineage:' AND name < 'dbt_lineage;';

-- A model's lineage is an artifact of its own, because a command compiles only the models that it
-- selects. It also restates, as summaries, the model's edges to what it reads and writes, so that a
-- question about one field keeps to the exact path. Its name sorts before the manifest's, so these
-- statements are the ones that count.
--
-- "nodes" is the manifest's member of that name, or part of it. Gives the models that have no lineage.
CREATE FUNCTION incql_internal.trace_dbt_models(manifest incql_internal.artifact_records, nodes jsonb)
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

-- A test that has left the project leaves the set, loses its subject and its result, and is retired.
CREATE FUNCTION incql_internal.declare_dbt_tests(set_name text, checks jsonb) RETURNS void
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

-- Follows the import of a manifest. checks is NULL if it repeats the live one, which then was not
-- stored. All that is kept of a repeat is that its invocation used that manifest.
CREATE FUNCTION incql_internal.adopt_dbt_manifest(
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

-- Follows a change of bindings, or the retraction of a manifest. Analysing code can run code, so this
-- reads a stored manifest's only if its importer has the caller's rights anyway. For any other, the
-- next import does it.
CREATE FUNCTION incql_internal.rebind_dbt_models() RETURNS void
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
