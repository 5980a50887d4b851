/*
 * The worker's task of applying tracked lineage to the graph.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "common/process.h"
#include "common/query.h"
#include "graph/tracking.h"
#include "worker/tasks.h"

/*
 * A job's steps are often transactions of their own: build a table, swap it in, drop the old one.
 * Waiting a little takes them together, so that the states in between are not recorded.
 */
#define GATHER_MILLISECONDS 1000

static const char *const select_oldest = "SELECT min(queued_at) FROM incql_internal.lineage_queue";

static void
flush_if_due(void *round)
{
	bool isnull;
	Datum oldest = rows_datum(query_read(select_oldest, NO_ARGS), 0, 0, &isnull);

	if (isnull)
		return;

	TimestampTz due = TimestampTzPlusMilliseconds(DatumGetTimestampTz(oldest), GATHER_MILLISECONDS);

	if (due > GetCurrentTimestamp())
		round_due(round, due);
	else
		(void) tracking_flush();
}

void
task_lineage(Round *round)
{
	(void) round_attempt(round, "", flush_if_due, round);
}
