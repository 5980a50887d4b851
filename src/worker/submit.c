/*
 * incql.submit() and the calls that go with it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "checks/database_set.h"
#include "checks/kinds.h"
#include "checks/set.h"
#include "common/arguments.h"
#include "common/errors.h"
#include "common/query.h"
#include "run/driver.h"
#include "worker/dispatch.h"
#include "common/process.h"

#define SHORTEST_PAUSE_MILLISECONDS 5
#define LONGEST_PAUSE_MILLISECONDS 250

/* A runner connects as the session did, and then takes the current role, as the session did. */
static int64
submit(int64 run)
{
	Rows *login = query_write("SELECT incql_internal.submit_run($1, $2, $3, $4)",
							  ARGS(arg_int8(run), arg_oid(GetUserId()), arg_oid(GetSessionUserId()),
								   arg_oid(GetAuthenticatedUserId())));

	dispatch_at_commit(run, (Oid) rows_int8(login, 0, 0));
	return run;
}

static void
require_shared(FunctionCallInfo fcinfo, int position)
{
	if (!PG_ARGISNULL(position) && get_rel_name(PG_GETARG_OID(position)) != NULL &&
		get_rel_persistence(PG_GETARG_OID(position)) == RELPERSISTENCE_TEMP)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot submit a check of the temporary relation \"%s\"",
					   get_rel_name(PG_GETARG_OID(position))),
				errdetail("Another process runs the check, and could not read it."),
				errhint("Call incql.verify()."));
}

static Datum
submit_request(PG_FUNCTION_ARGS)
{
	require_shared(fcinfo, 1);
	require_shared(fcinfo, 2);

	Request request = request_from_arguments(fcinfo, 1, 6);

	PG_RETURN_INT64(submit(driver_open(draft_for_request(&request))));
}

PG_FUNCTION_INFO_V1(incql_submit);
Datum
incql_submit(PG_FUNCTION_ARGS)
{
	return driver_call(submit_request, fcinfo);
}

static Datum
submit_schemas(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(submit(driver_open(set_draft_of_schemas(fcinfo))));
}

PG_FUNCTION_INFO_V1(incql_submit_schema);
Datum
incql_submit_schema(PG_FUNCTION_ARGS)
{
	return driver_call(submit_schemas, fcinfo);
}

static Datum
submit_databases(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(submit(driver_open(set_draft_of_databases(fcinfo))));
}

PG_FUNCTION_INFO_V1(incql_submit_database);
Datum
incql_submit_database(PG_FUNCTION_ARGS)
{
	return driver_call(submit_databases, fcinfo);
}

PG_FUNCTION_INFO_V1(incql_resume);
Datum
incql_resume(PG_FUNCTION_ARGS)
{
	require_argument(PG_ARGISNULL(0), "run");

	bool is_open = rows_bool(query_write("SELECT incql_internal.may_steer($1, false)",
										 ARGS(arg_int8(PG_GETARG_INT64(0)))),
							 0, 0);

	if (is_open)
		(void) submit(PG_GETARG_INT64(0));
	PG_RETURN_BOOL(is_open);
}

PG_FUNCTION_INFO_V1(incql_cancel);
Datum
incql_cancel(PG_FUNCTION_ARGS)
{
	require_argument(PG_ARGISNULL(0), "run");

	Arg run = arg_int8(PG_GETARG_INT64(0));

	if (!rows_bool(query_write("SELECT incql_internal.may_steer($1, true)", ARGS(run)), 0, 0))
		PG_RETURN_BOOL(false);
	(void) query_write("SELECT incql_internal.withdraw_submission($1)", ARGS(run));
	driver_fail(PG_GETARG_INT64(0), &(ErrorData){.sqlerrcode = ERRCODE_QUERY_CANCELED,
												 .message = "the run was cancelled"});
	PG_RETURN_BOOL(true);
}

/* It looks past the transaction's snapshot, which might never show the ending. */
static bool
has_ended(int64 run)
{
	bool isnull;

	PushActiveSnapshot(GetLatestSnapshot());

	Rows *rows = query_read("SELECT * FROM incql_internal.awaited_run($1)", ARGS(arg_int8(run)));
	bool ended = rows_bool(rows, 0, 0);
	Datum submitted_by = rows_datum(rows, 0, 1, &isnull);

	if (!ended && !isnull &&
		TransactionIdIsCurrentTransactionId(DatumGetTransactionId(submitted_by)))
		ereport(ERROR, errcode(ERRCODE_INCQL_WOULD_WAIT_FOR_EVER),
				errmsg("run %lld cannot start before this transaction commits", (long long) run),
				errdetail("It was submitted here, so no other process can see it yet."),
				errhint("Commit before waiting, or call incql.verify()."));
	if (!ended && !RecoveryInProgress())
		(void) dispatch_runs();
	PopActiveSnapshot();
	return ended;
}

PG_FUNCTION_INFO_V1(incql_wait);
Datum
incql_wait(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = DT_NOEND;
	TimestampTz began = GetCurrentTimestamp();
	bool ended;

	require_argument(PG_ARGISNULL(0), "run");
	if (!PG_ARGISNULL(1))
		deadline = DatumGetTimestampTz(
			DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(GetCurrentTimestamp()),
								PG_GETARG_DATUM(1)));
	CommandCounterIncrement();

	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	while (!(ended = has_ended(PG_GETARG_INT64(0))) && GetCurrentTimestamp() < deadline)
	{
		/* So the ending is noticed late by only a small part of the run's own time. */
		long pause = TimestampDifferenceMilliseconds(began, GetCurrentTimestamp()) / 32;

		MemoryContextReset(memory);
		pause = Min(Max(pause, SHORTEST_PAUSE_MILLISECONDS), LONGEST_PAUSE_MILLISECONDS);
		process_sleep_until(Min(deadline, in_milliseconds((int) pause)));
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
	PG_RETURN_BOOL(ended);
}
