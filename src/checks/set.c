/*
 * Runs of sets: all the tables of two schemas, or checks that a user has named.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "checks/catalog_members.h"
#include "checks/comparison.h"
#include "checks/kinds.h"
#include "checks/set.h"
#include "common/arguments.h"
#include "common/relations.h"
#include "compare/inputs.h"
#include "compare/options.h"
#include "run/trust.h"
#include "types/diagnostics.h"

static RunDraft *
draft_of_members(const char *assertion, int64 set_id, List *members)
{
	RunDraft *draft = palloc(sizeof(RunDraft));

	*draft = (RunDraft){.assertion = assertion,
						.assertion_id = set_id,
						.profile = "exact",
						.is_set = true,
						.members = members};
	return draft;
}

/* As with verify(), what picks the rows of one run is not repeated by the next, for any table. */
static Jsonb *
lasting_options(const JsonbValue *options)
{
	JsonBuilder tables = {0};
	ListCell *cell;

	if (json_get(options, "tables") == NULL)
		return options_lasting(options);
	json_begin_object(&tables, NULL);
	json_begin_object(&tables, "tables");
	foreach(cell, json_members(json_get(options, "tables")))
		json_add_jsonb(&tables, ((JsonMember *) lfirst(cell))->key,
					   options_lasting(&((JsonMember *) lfirst(cell))->value));
	return json_concat(options_lasting(options), json_finish(&tables));
}

static Request
table_request(const Rows *tables, int row, const Request *of_schema)
{
	return (Request){
		.assertion = rows_text(tables, row, 0),
		.definition = {.relations = {rows_text(tables, row, 1), rows_text(tables, row, 2)},
					   .key = rows_texts(tables, row, 3),
					   .partition_by = rows_texts(tables, row, 4),
					   .in_schema = true},
		.options = rows_jsonb(tables, row, 5),
		.assurance = of_schema->assurance,
		.profile = of_schema->profile};
}

static void
name_table(void *name)
{
	errcontext("while preparing to compare %s", (char *) name);
}

static void
require_columns_in(const Jsonb *options, List *relations[SIDES], bool fold, const char *where)
{
	List *columns[SIDES];

	for_each_side(side)
		columns[side] = rows_texts(
			query_write("SELECT incql_internal.columns_of($1)", ARGS(arg_texts(relations[side]))),
			0, 0);
	inputs_require_named(options, columns, fold, where);
}

/* Each table passes over the names that it lacks, so a misspelt one would go unnoticed. */
static void
require_options_apply(const Rows *tables, List *relations[SIDES], const Jsonb *options,
					  const char *profile)
{
	bool any_folds = false;

	if (profile != NULL)
		options = equality_to_use(NULL, profile);
	for (int i = 0; i < tables->count; i++)
	{
		char *names[SIDES] = {list_nth(relations[SOURCE], i), list_nth(relations[TARGET], i)};
		bool fold = json_is_true(json_get(json_root(rows_jsonb(tables, i, 5)), "fold_names"));

		any_folds |= fold;
		if (!rows_isnull(tables, i, 6) && OidIsValid(relation_named(names[SOURCE], true)) &&
			OidIsValid(relation_named(names[TARGET], true)))
			require_columns_in(rows_jsonb(tables, i, 6),
							   (List *[]){list_make1(names[SOURCE]), list_make1(names[TARGET])},
							   fold, psprintf("%s or %s", names[SOURCE], names[TARGET]));
	}
	require_columns_in(options, relations,
					   any_folds || json_is_true(json_get(json_root(options), "fold_names")),
					   "any table of the schemas");
}

static List *
views_omitted(const char *source, const char *target, List *relations[SIDES])
{
	List *views = rows_texts(
		query_write("SELECT incql_internal.other_views($1, $2, $3)",
					ARGS(arg_text(source), arg_text(target),
						 arg_texts(list_concat_copy(relations[SOURCE], relations[TARGET])))),
		0, 0);

	if (views == NIL)
		return NIL;
	return list_make1(diagnostic_of_names("views_not_compared", "Not compared", "relations", views,
										  "Compare a view with incql.verify()."));
}

/* On a rerun, "declared" has the options that the set goes on being defined by. */
static RunDraft *
draft_schemas(const Request *request, const char *source, const char *target, const Jsonb *options,
			  const Jsonb *declared)
{
	List *drafts = NIL;
	List *members = NIL;
	List *relations[SIDES] = {NIL, NIL};

	/* These raise an error if the caller may not look into the schema. */
	(void) LookupExplicitNamespace(source, false);
	(void) LookupExplicitNamespace(target, false);

	Args schemas = ARGS(arg_text(request->assertion), arg_text(source), arg_text(target),
						arg_jsonb(catalog_options_removed(options)));
	Rows *tables = query_write("SELECT * FROM incql_internal.schema_tables($1, $2, $3, $4, $5)",
							   ARGS(schemas.items[0], schemas.items[1], schemas.items[2],
									schemas.items[3], arg_text(request->profile)));

	for (int i = 0; i < tables->count; i++)
	{
		Request table = table_request(tables, i, request);
		ErrorContextCallback context = {error_context_stack, name_table,
										table.definition.relations[SOURCE]};

		error_context_stack = &context;
		drafts = lappend(drafts, comparison_draft(&table));
		error_context_stack = context.previous;
		members = lappend(members, (void *) table.assertion);
		for_each_side(side)
			relations[side] = lappend(relations[side], table.definition.relations[side]);
	}
	/* A column that has gone since must not keep a rerun from leaving evidence. */
	if (declared == NULL)
		require_options_apply(tables, relations, options, request->profile);

	CatalogMembers others =
		catalog_members_of_schemas(request->assertion, source, target, options, request->profile);
	Rows *ids = query_write(
		"SELECT * FROM incql_internal.declare_schemas($1, $2, $3, $4, $5, $6, $7)",
		ARGS(schemas.items[0], schemas.items[1], schemas.items[2],
			 arg_jsonb(declared != NULL ? declared : lasting_options(json_root(options))),
			 arg_text(request->profile), arg_texts(list_concat(members, others.names)),
			 arg_jsonb(diagnostics_array(
				 list_concat(views_omitted(source, target, relations), others.omissions)))));

	return draft_of_members(request->assertion, rows_int8(ids, 0, 0),
							list_concat(drafts, others.drafts));
}

static char *
schema_argument(FunctionCallInfo fcinfo, int position, const char *argument)
{
	require_argument(PG_ARGISNULL(position), argument);

	char *name = get_namespace_name(PG_GETARG_OID(position));

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("schema with OID %u does not exist", PG_GETARG_OID(position)));
	return name;
}

RunDraft *
set_draft_of_schemas(FunctionCallInfo fcinfo)
{
	char *source = schema_argument(fcinfo, 0, "source");
	char *target = schema_argument(fcinfo, 1, "target");
	Request request = {.assertion = optional_text(fcinfo, 2),
					   .assurance =
						   PG_ARGISNULL(4) ? LABEL_NONE : DatumGetLabel(PG_GETARG_DATUM(4)),
					   .profile = optional_text(fcinfo, 5)};

	require_valid(strcmp(source, target) != 0, "source and target are the same schema",
				  "A schema always matches itself.", "Name the schema that holds the copy.");
	if (request.assertion == NULL)
		request.assertion =
			rows_text(query_write("SELECT incql.scope_name($1)", ARGS(arg_text(target))), 0, 0);
	return draft_schemas(&request, source, target, optional_jsonb(fcinfo, 3), NULL);
}

RunDraft *
set_draft_by_name(const Request *request)
{
	Options options = options_parse(request->options);
	Rows *rows = query_write("SELECT * FROM incql_internal.set_to_rerun($1)",
							 ARGS(arg_text(request->assertion)));
	JsonbValue *schemas = json_root(rows_jsonb(rows, 0, 2));
	List *drafts = NIL;
	ListCell *cell;

	if (request->has_key || request->has_partition_by || request->profile != NULL ||
		!options_are_empty(options.equality))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is a set", request->assertion),
				errdetail("Each member has its own key, partitions and profile."),
				errhint("Give only run options, or call incql.verify_schema() again."));

	if (schemas != NULL)
	{
		Request again = *request;
		JsonbValue *stored = json_get(schemas, "options");

		if (rows_bool(rows, 0, 3))
			require_trusted_author(rows_text(rows, 0, 4),
								   psprintf("set \"%s\"", request->assertion));
		again.profile = json_text(json_get(schemas, "profile"));
		return draft_schemas(
			&again, json_text(json_get(schemas, "source")), json_text(json_get(schemas, "target")),
			json_concat(lasting_options(stored), options.run),
			json_concat(JsonbValueToJsonb(stored), options_lasting(json_root(options.run))));
	}
	foreach(cell, rows_texts(rows, 0, 1))
	{
		Request member = *request;

		member.assertion = lfirst(cell);
		member.is_for_set = true;
		drafts = lappend(drafts, draft_for_request(&member));
	}
	return draft_of_members(request->assertion, rows_int8(rows, 0, 0), drafts);
}
