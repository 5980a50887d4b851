CREATE TABLE incql.runs (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by       text NOT NULL DEFAULT incql_internal.caller(),
    assertion_id      bigint NOT NULL,
    set_run_id        bigint,
    origin            text NOT NULL,
    profile           text COLLATE "C" NOT NULL,
    profile_version   integer NOT NULL,
    digest_algorithm  text,
    source_profile    text,
    target_profile    text,
    source_snapshot   text COLLATE "C",
    target_snapshot   text COLLATE "C",
    source_commitment text COLLATE "C",
    target_commitment text COLLATE "C",
    watermark         timestamptz,
    stream_position   bigint,
    adapter           text,
    binding           jsonb NOT NULL DEFAULT '{}'
);
CREATE INDEX ON incql.runs (assertion_id, id);
CREATE INDEX ON incql.runs (set_run_id) WHERE set_run_id IS NOT NULL;
CALL incql_internal.keep_records('incql.runs');
COMMENT ON TABLE incql.runs IS
    'Attempts to evaluate an assertion. recorded_at is the start, and recorded_by the owner.';
COMMENT ON COLUMN incql.runs.origin IS
    'reported (by a job), engine, approval (a waiver or a revocation), or imported (from a bundle).';
COMMENT ON COLUMN incql.runs.set_run_id IS 'The run of a set that this run is part of.';
COMMENT ON COLUMN incql.runs.digest_algorithm IS 'The profile''s, if the run named its profile.';
COMMENT ON COLUMN incql.runs.binding IS 'How the run was bound to its inputs, and its own options.';

CREATE TABLE incql.run_endings (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    run_id      bigint NOT NULL UNIQUE,
    status      text NOT NULL
);
CALL incql_internal.keep_records('incql.run_endings');
COMMENT ON TABLE incql.run_endings IS
    'How and when each run ended: complete, errored or cancelled. It says nothing of the verdict.';

CREATE TABLE incql.read_points (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    run_id      bigint NOT NULL,
    extent      text NOT NULL,
    relation    text COLLATE "C" NOT NULL,
    side        text NOT NULL,
    snapshot    text COLLATE "C",
    layout      jsonb NOT NULL,
    mark        jsonb
);
CREATE INDEX ON incql.read_points (run_id, id);
CALL incql_internal.keep_records('incql.read_points');
COMMENT ON TABLE incql.read_points IS 'What each relation looked like when one of the engine''s runs read it.';
COMMENT ON COLUMN incql.read_points.extent IS 'The scopes that the run covered, as confirmed under its locks.';
COMMENT ON COLUMN incql.read_points.snapshot IS 'NULL if the run went on in batches, each of which cites its own.';
COMMENT ON COLUMN incql.read_points.layout IS 'Hashes of the relation''s identity, definition and storage.';
COMMENT ON COLUMN incql.read_points.side IS
    'source or target of a comparison, subject of another check, or other if a subquery or a function read it.';
COMMENT ON COLUMN incql.read_points.mark IS 'The transaction ids and the count from which incql.changed_since() works.';

-- The latest run that sought evidence. Its profile is the revision's current one.
CREATE FUNCTION incql_internal.latest_run(assertion_id bigint, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.runs LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql.runs r
    WHERE r.assertion_id = latest_run.assertion_id AND r.origin <> 'approval'
      AND (as_of IS NULL OR r.recorded_at <= as_of)
    ORDER BY r.id DESC LIMIT 1;
END;

CREATE FUNCTION incql_internal.require_own_run(run bigint) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'incql_require_own_run';

CREATE FUNCTION incql_internal.open_run(draft incql.runs) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    required CONSTANT text[] :=
        (SELECT a.required_profiles FROM incql.assertions a WHERE a.id = draft.assertion_id);
    run_id bigint;
BEGIN
    IF required <> '{}'
       AND NOT required && ARRAY[draft.profile, draft.profile || '@' || draft.profile_version] THEN
        RAISE EXCEPTION 'the assertion does not allow the profile "%"', draft.profile USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = format('It requires one of: %s.', array_to_string(required, ', ')),
            HINT = 'Name one of those profiles, or declare the assertion again.';
    END IF;
    PERFORM incql_internal.mention_snapshot(draft.source_snapshot, 'snapshot');
    PERFORM incql_internal.mention_snapshot(draft.target_snapshot, 'snapshot');
    PERFORM incql_internal.mention_snapshot(draft.source_commitment, 'commitment');
    PERFORM incql_internal.mention_snapshot(draft.target_commitment, 'commitment');
    INSERT INTO incql.runs
        (assertion_id, set_run_id, origin, profile, profile_version, digest_algorithm,
         source_profile, target_profile, source_snapshot, target_snapshot, source_commitment,
         target_commitment, watermark, stream_position, adapter, binding)
    VALUES (draft.assertion_id, draft.set_run_id, draft.origin, draft.profile, draft.profile_version,
            draft.digest_algorithm, draft.source_profile, draft.target_profile,
            draft.source_snapshot, draft.target_snapshot, draft.source_commitment,
            draft.target_commitment, draft.watermark, draft.stream_position, draft.adapter,
            coalesce(draft.binding, '{}'))
    RETURNING id INTO run_id;
    RETURN run_id;
END
$$;

CREATE FUNCTION incql_internal.end_run(run bigint, status text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO incql.run_endings (run_id, status) VALUES (run, status) ON CONFLICT DO NOTHING;
END;

-- Opens a job's run of one assertion, and of each member if it is a set.
CREATE FUNCTION incql_internal.open_reported_run(draft incql.runs, name text, reference text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
    latest CONSTANT incql.runs := (SELECT r FROM incql_internal.latest_run(assertion.id) r);
    run incql.runs := draft;
    profile incql.profiles;
BEGIN
    -- With no profile named it stays the same, or starting a run would hide what has failed.
    SELECT * INTO profile FROM incql_internal.named_profile(
        coalesce(reference, latest.profile || '@' || latest.profile_version, 'exact'));
    IF NOT FOUND THEN
        PERFORM incql_internal.check_profile_name(reference);
        profile := incql_internal.revise_profile(reference, NULL, false);
    END IF;
    run.assertion_id := assertion.id;
    run.profile := profile.name;
    run.profile_version := profile.version;
    run.source_profile := coalesce(draft.source_profile, latest.source_profile);
    run.target_profile := coalesce(draft.target_profile, latest.target_profile);
    run.digest_algorithm := CASE WHEN reference IS NOT NULL THEN profile.digest_algorithm END;
    run.id := incql_internal.open_run(run);

    IF draft.set_run_id IS NULL THEN
        draft.set_run_id := run.id;
        PERFORM incql_internal.open_reported_run(draft, member, reference)
        FROM unnest(assertion.members) AS member;
    END IF;
    RETURN run.id;
END
$$;

CREATE FUNCTION incql_internal.start_run(
    assertion text, source_snapshot text, target_snapshot text, profile text, watermark timestamptz,
    stream_position bigint, source_commitment text, target_commitment text, source_profile text,
    target_profile text, adapter text, binding jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.runs;
BEGIN
    IF NOT isfinite(watermark) OR stream_position < 0 THEN
        RAISE EXCEPTION 'impossible time or position' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'watermark is finite, and stream_position is not negative.',
            HINT = 'Leave it out if it is unknown.';
    END IF;
    SELECT 'reported', source_snapshot, target_snapshot, watermark, stream_position,
           source_commitment, target_commitment, source_profile, target_profile,
           incql_internal.without_credentials(adapter), incql_internal.json_without_credentials(binding)
    INTO draft.origin, draft.source_snapshot, draft.target_snapshot, draft.watermark,
         draft.stream_position, draft.source_commitment, draft.target_commitment,
         draft.source_profile, draft.target_profile, draft.adapter, draft.binding;
    RETURN incql_internal.open_reported_run(draft, assertion, profile);
END
$$;

CREATE FUNCTION incql.start_run(
    assertion text, source_snapshot text DEFAULT NULL, target_snapshot text DEFAULT NULL,
    profile text DEFAULT NULL, watermark timestamptz DEFAULT NULL, stream_position bigint DEFAULT NULL,
    source_commitment text DEFAULT NULL, target_commitment text DEFAULT NULL,
    source_profile text DEFAULT NULL, target_profile text DEFAULT NULL, adapter text DEFAULT NULL,
    binding jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.start_run IS
    'Starts a run of an assertion or a set, for a job that reports its own observations.';
GRANT EXECUTE ON FUNCTION incql.start_run TO incql_writer;
