/*
 * Finding the foreign tables beneath a relation.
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
	Rows *rows = query_read("SELECT count(*) > 0, bool_or(handler <> 'postgres_fdw_handler')"
							" FROM incql_internal.foreign_tables_beneath($1)",
							ARGS(arg_oid(side->relation)));

	side->is_foreign = rows_bool(rows, 0, 0);
	side->has_other_wrappers = rows_bool(rows, 0, 1);
	if (side->is_foreign && get_rel_relkind(side->relation) == RELKIND_PARTITIONED_TABLE)
		side->shards = readable_shards(side->relation);
}
