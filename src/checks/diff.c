/*
 * incql.diff().
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "checks/comparison.h"
#include "common/arguments.h"
#include "common/arrays.h"
#include "common/user_tables.h"
#include "compare/differences.h"
#include "compare/options.h"
#include "compare/watermark.h"
#include "run/trust.h"

#define DIFF_COLUMNS 6

typedef struct Diff
{
	Definition definition;
	RunOptions options;
	List *readers;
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
	Comparison *comparison =
		comparison_resolve(&diff->definition, diff->readers, diff->options.watermark.column);

	if (comparison->obstacles != NIL)
		refuse_obstacles(comparison->obstacles);

	PairScan *scan = scan_survey(comparison, selection_for_options(comparison, &diff->options));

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
	const char *other = options_other_than(
		run_options, (const char *[]){"sample", "watermark", "watermark_column", NULL});

	if (other != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("incql.diff() does not take the option \"%s\"", other),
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
					   .equality = equality_to_use(options.equality, optional_text(fcinfo, 5))},
		.rows_left = max_rows,
		.descriptor = result->setDesc,
		.rows = result->setResult};

	refuse_options_of_runs(options.run);
	diff.options = run_options_parse(options.run);
	comparison_require_fit(&diff.definition, &diff.options);
	diff.readers = definition_open_readers(&diff.definition);
	sandbox_run(readers_relations(diff.readers), find_differences, &diff);
	if (diff.truncated)
	{
		result->setResult = marked_as_truncated(&diff, result);
		ereport(WARNING, errmsg("there are more than %lld differences", (long long) max_rows),
				errdetail("The result is cut off by max_rows."),
				errhint("incql.verify() counts them all."));
	}
	return (Datum) 0;
}
