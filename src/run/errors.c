/*
 * An error of a check, as evidence.
 */
#include "postgres.h"

#include "common/bytes.h"
#include "common/errors.h"
#include "common/json.h"
#include "common/user_tables.h"
#include "run/errors.h"
#include "types/diagnostics.h"

#define PUBLIC_BYTES 2000

/* It has the SQLSTATE of a missing privilege, so the catalogs must tell the two apart. */
bool
error_is_row_security(const ErrorData *error, const List *relations)
{
	ListCell *cell;

	if (is_report_of_hidden_rows(error))
		return true;
	foreach(cell, error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE ? relations : NIL)
	{
		Oid relation = find_relation(lfirst(cell));

		if (OidIsValid(relation) && may_read_some_column(relation) &&
			row_security_applies(relation))
			return true;
	}
	return false;
}

int64
restrict_detail(const char *kind, const Jsonb *content)
{
	return rows_int8(query_write("SELECT incql_internal.restrict($1, $2)",
								 ARGS(arg_text(kind), arg_jsonb(content))),
					 0, 0);
}

/* The message may quote a row or name a host, so readers get only the SQLSTATE. */
static Jsonb *
error_diagnostic(const ErrorData *error, const List *relations)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	json_add_text(&builder, "sqlstate", pstrdup(unpack_sql_state(error->sqlerrcode)));
	if (error_is_row_security(error, relations))
	{
		json_add_text(&builder, "code", "row_security");
		json_add_text(&builder, "message",
					  "Row-level security would have hidden rows from the check.");
		json_add_text(&builder, "hint",
					  "Run it as the table's owner, or as a role with BYPASSRLS.");
	}
	else if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
	{
		json_add_text(&builder, "code", "cancelled");
		json_add_text(&builder, "message", "The run was cancelled.");
	}
	else if (same_text(error->constraint_name, PUBLIC_ERROR_MARK) && error->detail != NULL)
	{
		json_add_text(&builder, "code", "execution_error");
		json_add_text(&builder, "message", clip_to_bytes(error->detail, PUBLIC_BYTES));
		json_add_text(&builder, "hint",
					  error->hint != NULL ? clip_to_bytes(error->hint, PUBLIC_BYTES) : NULL);
	}
	else
	{
		json_add_text(&builder, "code", "execution_error");
		json_add_text(&builder, "message", "The check could not be carried out.");
		json_add_text(&builder, "hint", "An auditor finds the error in incql.restricted_details.");
	}
	return json_finish(&builder);
}

Observation
error_observation(const ErrorData *error, const List *relations)
{
	JsonBuilder content = {0};

	json_begin_object(&content, NULL);
	json_add_text(&content, "message", error->message);
	return (Observation){.lifecycle = LIFECYCLE_COMPLETE,
						 .outcome = OUTCOME_ERRORED,
						 .assurance = ASSURANCE_UNKNOWN,
						 .diagnostics =
							 diagnostics_array(list_make1(error_diagnostic(error, relations))),
						 .restricted_id = restrict_detail("error", json_finish(&content))};
}
