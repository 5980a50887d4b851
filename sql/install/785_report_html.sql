-- The report as one page, with no script and nothing to fetch.

-- Marks differ by glyph, border and weight, so that the map survives a monochrome printer.
CREATE FUNCTION incql_internal.report_style() RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN $css$
body{font:14px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1120px;margin:24px auto;
padding:0 20px;print-color-adjust:exact;-webkit-print-color-adjust:exact}
h1{font-size:24px;margin:0 0 12px;overflow-wrap:anywhere}h1 small{font-size:14px;font-weight:400;color:#566070}
h2{font-size:16px;margin:22px 0 6px}p{margin:6px 0}.note{color:#566070}
.verdict{border-left:6px solid;padding:10px 16px}.verdict strong{display:block;font-size:20px}
.verdict.open{background:#e6f4ea;border-color:#1e7a3c}.verdict.waived{background:#fff4d6;border-color:#a66a00}
.verdict.closed{background:#fde8e6;border-color:#a4160c}
dl{display:grid;grid-template-columns:auto 1fr auto 1fr;gap:2px 14px;margin:14px 0}dt{color:#566070}
dd{margin:0;overflow-wrap:anywhere}
table{border-collapse:collapse;width:100%;font-size:13px}th{color:#566070;font-weight:600}
th,td{text-align:left;vertical-align:top;padding:4px 14px 4px 0;border-bottom:1px solid #dde2e8}
td{overflow-wrap:break-word;max-width:420px}.scroll,.map{overflow-x:auto}
pre{white-space:pre-wrap;overflow-wrap:anywhere;background:#f3f5f7;padding:8px;font-size:12px;margin:6px 0}
.legend{display:flex;flex-wrap:wrap;gap:4px 16px;margin:6px 0 10px}
.legend span{display:flex;gap:5px;align-items:center}.legend .none{color:#6b7482}
.legend,.map{--cell:20px}.map.dense{--cell:11px}
.map div{display:flex;align-items:center;break-inside:avoid}
.map span{flex:none;width:200px;margin-right:8px;font-size:11px;line-height:1.1;color:#566070;
overflow:hidden;text-overflow:ellipsis;white-space:nowrap}
.map h3{font-size:13px;margin:8px 0 2px;overflow-wrap:anywhere}
i{flex:none;box-sizing:border-box;width:var(--cell);height:var(--cell);border:1px solid #fff;text-align:center;
font:700 calc(var(--cell)*.72)/calc(var(--cell) - 2px) system-ui,sans-serif;overflow:hidden}
i.verified,i.proven{background:#d9efdf;color:#2c7a45;font-weight:400}
i.attested,i.combined{background:#d8e6fb;color:#123f85;border-radius:50%}
i.sampled{background:#e8dcf7;color:#4a1f86;border-bottom-color:#4a1f86}
i.waived{background:#ffd666;color:#000;border-color:#000}
i.unknown,i.unfinished{background:#c9ced6;color:#000}i.missing{border:1px dashed #39424e}
i.failed{background:#a4160c;color:#fff}i.errored{background:#20262e;color:#fff;border-radius:50%}
@media(max-width:700px){dl{grid-template-columns:auto 1fr}.map span{width:110px}}
@media print{body{margin:0;max-width:none;zoom:.62}}
$css$;

CREATE FUNCTION incql_internal.html_legend(states incql.projection[]) RETURNS text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT '<div class="legend">' || string_agg(
               format('<span%s><i class="%s">%s</i>%s %s</span>',
                      CASE WHEN leaves IS NULL THEN ' class="none"' END, mark, glyph, meaning,
                      coalesce(leaves, 0)), '' ORDER BY rank DESC) || E'</div>\n'
    FROM incql_internal.map_marks
    LEFT JOIN (SELECT mark, sum(leaves) AS leaves FROM incql_internal.marked_leaves(states)
               GROUP BY mark) counts USING (mark)
    WHERE leaves IS NOT NULL OR mark NOT IN ('errored', 'unfinished', 'combined', 'proven');
END;

-- Lines of cells in the order of the scopes, each headed by its first. A set has a block per member.
CREATE FUNCTION incql_internal.html_map(basis incql_internal.report_basis) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most_cells CONSTANT numeric := 20000;
    per_cell CONSTANT bigint := greatest(ceil((basis.root).leaves / most_cells), 1);
    is_dense CONSTANT boolean := (basis.root).leaves > 1600;
    per_line CONSTANT integer := CASE WHEN is_dense THEN 80 ELSE 40 END;
    blocks text;
BEGIN
    WITH placed AS (
        SELECT l.*, m.rank, m.glyph, incql_internal.root_scope(l.scope) COLLATE "C" AS member,
               (sum(l.leaves) OVER (PARTITION BY incql_internal.root_scope(l.scope)
                                    ORDER BY l.scope COLLATE "C" ROWS UNBOUNDED PRECEDING))::bigint AS through
        FROM incql_internal.marked_leaves(basis.states) l JOIN incql_internal.map_marks m USING (mark)
    ), cells AS (
        SELECT DISTINCT ON (member, cell) *
        FROM placed, generate_series((through - leaves) / per_cell, (through - 1) / per_cell) AS cell
        ORDER BY member, cell, rank, through
    ), lines AS (
        SELECT member, cell / per_line AS line,
               incql_internal.markup_text(regexp_replace(min(scope COLLATE "C"), '^[^/]*/', '')) AS label,
               string_agg(format('<i class="%s" title="%s: %s">%s</i>', mark,
                                 incql_internal.markup_text(scope), description, glyph),
                          '' ORDER BY cell) AS marks
        FROM cells GROUP BY 1, 2
    )
    SELECT string_agg(
               CASE WHEN line = 0 AND (basis.assertion).kind = 'set'
                    THEN format('<h3>%s</h3>', incql_internal.markup_text(member)) ELSE '' END
               || format(E'<div><span title="%1$s">%1$s</span>%2$s</div>\n', label, marks),
               '' ORDER BY member, line)
    INTO blocks FROM lines;

    RETURN concat(
        '<h2>', incql_internal.counted((basis.root).leaves, 'partition'), E'</h2>\n',
        incql_internal.html_legend(basis.states),
        CASE WHEN per_cell > 1 THEN format(
            '<p class="note">A cell stands for %s partitions, and shows the one that most needs '
            'attention.</p>', per_cell) END,
        '<div class="map', CASE WHEN is_dense THEN ' dense' END, E'">\n', blocks, E'</div>\n');
END
$$;

CREATE FUNCTION incql_internal.html_table(t incql_internal.report_table) RETURNS text LANGUAGE sql STABLE
RETURN format(E'<h2>%s</h2>\n', t.title) || CASE
    WHEN t.total = 0 THEN format(E'<p class="note">%s</p>\n', t.if_empty)
    ELSE concat(
        '<div class="scroll"><table><tr><th>', array_to_string(t.headers, '</th><th>'), E'</th></tr>\n',
        (SELECT string_agg('<tr>' || (
                    SELECT string_agg(format('<td>%s</td>', incql_internal.markup_text(cell)), '' ORDER BY n)
                    FROM jsonb_array_elements_text(line) WITH ORDINALITY AS c (cell, n)) || E'</tr>\n',
                    '' ORDER BY n)
         FROM jsonb_array_elements(t.cells) WITH ORDINALITY AS l (line, n)),
        E'</table></div>\n', '<p class="note">' || incql_internal.rows_left_out(t) || E'</p>\n') END;

CREATE FUNCTION incql_internal.html_report(basis incql_internal.report_basis) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($page$<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%1$s: %2$s</title>
<style>%3$s</style></head><body>
<h1>%1$s <small>verification report</small></h1>
<div class="verdict %4$s"><strong>%2$s</strong>%5$s</div>
<dl>%6$s</dl>
%7$s%8$s<h2>Ledger checkpoint</h2>
<pre>%9$s</pre>
<p class="note">%10$s</p>
</body></html>
$page$,
        incql_internal.markup_text((basis.assertion).name), v.headline, incql_internal.report_style(),
        v.kind, incql_internal.markup_text(v.terms),
        (SELECT string_agg(format('<dt>%s</dt><dd>%s</dd>', label, incql_internal.markup_text(value)), '')
         FROM incql_internal.report_facts(basis)),
        incql_internal.html_map(basis),
        (SELECT string_agg(incql_internal.html_table(t), '') FROM incql_internal.report_tables(basis) t),
        incql_internal.markup_text(c.checkpoint), c.remark)
    FROM incql_internal.report_verdict(basis) v, incql_internal.report_checkpoint(basis) c;
$$;
