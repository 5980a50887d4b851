/*
 * Choosing how to verify. The planner never gives another assurance than the one requested, and
 * never rests on a constraint that is neither checked in the run nor approved.
 */
#ifndef INCQL_PLANNER_H
#define INCQL_PLANNER_H

#include "utils/jsonb.h"

#include "plan/situation.h"

typedef enum PlanStatus
{
	PLAN_READY,
	PLAN_BLOCKED,
	PLAN_UNAVAILABLE,
} PlanStatus;

typedef struct Candidate
{
	double seconds; /* with its preconditions' checks */

	/* Why it is not the one; NULL if it is. */
	const char *code;
	const char *reason;
} Candidate;

typedef struct CheckPlan
{
	const Situation *situation;
	PlanStatus status;
	Strategy strategy; /* NO_STRATEGY if unavailable */
	double sample;
	bool checks_key; /* or else a keyed digest rests on an approval */
	Candidate candidates[STRATEGIES];
	List *diagnostics;
} CheckPlan;

extern CheckPlan *plan_make(const Situation *situation);

/* The plan as an object with a member for each column of incql.plans that the planner decides. */
extern Jsonb *plan_document(const CheckPlan *plan);

extern Coverage strategy_coverage(Strategy strategy);

/* A diagnostic for what the strategy leaves out, or NULL. */
extern Jsonb *strategy_omission(Strategy strategy);

/* The evidence that speaks for a side's key, which is unknown if none does. */
extern const KeyEvidence *key_standing(const PlanSide *side);

/* Why that evidence cannot be a precondition, as a clause. */
extern const char *key_weakness(const KeyEvidence *evidence);

#endif
