/*
 * The values of fetched rows. A row is an offset for each value and one for the end, and then the
 * values. NULL has no bytes. Any other value begins with a byte that says where it is.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "common/spill.h"
#include "compare/kept_values.h"

/* About the size at which the server itself moves a value out of its row. */
#define LONGEST_IN_ROW 2000

#define IN_ROW 'r'
#define IN_FILE 'f'

typedef struct KeptColumn
{
	Oid type;
	int16 length;
	bool by_value;
} KeptColumn;

struct KeptValues
{
	Spill *spill;
	int count;
	KeptColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

KeptValues *
kept_values_begin(int count, const Oid *types)
{
	KeptValues *kept = palloc(offsetof(KeptValues, columns) + sizeof(KeptColumn) * count);

	kept->spill = spill_begin();
	kept->count = count;
	for (int i = 0; i < count; i++)
	{
		kept->columns[i].type = types[i];
		get_typlenbyval(types[i], &kept->columns[i].length, &kept->columns[i].by_value);
	}
	return kept;
}

static void
append_value(KeptValues *kept, const KeptColumn *column, Datum value, StringInfo out)
{
	if (column->length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		value = PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)));

	const char *bytes = column->by_value ? (char *) &value : DatumGetPointer(value);
	Size size = column->by_value ? sizeof(Datum) : datumGetSize(value, false, column->length);

	appendStringInfoChar(out, size <= LONGEST_IN_ROW ? IN_ROW : IN_FILE);
	if (size <= LONGEST_IN_ROW)
		appendBinaryStringInfo(out, bytes, (int) size);
	else
	{
		Spilled place = spill_write(kept->spill, bytes, size);

		appendBinaryStringInfo(out, (char *) &place, sizeof(place));
	}
}

void
kept_values_append(KeptValues *kept, const NullableDatum *values, StringInfo out)
{
	int start = out->len;

	appendStringInfoSpaces(out, (int) sizeof(int32) * (kept->count + 1));
	for (int i = 0; i <= kept->count; i++)
	{
		int32 offset = out->len - start;

		memcpy(out->data + start + sizeof(int32) * i, &offset, sizeof(offset));
		if (i < kept->count && !values[i].isnull)
			append_value(kept, &kept->columns[i], values[i].value, out);
	}
}

Value
kept_value(KeptValues *kept, Fields row, int place)
{
	const KeptColumn *column = &kept->columns[place];
	Value value = {.type = column->type};
	int32 offsets[2];
	Spilled spilled;

	memcpy(offsets, row.at + sizeof(int32) * place, sizeof(offsets));

	const char *bytes = row.at + offsets[0] + 1;
	int length = offsets[1] - offsets[0] - 1;

	if (length < 0)
		value.isnull = true;
	else if (bytes[-1] == IN_FILE)
	{
		memcpy(&spilled, bytes, sizeof(spilled));
		value.datum = PointerGetDatum(spill_read(kept->spill, spilled));
	}
	else if (column->by_value)
		memcpy(&value.datum, bytes, sizeof(Datum));
	else
		value.datum = PointerGetDatum(memcpy(palloc(length), bytes, length));
	return value;
}

Oid
kept_type(const KeptValues *kept, int place)
{
	return kept->columns[place].type;
}

void
kept_values_end(KeptValues *kept)
{
	spill_end(kept->spill);
}

char *
value_output(Value value)
{
	Oid output;
	bool is_varlena;

	if (value.isnull)
		return NULL;
	getTypeOutputInfo(value.type, &output, &is_varlena);
	return OidOutputFunctionCall(output, value.datum);
}
