/*
 * Seeing the statements that write.
 *
 * Only the planner sees a statement's query tree, and only the executor knows that it runs. A plan
 * may be kept and run any number of times, or never. So the planner's hook describes the statement,
 * keeps the description in this session, and puts its number in the plan. The executor's hook finds
 * the number there.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "commands/prepare.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "common/owner.h"
#include "common/subtransaction.h"
#include "graph/describe.h"
#include "graph/ids.h"
#include "graph/named_edges.h"
#include "graph/temp_tables.h"
#include "graph/tracking.h"

/*
 * A plan has no field for extensions. But its list of the catalog entries that it depends on is
 * copied with it, and an item that names no catalog cache is never matched. That item holds the
 * statement's number.
 */
#define PLAN_MARK (-0x1C01)

/* In a plan's mark: the statement could not be described. */
#define NOT_DESCRIBED 0

/* Past this, the descriptions are discarded between transactions, and the plans with them. */
#define STATEMENTS_BYTES ((Size) 8 * 1024 * 1024)

/* Within one transaction they cannot be, and past this further ones count as lost. */
#define STATEMENTS_MAX_BYTES (8 * STATEMENTS_BYTES)

/* It has no text and no literals, so statements that differ only in those are one. */
typedef struct Statement
{
	uint32 number;
	const Jsonb *description;

	/*
	 * A variable that only chooses rows, such as a job's date, is no lineage unless a table may
	 * have filled it. Where the statement has one, this is what it counts as until a table has been
	 * read.
	 */
	struct Statement *before_reading;

	bool names_temp_table;
	uint64 queued_in;	   /* the queue's epoch */
	uint64 temp_tables_at; /* their version then */
} Statement;

typedef struct Statements
{
	MemoryContext memory;
	InternTable *by_description;
	IdMap *by_number;
	IdMap *targets; /* the permanent tables that they write */
} Statements;

/* A statement on its way to being described. */
typedef struct Describing
{
	Query *query;
	const IntoClause *into; /* of CREATE TABLE AS */
	Oid created;
	bool has_variables;
	Statement *statement;
} Describing;

static bool track_lineage;

/* Once on, plans are marked for the rest of the session, since they outlast the setting. */
static bool marks_plans;

static Statements statements;
static uint32 last_number;

/* The start of the last of the client's statements that read a table's rows into anything. */
static TimestampTz last_reading;

static planner_hook_type next_planner;
static ExecutorStart_hook_type next_executor_start;
static ProcessUtility_hook_type next_process_utility;

/*
 * A restore creates tables whose lineage is in the same dump, and fills our tables, which must be
 * empty until then. Every script of pg_dump's begins with these two settings.
 */
static bool
is_restoring(void)
{
	return IsBinaryUpgrade || (!check_function_bodies && namespace_search_path[0] == '\0');
}

bool
tracking_is_on(void)
{
	return track_lineage && !creating_extension && !IsInParallelMode() && !is_restoring();
}

bool
schema_is_tracked(Oid schema)
{
	const char *name = get_namespace_name(schema);

	return name != NULL && !IsCatalogNamespace(schema) && !IsToastNamespace(schema) &&
		   strcmp(name, "incql") != 0 && strcmp(name, INTERNAL_SCHEMA) != 0;
}

static Statement *
statement_of(const Jsonb *description)
{
	Interned *known = intern_bytes(statements.by_description, description, VARSIZE(description));

	if (known->payload == NULL)
	{
		Statement *statement = MemoryContextAlloc(statements.memory, sizeof(Statement));

		*statement = (Statement){.number = ++last_number,
								 .description = (const Jsonb *) known->bytes,
								 .names_temp_table = names_temp_table(description)};
		*ids_enter(statements.by_number, statement->number) = PointerGetDatum(statement);
		known->payload = statement;
	}
	return known->payload;
}

static void
open_statements(void)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "incql statements", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	statements = (Statements){memory, intern_create(), ids_create(0), ids_create(0)};
	MemoryContextSwitchTo(outer);
}

/* Tells whether the relation is one whose lineage is kept. A materialized view's is its query's. */
static bool
note_target(Oid relation)
{
	if (!schema_is_tracked(get_rel_namespace(relation)) ||
		get_rel_relkind(relation) == RELKIND_MATVIEW)
		return false;
	if (get_rel_persistence(relation) != RELPERSISTENCE_TEMP)
		*ids_enter(statements.targets, relation) = true;
	return true;
}

/* Most writes are of values that the client gives, and this must be quick to say so. */
static bool
writes_from_tables(Query *query)
{
	if (query->resultRelation == 0 || query->hasModifyingCTE)
		return query->hasModifyingCTE;

	Oid target = rt_fetch(query->resultRelation, query->rtable)->relid;

	/* Lineage passes through a temporary table, and so from one of its columns to another. */
	if (temp_tables_exist() && get_rel_persistence(target) == RELPERSISTENCE_TEMP)
		return true;
	return (may_read_other_relation((Node *) query, target) || may_move_values(query)) &&
		   schema_is_tracked(get_rel_namespace(target));
}

/* The client's own statement is planned before its portal runs, and a function's while it does. */
static bool
writes_from_variables(Query *query)
{
	if (ActivePortal == NULL || (query->resultRelation == 0 && !query->hasModifyingCTE))
		return false;
	return has_parameter((Node *) query) &&
		   (query->hasModifyingCTE || schema_is_tracked(get_rel_namespace(
										  rt_fetch(query->resultRelation, query->rtable)->relid)));
}

static Statement *
statement_for(const Lineage *lineage, Oid created)
{
	return statement_of(
		OidIsValid(created) && note_target(created)
			? describe_lineage(lineage, true, relation_name(created), column_names(created))
			: describe_lineage(lineage, false, NULL, NIL));
}

static void
describe_statement(void *argument)
{
	Describing *describing = argument;
	Query *query = describing->query;
	Oid created = describing->created;
	Lineage *lineage =
		describing->has_variables ? lineage_with_variables(query) : lineage_of(query);
	ListCell *cell;

	if (statements.memory == NULL)
		open_statements();
	if (MemoryContextMemAllocated(statements.memory, true) > STATEMENTS_MAX_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("one transaction has too many different statements"));
	foreach(cell, lineage->writes)
		if (!note_target(((Output *) lfirst(cell))->relation))
			lineage->writes = foreach_delete_current(lineage->writes, cell);

	Statement *statement = statement_for(lineage, created);

	if (describing->has_variables)
	{
		if (!keep_variables_as_values(lineage) && !OidIsValid(created) &&
			!writes_from_tables(query))
			lineage->writes = NIL;
		statement->before_reading = statement_for(lineage, created);
	}
	describing->statement = statement;
}

/* Whatever goes wrong here is not the user's statement's fault, and must not end it. */
static bool
try_describing(void (*work)(void *), Describing *describing)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "incql lineage", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	ErrorData *error = run_in_subtransaction(work, describing);

	if (error != NULL)
		ereport(LOG, errcode(error->sqlerrcode),
				errmsg("could not track the lineage of a statement: %s", error->message),
				errhidestmt(true), errhidecontext(true));
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(scratch);
	return error == NULL;
}

static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo parameters)
{
	bool may_mark = marks_plans && !IsInParallelMode();
	Describing describing = {.query = query,
							 .has_variables = may_mark && writes_from_variables(query)};
	bool is_marked = describing.has_variables || (may_mark && writes_from_tables(query));

	/* Planning changes the tree. */
	if (is_marked)
		(void) try_describing(describe_statement, &describing);

	uint32 number = describing.statement != NULL ? describing.statement->number : NOT_DESCRIBED;
	PlannedStmt *plan =
		(next_planner != NULL ? next_planner : standard_planner)(query, text, options, parameters);

	if (is_marked)
	{
		PlanInvalItem *mark = makeNode(PlanInvalItem);

		mark->cacheId = PLAN_MARK;
		mark->hashValue = number;
		plan->invalItems = lcons(mark, plan->invalItems);
	}
	return plan;
}

static void
queue_write(const Jsonb *description)
{
	JsonBuilder event = {0};

	if (json_elements(json_get(json_root(description), "outputs")) == NIL)
		return;
	json_begin_object(&event, NULL);
	json_add_text(&event, "event", "write");
	queue_event(json_concat(description, json_finish(&event)));
}

static void
note_execution(Statement *statement)
{
	if (statement == NULL)
	{
		queue_loss();
		return;
	}
	if (statement->before_reading != NULL && last_reading != GetCurrentStatementStartTimestamp())
		statement = statement->before_reading;
	if (statement->queued_in == queue_epoch() &&
		(!statement->names_temp_table || statement->temp_tables_at == temp_tables_version()))
		return;

	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "incql lineage", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	uint64 temp_tables_at = temp_tables_version();

	/* A job that makes its temporary tables anew still comes to the same statement each time. */
	Statement *resolved = statement_of(through_temp_tables(statement->description, STATEMENT_RUN));

	if (resolved->queued_in != queue_epoch() || resolved == statement)
		queue_write(resolved->description);
	resolved->queued_in = statement->queued_in = queue_epoch();
	statement->temp_tables_at = temp_tables_at;
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(scratch);
}

/* Whether a query gives rows of a user's relation to something that may put them in a variable. */
static bool
gives_rows_of_tables(const QueryDesc *query)
{
	ListCell *cell;

	if ((query->operation != CMD_SELECT && !query->plannedstmt->hasReturning) ||
		query->dest->mydest == DestIntoRel || query->dest->mydest == DestTransientRel)
		return false;
	foreach(cell, query->plannedstmt->relationOids)
		if (lfirst_oid(cell) >= FirstNormalObjectId)
			return true;
	return false;
}

static void
start_executor(QueryDesc *query, int flags)
{
	ListCell *cell;

	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
	if (!track_lineage || (flags & EXEC_FLAG_EXPLAIN_ONLY))
		return;
	foreach(cell, query->plannedstmt->invalItems)
	{
		const PlanInvalItem *item = lfirst(cell);

		if (item->cacheId == PLAN_MARK && tracking_is_on())
			note_execution(statements.memory == NULL ? NULL
													 : (Statement *) DatumGetPointer(ids_get(
														   statements.by_number, item->hashValue)));
	}
	if (gives_rows_of_tables(query))
		last_reading = GetCurrentStatementStartTimestamp();
}

/* The CREATE TABLE AS, or SELECT INTO, that a command is or explains, if it fills a table. */
static const CreateTableAsStmt *
creation_in(const Node *command)
{
	if (IsA(command, ExplainStmt))
		command = castNode(Query, ((const ExplainStmt *) command)->query)->utilityStmt;
	if (command == NULL || !IsA(command, CreateTableAsStmt))
		return NULL;

	const CreateTableAsStmt *creation = (const CreateTableAsStmt *) command;

	return creation->objtype == OBJECT_TABLE && !creation->into->skipData ? creation : NULL;
}

static void
find_created(void *argument)
{
	Describing *describing = argument;
	const RangeVar *name = describing->into->rel;

	describing->created = get_relname_relid(name->relname, RangeVarGetCreationNamespace(name));
}

static void
describe_creation(void *argument)
{
	Describing *describing = argument;

	if (describing->query->commandType == CMD_UTILITY)
	{
		const char *name = castNode(ExecuteStmt, describing->query->utilityStmt)->name;
		List *queries = FetchPreparedStatement(name, true)->plansource->query_list;

		if (queries == NIL)
			elog(ERROR, "the prepared statement has no query");
		describing->query = linitial(queries);
	}
	describe_statement(describing);
}

static void
process_utility(PlannedStmt *plan, const char *text, bool is_read_only,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *receiver, QueryCompletion *completion)
{
	const CreateTableAsStmt *creation = tracking_is_on() ? creation_in(plan->utilityStmt) : NULL;
	Describing describing = {0};

	/* Running the command may change the tree. */
	if (creation != NULL)
	{
		describing.query = copyObjectImpl(creation->query);
		describing.into = copyObjectImpl(creation->into);
		if (creation->if_not_exists && try_describing(find_created, &describing) &&
			OidIsValid(describing.created))
			creation = NULL;
	}
	(next_process_utility != NULL ? next_process_utility : standard_ProcessUtility)(
		plan, text, is_read_only, context, parameters, environment, receiver, completion);

	/* EXPLAIN without ANALYZE creates nothing. */
	if (creation == NULL || !try_describing(find_created, &describing) ||
		!OidIsValid(describing.created))
		return;
	describing.has_variables =
		context != PROCESS_UTILITY_TOPLEVEL && has_parameter((Node *) describing.query);
	if (describing.has_variables ||
		may_read_other_relation((Node *) describing.query, InvalidOid) ||
		describing.query->commandType == CMD_UTILITY)
	{
		(void) try_describing(describe_creation, &describing);
		note_execution(describing.statement);
	}
}

/* Another session may have truncated the table, after which its statements count anew. */
static void
relation_changed(Datum argument, Oid relation)
{
	if (statements.memory != NULL &&
		(!OidIsValid(relation) || ids_get(statements.targets, relation)))
		queue_forget();
}

static void
limit_statements(XactEvent event, void *argument)
{
	if (statements.memory == NULL || (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT) ||
		MemoryContextMemAllocated(statements.memory, true) <= STATEMENTS_BYTES)
		return;
	MemoryContextDelete(statements.memory);
	statements.memory = NULL;
	ResetPlanCache();
}

static void
assign_setting(bool is_on, void *extra)
{
	if (!is_on || marks_plans)
		return;
	marks_plans = true;
	tracking_watch_ddl();

	/* The plans that the session has kept until now bear no mark. */
	ResetPlanCache();
}

void
tracking_init(void)
{
	DefineCustomBoolVariable(
		"incql.track_lineage", "Records the lineage of statements and views as they are committed.",
		NULL, &track_lineage, false, PGC_USERSET, 0, NULL, assign_setting, NULL);
	next_planner = planner_hook;
	planner_hook = plan_statement;
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	RegisterXactCallback(limit_statements, NULL);
	tracking_queue_init();
}
