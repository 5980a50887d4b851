/*
 * incql.verify(), and planning without it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/parsenodes.h"

#include "checks/comparison.h"
#include "checks/database_set.h"
#include "checks/kinds.h"
#include "checks/set.h"
#include "reduce/project.h"

static Datum
plan_verification(PG_FUNCTION_ARGS)
{
	Request request = request_from_arguments(fcinfo, 2, 1);
	int64 plan = driver_store_plan(comparison_draft(&request), 0);

	return rows_return(fcinfo,
					   query_write("SELECT * FROM incql.plan_steps($1)", ARGS(arg_int8(plan))));
}

PG_FUNCTION_INFO_V1(incql_plan_verification);
Datum
incql_plan_verification(PG_FUNCTION_ARGS)
{
	return driver_call(plan_verification, fcinfo);
}

static Datum
run_and_project(const RunDraft *draft)
{
	driver_run(driver_open(draft));
	return project_root(draft->assertion);
}

static Datum
verify(PG_FUNCTION_ARGS)
{
	Request request = request_from_arguments(fcinfo, 1, 6);

	return run_and_project(draft_for_request(&request));
}

PG_FUNCTION_INFO_V1(incql_verify);
Datum
incql_verify(PG_FUNCTION_ARGS)
{
	return driver_call(verify, fcinfo);
}

static Datum
verify_schema(PG_FUNCTION_ARGS)
{
	return run_and_project(set_draft_of_schemas(fcinfo));
}

PG_FUNCTION_INFO_V1(incql_verify_schema);
Datum
incql_verify_schema(PG_FUNCTION_ARGS)
{
	return driver_call(verify_schema, fcinfo);
}

static Datum
verify_database(PG_FUNCTION_ARGS)
{
	return run_and_project(set_draft_of_databases(fcinfo));
}

PG_FUNCTION_INFO_V1(incql_verify_database);
Datum
incql_verify_database(PG_FUNCTION_ARGS)
{
	return driver_call(verify_database, fcinfo);
}

/* A procedure, because only a CALL is told whether its caller may commit. */
PG_FUNCTION_INFO_V1(incql_require_own_transaction);
Datum
incql_require_own_transaction(PG_FUNCTION_ARGS)
{
	if (castNode(CallContext, fcinfo->context)->atomic || IsSubTransaction())
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
			errmsg("incql.verify_and_gate() cannot run inside a transaction block or a function"),
			errdetail("It commits the evidence before it gates. Nothing was checked."),
			errhint("Call it by itself with autocommit on, or call incql.verify(), commit, and "
					"call incql.gate()."));
	PG_RETURN_VOID();
}
