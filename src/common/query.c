/*
 * The only door to SPI.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "common/arrays.h"
#include "common/owner.h"
#include "common/pinned.h"
#include "common/query.h"

typedef struct PlanKey
{
	const char *sql;	   /* the constant's address */
	intptr_t uses_indexes; /* this wide, so that the key has no padding */
} PlanKey;

typedef struct KeptPlan
{
	PlanKey key;
	SPIPlanPtr plan;
} KeptPlan;

typedef struct Execution
{
	DestReceiver receiver; /* first, so that the receiver's callbacks find the rest */
	const char *sql;
	Args args;
	bool read_only;
	RowCallback callback; /* or NULL, to collect the result in rows */
	void *argument;
	Rows *rows;
	MemoryContext context;
} Execution;

static HTAB *kept_plans;
static bool wants_index_plans;

Arg
arg_datum(Oid type, Datum value, bool isnull)
{
	return (Arg){type, value, isnull, false};
}

Arg
arg_text(const char *value)
{
	return arg_datum(TEXTOID, value ? CStringGetTextDatum(value) : (Datum) 0, value == NULL);
}

Arg
arg_texts(const List *strings)
{
	return arg_datum(TEXTARRAYOID, strings_to_array(strings), false);
}

Arg
arg_jsonb(const Jsonb *value)
{
	return arg_datum(JSONBOID, PointerGetDatum(value), value == NULL);
}

Arg
arg_id(int64 id)
{
	return arg_datum(INT8OID, Int64GetDatum(id), id == 0);
}

Arg
arg_int8(int64 value)
{
	return arg_datum(INT8OID, Int64GetDatum(value), false);
}

Arg
arg_bool(bool value)
{
	return arg_datum(BOOLOID, BoolGetDatum(value), false);
}

Arg
arg_oid(Oid value)
{
	return arg_datum(OIDOID, ObjectIdGetDatum(value), false);
}

Arg
arg_timestamptz(TimestampTz value)
{
	return arg_datum(TIMESTAMPTZOID, TimestampTzGetDatum(value), false);
}

static SPIPlanPtr
prepare(const char *sql, Args args, int cursor_options)
{
	Oid *types = palloc(sizeof(Oid) * args.count);

	for (int i = 0; i < args.count; i++)
		types[i] = args.items[i].type;

	SPIPlanPtr plan = SPI_prepare_cursor(sql, args.count, types, cursor_options);

	if (plan == NULL)
		elog(ERROR, "could not prepare a statement: %s", SPI_result_code_string(SPI_result));
	return plan;
}

/* Our types have new OIDs once the extension has been dropped and created again. */
static bool
plan_takes(SPIPlanPtr plan, Args args)
{
	for (int i = 0; i < args.count; i++)
		if (SPI_getargtypeid(plan, i) != args.items[i].type)
			return false;
	return true;
}

static SPIPlanPtr
kept_plan(const char *sql, Args args)
{
	bool found;

	if (kept_plans == NULL)
	{
		HASHCTL control = {.keysize = sizeof(PlanKey), .entrysize = sizeof(KeptPlan)};

		kept_plans = hash_create("incql kept plans", 64, &control, HASH_ELEM | HASH_BLOBS);
	}

	KeptPlan *entry =
		hash_search(kept_plans, &(PlanKey){sql, wants_index_plans}, HASH_ENTER, &found);

	if (found && entry->plan != NULL)
	{
		if (plan_takes(entry->plan, args))
			return entry->plan;
		SPI_freeplan(entry->plan);
	}
	entry->plan = NULL;

	SPIPlanPtr plan = prepare(sql, args, 0);

	SPI_keepplan(plan);
	entry->plan = plan;
	return plan;
}

static ParamListInfo
bind_args(Args args)
{
	ParamListInfo params = makeParamList(args.count);

	for (int i = 0; i < args.count; i++)
		params->params[i] =
			(ParamExternData){.value = args.items[i].value,
							  .isnull = args.items[i].isnull,
							  .pflags = args.items[i].is_opaque ? 0 : PARAM_FLAG_CONST,
							  .ptype = args.items[i].type};
	return params;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Execution *execution = (Execution *) receiver;
	MemoryContext executor_context = MemoryContextSwitchTo(execution->context);

	slot_getallattrs(slot);
	execution->callback(slot, execution->argument);
	MemoryContextSwitchTo(executor_context);
	return true;
}

static void
receiver_starts(DestReceiver *receiver, int operation, TupleDesc descriptor)
{
}

static void
receiver_ends(DestReceiver *receiver)
{
}

static Rows *
copy_result(MemoryContext context)
{
	MemoryContext spi_context = MemoryContextSwitchTo(context);
	Rows *rows = palloc0(sizeof(Rows));

	if (SPI_tuptable != NULL)
	{
		rows->count = (int) SPI_tuptable->numvals;
		rows->descriptor = CreateTupleDescCopy(SPI_tuptable->tupdesc);
		rows->tuples = palloc(sizeof(HeapTuple) * rows->count);
		for (int i = 0; i < rows->count; i++)
			rows->tuples[i] = heap_copytuple(SPI_tuptable->vals[i]);
	}
	MemoryContextSwitchTo(spi_context);
	return rows;
}

static void
execute(Execution *execution, SPIPlanPtr plan)
{
	SPIExecuteOptions options = {.params = bind_args(execution->args),
								 .read_only = execution->read_only};

	if (execution->callback != NULL)
	{
		/* Under DestNone or DestSPI, SPI would take the receiver for one of its own. */
		execution->receiver = (DestReceiver){receive_row, receiver_starts, receiver_ends,
											 receiver_ends, DestTuplestore};
		options.dest = &execution->receiver;
	}

	int status = SPI_execute_plan_extended(plan, &options);

	if (status < 0)
		elog(ERROR, "could not run a statement: %s", SPI_result_code_string(status));
	if (execution->callback == NULL)
		execution->rows = copy_result(execution->context);
}

static void
execute_kept(void *argument)
{
	Execution *execution = argument;
	int nest_level = wants_index_plans ? pin_index_plans() : NewGUCNestLevel();

	execution->context = CurrentMemoryContext;
	SPI_connect();
	execute(execution, kept_plan(execution->sql, execution->args));
	SPI_finish();
	unpin_settings(nest_level);
}

Datum
call_with_index_plans(PGFunction function, FunctionCallInfo fcinfo)
{
	bool outer = wants_index_plans;
	volatile Datum result;

	wants_index_plans = true;
	PG_TRY();
	{
		result = function(fcinfo);
	}
	PG_FINALLY();
	{
		wants_index_plans = outer;
	}
	PG_END_TRY();
	return result;
}

Rows *
query_read(const char *sql, Args args)
{
	Execution execution = {.sql = sql, .args = args, .read_only = true};

	owner_run(execute_kept, &execution);
	return execution.rows;
}

Rows *
query_write(const char *sql, Args args)
{
	Execution execution = {.sql = sql, .args = args};

	owner_run(execute_kept, &execution);
	return execution.rows;
}

void
query_each(const char *sql, Args args, RowCallback callback, void *argument)
{
	Execution execution = {
		.sql = sql, .args = args, .read_only = true, .callback = callback, .argument = argument};

	owner_run(execute_kept, &execution);
}

static CachedPlanSource *
only_select(SPIPlanPtr plan)
{
	List *sources = SPI_plan_get_plan_sources(plan);

	if (list_length(sources) != 1 ||
		((CachedPlanSource *) linitial(sources))->commandTag != CMDTAG_SELECT)
		elog(ERROR, "expected one SELECT statement");
	return linitial(sources);
}

static bool
is_interpreted(Oid function, void *context)
{
	if (function < FirstNormalObjectId)
		return false;

	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);

	Oid language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
	bool is_aggregate = ((Form_pg_proc) GETSTRUCT(tuple))->prokind == PROKIND_AGGREGATE;

	ReleaseSysCache(tuple);

	/* An aggregate's language says nothing of its support functions. */
	return is_aggregate ? !OidIsValid(getExtensionOfObject(ProcedureRelationId, function))
						: language != ClanguageId && language != INTERNALlanguageId;
}

static bool
calls_interpreted_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_interpreted_function, context, 0);
	return check_functions_in_node(node, is_interpreted, context) ||
		   expression_tree_walker(node, calls_interpreted_function, context);
}

void
query_as_caller(const char *sql, Args args, RowCallback callback, void *argument)
{
	Execution execution = {.args = args,
						   .read_only = true,
						   .callback = callback,
						   .argument = argument,
						   .context = CurrentMemoryContext};

	SPI_connect();

	SPIPlanPtr plan = prepare(sql, args, CURSOR_OPT_PARALLEL_OK | CURSOR_OPT_CUSTOM_PLAN);

	/* Such a function may read any table, and what only a worker reads, the sandbox never sees. */
	if (calls_interpreted_function(linitial(only_select(plan)->query_list), NULL))
		plan = prepare(sql, args, CURSOR_OPT_CUSTOM_PLAN);
	execute(&execution, plan);
	SPI_finish();
}

TupleDesc
query_describe(const char *sql, Args args)
{
	MemoryContext context = CurrentMemoryContext;

	SPI_connect();

	CachedPlanSource *source = only_select(prepare(sql, args, 0));
	MemoryContext spi_context = MemoryContextSwitchTo(context);
	TupleDesc descriptor = CreateTupleDescCopy(source->resultDesc);

	MemoryContextSwitchTo(spi_context);
	SPI_finish();
	return descriptor;
}

QueryEstimate
query_estimate(const char *sql, Args args)
{
	const Plan *plan = pg_plan_query(query_parse(sql, args), sql, 0, bind_args(args))->planTree;

	return (QueryEstimate){plan->total_cost, plan->plan_rows};
}

Query *
query_parse(const char *sql, Args args)
{
	MemoryContext context = CurrentMemoryContext;

	SPI_connect();

	CachedPlanSource *source = only_select(prepare(sql, args, 0));
	MemoryContext spi_context = MemoryContextSwitchTo(context);
	Query *query = copyObjectImpl(linitial(source->query_list));

	MemoryContextSwitchTo(spi_context);
	SPI_finish();
	return query;
}

void
push_fresh_snapshot(void)
{
	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
}

Datum
rows_datum(const Rows *rows, int row, int column, bool *isnull)
{
	if (row >= rows->count || column >= rows->descriptor->natts)
		elog(ERROR, "a result has no row %d, column %d", row, column);
	return heap_getattr(rows->tuples[row], column + 1, rows->descriptor, isnull);
}

Datum
rows_return(FunctionCallInfo fcinfo, const Rows *rows)
{
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; i < rows->count; i++)
		tuplestore_puttuple(((ReturnSetInfo *) fcinfo->resultinfo)->setResult, rows->tuples[i]);
	return (Datum) 0;
}

bool
rows_isnull(const Rows *rows, int row, int column)
{
	bool isnull;

	(void) rows_datum(rows, row, column, &isnull);
	return isnull;
}

/* False for NULL. A column of another type is a bug, and must not be read as a pointer. */
static bool
typed_datum(const Rows *rows, int row, int column, Oid type, Datum *value)
{
	bool isnull;

	*value = rows_datum(rows, row, column, &isnull);
	if (TupleDescAttr(rows->descriptor, column)->atttypid != type)
		elog(ERROR, "column %d of a result is not of type %s", column, format_type_be(type));
	return !isnull;
}

char *
rows_text(const Rows *rows, int row, int column)
{
	Datum value;

	return typed_datum(rows, row, column, TEXTOID, &value) ? TextDatumGetCString(value) : NULL;
}

List *
rows_texts(const Rows *rows, int row, int column)
{
	Datum value;

	return typed_datum(rows, row, column, TEXTARRAYOID, &value) ? array_to_strings(value, "a list")
																: NIL;
}

Jsonb *
rows_jsonb(const Rows *rows, int row, int column)
{
	Datum value;

	return typed_datum(rows, row, column, JSONBOID, &value) ? DatumGetJsonbP(value) : NULL;
}

int64
rows_int8(const Rows *rows, int row, int column)
{
	Datum value;

	return typed_datum(rows, row, column, INT8OID, &value) ? DatumGetInt64(value) : 0;
}

bool
rows_bool(const Rows *rows, int row, int column)
{
	Datum value;

	return typed_datum(rows, row, column, BOOLOID, &value) && DatumGetBool(value);
}
