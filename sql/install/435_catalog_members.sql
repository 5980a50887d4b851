-- The members of a set of schemas or databases that are about no table. See src/checks/catalog_members.c.

-- kind is sequences, objects or large_objects.
CREATE FUNCTION incql_internal.declare_catalog_member(name text, kind text, definition jsonb) RETURNS bigint
LANGUAGE sql
RETURN incql_internal.declare_comparison(
    name, definition || jsonb_build_object(kind, true, 'in_schema', true), NULL, ARRAY[rtrim(kind, 's')],
    CASE kind WHEN 'sequences' THEN 'position' WHEN 'objects' THEN 'definition' ELSE 'content' END);

-- The binding is what its last run knew of the columns.
CREATE FUNCTION incql_internal.catalog_member(name text)
RETURNS TABLE (id bigint, definition jsonb, binding jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.id, a.definition,
           (SELECT jsonb_build_object('columns', r.binding -> 'columns') FROM incql.runs r
            WHERE r.assertion_id = a.id AND r.origin = 'engine' ORDER BY r.id DESC LIMIT 1)
    FROM incql_internal.find_assertion(name) a
    WHERE incql_internal.check_kind(a) IN ('sequences', 'objects', 'large_objects');
END;

-- A printed definition in the form in which it is compared, with one schema taken for another.
CREATE FUNCTION incql_internal.canonical_sql(definition text, source_schema text, target_schema text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_canonical_sql';
