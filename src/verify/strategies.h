/*
 * Carrying a plan's strategy out over the rows, in the sandbox.
 */
#ifndef INCQL_STRATEGIES_H
#define INCQL_STRATEGIES_H

#include "verify/differences.h"
#include "verify/job.h"
#include "verify/violations.h"

typedef struct Execution
{
	const Job *job;
	Comparison *comparison;
	Selection selection;
	DifferenceCallback callback; /* or NULL */
	void *argument;

	ViolationTally *repeats[SIDES]; /* what verify_unique found, if it ran */
} Execution;

/* What the strategy compares: the job's definition, or that by aggregates. */
extern const Definition *strategy_definition(const Job *job);

/* The hash buckets that the run reports by, before a small table's are folded; or 0. */
extern int64 strategy_buckets(const Job *job);

/* Whether some of its scopes can be checked under one snapshot, and others under another. */
extern bool strategy_can_split(const Job *job);

/* Only counts the rows of each scope. */
extern PairScan *strategy_list(const Execution *execution);

/* The scan names the strategy that ran, which is the fallback if a precondition failed. */
extern PairScan *strategy_execute(Execution *execution);

/* Outside the sandbox: records what verify_unique found, and links the scan's verdicts to it. */
extern void strategy_record_preconditions(const Execution *execution, PairScan *scan,
										  const char *snapshots[SIDES]);

/* Outside the sandbox: checks the plan's proof, and records the result at the root. */
extern void strategy_check_proof(const Job *job);

#endif
