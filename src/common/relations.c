/*
 * What the catalogs say of a user's relation, and of those that its rows come from.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "common/compat.h"
#include "common/pinned.h"
#include "common/relations.h"

typedef struct Descent
{
	LOCKMODE mode;
	Oid role;	 /* with whose rights the relations at this level are read */
	List *views; /* on the way down, since views can refer to each other in a circle */
	List *found; /* with repeats */
	bool hides_rows;
	bool wants_users;
	List *foreign_tables; /* of TableAndUser */
} Descent;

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

static RangeVar *
parse_name(const char *qualified)
{
	return makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(qualified)));
}

char *
name_on_server(const char *schema, const char *table, const char *server)
{
	int nest_level = pin_value_settings();
	char *name = quote_qualified_identifier(schema, table);

	if (server != NULL)
		name = psprintf("%s@%s", name, quote_identifier(server));
	unpin_settings(nest_level);
	return name;
}

/*
 * Version 16 has reserved this word, the only one since 15. There it calls a function, so a query
 * that had it bare would not fail: it would give the login's name for each row.
 */
bool
is_newly_reserved(const char *name)
{
	return strcmp(name, "system_user") == 0;
}

const char *
quote_column(const char *name)
{
	return is_newly_reserved(name) ? psprintf("\"%s\"", name) : quote_identifier(name);
}

/* The one outside quotes, or NULL. */
static const char *
find_at_sign(const char *name)
{
	for (bool is_quoted = false; *name != '\0'; name++)
	{
		is_quoted ^= *name == '"';
		if (*name == '@' && !is_quoted)
			return name;
	}
	return NULL;
}

bool
is_name_on_server(const char *name)
{
	return find_at_sign(name) != NULL;
}

/* The server's own parser would cut a name that is longer than ours may be. */
static char *
next_identifier(const char **at)
{
	StringInfoData identifier;

	initStringInfo(&identifier);
	for (bool is_quoted = false; **at != '\0' && (is_quoted || strchr(".@", **at) == NULL); ++*at)
		if (**at != '"')
			appendStringInfoChar(&identifier, **at);
		else if (is_quoted && (*at)[1] == '"')
			appendStringInfoChar(&identifier, *++*at);
		else
			is_quoted = !is_quoted;
	*at += **at != '\0';
	return identifier.data;
}

bool
split_name_on_server(const char *name, char **schema, char **table, char **server)
{
	if (!is_name_on_server(name))
		return false;
	*schema = next_identifier(&name);
	*table = next_identifier(&name);
	*server = next_identifier(&name);
	return true;
}

Oid
relation_named(const char *qualified, bool missing_ok)
{
	return RangeVarGetRelid(parse_name(qualified), NoLock, missing_ok);
}

Oid
find_relation(const char *qualified)
{
	if (is_name_on_server(qualified))
		return InvalidOid;

	RangeVar *name = parse_name(qualified);

	return name->schemaname != NULL
			   ? get_relname_relid(name->relname, LookupNamespaceNoError(name->schemaname))
			   : InvalidOid;
}

bool
may_read_some_column(Oid relation)
{
	return pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(relation, GetUserId(), ACL_SELECT, ACLMASK_ANY) == ACLCHECK_OK;
}

void
require_readable(Oid relation)
{
	if (!may_read_some_column(relation))
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relation)),
					   get_rel_name(relation));
}

static void
check_before_locking(const RangeVar *name, Oid relation, Oid earlier, void *argument)
{
	if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relation)))
		require_readable(relation);
}

Oid
lock_relation_named(const char *qualified)
{
	return RangeVarGetRelidExtended(parse_name(qualified), AccessShareLock, 0, check_before_locking,
									NULL);
}

Oid
require_column(const char *relation_name, const char *name)
{
	Oid relation = relation_named(relation_name, false);
	AttrNumber number = get_attnum(relation, name);

	if (number == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist", name),
				errdetail("The constraint names it, and it is not in %s.", relation_name),
				errhint("Give the name as it is stored, without quotes."));
	return getBaseType(get_atttype(relation, number));
}

List *
relation_columns(Oid relation_id)
{
	Relation relation = relation_open(relation_id, AccessShareLock);
	List *names = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		if (!column->attisdropped)
			names = lappend(names, pstrdup(NameStr(column->attname)));
	}
	relation_close(relation, AccessShareLock);
	return names;
}

List *
row_identity_columns(Oid relation_id)
{
	Relation relation = relation_open(relation_id, AccessShareLock);
	Bitmapset *key = RelationGetIndexAttrBitmap(relation, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	bool reads_all = pg_class_aclcheck(relation_id, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
	List *readable = NIL;
	List *of_key = NIL;
	ListCell *cell;

	foreach(cell, relation_columns(relation_id))
	{
		AttrNumber number = get_attnum(relation_id, lfirst(cell));

		if (!reads_all &&
			pg_attribute_aclcheck(relation_id, number, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
			continue;
		readable = lappend(readable, lfirst(cell));
		if (bms_is_member(number - FirstLowInvalidHeapAttributeNumber, key))
			of_key = lappend(of_key, lfirst(cell));
	}
	relation_close(relation, AccessShareLock);
	return of_key != NIL && list_length(of_key) == bms_num_members(key) ? of_key : readable;
}

Oid
relation_filenode(Oid relation)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;

	Oid filenode = ((Form_pg_class) GETSTRUCT(tuple))->relfilenode;

	ReleaseSysCache(tuple);
	return filenode;
}

/* The locks of a write, a concurrent refresh, and a partition that is being attached. */
bool
may_have_written(Oid relation)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relation);
	return holds_lock(&tag, RowExclusiveLock) || holds_lock(&tag, ExclusiveLock) ||
		   holds_lock(&tag, AccessExclusiveLock);
}

bool
relkind_has_rows(char kind)
{
	return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_VIEW ||
		   kind == RELKIND_MATVIEW || kind == RELKIND_FOREIGN_TABLE;
}

static void descend(Descent *descent, Oid relation);

static bool
descend_into_query(Node *node, void *descent)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, descend_into_query, descent,
								 QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, descend_into_query, descent);
	if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
		descend(descent, ((RangeTblEntry *) node)->relid);
	return false;
}

static void
descend_into_view(Descent *descent, Oid view_id)
{
	Relation view = try_relation_open(view_id, AccessShareLock);
	Oid outer_role = descent->role;

	if (view == NULL)
		return;
	descent->role = RelationHasSecurityInvoker(view) ? GetUserId() : view->rd_rel->relowner;
	descent->views = lappend_oid(descent->views, view_id);
	(void) descend_into_query(copyObjectImpl(get_view_query(view)), descent);
	descent->views = list_delete_last(descent->views);
	descent->role = outer_role;
	descent->found = lappend_oid(descent->found, view_id);
	relation_close(view, descent->mode == NoLock ? AccessShareLock : NoLock);
}

static void
descend(Descent *descent, Oid relation)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (list_member_oid(descent->views, relation))
		return;
	if (get_rel_relkind(relation) == RELKIND_VIEW)
	{
		descend_into_view(descent, relation);
		return;
	}
	if (descent->mode != NoLock)
		LockRelationOid(relation, descent->mode);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relation)))
		return;

	/* A parent's policies apply to all of its rows, and its children's do not. */
	descent->hides_rows |= check_enable_rls(relation, descent->role, true) == RLS_ENABLED;

	List *tables = find_all_inheritors(relation, descent->mode, NULL);
	ListCell *cell;

	descent->found = list_concat(descent->found, tables);
	foreach(cell, descent->wants_users ? tables : NIL)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			descent->foreign_tables =
				append_table_and_user(descent->foreign_tables, lfirst_oid(cell), descent->role);
}

List *
append_table_and_user(List *list, Oid table, Oid user)
{
	ListCell *cell;

	foreach(cell, list)
		if (((TableAndUser *) lfirst(cell))->table == table &&
			((TableAndUser *) lfirst(cell))->user == user)
			return list;

	TableAndUser *added = palloc(sizeof(TableAndUser));

	*added = (TableAndUser){table, user};
	return lappend(list, added);
}

List *
foreign_tables_with_users(Oid relation)
{
	Descent descent = {.mode = NoLock, .role = GetUserId(), .wants_users = true};

	descend(&descent, relation);
	return descent.foreign_tables;
}

List *
relations_beneath(Oid relation, LOCKMODE mode)
{
	Descent descent = {.mode = mode, .role = GetUserId()};

	descend(&descent, relation);
	list_sort(descent.found, list_oid_cmp);
	list_deduplicate_oid(descent.found);
	return descent.found;
}

PG_FUNCTION_INFO_V1(incql_relations_beneath);
Datum
incql_relations_beneath(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, relations_beneath(PG_GETARG_OID(0), NoLock))
		tuplestore_putvalues(result->setResult, result->setDesc,
							 &(Datum){ObjectIdGetDatum(lfirst_oid(cell))}, &(bool){false});
	return (Datum) 0;
}

bool
row_security_applies(Oid relation)
{
	Descent descent = {.mode = NoLock, .role = GetUserId()};

	descend(&descent, relation);
	return descent.hides_rows;
}

bool
is_postgres_fdw_server(Oid server)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwhandler;

	return OidIsValid(handler) && strcmp(get_func_name(handler), "postgres_fdw_handler") == 0;
}
