-- Records refer to a profile by name and version. As with snapshots these are not unique, so
-- that checks which first use the same options at once need not wait for each other.
CREATE TABLE incql.profiles (
    id               bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by      text NOT NULL DEFAULT incql_internal.caller(),
    name             text COLLATE "C" NOT NULL,
    version          integer NOT NULL,
    is_exact         boolean NOT NULL,
    digest_algorithm text,
    options          jsonb,
    description      text,
    diagnostics      incql.diagnostics NOT NULL DEFAULT '[]',
    restricted_id    bigint
);
CREATE INDEX ON incql.profiles (name, version);
CALL incql_internal.keep_records('incql.profiles');
COMMENT ON TABLE incql.profiles IS 'What "equal" means to a check: a row per version of a profile.';
COMMENT ON COLUMN incql.profiles.options IS
    'The equality options, with SQL text and salt replaced by their hash. '
    'NULL for an outside tool''s profile, which the engine cannot run.';

CREATE FUNCTION incql_internal.find_profile(name text, version integer DEFAULT NULL)
RETURNS SETOF incql.profiles LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql.profiles p
    WHERE p.name = find_profile.name AND (p.version = find_profile.version) IS NOT FALSE
    ORDER BY p.version DESC, p.id LIMIT 1;
END;

CREATE FUNCTION incql_internal.engine_digest_algorithm() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 'incql-sha256-sum-1';

-- Stores the next version of a profile, unless it says the same as the latest.
CREATE FUNCTION incql_internal.revise_profile(
    name text, options jsonb, is_exact boolean, restricted jsonb DEFAULT NULL,
    digest_algorithm text DEFAULT NULL, description text DEFAULT NULL)
RETURNS incql.profiles LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    profile incql.profiles;
BEGIN
    PERFORM incql_internal.require_name(name, 'a profile''s name');
    IF options IS NOT NULL THEN
        digest_algorithm := incql_internal.engine_digest_algorithm();
    END IF;
    SELECT * INTO profile FROM incql_internal.find_profile(name);
    IF FOUND AND (profile.options, profile.digest_algorithm)
                 IS NOT DISTINCT FROM (options, digest_algorithm)
       AND NOT incql_internal.is_erased(profile.restricted_id) THEN
        RETURN profile;
    END IF;
    INSERT INTO incql.profiles AS p
        (name, version, is_exact, digest_algorithm, options, description, diagnostics, restricted_id)
    VALUES (name, coalesce(profile.version, 0) + 1, is_exact, digest_algorithm, options, description,
            CASE WHEN NOT options ? 'salt' THEN incql_internal.diagnostic(
                'digest_unsalted',
                'A sum of row hashes resists accidents, but not someone who chooses rows to collide.',
                'Set the option salt to a value that they cannot know.') ELSE '[]' END,
            incql_internal.restrict('profile', restricted))
    RETURNING p.* INTO profile;
    RETURN profile;
END
$$;

-- The name, and the version or NULL, in "name" or "name@version".
CREATE FUNCTION incql_internal.profile_reference(reference text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN regexp_match(reference, '^(.*?)(?:@([0-9]{1,9}))?$');

-- The profile that "name" or "name@version" means. "exact" is built in.
CREATE FUNCTION incql_internal.named_profile(reference text) RETURNS SETOF incql.profiles
LANGUAGE plpgsql ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT text[] := incql_internal.profile_reference(reference);
BEGIN
    IF parts[1] = 'exact' THEN
        PERFORM incql_internal.revise_profile('exact', '{}', true);
    END IF;
    RETURN QUERY SELECT * FROM incql_internal.find_profile(parts[1], parts[2]::integer);
END
$$;

CREATE FUNCTION incql_internal.check_profile_name(name text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF name = 'exact' OR name LIKE 'options-%' OR name LIKE '%@%' THEN
        RAISE EXCEPTION 'cannot declare a profile named "%"', name USING
            ERRCODE = 'reserved_name',
            DETAIL = '"exact" and "options-..." are the engine''s names, and "@" picks a version.',
            HINT = 'Choose another name, or look the version up in incql.profiles.';
    END IF;
END
$$;
