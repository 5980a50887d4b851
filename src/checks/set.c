/*
 * Runs of sets: all the tables of two schemas, or checks that a user has named.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "checks/catalog_members.h"
#include "checks/database_set.h"
#include "checks/set.h"
#include "common/arguments.h"
#include "common/arrays.h"
#include "compare/options.h"
#include "remote/foreign_tables.h"
#include "run/trust.h"
#include "types/diagnostics.h"

/* A partition whose parent is in another schema stands by itself here. */
static List *
ancestors_within(const DatabaseTable *table, const char *source)
{
	List *names = NIL;
	ListCell *schema;
	ListCell *name;

	forboth(schema, table->ancestor_schemas, name, table->ancestor_names)
		if (strcmp(lfirst(schema), table->schema) == 0)
			names = lappend(names, psprintf("%s.%s", source, (char *) lfirst(name)));
	return names;
}

/* IMPORT FOREIGN SCHEMA makes a foreign table of each view too. */
static bool
is_view(const DatabaseTable *table)
{
	Oid relation = table->kind == TABLE_FOREIGN
					   ? find_relation(name_on_server(table->schema, table->name, NULL))
					   : InvalidOid;

	if (!is_postgres_fdw_table(relation) || !may_read_some_column(relation))
		return table->kind == TABLE_VIEW;

	const RealRelation *real = real_relation(relation, GetUserId());

	return real != NULL && real->kind == RELKIND_VIEW;
}

static void
add_tables(TableSet *set, const char *source, const char *target)
{
	const char *const schemas[SIDES] = {source, target};
	Database *database = database_open(NULL);
	ListCell *cell;

	for_each_side(side)
	{
		/* This raises an error if the caller may not look into the schema. */
		(void) LookupExplicitNamespace(schemas[side], false);
		foreach(cell, database->methods->tables(database, schemas[side]))
		{
			DatabaseTable *table = lfirst(cell);

			/* Whatever has rows is compared: it is what the schema was named for. */
			if (is_view(table))
				table->kind = TABLE_VIEW;
			else if (table->kind != TABLE_UNPOPULATED)
				table->kind = TABLE_PLAIN;
			table_set_add(set, side, table, schemas, ancestors_within(table, source));
		}
	}
}

static RunDraft *
draft_schemas(TableSet set, const char *source, const char *target)
{
	const Request *request = set.request;

	add_tables(&set, source, target);
	table_set_draft(&set);

	CatalogMembers others = catalog_members_of_schemas(request->assertion, source, target,
													   set.options, request->profile);
	List *omissions = set.omissions;

	list_sort(set.views, compare_string_cells);
	if (set.views != NIL)
		omissions = lcons(diagnostic_of_names("views_not_compared", "Not compared", "relations",
											  set.views, "Compare a view with incql.verify()."),
						  omissions);

	Rows *ids =
		query_write("SELECT incql_internal.declare_schemas($1, $2, $3, $4, $5, $6, $7)",
					ARGS(arg_text(request->assertion), arg_text(source), arg_text(target),
						 arg_jsonb(set.declared), arg_text(request->profile),
						 arg_texts(list_concat(set.members, others.names)),
						 arg_jsonb(diagnostics_array(list_concat(omissions, others.omissions)))));

	return draft_of_members(request->assertion, rows_int8(ids, 0, 0),
							list_concat(set.drafts, others.drafts));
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
					   .options = optional_jsonb(fcinfo, 3),
					   .assurance =
						   PG_ARGISNULL(4) ? LABEL_NONE : DatumGetLabel(PG_GETARG_DATUM(4)),
					   .profile = optional_text(fcinfo, 5)};

	require_valid(strcmp(source, target) != 0, "source and target are the same schema",
				  "A schema always matches itself.", "Name the schema that holds the copy.");
	if (request.assertion == NULL)
		request.assertion =
			rows_text(query_write("SELECT incql.scope_name($1)", ARGS(arg_text(target))), 0, 0);
	return draft_schemas(table_set_begin(&request, NULL), source, target);
}

/* What incql.suggest_options() gives for a set is of this kind. */
static bool
would_redefine(const Jsonb *options)
{
	static const char *const of_sets[] = {"tables",	 "include", "exclude", "schema_map",
										  "objects", "owners",	"grants",  "large_objects"};

	for (size_t i = 0; i < lengthof(of_sets); i++)
		if (json_get(json_root(options), of_sets[i]) != NULL)
			return true;
	return !options_are_empty(options_parse(options).equality);
}

RunDraft *
set_draft_by_name(const Request *request)
{
	const StoredSet *stored = stored_set(request->assertion);

	if (would_redefine(request->options) || request->has_key || request->has_partition_by ||
		request->profile != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is a set", request->assertion),
				errdetail("Each member has its own key, partitions and profile."),
				errhint("Give only run options, or call incql.verify_schema() or "
						"incql.verify_database() again."));

	if (stored->definition == NULL)
		return draft_of_stored_set(request, stored);
	if (stored->has_options && !stored->is_familiar)
		require_trusted_author(stored->author, psprintf("set \"%s\"", request->assertion));
	if (set_is_of_databases(stored))
		return database_set_draft_again(request, stored);
	return draft_schemas(table_set_begin(request, stored),
						 json_text(json_get(stored->definition, "source")),
						 json_text(json_get(stored->definition, "target")));
}

void
set_find_new_tables(const char *assertion, List *names[SIDES])
{
	const StoredSet *stored = stored_set(assertion);

	if (stored == NULL || stored->definition == NULL)
		return;

	TableSet set = table_set_begin(&(Request){assertion, .assurance = LABEL_NONE}, stored);

	if (set_is_of_databases(stored))
	{
		database_set_find_new(set, names);
		return;
	}
	add_tables(&set, json_text(json_get(stored->definition, "source")),
			   json_text(json_get(stored->definition, "target")));
	table_set_find_new(&set, names);
}
