-- Users' text, spelled so that it stays text in each format. NULL gives NULL.

-- For HTML and XML, in content and in attributes. XML has no way to spell the other controls.
CREATE FUNCTION incql_internal.markup_text(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(
    replace(replace(replace(replace(replace(replace(replace(value, '&', '&amp;'), '<', '&lt;'),
        '>', '&gt;'), '"', '&quot;'), E'\t', '&#9;'), E'\n', '&#10;'), E'\r', '&#13;'),
    '[\x01-\x1f\uFFFE\uFFFF]', '&#xFFFD;', 'g');

-- For a table's cell, or the middle of a line. It also keeps addresses from becoming links.
CREATE FUNCTION incql_internal.markdown_text(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(
    regexp_replace(value, '[][\\`*_<>|~&#$@]|:(?=//)|(?<=www)\.', '\\\&', 'gi'),
    '[\x01-\x1f]+', ' ', 'g');

CREATE FUNCTION incql_internal.reads_as_formula(value text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN value ~ '^[-=+@\t\r]';

-- NULL is an empty field, and the empty string is "".
CREATE FUNCTION incql_internal.csv_line(VARIADIC fields text[]) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT string_agg(coalesce('"' || CASE WHEN incql_internal.reads_as_formula(field) THEN '''' ELSE '' END
                               || replace(field, '"', '""') || '"', ''), ',' ORDER BY position) || E'\n'
    FROM unnest(fields) WITH ORDINALITY AS f (field, position);
END;

-- Every escape of a JSON string is also one of Cypher's.
CREATE FUNCTION incql_internal.cypher_string(value text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN to_json(value)::text;
