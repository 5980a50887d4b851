-- Names are not unique, so that writers who meet a new name at once need not wait for each other.
CREATE TABLE incql.snapshots (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by   text NOT NULL DEFAULT incql_internal.caller(),
    name          text COLLATE "C" NOT NULL,
    kind          text NOT NULL,
    capture_basis incql.capture_basis NOT NULL,
    authority     text,
    captured_at   timestamptz,
    location      text,
    version       text,
    diagnostics   incql.diagnostics NOT NULL DEFAULT '[]'
);
CREATE INDEX ON incql.snapshots (name);
CALL incql_internal.keep_records('incql.snapshots');
COMMENT ON TABLE incql.snapshots IS
    'References to the snapshots and commitments that checks ran against. '
    'The first row of a name and kind is the one that counts.';
COMMENT ON COLUMN incql.snapshots.kind IS 'snapshot or commitment.';

-- Records a name that is new as user_declared.
CREATE FUNCTION incql_internal.mention_snapshot(name text, kind text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM incql_internal.require_name(name, 'a ' || kind || '''s name');
    INSERT INTO incql.snapshots (name, kind, capture_basis)
    SELECT name, kind, 'user_declared'
    WHERE NOT EXISTS (SELECT FROM incql.snapshots s
                      WHERE s.name = mention_snapshot.name AND s.kind = mention_snapshot.kind);
END
$$;

CREATE FUNCTION incql_internal.declare_snapshot(
    name text, authority text, captured_at timestamptz, capture_basis incql.capture_basis,
    location text, version text, kind text, diagnostics jsonb)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known incql.snapshots;
BEGIN
    PERFORM incql_internal.require_name(name, 'name');
    PERFORM incql_internal.require(capture_basis, 'capture_basis');
    PERFORM incql_internal.require_choice(kind, 'kind', 'snapshot', 'commitment');
    IF capture_basis = 'internally_computed' THEN
        RAISE EXCEPTION 'only the engine records a reference as internally_computed' USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'That basis says that this extension took the snapshot itself.',
            HINT = 'Use connector_attested, external_artifact, trusted_party or user_declared.';
    END IF;

    authority := incql_internal.without_credentials(authority);
    location := incql_internal.without_credentials(location);
    SELECT * INTO known FROM incql.snapshots s WHERE s.name = name AND s.kind = kind
    ORDER BY s.id LIMIT 1;
    IF NOT FOUND THEN
        INSERT INTO incql.snapshots AS s
            (name, kind, capture_basis, authority, captured_at, location, version, diagnostics)
        VALUES (name, kind, capture_basis, authority, captured_at, location, version,
                coalesce(diagnostics, '[]'))
        RETURNING s.* INTO known;
    ELSIF (known.capture_basis, known.authority, known.captured_at, known.location, known.version)
          IS DISTINCT FROM (capture_basis, authority, captured_at, location, version) THEN
        RAISE EXCEPTION '% "%" is already recorded with other facts', kind, name USING
            ERRCODE = 'duplicate_object',
            DETAIL = 'Evidence may rest on what was recorded, so it cannot change.',
            HINT = 'Declare a reference before its first use, or choose a new name.';
    END IF;
    RETURN known.id;
END
$$;

CREATE FUNCTION incql.declare_snapshot(
    name text, authority text DEFAULT NULL, captured_at timestamptz DEFAULT NULL,
    capture_basis incql.capture_basis DEFAULT 'user_declared', location text DEFAULT NULL,
    version text DEFAULT NULL, kind text DEFAULT 'snapshot', diagnostics jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_snapshot IS
    'Records a snapshot or commitment reference, with who took it, when and how.';
GRANT EXECUTE ON FUNCTION incql.declare_snapshot TO incql_writer;
