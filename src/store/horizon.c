/*
 * Letting a reader of incql.events() know which ids may yet appear in a run.
 *
 * Transactions commit out of the order of their ids. So each writer holds a shared lock whose name
 * has the run and the last id that was given out before it began, and readers stop there. A lock
 * ends with its transaction whatever happens, and survives in a prepared one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/resowner.h"

#include "common/locks.h"
#include "common/owner.h"
#include "store/horizon.h"

/* A transaction that writes to more runs than this holds all back, to spare the lock table. */
#define MOST_RUNS 16
#define EVERY_RUN 0

static struct
{
	FullTransactionId transaction;
	int64 last_id;
	int count;
	int64 runs[MOST_RUNS];
} held;

static void
read_last_id(void *argument)
{
	LOCAL_FCINFO(call, 1);

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){
		ObjectIdGetDatum(extension_relation("incql", "observations_id_seq")), false};

	Datum last = pg_sequence_last_value(call);

	held.last_id = call->isnull ? 0 : DatumGetInt64(last);
}

void
horizon_hold(const Run *run)
{
	FullTransactionId transaction = GetTopFullTransactionId();
	int64 followed = run->set_run_id != 0 ? run->set_run_id : run->id;

	if (!FullTransactionIdEquals(held.transaction, transaction))
	{
		owner_run(read_last_id, NULL);
		held.transaction = transaction;
		held.count = 0;
	}
	if (held.count > MOST_RUNS)
		return;
	for (int i = 0; i < held.count; i++)
		if (held.runs[i] == followed)
			return;

	LOCKTAG tag =
		lock_tag(MyDatabaseId, LOCK_RUN_WRITER,
				 held.count < MOST_RUNS ? (uint32) followed : EVERY_RUN, (uint32) held.last_id);
	ResourceOwner owner = CurrentResourceOwner;

	/* So that it outlives a subtransaction, as our memory of it does. */
	CurrentResourceOwner = TopTransactionResourceOwner;
	(void) LockAcquire(&tag, ShareLock, false, false);
	CurrentResourceOwner = owner;
	if (held.count < MOST_RUNS)
		held.runs[held.count] = followed;
	held.count++;
}
