/*
 * A heap's rows in the order of an index, fetched a page at a time.
 */
#ifndef INCQL_ORDERED_SCAN_H
#define INCQL_ORDERED_SCAN_H

#include "access/htup.h"
#include "access/skey.h"
#include "utils/relcache.h"

/* The row, and whatever the call allocates in the current context, last only for the call. */
typedef void (*TupleCallback)(HeapTupleHeader row, void *argument);

/* Reads under the active snapshot. The keys name columns of the index. */
extern void scan_in_order(Relation table, Relation index, ScanKey keys, int key_count,
						  TupleCallback callback, void *argument);

/* Raises an error for a table of any other access method. */
extern void require_heap(Relation table);

#endif
