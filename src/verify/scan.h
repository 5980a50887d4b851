/*
 * Reading both sides of a comparison, in the sandbox. The first pass gives each partition's
 * digests; differences.h has the second.
 */
#ifndef INCQL_SCAN_H
#define INCQL_SCAN_H

#include "digest/survey.h"
#include "plan/situation.h"
#include "verify/deparse.h"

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
	int64 *changed_by_column; /* by the place in comparison->values; NULL if none changed */
	Digest discrepancy;		  /* of the rows that differ: the source's less the target's */
	List *examples;			  /* of Jsonb */
} Partition;

/* How one side was read. */
typedef struct Capture
{
	List *origins;	   /* of Origin *: the other servers that hashed their own rows */
	bool read_here;	   /* some rows lie in this database */
	bool rows_fetched; /* some came from another server, to be hashed here */
} Capture;

typedef struct PairScan
{
	Comparison *comparison;
	Selection selection;
	List *partitions; /* sorted by scope */
	Sketch *sketch;	  /* the source's less the target's */
	int64 left_out[SIDES];
	Capture captures[SIDES];

	/* Without a sketch, these say which rows the second pass fetches. */
	bool fetches_all;
	uint64 *locators; /* NULL for all those of the partitions that differ */
	int locator_count;

	/* For its verdicts. */
	Strategy strategy; /* NO_STRATEGY if it only lists the scopes */
	List *notes;	   /* diagnostics */
	List *evidence;	   /* of char * */
} PairScan;

/* Scopes that selection.only names, and that have no rows, are among the partitions too. */
extern PairScan *scan_survey(Comparison *comparison, Selection selection);

/* The encoded keys, in hexadecimal, of the rows on either side that are past the watermark. */
extern List *scan_late_keys(Comparison *comparison, Arg watermark, const char *time_zone);

/* Adds a partition's rows and findings to another's. */
extern void partition_add(Partition *sum, const Partition *part, int columns);

static inline bool
partition_differs(const Partition *partition)
{
	return partition->missing > 0 || partition->extra > 0 || partition->changed > 0;
}

/* Whether selection.skip_keys leaves out a row of the selected scopes. */
extern bool scan_skips_rows(Comparison *comparison, Selection selection);

/* Refuses a watermark or a sample that left out every row, which would pass anything. */
extern void scan_require_rows(const PairScan *scan);

#endif
