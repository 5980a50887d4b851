/*
 * What has lifted each failure, so that pruning can keep it.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "reduce/load.h"
#include "reduce/reducer.h"

static void
keep_lifter(void *argument, int64 observation, int64 run)
{
	ReturnSetInfo *result = argument;

	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){Int64GetDatum(observation), Int64GetDatum(run)},
						 (bool[]){observation == 0, run == 0});
}

static void
ignore_scope(const Evidence *evidence, const ScopeState *state, void *argument)
{
}

PG_FUNCTION_INFO_V1(incql_lifters);
Datum
incql_lifters(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);

	/* Earlier pruning has kept every failure and its lifter, so this much of the past is known. */
	Evidence *evidence =
		evidence_load(text_to_cstring(PG_GETARG_TEXT_PP(0)),
					  (View){.as_of = PG_GETARG_TIMESTAMPTZ(1), .accepts_pruned = true});

	if (evidence == NULL)
		return (Datum) 0;
	evidence->note_lifter = keep_lifter;
	evidence->note_argument = fcinfo->resultinfo;
	if (evidence->members == NIL)
		reduce(evidence, ignore_scope, NULL);
	MemoryContextDelete(evidence->memory);
	return (Datum) 0;
}
