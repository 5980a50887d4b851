/*
 * The engine's runs. verify() opens one and runs it at once; a worker runs it in steps.
 *
 * All that a run needs is stored with it, so each call takes only its id and may be made in a
 * transaction of its own. The current user must be the run's owner, and tables are read with
 * their rights.
 */
#ifndef INCQL_ENGINE_H
#define INCQL_ENGINE_H

#include "fmgr.h"
#include "nodes/pg_list.h"

/*
 * From the arguments of verify(), or of verify_schema(). These raise an error for a wrong
 * argument, and read no rows. The run then has its plan, and is pending if it will cover
 * everything, or blocked if the plan needs approval.
 */
extern int64 engine_open(FunctionCallInfo fcinfo);
extern int64 engine_open_schema(FunctionCallInfo fcinfo);

/* The ids of the runs that do the work and have not ended: a set's members, or the run itself. */
extern List *engine_open_parts(int64 run); /* of int64 * */

/* Does all of a run or a set's run, and ends it. An execution error becomes evidence. */
extern void engine_run(int64 run);

/* The steps, for a run that is not a set's. They raise execution errors: see engine_fail(). */

typedef struct ScopeWork
{
	char *scope;
	int64 rows; /* when it was listed; 0 if unknown */
} ScopeWork;

/*
 * The scopes that are still to be checked. The first call counts the rows, and records each scope
 * as pending; later ones read that list. If the run cannot be split, it is the root alone. While it
 * is blocked there are none.
 */
extern List *engine_list_scopes(int64 run);

/* Checks some of those under one new snapshot, in one pass, and records the results. */
extern void engine_check_scopes(int64 run, List *scopes);

/*
 * Ends any run, unless a part that was blocked has yet to be checked. A set's ends as errored if
 * one of its members' did.
 */
extern void engine_finish(int64 run);

/*
 * Records the error at every scope that is still open, and ends the run, or each part of a set's.
 * It is "cancelled" for ERRCODE_QUERY_CANCELED, and "errored" otherwise. Any user may call
 * it, and the error needs only sqlerrcode and message.
 */
extern void engine_fail(int64 run, const ErrorData *error);

#endif
