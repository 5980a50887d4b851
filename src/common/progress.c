/*
 * How many rows a process has read.
 *
 * Without preloading we have no shared memory of our own. But each process has the counters behind
 * the pg_stat_progress views, which are free while it runs none of the commands that those show.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/procarray.h"

#include "common/compat.h"
#include "common/progress.h"

/* The server leaves an earlier process's counters as they were, so one says whose they are. */
#define COUNTER_OWNER 0
#define COUNTER_ROWS 1

static bool has_begun;
static int64 rows_of_ended_scans;
static int64 rows_of_this_scan;

static int64
signature_of(int pid)
{
	return INT64CONST(0x696E6371) << 32 | pid;
}

static void
publish(void)
{
	if ((has_begun || IsParallelWorker()) && MyBEEntry != NULL &&
		MyBEEntry->st_progress_command == PROGRESS_COMMAND_INVALID)
		pgstat_progress_update_multi_param(
			2, (int[]){COUNTER_OWNER, COUNTER_ROWS},
			(int64[]){signature_of(MyProcPid), rows_of_ended_scans + rows_of_this_scan});
}

void
progress_begin(void)
{
	has_begun = true;
	rows_of_ended_scans = rows_of_this_scan = 0;
	publish();
}

void
progress_add_rows(int64 rows)
{
	rows_of_this_scan += rows;
	publish();
}

void
progress_end_scan(int64 rows)
{
	rows_of_ended_scans += rows;
	rows_of_this_scan = 0;
	publish();
}

/* Of a process and its parallel workers. Like pg_stat_activity, it stands still in a transaction.
 */
PG_FUNCTION_INFO_V1(incql_rows_read_by);
Datum
incql_rows_read_by(PG_FUNCTION_ARGS)
{
	int pid = PG_GETARG_INT32(0);
	const PGPROC *leader = BackendPidGetProc(pid);
	int64 rows = 0;

	for (int i = 1; leader != NULL && i <= pgstat_fetch_stat_numbackends(); i++)
	{
		const PgBackendStatus *status = &local_backend_entry(i)->backendStatus;

		if (status->st_progress_param[COUNTER_OWNER] != signature_of(status->st_procpid))
			continue;

		const PGPROC *process = BackendPidGetProc(status->st_procpid);

		if (process == leader || (process != NULL && process->lockGroupLeader == leader))
			rows += status->st_progress_param[COUNTER_ROWS];
	}
	PG_RETURN_INT64(rows);
}
