/*
 * When the rows behind one of our own verdicts were read.
 *
 * The projection takes a later run to have seen later data. That is untrue of a run in a
 * transaction that already had its snapshot: under REPEATABLE READ, or on a foreign server.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "store/dating.h"

static const char *const select_captured_at =
	"SELECT min(captured_at) FROM (SELECT DISTINCT ON (name) captured_at FROM incql.snapshots"
	" WHERE name IN ($1, $2) AND kind = 'snapshot' ORDER BY name, id) first_of_each";

/* Runs that overlap are ordered by their start, so only what was recorded before this one counts.
 */
static const char *const select_later_failure =
	"SELECT FROM incql.runs this"
	" JOIN incql.runs other ON other.assertion_id = this.assertion_id AND other.id < this.id"
	" LEFT JOIN incql.run_endings e ON e.run_id = other.id"
	" WHERE this.id = $1 AND this.recorded_at > $2 AND other.origin <> 'reported'"
	" AND (e.recorded_at > $2) IS NOT FALSE"
	" AND EXISTS (SELECT FROM incql.observations o WHERE o.run_id = other.id"
	" AND o.outcome = 'failed' AND o.assurance = 'verified'"
	" AND o.event_time > $2 AND o.recorded_at < this.recorded_at OFFSET 0) LIMIT 1";

static void
require_no_later_failure(const Run *run, TimestampTz read_at)
{
	PushActiveSnapshot(GetLatestSnapshot());

	Rows *rows =
		query_read(select_later_failure, ARGS(arg_int8(run->id), arg_timestamptz(read_at)));

	PopActiveSnapshot();
	if (rows->count > 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("\"%s\" has failed since this transaction began", run->assertion),
				errdetail("The transaction's snapshot may not see the rows that differ."),
				errhint("Run the check again in a new transaction."));
}

void
verdict_date(const Run *run, Observation *verdict)
{
	LastReading *last = run->last_reading;
	char *snapshots = psprintf("%s %s", verdict->source_snapshot ? verdict->source_snapshot : "",
							   verdict->target_snapshot ? verdict->target_snapshot : "");

	if (verdict->event_time.present)
	{
		require_no_later_failure(run, verdict->event_time.value);
		return;
	}
	if (last->snapshots == NULL || strcmp(last->snapshots, snapshots) != 0)
	{
		Rows *rows = query_write(select_captured_at, ARGS(arg_text(verdict->source_snapshot),
														  arg_text(verdict->target_snapshot)));
		bool isnull;
		Datum captured_at = rows_datum(rows, 0, 0, &isnull);
		TimestampTz read_at = isnull ? GetCurrentTimestamp() : DatumGetTimestampTz(captured_at);

		require_no_later_failure(run, read_at);
		*last = (LastReading){MemoryContextStrdup(GetMemoryChunkContext(last), snapshots), read_at};
	}
	verdict->event_time = SOME(last->read_at);
}
