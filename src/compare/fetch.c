/*
 * Fetching the rows that may differ.
 */
#include "postgres.h"

#include <openssl/sha.h>

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "common/json.h"
#include "common/subtransaction.h"
#include "digest/shape.h"
#include "common/relations.h"
#include "compare/fetch.h"

/* Short, so that the sort's abbreviated keys reach into the row's key. */
#define PARTITION_BYTES 3

/* A sort holds several copies of a record, so a field that is longer than this is hashed. */
#define LONGEST_FIELD 1024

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

/* What goes into the records. */
typedef struct Content
{
	bool digests_only;
	List *const *carried; /* as fetch_rows() takes it */
} Content;

typedef struct Fetcher
{
	Content content;
	SideIndex side;
	Shape *shape;
	NullableDatum *args;
	InternTable *by_scope;	   /* to Wanted */
	InternTable *by_partition; /* encoded values, to Wanted or to &unwanted */
	KeptValues *kept;		   /* or NULL */
	InternTable *locators;	   /* of the wanted rows, if the reader was not told them */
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

/* A tolerance needs the digits of a number, however many they are. */
static void
append_values(StringInfo record, Fields values)
{
	while (fields_length(values) > LONGEST_FIELD)
	{
		const char *start = values.at;
		Field field = field_next(&values);

		if (values.at - start <= LONGEST_FIELD || field.tag == TAG_DECIMAL)
			appendBinaryStringInfo(record, start, (int) (values.at - start));
		else
			(void) SHA256((const unsigned char *) start, values.at - start,
						  (unsigned char *) field_open(record, TAG_HASHED, SHA256_DIGEST_LENGTH));
	}
	appendBinaryStringInfo(record, values.at, fields_length(values));
}

/* Fields carry their lengths, so comparing whole records as bytes compares them in turn. */
static void
sort_row(Fetcher *fetcher, int place)
{
	const Shape *shape = fetcher->shape;
	Trailer trailer = {shape->hash, shape->key.len, 0};
	StringInfo record = &fetcher->record;

	record->len = VARHDRSZ;
	for (int i = PARTITION_BYTES - 1; i >= 0; i--)
		appendStringInfoChar(record, (char) (place >> 8 * i));
	appendBinaryStringInfo(record, shape->key.data, shape->key.len);
	if (fetcher->content.digests_only)
	{
		uint64 locator = shape_locator(shape, fetcher->args);

		appendBinaryStringInfo(record, (char *) &locator, sizeof(locator));
	}
	else
	{
		int start = record->len;

		append_values(record, (Fields){shape->row.data + shape->salt_length,
									   shape->row.data + shape->row.len});
		trailer.values_length = record->len - start;
	}
	if (fetcher->kept != NULL)
		kept_values_append(fetcher->kept, fetcher->args + shape->partitions.count, record);
	appendBinaryStringInfo(record, (char *) &trailer, sizeof(trailer));
	SET_VARSIZE(record->data, record->len);
	byte_sort_put(fetcher->sort, PointerGetDatum(record->data));
}

static bool
is_located(const Fetcher *fetcher)
{
	if (fetcher->locators == NULL)
		return true;

	uint64 locator = shape_locator(fetcher->shape, fetcher->args);

	return intern_find(fetcher->locators, &locator, sizeof(locator)) != NULL;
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
	if (shape_read_identity(shape, fetcher->args) && shape_is_sampled(shape) && is_located(fetcher))
	{
		Wanted *wanted = wanted_partition(fetcher);

		if (wanted != &unwanted)
		{
			shape_read_values(shape, fetcher->args);
			digest_add_row(&wanted->fetched[fetcher->side], shape->hash);

			/* Encoding has left a decompressed copy of each long value behind. */
			MemoryContextReset(fetcher->row_memory);
			sort_row(fetcher, wanted->place);
		}
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(fetcher->row_memory);
}

/* A comparison whose rows go on, after the compared values, with these columns of one side. */
static Comparison *
carrying(const Comparison *comparison, SideIndex side, const List *columns)
{
	Comparison *wider = palloc(sizeof(Comparison));
	Reader *reader = comparison->sides[side].reader;
	int first = list_length(comparison->partitions) + list_length(comparison->values);
	ListCell *cell;

	*wider = *comparison;
	wider->inputs = list_copy(comparison->inputs);
	wider->values = list_copy(comparison->values);
	foreach(cell, columns)
	{
		Input *input = palloc0(sizeof(Input));
		Output *output = palloc(sizeof(Output));

		input->name = psprintf("carried(%d)", foreach_current_index(cell));
		input->columns[side] = lfirst(cell);
		input->sql[side] = pstrdup(quote_column(lfirst(cell)));
		input->options = json_parse("{}");
		input->is_read = true;
		*output = (Output){.name = input->name,
						   .sql = pstrdup(quote_column(input->name)),
						   .alias = psprintf("c%d", first + foreach_current_index(cell) + 1),
						   .options = input->options};
		wider->inputs = lappend(wider->inputs, input);
		wider->values = lappend(wider->values, output);
	}

	Oid *types = reader->methods->describe(reader, &(RowSet){.comparison = wider, .side = side});

	for (int i = list_length(comparison->values); i < list_length(wider->values); i++)
		((Output *) list_nth(wider->values, i))->types[side] =
			types[list_length(comparison->partitions) + i];
	return wider;
}

typedef struct CarryTrial
{
	const Comparison *comparison;
	SideIndex side;
	char *column;
} CarryTrial;

static void
try_carrying(void *argument)
{
	const CarryTrial *trial = argument;

	(void) carrying(trial->comparison, trial->side, list_make1(trial->column));
}

bool
fetch_can_carry(const Comparison *comparison, SideIndex side, char *column)
{
	ErrorData *error = run_in_subtransaction(try_carrying, &(CarryTrial){comparison, side, column});

	if (error != NULL && error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE)
		ReThrowError(error);
	return error == NULL;
}

static Oid *
types_of(const Comparison *comparison, SideIndex side)
{
	List *outputs = list_concat_copy(comparison->partitions, comparison->values);
	Oid *types = palloc(sizeof(Oid) * list_length(outputs));

	for (int i = 0; i < list_length(outputs); i++)
		types[i] = ((Output *) list_nth(outputs, i))->types[side];
	return types;
}

static InternTable *
locator_set(const Selection *selection)
{
	InternTable *set = selection->locators != NULL ? intern_create() : NULL;

	for (int i = 0; set != NULL && i < selection->locator_count; i++)
		(void) intern_bytes(set, &selection->locators[i], sizeof(uint64));
	return set;
}

static void
fetch_side(PairScan *scan, SideIndex side, const Selection *selection, InternTable *by_scope,
		   Content content, Fetch *fetch)
{
	Comparison *comparison = scan->comparison;
	Reader *reader = comparison->sides[side].reader;
	int partitions = list_length(comparison->partitions);
	RowSet rows = {.comparison = comparison, .side = side, .selection = *selection};

	if (content.carried != NULL && content.carried[side] != NIL)
		rows.comparison = carrying(comparison, side, content.carried[side]);

	Oid *types = types_of(rows.comparison, side);
	int values = list_length(rows.comparison->values);

	fetch->sorts[side] = byte_sort_begin();
	fetch->kept[side] =
		content.carried != NULL ? kept_values_begin(values, types + partitions) : NULL;

	/* The shape's buffer grows to the longest row, and must be gone before the other side's does.
	 */
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql fetch", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	Fetcher fetcher = {.content = content,
					   .side = side,
					   .shape = shape_create(describe_rows(comparison, selection),
											 partitions + list_length(comparison->values), types),
					   .args = palloc(sizeof(NullableDatum) * (partitions + values)),
					   .by_scope = by_scope,
					   .by_partition = intern_create(),
					   .kept = fetch->kept[side],
					   .sort = fetch->sorts[side],
					   .row_memory =
						   AllocSetContextCreate(memory, "incql row", ALLOCSET_DEFAULT_SIZES)};

	/* A row with no key is known by all its values, and the reader would count the carried in. */
	if (rows.comparison != comparison && comparison->keys == NIL)
	{
		fetcher.locators = locator_set(selection);
		rows.selection = (Selection){0};
	}
	initStringInfo(&fetcher.record);
	MemoryContextSwitchTo(outer);
	reader->methods->fetch_rows(reader, &rows, take_row, &fetcher);
	MemoryContextDelete(memory);
}

void
fetch_end(Fetch *fetch)
{
	for_each_side(side)
	{
		byte_sort_end(fetch->sorts[side]);
		if (fetch->kept[side] != NULL)
			kept_values_end(fetch->kept[side]);
	}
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
		fetch_side(scan, side, selection, by_scope, content, &fetch);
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
	Fetch fetch = fetch_both(scan, scan->partitions, &scan->selection,
							 (Content){.digests_only = true}, &wanted);

	adopt_fetched(scan->partitions, wanted);
	return fetch;
}

Fetch
fetch_rows(PairScan *scan, List *partitions, List *const carried[SIDES])
{
	Content content = {.carried = carried};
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
		fetch_end(&fetch);
	}

	selection.locators = NULL;
	selection.only = NIL;
	foreach(cell, partitions)
		selection.only = lappend(selection.only, (void *) ((Partition *) lfirst(cell))->scope);
	fetch = fetch_both(scan, partitions, &selection, content, &wanted);
	adopt_fetched(partitions, wanted);
	return fetch;
}
