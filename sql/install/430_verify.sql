CREATE FUNCTION incql.verify(
    assertion text, source regclass DEFAULT NULL, target regclass DEFAULT NULL,
    key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL)
RETURNS incql.projection LANGUAGE c AS 'MODULE_PATHNAME', 'incql_verify';
COMMENT ON FUNCTION incql.verify IS
    'Compares two relations, records the evidence and returns the root''s state. '
    'The name alone runs it again.';
GRANT EXECUTE ON FUNCTION incql.verify TO incql_writer;

CREATE PROCEDURE incql_internal.require_own_transaction()
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_require_own_transaction';
GRANT EXECUTE ON PROCEDURE incql_internal.require_own_transaction TO incql_writer;

-- A procedure that commits can have no SET clause, so every name in it is qualified.
CREATE PROCEDURE incql.verify_and_gate(
    assertion text, source regclass DEFAULT NULL, target regclass DEFAULT NULL,
    key text[] DEFAULT NULL, partition_by text[] DEFAULT NULL, options jsonb DEFAULT NULL,
    assurance incql.assurance DEFAULT NULL, profile text DEFAULT NULL,
    accept incql.assurance[] DEFAULT '{verified,proven}', max_age interval DEFAULT NULL,
    unchanged boolean DEFAULT false, min_rows bigint DEFAULT NULL, ignore_severities text[] DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    CALL incql_internal.require_own_transaction();
    PERFORM incql.verify(assertion, source, target, key, partition_by, options, assurance, profile);
    COMMIT;
    PERFORM incql.gate(assertion, accept, max_age, profile, unchanged, min_rows, ignore_severities);
END
$$;
COMMENT ON PROCEDURE incql.verify_and_gate IS
    'Verifies, commits the evidence, and then raises IQ030 unless the gate opens.';
GRANT EXECUTE ON PROCEDURE incql.verify_and_gate TO incql_writer;

CREATE FUNCTION incql.diff(
    source regclass, target regclass, key text[] DEFAULT NULL, options jsonb DEFAULT NULL,
    max_rows bigint DEFAULT NULL, profile text DEFAULT NULL)
RETURNS TABLE (kind text, row_key jsonb, columns text[], source_row jsonb, target_row jsonb,
               truncated boolean)
LANGUAGE c AS 'MODULE_PATHNAME', 'incql_diff';
COMMENT ON FUNCTION incql.diff IS
    'A row for each row that is missing from the target, extra there, or changed. Stores nothing.';
GRANT EXECUTE ON FUNCTION incql.diff TO incql_reader;
