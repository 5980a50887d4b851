/*
 * Projection rule 1: from a tree of facts to the state of each scope. docs/projection.md gives
 * the rule in words. The reducer reads no table.
 */
#ifndef INCQL_REDUCER_H
#define INCQL_REDUCER_H

#include "reduce/population.h"
#include "reduce/standing.h"
#include "reduce/tally.h"

typedef struct ScopeState
{
	ScopeNode *node;
	bool is_leaf;
	Label lifecycle;
	Label outcome; /* LABEL_NONE for a leaf with no evidence */
	Label own_assurance;

	List *standing; /* the facts that a verdict here rests on, newest first */
	List *absent;	/* the checks that are lacking */
	const Fact *waiver;
	Population population;
	List *shown;	 /* every fact that the row draws on, by id */
	List *own_codes; /* what the rule itself has to say here */

	Tally tally;	   /* of all at and below this scope */
	List *codes_below; /* of CodeCount */
} ScopeState;

/*
 * Gets each scope that exists, after those below it. The state, and the memory context that is
 * current, last only for the call.
 */
typedef void (*ScopeVisitor)(const Evidence *evidence, const ScopeState *state, void *argument);

extern void reduce(const Evidence *evidence, ScopeVisitor visit, void *argument);

#endif
