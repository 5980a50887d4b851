/*
 * Reading both sides of a comparison, in the sandbox. The first pass gives each partition's
 * digests; differences.h has the second.
 */
#ifndef INCQL_SCAN_H
#define INCQL_SCAN_H

#include "digest/survey.h"
#include "plan/situation.h"
#include "compare/deparse.h"

/* With more differing rows than this, a partition does not say which keys they have. */
#define MOST_KEY_MARKS 256

typedef struct Partition
{
	const char *scope; /* below the root */
	int64 rows[SIDES]; /* those outside a sample too */
	Digest digests[SIDES];
	bool is_only_counted; /* and so has no digests */

	/* From the second pass. */
	int64 missing;
	int64 extra;
	int64 changed;
	int64 tolerated;
	int64 unsettled; /* of a live comparison: rows that were neither cleared nor confirmed */
	int64 *changed_by_column; /* by the place in comparison->values; NULL if none changed */
	Digest discrepancy;		  /* of the rows that differ: the source's less the target's */
	List *differing_keys;	  /* under a watermark, the key_mark() of the first few */
	List *examples;			  /* of Jsonb */
} Partition;

typedef struct PairScan
{
	Comparison *comparison;
	Selection selection;
	List *partitions; /* sorted by scope */
	Sketch *sketch;	  /* the source's less the target's */
	int64 left_out[SIDES];
	bool lacks_digests; /* their sums leave out rows that both sides have */

	/* Without a sketch, these say which rows the second pass fetches. */
	bool fetches_all;
	uint64 *locators; /* NULL for all those of the partitions that differ */
	int locator_count;

	/* For its verdicts. */
	Strategy strategy; /* NO_STRATEGY if it only lists the scopes */
	List *notes;	   /* diagnostics */
} PairScan;

/* Scopes that selection.only names, and that have no rows, are among the partitions too. */
extern PairScan *scan_survey(Comparison *comparison, Selection selection);

/* The same in two steps, so that one query can make several. Both readers of each must be local. */
extern PairScan *scan_begin(Comparison *comparison, Selection selection);
extern void scan_survey_together(const List *scans);

/* Adds a partition's rows and findings to another's. */
extern void partition_add(Partition *sum, const Partition *part, int columns);

static inline bool
partition_differs(const Partition *partition)
{
	return partition->missing > 0 || partition->extra > 0 || partition->changed > 0;
}

/* Refuses a watermark or a sample that left out every row, which would pass anything. */
extern void scan_require_rows(const PairScan *scan);

#endif
