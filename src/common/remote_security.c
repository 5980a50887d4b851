/*
 * postgres_fdw has no call that sets anything there, and sends no function that could. So the query
 * is planned and started, but not run, and each of its foreign scans lends its connection to a
 * statement of ours. That finds exactly the servers and user mappings that the query will use.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/relations.h"
#include "common/remote_security.h"

/* It gives no row. Servers before 9.5 have neither the setting nor the policies. */
#define SET_ROW_SECURITY(value)                                                                    \
	"SELECT NULL WHERE CASE WHEN pg_catalog.current_setting('server_version_num')::int >= 90500"   \
	" THEN pg_catalog.set_config('row_security', " value ", true) IS NULL ELSE false END"

static bool
is_postgres_scan(const Plan *plan)
{
	return IsA(plan, ForeignScan) &&
		   is_postgres_fdw_server(((const ForeignScan *) plan)->fs_server);
}

/* A scan's private list starts with its remote SQL, and the columns that this returns. */
static void
send_in_place_of(const PlanState *scan, const char *sql)
{
	ForeignScan *copy = copyObjectImpl(scan->plan);
	Plan *plan = &copy->scan.plan;

	if (list_length(copy->fdw_private) < 2 || !IsA(linitial(copy->fdw_private), String))
		elog(ERROR, "unrecognized plan of postgres_fdw");
	linitial(copy->fdw_private) = makeString(pstrdup(sql));
	lsecond(copy->fdw_private) = NIL;
	copy->fdw_exprs = copy->fdw_recheck_quals = NIL;
	plan->targetlist = plan->qual = plan->initPlan = NIL;
	plan->lefttree = NULL;
	plan->async_capable = false;

	PlanState *sender = ExecInitNode(plan, scan->state, 0);

	(void) ExecProcNode(sender);
	ExecEndNode(sender);
}

static bool
send_to_all(PlanState *node, void *sql)
{
	if (is_postgres_scan(node->plan))
		send_in_place_of(node, sql);
	return planstate_tree_walker(node, send_to_all, sql);
}

static void
send_to_servers(QueryDesc *query, char *sql)
{
	MemoryContext outer = MemoryContextSwitchTo(query->estate->es_query_cxt);

	(void) send_to_all(query->planstate, sql);
	MemoryContextSwitchTo(outer);
}

/* Spares most queries the second planning. */
static bool
may_read_remotely(const CachedPlanSource *statement)
{
	ListCell *cell;

	foreach(cell, statement->relationOids)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE ||
			has_subclass(lfirst_oid(cell)))
			return OidIsValid(get_extension_oid("postgres_fdw", true));
	return false;
}

QueryDesc *
remote_security_disable(CachedPlanSource *statement, ParamListInfo params)
{
	if (!may_read_remotely(statement))
		return NULL;

	CachedPlan *plan = GetCachedPlan(statement, params, NULL, NULL);
	QueryDesc *query =
		CreateQueryDesc(copyObjectImpl(linitial(plan->stmt_list)), statement->query_string,
						GetActiveSnapshot(), InvalidSnapshot, None_Receiver, params, NULL, 0);

	ReleaseCachedPlan(plan, NULL);
	/* Past the hooks, which would log and count a query that never runs. */
	standard_ExecutorStart(query, 0);
	send_to_servers(query, SET_ROW_SECURITY("'off'"));
	return query;
}

void
remote_security_restore(QueryDesc *query)
{
	if (query == NULL)
		return;
	send_to_servers(query, SET_ROW_SECURITY("NULL"));
	standard_ExecutorFinish(query);
	standard_ExecutorEnd(query);
	FreeQueryDesc(query);
}
