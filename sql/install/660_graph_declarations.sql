-- What people declare: terms, relationships, bindings and restrictions. Each is an artifact.

CREATE FUNCTION incql_internal.fingerprint_of(content jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN 'sha256:' || encode(sha256(convert_to(content::text, 'UTF8')), 'hex');

CREATE FUNCTION incql_internal.is_restricted(visibility text) RETURNS boolean
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT incql_internal.require_choice(visibility, 'visibility', 'public', 'restricted');
    SELECT visibility = 'restricted';
END;

-- Unless the fingerprint shows that nothing changes, the live artifact must be the caller's.
CREATE FUNCTION incql_internal.require_own_artifact(name text, fingerprint text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    IF NOT incql_internal.caller_has_role('incql_approver') AND EXISTS (
        SELECT FROM incql_internal.live_artifacts a
        WHERE a.name = name AND a.fingerprint IS DISTINCT FROM fingerprint
          AND NOT incql_internal.caller_has_role(a.recorded_by))
    THEN
        RAISE EXCEPTION 'permission denied to replace or retract what another role recorded' USING
            ERRCODE = 'insufficient_privilege',
            DETAIL = 'Only the role that recorded an artifact, or an approver, may end it.',
            HINT = 'Ask a member of incql_approver.';
    END IF;
END
$$;

CREATE FUNCTION incql_internal.record_declaration(
    name text, format text, content jsonb, visibility text, nodes incql_internal.node_draft[],
    edges incql_internal.edge_draft[])
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fingerprint CONSTANT text := incql_internal.fingerprint_of(jsonb_build_array(content, visibility));
BEGIN
    PERFORM incql_internal.require_own_artifact(name, fingerprint);
    RETURN (SELECT artifact_id FROM incql_internal.record_graph(
        ARRAY[incql_internal.draft_artifact(name, 'declarations', format, fingerprint,
                                            is_restricted => incql_internal.is_restricted(visibility))],
        nodes, edges));
END
$$;

CREATE FUNCTION incql_internal.named_node(kind text, name text, namespace text, argument_name text)
RETURNS incql_internal.node LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The other kinds stand for evidence, which cannot be declared into being.
    kinds CONSTANT text[] := '{relation, field, semantic_target, expression, result, plan,
                               contract_artifact, contract_clause, data_product, product_port,
                               external_artifact}'::text[];
    parts CONSTANT text[] := regexp_match(name, '^(.+)\.([^.]+)$');
    node incql_internal.node;
BEGIN
    PERFORM incql_internal.require_name(name, argument_name);
    PERFORM incql_internal.require_choice(coalesce(kind, 'relation'), argument_name || '''s kind',
                                          VARIADIC kinds);
    IF kind = 'field' AND namespace IS NOT NULL AND parts IS NOT NULL THEN
        RETURN incql_internal.node(kind, parts[1], namespace, parts[2]);
    END IF;
    node := incql_internal.node(coalesce(kind, 'relation'), name, namespace);
    IF node.kind <> kind THEN
        RAISE EXCEPTION '"%" is not the name of a %', node.name, kind USING
            ERRCODE = 'invalid_name',
            DETAIL = format('It reads as the name of a %s.', node.kind),
            HINT = 'Write schema.relation, or schema.relation.column.';
    END IF;
    IF namespace IS NULL AND node.kind = 'relation' THEN
        PERFORM incql_internal.warn_if_unqualified(ARRAY[node.name]);
    END IF;
    RETURN node;
END
$$;

CREATE FUNCTION incql_internal.declare_term(name text, fields text[], description text, visibility text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    term CONSTANT incql_internal.node := incql_internal.named_node('semantic_target', name, NULL, 'name');
    artifact CONSTANT text := 'term:' || term.name;
BEGIN
    fields := incql_internal.name_set(fields, 'fields');
    PERFORM incql_internal.warn_if_unqualified(fields);
    RETURN incql_internal.record_declaration(
        artifact, 'term', jsonb_build_array(fields, description), visibility,
        ARRAY[incql_internal.draft_node(
            artifact, term, 'declaration', 'attested',
            attributes => jsonb_strip_nulls(jsonb_build_object('description', description)))],
        ARRAY(SELECT incql_internal.draft_edge(artifact, incql_internal.node('relation', field),
                                               'derives_from', term, 'declared', 'declaration')
              FROM unnest(fields) field));
END
$$;

CREATE FUNCTION incql.declare_term(
    name text, fields text[] DEFAULT NULL, description text DEFAULT NULL,
    visibility text DEFAULT 'public')
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_term IS
    'Declares a business term, and the fields or relations that it comes from. Gives an artifact id.';
GRANT EXECUTE ON FUNCTION incql.declare_term TO incql_writer;

CREATE FUNCTION incql_internal.declare_relationship(
    source text, edge_kind text, target text, source_kind text, target_kind text,
    source_namespace text, target_namespace text, evidence text[], visibility text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tail CONSTANT incql_internal.node :=
        incql_internal.named_node(source_kind, source, source_namespace, 'source');
    head CONSTANT incql_internal.node :=
        incql_internal.named_node(target_kind, target, target_namespace, 'target');
    artifact text;
BEGIN
    PERFORM incql_internal.require_choice(edge_kind, 'edge_kind', VARIADIC ARRAY(
        SELECT k FROM unnest(incql_internal.edge_kinds()) k
        WHERE k NOT IN ('observes', 'verifies', 'proves', 'waives')));
    -- A reference is often a URL, and loses its password as a node's name does.
    evidence := ARRAY(SELECT (incql_internal.node('external_artifact', reference)).name
                      FROM unnest(incql_internal.name_list(evidence, 'evidence')) reference);
    artifact := 'relationship:'
                || incql_internal.edge_id(tail.id, head.id, edge_kind, 'declared', 'declaration');
    RETURN incql_internal.record_declaration(
        artifact, 'relationship', to_jsonb(evidence), visibility, NULL,
        ARRAY[incql_internal.draft_edge(artifact, tail, edge_kind, head, 'declared', 'declaration',
                                        evidence => evidence)]);
END
$$;

CREATE FUNCTION incql.declare_relationship(
    source text, edge_kind text, target text, source_kind text DEFAULT NULL,
    target_kind text DEFAULT NULL, source_namespace text DEFAULT NULL,
    target_namespace text DEFAULT NULL, evidence text[] DEFAULT NULL, visibility text DEFAULT 'public')
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_relationship IS
    'Declares one edge, which is attested and lies in the declared layer. Gives an artifact id.';
GRANT EXECUTE ON FUNCTION incql.declare_relationship TO incql_writer;

CREATE FUNCTION incql_internal.declare_binding(
    namespace text, name text, relation text, prefix text, visibility text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    binding incql_internal.node;
    draft incql_internal.binding_records;
    artifact_id bigint;
    is_new boolean;
BEGIN
    PERFORM incql_internal.require_name(namespace, 'namespace');
    IF (name IS NULL) <> (relation IS NULL) OR name IS NOT NULL AND prefix IS NOT NULL THEN
        RAISE EXCEPTION 'a binding takes a name with a relation, or else a prefix' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'It binds either one outside name, or every name that starts with the prefix.',
            HINT = 'Give only the namespace to bind its names of the form database.schema.table.';
    END IF;
    IF relation IS NOT NULL THEN
        relation := (incql_internal.named_node('relation', relation, NULL, 'relation')).name;
    END IF;
    namespace := (incql_internal.node('source_binding', '', namespace)).namespace;
    prefix := (incql_internal.node('relation', coalesce(name, prefix, current_database() || '.'),
                                   namespace)).name;
    binding := incql_internal.node(
        'source_binding', format('binding:%s %s', namespace, prefix || CASE WHEN name IS NULL THEN '*'
                                                                            ELSE '' END));

    LOCK TABLE incql_internal.binding_records IN EXCLUSIVE MODE;
    SELECT namespace, prefix, relation INTO draft.namespace, draft.prefix, draft.relation;
    PERFORM incql_internal.require_may_rebind(draft), incql_internal.warn_if_no_such_dataset(draft);
    artifact_id := incql_internal.record_declaration(
        binding.name, 'binding', jsonb_build_array(relation), visibility,
        ARRAY[incql_internal.draft_node(
            binding.name, binding, 'declaration', 'attested',
            attributes => jsonb_build_object('namespace', namespace, 'prefix', prefix))], NULL);
    INSERT INTO incql_internal.binding_records (artifact_id, namespace, prefix, relation)
    SELECT artifact_id, namespace, prefix, relation
    WHERE NOT EXISTS (SELECT FROM incql_internal.binding_records b WHERE b.artifact_id = artifact_id);
    is_new := FOUND;
    PERFORM incql_internal.apply_bindings(0, incql_internal.shared_stamp());
    PERFORM incql_internal.rebind_outside_tests(), incql_internal.rebind_dbt_models() WHERE is_new;
    PERFORM incql_internal.attest_contracts();
    RETURN artifact_id;
END
$$;

CREATE FUNCTION incql.declare_binding(
    namespace text, name text DEFAULT NULL, relation text DEFAULT NULL, prefix text DEFAULT NULL,
    visibility text DEFAULT 'public')
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.declare_binding IS
    'Declares that an outside name, or a whole namespace, means local relations. Gives an artifact id.';
GRANT EXECUTE ON FUNCTION incql.declare_binding TO incql_writer;

CREATE FUNCTION incql_internal.restrict_node(name text, node_kind text, namespace text)
RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    node CONSTANT incql_internal.node := incql_internal.named_node(node_kind, name, namespace, 'name');
    artifact CONSTANT text := 'restriction:' || node.id;
BEGIN
    RETURN incql_internal.record_declaration(
        artifact, 'restriction', '{}', 'restricted',
        ARRAY[incql_internal.draft_node(artifact, node, 'declaration', restricts => true)], NULL);
END
$$;

CREATE FUNCTION incql.restrict_node(name text, node_kind text DEFAULT NULL, namespace text DEFAULT NULL)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.restrict_node IS
    'Hides a node, its fields and their edges from all but auditors. Gives an artifact id.';
GRANT EXECUTE ON FUNCTION incql.restrict_node TO incql_approver;

CREATE FUNCTION incql_internal.retract(artifact bigint, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    live incql_internal.live_artifacts;
BEGIN
    PERFORM incql_internal.require(artifact, 'artifact');
    IF (reason ~ '\S') IS NOT TRUE THEN
        RAISE EXCEPTION 'a retraction needs a reason' USING
            ERRCODE = 'invalid_parameter_value',
            DETAIL = 'The reason is NULL or blank.',
            HINT = 'Say what was wrong with the artifact.';
    END IF;
    SELECT * INTO live FROM incql_internal.live_artifacts a WHERE a.id = artifact;
    IF FOUND THEN
        PERFORM incql_internal.require_own_artifact(live.name);
        INSERT INTO incql_internal.artifact_endings (artifact_id, status, reason)
        VALUES (artifact, 'retracted', reason) ON CONFLICT DO NOTHING;
        PERFORM incql_internal.attest_contracts() WHERE live.family = 'contracts' OR live.format = 'binding';
        PERFORM incql_internal.rebind_outside_tests(), incql_internal.rebind_dbt_models()
        WHERE live.format IN ('binding', 'dbt_manifest');
    ELSIF NOT EXISTS (SELECT FROM incql_internal.artifact_endings e
                      WHERE e.artifact_id = artifact AND e.status = 'retracted') THEN
        RAISE EXCEPTION 'there is no live artifact %', artifact USING
            ERRCODE = 'undefined_object',
            DETAIL = 'It was never recorded, or a later revision has replaced it.',
            HINT = 'Look the id up in incql.graph_artifacts.';
    END IF;
END
$$;

CREATE FUNCTION incql.retract(artifact bigint, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'incql_as_owner';
COMMENT ON FUNCTION incql.retract IS
    'Takes an artifact out of the graph from now on. Questions about the past still see it.';
GRANT EXECUTE ON FUNCTION incql.retract TO incql_writer;
