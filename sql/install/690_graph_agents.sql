-- Tools for agents: the questions, and the functions named tool_*. Their definitions are read from
-- the functions themselves.

CREATE FUNCTION incql_internal.argument_schema(name text) RETURNS jsonb LANGUAGE sql STABLE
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

-- A path's max_rows bounds a search rather than the answer, so an agent does not set it.
CREATE VIEW incql_internal.tool_arguments AS
SELECT regexp_replace(p.proname, '^tool_', '') AS tool, p.proretset AS is_question,
       obj_description(p.oid, 'pg_proc') AS description, a.name,
       a.type::regtype, a.place <= p.pronargs - p.pronargdefaults AS is_required,
       incql_internal.argument_schema(a.name) AS schema
FROM pg_proc p, unnest(p.proargnames, p.proargtypes::oid[]) WITH ORDINALITY a (name, type, place)
WHERE (p.pronamespace = to_regnamespace('incql') AND p.prorettype = 'incql.graph_answer'::regtype AND p.proretset
       OR p.pronamespace = to_regnamespace('incql_internal') AND starts_with(p.proname, 'tool_'))
  AND (p.proname, a.name) <> ('path_between', 'max_rows');

CREATE FUNCTION incql_internal.agent_tools() RETURNS jsonb LANGUAGE sql STABLE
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

CREATE FUNCTION incql.agent_tools() RETURNS jsonb
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.agent_tools IS 'The read-only tools for agents, as an MCP server lists them.';

-- What is wrong with the arguments, if anything. The question itself checks the words.
CREATE FUNCTION incql_internal.argument_fault(wanted_tool text, arguments jsonb) RETURNS text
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

-- What an answer reaches that a person would call an output, each once. A field counts as its relation.
-- An outside relation is left out if the answer binds it to a local one, which is the same relation.
CREATE FUNCTION incql_internal.outputs_reached(answer incql.graph_answer[])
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

-- Ids are strings, since many a JSON reader would round them.
CREATE FUNCTION incql_internal.answer_json(tool text, answer incql.graph_answer[]) RETURNS jsonb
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

CREATE FUNCTION incql_internal.outputs_json(answer incql.graph_answer[]) RETURNS jsonb LANGUAGE sql STABLE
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

CREATE FUNCTION incql_internal.agent_call(tool text, arguments jsonb) RETURNS jsonb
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

CREATE FUNCTION incql.agent_call(tool text, arguments jsonb DEFAULT '{}') RETURNS jsonb
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.agent_call IS 'Answers one of incql.agent_tools() as bounded JSON.';
GRANT EXECUTE ON FUNCTION incql.agent_tools, incql.agent_call TO incql_reader;
