/*
 * A walk over an assertion's scopes, under the active snapshot.
 *
 * Observations are read in the order of their scopes, so only the scopes on the way to the current
 * one are in memory. Each is visited after all below it, and the root is always visited.
 */
#ifndef INCQL_WALK_H
#define INCQL_WALK_H

#include "reduce/recent.h"

/* incql.max_scope_memory, in kilobytes. */
extern int max_scope_memory;

/* The scopes from low up to, but not including, high. */
typedef struct ScopeRange
{
	const char *low;
	const char *high;
} ScopeRange;

extern ScopeRange *range_of_scope(const char *scope);
extern ScopeRange *range_below_scope(const char *scope);

/* The node and its memory, which is current, last until the call returns. Its parent lives on. */
typedef void (*NodeVisitor)(ScopeNode *node, void *argument);

/* Visits what lies in the ranges, which may overlap. They must include each scope above one. */
extern void walk_ranges(const Evidence *evidence, List *ranges, NodeVisitor visit, void *argument);

/* Visits the scopes that have any of these facts, or lie above one that has. */
extern void walk_recent(const Evidence *evidence, const Recent *recent, NodeVisitor visit,
						void *argument);

/* While a node is visited: gives it, and those above it, every fact of this run and later ones. */
extern void walk_back_to(const Evidence *evidence, ScopeNode *node, int64 run);

/* Visits a scope and those below it, with the facts of one run and their corrections. */
extern void walk_run(const Evidence *evidence, const char *scope, int64 run, NodeVisitor visit,
					 void *argument);

#endif
