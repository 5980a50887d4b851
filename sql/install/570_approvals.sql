-- Runs whose plan is blocked until an approver acts.

-- The caller's blocked run that a request repeats, if no other run has come since. The repeat goes on
-- with it, unless a background process will. PL/pgSQL, as the queue of those is made later.
CREATE FUNCTION incql_internal.find_blocked_run(assertion bigint, reference text, request jsonb, wanted text)
RETURNS SETOF bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('incql.plans'::regclass::integer, hashint8(assertion));
    RETURN QUERY
    SELECT r.id
    FROM incql_internal.latest_run(assertion) r
    JOIN incql_internal.named_profile(reference) f ON (f.name, f.version) = (r.profile, r.profile_version)
    JOIN incql.plans p ON p.run_id = r.id AND p.strategy = wanted
    WHERE r.binding - '{extent,layout}'::text[] = request AND r.recorded_by = incql_internal.caller()
      AND r.set_run_id IS NULL
      AND incql_internal.has_blocked_work(r.id)
      AND NOT EXISTS (SELECT FROM incql_internal.submissions s WHERE s.run_id = r.id);
END
$$;

-- Decides a run's plan, or those of a set's members. Returns each run that it decided, with the run
-- that it is part of and, if that was submitted, the role that its runner connects as.
CREATE FUNCTION incql_internal.decide_run(run bigint, verdict text, why text)
RETURNS TABLE (part bigint, whole bigint, login bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require(run, 'run'), incql_internal.require_record('incql.runs', run);
    IF (why ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'a decision needs a reason' USING
            ERRCODE = 'invalid_parameter_value', DETAIL = 'The reason is NULL or blank.',
            HINT = 'Say why the plan may or may not run.';
    END IF;
    IF verdict = 'approved'
       AND (SELECT r.recorded_by FROM incql.runs r WHERE r.id = run) = incql_internal.caller()
       AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = incql_internal.caller()) THEN
        RAISE EXCEPTION 'permission denied to approve your own run' USING
            ERRCODE = 'insufficient_privilege', DETAIL = 'An approval is a second role''s word.',
            HINT = 'Ask another member of incql_approver.';
    END IF;
    RETURN QUERY
    WITH decided AS (
        INSERT INTO incql.plan_decisions (plan_id, decision, reason)
        SELECT p.id, verdict, why FROM incql_internal.open_parts(run) AS open_part
        JOIN incql.plans p ON p.run_id = open_part AND p.status = 'blocked'
        ON CONFLICT DO NOTHING RETURNING plan_id
    )
    SELECT r.id, coalesce(r.set_run_id, r.id), incql_internal.runner_login(coalesce(r.set_run_id, r.id))
    FROM decided JOIN incql.plans p ON p.id = decided.plan_id JOIN incql.runs r ON r.id = p.run_id;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'run % awaits no approval', run USING
            ERRCODE = 'IQ050', DETAIL = 'It was never blocked, has been decided, or has ended.',
            HINT = 'incql.pending_approvals lists those that do.';
    END IF;
END
$$;

CREATE FUNCTION incql.approve_run(run bigint, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_approve_run';
COMMENT ON FUNCTION incql.approve_run IS 'Lets a blocked run go on, with its owner''s rights.';

CREATE FUNCTION incql.reject_run(run bigint, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_reject_run';
COMMENT ON FUNCTION incql.reject_run IS 'Ends a blocked run as cancelled.';
GRANT EXECUTE ON FUNCTION incql.approve_run, incql.reject_run TO incql_approver;

CREATE VIEW incql.pending_approvals AS
SELECT p.run_id, p.id AS plan_id, a.name AS assertion, p.recorded_by AS owner, p.recorded_at AS since,
       p.strategy, p.estimated_seconds, p.diagnostics::jsonb
FROM incql.plans p JOIN incql.assertions a ON a.id = p.assertion_id
WHERE p.status = 'blocked' AND incql_internal.awaits_approval(p.run_id)
  AND NOT EXISTS (SELECT FROM incql.run_endings e WHERE e.run_id = p.run_id);
COMMENT ON VIEW incql.pending_approvals IS 'The runs that are blocked until an approver acts.';
GRANT SELECT ON incql.pending_approvals TO incql_reader;
