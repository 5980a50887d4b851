/*
 * The check that counts the violations of a constraint.
 */
#ifndef INCQL_CHECK_CONSTRAINT_H
#define INCQL_CHECK_CONSTRAINT_H

#include "checks/request.h"
#include "compare/violations.h"

extern const CheckKind constraint_kind;

typedef struct ConstraintCheck
{
	const Claim *claim;
	List *tallies;
	int shared_by;		  /* how many constraints its scan served */
	List *evidence;		  /* of char * */
	int64 observation_id; /* the last verdict's, once it is recorded */
} ConstraintCheck;

/* Declares the constraint of a local relation. It refuses options that the claim rules out. */
extern RunDraft *constraint_draft(Oid relation, const Claim *claim, const char *profile,
								  RunOptions options);

extern RunDraft *constraint_draft_by_name(const Request *request);

/*
 * Records what another check has counted, as a run of the constraint's own. The first reader is its
 * subject's. Returns the verdict's id.
 */
extern int64 constraint_record_aside(const Findings *of_check, ConstraintCheck *check,
									 const char *profile, List *readers);

/* The outcome, counts and fingerprint of a verdict on these violations. */
extern Observation violations_verdict(Findings *findings, const char *scope,
									  const ViolationTally *tally, const Jsonb *details);

#endif
