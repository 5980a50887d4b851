/*
 * Values in their canonical encoding: equal bytes if and only if equal values.
 */
#ifndef INCQL_ENCODE_H
#define INCQL_ENCODE_H

#include "digest/field.h"
#include "digest/rules.h"

typedef struct Encoder Encoder;

/* The common cases of put(), which row_encoder.c writes without a call. */
typedef enum Shortcut
{
	NO_SHORTCUT,
	SHORTCUT_TEXT,
	SHORTCUT_NUMERIC,
	SHORTCUT_FLOAT8,
} Shortcut;

struct Encoder
{
	/* Most columns are integers underneath, and are written without a call. */
	Tag integer_tag; /* 0 for the others */
	int unused_bits; /* at the top of the Datum */
	void (*put)(Encoder *encoder, Datum value, StringInfo out);
	Shortcut shortcut;
	const char *family; /* types can be compared within one family; NULL for a container */
	Oid type;			/* with domains taken off */
	Rules rules;
	MemoryContext memory;
	void *detail; /* put's own */
};

/* It lives in the current memory context. Any type has one. */
extern Encoder *encoder_create(Oid type, const Rules *rules);

static inline int64
integer_of_datum(Datum value, int unused_bits)
{
	return (int64) ((uint64) value << unused_bits) >> unused_bits;
}

/* Appends one field. It may leave garbage in the current memory context. */
static inline void
encode_value(Encoder *encoder, Datum value, bool isnull, StringInfo out)
{
	if (isnull)
		field_put_null(out);
	else if (encoder->integer_tag != 0)
		field_put_integer(out, encoder->integer_tag, integer_of_datum(value, encoder->unused_bits));
	else
		encoder->put(encoder, value, out);
}

/* Text in the database's encoding, under no rules. */
extern void encode_text(const char *string, int length, StringInfo out);

/*
 * Describes the family in words, such as "array of number". Sets *by_text if some part of the
 * type is compared by its text output.
 */
extern char *type_family(Oid type, const Rules *rules, bool *by_text);

#endif
