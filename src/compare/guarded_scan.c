/*
 * A plan node around the scan of a file, or of a wrapper that we know nothing of.
 *
 * It has the wrapper parse values under the side's settings. A wrapper may also end its scan early
 * without a word, and both sides could then agree on the rows that came. So at the scan's end, the
 * wrapper is asked how many rows meet the same conditions. It needs to send no value for that.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "common/errors.h"
#include "common/relations.h"
#include "compare/file_rounding.h"
#include "compare/files.h"
#include "compare/guarded_scan.h"
#include "compare/wrappers.h"
#include "types/diagnostics.h"

/* The places in custom_private. */
enum
{
	PRIVATE_ENTRY,
	PRIVATE_USER,
	PRIVATE_IS_REPEATABLE,
	PRIVATE_CONDITIONS, /* over range table entry 1 */
};

typedef struct GuardedScan
{
	CustomScanState node;
	FdwRoutine routines; /* the wrapper's, with our own IterateForeignScan */
	IterateForeignScan_function iterate;
	Oid table;
	bool is_file;
	Source *source;
	int64 rows;
	int64 counted; /* or -1 */
} GuardedScan;

static void *
private_item(const GuardedScan *scan, int place)
{
	return list_nth(((CustomScan *) scan->node.ss.ps.plan)->custom_private, place);
}

static Bitmapset *
columns_read(const ForeignScanState *node)
{
	const Scan *plan = (Scan *) node->ss.ps.plan;
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) plan->plan.targetlist, plan->scanrelid, &columns);
	pull_varattnos((Node *) plan->plan.qual, plan->scanrelid, &columns);
	return columns;
}

/*
 * These are the variables behind DateStyle and TimeZone. Setting them for each row is cheap, and
 * leaves the check's own filters and expressions under the same settings on both sides.
 */
static TupleTableSlot *
iterate_under_settings(ForeignScanState *node)
{
	GuardedScan *scan =
		(GuardedScan *) ((char *) node->fdwroutine - offsetof(GuardedScan, routines));
	const SourceSettings *settings = &scan->source->settings;
	MemoryContext memory = CurrentMemoryContext;
	int date_order = DateOrder;
	pg_tz *zone = session_timezone;
	TupleTableSlot *volatile row = NULL;

	if (settings->zone != NULL)
	{
		DateOrder = settings->date_order;
		session_timezone = settings->zone;
	}
	PG_TRY();
	{
		row = scan->iterate(node);
		if (scan->is_file && TupIsNull(row))
			file_require_unrounded(node->ss.ss_currentRelation, columns_read(node), scan->source);
	}
	PG_CATCH();
	{
		DateOrder = date_order;
		session_timezone = zone;
		MemoryContextSwitchTo(memory);
		if (scan->is_file)
			file_explain_error(scan->table, scan->source);
		PG_RE_THROW();
	}
	PG_END_TRY();
	DateOrder = date_order;
	session_timezone = zone;
	return row;
}

/* The statement that contains the scan has had its privileges checked. */
static PlannedStmt *
plan_count(const GuardedScan *scan)
{
	Query *query = query_parse("SELECT pg_catalog.count(*)", NO_ARGS);
	RangeTblEntry *entry = copyObjectImpl(private_item(scan, PRIVATE_ENTRY));
	List *conditions = copyObjectImpl(private_item(scan, PRIVATE_CONDITIONS));
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = 1;
	query->rtable = list_make1(entry);
	query->jointree = makeFromExpr(
		list_make1(reference), conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL);
	read_entry_as(query, entry, linitial_oid((List *) private_item(scan, PRIVATE_USER)));

	PlannedStmt *plan = wrappers_plan_freely(query);

	skip_permission_checks(plan);
	return plan;
}

static int64
count_separately(const GuardedScan *scan)
{
	Tuplestorestate *result = tuplestore_begin_heap(false, false, work_mem);
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);
	QueryDesc *query = CreateQueryDesc(plan_count(scan), "", GetActiveSnapshot(), InvalidSnapshot,
									   receiver, NULL, NULL, 0);
	int64 count = 0;
	bool isnull;

	SetTuplestoreDestReceiverParams(receiver, result, CurrentMemoryContext, false, NULL, NULL);
	ExecutorStart(query, 0);
	run_executor(query);

	TupleTableSlot *row = MakeSingleTupleTableSlot(query->tupDesc, &TTSOpsMinimalTuple);

	if (tuplestore_gettupleslot(result, true, false, row))
		count = DatumGetInt64(slot_getattr(row, 1, &isnull));
	ExecDropSingleTupleTableSlot(row);
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	tuplestore_end(result);
	return count;
}

static const char *
wrapper_name(const GuardedScan *scan)
{
	return GetForeignDataWrapper(GetForeignServer(GetForeignTable(scan->table)->serverid)->fdwid)
		->fdwname;
}

static void
require_all_rows(GuardedScan *scan)
{
	if (!boolVal(private_item(scan, PRIVATE_IS_REPEATABLE)))
	{
		source_note(scan->source,
					diagnostic("rows_not_counted",
							   psprintf("The rows of %s could not be counted separately, as a "
										"condition on them is volatile or has a subquery.",
										scan->source->name),
							   NULL));
		return;
	}
	if (scan->counted < 0)
		scan->counted = count_separately(scan);
	if (scan->counted != scan->rows)
		ereport(ERROR, errcode(ERRCODE_FDW_ERROR), errpublic(),
				errmsg("a scan of %s gave another number of rows than it has", scan->source->name),
				errdetail("%s gave %lld rows of %s, and then counted %lld.", wrapper_name(scan),
						  (long long) scan->rows, scan->source->name, (long long) scan->counted),
				errhint("The wrapper has stopped at a value that it cannot read, or the table is "
						"being written to."));
}

static void
start_reading(GuardedScan *scan)
{
	scan->source = source_named(qualified_name(scan->table));
	if (scan->is_file)
		file_identify(scan->table, scan->source);
	else
		source_note(scan->source,
					diagnostic("values_as_delivered",
							   psprintf("The values of %s are as %s delivered them. A change that "
										"it makes to them goes unseen.",
										scan->source->name, wrapper_name(scan)),
							   "Load the copy by another way than this wrapper."));
}

static TupleTableSlot *
next_row(ScanState *node)
{
	GuardedScan *scan = (GuardedScan *) node;
	TupleTableSlot *row = ExecProcNode(linitial(scan->node.custom_ps));

	if (!TupIsNull(row))
	{
		scan->rows++;
		return ExecCopySlot(node->ss_ScanTupleSlot, row);
	}
	if (scan->is_file)
		file_require_unchanged(scan->source);
	else
		require_all_rows(scan);
	return ExecClearTuple(node->ss_ScanTupleSlot);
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
	GuardedScan *scan = (GuardedScan *) node;

	scan->table = ((RangeTblEntry *) private_item(scan, PRIVATE_ENTRY))->relid;
	scan->is_file = wrapper_kind(GetForeignTable(scan->table)->serverid) == WRAPPER_FILE;
	scan->counted = -1;

	/* First, so that a file which is replaced before file_fdw has opened it counts as changed. */
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
		start_reading(scan);

	PlanState *child =
		ExecInitNode(linitial(((CustomScan *) node->ss.ps.plan)->custom_plans), estate, flags);

	node->custom_ps = list_make1(child);

	/* A condition that is the same for all rows is tested in a node above the scan. */
	while (child != NULL && !IsA(child, ForeignScanState))
		child = outerPlanState(child);
	if (child == NULL)
		return;
	scan->routines = *((ForeignScanState *) child)->fdwroutine;
	scan->iterate = scan->routines.IterateForeignScan;
	scan->routines.IterateForeignScan = iterate_under_settings;
	((ForeignScanState *) child)->fdwroutine = &scan->routines;
}

static void
end_scan(CustomScanState *node)
{
	ExecEndNode(linitial(node->custom_ps));
}

static void
restart_scan(CustomScanState *node)
{
	PlanState *child = linitial(node->custom_ps);

	((GuardedScan *) node)->rows = 0;
	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(child, node->ss.ps.chgParam);
	if (child->chgParam == NULL)
		ExecReScan(child);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = "incql guard",
											  .BeginCustomScan = begin_scan,
											  .ExecCustomScan = execute_scan,
											  .EndCustomScan = end_scan,
											  .ReScanCustomScan = restart_scan};
	GuardedScan *scan = (GuardedScan *) newNode(sizeof(GuardedScan), T_CustomScanState);

	scan->node.methods = &methods;
	return (Node *) scan;
}

/* The wrapper's scan tests all the conditions. */
static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *conditions,
			List *children)
{
	static const CustomScanMethods methods = {"incql guard", create_state};
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = targets;
	plan->custom_scan_tlist = copyObjectImpl(((Plan *) linitial(children))->targetlist);
	plan->custom_plans = children;
	plan->custom_private = path->custom_private;
	plan->methods = &methods;
	return &plan->scan.plan;
}

static bool
needs_outer_query(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) || IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) ||
		IsA(node, PlaceHolderVar))
		return true;
	return expression_tree_walker(node, needs_outer_query, context);
}

static Path *
guarded(RelOptInfo *rel, const RangeTblEntry *entry, Path *inner)
{
	static const CustomPathMethods methods = {.CustomName = "incql guard",
											  .PlanCustomPath = create_plan};
	Node *conditions = copyObjectImpl(extract_actual_clauses(rel->baserestrictinfo, false));
	bool is_repeatable = inner->param_info == NULL && !needs_outer_query(conditions, NULL) &&
						 !contain_volatile_functions(conditions);
	CustomPath *custom = makeNode(CustomPath);

	ChangeVarNodes(conditions, (int) rel->relid, 1, 0);
	custom->path = *inner;
	custom->path.type = T_CustomPath;
	custom->path.pathtype = T_CustomScan;
	custom->path.pathkeys = NIL;
	custom->custom_paths = list_make1(inner);
	custom->custom_private =
		list_make4(copyObjectImpl(entry), list_make1_oid(rel->userid), makeBoolean(is_repeatable),
				   is_repeatable ? conditions : NULL);
	custom->methods = &methods;
	return &custom->path;
}

/*
 * The paths are in order of cost. One that takes a join's values would send them to be compared
 * there, so it is kept only if the wrapper has no other.
 */
void
guard_paths(RelOptInfo *rel, const RangeTblEntry *entry)
{
	ListCell *cell;

	rel->partial_pathlist = NIL;
	foreach(cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info == NULL)
		{
			rel->pathlist = list_make1(lfirst(cell));
			break;
		}
	foreach(cell, rel->pathlist)
		lfirst(cell) = guarded(rel, entry, lfirst(cell));
}
