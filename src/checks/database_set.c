/*
 * Runs of the set that compares two databases. Every run lists both catalogs afresh.
 */
#include "postgres.h"

#include "checks/catalog_members.h"
#include "checks/database_set.h"
#include "common/arguments.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "compare/options.h"
#include "objects/pairing.h"
#include "types/diagnostics.h"

typedef struct DatabaseSet
{
	TableSet tables;
	Database *databases[SIDES];
	List *listed[SIDES]; /* of DatabaseTable */
} DatabaseSet;

static void
list_tables(void *argument)
{
	DatabaseSet *set = argument;

	for_each_side(side)
		set->databases[side] = database_open(set->tables.servers[side]);
	require_two_databases(set->databases[SOURCE]->instance, set->databases[TARGET]->instance);
	for_each_side(side)
		set->listed[side] = set->databases[side]->methods->tables(set->databases[side], NULL);
}

/* As the patterns of include and exclude see them, which is by the source's schemas. */
static List *
ancestors_of(const JsonbValue *schema_map, SideIndex side, const DatabaseTable *table)
{
	List *names = NIL;
	ListCell *schema;
	ListCell *name;

	forboth(schema, table->ancestor_schemas, name, table->ancestor_names)
	{
		const char *in_source =
			side == SOURCE ? lfirst(schema) : schema_counterpart(schema_map, side, lfirst(schema));

		if (in_source != NULL)
			names = lappend(names, psprintf("%s.%s", in_source, (char *) lfirst(name)));
	}
	return names;
}

static List *
schemas_of(const List *tables)
{
	List *schemas = NIL;
	ListCell *cell;

	foreach(cell, tables)
		if (strings_position(schemas, ((DatabaseTable *) lfirst(cell))->schema) < 0)
			schemas = lappend(schemas, ((DatabaseTable *) lfirst(cell))->schema);
	return schemas;
}

static void
require_mapped_schemas(const DatabaseSet *set, const JsonbValue *schema_map)
{
	List *schemas = schemas_of(set->listed[SOURCE]);
	ListCell *cell;

	foreach(cell, json_members(schema_map))
	{
		const char *name = ((JsonMember *) lfirst(cell))->key;

		if (strings_position(schemas, name) < 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
					errmsg("the source has no schema \"%s\" with a table or a view", name),
					errdetail("It is named in schema_map."),
					errhint("%s", suggestion(name, schemas,
											 "Give the name as it is stored, without quotes.")));
	}
}

/* NULL unless exactly one of them is the name in some case. */
static const char *
only_in_any_case(const List *names, const char *name)
{
	const char *found = NULL;
	int count = 0;
	ListCell *cell;

	foreach(cell, names)
		if (strcmp(name_key_folded(lfirst(cell)), name_key_folded(name)) == 0)
			found = lfirst(cell), count++;
	return count == 1 ? found : NULL;
}

/* Under fold_names, this run maps the schemas that differ only in case, as schema_map would. */
static void
map_folded_schemas(DatabaseSet *set)
{
	TableSet *tables = &set->tables;
	const JsonbValue *given = json_get(json_root(tables->options), "schema_map");
	List *schemas[SIDES] = {schemas_of(set->listed[SOURCE]), schemas_of(set->listed[TARGET])};
	JsonBuilder map = {0};
	bool maps_any = false;
	ListCell *cell;

	json_begin_object(&map, NULL);
	json_begin_object(&map, "schema_map");
	foreach(cell, json_members(given))
		json_add_value(&map, ((JsonMember *) lfirst(cell))->key,
					   &((JsonMember *) lfirst(cell))->value);
	foreach(cell, schemas[SOURCE])
	{
		const char *other = only_in_any_case(schemas[TARGET], lfirst(cell));

		if (other == NULL || same_text(other, lfirst(cell)) || json_get(given, lfirst(cell)) ||
			!only_in_any_case(schemas[SOURCE], other) ||
			!same_text(schema_counterpart(given, TARGET, other), other))
			continue;
		json_add_text(&map, lfirst(cell), other);
		maps_any = true;
	}
	if (maps_any &&
		rows_bool(query_write("SELECT incql_internal.folds_names($1, $2)",
							  ARGS(arg_jsonb(tables->options), arg_text(tables->request->profile))),
				  0, 0))
		tables->options = json_concat(tables->options != NULL ? tables->options : json_parse("{}"),
									  json_finish(&map));
}

/* Returns the target's schemas that have no counterpart. */
static List *
add_tables(DatabaseSet *set)
{
	TableSet *tables = &set->tables;
	const JsonbValue *schema_map = json_get(json_root(tables->options), "schema_map");
	List *unmapped = NIL;
	ListCell *cell;

	if (tables->stored == NULL)
		require_mapped_schemas(set, schema_map);
	for_each_side(side)
		foreach(cell, set->listed[side])
		{
			const DatabaseTable *table = lfirst(cell);
			const char *other = schema_counterpart(schema_map, side, table->schema);
			const char *schemas[SIDES] = {other, other};

			schemas[side] = table->schema;
			if (other != NULL)
				table_set_add(tables, side, table, schemas, ancestors_of(schema_map, side, table));
			else if (strings_position(unmapped, table->schema) < 0)
				unmapped = lappend(unmapped, table->schema);
		}
	return unmapped;
}

static void
draft_tables(DatabaseSet *set)
{
	TableSet *tables = &set->tables;
	List *unmapped = add_tables(set);

	table_set_draft(tables);
	if (tables->views != NIL)
		tables->omissions =
			lappend(tables->omissions,
					diagnostic_of_names("views_not_compared", "Views, whose rows are not compared",
										"relations", tables->views, NULL));
	list_sort(unmapped, compare_string_cells);
	if (unmapped != NIL)
		tables->omissions =
			lappend(tables->omissions,
					diagnostic_of_names("schemas_left_out",
										"Left out of the target, as schema_map pairs the source's "
										"schema of that name with another",
										"schemas", unmapped, NULL));
}

static void
draft_other_members(void *argument)
{
	TableSet *tables = &((DatabaseSet *) argument)->tables;
	CatalogMembers others = catalog_members_of_databases(
		tables->request->assertion, tables->servers, tables->options, tables->request->profile);

	tables->drafts = list_concat(tables->drafts, others.drafts);
	tables->members = list_concat(tables->members, others.names);
	tables->omissions = list_concat(tables->omissions, others.omissions);
}

static int64
declare(const TableSet *tables)
{
	Rows *rows =
		query_write("SELECT incql_internal.declare_databases($1, $2, $3, $4, $5, $6, $7)",
					ARGS(arg_text(tables->request->assertion), arg_text(tables->servers[SOURCE]),
						 arg_text(tables->servers[TARGET]), arg_jsonb(tables->declared),
						 arg_text(tables->request->profile), arg_texts(tables->members),
						 arg_jsonb(diagnostics_array(tables->omissions))));

	return rows_int8(rows, 0, 0);
}

static const char *
stored_server(const StoredSet *stored, SideIndex side)
{
	return json_text(json_get(stored->definition, psprintf("%s_server", side_names[side])));
}

bool
set_is_of_databases(const StoredSet *stored)
{
	return stored_server(stored, SOURCE) != NULL || stored_server(stored, TARGET) != NULL;
}

/*
 * A member's run that only takes an error. It reads nothing, so the caller need not trust the
 * member's author. Nor have they agreed to, so the mark keeps it from counting as a run of theirs.
 */
static RunDraft *
draft_unlisted_member(const char *assertion, const Jsonb *mark)
{
	Rows *rows =
		query_write("SELECT * FROM incql_internal.member_to_fail($1)", ARGS(arg_text(assertion)));
	RunDraft *draft = palloc(sizeof(RunDraft));

	*draft = (RunDraft){.assertion = assertion,
						.assertion_id = rows_int8(rows, 0, 0),
						.profile = rows_text(rows, 0, 1),
						.binding = json_concat(rows_jsonb(rows, 0, 2), mark)};
	return draft;
}

/*
 * Earlier evidence must not go on opening the gate once a server cannot be read, so the set as it
 * was last listed gets an errored run. A wrong argument or a missing privilege is the caller's own
 * error, and so is any error of a set that has no evidence yet.
 */
static RunDraft *
draft_of_failure(const TableSet *tables, ErrorData *error)
{
	const char *assertion = tables->request->assertion;
	int class = ERRCODE_TO_CATEGORY(error->sqlerrcode);
	const StoredSet *stored = tables->stored != NULL ? tables->stored : stored_set(assertion);

	if (class == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION || class == ERRCODE_DATA_EXCEPTION ||
		class == ERRCODE_SQL_ROUTINE_EXCEPTION || stored == NULL ||
		!same_text(stored_server(stored, SOURCE), tables->servers[SOURCE]) ||
		!same_text(stored_server(stored, TARGET), tables->servers[TARGET]))
		ReThrowError(error);

	RunDraft *draft = draft_of_members(assertion, stored->id, NIL);
	ListCell *cell;

	draft->binding = json_parse("{\"unlisted\": true}");
	foreach(cell, stored->members)
		draft->members =
			lappend(draft->members, draft_unlisted_member(lfirst(cell), draft->binding));
	draft->error = error;
	return draft;
}

static RunDraft *
draft_databases(TableSet tables, const char *source, const char *target)
{
	DatabaseSet set = {.tables = tables};

	set.tables.is_of_databases = true;
	set.tables.servers[SOURCE] = source;
	set.tables.servers[TARGET] = target;
	if (source == NULL || target == NULL)
		sandbox_hold_snapshot();

	ErrorData *error = run_in_subtransaction(list_tables, &set);

	if (error != NULL)
		return draft_of_failure(&set.tables, error);
	map_folded_schemas(&set);
	draft_tables(&set);
	error = run_in_subtransaction(draft_other_members, &set);
	if (error != NULL)
		return draft_of_failure(&set.tables, error);
	return draft_of_members(tables.request->assertion, declare(&set.tables), set.tables.drafts);
}

RunDraft *
set_draft_of_databases(FunctionCallInfo fcinfo)
{
	Request request = {.assertion = required_text(fcinfo, 0, "assertion"),
					   .options = optional_jsonb(fcinfo, 3),
					   .assurance =
						   PG_ARGISNULL(4) ? LABEL_NONE : DatumGetLabel(PG_GETARG_DATUM(4)),
					   .profile = optional_text(fcinfo, 5)};

	require_name(request.assertion, "assertion");
	return draft_databases(table_set_begin(&request, NULL), optional_text(fcinfo, 1),
						   optional_text(fcinfo, 2));
}

RunDraft *
database_set_draft_again(const Request *request, const StoredSet *stored)
{
	return draft_databases(table_set_begin(request, stored), stored_server(stored, SOURCE),
						   stored_server(stored, TARGET));
}

void
database_set_find_new(TableSet tables, List *names[SIDES])
{
	DatabaseSet set = {.tables = tables};

	set.tables.is_of_databases = true;
	for_each_side(side)
		set.tables.servers[side] = stored_server(tables.stored, side);
	list_tables(&set);
	map_folded_schemas(&set);
	(void) add_tables(&set);
	table_set_find_new(&set.tables, names);
}
