/*
 * Carrying a plan's strategy out over the rows, in the sandbox.
 */
#ifndef INCQL_STRATEGIES_H
#define INCQL_STRATEGIES_H

#include "compare/differences.h"
#include "compare/violations.h"

typedef struct StrategyRun
{
	Strategy strategy;
	bool checks_key; /* before a keyed digest relies on it */
	Comparison *comparison;
	Selection selection;
	bool keeps_buckets;			 /* even if they are automatic, and the table is small */
	DifferenceCallback callback; /* or NULL */
	void *argument;

	PairScan *first_pass;			/* if strategies_begin_together() has made it */
	ViolationTally *repeats[SIDES]; /* what verify_unique found, if it ran */
} StrategyRun;

/* What the strategy compares: the definition, or that by aggregates. */
extern const Definition *strategy_definition(Strategy strategy, const Definition *definition);

/* The hash buckets that it reports by, before a small table's are folded; or 0. */
extern int64 strategy_buckets(Strategy strategy, const Definition *definition);

/* Only counts the rows of each scope. */
extern PairScan *strategy_list(const StrategyRun *execution);

/* Makes the first pass of several StrategyRuns in one query, where they allow it. */
extern void strategies_begin_together(const List *executions);

/* The scan names the strategy that ran, which is the fallback if a precondition failed. */
extern PairScan *strategy_execute(StrategyRun *execution);

#endif
