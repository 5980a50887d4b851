/*
 * Reading any table of records by id, under the active snapshot.
 */
#ifndef INCQL_RECORDS_H
#define INCQL_RECORDS_H

#include "access/genam.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "proof/leaf.h"

typedef struct RecordTable
{
	const char *name;
	Relation heap;
	Relation index;
	AttrNumber id;
	AttrNumber recorded_at;
	MemoryContext memory;
	List *formats; /* of LeafFormat *, by column count */
} RecordTable;

typedef struct RecordScan
{
	RecordTable *table;
	SysScanDesc scan;
	HeapTuple record;
	int64 id;
} RecordScan;

/* Every table of records that still has its primary key, as RecordTable *. */
extern List *record_tables_open(void);
extern void record_tables_close(List *tables);

/* NULL when absent. */
extern RecordTable *record_table_named(List *tables, const char *name);

extern LeafFormat *record_format(RecordTable *table, int column_count);

/* How many more rows the table has than its primary key leads to. */
extern int64 record_count_unindexed(RecordTable *table);

/* The records whose ids are from first to last, in order. */
extern RecordScan record_scan_begin(RecordTable *table, int64 first, int64 last);
extern bool record_scan_next(RecordScan *scan);
extern void record_scan_end(RecordScan *scan);

/* The current record's recorded_at; minus infinity if it has none. */
extern TimestampTz record_time(const RecordScan *scan);

#endif
