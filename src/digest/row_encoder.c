/*
 * Encoding the same columns of row after row.
 *
 * Most values make a field of a few bytes. Room for those is found once for the row, and they are
 * written through a pointer that stays in a register.
 */
#include "postgres.h"

#include "digest/number.h"
#include "digest/row_encoder.h"

/* No value with a one-byte header, and none that is passed by value, writes more than this. */
#define SHORT_FIELD_ROOM 136

typedef struct Column
{
	int position;
	uint8 shortcut;
	uint8 integer_tag;
	uint8 unused_bits;
	Encoder *encoder;
} Column;

struct RowEncoder
{
	int count;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
};

RowEncoder *
row_encoder_create(int capacity)
{
	return palloc0(offsetof(RowEncoder, columns) + sizeof(Column) * capacity);
}

void
row_encoder_add(RowEncoder *row_encoder, int position, Encoder *encoder)
{
	row_encoder->columns[row_encoder->count++] =
		encoder == NULL ? (Column){.position = position}
						: (Column){position, encoder->shortcut, encoder->integer_tag,
								   encoder->unused_bits, encoder};
}

static inline bool
has_short_header(Datum value)
{
	return VARATT_IS_1B(DatumGetPointer(value)) && !VARATT_IS_1B_E(DatumGetPointer(value));
}

static pg_noinline void
encode_column(const Column *column, const NullableDatum *given, StringInfo out)
{
	if (column->encoder != NULL)
		encode_value(column->encoder, given->value, given->isnull, out);
	else if (!given->isnull)
	{
		bytea *packed = DatumGetByteaPP(given->value);

		appendBinaryStringInfo(out, VARDATA_ANY(packed), (int) VARSIZE_ANY_EXHDR(packed));
	}
}

void
encode_row(const RowEncoder *row_encoder, const NullableDatum *row, StringInfo out)
{
	const Column *end = row_encoder->columns + row_encoder->count;
	char *at = field_room(out, row_encoder->count * SHORT_FIELD_ROOM);

	for (const Column *column = row_encoder->columns; column < end; column++)
	{
		const NullableDatum *given = &row[column->position];
		Datum value = given->value;

		if (unlikely(given->isnull) && column->encoder != NULL)
			at = write_integer_field(at, TAG_NULL, 0);
		else if (column->integer_tag != 0)
			at = write_integer_field(at, column->integer_tag,
									 integer_of_datum(value, column->unused_bits));
		else if (column->shortcut == SHORTCUT_TEXT && likely(has_short_header(value)))
			at = write_short_field(at, TAG_TEXT, VARDATA_1B(DatumGetPointer(value)),
								   (int) (VARSIZE_1B(DatumGetPointer(value)) - VARHDRSZ_SHORT));
		else if (column->shortcut == SHORTCUT_NUMERIC && likely(has_short_header(value)))
			at = write_short_numeric(at, (struct varlena *) DatumGetPointer(value));
		else if (column->shortcut == SHORTCUT_FLOAT8)
			at = write_float_field(at, DatumGetFloat8(value));
		else
		{
			out->len = (int) (at - out->data);
			encode_column(column, given, out);
			at = field_room(out, (int) (end - column) * SHORT_FIELD_ROOM);
		}
	}
	out->len = (int) (at - out->data);
}
