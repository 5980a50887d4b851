-- The options that a comparison, or a set of tables, was last given, with its profile's among them.
-- What was kept apart from readers is for its author and for auditors.
CREATE FUNCTION incql_internal.options_to_extend(
    assertion text, OUT options jsonb, OUT is_of_databases boolean, OUT may_see boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    named CONSTANT incql.assertions := incql_internal.current_assertion(assertion);
    whole CONSTANT jsonb := incql_internal.unredacted(named.definition, named.restricted_id);
    reference text := whole ->> 'profile';
    profile incql.profiles;
BEGIN
    IF named.kind <> 'set' THEN
        SELECT c.profile INTO reference FROM incql_internal.comparison_to_rerun(assertion) c;
    ELSIF whole -> 'options' IS NULL THEN
        RAISE EXCEPTION 'the members of "%" have no options in common', assertion USING
            ERRCODE = 'wrong_object_type',
            DETAIL = 'The set was made by neither incql.verify_schema() nor incql.verify_database().',
            HINT = 'Ask for each member by its name.';
    END IF;
    IF reference IS NOT NULL THEN
        SELECT p.* INTO profile FROM incql_internal.profile_reference(reference) parts,
                                     incql_internal.find_profile(parts[1], parts[2]::integer) p;
    END IF;
    options := coalesce(incql_internal.unredacted(profile.options, profile.restricted_id), '{}')
               || coalesce(whole -> 'options', '{}');
    is_of_databases := whole ? 'source_server';
    may_see := incql_internal.caller_has_role('incql_auditor')
               OR (profile.restricted_id IS NULL OR incql_internal.caller_has_role(profile.recorded_by))
                  AND (named.kind <> 'set' OR named.restricted_id IS NULL
                       OR incql_internal.caller_has_role(incql_internal.chosen_by(named)));
END
$$;

CREATE FUNCTION incql.suggest_options(assertion text) RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_suggest_options';
COMMENT ON FUNCTION incql.suggest_options IS
    'The options that would make an unsupported comparison, or a set''s unsupported tables, comparable. Applies nothing.';
GRANT EXECUTE ON FUNCTION incql.suggest_options TO incql_reader;
