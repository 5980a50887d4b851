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
                 AND NOT EXISTS (SELECT FROM incql.plan_decisions d WHERE d.plan_id = p.id));
