/*
 * Sorting bytea values within work_mem.
 *
 * Each goes into a row of its own. In PostgreSQL 17 and 18 a sort of bare datums does not count
 * their bytes, so wide ones would take any amount of memory.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"

#include "common/byte_sort.h"

struct ByteSort
{
	Tuplesortstate *rows;
	TupleTableSlot *in;
	TupleTableSlot *out;
};

ByteSort *
byte_sort_begin(void)
{
	ByteSort *sort = palloc(sizeof(ByteSort));
	TupleDesc descriptor = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(descriptor, 1, "bytes", BYTEAOID, -1, 0);
	sort->rows =
		tuplesort_begin_heap(descriptor, 1, &(AttrNumber){1}, &(Oid){ByteaLessOperator},
							 &(Oid){InvalidOid}, &(bool){false}, work_mem, NULL, TUPLESORT_NONE);
	sort->in = MakeSingleTupleTableSlot(descriptor, &TTSOpsVirtual);
	sort->out = MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple);
	return sort;
}

void
byte_sort_put(ByteSort *sort, Datum bytes)
{
	ExecClearTuple(sort->in);
	sort->in->tts_values[0] = bytes;
	sort->in->tts_isnull[0] = false;
	tuplesort_puttupleslot(sort->rows, ExecStoreVirtualTuple(sort->in));
}

void
byte_sort_perform(ByteSort *sort)
{
	tuplesort_performsort(sort->rows);
}

bytea *
byte_sort_next(ByteSort *sort)
{
	bool isnull;

	if (!tuplesort_gettupleslot(sort->rows, true, false, sort->out, NULL))
		return NULL;
	return DatumGetByteaPCopy(slot_getattr(sort->out, 1, &isnull));
}

void
byte_sort_end(ByteSort *sort)
{
	ExecDropSingleTupleTableSlot(sort->in);
	ExecDropSingleTupleTableSlot(sort->out);
	tuplesort_end(sort->rows);
}
