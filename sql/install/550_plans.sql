-- An observation that follows a plan has "plan:ID" among its evidence, and "observation:ID" for
-- each check of a constraint that it rests on.
CREATE TABLE incql.plans (
    id                   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at          timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by          text NOT NULL DEFAULT incql_internal.caller(),
    assertion_id         bigint NOT NULL,
    run_id               bigint,
    status               text NOT NULL,
    requested_assurance  incql.assurance NOT NULL,
    strategy             text,
    fallback             text,
    steps                jsonb NOT NULL,
    rewrites             jsonb NOT NULL,
    constraint_ids       bigint[] NOT NULL,
    required_evidence    jsonb NOT NULL,
    available_evidence   jsonb NOT NULL,
    rejected             jsonb NOT NULL,
    coverage             jsonb NOT NULL,
    estimated_seconds    numeric,
    adapter_requirements jsonb NOT NULL,
    profile              text COLLATE "C" NOT NULL,
    profile_version      integer NOT NULL,
    diagnostics          incql.diagnostics NOT NULL
);
CREATE INDEX ON incql.plans (assertion_id, id);
CREATE INDEX ON incql.plans (run_id) WHERE run_id IS NOT NULL;
CALL incql_internal.keep_records('incql.plans');
COMMENT ON TABLE incql.plans IS 'How an assertion is to be checked, and why that is sound.';
COMMENT ON COLUMN incql.plans.run_id IS 'The run that follows it; NULL if it was only planned.';
COMMENT ON COLUMN incql.plans.status IS
    'ready, blocked (until an approver acts) or unavailable (nothing gives the assurance).';
COMMENT ON COLUMN incql.plans.fallback IS 'The strategy that runs if a precondition fails.';
COMMENT ON COLUMN incql.plans.constraint_ids IS 'The constraints that the strategy requires.';
COMMENT ON COLUMN incql.plans.coverage IS 'What will be compared, and the omissions.';

CREATE TABLE incql.plan_decisions (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    plan_id     bigint NOT NULL UNIQUE,
    decision    text NOT NULL,
    reason      text NOT NULL
);
CALL incql_internal.keep_records('incql.plan_decisions');
COMMENT ON TABLE incql.plan_decisions IS 'Whether an approver approved or rejected a blocked plan.';

-- Such a run, which is never a set's own, is left open and alone.
CREATE FUNCTION incql_internal.awaits_approval(run bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM incql.plans p
               WHERE p.run_id = run AND p.status = 'blocked'
                 AND NOT EXISTS (SELECT FROM incql.plan_decisions d
                                 WHERE d.plan_id = p.id AND d.decision = 'approved'));

-- Whether a run must stay open: it has a part that was blocked, and has yet to be checked.
CREATE FUNCTION incql_internal.has_blocked_work(run bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM incql_internal.open_parts(run) AS part
               JOIN incql.plans p ON p.run_id = part AND p.status = 'blocked'
               WHERE NOT EXISTS (SELECT FROM incql.observations o
                                 WHERE o.run_id = part AND o.check_name <> 'population'));

-- Whether nothing can be done for a run, or a set's, until an approver acts.
CREATE FUNCTION incql_internal.is_held(run bigint) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT coalesce(every(incql_internal.awaits_approval(part)), false)
        FROM incql_internal.open_parts(run) AS part);
GRANT EXECUTE ON FUNCTION incql_internal.is_held, incql_internal.awaits_approval,
    incql_internal.has_blocked_work, incql_internal.open_parts TO incql_reader;

CREATE FUNCTION incql_internal.store_plan(
    assertion_id bigint, run bigint, profile text, document jsonb, constraint_ids bigint[])
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.plans
        (assertion_id, run_id, status, requested_assurance, strategy, fallback, steps, rewrites,
         constraint_ids, required_evidence, available_evidence, rejected, coverage, estimated_seconds,
         adapter_requirements, profile, profile_version, diagnostics)
    SELECT store_plan.assertion_id, run, d.status, d.requested_assurance, d.strategy, d.fallback,
           d.steps, d.rewrites, array_remove(store_plan.constraint_ids, NULL), d.required_evidence,
           d.available_evidence, d.rejected, d.coverage, d.estimated_seconds, d.adapter_requirements,
           p.name, p.version, d.diagnostics
    FROM jsonb_to_record(document) AS d (
             status text, requested_assurance text, strategy text, fallback text, steps jsonb,
             rewrites jsonb, required_evidence jsonb, available_evidence jsonb, rejected jsonb,
             coverage jsonb, estimated_seconds numeric, adapter_requirements jsonb, diagnostics jsonb),
         incql_internal.named_profile(store_plan.profile) p
    RETURNING id;
END;

CREATE FUNCTION incql_internal.plan_of_run(run bigint)
RETURNS TABLE (evidence text[], strategy text, checks_key boolean, proof_artifact bigint,
               is_blocked boolean, is_approved boolean, diagnostics jsonb)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT array_remove(ARRAY['plan:' || p.id, 'plan_decision:' || d.id], NULL), p.strategy,
           p.steps @> '[{"action": "verify_unique"}]', (p.steps -> -1 -> 'proof_artifact_id')::bigint,
           incql_internal.awaits_approval(run), d.decision = 'approved', p.diagnostics::jsonb
    FROM incql.plans p LEFT JOIN incql.plan_decisions d ON d.plan_id = p.id
    WHERE p.run_id = run;
END;
