/*
 * Holding a subscription's apply worker between two commits.
 */
#include "postgres.h"

#include <limits.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "replication/origin.h"
#include "storage/condition_variable.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "live/hold.h"

#define HOLDS_NAME "pg_incql_evidence holds"
#define MOST_HOLDS 128

typedef struct Hold
{
	int holder; /* a pid; 0 if the entry is free */
	RepOriginId origin;
	XLogRecPtr limit; /* InvalidXLogRecPtr admits nothing */
	TimestampTz deadline;
	XLogRecPtr waiting; /* where the transaction ends that last had to wait */
} Hold;

/* Several checks may hold one origin. Its worker then waits for each of them. */
typedef struct Holds
{
	pg_atomic_uint32 in_use; /* lets a worker commit without the lock */
	ConditionVariable changed;
	Hold entries[MOST_HOLDS];
} Holds;

int max_apply_hold = 10000;

static Holds *holds;
static LWLock *lock;
static TimestampTz own_deadline;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

#define for_each_hold(hold)                                                                        \
	for (Hold *hold = holds->entries; hold < holds->entries + MOST_HOLDS; hold++)

/* The milliseconds for which this commit may still have to wait, or 0 if it can go ahead. */
static long
time_to_wait(RepOriginId origin, XLogRecPtr commit_end)
{
	TimestampTz now = GetCurrentTimestamp();
	long longest = 0;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	for_each_hold(hold) if (hold->holder != 0 && hold->origin == origin && commit_end > hold->limit)
	{
		hold->waiting = commit_end;
		longest = Max(longest, TimestampDifferenceMilliseconds(now, hold->deadline));
	}
	LWLockRelease(lock);
	return longest;
}

/*
 * A worker sets its origin's position to the end of the source's commit record before it commits.
 * A transaction that has written nothing changes nothing that a snapshot sees.
 */
static void
before_commit(XactEvent event, void *argument)
{
	long milliseconds;

	if (replorigin_session_origin == InvalidRepOriginId ||
		(event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE) ||
		pg_atomic_read_u32(&holds->in_use) == 0 ||
		!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
	ConditionVariablePrepareToSleep(&holds->changed);
	while ((milliseconds = time_to_wait(replorigin_session_origin, replorigin_session_origin_lsn)) >
		   0)
		(void) ConditionVariableTimedSleep(&holds->changed, milliseconds, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
}

static void
release_own(int code, Datum argument)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for_each_hold(hold) if (hold->holder == MyProcPid)
	{
		hold->holder = 0;
		(void) pg_atomic_fetch_sub_u32(&holds->in_use, 1);
	}
	LWLockRelease(lock);
	ConditionVariableBroadcast(&holds->changed);
}

static void
take(const List *origins)
{
	int taken = 0;

	own_deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), max_apply_hold);
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for_each_hold(hold) if (hold->holder == 0 && taken < list_length(origins))
	{
		*hold = (Hold){.holder = MyProcPid,
					   .origin = (RepOriginId) list_nth_int(origins, taken++),
					   .deadline = own_deadline};
		(void) pg_atomic_fetch_add_u32(&holds->in_use, 1);
	}
	LWLockRelease(lock);
	if (taken < list_length(origins))
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("too many subscriptions are being held"),
				errdetail("At most %d can be held at one time.", MOST_HOLDS),
				errhint("Check fewer subscriptions' tables at once."));
}

bool
hold_during(const List *origins, void (*work)(void *), void *argument)
{
	PG_ENSURE_ERROR_CLEANUP(release_own, 0);
	{
		take(origins);
		work(argument);
	}
	PG_END_ENSURE_ERROR_CLEANUP(release_own, 0);

	bool has_lasted = !hold_has_expired();

	release_own(0, 0);
	return has_lasted;
}

void
hold_admit_up_to(XLogRecPtr position)
{
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for_each_hold(hold) if (hold->holder == MyProcPid) hold->limit = position;
	LWLockRelease(lock);
	ConditionVariableBroadcast(&holds->changed);
}

bool
hold_has_stopped(RepOriginId origin)
{
	bool has_stopped = false;

	LWLockAcquire(lock, LW_SHARED);
	for_each_hold(hold) if (hold->holder == MyProcPid && hold->origin == origin) has_stopped =
		hold->waiting > hold->limit;
	LWLockRelease(lock);
	return has_stopped;
}

bool
hold_has_expired(void)
{
	return GetCurrentTimestamp() >= own_deadline;
}

bool
hold_is_available(void)
{
	return holds != NULL;
}

static void
request_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(sizeof(Holds));
	RequestNamedLWLockTranche(HOLDS_NAME, 1);
}

static void
attach_memory(void)
{
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	holds = ShmemInitStruct(HOLDS_NAME, sizeof(Holds), &found);
	if (!found)
	{
		memset(holds, 0, sizeof(Holds));
		pg_atomic_init_u32(&holds->in_use, 0);
		ConditionVariableInit(&holds->changed);
	}
	lock = &GetNamedLWLockTranche(HOLDS_NAME)->lock;
	LWLockRelease(AddinShmemInitLock);
}

void
hold_init(void)
{
	DefineCustomIntVariable("incql.max_apply_hold",
							"The longest that a live check may hold a subscription's apply worker.",
							NULL, &max_apply_hold, max_apply_hold, 1, INT_MAX, PGC_SUSET,
							GUC_UNIT_MS, NULL, NULL, NULL);
	if (!process_shared_preload_libraries_in_progress)
		return;
	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_memory;
	RegisterXactCallback(before_commit, NULL);
}
