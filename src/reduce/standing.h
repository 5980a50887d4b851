/*
 * Which of a scope's facts stand (rule 3).
 */
#ifndef INCQL_STANDING_H
#define INCQL_STANDING_H

#include "reduce/history.h"

typedef struct Standing
{
	List *facts;	  /* newest first */
	List *unsettled;  /* checks whose failure was displaced only by what has since been revoked */
	List *failures;	  /* that have yet to be lifted: those that stand, and those behind unsettled */
	int64 latest_run; /* of any report since the covering run began, or 0 */
	bool has_fresh_result; /* one of those is a result, not a declaration */
	bool shrank;		   /* the covering run has shown a failed scope to be gone */

	/* The only ways in which a scope depends on others that are not above or below it. */
	bool awaits_release; /* a failure from before the covering run still stands */
	int64 released_by;	 /* the latest run that has done away with one, or 0 */
} Standing;

/* cover is the latest run that declared this scope or one above it. */
extern Standing standing_facts(const Evidence *evidence, ScopeNode *node, const History *history,
							   int64 cover);

/* The earliest run before that one with a lasting failure here that no verdict lifts, or 0. */
extern int64 standing_first_unlifted(const Evidence *evidence, const History *history,
									 int64 before);

/* Whether the fact gives an outcome and a label, among those that stand. */
extern bool standing_gives_verdict(const List *standing, const Fact *fact);

#endif
