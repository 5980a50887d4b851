-- Imported contracts meeting local tables. src/checks/contract.c does the checking.

CREATE INDEX ON incql_internal.node_records (artifact_id) WHERE node_kind = 'contract_clause';
CREATE INDEX ON incql_internal.artifact_records (name) WHERE family = 'contracts';
CREATE INDEX ON incql.observations (basis) WHERE starts_with(basis, 'contract:') AND check_name = 'constraint';

CREATE FUNCTION incql_internal.reread_contract(document text, format text) RETURNS SETOF jsonb
LANGUAGE c STABLE STRICT ROWS 50 AS 'MODULE_PATHNAME', 'incql_reread_contract';
GRANT EXECUTE ON FUNCTION incql_internal.reread_contract TO incql_reader;

-- The attributes of each live clause. Those that were stored under an earlier reading of the
-- standards are read again from the document; see src/exchange/contract_reread.c. That has lost its
-- passwords without a trace, so a rule that was set aside for losing one stays as it was stored.
CREATE VIEW incql_internal.clause_statements WITH (security_barrier) AS
SELECT n.artifact_id, n.namespace, n.attributes FROM incql_internal.node_statements n
WHERE n.node_kind = 'contract_clause' AND n.ended_at IS NULL AND n.attributes -> 'reading' = '2'
UNION ALL
SELECT a.id, a.name,
       coalesce((SELECT n.attributes FROM incql_internal.node_records n
                 WHERE a.diagnostics @> '[{"code": "credentials_removed"}]'
                   AND clause ->> 'kind' IN ('pattern', 'accepted_values', 'metric', 'sql')
                   AND (n.node_id, n.artifact_id) = (node.id, a.id) AND n.attributes ->> 'kind' = 'custom'),
                jsonb_build_object('contract', substr(a.name, length('contract:') + 1)) || clause)
FROM incql_internal.live_artifacts a,
     incql_internal.reread_contract((SELECT r.content ->> 'document' FROM incql.restricted_details r
                                     WHERE r.id = a.restricted_id), a.format) AS clause,
     incql_internal.node('contract_clause', concat_ws('/', clause ->> 'dataset', clause ->> 'clause'), a.name) node
WHERE a.family = 'contracts' AND a.format IN ('odcs', 'datacontract')
  AND (SELECT n.attributes -> 'reading' FROM incql_internal.node_records n
       WHERE n.artifact_id = a.id AND n.node_kind = 'contract_clause' LIMIT 1) IS DISTINCT FROM '2'
  AND ((SELECT incql_internal.sees_restricted())
       OR NOT a.is_restricted AND node.id NOT IN (TABLE incql_internal.restricted_nodes));

CREATE VIEW incql.contract_clauses AS
SELECT n.attributes ->> 'contract' AS contract, n.attributes ->> 'dataset' AS dataset,
       n.attributes ->> 'clause' AS clause, n.attributes ->> 'kind' AS kind,
       ARRAY(SELECT jsonb_array_elements_text(n.attributes -> 'columns')) AS columns,
       coalesce(n.attributes -> 'params', '{}') AS params, n.attributes ->> 'severity' AS severity,
       (n.attributes -> 'is_nested')::boolean AS is_nested,
       concat_ws('/', incql.scope_name(n.namespace),
                 'dataset=' || incql.scope_name(n.attributes ->> 'dataset'),
                 'clause=' || incql.scope_name(n.attributes ->> 'clause')) AS scope,
       n.artifact_id
FROM incql_internal.clause_statements n;
COMMENT ON VIEW incql.contract_clauses IS 'What each imported contract declares now.';
COMMENT ON COLUMN incql.contract_clauses.scope IS 'Where incql.verify_contract() records its verdict.';
GRANT SELECT ON incql.contract_clauses TO incql_reader;

-- A binding of the contract's own name for a dataset comes before those of its servers' names.
CREATE FUNCTION incql_internal.dataset_bindings(
    contract incql_internal.live_artifacts, dataset text, with_restricted boolean)
RETURNS TABLE (relation text, author text) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT local_name, b.recorded_by
    FROM (SELECT 1, (contract).name, dataset
          UNION ALL
          SELECT 2, place ->> 'namespace', place ->> 'name'
          FROM incql_internal.node_records n, jsonb_array_elements(n.attributes -> 'locations') place
          WHERE n.node_id = (incql_internal.node('relation', dataset, (contract).name)).id
            AND n.artifact_id = (contract).id) outside (preference, namespace, name)
    -- The prefix spares a call for each binding of another name.
    JOIN incql_internal.live_bindings b
      ON b.namespace = outside.namespace COLLATE "C" AND starts_with(outside.name, (b.binding).prefix),
         incql_internal.bound_name(b.binding, outside.name) local_name
    WHERE local_name IS NOT NULL AND (with_restricted OR NOT b.is_restricted)
    ORDER BY preference FETCH FIRST ROW WITH TIES;
END;

-- A binding of a contract's own names outranks those of its servers, so it could turn the contract
-- to a table that keeps it. Declaring a binding calls this.
CREATE FUNCTION incql_internal.require_may_rebind(wanted incql_internal.binding_records) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM incql_internal.live_artifacts contract,
         LATERAL (SELECT DISTINCT c.dataset FROM incql.contract_clauses c
                  WHERE c.artifact_id = contract.id) datasets,
         incql_internal.dataset_bindings(contract, datasets.dataset, true) b
    WHERE contract.name = wanted.namespace AND contract.family = 'contracts'
      AND incql_internal.bound_name(wanted, datasets.dataset) IS NOT NULL
      AND NOT EXISTS (SELECT FROM incql_internal.live_bindings same
                      WHERE (same.namespace, (same.binding).prefix, (same.binding).relation)
                            IS NOT DISTINCT FROM (wanted.namespace, wanted.prefix, wanted.relation))
      AND NOT (incql_internal.caller_has_role(b.author) OR incql_internal.caller_has_role(contract.recorded_by)
               OR incql_internal.caller_has_role('incql_approver'));
    IF FOUND THEN
        RAISE EXCEPTION 'permission denied to bind "%" again', wanted.prefix USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Another role''s binding already says which relation it is.',
            HINT = 'Ask that role, the contract''s importer, or a member of incql_approver.';
    END IF;
END
$$;

-- relations are those that the clause's dataset is bound to, and referenced is the one of the dataset
-- that it refers to. claim has the params of the constraint that the clause amounts to, if it is one,
-- and all that it names is bound.
CREATE FUNCTION incql_internal.bound_clauses(
    document incql_internal.live_artifacts, with_restricted boolean)
RETURNS TABLE (clause incql.contract_clauses, relations text[], referenced text, claim jsonb)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH clauses AS MATERIALIZED (
        SELECT * FROM incql.contract_clauses c WHERE c.artifact_id = (document).id
    ), bindings (by_dataset) AS MATERIALIZED (
        SELECT jsonb_object_agg(dataset, ARRAY(
                   SELECT DISTINCT relation
                   FROM incql_internal.dataset_bindings(document, dataset, with_restricted) ORDER BY 1))
        FROM (SELECT DISTINCT dataset FROM clauses WHERE dataset IS NOT NULL) datasets
    )
    SELECT ROW(c.*)::incql.contract_clauses, ARRAY(SELECT jsonb_array_elements_text(by_dataset -> c.dataset)),
           parent,
           CASE WHEN c.is_nested OR c.params ? 'referenced_paths' THEN NULL
                WHEN c.kind IN ('non_null', 'primary_key_shape', 'accepted_values', 'range_bound')
                THEN c.params - 'zone'
                WHEN c.kind = 'unique_key' THEN '{"nulls_distinct": true}'::jsonb
                WHEN c.kind = 'foreign_key_relationship' AND parent IS NOT NULL
                THEN jsonb_build_object('references', parent, 'referenced_columns', c.params -> 'columns') END
    FROM clauses c, bindings,
         LATERAL (SELECT by_dataset -> (c.params ->> 'dataset')) p (parents),
         LATERAL (SELECT CASE WHEN jsonb_array_length(parents) = 1 THEN parents ->> 0 END) r (parent);
END;

-- What a revision rests on: the contract's version, and the relations that its datasets are bound to.
CREATE FUNCTION incql_internal.contract_definition(
    contract incql_internal.live_artifacts, with_restricted boolean, OUT definition jsonb, OUT subjects text[])
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    SELECT jsonb_build_object('fingerprint', contract.fingerprint, 'relations', jsonb_object_agg(dataset, relations)),
           array_agg(DISTINCT relations[1])
    INTO definition, subjects
    FROM (SELECT DISTINCT (b.clause).dataset, b.relations
          FROM incql_internal.bound_clauses(contract, with_restricted) b
          WHERE cardinality(b.relations) > 0) datasets;
END
$$;

-- A new version of a contract, or another binding, is a revision that starts with no evidence.
CREATE FUNCTION incql_internal.declare_contract(contract incql_internal.live_artifacts, with_restricted boolean)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
BEGIN
    SELECT * INTO draft.definition, draft.subjects FROM incql_internal.contract_definition(contract, with_restricted);
    draft.name := incql.scope_name(contract.name);
    draft.kind := 'contract';
    draft.intent := 'the bound relations keep the contract';
    draft.scope_model := ARRAY['dataset', 'clause'];
    draft.required_checks := ARRAY['clause'];
    draft.evidence := ARRAY[contract.name];
    RETURN incql_internal.revise_assertion(draft);
END
$$;

-- A contract's word would displace such a verdict, being newer, and so would taking it back.
CREATE FUNCTION incql_internal.has_local_verdict(constraint_name text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM incql_internal.find_assertion(constraint_name) a,
                    incql.project(a.name, clock_timestamp()) s, unnest(s.observation_ids) AS shown (id)
        JOIN incql.observations o USING (id)
        WHERE o.assurance <> 'unknown' AND starts_with(o.basis, 'contract:') IS NOT TRUE);
END
$$;

-- Makes constraint evidence agree with what a contract says now. Nothing restricted enters it.
-- Of several contracts the newest word stands, so when one takes its word back, the others say
-- theirs again: that is what "to_repeat" lists.
CREATE FUNCTION incql_internal.attest_contract(name text, to_repeat text[] DEFAULT '{}') RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    contract incql_internal.live_artifacts;
    attested jsonb;
    standing text[] := ARRAY[]::text[];
    withdrawn text[];
    claim record;
BEGIN
    SELECT * INTO contract FROM incql_internal.live_artifacts a WHERE a.name = name AND NOT a.is_restricted;
    SELECT coalesce(jsonb_object_agg(o.scope::text, o.outcome = 'passed' ORDER BY o.id), '{}') INTO attested
    FROM incql.observations o
    WHERE starts_with(o.basis, 'contract:') AND o.check_name = 'constraint' AND o.basis = name;

    FOR claim IN
        SELECT (b.clause).kind, (b.clause).columns, (b.clause).scope, b.claim AS params, relation
        FROM incql_internal.bound_clauses(contract, false) b, unnest(b.relations) relation
        WHERE b.claim IS NOT NULL AND NOT (b.clause).params ? 'zone' ORDER BY 3, 5
    LOOP
        BEGIN
            standing := standing || incql_internal.constraint_name(
                claim.kind, claim.relation, claim.columns,
                incql_internal.constraint_params(claim.kind, claim.columns, claim.params), 'exact@1');
            CONTINUE WHEN attested -> standing[cardinality(standing)] = 'true'
                          OR incql_internal.has_local_verdict(standing[cardinality(standing)]);
            PERFORM incql_internal.attest_constraint(claim.kind, claim.relation, claim.columns,
                                                     claim.params, name, ARRAY[name]);
        EXCEPTION WHEN invalid_parameter_value OR name_too_long THEN
            -- It stays a clause, and verify_contract() says what is wrong with it.
            NULL;
        END;
    END LOOP;

    PERFORM incql_internal.record_attestation(c, 'reported', name, 'passed', ARRAY[name], '[]',
                                              of_contract => true)
    FROM incql.constraints c
    WHERE c.name = ANY (to_repeat) AND c.name = ANY (standing) AND attested -> c.name = 'true';

    withdrawn := ARRAY(
        SELECT key FROM (SELECT key FROM jsonb_each(attested) WHERE value = 'true'
                         EXCEPT SELECT unnest(standing)) gone
        WHERE NOT incql_internal.has_local_verdict(key));
    PERFORM incql_internal.record_attestation(
        c, 'reported', name, 'undetermined', ARRAY[name],
        incql_internal.diagnostic('left_contract', 'The contract no longer says this.'),
        of_contract => true)
    FROM incql.constraints c WHERE c.name = ANY (withdrawn);
    PERFORM incql_internal.attest_contract(other, withdrawn)
    FROM (SELECT DISTINCT o.basis FROM incql.constraints c
          JOIN incql.observations o ON o.assertion_id = c.assertion_id
          WHERE c.name = ANY (withdrawn) AND starts_with(o.basis, 'contract:') AND o.basis <> name
          ORDER BY 1) others (other);
END
$$;

CREATE FUNCTION incql_internal.contract_imported(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    IF EXISTS (SELECT FROM incql_internal.binding_records) THEN
        PERFORM incql_internal.attest_contract(name);
    END IF;

    -- Or the gate would stay open on what the earlier version asked for.
    PERFORM incql_internal.declare_contract(contract, incql_internal.sees_restricted())
    FROM incql_internal.live_artifacts contract, incql_internal.find_assertion(incql.scope_name(name)) a
    WHERE contract.name = name AND a.kind = 'contract'
      AND a.definition ->> 'fingerprint' <> contract.fingerprint;
END
$$;

-- Declaring a binding and retracting an artifact call this.
CREATE FUNCTION incql_internal.attest_contracts() RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT incql_internal.attest_contract(name)
    FROM (SELECT DISTINCT name FROM incql_internal.artifact_records
          WHERE family = 'contracts' ORDER BY 1) contracts;

    -- Or the gate would stay open on what was found in another table. The revision may have been
    -- declared with the restricted bindings or without, and the new one must not show them.
    SELECT incql_internal.declare_contract(contract, false)
    FROM incql_internal.live_artifacts contract, incql_internal.find_assertion(incql.scope_name(contract.name)) a
    WHERE contract.family = 'contracts' AND a.kind = 'contract'
      AND NOT EXISTS (SELECT FROM unnest('{f,t}'::boolean[]) with_restricted,
                                  incql_internal.contract_definition(contract, with_restricted) bound
                      WHERE bound.definition = a.definition);
END;

-- Otherwise a binding of the contract's server would go on deciding which table is checked.
CREATE FUNCTION incql_internal.warn_if_no_such_dataset(binding incql_internal.binding_records) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    datasets CONSTANT text[] := ARRAY(
        SELECT DISTINCT c.dataset FROM incql_internal.live_artifacts contract
        JOIN incql.contract_clauses c ON c.artifact_id = contract.id
        WHERE contract.name = binding.namespace AND contract.family = 'contracts' AND c.dataset IS NOT NULL
        ORDER BY 1);
BEGIN
    IF binding.relation IS NOT NULL AND datasets <> '{}' AND binding.prefix <> ALL (datasets) THEN
        RAISE WARNING '% has no dataset "%"', binding.namespace, binding.prefix USING
            ERRCODE = 'undefined_object',
            DETAIL = format('Its datasets are %s.', array_to_string(datasets, ', ')),
            HINT = 'Bind the dataset by its name, and retract this binding.';
    END IF;
END
$$;

CREATE FUNCTION incql_internal.contract_named(id text) RETURNS incql_internal.live_artifacts
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    contract incql_internal.live_artifacts;
BEGIN
    SELECT * INTO contract FROM incql_internal.live_artifacts a
    WHERE a.name = 'contract:' || id AND a.family = 'contracts'
      AND (NOT a.is_restricted OR incql_internal.sees_restricted());
    IF NOT FOUND THEN
        RAISE EXCEPTION 'contract "%" does not exist', id USING
            ERRCODE = 'undefined_object',
            DETAIL = 'No contract has been imported with this id.',
            HINT = CASE WHEN starts_with(id, 'contract:') THEN 'Give the id alone, without "contract:".'
                        ELSE 'Look the id up in incql.contract_clauses.' END;
    END IF;
    RETURN contract;
END
$$;

-- Who bound the contract to which relation, and whether they must be trusted for it to be read.
CREATE FUNCTION incql_internal.contract_bindings(id text)
RETURNS TABLE (relation bigint, author text, needs_trust boolean) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT bound::oid::bigint, b.author, incql_internal.needs_trust(bound, b.author)
    FROM incql_internal.contract_named(id) contract,
         LATERAL (SELECT DISTINCT dataset FROM incql.contract_clauses c
                  WHERE c.artifact_id = contract.id AND dataset IS NOT NULL) datasets,
         incql_internal.dataset_bindings(contract, dataset, incql_internal.sees_restricted()) b,
         to_regclass(b.relation) AS bound;
END;

CREATE FUNCTION incql_internal.contract_queries(contract incql_internal.live_artifacts) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (incql_internal.caller_has_role(contract.recorded_by) OR incql_internal.sees_restricted()) THEN
        RAISE EXCEPTION 'permission denied to run the SQL of contract "%"',
                        substr(contract.name, length('contract:') + 1) USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Another role imported it, and it would run with your rights unseen.',
            HINT = 'Run it as the role that imported it, or as a member of incql_auditor.';
    END IF;
    RETURN (SELECT r.content -> 'queries' FROM incql.restricted_details r WHERE r.id = contract.restricted_id);
END
$$;

-- Declares the assertion, if each dataset is bound to one relation at most.
CREATE FUNCTION incql_internal.contract_to_run(id text, run_sql boolean)
RETURNS TABLE (assertion text, assertion_id bigint, subjects text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    contract CONSTANT incql_internal.live_artifacts := incql_internal.contract_named(id);
    dataset record;
BEGIN
    IF run_sql THEN
        PERFORM incql_internal.contract_queries(contract);
    END IF;
    IF NOT incql_internal.sees_restricted() AND EXISTS (
        SELECT FROM incql_internal.node_records n JOIN incql_internal.restricted_nodes USING (node_id)
        WHERE n.artifact_id = contract.id AND n.node_kind = 'contract_clause')
    THEN
        RAISE EXCEPTION 'permission denied to verify contract "%"', id USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'One of its clauses is restricted, and would go unchecked.',
            HINT = 'Run it as a member of incql_auditor.';
    END IF;
    SELECT (b.clause).dataset AS name, b.relations INTO dataset
    FROM incql_internal.bound_clauses(contract, incql_internal.sees_restricted()) b
    WHERE (b.clause).dataset IS NOT NULL ORDER BY cardinality(b.relations) DESC, 1 LIMIT 1;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'contract "%" has nothing to check', id USING
            ERRCODE = 'IQ094',
            DETAIL = coalesce((SELECT c.params ->> 'reason' FROM incql.contract_clauses c
                               WHERE c.artifact_id = contract.id AND c.kind = 'unreadable'),
                              'It has no clause about a dataset.'),
            HINT = 'Import a version that describes its columns.';
    ELSIF cardinality(dataset.relations) <> 1 THEN
        RAISE EXCEPTION 'dataset "%" of contract "%" is not bound to one relation', dataset.name, id USING
            ERRCODE = 'IQ094',
            DETAIL = coalesce('Its servers lead to ' || nullif(array_to_string(dataset.relations, ' and '), '') || '.',
                              'A name in a contract means a local relation only once that is declared.'),
            HINT = format('Call incql.declare_binding(%L, %L, ''schema.table'').', contract.name, dataset.name);
    END IF;

    assertion_id := incql_internal.declare_contract(contract, incql_internal.sees_restricted());
    RETURN QUERY SELECT a.name::text, a.id, a.subjects FROM incql.assertions a WHERE a.id = assertion_id;
END
$$;

-- The contract that has this assertion's name. Its SQL runs again only if the caller last asked for
-- that, for this very version.
CREATE FUNCTION incql_internal.contract_to_rerun(name text, OUT id text, OUT run_sql boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT substr(coalesce(contract.name, contract_to_rerun.name), length('contract:') + 1),
           (SELECT r.binding -> 'run_sql' = 'true'
            FROM incql_internal.find_assertion(contract_to_rerun.name) a JOIN incql.runs r ON r.assertion_id = a.id
            WHERE r.origin = 'engine' AND r.recorded_by = incql_internal.caller()
              AND a.definition ->> 'fingerprint' = contract.fingerprint
            ORDER BY r.id DESC LIMIT 1)
    FROM (SELECT) AS one
    LEFT JOIN incql_internal.live_artifacts contract
           ON contract.family = 'contracts' AND incql.scope_name(contract.name) = contract_to_rerun.name;
END;

-- A queued run may find that the contract has been replaced or bound anew.
CREATE FUNCTION incql_internal.contract_of_revision(revision_id bigint) RETURNS incql_internal.live_artifacts
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    assertion CONSTANT incql.assertions := (SELECT a FROM incql.assertions a WHERE a.id = revision_id);
    contract CONSTANT incql_internal.live_artifacts :=
        incql_internal.contract_named(substr(assertion.evidence[1], length('contract:') + 1));
BEGIN
    IF (incql_internal.contract_definition(contract, incql_internal.sees_restricted())).definition
       <> assertion.definition THEN
        RAISE EXCEPTION '% has changed since the run was opened', contract.name USING
            ERRCODE = 'object_not_in_prerequisite_state',
            DETAIL = 'Another version was imported, or a dataset was bound anew.',
            HINT = 'Run the check again.';
    END IF;
    RETURN contract;
END
$$;

CREATE TYPE incql_internal.contract_leaf AS (
    scope text, dataset text, kind text, columns text[], params jsonb, severity text, relation text,
    referenced text, claim jsonb, query text);

-- By dataset. Service levels that are not about the rows are no leaves.
CREATE FUNCTION incql_internal.leaves_of(contract incql_internal.live_artifacts, queries jsonb)
RETURNS SETOF incql_internal.contract_leaf LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (c).scope COLLATE "default", (c).dataset, (c).kind, (c).columns, (c).params, (c).severity,
           CASE WHEN cardinality(b.relations) = 1 THEN b.relations[1] END, b.referenced, b.claim,
           queries ->> ((c).dataset || '/' || (c).clause)
    FROM incql_internal.bound_clauses(contract, incql_internal.sees_restricted()) b (c, relations, referenced, claim)
    WHERE (c).kind <> 'service_level'
    ORDER BY (c).dataset COLLATE "C", (c).clause COLLATE "C";
END;

CREATE FUNCTION incql_internal.contract_leaves(revision_id bigint, run_sql boolean)
RETURNS SETOF incql_internal.contract_leaf
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    contract CONSTANT incql_internal.live_artifacts := incql_internal.contract_of_revision(revision_id);
BEGIN
    RETURN QUERY SELECT * FROM incql_internal.leaves_of(
        contract, CASE WHEN run_sql THEN incql_internal.contract_queries(contract) END);
END
$$;

CREATE FUNCTION incql_internal.contract_leaf_at(id text, wanted text) RETURNS incql_internal.contract_leaf
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    leaf incql_internal.contract_leaf;
BEGIN
    SELECT * INTO leaf FROM incql_internal.leaves_of(incql_internal.contract_named(id), NULL) l
    WHERE l.scope = wanted;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'clause "%" does not exist', wanted USING
            ERRCODE = 'undefined_object',
            DETAIL = 'The contract has no clause about the data at this scope.',
            HINT = 'Look the scope up in incql.contract_clauses.';
    END IF;
    RETURN leaf;
END
$$;

-- Of what the import did not read, fields that describe datasets come first, being the likelier to be rules.
CREATE FUNCTION incql_internal.contract_omissions(revision_id bigint)
RETURNS TABLE (service_levels text[], unread_fields text[]) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT ARRAY(SELECT c.clause FROM incql.contract_clauses c
                 WHERE c.artifact_id = contract.id AND c.kind = 'service_level' ORDER BY c.clause COLLATE "C"),
           ARRAY(SELECT path FROM jsonb_array_elements_text(contract.details -> 'unsupported_fields') AS path
                 ORDER BY path !~ '^(schema|dataset|models|definitions)\M', path COLLATE "C")
    FROM incql_internal.contract_of_revision(revision_id) contract;
END;

-- Whether a regular expression of ECMA-262 is found in the value.
CREATE FUNCTION incql_internal.matches(value text, pattern text) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'incql_matches';

CREATE FUNCTION incql.verify_contract(contract text, run_sql boolean DEFAULT false)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify_contract';
COMMENT ON FUNCTION incql.verify_contract IS
    'Checks a contract''s clauses against the relations bound to it. Its SQL runs only with run_sql.';
GRANT EXECUTE ON FUNCTION incql.verify_contract TO incql_writer;

CREATE FUNCTION incql.violations(scope text, max_rows bigint DEFAULT NULL)
RETURNS TABLE (row_key jsonb, row_values jsonb, truncated boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_violations';
COMMENT ON FUNCTION incql.violations IS
    'The rows that break a constraint, or a clause of a contract, now. Stores nothing.';
GRANT EXECUTE ON FUNCTION incql.violations TO incql_reader;
