/*
 * A database's worker. It does a round of every task whenever a commit wakes it, and leaves when
 * it has been idle for less time than DROP DATABASE waits for other sessions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "worker/board.h"
#include "common/process.h"
#include "worker/tasks.h"

#define IDLE_MILLISECONDS 2000
#define THOROUGH_MILLISECONDS 1000
#define RETRY_MILLISECONDS 1000

/* Under a stream of commits, this makes each round take in many. */
#define BETWEEN_ROUNDS_MILLISECONDS 10

PGDLLEXPORT void incql_worker_main(Datum argument);

/* A trigger that makes work for a task calls wake_worker_at_commit(). */
static const struct
{
	const char *name;
	void (*run)(Round *round);
} tasks[] = {
	{"projection", task_projection},
	{"runs", task_runs},
	{"lineage", task_lineage},
	{"sealing", task_sealing},
};

static Posting *posting;
static TimestampTz needed_again_at = NEVER;

static void
leave_board(int code, Datum argument)
{
	Board *board = board_lock();

	posting->due_at =
		Min(posting->due_at, code == 0 ? needed_again_at : in_milliseconds(RETRY_MILLISECONDS));
	posting->worker_pid = 0;
	posting->worker_latch = NULL;
	if (board->launcher_latch != NULL)
		SetLatch(board->launcher_latch);
	board_unlock();
}

/* A launcher that was restarted may have sent two. */
static bool
join_board(Oid database)
{
	(void) board_lock();
	posting = board_find(database);

	bool is_ours = posting != NULL && posting->worker_pid == 0;

	if (is_ours)
	{
		posting->worker_pid = MyProcPid;
		posting->worker_latch = MyLatch;
		on_shmem_exit(leave_board, (Datum) 0);
	}
	board_unlock();
	return is_ours;
}

/* Returns whether a commit asked for this round. One that comes from now on asks for another. */
static bool
take_posting(void)
{
	(void) board_lock();

	bool was_written_to = posting->was_written_to;

	posting->was_written_to = false;
	posting->due_at = NEVER;
	board_unlock();
	return was_written_to;
}

/* Returns false when another database needs the slot. */
static bool
rest_until(TimestampTz earliest, TimestampTz latest)
{
	for (;;)
	{
		bool should_yield = board_lock()->has_waiting;
		TimestampTz until = posting->was_written_to ? earliest : latest;

		board_unlock();
		if (should_yield || GetCurrentTimestamp() >= until)
			return !should_yield;
		process_sleep_until(until);
	}
}

static TimestampTz
do_round(bool is_thorough)
{
	Round round = {.is_thorough = is_thorough, .next = NEVER, .memory = CurrentMemoryContext};

	if (round_begin(&round))
		for (size_t i = 0; i < lengthof(tasks); i++)
		{
			round.task = tasks[i].name;
			tasks[i].run(&round);
		}
	MemoryContextReset(round.memory);
	return round.next;
}

void
incql_worker_main(Datum argument)
{
	TimestampTz stay_until = 0;
	TimestampTz thorough_at = 0;

	process_start_signals();
	if (!join_board(DatumGetObjectId(argument)))
		return;
	process_connect(DatumGetObjectId(argument), InvalidOid);

	/* Below deadlock_timeout's default, so that we are the one to give way. */
	SetConfigOption("lock_timeout", "500ms", PGC_SUSET, PGC_S_SESSION);
	MemoryContextSwitchTo(
		AllocSetContextCreate(TopMemoryContext, "incql round", ALLOCSET_DEFAULT_SIZES));

	for (;;)
	{
		TimestampTz earliest = in_milliseconds(BETWEEN_ROUNDS_MILLISECONDS);
		bool is_thorough = GetCurrentTimestamp() >= thorough_at;

		if (is_thorough)
			thorough_at = in_milliseconds(THOROUGH_MILLISECONDS);
		if (take_posting())
			stay_until = in_milliseconds(IDLE_MILLISECONDS);
		needed_again_at = do_round(is_thorough);
		if (!is_thorough)
			needed_again_at = Min(needed_again_at, thorough_at);
		if (GetCurrentTimestamp() >= stay_until ||
			!rest_until(earliest, Min(needed_again_at, stay_until)))
			return;
	}
}
