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
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "common/bytes.h"
#include "compare/differences.h"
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
	Fetch fetch;
	Cursor cursors[SIDES];
	bool reports_copies;
	int64 namesakes;			 /* of the row at hand, as in Difference */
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
advance(Cursor *cursor, bool skips_repeats)
{
	bool is_repeat;

	do
	{
		Record *previous = cursor->record;

		cursor->record = next_record(cursor->sort);
		is_repeat = skips_repeats && cursor->record != NULL &&
					fields_equal(previous->group, cursor->record->group) &&
					fields_equal(previous->values, cursor->record->values);
		pfree(DatumGetPointer(previous->bytes));
		pfree(previous);
	} while (is_repeat);
}

/* Returns the places of the values that differ, and counts them. */
static Bitmapset *
changed_columns(const Merge *merge, Partition *partition, Fields source, Fields target)
{
	List *values = merge->comparison->values;
	Bitmapset *places = NULL;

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
		places = bms_add_member(places, i);
	}
	return places;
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
	if (source == NULL && target == NULL)
		elog(ERROR, "a difference has no row");

	Partition *partition = list_nth(merge->partitions, (source ? source : target)->partition);
	Difference difference = {.comparison = merge->comparison,
							 .partition = partition,
							 .rows = {source, target},
							 .kept = {merge->fetch.kept[SOURCE], merge->fetch.kept[TARGET]}};

	if (source != NULL && target != NULL)
	{
		difference.changed = changed_columns(merge, partition, source->values, target->values);
		if (difference.changed == NULL)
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

	if (target == NULL)
		difference.namesakes = merge->namesakes++;
	if (merge->callback != NULL && !merge->callback(&difference, merge->argument))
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

/* What tells a row from others: its partition and key, or without a key all of it. */
static Fields
identity_of(const Merge *merge, const Record *record)
{
	return merge->comparison->keys != NIL ? record->group
										  : (Fields){record->group.at, record->values.end};
}

static void
merge_sides(Merge *merge, bool count_all)
{
	Cursor *cursors = merge->cursors;
	bool is_set = merge->comparison->mode == MODE_SET;
	bool has_unmatched = false;
	StringInfoData current; /* the identity of the rows at hand */

	initStringInfo(&current);
	while ((cursors[SOURCE].record != NULL || cursors[TARGET].record != NULL) &&
		   (count_all || merge->callback))
	{
		int order = compare_cursors(&cursors[SOURCE], &cursors[TARGET]);
		SideIndex first = order <= 0 ? SOURCE : TARGET;
		Fields identity = identity_of(merge, cursors[first].record);

		if (!fields_equal(identity, FIELDS(current.data, current.len)))
		{
			if (has_unmatched)
				pair_unmatched(merge);
			has_unmatched = false;
			merge->namesakes = 0;
			resetStringInfo(&current);
			appendBinaryStringInfo(&current, identity.at, fields_length(identity));
		}
		merge->namesakes += order >= 0;
		if (order == 0)
			advance(&cursors[TARGET], is_set);
		else
			set_aside(merge, first);
		has_unmatched |= order != 0;
		advance(&cursors[first], is_set && !(first == TARGET && merge->reports_copies));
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

static void
find(PairScan *scan, Merge merge, List *const carried[SIDES], bool count_all)
{
	ListCell *cell;

	merge.comparison = scan->comparison;
	merge.memory = CurrentMemoryContext;
	foreach(cell, scan->partitions)
	{
		Partition *partition = lfirst(cell);

		if (scan->fetches_all ||
			(!digests_equal(&partition->digests[SOURCE], &partition->digests[TARGET]) &&
			 (merge.callback != NULL || scan->comparison->mode == MODE_SET ||
			  !settle_one_sided(partition))))
			merge.partitions = lappend(merge.partitions, partition);
	}
	if (merge.partitions == NIL)
		return;

	Fetch fetch = merge.fetch =
		fetch_rows(scan, merge.partitions, merge.callback != NULL ? carried : NULL);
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
	}
	fetch_end(&fetch);
	MemoryContextDelete(merge.pair_memory);
}

void
differences_find(PairScan *scan, DifferenceCallback callback, void *argument, bool count_all)
{
	find(scan, (Merge){.callback = callback, .argument = argument}, (List *[]){NIL, NIL},
		 count_all);
}

void
differences_to_repair(PairScan *scan, List *const carried[SIDES], DifferenceCallback callback,
					  void *argument)
{
	find(scan, (Merge){.callback = callback, .argument = argument, .reports_copies = true}, carried,
		 false);
}
