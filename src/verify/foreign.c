/*
 * The foreign tables beneath a relation.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "common/query.h"
#include "verify/foreign.h"
#include "verify/sandbox.h"

static bool
may_read_directly(Oid relation)
{
	Oid schema = get_rel_namespace(relation);

	return pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		   DatumGetBool(DirectFunctionCall2(has_schema_privilege_id, ObjectIdGetDatum(schema),
											CStringGetTextDatum("USAGE"))) &&
		   check_enable_rls(relation, InvalidOid, true) != RLS_ENABLED;
}

/* postgres_fdw sends no partial aggregate, so each shard is asked by itself, if the caller may. */
static List *
readable_shards(Oid parent)
{
	List *shards = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(parent, AccessShareLock, NULL))
	{
		if (!may_read_directly(lfirst_oid(cell)))
			return NIL;
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			shards = lappend_oid(shards, lfirst_oid(cell));
	}
	return shards;
}

void
foreign_inspect(Side *side)
{
	Rows *rows = query_read("SELECT count(*) > 0, bool_or(NOT is_postgres)"
							" FROM incql_internal.foreign_tables_beneath($1)",
							ARGS(arg_oid(side->relation)));

	side->is_foreign = rows_bool(rows, 0, 0);
	side->has_other_wrappers = rows_bool(rows, 0, 1);
	if (side->is_foreign && get_rel_relkind(side->relation) == RELKIND_PARTITIONED_TABLE)
		side->shards = readable_shards(side->relation);
}

static void
ignore_row(TupleTableSlot *row, void *argument)
{
}

static void
touch_table(void *name)
{
	query_as_caller(psprintf("SELECT FROM %s LIMIT 0", (char *) name), NO_ARGS, ignore_row, NULL);
}

static void
touch_in_sandbox(void *name)
{
	sandbox_run(NIL, touch_table, name);
}

/* Whether the table's connection still refuses to be used after being tried twice. */
static bool
stays_lost(char *table, char *read_through)
{
	ErrorData *error = attempt(touch_in_sandbox, table);

	if (error != NULL && error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE)
		error = attempt(touch_in_sandbox, table = read_through);
	if (error != NULL)
		error = attempt(touch_in_sandbox, table);
	return error != NULL && error->sqlerrcode == ERRCODE_CONNECTION_EXCEPTION;
}

typedef struct Probe
{
	char *relation;
	bool blocks_commit;
} Probe;

static void
probe_relation(void *argument)
{
	Probe *probe = argument;
	Rows *tables = query_write(
		"SELECT min(name) FROM incql_internal.foreign_tables_beneath($1)"
		" WHERE is_postgres AND NOT incql_internal.has_foreign_writes() GROUP BY server",
		ARGS(arg_oid(relation_named(probe->relation, true))));

	for (int i = 0; i < tables->count && !probe->blocks_commit; i++)
		probe->blocks_commit = stays_lost(rows_text(tables, i, 0), probe->relation);
}

bool
foreign_blocks_commit(const Definition *definition)
{
	Probe probe = {0};

	for_each_side(side)
	{
		probe.relation = definition->relations[side];
		(void) attempt(probe_relation, &probe);
	}
	return probe.blocks_commit;
}
