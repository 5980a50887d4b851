/*
 * Registered verifiers.
 *
 * Their code is neither ours nor the caller's, so it gets the rights of neither. The target is read
 * for it, and it runs as a role that has no privileges.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "common/json.h"
#include "common/pinned.h"
#include "common/query.h"
#include "common/user_tables.h"
#include "proof/verifier.h"

#define SANDBOX_ROLE "incql_proof_sandbox"
#define RESULT_MAX_MEGABYTES 16

typedef struct Result
{
	StringInfoData json;
	int64 row_count;
} Result;

static void
add_row(TupleTableSlot *row, void *argument)
{
	Result *result = argument;
	char *json = TextDatumGetCString(row->tts_values[0]);

	if (result->json.len + strlen(json) > RESULT_MAX_MEGABYTES * 1024 * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the target is too large for a registered verifier"),
				errdetail("Its rows are passed as JSON, of at most %d MB.", RESULT_MAX_MEGABYTES),
				errhint("Prove a smaller result."));
	if (result->row_count++ > 0)
		appendStringInfoChar(&result->json, ',');
	appendStringInfoString(&result->json, json);
	pfree(json);
}

static Result
read_result(Oid target)
{
	Result result = {0};

	initStringInfo(&result.json);
	appendStringInfoChar(&result.json, '[');
	query_as_caller(psprintf("SELECT to_jsonb(t.*)::text FROM %s t", qualified_name(target)),
					NO_ARGS, add_row, &result);
	appendStringInfoChar(&result.json, ']');
	return result;
}

static void
take_answer(TupleTableSlot *row, void *argument)
{
	Verdict *verdict = argument;

	if (!row->tts_isnull[1])
		*verdict = (Verdict){PROOF_ERRORED, "verifier_error", "The verifier raised an error.",
							 .error = TextDatumGetCString(row->tts_values[1])};
	else if (row->tts_isnull[0])
		*verdict = (Verdict){PROOF_UNSUPPORTED, "statement_unsupported",
							 .message = "The verifier cannot decide this statement."};
	else if (DatumGetBool(row->tts_values[0]))
		*verdict = (Verdict){PROOF_PROVEN, "proof_verified", .message = "The verifier accepted."};
	else
		*verdict = (Verdict){PROOF_FAILED, "proof_rejected",
							 .message = "The verifier rejected the proof for these rows."};
}

static Verdict
call_in_sandbox(Args args)
{
	Oid sandbox = get_role_oid(SANDBOX_ROLE, false);
	Verdict verdict = {.status = PROOF_ERRORED};
	Oid user;
	int security_context;

	if (superuser_arg(sandbox))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" must not be a superuser", SANDBOX_ROLE),
				errdetail("Registered verifiers run with its rights."),
				errhint("Alter it to NOSUPERUSER."));

	/* After an error, the transaction's abort restores the user and the settings. */
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(sandbox, security_context | SECURITY_LOCAL_USERID_CHANGE |
										SECURITY_RESTRICTED_OPERATION);

	int nest_level = pin_value_settings();

	query_as_caller("SELECT * FROM incql_internal.call_verifier($1, $2, $3, $4, $5)", args,
					take_answer, &verdict);

	/* As if aborted, so that no setting that the verifier changed stays. */
	AtEOXact_GUC(false, nest_level);
	SetUserIdAndSecContext(user, security_context);
	return verdict;
}

Verdict
verify_with_function(const ProofTask *task, Oid function)
{
	Result result = read_result(task->target);
	Verdict verdict = call_in_sandbox(ARGS(arg_oid(function), arg_jsonb(task->statement),
										   arg_jsonb(task->commitment), arg_jsonb(task->evidence),
										   arg_jsonb(json_parse(result.json.data))));

	verdict.result = psprintf("sha256:%s", text_sha256(result.json.data, result.json.len));
	verdict.row_count = result.row_count;
	return verdict;
}
