-- What a report is made from. It reads the current state once, and keeps a few words of each scope.
-- All text in the report's scripts is raw until a format escapes it.

CREATE TYPE incql_internal.objection AS (scope text COLLATE "C", reason text);

-- Every reason for which the gate is closed. Unlike the gate it reads under the caller's snapshot,
-- so that a report's verdict is about the rows that it shows.
CREATE FUNCTION incql_internal.objections(
    assertion text, accept incql.assurance[], max_age interval, profile text, unchanged boolean,
    min_rows bigint, ignore_severities text[])
RETURNS SETOF incql_internal.objection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_objections';

-- The marks of the map. Where one mark stands for several leaves, the lowest rank is shown.
CREATE VIEW incql_internal.map_marks (rank, mark, glyph, meaning) AS VALUES
    (1, 'failed', '&#215;', 'failed'), (2, 'errored', '!', 'not checked'),
    (3, 'missing', '&#8211;', 'without evidence'), (4, 'unfinished', '&#8230;', 'unfinished'),
    (5, 'waived', 'W', 'waived'), (6, 'unknown', '?', 'unknown'), (7, 'sampled', 'S', 'sampled'),
    (8, 'attested', 'A', 'attested'), (9, 'combined', '+', 'with several labels'),
    (10, 'verified', '&#10003;', 'verified'), (11, 'proven', 'P', 'proven');

-- A parent has a mark only for what none of its leaves shows.
CREATE FUNCTION incql_internal.mark_of(s incql.projection, word text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE
    WHEN NOT s.is_leaf THEN CASE
        WHEN s.own_assurance = 'waived' THEN 'waived'
        WHEN word IN ('failed', 'mixed') AND s.passed_leaves = s.leaves THEN 'failed'
        WHEN word = 'errored' AND s.errored_leaves = 0 THEN 'errored'
        WHEN s.lifecycle <> 'complete' THEN 'unfinished' END
    WHEN word IN ('waived', 'missing') THEN word
    WHEN word IN ('failed', 'mixed') THEN 'failed'
    WHEN word IN ('errored', 'skipped', 'unsupported') THEN 'errored'
    WHEN s.lifecycle <> 'complete' THEN 'unfinished'
    WHEN s.assurance = 'unknown' THEN 'unknown'
    WHEN word <> 'passed' THEN 'unfinished'
    ELSE coalesce(s.assurance::text, 'combined') END;

-- leaves is 1 for a leaf and 0 for a parent. A parent's unseen children share a row, with no state.
CREATE TYPE incql_internal.report_scope AS (
    scope text COLLATE "C", leaves bigint, mark text, state text, observation_ids bigint[]);

-- The same diagnostic at so many scopes of one assertion. A finding is one that only failures have.
CREATE TYPE incql_internal.report_note AS (
    assertion text COLLATE "C", code text COLLATE "C", message text, place text COLLATE "C", places bigint,
    is_finding boolean);

-- The assertion, or one member of a set. noun is what its leaves are called.
CREATE TYPE incql_internal.report_part AS (
    name text COLLATE "C", kind text, noun text, subjects text[], key text[], options jsonb, profile text,
    mark text, leaves bigint, covered numeric, total numeric, source_rows numeric, target_rows numeric,
    missing numeric, extra numeric, changed numeric, source_system text, target_system text,
    first_read timestamptz, last_read timestamptz, runs bigint[]);

CREATE TYPE incql_internal.report_content AS (
    assertion incql.assertions, parts incql_internal.report_part[], scopes incql_internal.report_scope[],
    notes incql_internal.report_note[], objections incql_internal.objection[], accept text[],
    max_age interval, profile text, ignore_severities text[], made_at timestamptz);

CREATE FUNCTION incql_internal.readable_time(moment timestamptz) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS "UTC"');

CREATE FUNCTION incql_internal.readable_number(amount numeric) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN regexp_replace(amount::text, '(\d)(?=(?:\d{3})+$)', '\1,', 'g');

CREATE FUNCTION incql_internal.counted(amount numeric, noun text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN incql_internal.readable_number(amount) || ' ' || noun || CASE WHEN amount = 1 THEN '' ELSE 's' END;

CREATE FUNCTION incql_internal.first_and_others(first text, total numeric) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN first || CASE WHEN total > 1 THEN ' and ' || incql_internal.counted(total - 1, 'other') ELSE '' END;

-- A profile shows SQL and salt as hashes, which tell a person nothing.
CREATE FUNCTION incql_internal.readable_options(options jsonb) RETURNS text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT string_agg(key || CASE WHEN value = 'true' THEN '' ELSE ': ' || regexp_replace(
                          value::text, '"sha256:[0-9a-f]{64}"', '(hidden)', 'g') END, '; ' ORDER BY key COLLATE "C")
    FROM jsonb_each(options);
END;

-- By the primary key, so that the cost does not depend on how much history there is.
CREATE FUNCTION incql_internal.observations_among(ids bigint[]) RETURNS SETOF incql.observations
LANGUAGE sql STABLE ROWS 1 AS $$
    SELECT o.* FROM unnest(ids) AS shown,
                    LATERAL (SELECT * FROM incql.observations WHERE id = shown OFFSET 0) o;
$$;

CREATE FUNCTION incql_internal.read_report_scopes(
    name text, OUT scopes incql_internal.report_scope[], OUT notes incql_internal.report_note[],
    OUT root incql.projection)
LANGUAGE sql STABLE AS $$
    WITH states AS MATERIALIZED (
        SELECT s AS whole, incql_internal.mark_of(s, incql_internal.state_word(s)) AS mark
        FROM (SELECT ROW(c.*)::incql.projection AS s FROM incql.current_state c WHERE c.assertion = name OFFSET 0) c
    ), unseen AS (
        SELECT * FROM incql_internal.unseen_children(
            ARRAY(SELECT whole FROM states WHERE (whole).missing_leaves > 0))
    ), noted (code, message, place, is_finding) AS (
        SELECT d ->> 'code', d ->> 'message', (whole).scope, (whole).outcome IN ('failed', 'mixed') AND (whole).is_leaf
        FROM states, jsonb_array_elements((whole).diagnostics) d
        WHERE (whole).is_leaf OR d ? 'message' OR NOT d ? 'count'
        UNION ALL
        SELECT 'not_reported', 'Declared, and never reported: ' || incql_internal.counted(children, 'scope') || '.',
               scope, false
        FROM unseen
        UNION ALL
        SELECT 'no_evidence', 'No check has given a result.', (whole).scope, false
        FROM states WHERE (whole).is_leaf AND (whole).evidence = 'missing'
        UNION ALL
        SELECT 'partly_covered', 'The check read only some of the rows.', (whole).scope, false
        FROM states WHERE (whole).is_leaf AND (whole).covered < (whole).total
        UNION ALL
        SELECT 'no_verdict', format('The outcome is "%s", so the check says nothing of the data.', (whole).outcome),
               (whole).scope, false
        FROM states WHERE (whole).is_leaf AND (whole).outcome IN ('errored', 'skipped', 'unsupported')
                      AND (whole).diagnostics = '[]'
    )
    SELECT ARRAY(SELECT ((whole).scope, (whole).is_leaf::integer, mark,
                         concat_ws(', ', nullif((whole).lifecycle::text, 'complete'), (whole).outcome,
                                   CASE WHEN (whole).is_leaf THEN split_part((whole).assurance_summary, ':', 1) END),
                         (whole).observation_ids)::incql_internal.report_scope FROM states
                 UNION ALL
                 SELECT (scope || '/~not reported', children, 'missing', NULL, '{}')::incql_internal.report_scope
                 FROM unseen) AS scopes,
           -- What the root says, it says of all below it.
           ARRAY(SELECT (name, code, message, min(place), CASE WHEN min(place) = name THEN 1 ELSE count(*) END,
                         every(is_finding IS TRUE))::incql_internal.report_note
                 FROM noted GROUP BY code, message) AS notes,
           (SELECT whole FROM states WHERE (whole).depth = 0) AS root;
$$;

CREATE FUNCTION incql_internal.leaf_noun(a incql.assertions, kind text, root incql.projection) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN kind = 'contract' THEN 'clause'
                WHEN kind = 'sequences' THEN 'sequence'
                WHEN kind = 'objects' THEN 'definition'
                WHEN kind = 'large_objects' THEN 'large object check'
                WHEN root.is_leaf THEN CASE kind WHEN 'comparison' THEN 'table' WHEN 'constraint' THEN kind
                                                 ELSE 'check' END
                WHEN kind = 'comparison' AND a.definition -> 'partition_by' = '[]' THEN 'hash bucket'
                ELSE 'partition' END;
$$;

-- A leaf may have several verdicts. Its rows are counted once, by a failure if it has one.
CREATE FUNCTION incql_internal.report_part(
    a incql.assertions, root incql.projection, scopes incql_internal.report_scope[])
RETURNS incql_internal.report_part LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part incql_internal.report_part;
BEGIN
    WITH verdicts AS MATERIALIZED (
        SELECT o.run_id, o.source_snapshot, o.target_snapshot, o.event_time, o.is_verdict,
               CASE WHEN s.leaves = 1 AND o.place = 1 THEN o.counts END AS counts
        FROM unnest(scopes) s, LATERAL (
            -- That a table is absent cites this database's snapshot, wherever the table should have been.
            SELECT o.run_id, CASE WHEN NOT is_absence THEN o.source_snapshot END AS source_snapshot,
                   CASE WHEN NOT is_absence THEN o.target_snapshot END AS target_snapshot,
                   least(o.event_time, o.recorded_at) AS event_time,
                   o.origin <> 'approval' AND o.check_name <> 'population' AND o.lifecycle = 'complete' AS is_verdict,
                   ARRAY[o.details -> 'source_rows', o.details -> 'target_rows', o.details -> 'missing',
                         o.details -> 'extra', o.details -> 'changed'] AS counts,
                   CASE WHEN o.origin = 'engine' AND o.check_name IN ('rows', 'counts') THEN
                       row_number() OVER (ORDER BY o.origin = 'engine' AND o.check_name IN ('rows', 'counts') DESC,
                                                   o.outcome = 'failed' DESC, o.id DESC) END AS place
            FROM incql_internal.observations_among(s.observation_ids) o,
                 LATERAL (VALUES ((o.fingerprint IN ('table_missing', 'table_extra')) IS TRUE)) v (is_absence)) o
    ), reads AS (
        SELECT side, s.authority, coalesce(s.captured_at, first_event) AS first_read,
               coalesce(s.captured_at, last_event) AS last_read
        FROM (SELECT side, snapshot, min(event_time) AS first_event, max(event_time) AS last_event
              FROM verdicts, LATERAL (VALUES ('source', source_snapshot), ('target', target_snapshot)) s (side, snapshot)
              WHERE is_verdict AND (snapshot IS NOT NULL OR coalesce(source_snapshot, target_snapshot) IS NULL)
              GROUP BY 1, 2) named
        LEFT JOIN LATERAL (SELECT * FROM incql.snapshots s WHERE s.name = snapshot ORDER BY s.id LIMIT 1) s ON true
    )
    SELECT sums.*, sides.* INTO
        part.source_rows, part.target_rows, part.missing, part.extra, part.changed, part.runs,
        part.source_system, part.target_system, part.first_read, part.last_read
    FROM (SELECT sum(counts[1]::numeric), sum(counts[2]::numeric), sum(counts[3]::numeric),
                 sum(counts[4]::numeric), sum(counts[5]::numeric), array_agg(DISTINCT run_id) FROM verdicts) sums,
         (SELECT string_agg(DISTINCT authority, ' ') FILTER (WHERE side = 'source'),
                 string_agg(DISTINCT authority, ' ') FILTER (WHERE side = 'target'),
                 min(first_read), max(last_read) FROM reads) sides;

    part.name := a.name;
    part.kind := coalesce(incql_internal.check_kind(a), a.kind);
    part.noun := incql_internal.leaf_noun(a, part.kind, root);
    part.subjects := a.subjects;
    part.key := ARRAY(SELECT jsonb_array_elements_text(a.definition -> 'key') WHERE part.kind = 'comparison');
    part.leaves := root.leaves;
    part.mark := (SELECT mark FROM incql_internal.map_marks WHERE mark IN (SELECT s.mark FROM unnest(scopes) s)
                  ORDER BY rank LIMIT 1);
    SELECT p.name, p.options INTO part.profile, part.options
    FROM incql_internal.find_profile(root.profile, (root.context ->> 'profile_version')::integer) p;

    -- A contract's clauses read the same rows, and sequences and definitions have none.
    IF part.kind = 'contract' THEN
        SELECT sum(total), sum(total) INTO part.covered, part.total
        FROM incql_internal.contract_rows(scopes) WHERE total IS NOT NULL;
    ELSIF part.kind NOT IN ('sequences', 'objects', 'large_objects')
          AND (part.options ->> 'comparison') IS DISTINCT FROM 'aggregate' THEN
        part.covered := root.covered;
        part.total := root.total;
    END IF;
    RETURN part;
END
$$;

-- The most rows that any clause has read, for each dataset's scope.
CREATE FUNCTION incql_internal.contract_rows(scopes incql_internal.report_scope[])
RETURNS TABLE (dataset text, total bigint) LANGUAGE sql STABLE AS $$
    SELECT incql.parent_scope(s.scope), max(o.total)
    FROM unnest(scopes) s, incql_internal.observations_among(s.observation_ids) o
    WHERE s.leaves = 1 GROUP BY 1;
$$;

-- What follows from a part's options and counts, and is in none of its diagnostics.
CREATE FUNCTION incql_internal.notes_on_part(part incql_internal.report_part, root incql.projection)
RETURNS SETOF incql_internal.report_note LANGUAGE sql STABLE AS $$
    SELECT part.name, code, message, part.name, 1::bigint, false FROM (
        SELECT d ->> 'code', d ->> 'message'
        FROM incql_internal.find_profile(root.profile, (root.context ->> 'profile_version')::integer) p,
             jsonb_array_elements(p.diagnostics) d
        WHERE part.kind NOT IN ('contract', 'sequences', 'objects', 'large_objects')
        UNION ALL
        SELECT 'profile_options', 'Values that differ may count as equal, under these options: '
                                  || incql_internal.readable_options(loosening) || '.'
        FROM (SELECT part.options - '{ignore_columns,source_filter,target_filter,column_map,fold_names,salt,
                                      comparison,order_by,aggregates}'::text[]) o (loosening)
        WHERE loosening <> '{}'
        UNION ALL
        SELECT 'filter_left_no_rows', 'The filter left no rows, so nothing was compared.'
        WHERE part.source_rows + part.target_rows = 0 AND part.options ?| '{source_filter,target_filter}'
    ) notes (code, message);
$$;

CREATE FUNCTION incql_internal.notes_on_whole(a incql.assertions, parts incql_internal.report_part[])
RETURNS SETOF incql_internal.report_note LANGUAGE sql STABLE AS $$
    SELECT a.name, code, message, a.name, 1::bigint, false FROM (
        SELECT d ->> 'code', d ->> 'message'
        FROM jsonb_array_elements(a.definition -> 'omissions') d WHERE a.kind = 'set'
        UNION ALL
        SELECT 'definitions_not_compared', 'Indexes, constraints and other definitions were not compared.'
        WHERE a.kind = 'set' AND a.definition IS NOT NULL
          AND NOT EXISTS (SELECT FROM unnest(parts) WHERE kind = 'objects')
        UNION ALL
        SELECT 'relation_changed', format('%s was %s after the check.', relation,
                                          replace(replace(change, 'definition_changed', 'redefined'), '_', ' '))
        FROM incql_internal.relation_changes(a.name)
    ) notes (code, message);
$$;

CREATE FUNCTION incql_internal.report_basis(
    assertion text, accept incql.assurance[], max_age interval, profile text, ignore_severities text[])
RETURNS incql_internal.report_content LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named CONSTANT incql.assertions := incql_internal.current_assertion(assertion);
    made_at CONSTANT timestamptz := clock_timestamp();
    objections CONSTANT incql_internal.objection[] :=
        ARRAY(SELECT o FROM incql_internal.objections(assertion, accept, max_age, profile, false, NULL,
                                                      ignore_severities) o);
BEGIN
    RETURN (
        WITH members AS MATERIALIZED (
            SELECT s.*, incql_internal.report_part(a, s.root, s.scopes) AS part
            FROM incql_internal.with_members(assertion) a, incql_internal.read_report_scopes(a.name) s
            WHERE a.kind <> 'set'
        )
        SELECT (named, parts, ARRAY(SELECT unnest(scopes) FROM members),
                ARRAY(SELECT unnest(notes) FROM members
                      UNION ALL SELECT n FROM members, incql_internal.notes_on_part(part, root) n
                      UNION ALL SELECT n FROM incql_internal.notes_on_whole(named, parts) n),
                objections, accept::text[], max_age, profile, ignore_severities,
                made_at)::incql_internal.report_content
        FROM (SELECT ARRAY(SELECT part FROM members) OFFSET 0) p (parts));
END
$$;
