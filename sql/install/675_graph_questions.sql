-- The questions. Each is inlined, so its rows come straight from the traversal.

-- The kinds along which data, or meaning, passes from one node to another.
CREATE FUNCTION incql_internal.flow_kinds() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN incql_internal.forward_edge_kinds()
       || '{reads, consumes, depends_on, imports_from, constrains}'::text[];

CREATE FUNCTION incql_internal.as_list(word text) RETURNS text[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN ARRAY[word];

CREATE FUNCTION incql.where_does_field_come_from(
    field text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'field', field, '{field}', namespace, 'upstream',
        coalesce(edge_kinds, incql_internal.flow_kinds()), NULL,
        max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql.where_does_field_come_from IS
    'The hops that lead to a field, each with its evidence.';
GRANT EXECUTE ON FUNCTION incql.where_does_field_come_from TO incql_reader;

CREATE FUNCTION incql.where_does_term_come_from(
    term text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'term', term, '{semantic_target}', NULL, 'upstream',
        coalesce(edge_kinds, incql_internal.flow_kinds()), NULL,
        max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql.where_does_term_come_from IS
    'The hops that lead to a declared term, each with its evidence.';
GRANT EXECUTE ON FUNCTION incql.where_does_term_come_from TO incql_reader;

CREATE FUNCTION incql.what_depends_on(
    target text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, node_kind text DEFAULT NULL, edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'target', target, incql_internal.as_list(node_kind), namespace, 'downstream',
        coalesce(edge_kinds, incql_internal.flow_kinds() || '{asserts, measures, requires_profile}'::text[]), NULL,
        max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql.what_depends_on IS
    'What a change to a node could affect: fields, relations, terms, jobs, products and checks.';
GRANT EXECUTE ON FUNCTION incql.what_depends_on TO incql_reader;

CREATE FUNCTION incql.which_outputs_depend_on(
    assurance incql.assurance DEFAULT NULL, outcome incql.outcome DEFAULT NULL,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'result', NULL, NULL, NULL, 'downstream',
        coalesce(edge_kinds, incql_internal.flow_kinds()), NULL,
        max_depth, max_rows, graph, as_of, during, assurance => assurance, outcome => outcome);
END;
COMMENT ON FUNCTION incql.which_outputs_depend_on IS
    'What rests on data of which some part has this assurance and outcome.';
GRANT EXECUTE ON FUNCTION incql.which_outputs_depend_on TO incql_reader;

CREATE FUNCTION incql.which_products_consume_contract(
    contract text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'contract', contract, '{contract_artifact}', namespace, 'downstream',
        coalesce(edge_kinds, '{consumes}'), NULL,
        max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql.which_products_consume_contract IS
    'The ports and products that consume a contract.';
GRANT EXECUTE ON FUNCTION incql.which_products_consume_contract TO incql_reader;

CREATE FUNCTION incql.which_runtime_jobs_wrote(
    target text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, edge_kinds text[] DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'relation', target, '{relation}', namespace, 'upstream', coalesce(edge_kinds, '{writes}'), '{observed}',
        max_depth, max_rows, graph, as_of, during, skips_fields => true);
END;
COMMENT ON FUNCTION incql.which_runtime_jobs_wrote IS
    'The job runs that were observed to write a relation, under any of its bound names.';
GRANT EXECUTE ON FUNCTION incql.which_runtime_jobs_wrote TO incql_reader;

CREATE FUNCTION incql.traverse_graph(
    start text, direction text DEFAULT 'downstream',
    edge_kinds text[] DEFAULT NULL, layers text[] DEFAULT NULL,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, node_kind text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'node', start, incql_internal.as_list(node_kind), namespace, direction, edge_kinds, layers,
        max_depth, max_rows, graph, as_of, during, is_general => true);
END;
COMMENT ON FUNCTION incql.traverse_graph IS
    'Every edge that can be reached from a node, through the chosen kinds and layers.';
GRANT EXECUTE ON FUNCTION incql.traverse_graph TO incql_reader;

CREATE FUNCTION incql.path_between(
    source text, target text, direction text DEFAULT 'downstream',
    edge_kinds text[] DEFAULT NULL, layers text[] DEFAULT NULL,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 100000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql_internal.walk(
        'node', source, NULL, NULL, direction, edge_kinds, layers,
        max_depth, max_rows, graph, as_of, during, is_general => true,
        destination => coalesce(target, incql_internal.require(target, 'target')::text));
END;
COMMENT ON FUNCTION incql.path_between IS
    'A shortest path from one node to another, with the evidence for each hop.';
GRANT EXECUTE ON FUNCTION incql.path_between TO incql_reader;
