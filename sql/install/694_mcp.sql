-- The Model Context Protocol, as far as serving tools takes. "incql mcp" passes each line through here.

CREATE FUNCTION incql_internal.rpc_error(id jsonb, code integer, message text) RETURNS jsonb
LANGUAGE sql STABLE
RETURN jsonb_build_object('jsonrpc', '2.0', 'id', id, 'error', jsonb_build_object('code', code, 'message', message));

-- A tool's failure is a result, so that the agent can read it and try again.
CREATE FUNCTION incql_internal.mcp_tool_result(tool text, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    answer jsonb;
    detail text;
    hint text;
BEGIN
    answer := incql_internal.agent_call(tool, nullif(arguments, 'null'));
    RETURN jsonb_build_object('isError', false, 'structuredContent', answer, 'content',
                              jsonb_build_array(jsonb_build_object('type', 'text', 'text', answer::text)));
EXCEPTION WHEN OTHERS OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RETURN jsonb_build_object('isError', true, 'content', jsonb_build_array(jsonb_build_object(
        'type', 'text', 'text', concat_ws(E'\n', SQLERRM, nullif(detail, ''), nullif(hint, '')))));
END
$$;

-- NULL for a notification or a response, which get no reply.
CREATE FUNCTION incql_internal.mcp_response(request jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    versions CONSTANT text[] := ARRAY['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05'];
    id CONSTANT jsonb := request -> 'id';
    parameters CONSTANT jsonb := request -> 'params';
    result jsonb;
BEGIN
    IF jsonb_typeof(request) = 'object' AND (request ?| '{result,error}' OR request ? 'method' AND id IS NULL) THEN
        RETURN NULL;
    ELSIF (request ->> 'jsonrpc' = '2.0' AND jsonb_typeof(request -> 'method') = 'string'
           AND jsonb_typeof(id) IN ('string', 'number')) IS NOT TRUE THEN
        RETURN incql_internal.rpc_error(id, -32600, 'This is not a JSON-RPC 2.0 request.');
    END IF;

    CASE request ->> 'method'
    WHEN 'initialize' THEN
        result := jsonb_build_object(
            'protocolVersion', versions[coalesce(array_position(versions, parameters ->> 'protocolVersion'), 1)],
            'capabilities', '{"tools": {}}'::jsonb,
            'serverInfo', jsonb_build_object('name', 'incql', 'version', incql_internal.extension_version()),
            'instructions', 'Evidence on whether data is right, and on what depends on it. Find exact names with '
                            'search_names. Only "verified" and "proven" results were checked by this database.');
    WHEN 'ping' THEN
        result := '{}';
    WHEN 'tools/list' THEN
        result := jsonb_build_object('tools', incql_internal.agent_tools());
    WHEN 'tools/call' THEN
        IF NOT EXISTS (SELECT FROM incql_internal.tool_arguments a WHERE a.tool = parameters ->> 'name') THEN
            RETURN incql_internal.rpc_error(id, -32602, 'There is no such tool.');
        END IF;
        result := incql_internal.mcp_tool_result(parameters ->> 'name', parameters -> 'arguments');
    ELSE
        RETURN incql_internal.rpc_error(id, -32601, 'There is no such method.');
    END CASE;
    RETURN jsonb_build_object('jsonrpc', '2.0', 'id', id, 'result', result);
END
$$;

CREATE FUNCTION incql_internal.mcp_reply(message text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    request jsonb;
BEGIN
    BEGIN
        request := message::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        RETURN incql_internal.rpc_error(NULL, -32700, 'The message is not valid JSON.');
    END;
    IF jsonb_typeof(request) = 'array' AND request <> '[]' THEN
        RETURN (SELECT jsonb_agg(response)
                FROM jsonb_array_elements(request) batched, incql_internal.mcp_response(batched) response
                WHERE response IS NOT NULL);
    END IF;
    RETURN incql_internal.mcp_response(request);
END
$$;

CREATE FUNCTION incql.mcp_reply(message text) RETURNS jsonb
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.mcp_reply IS
    'Answers one message of the Model Context Protocol with the agents'' tools. NULL if it needs no reply.';
GRANT EXECUTE ON FUNCTION incql.mcp_reply TO incql_reader;
