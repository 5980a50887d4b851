/*
 * Checking a recorded proof against a relation, and recording what came of it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/bytes.h"
#include "common/user_tables.h"
#include "proof/range.h"
#include "proof/values.h"
#include "proof/verifier.h"
#include "store/observation.h"
#include "types/diagnostics.h"

typedef struct Trial
{
	ProofTask task;
	Oid function; /* invalid for the built-in verifier */
	Verdict verdict;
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
	"SELECT commitment, statement, evidence, function::bigint, verifier_objection, is_forged"
	" FROM incql_internal.proof_task($1)";

static const char *const select_account =
	"SELECT details, diagnostics, evidence, restricted_id"
	" FROM incql_internal.account_for_check($1, $2, $3, $4, $5, $6, $7)";

ProofOffer
proof_find(const char *source)
{
	Rows *rows = query_read("SELECT * FROM incql_internal.find_proof($1)", ARGS(arg_text(source)));

	return (ProofOffer){rows_int8(rows, 0, 0), rows_text(rows, 0, 1), rows_text(rows, 0, 2),
						rows_text(rows, 0, 3), rows_text(rows, 0, 4), rows_text(rows, 0, 5)};
}

static void
run_verifier(void *argument)
{
	Trial *trial = argument;

	trial->verdict = OidIsValid(trial->function)
						 ? verify_with_function(&trial->task, trial->function)
						 : verify_range(&trial->task);
}

static Verdict
judge(int64 artifact_id, Oid target, bool only_range)
{
	Rows *rows = query_write(select_task, ARGS(arg_int8(artifact_id)));

	if (rows->count == 0)
		return (Verdict){PROOF_MISSING, "proof_missing",
						 .message =
							 "No proof is of the source, commitment and statement asked for."};
	if (rows_bool(rows, 0, 5))
		return (Verdict){PROOF_FAILED, "commitment_signature_invalid",
						 .message = "The commitment's signature does not hold."};
	if (!rows_isnull(rows, 0, 4))
		return (Verdict){PROOF_UNSUPPORTED, "verifier_missing", .message = rows_text(rows, 0, 4)};

	Trial trial = {.task = {rows_jsonb(rows, 0, 0), rows_jsonb(rows, 0, 1), rows_jsonb(rows, 0, 2),
							target, only_range},
				   .function = (Oid) rows_int8(rows, 0, 3)};

	sandbox_run(list_make1_oid(target), run_verifier, &trial);
	return trial.verdict;
}

/* Returns the id of the row in incql.proof_checks. */
static int64
record_verdict(const Run *run, Observation *o, int64 artifact_id, Oid target,
			   const Verdict *verdict)
{
	const char *status = statuses[verdict->status].name;
	Rows *account =
		query_write(select_account,
					ARGS(arg_id(artifact_id), arg_text(status), arg_text(qualified_name(target)),
						 arg_text(verdict->result), arg_int8(verdict->row_count),
						 arg_jsonb(diagnostic(verdict->code, verdict->message, NULL)),
						 arg_text(verdict->error)));

	o->details = rows_jsonb(account, 0, 0);
	o->diagnostics = o->diagnostics == NULL
						 ? rows_jsonb(account, 0, 1)
						 : DatumGetJsonbP(DirectFunctionCall2(
							   jsonb_concat, PointerGetDatum(rows_jsonb(account, 0, 1)),
							   PointerGetDatum(o->diagnostics)));
	o->evidence = list_concat_copy(o->evidence, rows_texts(account, 0, 2));
	o->restricted_id = rows_int8(account, 0, 3);
	o->lifecycle = LIFECYCLE_COMPLETE;
	o->outcome = statuses[verdict->status].outcome;
	o->assurance = verdict->status == PROOF_PROVEN ? ASSURANCE_PROVEN : ASSURANCE_UNKNOWN;
	o->basis = "cryptographic_proof";
	o->source_snapshot = o->source_commitment =
		json_text(json_get(json_root(o->details), "source_commitment"));
	o->target_snapshot = o->target_commitment = verdict->result;

	/* A bad proof says nothing about the rows. A good one that they do not fit is a checked
	 * failure. */
	if (verdict->rows_differ)
	{
		char *difference = psprintf("%s %s", o->source_commitment, verdict->result);

		o->assurance = ASSURANCE_VERIFIED;
		o->digest_algorithm = RANGE_SCHEME;
		o->fingerprint = text_sha256(difference, (int) strlen(difference));
	}
	return rows_int8(query_write("SELECT incql_internal.record_check($1, $2)",
								 ARGS(arg_int8(observation_append(run, o)), arg_jsonb(o->details))),
					 0, 0);
}

static TimestampTz
reading_moment(Oid target)
{
	return has_foreign_rows(target) ? remote_snapshot_moment() : snapshot_moment();
}

ProofStatus
proof_check(const Run *run, Observation draft, int64 artifact_id, Oid target)
{
	draft.event_time = SOME(reading_moment(target));

	Verdict verdict = judge(artifact_id, target, false);

	(void) record_verdict(run, &draft, artifact_id, target, &verdict);
	return verdict.status;
}

/* Anyone can commit to any rows under any name, so such a proof must not open a gate alone. */
static void
record_doubt_of_authority(const Run *run, const char *scope)
{
	Jsonb *reason = diagnostic(
		"commitment_not_vouched_for", "The proof holds, but anyone could have made its commitment.",
		"Have the signer's key trusted, or let a member of incql_verifier give the commitment.");

	(void) observation_append(run,
							  &(Observation){.scope = scope,
											 .check_name = "commitment_authority",
											 .lifecycle = LIFECYCLE_COMPLETE,
											 .outcome = OUTCOME_UNDETERMINED,
											 .assurance = ASSURANCE_UNKNOWN,
											 .diagnostics = diagnostics_array(list_make1(reason))});
}

PG_FUNCTION_INFO_V1(incql_verify_proof);
Datum
incql_verify_proof(PG_FUNCTION_ARGS)
{
	require_argument(PG_ARGISNULL(1), "target");
	require_argument(PG_ARGISNULL(5), "only_range");

	Oid target = PG_GETARG_OID(1);
	bool only_range = PG_GETARG_BOOL(5);

	/* Before anything is recorded about it. */
	require_readable(target);

	Rows *opened = query_write(
		"SELECT * FROM incql_internal.open_proof_run($1, $2, $3, $4, $5, $6, $7, $8)",
		ARGS(arg_text(required_text(fcinfo, 0, "assertion")), arg_text(qualified_name(target)),
			 arg_text(optional_text(fcinfo, 2)), arg_text(optional_text(fcinfo, 3)),
			 arg_text(optional_text(fcinfo, 4)), arg_bool(only_range),
			 arg_passed(fcinfo, 6, TEXTARRAYOID), arg_passed(fcinfo, 7, TEXTARRAYOID)));
	Run *run = run_load(rows_int8(opened, 0, 0));
	const char *scope = rows_text(opened, 0, 1);
	int64 artifact_id = rows_int8(opened, 0, 2);
	bool isnull;
	TimestampTz read_at = reading_moment(target);
	Verdict verdict = judge(artifact_id, target, only_range);

	/* Covering the scope retires an earlier pass, which a bad or missing proof would leave. */
	(void) observation_append(run, &(Observation){.scope = scope,
												  .check_name = POPULATION_CHECK,
												  .lifecycle = LIFECYCLE_COMPLETE,
												  .outcome = OUTCOME_UNDETERMINED,
												  .assurance = ASSURANCE_UNKNOWN,
												  .expected_children = SOME(0)});

	int64 check = record_verdict(
		run, &(Observation){.scope = scope, .check_name = "proof", .event_time = SOME(read_at)},
		artifact_id, target, &verdict);

	if (verdict.status == PROOF_PROVEN && !rows_bool(opened, 0, 3))
		record_doubt_of_authority(run, scope);
	run_end(run->id, verdict.status == PROOF_ERRORED ? "errored" : "complete");

	Rows *result =
		query_write("SELECT r FROM incql.proof_results r WHERE r.id = $1", ARGS(arg_int8(check)));

	return PointerGetDatum(PG_DETOAST_DATUM_COPY(rows_datum(result, 0, 0, &isnull)));
}
