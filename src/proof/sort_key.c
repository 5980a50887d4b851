/*
 * Keys as bytes that sort as their values do. docs/proofs.md has the bytes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"

#include "digest/encode.h"
#include "digest/spell.h"
#include "proof/sort_key.h"

/* A key's first byte. */
typedef enum KeyKind
{
	KEY_NULL,
	KEY_VALUE,
	KEY_NEGATIVE_INFINITY,
	KEY_NEGATIVE,
	KEY_ZERO,
	KEY_POSITIVE,
	KEY_INFINITY,
	KEY_NAN,
} KeyKind;

static const Oid key_types[] = {BOOLOID, NUMERICOID, TEXTOID,	   BYTEAOID,	  UUIDOID,
								DATEOID, TIMEOID,	 TIMESTAMPOID, TIMESTAMPTZOID};

Oid
sort_key_type(const char *family)
{
	for (size_t i = 0; i < lengthof(key_types); i++)
		if (strcmp(family, encoder_create(key_types[i], &exact_rules)->family) == 0)
			return key_types[i];
	return InvalidOid;
}

static void
append_bytes(Fields bytes, StringInfo out)
{
	pq_sendbyte(out, KEY_VALUE);
	for (const char *at = bytes.at; at < bytes.end; at++)
	{
		appendStringInfoCharMacro(out, *at);
		if (*at == 0)
			pq_sendbyte(out, 0xFF);
	}
	pq_sendint16(out, 0);
}

/* A magnitude sorts by the number of digits before its point, and then by its digits. */
static void
append_magnitude(const char *digits, bool is_negative, StringInfo out)
{
	pq_sendbyte(out, is_negative ? KEY_NEGATIVE : KEY_POSITIVE);

	int start = out->len;

	pq_sendint32(out, strcspn(digits, "."));
	appendBinaryStringInfo(out, digits, (int) strlen(digits) + 1);
	for (int i = start; is_negative && i < out->len; i++)
		out->data[i] = (char) ~out->data[i];
}

static void
append_number(const char *spelled, StringInfo out)
{
	bool is_negative = spelled[0] == '-';
	const char *magnitude = spelled + is_negative;

	if (strcmp(magnitude, "NaN") == 0)
		pq_sendbyte(out, KEY_NAN);
	else if (strcmp(magnitude, "Infinity") == 0)
		pq_sendbyte(out, is_negative ? KEY_NEGATIVE_INFINITY : KEY_INFINITY);
	else if (strcmp(magnitude, "0") == 0)
		pq_sendbyte(out, KEY_ZERO);
	else
		append_magnitude(magnitude, is_negative, out);
}

void
sort_key_append(Field field, StringInfo out)
{
	switch (field.tag)
	{
		case TAG_NULL:
			pq_sendbyte(out, KEY_NULL);
			break;
		case TAG_INTEGER:
		case TAG_DECIMAL:
			append_number(spell_field(field), out);
			break;
		case TAG_TEXT:
		case TAG_BYTES:
		case TAG_UUID:
			append_bytes(field.payload, out);
			break;
		case TAG_BOOLEAN:
		case TAG_DATE:
		case TAG_TIME:
		case TAG_TIMESTAMP:
		case TAG_TIMESTAMPTZ:
			pq_sendbyte(out, KEY_VALUE);
			pq_sendint64(out, (uint64) field_integer(field) ^ (UINT64CONST(1) << 63));
			break;
		default:
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a value of this type cannot be a commitment's key"));
	}
}
