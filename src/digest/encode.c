/*
 * Choosing a type's encoder, and the encoders of scalars.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "common/pinned.h"
#include "digest/containers.h"
#include "digest/encoded.h"
#include "digest/number.h"

static void
put_numeric(Encoder *encoder, Datum value, StringInfo out)
{
	if (encoder->rules.has_numeric_scale)
		value =
			DirectFunctionCall2(numeric_round, value, Int32GetDatum(encoder->rules.numeric_scale));
	encode_numeric(value, out);
}

static void
put_float(Encoder *encoder, Datum value, StringInfo out)
{
	double number = encoder->type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value);
	char *at = field_room(out, SCALAR_ROOM);

	out->len += (int) (write_float_field(at, number) - at);
}

/* The casts to numeric keep only 6 or 15 digits, which could make different floats equal. */
static void
put_float_as_numeric(Encoder *encoder, Datum value, StringInfo out)
{
	char shortest[DOUBLE_SHORTEST_DECIMAL_LEN];

	if (encoder->type == FLOAT4OID)
		(void) float_to_shortest_decimal_buf(DatumGetFloat4(value), shortest);
	else
		(void) double_to_shortest_decimal_buf(DatumGetFloat8(value), shortest);
	put_numeric(encoder,
				DirectFunctionCall3(numeric_in, CStringGetDatum(shortest),
									ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)),
				out);
}

static void
put_string(const Rules *rules, const char *string, int length, StringInfo out)
{
	string = to_utf8(string, &length);
	string = rules_apply_to_text(rules, string, &length);
	if (string == NULL)
		field_put_null(out);
	else
		field_put(out, TAG_TEXT, string, length);
}

void
encode_text(const char *string, int length, StringInfo out)
{
	put_string(&exact_rules, string, length, out);
}

static void
put_text(Encoder *encoder, Datum value, StringInfo out)
{
	text *string = DatumGetTextPP(value);
	int length = (int) VARSIZE_ANY_EXHDR(string);

	if (encoder->type == BPCHAROID)
		length = bpchartruelen(VARDATA_ANY(string), length);
	put_string(&encoder->rules, VARDATA_ANY(string), length, out);
}

/* The common case, with nothing to convert, trim or fold. */
static void
put_plain_text(Encoder *encoder, Datum value, StringInfo out)
{
	text *string = readable_varlena(value);

	field_put(out, TAG_TEXT, VARDATA_ANY(string), (int) VARSIZE_ANY_EXHDR(string));
}

static void
put_cstring(Encoder *encoder, Datum value, StringInfo out)
{
	put_string(&encoder->rules, DatumGetCString(value), (int) strlen(DatumGetCString(value)), out);
}

static void
put_enum(Encoder *encoder, Datum value, StringInfo out)
{
	put_cstring(encoder, DirectFunctionCall1(enum_out, value), out);
}

static void
put_bytes(Encoder *encoder, Datum value, StringInfo out)
{
	bytea *bytes = DatumGetByteaPP(value);

	field_put(out, TAG_BYTES, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
}

static void
put_uuid(Encoder *encoder, Datum value, StringInfo out)
{
	field_put(out, TAG_UUID, DatumGetUUIDP(value)->data, UUID_LEN);
}

static void
put_microseconds(const Encoder *encoder, Tag tag, int64 microseconds, StringInfo out)
{
	field_put_integer(out, tag, rules_apply_to_time(&encoder->rules, microseconds));
}

static void
put_rounded_time(Encoder *encoder, Datum value, StringInfo out)
{
	Tag tag = encoder->type == TIMEOID		  ? TAG_TIME
			  : encoder->type == TIMESTAMPOID ? TAG_TIMESTAMP
											  : TAG_TIMESTAMPTZ;

	put_microseconds(encoder, tag, DatumGetInt64(value), out);
}

static void
put_timetz(Encoder *encoder, Datum value, StringInfo out)
{
	int begun = field_begin(out, TAG_TIMETZ);

	put_microseconds(encoder, TAG_INTEGER, DatumGetTimeTzADTP(value)->time, out);
	field_put_integer(out, TAG_INTEGER, -DatumGetTimeTzADTP(value)->zone);
	field_end(out, begun);
}

static void
put_timestamp_in_zone(Encoder *encoder, Datum value, StringInfo out)
{
	Timestamp moment = DatumGetTimestamp(value);
	struct pg_tm parts;
	fsec_t fraction;

	if (!TIMESTAMP_NOT_FINITE(moment) &&
		timestamp2tm(moment, NULL, &parts, &fraction, NULL, NULL) == 0)
		moment += DetermineTimeZoneOffset(&parts, encoder->rules.assumed_zone) * USECS_PER_SEC;
	put_microseconds(encoder, TAG_TIMESTAMPTZ, moment, out);
}

static void
put_interval(Encoder *encoder, Datum value, StringInfo out)
{
	if (encoder->rules.justify_interval)
		value = DirectFunctionCall1(interval_justify_interval, value);

	int begun = field_begin(out, TAG_INTERVAL);

	field_put_integer(out, TAG_INTEGER, DatumGetIntervalP(value)->month);
	field_put_integer(out, TAG_INTEGER, DatumGetIntervalP(value)->day);
	field_put_integer(out, TAG_INTEGER, DatumGetIntervalP(value)->time);
	field_end(out, begun);
}

static void
put_other(Encoder *encoder, Datum value, StringInfo out)
{
	if (encoder->detail == NULL)
	{
		FmgrInfo *output = MemoryContextAlloc(encoder->memory, sizeof(FmgrInfo));
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(encoder->type, &function, &is_varlena);
		fmgr_info_cxt(function, output, encoder->memory);
		encoder->detail = output;
	}

	int nest_level = pin_value_settings();
	const char *printed = OutputFunctionCall(encoder->detail, value);
	int length = (int) strlen(printed);

	unpin_settings(nest_level);
	printed = to_utf8(printed, &length);
	field_put(out, TAG_OTHER, printed, length);
}

StaticAssertDecl(SIZEOF_DATUM == 8, "64-bit integers must be passed by value");

static const struct
{
	Oid type;
	Tag tag;
	int bits;
	const char *family;
} integer_types[] = {
	{BOOLOID, TAG_BOOLEAN, 8, "boolean"},
	{INT2OID, TAG_INTEGER, 16, "number"},
	{INT4OID, TAG_INTEGER, 32, "number"},
	{INT8OID, TAG_INTEGER, 64, "number"},
	{DATEOID, TAG_DATE, 32, "date"},
	{TIMEOID, TAG_TIME, 64, "time"},
	{TIMESTAMPOID, TAG_TIMESTAMP, 64, "timestamp"},
	{TIMESTAMPTZOID, TAG_TIMESTAMPTZ, 64, "timestamp with time zone"},
};

static const struct
{
	Oid type;
	void (*put)(Encoder *, Datum, StringInfo);
	const char *family;
} known_types[] = {
	{NUMERICOID, put_numeric, "number"},
	{FLOAT4OID, put_float, "float"},
	{FLOAT8OID, put_float, "float"},
	{TEXTOID, put_text, "text"},
	{VARCHAROID, put_text, "text"},
	{BPCHAROID, put_text, "text"},
	{NAMEOID, put_cstring, "text"},
	{UNKNOWNOID, put_cstring, "text"},
	{BYTEAOID, put_bytes, "bytes"},
	{UUIDOID, put_uuid, "uuid"},
	{TIMETZOID, put_timetz, "time with time zone"},
	{INTERVALOID, put_interval, "interval"},
	{JSONOID, put_json, "json"},
	{JSONBOID, put_jsonb, "json"},
};

static void
choose(Encoder *encoder, void (*put)(Encoder *, Datum, StringInfo), const char *family)
{
	encoder->integer_tag = 0;
	encoder->put = put;
	encoder->family = family;
}

static void
choose_by_kind(Encoder *encoder)
{
	Oid type = encoder->type;

	for (size_t i = 0; i < lengthof(integer_types); i++)
		if (integer_types[i].type == type)
		{
			encoder->integer_tag = integer_types[i].tag;
			encoder->unused_bits = 64 - integer_types[i].bits;
			encoder->family = integer_types[i].family;
			return;
		}
	for (size_t i = 0; i < lengthof(known_types); i++)
		if (known_types[i].type == type)
		{
			choose(encoder, known_types[i].put, known_types[i].family);
			return;
		}

	if (type_is_enum(type))
		choose(encoder, put_enum, "text");
	else if (type_is_array(type))
		choose(encoder, put_array, NULL);
	else if (type_is_range(type))
		choose(encoder, put_range, NULL);
	else if (type_is_multirange(type))
		choose(encoder, put_multirange, NULL);
	else if (type_is_rowtype(type))
		choose(encoder, put_composite, NULL);
	else if (TypeCategory(type) == TYPCATEGORY_STRING && IsBinaryCoercible(type, TEXTOID))
		choose(encoder, put_text, "text");
	else if (type == encoded_value_type())
		choose(encoder, put_encoded, ENCODED_FAMILY);
	else
		choose(encoder, put_other, format_type_be_qualified(type));
}

Encoder *
encoder_create(Oid type, const Rules *rules)
{
	Encoder *encoder = palloc(sizeof(Encoder));

	*encoder =
		(Encoder){.type = getBaseType(type), .rules = *rules, .memory = CurrentMemoryContext};
	choose_by_kind(encoder);

	if (encoder->put == put_float && rules->has_numeric_scale)
		choose(encoder, put_float_as_numeric, "number");
	if (rules->time_unit != 0 && (encoder->type == TIMEOID || encoder->type == TIMESTAMPOID ||
								  encoder->type == TIMESTAMPTZOID))
		choose(encoder, put_rounded_time, encoder->family);
	if (encoder->type == TIMESTAMPOID && rules->assumed_zone != NULL)
		choose(encoder, put_timestamp_in_zone, "timestamp with time zone");
	if (encoder->put == put_text && encoder->type != BPCHAROID && !rules_change_text(rules) &&
		GetDatabaseEncoding() == PG_UTF8)
		encoder->put = put_plain_text;

	if (encoder->put == put_plain_text)
		encoder->shortcut = SHORTCUT_TEXT;
	else if (encoder->put == put_numeric && !rules->has_numeric_scale)
		encoder->shortcut = SHORTCUT_NUMERIC;
	else if (encoder->put == put_float && encoder->type == FLOAT8OID)
		encoder->shortcut = SHORTCUT_FLOAT8;
	return encoder;
}

/* Fields are compared by position, so their names are part of the family. */
static char *
composite_family(Oid type, const Rules *rules, bool *by_text)
{
	StringInfoData family;
	const char *separator = "";

	if (type == RECORDOID)
		return "record";

	TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);

	initStringInfo(&family);
	for (int i = 0; i < fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, i);

		if (field->attisdropped)
			continue;
		appendStringInfo(&family, "%s%s %s", separator, quote_identifier(NameStr(field->attname)),
						 type_family(field->atttypid, rules, by_text));
		separator = ", ";
	}
	return psprintf("composite (%s)", family.data);
}

char *
type_family(Oid type, const Rules *rules, bool *by_text)
{
	Encoder *encoder = encoder_create(type, rules);

	check_stack_depth();
	type = encoder->type;
	*by_text |= encoder->put == put_other;
	if (encoder->put == put_array)
		return psprintf("array of %s", type_family(get_element_type(type), rules, by_text));
	if (encoder->put == put_range)
		return psprintf("range of %s", type_family(get_range_subtype(type), rules, by_text));
	if (encoder->put == put_multirange)
		return psprintf("multi%s", type_family(get_multirange_range(type), rules, by_text));
	if (encoder->put == put_composite)
		return composite_family(type, rules, by_text);
	return pstrdup(encoder->family);
}
