/*
 * The plan node that reads a MySQL table.
 *
 * It takes the place of mysql_fdw's scan of a foreign table, which cuts and rounds values. A table
 * that has no foreign table is written as a call of incql_internal.mysql_rows(), with a column
 * definition list. The server would gather such a function's rows first, so this replaces that too.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/errors.h"
#include "common/owner.h"
#include "common/relations.h"
#include "mysql/address.h"
#include "mysql/rows.h"
#include "mysql/scan.h"
#include "types/diagnostics.h"

/* The places in custom_private. */
enum
{
	PRIVATE_NEEDED,
	PRIVATE_USER,
	PRIVATE_ARGUMENTS, /* of the function */
};

enum
{
	ARGUMENT_NAME,
	ARGUMENT_SERVER,
	ARGUMENT_DATABASE,
	ARGUMENT_TABLE,
	ARGUMENT_COLUMNS, /* their whole names, which may be too long for this server */
};

typedef struct MysqlScan
{
	CustomScanState node;
	MemoryContext memory; /* of one pass */
	MysqlRows *rows;	  /* NULL until the first row is asked for */
} MysqlScan;

/* What to read, by the names that it has there. */
typedef struct Wanted
{
	Source *source;
	MysqlSession *session;
	const char *database;
	const char *table;
	List *columns; /* by attribute */
} Wanted;

static void *
private_item(const MysqlScan *scan, int place)
{
	return list_nth(((CustomScan *) scan->node.ss.ps.plan)->custom_private, place);
}

static const char *
option_or(const List *options, const char *name, const char *otherwise)
{
	const char *value = option_named(options, name);

	return value != NULL ? value : otherwise;
}

static Wanted
wanted_by_table(const MysqlScan *scan, Relation relation)
{
	ForeignTable *table = GetForeignTable(RelationGetRelid(relation));
	Oid user = linitial_oid((List *) private_item(scan, PRIVATE_USER));
	Wanted wanted = {
		source_named(qualified_name(table->relid)),
		mysql_session_open_as(table->serverid, OidIsValid(user) ? user : GetUserId()),
		option_or(table->options, "dbname", get_namespace_name(RelationGetNamespace(relation))),
		option_or(table->options, "table_name", RelationGetRelationName(relation)), NIL};

	for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(relation); number++)
		wanted.columns = lappend(
			wanted.columns,
			(char *) option_or(GetForeignColumnOptions(table->relid, number), "column_name",
							   NameStr(TupleDescAttr(relation->rd_att, number - 1)->attname)));
	return wanted;
}

static Datum
argument(const MysqlScan *scan, int place)
{
	Const *value = list_nth(private_item(scan, PRIVATE_ARGUMENTS), place);

	if (!IsA(value, Const) || value->constisnull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the arguments of mysql_rows() must be constants"));
	return value->constvalue;
}

static Wanted
wanted_by_function(const MysqlScan *scan)
{
	return (Wanted){source_named(TextDatumGetCString(argument(scan, ARGUMENT_NAME))),
					mysql_session_open(TextDatumGetCString(argument(scan, ARGUMENT_SERVER))),
					TextDatumGetCString(argument(scan, ARGUMENT_DATABASE)),
					TextDatumGetCString(argument(scan, ARGUMENT_TABLE)),
					array_to_strings(argument(scan, ARGUMENT_COLUMNS), "the columns")};
}

static void
note_undeclared_columns(const Wanted *wanted, const MysqlTable *table)
{
	List *undeclared = list_copy(table->columns);
	ListCell *cell;

	foreach(cell, wanted->columns)
		undeclared = list_delete_ptr(undeclared, mysql_table_column(table, lfirst(cell)));
	foreach(cell, undeclared)
		lfirst(cell) = ((MysqlColumn *) lfirst(cell))->name;
	if (undeclared != NIL)
		source_note(wanted->source,
					diagnostic_of_columns("columns_not_declared",
										  psprintf("In MySQL but not in %s, and so not checked",
												   wanted->source->name),
										  undeclared, "Add them to the foreign table."));
}

static MysqlRows *
start_reading(const MysqlScan *scan)
{
	Relation relation = scan->node.ss.ss_currentRelation;
	TupleDesc descriptor = scan->node.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	Wanted wanted = relation != NULL ? wanted_by_table(scan, relation) : wanted_by_function(scan);
	MysqlTable *table = mysql_table_describe(wanted.session, wanted.database, wanted.table);
	MysqlField *fields = palloc0(sizeof(MysqlField) * descriptor->natts);
	ListCell *cell;

	foreach(cell, (List *) private_item(scan, PRIVATE_NEEDED))
	{
		int place = lfirst_int(cell) - 1;
		Form_pg_attribute attribute = TupleDescAttr(descriptor, place);
		const char *name =
			place < list_length(wanted.columns) ? list_nth(wanted.columns, place) : "";

		if (attribute->attisdropped)
			continue;
		fields[place] = (MysqlField){.column = mysql_table_column(table, name),
									 .name = relation != NULL ? NameStr(attribute->attname) : name,
									 .type = getBaseType(attribute->atttypid),
									 .is_declared = relation != NULL};
		if (fields[place].column == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errpublic(),
					errmsg("column \"%s\" does not exist in MySQL", name),
					errdetail("MySQL shows the mapped user no column \"%s\" for %s.", name,
							  wanted.source->name));
	}
	note_undeclared_columns(&wanted, table);
	return mysql_rows_begin(wanted.session, table, wanted.source, descriptor, fields,
							scan->node.ss.ps.plan->qual);
}

static TupleTableSlot *
next_row(ScanState *node)
{
	MysqlScan *scan = (MysqlScan *) node;
	TupleTableSlot *row = node->ss_ScanTupleSlot;
	MemoryContext outer = MemoryContextSwitchTo(scan->memory);

	if (scan->rows == NULL)
		scan->rows = start_reading(scan);
	MemoryContextSwitchTo(node->ps.ps_ExprContext->ecxt_per_tuple_memory);
	if (mysql_rows_next(scan->rows, row) && node->ss_currentRelation != NULL)
		row->tts_tableOid = RelationGetRelid(node->ss_currentRelation);
	MemoryContextSwitchTo(outer);
	return row;
}

static bool
recheck_row(ScanState *node, TupleTableSlot *row)
{
	return true;
}

static TupleTableSlot *
execute_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_row, recheck_row);
}

static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	((MysqlScan *) node)->memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql mysql scan", ALLOCSET_DEFAULT_SIZES);
}

static void
stop_reading(CustomScanState *node)
{
	MysqlScan *scan = (MysqlScan *) node;

	if (scan->rows != NULL)
		mysql_rows_end(scan->rows);
	scan->rows = NULL;
	MemoryContextReset(scan->memory);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = "incql mysql",
											  .BeginCustomScan = begin_scan,
											  .ExecCustomScan = execute_scan,
											  .EndCustomScan = stop_reading,
											  .ReScanCustomScan = stop_reading};
	MysqlScan *scan = (MysqlScan *) newNode(sizeof(MysqlScan), T_CustomScanState);

	scan->node.methods = &methods;
	return (Node *) scan;
}

/* A function has no relation to describe its rows, so the plan does. They keep their numbers. */
static List *
function_columns(const RangeTblFunction *function, Index index)
{
	List *columns = NIL;

	for (int i = 0; i < list_length(function->funccoltypes); i++)
	{
		AttrNumber number = (AttrNumber) (i + 1);
		Var *column = makeVar((int) index, number, list_nth_oid(function->funccoltypes, i),
							  list_nth_int(function->funccoltypmods, i),
							  list_nth_oid(function->funccolcollations, i), 0);

		columns = lappend(columns, makeTargetEntry((Expr *) column, number, NULL, false));
	}
	return columns;
}

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *conditions,
			List *children)
{
	static const CustomScanMethods methods = {"incql mysql", create_state};
	RangeTblEntry *entry = planner_rt_fetch(rel->relid, root);
	CustomScan *plan = makeNode(CustomScan);
	List *arguments = NIL;

	if (entry->rtekind == RTE_FUNCTION)
	{
		RangeTblFunction *function = linitial(entry->functions);

		arguments = castNode(FuncExpr, function->funcexpr)->args;
		plan->custom_scan_tlist = function_columns(function, rel->relid);
	}
	else
		plan->scan.scanrelid = rel->relid;
	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(conditions, false);
	plan->flags = path->flags;
	plan->custom_private = list_make3(path->custom_private, list_make1_oid(rel->userid), arguments);
	plan->methods = &methods;
	return &plan->scan.plan;
}

static bool
is_rows_function(Oid function)
{
	return function >= FirstNormalObjectId && same_text(get_func_name(function), "mysql_rows") &&
		   same_text(get_namespace_name(get_func_namespace(function)), INTERNAL_SCHEMA);
}

static const CustomPathMethods path_methods = {.CustomName = "incql mysql",
											   .PlanCustomPath = create_plan};

const Bypass mysql_bypass = {is_mysql_fdw_server, is_rows_function, &path_methods,
							 mysql_earliest_snapshot};

PG_FUNCTION_INFO_V1(incql_mysql_rows);
Datum
incql_mysql_rows(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("mysql_rows() can only be read by a check"));
}
