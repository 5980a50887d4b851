/*
 * From a caller's arguments to an assertion, a profile and an open run.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/arguments.h"
#include "common/json.h"
#include "verify/job.h"
#include "verify/options.h"
#include "verify/planning.h"
#include "verify/record.h"
#include "verify/request.h"
#include "verify/sandbox.h"

struct Prepared
{
	Definition definition;
	Jsonb *run_options;
	Arg watermark;
	int64 assertion_id;
	const char *profile;	/* name@version */
	Comparison *comparison; /* NULL if it could not be resolved ahead of the run */
	Planning planning;
	CheckPlan *plan;
};

void
require_trusted_author(const char *author, const char *what)
{
	if (!is_trusted_author(author))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("%s would run another role's SQL with your rights", what),
				errdetail("\"%s\" defined it, and it has expressions, or reads a relation that can "
						  "run code or that they may not read.",
						  author),
				errhint("Give the relations, the key, the partitions and the options yourself."));
}

const Jsonb *
request_equality(const Jsonb *given, const char *profile)
{
	if (profile == NULL)
		return given;
	if (!options_are_empty(given))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a named profile takes no further equality options"),
				errdetail("The evidence would name a profile that it was not checked under."),
				errhint("Declare a profile that has them all, or leave profile out."));

	Rows *rows =
		query_read("SELECT * FROM incql_internal.profile_to_run($1)", ARGS(arg_text(profile)));
	Jsonb *equality = rows_jsonb(rows, 0, 0);

	if (options_hold_sql(equality) && !rows_bool(rows, 0, 2))
		require_trusted_author(rows_text(rows, 0, 1), psprintf("profile \"%s\"", profile));
	return equality;
}

static char *
store_profile(const char *name, const Jsonb *equality, const char *algorithm,
			  const char *description)
{
	Jsonb *redacted = equality != NULL ? options_redacted(equality) : NULL;
	Rows *rows = query_write("SELECT incql_internal.store_profile($1, $2, $3, $4, $5, $6)",
							 ARGS(arg_text(name), arg_jsonb(redacted), arg_jsonb(equality),
								  arg_bool(equality != NULL && options_are_exact(equality)),
								  arg_text(algorithm), arg_text(description)));

	return rows_text(rows, 0, 0);
}

PG_FUNCTION_INFO_V1(incql_declare_profile);
Datum
incql_declare_profile(PG_FUNCTION_ARGS)
{
	char *name = required_text(fcinfo, 0, "name");
	Options options = options_parse(optional_jsonb(fcinfo, 1));
	char *algorithm = optional_text(fcinfo, 3);

	if (!options_are_empty(options.run) || (algorithm != NULL && !PG_ARGISNULL(1)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("a profile holds only what \"equal\" means"),
			errdetail(
				"It has equality options for the engine, or an outside tool's digest_algorithm."),
			errhint("Give options such as sample, buckets and watermark to incql.verify()."));
	PG_RETURN_TEXT_P(cstring_to_text(store_profile(name, PG_ARGISNULL(1) ? NULL : options.equality,
												   algorithm, optional_text(fcinfo, 2))));
}

static bool
has_column(const char *relation_name, const char *column)
{
	Oid relation = relation_named(relation_name, true);

	return OidIsValid(relation) && get_attnum(relation, column) != InvalidAttrNumber;
}

/* Fills in what the request leaves out from the assertion's current revision and latest run. */
static void
recall(const Request *request, bool has_equality, Prepared *prepared)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.comparison_to_rerun($1)",
							 ARGS(arg_text(request->assertion)));
	Definition stored = definition_from_json(rows_jsonb(rows, 0, 1));
	Definition *definition = &prepared->definition;

	if (rows_bool(rows, 0, 2) && !rows_bool(rows, 0, 4))
		require_trusted_author(rows_text(rows, 0, 3),
							   psprintf("assertion \"%s\"", request->assertion));

	/* Such a table's key may follow the catalogs for anyone, and this one comes from the caller. */
	if (stored.in_schema && request->has_key)
		(void) query_write(
			"SELECT incql_internal.require_own_assertion($1) WHERE $2 <> $3",
			ARGS(arg_text(request->assertion), arg_texts(definition->key), arg_texts(stored.key)));

	for_each_side(side)
		definition->relations[side] = stored.relations[side];
	definition->in_schema = stored.in_schema;
	if (!request->has_key)
		definition->key = stored.key;
	if (!request->has_partition_by)
		definition->partition_by = stored.partition_by;
	if (!has_equality)
		prepared->profile = rows_text(rows, 0, 5);
	if (!has_equality && !request->has_key && !request->has_partition_by &&
		definition->buckets == 0)
		prepared->assertion_id = rows_int8(rows, 0, 0);
	if (definition->buckets == 0)
		definition->buckets = stored.buckets;
}

static void
resolve_ahead(void *argument)
{
	Prepared *prepared = argument;
	Comparison *comparison = prepared->comparison = comparison_resolve(
		&prepared->definition,
		json_text(json_get(json_root(prepared->run_options), "watermark_column")));

	/* Only to see that the watermark fits its column. */
	for_each_side(side)
		if (comparison->watermark != NULL && comparison->watermark->sql[side] != NULL &&
			comparison->obstacles == NIL)
			(void) deparse_keys(comparison, side,
								&(Selection){.past = prepared->watermark, .time_zone = "UTC"});
}

static void
resolve_in_sandbox(void *argument)
{
	sandbox_run(definition_relations(&((Prepared *) argument)->definition), resolve_ahead,
				argument);
}

/*
 * A wrong argument is an error. But a table that has changed since it was declared, or that is
 * one of a schema's and cannot be read, must leave evidence: the run will meet it again.
 */
static void
resolve(Prepared *prepared)
{
	ErrorData *error = attempt(resolve_in_sandbox, prepared);

	if (error == NULL)
		return;

	int code = error->sqlerrcode;
	bool is_denied = code == ERRCODE_INSUFFICIENT_PRIVILEGE && !error_is_row_security(error);
	bool is_unreadable = code == ERRCODE_INSUFFICIENT_PRIVILEGE || code == ERRCODE_UNDEFINED_TABLE;
	bool is_recalled = prepared->assertion_id != 0 && prepared->watermark.isnull;

	prepared->comparison = NULL;
	if (prepared->definition.in_schema && is_unreadable)
		return;
	if (is_denied || (!is_recalled && !error_is_row_security(error) &&
					  code != ERRCODE_T_R_SERIALIZATION_FAILURE))
		ReThrowError(error);
}

static int64
declare(const char *name, const Prepared *prepared)
{
	const Definition *definition = &prepared->definition;
	Definition shown = *definition;
	List *levels = NIL;
	ListCell *cell;

	shown.partition_by = NIL;
	foreach(cell, definition->partition_by)
	{
		char *entry = lfirst(cell);
		bool is_column = has_column(definition->relations[SOURCE], entry) ||
						 has_column(definition->relations[TARGET], entry);

		shown.partition_by = lappend(shown.partition_by, is_column ? entry : redacted_text(entry));
	}
	if (prepared->comparison != NULL)
		foreach(cell, prepared->comparison->partitions)
			levels = lappend(levels, ((Output *) lfirst(cell))->name);
	if (definition->buckets > 1)
		levels = lappend(levels, "bucket");

	Rows *rows = query_write("SELECT incql_internal.declare_comparison($1, $2, $3, $4, $5)",
							 ARGS(arg_text(name), arg_jsonb(definition_to_json(&shown)),
								  arg_jsonb(definition_to_json(definition)), arg_texts(levels),
								  arg_text(definition_check(definition))));

	return rows_int8(rows, 0, 0);
}

/* The run's options, with the fraction that the planner has chosen. */
static Jsonb *
options_for_plan(Jsonb *run_options, const CheckPlan *plan)
{
	if (plan->strategy != SAMPLE || plan->situation->wishes.sample > 0)
		return run_options;
	return DatumGetJsonbP(DirectFunctionCall2(
		jsonb_concat, JsonbPGetDatum(run_options),
		JsonbPGetDatum(json_parse(psprintf("{\"sample\": %g}", plan->sample)))));
}

Prepared *
request_prepare(const Request *request)
{
	Options options = options_parse(request->options);
	Wishes wishes = wishes_from(options.run, request->assurance);
	Prepared *prepared = palloc0(sizeof(Prepared));
	Definition *definition = &prepared->definition;

	require_name(request->assertion, "assertion");
	*definition = request->definition;
	definition->buckets = json_int(json_get(json_root(options.run), "buckets"), 0);
	prepared->run_options = options.run;
	prepared->watermark = options_watermark(options.run);
	prepared->profile = request->profile;
	if (definition->relations[SOURCE] == NULL)
		recall(request, request->profile != NULL || !options_are_empty(options.equality), prepared);

	push_fresh_snapshot();
	definition->equality = request_equality(options.equality, prepared->profile);
	PopActiveSnapshot();
	options_require_consistent(prepared->run_options, definition);
	resolve(prepared);
	if (prepared->comparison != NULL && comparison_is_with_itself(prepared->comparison))
		ereport(WARNING, errmsg("%s is compared with itself", definition->relations[SOURCE]),
				errhint("Qualify both names with their schemas."));

	if (prepared->profile == NULL)
		prepared->profile = store_profile(NULL, definition->equality, NULL, NULL);
	if (prepared->assertion_id == 0)
		prepared->assertion_id = declare(request->assertion, prepared);
	prepared->planning = (Planning){
		wishes,			  definition, prepared->comparison, options.run, prepared->assertion_id,
		prepared->profile};
	prepared->plan = planning_decide(&prepared->planning);
	prepared->run_options = options_for_plan(options.run, prepared->plan);
	return prepared;
}

int64
request_plan_only(const Prepared *prepared)
{
	return planning_store(&prepared->planning, prepared->plan, 0);
}

/* Asking again for what is blocked goes on with the run that an approver may have seen. */
static int64
blocked_twin(const Prepared *prepared, const Jsonb *binding)
{
	Rows *rows =
		query_write("SELECT incql_internal.blocked_twin($1, $2, $3, $4)",
					ARGS(arg_int8(prepared->assertion_id), arg_text(prepared->profile),
						 arg_jsonb(binding), arg_text(strategy_names[prepared->plan->strategy])));

	return rows->count > 0 ? rows_int8(rows, 0, 0) : 0;
}

static void
add_columns(JsonBuilder *builder, const Comparison *comparison)
{
	List *ignored = NIL;
	ListCell *cell;

	json_begin_array(builder, "columns");
	foreach(cell, comparison->inputs)
	{
		const Input *input = lfirst(cell);

		if (input->is_ignored)
			ignored = lappend(ignored, input->name);
		else if (comparison->obstacles == NIL)
		{
			json_begin_object(builder, NULL);
			for_each_side(side)
				json_add_text(builder, side_names[side], input->columns[side]);
			json_end(builder);
		}
	}
	json_end(builder);
	json_add_texts(builder, "ignored", ignored);
}

int64
request_open(const Prepared *prepared, int64 set_run)
{
	JsonBuilder binding = {0};
	Arg watermark = prepared->watermark;

	json_begin_object(&binding, NULL);
	json_add_jsonb(&binding, "options", prepared->run_options);
	if (watermark.type == TIMESTAMPTZOID)
		json_add_text(&binding, "time_zone", pg_get_timezone_name(session_timezone));
	if (prepared->comparison != NULL)
		add_columns(&binding, prepared->comparison);

	Jsonb *bound = json_finish(&binding);
	int64 twin =
		prepared->plan->status == PLAN_BLOCKED && set_run == 0 ? blocked_twin(prepared, bound) : 0;

	if (twin != 0)
		return twin;

	Rows *rows = query_write(
		"SELECT incql_internal.open_engine_run($1, $2, $3, $4, $5, $6,"
		" incql_internal.compared_relations($1))",
		ARGS(arg_int8(prepared->assertion_id), arg_text(prepared->profile), arg_jsonb(bound),
			 arg_id(set_run),
			 arg_datum(TIMESTAMPTZOID, watermark.value, watermark.type != TIMESTAMPTZOID),
			 arg_datum(INT8OID, watermark.value, watermark.type != INT8OID)));
	int64 run = rows_int8(rows, 0, 0);

	(void) planning_store(&prepared->planning, prepared->plan, run);
	record_opening(run);
	return run;
}
