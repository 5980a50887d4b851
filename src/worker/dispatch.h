/*
 * Starting a process for each submitted run that has none, as far as the limit allows.
 */
#ifndef INCQL_DISPATCH_H
#define INCQL_DISPATCH_H

/* incql.max_concurrent_runs. */
extern int max_concurrent_runs;

/* What a runner is told, in bgw_extra. */
typedef struct RunnerOrder
{
	int64 run;
	Oid database;
	Oid login; /* InvalidOid if the submitter can no longer connect */
} RunnerOrder;

/* Returns false if no slot is free. The process that has this PID, if not 0, hears of its end. */
extern bool runner_start(const RunnerOrder *order, int notified);

/*
 * Reads under the active snapshot and writes nothing, so anyone may call it at any time: a runner
 * that is one too many leaves by itself. Returns whether any submitted run has yet to end,
 * other than those that wait for an approver.
 */
extern bool dispatch_runs(void);

/* Sees to it that the run is dispatched when this transaction commits. */
extern void dispatch_at_commit(int64 run, Oid login);

#endif
