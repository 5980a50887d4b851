/*
 * The board in shared memory.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "common/wake.h"
#include "worker/board.h"

#define BOARD_NAME "pg_incql_evidence"

static Board *board;
static LWLock *lock;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(Board));
	RequestNamedLWLockTranche(BOARD_NAME, 1);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	board = ShmemInitStruct(BOARD_NAME, sizeof(Board), &found);
	if (!found)
		memset(board, 0, sizeof(Board));
	lock = &GetNamedLWLockTranche(BOARD_NAME)->lock;
	LWLockRelease(AddinShmemInitLock);
}

bool
board_exists(void)
{
	return board != NULL;
}

Board *
board_lock(void)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	return board;
}

void
board_unlock(void)
{
	LWLockRelease(lock);
}

Posting *
board_find(Oid database)
{
	for (int i = 0; i < BOARD_SIZE; i++)
		if (board->postings[i].database == database)
			return &board->postings[i];
	return NULL;
}

Posting *
board_post(Oid database, TimestampTz due_at)
{
	Posting *posting = board_find(database);

	if (posting == NULL && (posting = board_find(InvalidOid)) != NULL)
		*posting = (Posting){.database = database, .due_at = NEVER};
	if (posting != NULL)
		posting->due_at = Min(posting->due_at, due_at);
	return posting;
}

static void
wake_this_database(void)
{
	TimestampTz now = GetCurrentTimestamp();

	(void) board_lock();

	Posting *posting = board_post(MyDatabaseId, now);
	Latch *latch = board->launcher_latch;

	if (posting == NULL)
		board->overflowed = true;
	else if (posting->was_written_to)
		latch = NULL; /* woken already, and yet to begin its round */
	else
	{
		posting->was_written_to = true;
		if (posting->worker_latch != NULL)
			latch = posting->worker_latch;
	}
	board_unlock();
	if (latch != NULL)
		SetLatch(latch);
}

void
board_request(void)
{
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
	wake_install(wake_this_database);
}

PG_FUNCTION_INFO_V1(incql_worker_posting);
Datum
incql_worker_posting(PG_FUNCTION_ARGS)
{
	Posting posting = {0};
	TupleDesc descriptor;

	if (get_call_result_type(fcinfo, NULL, &descriptor) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	if (board_exists())
	{
		(void) board_lock();
		if (board_find(MyDatabaseId) != NULL)
			posting = *board_find(MyDatabaseId);
		board_unlock();
	}

	Datum values[] = {BoolGetDatum(board_exists()), Int32GetDatum(posting.worker_pid),
					  BoolGetDatum(posting.lacks_slot)};
	bool nulls[] = {false, posting.worker_pid == 0, false};

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(descriptor), values, nulls)));
}
