/*
 * The JSON Canonicalization Scheme, RFC 8785.
 *
 * It works on the text of a json value, whose syntax the server has checked. jsonb would drop
 * duplicate keys, and the server's lexer refuses \u0000 and what the database cannot encode.
 */
#include "postgres.h"

#include <math.h>

#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/compat.h"
#include "proof/jcs.h"
#include "proof/values.h"

#define DOUBLE_MAX_DIGITS 17

/* ECMAScript writes no exponent while the point is within these places of the first digit. */
#define HIGHEST_PLAIN_POINT 21
#define LOWEST_PLAIN_POINT (-5)

static const char short_escapes[] = "\"\\bfnrt";
static const char escaped_characters[] = "\"\\\b\f\n\r\t";

static void copy_value(StringInfo out, const char **cursor);

static void
refuse(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("the JSON has no canonical form"), errdetail("%s", detail),
			errhint("RFC 8785 needs distinct keys, whole characters, and finite doubles."));
}

void
jcs_append_escaped(StringInfo out, const char *bytes, int length)
{
	int plain = 0;

	for (int i = 0; i < length; i++)
	{
		unsigned char byte = bytes[i];

		if (likely(byte >= ' ' && byte != '"' && byte != '\\'))
			continue;

		const char *known = byte != 0 ? strchr(escaped_characters, byte) : NULL;

		appendBinaryStringInfo(out, bytes + plain, i - plain);
		appendStringInfoChar(out, '\\');
		if (known != NULL)
			appendStringInfoChar(out, short_escapes[known - escaped_characters]);
		else
			appendStringInfo(out, "u%04x", byte);
		plain = i + 1;
	}
	appendBinaryStringInfo(out, bytes + plain, length - plain);
}

/* UTF-16 differs from UTF-8 only in putting U+E000 to U+FFFF after the higher planes. */
static int
utf16_rank(unsigned char byte)
{
	return byte == 0xEE || byte == 0xEF ? byte + 0x100 : byte;
}

int
jcs_compare_keys(const void *a, const void *b)
{
	const JcsKey *left = a;
	const JcsKey *right = b;

	for (int i = 0; i < Min(left->length, right->length); i++)
		if (left->bytes[i] != right->bytes[i])
			return utf16_rank(left->bytes[i]) - utf16_rank(right->bytes[i]);
	return left->length - right->length;
}

/* The fewest digits that read back as the value, which is about digits * 10^*exponent. */
static int64
shortest_digits(double value, int *exponent)
{
	for (int precision = 0; precision < DOUBLE_MAX_DIGITS; precision++)
	{
		char spelled[48];
		int64 digits = 0;
		const char *place = spelled;

		snprintf(spelled, sizeof(spelled), "%.*e", precision, value);
		for (; *place != 'e'; place++)
			if (*place != '.')
				digits = digits * 10 + (*place - '0');
		*exponent = (int) strtol(place + 1, NULL, 10) - precision;

		/* Above a power of two doubles are sparser, so rounding up may do where nearest fails. */
		for (int64 candidate = digits; candidate <= digits + 1; candidate++)
		{
			snprintf(spelled, sizeof(spelled), "%llde%d", (long long) candidate, *exponent);
			if (strtod(spelled, NULL) == value)
				return candidate;
		}
	}
	elog(ERROR, "could not spell a double");
}

static void
append_zeros(StringInfo out, int count)
{
	for (int i = 0; i < count; i++)
		appendStringInfoChar(out, '0');
}

static void
copy_number(StringInfo out, const char **cursor)
{
	double value = strtod(*cursor, (char **) cursor);
	char digits[MAXINT8LEN + 1];
	int exponent;

	if (isinf(value))
		refuse("A number is too large for a double.");
	if (value < 0)
		appendStringInfoChar(out, '-');

	int count = pg_lltoa(shortest_digits(fabs(value), &exponent), digits);
	int point = count + exponent;

	if (point > HIGHEST_PLAIN_POINT || point < LOWEST_PLAIN_POINT)
		appendStringInfo(out, "%c%s%se%+d", digits[0], count > 1 ? "." : "", digits + 1, point - 1);
	else if (point >= count)
	{
		appendStringInfoString(out, digits);
		append_zeros(out, point - count);
	}
	else if (point > 0)
		appendStringInfo(out, "%.*s.%s", point, digits, digits + point);
	else
	{
		appendStringInfoString(out, "0.");
		append_zeros(out, -point);
		appendStringInfoString(out, digits);
	}
}

static pg_wchar
read_code_unit(const char **cursor)
{
	unsigned char unit[2];

	(void) hex_decode(*cursor + 2, 4, (char *) unit);
	*cursor += 6;
	return unit[0] << 8 | unit[1];
}

static void
read_code_point(StringInfo string, const char **cursor)
{
	pg_wchar point = read_code_unit(cursor);
	unsigned char utf8[MAX_MULTIBYTE_CHAR_LEN];

	if (is_utf16_surrogate_first(point) && strncmp(*cursor, "\\u", 2) == 0)
	{
		pg_wchar second = read_code_unit(cursor);

		if (is_utf16_surrogate_second(second))
			point = surrogate_pair_to_codepoint(point, second);
	}
	if (is_utf16_surrogate_first(point) || is_utf16_surrogate_second(point))
		refuse("A string has half of a surrogate pair.");
	unicode_to_utf8(point, utf8);
	appendBinaryStringInfo(string, (char *) utf8, pg_utf_mblen(utf8));
}

/* Replaces what the string holds. */
static void
read_string(StringInfo string, const char **cursor)
{
	resetStringInfo(string);
	for (++*cursor; **cursor != '"';)
	{
		const char *at = *cursor;

		if (at[0] != '\\')
			appendStringInfoChar(string, *(*cursor)++);
		else if (at[1] == 'u')
			read_code_point(string, cursor);
		else
		{
			const char *known = strchr(short_escapes, at[1]);

			appendStringInfoChar(string, known ? escaped_characters[known - short_escapes] : '/');
			*cursor += 2;
		}
	}
	++*cursor;
}

static void
append_quoted(StringInfo out, const char *bytes, int length)
{
	appendStringInfoChar(out, '"');
	jcs_append_escaped(out, bytes, length);
	appendStringInfoChar(out, '"');
}

/* Moves to the next value or closing bracket, and says whether it is a value. */
static bool
next_value(const char **cursor)
{
	*cursor += strspn(*cursor, " \t\r\n,:");
	return **cursor != ']' && **cursor != '}';
}

static void
copy_object(StringInfo out, const char **cursor)
{
	StringInfoData keys; /* of JcsKey, whose member is the value's canonical text */
	StringInfoData scratch;

	initStringInfo(&keys);
	initStringInfo(&scratch);
	for (++*cursor; next_value(cursor);)
	{
		read_string(&scratch, cursor);

		JcsKey key = {memcpy(palloc(scratch.len), scratch.data, scratch.len), scratch.len, NULL};

		resetStringInfo(&scratch);
		copy_value(&scratch, cursor);
		key.member = pstrdup(scratch.data);
		appendBinaryStringInfo(&keys, (char *) &key, sizeof(key));
	}
	++*cursor;

	JcsKey *sorted = (JcsKey *) keys.data;
	int count = keys.len / (int) sizeof(JcsKey);

	qsort(sorted, count, sizeof(JcsKey), jcs_compare_keys);
	appendStringInfoChar(out, '{');
	for (int i = 0; i < count; i++)
	{
		if (i > 0 && jcs_compare_keys(&sorted[i - 1], &sorted[i]) == 0)
			refuse("An object has the same key twice.");
		if (i > 0)
			appendStringInfoChar(out, ',');
		append_quoted(out, sorted[i].bytes, sorted[i].length);
		appendStringInfoChar(out, ':');
		appendStringInfoString(out, sorted[i].member);
		pfree((void *) sorted[i].member);
	}
	appendStringInfoChar(out, '}');
	pfree(keys.data);
	pfree(scratch.data);
}

static void
copy_value(StringInfo out, const char **cursor)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	(void) next_value(cursor);
	if (**cursor == '{')
		copy_object(out, cursor);
	else if (**cursor == '[')
	{
		appendStringInfoChar(out, *(*cursor)++);
		for (bool first = true; next_value(cursor); first = false)
		{
			appendStringInfoString(out, first ? "" : ",");
			copy_value(out, cursor);
		}
		appendStringInfoChar(out, *(*cursor)++);
	}
	else if (**cursor == '"')
	{
		StringInfoData string;

		initStringInfo(&string);
		read_string(&string, cursor);
		append_quoted(out, string.data, string.len);
		pfree(string.data);
	}
	else if (**cursor >= 'a')
	{
		while (**cursor >= 'a' && **cursor <= 'z')
			appendStringInfoChar(out, *(*cursor)++);
	}
	else
		copy_number(out, cursor);
}

PG_FUNCTION_INFO_V1(incql_canonical_json);
Datum
incql_canonical_json(PG_FUNCTION_ARGS)
{
	char *document = text_to_cstring(PG_GETARG_TEXT_PP(0));
	int length = (int) strlen(document);
	const char *cursor = to_utf8(document, &length);
	StringInfoData out;

	if (!pg_verify_mbstr(PG_UTF8, cursor, length, true))
		refuse("It is not UTF-8.");
	initStringInfo(&out);
	copy_value(&out, &cursor);
	PG_RETURN_BYTEA_P(bytes_to_bytea(out.data, out.len));
}
