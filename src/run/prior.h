/*
 * What earlier evidence means for a run: what it may add to, and the failures that it may lift.
 * These read under the active snapshot.
 */
#ifndef INCQL_PRIOR_H
#define INCQL_PRIOR_H

#include "run/job.h"

/* A failure that nothing has lifted, waived or not. */
typedef struct OpenFailure
{
	int64 id;
	const char *scope; /* below the root */
	const char *check;
	const char *fingerprint;
	bool is_checked;
	bool is_waived;
	bool has_extent; /* false if a job or 0.1.0 recorded it */

	const PriorRun *finder; /* NULL for a job's */
	bool keeps_its_scope;	/* the engine found it, in relations that are defined as they are now */
	const char *key_marks;	/* of all its differing keys, or NULL if they are not known */

	/* The kind's examine() settles IN_REACH_UNLESS_LATE. If it does not, that is out of reach. */
	Reach reach;
} OpenFailure;

/* The revision, and the profile as "name@version", that a run is of. */
typedef struct RunIdentity
{
	const char *assertion;
	int64 assertion_id;
	const char *profile;
	int64 run; /* 0 for one that is about to be opened */
} RunIdentity;

extern RunIdentity job_identity(const Job *job);

extern PriorRuns prior_runs_load(RunIdentity run, const RunOptions *options, const List *readers);

/* Sets job->failures, in the order of their ids. The rows are read as of that moment. */
extern void failures_load(Job *job, TimestampTz moment);

/*
 * How the readers' relations differ from when a run last read them. Returns false if it has not
 * read them.
 */
extern bool layout_change_since(int64 run, const List *readers, LayoutChange *change);

#endif
