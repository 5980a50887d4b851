-- The report in Markdown with GitHub's tables. Counts by mark take the place of the map.

CREATE FUNCTION incql_internal.markdown_table(t incql_internal.report_table) RETURNS text
LANGUAGE sql STABLE
RETURN format(E'\n## %s\n\n', t.title) || CASE
    WHEN t.total = 0 THEN t.if_empty || E'\n'
    ELSE concat(
        '| ', array_to_string(t.headers, ' | '), E' |\n|', repeat('---|', cardinality(t.headers)), E'\n',
        (SELECT string_agg('|' || (
                    SELECT string_agg(format(' %s |', incql_internal.markdown_text(cell)), '' ORDER BY n)
                    FROM jsonb_array_elements_text(line) WITH ORDINALITY AS c (cell, n)) || E'\n',
                    '' ORDER BY n)
         FROM jsonb_array_elements(t.cells) WITH ORDINALITY AS l (line, n)),
        E'\n' || incql_internal.rows_left_out(t) || E'\n') END;

CREATE FUNCTION incql_internal.markdown_report(basis incql_internal.report_basis) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format(E'# %s: verification report\n\n**%s.** %s\n\n%s%s%s'
                  '\n## Ledger checkpoint\n\n```json\n%s\n```\n\n%s\n',
        incql_internal.markdown_text((basis.assertion).name), v.headline,
        incql_internal.markdown_text(v.terms),
        (SELECT string_agg(format(E'- %s: %s\n', label, incql_internal.markdown_text(value)), '')
         FROM incql_internal.report_facts(basis)),
        incql_internal.markdown_table(incql_internal.report_table(
            incql_internal.counted((basis.root).leaves, 'partition'), 'There are none.',
            '{State,Partitions,First}',
            ARRAY(SELECT jsonb_build_array(m.meaning, sum(l.leaves), min(l.scope COLLATE "C"))
                  FROM incql_internal.marked_leaves(basis.states) l
                  JOIN incql_internal.map_marks m USING (mark)
                  GROUP BY m.rank, m.meaning ORDER BY m.rank))),
        (SELECT string_agg(incql_internal.markdown_table(t), '') FROM incql_internal.report_tables(basis) t),
        c.checkpoint, c.remark)
    FROM incql_internal.report_verdict(basis) v, incql_internal.report_checkpoint(basis) c;
$$;
