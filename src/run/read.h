/*
 * One look at the rows, under one snapshot, for one job or for several of a kind.
 */
#ifndef INCQL_READ_H
#define INCQL_READ_H

#include "utils/resowner.h"
#include "utils/snapshot.h"

#include "run/live.h"
#include "run/prior.h"

typedef struct Read
{
	List *jobs;
	bool is_listing;
	bool never_waits; /* for a relation's lock. It raises an error instead */

	/* The scopes to check, below the root; NIL for all that the extent has. */
	List *batch;

	/*
	 * Set if a relation was rewritten after the run had listed its scopes. What it has read so far
	 * then counts for nothing, and this read is of all rows. It must report on each of these too.
	 */
	List *listed; /* of ScopeWork */

	LiveRun *live_run; /* NULL unless the job is live */

	/* Set as it goes. */
	const LiveRead *live;
	List *readers;		 /* of all its jobs */
	List *other_readers; /* of the tables that a subquery or a function has read */
	Origin here;
	bool is_examining;
	Listing listing;
	Snapshot snapshot;
	ResourceOwner owner;
	const char *local_snapshot; /* the name of this database's, once it is recorded */
} Read;

/* Locks, confirms each job's extent, and has the kind list or examine. It then holds no lock. */
extern void read_rows(Read *read);

/* Lets go of the snapshot, once the findings are recorded. */
extern void read_end(Read *read);

/* The extent that a run of these options would have now. */
extern ExtentKind read_choose_extent(RunIdentity identity, const RunOptions *options,
									 const List *relations);

/* The earliest moment that any of the job's rows can be of. */
extern TimestampTz read_moment(const Read *read, const Job *job);

#endif
