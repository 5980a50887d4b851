/*
 * Encoded values as text, and the scopes that are made from them.
 */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/bytes.h"
#include "common/pinned.h"
#include "digest/encode.h"
#include "digest/number.h"
#include "digest/spell.h"
#include "types/scope.h"

static void append_nested(Field field, StringInfo out);

static char *
printed_by(PGFunction output, Datum value)
{
	int nest_level = pin_value_settings();
	char *printed = DatumGetCString(DirectFunctionCall1(output, value));

	unpin_settings(nest_level);
	return printed;
}

static char *
payload_text(Field field)
{
	int length = fields_length(field.payload);
	const char *string = from_utf8(field.payload.at, &length);

	return pnstrdup(string, length);
}

static int64
next_integer(Fields *fields)
{
	return field_integer(field_next(fields));
}

static void
append_list(Fields fields, char open, char close, bool has_keys, StringInfo out)
{
	appendStringInfoChar(out, open);
	for (int i = 0; fields.at < fields.end; i++)
	{
		if (i > 0)
			appendStringInfoChar(out, has_keys && i % 2 == 1 ? ':' : ',');
		append_nested(field_next(&fields), out);
	}
	appendStringInfoChar(out, close);
}

static void
append_array(Fields fields, StringInfo out)
{
	int64 dimensions = next_integer(&fields);

	for (int i = 0; i < dimensions; i++)
	{
		int64 lower = next_integer(&fields);
		int64 length = next_integer(&fields);

		if (dimensions > 1 || lower != 1)
			appendStringInfo(out, "[%lld:%lld]", (long long) lower,
							 (long long) (lower + length - 1));
	}
	append_list(fields, '{', '}', false, out);
}

static void
append_range(Fields fields, StringInfo out)
{
	int64 bounds = next_integer(&fields);

	if (bounds & BOUNDS_EMPTY)
		appendStringInfoString(out, "empty");
	else
		append_list(fields, bounds & BOUNDS_LOWER_INCLUSIVE ? '[' : '(',
					bounds & BOUNDS_UPPER_INCLUSIVE ? ']' : ')', false, out);
}

static char *
spell_timetz(Fields fields)
{
	TimeTzADT value;

	value.time = next_integer(&fields);
	value.zone = (int32) -next_integer(&fields);
	return printed_by(timetz_out, TimeTzADTPGetDatum(&value));
}

static char *
spell_interval(Fields fields)
{
	Interval value;

	value.month = (int32) next_integer(&fields);
	value.day = (int32) next_integer(&fields);
	value.time = next_integer(&fields);
	return printed_by(interval_out, IntervalPGetDatum(&value));
}

static char *
spell_container(Field field)
{
	StringInfoData out;

	initStringInfo(&out);
	if (field.tag == TAG_DECIMAL)
		spell_decimal(field, &out);
	else if (field.tag == TAG_JSON)
		append_nested(field_next(&field.payload), &out);
	else if (field.tag == TAG_ARRAY)
		append_array(field.payload, &out);
	else if (field.tag == TAG_RANGE)
		append_range(field.payload, &out);
	else if (field.tag == TAG_JSON_ARRAY)
		append_list(field.payload, '[', ']', false, &out);
	else if (field.tag == TAG_COMPOSITE)
		append_list(field.payload, '(', ')', false, &out);
	else
		append_list(field.payload, '{', '}', field.tag == TAG_JSON_OBJECT, &out);
	return out.data;
}

char *
spell_field(Field field)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	switch (field.tag)
	{
		case TAG_NULL:
			return NULL;
		case TAG_BOOLEAN:
			return field_integer(field) ? "true" : "false";
		case TAG_INTEGER:
			return psprintf("%lld", (long long) field_integer(field));
		case TAG_FLOAT:
			return double_to_shortest_decimal(field_float(field));
		case TAG_TEXT:
		case TAG_OTHER:
			return payload_text(field);
		case TAG_BYTES:
			return psprintf("\\x%s", hex_string(field.payload.at, fields_length(field.payload)));
		case TAG_UUID:
			return printed_by(uuid_out, PointerGetDatum(field.payload.at));
		case TAG_DATE:
			return printed_by(date_out, DateADTGetDatum((DateADT) field_integer(field)));
		case TAG_TIME:
			return printed_by(time_out, TimeADTGetDatum(field_integer(field)));
		case TAG_TIMETZ:
			return spell_timetz(field.payload);
		case TAG_TIMESTAMP:
			return printed_by(timestamp_out, TimestampGetDatum(field_integer(field)));
		case TAG_TIMESTAMPTZ:
			return printed_by(timestamptz_out, TimestampTzGetDatum(field_integer(field)));
		case TAG_INTERVAL:
			return spell_interval(field.payload);
		default:
			return spell_container(field);
	}
}

/* Inside a container, text is quoted so that it cannot pass for punctuation or for null. */
static void
append_nested(Field field, StringInfo out)
{
	const char *spelled = spell_field(field);

	if (spelled == NULL)
		appendStringInfoString(out, "null");
	else if (field.tag == TAG_TEXT || field.tag == TAG_OTHER)
		escape_json(out, spelled);
	else
		appendStringInfoString(out, spelled);
}

PG_FUNCTION_INFO_V1(incql_child_scope);
Datum
incql_child_scope(PG_FUNCTION_ARGS)
{
	StringInfoData scope;
	StringInfoData encoded;

	initStringInfo(&scope);
	initStringInfo(&encoded);
	appendStringInfoString(&scope, required_text(fcinfo, 0, "parent"));
	encode_value(encoder_create(get_fn_expr_argtype(fcinfo->flinfo, 2), &exact_rules),
				 PG_GETARG_DATUM(2), PG_ARGISNULL(2), &encoded);
	scope_append_segment(&scope, required_text(fcinfo, 1, "name"),
						 spell_field(field_next(&FIELDS(encoded.data, encoded.len))));
	scope_validate(scope.data, scope.len);
	PG_RETURN_TEXT_P(cstring_to_text(scope.data));
}
