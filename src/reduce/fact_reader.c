/*
 * From rows of incql.observations to facts.
 *
 * Ranges are read straight from the index. They are the inner loop of every projection, and the
 * walk depends on their order whatever the planner would think of it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_collation.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "common/arrays.h"
#include "common/compat.h"
#include "common/json.h"
#include "common/owner.h"
#include "common/query.h"
#include "reduce/context.h"
#include "reduce/fact_reader.h"
#include "store/observation.h"

/* The table's first columns, in its order. */
#define FACT_COLUMNS                                                                               \
	"id, recorded_at, run_id, assertion_id, event_time, profile_version, lifecycle, outcome,"      \
	" assurance, finality, scope, check_name, profile, source_snapshot, target_snapshot,"          \
	" watermark, stream_position, expected_children, covered, total, supersedes, fingerprint,"     \
	" diagnostics, waived_observations, waived_checks, expires_at"

typedef enum FactColumn
{
	COLUMN_ID,
	COLUMN_RECORDED_AT,
	COLUMN_RUN,
	COLUMN_ASSERTION,
	COLUMN_EVENT_TIME,
	COLUMN_PROFILE_VERSION,
	COLUMN_LIFECYCLE,
	COLUMN_OUTCOME,
	COLUMN_ASSURANCE,
	COLUMN_FINALITY,
	COLUMN_SCOPE,
	COLUMN_CHECK,
	COLUMN_PROFILE,
	COLUMN_SOURCE_SNAPSHOT,
	COLUMN_TARGET_SNAPSHOT,
	COLUMN_WATERMARK,
	COLUMN_POSITION,
	COLUMN_EXPECTED_CHILDREN,
	COLUMN_COVERED,
	COLUMN_TOTAL,
	COLUMN_SUPERSEDES,
	COLUMN_FINGERPRINT,
	COLUMN_DIAGNOSTICS,
	COLUMN_WAIVED_OBSERVATIONS,
	COLUMN_WAIVED_CHECKS,
	COLUMN_EXPIRES_AT,
	COLUMN_COUNT
} FactColumn;

static const char *const select_run_facts =
	"SELECT " FACT_COLUMNS " FROM incql.observations WHERE assertion_id = $1"
	" AND (run_id = $2 OR supersedes IS NOT NULL)"
	" AND scope >= $3 AND scope < $3 || '0' AND (scope = $3 OR scope > $3 || '/') ORDER BY scope";

#define ROWS_AT_ONCE 2048
#define PAGE_GROUPS 128
#define ROW_BLOCK_BYTES (512 * 1024)

struct FactReader
{
	const Evidence *evidence;
	FactRowCallback callback;
	void *argument;
	Relation table;
	Relation index;
	TupleDesc descriptor; /* of the columns that are read */
	MemoryContext scan_memory;
	MemoryContext row_memory;
	const char *population_check;
	Interned *previous_check; /* neighbouring rows mostly repeat it */
};

/* Rows are read by position, so a table that was altered must not be. */
static void
require_known_columns(TupleDesc descriptor)
{
	const char *expected = FACT_COLUMNS;

	for (int i = 0; i < COLUMN_COUNT; i++)
	{
		size_t length = strcspn(expected, ",");

		if (i >= descriptor->natts ||
			strncmp(NameStr(TupleDescAttr(descriptor, i)->attname), expected, length) != 0)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("incql.observations lacks the column \"%.*s\"", (int) length, expected));
		expected += length + strspn(expected + length, ", ");
	}
}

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
	require_known_columns(RelationGetDescr(reader->table));
	reader->descriptor = CreateTemplateTupleDesc(COLUMN_COUNT);
	for (int column = 1; column <= COLUMN_COUNT; column++)
		TupleDescCopyEntry(reader->descriptor, column, RelationGetDescr(reader->table), column);
	reader->scan_memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql fact scan", ALLOCSET_DEFAULT_SIZES);
	reader->row_memory = GenerationContextCreate(CurrentMemoryContext, "incql fact rows", 0,
												 ROW_BLOCK_BYTES, ROW_BLOCK_BYTES);
	reader->population_check = intern_string(evidence->checks, POPULATION_CHECK);
	return reader;
}

void
fact_reader_close(FactReader *reader)
{
	index_close(reader->index, NoLock);
	table_close(reader->table, NoLock);
	MemoryContextDelete(reader->row_memory);
	MemoryContextDelete(reader->scan_memory);
}

static inline const struct varlena *
unpacked(Datum datum)
{
	struct varlena *value = (struct varlena *) DatumGetPointer(datum);

	return VARATT_IS_COMPRESSED(value) || VARATT_IS_EXTERNAL(value) ? pg_detoast_datum_packed(value)
																	: value;
}

static void
take_row(FactReader *reader, const Datum *values, const bool *nulls)
{
	if (DatumGetTimestampTz(values[COLUMN_RECORDED_AT]) > reader->evidence->as_of)
		return;

	const struct varlena *scope = unpacked(values[COLUMN_SCOPE]);

	reader->callback(
		&(FactRow){VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope), reader, values, nulls},
		reader->argument);
	if (scope != (struct varlena *) DatumGetPointer(values[COLUMN_SCOPE]))
		pfree((void *) scope);
}

static void
take_slot(TupleTableSlot *slot, void *reader)
{
	take_row(reader, slot->tts_values, slot->tts_isnull);
}

static HeapTuple
fetch_row(SysScanDesc scan, ItemPointerData place)
{
	bool has_other_versions = false;

	return table_index_fetch_tuple(scan->iscan->xs_heapfetch, &place, scan->iscan->xs_snapshot,
								   scan->slot, &has_other_versions, NULL)
			   ? ExecCopySlotHeapTuple(scan->slot)
			   : NULL;
}

/*
 * A scope has its observations on a page of each run, and its neighbours have theirs on the same
 * pages. So rows are fetched page by page, and only then taken in the index's order.
 */
static void
take_rows(FactReader *reader, SysScanDesc scan, const ItemPointerData *places, int count)
{
	HeapTuple *rows = palloc(sizeof(HeapTuple) * count);
	int16 *next_in_group = palloc(sizeof(int16) * count);
	int16 first_in_group[PAGE_GROUPS];
	Datum values[COLUMN_COUNT];
	bool nulls[COLUMN_COUNT];

	memset(first_in_group, -1, sizeof(first_in_group));
	for (int i = count - 1; i >= 0; i--)
	{
		int group = murmurhash32(ItemPointerGetBlockNumber(&places[i])) % PAGE_GROUPS;

		next_in_group[i] = first_in_group[group];
		first_in_group[group] = (int16) i;
	}
	for (int group = 0; group < PAGE_GROUPS; group++)
		for (int i = first_in_group[group]; i >= 0; i = next_in_group[i])
			rows[i] = fetch_row(scan, places[i]);
	for (int i = 0; i < count; i++)
		if (rows[i] != NULL)
		{
			heap_deform_tuple(rows[i], reader->descriptor, values, nulls);
			take_row(reader, values, nulls);
		}
}

static int
next_places(SysScanDesc scan, ItemPointerData *places)
{
	ItemPointer place;
	int count = 0;

	while (count < ROWS_AT_ONCE &&
		   (place = index_getnext_tid(scan->iscan, ForwardScanDirection)) != NULL)
		places[count++] = *place;
	return count;
}

static int
compare_scope(TupleTableSlot *slot, const char *bound)
{
	const struct varlena *scope = unpacked(slot->tts_values[COLUMN_SCOPE]);

	return varstr_cmp(VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope), bound,
					  (int) strlen(bound), C_COLLATION_OID);
}

/* With a run, only its rows and corrections. */
static void
read_given(FactReader *reader, const char *low, const char *high, int64 run)
{
	const GivenRows *given = reader->evidence->given;
	MemoryContext outer = MemoryContextSwitchTo(reader->scan_memory);
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(RelationGetDescr(reader->table), &TTSOpsVirtual);
	int first = 0;

	for (int end = given->count; first < end;)
	{
		int middle = first + (end - first) / 2;

		ExecStoreHeapTupleDatum(given->rows[middle], slot);
		if (compare_scope(slot, low) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	for (int i = first; i < given->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ExecStoreHeapTupleDatum(given->rows[i], slot);
		if (compare_scope(slot, high) >= 0)
			break;
		if (run == ABSENT || DatumGetInt64(slot->tts_values[COLUMN_RUN]) == run ||
			!slot->tts_isnull[COLUMN_SUPERSEDES])
			take_slot(slot, reader);
	}
	ExecDropSingleTupleTableSlot(slot);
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
	ItemPointerData places[ROWS_AT_ONCE];
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], COLUMN_ASSERTION + 1, BTEqualStrategyNumber, F_INT8EQ,
				Int64GetDatum(reader->evidence->assertion_id));
	ScanKeyInit(&keys[1], COLUMN_SCOPE + 1, BTGreaterEqualStrategyNumber, F_TEXT_GE,
				CStringGetTextDatum(low));
	ScanKeyInit(&keys[2], COLUMN_SCOPE + 1, BTLessStrategyNumber, F_TEXT_LT,
				CStringGetTextDatum(high));

	SysScanDesc scan = systable_beginscan_ordered(reader->table, reader->index, GetActiveSnapshot(),
												  lengthof(keys), keys);

	for (int count = ROWS_AT_ONCE; count == ROWS_AT_ONCE;)
	{
		CHECK_FOR_INTERRUPTS();
		count = next_places(scan, places);
		MemoryContextSwitchTo(reader->row_memory);
		take_rows(reader, scan, places, count);
		MemoryContextSwitchTo(reader->scan_memory);
		MemoryContextReset(reader->row_memory);
	}
	systable_endscan_ordered(scan);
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

static inline int64
int8_column(const FactRow *row, FactColumn column)
{
	return row->nulls[column] ? ABSENT : DatumGetInt64(row->values[column]);
}

static inline bool
text_is(const struct varlena *value, const char *string)
{
	size_t length = VARSIZE_ANY_EXHDR(value);

	return string != NULL && strncmp(string, VARDATA_ANY(value), length) == 0 &&
		   string[length] == '\0';
}

/* Shares the neighbour's string when it is the same. */
static const char *
text_column(const FactRow *row, FactColumn column, const char *neighbours)
{
	if (row->nulls[column])
		return NULL;

	const struct varlena *value = unpacked(row->values[column]);
	size_t length = VARSIZE_ANY_EXHDR(value);

	if (text_is(value, neighbours))
		return neighbours;

	char *copy = palloc(length + 1);

	copy[length] = '\0';
	return memcpy(copy, VARDATA_ANY(value), length);
}

static const char *
read_check(const FactRow *row)
{
	FactReader *reader = row->reader;
	const struct varlena *name = unpacked(row->values[COLUMN_CHECK]);

	if (reader->previous_check == NULL || !text_is(name, reader->previous_check->bytes))
		reader->previous_check = intern_bytes(reader->evidence->checks, VARDATA_ANY(name),
											  (int) VARSIZE_ANY_EXHDR(name));
	return reader->previous_check->bytes;
}

static void
read_context(const FactRow *row, Context *context, const Context *neighbours)
{
	const Evidence *evidence = row->reader->evidence;

	context->source_snapshot =
		text_column(row, COLUMN_SOURCE_SNAPSHOT, neighbours->source_snapshot);
	context->target_snapshot =
		text_column(row, COLUMN_TARGET_SNAPSHOT, neighbours->target_snapshot);
	context->watermark = int8_column(row, COLUMN_WATERMARK);
	context->position = int8_column(row, COLUMN_POSITION);
	context->in_view =
		text_is(unpacked(row->values[COLUMN_PROFILE]), evidence->profile) &&
		DatumGetInt32(row->values[COLUMN_PROFILE_VERSION]) == evidence->profile_version &&
		(evidence->filter == NULL || context_matches(evidence->filter, context));
}

static const Diagnostics *
read_diagnostics(const FactRow *row)
{
	ListCell *cell;

	/* An empty array is a bare header. */
	if (VARSIZE_ANY_EXHDR(unpacked(row->values[COLUMN_DIAGNOSTICS])) <= sizeof(uint32))
		return NULL;

	Diagnostics *diagnostics = palloc0(sizeof(Diagnostics));

	diagnostics->json = DatumGetJsonbPCopy(row->values[COLUMN_DIAGNOSTICS]);
	foreach(cell, json_elements(json_root(diagnostics->json)))
		diagnostics->codes = lappend(diagnostics->codes, json_text(json_get(lfirst(cell), "code")));
	return diagnostics;
}

static const Waiver *
read_waiver(const FactRow *row)
{
	Waiver *waiver = palloc0(sizeof(Waiver));

	waiver->expires_at = int8_column(row, COLUMN_EXPIRES_AT);
	if (!row->nulls[COLUMN_WAIVED_CHECKS])
		waiver->absent_checks = array_to_strings(row->values[COLUMN_WAIVED_CHECKS], "a waiver");
	if (!row->nulls[COLUMN_WAIVED_OBSERVATIONS])
	{
		ArrayType *ids = DatumGetArrayTypePCopy(row->values[COLUMN_WAIVED_OBSERVATIONS]);

		waiver->named_count = ARR_HASNULL(ids) ? 0 : ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids));
		waiver->named = (int64 *) ARR_DATA_PTR(ids);
	}
	return waiver;
}

Fact *
fact_from_row(const FactRow *row, Fact *next)
{
	static const Context no_context;
	struct
	{
		Fact fact;
		Context context;
	} *both = palloc(sizeof(*both));
	Fact *fact = &both->fact;

	read_context(row, &both->context, next != NULL ? next->context : &no_context);
	*fact = (Fact){.next = next,
				   .id = int8_column(row, COLUMN_ID),
				   .run = int8_column(row, COLUMN_RUN),
				   .event_time = int8_column(row, COLUMN_EVENT_TIME),
				   .recorded_at = int8_column(row, COLUMN_RECORDED_AT),
				   .context = &both->context,
				   .check = read_check(row),
				   .fingerprint = text_column(row, COLUMN_FINGERPRINT, NULL),
				   .diagnostics = read_diagnostics(row),
				   .expected_children = int8_column(row, COLUMN_EXPECTED_CHILDREN),
				   .covered = int8_column(row, COLUMN_COVERED),
				   .total = int8_column(row, COLUMN_TOTAL),
				   .supersedes = int8_column(row, COLUMN_SUPERSEDES),
				   .lifecycle = DatumGetLabel(row->values[COLUMN_LIFECYCLE]),
				   .outcome = DatumGetLabel(row->values[COLUMN_OUTCOME]),
				   .assurance = DatumGetLabel(row->values[COLUMN_ASSURANCE]),
				   .finality = DatumGetLabel(row->values[COLUMN_FINALITY])};
	fact->declares =
		fact->expected_children != ABSENT || fact->check == row->reader->population_check;
	if (fact->assurance == ASSURANCE_WAIVED)
		fact->waiver = read_waiver(row);
	return fact;
}
