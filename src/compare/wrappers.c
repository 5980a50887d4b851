/*
 * The planner's hooks, by which foreign tables in the sandbox get scans that can be trusted.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"

#include "common/bytes.h"
#include "common/user_tables.h"
#include "compare/guarded_scan.h"
#include "compare/wrappers.h"

/* With these, the planner would rather hash or keep a table than ask for it again and again. */
#define UNKNOWN_ROWS 100000
#define ROUND_TRIP_COST 10000

static get_relation_info_hook_type next_relation_info;
static set_rel_pathlist_hook_type next_pathlist;
static const Bypass *bypass;
static bool plans_freely;

WrapperKind
wrapper_kind(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;

	return is_postgres_fdw_server(server)						   ? WRAPPER_POSTGRES
		   : bypass->reads_server(server)						   ? WRAPPER_BYPASSED
		   : same_text(get_func_name(handler), "file_fdw_handler") ? WRAPPER_FILE
																   : WRAPPER_OTHER;
}

static bool
is_active(void)
{
	return sandbox_sources() != NULL && !plans_freely;
}

static List *
needed_attributes(const RelOptInfo *rel)
{
	Bitmapset *used = NULL;
	List *needed = NIL;
	ListCell *cell;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &used);
	foreach(cell, rel->baserestrictinfo)
		pull_varattnos((Node *) lfirst_node(RestrictInfo, cell)->clause, rel->relid, &used);
	for (int number = 1; number <= rel->max_attr; number++)
		if (bms_is_member(number - FirstLowInvalidHeapAttributeNumber, used) ||
			bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, used))
			needed = lappend_int(needed, number);
	return needed;
}

static void
estimate_bypassed(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	rel->rows = rel->tuples > 0 ? rel->tuples : UNKNOWN_ROWS;
}

static void
add_bypass_path(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	path->rows = rel->rows;
	path->startup_cost = ROUND_TRIP_COST;
	path->total_cost = ROUND_TRIP_COST + rel->rows * cpu_tuple_cost;
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_private = needed_attributes(rel);
	custom->methods = bypass->methods;
	add_path(rel, path);
}

/* The planner has its own copy of the wrapper's routines. A parallel worker is in no sandbox. */
static void
limit_wrapper(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *rel)
{
	if (next_relation_info != NULL)
		next_relation_info(root, table, is_parent, rel);
	if (rel->fdwroutine == NULL || !is_active() || wrapper_kind(rel->serverid) == WRAPPER_POSTGRES)
		return;

	FdwRoutine *routines = palloc(sizeof(FdwRoutine));

	*routines = *rel->fdwroutine;
	routines->GetForeignJoinPaths = NULL;
	routines->GetForeignUpperPaths = NULL;
	routines->IsForeignScanParallelSafe = NULL;
	if (wrapper_kind(rel->serverid) == WRAPPER_BYPASSED)
	{
		routines->GetForeignRelSize = estimate_bypassed;
		routines->GetForeignPaths = add_bypass_path;
	}
	rel->fdwroutine = routines;

	/* A plan that a user's function keeps is not to be used after this check. */
	root->glob->transientPlan = true;
}

static bool
is_bypassed_function(const RangeTblEntry *entry)
{
	if (entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1 ||
		entry->funcordinality)
		return false;

	Node *call = linitial_node(RangeTblFunction, entry->functions)->funcexpr;

	return IsA(call, FuncExpr) && bypass->reads_function(((FuncExpr *) call)->funcid);
}

static void
choose_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	if (next_pathlist != NULL)
		next_pathlist(root, rel, index, entry);
	if (!is_active() || IS_DUMMY_REL(rel))
		return;
	if (is_bypassed_function(entry))
	{
		rel->pathlist = NIL;
		rel->rows = UNKNOWN_ROWS;
		add_bypass_path(root, rel, InvalidOid);
	}
	else if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_FOREIGN_TABLE &&
			 !entry->inh &&
			 (wrapper_kind(rel->serverid) == WRAPPER_FILE ||
			  wrapper_kind(rel->serverid) == WRAPPER_OTHER))
		guard_paths(rel, entry);
}

PlannedStmt *
wrappers_plan_freely(Query *query)
{
	bool outer = plans_freely;
	PlannedStmt *volatile plan = NULL;

	plans_freely = true;
	PG_TRY();
	{
		plan = pg_plan_query(query, "", 0, NULL);
	}
	PG_FINALLY();
	{
		plans_freely = outer;
	}
	PG_END_TRY();
	return plan;
}

TimestampTz
wrappers_earliest_snapshot(void)
{
	return Min(GetCurrentTransactionStartTimestamp(), bypass->earliest_snapshot());
}

void
wrappers_init(const Bypass *own_scan)
{
	bypass = own_scan;
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = limit_wrapper;
	next_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = choose_paths;
}
