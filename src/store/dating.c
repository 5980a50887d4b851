/*
 * When the rows behind a job's verdict were read.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/bytes.h"
#include "store/dating.h"

static const char *const select_captured_at =
	"SELECT max(captured_at) FROM (SELECT DISTINCT ON (name) captured_at FROM incql.snapshots"
	" WHERE name IN ($1, $2) AND kind = 'snapshot' ORDER BY name, id) first_of_each"
	" HAVING every(captured_at <= clock_timestamp() AND isfinite(captured_at) IS TRUE)";

static void
remember(char **kept, const char *name, MemoryContext memory)
{
	if (*kept != NULL)
		pfree(*kept);
	*kept = name != NULL ? MemoryContextStrdup(memory, name) : NULL;
}

void
verdict_date(const Run *run, Observation *verdict)
{
	LastCapture *last = run->last_capture;

	if (verdict->event_time.present || verdict->lifecycle != LIFECYCLE_COMPLETE ||
		verdict->assurance == ASSURANCE_UNKNOWN)
		return;
	if (!same_text(last->source, verdict->source_snapshot) ||
		!same_text(last->target, verdict->target_snapshot))
	{
		Rows *rows = query_write(select_captured_at, ARGS(arg_text(verdict->source_snapshot),
														  arg_text(verdict->target_snapshot)));
		bool isnull;

		last->is_known = rows->count > 0;
		if (last->is_known)
			last->captured_at = DatumGetTimestampTz(rows_datum(rows, 0, 0, &isnull));
		remember(&last->source, verdict->source_snapshot, GetMemoryChunkContext(last));
		remember(&last->target, verdict->target_snapshot, GetMemoryChunkContext(last));
	}
	if (last->is_known)
		verdict->event_time = SOME(last->captured_at);
}
