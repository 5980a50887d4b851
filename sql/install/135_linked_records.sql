-- Records that verification evidence may link to. The projection reads none of them: a job's
-- success, or a quality status, says nothing about assurance.

CREATE TABLE incql.execution_observations (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    job         text NOT NULL,
    status      text NOT NULL,
    run_id      bigint,
    adapter     text,
    started_at  timestamptz,
    ended_at    timestamptz,
    inputs      text[] NOT NULL,
    outputs     text[] NOT NULL,
    diagnostics incql.diagnostics NOT NULL
);
CREATE INDEX ON incql.execution_observations (run_id) WHERE run_id IS NOT NULL;
CALL incql_internal.keep_records('incql.execution_observations');
COMMENT ON TABLE incql.execution_observations IS
    'Attempts to run a job. That one succeeded never implies that a check passed.';

CREATE FUNCTION incql_internal.record_execution(
    job text, status text, run bigint, adapter text, started_at timestamptz, ended_at timestamptz,
    inputs text[], outputs text[], diagnostics jsonb)
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.require_name(job, 'job'),
           incql_internal.require_choice(status, 'status', 'running', 'succeeded', 'failed',
                                         'cancelled'),
           incql_internal.require_own_run(run);
    INSERT INTO incql.execution_observations
        (job, status, run_id, adapter, started_at, ended_at, inputs, outputs, diagnostics)
    VALUES (job, status, run, incql_internal.without_credentials(adapter), started_at, ended_at,
            incql_internal.name_list(incql_internal.names_without_credentials(inputs), 'inputs'),
            incql_internal.name_list(incql_internal.names_without_credentials(outputs), 'outputs'),
            coalesce(diagnostics, '[]'))
    RETURNING id;
END;

CREATE FUNCTION incql.record_execution(
    job text, status text, run bigint DEFAULT NULL, adapter text DEFAULT NULL,
    started_at timestamptz DEFAULT NULL, ended_at timestamptz DEFAULT NULL,
    inputs text[] DEFAULT NULL, outputs text[] DEFAULT NULL, diagnostics jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.record_execution IS
    'Records an attempt to run a job, and the verification run that it worked for, if any.';
GRANT EXECUTE ON FUNCTION incql.record_execution TO incql_writer;

CREATE TABLE incql.quality_assertions (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    name        text COLLATE "C" NOT NULL,
    subject     text NOT NULL,
    fields      text[] NOT NULL,
    predicate   text NOT NULL,
    severity    text
);
CREATE INDEX ON incql.quality_assertions (name);
CALL incql_internal.keep_records('incql.quality_assertions');
COMMENT ON TABLE incql.quality_assertions IS 'Predicates that a relation''s data should satisfy.';

CREATE FUNCTION incql_internal.declare_quality_assertion(
    name text, subject text, predicate text, fields text[], severity text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    assertion_id bigint;
BEGIN
    PERFORM incql_internal.require_name(name, 'name'), incql_internal.require_name(subject, 'subject'),
            incql_internal.require(predicate, 'predicate');
    fields := incql_internal.name_list(fields, 'fields');
    SELECT min(q.id) INTO assertion_id FROM incql.quality_assertions q
    WHERE q.name = name AND (q.subject, q.predicate, q.fields, q.severity)
                            IS NOT DISTINCT FROM (subject, predicate, fields, severity);
    IF assertion_id IS NULL THEN
        INSERT INTO incql.quality_assertions AS q (name, subject, predicate, fields, severity)
        VALUES (name, subject, predicate, fields, severity) RETURNING q.id INTO assertion_id;
    END IF;
    RETURN assertion_id;
END
$$;

CREATE FUNCTION incql.declare_quality_assertion(
    name text, subject text, predicate text, fields text[] DEFAULT NULL, severity text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_quality_assertion IS
    'Describes a quality predicate, which is never run. The same definition gives the same id.';
GRANT EXECUTE ON FUNCTION incql.declare_quality_assertion TO incql_writer;

CREATE TABLE incql.quality_observations (
    id                   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at          timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by          text NOT NULL DEFAULT incql_internal.caller(),
    quality_assertion_id bigint NOT NULL,
    status               text NOT NULL,
    event_time           timestamptz NOT NULL,
    metrics              jsonb,
    execution_id         bigint,
    diagnostics          incql.diagnostics NOT NULL
);
CREATE INDEX ON incql.quality_observations (quality_assertion_id);
CALL incql_internal.keep_records('incql.quality_observations');
COMMENT ON TABLE incql.quality_observations IS
    'Whether a quality predicate held. How that is known is a verification observation''s to say.';

CREATE FUNCTION incql_internal.observe_quality(
    quality_assertion bigint, status text, metrics jsonb, event_time timestamptz, execution bigint,
    diagnostics jsonb)
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.require(quality_assertion, 'quality_assertion'),
           incql_internal.require_record('incql.quality_assertions', quality_assertion),
           incql_internal.require_record('incql.execution_observations', execution),
           incql_internal.require_choice(status, 'status', 'passed', 'failed', 'errored', 'skipped',
                                         'unsupported');
    INSERT INTO incql.quality_observations
        (quality_assertion_id, status, event_time, metrics, execution_id, diagnostics)
    VALUES (quality_assertion, status, coalesce(event_time, clock_timestamp()), metrics, execution,
            coalesce(diagnostics, '[]'))
    RETURNING id;
END;

CREATE FUNCTION incql.observe_quality(
    quality_assertion bigint, status text, metrics jsonb DEFAULT NULL,
    event_time timestamptz DEFAULT NULL, execution bigint DEFAULT NULL, diagnostics jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.observe_quality IS 'Records whether a quality predicate held.';
GRANT EXECUTE ON FUNCTION incql.observe_quality TO incql_writer;

CREATE TABLE incql.adapter_capabilities (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    adapter     text NOT NULL,
    capability  text NOT NULL,
    coverage    text NOT NULL,
    diagnostics incql.diagnostics NOT NULL
);
CREATE INDEX ON incql.adapter_capabilities (adapter, capability);
CALL incql_internal.keep_records('incql.adapter_capabilities');
COMMENT ON TABLE incql.adapter_capabilities IS
    'What a connector can do, which is not what it has done. The latest row counts.';

CREATE FUNCTION incql_internal.declare_capability(
    adapter text, capability text, coverage text, diagnostics jsonb)
RETURNS bigint LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.require_name(adapter, 'adapter'),
           incql_internal.require_choice(
               capability, 'capability', 'snapshot_capture', 'canonical_digest',
               'cross_relation_reconciliation', 'incremental_watermark', 'verification_event_stream',
               'waiver_recording', 'cryptographic_query_proof'),
           incql_internal.require_choice(coverage, 'coverage', 'covered', 'partially_covered',
                                         'uncovered', 'unknown');
    INSERT INTO incql.adapter_capabilities (adapter, capability, coverage, diagnostics)
    VALUES (adapter, capability, coverage, coalesce(diagnostics, '[]'))
    RETURNING id;
END;

CREATE FUNCTION incql.declare_capability(
    adapter text, capability text, coverage text DEFAULT 'covered', diagnostics jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_capability IS 'Records how far an adapter covers a capability.';
GRANT EXECUTE ON FUNCTION incql.declare_capability TO incql_writer;
