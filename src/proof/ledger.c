/*
 * Reading the ledger: its head, its nodes, and proofs from them.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/errors.h"
#include "common/pinned.h"
#include "common/query.h"
#include "proof/ledger.h"
#include "proof/values.h"

typedef struct GapWalk
{
	List *tables;
	GapCallback callback;
	void *argument;
} GapWalk;

static const char *const select_head =
	"SELECT first_leaf + leaf_count, complete_before FROM incql_internal.ledger"
	" ORDER BY first_leaf DESC LIMIT 1";

static const char *const select_span_of_leaf =
	"SELECT first_leaf, nodes FROM incql_internal.ledger WHERE first_leaf <= $1"
	" ORDER BY first_leaf DESC LIMIT 1";

static const char *const select_span_of_record =
	"SELECT first_leaf + ($2 - first_id), column_count::bigint FROM"
	" (SELECT * FROM incql_internal.ledger WHERE records = $1 AND first_id <= $2"
	" ORDER BY first_id DESC LIMIT 1) span WHERE $2 - first_id < leaf_count";

LedgerHead
ledger_head(void)
{
	Rows *rows = query_read(select_head, NO_ARGS);
	bool isnull;

	if (rows->count == 0)
		return (LedgerHead){0, DT_NOBEGIN};
	return (LedgerHead){rows_int8(rows, 0, 0),
						DatumGetTimestampTz(rows_datum(rows, 0, 1, &isnull))};
}

/* A subtree's root is stored with its last leaf, as many places after it as it has levels. */
static MerkleHash
read_subtree(int64 start, int level, void *argument)
{
	int64 last = start + (INT64CONST(1) << level) - 1;
	Rows *rows = query_read(select_span_of_leaf, ARGS(arg_int8(last)));
	MerkleHash hash;
	bool isnull;

	if (rows->count > 0)
	{
		int64 node = merkle_node_count(last) + level - merkle_node_count(rows_int8(rows, 0, 0));

		if (node < PG_INT32_MAX / SHA256_BYTES &&
			hash_from_bytea(DatumGetByteaPSlice(rows_datum(rows, 0, 1, &isnull),
												node * SHA256_BYTES, SHA256_BYTES),
							&hash))
			return hash;
	}
	ereport(ERROR, errcode(ERRCODE_INCQL_LEDGER_DAMAGED), errmsg("the ledger is damaged"),
			errdetail("The hashes of leaf %lld are missing.", (long long) last),
			errhint("Run incql.audit(), and restore incql_internal.ledger from a backup."));
}

MerkleTree
ledger_tree(int64 size)
{
	return merkle_load(0, size, read_subtree, NULL);
}

static void
visit_gap(TupleTableSlot *row, void *argument)
{
	GapWalk *walk = argument;
	char *name = TextDatumGetCString(row->tts_values[0]);
	LedgerGap gap = {record_table_named(walk->tables, name), DatumGetInt64(row->tts_values[1]),
					 DatumGetInt64(row->tts_values[2])};

	pfree(name);
	if (gap.table != NULL)
		walk->callback(&gap, walk->argument);
}

void
ledger_each_gap(List *tables, TimestampTz since, GapCallback callback, void *argument)
{
	GapWalk walk = {tables, callback, argument};
	List *names = NIL;

	for (int i = 0; i < list_length(tables); i++)
		names = lappend(names, (char *) ((RecordTable *) list_nth(tables, i))->name);
	query_each("SELECT * FROM incql_internal.ledger_gaps($1, $2)",
			   ARGS(arg_texts(names), arg_timestamptz(since)), visit_gap, &walk);
}

static void
require_size(int64 size, int64 lowest, int64 highest)
{
	if (size < lowest || size > highest)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("there is no such proof for a tree of size %lld", (long long) size),
				errdetail("The size must be from %lld to %lld.", (long long) lowest,
						  (long long) highest),
				errhint("Use the size in a checkpoint that covers what is to be proved."));
}

/* The tree's size as the argument gives it, or the current one. */
static int64
size_argument(FunctionCallInfo fcinfo, int position, int64 lowest)
{
	int64 current = ledger_head().size;
	int64 size = PG_ARGISNULL(position) ? current : PG_GETARG_INT64(position);

	require_size(size, lowest, current);
	return size;
}

static Datum
root_at(int64 size)
{
	MerkleTree tree = ledger_tree(size);

	return hash_to_datum(merkle_root(&tree));
}

static Datum
result_row(FunctionCallInfo fcinfo, Datum *values, bool first_is_null)
{
	TupleDesc descriptor;

	if (get_call_result_type(fcinfo, NULL, &descriptor) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "the result must be a row");

	bool *nulls = palloc0(sizeof(bool) * descriptor->natts);

	nulls[0] = first_is_null;
	return HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls));
}

PG_FUNCTION_INFO_V1(incql_ledger_root);
Datum
incql_ledger_root(PG_FUNCTION_ARGS)
{
	return root_at(PG_GETARG_INT64(0));
}

static bool
was_removed(const char *records, int64 id)
{
	return query_read("SELECT FROM incql_internal.removal_of($1, $2)",
					  ARGS(arg_text(records), arg_int8(id)))
			   ->count > 0;
}

/* Of a record that was pruned or erased only the hash is left, which an archived copy must have. */
PG_FUNCTION_INFO_V1(incql_inclusion_proof);
Datum
incql_inclusion_proof(PG_FUNCTION_ARGS)
{
	require_argument(PG_ARGISNULL(0), "records");
	require_argument(PG_ARGISNULL(1), "id");

	int nest_level = pin_value_settings();
	char *name = DatumGetCString(DirectFunctionCall1(regclassout, PG_GETARG_DATUM(0)));
	int64 id = PG_GETARG_INT64(1);

	push_fresh_snapshot();

	List *tables = record_tables_open();
	RecordTable *table = record_table_named(tables, name);
	Rows *span = query_read(select_span_of_record, ARGS(arg_text(name), arg_int8(id)));
	RecordScan scan = table != NULL ? record_scan_begin(table, id, id) : (RecordScan){0};
	StringInfo leaf = makeStringInfo();
	bool exists = table != NULL && record_scan_next(&scan);

	if (table == NULL || span->count == 0 || (!exists && !was_removed(name, id)))
		ereport(ERROR, errcode(ERRCODE_INCQL_NOT_SEALED),
				errmsg("record %lld of %s is not in the ledger", (long long) id, name),
				errdetail("It does not exist, or has not been sealed yet."),
				errhint("Check the table and the id, and call incql.seal()."));

	int64 index = rows_int8(span, 0, 0);
	int64 size = size_argument(fcinfo, 2, index + 1);
	MerkleHash hash =
		exists ? leaf_hash(record_format(table, (int) rows_int8(span, 0, 1)), scan.record, leaf)
			   : read_subtree(index, 0, NULL);
	Datum values[] = {PointerGetDatum(bytes_to_bytea(leaf->data, leaf->len)),
					  hash_to_datum(hash),
					  Int64GetDatum(index),
					  Int64GetDatum(size),
					  path_to_array(merkle_inclusion_path(index, size, read_subtree, NULL)),
					  root_at(size)};

	record_scan_end(&scan);
	record_tables_close(tables);
	PopActiveSnapshot();
	unpin_settings(nest_level);
	return result_row(fcinfo, values, !exists);
}

PG_FUNCTION_INFO_V1(incql_consistency_proof);
Datum
incql_consistency_proof(PG_FUNCTION_ARGS)
{
	require_argument(PG_ARGISNULL(0), "from_size");
	push_fresh_snapshot();

	int64 old_size = size_argument(fcinfo, 0, 1);
	int64 size = size_argument(fcinfo, 1, old_size);
	Datum values[] = {Int64GetDatum(old_size), root_at(old_size), Int64GetDatum(size),
					  root_at(size),
					  path_to_array(merkle_consistency_path(old_size, size, read_subtree, NULL))};

	PopActiveSnapshot();
	return result_row(fcinfo, values, false);
}
