CREATE FUNCTION incql_internal.validate_mysql_options(options text[], catalog oid) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_validate_mysql_options';

-- It has no handler, and so no foreign tables. Its servers only say where MySQL is.
CREATE FOREIGN DATA WRAPPER incql_mysql VALIDATOR incql_internal.validate_mysql_options;
COMMENT ON FOREIGN DATA WRAPPER incql_mysql IS
    'Holds the address of a MySQL or MariaDB server, for incql.verify_database().';

-- Stands for a MySQL table in a check's queries. It is never called: see src/mysql/scan.c.
CREATE FUNCTION incql_internal.mysql_rows(
    reader text, server text, database text, name text, columns text[])
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_mysql_rows';

CREATE FUNCTION incql_internal.geometry_text(wkb bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_geometry_text';
