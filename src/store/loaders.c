/*
 * Checks of one assertion beside a loader: a transaction that checks what it has itself written.
 *
 * The loader's failure is in rows that nobody else sees until it commits. A run that began later
 * would pass without them, and displace that failure. So it waits, as an UPDATE waits for a row.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "common/locks.h"
#include "store/run.h"

static const char *const select_last_seen =
	"SELECT coalesce(max(id), 0) FROM incql.runs"
	" WHERE assertion_id = $1 AND id < $2 AND origin = 'engine'";

static const char *const select_unseen_failure =
	"SELECT FROM incql.runs r"
	" WHERE r.assertion_id = $1 AND r.id < $2 AND r.id > $3 AND r.origin = 'engine'"
	" AND EXISTS (SELECT FROM incql.observations o WHERE o.run_id = r.id"
	" AND o.outcome = 'failed' AND o.assurance = 'verified' OFFSET 0) LIMIT 1";

/* The locks of a write, a concurrent refresh, and a partition that is being attached. */
static bool
may_have_written(Oid relation)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation);
	return holds_lock(&tag, RowExclusiveLock) || holds_lock(&tag, ExclusiveLock) ||
		   holds_lock(&tag, AccessExclusiveLock);
}

PG_FUNCTION_INFO_V1(incql_lock_if_loading);
Datum
incql_lock_if_loading(PG_FUNCTION_ARGS)
{
	LOCKTAG tag = id_lock_tag(LOCK_LOADER, PG_GETARG_INT64(0));

	if (may_have_written(PG_GETARG_OID(1)))
		(void) LockAcquire(&tag, ExclusiveLock, false, false);
	PG_RETURN_VOID();
}

static void
require_no_unseen_failure(const Run *run)
{
	Arg assertion = arg_int8(run->assertion_id);
	int64 last_seen =
		rows_int8(query_write(select_last_seen, ARGS(assertion, arg_int8(run->id))), 0, 0);

	PushActiveSnapshot(GetLatestSnapshot());

	Rows *unseen =
		query_read(select_unseen_failure, ARGS(assertion, arg_int8(run->id), arg_int8(last_seen)));

	PopActiveSnapshot();
	if (unseen->count > 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("\"%s\" has failed since this transaction began", run->assertion),
				errdetail("The transaction's snapshot may not see the rows that differ."),
				errhint("Run the check again in a new transaction."));
}

PG_FUNCTION_INFO_V1(incql_await_loaders);
Datum
incql_await_loaders(PG_FUNCTION_ARGS)
{
	LOCKTAG tag = id_lock_tag(LOCK_LOADER, PG_GETARG_INT64(0));

	(void) LockAcquire(&tag, ShareLock, false, false);
	(void) LockRelease(&tag, ShareLock, false);
	if (IsolationUsesXactSnapshot())
		require_no_unseen_failure(run_load(PG_GETARG_INT64(1)));
	PG_RETURN_VOID();
}
