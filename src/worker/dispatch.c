/*
 * Starting a process for each submitted run that has none.
 *
 * With the library preloaded the database's worker does this, also after a crash. Without, it is
 * done by the commit of submit(), by each runner that ends, and by wait().
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "common/query.h"
#include "common/wake.h"
#include "worker/board.h"
#include "worker/dispatch.h"
#include "common/process.h"
#include "worker/tasks.h"

#define POLL_MILLISECONDS 1000
#define MOST_STARTED_AT_COMMIT 16

int max_concurrent_runs = 2;

static RunnerOrder at_commit[MOST_STARTED_AT_COMMIT];
static int at_commit_count;

bool
runner_start(const RunnerOrder *order, int notified)
{
	BackgroundWorker runner = process_describe("runner", "incql_runner_main", (Datum) 0);

	memcpy(runner.bgw_extra, order, sizeof(*order));
	runner.bgw_notify_pid = notified;
	return RegisterDynamicBackgroundWorker(&runner, NULL);
}

/*
 * The caller may itself hold the slot that the runner needs, and the launcher would give that to
 * the next worker. So it is asked to start the runner first.
 */
static void
start_or_post(const RunnerOrder *order)
{
	if (runner_start(order, 0) || !board_exists())
		return;

	Latch *launcher = board_lock()->launcher_latch;
	Posting *posting = board_post(MyDatabaseId, in_milliseconds(POLL_MILLISECONDS));

	if (posting != NULL && posting->waiting.run == 0)
		posting->waiting = *order;
	board_unlock();
	if (launcher != NULL)
		SetLatch(launcher);
}

bool
dispatch_runs(void)
{
	if (!rows_bool(query_read("SELECT EXISTS (SELECT FROM incql_internal.submissions"
							  " WHERE NOT incql_internal.is_held(run_id))",
							  NO_ARGS),
				   0, 0))
		return false;

	Rows *rows = query_read("SELECT * FROM incql_internal.runs_to_start($1)",
							ARGS(arg_int8(max_concurrent_runs)));

	for (int i = 0; i < rows->count; i++)
		start_or_post(
			&(RunnerOrder){rows_int8(rows, i, 0), MyDatabaseId, (Oid) rows_int8(rows, i, 1)});
	return true;
}

static void
at_transaction_end(XactEvent event, void *argument)
{
	for (int i = 0; event == XACT_EVENT_COMMIT && i < at_commit_count; i++)
		(void) runner_start(&at_commit[i], 0);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT)
		at_commit_count = 0;
}

void
dispatch_at_commit(int64 run, Oid login)
{
	static bool is_registered;

	wake_worker_at_commit();
	if (board_exists() || at_commit_count >= Min(max_concurrent_runs, MOST_STARTED_AT_COMMIT))
		return;
	if (!is_registered)
		RegisterXactCallback(at_transaction_end, NULL);
	is_registered = true;
	at_commit[at_commit_count++] = (RunnerOrder){run, MyDatabaseId, login};
}

static void
dispatch_in_round(void *round)
{
	/* Nothing announces that a runner has died, or that a slot has come free. */
	if (dispatch_runs())
		round_due(round, in_milliseconds(POLL_MILLISECONDS));
}

void
task_runs(Round *round)
{
	(void) round_attempt(round, "", dispatch_in_round, round);
}
