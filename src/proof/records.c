/*
 * Reading any table of records by id.
 *
 * This goes to the primary key directly. A ledger has up to one range of ids per record, and
 * starting a query for each would cost far more than hashing it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/query.h"
#include "proof/records.h"

static const char *const select_tables =
	"SELECT name, records::bigint, primary_key::bigint FROM incql_internal.record_tables"
	" WHERE primary_key IS NOT NULL ORDER BY name";

List *
record_tables_open(void)
{
	Rows *rows = query_read(select_tables, NO_ARGS);
	List *tables = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		RecordTable *table = palloc0(sizeof(RecordTable));
		Oid relation = (Oid) rows_int8(rows, i, 1);

		table->name = rows_text(rows, i, 0);
		table->heap = table_open(relation, AccessShareLock);
		table->index = index_open((Oid) rows_int8(rows, i, 2), AccessShareLock);
		table->id = get_attnum(relation, "id");
		table->recorded_at = get_attnum(relation, "recorded_at");
		table->memory = CurrentMemoryContext;
		tables = lappend(tables, table);
	}
	return tables;
}

void
record_tables_close(List *tables)
{
	for (int i = 0; i < list_length(tables); i++)
	{
		RecordTable *table = list_nth(tables, i);

		index_close(table->index, NoLock);
		table_close(table->heap, NoLock);
	}
}

RecordTable *
record_table_named(List *tables, const char *name)
{
	for (int i = 0; i < list_length(tables); i++)
		if (strcmp(((RecordTable *) list_nth(tables, i))->name, name) == 0)
			return list_nth(tables, i);
	return NULL;
}

LeafFormat *
record_format(RecordTable *table, int column_count)
{
	MemoryContext outer = MemoryContextSwitchTo(table->memory);
	int count = Max(0, Min(column_count, RelationGetDescr(table->heap)->natts));

	while (list_length(table->formats) <= count)
		table->formats = lappend(table->formats, NULL);

	ListCell *format = list_nth_cell(table->formats, count);

	if (lfirst(format) == NULL)
		lfirst(format) = leaf_format(table->heap, table->name, count);
	MemoryContextSwitchTo(outer);
	return lfirst(format);
}

RecordScan
record_scan_begin(RecordTable *table, int64 first, int64 last)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], table->id, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(first));
	ScanKeyInit(&keys[1], table->id, BTLessEqualStrategyNumber, F_INT8LE, Int64GetDatum(last));
	return (RecordScan){.table = table,
						.scan = systable_beginscan_ordered(table->heap, table->index,
														   GetActiveSnapshot(), 2, keys)};
}

bool
record_scan_next(RecordScan *scan)
{
	bool isnull;

	CHECK_FOR_INTERRUPTS();
	scan->record = systable_getnext_ordered(scan->scan, ForwardScanDirection);
	if (scan->record == NULL)
		return false;
	scan->id = DatumGetInt64(
		heap_getattr(scan->record, scan->table->id, RelationGetDescr(scan->table->heap), &isnull));
	return true;
}

void
record_scan_end(RecordScan *scan)
{
	systable_endscan_ordered(scan->scan);
}

static int64
count_rows(SysScanDesc scan)
{
	int64 count = 0;

	for (; systable_getnext(scan) != NULL; count++)
		CHECK_FOR_INTERRUPTS();
	systable_endscan(scan);
	return count;
}

int64
record_count_unindexed(RecordTable *table)
{
	int64 count = count_rows(
		systable_beginscan(table->heap, InvalidOid, false, GetActiveSnapshot(), 0, NULL));
	RecordScan scan = record_scan_begin(table, PG_INT64_MIN, PG_INT64_MAX);

	while (record_scan_next(&scan))
		count--;
	record_scan_end(&scan);
	return count;
}

TimestampTz
record_time(const RecordScan *scan)
{
	bool isnull;
	Datum time = heap_getattr(scan->record, scan->table->recorded_at,
							  RelationGetDescr(scan->table->heap), &isnull);

	return isnull ? DT_NOBEGIN : DatumGetTimestampTz(time);
}
