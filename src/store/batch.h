/*
 * Claims that have passed their checks, on their way into incql.observations together.
 */
#ifndef INCQL_BATCH_H
#define INCQL_BATCH_H

#include "store/observation.h"

typedef struct Batch
{
	TupleDesc descriptor;
	List *rows;
	Size bytes;
	bool has_keys;
} Batch;

extern Batch batch_start(void);

/* Allocates in the current memory context. The observation has its defaults filled in. */
extern void batch_add(Batch *batch, const Run *run, const Observation *observation);

/*
 * Stores the rows, except those that repeat a stored claim under its idempotency key, and empties
 * the batch. Of a batch of one it returns the id.
 */
extern int64 batch_store(Batch *batch);

/* The id of the stored claim that a batch of one repeats, or 0. */
extern int64 batch_find_retried(const Batch *batch);

#endif
