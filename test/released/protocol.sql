-- What another server calls here through postgres_fdw, and what it gets back. Every release must
-- print the same lines. A survey begins with its format and three strings that name its origin.
SET timezone = 'UTC';
CREATE FUNCTION pg_temp.without_origin(survey bytea) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    rest bytea := substr(survey, 2);
BEGIN
    FOR i IN 1..3 LOOP
        rest := substr(rest, 5 + ('x' || encode(substr(rest, 1, 4), 'hex'))::bit(32)::integer);
    END LOOP;
    RETURN format('format %s, %s bytes, %s', get_byte(survey, 0), length(rest), encode(sha256(rest), 'hex'));
END
$$;
CREATE TEMP TABLE sent AS
SELECT n AS id, date '2026-01-01' + n % 3 AS day, nullif('Row ' || n || ' ', 'Row 7 ') AS name, n / 8.0 AS amount
FROM generate_series(1, 40) n;

SELECT format('%s(%s) %s', proname, pg_get_function_arguments(oid), pg_get_function_result(oid))
FROM pg_proc
WHERE pronamespace = 'incql_internal'::regnamespace AND proname IN ('survey', 'pack', 'locator')
  AND provolatile = 'i' AND has_function_privilege('public', oid, 'EXECUTE')
ORDER BY proname;

-- The request is a constant, as it is in the SQL that postgres_fdw sends.
SELECT format($$SELECT 'survey %s: ' || pg_temp.without_origin(incql_internal.survey(%L, day, id, name, amount))
                FROM sent$$, request,
              request || '{"args": [{"partition": "day"}, {"key": true, "value": true},
                                    {"value": true, "trim_trailing_spaces": true}, {"value": true, "numeric_scale": 2}]}')
FROM unnest(ARRAY['{}', '{"sketch_cells": 1024, "integer_key": true}', '{"sketch_cells": 1024, "salt": "pepper"}',
                  '{"count_only": true, "buckets": 4}', '{"sample": 2147483648}', '{"only": ["/day=2026-01-02"]}',
                  (SELECT jsonb_build_object('skip_keys', ARRAY[encode(
                       incql_internal.pack('{"args": [{"value": true}]}', 5), 'hex')])::text)]::jsonb[]) AS request
\gexec

SELECT format('row %s: %s %s', id,
              incql_internal.pack('{"args": [{"value": true}, {"value": true, "case_insensitive": true}]}', day, name),
              incql_internal.locator('{"args": [{"key": true}]}', name))
FROM sent WHERE id IN (1, 7) ORDER BY id;
