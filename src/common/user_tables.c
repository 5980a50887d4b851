/*
 * The conditions under which a user's tables and SQL are read.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/intern.h"
#include "common/pinned.h"
#include "common/query.h"
#include "common/user_tables.h"

/* The relations that a sandbox's queries have read, also those inside functions. */
typedef struct TablesRead
{
	MemoryContext memory;
	InternTable *seen;
	List *tables;
	InternTable *sources;
	List *foreign_tables; /* of TableAndUser */
} TablesRead;

static TablesRead *tables_read; /* NULL outside a sandbox */
static ExecutorStart_hook_type next_executor_start;
static ForeignTableCheck check_foreign_table;

static struct
{
	Snapshot snapshot; /* or NULL */
	TimestampTz moment;
	XLogRecPtr log_position;
} held;

#define HIDDEN_ROWS "query would be affected by row-level security policy for %s"

static void
note_tables(const PlannedStmt *statement)
{
	MemoryContext outer = MemoryContextSwitchTo(tables_read->memory);
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->relid < FirstNormalObjectId || !relkind_has_rows(entry->relkind) ||
			intern_find(tables_read->seen, &entry->relid, sizeof(Oid)) != NULL)
			continue;
		(void) intern_bytes(tables_read->seen, &entry->relid, sizeof(Oid));
		tables_read->tables = lappend_oid(tables_read->tables, entry->relid);
	}
	MemoryContextSwitchTo(outer);
}

static bool
note_foreign_scans(PlanState *node, void *context)
{
	const ForeignScan *scan = IsA(node->plan, ForeignScan) ? (ForeignScan *) node->plan : NULL;
	MemoryContext outer = MemoryContextSwitchTo(tables_read->memory);

	for (int i = -1; scan != NULL && (i = bms_next_member(foreign_scan_tables(scan), i)) >= 0;)
	{
		const RangeTblEntry *entry = exec_rt_fetch(i, node->state);
		Oid user = foreign_scan_user(scan, entry);

		if (entry->rtekind == RTE_RELATION)
			tables_read->foreign_tables = append_table_and_user(
				tables_read->foreign_tables, entry->relid, OidIsValid(user) ? user : GetUserId());
	}
	MemoryContextSwitchTo(outer);
	return planstate_tree_walker(node, note_foreign_scans, context);
}

static void
start_executor(QueryDesc *query, int flags)
{
	if (tables_read != NULL)
		note_tables(query->plannedstmt);
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
	if (tables_read != NULL && !(flags & EXEC_FLAG_EXPLAIN_ONLY))
		(void) note_foreign_scans(query->planstate, NULL);
}

List *
sandbox_tables_read(void)
{
	return list_copy(tables_read->tables);
}

InternTable *
sandbox_sources(void)
{
	return tables_read != NULL ? tables_read->sources : NULL;
}

void
sandbox_init(ForeignTableCheck check)
{
	check_foreign_table = check;
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

/* As the active snapshot has it; InvalidOid if that does not see the table. */
static Oid
filenode_in_snapshot(Relation catalog, Oid table)
{
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));

	SysScanDesc scan =
		systable_beginscan(catalog, ClassOidIndexId, true, GetActiveSnapshot(), 1, &key);
	HeapTuple tuple = systable_getnext(scan);
	Oid filenode =
		HeapTupleIsValid(tuple) ? ((Form_pg_class) GETSTRUCT(tuple))->relfilenode : InvalidOid;

	systable_endscan(scan);
	return filenode;
}

/*
 * TRUNCATE and table rewrites are not MVCC-safe: to an older snapshot the table looks empty. Two
 * such tables would verify as equal.
 */
static void
require_unrewritten(const List *tables)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ListCell *cell;

	foreach(cell, tables)
		if (RELKIND_HAS_STORAGE(get_rel_relkind(lfirst_oid(cell))) &&
			filenode_in_snapshot(catalog, lfirst_oid(cell)) != relation_filenode(lfirst_oid(cell)))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("%s was truncated, rewritten or created after the snapshot was taken",
						   qualified_name(lfirst_oid(cell))),
					errdetail("The snapshot may not see its rows."),
					errhint("Run the check again in a new transaction."));
	table_close(catalog, AccessShareLock);
}

static void
run_noting_tables(void (*work)(void *), void *argument)
{
	TablesRead *outer = tables_read;
	TablesRead *noted = palloc(sizeof(TablesRead));

	*noted = (TablesRead){
		.memory = CurrentMemoryContext, .seen = intern_create(), .sources = intern_create()};
	tables_read = noted;
	PG_TRY();
	{
		work(argument);
	}
	PG_FINALLY();
	{
		tables_read = outer;
	}
	PG_END_TRY();
	require_unrewritten(noted->tables);

	/* Only afterwards, so that a policy which came during the read is not missed. */
	for (int i = 0; i < list_length(noted->foreign_tables); i++)
	{
		const TableAndUser *read = list_nth(noted->foreign_tables, i);

		check_foreign_table(read->table, read->user);
	}
}

void
sandbox_run(const List *relations, void (*work)(void *), void *argument)
{
	Oid user;
	int security_context;
	bool was_read_only = XactReadOnly;

	for (int i = 0; i < list_length(relations); i++)
	{
		require_readable(list_nth_oid(relations, i));
		(void) relations_beneath(list_nth_oid(relations, i), AccessShareLock);
	}

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(user, security_context | SECURITY_RESTRICTED_OPERATION);

	int nest_level = pin_value_settings();

	/* Not as a setting, which 16 and later refuse. After an error, the abort restores it. */
	XactReadOnly = true;
	pin_setting("row_security", "off");
	pin_setting("standard_conforming_strings", "on");
	pin_setting("transform_null_equals", "off");
	pin_setting("array_nulls", "on");
	pin_setting("xmloption", "content");
	pin_setting("xmlbinary", "base64");
	pin_setting("lc_numeric", "C");
	pin_setting("lc_time", "C");
	/* These lose rows: at random, and where a foreign table breaks its declared constraints. */
	pin_setting("gin_fuzzy_search_limit", "0");
	pin_setting("constraint_exclusion", "off");
	/* Compiling the query takes longer than it saves, by seconds on a wide table. */
	pin_setting("jit", "off");
	/* The planner holds this against the pages for one value of a list, however long that is. */
	pin_setting("min_parallel_index_scan_size", "0");
	push_check_snapshot();

	run_noting_tables(work, argument);

	PopActiveSnapshot();
	/* As after an error, so that nothing a user's function has set outlives the check. */
	AtEOXact_GUC(false, nest_level);
	XactReadOnly = was_read_only;
	SetUserIdAndSecContext(user, security_context);
}

void
sandbox_hold_earlier_snapshot(Snapshot snapshot, TimestampTz moment, XLogRecPtr log_position)
{
	sandbox_release_snapshot();
	held.snapshot = RegisterSnapshotOnOwner(snapshot, TopTransactionResourceOwner);
	held.moment = moment;
	held.log_position = log_position;
}

void
sandbox_hold_snapshot(void)
{
	sandbox_release_snapshot();

	TimestampTz moment = snapshot_moment();
	Snapshot snapshot = GetTransactionSnapshot();

	sandbox_hold_earlier_snapshot(snapshot, moment, GetXLogInsertRecPtr());
}

void
sandbox_release_snapshot(void)
{
	UnregisterSnapshotFromOwner(held.snapshot, TopTransactionResourceOwner);
	held.snapshot = NULL;
}

char *
held_log_position(void)
{
	return held.snapshot != NULL ? psprintf("%X/%X", LSN_FORMAT_ARGS(held.log_position)) : NULL;
}

void
push_check_snapshot(void)
{
	if (held.snapshot == NULL)
	{
		push_fresh_snapshot();
		return;
	}
	CommandCounterIncrement();
	PushCopiedSnapshot(held.snapshot);
	UpdateActiveSnapshotCommandId();
}

void
report_hidden_rows(const char *relation)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg(HIDDEN_ROWS, relation),
			errhint("Map the user to the table's owner there, or to a role with BYPASSRLS."));
}

bool
is_report_of_hidden_rows(const ErrorData *error)
{
	return error->message_id != NULL && strcmp(error->message_id, HIDDEN_ROWS) == 0;
}

bool
is_trusted_author(const char *author)
{
	Oid author_id = author != NULL ? get_role_oid(author, true) : InvalidOid;

	return OidIsValid(author_id) && has_privs_of_role(author_id, GetUserId());
}

TimestampTz
snapshot_moment(void)
{
	if (held.snapshot != NULL)
		return held.moment;
	return IsolationUsesXactSnapshot() ? GetCurrentTransactionStartTimestamp()
									   : GetCurrentTimestamp();
}
