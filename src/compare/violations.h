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

struct Draft;

/* One more aggregate for a scan to work out on its way. */
typedef struct Rider
{
	char *(*write)(struct Draft *draft, void *argument); /* its SQL, over "t" and the joins */
	void *argument;
	char *result; /* as text, or NULL */
	int64 rows;	  /* that the scan read */
} Rider;

/*
 * As violations_count() for a whole subject, and fills the riders in. With joins, which follow
 * "FROM t", there are no claims.
 */
extern List *violations_count_along(const Subject *subject, const List *claims, const char *joins,
									const List *riders);

/* A query that reads the subject as "t". Call it last, when all the columns to read are known. */
extern char *subject_query(struct Draft *draft, const char *query);

/* The repeats of a comparison's key on one side, under the comparison's own equality. */
extern ViolationTally *violations_of_key(const Comparison *comparison, SideIndex side);

#endif
