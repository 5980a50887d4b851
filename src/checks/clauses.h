/*
 * Checking those clauses of a contract that are not constraints. Call this in the sandbox.
 */
#ifndef INCQL_CLAUSE_CHECKS_H
#define INCQL_CLAUSE_CHECKS_H

#include "checks/constraint.h"

typedef struct BoundClause
{
	const char *scope; /* below the root */
	const char *kind;
	List *columns;
	const Jsonb *params;
	char *relation;		/* qualified and quoted; NULL if its dataset is not bound */
	const Jsonb *claim; /* the params of its constraint, if it is one */
	const char *query;	/* NULL unless it may run */

	/* One of these tells how it went. */
	ConstraintCheck *check;
	ErrorData *error;
	Observation verdict;
	const char *old_fingerprint; /* see findings_keep_old_waiver() */
} BoundClause;

/* Sets the verdict's outcome, and what goes with it. */
extern void clause_check(BoundClause *clause);
extern void clause_leave_unchecked(BoundClause *clause, const char *code, const char *message,
								   const char *hint);

#endif
