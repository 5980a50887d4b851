/*
 * From a request to compare two relations, to an assertion, a profile and a plan.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "checks/comparison.h"
#include "checks/planning.h"
#include "common/arguments.h"
#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "compare/deparse.h"
#include "compare/options.h"
#include "compare/source_hashing.h"
#include "run/errors.h"
#include "run/trust.h"
#include "types/diagnostics.h"

typedef struct Prepared
{
	Definition definition;
	RunOptions options;
	int64 assertion_id;
	const char *profile; /* name@version */
	List *readers;
	Comparison *comparison; /* NULL if it could not be resolved ahead of the run */
} Prepared;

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
	Oid relation = find_relation(relation_name);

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

	require_trusted_revision(request->assertion);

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
		prepared->profile = rows_text(rows, 0, 2);
	if (!has_equality && !request->has_key && !request->has_partition_by &&
		definition->buckets == 0)
		prepared->assertion_id = rows_int8(rows, 0, 0);
	if (definition->buckets == 0)
		definition->buckets = stored.buckets;
}

static void
resolve_in_sandbox(void *argument)
{
	Prepared *prepared = argument;
	const Watermark *watermark = &prepared->options.watermark;
	Comparison *comparison = prepared->comparison =
		comparison_resolve(&prepared->definition, prepared->readers, watermark->column);

	/* Only to see that the watermark fits its column. */
	for_each_side(side)
		if (comparison->watermark != NULL && comparison->watermark->sql[side] != NULL &&
			comparison->obstacles == NIL && OidIsValid(comparison->sides[side].reader->relation))
			(void) deparse_keys(&(RowSet){
				comparison, side, .selection = {.past = watermark->value, .time_zone = "UTC"}});
}

static void
lock_and_resolve(void *argument)
{
	Prepared *prepared = argument;

	prepared->readers = definition_open_readers(&prepared->definition);
	sandbox_run(readers_relations(prepared->readers), resolve_in_sandbox, prepared);
}

static void
resolve_and_unlock(void *prepared)
{
	run_and_roll_back(lock_and_resolve, prepared);
}

/* As against an error of a connection, a timeout or the state of a relation. */
static bool
is_about_request(int code)
{
	int class = ERRCODE_TO_CATEGORY(code);

	return class != ERRCODE_CONNECTION_EXCEPTION && class != ERRCODE_OPERATOR_INTERVENTION &&
		   class != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE &&
		   class != ERRCODE_INSUFFICIENT_RESOURCES && class != ERRCODE_TRANSACTION_ROLLBACK;
}

/*
 * A wrong argument is an error. But a table that has changed since it was declared, or that is
 * one of a schema's and cannot be read, must leave evidence: the run will meet it again.
 */
static void
resolve(Prepared *prepared, const List *relations)
{
	ErrorData *error = run_in_subtransaction(resolve_and_unlock, prepared);

	if (error == NULL)
		return;

	int code = error->sqlerrcode;
	bool is_row_security = error_is_row_security(error, relations);
	bool is_denied = code == ERRCODE_INSUFFICIENT_PRIVILEGE && !is_row_security;
	bool is_unreadable = code == ERRCODE_INSUFFICIENT_PRIVILEGE ||
						 code == ERRCODE_UNDEFINED_TABLE || code == ERRCODE_UNDEFINED_SCHEMA ||
						 !is_about_request(code);
	bool is_recalled = prepared->assertion_id != 0 && prepared->options.watermark.column == NULL;

	prepared->comparison = NULL;
	if (prepared->definition.in_schema && is_unreadable)
		return;
	if (is_denied ||
		(!is_recalled && !is_row_security && code != ERRCODE_T_R_SERIALIZATION_FAILURE))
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
								  arg_text(comparison_check_name(definition))));

	return rows_int8(rows, 0, 0);
}

/* The graph says of these columns that they were compared. */
static Jsonb *
binding_of_columns(const Comparison *comparison)
{
	JsonBuilder builder = {0};
	List *ignored = NIL;
	ListCell *cell;

	json_begin_object(&builder, NULL);
	json_begin_array(&builder, "columns");
	foreach(cell, comparison->inputs)
	{
		const Input *input = lfirst(cell);

		if (input->is_ignored)
			ignored = lappend(ignored, input->name);
		else if (comparison->obstacles == NIL)
		{
			json_begin_object(&builder, NULL);
			for_each_side(side)
				if (input_reads_column(input, side))
					json_add_text(&builder, side_names[side], input->columns[side]);
			json_end(&builder);
		}
	}
	json_end(&builder);
	json_add_texts(&builder, "ignored", ignored);
	return json_finish(&builder);
}

/* The run goes by what is recorded in its options. */
static void
plan_hashing(RunDraft *draft, const Planning *planning, CheckPlan *plan)
{
	HashPlace place =
		hash_place_choose(planning->comparison, plan->strategy, planning->wishes.hash_at);
	const char *name = hash_at_names[place.is_at_source ? HASH_AT_SOURCE : HASH_HERE];

	if (place.reason == NULL)
		return;
	draft->options.given =
		json_concat(draft->options.given, json_parse(psprintf("{\"hash_at\": \"%s\"}", name)));
	plan->diagnostics =
		lappend(plan->diagnostics, diagnostic(psprintf("hash_at_%s", name), place.reason, NULL));
}

static void
add_plan(RunDraft *draft, const Planning *planning)
{
	CheckPlan *plan = planning_decide(planning);

	if (plan->strategy == SAMPLE && planning->wishes.sample == 0)
	{
		draft->options.sample = plan->sample;
		draft->options.given = json_concat(draft->options.given,
										   json_parse(psprintf("{\"sample\": %g}", plan->sample)));
	}
	if (planning->comparison != NULL && plan->strategy != NO_STRATEGY)
		plan_hashing(draft, planning, plan);
	draft->plan = plan_document(plan);
	if (plan->status == PLAN_BLOCKED)
		draft->blocked_strategy = strategy_names[plan->strategy];
	for_each_side(side)
		if (plan->strategy == KEYED_DIGEST && planning->comparison != NULL &&
			OidIsValid(planning->comparison->sides[side].reader->relation))
			draft->required_constraints[side] = planning_declare_key(planning, side);
}

void
comparison_require_fit(const Definition *definition, const RunOptions *options)
{
	require_valid(definition_mode(definition) != MODE_AGGREGATE ||
					  (options->sample == 1 && definition->buckets <= 1),
				  "the options do not fit together", "Aggregates are taken over whole partitions.",
				  "Leave out sample and buckets.");
}

RunDraft *
comparison_draft(const Request *request)
{
	Options options = options_parse(request->options);
	Prepared *prepared = palloc(sizeof(Prepared));
	Definition *definition = &prepared->definition;
	RunDraft *draft = palloc(sizeof(RunDraft));

	*prepared = (Prepared){.definition = request->definition,
						   .options = run_options_parse(options.run),
						   .profile = request->profile};

	Wishes wishes = wishes_with_assurance(prepared->options.wishes, request->assurance);

	require_name(request->assertion, "assertion");
	definition->buckets = prepared->options.buckets;
	if (definition->relations[SOURCE] == NULL)
		recall(request, request->profile != NULL || !options_are_empty(options.equality), prepared);
	definition->equality = equality_to_use(options.equality, prepared->profile);
	comparison_require_fit(definition, &prepared->options);

	List *relations = list_make2(definition->relations[SOURCE], definition->relations[TARGET]);

	resolve(prepared, relations);
	if (prepared->comparison != NULL && comparison_is_with_itself(prepared->comparison))
		ereport(WARNING, errmsg("%s is compared with itself", definition->relations[SOURCE]),
				errhint("Qualify both names with their schemas."));

	if (prepared->profile == NULL)
		prepared->profile = store_profile(NULL, definition->equality, NULL, NULL);
	if (prepared->assertion_id == 0)
		prepared->assertion_id = declare(request->assertion, prepared);
	*draft = (RunDraft){
		.assertion = request->assertion,
		.assertion_id = prepared->assertion_id,
		.profile = prepared->profile,
		.options = prepared->options,
		.relations = relations,
		.binding = prepared->comparison != NULL ? binding_of_columns(prepared->comparison) : NULL};
	add_plan(draft, &(Planning){wishes, definition, prepared->comparison, &prepared->options,
								prepared->assertion_id, prepared->profile});
	return draft;
}
