-- The agents' tools that are no questions about the graph. A function's comment describes its tool.

-- "entries" has one more than max_rows if there are more.
CREATE FUNCTION incql_internal.listed_for_agent(member text, entries jsonb[], max_rows integer) RETURNS jsonb
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT jsonb_build_object(
        member, coalesce(jsonb_agg(entry ORDER BY place) FILTER (WHERE fits), '[]'),
        'result', CASE WHEN count(*) = 0 THEN 'none' WHEN bool_and(fits) THEN 'found' ELSE 'truncated' END)
    FROM (SELECT jsonb_strip_nulls(entry) AS entry, place,
                 place <= max_rows AND sum(octet_length(entry::text)) OVER (ORDER BY place) <= 200000 AS fits
          FROM unnest(entries) WITH ORDINALITY e (entry, place)) sized;
END;

-- Runs, results and events are as many as the nights, and are searched only when they are asked for.
CREATE FUNCTION incql_internal.tool_search_names(
    words text, node_kind text DEFAULT NULL, max_rows integer DEFAULT 50)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    wanted CONSTANT text[] := regexp_split_to_array(lower(trim(words)), '\s+');
BEGIN
    PERFORM incql_internal.require_words(incql_internal.as_list(node_kind), 'node_kind', incql_internal.node_kinds());
    RETURN incql_internal.listed_for_agent('names', ARRAY(
        WITH assertions AS (
            SELECT * FROM incql_internal.assertion_nodes WHERE ended_at IS NULL
        ), named (id, owner_id, kind, namespace, name) AS (
            SELECT n.node_id, n.owner_id, n.node_kind, n.namespace, n.name
            FROM incql_internal.node_statements n WHERE n.ended_at IS NULL
            UNION
            SELECT n.id, n.owner_id, n.kind, NULL, n.name
            FROM (SELECT unnest(subjects || inputs) FROM assertions
                  UNION SELECT unnest(names) FROM incql_internal.latest_executions(NULL)) mentioned (subject),
                 incql_internal.node('relation', subject) n
            UNION
            SELECT incql_internal.record_node_id('verification_assertion', a.id), NULL, 'verification_assertion',
                   NULL, a.name
            FROM assertions a
        )
        SELECT jsonb_build_object('id', n.id::text, 'kind', n.kind, 'namespace', n.namespace, 'name', n.name)
        FROM named n
        WHERE coalesce(n.kind = node_kind, n.kind NOT IN ('execution_run', 'quality_observation',
                                                          'runtime_lineage_event', 'external_artifact'))
          AND NOT EXISTS (SELECT FROM unnest(wanted) word WHERE strpos(lower(n.name COLLATE "default"), word) = 0)
          AND (incql_internal.sees_restricted()
               OR NOT EXISTS (SELECT FROM incql_internal.restricted_nodes r WHERE r.node_id IN (n.id, n.owner_id)))
        ORDER BY length(n.name), n.name COLLATE "C", n.namespace COLLATE "C" NULLS FIRST, n.id
        LIMIT max_rows + 1), max_rows);
END
$$;
COMMENT ON FUNCTION incql_internal.tool_search_names IS
    'Finds the exact names of relations, fields, jobs, terms and assertions, which the other tools need.';

CREATE FUNCTION incql_internal.tool_read_gate(
    assertion text, accept incql.assurance[] DEFAULT '{verified,proven}', max_age interval DEFAULT NULL,
    ignore_severities text[] DEFAULT NULL)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    reasons text;
BEGIN
    BEGIN
        PERFORM incql.gate(assertion, accept, max_age, ignore_severities => ignore_severities);
    EXCEPTION WHEN SQLSTATE 'IQ030' THEN
        GET STACKED DIAGNOSTICS reasons = PG_EXCEPTION_DETAIL;
    END;
    RETURN (SELECT jsonb_build_object(
                'assertion', assertion, 'result', CASE WHEN reasons IS NULL THEN 'open' ELSE 'closed' END,
                'accept', accept, 'reasons', coalesce(string_to_array(reasons, E'\n'), '{}'),
                'lifecycle', s.lifecycle, 'outcome', s.outcome, 'assurance_summary', s.assurance_summary)
            FROM incql_internal.root_state(assertion, NULL, NULL) s);
END
$$;
COMMENT ON FUNCTION incql_internal.tool_read_gate IS
    'Whether the gate of an assertion or a set is open, with the first reasons if it is closed.';

-- An assertion with its members, or with no name every one.
CREATE FUNCTION incql_internal.assertions_meant(assertion text) RETURNS text[] LANGUAGE sql STABLE STRICT
RETURN assertion || (incql_internal.current_assertion(assertion)).members;

CREATE FUNCTION incql_internal.tool_list_failures(assertion text DEFAULT NULL, max_rows integer DEFAULT 50)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    meant CONSTANT text[] := incql_internal.assertions_meant(assertion);
BEGIN
    RETURN incql_internal.listed_for_agent('failures', ARRAY(
        SELECT to_jsonb(f) - '{parent_scope,depth,last_run_id}'::text[]
               || jsonb_build_object('severity', a.severity, 'subjects', a.subjects)
        FROM incql.failing_scopes f, incql_internal.find_assertion(f.assertion) a
        WHERE meant IS NULL OR f.assertion = ANY (meant)
        ORDER BY f.is_waived, f.assertion, f.scope LIMIT max_rows + 1), max_rows);
END
$$;
COMMENT ON FUNCTION incql_internal.tool_list_failures IS
    'Lists what has failed, errored or is unsupported now. What was never checked is not here: read the gate.';

CREATE FUNCTION incql_internal.tool_list_waivers(assertion text DEFAULT NULL, max_rows integer DEFAULT 50)
RETURNS jsonb LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' AS $$
DECLARE
    meant CONSTANT text[] := incql_internal.assertions_meant(assertion);
BEGIN
    RETURN incql_internal.listed_for_agent('waivers', ARRAY(
        SELECT to_jsonb(w) || jsonb_build_object('waiver_id', w.waiver_id::text)
        FROM incql.open_waivers w WHERE meant IS NULL OR w.assertion = ANY (meant)
        ORDER BY w.assertion, w.scope, w.waiver_id LIMIT max_rows + 1), max_rows);
END
$$;
COMMENT ON FUNCTION incql_internal.tool_list_waivers IS
    'Lists the waivers that are neither revoked nor expired, with who gave each, why, and until when.';
