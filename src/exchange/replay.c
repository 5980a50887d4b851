/*
 * Reducing a bundle's observations by the projection rule, without storing them.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "reduce/context.h"
#include "reduce/fact_reader.h"
#include "reduce/project.h"

typedef enum ReplayArgument
{
	ARGUMENT_ASSERTION,
	ARGUMENT_REVISION,
	ARGUMENT_REQUIRED_CHECKS,
	ARGUMENT_PROFILE,
	ARGUMENT_PROFILE_VERSION,
	ARGUMENT_PROFILE_IS_EXACT,
	ARGUMENT_SIDE_PROFILES_DIFFER,
	ARGUMENT_OTHER_PROFILES_RUN,
	ARGUMENT_AS_OF,
	ARGUMENT_OBSERVATIONS,
	ARGUMENT_RULE_VERSION,
	ARGUMENT_COUNT
} ReplayArgument;

static GivenRows *
given_rows(ArrayType *observations)
{
	GivenRows *given = palloc(sizeof(GivenRows));

	deconstruct_array(observations, ARR_ELEMTYPE(observations), -1, false, TYPALIGN_DOUBLE,
					  &given->rows, NULL, &given->count);
	return given;
}

PG_FUNCTION_INFO_V1(incql_reduce_given);
Datum
incql_reduce_given(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	for (int i = 0; i < ARGUMENT_COUNT; i++)
		if (PG_ARGISNULL(i) && i != ARGUMENT_PROFILE)
			elog(ERROR, "argument %d of a replay is NULL", i + 1);
	InitMaterializedSRF(fcinfo, 0);

	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql replay", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	Evidence evidence = {.assertion = optional_text(fcinfo, ARGUMENT_ASSERTION),
						 .rule_version =
							 PG_GETARG_INT32(ARGUMENT_RULE_VERSION) == 1 ? 1 : RULE_VERSION,
						 .revision = PG_GETARG_INT32(ARGUMENT_REVISION),
						 .profile = optional_text(fcinfo, ARGUMENT_PROFILE),
						 .profile_version = PG_GETARG_INT32(ARGUMENT_PROFILE_VERSION),
						 .profile_is_exact = PG_GETARG_BOOL(ARGUMENT_PROFILE_IS_EXACT),
						 .side_profiles_differ = PG_GETARG_BOOL(ARGUMENT_SIDE_PROFILES_DIFFER),
						 .other_profiles_run = PG_GETARG_INT64(ARGUMENT_OTHER_PROFILES_RUN),
						 .given = given_rows(PG_GETARG_ARRAYTYPE_P(ARGUMENT_OBSERVATIONS)),
						 .now = PG_GETARG_TIMESTAMPTZ(ARGUMENT_AS_OF),
						 .as_of = PG_GETARG_TIMESTAMPTZ(ARGUMENT_AS_OF),
						 .checks = intern_create(),
						 .last_shown = palloc0(sizeof(ShownContext)),
						 .memory = memory};

	foreach(cell, optional_texts(fcinfo, ARGUMENT_REQUIRED_CHECKS, "required_checks"))
		evidence.required_checks = lappend(evidence.required_checks,
										   (void *) intern_string(evidence.checks, lfirst(cell)));
	MemoryContextSwitchTo(outer);
	project_into(result->setResult, result->setDesc, &evidence);
	MemoryContextDelete(memory);
	return (Datum) 0;
}
