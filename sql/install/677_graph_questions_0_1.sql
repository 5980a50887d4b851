-- The named questions as 0.1.0 had them. Views that were made with that release go on calling these.

CREATE FUNCTION incql_internal.where_does_field_come_from_0_1(
    field text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.where_does_field_come_from(
        field, max_depth, max_rows, graph, as_of, during, namespace);
END;
COMMENT ON FUNCTION incql_internal.where_does_field_come_from_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.where_does_field_come_from_0_1 TO incql_reader;

CREATE FUNCTION incql_internal.where_does_term_come_from_0_1(
    term text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.where_does_term_come_from(
        term, max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql_internal.where_does_term_come_from_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.where_does_term_come_from_0_1 TO incql_reader;

CREATE FUNCTION incql_internal.what_depends_on_0_1(
    target text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL, node_kind text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.what_depends_on(
        target, max_depth, max_rows, graph, as_of, during, namespace, node_kind);
END;
COMMENT ON FUNCTION incql_internal.what_depends_on_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.what_depends_on_0_1 TO incql_reader;

CREATE FUNCTION incql_internal.which_outputs_depend_on_0_1(
    assurance incql.assurance DEFAULT NULL, outcome incql.outcome DEFAULT NULL,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.which_outputs_depend_on(
        assurance, outcome, max_depth, max_rows, graph, as_of, during);
END;
COMMENT ON FUNCTION incql_internal.which_outputs_depend_on_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.which_outputs_depend_on_0_1 TO incql_reader;

CREATE FUNCTION incql_internal.which_products_consume_contract_0_1(
    contract text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.which_products_consume_contract(
        contract, max_depth, max_rows, graph, as_of, during, namespace);
END;
COMMENT ON FUNCTION incql_internal.which_products_consume_contract_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.which_products_consume_contract_0_1 TO incql_reader;

CREATE FUNCTION incql_internal.which_runtime_jobs_wrote_0_1(
    target text,
    max_depth integer DEFAULT 20, max_rows integer DEFAULT 1000,
    graph bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL, during tstzrange DEFAULT NULL,
    namespace text DEFAULT NULL)
RETURNS SETOF incql.graph_answer LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM incql.which_runtime_jobs_wrote(
        target, max_depth, max_rows, graph, as_of, during, namespace);
END;
COMMENT ON FUNCTION incql_internal.which_runtime_jobs_wrote_0_1 IS 'For views that were made with 0.1.0.';
GRANT EXECUTE ON FUNCTION incql_internal.which_runtime_jobs_wrote_0_1 TO incql_reader;
