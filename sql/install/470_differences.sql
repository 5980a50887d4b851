-- The assertion, or each member of a set, with the definition by which its rows are read again.
CREATE FUNCTION incql_internal.recorded_checks(assertion text, function_name text)
RETURNS TABLE (name text, compares_rows boolean, definition jsonb)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named CONSTANT incql.assertions := incql_internal.current_assertion(assertion);
BEGIN
    RETURN QUERY
    SELECT a.name COLLATE "default", incql_internal.check_kind(a) = 'comparison',
           incql_internal.unredacted(a.definition, a.restricted_id)
    FROM unnest(CASE named.kind WHEN 'set' THEN named.members ELSE ARRAY[named.name] END) AS member,
         incql_internal.find_assertion(member) a
    WHERE a.kind = 'comparison' ORDER BY a.name;
    IF NOT FOUND THEN
        RAISE EXCEPTION '"%" does not compare two relations', assertion USING
            ERRCODE = 'wrong_object_type',
            DETAIL = format('incql.%s() is for a comparison, or a set that has some.', function_name),
            HINT = 'Make one with incql.verify(), incql.verify_schema() or incql.verify_database().';
    END IF;
END
$$;

-- Whether the evidence has the root as its only scope, and the waived leaves below the root.
CREATE FUNCTION incql_internal.recorded_scopes(name text)
RETURNS TABLE (is_one_scope boolean, waived text[]) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce(bool_or(s.depth = 0), true),
           array_agg(substr(s.scope, length(name) + 1)) FILTER (WHERE s.own_assurance = 'waived')
    FROM incql.current_state s WHERE s.assertion = name AND s.is_leaf;
END;

CREATE FUNCTION incql.differences(assertion text, max_rows bigint DEFAULT NULL)
RETURNS TABLE (assertion text, scope text, kind text, row_key jsonb, columns text[],
               source_values jsonb, target_values jsonb, truncated boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_differences';
COMMENT ON FUNCTION incql.differences IS
    'The rows that differ now, for a comparison or a set, under its recorded key and options. Stores nothing.';
GRANT EXECUTE ON FUNCTION incql.differences TO incql_reader;

CREATE FUNCTION incql.repair_sql(assertion text, options jsonb DEFAULT NULL)
RETURNS TABLE (step bigint, assertion text, statement text)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_repair_sql';
COMMENT ON FUNCTION incql.repair_sql IS
    'The statements that make the target equal the source, when run in order in one transaction. Runs nothing.';
GRANT EXECUTE ON FUNCTION incql.repair_sql TO incql_reader;
