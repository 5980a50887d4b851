/*
 * Telling the planner about a comparison.
 */
#ifndef INCQL_PLANNING_H
#define INCQL_PLANNING_H

#include "compare/comparison.h"
#include "compare/run_options.h"
#include "plan/kinds.h"
#include "plan/planner.h"

/* The assurance may be LABEL_NONE. Raises an error for one that no check gives. */
extern Wishes wishes_with_assurance(Wishes wishes, Label assurance);

typedef struct Planning
{
	Wishes wishes;
	const Definition *definition;
	const Comparison *comparison; /* NULL if it could not be resolved */
	const RunOptions *options;
	int64 assertion_id;
	const char *profile;
} Planning;

/* It reads the catalogs and the evidence, and no rows. */
extern CheckPlan *planning_decide(const Planning *planning);

/* Declares that a side's key must be unique, and returns the constraint's id. */
extern int64 planning_declare_key(const Planning *planning, SideIndex side);

/*
 * The claim that one side's key is unique as the comparison sees it. Where the profile does nothing
 * to the key or to the rows, that is the claim under "exact", and *profile becomes that.
 */
extern Claim key_claim(const Comparison *comparison, SideIndex side, const char **profile);

#endif
