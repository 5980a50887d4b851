/*
 * Runs of sets: all the tables of two schemas, or comparisons that a user has named.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/json.h"
#include "common/query.h"
#include "verify/engine.h"
#include "verify/options.h"
#include "verify/record.h"
#include "verify/schema.h"

bool
assertion_is_set(const char *name)
{
	return rows_bool(query_write("SELECT (incql_internal.current_assertion($1)).kind = 'set'",
								 ARGS(arg_text(name))),
					 0, 0);
}

static int64
open_set_run(int64 set_id, List *prepared)
{
	Rows *rows = query_write("SELECT incql_internal.open_engine_run($1, 'exact', '{}')",
							 ARGS(arg_int8(set_id)));
	int64 run = rows_int8(rows, 0, 0);
	ListCell *cell;

	foreach(cell, prepared)
		(void) request_open(lfirst(cell), run);
	return run;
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

static int64
open_schemas(const Request *request, const char *source, const char *target, const Jsonb *options)
{
	List *prepared = NIL;
	List *members = NIL;

	/* These raise an error if the caller may not look into the schema. */
	(void) LookupExplicitNamespace(source, false);
	(void) LookupExplicitNamespace(target, false);

	Args schemas =
		ARGS(arg_text(request->assertion), arg_text(source), arg_text(target), arg_jsonb(options));
	Rows *tables = query_write("SELECT * FROM incql_internal.schema_tables($1, $2, $3, $4, $5)",
							   ARGS(schemas.items[0], schemas.items[1], schemas.items[2],
									schemas.items[3], arg_text(request->profile)));

	for (int i = 0; i < tables->count; i++)
	{
		Request table = table_request(tables, i, request);
		ErrorContextCallback context = {error_context_stack, name_table,
										table.definition.relations[SOURCE]};

		error_context_stack = &context;
		prepared = lappend(prepared, request_prepare(&table));
		error_context_stack = context.previous;
		members = lappend(members, (void *) table.assertion);
	}

	Rows *declared =
		query_write("SELECT * FROM incql_internal.declare_schemas($1, $2, $3, $4, $5, $6)",
					ARGS(schemas.items[0], schemas.items[1], schemas.items[2], schemas.items[3],
						 arg_text(request->profile), arg_texts(members)));
	int64 run = open_set_run(rows_int8(declared, 0, 0), prepared);

	if (!rows_isnull(declared, 0, 1))
		record_opening(rows_int8(
			query_write(
				"SELECT incql_internal.open_engine_run($1, 'exact', '{\"options\": {}}', $2)",
				ARGS(arg_int8(rows_int8(declared, 0, 1)), arg_int8(run))),
			0, 0));
	return run;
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

int64
engine_open_schema(FunctionCallInfo fcinfo)
{
	char *source = schema_argument(fcinfo, 0, "source");
	char *target = schema_argument(fcinfo, 1, "target");
	Request request = {.assertion = optional_text(fcinfo, 2),
					   .assurance =
						   PG_ARGISNULL(4) ? LABEL_NONE : DatumGetLabel(PG_GETARG_DATUM(4)),
					   .profile = optional_text(fcinfo, 5)};

	if (request.assertion == NULL)
		request.assertion =
			rows_text(query_write("SELECT incql.scope_name($1)", ARGS(arg_text(target))), 0, 0);
	return open_schemas(&request, source, target, optional_jsonb(fcinfo, 3));
}

int64
set_open_again(const Request *request)
{
	Options options = options_parse(request->options);
	Rows *rows = query_write("SELECT * FROM incql_internal.set_to_rerun($1, $2)",
							 ARGS(arg_text(request->assertion), arg_jsonb(options.run)));
	JsonbValue *schemas = json_root(rows_jsonb(rows, 0, 2));
	List *prepared = NIL;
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

		if (rows_bool(rows, 0, 3))
			require_trusted_author(rows_text(rows, 0, 4),
								   psprintf("set \"%s\"", request->assertion));
		again.profile = json_text(json_get(schemas, "profile"));
		return open_schemas(&again, json_text(json_get(schemas, "source")),
							json_text(json_get(schemas, "target")),
							JsonbValueToJsonb(json_get(schemas, "options")));
	}
	foreach(cell, rows_texts(rows, 0, 1))
	{
		Request member = *request;

		member.assertion = lfirst(cell);
		prepared = lappend(prepared, request_prepare(&member));
	}
	return open_set_run(rows_int8(rows, 0, 0), prepared);
}
