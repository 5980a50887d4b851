-- The public objects as one JSON array, for scripts/surface.py.
LOAD 'pg_incql_evidence';
SET search_path = pg_catalog;

WITH columns AS (
    -- An internal domain is its base type to a user.
    SELECT attrelid,
           array_agg(attname || ' ' || format_type(coalesce(t.typbasetype, atttypid), NULL) ORDER BY attnum) AS parts
    FROM pg_attribute
    LEFT JOIN pg_type t ON t.oid = atttypid AND typtype = 'd' AND typnamespace = 'incql_internal'::regnamespace
    WHERE attnum > 0 AND NOT attisdropped GROUP BY attrelid
), arguments AS (
    SELECT p.oid, a.place, coalesce(a.mode, 'i') IN ('i', 'v') AS is_input,
           concat_ws(' ', CASE a.mode WHEN 'v' THEN 'VARIADIC' END, nullif(a.name, ''), format_type(a.type, NULL),
                     '= ' || regexp_replace(pg_get_function_arg_default(p.oid, a.place::integer),
                                            '::[\w. ]+(\[\])?$', '')) AS spelled
    FROM pg_proc p,
         unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargmodes, p.proargnames)
             WITH ORDINALITY a (type, mode, name, place)
    WHERE p.pronamespace = 'incql'::regnamespace
), objects AS (
    SELECT CASE prokind WHEN 'a' THEN 'aggregate' WHEN 'p' THEN 'procedure' ELSE 'function' END AS kind,
           'incql.' || proname AS name, obj_description(p.oid, 'pg_proc') AS comment,
           coalesce(proacl, acldefault('f', proowner)) AS acl, proowner AS owner,
           ARRAY(SELECT spelled FROM arguments a WHERE a.oid = p.oid AND is_input ORDER BY place) AS parts,
           pronargs - pronargdefaults AS required,
           CASE WHEN prokind <> 'p' THEN CASE WHEN proretset THEN 'SETOF ' ELSE '' END
                                         || format_type(prorettype, NULL) END AS result,
           ARRAY(SELECT spelled FROM arguments a WHERE a.oid = p.oid AND NOT is_input ORDER BY place)
               AS result_columns
    FROM pg_proc p WHERE pronamespace = 'incql'::regnamespace
    UNION ALL
    SELECT CASE relkind WHEN 'r' THEN 'table' WHEN 'v' THEN 'view' ELSE 'type' END, 'incql.' || relname,
           coalesce(obj_description(c.oid, 'pg_class'), obj_description(reltype, 'pg_type')),
           relacl, relowner, parts, NULL, NULL, '{}'
    FROM pg_class c JOIN columns ON attrelid = c.oid
    WHERE relnamespace = 'incql'::regnamespace AND relkind IN ('r', 'v', 'c')
    UNION ALL
    SELECT 'type', 'incql.' || typname, obj_description(oid, 'pg_type'), NULL, NULL, '{}', NULL, NULL, '{}'
    FROM pg_type WHERE typnamespace = 'incql'::regnamespace AND typcategory <> 'A' AND typrelid = 0
    UNION ALL
    SELECT 'setting', name, short_desc, NULL, NULL,
           ARRAY[concat_ws(' ', vartype, '=', quote_literal(boot_val || coalesce(unit, '')))], NULL, NULL, '{}'
    FROM pg_settings WHERE name LIKE 'incql.%'
    UNION ALL
    SELECT 'operator', oid::regoperator::text, NULL, NULL, NULL, '{}', NULL, NULL, '{}'
    FROM pg_operator
    WHERE oprnamespace <> 'incql_internal'::regnamespace
      AND oprleft IN (SELECT oid FROM pg_type WHERE typnamespace = 'incql'::regnamespace)
    UNION ALL
    SELECT 'cast', concat_ws(' ', castsource::regtype, 'to', casttarget::regtype,
                             CASE castcontext WHEN 'i' THEN 'implicitly' WHEN 'a' THEN 'in assignment' END),
           NULL, NULL, NULL, '{}', NULL, NULL, '{}'
    FROM pg_cast
    WHERE EXISTS (SELECT FROM pg_type WHERE oid IN (castsource, casttarget) AND typnamespace = 'incql'::regnamespace)
)
SELECT json_agg(json_build_object(
           'kind', kind, 'name', name, 'comment', comment, 'parts', parts, 'required', required,
           'result', result, 'result_columns', result_columns,
           'roles', ARRAY(SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
                          FROM aclexplode(acl) WHERE grantee <> owner ORDER BY 1))
       ORDER BY name COLLATE "C")
FROM objects;
