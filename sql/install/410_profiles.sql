-- Stores a profile and returns "name@version". Without a name, its options give it one.
CREATE FUNCTION incql_internal.store_profile(
    name text, shown jsonb, whole jsonb, is_exact boolean, digest_algorithm text, description text)
RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    previous incql.profiles;
    profile incql.profiles;
BEGIN
    IF name IS NOT NULL THEN
        PERFORM incql_internal.check_profile_name(name);
        PERFORM pg_advisory_xact_lock('incql.profiles'::regclass::integer, hashtext(name));
        SELECT * INTO previous FROM incql_internal.find_profile(name);
    END IF;
    profile := incql_internal.revise_profile(
        CASE WHEN name IS NOT NULL THEN name
             WHEN shown = '{}' THEN 'exact'
             ELSE 'options-' || left(encode(sha256(convert_to(shown::text, 'UTF8')), 'hex'), 20) END,
        shown, is_exact, nullif(whole, shown), digest_algorithm, description);

    -- Others' checks go by the name, so only its author may change what it means.
    IF profile.id <> previous.id AND NOT incql_internal.caller_has_role(previous.recorded_by) THEN
        RAISE EXCEPTION 'permission denied to change profile "%"', name USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = format('"%s" declared it.', previous.recorded_by),
            HINT = 'Choose another name.';
    END IF;
    RETURN profile.name || '@' || profile.version;
END
$$;

CREATE FUNCTION incql.declare_profile(
    name text, options jsonb DEFAULT NULL, description text DEFAULT NULL,
    digest_algorithm text DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'incql_declare_profile';
COMMENT ON FUNCTION incql.declare_profile IS
    'Names a set of equality options, or an outside tool''s digest. Returns "name@version".';
GRANT EXECUTE ON FUNCTION incql.declare_profile TO incql_writer;

-- What a record holds, with its SQL text if that is kept apart.
CREATE FUNCTION incql_internal.unredacted(shown jsonb, restricted_id bigint) RETURNS jsonb
LANGUAGE sql STABLE
RETURN coalesce((SELECT content FROM incql.restricted_details WHERE id = restricted_id), shown);

-- is_familiar says that the caller has run it before, and so has already trusted its SQL.
CREATE FUNCTION incql_internal.profile_to_run(
    reference text, OUT options jsonb, OUT author text, OUT is_familiar boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts CONSTANT text[] := incql_internal.profile_reference(reference);
    profile incql.profiles;
BEGIN
    IF reference IN ('exact', 'exact@1') THEN
        options := jsonb_build_object();
        RETURN;
    END IF;
    SELECT * INTO profile FROM incql_internal.find_profile(parts[1], parts[2]::integer);
    IF profile.options IS NULL THEN
        RAISE EXCEPTION 'the engine has no profile "%"', reference USING
            ERRCODE = 'undefined_object',
            DETAIL = 'It was never declared, or is an outside tool''s and has no options.',
            HINT = 'Call incql.declare_profile() with its options.';
    END IF;
    PERFORM incql_internal.require_not_erased(profile.restricted_id, format('profile "%s"', reference));
    options := incql_internal.unredacted(profile.options, profile.restricted_id);
    author := profile.recorded_by;
    is_familiar := author = incql_internal.caller() OR EXISTS (
        SELECT FROM incql.runs r
        WHERE r.profile = profile.name AND r.profile_version = profile.version
          AND r.origin = 'engine' AND r.recorded_by = incql_internal.caller());
END
$$;
