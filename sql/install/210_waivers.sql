-- Appends a waiver or a revocation, in a run of its own and the context of what it is about. Several
-- people may share the role that recorded_by names, so it also keeps the login.
CREATE FUNCTION incql_internal.record_approval(draft incql.observations) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    run incql.runs;
BEGIN
    SELECT draft.assertion_id, 'approval', draft.profile, draft.profile_version
    INTO run.assertion_id, run.origin, run.profile, run.profile_version;
    run.id := incql_internal.open_run(run);
    INSERT INTO incql.observations
        (run_id, origin, event_time, assertion_id, profile, profile_version, scope, check_name,
         source_snapshot, target_snapshot, watermark, stream_position, lifecycle, outcome, assurance,
         finality, basis, supersedes, waived_observations, waived_checks, expires_at, reason,
         waiver_source, evidence, details)
    VALUES (run.id, run.origin, clock_timestamp(), draft.assertion_id, draft.profile,
            draft.profile_version, draft.scope, draft.check_name, draft.source_snapshot,
            draft.target_snapshot, draft.watermark, draft.stream_position, draft.lifecycle,
            draft.outcome, draft.assurance, draft.finality, draft.basis, draft.supersedes,
            draft.waived_observations, draft.waived_checks, draft.expires_at, draft.reason,
            draft.waiver_source, draft.evidence, jsonb_build_object('login', SESSION_USER))
    RETURNING id INTO draft.id;
    PERFORM incql_internal.end_run(run.id, 'complete');
    RETURN draft.id;
END
$$;

-- What a waiver of this scope would name now, and the observation whose context it takes.
CREATE FUNCTION incql_internal.waivable(
    scope text, OUT observations bigint[], OUT checks text[], OUT outcome incql.outcome,
    OUT context_of bigint)
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_waivable';

CREATE FUNCTION incql_internal.waive(
    scope text, reason text, evidence text, source text, expires_at timestamptz)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named record;
    draft incql.observations;
BEGIN
    PERFORM incql_internal.require(scope, 'scope');
    source := coalesce(source, incql_internal.caller());
    IF (reason ~ '\S' AND evidence ~ '\S' AND source ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'a waiver needs a reason, a source and evidence' USING
            ERRCODE = 'IQ013',
            DETAIL = 'At least one of them is NULL or blank.',
            HINT = 'Say why the exception is accepted, and refer to a ticket or a document.';
    END IF;
    IF expires_at <= clock_timestamp() THEN
        RAISE EXCEPTION 'the waiver would already have expired' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('expires_at is %s.', expires_at),
            HINT = 'Give a time in the future, or none.';
    END IF;

    -- A set shows each member's scope below its own name.
    IF EXISTS (SELECT FROM incql_internal.find_assertion(incql_internal.root_scope(scope)) a
               WHERE split_part(scope, '/', 2) = ANY (a.members)) THEN
        scope := substr(scope, strpos(scope, '/') + 1);
    END IF;
    SELECT * INTO named FROM incql_internal.waivable(scope);
    SELECT * INTO STRICT draft FROM incql.observations o WHERE o.id = named.context_of;
    draft.check_name := 'waiver';
    draft.basis := 'waiver';
    draft.lifecycle := 'complete';
    draft.outcome := named.outcome;
    draft.assurance := 'waived';
    draft.finality := 'final';
    draft.supersedes := NULL;
    draft.waived_observations := named.observations;
    draft.waived_checks := named.checks;
    draft.expires_at := expires_at;
    draft.reason := reason;
    draft.waiver_source := source;
    draft.evidence := ARRAY[evidence];

    -- A retry must not leave a twin that stays in force when this waiver is revoked.
    RETURN coalesce((
        SELECT min(w.id) FROM incql.observations w
        WHERE w.assertion_id = draft.assertion_id AND w.scope = draft.scope
          AND w.assurance = 'waived' AND w.recorded_by = incql_internal.caller()
          AND coalesce(w.details ->> 'login', SESSION_USER) = SESSION_USER
          AND (w.profile, w.profile_version, w.waived_observations, w.waived_checks, w.expires_at,
               w.reason, w.waiver_source, w.evidence) IS NOT DISTINCT FROM
              (draft.profile, draft.profile_version, draft.waived_observations, draft.waived_checks,
               draft.expires_at, draft.reason, draft.waiver_source, draft.evidence)
          AND NOT EXISTS (SELECT FROM incql.observations later WHERE later.supersedes = w.id)
    ), incql_internal.record_approval(draft));
END
$$;

CREATE FUNCTION incql.waive(
    scope text, reason text, evidence text, source text DEFAULT NULL,
    expires_at timestamptz DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.waive IS
    'Accepts what did not pass at one scope. The failure stays on record, and is never a pass.';
GRANT EXECUTE ON FUNCTION incql.waive TO incql_approver;

CREATE FUNCTION incql_internal.require_correctable(observation bigint) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_require_correctable';

CREATE FUNCTION incql_internal.revoke(observation bigint, reason text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.observations;
    earlier bigint;
BEGIN
    PERFORM incql_internal.require(observation, 'observation');
    IF (reason ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'a revocation needs a reason' USING
            ERRCODE = 'IQ022',
            DETAIL = 'The reason is NULL or blank.',
            HINT = 'Say what was wrong with the observation.';
    END IF;
    PERFORM incql_internal.require_correctable(observation);
    SELECT min(o.id) INTO earlier FROM incql.observations o
    WHERE o.supersedes = observation AND o.finality = 'revoked';
    IF earlier IS NOT NULL THEN
        RETURN earlier;
    END IF;

    SELECT * INTO STRICT draft FROM incql.observations o WHERE o.id = observation;
    draft.basis := 'revocation';
    draft.lifecycle := 'superseded';
    draft.outcome := 'undetermined';
    draft.assurance := 'unknown';
    draft.finality := 'revoked';
    draft.supersedes := observation;
    draft.waived_observations := NULL;
    draft.waived_checks := NULL;
    draft.expires_at := NULL;
    draft.reason := reason;
    draft.waiver_source := NULL;
    draft.evidence := ARRAY[]::text[];
    RETURN incql_internal.record_approval(draft);
END
$$;

CREATE FUNCTION incql.revoke(observation bigint, reason text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.revoke IS
    'Withdraws an observation or a waiver. What it had displaced does not come back.';
GRANT EXECUTE ON FUNCTION incql.revoke TO incql_writer;
