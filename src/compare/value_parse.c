/*
 * From the text of a value, to the encoding that digest/containers.c would give the value itself.
 *
 * The text is that of an output function, so it has no optional spaces and no unusual quoting.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/bytes.h"
#include "compare/value_type.h"
#include "digest/encoded.h"

struct ValueParser
{
	const ValueType *type;
	List *parts; /* of ValueParser */

	/* For a type that is held as a local one. */
	FmgrInfo input;
	Oid input_parameter;
	Encoder *encoder;
};

/* An array's dimensions, as its braces show them. */
typedef struct Dimensions
{
	int count;
	int lengths[MAXDIM];
	int lower_bounds[MAXDIM];
} Dimensions;

static void encode_printed(ValueParser *parser, char *printed, StringInfo out);

ValueParser *
value_parser_create(const ValueType *type, const Rules *rules)
{
	ValueParser *parser = palloc0(sizeof(ValueParser));
	ListCell *cell;
	Oid input;

	check_stack_depth();
	parser->type = type;
	foreach(cell, type->parts)
		parser->parts = lappend(parser->parts, value_parser_create(lfirst(cell), rules));
	if (type->kind == VALUE_LOCAL || type->kind == VALUE_TEXT)
	{
		getTypeInputInfo(type->local, &input, &parser->input_parameter);
		fmgr_info(input, &parser->input);
		parser->encoder = encoder_create(type->local, rules);
	}
	return parser;
}

static void
require_well_formed(const ValueParser *parser, bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the other server sent a malformed value of type %s", parser->type->name),
				errhint("If the type was being altered, run the check again."));
}

static bool
skip(char **at, char character)
{
	bool is_there = **at == character;

	*at += is_there;
	return is_there;
}

/* Reads up to one of the ends, and encodes that. Unquoted, it may be the word for NULL. */
static void
encode_item(ValueParser *parser, char **at, const char *ends, const char *null, StringInfo out)
{
	char *start = *at;

	CHECK_FOR_INTERRUPTS();
	if (!skip(at, '"'))
	{
		*at += strcspn(start, ends);

		char *item = pnstrdup(start, *at - start);

		encode_printed(parser, strcmp(item, null) != 0 ? item : NULL, out);
		return;
	}

	/* Taking the quotes out leaves room for the zero byte. */
	char *end = start;

	while (!skip(at, '"') || **at == '"')
	{
		(void) skip(at, '\\');
		require_well_formed(parser, **at != '\0');
		*end++ = *(*at)++;
	}
	*end = '\0';
	encode_printed(parser, start, out);
}

static void
encode_composite(ValueParser *parser, char **at, StringInfo out)
{
	int begun = field_begin(out, TAG_COMPOSITE);
	ListCell *cell;

	require_well_formed(parser, skip(at, '('));
	foreach(cell, parser->parts)
	{
		require_well_formed(parser, foreach_current_index(cell) == 0 || skip(at, ','));
		encode_item(lfirst(cell), at, ",)", "", out);
	}
	require_well_formed(parser, skip(at, ')'));
	field_end(out, begun);
}

static void
encode_range(ValueParser *parser, char **at, StringInfo out)
{
	int begun = field_begin(out, TAG_RANGE);

	if (strncmp(*at, "empty", strlen("empty")) == 0)
	{
		*at += strlen("empty");
		field_put_integer(out, TAG_INTEGER, BOUNDS_EMPTY);
	}
	else
	{
		int flags = skip(at, '[') ? BOUNDS_LOWER_INCLUSIVE : 0;
		StringInfoData bounds;

		initStringInfo(&bounds);
		require_well_formed(parser, flags != 0 || skip(at, '('));
		encode_item(linitial(parser->parts), at, ",", "", &bounds);
		require_well_formed(parser, skip(at, ','));
		encode_item(linitial(parser->parts), at, "])", "", &bounds);
		if (skip(at, ']'))
			flags |= BOUNDS_UPPER_INCLUSIVE;
		else
			require_well_formed(parser, skip(at, ')'));
		field_put_integer(out, TAG_INTEGER, flags);
		appendBinaryStringInfo(out, bounds.data, bounds.len);
	}
	field_end(out, begun);
}

static void
encode_multirange(ValueParser *parser, char **at, StringInfo out)
{
	ValueParser *ranges = linitial(parser->parts);
	int begun = field_begin(out, TAG_MULTIRANGE);

	require_well_formed(parser, skip(at, '{') && ranges->type->kind == VALUE_RANGE);
	if (**at != '}')
		do
			encode_range(ranges, at, out);
		while (skip(at, ','));
	require_well_formed(parser, skip(at, '}'));
	field_end(out, begun);
}

static void
encode_elements(ValueParser *parser, char **at, int depth, Dimensions *dimensions, StringInfo out)
{
	const char ends[] = {parser->type->delimiter, '}', '\0'};
	int length = 0;

	require_well_formed(parser, depth < MAXDIM && skip(at, '{'));
	if (skip(at, '}'))
		return;
	do
	{
		if (**at == '{')
			encode_elements(parser, at, depth + 1, dimensions, out);
		else
			encode_item(linitial(parser->parts), at, ends, "NULL", out);
		length++;
	} while (ends[0] != '\0' && skip(at, ends[0]));
	require_well_formed(parser, skip(at, '}'));
	dimensions->count = Max(dimensions->count, depth + 1);
	dimensions->lengths[depth] = length;
}

static void
encode_array(ValueParser *parser, char **at, StringInfo out)
{
	Dimensions dimensions = {0};
	StringInfoData elements;

	/* Bounds are written, as in [0:1]={a,b}, unless all the lower ones are 1. */
	for (int i = 0; i < MAXDIM; i++)
	{
		dimensions.lower_bounds[i] = 1;
		if (!skip(at, '['))
			continue;
		dimensions.lower_bounds[i] = (int) strtol(*at, at, 10);
		*at += strcspn(*at, "]");
		require_well_formed(parser, skip(at, ']'));
	}
	(void) skip(at, '=');
	initStringInfo(&elements);
	encode_elements(parser, at, 0, &dimensions, &elements);

	int begun = field_begin(out, TAG_ARRAY);

	field_put_integer(out, TAG_INTEGER, dimensions.count);
	for (int i = 0; i < dimensions.count; i++)
	{
		field_put_integer(out, TAG_INTEGER, dimensions.lower_bounds[i]);
		field_put_integer(out, TAG_INTEGER, dimensions.lengths[i]);
	}
	appendBinaryStringInfo(out, elements.data, elements.len);
	field_end(out, begun);
}

static Datum
local_value(ValueParser *parser, char *printed)
{
	return InputFunctionCall(&parser->input, printed, parser->input_parameter, -1);
}

/* It overwrites the text. NULL is SQL NULL. */
static void
encode_printed(ValueParser *parser, char *printed, StringInfo out)
{
	ValueKind kind = parser->type->kind;

	check_stack_depth();
	if (printed == NULL)
		field_put_null(out);
	else if (parser->encoder != NULL)
		encode_value(parser->encoder, local_value(parser, printed), false, out);
	else if (kind == VALUE_OPAQUE)
	{
		int length = (int) strlen(printed);
		const char *utf8 = to_utf8(printed, &length);

		field_put(out, TAG_OTHER, utf8, length);
	}
	else
	{
		(kind == VALUE_ARRAY		? encode_array
		 : kind == VALUE_RANGE		? encode_range
		 : kind == VALUE_MULTIRANGE ? encode_multirange
									: encode_composite)(parser, &printed, out);
		require_well_formed(parser, *printed == '\0');
	}
}

Datum
value_parse(ValueParser *parser, char *printed)
{
	StringInfoData value;

	if (parser->encoder != NULL)
		return local_value(parser, printed);
	encoded_value_begin(&value, printed, (int) strlen(printed));
	encode_printed(parser, printed, &value);
	return encoded_value_end(&value);
}
