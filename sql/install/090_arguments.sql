-- Checks of arguments that several functions share.

CREATE FUNCTION incql_internal.require_name(name text, argument_name text) RETURNS void
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_require_name';

-- A list of names as it is stored: never NULL, and with every name checked.
CREATE FUNCTION incql_internal.name_list(names text[], argument_name text) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require_name(name, 'an element of ' || argument_name)
    FROM unnest(names) AS name;
    RETURN ARRAY(SELECT unnest(names));
END
$$;

-- The same, where order and repeats mean nothing.
CREATE FUNCTION incql_internal.name_set(names text[], argument_name text) RETURNS text[]
LANGUAGE sql STABLE
RETURN ARRAY(SELECT DISTINCT name COLLATE "C"
             FROM unnest(incql_internal.name_list(names, argument_name)) AS name ORDER BY 1);

-- The parts of a dotted SQL name, or NULL for other text. The pattern is slow on megabytes.
CREATE FUNCTION incql_internal.identifiers(name text) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE WHEN octet_length(name) > 10000 THEN NULL
            WHEN name || '.' ~ '^(?:(?:(?![0-9$])(?:[A-Za-z0-9_$]|[^[:ascii:]])+|"(?:[^"]|"")+")\.)+$' THEN parse_ident(name) END;

-- A name in a record goes through no search path, and need not exist. So one that lacks only its
-- schema would be taken for something else, in silence.
CREATE FUNCTION incql_internal.warn_if_unqualified(names text[]) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    slip record;
BEGIN
    FOR slip IN
        SELECT name, string_agg(format('%I.%s', n.nspname, name), ' or ' ORDER BY n.nspname) AS meant
        FROM unnest(names) AS name, incql_internal.identifiers(name) AS parts,
             pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relname = parts[1]::name AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
          AND n.nspname !~ '^(pg_|(information_schema|incql|incql_internal)$)'
          AND (cardinality(parts) = 1 OR cardinality(parts) = 2
               AND EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attname = parts[2]::name)
               AND NOT EXISTS (SELECT FROM pg_class r JOIN pg_namespace s ON s.oid = r.relnamespace
                               WHERE s.nspname = parts[1]::name AND r.relname = parts[2]::name))
        GROUP BY name ORDER BY name
    LOOP
        RAISE WARNING '"%" is recorded as it stands, and names nothing in this database', slip.name USING
            DETAIL = 'A declaration names a local relation or column with its schema.',
            HINT = format('Perhaps you meant %s.', slip.meant);
    END LOOP;
END
$$;

CREATE FUNCTION incql_internal.require_choice(value text, argument_name text, VARIADIC choices text[])
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL OR value <> ALL (choices) THEN
        RAISE EXCEPTION 'invalid %: %', argument_name, quote_nullable(value) USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It is one of a fixed set of words.',
            HINT = format('Use one of: %s.', array_to_string(choices, ', '));
    END IF;
END
$$;

CREATE FUNCTION incql_internal.require_record(records regclass, id bigint) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    present boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE id = $1)', records) INTO present USING id;
    IF NOT present THEN
        RAISE EXCEPTION 'record % does not exist in %', id, records USING
            ERRCODE = 'undefined_object',
            DETAIL = 'A record can only refer to one that is already stored.',
            HINT = format('Look the id up in %s.', records);
    END IF;
END
$$;
