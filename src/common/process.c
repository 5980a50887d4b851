/*
 * What every kind of background process here does alike.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/process.h"

#define LONGEST_SLEEP_MILLISECONDS 60000

BackgroundWorker
process_describe(const char *kind, const char *function, Datum argument)
{
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "$libdir/pg_incql_evidence",
							   .bgw_main_arg = argument};

	snprintf(worker.bgw_name, sizeof(worker.bgw_name), "incql %s", kind);
	strlcpy(worker.bgw_type, worker.bgw_name, sizeof(worker.bgw_type));
	strlcpy(worker.bgw_function_name, function, sizeof(worker.bgw_function_name));
	return worker;
}

void
process_start_signals(void)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
}

void
process_connect(Oid database, Oid user)
{
	static const char *const settings[][2] = {{"search_path", "pg_catalog, pg_temp"},
											  {"role", "none"},
											  {"default_transaction_isolation", "read committed"},
											  {"default_transaction_read_only", "off"}};

	BackgroundWorkerInitializeConnectionByOid(database, user, 0);
	for (size_t i = 0; i < lengthof(settings); i++)
		SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_SESSION);
}

TimestampTz
in_milliseconds(int milliseconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) milliseconds);
}

void
process_sleep_until(TimestampTz time)
{
	time = Min(time, in_milliseconds(LONGEST_SLEEP_MILLISECONDS));
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 TimestampDifferenceMilliseconds(GetCurrentTimestamp(), time),
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending && !IsTransactionState())
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

ErrorData *
process_transaction(const char *activity, void (*work)(void *), void *argument)
{
	MemoryContext memory = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	SetCurrentStatementStartTimestamp();
	pgstat_report_activity(STATE_RUNNING, activity);
	PG_TRY();
	{
		StartTransactionCommand();
		PushActiveSnapshot(GetTransactionSnapshot());
		work(argument);
		PopActiveSnapshot();
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(memory);
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
	return error;
}
