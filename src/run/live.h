/*
 * Choosing how a live check reads a target that is following its source, and preparing for it.
 */
#ifndef INCQL_RUN_LIVE_H
#define INCQL_RUN_LIVE_H

#include "live/align.h"
#include "run/job.h"

/* What the parts of one run share. It lasts for the call that runs them. */
typedef struct LiveRun
{
	int64 run;
	MemoryContext memory;
	List *links; /* live.c's: what has been settled for each pair of databases */
} LiveRun;

typedef struct LiveRead
{
	bool is_postgresql; /* both sides; if not, the link and the tables mean nothing */
	Link link;
	const char *tables[SIDES]; /* as their own servers name them */
	List *subscriptions;	   /* that carry this table's rows */
	Alignment alignment;	   /* with an obstacle, the suspects are to be rechecked */
} LiveRead;

/* Where the two readers' rows are. It asks no server. */
extern LiveRead live_locate(const List *readers);

/*
 * Before the job's read, and holding none of its locks. It gives the other servers' connections the
 * snapshots to read under, and may have the sandbox hold one. It gives NULL if a relation does not
 * exist. It raises if replication is in a state that allows no verdict.
 */
extern LiveRead *live_prepare(LiveRun *run, const Job *job);

/* Whether any part of the run has the option. */
extern bool run_is_live(int64 run);

/*
 * For reading a live run's comparison again, outside any run: aligns the snapshots if it can, or
 * says in a warning that it cannot. Returns false if one of these relations does not exist.
 */
extern bool live_align_again(int64 run, const List *relations, bool *is_aligned);

#endif
