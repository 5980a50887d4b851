/*
 * Reading the rows of a recorded comparison again, or those of a set's members, outside any run.
 */
#ifndef INCQL_RECORDED_H
#define INCQL_RECORDED_H

#include "compare/differences.h"

typedef struct Recorded
{
	char *assertion;
	bool is_member;
	bool is_live;		/* its last run was */
	bool is_aligned;	/* the last run was live, and the snapshots are aligned again */
	bool compares_rows; /* otherwise it is one of catalog_members.h */

	/* If it compares rows. */
	Definition definition;
	SideIndex absent; /* from recorded_read(): the side that lacks a set's table, or SIDES */

	/* From recorded_load_state(). */
	bool is_one_scope; /* its evidence has no partitions or buckets */
	List *waived;	   /* scopes below the root */
} Recorded;

/* The rest is for use inside this call, in which a set's members share their snapshots. */
extern Datum recorded_call(PGFunction work, FunctionCallInfo fcinfo);

/*
 * A list of Recorded: the assertion, or each member if it is a set. It raises if the caller may not
 * run one of them by name alone. "function" is the caller's name, for errors.
 */
extern List *recorded_definitions(const char *assertion, const char *function);

/* The same, for reading their rows. It takes the snapshots, which may hold a subscription. */
extern List *recorded_checks(const char *assertion, const char *function);

extern void recorded_load_state(Recorded *recorded);

extern bool recorded_has_passed(const Recorded *recorded);

/*
 * Calls work in the sandbox, with the resolved comparison, unless a table is absent. Whatever it
 * allocates is freed afterwards, and the relations are unlocked. Returns the error, if there was
 * one.
 */
extern ErrorData *recorded_read(Recorded *recorded, void (*work)(Comparison *, void *),
								void *argument);

/* Whether an error of a set's member says only that the caller cannot read this one table. */
extern bool recorded_is_unreadable(const Recorded *recorded, const ErrorData *error);

/* The first pass, by the scopes that the evidence has. */
extern PairScan *recorded_survey(const Recorded *recorded, Comparison *comparison);

/* The obstacles' messages, as one text. */
extern char *obstacles_text(const Comparison *comparison);

extern void refuse_obstacles(const Comparison *comparison);

#endif
