-- An answer for people: an indented tree, Graphviz DOT, or Mermaid. Each is an aggregate of its rows.

-- Control characters are spelled out, so that a name cannot forge a line.
CREATE FUNCTION incql_internal.one_line(value text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN value ~ '[\x01-\x1f\x7f]'
            THEN (SELECT string_agg(CASE WHEN c ~ '[\x01-\x1f\x7f]'
                                         THEN '\x' || lpad(to_hex(ascii(c)), 2, '0') ELSE c END,
                                    '' ORDER BY n)
                  FROM string_to_table(value, NULL) WITH ORDINALITY characters (c, n))
            ELSE value END;

CREATE FUNCTION incql_internal.node_caption(name text, namespace text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.one_line(name || coalesce(' in ' || namespace, ''));

-- A dbt model has dozens of tests. So passes that read alike are counted, and come after the rest.
CREATE FUNCTION incql_internal.state_captions(verification jsonb) RETURNS text[]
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

-- An outcome is never left out, so that "verified" cannot be read as "passed".
CREATE FUNCTION incql_internal.evidence_caption(hop incql.graph_answer) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN incql_internal.one_line(concat_ws(
    ' ', coalesce(hop.assurance::text, hop.assurance_summary),
    CASE WHEN hop.assurance IS NOT NULL THEN nullif(hop.coverage, 'exact') END, hop.outcome::text,
    CASE WHEN hop.status NOT IN ('complete', 'current') THEN hop.status END,
    '(since ' || (jsonb_path_query_first(hop.diagnostics, '$[*] ? (@.code == "relation_changed").change') #>> '{}')
    || ')'));

CREATE FUNCTION incql_internal.notice_lines(answer incql.graph_answer[]) RETURNS text[]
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

-- What a reader looks for first: where the values go, then what decides the rows, then the jobs.
CREATE FUNCTION incql_internal.drawing_rank(edge_kind text) RETURNS integer
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN edge_kind = 'value_lineage' THEN 1
            WHEN edge_kind IN ('window_lineage', 'conditional_lineage', 'unknown_lineage', 'derives_from') THEN 2
            WHEN edge_kind LIKE '%\_lineage' THEN 3 ELSE 4 END;

-- An answer as it is drawn: in that order, and with the names that bindings join made one node,
-- under its local name if it has one. Those bindings are left out, and a hop that continued from one
-- continues from where that did.
CREATE FUNCTION incql_internal.as_drawn(answer incql.graph_answer[]) RETURNS incql.graph_answer[]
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

-- Each node once, numbered in order of appearance. A relation and its fields share a frame.
CREATE FUNCTION incql_internal.answer_nodes(answer incql.graph_answer[])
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

-- A hop hangs under the first one that reached the node that it continues from.
CREATE FUNCTION incql_internal.draw_tree(answer incql.graph_answer[]) RETURNS text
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

CREATE FUNCTION incql_internal.layer_style(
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

CREATE FUNCTION incql_internal.drawn_edges(answer incql.graph_answer[])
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

-- Graphviz reads entities in every label.
CREATE FUNCTION incql_internal.dot_label(lines text[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN '"' || replace(replace(regexp_replace(array_to_string(lines, E'\n'), '["\\]', '\\\&', 'g'),
                              '&', '&amp;'), E'\n', '\n') || '"';

-- Whichever way an arrow points, what is depended on stands to the left.
CREATE FUNCTION incql_internal.draw_dot(answer incql.graph_answer[]) RETURNS text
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

-- Mermaid gives meaning to so many characters that all but the plainest are written as entities.
CREATE FUNCTION incql_internal.mermaid_label(lines text[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT '"' || string_agg(CASE WHEN c = E'\n' THEN '<br>'
                                      WHEN c ~ '[A-Za-z0-9 ._,/@-]' OR c COLLATE "C" > '~' THEN c
                                      ELSE '#' || ascii(c) || ';' END, '' ORDER BY n) || '"'
        FROM string_to_table(array_to_string(lines, E'\n'), NULL) WITH ORDINALITY characters (c, n));

CREATE FUNCTION incql_internal.draw_mermaid(answer incql.graph_answer[]) RETURNS text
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

CREATE FUNCTION incql_internal.tree_of(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN incql_internal.draw_tree(incql_internal.as_drawn(answer));
CREATE FUNCTION incql_internal.dot_of(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN incql_internal.draw_dot(incql_internal.as_drawn(answer));
CREATE FUNCTION incql_internal.mermaid_of(answer incql.graph_answer[]) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN incql_internal.draw_mermaid(incql_internal.as_drawn(answer));

CREATE AGGREGATE incql.as_tree(incql.graph_answer)
    (SFUNC = array_append, STYPE = incql.graph_answer[], FINALFUNC = incql_internal.tree_of);
CREATE AGGREGATE incql.as_dot(incql.graph_answer)
    (SFUNC = array_append, STYPE = incql.graph_answer[], FINALFUNC = incql_internal.dot_of);
CREATE AGGREGATE incql.as_mermaid(incql.graph_answer)
    (SFUNC = array_append, STYPE = incql.graph_answer[], FINALFUNC = incql_internal.mermaid_of);
COMMENT ON AGGREGATE incql.as_tree(incql.graph_answer) IS 'An answer as an indented text tree.';
COMMENT ON AGGREGATE incql.as_dot(incql.graph_answer) IS 'An answer as a Graphviz graph.';
COMMENT ON AGGREGATE incql.as_mermaid(incql.graph_answer) IS 'An answer as a Mermaid flowchart.';

GRANT EXECUTE ON FUNCTION incql.as_tree, incql.as_dot, incql.as_mermaid, incql_internal.one_line,
    incql_internal.node_caption, incql_internal.state_captions, incql_internal.evidence_caption,
    incql_internal.notice_lines, incql_internal.answer_nodes, incql_internal.drawn_edges,
    incql_internal.drawing_rank, incql_internal.as_drawn, incql_internal.draw_tree, incql_internal.draw_dot,
    incql_internal.draw_mermaid, incql_internal.dot_label, incql_internal.mermaid_label TO incql_reader;
