/*
 * Sorting bytea values within work_mem.
 */
#ifndef INCQL_BYTE_SORT_H
#define INCQL_BYTE_SORT_H

typedef struct ByteSort ByteSort;

/* It lives in the memory context that is current here. */
extern ByteSort *byte_sort_begin(void);
extern void byte_sort_put(ByteSort *sort, Datum bytes);

/* Ends the input. */
extern void byte_sort_perform(ByteSort *sort);

/* A copy in the current memory context, with a four-byte header; NULL at the end. */
extern bytea *byte_sort_next(ByteSort *sort);
extern void byte_sort_end(ByteSort *sort);

#endif
