-- Flat views for BI tools. They have no labels, domains, arrays or jsonb: only types that every
-- driver knows.

CREATE VIEW incql.assertion_status AS
SELECT a.name AS assertion, a.id AS assertion_id, a.revision, a.kind, a.intent, a.severity,
       s.lifecycle::text, s.outcome::text, s.assurance::text, s.assurance_summary, s.evidence,
       s.leaves, s.passed_leaves, s.failed_leaves + s.mixed_leaves AS failed_leaves, s.errored_leaves,
       s.verified_leaves + s.proven_leaves AS checked_leaves, s.waived_leaves, s.missing_leaves,
       s.covered, s.total, s.profile, r.id AS last_run_id, r.recorded_at AS last_run_started_at,
       e.recorded_at AS last_run_ended_at,
       CASE WHEN r.id IS NOT NULL THEN coalesce(e.status, 'open') END AS last_run_status,
       (incql_internal.relation_change(a.name)).change AS relation_change,
       (incql_internal.relation_change(a.name)).relations AS changed_relations
FROM incql.assertions a
CROSS JOIN LATERAL (SELECT * FROM incql.current_state s
                    WHERE s.assertion = a.name AND s.scope = a.name OFFSET 0) s
LEFT JOIN LATERAL incql_internal.latest_run(a.id) r ON true
LEFT JOIN incql.run_endings e ON e.run_id = r.id
WHERE NOT EXISTS (SELECT FROM incql.assertions later
                  WHERE later.name = a.name AND later.revision > a.revision)
  AND a.name NOT IN (SELECT assertion FROM incql_internal.retired_assertions);
COMMENT ON VIEW incql.assertion_status IS 'A row per assertion or set: its state now, and its last run.';

CREATE VIEW incql.failing_scopes AS
SELECT s.assertion, s.scope, incql.parent_scope(s.scope) AS parent_scope, s.depth, s.lifecycle::text,
       s.outcome::text, s.assurance_summary, s.own_assurance IS NOT DISTINCT FROM 'waived' AS is_waived,
       f.failing_checks,
       (SELECT string_agg(DISTINCT d ->> 'code', ', ') FROM jsonb_array_elements(s.diagnostics) d)
           AS diagnostic_codes,
       s.covered, s.total, f.last_run_id, f.last_failed_at,
       (incql_internal.relation_change(s.assertion)).change AS relation_change
FROM incql.current_state s,
     LATERAL (SELECT string_agg(DISTINCT o.check_name, ', ') AS failing_checks,
                     max(o.run_id) AS last_run_id, max(o.recorded_at) AS last_failed_at
              FROM incql.observations o
              WHERE o.id = ANY (s.observation_ids) AND o.scope = s.scope AND o.assurance <> 'waived'
                AND o.outcome IN ('failed', 'mixed', 'errored', 'unsupported')) f
WHERE s.outcome <> 'passed' AND f.failing_checks IS NOT NULL
  AND s.assertion NOT IN (SELECT assertion FROM incql_internal.retired_assertions);
COMMENT ON VIEW incql.failing_scopes IS
    'A row per scope with a check of its own that failed, errored or is unsupported, waived or not.';

CREATE VIEW incql.open_waivers AS
SELECT w.id AS waiver_id, w.assertion, w.scope::text, w.outcome::text, w.status, w.reason, w.source,
       w.evidence, w.waived_by, w.waived_at, w.expires_at,
       CASE WHEN isfinite(w.expires_at)
            THEN round(extract(epoch FROM w.expires_at - statement_timestamp()) / 86400, 2) END AS days_left,
       coalesce(w.expires_at <= statement_timestamp() + '7 days', false) AS is_expiring, w.login
FROM incql.waivers w
WHERE w.status IN ('applies', 'lapsed')
  AND NOT EXISTS (SELECT FROM incql.assertions later
                  WHERE later.name = w.assertion AND later.revision > w.revision)
  AND w.assertion NOT IN (SELECT assertion FROM incql_internal.retired_assertions);
COMMENT ON VIEW incql.open_waivers IS
    'A row per waiver of a current revision that is neither revoked nor expired.';

CREATE VIEW incql.daily_history AS
SELECT a.name AS assertion, (o.recorded_at AT TIME ZONE 'UTC')::date AS day, o.outcome::text,
       o.assurance::text, count(*) AS observations, count(DISTINCT o.scope) AS scopes,
       count(DISTINCT o.run_id) AS runs,
       coalesce(min(o.recorded_at AT TIME ZONE 'UTC')::date
                < incql_internal.pruned_before(a.name) AT TIME ZONE 'UTC', false) AS is_pruned
FROM incql.observations o JOIN incql.assertions a ON a.id = o.assertion_id
WHERE o.lifecycle = 'complete' AND o.finality <> 'revoked'
  AND (o.check_name <> 'population' OR o.outcome = 'errored')
GROUP BY a.name, day, o.outcome, o.assurance;
COMMENT ON VIEW incql.daily_history IS
    'The complete results and waivers recorded on each day, by assertion, outcome and assurance.';

GRANT SELECT ON incql.assertion_status, incql.failing_scopes, incql.open_waivers, incql.daily_history
    TO incql_reader;

-- A column means the same in each of these views, unless a view is named with it.
DO $replay$
DECLARE
    described record;
BEGIN
    FOR described IN
        SELECT DISTINCT ON (a.attrelid, a.attname) a.attrelid::regclass AS view, a.attname, d.meaning
        FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
        JOIN (VALUES
            ('assertion', 'The assertion''s name.'),
            ('assertion_id', 'The current revision''s id, which NOTIFY incql_state carries.'),
            ('revision', 'Counts the assertion''s definitions, from 1.'),
            ('kind', 'declared (checked by outside jobs), comparison (by the engine) or set.'),
            ('intent', 'What the assertion is meant to establish.'),
            ('severity', 'How much a failure matters, in its declarer''s words.'),
            ('scope', 'The part of the assertion, as a path.'),
            ('parent_scope', 'The scope one level up, or NULL for the root.'),
            ('depth', 'How far below the root the scope is.'),
            ('lifecycle', 'pending, running, blocked or complete.'),
            ('outcome', 'passed, failed, mixed, errored, skipped, unsupported or undetermined.'),
            ('assurance', 'How the results are known. The words have no order of strength.'),
            ('assertion_status.assurance', 'The label that all leaves share, or else NULL.'),
            ('assurance_summary', 'Leaves by label, as in "verified:399/400, waived:1/400".'),
            ('evidence', 'present, partial or missing.'),
            ('open_waivers.evidence', 'The ticket or document behind the waiver.'),
            ('leaves', 'Scopes with none below them, and declared ones not yet seen.'),
            ('passed_leaves', 'Leaves that passed, under any label.'),
            ('failed_leaves', 'Leaves that failed or are mixed, waived or not.'),
            ('errored_leaves', 'Leaves whose check could not be finished.'),
            ('checked_leaves', 'Leaves that are verified or proven, whether they passed or failed.'),
            ('waived_leaves', 'Leaves under a waiver.'),
            ('missing_leaves', 'Leaves with no evidence.'),
            ('covered', 'How many rows were checked, where that was reported.'),
            ('total', 'How many rows there are, if every leaf says.'),
            ('profile', 'What "equal" means to the current evidence.'),
            ('last_run_id', 'The latest run.'),
            ('failing_scopes.last_run_id', 'The latest run among the failing checks.'),
            ('last_run_started_at', 'When the latest run started.'),
            ('last_run_ended_at', 'When the latest run ended, if it has.'),
            ('last_run_status', 'open, complete, errored or cancelled. It is not the verdict.'),
            ('relation_change', 'dropped, replaced, definition_changed or truncated_or_rewritten, if the '
                                'catalogs show that of a local relation since it was read. NULL says nothing of its rows.'),
            ('changed_relations', 'The names of those relations, joined by commas.'),
            ('is_waived', 'Whether a waiver applies to the scope.'),
            ('failing_checks', 'The names of the checks that did not pass, joined by commas.'),
            ('diagnostic_codes', 'The codes of the scope''s diagnostics, joined by commas.'),
            ('last_failed_at', 'When the latest of those failures was recorded.'),
            ('waiver_id', 'The observation to give to incql.revoke().'),
            ('status', 'applies, or lapsed when the scope is no longer as the waiver found it.'),
            ('reason', 'Why the exception was accepted.'),
            ('source', 'On whose authority.'),
            ('waived_by', 'The role that recorded the waiver.'),
            ('login', 'The session''s user, who may have taken that role with SET ROLE.'),
            ('waived_at', 'When it was recorded.'),
            ('expires_at', 'When it ends, or NULL for never.'),
            ('days_left', 'Days until it ends, or NULL for never.'),
            ('is_expiring', 'Whether it ends within seven days.'),
            ('day', 'The day, in UTC, on which they were recorded.'),
            ('observations', 'How many were recorded, those corrected since included.'),
            ('scopes', 'How many scopes they are of.'),
            ('is_pruned', 'Whether incql.prune() may have removed passes of that day.'),
            ('runs', 'How many runs they are of.')
        ) d (name, meaning) ON d.name IN (a.attname, c.relname || '.' || a.attname)
        WHERE c.relnamespace = 'incql'::regnamespace
          AND c.relname IN ('assertion_status', 'failing_scopes', 'open_waivers', 'daily_history')
        ORDER BY a.attrelid, a.attname, length(d.name) DESC
    LOOP
        EXECUTE format('COMMENT ON COLUMN %s.%I IS %L', described.view, described.attname,
                       described.meaning);
    END LOOP;
END
$replay$;
