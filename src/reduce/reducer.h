/*
 * The projection rule: from a tree of facts to the state of each scope. docs/projection.md gives
 * the rule in words.
 */
#ifndef INCQL_REDUCER_H
#define INCQL_REDUCER_H

#include "reduce/memo.h"
#include "reduce/population.h"
#include "reduce/standing.h"

typedef struct ScopeState
{
	ScopeNode *node;
	bool exists; /* if not, only node, tally and what follows it are set */
	bool is_leaf;
	Label lifecycle;
	Label outcome; /* LABEL_NONE for a leaf with no evidence */
	Label own_assurance;

	List *standing; /* the facts that a verdict here rests on, newest first */
	List *absent;	/* the checks that are lacking */
	List *failures; /* as in Standing */
	const Fact *waiver;
	Population population;
	List *shown;	 /* every fact that the row draws on, by id */
	List *own_codes; /* what the rule itself has to say here */

	Tally tally; /* of all at and below this scope */
	const Subtotal *children;
	bool is_fresh;
	bool awaits_release; /* these two are as in Standing */
	int64 released_by;
} ScopeState;

/*
 * Gets each scope that exists, after those below it. The state, and the memory context that is
 * current, last only for the call.
 */
typedef void (*ScopeVisitor)(const Evidence *evidence, const ScopeState *state, void *argument);

/* Whether a diagnostic of one of the shown facts is of verdicts that have all been replaced. */
extern bool diagnostic_is_outdated(const Evidence *evidence, const ScopeState *state,
								   const Fact *fact, const char *code);

extern void reduce(const Evidence *evidence, ScopeVisitor visit, void *argument);

/* The same for one scope, those below it and those above it. The latter lack their other children.
 */
extern void reduce_branch(const Evidence *evidence, const char *scope, ScopeVisitor visit,
						  void *argument);

/* Some scopes of an assertion that has been reduced before, with each scope above them. */
typedef struct Part
{
	List *ranges; /* of ScopeRange */

	/*
	 * The scope's memo, or NULL if it has none or if all below its parent is in the part. When all
	 * below the scope is in the part, the memo has no children.
	 */
	Memo *(*recall)(const ScopeNode *node, void *argument);
	void *argument;
} Part;

/* Visits each scope of the part, also those that no longer exist. */
extern void reduce_part(const Evidence *evidence, const Part *part, ScopeVisitor visit,
						void *argument);

/* What the scope adds to its parent's sum. It shares the state's memory. */
extern Subtotal state_share(const ScopeState *state);

#endif
