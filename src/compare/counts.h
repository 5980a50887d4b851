/*
 * What violates each kind of constraint, as SQL.
 *
 * Each kind reads the subject as "t", with its scope in SCOPE_COLUMN, and yields rows that stand
 * for some number of the subject's rows, of which some number violate. Values are ordered as their
 * type and collation order them.
 */
#ifndef INCQL_COUNTS_H
#define INCQL_COUNTS_H

#include "compare/draft.h"

#define SCOPE_COLUMN "\"scope()\""

/* Expressions over a FROM clause. */
typedef struct Count
{
	const char *from;
	const char *rows;
	const char *violations;
	const char *witness; /* the values that violate */
	const char *holder;	 /* which row it is, where those are NULL and so all alike; or NULL */

	/* Where each row of "from" is one of the subject's: the condition on which it violates. */
	const char *condition;

	/* Where each is a group of them: what one of its rows has for the witness. */
	const char *member;

	/* Every violation is one NULL, so that the witness follows from their number. */
	bool is_of_one_null;
} Count;

extern Count count_for(Draft *draft, const Claim *claim);

/* The digest of the witnesses of so many violations, for a count that is_of_one_null. */
extern char *witness_of_nulls(const Subject *subject, const Claim *claim, int64 violations);

/* For a key whose columns are not the subject's own. */
extern Count count_repeats(Draft *draft, const Claim *claim, const List *columns);

#endif
