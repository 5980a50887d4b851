/*
 * Checking a recorded proof against a relation, and recording what came of it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "checks/proof.h"
#include "common/arguments.h"
#include "common/bytes.h"
#include "common/relations.h"
#include "proof/range.h"
#include "proof/values.h"
#include "run/trust.h"
#include "types/diagnostics.h"

/* One of the proofs that a run checks. */
typedef struct Trial
{
	const char *scope;
	int64 artifact_id;
	bool is_vouched_for;
	Verdict verdict;
	int64 check_id; /* in incql.proof_checks */
} Trial;

static const struct
{
	const char *name;
	Label outcome;
} statuses[] = {
	[PROOF_MISSING] = {"missing", OUTCOME_SKIPPED},
	[PROOF_UNSUPPORTED] = {"unsupported", OUTCOME_UNSUPPORTED},
	[PROOF_ERRORED] = {"errored", OUTCOME_ERRORED},
	[PROOF_FAILED] = {"failed", OUTCOME_FAILED},
	[PROOF_PROVEN] = {"proven", OUTCOME_PASSED},
};

static const char *const select_task =
	"SELECT commitment, statement, evidence, function::bigint, verifier_objection, is_forged,"
	" incql_internal.failed_since_commitment($2, statement ->> 'commitment')"
	" FROM incql_internal.proof_task($1)";

static const char *const select_account =
	"SELECT details, diagnostics, evidence, restricted_id"
	" FROM incql_internal.account_for_check($1, $2, $3, $4, $5, $6, $7)";

/* From a row of incql_internal.proof_to_run(). */
static RunDraft *
draft_from(const char *assertion, const Rows *rows)
{
	RunDraft *draft = palloc(sizeof(RunDraft));

	*draft = (RunDraft){.assertion = assertion,
						.assertion_id = rows_int8(rows, 0, 0),
						.profile = rows_text(rows, 0, 1),
						.commitment = rows_text(rows, 0, 2),
						.binding = rows_jsonb(rows, 0, 3)};
	return draft;
}

RunDraft *
proof_draft_by_name(const Request *request)
{
	(void) request_options_among(request, "a proof", (const char *[]){NULL});
	require_trusted_revision(request->assertion);
	return draft_from(request->assertion,
					  query_write("SELECT * FROM incql_internal.proofs_to_rerun($1)",
								  ARGS(arg_text(request->assertion))));
}

static void
load(Job *job)
{
	JsonbValue *binding = json_root(job->binding);
	List *roots = NIL;
	ListCell *cell;

	job->check = "proof";
	foreach(cell, json_elements(json_get(binding, "proofs")))
	{
		Trial *trial = palloc(sizeof(Trial));

		*trial = (Trial){.scope = json_text(json_get(lfirst(cell), "scope")),
						 .artifact_id = json_int(json_get(lfirst(cell), "artifact"), 0),
						 .is_vouched_for = json_is_true(json_get(lfirst(cell), "is_vouched_for"))};
		job->state = lappend(job->state, trial);
		roots = lappend(roots, (char *) trial->scope);
	}
	if (roots != NIL)
	{
		job->roots = roots;
		job->relations = list_make1(json_text(json_get(binding, "target")));
	}
}

Verdict
proof_judge(Job *job, int64 artifact_id, bool only_range)
{
	Rows *rows =
		query_read(select_task, ARGS(arg_int8(artifact_id), arg_int8(job->run->assertion_id)));
	ListCell *cell;

	if (rows->count == 0)
		return (Verdict){PROOF_MISSING, "proof_missing",
						 .message =
							 "No proof is of the source, commitment and statement asked for."};
	if (rows_bool(rows, 0, 5))
		return (Verdict){PROOF_FAILED, "commitment_signature_invalid",
						 .message = "The commitment's signature does not hold."};
	if (!rows_isnull(rows, 0, 4))
		return (Verdict){PROOF_UNSUPPORTED, "verifier_missing", .message = rows_text(rows, 0, 4)};

	/* The commitment stands for the source, and is older than what was found since. */
	foreach(cell, rows_bool(rows, 0, 6) && !only_range ? job->failures : NIL)
		if (strcmp(((OpenFailure *) lfirst(cell))->check, "proof") != 0)
			((OpenFailure *) lfirst(cell))->reach = OUT_OF_REACH;

	ProofTask task = {rows_jsonb(rows, 0, 0), rows_jsonb(rows, 0, 1), rows_jsonb(rows, 0, 2),
					  ((Reader *) linitial(job->readers))->relation, only_range};
	Oid function = (Oid) rows_int8(rows, 0, 3);

	return OidIsValid(function) ? verify_with_function(&task, function) : verify_range(&task);
}

static void
examine(Read *read)
{
	Job *job = linitial(read->jobs);
	bool only_range = json_is_true(json_get(json_root(job->binding), "only_range"));
	ListCell *cell;

	foreach(cell, (List *) job->state)
	{
		Trial *trial = lfirst(cell);

		trial->verdict = proof_judge(job, trial->artifact_id, only_range);
	}
}

static Observation
observation_of(const Job *job, int64 artifact_id, const Verdict *verdict)
{
	const char *status = statuses[verdict->status].name;
	Rows *account =
		query_write(select_account,
					ARGS(arg_id(artifact_id), arg_text(status), arg_text(linitial(job->relations)),
						 arg_text(verdict->result), arg_int8(verdict->row_count),
						 arg_jsonb(diagnostic(verdict->code, verdict->message, NULL)),
						 arg_text(verdict->error)));
	const Jsonb *details = rows_jsonb(account, 0, 0);
	const char *commitment = json_text(json_get(json_root(details), "source_commitment"));
	Observation observation = {.outcome = statuses[verdict->status].outcome,
							   .assurance = verdict->status == PROOF_PROVEN ? ASSURANCE_PROVEN
																			: ASSURANCE_UNKNOWN,
							   .basis = "cryptographic_proof",
							   .source_snapshot = commitment,
							   .source_commitment = commitment,
							   .target_snapshot = verdict->result,
							   .target_commitment = verdict->result,
							   .details = details,
							   .diagnostics = rows_jsonb(account, 0, 1),
							   .evidence = rows_texts(account, 0, 2),
							   .restricted_id = rows_int8(account, 0, 3)};

	/* A bad proof says nothing of the rows. A good one that they do not fit is a checked failure.
	 */
	if (verdict->rows_differ)
	{
		char *difference = psprintf("%s %s", commitment, verdict->result);

		observation.assurance = ASSURANCE_VERIFIED;
		observation.digest_algorithm = RANGE_SCHEME;
		observation.fingerprint = text_sha256(difference, (int) strlen(difference));
	}
	return observation;
}

static int64
record_check(int64 observation_id, const Observation *observation)
{
	return rows_int8(query_write("SELECT incql_internal.record_check($1, $2)",
								 ARGS(arg_int8(observation_id), arg_jsonb(observation->details))),
					 0, 0);
}

void
proof_report_whole(Findings *findings, int64 artifact_id, const Verdict *verdict,
				   const Jsonb *omission)
{
	Observation observation = observation_of(findings->job, artifact_id, verdict);

	observation.diagnostics =
		json_concat(observation.diagnostics, diagnostics_array(list_make1((Jsonb *) omission)));
	(void) record_check(findings_add_whole(findings, observation), &observation);
}

/* Anyone can commit to any rows under any name, so such a proof must not open a gate alone. */
static void
report_doubt_of_authority(Findings *findings, const char *scope)
{
	Jsonb *reason = diagnostic(
		"commitment_not_vouched_for", "The proof holds, but anyone could have made its commitment.",
		"Have the signer's key trusted, or let a member of incql_verifier give the commitment.");

	(void) findings_add(findings,
						(Observation){.scope = scope,
									  .check_name = "commitment_authority",
									  .outcome = OUTCOME_UNDETERMINED,
									  .assurance = ASSURANCE_UNKNOWN,
									  .diagnostics = diagnostics_array(list_make1(reason))});
}

static void
report(Job *job, Findings *findings)
{
	ListCell *cell;

	foreach(cell, (List *) job->state)
	{
		Trial *trial = lfirst(cell);
		Observation observation = observation_of(job, trial->artifact_id, &trial->verdict);

		/* Covering the scope retires an earlier pass, which a bad or missing proof would leave. */
		findings_declare(findings, (Declaration){.root = trial->scope});
		observation.scope = trial->scope;
		trial->check_id = record_check(findings_add(findings, observation), &observation);
		if (trial->verdict.status == PROOF_PROVEN && !trial->is_vouched_for)
			report_doubt_of_authority(findings, trial->scope);
		job->has_erred |= trial->verdict.status == PROOF_ERRORED;
	}
}

const CheckKind proof_kind = {"proof", load, NULL, examine, report, NULL};

static Datum
verify_proof(PG_FUNCTION_ARGS)
{
	require_argument(PG_ARGISNULL(1), "target");
	require_argument(PG_ARGISNULL(5), "only_range");

	Oid target = PG_GETARG_OID(1);
	const char *assertion = required_text(fcinfo, 0, "assertion");
	bool isnull;

	/* Before anything is recorded about it. */
	require_readable(target);

	Rows *chosen =
		query_write("SELECT * FROM incql_internal.proof_to_run($1, $2, $3, $4, $5, $6, $7, $8)",
					ARGS(arg_text(assertion), arg_text(qualified_name(target)),
						 arg_text(optional_text(fcinfo, 2)), arg_text(optional_text(fcinfo, 3)),
						 arg_text(optional_text(fcinfo, 4)), arg_bool(PG_GETARG_BOOL(5)),
						 arg_passed(fcinfo, 6, TEXTARRAYOID), arg_passed(fcinfo, 7, TEXTARRAYOID)));
	const Job *job = linitial(driver_run_at_once(list_make1(draft_from(assertion, chosen))));
	Rows *result = query_write("SELECT r FROM incql.proof_results r WHERE r.id = $1",
							   ARGS(arg_int8(((Trial *) linitial(job->state))->check_id)));

	return PointerGetDatum(PG_DETOAST_DATUM_COPY(rows_datum(result, 0, 0, &isnull)));
}

PG_FUNCTION_INFO_V1(incql_verify_proof);
Datum
incql_verify_proof(PG_FUNCTION_ARGS)
{
	return driver_call(verify_proof, fcinfo);
}
