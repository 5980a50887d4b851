/*
 * Diagnostics: a jsonb array of objects, each with a "code".
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/compat.h"
#include "common/json.h"
#include "types/diagnostics.h"

#define NAMES_SHOWN 50
#define NAME_BYTES_SHOWN 150

static bool
each_has_code(const JsonbValue *array)
{
	ListCell *cell;

	foreach(cell, json_elements(array))
	{
		const char *code = json_text(json_get(lfirst(cell), "code"));

		if (code == NULL || code[0] == '\0')
			return false;
	}
	return true;
}

/* A dump must restore into a UTF-8 database, where text can take three times the room. */
static bool
is_too_large(const Jsonb *diagnostics)
{
	if (VARSIZE(diagnostics) > DIAGNOSTICS_MAX_BYTES)
		return true;
	if (VARSIZE(diagnostics) < DIAGNOSTICS_MAX_BYTES / 4 || JB_ROOT_IS_SCALAR(diagnostics))
		return false;

	JsonbIterator *iterator = JsonbIteratorInit((JsonbContainer *) &diagnostics->root);
	JsonbParseState *state = NULL;
	JsonbValue *converted = NULL;
	JsonbIteratorToken token;
	JsonbValue value;

	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		bool is_scalar = token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM;

		if (is_scalar && value.type == jbvString)
			value.val.string.val = (char *) to_utf8(value.val.string.val, &value.val.string.len);
		converted = pushJsonbValue(&state, token, is_scalar ? &value : NULL);
	}
	return VARSIZE(JsonbValueToJsonb(converted)) > DIAGNOSTICS_MAX_BYTES;
}

void
diagnostics_validate(const Jsonb *diagnostics)
{
	JsonbValue *root = json_root(diagnostics);

	if (is_too_large(diagnostics) ||
		(json_is_array(root) && JB_ROOT_COUNT(diagnostics) > DIAGNOSTICS_MAX_COUNT))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("diagnostics are too large"),
				errdetail("A record holds at most %d diagnostics, in %d bytes.",
						  DIAGNOSTICS_MAX_COUNT, DIAGNOSTICS_MAX_BYTES),
				errhint("Keep the full text elsewhere, and refer to it under evidence."));
	if (!json_is_array(root) || !each_has_code(root))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("malformed diagnostics"),
				errdetail("Diagnostics are an array of objects, each with a text \"code\"."),
				errhint("For example: [{\"code\": \"late_file\", \"message\": \"...\"}]."));
}

Jsonb *
diagnostic(const char *code, const char *message, const char *hint)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	json_add_text(&builder, "code", code);
	json_add_text(&builder, "message", message);
	json_add_text(&builder, "hint", hint);
	return json_finish(&builder);
}

Jsonb *
diagnostic_of_names(const char *code, const char *lead, const char *member, const List *names,
					const char *hint)
{
	List *shown = list_truncate(list_copy(names), NAMES_SHOWN);
	int others = list_length(names) - list_length(shown);
	JsonBuilder builder = {0};
	ListCell *cell;

	foreach(cell, shown)
	{
		const char *name = lfirst(cell);

		lfirst(cell) = pnstrdup(name, pg_mbcliplen(name, (int) strlen(name), NAME_BYTES_SHOWN));
	}
	json_begin_object(&builder, NULL);
	json_add_text(&builder, "code", code);
	json_add_text(&builder, "message",
				  psprintf("%s: %s%s.", lead, strings_join(shown, ", "),
						   others > 0 ? psprintf(" and %d more", others) : ""));
	json_add_texts(&builder, member, shown);
	json_add_text(&builder, "hint", hint);
	return json_finish(&builder);
}

Jsonb *
diagnostic_of_columns(const char *code, const char *lead, const List *columns, const char *hint)
{
	return diagnostic_of_names(code, lead, "columns", columns, hint);
}

const Jsonb *
no_diagnostics(void)
{
	static Jsonb empty = {.root.header = JB_FARRAY};

	SET_VARSIZE(&empty, offsetof(Jsonb, root.children));
	return &empty;
}

Jsonb *
diagnostics_array(const List *diagnostics)
{
	JsonBuilder builder = {0};

	json_begin_array(&builder, NULL);
	for (int i = 0; i < list_length(diagnostics); i++)
		json_add_jsonb(&builder, NULL, list_nth(diagnostics, i));
	return json_finish(&builder);
}

/* The domain's constraint. */
PG_FUNCTION_INFO_V1(incql_diagnostics_check);
Datum
incql_diagnostics_check(PG_FUNCTION_ARGS)
{
	diagnostics_validate(PG_GETARG_JSONB_P(0));
	PG_RETURN_BOOL(true);
}
