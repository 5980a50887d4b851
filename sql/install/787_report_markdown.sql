-- The report in Markdown with GitHub's tables. It has no map; the verdict has the same counts.

CREATE FUNCTION incql_internal.markdown_table(t incql_internal.report_table, heading text DEFAULT '##')
RETURNS text LANGUAGE sql STABLE
RETURN format(E'\n%s %s\n\n', heading, t.title) || CASE
    WHEN t.total = 0 THEN t.if_empty || E'\n'
    ELSE concat(
        '| ', array_to_string(t.headers, ' | '), E' |\n|', repeat('---|', cardinality(t.headers)), E'\n',
        (SELECT string_agg('|' || (
                    SELECT string_agg(format(' %s |', incql_internal.markdown_text(cell)), '' ORDER BY n)
                    FROM jsonb_array_elements_text(line) WITH ORDINALITY AS c (cell, n)) || E'\n',
                    '' ORDER BY n)
         FROM jsonb_array_elements(t.cells) WITH ORDINALITY AS l (line, n)),
        E'\n' || incql_internal.rows_left_out(t) || E'\n') END;

CREATE FUNCTION incql_internal.markdown_report(basis incql_internal.report_content) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(E'# %s: verification report\n\n**%s.** %s\n\n%s\n\n%s%s%s%s\n## Appendix\n%s'
                  '\n### Ledger checkpoint\n\n```json\n%s\n```\n\n%s\n',
        incql_internal.markdown_text((basis.assertion).name), v.headline, v.result,
        incql_internal.markdown_text(v.terms),
        (SELECT string_agg(format(E'- %s: %s\n', label, incql_internal.markdown_text(value)), '')
         FROM incql_internal.report_facts(basis)),
        (SELECT incql_internal.markdown_table(content) FROM incql_internal.omissions_tables(basis) WHERE is_first),
        (SELECT incql_internal.markdown_table(t) FROM incql_internal.objections_table(basis) t),
        (SELECT string_agg(incql_internal.markdown_table(t), '') FROM incql_internal.report_tables(basis) t),
        (SELECT string_agg(incql_internal.markdown_table(t, '###'), '') FROM incql_internal.appendix_tables(basis) t),
        c.checkpoint, incql_internal.markdown_text(c.remark))
    FROM incql_internal.report_verdict(basis) v, incql_internal.report_checkpoint(basis) c;
$$;
