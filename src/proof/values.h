/*
 * Between SQL or JSON values and the bytes and hashes of proofs.
 */
#ifndef INCQL_PROOF_VALUES_H
#define INCQL_PROOF_VALUES_H

#include "common/json.h"
#include "common/query.h"
#include "proof/merkle.h"

/* The function's own argument, which may be NULL, as a query's. */
extern Arg arg_passed(FunctionCallInfo fcinfo, int position, Oid type);

extern bytea *bytes_to_bytea(const void *bytes, int length);
extern Datum hash_to_datum(MerkleHash hash);
extern Datum path_to_array(const MerklePath *path);

/* False unless it has the length of a hash. */
extern bool hash_from_bytea(const bytea *value, MerkleHash *hash);

/* NULL unless the value is a string of lower-case hexadecimal. */
extern bytea *bytea_from_json(const JsonbValue *value);
extern bool hash_from_json(const JsonbValue *value, MerkleHash *hash);

/* Negative unless the value is a whole number that JSON carries exactly. */
extern int64 count_from_json(const JsonbValue *value);

#endif
