-- Semantic lineage: what src/graph reads from a query tree, recorded as an artifact.

CREATE FUNCTION incql_internal.view_lineage(view oid, checks_rights boolean) RETURNS jsonb
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_view_lineage';

CREATE FUNCTION incql_internal.trigger_diagnostics(lineage jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN lineage @> '{"has_triggers": true}' THEN incql_internal.diagnostic(
            'triggers_not_followed', 'A relation that is written is a view, or has triggers or rules.',
            'Record their statements too.') ELSE '[]' END;

-- The edges of a description. A query that writes nothing leads to the node "result".
CREATE FUNCTION incql_internal.lineage_edges(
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

CREATE FUNCTION incql_internal.lineage_diagnostics(lineage jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN CASE WHEN lineage @? '$.outputs[*].edges[*].function' THEN incql_internal.diagnostic(
            'opaque_function', 'A function may read relations that the query does not show.',
            'Add what it reads with incql.declare_relationship().') ELSE '[]' END
    || incql_internal.trigger_diagnostics(lineage);

-- With no visibility given, an artifact keeps the one it has. Only its author may change that.
CREATE FUNCTION incql_internal.lineage_artifact(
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

CREATE TYPE incql.captured_view AS (
    relation text, status text, artifact_id bigint, coverage text, diagnostics jsonb);
COMMENT ON TYPE incql.captured_view IS
    'What capture_lineage() did with a view: recorded, unchanged, dropped or skipped.';

-- Captures the named views, and the views that those read, wherever they are. A view beneath
-- what was asked for keeps the visibility that it has, since other lineage may lead through it.
CREATE FUNCTION incql_internal.capture_views(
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

-- As it stands, or else as SQL reads it. A regnamespace could not name a schema that has been dropped.
CREATE FUNCTION incql_internal.schema_meant(given text) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((
    SELECT name
    FROM incql_internal.identifiers(given) AS parts,
         LATERAL (VALUES (1, given), (2, CASE WHEN cardinality(parts) = 1 THEN parts[1] END)) tries (place, name)
    WHERE EXISTS (SELECT FROM pg_namespace n WHERE n.nspname = name)
       OR EXISTS (SELECT FROM incql_internal.live_artifacts a
                  WHERE starts_with(a.name, 'view:') AND a.details ->> 'schema' = tries.name)
    ORDER BY place LIMIT 1), given);

CREATE FUNCTION incql_internal.capture_lineage(given text, visibility text)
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

CREATE FUNCTION incql.capture_lineage(schema_name text, visibility text DEFAULT NULL)
RETURNS SETOF incql.captured_view LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.capture_lineage IS
    'Records the column lineage of a schema''s views and materialized views, without running them.';
GRANT EXECUTE ON FUNCTION incql.capture_lineage TO incql_writer;

-- That the job runs this statement is the caller's word, so its edges are attested.
CREATE FUNCTION incql_internal.store_statement_lineage(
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

CREATE FUNCTION incql.record_lineage(
    statement text, name text DEFAULT NULL, visibility text DEFAULT NULL, keep_sql boolean DEFAULT false)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_record_lineage';
COMMENT ON FUNCTION incql.record_lineage IS
    'Records the column lineage of one statement, without running it. Gives an artifact id.';
GRANT EXECUTE ON FUNCTION incql.record_lineage TO incql_writer;
