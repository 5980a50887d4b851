/*
 * Memos as bytes: unsigned numbers of seven bits a byte, with runs of zeros counted.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "libpq/pqformat.h"

#include "common/compat.h"
#include "reduce/memo.h"

#define COUNTS_LENGTH ((int) (sizeof(Counts) / sizeof(int64)))

static void
put_number(StringInfo out, uint128 number)
{
	for (; number >= 0x80; number >>= 7)
		appendStringInfoCharMacro(out, (char) (number | 0x80));
	appendStringInfoCharMacro(out, (char) number);
}

static uint128
get_number(StringInfo in)
{
	uint128 number = 0;
	int byte = 0x80;

	for (int shift = 0; (byte & 0x80) && shift < 128; shift += 7)
	{
		byte = pq_getmsgbyte(in);
		number |= (uint128) (byte & 0x7f) << shift;
	}
	return number;
}

/* Each number that is not zero follows its distance from the last such one. A zero ends them. */
static void
put_sparse(StringInfo out, const int64 *numbers, int length)
{
	for (int i = 0, last = -1; i < length; i++)
		if (numbers[i] != 0)
		{
			put_number(out, i - last);
			put_number(out, (uint64) numbers[i]);
			last = i;
		}
	put_number(out, 0);
}

static void
get_sparse(StringInfo in, int64 *numbers, int length)
{
	uint128 step;

	for (int i = -1; (step = get_number(in)) != 0;)
	{
		if (step >= (uint128) (length - i))
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored state is damaged"),
					errdetail("A scope's counts cannot be read."),
					errhint("Call incql.rebuild()."));
		i += (int) step;
		numbers[i] = (int64) get_number(in);
	}
}

static void
put_subtotal(StringInfo out, const Subtotal *subtotal)
{
	const Tally *tally = &subtotal->tally;
	int length = tally->contexts.length;
	ListCell *cell;

	put_number(out, subtotal->known);
	if (subtotal->known == 0)
		return;
	put_number(out, subtotal->existing);
	put_number(out, subtotal->fresh);
	put_sparse(out, (const int64 *) &tally->counts, COUNTS_LENGTH);
	put_number(out, tally->covered);
	put_number(out, tally->total);

	while (length > 0 && tally->contexts.bytes[length - 1] == 0)
		length--;
	put_number(out, tally->contexts.count);
	put_number(out, tally->contexts.squares);
	put_number(out, length);
	put_sparse(out, tally->contexts.bytes, length);

	put_number(out, list_length(tally->codes));
	foreach(cell, tally->codes)
	{
		const CodeCount *entry = lfirst(cell);

		put_number(out, entry->scopes);
		appendBinaryStringInfo(out, entry->code, (int) strlen(entry->code) + 1);
	}
}

static void
get_subtotal(StringInfo in, Subtotal *subtotal)
{
	Tally *tally = &subtotal->tally;

	subtotal->known = (int64) get_number(in);
	if (subtotal->known == 0)
		return;
	subtotal->existing = (int64) get_number(in);
	subtotal->fresh = (int64) get_number(in);
	get_sparse(in, (int64 *) &tally->counts, COUNTS_LENGTH);
	tally->covered = (int128) get_number(in);
	tally->total = (int128) get_number(in);

	tally->contexts.count = (int64) get_number(in);
	tally->contexts.squares = (int64) get_number(in);
	tally->contexts.length = (uint16) get_number(in);
	tally->contexts.bytes = palloc0(sizeof(int64) * tally->contexts.length);
	get_sparse(in, tally->contexts.bytes, tally->contexts.length);

	for (uint128 left = get_number(in); left > 0; left--)
	{
		int64 scopes = (int64) get_number(in);

		tally_add_code(tally, pq_getmsgrawstring(in), scopes);
	}
}

bytea *
memo_pack(const Subtotal *children, const Subtotal *share)
{
	StringInfoData out;

	pq_begintypsend(&out);
	put_subtotal(&out, children);
	put_subtotal(&out, share);
	return pq_endtypsend(&out);
}

Memo *
memo_unpack(const bytea *packed)
{
	Memo *memo = palloc0(sizeof(Memo));
	StringInfoData in;

	initStringInfo(&in);
	appendBinaryStringInfo(&in, VARDATA_ANY(packed), (int) VARSIZE_ANY_EXHDR(packed));
	get_subtotal(&in, &memo->children);
	get_subtotal(&in, &memo->share);
	return memo;
}
