CREATE TABLE incql.assertions (
    id                bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    recorded_at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    recorded_by       text NOT NULL DEFAULT incql_internal.caller(),
    name              text COLLATE "C" NOT NULL,
    revision          integer NOT NULL,
    kind              text NOT NULL,
    intent            text,
    subjects          text[] NOT NULL,
    inputs            text[] NOT NULL,
    scope_model       text[] NOT NULL,
    required_checks   text[] NOT NULL,
    required_profiles text[] NOT NULL,
    severity          text,
    evidence          text[] NOT NULL,
    members           text[] NOT NULL,
    definition        jsonb,
    restricted_id     bigint,
    UNIQUE (name, revision)
);
CALL incql_internal.keep_records('incql.assertions');
COMMENT ON TABLE incql.assertions IS 'What should be checked: a row per revision of each assertion.';
COMMENT ON COLUMN incql.assertions.kind IS
    'declared (checked by outside jobs), comparison or proof (checked by the engine), imported, or set.';
COMMENT ON COLUMN incql.assertions.scope_model IS 'The name of each level of scopes below the root.';
COMMENT ON COLUMN incql.assertions.members IS 'The assertions that a set rolls up.';
COMMENT ON COLUMN incql.assertions.definition IS
    'What the engine needs to run the check again, with SQL text replaced by its hash.';

-- The revision that was current at a time, or is now.
CREATE FUNCTION incql_internal.find_assertion(name text, as_of timestamptz DEFAULT NULL)
RETURNS SETOF incql.assertions LANGUAGE sql STABLE PARALLEL SAFE ROWS 1
BEGIN ATOMIC
    SELECT * FROM incql.assertions a
    WHERE a.name = find_assertion.name AND (as_of IS NULL OR a.recorded_at <= as_of)
    ORDER BY a.revision DESC LIMIT 1;
END;

CREATE FUNCTION incql_internal.current_assertion(name text) RETURNS incql.assertions
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    assertion incql.assertions;
    meant text;
BEGIN
    PERFORM incql_internal.require(name, 'assertion');
    SELECT * INTO assertion FROM incql_internal.find_assertion(name);
    IF NOT FOUND THEN
        -- An imported name has a prefix, and a test's may also have a hash, that its tool does not show.
        -- dbt's own id, test.PROJECT.NAME, has the parts of ours in another order.
        SELECT min(a.name) INTO meant
        FROM incql.assertions a, regexp_replace(left(current_assertion.name, 500), '^(\w+)\.([^.]+)\.', '\2.\1.') reordered
        WHERE a.name ~ '^(contract|dbt|openlineage):'
          AND (substring(a.name FROM ':(.*)') IN (current_assertion.name, reordered)
               OR substring(a.name FROM '^dbt:.*\.test\.([^.]+)') = current_assertion.name);
        -- No name is longer than this, and the rest could be megabytes.
        RAISE EXCEPTION 'assertion "%" does not exist', substr(name, 1, 500) USING
            ERRCODE = 'undefined_object',
            DETAIL = 'No assertion has been declared under this name.',
            HINT = coalesce('Perhaps you meant "' || meant || '".',
                            'Call incql.declare_assertion(), or incql.verify() with a source and a target.');
    END IF;
    RETURN assertion;
END
$$;

-- The role that first declared it. A table of two schemas goes with their set, whoever's rerun found it.
-- The set's name begins the table's, so trying each prefix finds it by the index.
CREATE FUNCTION incql_internal.assertion_owner(name text) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT coalesce((SELECT (SELECT first.recorded_by FROM incql.assertions first
                             WHERE first.name = s.name AND first.revision = 1)
                     FROM incql.assertions s
                     WHERE a.definition ? 'in_schema' AND a.name = ANY (s.members) AND s.definition IS NOT NULL
                       AND s.name IN (SELECT left(a.name, n) FROM generate_series(1, length(a.name)) n)
                     ORDER BY s.id LIMIT 1), a.recorded_by)
    FROM incql.assertions a WHERE a.name = assertion_owner.name AND a.revision = 1;
END;

-- Anyone else who could redefine an assertion could open its gate, with a check that cannot fail.
CREATE FUNCTION incql_internal.require_own_assertion(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner CONSTANT text := incql_internal.assertion_owner(name);
BEGIN
    IF NOT (incql_internal.caller_has_role(owner) OR incql_internal.caller_has_role('incql_approver')) THEN
        RAISE EXCEPTION 'permission denied to redefine assertion "%"', name USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = format('It belongs to "%s", who first declared it.', owner),
            HINT = 'Run it as it is defined, choose another name, or ask a member of incql_approver.';
    END IF;
END
$$;

-- Whether a revision only follows something that the caller does not choose: a constraint's name,
-- an imported contract, or what the catalogs say of the same relations or schemas.
CREATE FUNCTION incql_internal.merely_follows(draft incql.assertions, latest incql.assertions)
RETURNS boolean LANGUAGE sql STABLE
RETURN (draft).kind = 'constraint' OR coalesce((draft).kind = (latest).kind AND CASE
    WHEN (draft).kind = 'contract' THEN true
    -- Another tool's test follows its bindings. OpenLineage's events are anyone's to send, and they only
    -- add to a job's set.
    WHEN (draft).kind = 'declared' AND (draft).definition ? 'datasets'
        THEN (draft).definition = (latest).definition AND (draft).severity IS NOT DISTINCT FROM (latest).severity
    WHEN (draft).kind = 'set' AND starts_with((draft).name, 'openlineage:') THEN (draft).members @> (latest).members
    WHEN (draft).required_checks <> (latest).required_checks
         AND NOT ((draft).definition ? 'in_schema' AND 'rows' = ANY ((draft).required_checks)) THEN false
    WHEN (draft).definition ? 'in_schema' THEN (draft).definition - 'key' = (latest).definition - 'key'
    WHEN (draft).kind IN ('comparison', 'set')
        THEN (draft).definition - 'omissions' = (latest).definition - 'omissions' END, false);

-- Who chose what a revision says: the author of the last one that did not merely follow.
CREATE FUNCTION incql_internal.chosen_by(assertion incql.assertions) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce((SELECT a.recorded_by
                 FROM incql.assertions a JOIN incql.assertions earlier
                   ON (earlier.name, earlier.revision) = (a.name, a.revision - 1)
                 WHERE a.name = (assertion).name AND a.revision <= (assertion).revision
                   AND NOT incql_internal.merely_follows(a, earlier)
                 ORDER BY a.revision DESC LIMIT 1), incql_internal.assertion_owner((assertion).name));

CREATE FUNCTION incql_internal.how_to_run(assertion incql.assertions) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN (assertion).kind = 'imported' THEN 'Check it where it came from, and import a newer bundle.'
            WHEN (assertion).kind = 'declared' THEN 'Give a source and a target.'
            ELSE 'Run it with incql.verify() and its name alone.' END;

-- A new revision hides the evidence, so a check must not take over another kind's name in passing.
-- The names of constraints and contracts are not chosen, and so are theirs alone.
CREATE FUNCTION incql_internal.require_same_kind(draft incql.assertions, latest incql.assertions)
RETURNS void LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF draft.kind NOT IN (latest.kind, 'constraint', 'contract')
       AND (latest.kind IN ('constraint', 'contract') OR 'declared' NOT IN (draft.kind, latest.kind)) THEN
        RAISE EXCEPTION '"%" is a %, and cannot be redefined as another kind', latest.name, latest.kind USING
            ERRCODE = 'wrong_object_type',
            DETAIL = 'Its evidence would no longer count.',
            HINT = incql_internal.how_to_run(latest) || ' For another check, choose another name.';
    END IF;
END
$$;

-- Stores a draft as the next revision, unless it says the same as the current one.
-- restricted is the definition with its SQL text, where it has any.
CREATE FUNCTION incql_internal.revise_assertion(draft incql.assertions, restricted jsonb DEFAULT NULL)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stamps CONSTANT text[] := ARRAY['id', 'recorded_at', 'recorded_by', 'revision', 'restricted_id'];
    latest incql.assertions;
    new_id bigint;
BEGIN
    PERFORM incql_internal.require_name(draft.name, 'name');
    IF incql.parent_scope(draft.name::incql.scope) IS NOT NULL THEN
        RAISE EXCEPTION 'invalid assertion name "%"', draft.name USING
            ERRCODE = 'invalid_text_representation',
            DETAIL = 'The name is the first segment of its scopes, so it has no "/".',
            HINT = 'incql.scope_name() escapes any text.';
    END IF;
    IF draft.name ~ '@[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
       AND (draft.definition ? 'imported_from') IS NOT TRUE THEN
        RAISE EXCEPTION 'cannot declare an assertion named "%"', draft.name USING
            ERRCODE = 'reserved_name',
            DETAIL = 'A name that ends in "@" and a store''s id is for what a bundle of that store says.',
            HINT = 'Choose another name, or import a newer bundle.';
    END IF;
    draft.subjects := incql_internal.name_list(draft.subjects, 'subjects');
    draft.inputs := incql_internal.name_list(draft.inputs, 'inputs');
    draft.scope_model := incql_internal.name_list(draft.scope_model, 'scope_model');
    draft.evidence := incql_internal.name_list(draft.evidence, 'evidence');
    draft.required_checks := incql_internal.name_set(draft.required_checks, 'required_checks');
    draft.required_profiles := incql_internal.name_set(draft.required_profiles, 'required_profiles');
    draft.members := incql_internal.name_set(draft.members, 'members');

    -- Goes round again when another transaction stored a revision first.
    WHILE new_id IS NULL LOOP
        SELECT * INTO latest FROM incql_internal.find_assertion(draft.name);
        IF to_jsonb(latest) - stamps = to_jsonb(draft) - stamps
           AND NOT incql_internal.is_erased(latest.restricted_id) THEN
            RETURN latest.id;
        ELSIF latest.id IS NOT NULL AND NOT incql_internal.merely_follows(draft, latest) THEN
            PERFORM incql_internal.require_own_assertion(draft.name);
            PERFORM incql_internal.require_same_kind(draft, latest);
        END IF;
        INSERT INTO incql.assertions
            (name, revision, kind, intent, subjects, inputs, scope_model, required_checks,
             required_profiles, severity, evidence, members, definition, restricted_id)
        VALUES (draft.name, coalesce(latest.revision, 0) + 1, draft.kind, draft.intent,
                draft.subjects, draft.inputs, draft.scope_model, draft.required_checks,
                draft.required_profiles, draft.severity, draft.evidence, draft.members,
                draft.definition, incql_internal.restrict('assertion', restricted))
        ON CONFLICT (name, revision) DO NOTHING
        RETURNING id INTO new_id;
    END LOOP;
    RETURN new_id;
END
$$;

CREATE FUNCTION incql_internal.declare_assertion(
    name text, intent text, subjects text[], required_checks text[], inputs text[],
    scope_model text[], required_profiles text[], severity text, evidence text[])
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
BEGIN
    IF 'population' = ANY (required_checks) THEN
        RAISE EXCEPTION '"population" cannot be a required check' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Rows with that check name report progress, and give no verdict.',
            HINT = 'Give the check another name.';
    END IF;
    PERFORM incql_internal.warn_if_unqualified(incql_internal.name_list(subjects, 'subjects')
                                               || incql_internal.name_list(inputs, 'inputs'));
    SELECT name, 'declared', intent, incql_internal.names_without_credentials(subjects), required_checks,
           incql_internal.names_without_credentials(inputs), scope_model, required_profiles, severity,
           incql_internal.names_without_credentials(evidence)
    INTO draft.name, draft.kind, draft.intent, draft.subjects, draft.required_checks, draft.inputs,
         draft.scope_model, draft.required_profiles, draft.severity, draft.evidence;
    RETURN incql_internal.revise_assertion(draft);
END
$$;

CREATE FUNCTION incql.declare_assertion(
    name text, intent text DEFAULT NULL, subjects text[] DEFAULT NULL,
    required_checks text[] DEFAULT NULL, inputs text[] DEFAULT NULL, scope_model text[] DEFAULT NULL,
    required_profiles text[] DEFAULT NULL, severity text DEFAULT NULL, evidence text[] DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_assertion IS
    'Declares what should be checked. Another definition makes a new revision, with no evidence.';
GRANT EXECUTE ON FUNCTION incql.declare_assertion TO incql_writer;

CREATE FUNCTION incql_internal.declare_assertion_set(name text, members text[], intent text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    draft incql.assertions;
    member text;
BEGIN
    IF coalesce(cardinality(members), 0) = 0 THEN
        RAISE EXCEPTION 'set "%" has no members', name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'An empty set would have nothing to gate on.',
            HINT = 'Name at least one assertion.';
    END IF;
    FOREACH member IN ARRAY members LOOP
        IF member = name OR (incql_internal.current_assertion(member)).kind = 'set' THEN
            RAISE EXCEPTION 'set "%" cannot contain the set "%"', name, member USING
                ERRCODE = 'invalid_parameter_value',
                DETAIL = 'Sets do not nest.',
                HINT = 'List the inner set''s members instead.';
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM incql.assertions a
               WHERE declare_assertion_set.name = ANY (a.members)
                 AND a.id = (SELECT id FROM incql_internal.find_assertion(a.name))) THEN
        RAISE EXCEPTION '"%" is a member of a set, so it cannot become one', name USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'Sets do not nest.',
            HINT = 'Choose another name, or take it out of the outer set first.';
    END IF;
    SELECT name, 'set', intent, members INTO draft.name, draft.kind, draft.intent, draft.members;
    RETURN incql_internal.revise_assertion(draft);
END
$$;

CREATE FUNCTION incql.declare_assertion_set(name text, members text[], intent text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_assertion_set IS
    'Names a set of assertions, which can be run, projected and gated as one.';
GRANT EXECUTE ON FUNCTION incql.declare_assertion_set TO incql_writer;
