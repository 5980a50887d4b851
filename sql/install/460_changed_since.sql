-- Each read that the standing evidence rests on, the earliest of each relation first. Evidence that
-- has no read point gives a row without a mark for each of its subjects. "doubt" is why the relation
-- cannot be called unchanged, whatever its mark says.
CREATE FUNCTION incql_internal.standing_reads(name text)
RETURNS TABLE (relation text, side text, checked_at timestamptz, layout jsonb, mark jsonb, doubt text,
               assertion text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH evidence AS (
        SELECT a.name, a.subjects || a.inputs AS subjects, a.kind, o.run_id, o.checked_at, o.rows
        FROM incql_internal.current_assertion(standing_reads.name) named,
             unnest(coalesce(nullif(named.members, '{}'), ARRAY[named.name])) AS member,
             incql_internal.find_assertion(member) a,
             LATERAL (SELECT o.run_id, min(least(o.event_time, o.recorded_at)) AS checked_at,
                             jsonb_build_object('source', sum(o.source_rows), 'target', sum(o.target_rows)) AS rows
                      FROM incql.project(a.name) s, unnest(s.observation_ids) AS shown,
                           LATERAL (SELECT o.*,
                                           CASE o.origin WHEN 'engine' THEN (o.details -> 'source_rows')::numeric END
                                               AS source_rows,
                                           CASE o.origin WHEN 'engine' THEN (o.details -> 'target_rows')::numeric END
                                               AS target_rows
                                    FROM incql.observations o WHERE o.id = shown AND o.scope = s.scope OFFSET 0) o
                      -- That a scope has no other children is evidence too, and may outlast the verdicts of its run.
                      WHERE o.expected_children IS NOT NULL
                         OR o.check_name <> 'population' AND o.assurance <> 'waived' AND o.lifecycle = 'complete'
                      GROUP BY o.run_id) o
        -- Checks of sequences and definitions are of no relation's rows.
        WHERE coalesce(incql_internal.check_kind(a) IN ('comparison', 'constraint', 'contract', 'proof'), true)
    ), reads AS (
        SELECT p.relation, p.side, e.checked_at, p.layout, p.mark,
               CASE WHEN p.mark IS NULL THEN 'Its rows are read in a way that leaves no trace of changes.'
                    -- A mark that was taken before the batches does not show a row that came and went.
                    WHEN p.snapshot IS NULL AND (p.mark -> 'listed_rows' = e.rows -> p.side) IS NOT TRUE
                    THEN 'The check went in batches, which may not have seen the rows that it has now.'
               END, e.name
        FROM evidence e,
             LATERAL (SELECT DISTINCT ON (p.relation, p.side) * FROM incql.read_points p
                      WHERE p.run_id = e.run_id ORDER BY p.relation, p.side, p.id DESC) p
        UNION ALL
        SELECT DISTINCT subject, CASE WHEN e.kind <> 'comparison' THEN 'subject'
                                      WHEN subject = e.subjects[1] THEN 'source' ELSE 'target' END,
               e.checked_at, NULL::jsonb, NULL::jsonb,
               'The evidence does not say what it looked like: a job or an earlier release made it, or no row was read.',
               e.name
        FROM evidence e LEFT JOIN LATERAL unnest(e.subjects) AS subject ON true
        WHERE NOT EXISTS (SELECT FROM incql.read_points p WHERE p.run_id = e.run_id)
    )
    SELECT * FROM reads ORDER BY name, side COLLATE "C", relation, checked_at
$$;

CREATE FUNCTION incql.changed_since(
    assertion text, OUT relation text, OUT side text, OUT status text, OUT checked_at timestamptz,
    OUT member text, OUT detail text)
RETURNS SETOF record LANGUAGE c ROWS 2 AS 'MODULE_PATHNAME', 'incql_changed_since';
COMMENT ON FUNCTION incql.changed_since IS
    'A row per relation that the standing evidence read, with what has happened to it since.';
GRANT EXECUTE ON FUNCTION incql.changed_since TO incql_reader;

-- The same as the gate's reasons. The reason is NULL for a relation that is unchanged.
CREATE FUNCTION incql_internal.changed_relations(assertion text) RETURNS TABLE (scope text, reason text)
LANGUAGE sql
BEGIN ATOMIC
    SELECT c.member, CASE WHEN c.status <> 'unchanged' THEN
               format('the status of %s is %s', coalesce(c.relation, 'its subject'), c.status)
               || coalesce(' (' || rtrim(c.detail, '.') || ')', '') END
    FROM incql.changed_since(assertion) c;
END;
GRANT EXECUTE ON FUNCTION incql_internal.changed_relations TO incql_reader;
