-- Removing records in a way that the ledger accepts, and retiring assertions.

-- What the projection, as of a time, takes to have lifted each failure: one verdict, or a whole run.
CREATE FUNCTION incql_internal.lifters(assertion text, as_of timestamptz)
RETURNS TABLE (observation_id bigint, run_id bigint)
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'incql_lifters';

-- The same over all time. A projection is of one revision and profile, so each pair is asked about
-- as of its last moment.
CREATE FUNCTION incql_internal.all_lifters(name text) RETURNS TABLE (observation_id bigint, run_id bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT l.*
    FROM (SELECT a.id, a.revision, max(r.id) AS last_run
          FROM incql.assertions a JOIN incql.runs r ON r.assertion_id = a.id AND r.origin <> 'approval'
          WHERE a.name = all_lifters.name
            AND EXISTS (SELECT FROM incql.observations WHERE assertion_id = a.id AND outcome IN ('failed', 'mixed'))
          GROUP BY a.id, r.profile, r.profile_version) era,
         incql_internal.lifters(all_lifters.name, coalesce(least(
             (SELECT min(recorded_at) FROM incql.runs
              WHERE assertion_id = era.id AND id > era.last_run AND origin <> 'approval'),
             (SELECT recorded_at FROM incql.assertions a
              WHERE a.name = all_lifters.name AND a.revision = era.revision + 1)) - interval '1 microsecond',
             clock_timestamp())) l;
END;

-- The passes, and the rows of progress, that had ceased to count by a time and that nothing points to.
CREATE FUNCTION incql_internal.prunable(name text, before timestamptz)
RETURNS TABLE (id bigint, run_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH revisions AS (
        SELECT a.id, coalesce(lead(a.recorded_at) OVER (ORDER BY a.revision) < before, false) AS is_replaced
        FROM incql.assertions a WHERE a.name = prunable.name
    ), earlier_runs AS (
        SELECT r.id, r.assertion_id, r.origin, e.recorded_at < before AS has_ended,
               lag((r.profile, r.profile_version)::text) OVER (PARTITION BY r.assertion_id ORDER BY r.id)
                   <> (r.profile, r.profile_version)::text AS changes_profile
        FROM revisions a JOIN incql.runs r ON r.assertion_id = a.id
        LEFT JOIN incql.run_endings e ON e.run_id = r.id
        WHERE r.recorded_at < before AND r.origin <> 'approval'
    ), earlier AS (
        SELECT o.id, o.run_id, o.assertion_id, o.scope, r.has_ended, a.is_replaced, declares,
               -- An attestation of a constraint is looked up again, to know whether to repeat it.
               (o.outcome = 'passed' OR o.outcome = 'undetermined' AND o.assurance = 'unknown'
                                        AND (declares OR o.lifecycle <> 'complete'))
                   AND o.supersedes IS NULL AND (o.check_name <> 'constraint' OR o.basis = 'check') AS is_plain,
               o.diagnostics @> '[{"code": "failure_rechecked"}]' AS names_failures,
               max(o.run_id) FILTER (WHERE declares AND o.scope = prunable.name)
                   OVER (PARTITION BY o.assertion_id) AS root_covered_by,
               max(o.run_id) FILTER (WHERE declares) OVER (PARTITION BY o.assertion_id, o.scope) AS covered_by,
               -- One that was corrected has not displaced what arrived after that.
               max(o.run_id) FILTER (WHERE o.assurance IN ('verified', 'proven') AND NOT declares
                                       AND NOT EXISTS (SELECT FROM incql.observations c WHERE c.supersedes = o.id))
                   OVER (PARTITION BY o.assertion_id, o.scope, o.check_name) AS displaced_by
        FROM earlier_runs r JOIN revisions a ON a.id = r.assertion_id
        JOIN incql.observations o ON o.run_id = r.id,
        LATERAL (SELECT o.check_name = 'population' OR o.expected_children IS NOT NULL) AS d (declares)
        WHERE o.recorded_at < before AND o.finality <> 'revoked'
    ), lifters AS MATERIALIZED (
        SELECT * FROM incql_internal.all_lifters(prunable.name)
        UNION ALL SELECT id, CASE WHEN declares THEN run_id END FROM earlier WHERE names_failures
    )
    SELECT o.id, o.run_id
    -- A run's rows at one scope are ordered by each other's watermarks, so they go or stay together.
    FROM (SELECT *, every(is_plain) OVER (PARTITION BY run_id, scope) AS all_are_plain FROM earlier) o
    LEFT JOIN (SELECT assertion_id, max(id) AS run FROM earlier_runs WHERE changes_profile GROUP BY 1) other_profile
           ON other_profile.assertion_id = o.assertion_id
    WHERE o.all_are_plain AND o.has_ended
      AND (o.is_replaced OR o.run_id < greatest(o.root_covered_by, o.covered_by, other_profile.run,
                                                CASE WHEN NOT o.declares THEN o.displaced_by END))
      AND NOT EXISTS (SELECT FROM lifters l WHERE l.observation_id = o.id)
      AND NOT EXISTS (SELECT FROM lifters l WHERE l.run_id = o.run_id);
END;

CREATE FUNCTION incql_internal.prunable_of(assertion text, before timestamptz)
RETURNS TABLE (name text, id bigint, run_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH candidates AS MATERIALIZED (
        SELECT named.name, p.id, p.run_id
        FROM (SELECT name FROM incql_internal.named_or_all(assertion) AS name
              UNION SELECT unnest(members) FROM incql.assertions WHERE name = assertion) named,
             incql_internal.prunable(named.name, before) p
    ), cited (id) AS (
        SELECT cited FROM incql.observations o, LATERAL (
            SELECT o.supersedes
            UNION ALL SELECT unnest(o.waived_observations)
            UNION ALL SELECT substring(reference FROM '^(?:observation|incql\.observations):([0-9]{1,18})$')::bigint
                      FROM unnest(o.evidence) AS reference WHERE o.origin = 'engine') AS c (cited)
        WHERE cited IS NOT NULL AND NOT EXISTS (SELECT FROM candidates c WHERE c.id = o.id)
        UNION ALL SELECT observation_id FROM incql.proof_checks
        UNION ALL SELECT observation_id FROM incql.attestations
    )
    SELECT * FROM candidates c WHERE NOT EXISTS (SELECT FROM cited WHERE cited.id = c.id);
END;

CREATE FUNCTION incql_internal.state_digest(removal bigint, as_of timestamptz) RETURNS bytea
LANGUAGE sql STABLE
RETURN (SELECT sha256(string_agg((SELECT sha256(string_agg(sha256(convert_to(s::text, 'UTF8')), ''))
                                  FROM incql.project(assertion, as_of) s), '' ORDER BY assertion))
        FROM (SELECT DISTINCT assertion FROM incql.pruned_runs WHERE removal_id = removal) pruned);

-- The guards let a record go once a row of incql.removed_records names it.
CREATE FUNCTION incql_internal.delete_removed(removal bigint, records regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM incql.removed_records r
               WHERE r.removal_id = removal AND r.records = delete_removed.records::text) THEN
        EXECUTE format('DELETE FROM %s t USING incql.removed_records r
                        WHERE r.removal_id = $1 AND r.records = $2 AND t.id BETWEEN r.first_id AND r.last_id', records)
        USING removal, records::text;
    END IF;
END
$$;

-- Lists what a query gives as ranges. It takes the removal, the assertion and the time as $1 to $3.
CREATE FUNCTION incql_internal.list_as_removed(removal incql.removals, records regclass, ids_query text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('INSERT INTO incql.removed_records (removal_id, records, first_id, last_id)
                    SELECT $1, $4, min(id), max(id)
                    FROM (SELECT id, id - row_number() OVER (ORDER BY id) AS island FROM (%s) ids) numbered
                    GROUP BY island ORDER BY 3', ids_query)
    USING removal.id, removal.assertion, removal.before, records::text;
END
$$;

CREATE FUNCTION incql_internal.prune(before timestamptz, assertion text, dry_run boolean)
RETURNS TABLE (name text, runs bigint, observations bigint)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    emptied_runs CONSTANT text := 'run_id IN (SELECT run_id FROM incql.pruned_runs p WHERE removal_id = $1 AND NOT EXISTS ('
                                  'SELECT FROM incql.observations o WHERE o.run_id = p.run_id))';
    removal incql.removals;
    settled timestamptz;
    state bytea;
BEGIN
    PERFORM incql_internal.require(before, 'before');
    IF before > clock_timestamp() THEN
        RAISE EXCEPTION 'before is in the future' USING
            ERRCODE = 'invalid_parameter_value', DETAIL = 'Only what has happened can be pruned.',
            HINT = 'Give a time such as now() - interval ''30 days''.';
    END IF;
    IF dry_run THEN
        RETURN QUERY SELECT p.name, count(DISTINCT p.run_id), count(*)
                     FROM incql_internal.prunable_of(assertion, before) p GROUP BY 1 ORDER BY 1;
        RETURN;
    END IF;

    -- What is removed must be in the ledger first. Sealing also keeps other removals out, and says
    -- up to when every record is committed, so that the state as of then cannot change beneath us.
    settled := incql_internal.seal_records();
    INSERT INTO incql.removals AS r (kind, assertion, before) VALUES ('prune', assertion, least(before, settled))
    RETURNING r.* INTO removal;
    PERFORM incql_internal.list_as_removed(removal, 'incql.observations',
                                           'SELECT id FROM incql_internal.prunable_of($2, $3)');
    INSERT INTO incql.pruned_runs (removal_id, run_id, before, observations, assertion, snapshots, result)
    SELECT removal.id, o.run_id, removal.before, count(*), min(a.name),
           array_remove(array_agg(DISTINCT o.source_snapshot) || array_agg(DISTINCT o.target_snapshot), NULL),
           (SELECT to_jsonb(t) FROM incql_internal.tally_of_run(o.run_id) t)
    FROM incql.removed_records r
    JOIN incql.observations o ON o.id BETWEEN r.first_id AND r.last_id
    JOIN incql.assertions a ON a.id = o.assertion_id
    WHERE r.removal_id = removal.id GROUP BY o.run_id ORDER BY o.run_id;

    state := incql_internal.state_digest(removal.id, settled);
    PERFORM incql_internal.delete_removed(removal.id, 'incql.observations');
    IF state <> incql_internal.state_digest(removal.id, settled) THEN
        RAISE EXCEPTION 'pruning would have changed the state of an assertion' USING
            ERRCODE = 'internal_error', DETAIL = 'Nothing was removed.',
            HINT = 'Prune one assertion at a time, and report the one for which this happens.';
    END IF;

    PERFORM incql_internal.list_as_removed(
        removal, 'incql.plans',
        'SELECT id FROM incql.plans WHERE id NOT IN (SELECT plan_id FROM incql.plan_decisions) AND ' || emptied_runs);
    -- The latest read stays, since the views and the next run hold the relations against it.
    PERFORM incql_internal.list_as_removed(
        removal, 'incql.read_points',
        'SELECT id FROM incql.read_points r WHERE ' || emptied_runs || ' AND EXISTS (
             SELECT FROM incql.runs own
             JOIN incql.runs later ON later.assertion_id = own.assertion_id AND later.id > own.id
             JOIN incql.read_points q ON q.run_id = later.id WHERE own.id = r.run_id OFFSET 0)');
    PERFORM incql_internal.delete_removed(removal.id, 'incql.plans');
    PERFORM incql_internal.delete_removed(removal.id, 'incql.read_points');
    PERFORM incql_internal.seal_records();
    RETURN QUERY SELECT p.assertion COLLATE "default", count(*), sum(p.observations)::bigint
                 FROM incql.pruned_runs p WHERE p.removal_id = removal.id GROUP BY p.assertion ORDER BY p.assertion;
END
$$;

CREATE FUNCTION incql.prune(before timestamptz, assertion text DEFAULT NULL, dry_run boolean DEFAULT false)
RETURNS TABLE (assertion text, runs bigint, observations bigint) LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.prune IS
    'Removes the passes that had ceased to count by a time, and says how many of each assertion.';

CREATE FUNCTION incql_internal.require_reason(reason text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (reason ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'this needs a reason' USING
            ERRCODE = 'invalid_parameter_value', DETAIL = 'The reason is NULL or blank.',
            HINT = 'Say why, for whoever reads the record. Every reader can.';
    END IF;
END
$$;

CREATE FUNCTION incql_internal.erase(detail bigint, reason text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    removal bigint;
BEGIN
    PERFORM incql_internal.require(detail, 'detail'), incql_internal.require_reason(reason);
    PERFORM incql_internal.seal_records();
    SELECT r.removal_id INTO removal FROM incql.removed_records r
    WHERE r.records = 'incql.restricted_details' AND detail BETWEEN r.first_id AND r.last_id
      AND NOT EXISTS (SELECT FROM incql.restricted_details d WHERE d.id = detail);
    IF FOUND THEN
        RAISE EXCEPTION 'detail % has already been erased', detail USING
            ERRCODE = 'IQ002',
            DETAIL = format('It went with removal %s.', removal),
            HINT = 'incql.removals says who erased it, and why.';
    END IF;
    PERFORM incql_internal.require_record('incql.restricted_details', detail);
    INSERT INTO incql.removals AS r (kind, reason) VALUES ('erase', reason) RETURNING r.id INTO removal;
    INSERT INTO incql.removed_records (removal_id, records, first_id, last_id)
    VALUES (removal, 'incql.restricted_details', detail, detail);
    PERFORM incql_internal.delete_removed(removal, 'incql.restricted_details');
    PERFORM incql_internal.seal_records();
    RETURN removal;
END
$$;

CREATE FUNCTION incql.erase(detail bigint, reason text) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.erase IS 'Removes one row of incql.restricted_details. Returns the removal''s id.';
GRANT EXECUTE ON FUNCTION incql.prune, incql.erase TO incql_archivist;

-- With no column_count, the leaves are as they would be sealed now.
CREATE FUNCTION incql_internal.record_leaves(
    records text, first_id bigint, last_id bigint, column_count integer, since timestamptz, until timestamptz)
RETURNS TABLE (id bigint, recorded_at timestamptz, leaf bytea)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_record_leaves';

CREATE FUNCTION incql_internal.export_history(since timestamptz, until timestamptz)
RETURNS TABLE (records text, id bigint, recorded_at timestamptz, leaf_index bigint, leaf bytea)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    tables CONSTANT text[] := ARRAY(SELECT t.name FROM incql_internal.record_tables t
                                    WHERE has_table_privilege('incql_reader', t.records, 'SELECT'));
BEGIN
    PERFORM incql_internal.require(since, 'since'), incql_internal.require(until, 'until');
    RETURN QUERY
    SELECT span.records COLLATE "default", l.id, l.recorded_at, span.first_leaf + (l.id - span.sealed_from), l.leaf
    FROM (SELECT s.records, s.first_id, s.first_id + (s.leaf_count - 1), s.column_count, s.first_leaf, s.first_id
          FROM incql_internal.ledger s WHERE s.records = ANY (tables)
          UNION ALL
          SELECT *, NULL, NULL, NULL FROM incql_internal.ledger_gaps(tables, '-infinity') g
          WHERE g.records = ANY (tables)
         ) AS span (records, first_id, last_id, column_count, first_leaf, sealed_from),
         incql_internal.record_leaves(span.records, span.first_id, span.last_id, span.column_count, since, until) l;
END
$$;

CREATE FUNCTION incql.export_history(since timestamptz, until timestamptz)
RETURNS TABLE (records text, id bigint, recorded_at timestamptz, leaf_index bigint, leaf bytea)
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.export_history IS
    'Every unrestricted record of a period, as the JSON that the ledger hashes. It has no limit on size.';
GRANT EXECUTE ON FUNCTION incql.export_history TO incql_archivist, incql_auditor;

-- The members that a set of two schemas or databases has found for itself go with it.
CREATE FUNCTION incql_internal.record_retirement(name text, reason text, is_retired boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion CONSTANT incql.assertions := incql_internal.current_assertion(name);
BEGIN
    PERFORM incql_internal.require_reason(reason), incql_internal.require_own_assertion(name);
    INSERT INTO incql.retirements (assertion, is_retired, reason)
    SELECT retired, record_retirement.is_retired, record_retirement.reason
    FROM (SELECT record_retirement.name
          UNION SELECT unnest(a.members) FROM incql.assertions a
                WHERE a.name = record_retirement.name AND a.definition IS NOT NULL) AS names (retired)
    ORDER BY 1;
    PERFORM pg_notify('incql_state', assertion.id::text);
END
$$;

CREATE FUNCTION incql_internal.retire(assertion text, reason text) RETURNS void
LANGUAGE sql RETURN incql_internal.record_retirement(assertion, reason, true);

CREATE FUNCTION incql.retire(assertion text, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.retire IS 'Takes an assertion off the dashboards, and shuts its gate. Its history stays.';

CREATE FUNCTION incql_internal.reinstate(assertion text, reason text) RETURNS void
LANGUAGE sql RETURN incql_internal.record_retirement(assertion, reason, false);

CREATE FUNCTION incql.reinstate(assertion text, reason text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.reinstate IS 'Undoes incql.retire().';
GRANT EXECUTE ON FUNCTION incql.retire, incql.reinstate TO incql_writer;
