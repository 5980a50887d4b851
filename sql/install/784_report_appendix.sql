-- A report's appendix: how the evidence was made, for whoever audits it.

CREATE FUNCTION incql_internal.report_runs(basis incql_internal.report_content) RETURNS SETOF bigint
LANGUAGE sql STABLE AS $$ SELECT unnest(p.runs) FROM unnest(basis.parts) p $$;

CREATE FUNCTION incql_internal.method_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Notes on the method', NULL, '{Note,Where,Code}',
    ARRAY(SELECT jsonb_build_array(message, scopes, code)
          FROM incql_internal.report_notes(basis, 'method') ORDER BY place));
$$;

CREATE FUNCTION incql_internal.snapshots_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Snapshots', 'The evidence names no snapshot.', '{Name,Side,Basis,Authority,Captured,Scopes}',
    ARRAY(SELECT jsonb_build_array(used.name, used.sides, s.capture_basis, s.authority,
                                   incql_internal.readable_time(s.captured_at), used.scopes)
          FROM (SELECT r.name, r.kind, string_agg(DISTINCT r.side, ', ') AS sides,
                       count(DISTINCT o.scope) AS scopes
                FROM unnest(basis.scopes) shown, incql_internal.observations_among(shown.observation_ids) o,
                     LATERAL (VALUES ('source', 'snapshot', o.source_snapshot),
                                     ('target', 'snapshot', o.target_snapshot),
                                     ('source', 'commitment', nullif(o.source_commitment, o.source_snapshot)),
                                     ('target', 'commitment', nullif(o.target_commitment, o.target_snapshot))
                             ) r (side, kind, name)
                WHERE r.name IS NOT NULL AND o.check_name <> 'population' GROUP BY 1, 2) used
          LEFT JOIN LATERAL (SELECT * FROM incql.snapshots s WHERE (s.name, s.kind) = (used.name, used.kind)
                             ORDER BY s.id + 0 LIMIT 1) s ON true
          ORDER BY s.id));
$$;

-- The plans of each assertion's latest run, and of every run that gave evidence.
CREATE FUNCTION incql_internal.plans_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Plans', 'No run has recorded a plan.', '{Run,Strategy,Step,Detail}',
    ARRAY(SELECT jsonb_build_array(
                     p.run_id, concat(coalesce(p.strategy, 'none'), ' (' || nullif(p.status, 'ready') || ')'),
                     coalesce(step ->> 'planned_step', 'left out: ' || (step ->> 'code')),
                     coalesce(step ->> 'detail', step ->> 'message'))
          FROM (SELECT incql_internal.report_runs(basis)
                UNION
                SELECT r.id FROM incql_internal.with_members((basis.assertion).name) a,
                                 incql_internal.latest_run(a.id) r) runs (run),
               LATERAL (SELECT * FROM incql.plans WHERE run_id = run OFFSET 0) p,
               jsonb_array_elements(p.steps || coalesce(p.coverage -> 'omissions', '[]'))
                   WITH ORDINALITY AS s (step, n)
          ORDER BY p.id DESC, n));
$$;

CREATE FUNCTION incql_internal.runs_table(basis incql_internal.report_content)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Runs', 'No run has given evidence.', '{Run,Assertion,Revision,Profile,Origin,By,Started,Status,Watermark}',
    ARRAY(SELECT jsonb_build_array(r.id, r.assertion, r.revision, r.profile, r.origin, r.owner,
                                   incql_internal.readable_time(r.started_at), r.status,
                                   coalesce(incql_internal.readable_time(r.watermark), r.stream_position::text))
          FROM incql_internal.report_runs(basis) AS run,
               LATERAL (SELECT * FROM incql.run_history WHERE id = run OFFSET 0) r
          WHERE r.origin <> 'approval' ORDER BY r.id DESC));
$$;

CREATE FUNCTION incql_internal.appendix_tables(basis incql_internal.report_content)
RETURNS SETOF incql_internal.report_table LANGUAGE sql STABLE AS $$
    SELECT * FROM incql_internal.method_table(basis)
    UNION ALL SELECT * FROM incql_internal.snapshots_table(basis)
    UNION ALL SELECT * FROM incql_internal.plans_table(basis)
    UNION ALL SELECT * FROM incql_internal.runs_table(basis);
$$;

-- A report writes nothing, so its checkpoint can be older than its evidence, and then says so.
CREATE FUNCTION incql_internal.report_checkpoint(
    basis incql_internal.report_content, OUT checkpoint text, OUT remark text)
LANGUAGE sql STABLE AS $$
    SELECT checkpoint,
           format('This checkpoint is of the store %s, in the database "%s". ', incql.store_id(), current_database())
           || CASE WHEN unsealed = 0 THEN 'It covers every observation in this report.'
                   ELSE format('It does not yet cover %s in this report. Call incql.seal(), and make the '
                               'report again.', incql_internal.counted(unsealed, 'observation')) END
           || CASE WHEN checkpoint::jsonb ? 'signature' THEN '' ELSE ' It is not signed.' END
           || ' Pass it to incql.audit() to learn whether the records have changed since.'
    FROM incql_internal.write_checkpoint(NULL) AS checkpoint,
         (SELECT count(*) FROM unnest(basis.scopes) s, unnest(s.observation_ids) AS shown (id)
          WHERE (SELECT shown.id < l.first_id + l.leaf_count FROM incql_internal.ledger l
                 WHERE l.records = 'incql.observations' AND l.first_id <= shown.id
                 ORDER BY l.first_id DESC LIMIT 1) IS NOT TRUE) u (unsealed);
$$;
