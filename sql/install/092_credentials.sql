-- Taking passwords out of what a job says of outside systems. src/common/credentials.c has the forms.

CREATE FUNCTION incql_internal.without_credentials(given text) RETURNS text
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_without_credentials';

CREATE FUNCTION incql_internal.names_without_credentials(names text[]) RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
RETURN ARRAY(SELECT incql_internal.without_credentials(unnest(names)));

-- A member that is named as a secret becomes an empty string, whatever it held.
CREATE FUNCTION incql_internal.json_without_credentials(given jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CASE jsonb_typeof(given)
    WHEN 'string' THEN
        RETURN to_jsonb(incql_internal.without_credentials(given #>> '{}'));
    WHEN 'array' THEN
        RETURN to_jsonb(ARRAY(SELECT incql_internal.json_without_credentials(jsonb_array_elements(given))));
    WHEN 'object' THEN
        RETURN (SELECT coalesce(jsonb_object_agg(
                    incql_internal.without_credentials(key),
                    CASE WHEN incql_internal.without_credentials(key || '=x') LIKE '%=' THEN '""'
                         ELSE incql_internal.json_without_credentials(value) END), '{}')
                FROM jsonb_each(given));
    ELSE
        RETURN given;
    END CASE;
END
$$;
