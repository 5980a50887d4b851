/*
 * Counting the violations of constraints. Call these in the sandbox.
 */
#ifndef INCQL_VIOLATIONS_H
#define INCQL_VIOLATIONS_H

#include "plan/kinds.h"
#include "compare/deparse.h"

/* Claims that may share a scan. They take three columns each of a query, which may have 1,664. */
#define MOST_PER_SCAN 500

/* The rows that constraints are held against. */
typedef struct Subject
{
	char *name;				  /* qualified and quoted */
	const Jsonb *equality;	  /* the profile's options, of which those for values apply */
	const char *partition_by; /* a column, or NULL */
	List *only;				  /* scopes below the root; NIL for all */
	double sample;			  /* a fraction; 1 for all */
} Subject;

typedef struct ViolationTally
{
	char *scope; /* below the root */
	int64 rows;	 /* that were looked at */
	int64 total;
	int64 violations;
	char *witness; /* a digest of the values that violate */
	char *holders; /* and of the rows that violate by a NULL; NULL if there are none */
} ViolationTally;

/*
 * For each claim, a list of tallies: one per partition, or one for the root. There is one claim, or
 * all of them share a scan.
 */
extern List *violations_count(const Subject *subject, const List *claims);

/* The repeats of a comparison's key on one side, under the comparison's own equality. */
extern ViolationTally *violations_of_key(const Comparison *comparison, SideIndex side);

#endif
