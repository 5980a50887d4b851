/*
 * incql.suggest_options().
 *
 * Options that are given replace those that were recorded. So the block has the recorded ones too,
 * and can be passed as it is.
 */
#include "postgres.h"

#include "checks/recorded.h"
#include "common/arguments.h"
#include "common/json.h"
#include "common/owner.h"
#include "common/relations.h"
#include "compare/options.h"
#include "compare/suggestions.h"

typedef struct Suggested
{
	MemoryContext memory;
	Jsonb *options; /* or NULL */
} Suggested;

static void
keep_suggestion(Comparison *comparison, void *argument)
{
	Suggested *suggested = argument;
	Jsonb *options = suggest_for(comparison);

	if (options != NULL)
		suggested->options = memcpy(MemoryContextAlloc(suggested->memory, VARSIZE(options)),
									options, VARSIZE(options));
}

static Jsonb *
suggestion_of(Recorded *recorded)
{
	Suggested suggested = {CurrentMemoryContext, NULL};

	if (!recorded->compares_rows)
		return NULL;

	ErrorData *error = recorded_read(recorded, keep_suggestion, &suggested);

	if (error != NULL && !recorded_is_unreadable(recorded, error))
		ReThrowError(error);
	return suggested.options;
}

/* Its key in the option "tables". */
static char *
table_label(const Recorded *recorded, bool has_schema)
{
	char *schema;
	char *table;
	char *server;

	(void) split_name_on_server(psprintf("%s@", recorded->definition.relations[SOURCE]), &schema,
								&table, &server);
	return has_schema ? psprintf("%s.%s", schema, table) : table;
}

static Jsonb *
as_object(const JsonbValue *value)
{
	return json_is_object(value) ? JsonbValueToJsonb((JsonbValue *) value) : json_parse("{}");
}

static Datum
suggest_options(FunctionCallInfo fcinfo)
{
	char *assertion = required_text(fcinfo, 0, "assertion");
	List *checks = recorded_definitions(assertion, "suggest_options");
	Rows *rows = query_write("SELECT * FROM incql_internal.options_to_extend($1)",
							 ARGS(arg_text(assertion)));
	Jsonb *block = rows_jsonb(rows, 0, 0);
	const JsonbValue *earlier = json_get(json_root(block), "tables");
	JsonBuilder tables = {0};
	bool has_any = false;
	ListCell *cell;

	json_begin_object(&tables, NULL);
	json_begin_object(&tables, "tables");
	foreach(cell, json_members(earlier))
		json_add_value(&tables, ((JsonMember *) lfirst(cell))->key,
					   &((JsonMember *) lfirst(cell))->value);
	foreach(cell, checks)
	{
		Recorded *recorded = lfirst(cell);
		Jsonb *options = suggestion_of(recorded);

		if (options == NULL)
			continue;
		has_any = true;
		if (!recorded->is_member)
		{
			block = json_concat(block, options);
			continue;
		}

		char *label = table_label(recorded, rows_bool(rows, 0, 1));

		json_add_jsonb(&tables, label, json_concat(as_object(json_get(earlier, label)), options));
	}
	if (!has_any)
		PG_RETURN_JSONB_P(json_parse("{}"));
	if (((Recorded *) linitial(checks))->is_member)
		block = json_concat(block, json_finish(&tables));
	if (!rows_bool(rows, 0, 2))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to see the options of \"%s\"", assertion),
				errdetail("Another role gave them, and they may hold SQL text or a salt."),
				errhint("Ask as that role, or as a member of incql_auditor."));
	PG_RETURN_JSONB_P(block);
}

PG_FUNCTION_INFO_V1(incql_suggest_options);
Datum
incql_suggest_options(PG_FUNCTION_ARGS)
{
	return recorded_call(suggest_options, fcinfo);
}
