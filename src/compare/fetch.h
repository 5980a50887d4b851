/*
 * Fetching the rows that may differ, each side into a sort that spills under work_mem.
 */
#ifndef INCQL_FETCH_H
#define INCQL_FETCH_H

#include "common/byte_sort.h"
#include "digest/field.h"
#include "compare/kept_values.h"
#include "compare/scan.h"

/* In a record, a long field's place is taken by one with this tag, which holds its SHA-256. */
#define TAG_HASHED '#'

/* A fetched row. The sorts order them by partition, key and values. */
typedef struct Record
{
	Datum bytes; /* a bytea, which the rest points into */
	int partition;
	Fields group; /* partition and key */
	Fields key;
	Fields values;
	RowHash hash;
	Fields display; /* for kept_value(); empty unless asked for */
} Record;

typedef struct Fetch
{
	ByteSort *sorts[SIDES];
	KeptValues *kept[SIDES]; /* NULL unless asked for */
} Fetch;

/*
 * Fetches at least the differing rows of these partitions: those that the sketch names if the
 * digests confirm that they are all, and otherwise every row. Record.partition is a place in the
 * list.
 *
 * With "carried", the rows' values are kept as well: those that are compared, and then those of
 * the columns that it names for each side.
 */
extern Fetch fetch_rows(PairScan *scan, List *partitions, List *const carried[SIDES]);

extern void fetch_end(Fetch *fetch);

/* Whether the caller may read this column of one side. */
extern bool fetch_can_carry(const Comparison *comparison, SideIndex side, char *column);

/*
 * Fetches every row of the scan, and sets its partitions' digests. The records have no values, and
 * have the row's locator for display.
 */
extern Fetch fetch_key_digests(PairScan *scan);

extern Record record_read(Datum bytes);

/* As the sorts order them. */
static inline int
compare_fields(Fields a, Fields b)
{
	int order = memcmp(a.at, b.at, Min(fields_length(a), fields_length(b)));

	return order != 0 ? order : fields_length(a) - fields_length(b);
}

#endif
