/*
 * What a scope hands to its parent, and how that reads as one state (rules 1.6 to 1.8).
 */
#ifndef INCQL_TALLY_H
#define INCQL_TALLY_H

#include "reduce/context_sum.h"

#define ASSURANCE_COUNT (ASSURANCE_WAIVED - ASSURANCE_ATTESTED + 1)
#define OUTCOME_COUNT (OUTCOME_UNDETERMINED - OUTCOME_PASSED + 1)
#define LIFECYCLE_COUNT (LIFECYCLE_SUPERSEDED - LIFECYCLE_PENDING + 1)

/* Where leaves with this set of labels are counted. */
#define LABELS_SLOT(labels) ((labels) >> ASSURANCE_ATTESTED)

typedef struct CodeCount
{
	const char *code;
	int64 scopes;
} CodeCount;

/* Nothing but int64 counts, which add up field by field. */
typedef struct Counts
{
	int64 by_labels[1 << ASSURANCE_COUNT]; /* leaves that have evidence */
	int64 by_outcome[OUTCOME_COUNT];	   /* the same leaves */
	int64 by_lifecycle[LIFECYCLE_COUNT];   /* leaves that were seen, with evidence or not */
	int64 leaves;						   /* the missing among them */
	int64 missing;
	int64 partial;	/* scopes that lack a check */
	int64 replaced; /* leaves whose context a later run has replaced */

	int64 parents_by_outcome[OUTCOME_COUNT]; /* of their own checks */
	int64 parents_unfinished;				 /* not known to have all their children */
	int64 parents_started;
	int64 parents_stalled;

	int64 leaves_with_covered;
	int64 leaves_with_total;
} Counts;

typedef struct Tally
{
	Counts counts;
	int128 covered; /* wide, so that no sum overflows */
	int128 total;
	List *codes; /* of CodeCount, sorted */
	ContextSum contexts;
	int64 latest_run; /* not taken back by a subtraction, and read only under a context filter */
} Tally;

/* A sum over some scopes that have one parent. */
typedef struct Subtotal
{
	int64 known; /* all of them, also those that no longer exist */
	int64 existing;
	int64 fresh; /* reported since the covering run began; the rest are failures carried over */
	Tally tally;
} Subtotal;

/* These copy what they keep into the current memory context. The sign is 1 or -1. */
extern void tally_add(Tally *sum, const Tally *part, int sign);
extern void tally_add_code(Tally *tally, const char *code, int64 scopes);
extern void subtotal_add(Subtotal *sum, const Subtotal *part, int sign);

extern Label combine_outcomes(LabelSet outcomes, bool is_complete);
extern Label combine_lifecycles(LabelSet lifecycles);

/* A parent's state, from the tally of all at and below it. */
extern Label tally_lifecycle(const Counts *counts);
extern Label tally_outcome(const Counts *counts, bool is_complete);
extern Label tally_assurance(const Counts *counts);
extern const char *tally_evidence(const Counts *counts);
extern char *tally_summary(const Counts *counts);

#endif
