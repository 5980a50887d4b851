/*
 * Stand-ins for values that PostgreSQL cannot hold. Fingerprints are made from them, so they must
 * not change.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "compare/stand_ins.h"

/*
 * Each of the years 0 to 9999 has 64 days for its impossible dates, from 4701 BC on. They are in
 * the past, as MySQL sorts a zero date, so that no watermark leaves their rows out.
 */
#define FIRST_DATE (date2j(-4700, 1, 1) - POSTGRES_EPOCH_JDATE)
#define SLOTS_PER_YEAR 64
#define DATE_SLOTS (10000 * SLOTS_PER_YEAR)
#define ZERO_DAYS 31	 /* plus the month. Before these are the days of month zero */
#define FEBRUARY_DAYS 15 /* plus the day */
#define THIRTY_FIRSTS 47 /* plus the month */

/* A TIME is within 839 hours of zero. */
#define NEGATIVE_TIMES (1000 * USECS_PER_HOUR)

#define TEXT_MARK "<not valid text> "

DateADT
stand_in_date(int year, int month, int day)
{
	int slot = month == 0	? day
			   : day == 0	? ZERO_DAYS + month
			   : month == 2 ? FEBRUARY_DAYS + day
							: THIRTY_FIRSTS + month;

	return FIRST_DATE + year * SLOTS_PER_YEAR + slot;
}

static char *
original_date(int64 date)
{
	int64 place = date - FIRST_DATE;
	int slot = (int) (place % SLOTS_PER_YEAR);
	int month = slot <= ZERO_DAYS		 ? 0
				: slot <= ZERO_DAYS + 12 ? slot - ZERO_DAYS
				: slot <= THIRTY_FIRSTS	 ? 2
										 : slot - THIRTY_FIRSTS;
	int day = month == 0			   ? slot
			  : slot <= ZERO_DAYS + 12 ? 0
			  : slot <= THIRTY_FIRSTS  ? slot - FEBRUARY_DAYS
									   : 31;

	if (place < 0 || place >= DATE_SLOTS)
		return NULL;
	return psprintf("%04d-%02d-%02d", (int) (place / SLOTS_PER_YEAR), month, day);
}

/* No input function gives a time beyond 24 hours, but the type's operators and output take one. */
TimeADT
stand_in_time(int64 microseconds)
{
	return microseconds < 0 ? NEGATIVE_TIMES - microseconds : microseconds;
}

static char *
time_text(int64 microseconds)
{
	return DatumGetCString(DirectFunctionCall1(time_out, TimeADTGetDatum(microseconds)));
}

static char *
original_timestamp(Timestamp moment)
{
	if (TIMESTAMP_NOT_FINITE(moment) || moment >= 0)
		return NULL;

	int64 time = (moment % USECS_PER_DAY + USECS_PER_DAY) % USECS_PER_DAY;
	char *date = original_date((moment - time) / USECS_PER_DAY);

	return date != NULL ? psprintf("%s %s", date, time_text(time)) : NULL;
}

char *
stand_in_text(const char *bytes, int length)
{
	StringInfoData escaped;

	initStringInfo(&escaped);
	appendStringInfoString(&escaped, TEXT_MARK);
	for (int i = 0; i < length; i++)
	{
		unsigned char byte = (unsigned char) bytes[i];

		CHECK_FOR_INTERRUPTS();
		if (byte < ' ' || byte > '~' || byte == '\\')
			appendStringInfo(&escaped, "\\x%02x", byte);
		else
			appendStringInfoCharMacro(&escaped, (char) byte);
	}
	return escaped.data;
}

bool
are_like_stand_in(const char *bytes, int length)
{
	return length >= (int) strlen(TEXT_MARK) && memcmp(bytes, TEXT_MARK, strlen(TEXT_MARK)) == 0;
}

char *
stand_in_original(Oid type, Datum value)
{
	switch (type)
	{
		case DATEOID:
			return original_date(DatumGetDateADT(value));
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return original_timestamp(DatumGetTimestamp(value));
		case TIMEOID:
			if (DatumGetTimeADT(value) > NEGATIVE_TIMES)
				return psprintf("-%s", time_text(DatumGetTimeADT(value) - NEGATIVE_TIMES));
			return DatumGetTimeADT(value) > USECS_PER_DAY ? time_text(DatumGetTimeADT(value))
														  : NULL;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		{
			text *start = DatumGetTextPSlice(value, 0, strlen(TEXT_MARK));

			return are_like_stand_in(VARDATA_ANY(start), (int) VARSIZE_ANY_EXHDR(start))
					   ? TextDatumGetCString(value)
					   : NULL;
		}
		default:
			return NULL;
	}
}
