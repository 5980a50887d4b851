-- The type incql_internal.report_content takes its place.
DROP TYPE incql_internal.report_basis;
