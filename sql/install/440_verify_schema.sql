CREATE FUNCTION incql_internal.declare_schemas(
    name text, source text, target text, lasting jsonb, profile text, members text[], omissions jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(members) = 0 THEN
        RAISE EXCEPTION 'there is nothing to compare' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('Neither %I nor %I has a table or a materialized view.', source, target),
            HINT = 'Check the schemas'' names. Compare plain views with incql.verify().';
    END IF;
    RETURN incql_internal.declare_table_set(
        name, 'the target schema matches the source', jsonb_build_object('source', source, 'target', target),
        lasting, profile, members, omissions);
END
$$;

CREATE FUNCTION incql.verify_schema(
    source regnamespace, target regnamespace, assertion text DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_schema';
COMMENT ON FUNCTION incql.verify_schema IS
    'Verifies all tables and sequences of two schemas as one set, by default named as the target.';
GRANT EXECUTE ON FUNCTION incql.verify_schema TO incql_writer;
