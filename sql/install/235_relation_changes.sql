-- What the catalogs say has happened to the local relations of a check. It reads none of their rows.

CREATE FUNCTION incql_internal.catalog_change(relation text, layout jsonb, mark jsonb) RETURNS text
LANGUAGE c STABLE STRICT COST 50 AS 'MODULE_PATHNAME', 'incql_catalog_change';

-- A check covers everything again once a relation has changed, so its latest read speaks for the rest.
CREATE FUNCTION incql_internal.relation_changes(assertion text)
RETURNS TABLE (relation text, change text, weight integer) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT DISTINCT p.relation, change,
           array_position('{truncated_or_rewritten,definition_changed,replaced,dropped}', change)
    FROM incql_internal.find_assertion(assertion) named,
         unnest(named.name || named.members) AS member,
         incql_internal.find_assertion(member) a,
         LATERAL (SELECT DISTINCT ON (p.relation) p.relation, p.layout, p.mark FROM incql.read_points p
                  WHERE p.run_id = (SELECT r.id FROM incql.runs r
                                    WHERE r.assertion_id = a.id AND r.origin = 'engine'
                                      AND (SELECT true FROM incql.read_points q WHERE q.run_id = r.id LIMIT 1)
                                    ORDER BY r.id DESC LIMIT 1)
                  ORDER BY p.relation, p.id DESC) p,
         incql_internal.catalog_change(p.relation, p.layout, p.mark) AS change
    WHERE change IS NOT NULL;
END;

-- The worst change, and every relation that has one. Both are NULL if there is none.
CREATE FUNCTION incql_internal.relation_change(assertion text, OUT change text, OUT relations text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (array_agg(c.change ORDER BY c.weight DESC))[1], string_agg(DISTINCT c.relation, ', ')
    FROM incql_internal.relation_changes(assertion) c;
END;

-- The same as a diagnostic, in an array that may be empty. The catalogs tell only of the present.
CREATE FUNCTION incql_internal.relation_change_diagnostics(assertion text, as_of timestamptz)
RETURNS jsonb LANGUAGE sql STABLE
RETURN coalesce((
    SELECT jsonb_build_array(jsonb_build_object(
               'code', 'relation_changed', 'change', c.change,
               'message', left(format('Changed since the check: %s.', c.relations), 1000),
               'hint', 'See incql.changed_since(), and run the check again.'))
    FROM incql_internal.relation_change(assertion) c
    WHERE as_of IS NULL AND c.change IS NOT NULL), '[]');

GRANT EXECUTE ON FUNCTION incql_internal.catalog_change, incql_internal.relation_changes,
    incql_internal.relation_change, incql_internal.relation_change_diagnostics TO incql_reader;
