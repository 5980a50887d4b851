/*
 * The life of every engine run. verify() opens one and runs it at once; a runner takes it through
 * the same steps, each in a transaction of its own.
 *
 * All that a run needs is stored with it, so each step takes only its id. The current user must be
 * the run's owner, and tables are read with their rights.
 */
#ifndef INCQL_DRIVER_H
#define INCQL_DRIVER_H

#include "fmgr.h"

#include "run/findings.h"

/* A run that is about to be opened. The kind has checked the request, and declared the assertion.
 */
typedef struct RunDraft
{
	const char *assertion;
	int64 assertion_id;
	const char *profile; /* name, or name@version */
	RunOptions options;
	List *relations;	  /* as the job will have them; needed only if the options ask for a part */
	const Jsonb *binding; /* the kind's own members, or NULL */
	const char *commitment; /* that the source is, or NULL */

	/* A comparison's. */
	const Jsonb *plan;
	int64 required_constraints[2];
	const char *blocked_strategy; /* NULL unless the plan needs approval */

	bool is_set;
	List *members;			/* of RunDraft */
	const ErrorData *error; /* that kept the members from being listed, and is the result of each */
} RunDraft;

/* Every SQL function that opens a run does its work through this. */
extern Datum driver_call(PGFunction work, FunctionCallInfo fcinfo);

/* It reads no rows. The run is then pending if it covers everything, or blocked until approved. */
extern int64 driver_open(const RunDraft *draft);

/* Stores the draft's plan, for a run or, with 0, for none. Returns the plan's id. */
extern int64 driver_store_plan(const RunDraft *draft, int64 run);

/*
 * Does all of a run, or of a set's, and ends it. An error while reading becomes evidence. The
 * snapshots of a live run cannot be taken again, so it must go this way, within driver_call().
 */
extern void driver_run(int64 run);

/*
 * Opens runs of one kind, checks them under one snapshot, and ends them. An error is raised, and so
 * nothing is stored. Returns their jobs.
 */
extern List *driver_run_at_once(const List *drafts);

/*
 * For what a check learns about another assertion in passing, from these of its own readers. It
 * opens a run of that assertion, has report() say what was found, and ends the run.
 */
extern void driver_record_aside(const Findings *of_check, const RunDraft *draft, List *readers,
								void (*report)(Findings *findings, void *argument), void *argument);

/* The ids of the runs that do the work and have not ended: a set's members, or the run itself. */
extern List *driver_open_parts(int64 run); /* of int64 * */

/* The steps, for a run that is not a set's. They raise execution errors: see driver_fail(). */

/*
 * The scopes that are still to be checked, as ScopeWork. The first call counts the rows, and
 * records each scope as pending; later ones read that list. If the run cannot be split, it is the
 * root alone. While it is blocked there are none.
 */
extern List *driver_list_scopes(int64 run);

/*
 * Checks some of those under one new snapshot, and records the results. Returns true if it had to
 * check all of them instead.
 */
extern bool driver_check_scopes(int64 run, const List *scopes);

/*
 * Checks several of a set's parts under one snapshot, from this place in the list on, if they are
 * small. Returns how many it took, which is at least one. Unless *is_done, nothing was recorded and
 * each must go through the steps by itself. It does not end them, and raises no error of theirs.
 */
extern int driver_check_together(const List *parts, int first, bool *is_done);

/*
 * Ends any run, unless a part that was blocked has yet to be checked. A set's ends as errored if
 * one of its members' did.
 */
extern void driver_finish(int64 run);

/*
 * Records the error at every scope that is still open, and ends the run, or each part of a set's.
 * It is "cancelled" for ERRCODE_QUERY_CANCELED, and "errored" otherwise. Any user may call it, and
 * the error needs only sqlerrcode and message.
 */
extern void driver_fail(int64 run, const ErrorData *error);

#endif
