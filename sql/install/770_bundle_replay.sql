-- Reading a bundle, and reducing its records by the same code as our own. Nothing is stored.

CREATE FUNCTION incql_internal.refuse_bundle(reason text) RETURNS void
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE EXCEPTION 'malformed evidence bundle' USING
        ERRCODE = 'IQ095', DETAIL = reason, HINT = 'Pass it on exactly as incql.export() wrote it.';
END
$$;

-- The document as a bundle, or NULL if it is for the readers of the other formats.
CREATE FUNCTION incql_internal.as_bundle(document text, format text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_named CONSTANT boolean := lower(format) = 'bundle';
    -- Outside UTF-8 databases a byte order mark is three characters.
    mark CONSTANT text := substring(substr(document, 1, 3) FROM '^(?:\uFEFF|\u00EF\u00BB\u00BF)?');
    parsed jsonb;
    detail text;
    place text;
BEGIN
    IF document IS NULL OR NOT coalesce(is_named, strpos(document, '"incql-bundle"') > 0) THEN
        RETURN NULL;
    END IF;
    PERFORM incql_internal.limit_bundle(document);
    BEGIN
        parsed := substr(document, length(mark) + 1)::jsonb;
    EXCEPTION WHEN data_exception THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, place = PG_EXCEPTION_CONTEXT;
        IF is_named THEN
            PERFORM incql_internal.refuse_bundle(
                format('It is not JSON, at %s. %s', substring(place FROM 'line \d+'), detail));
        END IF;
    END;
    RETURN CASE WHEN is_named OR parsed ->> 'type' = 'incql-bundle' THEN parsed END;
END
$$;

-- A section that is absent, unavailable or unsupported has none.
CREATE FUNCTION incql_internal.bundle_rows(bundle jsonb, section text) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN coalesce(bundle #> ARRAY['sections', section, 'rows'], '[]');

CREATE FUNCTION incql_internal.required_sections() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN '{assertions, profiles, runs, observations, projections}'::text[];

CREATE FUNCTION incql_internal.check_bundle_outline(bundle jsonb) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    unknown text;
BEGIN
    IF (bundle ->> 'type' = 'incql-bundle' AND bundle ->> 'version' ~ '^[1-9][0-9]*$') IS NOT TRUE THEN
        PERFORM incql_internal.refuse_bundle('It lacks the type "incql-bundle", or a version.');
    END IF;
    IF bundle ->> 'version' <> '1' THEN
        unknown := 'version ' || (bundle ->> 'version');
    ELSIF (bundle ->> 'store' IS NOT NULL AND bundle ->> 'created_at' ~ '^\d{4}-.*(Z|[-+]\d\d:\d\d)$'
           AND jsonb_typeof(bundle -> 'redacted') = 'boolean'
           AND jsonb_typeof(bundle -> 'sections') = 'object') IS NOT TRUE THEN
        PERFORM incql_internal.refuse_bundle('It needs "store", "created_at", "redacted" and "sections".');
    ELSE
        SELECT format('the required section "%s"', key) INTO unknown FROM jsonb_each(bundle -> 'sections')
        WHERE value ->> 'state' = 'required' AND key <> ALL (incql_internal.required_sections());
    END IF;
    IF unknown IS NOT NULL THEN
        RAISE EXCEPTION 'the bundle needs a later release of pg_incql_evidence' USING
            ERRCODE = 'IQ096', DETAIL = format('This release does not know %s.', unknown),
            HINT = 'Update the extension in this database.';
    END IF;

    PERFORM (bundle ->> 'store')::uuid, (bundle ->> 'created_at')::timestamptz;
    PERFORM incql_internal.refuse_bundle(format('Its section "%s" is not marked required.', name))
    FROM unnest(incql_internal.required_sections()) AS name
    WHERE bundle #>> ARRAY['sections', name, 'state'] IS DISTINCT FROM 'required';
    PERFORM incql_internal.refuse_bundle(format('The state of its section "%s" does not fit its rows.', key))
    FROM jsonb_each(bundle -> 'sections')
    WHERE (CASE WHEN value ->> 'state' IN ('required', 'optional') THEN jsonb_typeof(value -> 'rows') = 'array'
                WHEN value ->> 'state' IN ('unavailable', 'unsupported') THEN NOT value ? 'rows' END) IS NOT TRUE;
END
$$;

-- The reducer relies on all of this, as it does of our own tables.
CREATE FUNCTION incql_internal.bundle_fault(bundle jsonb) RETURNS text LANGUAGE sql STABLE AS $$
    WITH a AS MATERIALIZED (
        SELECT * FROM jsonb_populate_recordset(NULL::incql.assertions,
                                               incql_internal.bundle_rows(bundle, 'assertions'))
    ), r AS MATERIALIZED (
        SELECT * FROM jsonb_populate_recordset(NULL::incql.runs, incql_internal.bundle_rows(bundle, 'runs'))
    ), o AS MATERIALIZED (
        SELECT id, run_id, assertion_id, scope,
               num_nulls(recorded_at, event_time, profile, profile_version, lifecycle, outcome, assurance,
                         finality, check_name, diagnostics) = 0
               AND isfinite(recorded_at) AND isfinite(event_time) AND isfinite(watermark) IS NOT FALSE
               AND least(expected_children, covered, total, stream_position, 0) = 0
               AND (expected_children <= 1000000000 AND covered <= total) IS NOT FALSE AS is_whole
        FROM jsonb_populate_recordset(NULL::incql.observations,
                                      incql_internal.bundle_rows(bundle, 'observations'))
    )
    SELECT format('Its assertion %s is incomplete.', id) FROM a
    WHERE (num_nulls(recorded_at, revision, kind, required_checks, members) = 0 AND id > 0 AND name <> ''
           AND incql.parent_scope(name::incql.scope) IS NULL AND (kind = 'set') = (members <> '{}')) IS NOT TRUE
    UNION ALL
    SELECT format('Its run %s is incomplete, or has no assertion.', r.id)
    FROM r LEFT JOIN a ON a.id = r.assertion_id
    WHERE (num_nulls(a.id, r.recorded_at, r.origin, r.profile, r.profile_version) = 0 AND r.id > 0) IS NOT TRUE
    UNION ALL
    SELECT format('Its observation %s is incomplete, or does not fit its run.', o.id)
    FROM o LEFT JOIN r ON r.id = o.run_id LEFT JOIN a ON a.id = o.assertion_id
    WHERE (o.is_whole AND o.id > 0 AND r.assertion_id = a.id
           AND incql_internal.root_scope(o.scope) = a.name) IS NOT TRUE
    UNION ALL
    SELECT format('It has %s twice.', record)
    FROM (SELECT 'assertion ' || id FROM a UNION ALL SELECT name || '@' || revision FROM a
          UNION ALL SELECT 'run ' || id FROM r UNION ALL SELECT 'observation ' || id FROM o) records (record)
    GROUP BY record HAVING count(*) > 1
    LIMIT 1;
$$;

CREATE FUNCTION incql_internal.reduce_given(
    assertion text, revision integer, required_checks text[], profile text, profile_version integer,
    profile_is_exact boolean, side_profiles_differ boolean, other_profiles_run bigint, as_of timestamptz,
    by_scope incql.observations[], rule_version integer)
RETURNS SETOF incql.projection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_reduce_given';

-- The revision of each assertion that was current at a time.
CREATE FUNCTION incql_internal.bundle_assertions(bundle jsonb, as_of timestamptz)
RETURNS SETOF incql.assertions LANGUAGE sql STABLE AS $$
    SELECT DISTINCT ON (name) *
    FROM jsonb_populate_recordset(NULL::incql.assertions, incql_internal.bundle_rows(bundle, 'assertions'))
    WHERE recorded_at <= as_of ORDER BY name, revision DESC;
$$;

-- It picks revisions and profiles as src/reduce/load.c does from the tables. A bundle of
-- 0.1.0 is reduced by the rule that it was made under.
CREATE FUNCTION incql_internal.bundle_projection(bundle jsonb, as_of timestamptz)
RETURNS SETOF incql.projection LANGUAGE sql STABLE AS $$
    WITH runs AS (
        SELECT *, ROW(profile, profile_version, source_profile, target_profile)::text AS profiles
        FROM jsonb_populate_recordset(NULL::incql.runs, incql_internal.bundle_rows(bundle, 'runs'))
        WHERE origin <> 'approval' AND recorded_at <= as_of
    ), latest AS (
        SELECT DISTINCT ON (assertion_id) assertion_id, profile, profile_version,
               source_profile <> target_profile AS sides_differ,
               max(id + 1) FILTER (WHERE profiles <> newest) OVER (PARTITION BY assertion_id) AS other_run
        FROM (SELECT *, first_value(profiles) OVER (PARTITION BY assertion_id ORDER BY id DESC) AS newest
              FROM runs) ranked
        ORDER BY assertion_id, id DESC
    ), profiles AS (
        SELECT DISTINCT ON (name, version) *
        FROM jsonb_populate_recordset(NULL::incql.profiles, incql_internal.bundle_rows(bundle, 'profiles'))
        ORDER BY name, version, id
    ), facts AS (
        SELECT o.assertion_id, array_agg(o ORDER BY o.scope COLLATE "C", o.id) AS by_scope
        FROM jsonb_populate_recordset(NULL::incql.observations,
                                      incql_internal.bundle_rows(bundle, 'observations')) o
        GROUP BY 1
    )
    SELECT s.*
    FROM incql_internal.bundle_assertions(bundle, as_of) a
    LEFT JOIN latest ON latest.assertion_id = a.id LEFT JOIN facts ON facts.assertion_id = a.id
    LEFT JOIN profiles p ON (p.name, p.version) = (latest.profile, latest.profile_version),
         incql_internal.reduce_given(a.name, a.revision, a.required_checks, p.name, coalesce(p.version, 0),
                                     p.is_exact IS NOT FALSE, latest.sides_differ IS TRUE,
                                     coalesce(latest.other_run, 0), as_of, coalesce(facts.by_scope, '{}'),
                                     CASE WHEN incql_internal.bundle_rows(bundle, 'projections')
                                               @> '[{"rule_version": 1}]' THEN 1 ELSE 2 END) s
    WHERE a.kind <> 'set';
$$;

-- The projection at the time the bundle was made. It must be the one that the bundle states, if
-- that came from the same rule.
CREATE FUNCTION incql_internal.check_bundle(bundle jsonb) RETURNS incql.projection[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_nestloop = off AS $$
DECLARE
    replayed incql.projection[];
    differing text;
BEGIN
    BEGIN
        PERFORM incql_internal.check_bundle_outline(bundle);
        PERFORM incql_internal.refuse_bundle(incql_internal.bundle_fault(bundle));
        replayed := ARRAY(SELECT s FROM incql_internal.bundle_projection(
                              bundle, (bundle ->> 'created_at')::timestamptz) s);
        SELECT min(scope) INTO differing
        FROM (SELECT * FROM jsonb_populate_recordset(NULL::incql.projection,
                                                     incql_internal.bundle_rows(bundle, 'projections'))
              WHERE assertion NOT IN (SELECT name FROM incql_internal.bundle_assertions(bundle, 'infinity')
                                      WHERE kind = 'set')) stated
        FULL JOIN unnest(replayed) r USING (scope)
        WHERE (stated.rule_version <> coalesce(r.rule_version, (replayed[1]).rule_version)) IS NOT TRUE
          AND (stated.lifecycle, stated.outcome, stated.assurance_summary, stated.observation_ids)
              IS DISTINCT FROM (r.lifecycle, r.outcome, r.assurance_summary, r.observation_ids);
    EXCEPTION WHEN data_exception OR check_violation THEN
        PERFORM incql_internal.refuse_bundle(format('A value in it cannot be read: %s.', SQLERRM));
    END;
    IF differing IS NOT NULL THEN
        RAISE EXCEPTION 'the bundle''s records do not give the projection that it states' USING
            ERRCODE = 'IQ097', DETAIL = format('They first differ at "%s".', differing),
            HINT = 'It was changed after it was made. Export it again.';
    END IF;
    RETURN replayed;
END
$$;

CREATE FUNCTION incql_internal.replay_bundle(document text, as_of timestamptz)
RETURNS SETOF incql.projection
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET timezone = 'UTC' AS $$
DECLARE
    bundle CONSTANT jsonb := incql_internal.as_bundle(document, 'bundle');
    replayed incql.projection[];
BEGIN
    PERFORM incql_internal.require(document, 'bundle');
    replayed := incql_internal.check_bundle(bundle);
    IF as_of IS NULL THEN
        RETURN QUERY SELECT * FROM unnest(replayed);
    ELSE
        PERFORM incql_internal.refuse_pruned('that part of the bundle''s history', max(p.before))
        FROM jsonb_to_recordset(incql_internal.bundle_rows(bundle, 'pruned_runs')) AS p (before timestamptz)
        WHERE p.before > as_of;
        RETURN QUERY SELECT * FROM incql_internal.bundle_projection(bundle, as_of);
    END IF;
END
$$;

CREATE FUNCTION incql.replay_bundle(bundle text, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.projection LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.replay_bundle IS
    'What a bundle claims, reduced again from its records. The labels are its own, and unchecked here.';
GRANT EXECUTE ON FUNCTION incql.replay_bundle TO incql_reader;
