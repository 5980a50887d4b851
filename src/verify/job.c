/*
 * An engine run, as read back from its records, and what its own options mean.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/json.h"
#include "verify/job.h"
#include "verify/scan.h"

#define MAX_KEPT_ROWS 1000

static List *
strings_of(const JsonbValue *array)
{
	List *strings = NIL;
	ListCell *cell;

	foreach(cell, json_elements(array))
		strings = lappend(strings, json_text(lfirst(cell)));
	return strings;
}

Jsonb *
definition_to_json(const Definition *definition)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	for_each_side(side)
		json_add_text(&builder, side_names[side], definition->relations[side]);
	json_add_texts(&builder, "key", definition->key);
	json_add_texts(&builder, "partition_by", definition->partition_by);
	if (definition->buckets != 0)
		json_add_int(&builder, "buckets", definition->buckets);
	if (definition->in_schema)
		json_add_bool(&builder, "in_schema", true);
	return json_finish(&builder);
}

Definition
definition_from_json(const Jsonb *json)
{
	JsonbValue *root = json_root(json);

	return (Definition){
		.relations = {json_text(json_get(root, "source")), json_text(json_get(root, "target"))},
		.key = strings_of(json_get(root, "key")),
		.partition_by = strings_of(json_get(root, "partition_by")),
		.buckets = json_int(json_get(root, "buckets"), 0),
		.in_schema = json_is_true(json_get(root, "in_schema"))};
}

const char *
definition_check(const Definition *definition)
{
	return definition_mode(definition) == MODE_AGGREGATE ? "aggregates" : "rows";
}

const char *
job_check(const Job *job)
{
	return job->is_of_sequences ? "position" : definition_check(&job->definition);
}

bool
job_takes_shortcut(const Job *job)
{
	return job->plan.strategy == ROW_COUNT ||
		   (job->plan.strategy == AGGREGATE && definition_mode(&job->definition) != MODE_AGGREGATE);
}

static JobPlan
load_plan(int64 run)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.plan_of_run($1)", ARGS(arg_int8(run)));

	if (rows->count == 0)
		return (JobPlan){0};
	return (JobPlan){.evidence = rows_texts(rows, 0, 0),
					 .strategy = word_position(rows_text(rows, 0, 1), strategy_names, STRATEGIES),
					 .checks_key = rows_bool(rows, 0, 2),
					 .proof_artifact = rows_int8(rows, 0, 3),
					 .is_blocked = rows_bool(rows, 0, 4),
					 .is_approved = rows_bool(rows, 0, 5),
					 .diagnostics = rows_jsonb(rows, 0, 6)};
}

Job *
job_load(int64 run)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.engine_job($1)", ARGS(arg_int8(run)));
	Job *job = palloc0(sizeof(Job));

	job->run = run_load(run);
	if (rows->count == 0)
		elog(ERROR, "run %lld is not the engine's", (long long) run);

	JsonbValue *binding = json_root(rows_jsonb(rows, 0, 2));

	job->definition = definition_from_json(rows_jsonb(rows, 0, 0));
	job->definition.equality = rows_jsonb(rows, 0, 1);
	job->is_of_sequences = json_is_true(json_get(json_root(rows_jsonb(rows, 0, 0)), "sequences"));
	job->options = JsonbValueToJsonb(json_get(binding, "options"));
	job->time_zone = json_text(json_get(binding, "time_zone"));
	job->covers_all = rows_bool(rows, 0, 3);
	job->plan = load_plan(run);
	return job;
}

const JsonbValue *
job_option(const Job *job, const char *name)
{
	return json_get(json_root(job->options), name);
}

Arg
options_watermark(const Jsonb *run_options)
{
	const JsonbValue *value = json_get(json_root(run_options), "watermark");

	if (value == NULL)
		return (Arg){.isnull = true};
	if (value->type == jbvNumeric)
		return arg_int8(json_int(value, 0));

	TimestampTz moment =
		DatumGetTimestampTz(DirectFunctionCall3(timestamptz_in, CStringGetDatum(json_text(value)),
												ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));

	if (TIMESTAMP_NOT_FINITE(moment))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the watermark is infinite"), errdetail("A watermark is a point in time."),
				errhint("Leave it out to compare all rows."));
	return arg_timestamptz(moment);
}

double
options_number(const Jsonb *run_options, const char *name, double otherwise)
{
	const JsonbValue *value = json_get(json_root(run_options), name);

	return value == NULL ? otherwise
						 : DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow,
															  NumericGetDatum(value->val.numeric)));
}

Selection
options_selection(Comparison *comparison, const Jsonb *run_options, Arg watermark,
				  const char *time_zone)
{
	double fraction = options_number(run_options, "sample", 1);
	Selection selection = {.time_zone = time_zone};

	if (fraction < 1)
		selection.sample = Max((int64) (fraction * 4294967296.0), 1);
	if (!watermark.isnull)
		selection.skip_keys = scan_late_keys(comparison, watermark, time_zone);
	return selection;
}

static void
require_fit(bool condition, const char *detail, const char *hint)
{
	require_valid(condition, "the options do not fit together", detail, hint);
}

void
options_require_consistent(const Jsonb *run_options, const Definition *definition)
{
	JsonbValue *root = json_root(run_options);
	double fraction = options_number(run_options, "sample", 1);
	bool has_watermark = json_get(root, "watermark") != NULL;
	bool is_aggregate = definition_mode(definition) == MODE_AGGREGATE;

	require_fit(fraction > 0 && fraction <= 1, "sample is a fraction above 0, and at most 1.",
				"For one row in a hundred, give 0.01.");
	require_fit(has_watermark == (json_get(root, "watermark_column") != NULL),
				"watermark and watermark_column go together.", "Give both.");
	require_fit(has_watermark || json_get(root, "incremental") == NULL,
				"An incremental run goes from the last watermark to a new one.",
				"Give watermark and watermark_column.");
	require_fit(json_get(root, "incremental") == NULL || json_get(root, "recheck_failed") == NULL,
				"incremental and recheck_failed each choose the partitions.", "Make two runs.");
	require_fit(!is_aggregate || (fraction == 1 && definition->buckets <= 1),
				"Aggregates are taken over whole partitions.", "Leave out sample and buckets.");
	require_fit(definition->buckets <= MAX_PARTITIONS,
				psprintf("buckets is at most %d.", MAX_PARTITIONS), "Use fewer.");
	require_fit(json_int(json_get(root, "keep_rows"), 0) <= MAX_KEPT_ROWS,
				psprintf("keep_rows is at most %d.", MAX_KEPT_ROWS),
				"incql.diff() shows any number of rows.");
}
