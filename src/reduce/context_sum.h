/*
 * A bag of contexts that can be added to and taken from in constant space, and that tells exactly
 * whether they are all the same, and if so which.
 */
#ifndef INCQL_CONTEXT_SUM_H
#define INCQL_CONTEXT_SUM_H

#include "reduce/facts.h"

/*
 * Each context is spelled as a string of bytes, and those are summed as vectors. Vectors are all
 * equal just when their variance is zero, and then each is their mean. Starts zeroed.
 */
typedef struct ContextSum
{
	int64 count;
	int64 squares; /* of every byte */
	int length;
	int64 *bytes;
} ContextSum;

/* These allocate in the current memory context. The sign is 1 or -1. */
extern void context_sum_add_one(ContextSum *sum, const Context *context);
extern void context_sum_add(ContextSum *sum, const ContextSum *part, int sign);

/* NULL when there is none, or more than one. */
extern Context *context_sum_single(const ContextSum *sum);

#endif
