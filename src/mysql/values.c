/*
 * MySQL's values as PostgreSQL's.
 *
 * A value becomes its column's own type directly. A foreign table may declare another. The value
 * then goes through its text form, as it does in mysql_fdw, but must come out the same.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/compat.h"
#include "common/errors.h"
#include "compare/deparse.h"
#include "compare/stand_ins.h"
#include "mysql/values.h"

#define SRID_BYTES 4
#define WKB_HEADER_BYTES 5
#define EWKB_HAS_SRID 0x20 /* in the type's high byte */

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

static bool
has_unicode_for_all(const char *charset)
{
	return strncmp(charset, "utf8", 4) == 0 || strcmp(charset, "latin1") == 0 ||
		   strcmp(charset, "ucs2") == 0 || strncmp(charset, "utf16", 5) == 0 ||
		   strcmp(charset, "utf32") == 0;
}

/*
 * The server converts text to UTF-8, and silently puts a question mark for a byte that means
 * nothing in its character set. Such a value is sent as it is stored, behind a byte that UTF-8
 * never has. A string function gives NULL beyond max_allowed_packet, which must not pass for a
 * NULL.
 */
static char *
select_sql(const MysqlColumn *column)
{
	char *name = mysql_identifier(column->name);

	/* The client library gives up the connection at a type that it does not know. */
	if (strncmp(column->definition, "vector", strlen("vector")) == 0)
		return psprintf("CAST(%s AS BINARY)", name);
	if (column->charset == NULL || has_unicode_for_all(column->charset))
		return name;

	char *converted = psprintf("CONVERT(%s USING utf8mb4)", name);

	return psprintf("IF(%s IS NULL, NULL, COALESCE(IF(CHAR_LENGTH(REPLACE(%s, '?', ''))"
					" = CHAR_LENGTH(REPLACE(%s, '?', '')), CAST(%s AS BINARY),"
					" CONCAT(x'FF', CAST(%s AS BINARY))), x'FF'))",
					name, converted, name, converted, name);
}

static MysqlForm
form_of(MysqlType type)
{
	switch (type)
	{
		case TYPE_INTEGER:
		case TYPE_YEAR:
			return FORM_SIGNED;
		case TYPE_UNSIGNED_BIGINT:
			return FORM_UNSIGNED;
		case TYPE_FLOAT:
			return FORM_FLOAT;
		case TYPE_DOUBLE:
			return FORM_DOUBLE;
		case TYPE_DATE:
		case TYPE_DATETIME:
		case TYPE_TIMESTAMP:
			return FORM_MOMENT;
		case TYPE_TIME:
			return FORM_DURATION;
		default:
			return FORM_BYTES;
	}
}

void
mysql_field_prepare(MysqlField *field)
{
	int encoding = GetDatabaseEncoding();
	Oid function;

	field->form = form_of(field->column->type);
	field->sql = select_sql(field->column);
	getTypeInputInfo(field->type, &function, &field->input_parameter);
	fmgr_info(function, &field->input);
	if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII)
		return;
	function = FindDefaultConversionProc(PG_UTF8, encoding);
	if (!OidIsValid(function))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("there is no conversion from UTF8 to %s", GetDatabaseEncodingName()));
	fmgr_info(function, &field->from_utf8);
}

static void
remark(MysqlField *field, Remark kind)
{
	if ((field->met & 1 << kind) == 0)
		source_remark(field->source, kind, field->name);
	field->met |= 1 << kind;
}

static pg_noinline void
refuse_declared_type(const MysqlField *field, int code)
{
	char *own = format_type_be(field->column->own_type);

	ereport(ERROR, errcode(code), errpublic(),
			errmsg("column \"%s\" has a value that its declared type cannot hold", field->name),
			errdetail("The column \"%s\" of %s is declared as %s, which cannot hold one of its "
					  "values.",
					  field->name, field->source->name, format_type_be(field->type)),
			errhint("Use ALTER FOREIGN TABLE %s ALTER %s TYPE %s.", field->source->name,
					quote_identifier(field->name),
					field->column->type == TYPE_BIT ? "varbit" : own));
}

static Datum
read_as_declared(MysqlField *field, char *string)
{
	MemoryContext memory = CurrentMemoryContext;
	volatile Datum value = 0;

	if (field->type == field->column->own_type)
		return InputFunctionCall(&field->input, string, field->input_parameter, -1);
	PG_TRY();
	{
		value = InputFunctionCall(&field->input, string, field->input_parameter, -1);
	}
	PG_CATCH();
	{
		int code = geterrcode();

		if (ERRCODE_TO_CATEGORY(code) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(memory);
		FlushErrorState();
		refuse_declared_type(field, code);
	}
	PG_END_TRY();
	return value;
}

static Datum
as_numeric(const char *digits)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(digits), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

static char *
float_text(double number, bool is_single)
{
	return is_single ? float_to_shortest_decimal((float) number)
					 : double_to_shortest_decimal(number);
}

/* The input of floats and of money rounds, and so would make different numbers equal. */
static Datum
number_from_text(MysqlField *field, char *digits)
{
	Datum value = read_as_declared(field, digits);
	Datum kept = field->type == FLOAT4OID	? as_numeric(float_text(DatumGetFloat4(value), true))
				 : field->type == FLOAT8OID ? as_numeric(float_text(DatumGetFloat8(value), false))
				 : field->type == MONEYOID	? DirectFunctionCall1(cash_numeric, value)
											: 0;

	if (kept != 0 && !DatumGetBool(DirectFunctionCall2(numeric_eq, kept, as_numeric(digits))))
		refuse_declared_type(field, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE);
	return value;
}

static Datum
from_signed(MysqlField *field, int64 number)
{
	if (field->type == INT8OID)
		return Int64GetDatum(number);
	if (field->type == INT4OID && number == (int32) number)
		return Int32GetDatum((int32) number);
	if (field->type == INT2OID && number == (int16) number)
		return Int16GetDatum((int16) number);
	if (field->type == NUMERICOID)
		return NumericGetDatum(int64_to_numeric(number));
	return number_from_text(field, psprintf("%lld", (long long) number));
}

static Datum
from_unsigned(MysqlField *field, uint64 number)
{
	return number <= PG_INT64_MAX
			   ? from_signed(field, (int64) number)
			   : number_from_text(field, psprintf("%llu", (unsigned long long) number));
}

static Datum
bytea_of(const char *bytes, int length)
{
	return PointerGetDatum(cstring_to_text_with_len(bytes, length));
}

static Datum
from_bits(MysqlField *field, const MysqlValue *value)
{
	int bits = field->column->bits;
	char *digits = palloc0(bits + 1);
	uint64 number = 0;

	if (field->type == BYTEAOID)
		return bytea_of(value->bytes, value->length);
	for (int i = 0; i < value->length; i++)
		number = number << 8 | (unsigned char) value->bytes[i];

	/* A view over an aggregate or a union can send a BIT as decimal digits. */
	if (value->length != (bits + 7) / 8 || (bits < 64 && number >> bits != 0))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
				errmsg("MySQL sent a malformed value for the BIT column \"%s\"", field->name));
	if (field->type != BITOID && field->type != VARBITOID && !is_string(field->type))
		return from_unsigned(field, number);
	for (int i = 0; i < bits; i++)
		digits[i] = (char) ('0' + (number >> (bits - 1 - i) & 1));
	return read_as_declared(field, digits);
}

static char *
duration_text(int64 microseconds)
{
	return psprintf(
		"%s%s", microseconds < 0 ? "-" : "",
		DatumGetCString(DirectFunctionCall1(
			time_out, TimeADTGetDatum(microseconds < 0 ? -microseconds : microseconds))));
}

static Datum
from_duration(MysqlField *field, int64 microseconds)
{
	if (field->type == INTERVALOID)
	{
		Interval *interval = palloc0(sizeof(Interval));

		interval->time = microseconds;
		return IntervalPGetDatum(interval);
	}
	if (field->type != TIMEOID)
		return read_as_declared(field, duration_text(microseconds));
	if (microseconds >= 0 && microseconds <= USECS_PER_DAY)
		return TimeADTGetDatum(microseconds);
	remark(field, REMARK_STAND_IN);
	return TimeADTGetDatum(stand_in_time(microseconds));
}

/* The session is in UTC. The year 0 is 1 BC, as in ISO 8601. */
static Datum
from_moment(MysqlField *field, MysqlMoment moment, bool *isnull)
{
	bool is_timestamp = field->type == TIMESTAMPOID || field->type == TIMESTAMPTZOID;

	if (moment.year < 0 || moment.year > 9999 || moment.month < 0 || moment.month > 12 ||
		moment.day < 0 || moment.day > 31 || moment.time < 0 || moment.time >= USECS_PER_DAY)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
				errmsg("MySQL sent a malformed date for the column \"%s\"", field->name));
	if (moment.year == 0 && moment.month == 0 && moment.day == 0 && moment.time == 0 &&
		field->source->settings.zero_dates_as_null)
	{
		remark(field, REMARK_ZERO_DATE);
		*isnull = true;
		return 0;
	}
	if (is_string(field->type))
		return CStringGetTextDatum(
			psprintf("%04d-%02d-%02d%s%s", moment.year, moment.month, moment.day,
					 field->column->type != TYPE_DATE ? " " : "",
					 field->column->type != TYPE_DATE ? duration_text(moment.time) : ""));
	if (!is_timestamp && (field->type != DATEOID || moment.time != 0))
		refuse_declared_type(field, ERRCODE_DATETIME_FIELD_OVERFLOW);

	bool exists = moment.month > 0 && moment.day > 0 &&
				  moment.day <= day_tab[isleap(moment.year)][moment.month - 1];
	DateADT date = exists ? date2j(moment.year, moment.month, moment.day) - POSTGRES_EPOCH_JDATE
						  : stand_in_date(moment.year, moment.month, moment.day);

	if (!exists)
		remark(field, REMARK_STAND_IN);
	return is_timestamp ? TimestampGetDatum(date * USECS_PER_DAY + moment.time)
						: DateADTGetDatum(date);
}

/* MySQL keeps an SRID and then little-endian WKB. This gives what PostGIS casts to bytea. */
static Datum
from_geometry(const MysqlValue *value)
{
	const char *wkb = value->bytes + SRID_BYTES;
	StringInfoData ewkb;

	if (value->length < SRID_BYTES + WKB_HEADER_BYTES || wkb[0] != 1)
		return bytea_of(value->bytes, value->length);
	if (memcmp(value->bytes, "\0\0\0\0", SRID_BYTES) == 0)
		return bytea_of(wkb, value->length - SRID_BYTES);
	initStringInfo(&ewkb);
	appendBinaryStringInfo(&ewkb, wkb, WKB_HEADER_BYTES);
	ewkb.data[WKB_HEADER_BYTES - 1] |= EWKB_HAS_SRID;
	appendBinaryStringInfo(&ewkb, value->bytes, SRID_BYTES);
	appendBinaryStringInfo(&ewkb, wkb + WKB_HEADER_BYTES,
						   value->length - SRID_BYTES - WKB_HEADER_BYTES);
	return bytea_of(ewkb.data, ewkb.len);
}

static char *
without_nuls(const char *bytes, int *length)
{
	char *kept = palloc(*length + 1);
	int count = 0;

	for (int i = 0; i < *length; i++)
		if (bytes[i] != '\0')
			kept[count++] = bytes[i];
	kept[ *length = count] = '\0';
	return kept;
}

/* NULL if the bytes are not UTF-8, have a NUL, or have a character that this database lacks. */
static char *
in_database_encoding(MysqlField *field, char *bytes, int *length)
{
	if (pg_encoding_verifymbstr(PG_UTF8, bytes, *length) != *length)
		return NULL;
	if (!OidIsValid(field->from_utf8.fn_oid) || is_ascii(bytes, *length))
		return bytes;

	char *converted = palloc_extended((Size) *length * MAX_CONVERSION_GROWTH + 1, MCXT_ALLOC_HUGE);
	Datum done =
		FunctionCall6(&field->from_utf8, Int32GetDatum(PG_UTF8),
					  Int32GetDatum(GetDatabaseEncoding()), CStringGetDatum(bytes),
					  CStringGetDatum(converted), Int32GetDatum(*length), BoolGetDatum(true));

	if (DatumGetInt32(done) != *length)
		return NULL;
	*length = (int) strlen(converted);
	return converted;
}

static Datum
from_string(MysqlField *field, char *bytes, int length)
{
	if (field->source->settings.remove_nul_characters && memchr(bytes, '\0', length) != NULL)
	{
		remark(field, REMARK_NUL_REMOVED);
		bytes = without_nuls(bytes, &length);
	}

	char *string =
		are_like_stand_in(bytes, length) ? NULL : in_database_encoding(field, bytes, &length);

	if (string == NULL)
	{
		StringInfoData json;

		remark(field, REMARK_STAND_IN);
		string = stand_in_text(bytes, length);
		if (field->type == JSONOID || field->type == JSONBOID)
		{
			initStringInfo(&json);
			escape_json(&json, string);
			string = json.data;
		}
		length = (int) strlen(string);
	}
	if (is_string(field->type))
		return PointerGetDatum(cstring_to_text_with_len(string, length));
	if ((field->type == NAMEOID && length >= NAMEDATALEN) || (field->type == CHAROID && length > 1))
		refuse_declared_type(field, ERRCODE_STRING_DATA_RIGHT_TRUNCATION);
	return read_as_declared(field, string);
}

Datum
mysql_field_value(MysqlField *field, const MysqlValue *value, bool *isnull)
{
	if ((*isnull = value->isnull))
		return 0;
	switch (field->column->type)
	{
		case TYPE_INTEGER:
		case TYPE_YEAR:
			return from_signed(field, value->integer);
		case TYPE_UNSIGNED_BIGINT:
			return from_unsigned(field, (uint64) value->integer);
		case TYPE_DECIMAL:
			return number_from_text(field, value->bytes);
		case TYPE_FLOAT:
			return field->type == FLOAT4OID
					   ? Float4GetDatum(value->single)
					   : number_from_text(field, float_text(value->single, true));
		case TYPE_DOUBLE:
			return field->type == FLOAT8OID
					   ? Float8GetDatum(value->real)
					   : number_from_text(field, float_text(value->real, false));
		case TYPE_BIT:
			return from_bits(field, value);
		case TYPE_DATE:
		case TYPE_DATETIME:
		case TYPE_TIMESTAMP:
			return from_moment(field, value->moment, isnull);
		case TYPE_TIME:
			return from_duration(field, value->moment.time);
		default:
			if (field->column->type == TYPE_GEOMETRY && !field->is_declared)
				return from_geometry(value);
			return field->type == BYTEAOID ? bytea_of(value->bytes, value->length)
										   : from_string(field, value->bytes, value->length);
	}
}
