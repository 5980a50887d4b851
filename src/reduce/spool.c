/*
 * Putting projection rows in the order of their scopes.
 *
 * Most are reduced in that order. The rest, which are mainly parents, are sorted and merged in.
 * Meanwhile the former wait, each as the words in which it differs from the one before: neighbours
 * are nearly alike, and writing them out whole would be a fifth of a projection's time.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/tuplesort.h"
#include "utils/varlena.h"

#include "common/compat.h"
#include "reduce/row.h"
#include "reduce/spool.h"

typedef struct ChangedWord
{
	uint32 place;
	uint32 value;
} ChangedWord;

/* A varlena. */
typedef struct Difference
{
	int32 header;
	uint32 row_bytes;
	ChangedWord words[FLEXIBLE_ARRAY_MEMBER];
} Difference;

struct Spool
{
	TupleDesc descriptor;
	Tuplesortstate *late;
	TupleTableSlot *late_slot;
	TupleDesc difference_descriptor;
	Tuplestorestate *differences;
	uint32 *latest; /* the last row that was put, or read back */
	size_t latest_words;
};

int
compare_row_scopes(HeapTuple a, HeapTuple b, TupleDesc descriptor)
{
	bool isnull;
	text *x = DatumGetTextPP(heap_getattr(a, PROJECTION_SCOPE_COLUMN, descriptor, &isnull));
	text *y = DatumGetTextPP(heap_getattr(b, PROJECTION_SCOPE_COLUMN, descriptor, &isnull));

	return varstr_cmp(VARDATA_ANY(x), (int) VARSIZE_ANY_EXHDR(x), VARDATA_ANY(y),
					  (int) VARSIZE_ANY_EXHDR(y), C_COLLATION_OID);
}

Spool *
spool_begin(TupleDesc descriptor)
{
	Spool *spool = palloc(sizeof(Spool));

	*spool =
		(Spool){.descriptor = descriptor,
				.late = tuplesort_begin_heap(descriptor, 1, &(AttrNumber){PROJECTION_SCOPE_COLUMN},
											 &(Oid){TextLessOperator}, &(Oid){C_COLLATION_OID},
											 &(bool){false}, work_mem, NULL, TUPLESORT_NONE),
				.late_slot = MakeSingleTupleTableSlot(descriptor, &TTSOpsMinimalTuple),
				.difference_descriptor = CreateTemplateTupleDesc(1),
				.differences = tuplestore_begin_heap(false, false, work_mem),
				.latest = palloc(0)};
	TupleDescInitBuiltinEntry(spool->difference_descriptor, 1, "difference", TEXTOID, -1, 0);
	return spool;
}

static void
put_difference(Spool *spool, HeapTuple row)
{
	size_t words = (row->t_len + sizeof(uint32) - 1) / sizeof(uint32);
	uint32 *padded = memcpy(palloc0(words * sizeof(uint32)), row->t_data, row->t_len);
	Difference *difference = palloc(sizeof(Difference) + words * sizeof(ChangedWord));
	int count = 0;

	if (words > spool->latest_words)
	{
		spool->latest = repalloc(spool->latest, words * sizeof(uint32));
		memset(spool->latest + spool->latest_words, 0,
			   (words - spool->latest_words) * sizeof(uint32));
		spool->latest_words = words;
	}
	for (uint32 place = 0; place < words; place++)
		if (padded[place] != spool->latest[place])
			difference->words[count++] = (ChangedWord){place, spool->latest[place] = padded[place]};
	difference->row_bytes = row->t_len;
	SET_VARSIZE(difference, sizeof(Difference) + count * sizeof(ChangedWord));
	tuplestore_putvalues(spool->differences, spool->difference_descriptor,
						 &(Datum){PointerGetDatum(difference)}, &(bool){false});
}

void
spool_put(Spool *spool, HeapTuple row, bool is_late)
{
	if (!is_late)
	{
		put_difference(spool, row);
		return;
	}
	ExecForceStoreHeapTuple(row, spool->late_slot, false);
	tuplesort_puttupleslot(spool->late, spool->late_slot);
	ExecClearTuple(spool->late_slot);
}

/* The row lasts until the next call. */
static bool
next_in_order(Spool *spool, TupleTableSlot *slot, HeapTuple row)
{
	bool isnull;

	if (!tuplestore_gettupleslot(spool->differences, true, false, slot))
		return false;

	Datum stored = slot_getattr(slot, 1, &isnull);
	Difference *difference = (Difference *) PG_DETOAST_DATUM(stored);
	size_t count = (VARSIZE(difference) - sizeof(Difference)) / sizeof(ChangedWord);

	for (size_t i = 0; i < count; i++)
		spool->latest[difference->words[i].place] = difference->words[i].value;
	*row =
		(HeapTupleData){.t_len = difference->row_bytes, .t_data = (HeapTupleHeader) spool->latest};
	if (PointerGetDatum(difference) != stored)
		pfree(difference);
	return true;
}

static HeapTuple
next_late(Spool *spool)
{
	return tuplesort_gettupleslot(spool->late, true, false, spool->late_slot, NULL)
			   ? ExecCopySlotHeapTuple(spool->late_slot)
			   : NULL;
}

void
spool_end(Spool *spool, Tuplestorestate *result)
{
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(spool->difference_descriptor, &TTSOpsMinimalTuple);
	HeapTupleData next;

	tuplesort_performsort(spool->late);
	memset(spool->latest, 0, spool->latest_words * sizeof(uint32));

	HeapTuple late = next_late(spool);
	bool has_next = next_in_order(spool, slot, &next);

	while (late != NULL || has_next)
	{
		CHECK_FOR_INTERRUPTS();
		if (late != NULL && (!has_next || compare_row_scopes(late, &next, spool->descriptor) < 0))
		{
			tuplestore_puttuple(result, late);
			heap_freetuple(late);
			late = next_late(spool);
		}
		else
		{
			tuplestore_puttuple(result, &next);
			has_next = next_in_order(spool, slot, &next);
		}
	}
	ExecDropSingleTupleTableSlot(slot);
	ExecDropSingleTupleTableSlot(spool->late_slot);
	tuplesort_end(spool->late);
	tuplestore_end(spool->differences);
}
