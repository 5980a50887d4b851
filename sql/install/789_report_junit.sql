-- The report as JUnit XML. It has a failure or an error exactly when the gate is closed.

-- A case is a leaf, or a parent that is waived or that the gate objects to.
CREATE FUNCTION incql_internal.junit_cases(basis incql_internal.report_basis)
RETURNS TABLE (assertion text, scope text, result text, element text) LANGUAGE sql STABLE AS $$
    SELECT s.assertion, s.scope, r.result, format(
               E'<testcase classname="%s" name="%s" time="0">%s<system-out>%s</system-out></testcase>\n',
               incql_internal.markup_text(s.assertion), incql_internal.markup_text(s.scope),
               '<' || r.result || ' message="' || incql_internal.markup_text(
                   concat_ws('; ', objected.reasons, own.waiver)) || '"/>',
               incql_internal.markup_text(concat_ws(
                   '; ', concat_ws(', ', s.lifecycle, s.outcome, s.assurance_summary), own.findings)))
    FROM unnest(basis.states) s
    LEFT JOIN (SELECT o.scope, string_agg(o.reason, '; ') AS reasons FROM unnest(basis.objections) o
               GROUP BY o.scope) objected ON objected.scope = s.scope
    CROSS JOIN LATERAL (SELECT CASE
        WHEN objected.reasons IS NULL THEN CASE WHEN s.own_assurance = 'waived' THEN 'skipped' END
        WHEN s.outcome = 'errored' THEN 'error' ELSE 'failure' END) r (result)
    CROSS JOIN LATERAL (
        SELECT max(format('waived by %s: %s (%s)', o.waiver_source, o.reason, o.evidence[1]))
                   FILTER (WHERE o.assurance = 'waived') AS waiver,
               string_agg(nullif(incql_internal.findings(o), ''), '; ' ORDER BY o.id) AS findings
        FROM incql.observations o WHERE r.result IS NOT NULL AND o.id = ANY (s.observation_ids)) own
    WHERE s.is_leaf OR r.result IS NOT NULL;
$$;

CREATE FUNCTION incql_internal.junit_report(basis incql_internal.report_basis) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH suites AS (
        SELECT assertion, count(*) AS tests, count(*) FILTER (WHERE result = 'failure') AS failures,
               count(*) FILTER (WHERE result = 'error') AS errors,
               count(*) FILTER (WHERE result = 'skipped') AS skipped,
               string_agg(element, '' ORDER BY scope COLLATE "C") AS cases
        FROM incql_internal.junit_cases(basis) GROUP BY assertion
    )
    SELECT format(
        E'<?xml version="1.0" encoding="UTF-8"?>\n'
        '<testsuites name="%s" tests="%s" failures="%s" errors="%s">\n%s</testsuites>\n',
        incql_internal.markup_text((basis.assertion).name), sum(tests), sum(failures), sum(errors),
        string_agg(format(
            E'<testsuite name="%s" tests="%s" failures="%s" errors="%s" skipped="%s" time="0" '
            'timestamp="%s">\n<properties><property name="accept" value="%s"/>'
            '<property name="store" value="%s"/></properties>\n%s</testsuite>\n',
            incql_internal.markup_text(assertion), tests, failures, errors, skipped,
            left(incql_internal.utc_text(basis.made_at), 19), array_to_string(basis.accept, ','),
            incql.store_id(), cases), '' ORDER BY assertion COLLATE "C"))
    FROM suites;
$$;
