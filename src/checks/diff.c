/*
 * Listing the rows that differ: incql.diff() of two relations, and incql.differences() of a
 * recorded comparison or set.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "checks/comparison.h"
#include "checks/recorded.h"
#include "common/arguments.h"
#include "common/arrays.h"
#include "common/user_tables.h"
#include "compare/options.h"
#include "compare/shown.h"
#include "compare/watermark.h"
#include "remote/connection.h"
#include "run/trust.h"

/* The result of either function. Its last column is "truncated". */
typedef struct DiffResult
{
	ReturnSetInfo *info;
	int64 max_rows;
	int64 rows;
	bool is_truncated;
} DiffResult;

typedef struct Diff
{
	DiffResult result;
	Definition definition;
	RunOptions options;
	List *readers;
} Diff;

typedef struct RecordedDiff
{
	DiffResult result;
	Recorded *recorded; /* the one at hand */
} RecordedDiff;

static DiffResult
result_begin(FunctionCallInfo fcinfo, int max_rows)
{
	DiffResult result = {.info = (ReturnSetInfo *) fcinfo->resultinfo,
						 .max_rows =
							 PG_ARGISNULL(max_rows) ? PG_INT64_MAX : PG_GETARG_INT64(max_rows)};

	require_valid(result.max_rows > 0, "max_rows must be positive",
				  "No rows would read as no differences.", "Leave it out for all of them.");
	InitMaterializedSRF(fcinfo, 0);
	return result;
}

/* Call it once for each row, before the work of showing the row. */
static bool
result_has_room(DiffResult *result)
{
	result->is_truncated = result->rows++ >= result->max_rows;
	return !result->is_truncated;
}

/* Takes the columns before "truncated", each of a type that is passed by reference. */
static void
result_add(DiffResult *result, const void *const *columns)
{
	TupleDesc descriptor = result->info->setDesc;
	Datum *values = palloc0(sizeof(Datum) * descriptor->natts);
	bool *nulls = palloc0(sizeof(bool) * descriptor->natts);

	for (int i = 0; i < descriptor->natts - 1; i++)
	{
		values[i] = PointerGetDatum(columns[i]);
		nulls[i] = columns[i] == NULL;
	}
	tuplestore_putvalues(result->info->setResult, descriptor, values, nulls);
}

/* Only at the end is it known that there were more. */
static Datum
result_end(DiffResult *result)
{
	ReturnSetInfo *info = result->info;

	if (!result->is_truncated)
		return (Datum) 0;

	MemoryContext outer = MemoryContextSwitchTo(info->econtext->ecxt_per_query_memory);
	Tuplestorestate *marked =
		tuplestore_begin_heap((info->allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(info->setDesc, &TTSOpsMinimalTuple);

	MemoryContextSwitchTo(outer);
	while (tuplestore_gettupleslot(info->setResult, true, false, slot))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		slot->tts_values[info->setDesc->natts - 1] = BoolGetDatum(true);
		tuplestore_putvalues(marked, info->setDesc, slot->tts_values, slot->tts_isnull);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(info->setResult);
	info->setResult = marked;
	ereport(WARNING, errmsg("there are more than %lld differences", (long long) result->max_rows),
			errdetail("The result is cut off by max_rows."),
			errhint("incql.verify() counts them all."));
	return (Datum) 0;
}

static void *
names_or_null(const List *names)
{
	return names != NIL ? DatumGetPointer(strings_to_array(names)) : NULL;
}

static bool
add_whole_rows(const Difference *difference, void *result)
{
	if (!result_has_room(result))
		return false;

	Shown shown = show_rows(difference);

	result_add(result, (const void *[]){cstring_to_text(difference->kind), show_key(difference),
										names_or_null(show_changed_columns(difference)),
										shown.sides[SOURCE], shown.sides[TARGET]});
	return true;
}

static void
diff_relations(void *argument)
{
	Diff *diff = argument;
	Comparison *comparison =
		comparison_resolve(&diff->definition, diff->readers, diff->options.watermark.column);

	comparison_inspect(comparison);
	refuse_obstacles(comparison);

	PairScan *scan = scan_survey(comparison, selection_for_options(comparison, &diff->options));

	scan_require_rows(scan);
	differences_find(scan, add_whole_rows, &diff->result, false);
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

static Datum
diff_of_arguments(PG_FUNCTION_ARGS)
{
	Options options = options_parse(optional_jsonb(fcinfo, 3));

	require_argument(PG_ARGISNULL(0), "source");
	require_argument(PG_ARGISNULL(1), "target");

	Diff diff = {
		.result = result_begin(fcinfo, 4),
		.definition = {
			.relations = {qualified_name(PG_GETARG_OID(0)), qualified_name(PG_GETARG_OID(1))},
			.key = optional_texts(fcinfo, 2, "key"),
			.equality = equality_to_use(options.equality, optional_text(fcinfo, 5))}};

	refuse_options_of_runs(options.run);
	diff.options = run_options_parse(options.run);
	comparison_require_fit(&diff.definition, &diff.options);
	diff.readers = definition_open_readers(&diff.definition);
	sandbox_run(readers_relations(diff.readers), diff_relations, &diff);
	return result_end(&diff.result);
}

static bool
add_changes(const Difference *difference, void *argument)
{
	RecordedDiff *diff = argument;
	const char *assertion = diff->recorded->assertion;

	if (!result_has_room(&diff->result))
		return false;

	char *scope = psprintf("%s%s", assertion, difference->partition->scope);
	Shown shown = show_changes(difference);

	result_add(&diff->result,
			   (const void *[]){cstring_to_text(assertion), cstring_to_text(scope),
								cstring_to_text(difference->kind), show_key(difference),
								names_or_null(show_changed_columns(difference)),
								shown.sides[SOURCE], shown.sides[TARGET]});
	return true;
}

/* A member whose rows cannot be listed gets a row of its own, so that no rows means equal. */
static void
add_whole_table(RecordedDiff *diff, const char *kind, const List *columns)
{
	text *assertion = cstring_to_text(diff->recorded->assertion);

	if (result_has_room(&diff->result))
		result_add(&diff->result, (const void *[]){assertion, assertion, cstring_to_text(kind),
												   NULL, names_or_null(columns), NULL, NULL});
}

static void
diff_recorded(Comparison *comparison, void *argument)
{
	RecordedDiff *diff = argument;
	List *columns = NIL;
	ListCell *cell;

	if (!diff->recorded->is_member)
		refuse_obstacles(comparison);
	foreach(cell, comparison->obstacles)
		columns = list_concat(columns, json_texts(json_get(json_root(lfirst(cell)), "columns")));
	if (comparison->obstacles != NIL)
		add_whole_table(diff, "unsupported", columns);
	else
		differences_find(recorded_survey(diff->recorded, comparison), add_changes, diff, false);
}

static void
diff_member(RecordedDiff *diff)
{
	recorded_load_state(diff->recorded);

	ErrorData *error = recorded_read(diff->recorded, diff_recorded, diff);

	if (diff->recorded->absent != SIDES)
		add_whole_table(diff, diff->recorded->absent == TARGET ? "table_missing" : "table_extra",
						NIL);
	if (error == NULL)
		return;
	if (!recorded_is_unreadable(diff->recorded, error))
		ReThrowError(error);
	ereport(WARNING, errcode(error->sqlerrcode),
			errmsg("the rows of \"%s\" could not be read", diff->recorded->assertion),
			errdetail_internal("%s", error->message));
	add_whole_table(diff, "errored", NIL);
}

static Datum
differences(PG_FUNCTION_ARGS)
{
	char *assertion = required_text(fcinfo, 0, "assertion");
	RecordedDiff diff = {.result = result_begin(fcinfo, 1)};
	ListCell *cell;

	foreach(cell, recorded_checks(assertion, "differences"))
	{
		diff.recorded = lfirst(cell);
		require_valid(diff.recorded->compares_rows || diff.recorded->is_member,
					  psprintf("\"%s\" does not compare rows", assertion),
					  "It is about sequences, definitions or large objects.",
					  "incql.current_state says what differs there.");
		if (!diff.result.is_truncated && diff.recorded->compares_rows)
			diff_member(&diff);
	}
	return result_end(&diff.result);
}

PG_FUNCTION_INFO_V1(incql_diff);
Datum
incql_diff(PG_FUNCTION_ARGS)
{
	return remote_scope_call(diff_of_arguments, fcinfo);
}

PG_FUNCTION_INFO_V1(incql_differences);
Datum
incql_differences(PG_FUNCTION_ARGS)
{
	return recorded_call(differences, fcinfo);
}
