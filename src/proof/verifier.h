/*
 * What a verifier is given, and what it answers.
 */
#ifndef INCQL_VERIFIER_H
#define INCQL_VERIFIER_H

#include "utils/jsonb.h"

typedef enum ProofStatus
{
	PROOF_MISSING,
	PROOF_UNSUPPORTED,
	PROOF_ERRORED,
	PROOF_FAILED,
	PROOF_PROVEN,
} ProofStatus;

typedef struct ProofTask
{
	const Jsonb *commitment;
	const Jsonb *statement;
	const Jsonb *evidence;
	Oid target;
	bool only_range; /* the target may have rows outside the range too */
} ProofTask;

typedef struct Verdict
{
	ProofStatus status;
	const char *code; /* of the diagnostic */
	const char *message;
	bool rows_differ;	/* the proof holds, and shows that the target is wrong */
	const char *result; /* a commitment to the rows that were read, or NULL */
	int64 row_count;
	const char *error; /* for auditors only */
} Verdict;

/* Both read the target, so they are called inside sandbox_run(). */
extern Verdict verify_range(const ProofTask *task);
extern Verdict verify_with_function(const ProofTask *task, Oid function);

#endif
