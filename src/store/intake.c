/*
 * The triggers of incql.intake, which give INSERT and COPY the checks of incql.observe().
 *
 * Each row is checked as it comes, and stored with the rest of its batch when that is full or the
 * statement ends. A batch belongs to one subtransaction, and goes with it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/intern.h"
#include "store/batch.h"
#include "store/claims.h"
#include "store/intake.h"
#include "types/scope.h"

#define BATCH_BYTES (128 * 1024)
#define REMEMBERED_RUNS 1000

typedef struct Intake
{
	struct Intake *outer;
	SubTransactionId subtransaction;
	MemoryContext memory;
	MemoryContextCallback at_end;
	MemoryContext batch_memory;
	Batch batch;
	MemoryContext run_memory;
	InternTable *runs; /* by the id and the scope's first segment */
	int run_count;
	int open_count;
	int64 open_runs[REMEMBERED_RUNS]; /* those that had not ended when they were loaded */
} Intake;

static Intake *innermost;
static ExecutorStart_hook_type next_executor_start;

static void
forget_intake(void *ended)
{
	Intake **link = &innermost;

	while (*link != ended)
		link = &(*link)->outer;
	*link = (*link)->outer;
}

static Intake *
open_intake(void)
{
	return innermost != NULL && innermost->subtransaction == GetCurrentSubTransactionId()
			   ? innermost
			   : NULL;
}

static Intake *
new_intake(void)
{
	MemoryContext memory =
		AllocSetContextCreate(CurTransactionContext, "incql intake", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	Intake *intake = palloc(sizeof(Intake));

	*intake = (Intake){
		.outer = innermost,
		.subtransaction = GetCurrentSubTransactionId(),
		.memory = memory,
		.at_end = {forget_intake, intake, NULL},
		/* One block that is kept serves for every batch. */
		.batch_memory = AllocSetContextCreate(memory, "incql batch", 16 * BATCH_BYTES,
											  ALLOCSET_DEFAULT_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE),
		.batch = batch_start(),
		.run_memory = AllocSetContextCreate(memory, "incql runs", ALLOCSET_DEFAULT_SIZES)};
	MemoryContextRegisterResetCallback(memory, &intake->at_end);
	MemoryContextSwitchTo(outer);
	return innermost = intake;
}

/* A run may end, here or in another session, while a statement is loading it. */
static void
store_batch(Intake *intake)
{
	MemoryContext outer = MemoryContextSwitchTo(intake->batch_memory);

	if (intake->batch.rows != NIL)
	{
		(void) batch_store(&intake->batch);
		run_require_open(intake->open_runs, intake->open_count);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(intake->batch_memory);
}

static Run *
remembered_run(Intake *intake, int64 id, const char *scope)
{
	struct
	{
		int64 id;
		char root[SCOPE_MAX_BYTES + 1];
	} key;
	int root_length = scope_root_length(scope, (int) strlen(scope));
	MemoryContext outer = MemoryContextSwitchTo(intake->run_memory);

	if (intake->runs == NULL || intake->run_count >= REMEMBERED_RUNS)
	{
		store_batch(intake);
		MemoryContextReset(intake->run_memory);
		intake->runs = intern_create();
		intake->run_count = intake->open_count = 0;
	}
	key.id = id;
	strlcpy(key.root, scope, root_length + 1);

	Interned *known = intern_bytes(intake->runs, &key, (int) sizeof(id) + root_length);

	if (known->payload == NULL)
	{
		Run *run = run_for_scope(run_load(id), scope);

		known->payload = run;
		intake->run_count++;
		if (!run->has_ended)
			intake->open_runs[intake->open_count++] = run->id;
	}
	MemoryContextSwitchTo(outer);
	return known->payload;
}

static void
take_row(Intake *intake, TupleTableSlot *row)
{
	LOCAL_FCINFO(arguments, OBSERVE_ARGUMENTS);

	if (row->tts_tupleDescriptor->natts != OBSERVE_ARGUMENTS)
		elog(ERROR, "the intake must have a column for each argument of observe()");
	slot_getallattrs(row);
	for (int i = 0; i < OBSERVE_ARGUMENTS; i++)
		arguments->args[i] = (NullableDatum){row->tts_values[i], row->tts_isnull[i]};

	Observation observation = observation_from_arguments(arguments);
	Run *run = remembered_run(intake, DatumGetInt64(row->tts_values[0]), observation.scope);

	claims_require_allowed(run, &observation);
	if (run->has_ended)
	{
		/* It is either a retry, or refused. */
		(void) observation_append(run, &observation);
		return;
	}
	observation_prepare(run, &observation);

	MemoryContext outer = MemoryContextSwitchTo(intake->batch_memory);

	batch_add(&intake->batch, run, &observation);
	MemoryContextSwitchTo(outer);
	if (intake->batch.bytes >= BATCH_BYTES)
		store_batch(intake);
}

PG_FUNCTION_INFO_V1(incql_take_in);
Datum
incql_take_in(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	Intake *intake = open_intake();

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_BY_INSERT(trigger->tg_event))
		elog(ERROR, "must be fired by an insert");
	if (TRIGGER_FIRED_FOR_ROW(trigger->tg_event))
	{
		take_row(intake != NULL ? intake : new_intake(), trigger->tg_trigslot);
		return PointerGetDatum(trigger->tg_trigtuple);
	}
	if (intake != NULL)
	{
		store_batch(intake);
		MemoryContextDelete(intake->memory);
	}
	return PointerGetDatum(NULL);
}

/* A view's triggers cannot be enabled ALWAYS, and without them its rows would vanish. */
static void
require_triggers(void)
{
	if (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("incql.intake cannot be used with session_replication_role = replica"),
				errdetail("Its triggers would not fire, so nothing would be stored."),
				errhint("Reset the setting, or call incql.observe()."));
}

PG_FUNCTION_INFO_V1(incql_require_triggers);
Datum
incql_require_triggers(PG_FUNCTION_ARGS)
{
	require_triggers();
	PG_RETURN_BOOL(true);
}

static bool
writes_to_intake(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->resultRelations)
	{
		const RangeTblEntry *written = rt_fetch(lfirst_int(cell), statement->rtable);

		if (written->relkind == RELKIND_VIEW &&
			written->relid == get_relname_relid("intake", get_namespace_oid("incql", true)))
			return true;
	}
	return false;
}

/* The domain of the column "run" does not check a value that has its type already. */
static void
start_executor(QueryDesc *query, int flags)
{
	if (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA &&
		writes_to_intake(query->plannedstmt))
		require_triggers();
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
}

void
intake_init(void)
{
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
