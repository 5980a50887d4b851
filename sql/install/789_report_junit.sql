-- The report as JUnit XML. It has a failure or an error exactly when the gate is closed.

-- A case is a leaf, or a parent that is waived or that the gate objects to.
CREATE FUNCTION incql_internal.junit_cases(basis incql_internal.report_content)
RETURNS TABLE (assertion text, scope text, result text, element text) LANGUAGE sql STABLE AS $$
    SELECT incql_internal.root_scope(s.scope), s.scope, r.result, format(
               E'<testcase classname="%s" name="%s" time="0">%s<system-out>%s</system-out></testcase>\n',
               incql_internal.markup_text(incql_internal.root_scope(s.scope)), incql_internal.markup_text(s.scope),
               '<' || r.result || ' message="' || incql_internal.markup_text(
                   concat_ws('; ', objected.reasons, CASE WHEN r.result <> 'skipped' THEN own.findings END, own.waiver,
                             CASE WHEN r.result = 'skipped' AND s.mark = 'failed'
                                  THEN 'failed, with a severity that is ignored' END)) || '"/>',
               incql_internal.markup_text(concat_ws('; ', s.state, own.findings)))
    FROM unnest(basis.scopes) s
    LEFT JOIN (SELECT o.scope, string_agg(o.reason, '; ') AS reasons FROM unnest(basis.objections) o
               GROUP BY o.scope) objected ON objected.scope = s.scope
    CROSS JOIN LATERAL (SELECT CASE
        WHEN objected.reasons IS NULL THEN CASE WHEN s.mark = 'waived' OR s.mark = 'failed' AND basis.ignore_severities <> '{}'
                                              THEN 'skipped' END
        WHEN s.state ~ '\merrored\M' THEN 'error' ELSE 'failure' END) r (result)
    CROSS JOIN LATERAL (
        SELECT max(format('waived by %s: %s (%s)',
                          incql_internal.readable_waiver(o.recorded_by, o.details ->> 'login', o.waiver_source),
                          o.reason, o.evidence[1])) FILTER (WHERE o.assurance = 'waived') AS waiver,
               string_agg(nullif(incql_internal.findings(o), ''), '; ' ORDER BY o.id) AS findings
        FROM incql_internal.observations_among(s.observation_ids) o WHERE r.result IS NOT NULL) own
    WHERE s.state IS NOT NULL AND (s.leaves > 0 OR r.result IS NOT NULL);
$$;

-- Omissions are no cases, since they neither pass nor fail. A set's own get a suite without any.
CREATE FUNCTION incql_internal.junit_report(basis incql_internal.report_content) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH cases AS (
        SELECT assertion COLLATE "C", count(*) AS tests, count(*) FILTER (WHERE result = 'failure') AS failures,
               count(*) FILTER (WHERE result = 'error') AS errors,
               count(*) FILTER (WHERE result = 'skipped') AS skipped,
               string_agg(element, '' ORDER BY scope COLLATE "C") AS elements
        FROM incql_internal.junit_cases(basis) GROUP BY 1
    ), omissions AS (
        SELECT n.assertion, string_agg(incql_internal.markup_text(format(
                   'Not checked, at %s: %s (%s)', incql_internal.first_and_others(n.place, n.places),
                   n.message, n.code)), E'\n' ORDER BY n.code, n.place, n.message) AS lines
        FROM unnest(basis.notes) n WHERE incql_internal.note_class(n) = 'omission' GROUP BY 1
    )
    SELECT format(
        E'<?xml version="1.0" encoding="UTF-8"?>\n'
        '<testsuites name="%s" tests="%s" failures="%s" errors="%s">\n%s</testsuites>\n',
        incql_internal.markup_text((basis.assertion).name), sum(tests), sum(failures), sum(errors),
        string_agg(format(
            E'<testsuite name="%s" tests="%s" failures="%s" errors="%s" skipped="%s" time="0" '
            'timestamp="%s">\n<properties><property name="accept" value="%s"/>'
            '<property name="store" value="%s"/></properties>\n%s%s</testsuite>\n',
            incql_internal.markup_text(assertion), coalesce(tests, 0), coalesce(failures, 0), coalesce(errors, 0),
            coalesce(skipped, 0), left(incql_internal.utc_text(basis.made_at), 19),
            array_to_string(basis.accept, ','), incql.store_id(), elements,
            '<system-out>' || lines || E'</system-out>\n'), '' ORDER BY assertion))
    FROM cases FULL JOIN omissions USING (assertion);
$$;
