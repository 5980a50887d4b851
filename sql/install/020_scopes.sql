CREATE FUNCTION incql_internal.scope_check(text) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_scope_check';

CREATE DOMAIN incql.scope AS text COLLATE "C" CHECK (incql_internal.scope_check(VALUE));
COMMENT ON DOMAIN incql.scope IS
    'A path whose first segment is an assertion''s name, such as orders/order_date=2026-06-19.';

CREATE FUNCTION incql.scope_name(name text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_scope_name';
COMMENT ON FUNCTION incql.scope_name IS
    'Any text, escaped so that it can be an assertion''s name or a segment of a scope.';

CREATE FUNCTION incql.parent_scope(scope text) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_parent_scope';
COMMENT ON FUNCTION incql.parent_scope IS 'The scope one level up, or NULL for a root.';

CREATE FUNCTION incql_internal.root_scope(scope text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN split_part(scope, '/', 1);
