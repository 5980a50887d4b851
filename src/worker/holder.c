/*
 * One snapshot of this database for all the transactions of a runner.
 *
 * A snapshot is a list of transaction ids, which can be kept. It is good for as long as VACUUM
 * spares the rows that it sees, and VACUUM spares them for a process that shows the snapshot's
 * xmin. A commit clears that. So a second process, the holder, stays in one transaction and shows
 * it in the runner's place. They hand it over as a leader does to its parallel workers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "common/process.h"
#include "common/user_tables.h"
#include "worker/holder.h"

#define POLL_MILLISECONDS 2

typedef struct HolderArgs
{
	Oid database;
	int runner;
	TransactionId xmin;
} HolderArgs;

struct HeldSnapshot
{
	BackgroundWorkerHandle *holder;
	char *serialized;
	TimestampTz moment;
	XLogRecPtr log_position;
};

PGDLLEXPORT void incql_holder_main(Datum argument);

void
incql_holder_main(Datum argument)
{
	HolderArgs args;

	memcpy(&args, MyBgworkerEntry->bgw_extra, sizeof(args));
	process_start_signals();
	process_connect(args.database, InvalidOid);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	StartTransactionCommand();

	/* Giving up a snapshot of our own later would clear the xmin. */
	InvalidateCatalogSnapshot();

	PGPROC *runner = BackendPidGetProc(args.runner);

	if (runner != NULL && ProcArrayInstallRestoredXmin(args.xmin, runner))
		while (!ShutdownRequestPending)
			process_sleep_until(DT_NOEND);
	CommitTransactionCommand();
}

static void
stop_holder(int code, Datum held)
{
	TerminateBackgroundWorker(((HeldSnapshot *) DatumGetPointer(held))->holder);
}

/* NULL unless it is running. */
static PGPROC *
process_of(const HeldSnapshot *held)
{
	pid_t pid;

	return GetBackgroundWorkerPid(held->holder, &pid) == BGWH_STARTED ? BackendPidGetProc(pid)
																	  : NULL;
}

/* While it connects it shows xmins of its own, so it has taken ours over only once it sleeps. */
static bool
await_holder(const HeldSnapshot *held, TransactionId xmin)
{
	pid_t pid;

	while (GetBackgroundWorkerPid(held->holder, &pid) != BGWH_STOPPED)
	{
		volatile PGPROC *holder = process_of(held);

		if (holder != NULL && holder->wait_event_info == PG_WAIT_EXTENSION && holder->xmin == xmin)
			return true;
		process_sleep_until(in_milliseconds(POLL_MILLISECONDS));
	}
	return false;
}

HeldSnapshot *
holder_start(void)
{
	TimestampTz moment = snapshot_moment();
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	BackgroundWorker worker = process_describe("snapshot holder", "incql_holder_main", (Datum) 0);
	HolderArgs args = {MyDatabaseId, MyProcPid, snapshot->xmin};
	MemoryContext outer = MemoryContextSwitchTo(TopMemoryContext);
	HeldSnapshot *held = palloc(sizeof(HeldSnapshot));

	*held = (HeldSnapshot){NULL, palloc(EstimateSnapshotSpace(snapshot)), moment,
						   GetXLogInsertRecPtr()};
	SerializeSnapshot(snapshot, held->serialized);
	memcpy(worker.bgw_extra, &args, sizeof(args));

	bool is_registered = RegisterDynamicBackgroundWorker(&worker, &held->holder);

	MemoryContextSwitchTo(outer);
	if (is_registered)
		before_shmem_exit(stop_holder, PointerGetDatum(held));
	if (!is_registered || !await_holder(held, args.xmin))
		held = NULL;
	UnregisterSnapshot(snapshot);
	return held;
}

void
holder_lend(const HeldSnapshot *held)
{
	Snapshot snapshot = RestoreSnapshot(held->serialized);
	PGPROC *holder = process_of(held);

	if (holder == NULL || !ProcArrayInstallRestoredXmin(snapshot->xmin, holder))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the process that held the run's snapshot has ended"),
				errhint("Run the check again."));
	sandbox_hold_earlier_snapshot(snapshot, held->moment, held->log_position);
}
