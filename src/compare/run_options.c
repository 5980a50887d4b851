/*
 * The options that say which rows to look at this time, and how.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/bytes.h"
#include "compare/run_options.h"
#include "digest/survey.h"

#define MAX_KEPT_ROWS 1000
#define DEFAULT_SETTLE_SECONDS 30

static Wishes
read_wishes(const JsonbValue *given)
{
	return (Wishes){
		.strategy =
			word_position(json_text(json_get(given, "strategy")), strategy_names, STRATEGIES),
		.coverage =
			word_position(json_text(json_get(given, "coverage")), coverage_names, COVERAGES),
		.remedy =
			word_position(json_text(json_get(given, "weak_precondition")), remedy_names, REMEDIES),
		.hash_at = word_position(json_text(json_get(given, "hash_at")), hash_at_names, HASH_PLACES),
		.sample = json_number(json_get(given, "sample"), 0),
		.has_budget = json_get(given, "max_seconds") != NULL,
		.max_seconds = json_number(json_get(given, "max_seconds"), 0),
		.asks_over_budget = json_get(given, "over_budget") != NULL};
}

static RunOptions
read_options(const Jsonb *json)
{
	const JsonbValue *given = json_root(json);
	double settle_seconds = json_number(json_get(given, "settle_seconds"), DEFAULT_SETTLE_SECONDS);

	return (RunOptions){.given = json,
						.buckets = json_int(json_get(given, "buckets"), 0),
						.sample = json_number(json_get(given, "sample"), 1),
						.watermark = {.column = json_text(json_get(given, "watermark_column")),
									  .value.isnull = true},
						.incremental = json_is_true(json_get(given, "incremental")),
						.recheck_failed = json_is_true(json_get(given, "recheck_failed")),
						.live = json_is_true(json_get(given, "live")),
						.settle_milliseconds = (long) (Min(settle_seconds, SECS_PER_DAY) * 1000),
						.keep_rows = json_int(json_get(given, "keep_rows"), 0),
						.wishes = read_wishes(given)};
}

static Arg
read_moment(const char *literal)
{
	TimestampTz moment = DatumGetTimestampTz(DirectFunctionCall3(
		timestamptz_in, CStringGetDatum(literal), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));

	require_valid(!TIMESTAMP_NOT_FINITE(moment), "the watermark is infinite",
				  "A watermark is a point in time.", "Leave it out to compare all rows.");
	return arg_timestamptz(moment);
}

static void
require_fit(bool condition, const char *detail, const char *hint)
{
	require_valid(condition, "the options do not fit together", detail, hint);
}

RunOptions
run_options_parse(const Jsonb *given)
{
	RunOptions options = read_options(given);
	const JsonbValue *mark = json_get(json_root(given), "watermark");

	if (mark != NULL && mark->type == jbvNumeric)
		options.watermark.value = arg_int8(json_int(mark, 0));
	else if (mark != NULL)
	{
		options.watermark.value = read_moment(json_text(mark));
		options.watermark.time_zone = pstrdup(pg_get_timezone_name(session_timezone));
	}
	require_fit(options.sample > 0 && options.sample <= 1,
				"sample is a fraction above 0, and at most 1.",
				"For one row in a hundred, give 0.01.");
	require_fit((mark != NULL) == (options.watermark.column != NULL),
				"watermark and watermark_column go together.", "Give both.");
	require_fit(mark != NULL || !options.incremental,
				"An incremental run goes from the last watermark to a new one.",
				"Give watermark and watermark_column.");
	require_fit(!options.incremental || !options.recheck_failed,
				"incremental and recheck_failed each choose the partitions.", "Make two runs.");
	require_fit(
		mark == NULL || !options.live,
		"A watermark leaves out the rows that are still on their way, and live waits for them.",
		"Give one of the two.");
	require_fit(options.live || json_get(json_root(given), "settle_seconds") == NULL,
				"settle_seconds is the time limit of a live check.", "Give live too.");
	require_fit(options.settle_milliseconds >= 1000, "settle_seconds is at least 1.",
				"Give the longest that the target may take to catch up.");
	require_fit(options.buckets <= MAX_PARTITIONS,
				psprintf("buckets is at most %d.", MAX_PARTITIONS), "Use fewer.");
	require_fit(options.keep_rows <= MAX_KEPT_ROWS,
				psprintf("keep_rows is at most %d.", MAX_KEPT_ROWS),
				"incql.diff() shows any number of rows.");
	return options;
}

RunOptions
run_options_recorded(const Jsonb *binding, Arg watermark, Arg position)
{
	const JsonbValue *root = json_root(binding);
	JsonbValue *given = json_get(root, "options");
	RunOptions options = read_options(json_is_object(given) ? JsonbValueToJsonb(given) : NULL);

	options.watermark.value = !watermark.isnull ? watermark : position;
	options.watermark.time_zone = json_text(json_get(root, "time_zone"));
	options.partition_by = json_text(json_get(root, "partition_by"));
	options.partitions = json_texts(json_get(root, "partitions"));
	return options;
}

void
run_options_record(JsonBuilder *binding, const RunOptions *options)
{
	json_add_jsonb(binding, "options", options->given);
	json_add_text(binding, "time_zone", options->watermark.time_zone);
	json_add_text(binding, "partition_by", options->partition_by);
	if (options->partitions != NIL)
		json_add_texts(binding, "partitions", options->partitions);
}

bool
watermarks_are_comparable(const Watermark *a, const Watermark *b)
{
	return a->column != NULL && same_text(a->column, b->column) &&
		   same_text(a->time_zone, b->time_zone);
}
