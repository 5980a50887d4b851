/*
 * Recording the checks of constraints.
 */
#ifndef INCQL_CONSTRAINTS_H
#define INCQL_CONSTRAINTS_H

#include "verify/violations.h"

typedef struct ConstraintCheck
{
	const Claim *claim;
	const Subject *subject;
	const char *profile;
	const char *snapshot;
	List *tallies;
	int shared_by;	/* how many constraints its scan served */
	List *evidence; /* of char * */

	/* Set by constraint_record(). */
	int64 constraint_id;
	int64 run_id;
	int64 observation_id; /* the last verdict's */
} ConstraintCheck;

/* Declares the constraint, and records the tallies in a run of their own. */
extern void constraint_record(ConstraintCheck *check);

#endif
