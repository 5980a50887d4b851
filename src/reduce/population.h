/*
 * What a run declares about a scope's children, and what follows from it (rule 2).
 */
#ifndef INCQL_POPULATION_H
#define INCQL_POPULATION_H

#include "reduce/history.h"

typedef struct Population
{
	const Fact *progress; /* the run's newest declaration, or NULL */
	const Fact *count;	  /* its newest with expected_children, or NULL */
} Population;

extern Population population_declared(const History *history, int64 run);

typedef enum Release
{
	NOT_RELEASED,
	RELEASED_BY_SHRINKING, /* the scope is no longer there */
	RELEASED_BY_CHILDREN,  /* it has been split, and the check was run on every part */
} Release;

/* Whether a later complete run has done away with a failure; and which run. */
extern Release population_releases(const Evidence *evidence, ScopeNode *node, const Fact *failure,
								   int64 *by_run);

#endif
