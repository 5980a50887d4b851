/*
 * Recording an error when the caller's transaction can no longer commit.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/process.h"
#include "verify/engine.h"
#include "verify/record.h"
#include "verify/stranded.h"

typedef struct Errand
{
	Oid database;
	Oid role;
	int64 assertion_id;
	int64 profile_id;
	int sqlerrcode;
} Errand;

StaticAssertDecl(sizeof(Errand) <= BGW_EXTRALEN, "an errand must fit in bgw_extra");

/*
 * A revision or profile that the caller has not committed has no earlier pass to take back. The run
 * must not wait for loaders: the caller may be one, and is waiting for us.
 */
static const char *const open_run_if_committed =
	"SELECT incql_internal.open_engine_run(a.id, p.name || '@' || p.version, '{\"options\": {}}',"
	" to_read => NULL)"
	" FROM incql.assertions a, incql.profiles p WHERE a.id = $1 AND p.id = $2";

PGDLLEXPORT void incql_stranded_main(Datum argument);

static void
record_errand(void *argument)
{
	const Errand *errand = argument;
	ErrorData error = {.sqlerrcode = errand->sqlerrcode,
					   .message = "a connection to a foreign server was lost during the check"};

	/* So that the records name the caller. None of a user's code runs here. */
	SetUserIdAndSecContext(errand->role, SECURITY_LOCAL_USERID_CHANGE);

	Rows *rows = query_write(open_run_if_committed,
							 ARGS(arg_int8(errand->assertion_id), arg_int8(errand->profile_id)));

	if (rows->count > 0)
	{
		record_opening(rows_int8(rows, 0, 0));
		engine_fail(rows_int8(rows, 0, 0), &error);
	}
	SetUserIdAndSecContext(GetSessionUserId(), 0);
}

void
incql_stranded_main(Datum argument)
{
	Errand errand;

	memcpy(&errand, MyBgworkerEntry->bgw_extra, sizeof(errand));
	process_start_signals();
	process_connect(errand.database, InvalidOid);

	ErrorData *error = process_transaction("recording a lost connection", record_errand, &errand);

	if (error != NULL)
		ReThrowError(error);
}

void
stranded_fail(const Job *job, const ErrorData *error)
{
	Rows *profile =
		query_write("SELECT id FROM incql_internal.find_profile($1, $2::integer)",
					ARGS(arg_text(job->run->profile), arg_int8(job->run->profile_version)));
	Errand errand = {MyDatabaseId, GetUserId(), job->run->assertion_id, rows_int8(profile, 0, 0),
					 error->sqlerrcode};
	BackgroundWorker worker = process_describe("recorder", "incql_stranded_main", (Datum) 0);
	BackgroundWorkerHandle *handle;

	memcpy(worker.bgw_extra, &errand, sizeof(errand));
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
