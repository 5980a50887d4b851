-- Stands in for a type that only another server has, while its rows are compared.

CREATE TYPE incql_internal.encoded_value;
CREATE FUNCTION incql_internal.encoded_value_in(cstring) RETURNS incql_internal.encoded_value
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_encoded_value_in';
CREATE FUNCTION incql_internal.encoded_value_out(incql_internal.encoded_value) RETURNS cstring
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'incql_encoded_value_out';
CREATE TYPE incql_internal.encoded_value (
    INPUT = incql_internal.encoded_value_in, OUTPUT = incql_internal.encoded_value_out,
    INTERNALLENGTH = VARIABLE, STORAGE = extended);
