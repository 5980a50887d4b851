/*
 * Recording an error when the caller's transaction can no longer commit.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/process.h"
#include "run/driver.h"
#include "run/stranded.h"

typedef struct FailureWorkerArgs
{
	Oid database;
	Oid role;
	int64 assertion_id;
	int64 profile_id;
	int sqlerrcode;
} FailureWorkerArgs;

StaticAssertDecl(sizeof(FailureWorkerArgs) <= BGW_EXTRALEN, "the arguments must fit in bgw_extra");

/* A revision or profile that the caller has not committed has no earlier pass to take back. */
static const char *const select_if_committed =
	"SELECT a.name, p.name || '@' || p.version FROM incql.assertions a, incql.profiles p"
	" WHERE a.id = $1 AND p.id = $2";

PGDLLEXPORT void incql_stranded_main(Datum argument);

static void
record_failure(void *argument)
{
	const FailureWorkerArgs *args = argument;
	ErrorData error = {.sqlerrcode = args->sqlerrcode,
					   .message = "a connection to a foreign server was lost during the check"};

	/* So that the records name the caller. None of a user's code runs here. */
	SetUserIdAndSecContext(args->role, SECURITY_LOCAL_USERID_CHANGE);

	Rows *rows = query_write(select_if_committed,
							 ARGS(arg_int8(args->assertion_id), arg_int8(args->profile_id)));

	if (rows->count > 0)
		driver_fail(driver_open(&(RunDraft){.assertion = rows_text(rows, 0, 0),
											.assertion_id = args->assertion_id,
											.profile = rows_text(rows, 0, 1)}),
					&error);
	SetUserIdAndSecContext(GetSessionUserId(), 0);
}

void
incql_stranded_main(Datum argument)
{
	FailureWorkerArgs args;

	memcpy(&args, MyBgworkerEntry->bgw_extra, sizeof(args));
	process_start_signals();
	process_connect(args.database, InvalidOid);

	ErrorData *error = process_transaction("recording a lost connection", record_failure, &args);

	if (error != NULL)
		ReThrowError(error);
}

void
stranded_fail(const Job *job, const ErrorData *error)
{
	Rows *profile =
		query_write("SELECT id FROM incql_internal.find_profile($1, $2::integer)",
					ARGS(arg_text(job->run->profile), arg_int8(job->run->profile_version)));
	FailureWorkerArgs args = {MyDatabaseId, GetUserId(), job->run->assertion_id,
							  rows_int8(profile, 0, 0), error->sqlerrcode};
	BackgroundWorker worker = process_describe("recorder", "incql_stranded_main", (Datum) 0);
	BackgroundWorkerHandle *handle;

	memcpy(worker.bgw_extra, &args, sizeof(args));
	worker.bgw_notify_pid = MyProcPid;

	bool started = RegisterDynamicBackgroundWorker(&worker, &handle);

	if (started)
		(void) WaitForBackgroundWorkerShutdown(handle);
	ereport(
		ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
		errmsg("a connection was lost while checking \"%s\"", job->run->assertion),
		errdetail(
			"postgres_fdw will not let this transaction commit. %s",
			started
				? "If the assertion has earlier evidence, an errored run was recorded separately."
				: "No worker slot was free to record the error, so earlier evidence still stands."),
		errhint("Run the check again, or use incql.submit(), which keeps the partitions it has "
				"finished."));
}
