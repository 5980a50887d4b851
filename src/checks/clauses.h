/*
 * Checking the clauses of a contract that are about one relation. Call these in the sandbox.
 */
#ifndef INCQL_CLAUSE_CHECKS_H
#define INCQL_CLAUSE_CHECKS_H

#include "checks/constraint.h"
#include "compare/draft.h"

typedef struct BoundClause
{
	const char *scope; /* below the root */
	const char *kind;
	List *columns;
	const Jsonb *params;
	const char *severity;
	char *relation;		/* qualified and quoted; NULL if its dataset is not bound */
	char *referenced;	/* the same, for the dataset that it refers to */
	const Jsonb *claim; /* the params of the constraint that it looks like, if any */
	const char *query;	/* NULL unless it may run */
	TimestampTz now;	/* from which the age of rows is measured */

	/* One of these tells how it went. */
	ConstraintCheck *check;
	ErrorData *error;
	Observation verdict;

	const char *old_fingerprint; /* see findings_keep_old_waiver() */
	const Jsonb *restricted;	 /* what only auditors may see of the verdict, or NULL */
} BoundClause;

/* Those that have a verdict already are left as they are. */
extern void clauses_check(const List *clauses);

extern JsonbValue *clause_param(const BoundClause *clause, const char *name);
extern char *clause_text(const BoundClause *clause, const char *name);

/* Each sets the verdict's outcome. A hint may be NULL. */
extern void clause_pass(BoundClause *clause);
extern void clause_fail(BoundClause *clause, const char *code, const char *message,
						const char *hint);
extern void clause_leave_unchecked(BoundClause *clause, const char *code, const char *message,
								   const char *hint);

#define WAIVE_IT "Check it elsewhere, and waive it."

#endif
