/*
 * Scopes: checking, splitting and escaping.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "types/scope.h"

#define NULL_MARK "%NULL"
#define CUT_MARK "%#"

/* Counted in characters, so that a value is cut alike in every database encoding. */
#define LONGEST_WHOLE_TEXT 120
#define KEPT_WHEN_CUT 40
#define CUT_HASH_DIGITS 32

static bool
needs_escape(unsigned char c)
{
	return c == '/' || c == '=' || c == '%' || c < 0x20 || c == 0x7f;
}

static int
hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	return c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1;
}

/* The character that "%XX" at this place stands for, or 0 if it is no proper escape. */
static char
escaped_character(const char *at, const char *end)
{
	if (end - at < 3 || hex_digit(at[1]) < 0 || hex_digit(at[2]) < 0)
		return 0;

	unsigned char c = hex_digit(at[1]) * 16 + hex_digit(at[2]);

	return needs_escape(c) ? (char) c : 0;
}

static bool
starts_with(const char *at, const char *end, const char *mark)
{
	return (size_t) (end - at) >= strlen(mark) && memcmp(at, mark, strlen(mark)) == 0;
}

static bool
is_null_mark(const char *at, const char *end)
{
	return (size_t) (end - at) == strlen(NULL_MARK) && starts_with(at, end, NULL_MARK);
}

/* What is wrong with a name or value, or NULL. */
static const char *
text_fault(const char *at, const char *end)
{
	for (; at < end; at++)
	{
		if (!needs_escape(*at))
			continue;
		if (*at == '=')
			return "A segment has more than one \"=\".";
		if (*at != '%')
			return "It contains a control character.";
		if (!starts_with(at, end, CUT_MARK) && escaped_character(at, end) == 0)
			return "A \"%\" must start an escape, such as %25, %2F or %3D, in upper case.";
	}
	return NULL;
}

static const char *
segment_fault(const char *start, const char *end, bool is_root)
{
	const char *equals = memchr(start, '=', end - start);

	if (start == end || start == equals)
		return "A segment has no name.";
	if (equals == NULL)
		return text_fault(start, end);
	if (is_root)
		return "The first segment is an assertion's name, which has no \"=\".";

	const char *fault = text_fault(start, equals);

	return fault != NULL || is_null_mark(equals + 1, end) ? fault : text_fault(equals + 1, end);
}

void
scope_validate(const char *scope, int length)
{
	int depth = 0;
	int bytes = portable_length(scope, length);

	if (bytes > SCOPE_MAX_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("scope is too long"),
				errdetail("It has %d bytes, and the limit is %d.", bytes, SCOPE_MAX_BYTES),
				errhint("incql.child_scope() shortens long values."));

	for (int start = 0; start <= length;)
	{
		int end = start + scope_root_length(scope + start, length - start);
		const char *fault = segment_fault(scope + start, scope + end, start == 0);

		if (fault != NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
					errmsg("invalid scope \"%.*s\"", length, scope), errdetail("%s", fault),
					errhint("incql.child_scope(parent, name, value) escapes any value."));
		if (++depth > SCOPE_MAX_DEPTH)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("scope is too deep"),
					errdetail("A scope has at most %d segments.", SCOPE_MAX_DEPTH),
					errhint("Use fewer levels."));
		start = end + 1;
	}
}

int
scope_root_length(const char *scope, int length)
{
	const char *slash = memchr(scope, '/', length);

	return slash != NULL ? (int) (slash - scope) : length;
}

int
scope_parent_length(const char *scope, int length)
{
	while (length > 0 && scope[--length] != '/')
		;
	return length;
}

static void
scope_append_name(StringInfo scope, const char *name)
{
	bool cut = clip_to_characters(name, LONGEST_WHOLE_TEXT) != name;

	for (const char *c = cut ? clip_to_characters(name, KEPT_WHEN_CUT) : name; *c != '\0'; c++)
	{
		if (needs_escape(*c))
			appendStringInfo(scope, "%%%02X", (unsigned char) *c);
		else
			appendStringInfoChar(scope, *c);
	}
	if (cut)
		appendStringInfo(scope, "%s%.*s", CUT_MARK, CUT_HASH_DIGITS,
						 text_sha256(name, (int) strlen(name)));
}

void
scope_append_segment(StringInfo scope, const char *name, const char *value)
{
	appendStringInfoChar(scope, '/');
	scope_append_name(scope, name);
	appendStringInfoChar(scope, '=');
	if (value == NULL)
		appendStringInfoString(scope, NULL_MARK);
	else
		scope_append_name(scope, value);
}

char *
scope_unescape(const char *escaped, int length, bool *cut)
{
	const char *end = escaped + length;
	StringInfoData value;

	*cut = false;
	if (is_null_mark(escaped, end))
		return NULL;
	initStringInfo(&value);
	while (escaped < end && !(*cut = starts_with(escaped, end, CUT_MARK)))
	{
		char c = *escaped == '%' ? escaped_character(escaped, end) : 0;

		appendStringInfoChar(&value, c != 0 ? c : *escaped);
		escaped += c != 0 ? 3 : 1;
	}
	return value.data;
}

/* The domain's constraint. It raises, to say what is wrong. */
PG_FUNCTION_INFO_V1(incql_scope_check);
Datum
incql_scope_check(PG_FUNCTION_ARGS)
{
	text *scope = PG_GETARG_TEXT_PP(0);

	scope_validate(VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope));
	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(incql_scope_name);
Datum
incql_scope_name(PG_FUNCTION_ARGS)
{
	StringInfoData name;

	initStringInfo(&name);
	scope_append_name(&name, text_to_cstring(PG_GETARG_TEXT_PP(0)));
	PG_RETURN_TEXT_P(cstring_to_text(name.data));
}

PG_FUNCTION_INFO_V1(incql_parent_scope);
Datum
incql_parent_scope(PG_FUNCTION_ARGS)
{
	text *scope = PG_GETARG_TEXT_PP(0);
	int length = scope_parent_length(VARDATA_ANY(scope), (int) VARSIZE_ANY_EXHDR(scope));

	if (length == 0)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text_with_len(VARDATA_ANY(scope), length));
}
