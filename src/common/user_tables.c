/*
 * The conditions under which a user's tables and SQL are read.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/pinned.h"
#include "common/query.h"
#include "common/user_tables.h"

/* pg_class is read under the snapshot, and pg_relation_filenode() is not. */
static const char *const select_rewritten =
	"SELECT l.relation::regclass::text FROM incql_internal.locks l"
	" WHERE l.pid = pg_backend_pid() AND l.kind = 'relation' AND l.mode = 'AccessShareLock'"
	" AND l.relation >= 16384 AND pg_relation_filenode(l.relation) IS NOT NULL"
	" AND NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = l.relation"
	" AND (c.relfilenode = pg_relation_filenode(l.relation) OR c.relkind NOT IN ('r', 'm')))"
	" AND (pg_identify_object('pg_class'::regclass, l.relation, 0)).type"
	" IN ('table', 'materialized view') LIMIT 1";

/*
 * TRUNCATE and table rewrites are not MVCC-safe: to an older snapshot the table looks empty. Two
 * such tables would verify as equal.
 */
static void
require_unrewritten(void)
{
	Rows *rows = query_read(select_rewritten, NO_ARGS);

	if (rows->count > 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("%s was truncated, rewritten or created after the snapshot was taken",
					   rows_text(rows, 0, 0)),
				errdetail("The snapshot may not see its rows."),
				errhint("Run the check again in a new transaction."));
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
		LockRelationOid(list_nth_oid(relations, i), AccessShareLock);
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
	push_fresh_snapshot();

	work(argument);
	require_unrewritten();

	PopActiveSnapshot();
	/* As after an error, so that nothing a user's function has set outlives the check. */
	AtEOXact_GUC(false, nest_level);
	XactReadOnly = was_read_only;
	SetUserIdAndSecContext(user, security_context);
}

TimestampTz
snapshot_moment(void)
{
	return IsolationUsesXactSnapshot() ? GetCurrentTransactionStartTimestamp()
									   : GetCurrentTimestamp();
}

TimestampTz
remote_snapshot_moment(void)
{
	return GetCurrentTransactionStartTimestamp();
}

bool
has_foreign_rows(Oid relation)
{
	return query_write("SELECT FROM incql_internal.foreign_tables_beneath($1)",
					   ARGS(arg_oid(relation)))
			   ->count > 0;
}

void
require_readable(Oid relation)
{
	if (pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relation, GetUserId(), ACL_SELECT, ACLMASK_ANY) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relation)),
					   get_rel_name(relation));
}

bool
is_trusted_author(const char *author)
{
	Oid author_id = author != NULL ? get_role_oid(author, true) : InvalidOid;

	return OidIsValid(author_id) && has_privs_of_role(author_id, GetUserId());
}

bool
relkind_has_rows(char kind)
{
	return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_VIEW ||
		   kind == RELKIND_MATVIEW || kind == RELKIND_FOREIGN_TABLE;
}

char *
qualified_name(Oid relation)
{
	char *name = get_rel_name(relation);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));

	int nest_level = pin_value_settings();

	name =
		quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(relation)), name);
	unpin_settings(nest_level);
	return name;
}
