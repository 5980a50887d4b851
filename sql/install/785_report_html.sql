-- The report as one page, with no script and nothing to fetch.

-- Marks differ by glyph, border and weight, so that the map survives a monochrome printer.
CREATE FUNCTION incql_internal.report_style() RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN $css$
body{font:14px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1120px;margin:24px auto;
padding:0 20px;print-color-adjust:exact;-webkit-print-color-adjust:exact}
h1{font-size:24px;margin:0 0 12px;overflow-wrap:anywhere}h1 small{font-size:14px;font-weight:400;color:#566070}
h2{font-size:16px;margin:22px 0 6px}p{margin:6px 0}.note{color:#566070}
.verdict{border-left:6px solid;padding:10px 16px}.verdict strong{display:block;font-size:20px}
.verdict.open{background:#e6f4ea;border-color:#1e7a3c}.verdict.qualified{background:#fff4d6;border-color:#a66a00}
.verdict.closed{background:#fde8e6;border-color:#a4160c}
dl{display:grid;grid-template-columns:auto 1fr;gap:2px 14px;margin:14px 0}dt{color:#566070}
dd{margin:0;overflow-wrap:anywhere}
table{border-collapse:collapse;width:100%;font-size:13px}th{color:#566070;font-weight:600}
th,td{text-align:left;vertical-align:top;padding:4px 14px 4px 0;border-bottom:1px solid #dde2e8}
td{overflow-wrap:break-word;max-width:560px}td.number,th.number{text-align:right;font-variant-numeric:tabular-nums}
td:first-child{overflow-wrap:anywhere;min-width:200px;max-width:400px}
.scroll,.map{overflow-x:auto}
pre{white-space:pre-wrap;overflow-wrap:anywhere;background:#f3f5f7;padding:8px;font-size:12px;margin:6px 0}
.legend{display:flex;flex-wrap:wrap;gap:4px 16px;margin:6px 0 10px}
.legend span{display:flex;gap:5px;align-items:center}
.legend,.map{--cell:20px}.map.dense{--cell:11px}
.map div{display:flex;align-items:center;break-inside:avoid}
.map span{flex:none;width:200px;margin-right:8px;font-size:11px;line-height:1.1;color:#566070;
overflow:hidden;text-overflow:ellipsis;white-space:nowrap}
.sign{display:flex;gap:24px;margin:56px 0 0;break-inside:avoid}
.sign span{flex:1;border-top:1px solid #1c2430;padding-top:3px;color:#566070}
.appendix{margin-top:40px;border-top:3px solid #dde2e8;break-before:page}h3{font-size:14px;margin:18px 0 4px}
i{flex:none;box-sizing:border-box;width:var(--cell);height:var(--cell);border:1px solid #fff;text-align:center;
font:700 calc(var(--cell)*.72)/calc(var(--cell) - 2px) system-ui,sans-serif;overflow:hidden}
i.verified,i.proven{background:#d9efdf;color:#2c7a45;font-weight:400}
i.attested,i.combined{background:#d8e6fb;color:#123f85;border-radius:50%}
i.sampled{background:#e8dcf7;color:#4a1f86;border-bottom-color:#4a1f86}
i.waived{background:#ffd666;color:#000;border-color:#000}
i.unknown,i.unfinished{background:#c9ced6;color:#000}i.missing{border:1px dashed #39424e}
i.failed{background:#a4160c;color:#fff}i.errored{background:#20262e;color:#fff;border-radius:50%}
@media(max-width:700px){.map span{width:110px}}
@media print{body{margin:0;max-width:none;zoom:.62}}
$css$;

-- Lines of cells in the order of the scopes. If there are several, each is headed by its first.
CREATE FUNCTION incql_internal.html_cells(
    basis incql_internal.report_content, noun text, per_cell bigint, per_line integer)
RETURNS text LANGUAGE sql STABLE AS $$
    WITH placed AS (
        SELECT u.*, m.rank, m.glyph,
               (sum(u.units) OVER (ORDER BY u.scope COLLATE "C" ROWS UNBOUNDED PRECEDING))::bigint AS through
        FROM incql_internal.report_units(basis) u JOIN incql_internal.map_marks m USING (mark)
        WHERE u.noun = html_cells.noun
    ), cells AS (
        SELECT DISTINCT ON (cell) *
        FROM placed, generate_series((through - units) / per_cell, (through - 1) / per_cell) AS cell
        ORDER BY cell, rank, through
    ), lines AS (
        SELECT cell / per_line AS line,
               incql_internal.markup_text(regexp_replace(min(scope COLLATE "C"), '^[^/]*/', '')) AS label,
               string_agg(format('<i class="%s" title="%s: %s">%s</i>', mark,
                                 incql_internal.markup_text(scope), state, glyph),
                          '' ORDER BY cell) AS marks
        FROM cells GROUP BY 1
    )
    SELECT string_agg(format(E'<div>%s%s</div>\n', CASE WHEN (SELECT count(*) FROM lines) > 1 THEN
                                 format('<span title="%1$s">%1$s</span>', label) END, marks), '' ORDER BY line)
    FROM lines;
$$;

-- A legend and a map for each kind of thing that was checked. One table alone needs neither.
CREATE FUNCTION incql_internal.html_maps(basis incql_internal.report_content) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT string_agg(concat(
               '<h2>', incql_internal.counted(total, noun), E'</h2>\n<div class="legend">', legend, E'</div>\n',
               CASE WHEN per_cell > 1 THEN format(
                   '<p class="note">A cell stands for %s %ss, and shows the one that most needs attention.</p>',
                   per_cell, noun) END,
               '<div class="map', CASE WHEN total > 1600 THEN ' dense' END, E'">\n',
               incql_internal.html_cells(basis, noun, per_cell, CASE WHEN total > 1600 THEN 80 ELSE 40 END),
               E'</div>\n'), '' ORDER BY place)
    FROM (SELECT t.place, t.noun, sum(t.units) AS total, ceil(sum(t.units) / 20000)::bigint AS per_cell,
                 string_agg(format('<span><i class="%s">%s</i>%s %s</span>', t.mark, m.glyph,
                                   incql_internal.readable_number(t.units), t.meaning), '' ORDER BY t.rank) AS legend
          FROM incql_internal.report_tallies(basis) t JOIN incql_internal.map_marks m USING (mark)
          GROUP BY 1, 2) nouns
    WHERE (noun, total) <> ('table', 1);
$$;

CREATE FUNCTION incql_internal.html_table(t incql_internal.report_table, heading text DEFAULT 'h2') RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT format(E'<%1$s>%2$s</%1$s>\n', heading, t.title) || CASE
        WHEN t.total = 0 THEN '<p class="note">' || t.if_empty || E'</p>\n'
        ELSE concat(
            '<div class="scroll"><table><tr>', header, E'</tr>\n',
            (SELECT string_agg('<tr>' || (
                        SELECT string_agg(format('<td%s>%s</td>', classes[n], incql_internal.markup_text(cell)),
                                          '' ORDER BY n)
                        FROM jsonb_array_elements_text(line) WITH ORDINALITY AS c (cell, n)) || E'</tr>\n',
                        '' ORDER BY n)
             FROM jsonb_array_elements(t.cells) WITH ORDINALITY AS l (line, n)),
            E'</table></div>\n', '<p class="note">' || incql_internal.rows_left_out(t) || E'</p>\n') END
    FROM (SELECT array_agg(class ORDER BY n), string_agg(format('<th%s>%s</th>', class, name), '' ORDER BY n)
          FROM unnest(t.headers) WITH ORDINALITY AS h (name, n),
               LATERAL (VALUES (CASE WHEN name ~* 'rows' THEN ' class="number"' END)) c (class)) h (classes, header);
END;

CREATE FUNCTION incql_internal.html_report(basis incql_internal.report_content) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($page$<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%1$s: %2$s</title>
<style>%3$s</style></head><body>
<h1>%1$s <small>verification report</small></h1>
<div class="verdict %4$s"><strong>%2$s</strong><p>%5$s</p><p class="note">%6$s</p></div>
<dl>%7$s</dl>
%8$s%9$s%10$s%11$s<div class="sign"><span>Name</span><span>Signature</span><span>Date</span></div>
<div class="appendix"><h2>Appendix</h2>
%12$s<h3>Ledger checkpoint</h3>
<pre>%13$s</pre>
<p class="note">%14$s</p></div>
</body></html>
$page$,
        incql_internal.markup_text((basis.assertion).name), v.headline, incql_internal.report_style(),
        v.kind, v.result, incql_internal.markup_text(v.terms),
        (SELECT string_agg(format('<dt>%s</dt><dd>%s</dd>', label, incql_internal.markup_text(value)), '')
         FROM incql_internal.report_facts(basis)),
        (SELECT incql_internal.html_table(content) FROM incql_internal.omissions_tables(basis) WHERE is_first),
        (SELECT incql_internal.html_table(t) FROM incql_internal.objections_table(basis) t),
        incql_internal.html_maps(basis),
        (SELECT string_agg(incql_internal.html_table(t), '') FROM incql_internal.report_tables(basis) t),
        (SELECT string_agg(incql_internal.html_table(t, 'h3'), '') FROM incql_internal.appendix_tables(basis) t),
        incql_internal.markup_text(c.checkpoint), incql_internal.markup_text(c.remark))
    FROM incql_internal.report_verdict(basis) v, incql_internal.report_checkpoint(basis) c;
$$;
