/*
 * Reading the rows of a recorded comparison again, or those of a set's members, outside any run.
 */
#ifndef INCQL_RECORDED_H
#define INCQL_RECORDED_H

#include "compare/differences.h"

typedef struct Recorded
{
	char *assertion;
	char *kind; /* as incql_internal.check_kind() gives it; NULL if the engine does not run it */
	bool is_member;
	const Jsonb *stored; /* the assertion's definition, with its SQL text */

	/* For a comparison. */
	Definition definition;
	SideIndex absent; /* the side that lacks a table of a schema's; SIDES if neither does */

	/* From recorded_load_state(). */
	bool is_one_scope; /* its evidence has no partitions or buckets */
	List *waived;	   /* scopes below the root */
} Recorded;

/*
 * A list of Recorded: the assertion, or each member if it is a set. It raises if the caller may not
 * run one of them by name alone. "function" is the caller's name, for errors.
 */
extern List *recorded_checks(const char *assertion, const char *function);

extern void recorded_load_state(Recorded *recorded);

/*
 * Calls work in the sandbox, with the resolved comparison. Whatever it allocates is freed
 * afterwards, and the relations are unlocked. Returns the error, if there was one.
 */
extern ErrorData *recorded_read(const Recorded *recorded, void (*work)(Comparison *, void *),
								void *argument);

/* Whether an error of a set's member says only that the caller cannot read this one table. */
extern bool recorded_is_unreadable(const Recorded *recorded, const ErrorData *error);

/* The first pass, by the scopes that a run would have. */
extern PairScan *recorded_survey(Comparison *comparison);

/* The scope below the root under which the evidence has this row. */
extern const char *recorded_scope(const Recorded *recorded, const Difference *difference);

/* The obstacles' messages, as one text. */
extern char *obstacles_text(const Comparison *comparison);

extern void refuse_obstacles(const Comparison *comparison);

#endif
