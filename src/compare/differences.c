/*
 * The second pass: merging the sorted rows of both sides.
 *
 * Within one key, identical rows cancel, the rest pair up as changed, and what is left over is
 * missing or extra. Without a key nothing pairs up.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "common/bytes.h"
#include "common/json.h"
#include "compare/differences.h"
#include "compare/fetch.h"
#include "compare/tolerance.h"
#include "compare/watermark.h"

typedef struct Cursor
{
	ByteSort *sort;
	Record *record;				/* NULL at the end */
	Tuplestorestate *unmatched; /* of the current key, which may have any number of rows */
	TupleTableSlot *slot;
} Cursor;

typedef struct Merge
{
	const Comparison *comparison;
	List *partitions;
	Cursor cursors[SIDES];
	Tolerance *tolerances;		 /* by the place in comparison->values */
	DifferenceCallback callback; /* NULL once it has had enough */
	void *argument;
	MemoryContext memory;
	MemoryContext pair_memory;
} Merge;

static Record *
next_record(ByteSort *sort)
{
	CHECK_FOR_INTERRUPTS();

	bytea *bytes = byte_sort_next(sort);

	if (bytes == NULL)
		return NULL;

	Record *record = palloc(sizeof(Record));

	*record = record_read(PointerGetDatum(bytes));
	return record;
}

static void
advance(const Merge *merge, Cursor *cursor)
{
	bool is_repeat;

	do
	{
		Record *previous = cursor->record;

		cursor->record = next_record(cursor->sort);
		is_repeat = merge->comparison->mode == MODE_SET && cursor->record != NULL &&
					fields_equal(previous->group, cursor->record->group) &&
					fields_equal(previous->values, cursor->record->values);
		pfree(DatumGetPointer(previous->bytes));
		pfree(previous);
	} while (is_repeat);
}

static Jsonb *
row_json(const Record *record)
{
	if (record == NULL)
		return NULL;

	int length = fields_length(record->display);
	Datum row = PointerGetDatum(memcpy(palloc(length), record->display.at, length));

	return json_parse(TextDatumGetCString(DirectFunctionCall1(row_to_json, row)));
}

static Jsonb *
key_json(const Comparison *comparison, const Jsonb *row)
{
	JsonBuilder builder = {0};
	ListCell *cell;

	if (comparison->keys == NIL)
		return NULL;
	json_begin_object(&builder, NULL);
	foreach(cell, comparison->keys)
		json_add_value(&builder, ((Output *) lfirst(cell))->name,
					   json_get(json_root(row), ((Output *) lfirst(cell))->name));
	return json_finish(&builder);
}

/* Returns the names of the columns that differ, and counts them. */
static List *
changed_columns(const Merge *merge, Partition *partition, Fields source, Fields target)
{
	List *values = merge->comparison->values;
	List *names = NIL;

	for (int i = 0; i < list_length(values); i++)
	{
		Field a = field_next(&source);
		Field b = field_next(&target);

		if ((a.tag == b.tag && fields_equal(a.payload, b.payload)) ||
			tolerance_allows(&merge->tolerances[i], a, b))
			continue;
		if (partition->changed_by_column == NULL)
			partition->changed_by_column =
				MemoryContextAllocZero(merge->memory, sizeof(int64) * list_length(values));
		partition->changed_by_column[i]++;
		names = lappend(names, ((Output *) list_nth(values, i))->name);
	}
	return names;
}

/* A later run at a watermark can then tell whether it has left any of these keys out. */
static void
note_differing_key(const Merge *merge, Partition *partition, const Record *record)
{
	if (merge->comparison->watermark == NULL ||
		list_length(partition->differing_keys) >= MOST_KEY_MARKS)
		return;

	char *mark =
		key_mark(merge->comparison, hex_string(record->key.at, fields_length(record->key)));
	MemoryContext outer = MemoryContextSwitchTo(merge->memory);

	partition->differing_keys = lappend(partition->differing_keys, pstrdup(mark));
	MemoryContextSwitchTo(outer);
}

/* One of the two may be NULL. */
static void
report(Merge *merge, const Record *source, const Record *target)
{
	Partition *partition = list_nth(merge->partitions, (source ? source : target)->partition);
	Difference difference = {.partition = partition};

	if (source != NULL && target != NULL)
	{
		difference.columns = changed_columns(merge, partition, source->values, target->values);
		if (difference.columns == NIL)
		{
			partition->tolerated++;
			return;
		}
	}
	difference.kind = target == NULL ? "missing" : source == NULL ? "extra" : "changed";
	(*(target == NULL	? &partition->missing
	   : source == NULL ? &partition->extra
						: &partition->changed))++;
	if (source != NULL)
		digest_add_row(&partition->discrepancy, source->hash);
	if (target != NULL)
		digest_subtract(&partition->discrepancy, &(Digest){1, target->hash});
	note_differing_key(merge, partition, source != NULL ? source : target);

	if (merge->callback == NULL)
		return;
	difference.rows[SOURCE] = row_json(source);
	difference.rows[TARGET] = row_json(target);
	difference.key = key_json(merge->comparison, difference.rows[source != NULL ? SOURCE : TARGET]);
	if (!merge->callback(&difference, merge->argument))
		merge->callback = NULL;
}

static void
report_pair(Merge *merge, const Record *records[SIDES])
{
	MemoryContext outer = MemoryContextSwitchTo(merge->pair_memory);

	report(merge, records[SOURCE], records[TARGET]);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(merge->pair_memory);
}

static void
pair_unmatched(Merge *merge)
{
	for (;;)
	{
		Record records[SIDES];
		const Record *present[SIDES] = {NULL, NULL};

		CHECK_FOR_INTERRUPTS();
		for_each_side(side)
		{
			Cursor *cursor = &merge->cursors[side];
			bool isnull;

			if (tuplestore_gettupleslot(cursor->unmatched, true, false, cursor->slot))
			{
				records[side] = record_read(slot_getattr(cursor->slot, 1, &isnull));
				present[side] = &records[side];
			}
		}
		if (present[SOURCE] == NULL && present[TARGET] == NULL)
			break;
		report_pair(merge, present);
	}
	for_each_side(side)
		tuplestore_clear(merge->cursors[side].unmatched);
}

static void
set_aside(Merge *merge, SideIndex side)
{
	Cursor *cursor = &merge->cursors[side];
	const Record *alone[SIDES] = {NULL, NULL};
	bool isnull = false;

	alone[side] = cursor->record;
	if (merge->comparison->keys == NIL)
		report_pair(merge, alone);
	else
		tuplestore_putvalues(cursor->unmatched, cursor->slot->tts_tupleDescriptor,
							 &cursor->record->bytes, &isnull);
}

/* Which side's row comes first, as memcmp() would say it. */
static int
compare_cursors(const Cursor *source, const Cursor *target)
{
	if (source->record == NULL || target->record == NULL)
		return source->record == NULL ? 1 : -1;

	int order = compare_fields(source->record->group, target->record->group);

	return order != 0 ? order : compare_fields(source->record->values, target->record->values);
}

static void
merge_sides(Merge *merge, bool count_all)
{
	Cursor *cursors = merge->cursors;
	StringInfoData open_group; /* of the unmatched rows; empty if there are none */

	initStringInfo(&open_group);
	while ((cursors[SOURCE].record != NULL || cursors[TARGET].record != NULL) &&
		   (count_all || merge->callback))
	{
		int order = compare_cursors(&cursors[SOURCE], &cursors[TARGET]);
		SideIndex first = order <= 0 ? SOURCE : TARGET;
		Fields group = cursors[first].record->group;

		if (open_group.len > 0 && !fields_equal(group, FIELDS(open_group.data, open_group.len)))
		{
			pair_unmatched(merge);
			resetStringInfo(&open_group);
		}
		if (order == 0)
			advance(merge, &cursors[TARGET]);
		else
		{
			if (open_group.len == 0)
				appendBinaryStringInfo(&open_group, group.at, fields_length(group));
			set_aside(merge, first);
		}
		advance(merge, &cursors[first]);
	}
	pair_unmatched(merge);
}

/* With no rows on one side, the digests have said it all. */
static bool
settle_one_sided(Partition *partition)
{
	if (partition->digests[SOURCE].rows > 0 && partition->digests[TARGET].rows > 0)
		return false;
	partition->missing = partition->digests[SOURCE].rows;
	partition->extra = partition->digests[TARGET].rows;
	partition->discrepancy = partition->digests[SOURCE];
	digest_subtract(&partition->discrepancy, &partition->digests[TARGET]);
	return true;
}

void
differences_find(PairScan *scan, DifferenceCallback callback, void *argument, bool count_all)
{
	Merge merge = {.comparison = scan->comparison,
				   .callback = callback,
				   .argument = argument,
				   .memory = CurrentMemoryContext};
	ListCell *cell;

	foreach(cell, scan->partitions)
	{
		Partition *partition = lfirst(cell);

		if (scan->fetches_all ||
			(!digests_equal(&partition->digests[SOURCE], &partition->digests[TARGET]) &&
			 (callback != NULL || scan->comparison->mode == MODE_SET ||
			  !settle_one_sided(partition))))
			merge.partitions = lappend(merge.partitions, partition);
	}
	if (merge.partitions == NIL)
		return;

	Fetch fetch = fetch_rows(scan, merge.partitions, callback != NULL);
	TupleDesc one_bytea = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(one_bytea, 1, "record", BYTEAOID, -1, 0);
	merge.tolerances = tolerances_of(scan->comparison);
	merge.pair_memory = AllocSetContextCreate(merge.memory, "incql pair", ALLOCSET_DEFAULT_SIZES);
	for_each_side(side)
	{
		byte_sort_perform(fetch.sorts[side]);
		merge.cursors[side] =
			(Cursor){.sort = fetch.sorts[side],
					 .record = next_record(fetch.sorts[side]),
					 .unmatched = tuplestore_begin_heap(false, false, work_mem),
					 .slot = MakeSingleTupleTableSlot(one_bytea, &TTSOpsMinimalTuple)};
	}
	merge_sides(&merge, count_all);
	for_each_side(side)
	{
		ExecDropSingleTupleTableSlot(merge.cursors[side].slot);
		tuplestore_end(merge.cursors[side].unmatched);
		byte_sort_end(merge.cursors[side].sort);
	}
	MemoryContextDelete(merge.pair_memory);
}
