/*
 * The second pass: which rows differ, in the partitions whose digests do.
 */
#ifndef INCQL_DIFFERENCES_H
#define INCQL_DIFFERENCES_H

#include "nodes/bitmapset.h"

#include "compare/fetch.h"

/* shown.h turns one into JSON. */
typedef struct Difference
{
	const Comparison *comparison;
	Partition *partition;
	const char *kind;		   /* missing, extra or changed */
	Bitmapset *changed;		   /* places in comparison->values; NULL unless the row is changed */
	const Record *rows[SIDES]; /* NULL for the side that lacks it */
	KeptValues *kept[SIDES];

	/*
	 * For a missing row: how many with its key, or without a key how many just like it, the target
	 * has once the missing rows before this one are added.
	 */
	int64 namesakes;
} Difference;

/* A value of one side's row, by its place among the compared and then the carried. */
static inline Value
difference_value(const Difference *difference, SideIndex side, int place)
{
	return kept_value(difference->kept[side], difference->rows[side]->display, place);
}

/* Returns whether it wants more. The difference lasts only for the call. */
typedef bool (*DifferenceCallback)(const Difference *difference, void *argument);

/*
 * Counts the differences into the scan's partitions. With a callback it also shows them, by
 * partition and key; when that has had enough, the counting goes on only if count_all.
 */
extern void differences_find(PairScan *scan, DifferenceCallback callback, void *argument,
							 bool count_all);

/*
 * The same, with each side's values of some further columns. Where the comparison takes rows as a
 * set, it still shows each copy of a row that the target should not have.
 */
extern void differences_to_repair(PairScan *scan, List *const carried[SIDES],
								  DifferenceCallback callback, void *argument);

#endif
