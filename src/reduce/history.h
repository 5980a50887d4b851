/*
 * One scope's facts, with corrections applied (rule 1), sorted from newest to oldest.
 */
#ifndef INCQL_HISTORY_H
#define INCQL_HISTORY_H

#include "reduce/facts.h"

/* The lists hold Fact pointers. */
typedef struct History
{
	List *reports;				/* declarations and results, those that are out too */
	List *waivers;				/* live ones */
	int64 covering_run;			/* the latest to declare this scope, or 0 */
	int64 latest_outside_run;	/* of facts outside the view, or 0 */
	int64 covering_outside_run; /* of declarations outside the view, or 0 */
} History;

/* Allocates in the current memory context. */
extern History *history_read(const ScopeNode *node);

/* Whether a would be newer than b if finality played no part. */
extern bool newer_without_finality(const Fact *a, const Fact *b);

extern int compare_fact_ids(const ListCell *a, const ListCell *b);

#endif
