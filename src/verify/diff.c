/*
 * incql.diff().
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/json.h"
#include "verify/differences.h"
#include "verify/job.h"
#include "verify/options.h"
#include "verify/request.h"
#include "verify/sandbox.h"

#define DIFF_COLUMNS 6

typedef struct Diff
{
	Definition definition;
	Jsonb *run_options;
	Arg watermark;
	const char *time_zone;
	int64 rows_left;
	bool truncated;
	TupleDesc descriptor;
	Tuplestorestate *rows;
} Diff;

static bool
keep_difference(const Difference *difference, void *argument)
{
	Diff *diff = argument;

	diff->truncated = diff->rows_left-- == 0;
	if (diff->truncated)
		return false;

	Datum values[DIFF_COLUMNS] = {
		CStringGetTextDatum(difference->kind),	   PointerGetDatum(difference->key),
		strings_to_array(difference->columns),	   PointerGetDatum(difference->rows[SOURCE]),
		PointerGetDatum(difference->rows[TARGET]), BoolGetDatum(false)};
	bool nulls[DIFF_COLUMNS] = {false,
								difference->key == NULL,
								difference->columns == NIL,
								difference->rows[SOURCE] == NULL,
								difference->rows[TARGET] == NULL,
								false};

	tuplestore_putvalues(diff->rows, diff->descriptor, values, nulls);
	return true;
}

static void
refuse_obstacles(List *obstacles)
{
	List *messages = NIL;
	ListCell *cell;

	foreach(cell, obstacles)
		messages = lappend(messages, json_text(json_get(json_root(lfirst(cell)), "message")));
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("the relations cannot be compared"),
			errdetail("%s", strings_join(messages, "\n")),
			errhint("%s", json_text(json_get(json_root(linitial(obstacles)), "hint"))));
}

static void
find_differences(void *argument)
{
	Diff *diff = argument;
	Comparison *comparison = comparison_resolve(
		&diff->definition, json_text(json_get(json_root(diff->run_options), "watermark_column")));

	if (comparison->obstacles != NIL)
		refuse_obstacles(comparison->obstacles);

	PairScan *scan = scan_survey(comparison, options_selection(comparison, diff->run_options,
															   diff->watermark, diff->time_zone));

	scan_require_rows(scan);
	differences_find(scan, keep_difference, diff, false);
}

/* Only at the end is it known that there were more. */
static Tuplestorestate *
marked_as_truncated(const Diff *diff, ReturnSetInfo *result)
{
	MemoryContext outer = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	Tuplestorestate *marked = tuplestore_begin_heap(
		(result->allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(diff->descriptor, &TTSOpsMinimalTuple);

	MemoryContextSwitchTo(outer);
	while (tuplestore_gettupleslot(diff->rows, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		slot->tts_values[DIFF_COLUMNS - 1] = BoolGetDatum(true);
		tuplestore_putvalues(marked, diff->descriptor, slot->tts_values, slot->tts_isnull);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(diff->rows);
	return marked;
}

static void
refuse_options_of_runs(const Jsonb *run_options)
{
	static const char *const only_for_verify[] = {
		"buckets",	"incremental", "recheck_failed", "keep_rows",		 "strategy",
		"coverage", "max_seconds", "over_budget",	 "weak_precondition"};

	for (size_t i = 0; i < lengthof(only_for_verify); i++)
		if (json_get(json_root(run_options), only_for_verify[i]) != NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("incql.diff() does not take the option \"%s\"", only_for_verify[i]),
					errdetail("It is about recorded runs, and a diff stores nothing."),
					errhint("Leave it out."));
}

PG_FUNCTION_INFO_V1(incql_diff);
Datum
incql_diff(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Options options = options_parse(optional_jsonb(fcinfo, 3));
	int64 max_rows = PG_ARGISNULL(4) ? PG_INT64_MAX : PG_GETARG_INT64(4);

	require_argument(PG_ARGISNULL(0), "source");
	require_argument(PG_ARGISNULL(1), "target");
	if (max_rows < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("max_rows must be positive"),
				errdetail("No rows would read as no differences."),
				errhint("Leave it out for all of them."));
	InitMaterializedSRF(fcinfo, 0);

	Diff diff = {
		.definition = {.relations = {qualified_name(PG_GETARG_OID(0)),
									 qualified_name(PG_GETARG_OID(1))},
					   .key = optional_texts(fcinfo, 2, "key"),
					   .equality = request_equality(options.equality, optional_text(fcinfo, 5))},
		.run_options = options.run,
		.watermark = options_watermark(options.run),
		.time_zone = pstrdup(pg_get_timezone_name(session_timezone)),
		.rows_left = max_rows,
		.descriptor = result->setDesc,
		.rows = result->setResult};

	refuse_options_of_runs(options.run);
	options_require_consistent(options.run, &diff.definition);
	sandbox_run(definition_relations(&diff.definition), find_differences, &diff);
	if (diff.truncated)
	{
		result->setResult = marked_as_truncated(&diff, result);
		ereport(WARNING, errmsg("there are more than %lld differences", (long long) max_rows),
				errdetail("The result is cut off by max_rows."),
				errhint("incql.verify() counts them all."));
	}
	return (Datum) 0;
}
