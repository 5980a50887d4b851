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
