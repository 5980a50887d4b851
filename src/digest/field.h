/*
 * The frame of the canonical encoding: a tag, a length and a payload. docs/encoding.md has the
 * bytes. Stored digests depend on them, so nothing here may change.
 */
#ifndef INCQL_FIELD_H
#define INCQL_FIELD_H

#include <math.h>

#include "fmgr.h"
#include "lib/stringinfo.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "common/compat.h"

typedef enum Tag
{
	TAG_NULL = 'N',
	TAG_BOOLEAN = 'b',
	TAG_INTEGER = 'i',
	TAG_DECIMAL = 'n',
	TAG_FLOAT = 'f',
	TAG_TEXT = 's',
	TAG_BYTES = 'x',
	TAG_UUID = 'u',
	TAG_DATE = 'd',
	TAG_TIME = 't',
	TAG_TIMETZ = 'T',
	TAG_TIMESTAMP = 'p',
	TAG_TIMESTAMPTZ = 'P',
	TAG_INTERVAL = 'v',
	TAG_JSON = 'j',
	TAG_JSON_OBJECT = 'o',
	TAG_JSON_ARRAY = 'l',
	TAG_ARRAY = 'a',
	TAG_RANGE = 'r',
	TAG_MULTIRANGE = 'm',
	TAG_COMPOSITE = 'c',
	TAG_OTHER = '?',
} Tag;

/* The first byte of a decimal's payload. */
typedef enum DecimalKind
{
	DECIMAL_POSITIVE,
	DECIMAL_NEGATIVE,
	DECIMAL_NAN,
	DECIMAL_INFINITY,
	DECIMAL_NEGATIVE_INFINITY,
} DecimalKind;

/* The first field of a range's payload. */
#define BOUNDS_EMPTY 1
#define BOUNDS_LOWER_INCLUSIVE 2
#define BOUNDS_UPPER_INCLUSIVE 4

/* The writers are inline, and keep no NUL after the data: they run for every value. */
static inline char *
field_room(StringInfo out, int bytes)
{
	if (unlikely(bytes >= out->maxlen - out->len))
		enlargeStringInfo(out, bytes);
	return out->data + out->len;
}

extern char *field_open_long(StringInfo out, Tag tag, int length);

/* Appends a field, and returns where the caller is to write its payload. */
static inline char *
field_open(StringInfo out, Tag tag, int length)
{
	if (unlikely(length > 127))
		return field_open_long(out, tag, length);

	char *at = field_room(out, 2 + length);

	out->len += 2 + length;
	at[0] = (char) tag;
	at[1] = (char) length;
	return at + 2;
}

static inline void
field_put(StringInfo out, Tag tag, const void *payload, int length)
{
	memmove(field_open(out, tag, length), payload, length);
}

/* PG_DETOAST_DATUM_PACKED, without a call for the usual short value. */
static inline struct varlena *
readable_varlena(Datum value)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(value);

	return likely(VARATT_IS_1B(stored) && !VARATT_IS_1B_E(stored))
			   ? stored
			   : pg_detoast_datum_packed(stored);
}

/*
 * These write a field where there is room, and return its end. They may write up to SCALAR_ROOM
 * bytes, however short the field.
 */
#define SCALAR_ROOM 10

#define CANONICAL_NAN UINT64CONST(0x7FF8000000000000)

/* The shortest big-endian two's complement; no bytes for zero. */
static inline char *
write_integer_field(char *at, Tag tag, int64 value)
{
	/* A bit is set where the value's differs from the one below, so the top one is the sign's. */
	uint64 changes = (uint64) value ^ (uint64) value << 1;
	unsigned int length = (unsigned int) pg_leftmost_one_pos64(changes | 1) / 8 + (value != 0);
	uint64 bytes = pg_hton64((uint64) value << (-8 * length & 63));

	at[0] = (char) tag;
	at[1] = (char) length;
	memcpy(at + 2, &bytes, 8);
	return at + 2 + length;
}

static inline char *
write_float_field(char *at, double number)
{
	uint64 bits = 0;

	if (isnan(number))
		bits = CANONICAL_NAN;
	else if (number != 0)
		memcpy(&bits, &number, sizeof(bits));
	bits = pg_hton64(bits);
	at[0] = TAG_FLOAT;
	at[1] = sizeof(bits);
	memcpy(at + 2, &bits, sizeof(bits));
	return at + 2 + sizeof(bits);
}

/* For a payload of at most 127 bytes. */
static inline char *
write_short_field(char *at, Tag tag, const char *payload, int length)
{
	at[0] = (char) tag;
	at[1] = (char) length;

	/* Knowing that it is short, GCC would make memcpy() an instruction that is slow to start. */
	return (char *) memmove(at + 2, payload, length) + length;
}

static inline void
field_put_integer(StringInfo out, Tag tag, int64 value)
{
	char *at = field_room(out, SCALAR_ROOM);

	out->len += (int) (write_integer_field(at, tag, value) - at);
}

static inline void
field_put_null(StringInfo out)
{
	field_put_integer(out, TAG_NULL, 0);
}

/* For a payload that is written in pieces, between these two calls. */
extern int field_begin(StringInfo out, Tag tag);
extern void field_end(StringInfo out, int begun);

/* Bytes to read fields from. */
typedef struct Fields
{
	const char *at;
	const char *end;
} Fields;

typedef struct Field
{
	Tag tag;
	Fields payload;
} Field;

#define FIELDS(start, length) ((Fields){(start), (start) + (length)})

static inline int
fields_length(Fields fields)
{
	return (int) (fields.end - fields.at);
}

static inline bool
fields_equal(Fields a, Fields b)
{
	return fields_length(a) == fields_length(b) && memcmp(a.at, b.at, fields_length(a)) == 0;
}

/* These raise an error on bytes that are no field. */
extern Field field_next(Fields *fields);
extern int64 field_integer(Field field);
extern double field_float(Field field);

#endif
