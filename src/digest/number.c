/*
 * The canonical form of numeric.
 *
 * This reads numeric's storage format, which pg_upgrade keeps fixed. The server offers no
 * accessor, and going through numeric_send() costs more than hashing the row.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/compat.h"
#include "digest/number.h"

#define DIGIT_BASE 10000

#define FORM_MASK 0xC000
#define FORM_LONG_NEGATIVE 0x4000
#define FORM_SHORT 0x8000
#define FORM_SPECIAL 0xC000
#define SPECIAL_MASK 0xF000
#define SPECIAL_NAN 0xC000
#define SPECIAL_INFINITY 0xD000
#define SHORT_NEGATIVE 0x2000
#define SHORT_WEIGHT_NEGATIVE 0x0040
#define SHORT_WEIGHT_MASK 0x003F

typedef struct Decimal
{
	bool negative;
	int weight; /* the power of DIGIT_BASE of the first digit */
	int count;
	const char *digits; /* native uint16, not aligned */
} Decimal;

static inline uint16
word_at(const char *words, int position)
{
	uint16 word;

	memcpy(&word, words + 2 * position, sizeof(word));
	return word;
}

static inline Decimal
read_finite(const char *data, int length)
{
	uint16 header = word_at(data, 0);
	Decimal number;

	if ((header & FORM_MASK) == FORM_SHORT)
		number = (Decimal){header & SHORT_NEGATIVE,
						   (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_NEGATIVE),
						   length / 2 - 1, data + 2};
	else
		number = (Decimal){(header & FORM_MASK) == FORM_LONG_NEGATIVE, (int16) word_at(data, 1),
						   length / 2 - 2, data + 4};

	while (number.count > 0 && word_at(number.digits, number.count - 1) == 0)
		number.count--;
	while (number.count > 0 && word_at(number.digits, 0) == 0)
		number.digits += 2, number.count--, number.weight--;
	return number;
}

static inline bool
fits_integer(const Decimal *number, int64 *integer)
{
	int128 value = 0;

	if (number->count > 0 && (number->count > number->weight + 1 || number->weight > 4))
		return false;
	for (int i = 0; number->count > 0 && i <= number->weight; i++)
		value = value * DIGIT_BASE + (i < number->count ? word_at(number->digits, i) : 0);
	if (number->negative)
		value = -value;
	*integer = (int64) value;
	return value == *integer;
}

static inline int
finite_length(const Decimal *number)
{
	return 3 + 2 * number->count;
}

static inline void
write_finite_payload(char *at, const Decimal *number)
{
	uint16 word = pg_hton16((uint16) number->weight);

	at[0] = number->negative ? DECIMAL_NEGATIVE : DECIMAL_POSITIVE;
	memcpy(at + 1, &word, 2);
	for (int i = 0; i < number->count; i++)
	{
		word = pg_hton16(word_at(number->digits, i));
		memcpy(at + 3 + 2 * i, &word, 2);
	}
}

static inline bool
is_special(const char *data)
{
	return (word_at(data, 0) & FORM_MASK) == FORM_SPECIAL;
}

static char
special_kind(const char *data)
{
	uint16 kind = word_at(data, 0) & SPECIAL_MASK;

	return kind == SPECIAL_NAN		  ? DECIMAL_NAN
		   : kind == SPECIAL_INFINITY ? DECIMAL_INFINITY
									  : DECIMAL_NEGATIVE_INFINITY;
}

void
encode_numeric(Datum numeric, StringInfo out)
{
	struct varlena *stored = readable_varlena(numeric);
	const char *data = VARDATA_ANY(stored);
	int64 integer;

	if (is_special(data))
	{
		field_put(out, TAG_DECIMAL, &(char){special_kind(data)}, 1);
		return;
	}

	Decimal number = read_finite(data, (int) VARSIZE_ANY_EXHDR(stored));

	if (fits_integer(&number, &integer))
		field_put_integer(out, TAG_INTEGER, integer);
	else
		write_finite_payload(field_open(out, TAG_DECIMAL, finite_length(&number)), &number);
}

/* It has at most 62 digits, so the payload's length takes one byte. */
char *
write_short_numeric(char *at, const struct varlena *stored)
{
	const char *data = VARDATA_1B(stored);
	int64 integer;

	if (unlikely(is_special(data)))
		return write_short_field(at, TAG_DECIMAL, &(char){special_kind(data)}, 1);

	Decimal number = read_finite(data, (int) (VARSIZE_1B(stored) - VARHDRSZ_SHORT));

	if (fits_integer(&number, &integer))
		return write_integer_field(at, TAG_INTEGER, integer);
	at[0] = TAG_DECIMAL;
	at[1] = (char) finite_length(&number);
	write_finite_payload(at + 2, &number);
	return at + 2 + finite_length(&number);
}

void
spell_decimal(Field field, StringInfo out)
{
	const char *payload = field.payload.at;

	if (payload[0] >= DECIMAL_NAN)
	{
		appendStringInfoString(out, payload[0] == DECIMAL_NAN		 ? "NaN"
									: payload[0] == DECIMAL_INFINITY ? "Infinity"
																	 : "-Infinity");
		return;
	}

	int weight = (int16) pg_ntoh16(word_at(payload + 1, 0));
	int count = (fields_length(field.payload) - 3) / 2;
	int lowest = Min(weight - count + 1, 0);

	if (payload[0] == DECIMAL_NEGATIVE)
		appendStringInfoChar(out, '-');
	for (int power = Max(weight, 0); power >= lowest; power--)
	{
		int place = weight - power;
		int digit = place >= 0 && place < count ? pg_ntoh16(word_at(payload + 3, place)) : 0;

		if (power == -1)
			appendStringInfoChar(out, '.');
		appendStringInfo(out, "%0*d", power == Max(weight, 0) ? 1 : 4, digit);
	}
	while (lowest < 0 && out->data[out->len - 1] == '0')
		out->data[--out->len] = '\0';
}
