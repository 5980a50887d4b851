-- STABLE, so that all of a report is read under one snapshot.
CREATE FUNCTION incql_internal.write_report(
    assertion text, format text, accept incql.assurance[], max_age interval, profile text,
    ignore_severities text[])
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    basis CONSTANT incql_internal.report_content :=
        incql_internal.report_basis(assertion, accept, max_age, profile, ignore_severities);
BEGIN
    RETURN CASE format WHEN 'html' THEN incql_internal.html_report(basis)
                       WHEN 'markdown' THEN incql_internal.markdown_report(basis)
                       ELSE incql_internal.junit_report(basis) END;
END
$$;

-- VOLATILE, so that it sees evidence written earlier in the same statement. It writes nothing.
CREATE FUNCTION incql_internal.report(
    assertion text, format text, accept incql.assurance[], max_age interval, profile text,
    ignore_severities text[])
RETURNS text LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET jit = off SET intervalstyle = postgres AS $$
BEGIN
    PERFORM incql_internal.require_choice(lower(format), 'format', 'html', 'markdown', 'junit');
    RETURN incql_internal.write_report(assertion, lower(format), accept, max_age, profile, ignore_severities);
END
$$;

CREATE FUNCTION incql.report(
    assertion text, format text DEFAULT 'html', accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL, ignore_severities text[] DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.report IS
    'A sign-off report as html, markdown or junit. Its verdict is the gate''s, with the same arguments.';
GRANT EXECUTE ON FUNCTION incql.report TO incql_reader;

-- As 0.1.0 had it. Views that were made with that release go on calling this.
CREATE FUNCTION incql_internal.report_0_1(
    assertion text, format text DEFAULT 'html', accept incql.assurance[] DEFAULT '{verified,proven}',
    max_age interval DEFAULT NULL, profile text DEFAULT NULL)
RETURNS text LANGUAGE sql RETURN incql.report(assertion, format, accept, max_age, profile);
COMMENT ON FUNCTION incql_internal.report_0_1 IS 'incql.report(), for views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.report_0_1 TO incql_reader;
