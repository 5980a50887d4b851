/*
 * Knowing that the target has applied all that the source had committed at some moment.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "live/progress.h"

/* An asynchronous commit is flushed within three times wal_writer_delay. This leaves a margin. */
#define WRITER_DELAYS 10

static const char *const select_positions =
	"SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()"
	" ELSE pg_current_wal_insert_lsn() END,"
	" (extract(epoch FROM current_setting('wal_writer_delay')::interval) * 1000)::bigint,"
	" current_setting('synchronous_standby_names') <> ''";

Milestone
milestone_now(Link link)
{
	RemoteRows *rows = remote_or_local_query(link.servers[SOURCE], select_positions, NIL);

	return (Milestone){
		.inserted = lsn_parse(remote_text(rows, 0, 0)),
		.flushed_by = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
												  WRITER_DELAYS * remote_int8(rows, 0, 1)),
		.writers = remote_bool(rows, 0, 2) ? writers_now(link.servers[SOURCE]) : NULL};
}

/*
 * Only what is flushed gets sent, and an idle server may leave records that are no commits
 * unflushed for long. So after a while we settle for all that it has flushed.
 *
 * A commit that waits for a synchronous standby reaches the subscriber before the source shows it.
 * The target is then ahead, so those transactions must have ended as well.
 */
bool
milestone_is_passed(Link link, const List *subscriptions, const Milestone *milestone)
{
	XLogRecPtr wanted = milestone->inserted;
	ListCell *cell;

	if (GetCurrentTimestamp() >= milestone->flushed_by)
	{
		XLogRecPtr flushed = source_flushed(link);

		wanted = Min(wanted, flushed);
	}
	foreach(cell, subscriptions)
		if (subscription_position(link, lfirst(cell)) < wanted)
			return false;
	return milestone->writers == NULL ||
		   writers_have_ended(link.servers[SOURCE], milestone->writers);
}
