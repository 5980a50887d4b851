-- Importing a bundle. Anyone could have written it, so its records are kept apart as claims, and
-- only the state that they give enters our own: under names of its own, and at most attested.

CREATE TABLE incql.bundles (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by   text NOT NULL DEFAULT incql_internal.caller(),
    artifact_id   bigint NOT NULL UNIQUE,
    store_id      uuid NOT NULL,
    created_at    timestamptz NOT NULL,
    content       jsonb NOT NULL,
    restricted_id bigint
);
CALL incql_internal.keep_records('incql.bundles');
COMMENT ON TABLE incql.bundles IS 'Imported evidence bundles, with their claims as they were made.';
COMMENT ON COLUMN incql.bundles.content IS
    'Cast it to text for incql.replay_bundle(). If it was not redacted, it is whole only in restricted_details.';

CREATE FUNCTION incql_internal.readable_bundle(bundle jsonb) RETURNS jsonb LANGUAGE sql STABLE
RETURN CASE WHEN (bundle -> 'redacted')::boolean THEN bundle ELSE bundle || jsonb_build_object(
    'redacted', true, 'sections',
    (SELECT jsonb_object_agg(key, CASE WHEN key = ANY (incql_internal.required_sections()) OR NOT value ? 'rows'
                                       THEN value
                                       ELSE incql_internal.absent_section('unavailable', 'redacted')::jsonb END)
     FROM jsonb_each(bundle -> 'sections'))) END;

-- Sampled and unknown stay as they are, since attested would say more.
CREATE FUNCTION incql_internal.imported_label(claimed text) RETURNS incql.assurance
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN claimed IN ('sampled', 'unknown') THEN claimed ELSE 'attested' END::incql.assurance;

CREATE FUNCTION incql_internal.imported_name(name text, store uuid) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE RETURN name || '@' || store::text;

-- Its subjects are not local relations, so they are only in its definition.
CREATE FUNCTION incql_internal.declare_imported(claimed incql.assertions, store uuid) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
BEGIN
    draft.name := incql_internal.imported_name(claimed.name, store);
    draft.kind := CASE claimed.kind WHEN 'set' THEN 'set' ELSE 'imported' END;
    -- Even with the same definition, the bundle's state would replace what is there.
    PERFORM incql_internal.require_own_assertion(draft.name) FROM incql_internal.find_assertion(draft.name);
    IF EXISTS (SELECT FROM incql_internal.find_assertion(draft.name) a WHERE a.kind <> draft.kind) THEN
        RAISE EXCEPTION 'cannot import "%" over the assertion of that name', draft.name USING
            ERRCODE = 'IQ098',
            DETAIL = 'Only one of the two is a set.',
            HINT = 'Read the bundle with incql.replay_bundle(), or export it without that assertion.';
    END IF;
    draft.intent := claimed.intent;
    draft.severity := claimed.severity;
    draft.scope_model := claimed.scope_model;
    draft.members := ARRAY(SELECT incql_internal.imported_name(m, store) FROM unnest(claimed.members) m);
    draft.definition := jsonb_build_object('imported_from', jsonb_build_object(
        'store', store, 'assertion', claimed.name, 'revision', claimed.revision, 'kind', claimed.kind,
        'subjects', claimed.subjects));
    IF claimed.kind = 'set' AND claimed.definition ? 'omissions' THEN
        draft.definition['omissions'] := (claimed.definition -> 'omissions')::incql.diagnostics;
    END IF;
    RETURN incql_internal.revise_assertion(draft);
END
$$;

-- A replayed row, with the claimed observations that it draws on.
CREATE TYPE incql_internal.claimed_state AS (state incql.projection, shown incql.observations[]);

CREATE FUNCTION incql_internal.claimed_states(bundle jsonb, replayed incql.projection[])
RETURNS TABLE (assertion text, states incql_internal.claimed_state[]) LANGUAGE sql STABLE
SET enable_nestloop = off AS $$
    SELECT s.assertion, array_agg(ROW(s, drawn.shown)::incql_internal.claimed_state)
    FROM unnest(replayed) s
    LEFT JOIN (SELECT o.scope::text COLLATE "C" AS scope, array_agg(o ORDER BY o.id) AS shown
               FROM jsonb_populate_recordset(NULL::incql.observations,
                                             incql_internal.bundle_rows(bundle, 'observations')) o
               WHERE o.id IN (SELECT unnest(r.observation_ids) FROM unnest(replayed) r)
               GROUP BY 1) drawn ON drawn.scope = s.scope
    GROUP BY s.assertion;
$$;

-- The results that restate one row. The history cannot simply be copied with lower labels: a
-- failure that is no longer checked would be displaced by what could not displace it before.
-- A waiver leaves the outcome that it waived.
CREATE FUNCTION incql_internal.restated_results(state incql.projection, shown incql.observations[])
RETURNS TABLE (check_name text, lifecycle incql.lifecycle, outcome incql.outcome, assurance incql.assurance)
LANGUAGE sql STABLE AS $$
    SELECT DISTINCT 'imported_' || label::text, state.lifecycle,
           CASE WHEN claimed = 'waived' AND state.outcome = 'passed' THEN 'skipped' ELSE state.outcome END, label
    FROM string_to_table(split_part(state.assurance_summary, ':', 1), '+') claimed,
         incql_internal.imported_label(claimed) label
    WHERE state.is_leaf AND state.outcome IS NOT NULL
    UNION ALL
    SELECT DISTINCT concat_ws('_', 'imported', label, own), 'complete'::incql.lifecycle, own, label
    FROM unnest(shown) o, incql_internal.imported_label(o.assurance::text) label,
         LATERAL (SELECT CASE WHEN o.assurance = 'waived' AND o.outcome = 'passed' THEN 'skipped'
                              ELSE o.outcome END) w (own)
    WHERE NOT state.is_leaf AND CASE
        WHEN state.own_assurance = 'waived' THEN o.assurance = 'waived'
        WHEN o.assurance IN ('verified', 'proven') AND o.outcome IN ('failed', 'mixed') THEN true
        WHEN o.check_name = 'population' OR o.expected_children IS NOT NULL
        THEN o.outcome = 'errored' AND state.outcome IN ('errored', 'mixed')
        ELSE o.lifecycle = 'complete'
             AND (o.assurance <> 'unknown' OR NOT EXISTS (
                 SELECT FROM unnest(shown) known
                 WHERE known.check_name = o.check_name AND known.assurance <> 'unknown'
                   AND known.expected_children IS NULL
                   AND (known.lifecycle = 'complete' OR known.assurance IN ('verified', 'proven')
                                                        AND known.outcome IN ('failed', 'mixed')))) END;
$$;

-- How many children each row declares. One that was unfinished for a reason that its children do
-- not show declares none, and so stays unfinished.
CREATE FUNCTION incql_internal.restated_populations(states incql.projection[])
RETURNS TABLE (scope text, children bigint) LANGUAGE sql STABLE SET enable_nestloop = off
BEGIN ATOMIC
    SELECT s.scope, CASE
        WHEN s.is_leaf THEN 0
        WHEN unseen.children > 0 OR s.lifecycle = 'complete'
             OR NOT seen.are_complete AND NOT s.diagnostics @? '$[*] ? (@.code == "population_undeclared"
                                                                        && exists(@.message))'
        THEN coalesce(seen.children, 0) + coalesce(unseen.children, 0) END
    FROM unnest(states) s
    LEFT JOIN incql_internal.unseen_children(states) unseen ON unseen.scope = s.scope
    LEFT JOIN (SELECT incql.parent_scope(c.scope) AS scope, count(*) AS children,
                      bool_and(c.lifecycle = 'complete') AS are_complete
               FROM unnest(states) c GROUP BY 1) seen ON seen.scope = s.scope
    WHERE s.depth = 0 OR NOT s.is_leaf OR s.outcome IS NULL;
END;

CREATE FUNCTION incql_internal.restate(run incql.runs, name text, states incql_internal.claimed_state[])
RETURNS void LANGUAGE sql AS $$
    INSERT INTO incql.observations
        (run_id, assertion_id, origin, profile, profile_version, basis, evidence, finality, scope,
         check_name, lifecycle, outcome, assurance, expected_children, event_time, covered, total,
         fingerprint, details, diagnostics)
    SELECT run.id, run.assertion_id, run.origin, run.profile, run.profile_version, 'bundle',
           ARRAY['bundle:' || (run.binding ->> 'bundle')], 'final',
           name || substr(scope, length(incql_internal.root_scope(scope)) + 1), check_name, lifecycle,
           outcome, assurance, children, least(event_time, (run.binding ->> 'created_at')::timestamptz),
           covered, total, fingerprint, details, diagnostics
    FROM (SELECT p.scope, 'population', s.lifecycle, 'undetermined'::incql.outcome,
                 'unknown'::incql.assurance, p.children, NULL::timestamptz, NULL::bigint, NULL::bigint,
                 NULL, NULL::jsonb,
                 CASE WHEN s.is_leaf THEN '[]' ELSE jsonb_path_query_array(
                     s.diagnostics, '$[*] ? (exists(@.message) && @.code != "population_undeclared")') END
          FROM incql_internal.restated_populations(ARRAY(SELECT c.state FROM unnest(states) c)) p
          JOIN (SELECT (c.state).* FROM unnest(states) c) s ON s.scope = p.scope
          UNION ALL
          SELECT (c.state).scope, r.check_name, r.lifecycle, r.outcome, r.assurance, NULL, own.oldest,
                 CASE WHEN (c.state).is_leaf THEN (c.state).covered END,
                 CASE WHEN (c.state).is_leaf THEN (c.state).total END, own.fingerprint,
                 jsonb_build_object('claim', jsonb_build_object(
                     'outcome', (c.state).outcome, 'assurance_summary', (c.state).assurance_summary,
                     'observation_ids', (c.state).observation_ids, 'context', (c.state).context)),
                 CASE WHEN (c.state).is_leaf THEN (c.state).diagnostics ELSE '[]' END
                 || CASE WHEN own.waiver IS NULL THEN '[]' ELSE incql_internal.diagnostic(
                        'waived_elsewhere', own.waiver, 'An approver here can waive it too.') END
          FROM unnest(states) c, incql_internal.restated_results(c.state, c.shown) r,
               LATERAL (SELECT min(least(o.event_time, o.recorded_at)) AS oldest,
                               max(format('The bundle has a waiver by %s: %s', o.waiver_source, o.reason))
                                   FILTER (WHERE o.assurance = 'waived') AS waiver,
                               CASE WHEN every(o.fingerprint IS NOT NULL) FILTER (WHERE is_unpassed)
                                    THEN incql_internal.fingerprint_of(
                                        jsonb_agg(DISTINCT jsonb_build_array(o.check_name, o.fingerprint))
                                            FILTER (WHERE is_unpassed)) END AS fingerprint
                        FROM unnest(c.shown) o,
                             LATERAL (SELECT o.outcome <> 'passed' AND o.assurance <> 'waived'
                                             AND o.check_name <> 'population') u (is_unpassed)) own
         ) restated (scope, check_name, lifecycle, outcome, assurance, children, event_time, covered, total,
                     fingerprint, details, diagnostics)
    ORDER BY scope COLLATE "C", check_name <> 'population', check_name;
$$;

-- One full run for each assertion, unless a later bundle has already spoken for it.
CREATE FUNCTION incql_internal.restate_bundle(stored incql.bundles, replayed incql.projection[])
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    claimed record;
    name text;
    run incql.runs;
BEGIN
    FOR claimed IN
        SELECT a AS assertion, c.states, (c.states[1]).state AS state
        FROM incql_internal.bundle_assertions(stored.content, stored.created_at) a
        LEFT JOIN incql_internal.claimed_states(stored.content, replayed) c ON c.assertion = a.name
        ORDER BY a.kind = 'set', a.name
    LOOP
        name := incql_internal.imported_name((claimed.assertion).name, stored.store_id);
        CONTINUE WHEN EXISTS (
            SELECT FROM incql.assertions a JOIN incql.runs r ON r.assertion_id = a.id
            WHERE a.name = incql_internal.imported_name((claimed.assertion).name, stored.store_id)
              AND CASE r.origin WHEN 'imported'
                  THEN (r.binding ->> 'created_at')::timestamptz > stored.created_at END);
        run.assertion_id := incql_internal.declare_imported(claimed.assertion, stored.store_id);
        run.origin := 'imported';
        run.binding := jsonb_build_object('bundle', stored.id, 'created_at', stored.created_at);
        -- Its "exact" need not be ours, and a gate that asks for ours must not take it.
        SELECT p.name, p.version INTO run.profile, run.profile_version
        FROM incql_internal.revise_profile(
            format('%s.%s of %s',
                   CASE WHEN length(convert_to((claimed.state).profile, 'UTF8')) > 400
                        THEN incql_internal.fingerprint_of(to_jsonb((claimed.state).profile))
                        ELSE coalesce((claimed.state).profile, 'none') END,
                   coalesce((claimed.state).context ->> 'profile_version', '0'), stored.store_id), NULL,
            NOT EXISTS (SELECT FROM unnest(claimed.states) c
                        WHERE (c.state).diagnostics @> '[{"code": "profile_not_exact"}]')) p;
        run.id := incql_internal.open_run(run);
        PERFORM incql_internal.restate(run, name, claimed.states);
        PERFORM incql_internal.end_run(run.id, 'complete');
    END LOOP;
END
$$;

-- The bundle's lineage and topology. What was local there is in that store's namespace here.
CREATE FUNCTION incql_internal.bundle_edges(bundle jsonb, artifact text)
RETURNS incql_internal.edge_draft[] LANGUAGE sql STABLE SET enable_nestloop = off
BEGIN ATOMIC
    WITH nodes AS MATERIALIZED (
        SELECT node_id, incql_internal.node(
                   CASE node_kind WHEN 'field' THEN 'relation' ELSE node_kind END, coalesce(relation, name),
                   coalesce(namespace, incql_internal.store_namespace((bundle ->> 'store')::uuid)),
                   CASE node_kind WHEN 'field' THEN field END) AS node
        FROM jsonb_to_recordset(incql_internal.bundle_rows(bundle, 'graph_nodes'))
             AS (node_id text, node_kind text, namespace text, name text, relation text, field text)
        WHERE name IS NOT NULL
          AND node_kind = ANY ('{relation, field, semantic_target, expression, result, contract_artifact,
                                 contract_clause, data_product, product_port, execution_run,
                                 external_artifact}')
    )
    SELECT array_agg(incql_internal.draft_edge(
               artifact, source.node, e.edge_kind, target.node, 'imported', 'bundle',
               CASE WHEN e.assurance IN ('attested', 'verified') THEN 'attested' ELSE 'unknown' END,
               coverage => coalesce(e.coverage, 'exact'), event_time => e.event_time))
    FROM jsonb_to_recordset(incql_internal.bundle_rows(bundle, 'graph_edges'))
         AS e (source_id text, target_id text, edge_kind text, layer text, assurance text, coverage text,
               event_time timestamptz)
    JOIN nodes source ON source.node_id = e.source_id JOIN nodes target ON target.node_id = e.target_id
    WHERE e.layer IN ('declared', 'semantic', 'observed', 'imported')
      AND e.edge_kind = ANY (incql_internal.edge_kinds())
      AND e.edge_kind NOT IN ('observes', 'verifies', 'proves', 'waives');
END;

CREATE FUNCTION incql_internal.bundle_diagnostics(bundle jsonb, replayed incql.projection[]) RETURNS jsonb
LANGUAGE sql STABLE
RETURN incql_internal.loss('claims_attested', 'Results that were verified or proven there are attested here.',
                           (SELECT count(*) FROM unnest(replayed) s
                            WHERE s.is_leaf AND s.assurance_summary ~ 'verified|proven'))
    || incql_internal.loss('waived_elsewhere', 'Its waivers do not apply here.',
                           (SELECT count(*) FROM unnest(replayed) s WHERE s.own_assurance = 'waived'))
    || incql_internal.loss('rule_differs', 'It was projected by another rule, so its stated rows are unchecked.',
                           (SELECT count(*) FROM jsonb_array_elements(incql_internal.bundle_rows(bundle, 'projections')) s
                            WHERE s -> 'rule_version' <> to_jsonb((replayed[1]).rule_version)))
    || (SELECT coalesce(jsonb_agg(incql_internal.diagnostic(
                   'section_' || (value ->> 'state'), concat_ws(': ', key, value ->> 'reason')) -> 0), '[]')
        FROM jsonb_each(bundle -> 'sections') WHERE NOT value ? 'rows');

-- A later bundle of the same assertions from the same store is the artifact's next revision.
CREATE FUNCTION incql_internal.record_bundle(bundle jsonb) RETURNS incql_internal.recorded_artifact
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off SET timezone = 'UTC' AS $$
DECLARE
    replayed CONSTANT incql.projection[] := incql_internal.check_bundle(bundle);
    store CONSTANT uuid := (bundle ->> 'store')::uuid;
    made_at CONSTANT timestamptz := (bundle ->> 'created_at')::timestamptz;
    is_restricted CONSTANT boolean := NOT (bundle -> 'redacted')::boolean;
    names CONSTANT text[] := ARRAY(SELECT name FROM incql_internal.bundle_assertions(bundle, made_at));
    artifact CONSTANT text := format('bundle:%s:%s', store,
                                     right(incql_internal.fingerprint_of(to_jsonb(names)), 16));
    fingerprint CONSTANT text := incql_internal.fingerprint_of(bundle);
    unknown CONSTANT text[] := ARRAY(
        SELECT 'sections.' || key FROM jsonb_each(bundle -> 'sections')
        WHERE value ? 'rows' AND key <> ALL (incql_internal.required_sections() || '{run_endings, pruned_runs, snapshots,
            plans, plan_decisions, constraints, execution_observations, quality_assertions,
            quality_observations, commitments, verifier_statements, proof_artifacts, proof_checks,
            attestations, restricted_details, checkpoint, graph_manifest, graph_nodes, graph_edges}'));
    edges incql_internal.edge_draft[];
    recorded incql_internal.recorded_artifact;
    stored incql.bundles;
BEGIN
    -- Or it would keep every true bundle out until then.
    IF made_at > clock_timestamp() + interval '1 hour' THEN
        PERFORM incql_internal.refuse_bundle('It says that it was made in the future.');
    END IF;
    PERFORM incql_internal.refuse_bundle(format('Its set "%s" has a member that it lacks.', a.name))
    FROM incql_internal.bundle_assertions(bundle, made_at) a
    WHERE a.kind = 'set' AND NOT a.members <@ ARRAY(SELECT s.assertion FROM unnest(replayed) s WHERE s.depth = 0);
    BEGIN
        edges := incql_internal.bundle_edges(bundle, artifact);
    EXCEPTION WHEN data_exception THEN
        PERFORM incql_internal.refuse_bundle(format('Its graph cannot be read: %s.', SQLERRM));
    END;

    PERFORM incql_internal.require_own_artifact(artifact, fingerprint);
    SELECT * INTO recorded FROM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(
            artifact, 'verification', 'bundle', fingerprint, made_at, is_restricted,
            CASE WHEN unknown = '{}' THEN 'complete' ELSE 'partial' END,
            jsonb_build_object('format_version', bundle ->> 'version', 'store', store, 'assertions', names,
                               'unsupported_fields', unknown),
            incql_internal.bundle_diagnostics(bundle, replayed))], NULL, edges);
    IF recorded.status <> 'unchanged' THEN
        INSERT INTO incql.bundles (artifact_id, store_id, created_at, content, restricted_id)
        VALUES (recorded.artifact_id, store, made_at, incql_internal.readable_bundle(bundle),
                incql_internal.restrict('bundle', CASE WHEN is_restricted THEN bundle END))
        RETURNING * INTO stored;
        PERFORM incql_internal.restate_bundle(stored, replayed);
    END IF;
    RETURN recorded;
END
$$;

CREATE FUNCTION incql_internal.import_bundle(bundle jsonb, namespace text, is_restricted boolean)
RETURNS incql.import_result LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    recorded incql_internal.recorded_artifact;
    result incql.import_result;
BEGIN
    IF namespace IS NOT NULL OR is_restricted THEN
        RAISE EXCEPTION 'a bundle takes no namespace, and cannot be imported as restricted' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It names its own store, and every reader sees the state of every assertion.',
            HINT = 'Leave both out, or read it with incql.replay_bundle(), which stores nothing.';
    END IF;
    recorded := incql_internal.record_bundle(bundle);
    SELECT replace(recorded.status, 'recorded', 'imported'), a.format, bundle ->> 'version', a.id, a.name,
           a.fingerprint, 1::bigint, (recorded.status <> 'unchanged')::integer::bigint, a.coverage,
           NULL::bigint, NULL::bigint,
           ARRAY(SELECT jsonb_array_elements_text(a.details -> 'unsupported_fields')), a.diagnostics::jsonb
    INTO result FROM incql_internal.artifact_records a WHERE a.id = recorded.artifact_id;
    RETURN result;
END
$$;
