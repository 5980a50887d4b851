/*
 * What our aggregates' support functions share.
 */
#ifndef INCQL_AGGREGATE_H
#define INCQL_AGGREGATE_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "common/compat.h"

static inline MemoryContext
aggregate_memory(FunctionCallInfo fcinfo)
{
	MemoryContext memory;

	if (!AggCheckCallContext(fcinfo, &memory))
		elog(ERROR, "aggregate function called in non-aggregate context");
	return memory;
}

/* A bytea as a message for pq_getmsg...(), which check each read against its length. */
static inline StringInfoData
message_from_bytea(Datum value)
{
	bytea *bytes = DatumGetByteaPP(value);
	StringInfoData message;

	initStringInfo(&message);
	appendBinaryStringInfo(&message, VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes));
	return message;
}

#endif
