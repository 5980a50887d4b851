/*
 * incql.approve_run() and incql.reject_run(). Neither reads a table: the run's owner does that.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "common/arguments.h"
#include "common/query.h"
#include "run/driver.h"
#include "worker/dispatch.h"

static void
decide(FunctionCallInfo fcinfo, bool approves)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.decide_run($1, $2, $3)",
							 ARGS(arg_datum(INT8OID, PG_GETARG_DATUM(0), PG_ARGISNULL(0)),
								  arg_text(approves ? "approved" : "rejected"),
								  arg_text(optional_text(fcinfo, 1))));
	int64 whole = rows_int8(rows, 0, 1);

	for (int i = 0; i < rows->count && !approves; i++)
		driver_fail(rows_int8(rows, i, 0),
					&(ErrorData){.sqlerrcode = ERRCODE_QUERY_CANCELED,
								 .message = "an approver rejected the plan"});

	/* A runner also takes a rejected run off the queue. */
	if (!rows_isnull(rows, 0, 2))
		dispatch_at_commit(whole, (Oid) rows_int8(rows, 0, 2));
	else if (driver_open_parts(whole) == NIL)
		driver_finish(whole);
}

PG_FUNCTION_INFO_V1(incql_approve_run);
Datum
incql_approve_run(PG_FUNCTION_ARGS)
{
	decide(fcinfo, true);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(incql_reject_run);
Datum
incql_reject_run(PG_FUNCTION_ARGS)
{
	decide(fcinfo, false);
	PG_RETURN_VOID();
}
