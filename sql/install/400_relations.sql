-- What the engine asks the catalogs.

-- Whether this transaction may have written to, or locked rows of, a foreign table.
CREATE FUNCTION incql_internal.has_foreign_writes() RETURNS boolean
LANGUAGE sql
RETURN EXISTS (SELECT FROM incql_internal.locks l JOIN pg_foreign_table t ON t.ftrelid = l.relation
               WHERE l.pid = pg_backend_pid() AND l.mode <> 'AccessShareLock');

-- As the server's planner does, this scales the last count to the table's present size. A view counts
-- as all the tables beneath it.
CREATE FUNCTION incql_internal.relation_size(
    relation oid, OUT row_count bigint, OUT bytes bigint, OUT is_known boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guessed_width CONSTANT integer := 100;
    page CONSTANT bigint := current_setting('block_size')::bigint;
BEGIN
    SELECT coalesce(sum(CASE WHEN c.reltuples > 0 AND c.relpages > 0
                             THEN c.reltuples::float8 * size / (c.relpages * page)
                             ELSE greatest(c.reltuples, size / guessed_width) END), 0)::bigint,
           coalesce(sum(size), 0)::bigint, coalesce(every(c.reltuples >= 0), false)
    INTO row_count, bytes, is_known
    FROM incql_internal.relations_beneath(relation) AS beneath
    JOIN pg_class c ON c.oid = beneath AND c.relkind IN ('r', 'm', 'f'),
    coalesce(CASE c.relkind WHEN 'f' THEN c.relpages * page ELSE pg_relation_size(c.oid) END, 0) AS size;
END
$$;

-- Equal for names that the option fold_names pairs, in any locale.
CREATE FUNCTION incql_internal.fold_name(name text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_fold_name';

-- As is_name_on_server() in C.
CREATE FUNCTION incql_internal.is_name_on_server(name text) RETURNS boolean
LANGUAGE sql STABLE RETURN regexp_replace(name, '"[^"]*"', '', 'g') LIKE '%@%';

-- Whether the relation has rows or columns that the role may not read. A role that is gone reads none.
CREATE FUNCTION incql_internal.is_hidden_from(relation oid, role_name text) RETURNS boolean
LANGUAGE sql STABLE STRICT
RETURN NOT EXISTS (
    SELECT FROM pg_roles r, pg_class c
    WHERE r.rolname = role_name AND c.oid = relation AND has_table_privilege(r.oid, c.oid, 'SELECT')
      AND (NOT c.relrowsecurity OR r.rolsuper OR r.rolbypassrls
           OR (NOT c.relforcerowsecurity AND pg_has_role(r.oid, c.relowner, 'USAGE'))));

-- Whether reading the relation can run code that a user wrote. The planner evaluates the expressions
-- of indexes, constraints, statistics and partition keys, and a type brings its casts and checks.
-- Built-in functions leave no dependency, and only a superuser can add one in C.
CREATE FUNCTION incql_internal.can_run_code(relation oid) RETURNS boolean
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables CONSTANT oid[] := ARRAY(SELECT incql_internal.relations_beneath(relation)
                                   UNION SELECT pg_partition_ancestors(relation)::oid);
BEGIN
    RETURN EXISTS (SELECT FROM pg_class WHERE oid = ANY (tables) AND relkind IN ('v', 'f')) OR EXISTS (
        WITH RECURSIVE used (class, id) AS (
            SELECT 'pg_class'::regclass::oid, unnest(tables)
            UNION
            SELECT d.classid, d.objid FROM pg_depend d
            WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (tables)
              AND d.classid IN ('pg_class'::regclass, 'pg_constraint'::regclass, 'pg_statistic_ext'::regclass)
            UNION
            SELECT 'pg_attrdef'::regclass::oid, d.oid FROM pg_attrdef d
            JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
            WHERE d.adrelid = ANY (tables) AND a.attgenerated = 'v'
            UNION
            SELECT further.* FROM used u, LATERAL (
                SELECT d.refclassid, d.refobjid FROM pg_depend d
                WHERE (d.classid, d.objid) = (u.class, u.id)
                  AND d.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
                UNION ALL
                SELECT d.classid, d.objid FROM pg_depend d
                WHERE u.class = 'pg_type'::regclass AND (d.refclassid, d.refobjid) = (u.class, u.id)
                  AND d.classid = 'pg_cast'::regclass
                UNION ALL
                SELECT 'pg_class'::regclass::oid, t.typrelid FROM pg_type t
                WHERE u.class = 'pg_type'::regclass AND t.oid = u.id AND t.typrelid <> 0) further
        )
        SELECT FROM used u
        WHERE CASE u.class
            WHEN 'pg_proc'::regclass THEN (SELECT l.lanname NOT IN ('c', 'internal') FROM pg_proc p
                                           JOIN pg_language l ON l.oid = p.prolang WHERE p.oid = u.id)
            -- A domain's check is run, not just planned, so even a built-in function can do harm.
            WHEN 'pg_type'::regclass THEN EXISTS (SELECT FROM pg_constraint c
                                                  WHERE c.contypid = u.id AND c.contype = 'c') END);
END
$$;

-- Whether reading the relation on another role's say-so could run that role's code, or put on record
-- what that role may not see.
CREATE FUNCTION incql_internal.needs_trust(relation oid, author text) RETURNS boolean
LANGUAGE sql STABLE STRICT
RETURN incql_internal.is_hidden_from(relation, author) OR incql_internal.can_run_code(relation);

-- The layout as 0.1.0 recorded it in a run's binding. It begins with the highest OID that it covers.
CREATE FUNCTION incql_internal.layout_of_0_1_0(relations oid[], up_to oid) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT concat(max(id), ':', encode(sha256(convert_to(string_agg((
               id, pg_relation_filenode(id),
               (SELECT r.ev_action FROM pg_rewrite r WHERE r.ev_class = id AND r.ev_type = '1'),
               (SELECT (s.oid, s.srvoptions, t.ftoptions)::text
                FROM pg_foreign_table t JOIN pg_foreign_server s ON s.oid = t.ftserver WHERE t.ftrelid = id),
               ARRAY(SELECT (a.attname, a.atttypid)::text FROM pg_attribute a
                     WHERE a.attrelid = id AND id = top AND a.attnum > 0 ORDER BY a.attnum))::text,
               '' ORDER BY place, id), 'UTF8')), 'hex'))
    FROM unnest(relations) WITH ORDINALITY AS given (top, place), incql_internal.relations_beneath(top) AS id
    WHERE id <= up_to;
END;

-- Whether the relations are as such a run saw them, and whether they are but for added partitions.
CREATE FUNCTION incql_internal.layout_since_0_1_0(run bigint, names text[])
RETURNS TABLE (is_same boolean, has_only_grown boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT layout = incql_internal.layout_of_0_1_0(relations, 4294967295),
           layout = incql_internal.layout_of_0_1_0(relations, nullif(split_part(layout, ':', 1), '')::oid)
    FROM (SELECT binding ->> 'layout', ARRAY(SELECT to_regclass(unnest(names))::oid)
          FROM incql.runs WHERE id = run AND binding ? 'layout') AS recorded (layout, relations);
END;
