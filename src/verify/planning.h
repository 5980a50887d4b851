/*
 * Telling the planner about a comparison, and storing what it decides.
 */
#ifndef INCQL_PLANNING_H
#define INCQL_PLANNING_H

#include "plan/kinds.h"
#include "plan/planner.h"
#include "verify/comparison.h"

/* From run options, and an assurance or LABEL_NONE. Raises an error for one that no check gives. */
extern Wishes wishes_from(const Jsonb *run_options, Label assurance);

typedef struct Planning
{
	Wishes wishes;
	const Definition *definition;
	const Comparison *comparison; /* NULL if it could not be resolved */
	const Jsonb *run_options;
	int64 assertion_id;
	const char *profile;
} Planning;

/* It reads the catalogs and the evidence, and no rows. */
extern CheckPlan *planning_decide(const Planning *planning);

/* Also declares the constraints that the plan requires. The run may be 0. Returns the plan's id. */
extern int64 planning_store(const Planning *planning, const CheckPlan *plan, int64 run);

/*
 * The claim that one side's key is unique as the comparison sees it. Where the profile does nothing
 * to the key or to the rows, that is the claim under "exact", and *profile becomes that.
 */
extern Claim key_claim(const Comparison *comparison, SideIndex side, const char **profile);

#endif
