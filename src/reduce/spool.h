/*
 * Putting projection rows in the order of their scopes, within work_mem.
 */
#ifndef INCQL_SPOOL_H
#define INCQL_SPOOL_H

#include "access/htup.h"
#include "utils/tuplestore.h"

typedef struct Spool Spool;

/* It lives in the current memory context. */
extern Spool *spool_begin(TupleDesc descriptor);

/* Rows that are not late must come in order. */
extern void spool_put(Spool *spool, HeapTuple row, bool is_late);

extern void spool_end(Spool *spool, Tuplestorestate *result);

extern int compare_row_scopes(HeapTuple a, HeapTuple b, TupleDesc descriptor);

#endif
