/*
 * The encoder of json. It gives the bytes that the same value has as jsonb.
 *
 * It cannot go through jsonb, which refuses some of what json stores: \u0000, half of a surrogate
 * pair, a character that the database's encoding lacks, and a number beyond numeric's range. Nor
 * can it catch that error, since it runs in parallel workers. So it reads the text itself.
 */
#include "postgres.h"

#include <limits.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/pg_list.h"
#include "utils/builtins.h"

#include "common/bytes.h"
#include "digest/containers.h"
#include "digest/number.h"

/* What numeric holds, before and after the decimal point. */
#define MOST_WHOLE_DIGITS 131072
#define MOST_DECIMALS 16383

#define DIGITS "0123456789"

typedef struct JsonString
{
	StringInfoData utf8;
	bool is_text; /* it has no NUL and no lone surrogate */
} JsonString;

typedef struct Member
{
	JsonString key;
	int place;
	int start; /* of its encoded value */
	int end;
} Member;

static void put_value(const char **at, StringInfo out);

/* json's input function has checked the syntax, but a binary-coercible cast need not have. */
static void
require_json(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("a value of type json is malformed"));
}

/* Skips white space, and then this word if it comes next. */
static bool
skip(const char **at, const char *word)
{
	*at += strspn(*at, " \t\r\n");
	if (strncmp(*at, word, strlen(word)) != 0)
		return false;
	*at += strlen(word);
	return true;
}

/* The code unit of a \uXXXX at this place, or 0 if there is none. */
static pg_wchar
code_unit(const char *at)
{
	char digits[5];

	if (at[0] != '\\' || at[1] != 'u')
		return 0;
	require_json(strnlen(at, 6) == 6);
	memcpy(digits, at + 2, 4);
	digits[4] = '\0';
	return (pg_wchar) strtoul(digits, NULL, 16);
}

static void
read_escape(const char **at, JsonString *string)
{
	static const char letters[] = "\"\\/bfnrt";
	static const char meanings[] = "\"\\/\b\f\n\r\t";
	unsigned char utf8[MAX_MULTIBYTE_CHAR_LEN];

	if ((*at)[1] != 'u')
	{
		const char *letter = strchr(letters, (*at)[1]);

		require_json(letter != NULL && *letter != '\0');
		appendStringInfoChar(&string->utf8, meanings[letter - letters]);
		*at += 2;
		return;
	}

	pg_wchar point = code_unit(*at);

	*at += 6;
	if (is_utf16_surrogate_first(point) && is_utf16_surrogate_second(code_unit(*at)))
	{
		point = surrogate_pair_to_codepoint(point, code_unit(*at));
		*at += 6;
	}
	else if (point == 0 || is_utf16_surrogate_first(point) || is_utf16_surrogate_second(point))
		string->is_text = false;
	(void) unicode_to_utf8(point, utf8);
	appendBinaryStringInfo(&string->utf8, (char *) utf8, pg_utf_mblen(utf8));
}

/* From after the opening quote. */
static JsonString
read_string(const char **at)
{
	int length = (int) strcspn(*at, "\"\\");
	JsonString string = {.utf8 = {.data = palloc(length + 1), .maxlen = length + 1},
						 .is_text = true};

	for (;; length = (int) strcspn(*at, "\"\\"))
	{
		appendBinaryStringInfo(&string.utf8, *at, length);
		*at += length;
		if (**at != '\\')
			break;
		CHECK_FOR_INTERRUPTS();
		read_escape(at, &string);
	}
	require_json(*(*at)++ == '"');
	return string;
}

static void
put_string(JsonString string, StringInfo out)
{
	field_put(out, string.is_text ? TAG_TEXT : TAG_BYTES, string.utf8.data, string.utf8.len);
	pfree(string.utf8.data);
}

static bool
fits_numeric(const char *number)
{
	const char *digits = number + (*number == '-');
	int64 whole = (int64) strspn(digits, DIGITS);
	int64 decimals = digits[whole] == '.' ? (int64) strspn(digits + whole + 1, DIGITS) : 0;
	const char *e = strpbrk(digits, "eE");
	long exponent = e != NULL ? strtol(e + 1, NULL, 10) : 0;
	const char *first = digits + strspn(digits, "0.");
	int64 zeros = first - digits - (first > digits + whole);

	return exponent > -INT_MAX / 2 && exponent < INT_MAX / 2 &&
		   decimals - exponent <= MOST_DECIMALS &&
		   (!isdigit((unsigned char) *first) || whole - zeros + exponent <= MOST_WHOLE_DIGITS);
}

static void
put_number(const char **at, StringInfo out)
{
	int length = (int) strspn(*at, DIGITS "+-.eE");
	char *number = pnstrdup(*at, length);

	require_json(length > 0);
	*at += length;
	if (fits_numeric(number))
		encode_numeric(DirectFunctionCall3(numeric_in, CStringGetDatum(number),
										   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)),
					   out);
	else
		field_put(out, TAG_OTHER, number, length);
	pfree(number);
}

static int
compare_keys(const Member *a, const Member *b)
{
	int order = memcmp(a->key.utf8.data, b->key.utf8.data, Min(a->key.utf8.len, b->key.utf8.len));

	return order != 0 ? order : a->key.utf8.len - b->key.utf8.len;
}

static int
compare_members(const ListCell *a, const ListCell *b)
{
	int order = compare_keys(lfirst(a), lfirst(b));

	return order != 0 ? order : ((Member *) lfirst(a))->place - ((Member *) lfirst(b))->place;
}

static void
put_object(const char **at, StringInfo out)
{
	List *members = NIL;
	StringInfoData values;

	initStringInfo(&values);
	while (!skip(at, "}"))
	{
		Member *member = palloc(sizeof(Member));

		require_json((members == NIL || skip(at, ",")) && skip(at, "\""));
		*member =
			(Member){.key = read_string(at), .place = list_length(members), .start = values.len};
		require_json(skip(at, ":"));
		put_value(at, &values);
		member->end = values.len;
		members = lappend(members, member);
	}
	list_sort(members, compare_members);

	int begun = field_begin(out, TAG_JSON_OBJECT);

	for (int i = 0; i < list_length(members); i++)
	{
		const Member *member = list_nth(members, i);

		/* As in jsonb, the last of two equal keys counts. */
		if (i + 1 < list_length(members) && compare_keys(member, list_nth(members, i + 1)) == 0)
			continue;
		put_string(member->key, out);
		appendBinaryStringInfo(out, values.data + member->start, member->end - member->start);
	}
	field_end(out, begun);
	list_free_deep(members);
	pfree(values.data);
}

static void
put_elements(const char **at, StringInfo out)
{
	int begun = field_begin(out, TAG_JSON_ARRAY);

	for (bool is_first = true; !skip(at, "]"); is_first = false)
	{
		require_json(is_first || skip(at, ","));
		put_value(at, out);
	}
	field_end(out, begun);
}

static void
put_value(const char **at, StringInfo out)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (skip(at, "\""))
		put_string(read_string(at), out);
	else if (skip(at, "{"))
		put_object(at, out);
	else if (skip(at, "["))
		put_elements(at, out);
	else if (skip(at, "null"))
		field_put_null(out);
	else if (skip(at, "true"))
		field_put_integer(out, TAG_BOOLEAN, true);
	else if (skip(at, "false"))
		field_put_integer(out, TAG_BOOLEAN, false);
	else
		put_number(at, out);
}

void
put_json(Encoder *encoder, Datum value, StringInfo out)
{
	const char *source = TextDatumGetCString(value);
	int length = (int) strlen(source);
	const char *at = to_utf8(source, &length);
	int begun = field_begin(out, TAG_JSON);

	put_value(&at, out);
	field_end(out, begun);
}
