CREATE FUNCTION incql_internal.declare_databases(
    name text, source text, target text, lasting jsonb, profile text, members text[], omissions jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(members) = 0 THEN
        RAISE EXCEPTION 'there is nothing to compare' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Neither database has a table that the options leave in.',
            HINT = 'Check the foreign servers'' dbname, and the options include and exclude.';
    END IF;
    RETURN incql_internal.declare_table_set(
        name, 'the target database matches the source',
        jsonb_build_object('source_server', source, 'target_server', target), lasting, profile, members, omissions);
END
$$;

-- Whether a run compares two databases, of which this is one.
CREATE FUNCTION incql_internal.reads_this_whole_database(run bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT 'null' IN (a.definition -> 'source_server', a.definition -> 'target_server')
        FROM incql.runs r JOIN incql.assertions a ON a.id = r.assertion_id WHERE r.id = run);

CREATE FUNCTION incql.verify_database(
    assertion text, source text, target text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_database';
COMMENT ON FUNCTION incql.verify_database IS
    'Verifies two whole databases as one set. Each is named by its foreign server, and NULL is this one.';
GRANT EXECUTE ON FUNCTION incql.verify_database TO incql_writer;
