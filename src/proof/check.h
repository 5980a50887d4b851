/*
 * Checking a recorded proof against a relation. This is the only source of "proven".
 */
#ifndef INCQL_CHECK_H
#define INCQL_CHECK_H

#include "store/observation.h"

typedef enum ProofStatus
{
	PROOF_MISSING,
	PROOF_UNSUPPORTED,
	PROOF_ERRORED,
	PROOF_FAILED,
	PROOF_PROVEN,
} ProofStatus;

typedef struct ProofOffer
{
	int64 artifact_id; /* 0 when no proof can be used */

	/* Without one, why. The code is commitment_missing, commitment_authority_untrusted,
	 * proof_missing, verifier_missing or proof_partial. */
	const char *code;
	const char *reason;

	/* Each is NULL if there is none. */
	const char *commitment;
	const char *statement;
	const char *verifier;
} ProofOffer;

/*
 * A proof that could show a target to equal the whole of a source, in all columns and exactly. The
 * source is a relation's quoted and qualified name. Only the newest commitment counts, of those
 * that were made here or signed by a trusted key. It only reads, under the active snapshot.
 */
extern ProofOffer proof_find(const char *source);

/*
 * Checks an artifact against the target, and appends one complete observation to a run of origin
 * "engine", which the caller has opened and must end. Artifact 0 records that the proof is missing.
 * The draft gives the scope and check name, and any evidence and diagnostics of the caller's own.
 *
 * It reads the target in a sandbox_run() of its own, so it must not be called inside another, or
 * inside owner_run(). It writes no population row.
 */
extern ProofStatus proof_check(const Run *run, Observation draft, int64 artifact_id, Oid target);

#endif
