-- The stored projection. None of it is dumped: a restore fires the triggers, which queue it again.

-- It has no unique index, so that writers never wait for each other or for the worker.
CREATE TABLE incql_internal.queue (
    assertion_id bigint NOT NULL,
    first_id     bigint,  -- a range of observations, or NULL for a new revision or run
    last_id      bigint,
    queued_at    timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,
        vacuum_truncate = off);
CREATE INDEX ON incql_internal.queue (assertion_id);
-- Or a publication FOR ALL TABLES would forbid deleting from it.
ALTER TABLE incql_internal.queue REPLICA IDENTITY FULL;

CREATE FUNCTION incql_internal.queue_observation() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_queue_observation';
CREATE FUNCTION incql_internal.queue_assertion() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_queue_assertion';

CREATE TRIGGER queue BEFORE INSERT ON incql.observations
    FOR EACH ROW EXECUTE FUNCTION incql_internal.queue_observation();
CREATE TRIGGER queue BEFORE INSERT ON incql.assertions
    FOR EACH ROW EXECUTE FUNCTION incql_internal.queue_assertion('id');
CREATE TRIGGER queue BEFORE INSERT ON incql.runs
    FOR EACH ROW EXECUTE FUNCTION incql_internal.queue_assertion('assertion_id');
CREATE TRIGGER queue BEFORE INSERT ON incql.profiles
    FOR EACH ROW EXECUTE FUNCTION incql_internal.queue_assertion();
ALTER TABLE incql.observations ENABLE ALWAYS TRIGGER queue;
ALTER TABLE incql.assertions ENABLE ALWAYS TRIGGER queue;
ALTER TABLE incql.runs ENABLE ALWAYS TRIGGER queue;
ALTER TABLE incql.profiles ENABLE ALWAYS TRIGGER queue;

-- A stored scope whose observations are all gone would never be visited again, and so would stay
-- as it is. No observation has the id 0, so that range asks for everything to be stored anew.
CREATE FUNCTION incql_internal.queue_pruned() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO incql_internal.queue (assertion_id, first_id, last_id)
    SELECT a.id, 0, 0 FROM incql_internal.find_assertion(NEW.assertion) a;
    RETURN NULL;
END
$$;
CREATE TRIGGER queue AFTER INSERT ON incql.pruned_runs
    FOR EACH ROW EXECUTE FUNCTION incql_internal.queue_pruned();
ALTER TABLE incql.pruned_runs ENABLE ALWAYS TRIGGER queue;

CREATE TABLE incql_internal.stored_assertions (
    name         text COLLATE "C" PRIMARY KEY,
    assertion_id bigint,
    is_set       boolean,
    has_profile  boolean,
    rule_version integer,
    basis        text,         -- revision, profile and rule; the scopes are of no use under others
    judged_at    timestamptz,  -- the time at which waivers were judged
    root_state   text          -- as last announced
) WITH (fillfactor = 50);

-- Scopes that no longer exist keep a row, with is_shown false, for what their parents count.
CREATE TABLE incql_internal.stored_scopes (
    LIKE incql.projection,
    is_shown       boolean NOT NULL,
    awaits_release boolean NOT NULL,
    released_by    bigint NOT NULL,
    cover          bigint NOT NULL,
    memo           bytea NOT NULL,
    PRIMARY KEY (scope)
) WITH (fillfactor = 85);
CREATE INDEX ON incql_internal.stored_scopes (assertion, depth);
CREATE INDEX ON incql_internal.stored_scopes (assertion) WHERE outcome <> 'passed';
CREATE INDEX ON incql_internal.stored_scopes (assertion) WHERE awaits_release;
CREATE INDEX ON incql_internal.stored_scopes (assertion, released_by) WHERE released_by > 0;

CREATE INDEX ON incql.observations (assertion_id, expires_at) WHERE assurance = 'waived';
CREATE INDEX ON incql.assertions (id) WHERE kind = 'set';

-- Either time may be the earlier: a reader's statement can be older than what it sees stored.
CREATE FUNCTION incql_internal.waivers_expiring_between(assertion_id bigint, a timestamptz, b timestamptz)
RETURNS TABLE (scope text, expires_at timestamptz) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT w.scope, w.expires_at FROM incql.observations w
    WHERE w.assertion_id = waivers_expiring_between.assertion_id AND w.assurance = 'waived'
      AND w.expires_at > least(a, b) AND w.expires_at <= greatest(a, b);
END;

CREATE VIEW incql_internal.outdated_assertions (name, reason, since) AS
SELECT a.name, 'queued', q.queued_at
FROM incql_internal.queue q JOIN incql.assertions a ON a.id = q.assertion_id
UNION ALL
SELECT s.name, 'expiry', w.expires_at
FROM incql_internal.stored_assertions s,
     incql_internal.waivers_expiring_between(s.assertion_id, s.judged_at, statement_timestamp()) w
UNION ALL
-- A restore may load a profile after the runs that name it.
SELECT a.name, 'unbuilt', NULL
FROM incql.assertions a LEFT JOIN incql_internal.stored_assertions s ON s.name = a.name
WHERE a.revision = 1
  AND (s.rule_version IS DISTINCT FROM 2
       OR NOT s.has_profile AND NOT s.is_set AND EXISTS (
           SELECT FROM incql_internal.latest_run(s.assertion_id) r,
                       incql_internal.find_profile(r.profile, r.profile_version)));

CREATE FUNCTION incql_internal.queued_scopes(revision_id bigint)
RETURNS TABLE (scope text, raises_cover boolean, run_id bigint, corrected_run_id bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT o.scope,
           CASE WHEN o.expected_children IS NULL AND o.check_name <> 'population' THEN false
                ELSE o.run_id > coalesce((SELECT s.cover FROM incql_internal.stored_scopes s
                                          WHERE s.scope = o.scope), 0) END,
           o.run_id,
           CASE WHEN o.supersedes IS NOT NULL THEN
               (SELECT c.run_id FROM incql.observations c WHERE c.id = o.supersedes) END
    FROM incql_internal.queue q,
         LATERAL (SELECT * FROM incql.observations o
                  WHERE o.id BETWEEN q.first_id AND q.last_id OFFSET 0) o
    WHERE q.assertion_id = revision_id AND o.assertion_id = revision_id;
END;

-- The scopes with a failure from before their covering run that changes to these runs, at these
-- scopes, could release or bring back. A run with fewer observations than it has declared
-- children is not complete, and releases nothing.
CREATE FUNCTION incql_internal.carried_scopes(name text, revision_id bigint, runs bigint[], scopes text[])
RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.scope FROM incql_internal.stored_scopes s
    WHERE s.assertion = name AND s.released_by > 0
      AND s.released_by >= (SELECT min(run) FROM unnest(runs) AS run)
    UNION ALL
    SELECT s.scope FROM incql_internal.stored_scopes s
    WHERE s.assertion = name AND s.awaits_release
      AND CASE WHEN EXISTS (SELECT FROM incql_internal.stored_scopes w
                            WHERE w.assertion = name AND w.awaits_release)
          THEN EXISTS (
              SELECT FROM unnest(scopes) AS changed,
                   LATERAL (SELECT d.run_id, d.expected_children FROM incql.observations d
                            WHERE d.assertion_id = revision_id AND d.scope = changed OFFSET 0) d
              WHERE d.run_id = ANY (runs) AND d.expected_children IS NOT NULL
                AND EXISTS (SELECT FROM incql.observations o WHERE o.run_id = d.run_id
                            OFFSET d.expected_children)) END;
END;

-- Returns false if another transaction has the lock, and wait is false.
CREATE FUNCTION incql_internal.lock_stored(assertion text, wait boolean) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM incql_internal.stored_assertions WHERE name = assertion) THEN
        INSERT INTO incql_internal.stored_assertions (name) VALUES (assertion) ON CONFLICT DO NOTHING;
    END IF;
    IF wait THEN
        PERFORM FROM incql_internal.stored_assertions WHERE name = assertion FOR UPDATE;
    ELSE
        PERFORM FROM incql_internal.stored_assertions WHERE name = assertion FOR UPDATE SKIP LOCKED;
    END IF;
    RETURN FOUND;
END
$$;

CREATE FUNCTION incql_internal.store_scopes(scopes incql_internal.stored_scopes[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO incql_internal.stored_scopes SELECT * FROM unnest(scopes)
    ON CONFLICT (scope) DO UPDATE SET
        (assertion, scope, lifecycle, outcome, assurance, assurance_summary, own_assurance, evidence,
         depth, is_leaf, leaves, attested_leaves, proven_leaves, sampled_leaves, unknown_leaves,
         verified_leaves, waived_leaves, combined_leaves, missing_leaves, passed_leaves,
         failed_leaves, mixed_leaves, errored_leaves, skipped_leaves, unsupported_leaves,
         undetermined_leaves, covered, total, observation_ids, revision, profile, context,
         rule_version, diagnostics, is_shown, awaits_release, released_by, cover, memo)
        = ROW(excluded.*);
END
$$;

-- So that a failure which grows or shrinks is announced. Past some size, counting its leaves will do.
-- PL/pgSQL, as differences_found() is made later.
CREATE FUNCTION incql_internal.differing_rows(root incql.projection) RETURNS numeric
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF root.failed_leaves + root.mixed_leaves NOT BETWEEN 1 AND 1000 THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT sum((SELECT incql_internal.differences_found(o) FROM incql.observations o WHERE o.id = shown))
            FROM unnest(coalesce(nullif((SELECT members FROM incql_internal.find_assertion(root.assertion)), '{}'),
                                 ARRAY[root.assertion])) AS name
            JOIN incql_internal.stored_scopes s ON s.assertion = name AND s.outcome <> 'passed' AND s.is_shown,
                 unnest(s.observation_ids) AS shown);
END
$$;

-- Returns whether it queued a set of which the assertion is a member.
CREATE FUNCTION incql_internal.finish_refresh(
    root incql.projection, revision_id bigint, of_set boolean, new_basis text, judged timestamptz,
    queue_rows tid[])
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_state CONSTANT text := ROW(root.revision, root.profile, root.lifecycle, root.outcome,
                                   root.assurance_summary, root.evidence, root.failed_leaves, root.mixed_leaves,
                                   root.errored_leaves, incql_internal.differing_rows(root))::text;
    queued_a_set boolean := false;
BEGIN
    DELETE FROM incql_internal.queue WHERE ctid = ANY (queue_rows);
    IF new_state IS DISTINCT FROM
       (SELECT root_state FROM incql_internal.stored_assertions WHERE name = root.assertion) THEN
        -- Any role can listen, so the payload says nothing to one that cannot read the evidence.
        PERFORM pg_notify('incql_state', revision_id::text);
        INSERT INTO incql_internal.queue (assertion_id)
        SELECT s.id FROM incql.assertions s
        WHERE s.kind = 'set' AND root.assertion = ANY (s.members) AND NOT of_set
          AND s.id = (SELECT latest.id FROM incql_internal.find_assertion(s.name) latest);
        queued_a_set := FOUND;
    END IF;
    UPDATE incql_internal.stored_assertions
    SET assertion_id = revision_id, is_set = of_set, has_profile = root.profile IS NOT NULL,
        rule_version = root.rule_version, basis = new_basis, judged_at = judged, root_state = new_state
    WHERE name = root.assertion;
    RETURN queued_a_set;
END
$$;

CREATE FUNCTION incql_internal.refresh_assertion(assertion text, from_nothing boolean) RETURNS bigint
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_refresh_assertion';

CREATE FUNCTION incql_internal.refresh(assertion text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scopes bigint := 0;
    outdated text;
BEGIN
    IF assertion IS NOT NULL THEN
        RETURN incql_internal.refresh_assertion((incql_internal.current_assertion(assertion)).name, false);
    END IF;
    PERFORM incql_internal.flush_lineage();
    -- The first round queues the sets whose members it changed.
    FOR round IN 1..2 LOOP
        FOR outdated IN SELECT DISTINCT name FROM incql_internal.outdated_assertions ORDER BY name LOOP
            scopes := scopes + incql_internal.refresh_assertion(outdated, false);
        END LOOP;
    END LOOP;
    RETURN scopes;
END
$$;

CREATE FUNCTION incql.refresh(assertion text DEFAULT NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.refresh IS
    'Brings stored state up to date, as the worker does. Returns how many scopes it reduced.';
GRANT EXECUTE ON FUNCTION incql.refresh TO incql_writer;

-- The one assertion that is named, or all.
CREATE FUNCTION incql_internal.named_or_all(assertion text) RETURNS SETOF text LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (incql_internal.current_assertion(assertion)).name WHERE assertion IS NOT NULL
    UNION ALL
    SELECT name FROM incql.assertions WHERE assertion IS NULL AND revision = 1
    ORDER BY 1;
END;

CREATE FUNCTION incql_internal.rebuild(assertion text) RETURNS bigint LANGUAGE sql
RETURN (SELECT coalesce(sum(incql_internal.refresh_assertion(name, true)), 0)
        FROM incql_internal.named_or_all(assertion) AS name);

CREATE FUNCTION incql.rebuild(assertion text DEFAULT NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.rebuild IS
    'Replaces stored state with a reduction of the observations. Returns how many scopes it stored.';
GRANT EXECUTE ON FUNCTION incql.rebuild TO incql_writer;

CREATE FUNCTION incql_internal.is_up_to_date(assertion text, scope text) RETURNS boolean
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_is_up_to_date';
CREATE FUNCTION incql_internal.unstored_rows(assertion text) RETURNS SETOF incql.projection
LANGUAGE c STABLE STRICT ROWS 3 AS 'MODULE_PATHNAME', 'incql_unstored_rows';
GRANT EXECUTE ON FUNCTION incql_internal.is_up_to_date, incql_internal.unstored_rows TO incql_reader;

CREATE VIEW incql.current_state AS
SELECT s.assertion, s.scope, s.lifecycle, s.outcome, s.assurance, s.assurance_summary,
       s.own_assurance, s.evidence, s.depth, s.is_leaf, s.leaves, s.attested_leaves,
       s.proven_leaves, s.sampled_leaves, s.unknown_leaves, s.verified_leaves, s.waived_leaves,
       s.combined_leaves, s.missing_leaves, s.passed_leaves, s.failed_leaves, s.mixed_leaves,
       s.errored_leaves, s.skipped_leaves, s.unsupported_leaves, s.undetermined_leaves, s.covered,
       s.total, s.observation_ids, s.revision, s.profile, s.context, s.rule_version, s.diagnostics
FROM incql_internal.stored_scopes s
WHERE s.is_shown AND incql_internal.is_up_to_date(s.assertion, s.scope)
UNION ALL
SELECT a.name, p.scope, p.lifecycle, p.outcome, p.assurance, p.assurance_summary,
       p.own_assurance, p.evidence, p.depth, p.is_leaf, p.leaves, p.attested_leaves,
       p.proven_leaves, p.sampled_leaves, p.unknown_leaves, p.verified_leaves, p.waived_leaves,
       p.combined_leaves, p.missing_leaves, p.passed_leaves, p.failed_leaves, p.mixed_leaves,
       p.errored_leaves, p.skipped_leaves, p.unsupported_leaves, p.undetermined_leaves, p.covered,
       p.total, p.observation_ids, p.revision, p.profile, p.context, p.rule_version, p.diagnostics
FROM incql.assertions a, incql_internal.unstored_rows(a.name) p
WHERE a.revision = 1;
COMMENT ON VIEW incql.current_state IS
    'incql.project() of every assertion, now. What is not yet stored is reduced as it is read.';
GRANT SELECT ON incql.current_state TO incql_reader;

CREATE FUNCTION incql.check_stored_state(assertion text DEFAULT NULL)
RETURNS TABLE (scope text, stored jsonb, projected jsonb) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT d.* FROM incql_internal.named_or_all(assertion) AS name, LATERAL (
        SELECT scope, s.state, p.state
        FROM (SELECT c.scope, to_jsonb(c) AS state FROM incql.current_state c WHERE c.assertion = name) s
        FULL JOIN (SELECT r.scope, to_jsonb(r) AS state FROM incql.project(name) r) p USING (scope)
        WHERE s.state IS DISTINCT FROM p.state) d;
END;
COMMENT ON FUNCTION incql.check_stored_state IS
    'A row for each scope at which incql.current_state differs from incql.project(); none when sound.';
GRANT EXECUTE ON FUNCTION incql.check_stored_state, incql_internal.named_or_all,
                          incql_internal.current_assertion, incql_internal.find_assertion,
                          incql_internal.require TO incql_reader;
