/*
 * A heap's rows in the order of an index, fetched a page at a time.
 *
 * An index scan pins and locks a page for each row. Where neighbours in the index take turns among
 * a few pages, it is far cheaper to copy a batch page by page, and then hand it out in order.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "common/ordered_scan.h"

#define ROWS_AT_ONCE 1024
#define ROW_BLOCK_BYTES (512 * 1024)
#define NO_ROW (-1)

typedef struct Batch
{
	int count;
	ItemPointerData places[ROWS_AT_ONCE];
	int16 next_on_page[ROWS_AT_ONCE];
	HeapTupleHeader rows[ROWS_AT_ONCE];	   /* NULL where the snapshot sees none */
	int16 first_on_page[2 * ROWS_AT_ONCE]; /* a hash table, by block number */
} Batch;

static inline BlockNumber
block_of(const Batch *batch, int row)
{
	return ItemPointerGetBlockNumber(&batch->places[row]);
}

/* Returns how many buckets it used. */
static uint32
group_by_page(Batch *batch)
{
	uint32 buckets = pg_nextpower2_32(2 * Max(batch->count, 1));

	memset(batch->first_on_page, NO_ROW, buckets * sizeof(int16));
	for (int row = batch->count - 1; row >= 0; row--)
	{
		BlockNumber block = block_of(batch, row);
		uint32 bucket = murmurhash32(block) & (buckets - 1);

		while (batch->first_on_page[bucket] != NO_ROW &&
			   block_of(batch, batch->first_on_page[bucket]) != block)
			bucket = (bucket + 1) & (buckets - 1);
		batch->next_on_page[row] = batch->first_on_page[bucket];
		batch->first_on_page[bucket] = (int16) row;
	}
	return buckets;
}

static void
copy_from_page(Relation table, Snapshot snapshot, Batch *batch, int first)
{
	Buffer buffer = ReadBuffer(table, block_of(batch, first));
	HeapTupleData found;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (int row = first; row != NO_ROW; row = batch->next_on_page[row])
	{
		ItemPointerData place = batch->places[row];

		batch->rows[row] = NULL;
		if (heap_hot_search_buffer(&place, table, buffer, snapshot, &found, NULL, true))
			batch->rows[row] = memcpy(palloc(found.t_len), found.t_data, found.t_len);
	}
	UnlockReleaseBuffer(buffer);
}

static void
fill_batch(IndexScanDesc scan, Batch *batch)
{
	ItemPointer place;

	batch->count = 0;
	while (batch->count < ROWS_AT_ONCE &&
		   (place = index_getnext_tid(scan, ForwardScanDirection)) != NULL)
		batch->places[batch->count++] = *place;
}

void
require_heap(Relation table)
{
	if (table->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" does not use the access method \"heap\"",
					   RelationGetRelationName(table)),
				errhint("Change it back with ALTER TABLE ... SET ACCESS METHOD."));
}

void
scan_in_order(Relation table, Relation index, ScanKey keys, int key_count, TupleCallback callback,
			  void *argument)
{
	require_heap(table);

	Snapshot snapshot = GetActiveSnapshot();
	IndexScanDesc scan = begin_index_scan(table, index, snapshot, key_count);
	Batch *batch = palloc(sizeof(Batch));
	MemoryContext row_memory = GenerationContextCreate(CurrentMemoryContext, "incql rows", 0,
													   ROW_BLOCK_BYTES, ROW_BLOCK_BYTES);

	index_rescan(scan, keys, key_count, NULL, 0);
	do
	{
		CHECK_FOR_INTERRUPTS();
		fill_batch(scan, batch);

		MemoryContext outer = MemoryContextSwitchTo(row_memory);
		uint32 buckets = group_by_page(batch);

		for (uint32 bucket = 0; bucket < buckets; bucket++)
			if (batch->first_on_page[bucket] != NO_ROW)
				copy_from_page(table, snapshot, batch, batch->first_on_page[bucket]);
		for (int row = 0; row < batch->count; row++)
			if (batch->rows[row] != NULL)
			{
				pgstat_count_heap_fetch(index);
				callback(batch->rows[row], argument);
			}
		MemoryContextSwitchTo(outer);
		MemoryContextReset(row_memory);
	} while (batch->count == ROWS_AT_ONCE);
	MemoryContextDelete(row_memory);
	pfree(batch);
	index_endscan(scan);
}
