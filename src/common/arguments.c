/*
 * Reading the arguments of a function that is not STRICT.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/bytes.h"

void
require_argument(bool isnull, const char *name)
{
	if (isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be NULL", name),
				errdetail("It has no default."), errhint("Give it a value."));
}

void
require_valid(bool condition, const char *message, const char *detail, const char *hint)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message),
				errdetail("%s", detail), errhint("%s", hint));
}

void
require_name(const char *value, const char *name)
{
	require_argument(value == NULL, name);
	if (value[0] == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be empty", name), errdetail("It identifies something."),
				errhint("Give it a value."));

	int bytes = portable_length(value, (int) strlen(value));

	if (bytes > NAME_MAX_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("%s is too long", name),
				errdetail("It has %d bytes, and the limit is %d.", bytes, NAME_MAX_BYTES),
				errhint("Use a shorter name, or a hash of this one."));
}

char *
required_text(FunctionCallInfo fcinfo, int position, const char *name)
{
	require_argument(PG_ARGISNULL(position), name);
	return optional_text(fcinfo, position);
}

char *
optional_text(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(position));
}

List *
optional_texts(FunctionCallInfo fcinfo, int position, const char *name)
{
	return PG_ARGISNULL(position) ? NIL : array_to_strings(PG_GETARG_DATUM(position), name);
}

Jsonb *
optional_jsonb(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : PG_GETARG_JSONB_P(position);
}

/* The same rules for PL/pgSQL. */
PG_FUNCTION_INFO_V1(incql_require);
Datum
incql_require(PG_FUNCTION_ARGS)
{
	require_argument(PG_ARGISNULL(0), required_text(fcinfo, 1, "name"));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(incql_require_name);
Datum
incql_require_name(PG_FUNCTION_ARGS)
{
	require_name(optional_text(fcinfo, 0), required_text(fcinfo, 1, "name"));
	PG_RETURN_VOID();
}
