/*
 * The triggers that fill the queue.
 *
 * A queue row names a range of observation ids. A transaction's ranges double in width, and so
 * take in ids that it has yet to use: all its rows become visible together, and an id that turns
 * out to be another's only has its scope reduced once more. So a bulk load queues little.
 *
 * They fire for each row, because logical replication fires no statement triggers.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "common/query.h"
#include "common/wake.h"
#include "store/queue.h"
#include "store/transaction.h"

#define WIDEST_RANGE 1024
#define REMEMBERED_ASSERTIONS 64

#define OBSERVATION_ID_COLUMN 1
#define OBSERVATION_ASSERTION_COLUMN 4

typedef struct QueuedRange
{
	uint64 epoch;
	int64 assertion_id;
	int64 first;
	int64 width;
} QueuedRange;

static const char *const insert_range =
	"INSERT INTO incql_internal.queue (assertion_id, first_id, last_id) VALUES ($1, $2, $3)";

static QueuedRange queued[REMEMBERED_ASSERTIONS];

void
queue_forget_ranges(void)
{
	memset(queued, 0, sizeof(queued));
}

static TriggerData *
inserting_trigger(FunctionCallInfo fcinfo)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BY_INSERT(trigger->tg_event) ||
		!TRIGGER_FIRED_FOR_ROW(trigger->tg_event))
		elog(ERROR, "must be fired for each inserted row");
	wake_worker_at_commit();
	return trigger;
}

/* A NULL reads as 0. The table's constraints refuse it afterwards. */
static int64
id_column(const TriggerData *trigger, int column)
{
	bool isnull;
	Datum value = slot_getattr(trigger->tg_trigslot, column, &isnull);

	return isnull ? 0 : DatumGetInt64(value);
}

PG_FUNCTION_INFO_V1(incql_queue_observation);
Datum
incql_queue_observation(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = inserting_trigger(fcinfo);
	int64 id = id_column(trigger, OBSERVATION_ID_COLUMN);
	int64 assertion_id = id_column(trigger, OBSERVATION_ASSERTION_COLUMN);
	QueuedRange *last = &queued[(uint64) assertion_id % REMEMBERED_ASSERTIONS];
	uint64 epoch = transaction_epoch();
	bool continues =
		last->epoch == epoch && last->assertion_id == assertion_id && id >= last->first;

	if (!continues || id - last->first >= last->width)
	{
		int64 width = continues ? Min(2 * last->width, WIDEST_RANGE) : 1;

		(void) query_write(insert_range,
						   ARGS(arg_int8(assertion_id), arg_int8(id), arg_int8(id + width - 1)));
		*last = (QueuedRange){epoch, assertion_id, id, width};
	}
	return PointerGetDatum(trigger->tg_trigtuple);
}

/* For a row that may change a revision or its profile. The argument names the revision's column. */
PG_FUNCTION_INFO_V1(incql_queue_assertion);
Datum
incql_queue_assertion(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = inserting_trigger(fcinfo);

	if (trigger->tg_trigger->tgnargs == 1)
	{
		int column =
			get_attnum(RelationGetRelid(trigger->tg_relation), trigger->tg_trigger->tgargs[0]);

		if (column <= 0)
			elog(ERROR, "there is no column \"%s\"", trigger->tg_trigger->tgargs[0]);
		(void) query_write(insert_range,
						   ARGS(arg_int8(id_column(trigger, column)), arg_id(0), arg_id(0)));
	}
	return PointerGetDatum(trigger->tg_trigtuple);
}
