-- The tables of a report, whatever its format.

-- cells are the first rows of the table, out of total.
CREATE TYPE incql_internal.report_table AS (
    title text, if_empty text, headers text[], cells jsonb, total bigint);

-- A row of cells is a JSON array. They are given in order, and need go no further than "most".
CREATE FUNCTION incql_internal.report_table(
    title text, if_empty text, headers text[], cells jsonb[], most integer DEFAULT 200, total bigint DEFAULT NULL)
RETURNS incql_internal.report_table LANGUAGE sql STABLE PARALLEL SAFE
RETURN ROW(title, if_empty, headers, to_jsonb(coalesce(cells[:most], '{}')),
           coalesce(total, cardinality(cells), 0))::incql_internal.report_table;

CREATE FUNCTION incql_internal.rows_left_out(t incql_internal.report_table) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN t.total > jsonb_array_length(t.cells)
            THEN format('The first %s of %s are shown.', incql_internal.readable_number(jsonb_array_length(t.cells)),
                        incql_internal.counted(t.total, 'row')) END;

-- What an observation measured, and what it says of that. The rest is in the notes, once.
CREATE FUNCTION incql_internal.findings(o incql.observations) RETURNS text LANGUAGE sql STABLE AS $$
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

-- No omission is cut off, but only the first few stand between the verdict and the failures.
CREATE FUNCTION incql_internal.omissions_tables(basis incql_internal.report_content)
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

-- The gate gives all three labels of a check. It also counts leaves by assurance, which takes a verified
-- failure as verified, and so would contradict the report's own counts.
CREATE FUNCTION incql_internal.readable_reason(reason text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN regexp_replace(regexp_replace(regexp_replace(regexp_replace(reason,
    ' is complete, (failed|errored) \(\w+\)$', ' \1'), ' is complete, (\w+) \(\w+\)$', ' is \1'),
    ' is (\w+), undetermined \(\w+\)$', ' is \1'), '^it is (\w+), at .*', 'the check as a whole is \1');

CREATE FUNCTION incql_internal.objections_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Why it is not accepted', NULL, '{Reason,Where}',
    ARRAY(SELECT jsonb_build_array(plain, incql_internal.first_and_others(min(o.scope), count(*)))
          FROM unnest(basis.objections) o, incql_internal.readable_reason(o.reason) AS plain
          GROUP BY plain ORDER BY min(o.scope), plain COLLATE "C"));
$$;

CREATE FUNCTION incql_internal.failures(basis incql_internal.report_content)
RETURNS TABLE (scope text, is_waived boolean, id bigint) LANGUAGE sql STABLE AS $$
    SELECT s.scope, (s.mark = 'waived') IS TRUE, o.id
    FROM unnest(basis.scopes) s, incql_internal.observations_among(s.observation_ids) o
    WHERE (s.leaves = 0 OR s.mark NOT IN ('verified', 'proven'))
      AND o.outcome NOT IN ('passed', 'undetermined') AND o.assurance <> 'waived';
$$;

CREATE FUNCTION incql_internal.failures_table(basis incql_internal.report_content)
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

-- The relations in which something has failed: a comparison's target, or the clause's own relation.
CREATE FUNCTION incql_internal.failed_relations(basis incql_internal.report_content) RETURNS SETOF text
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

-- The relations, results, terms and products downstream of one relation, the nearest first. An auditor sees more
-- of the graph than a report may hold, since a report is handed on.
CREATE FUNCTION incql_internal.readable_dependents(relation text) RETURNS text LANGUAGE sql STABLE AS $$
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

CREATE FUNCTION incql_internal.downstream_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
WITH failed AS MATERIALIZED (SELECT relation FROM incql_internal.failed_relations(basis) AS relation)
SELECT incql_internal.report_table(
    'What rests on the failures', NULL, '{Table,"Used by"}',
    ARRAY(SELECT jsonb_build_array(relation, coalesce(incql_internal.readable_dependents(relation),
                                                      'nothing, as far as lineage is recorded'))
          FROM (SELECT relation FROM failed ORDER BY relation COLLATE "C" LIMIT 200) first),
    total => (SELECT count(*) FROM failed));
$$;

CREATE FUNCTION incql_internal.readable_waiver(waived_by text, login text, source text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN login <> waived_by THEN login || ' as ' || waived_by ELSE waived_by END
       || coalesce(' for ' || nullif(source, waived_by), '');

CREATE FUNCTION incql_internal.waivers_table(basis incql_internal.report_content)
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

CREATE FUNCTION incql_internal.tables_table(basis incql_internal.report_content)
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

CREATE FUNCTION incql_internal.clauses_table(basis incql_internal.report_content)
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

-- Those that come after the map. One with no rows is left out, unless it says so.
CREATE FUNCTION incql_internal.report_tables(basis incql_internal.report_content)
RETURNS SETOF incql_internal.report_table LANGUAGE sql STABLE AS $$
    SELECT * FROM incql_internal.failures_table(basis)
    UNION ALL SELECT * FROM incql_internal.downstream_table(basis)
    UNION ALL SELECT * FROM incql_internal.waivers_table(basis)
    UNION ALL SELECT (content).* FROM incql_internal.omissions_tables(basis) WHERE NOT is_first
    UNION ALL SELECT * FROM incql_internal.tables_table(basis)
    UNION ALL SELECT * FROM incql_internal.clauses_table(basis);
$$;
