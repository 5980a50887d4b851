/*
 * MySQL's points and line strings, as PostgreSQL prints a point and a path.
 */
#include "postgres.h"

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "common/pinned.h"

#define POINT_BYTES 16

/* Little-endian well-known binary begins so, if it has no SRID. */
#define HEADER_BYTES 5
#define POINT_HEADER "\1\1\0\0\0"
#define LINE_HEADER "\1\2\0\0\0"
#define COUNT_BYTES 4

static uint64
little_endian(const char *bytes, int length)
{
	uint64 number = 0;

	while (length-- > 0)
		number = number << 8 | (unsigned char) bytes[length];
	return number;
}

static void
append_points(StringInfo out, const char *bytes, int length)
{
	for (int at = 0; at < length; at += POINT_BYTES)
	{
		uint64 bits[2] = {little_endian(bytes + at, 8), little_endian(bytes + at + 8, 8)};
		double place[2];

		CHECK_FOR_INTERRUPTS();
		memcpy(place, bits, sizeof(place));
		appendStringInfo(out, "%s(%s,%s)", at > 0 ? "," : "", float8out_internal(place[0]),
						 float8out_internal(place[1]));
	}
}

/* Anything else, an SRID included, comes out in hexadecimal, and so equals no point and no path. */
PG_FUNCTION_INFO_V1(incql_geometry_text);
Datum
incql_geometry_text(PG_FUNCTION_ARGS)
{
	bytea *wkb = PG_GETARG_BYTEA_PP(0);
	const char *body = VARDATA_ANY(wkb) + HEADER_BYTES;
	int length = (int) VARSIZE_ANY_EXHDR(wkb) - HEADER_BYTES;
	int nest_level = pin_value_settings();
	StringInfoData out;

	initStringInfo(&out);
	if (length == POINT_BYTES && memcmp(VARDATA_ANY(wkb), POINT_HEADER, HEADER_BYTES) == 0)
		append_points(&out, body, length);
	else if (length > COUNT_BYTES && memcmp(VARDATA_ANY(wkb), LINE_HEADER, HEADER_BYTES) == 0 &&
			 little_endian(body, COUNT_BYTES) * POINT_BYTES == (uint64) length - COUNT_BYTES)
	{
		appendStringInfoChar(&out, '[');
		append_points(&out, body + COUNT_BYTES, length - COUNT_BYTES);
		appendStringInfoChar(&out, ']');
	}
	else
		appendStringInfoString(&out, hex_string(VARDATA_ANY(wkb), length + HEADER_BYTES));
	unpin_settings(nest_level);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(out.data, out.len));
}
