/*
 * When the rows behind one of our own verdicts were read.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/dating.h"

static const char *const select_captured_at =
	"SELECT min(captured_at) FROM (SELECT DISTINCT ON (name) captured_at FROM incql.snapshots"
	" WHERE name IN ($1, $2) AND kind = 'snapshot' ORDER BY name, id) first_of_each";

void
verdict_date(const Run *run, Observation *verdict)
{
	if (verdict->event_time.present)
		return;

	LastReading *last = run->last_reading;
	char *snapshots = psprintf("%s %s", verdict->source_snapshot ? verdict->source_snapshot : "",
							   verdict->target_snapshot ? verdict->target_snapshot : "");

	if (last->snapshots == NULL || strcmp(last->snapshots, snapshots) != 0)
	{
		Rows *rows = query_write(select_captured_at, ARGS(arg_text(verdict->source_snapshot),
														  arg_text(verdict->target_snapshot)));
		bool isnull;
		Datum captured_at = rows_datum(rows, 0, 0, &isnull);
		TimestampTz read_at = isnull ? GetCurrentTimestamp() : DatumGetTimestampTz(captured_at);

		*last = (LastReading){MemoryContextStrdup(GetMemoryChunkContext(last), snapshots), read_at};
	}
	verdict->event_time = SOME(last->read_at);
}
