/*
 * heap_form_tuple() for the rows of an answer.
 *
 * A hop has some fifteen short texts, and the general routine spent over a fifth of a traversal's
 * time on them. This one copies each value as it is, without trying to pack it.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "common/compat.h"
#include "graph/hop_row.h"

HeapTuple
form_hop_row(TupleDesc descriptor, const Datum *values, const bool *nulls)
{
	Size header_size = MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(descriptor->natts));
	Size room = header_size;

	/* Enough for any padding. */
	for (int i = 0; i < descriptor->natts; i++)
		if (!nulls[i])
			room += TupleDescAttr(descriptor, i)->attbyval
						? 2 * sizeof(Datum)
						: MAXIMUM_ALIGNOF + VARSIZE_ANY(DatumGetPointer(values[i]));

	HeapTuple row = palloc0(HEAPTUPLESIZE + room);
	char *start = (char *) row + HEAPTUPLESIZE;
	HeapTupleHeader header = (HeapTupleHeader) start;
	Size offset = header_size;

	HeapTupleHeaderSetNatts(header, descriptor->natts);
	header->t_hoff = header_size;
	header->t_infomask = HEAP_HASNULL | HEAP_HASVARWIDTH;
	for (int i = 0; i < descriptor->natts; i++)
	{
		if (nulls[i])
			continue;

		Form_pg_attribute column = TupleDescAttr(descriptor, i);
		const char *value = DatumGetPointer(values[i]);

		header->t_bits[i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
		if (column->attbyval || !VARATT_IS_1B(value))
			offset = att_align_nominal(offset, column->attalign);
		if (column->attbyval)
		{
			store_att_byval(start + offset, values[i], column->attlen);
			offset += column->attlen;
			continue;
		}

		Size size = VARSIZE_ANY(value);

		if (VARATT_IS_EXTERNAL(value))
			header->t_infomask |= HEAP_HASEXTERNAL;
		memmove(start + offset, value, size); /* memcpy is inlined as a slow "rep movs" */
		offset += size;
	}
	row->t_data = header;
	row->t_len = offset;
	return row;
}
