/*
 * Appending records to the ledger.
 *
 * Records commit out of id order, so the sealer looks in the gaps between spans too. A gap's ids
 * were drawn before the span above it was sealed. Once the ledger is complete up to that time,
 * their transactions have all ended, and the worker need not look there again.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/owner.h"
#include "common/pinned.h"
#include "common/query.h"
#include "common/wake.h"
#include "proof/ledger.h"
#include "proof/seal.h"
#include "proof/values.h"

#define SPAN_MAX_LEAVES 512

/* What the worker takes from one gap before it commits, and turns to its other work. */
#define BACKGROUND_LEAVES_PER_GAP 65536

typedef struct Sealer
{
	MerkleTree tree;
	TimestampTz complete_before;
	List *gaps; /* of LedgerGap *: those that hold records */
	MemoryContext scratch;

	/* The span being filled. */
	RecordTable *table;
	int64 first_id;
	int leaf_count;
	MerkleHash leaves[SPAN_MAX_LEAVES];
} Sealer;

static const char *const insert_span =
	"INSERT INTO incql_internal.ledger"
	" (first_leaf, first_id, leaf_count, column_count, complete_before, records, nodes)"
	" VALUES ($1, $2, $3, $4, $5, $6, $7)";

static Oid
internal_table(const char *name)
{
	return get_relname_relid(name, get_namespace_oid(INTERNAL_SCHEMA, false));
}

/* Held to the transaction's end. Unlike a lock on the table, it hinders no vacuum or standby. */
static bool
lock_ledger(bool wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, internal_table("ledger"), 0);
	return LockAcquire(&tag, ExclusiveLock, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

static void
store_span(Sealer *sealer)
{
	if (sealer->leaf_count == 0)
		return;

	MemoryContext outer = MemoryContextSwitchTo(sealer->scratch);
	StringInfo completed = makeStringInfo();

	merkle_push_leaves(&sealer->tree, sealer->leaves, sealer->leaf_count, completed);

	bytea *nodes = bytes_to_bytea(completed->data, completed->len);

	(void) query_write(insert_span,
					   ARGS(arg_int8(sealer->tree.size - sealer->leaf_count),
							arg_int8(sealer->first_id), arg_int8(sealer->leaf_count),
							arg_int8(leaf_column_count(sealer->table->heap)),
							arg_timestamptz(sealer->complete_before), arg_text(sealer->table->name),
							arg_datum(BYTEAOID, PointerGetDatum(nodes), false)));
	MemoryContextSwitchTo(outer);
	MemoryContextReset(sealer->scratch);
	sealer->leaf_count = 0;

	/* A checkpoint must not name leaves that a crash could take back. */
	ForceSyncCommit();
}

/* Leaves its last span unstored. False if it stopped at the limit. */
static bool
seal_gap(Sealer *sealer, const LedgerGap *gap, int64 limit)
{
	LeafFormat *format = record_format(gap->table, leaf_column_count(gap->table->heap));
	RecordScan scan = record_scan_begin(gap->table, gap->first, gap->last);

	while (record_scan_next(&scan) && limit-- > 0)
	{
		if (sealer->table != gap->table || sealer->leaf_count == SPAN_MAX_LEAVES ||
			(uint64) scan.id - sealer->first_id != (uint64) sealer->leaf_count)
			store_span(sealer);
		if (sealer->leaf_count == 0)
		{
			sealer->table = gap->table;
			sealer->first_id = scan.id;
		}
		sealer->leaves[sealer->leaf_count++] = leaf_hash(format, scan.record, NULL);
	}
	record_scan_end(&scan);
	return limit >= 0;
}

static void
keep_if_occupied(const LedgerGap *gap, void *argument)
{
	Sealer *sealer = argument;
	RecordScan scan = record_scan_begin(gap->table, gap->first, gap->last);

	if (record_scan_next(&scan))
		sealer->gaps = lappend(sealer->gaps, memcpy(palloc(sizeof(*gap)), gap, sizeof(*gap)));
	record_scan_end(&scan);
}

static TimestampTz
earliest_open_stamp(void)
{
	bool isnull;

	return DatumGetTimestampTz(rows_datum(
		query_write("SELECT incql_internal.earliest_open_stamp()", NO_ARGS), 0, 0, &isnull));
}

/* False if it stopped early. */
static bool
seal(bool in_background, TimestampTz *complete_before)
{
	/* Before the snapshot, so that whatever was stamped earlier is visible in it. */
	TimestampTz settled = earliest_open_stamp();
	int nest_level = pin_value_settings();

	push_fresh_snapshot();

	List *tables = record_tables_open();
	LedgerHead head = ledger_head();
	Sealer sealer = {.complete_before = head.complete_before};
	bool finished = true;

	sealer.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "incql span", ALLOCSET_DEFAULT_SIZES);
	ledger_each_gap(tables, in_background ? head.complete_before : DT_NOBEGIN, keep_if_occupied,
					&sealer);
	sealer.tree = ledger_tree(head.size);
	for (int i = 0; i < list_length(sealer.gaps); i++)
		finished &= seal_gap(&sealer, list_nth(sealer.gaps, i),
							 in_background ? BACKGROUND_LEAVES_PER_GAP : PG_INT64_MAX);
	if (finished)
		sealer.complete_before = Max(head.complete_before, settled);
	store_span(&sealer);

	MemoryContextDelete(sealer.scratch);
	record_tables_close(tables);
	PopActiveSnapshot();
	unpin_settings(nest_level);
	*complete_before = sealer.complete_before;
	return finished;
}

static bool
is_replicated_here(void)
{
	return rows_bool(query_write("SELECT incql_internal.ledger_is_replicated_here()", NO_ARGS), 0,
					 0);
}

/* Each write asks this, so it reads the table directly, and takes no predicate lock. */
static bool
is_written_here(void)
{
	Relation homes = table_open(internal_table("ledger_homes"), AccessShareLock);
	SysScanDesc scan = systable_beginscan(homes, InvalidOid, false, SnapshotSelf, 0, NULL);
	bool found = false;

	for (HeapTuple home; !found && (home = systable_getnext(scan)) != NULL;)
	{
		Datum values[2];
		bool nulls[2];

		if (RelationGetDescr(homes)->natts != lengthof(values))
			elog(ERROR, "ledger_homes has changed");
		heap_deform_tuple(home, RelationGetDescr(homes), values, nulls);
		found = DatumGetUInt64(values[0]) == GetSystemIdentifier() &&
				DatumGetObjectId(values[1]) == MyDatabaseId;
	}
	systable_endscan(scan);
	table_close(homes, AccessShareLock);
	return found;
}

/*
 * The trigger on each table of records. A restore fires it too, but only the extension's own code
 * writes with another user's rights.
 */
PG_FUNCTION_INFO_V1(incql_note_local_write);
Datum
incql_note_local_write(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "this function is a trigger");
	if (!InLocalUserIdChange())
		return PointerGetDatum(NULL);
	wake_worker_at_commit();
	if (!is_written_here())
		(void) query_write("INSERT INTO incql_internal.ledger_homes VALUES ($1, $2)",
						   ARGS(arg_int8((int64) GetSystemIdentifier()), arg_oid(MyDatabaseId)));
	return PointerGetDatum(NULL);
}

SealResult
seal_in_background(void)
{
	TimestampTz complete_before;

	if (!is_written_here() || is_replicated_here())
		return SEAL_DONE;
	if (!lock_ledger(false))
		return SEAL_WAS_BUSY;
	return seal(true, &complete_before) ? SEAL_DONE : SEAL_STOPPED_EARLY;
}

PG_FUNCTION_INFO_V1(incql_seal_records);
Datum
incql_seal_records(PG_FUNCTION_ARGS)
{
	TimestampTz complete_before;

	if (XactReadOnly || is_replicated_here())
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION), errmsg("cannot seal here"),
				errdetail("The transaction is read-only, or the ledger comes by replication."),
				errhint("Seal where the records are written. incql.checkpoint() works here."));
	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot seal at this isolation level"),
				errdetail("Sealing must see all that has been committed."),
				errhint("Use BEGIN ISOLATION LEVEL READ COMMITTED."));
	(void) lock_ledger(true);
	(void) seal(false, &complete_before);
	PG_RETURN_TIMESTAMPTZ(complete_before);
}
