/*
 * An assertion's observations, in the order of their scopes.
 *
 * Ranges are read straight from the index, since the walk depends on their order whatever the
 * planner would think of it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_collation.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/varlena.h"

#include "common/ordered_scan.h"
#include "common/owner.h"
#include "common/query.h"
#include "reduce/fact_reader.h"

/* The columns of the index. */
#define BY_ASSERTION 1
#define BY_SCOPE 2
#define BY_RUN 3

static const char *const select_run_facts =
	"SELECT * FROM (SELECT * FROM incql.observations WHERE assertion_id = $1 AND run_id = $2"
	" UNION ALL SELECT * FROM incql.observations WHERE assertion_id = $1 AND run_id <> $2"
	" AND supersedes IS NOT NULL) o"
	" WHERE scope >= $3 AND scope < $3 || '0' AND (scope = $3 OR scope > $3 || '/') ORDER BY scope";

struct FactReader
{
	const Evidence *evidence;
	FactRowCallback callback;
	void *argument;
	Relation table;
	Relation index;
	MemoryContext scan_memory;
};

FactReader *
fact_reader_open(const Evidence *evidence, FactRowCallback callback, void *argument)
{
	FactReader *reader = palloc0(sizeof(FactReader));

	reader->evidence = evidence;
	reader->callback = callback;
	reader->argument = argument;
	reader->table = table_open(extension_relation("incql", "observations"), AccessShareLock);
	reader->index =
		index_open(extension_relation("incql", "observations_by_scope"), AccessShareLock);
	require_fact_columns(RelationGetDescr(reader->table));
	reader->scan_memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql fact scan", ALLOCSET_DEFAULT_SIZES);
	return reader;
}

void
fact_reader_close(FactReader *reader)
{
	index_close(reader->index, NoLock);
	table_close(reader->table, NoLock);
	MemoryContextDelete(reader->scan_memory);
}

static void
take_tuple(HeapTupleHeader tuple, void *argument)
{
	const FactReader *reader = argument;
	FactRow row = fact_row(tuple);

	if (row.fixed->recorded_at <= reader->evidence->as_of)
		reader->callback(&row, reader->argument);
}

static void
take_slot(TupleTableSlot *slot, void *reader)
{
	HeapTuple tuple = ExecCopySlotHeapTuple(slot);

	take_tuple(tuple->t_data, reader);
	heap_freetuple(tuple);
}

static int
compare_scope(Datum given, const char *bound)
{
	FactRow row = fact_row(DatumGetHeapTupleHeader(given));

	return varstr_cmp(row.scope, row.scope_length, bound, (int) strlen(bound), C_COLLATION_OID);
}

static bool
concerns_run(HeapTupleHeader tuple, int64 run)
{
	bool corrects_nothing;

	if (fact_row(tuple).fixed->run_id == run)
		return true;
	(void) GetAttributeByName(tuple, "supersedes", &corrects_nothing);
	return !corrects_nothing;
}

/* With a run, only its rows and corrections. */
static void
read_given(FactReader *reader, const char *low, const char *high, int64 run)
{
	const GivenRows *given = reader->evidence->given;
	MemoryContext outer = MemoryContextSwitchTo(reader->scan_memory);
	int first = 0;

	for (int end = given->count; first < end;)
	{
		int middle = first + (end - first) / 2;

		if (compare_scope(given->rows[middle], low) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	for (int i = first; i < given->count && compare_scope(given->rows[i], high) < 0; i++)
	{
		HeapTupleHeader tuple = DatumGetHeapTupleHeader(given->rows[i]);

		CHECK_FOR_INTERRUPTS();
		if (run == ABSENT || concerns_run(tuple, run))
			take_tuple(tuple, reader);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(reader->scan_memory);
}

void
fact_reader_range(FactReader *reader, const char *low, const char *high)
{
	if (reader->evidence->given != NULL)
	{
		read_given(reader, low, high, ABSENT);
		return;
	}

	MemoryContext outer = MemoryContextSwitchTo(reader->scan_memory);
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], BY_ASSERTION, BTEqualStrategyNumber, F_INT8EQ,
				Int64GetDatum(reader->evidence->assertion_id));
	ScanKeyInit(&keys[1], BY_SCOPE, BTGreaterEqualStrategyNumber, F_TEXT_GE,
				CStringGetTextDatum(low));
	ScanKeyInit(&keys[2], BY_SCOPE, BTLessStrategyNumber, F_TEXT_LT, CStringGetTextDatum(high));
	scan_in_order(reader->table, reader->index, keys, lengthof(keys), take_tuple, reader);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(reader->scan_memory);
}

void
fact_reader_recent(FactReader *reader, const Recent *recent)
{
	MemoryContext outer = MemoryContextSwitchTo(reader->scan_memory);

	require_heap(reader->table);
	for (int64 i = 0; i < recent->count; i++)
	{
		HeapTupleData tuple = {.t_self = recent->places[i]};
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		if (!heap_fetch(reader->table, GetActiveSnapshot(), &tuple, &buffer, false))
			elog(ERROR, "an observation is no longer where it was found");
		take_tuple(tuple.t_data, reader);
		ReleaseBuffer(buffer);
		MemoryContextReset(reader->scan_memory);
	}
	MemoryContextSwitchTo(outer);
}

void
fact_reader_runs(FactReader *reader, const char *scope, int64 first, int64 end)
{
	MemoryContext outer = MemoryContextSwitchTo(reader->scan_memory);
	ScanKeyData keys[4];

	ScanKeyInit(&keys[0], BY_ASSERTION, BTEqualStrategyNumber, F_INT8EQ,
				Int64GetDatum(reader->evidence->assertion_id));
	ScanKeyInit(&keys[1], BY_SCOPE, BTEqualStrategyNumber, F_TEXTEQ, CStringGetTextDatum(scope));
	ScanKeyInit(&keys[2], BY_RUN, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(first));
	ScanKeyInit(&keys[3], BY_RUN, BTLessStrategyNumber, F_INT8LT, Int64GetDatum(end));
	scan_in_order(reader->table, reader->index, keys, lengthof(keys), take_tuple, reader);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(reader->scan_memory);
}

void
fact_reader_run(FactReader *reader, const char *scope, int64 run)
{
	if (reader->evidence->given != NULL)
	{
		read_given(reader, scope, psprintf("%s\x01", scope), run);
		read_given(reader, psprintf("%s/", scope), psprintf("%s0", scope), run);
		return;
	}
	query_each(select_run_facts,
			   ARGS(arg_int8(reader->evidence->assertion_id), arg_int8(run), arg_text(scope)),
			   take_slot, reader);
}
