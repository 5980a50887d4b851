-- What a report says, whatever its format. All text here is raw; each format escapes it.

CREATE TYPE incql_internal.objection AS (scope text COLLATE "C", reason text);

-- Every reason for which the gate is closed. Unlike the gate it reads under the caller's snapshot,
-- so that a report's verdict is about the rows that it shows.
CREATE FUNCTION incql_internal.objections(
    assertion text, accept incql.assurance[], max_age interval, profile text)
RETURNS SETOF incql_internal.objection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_objections';

-- states are the rows of the assertion, or of each member of a set. shown are their observations.
CREATE TYPE incql_internal.report_basis AS (
    assertion incql.assertions, root incql.projection, states incql.projection[],
    objections incql_internal.objection[], shown bigint[], accept text[], max_age interval,
    profile text, made_at timestamptz);

CREATE FUNCTION incql_internal.report_basis(
    assertion text, accept incql.assurance[], max_age interval, profile text)
RETURNS incql_internal.report_basis LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    basis incql_internal.report_basis;
BEGIN
    basis.assertion := incql_internal.current_assertion(assertion);
    basis.made_at := clock_timestamp();
    basis.objections := ARRAY(SELECT o FROM incql_internal.objections(assertion, accept, max_age, profile) o);
    basis.root := incql_internal.root_state(assertion, basis.made_at, NULL);
    basis.states := ARRAY(SELECT s FROM incql_internal.with_members(assertion) a,
                                        incql.project(a.name, basis.made_at) s
                          WHERE a.kind <> 'set' ORDER BY s.assertion, s.scope);
    basis.shown := ARRAY(SELECT unnest(s.observation_ids) FROM unnest(basis.states) s);
    basis.accept := accept::text[];
    basis.max_age := max_age;
    basis.profile := profile;
    RETURN basis;
END
$$;

CREATE FUNCTION incql_internal.readable_time(moment timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS "UTC"');

CREATE FUNCTION incql_internal.counted(amount numeric, noun text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(amount::text, '(\d)(?=(?:\d{3})+$)', '\1,', 'g') || ' ' || noun
       || CASE WHEN amount = 1 THEN '' ELSE 's' END;

CREATE FUNCTION incql_internal.first_and_others(first text, total bigint) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN first || CASE WHEN total > 1 THEN ' and ' || incql_internal.counted(total - 1, 'other') ELSE '' END;

-- kind is closed, waived or open.
CREATE FUNCTION incql_internal.report_verdict(
    basis incql_internal.report_basis, OUT kind text, OUT headline text, OUT terms text)
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN basis.objections <> '{}' THEN 'closed' WHEN waivers > 0 THEN 'waived' ELSE 'open' END,
           CASE WHEN basis.objections <> '{}' THEN 'Not accepted'
                WHEN waivers > 0 THEN 'Accepted, with ' || incql_internal.counted(waivers, 'waiver')
                ELSE 'Accepted' END,
           concat('The gate is ', CASE WHEN basis.objections = '{}' THEN 'open' ELSE 'closed' END,
                  ' for evidence that is ',
                  coalesce(nullif(array_to_string(basis.accept, ' or '), ''), 'of no label'),
                  ', at most ' || basis.max_age::text || ' old',
                  ', under the profile ' || basis.profile, '.')
    FROM (SELECT count(*) FROM unnest(basis.states) s WHERE s.own_assurance = 'waived') w (waivers);
$$;

CREATE FUNCTION incql_internal.report_facts(basis incql_internal.report_basis)
RETURNS TABLE (label text, value text) LANGUAGE sql STABLE AS $$
    SELECT * FROM (VALUES
        ('Intent', (basis.assertion).intent),
        ('Subjects', nullif(array_to_string((basis.assertion).subjects, ', '), '')),
        ('Members', nullif(array_to_string((basis.assertion).members, ', '), '')),
        ('State', concat_ws(', ', (basis.root).lifecycle, (basis.root).outcome)),
        ('Assurance', (basis.root).assurance_summary),
        ('Rows covered', (basis.root).covered || coalesce(' of ' || (basis.root).total, '')),
        ('Revision', (basis.root).revision || coalesce(', profile ' || (basis.root).profile, '')),
        ('Made', incql_internal.readable_time(basis.made_at) || ' by ' || incql_internal.caller()),
        ('Store', incql.store_id() || ' in ' || current_database())
    ) facts (label, value) WHERE value IS NOT NULL;
$$;

-- The marks of the map. Where a cell stands for several partitions, the lowest rank is shown.
CREATE VIEW incql_internal.map_marks (rank, mark, glyph, meaning) AS VALUES
    (1, 'failed', '&#215;', 'failed'), (2, 'errored', '!', 'errored, skipped or unsupported'),
    (3, 'missing', '&#8211;', 'missing'), (4, 'unfinished', '&#8230;', 'unfinished'),
    (5, 'waived', 'W', 'waived'), (6, 'unknown', '?', 'unknown'), (7, 'sampled', 'S', 'sampled'),
    (8, 'attested', 'A', 'attested'), (9, 'combined', '+', 'several labels'),
    (10, 'verified', '&#10003;', 'verified'), (11, 'proven', 'P', 'proven');

-- A row for each leaf, and one for each parent's unseen children.
CREATE FUNCTION incql_internal.marked_leaves(states incql.projection[])
RETURNS TABLE (scope text, mark text, description text, leaves bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.scope,
           CASE WHEN word IN ('waived', 'missing') THEN word
                WHEN word IN ('failed', 'mixed') THEN 'failed'
                WHEN word IN ('errored', 'skipped', 'unsupported') THEN 'errored'
                WHEN s.lifecycle <> 'complete' THEN 'unfinished'
                WHEN s.assurance = 'unknown' THEN 'unknown'
                WHEN word <> 'passed' THEN 'unfinished'
                ELSE coalesce(s.assurance::text, 'combined') END,
           concat_ws(', ', nullif(s.lifecycle::text, 'complete'), s.outcome,
                     split_part(s.assurance_summary, ':', 1)), 1::bigint
    FROM unnest(states) s, incql_internal.state_word(s) word WHERE s.is_leaf
    UNION ALL
    SELECT u.scope || '/~not reported', 'missing', 'missing', u.children
    FROM incql_internal.unseen_children(states) u;
END;

-- cells are the first rows of the table, out of total.
CREATE TYPE incql_internal.report_table AS (
    title text, if_empty text, headers text[], cells jsonb, total bigint);

-- A row of cells is a JSON array. They are given in order.
CREATE FUNCTION incql_internal.report_table(title text, if_empty text, headers text[], cells jsonb[])
RETURNS incql_internal.report_table LANGUAGE sql STABLE PARALLEL SAFE
RETURN ROW(title, if_empty, headers, to_jsonb(cells[:200]), cardinality(cells))::incql_internal.report_table;

-- What an observation measured, and what it warns of. Digests say nothing to a reader.
CREATE FUNCTION incql_internal.findings(o incql.observations) RETURNS text LANGUAGE sql STABLE AS $$
SELECT concat_ws('; ',
    CASE WHEN jsonb_typeof(o.details) = 'object' THEN (
        SELECT string_agg(replace(key, '_', ' ') || ': ' || (value #>> '{}'), ', '
                          ORDER BY key LIKE '%\_rows', key COLLATE "C")
        FROM jsonb_each(o.details)
        WHERE key NOT LIKE '%digest' AND key <> 'claim' AND value NOT IN ('0', '{}', 'null')) END,
    (SELECT string_agg(coalesce(d ->> 'message', d ->> 'code'), ' ')
     FROM jsonb_array_elements(o.diagnostics) d));
$$;

CREATE FUNCTION incql_internal.failures_table(basis incql_internal.report_basis)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Failures', 'No check has failed or errored.', '{Scope,Check,Outcome,Assurance,Found,Observation}',
    ARRAY(SELECT jsonb_build_array(
                     o.scope, o.check_name,
                     o.outcome::text || CASE WHEN s.own_assurance = 'waived' THEN ' (waived)' ELSE '' END,
                     o.assurance, incql_internal.findings(o), o.id)
          FROM unnest(basis.states) s, unnest(s.observation_ids) AS shown (id)
          JOIN incql.observations o USING (id)
          WHERE o.outcome NOT IN ('passed', 'undetermined') AND o.assurance <> 'waived'
          ORDER BY (s.own_assurance = 'waived') IS TRUE, o.scope, o.id));
$$;

CREATE FUNCTION incql_internal.waivers_table(basis incql_internal.report_basis)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Waivers', 'Nothing has been waived.', '{Scope,Status,Reason,Evidence,By,When,Expires}',
    ARRAY(SELECT jsonb_build_array(
                     w.scope, w.status, w.reason, w.evidence,
                     w.waived_by || coalesce(' for ' || nullif(w.source, w.waived_by), ''),
                     incql_internal.readable_time(w.waived_at),
                     coalesce(incql_internal.readable_time(w.expires_at), 'never'))
          FROM incql.waivers w
          JOIN incql_internal.with_members((basis.assertion).name) a
            ON (a.name, a.revision) = (w.assertion, w.revision)
          ORDER BY w.status <> 'applies', w.scope, w.id));
$$;

CREATE FUNCTION incql_internal.omissions_table(basis incql_internal.report_basis)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Omissions and cautions', 'None is recorded.', '{What,Where,Meaning}',
    ARRAY(SELECT jsonb_build_array(
                     code, incql_internal.first_and_others(min(place COLLATE "C"), count(DISTINCT place)),
                     message)
          FROM (SELECT d ->> 'code', s.scope, d ->> 'message'
                FROM unnest(basis.states) s, jsonb_array_elements(s.diagnostics) d
                WHERE s.is_leaf OR d ? 'message' OR NOT d ? 'count'
                UNION ALL
                SELECT 'not_reported', u.scope, 'Declared, and never reported: '
                                                || incql_internal.counted(u.children, 'partition') || '.'
                FROM incql_internal.unseen_children(basis.states) u
                UNION ALL
                SELECT 'no_evidence', s.scope, 'Nothing stands here.'
                FROM unnest(basis.states) s WHERE s.is_leaf AND s.evidence = 'missing'
                UNION ALL
                SELECT 'partly_covered', s.scope, 'The check read only some of the rows.'
                FROM unnest(basis.states) s WHERE s.is_leaf AND s.covered < s.total
                UNION ALL
                SELECT d ->> 'code', 'profile ' || p.name, d ->> 'message'
                FROM unnest(basis.states) s,
                     incql_internal.find_profile(s.profile, (s.context ->> 'profile_version')::integer) p,
                     jsonb_array_elements(p.diagnostics || CASE WHEN p.options <> '{}' THEN
                         incql_internal.diagnostic('profile_options', p.options::text) ELSE '[]' END) d
                WHERE s.depth = 0 AND s.profile IS NOT NULL) noted (code, place, message)
          GROUP BY code, message
          -- Each kind comes once before any comes twice.
          ORDER BY row_number() OVER (PARTITION BY code ORDER BY message COLLATE "C"), code COLLATE "C"));
$$;

CREATE FUNCTION incql_internal.snapshots_table(basis incql_internal.report_basis)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Snapshots', 'The evidence names no snapshot.', '{Name,Side,Basis,Authority,Captured,Scopes}',
    ARRAY(SELECT jsonb_build_array(used.name, used.sides, s.capture_basis, s.authority,
                                   incql_internal.readable_time(s.captured_at), used.scopes)
          FROM (SELECT r.name, r.kind, string_agg(DISTINCT r.side, ', ') AS sides,
                       count(DISTINCT o.scope) AS scopes
                FROM unnest(basis.shown) AS shown (id) JOIN incql.observations o USING (id),
                     LATERAL (VALUES ('source', 'snapshot', o.source_snapshot),
                                     ('target', 'snapshot', o.target_snapshot),
                                     ('source', 'commitment', nullif(o.source_commitment, o.source_snapshot)),
                                     ('target', 'commitment', nullif(o.target_commitment, o.target_snapshot))
                             ) r (side, kind, name)
                WHERE r.name IS NOT NULL AND o.check_name <> 'population' GROUP BY 1, 2) used
          LEFT JOIN LATERAL (SELECT * FROM incql.snapshots s WHERE (s.name, s.kind) = (used.name, used.kind)
                             ORDER BY s.id LIMIT 1) s ON true
          ORDER BY s.id));
$$;

CREATE FUNCTION incql_internal.runs_table(basis incql_internal.report_basis)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Runs', 'No run has given evidence.', '{Run,Assertion,Origin,By,Started,Status,Watermark}',
    ARRAY(SELECT jsonb_build_array(r.id, r.assertion, r.origin, r.owner,
                                   incql_internal.readable_time(r.started_at), r.status,
                                   coalesce(incql_internal.readable_time(r.watermark), r.stream_position::text))
          FROM incql.run_history r
          WHERE r.origin <> 'approval'
            AND r.id IN (SELECT o.run_id FROM unnest(basis.shown) AS shown (id)
                         JOIN incql.observations o USING (id))
          ORDER BY r.id DESC));
$$;

-- The plans of each assertion's latest run, and of every run that gave evidence.
CREATE FUNCTION incql_internal.plans_table(basis incql_internal.report_basis)
RETURNS incql_internal.report_table LANGUAGE sql STABLE AS $$
SELECT incql_internal.report_table(
    'Plan', 'No run has recorded a plan.', '{Run,Strategy,Step,Detail}',
    ARRAY(SELECT jsonb_build_array(
                     p.run_id, concat(coalesce(p.strategy, 'none'), ' (' || nullif(p.status, 'ready') || ')'),
                     coalesce(step ->> 'planned_step', 'left out: ' || (step ->> 'code')),
                     coalesce(step ->> 'detail', step ->> 'message'))
          FROM incql.plans p,
               jsonb_array_elements(p.steps || coalesce(p.coverage -> 'omissions', '[]'))
                   WITH ORDINALITY AS s (step, n)
          WHERE p.run_id IN (SELECT o.run_id FROM unnest(basis.shown) AS shown (id)
                             JOIN incql.observations o USING (id)
                             UNION
                             SELECT r.id FROM incql_internal.with_members((basis.assertion).name) a,
                                              incql_internal.latest_run(a.id) r)
          ORDER BY p.id DESC, n));
$$;

CREATE FUNCTION incql_internal.report_tables(basis incql_internal.report_basis)
RETURNS SETOF incql_internal.report_table LANGUAGE sql STABLE AS $$
    SELECT * FROM incql_internal.report_table(
        'Why the gate is closed', NULL, '{Reason,Where}',
        ARRAY(SELECT jsonb_build_array(o.reason, incql_internal.first_and_others(min(o.scope), count(*)))
              FROM unnest(basis.objections) o GROUP BY o.reason ORDER BY min(o.scope), o.reason COLLATE "C"))
    WHERE basis.objections <> '{}'
    UNION ALL SELECT * FROM incql_internal.failures_table(basis)
    UNION ALL SELECT * FROM incql_internal.waivers_table(basis)
    UNION ALL SELECT * FROM incql_internal.omissions_table(basis)
    UNION ALL SELECT * FROM incql_internal.snapshots_table(basis)
    UNION ALL SELECT * FROM incql_internal.plans_table(basis)
    UNION ALL SELECT * FROM incql_internal.runs_table(basis);
$$;

CREATE FUNCTION incql_internal.rows_left_out(t incql_internal.report_table) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN t.total > jsonb_array_length(t.cells)
            THEN format('The first %s of %s are shown.', jsonb_array_length(t.cells),
                        incql_internal.counted(t.total, 'row')) END;

-- A report writes nothing, so its checkpoint can be older than its evidence, and then says so.
CREATE FUNCTION incql_internal.report_checkpoint(
    basis incql_internal.report_basis, OUT checkpoint text, OUT remark text)
LANGUAGE sql STABLE AS $$
    SELECT checkpoint,
           CASE WHEN unsealed = 0 THEN 'It covers every observation in this report.'
                ELSE format('It does not yet cover %s in this report. Call incql.seal(), and make the '
                            'report again.', incql_internal.counted(unsealed, 'observation')) END
           || CASE WHEN checkpoint::jsonb ? 'signature' THEN '' ELSE ' It is not signed.' END
           || ' Pass it to incql.audit() to learn whether the records have changed since.'
    FROM incql_internal.write_checkpoint(NULL) AS checkpoint,
         (SELECT count(*) FROM unnest(basis.shown) AS shown (id)
          WHERE (SELECT shown.id < l.first_id + l.leaf_count FROM incql_internal.ledger l
                 WHERE l.records = 'incql.observations' AND l.first_id <= shown.id
                 ORDER BY l.first_id DESC LIMIT 1) IS NOT TRUE) u (unsealed);
$$;
