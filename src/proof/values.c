/*
 * Between SQL or JSON values and the bytes and hashes of proofs, and the tree's SQL functions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "proof/values.h"

#define COUNT_MAX_DIGITS 15

Arg
arg_passed(FunctionCallInfo fcinfo, int position, Oid type)
{
	return arg_datum(type, PG_GETARG_DATUM(position), PG_ARGISNULL(position));
}

bytea *
bytes_to_bytea(const void *bytes, int length)
{
	return (bytea *) cstring_to_text_with_len(bytes, length);
}

Datum
hash_to_datum(MerkleHash hash)
{
	return PointerGetDatum(bytes_to_bytea(hash.bytes, SHA256_BYTES));
}

Datum
path_to_array(const MerklePath *path)
{
	Datum hashes[lengthof(path->hashes)];

	for (int i = 0; i < path->count; i++)
		hashes[i] = hash_to_datum(path->hashes[i]);
	return PointerGetDatum(construct_array(hashes, path->count, BYTEAOID, -1, false, TYPALIGN_INT));
}

bool
hash_from_bytea(const bytea *value, MerkleHash *hash)
{
	if (value == NULL || VARSIZE_ANY_EXHDR(value) != SHA256_BYTES)
		return false;
	memcpy(hash->bytes, VARDATA_ANY(value), SHA256_BYTES);
	return true;
}

bytea *
bytea_from_json(const JsonbValue *value)
{
	char *hex = json_text(value);

	if (hex == NULL || strlen(hex) % 2 != 0 || hex[strspn(hex, "0123456789abcdef")] != '\0')
		return NULL;
	return DatumGetByteaPP(
		DirectFunctionCall2(binary_decode, CStringGetTextDatum(hex), CStringGetTextDatum("hex")));
}

bool
hash_from_json(const JsonbValue *value, MerkleHash *hash)
{
	return hash_from_bytea(bytea_from_json(value), hash);
}

int64
count_from_json(const JsonbValue *value)
{
	if (value == NULL || value->type != jbvNumeric)
		return -1;

	char *digits = numeric_normalize(value->val.numeric);
	size_t length = strspn(digits, "0123456789");

	return digits[length] == '\0' && length <= COUNT_MAX_DIGITS ? pg_strtoint64(digits) : -1;
}

/* NULL unless the argument is a list of hashes that could be a proof. */
static MerklePath *
path_argument(FunctionCallInfo fcinfo, int position)
{
	ArrayType *array = PG_GETARG_ARRAYTYPE_P(position);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	MerklePath *path = palloc0(sizeof(MerklePath));
	Datum element;
	bool isnull;

	while (array_iterate(iterator, &element, &isnull))
		if (isnull || path->count == lengthof(path->hashes) ||
			!hash_from_bytea(DatumGetByteaPP(element), &path->hashes[path->count++]))
			return NULL;
	return path;
}

/* A check that gave NULL would slip through IF NOT, so the verifiers are not STRICT. */
static bool
has_null_argument(FunctionCallInfo fcinfo)
{
	for (int i = 0; i < PG_NARGS(); i++)
		if (PG_ARGISNULL(i))
			return true;
	return false;
}

PG_FUNCTION_INFO_V1(incql_merkle_root);
Datum
incql_merkle_root(PG_FUNCTION_ARGS)
{
	ArrayIterator iterator = array_create_iterator(PG_GETARG_ARRAYTYPE_P(0), 0, NULL);
	MerkleTree tree = {0};
	HashBatch batch;
	Datum element;
	bool isnull;

	hash_batch_init(&batch);
	while (array_iterate(iterator, &element, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		require_argument(isnull, "an element of leaves");

		bytea *leaf = DatumGetByteaPP(element);

		if (merkle_batch_add(&batch, VARDATA_ANY(leaf), (int) VARSIZE_ANY_EXHDR(leaf)))
			merkle_push_batch(&tree, &batch, NULL);
	}
	merkle_push_batch(&tree, &batch, NULL);
	return hash_to_datum(merkle_root(&tree));
}

PG_FUNCTION_INFO_V1(incql_verify_inclusion);
Datum
incql_verify_inclusion(PG_FUNCTION_ARGS)
{
	MerkleHash leaf;
	MerkleHash root;

	if (has_null_argument(fcinfo))
		PG_RETURN_BOOL(false);

	MerklePath *path = path_argument(fcinfo, 3);

	PG_RETURN_BOOL(path != NULL && hash_from_bytea(PG_GETARG_BYTEA_PP(0), &leaf) &&
				   hash_from_bytea(PG_GETARG_BYTEA_PP(4), &root) &&
				   merkle_includes(leaf, PG_GETARG_INT64(1), PG_GETARG_INT64(2), path, root));
}

PG_FUNCTION_INFO_V1(incql_verify_consistency);
Datum
incql_verify_consistency(PG_FUNCTION_ARGS)
{
	MerkleHash old_root;
	MerkleHash root;

	if (has_null_argument(fcinfo))
		PG_RETURN_BOOL(false);

	int64 old_size = PG_GETARG_INT64(0);
	int64 size = PG_GETARG_INT64(2);
	MerklePath *path = path_argument(fcinfo, 4);

	/* Every tree extends the empty one, so such a proof would say nothing. */
	if (path == NULL || old_size <= 0 || old_size > size)
		PG_RETURN_BOOL(false);
	if (old_size == size)
		PG_RETURN_BOOL(path->count == 0 && DatumGetBool(DirectFunctionCall2(
											   byteaeq, PG_GETARG_DATUM(1), PG_GETARG_DATUM(3))));
	PG_RETURN_BOOL(hash_from_bytea(PG_GETARG_BYTEA_PP(1), &old_root) &&
				   hash_from_bytea(PG_GETARG_BYTEA_PP(3), &root) &&
				   merkle_extends(old_size, old_root, size, root, path));
}
