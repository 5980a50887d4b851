/*
 * How a check gets on with others that run at the same time.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "common/locks.h"
#include "common/relations.h"
#include "run/overlap.h"

static const char *const count_failures =
	"SELECT count(*) FROM incql.observations WHERE assertion_id = $1"
	" AND outcome IN ('failed', 'mixed') AND assurance = 'verified' AND origin = 'engine'";

static bool
is_loader(const Job *job)
{
	ListCell *top;
	ListCell *cell;

	foreach(top, job->relations)
		foreach(cell, relations_beneath(find_relation(lfirst(top)), NoLock))
			if (may_have_written(lfirst_oid(cell)))
				return true;
	return false;
}

void
await_loaders(const Job *job)
{
	LOCKTAG tag = id_lock_tag(LOCK_LOADER, job->run->assertion_id);

	if (is_loader(job))
		(void) LockAcquire(&tag, ExclusiveLock, false, false);
	else
	{
		(void) LockAcquire(&tag, ShareLock, false, false);
		(void) LockRelease(&tag, ShareLock, false);
	}
}

void
require_no_unseen_failure(const Job *job)
{
	if (!IsolationUsesXactSnapshot())
		return;

	Args assertion = ARGS(arg_int8(job->run->assertion_id));
	int64 seen = rows_int8(query_write(count_failures, assertion), 0, 0);

	PushActiveSnapshot(GetLatestSnapshot());

	int64 committed = rows_int8(query_read(count_failures, assertion), 0, 0);

	PopActiveSnapshot();
	if (committed > seen)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("\"%s\" has failed since this transaction began", job->run->assertion),
				errdetail("The transaction's snapshot may not see the rows that differ."),
				errhint("Run the check again in a new transaction."));
}

void
begin_serializable_turn(void)
{
	LOCKTAG turn = lock_tag(MyDatabaseId, LOCK_TURN, 0, TURN_SERIALIZABLE_CHECK);

	if (IsolationIsSerializable())
		(void) LockAcquire(&turn, ExclusiveLock, false, false);
}

void
end_serializable_turn(void)
{
	LOCKTAG turn = lock_tag(MyDatabaseId, LOCK_TURN, 0, TURN_SERIALIZABLE_CHECK);

	if (IsolationIsSerializable())
		(void) LockRelease(&turn, ExclusiveLock, false);
}
