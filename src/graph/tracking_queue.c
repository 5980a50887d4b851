/*
 * A transaction's lineage events, and their way into the queue.
 *
 * The queue is a table, and the row is part of the user's transaction. So it is there exactly if
 * the transaction committed, also after a crash or COMMIT PREPARED. The table has no index, so
 * adding a row waits for no other writer, and it is added without the executor.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/json.h"
#include "common/owner.h"
#include "common/subtransaction.h"
#include "common/wake.h"
#include "graph/temp_tables.h"
#include "graph/tracking.h"

#define TRANSACTION_MAX_BYTES ((Size) 16 * 1024 * 1024)

/* The columns of incql_internal.lineage_queue. */
typedef enum QueueColumn
{
	QUEUE_QUEUED_AT,
	QUEUE_EVENTS, /* NULL in a row that says that events were lost */
	QUEUE_COLUMNS
} QueueColumn;

typedef struct Pending
{
	SubTransactionId subtransaction;
	Jsonb *event;
} Pending;

static int max_lineage_queue = 10000;

static List *pending; /* in TopTransactionContext */
static Size pending_bytes;
static uint64 epoch = 1;

/* It stays set until a transaction that reports it has committed. */
static bool has_lost;
static bool reports_loss;

uint64
queue_epoch(void)
{
	return epoch;
}

void
queue_forget(void)
{
	epoch++;
}

void
queue_loss(void)
{
	has_lost = true;
}

void
queue_event(const Jsonb *event)
{
	if (pending_bytes + VARSIZE(event) > TRANSACTION_MAX_BYTES)
	{
		queue_loss();
		return;
	}

	MemoryContext outer = MemoryContextSwitchTo(TopTransactionContext);
	Pending *added = palloc(sizeof(Pending));

	*added = (Pending){GetCurrentSubTransactionId(), DatumGetJsonbPCopy(PointerGetDatum(event))};
	pending = lappend(pending, added);
	pending_bytes += VARSIZE(event);
	MemoryContextSwitchTo(outer);
}

/* Where the extension is not installed, anyone could have made a table of this name. */
static bool
is_our_queue(Relation queue)
{
	TupleDesc columns = RelationGetDescr(queue);

	return superuser_arg(queue->rd_rel->relowner) && queue->rd_rel->relam == HEAP_TABLE_AM_OID &&
		   columns->natts == QUEUE_COLUMNS &&
		   TupleDescAttr(columns, QUEUE_QUEUED_AT)->atttypid == TIMESTAMPTZOID &&
		   TupleDescAttr(columns, QUEUE_EVENTS)->atttypid == JSONBOID;
}

/* SnapshotSelf sees every committed row whatever the isolation level, and takes no SIREAD lock. */
static int
count_queued(Relation queue, bool *says_lost)
{
	TableScanDesc scan = table_beginscan(queue, SnapshotSelf, 0, NULL);
	HeapTuple row;
	int count = 0;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
		if (heap_attisnull(row, QUEUE_EVENTS + 1, RelationGetDescr(queue)))
			*says_lost = true;
		else
			count++;
	table_endscan(scan);
	return count;
}

/*
 * A transaction still holds its locks here. So of two that touch the same relation in conflicting
 * ways, the one that commits first has the earlier time.
 */
static void
add_row(Relation queue, const Jsonb *events)
{
	Datum values[] = {TimestampTzGetDatum(GetCurrentTimestamp()), PointerGetDatum(events)};
	bool nulls[] = {false, events == NULL};

	simple_heap_insert(queue, heap_form_tuple(RelationGetDescr(queue), values, nulls));
}

static Jsonb *
pending_events(void)
{
	JsonBuilder events = {0};
	ListCell *cell;

	json_begin_array(&events, NULL);
	foreach(cell, pending)
		json_add_jsonb(&events, NULL, ((Pending *) lfirst(cell))->event);
	return json_finish(&events);
}

static void
lose_pending(void)
{
	if (pending == NIL)
		return;
	queue_loss();
	queue_forget();
}

static void
write_pending(void *argument)
{
	Oid schema = get_namespace_oid(INTERNAL_SCHEMA, true);
	Oid queue_id = OidIsValid(schema) ? get_relname_relid("lineage_queue", schema) : InvalidOid;
	bool says_lost = false;

	/* The setting may be on for a whole server, of which only some databases have the extension. */
	if (!OidIsValid(queue_id))
	{
		has_lost = false;
		queue_forget();
		return;
	}
	if (!ConditionalLockRelationOid(queue_id, RowExclusiveLock))
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("the queue is locked"));

	Relation queue = table_open(queue_id, NoLock);

	/* Storing a long value needs a snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	if (is_our_queue(queue))
	{
		if (count_queued(queue, &says_lost) >= max_lineage_queue)
			lose_pending();
		else if (pending != NIL)
			add_row(queue, pending_events());
		if (has_lost && !says_lost)
			add_row(queue, NULL);
		reports_loss = has_lost;
	}
	PopActiveSnapshot();
	table_close(queue, NoLock);
}

static void
before_commit(void)
{
	/* A loss waits for a transaction that writes anyway. */
	if (pending == NIL && !(has_lost && TransactionIdIsValid(GetTopTransactionIdIfAny())))
		return;

	ErrorData *error = run_in_subtransaction(write_pending, NULL);

	if (error != NULL)
	{
		ereport(LOG, errcode(error->sqlerrcode),
				errmsg("could not queue the lineage of a transaction: %s", error->message),
				errhidestmt(true), errhidecontext(true));
		reports_loss = false;
		lose_pending();
	}
	wake_worker_at_commit();
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		before_commit();
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;

	/* A prepared transaction may yet be rolled back. */
	if (event != XACT_EVENT_COMMIT && pending != NIL)
		queue_forget();
	if (event == XACT_EVENT_COMMIT && reports_loss)
		has_lost = false;
	reports_loss = false;
	pending = NIL;
	pending_bytes = 0;
	temp_tables_end_level(1, event == XACT_EVENT_COMMIT);
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId ending, SubTransactionId parent,
						void *argument)
{
	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	temp_tables_end_level(GetCurrentTransactionNestLevel(), event == SUBXACT_EVENT_COMMIT_SUB);

	/* Those that began within it have higher ids. */
	while (event == SUBXACT_EVENT_ABORT_SUB && pending != NIL &&
		   ((Pending *) llast(pending))->subtransaction >= ending)
	{
		Pending *undone = llast(pending);

		pending_bytes -= VARSIZE(undone->event);
		pfree(undone->event);
		pfree(undone);
		pending = list_delete_last(pending);
		queue_forget();
	}
}

void
tracking_queue_init(void)
{
	DefineCustomIntVariable("incql.max_lineage_queue",
							"The most transactions whose tracked lineage may wait to be recorded.",
							"The lineage of any more is lost, and the graph says so.",
							&max_lineage_queue, max_lineage_queue, 1, 1000000, PGC_SUSET, 0, NULL,
							NULL, NULL);
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
