/*
 * The second pass: which rows differ, in the partitions whose digests do.
 */
#ifndef INCQL_DIFFERENCES_H
#define INCQL_DIFFERENCES_H

#include "compare/scan.h"

typedef struct Difference
{
	Partition *partition;
	const char *kind; /* missing, extra or changed */
	Jsonb *key;		  /* NULL without a key */
	List *columns;	  /* the names of those that changed */
	Jsonb *rows[SIDES];
} Difference;

/* Returns whether it wants more. The difference lasts only for the call. */
typedef bool (*DifferenceCallback)(const Difference *difference, void *argument);

/*
 * Counts the differences into the scan's partitions. With a callback it also shows them, by
 * partition and key; when that has had enough, the counting goes on only if count_all.
 */
extern void differences_find(PairScan *scan, DifferenceCallback callback, void *argument,
							 bool count_all);

#endif
