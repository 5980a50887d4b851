/*
 * Merging the row digests of both sides by key.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compare/fetch.h"
#include "compare/keyed.h"

/* With more keys that differ, their partitions are fetched whole. */
#define MOST_LOCATORS 100000

typedef struct KeyCursor
{
	ByteSort *sort;
	Record record; /* its bytes are 0 at the end */
	bool met_repeat;
} KeyCursor;

static void
advance(KeyCursor *cursor)
{
	Record previous = cursor->record;
	bytea *bytes = byte_sort_next(cursor->sort);

	CHECK_FOR_INTERRUPTS();
	cursor->record = bytes != NULL ? record_read(PointerGetDatum(bytes)) : (Record){0};
	if (previous.bytes == 0)
		return;
	cursor->met_repeat |=
		cursor->record.bytes != 0 && fields_equal(previous.group, cursor->record.group);
	pfree(DatumGetPointer(previous.bytes));
}

static void
note_difference(PairScan *scan, const Record *record)
{
	if (scan->locator_count == MOST_LOCATORS)
		scan->locators = NULL;
	else
		memcpy(&scan->locators[scan->locator_count++], record->display.at, sizeof(uint64));
}

List *
keyed_compare(PairScan *scan)
{
	if (scan->partitions == NIL)
		return NIL;

	Fetch fetch = fetch_key_digests(scan);
	KeyCursor cursors[SIDES] = {{.sort = fetch.sorts[SOURCE]}, {.sort = fetch.sorts[TARGET]}};
	const Record *source = &cursors[SOURCE].record;
	const Record *target = &cursors[TARGET].record;
	List *repeating = NIL;

	scan->locators = palloc(sizeof(uint64) * MOST_LOCATORS);
	for_each_side(side)
	{
		byte_sort_perform(cursors[side].sort);
		advance(&cursors[side]);
	}
	while (source->bytes != 0 || target->bytes != 0)
	{
		int order = source->bytes == 0	 ? 1
					: target->bytes == 0 ? -1
										 : compare_fields(source->group, target->group);

		if (order != 0 || memcmp(&source->hash, &target->hash, sizeof(RowHash)) != 0)
			note_difference(scan, order <= 0 ? source : target);
		if (order <= 0)
			advance(&cursors[SOURCE]);
		if (order >= 0)
			advance(&cursors[TARGET]);
	}
	for_each_side(side)
	{
		byte_sort_end(cursors[side].sort);
		if (cursors[side].met_repeat)
			repeating = lappend(repeating, (void *) side_names[side]);
	}
	return repeating;
}
