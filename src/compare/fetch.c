/*
 * Fetching the rows that may differ.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "digest/shape.h"
#include "compare/fetch.h"

/* Short, so that the sort's abbreviated keys reach into the row's key. */
#define PARTITION_BYTES 3

/* A record ends with this. */
typedef struct Trailer
{
	RowHash hash;
	int32 key_length;
	int32 values_length;
} Trailer;

typedef struct Wanted
{
	int place;
	Digest fetched[SIDES];
} Wanted;

typedef enum Content
{
	WITH_VALUES,
	WITH_DISPLAY,
	DIGESTS_ONLY,
} Content;

typedef struct Fetcher
{
	Content content;
	SideIndex side;
	Shape *shape;
	NullableDatum *args;
	InternTable *by_scope;	   /* to Wanted */
	InternTable *by_partition; /* encoded values, to Wanted or to &unwanted */
	TupleDesc display;		   /* or NULL */
	ByteSort *sort;
	StringInfoData record;
	MemoryContext row_memory;
} Fetcher;

static Wanted unwanted;

Record
record_read(Datum bytes)
{
	const char *start = VARDATA_ANY(DatumGetPointer(bytes));
	const char *end = start + VARSIZE_ANY_EXHDR(DatumGetPointer(bytes)) - sizeof(Trailer);
	Record record = {.bytes = bytes};
	Trailer trailer;

	memcpy(&trailer, end, sizeof(trailer));
	for (int i = 0; i < PARTITION_BYTES; i++)
		record.partition = record.partition << 8 | (unsigned char) start[i];
	record.group = FIELDS(start, PARTITION_BYTES + trailer.key_length);
	record.key = FIELDS(start + PARTITION_BYTES, trailer.key_length);
	record.values = FIELDS(record.group.end, trailer.values_length);
	record.display = (Fields){record.values.end, end};
	record.hash = trailer.hash;
	return record;
}

/* Fields carry their lengths, so comparing whole records as bytes compares them in turn. */
static void
sort_row(Fetcher *fetcher, TupleTableSlot *row, int place)
{
	const Shape *shape = fetcher->shape;
	Trailer trailer = {shape->hash, shape->key.len,
					   fetcher->content == DIGESTS_ONLY ? 0 : shape->row.len - shape->salt_length};
	StringInfo record = &fetcher->record;
	int first_value = shape->partitions.count;

	record->len = VARHDRSZ;
	for (int i = PARTITION_BYTES - 1; i >= 0; i--)
		appendStringInfoChar(record, (char) (place >> 8 * i));
	appendBinaryStringInfo(record, shape->key.data, shape->key.len);
	appendBinaryStringInfo(record, shape->row.data + shape->salt_length, trailer.values_length);
	if (fetcher->content == DIGESTS_ONLY)
	{
		uint64 locator = shape_locator(shape, fetcher->args);

		appendBinaryStringInfo(record, (char *) &locator, sizeof(locator));
	}
	if (fetcher->display != NULL)
	{
		HeapTupleHeader tuple = DatumGetHeapTupleHeader(HeapTupleGetDatum(heap_form_tuple(
			fetcher->display, row->tts_values + first_value, row->tts_isnull + first_value)));

		appendBinaryStringInfo(record, (char *) tuple, (int) HeapTupleHeaderGetDatumLength(tuple));
	}
	appendBinaryStringInfo(record, (char *) &trailer, sizeof(trailer));
	SET_VARSIZE(record->data, record->len);
	byte_sort_put(fetcher->sort, PointerGetDatum(record->data));
}

static Wanted *
wanted_partition(Fetcher *fetcher)
{
	const StringInfoData *encoded = &fetcher->shape->partition;
	Interned *entry = intern_bytes(fetcher->by_partition, encoded->data, encoded->len);

	if (entry->payload == NULL)
	{
		const char *scope = shape_scope(fetcher->shape);
		Interned *found = intern_find(fetcher->by_scope, scope, (int) strlen(scope));

		entry->payload = found != NULL ? found->payload : &unwanted;
	}
	return entry->payload;
}

static void
take_row(TupleTableSlot *row, void *argument)
{
	Fetcher *fetcher = argument;
	Shape *shape = fetcher->shape;
	MemoryContext outer = MemoryContextSwitchTo(fetcher->row_memory);

	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
		fetcher->args[i] = (NullableDatum){row->tts_values[i], row->tts_isnull[i]};
	if (shape_read_identity(shape, fetcher->args) && shape_is_sampled(shape))
	{
		Wanted *wanted = wanted_partition(fetcher);

		if (wanted != &unwanted)
		{
			shape_read_values(shape, fetcher->args);
			digest_add_row(&wanted->fetched[fetcher->side], shape->hash);
			sort_row(fetcher, row, wanted->place);
		}
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(fetcher->row_memory);
}

static TupleDesc
display_descriptor(const Comparison *comparison, SideIndex side)
{
	TupleDesc descriptor = CreateTemplateTupleDesc(list_length(comparison->values));
	ListCell *cell;

	foreach(cell, comparison->values)
		TupleDescInitEntry(descriptor, (AttrNumber) (foreach_current_index(cell) + 1),
						   ((Output *) lfirst(cell))->name, ((Output *) lfirst(cell))->types[side],
						   -1, 0);
	return BlessTupleDesc(descriptor);
}

static ByteSort *
fetch_side(PairScan *scan, SideIndex side, const Selection *selection, InternTable *by_scope,
		   Content content)
{
	Comparison *comparison = scan->comparison;
	List *outputs = list_concat_copy(comparison->partitions, comparison->values);
	Oid *types = palloc(sizeof(Oid) * list_length(outputs));

	for (int i = 0; i < list_length(outputs); i++)
		types[i] = ((Output *) list_nth(outputs, i))->types[side];

	Fetcher fetcher = {
		.content = content,
		.side = side,
		.shape = shape_create(describe_rows(comparison, selection), list_length(outputs), types),
		.args = palloc(sizeof(NullableDatum) * list_length(outputs)),
		.by_scope = by_scope,
		.by_partition = intern_create(),
		.display = content == WITH_DISPLAY ? display_descriptor(comparison, side) : NULL,
		.sort = byte_sort_begin(),
		.row_memory =
			AllocSetContextCreate(CurrentMemoryContext, "incql row", ALLOCSET_DEFAULT_SIZES)};
	Reader *reader = comparison->sides[side].reader;

	initStringInfo(&fetcher.record);
	reader->methods->fetch_rows(reader, &(RowSet){comparison, side, *selection}, take_row,
								&fetcher);
	MemoryContextDelete(fetcher.row_memory);
	return fetcher.sort;
}

/* Also returns, for each partition, the digests of what was fetched. */
static Fetch
fetch_both(PairScan *scan, List *partitions, const Selection *selection, Content content,
		   Wanted **wanted)
{
	InternTable *by_scope = intern_create();
	Fetch fetch;

	*wanted = palloc0(sizeof(Wanted) * list_length(partitions));
	for (int place = 0; place < list_length(partitions); place++)
	{
		const char *scope = ((Partition *) list_nth(partitions, place))->scope;

		(*wanted)[place].place = place;
		intern_bytes(by_scope, scope, (int) strlen(scope))->payload = &(*wanted)[place];
	}
	for_each_side(side)
		fetch.sorts[side] = fetch_side(scan, side, selection, by_scope, content);
	return fetch;
}

/* Whether the rows that were not fetched have equal digests. */
static bool
rest_is_equal(List *partitions, const Wanted *wanted)
{
	for (int place = 0; place < list_length(partitions); place++)
	{
		Digest rest[SIDES];

		for_each_side(side)
		{
			rest[side] = ((Partition *) list_nth(partitions, place))->digests[side];
			digest_subtract(&rest[side], &wanted[place].fetched[side]);
		}
		if (!digests_equal(&rest[SOURCE], &rest[TARGET]))
			return false;
	}
	return true;
}

/*
 * Another server may have hashed its own types rather than those declared here, so the rows that
 * came have the last word. But they must be as many as the first pass saw.
 */
static void
adopt_fetched(List *partitions, const Wanted *wanted)
{
	for (int place = 0; place < list_length(partitions); place++)
	{
		Partition *partition = list_nth(partitions, place);

		for_each_side(side)
		{
			if (partition->digests[side].rows != wanted[place].fetched[side].rows)
				ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("the %s gave other rows when it was read again", side_names[side]),
						errdetail(
							"It keeps no snapshot, uses a volatile function, or is a foreign table "
							"whose key or partition column has another type there."),
						errhint("Run the check again, or on a copy that holds still."));
			partition->digests[side] = wanted[place].fetched[side];
		}
	}
}

Fetch
fetch_key_digests(PairScan *scan)
{
	Wanted *wanted;
	Fetch fetch = fetch_both(scan, scan->partitions, &scan->selection, DIGESTS_ONLY, &wanted);

	adopt_fetched(scan->partitions, wanted);
	return fetch;
}

Fetch
fetch_rows(PairScan *scan, List *partitions, bool for_display)
{
	Content content = for_display ? WITH_DISPLAY : WITH_VALUES;
	Selection selection = scan->selection;
	Wanted *wanted;
	Fetch fetch;
	ListCell *cell;

	selection.locators = scan->locators;
	selection.locator_count = scan->locator_count;
	if (scan->sketch != NULL)
		selection.locators = sketch_locators(scan->sketch, &selection.locator_count);
	if (selection.locators != NULL && selection.locator_count > 0)
	{
		fetch = fetch_both(scan, partitions, &selection, content, &wanted);
		if (rest_is_equal(partitions, wanted))
			return fetch;
		for_each_side(side)
			byte_sort_end(fetch.sorts[side]);
	}

	selection.locators = NULL;
	selection.only = NIL;
	foreach(cell, partitions)
		selection.only = lappend(selection.only, (void *) ((Partition *) lfirst(cell))->scope);
	fetch = fetch_both(scan, partitions, &selection, content, &wanted);
	adopt_fetched(partitions, wanted);
	return fetch;
}
