/*
 * Checking a recorded proof against a relation. This is the only source of "proven".
 */
#ifndef INCQL_CHECK_PROOF_H
#define INCQL_CHECK_PROOF_H

#include "checks/request.h"
#include "proof/verifier.h"

extern const CheckKind proof_kind;

extern RunDraft *proof_draft_by_name(const Request *request);

/* In the sandbox: holds the job's one relation against an artifact, which is 0 if it is missing. */
extern Verdict proof_judge(Job *job, int64 artifact_id, bool only_range);

/* For a comparison that a proof settles. The omission is a diagnostic. */
extern void proof_report_whole(Findings *findings, int64 artifact_id, const Verdict *verdict,
							   const Jsonb *omission);

#endif
