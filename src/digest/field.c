/*
 * The frame of the canonical encoding.
 */
#include "postgres.h"

#include "digest/field.h"

#define LONGEST_LENGTH 5

/* Seven bits to a byte, lowest first; the top bit says that more follow. */
static int
write_length(char *at, uint32 length)
{
	int count = 0;

	for (; length > 127; length >>= 7)
		at[count++] = (char) (length | 128);
	at[count++] = (char) length;
	return count;
}

char *
field_open_long(StringInfo out, Tag tag, int length)
{
	char *at = field_room(out, 1 + LONGEST_LENGTH + length);
	int header = 1 + write_length(at + 1, length);

	at[0] = (char) tag;
	out->len += header + length;
	return at + header;
}

int
field_begin(StringInfo out, Tag tag)
{
	field_put_integer(out, tag, 0);
	return out->len;
}

void
field_end(StringInfo out, int begun)
{
	char spelled[LONGEST_LENGTH];
	int length = out->len - begun;
	int count = write_length(spelled, length);

	if (count > 1)
	{
		(void) field_room(out, count - 1);
		memmove(out->data + begun + count - 1, out->data + begun, length);
		out->len += count - 1;
	}
	memcpy(out->data + begun - 1, spelled, count);
}

static void
require_well_formed(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("malformed canonical encoding"));
}

Field
field_next(Fields *fields)
{
	uint64 length = 0;
	int shift = 0;
	unsigned char byte;

	require_well_formed(fields->at < fields->end);

	Tag tag = (unsigned char) *fields->at++;

	do
	{
		require_well_formed(fields->at < fields->end && shift < 7 * LONGEST_LENGTH);
		byte = *fields->at++;
		length |= (uint64) (byte & 127) << shift;
		shift += 7;
	} while (byte & 128);
	require_well_formed(length <= (uint64) fields_length(*fields));
	fields->at += length;
	return (Field){tag, {fields->at - length, fields->at}};
}

int64
field_integer(Field field)
{
	int length = fields_length(field.payload);
	uint64 value = length > 0 && (field.payload.at[0] & 128) ? PG_UINT64_MAX : 0;

	require_well_formed(length <= 8);
	for (int i = 0; i < length; i++)
		value = value << 8 | (unsigned char) field.payload.at[i];
	return (int64) value;
}

double
field_float(Field field)
{
	int64 bits = field_integer(field);
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}
