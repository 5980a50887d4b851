/*
 * The comparisons "latest" and "ordered" over ranked rows. deparse.c says the same in SQL.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/byte_sort.h"
#include "compare/deparse_remote.h"
#include "compare/ranked.h"

/* A record has the encoded key, the rank, the encoded values, the datums, and then this. */
typedef struct Trailer
{
	int32 rank_end;
	int32 key_end;
	int32 values_end;
	bool is_wanted;
} Trailer;

struct RankedRows
{
	const Comparison *comparison;
	Shape *shape;
	int width;
	int16 *lengths;
	bool *by_value;
	ByteSort *sort;
	StringInfoData record;
};

RankedRows *
ranked_begin(const Comparison *comparison, SideIndex side, Shape *shape)
{
	List *outputs = comparison_outputs(comparison);
	int width = list_length(outputs);
	RankedRows *ranked = palloc(sizeof(RankedRows));

	*ranked = (RankedRows){comparison,
						   shape,
						   width,
						   palloc(sizeof(int16) * width),
						   palloc(sizeof(bool) * width),
						   .sort = byte_sort_begin()};
	initStringInfo(&ranked->record);
	for (int i = 0; i < width; i++)
		get_typlenbyval(((Output *) list_nth(outputs, i))->types[side], &ranked->lengths[i],
						&ranked->by_value[i]);
	return ranked;
}

/* In an ordered comparison the key is the position, which is the same for all rows so far. */
void
ranked_add(const NullableDatum *row, void *argument)
{
	RankedRows *ranked = argument;
	Shape *shape = ranked->shape;
	StringInfo record = &ranked->record;
	uint64 rank = pg_hton64(DatumGetUInt64(row[ranked->width].value));
	const NullableDatum *wanted = &row[ranked->width + 1];
	Trailer trailer = {.is_wanted = !wanted->isnull && DatumGetBool(wanted->value)};

	(void) shape_read_identity(shape, row);
	shape_read_values(shape, row);
	record->len = VARHDRSZ;
	appendBinaryStringInfo(record, shape->key.data, shape->key.len);
	trailer.key_end = record->len;
	appendBinaryStringInfo(record, (char *) &rank, sizeof(rank));
	trailer.rank_end = record->len;
	appendBinaryStringInfo(record, shape->row.data, shape->row.len);
	trailer.values_end = record->len;
	for (int i = 0; i < ranked->width; i++)
	{
		int size = (int) datumEstimateSpace(row[i].value, row[i].isnull, ranked->by_value[i],
											ranked->lengths[i]);
		char *at = field_room(record, size);

		datumSerialize(row[i].value, row[i].isnull, ranked->by_value[i], ranked->lengths[i], &at);
		record->len += size;
	}
	appendBinaryStringInfo(record, (char *) &trailer, sizeof(trailer));
	SET_VARSIZE(record->data, record->len);
	byte_sort_put(ranked->sort, PointerGetDatum(record->data));
}

static bool
starts_alike(const StringInfoData *previous, const char *record, int end)
{
	return previous->len >= end &&
		   memcmp(previous->data + VARHDRSZ, record + VARHDRSZ, end - VARHDRSZ) == 0;
}

/* Rows that tie for latest all stay, but only one of those that are the same. */
static bool
is_latest(StringInfo previous, const char *record, Trailer trailer)
{
	if (starts_alike(previous, record, trailer.key_end) &&
		(!starts_alike(previous, record, trailer.rank_end) ||
		 starts_alike(previous, record, trailer.values_end)))
		return false;
	resetStringInfo(previous);
	appendBinaryStringInfo(previous, record, trailer.values_end);
	return true;
}

void
ranked_end(RankedRows *ranked, RowSink sink, void *argument)
{
	bool is_ordered = ranked->comparison->mode == MODE_ORDERED;
	NullableDatum *row = palloc(sizeof(NullableDatum) * ranked->width);
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql ranked row", ALLOCSET_DEFAULT_SIZES);
	int64 position = 0;
	char *record;

	byte_sort_perform(ranked->sort);
	resetStringInfo(&ranked->record);

	MemoryContext outer = MemoryContextSwitchTo(memory);

	for (; (record = (char *) byte_sort_next(ranked->sort)) != NULL; MemoryContextReset(memory))
	{
		Trailer trailer;

		CHECK_FOR_INTERRUPTS();
		memcpy(&trailer, record + VARSIZE(record) - sizeof(trailer), sizeof(trailer));
		if ((!is_ordered && !is_latest(&ranked->record, record, trailer)) || !trailer.is_wanted)
			continue;
		record += trailer.values_end;
		for (int i = 0; i < ranked->width; i++)
			row[i].value = datumRestore(&record, &row[i].isnull);
		if (is_ordered)
			row[list_length(ranked->comparison->partitions)].value = Int64GetDatum(++position);
		sink(row, argument);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
	byte_sort_end(ranked->sort);
}
