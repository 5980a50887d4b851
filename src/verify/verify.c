/*
 * incql.verify().
 */
#include "postgres.h"

#include "common/arguments.h"
#include "reduce/project.h"
#include "store/run.h"
#include "verify/engine.h"
#include "verify/request.h"
#include "verify/sandbox.h"
#include "verify/schema.h"

int64
engine_open(FunctionCallInfo fcinfo)
{
	Request request = {.assertion = required_text(fcinfo, 0, "assertion"),
					   .definition.key = optional_texts(fcinfo, 3, "key"),
					   .has_key = !PG_ARGISNULL(3),
					   .definition.partition_by = optional_texts(fcinfo, 4, "partition_by"),
					   .has_partition_by = !PG_ARGISNULL(4),
					   .options = optional_jsonb(fcinfo, 5),
					   .assurance =
						   PG_ARGISNULL(6) ? LABEL_NONE : DatumGetLabel(PG_GETARG_DATUM(6)),
					   .profile = optional_text(fcinfo, 7)};

	if (PG_ARGISNULL(1) != PG_ARGISNULL(2))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("source and target go together"), errdetail("Only one of them is given."),
				errhint("Give both, or neither to run the assertion again."));
	if (!PG_ARGISNULL(1))
	{
		request.definition.relations[SOURCE] = qualified_name(PG_GETARG_OID(1));
		request.definition.relations[TARGET] = qualified_name(PG_GETARG_OID(2));
	}
	else if (assertion_is_set(request.assertion))
		return set_open_again(&request);
	return request_open(request_prepare(&request), 0);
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
