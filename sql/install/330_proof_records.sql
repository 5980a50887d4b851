-- These records refer to each other by names that are digests of their content. The names have no
-- unique index, so that writers need not wait for each other: rows with one name say the same.

CREATE TABLE incql.trusted_keys (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by text NOT NULL DEFAULT incql_internal.caller(),
    key_id      text COLLATE "C" NOT NULL,
    authority   text NOT NULL,
    status      text NOT NULL,
    reason      text
);
CREATE INDEX ON incql.trusted_keys (key_id, id);
CALL incql_internal.keep_records('incql.trusted_keys');
COMMENT ON TABLE incql.trusted_keys IS
    'Each time that a public key was trusted or retired. The latest row of a key counts.';
COMMENT ON COLUMN incql.trusted_keys.status IS 'trusted or retired.';

CREATE TABLE incql.verifier_profiles (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by     text NOT NULL DEFAULT incql_internal.caller(),
    name            text COLLATE "C" NOT NULL,
    proof_system    text NOT NULL,
    status          text NOT NULL,
    function_name   text,
    function_digest text,
    description     text
);
CREATE INDEX ON incql.verifier_profiles (name, id);
CALL incql_internal.keep_records('incql.verifier_profiles');
COMMENT ON TABLE incql.verifier_profiles IS
    'Each time that a verifier was registered or retired. The latest row of a name counts.';
COMMENT ON COLUMN incql.verifier_profiles.status IS 'active or retired.';
COMMENT ON COLUMN incql.verifier_profiles.function_name IS 'NULL for the built-in verifier.';

CREATE TABLE incql.commitments (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by   text NOT NULL DEFAULT incql_internal.caller(),
    name          text COLLATE "C" NOT NULL,
    relation      text COLLATE "C" NOT NULL,
    scheme        text NOT NULL,
    root          text NOT NULL,
    committed_at  timestamptz NOT NULL,
    capture_basis incql.capture_basis NOT NULL,
    key_id        text COLLATE "C",
    document      jsonb NOT NULL
);
CREATE INDEX ON incql.commitments (name);
CREATE INDEX ON incql.commitments (relation);
CALL incql_internal.keep_records('incql.commitments');
COMMENT ON TABLE incql.commitments IS 'Commitments to the rows of a relation, made here or received.';
COMMENT ON COLUMN incql.commitments.name IS
    'The digest of the document. Runs and observations have it as their source_commitment.';
COMMENT ON COLUMN incql.commitments.relation IS 'The name that this database has for the relation.';
COMMENT ON COLUMN incql.commitments.key_id IS 'The key whose signature on it holds, if any.';

CREATE TABLE incql.verifier_statements (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by     text NOT NULL DEFAULT incql_internal.caller(),
    name            text COLLATE "C" NOT NULL,
    verifier        text COLLATE "C" NOT NULL,
    commitment      text COLLATE "C" NOT NULL,
    claim           text NOT NULL,
    supported_scope jsonb NOT NULL,
    excluded_scope  jsonb NOT NULL
);
CREATE INDEX ON incql.verifier_statements (name);
CALL incql_internal.keep_records('incql.verifier_statements');
COMMENT ON TABLE incql.verifier_statements IS
    'What a proof claims about a commitment, and what it leaves out.';
COMMENT ON COLUMN incql.verifier_statements.name IS
    'The statement''s identity: the digest of the five fields that follow, in canonical JSON.';

CREATE TABLE incql.proof_artifacts (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by   text NOT NULL DEFAULT incql_internal.caller(),
    name          text COLLATE "C" NOT NULL,
    commitment_id bigint NOT NULL,
    statement_id  bigint NOT NULL,
    byte_count    bigint NOT NULL,
    restricted_id bigint NOT NULL
);
CREATE INDEX ON incql.proof_artifacts (commitment_id);
CALL incql_internal.keep_records('incql.proof_artifacts');
COMMENT ON TABLE incql.proof_artifacts IS
    'Proofs that were received. That one is here does not say that it holds: see proof_checks.';
COMMENT ON COLUMN incql.proof_artifacts.restricted_id IS
    'The proof''s evidence, which can hold keys of rows.';

CREATE TABLE incql.proof_checks (
    id                  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at         timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by         text NOT NULL DEFAULT incql_internal.caller(),
    observation_id      bigint NOT NULL,
    artifact_id         bigint,
    verifier_profile_id bigint,
    target              text COLLATE "C" NOT NULL,
    status              text NOT NULL,
    authority_status    text
);
CREATE INDEX ON incql.proof_checks (observation_id);
CREATE INDEX ON incql.proof_checks (artifact_id);
CALL incql_internal.keep_records('incql.proof_checks');
COMMENT ON TABLE incql.proof_checks IS 'Each check of a proof against a relation, and its observation.';
COMMENT ON COLUMN incql.proof_checks.status IS 'proven, failed, missing, unsupported or errored.';
COMMENT ON COLUMN incql.proof_checks.authority_status IS
    'The commitment''s at the time of the check, as in incql.commitment_authorities.';

CREATE TABLE incql.attestations (
    id             bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by    text NOT NULL DEFAULT incql_internal.caller(),
    name           text COLLATE "C" NOT NULL,
    assertion_id   bigint NOT NULL,
    status         text NOT NULL,
    key_id         text COLLATE "C",
    predicate_type text NOT NULL,
    subjects       jsonb NOT NULL,
    observation_id bigint,
    restricted_id  bigint NOT NULL
);
CREATE INDEX ON incql.attestations (name);
CALL incql_internal.keep_records('incql.attestations');
COMMENT ON TABLE incql.attestations IS 'The DSSE envelopes that were received.';
COMMENT ON COLUMN incql.attestations.name IS 'The digest of the in-toto statement.';
COMMENT ON COLUMN incql.attestations.status IS
    'Of the signature: trusted, retired, untrusted, invalid or unsigned. Only trusted is evidence.';
