/*
 * incql.verify(), and planning without it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/parsenodes.h"

#include "common/arguments.h"
#include "reduce/project.h"
#include "store/run.h"
#include "verify/engine.h"
#include "verify/request.h"
#include "verify/sandbox.h"
#include "verify/schema.h"

/* The positions are those of source, which the next four follow, and of assurance. */
static Request
read_request(FunctionCallInfo fcinfo, int source, int assurance)
{
	Request request = {
		.assertion = required_text(fcinfo, 0, "assertion"),
		.definition.key = optional_texts(fcinfo, source + 2, "key"),
		.has_key = !PG_ARGISNULL(source + 2),
		.definition.partition_by = optional_texts(fcinfo, source + 3, "partition_by"),
		.has_partition_by = !PG_ARGISNULL(source + 3),
		.options = optional_jsonb(fcinfo, source + 4),
		.assurance =
			PG_ARGISNULL(assurance) ? LABEL_NONE : DatumGetLabel(PG_GETARG_DATUM(assurance)),
		.profile = optional_text(fcinfo, 7)};

	if (PG_ARGISNULL(source) != PG_ARGISNULL(source + 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("source and target go together"), errdetail("Only one of them is given."),
				errhint("Give both, or neither to run the assertion again."));
	for_each_side(side)
		if (!PG_ARGISNULL(source))
			request.definition.relations[side] = qualified_name(PG_GETARG_OID(source + side));
	return request;
}

int64
engine_open(FunctionCallInfo fcinfo)
{
	Request request = read_request(fcinfo, 1, 6);

	if (request.definition.relations[SOURCE] == NULL && assertion_is_set(request.assertion))
		return set_open_again(&request);
	return request_open(request_prepare(&request), 0);
}

PG_FUNCTION_INFO_V1(incql_plan_verification);
Datum
incql_plan_verification(PG_FUNCTION_ARGS)
{
	Request request = read_request(fcinfo, 2, 1);
	int64 plan = request_plan_only(request_prepare(&request));

	return rows_return(fcinfo,
					   query_write("SELECT * FROM incql.plan_steps($1)", ARGS(arg_int8(plan))));
}

static Datum
run_and_project(int64 run)
{
	engine_run(run);
	return project_root(run_load(run)->assertion);
}

PG_FUNCTION_INFO_V1(incql_verify);
Datum
incql_verify(PG_FUNCTION_ARGS)
{
	return run_and_project(engine_open(fcinfo));
}

PG_FUNCTION_INFO_V1(incql_verify_schema);
Datum
incql_verify_schema(PG_FUNCTION_ARGS)
{
	return run_and_project(engine_open_schema(fcinfo));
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
