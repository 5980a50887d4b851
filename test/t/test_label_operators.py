"""The labels' operators in pg_catalog and their implicit casts change no ordinary query."""

# How each expression over two columns or literals resolves, or the error that it gets.
RESOLUTIONS = r"""
CREATE EXTENSION citext;
CREATE DOMAIN short AS varchar(9);
CREATE TYPE mood AS ENUM ('1');
CREATE FUNCTION resolve(expression text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT pg_typeof(' || expression || ')' INTO expression;
    RETURN expression;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END
$$;
WITH strings (a) AS (
    SELECT 'NULL::' || unnest('{text,varchar,short,bpchar,name,citext,varchar[]}'::text[])
    UNION ALL VALUES ('NULL'), ('''1''')
), others (b) AS (
    SELECT 'NULL::' || oid::regtype FROM pg_type
    WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype = 'b' AND typcategory <> 'A'
    UNION ALL TABLE strings
    UNION ALL VALUES ('NULL::mood'), ('NULL::text[]')
)
SELECT expression, resolve(expression)
FROM strings, others,
     unnest(ARRAY['%s = %s', '%2$s <> %1$s', '%s IN (%s, NULL)', '%s = ANY (%s)', 'nullif(%s, %s)',
                  'coalesce(%s, %s)', '(SELECT %s UNION SELECT %s)']) template,
     format(template, a, b) expression
"""


def test_ordinary_expressions_resolve_as_before(new_database):
    before = dict(new_database(extension=False).run(RESOLUTIONS))
    after = dict(new_database().run(RESOLUTIONS))
    assert before["NULL::varchar = NULL::citext"] == "boolean"
    assert {expression: (result, after[expression]) for expression, result in before.items()
            if result != after[expression]} == {}
