/*
 * Seeing relations come, go, and change their names.
 *
 * The server calls the hook for each object, also for those that a command reaches by CASCADE, and
 * with the object locked. It does so before it increments the command counter. So the catalog
 * caches still show the object as it was, and only SnapshotSelf shows it as it is. That also rules
 * out a subtransaction here, and nothing below does more than read the catalogs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_rewrite.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "common/json.h"
#include "common/relations.h"
#include "graph/identity.h"
#include "graph/temp_tables.h"
#include "graph/tracking.h"

static object_access_hook_type next_hook;

/* Copies of a catalog's rows as the current command has left them. The index may be invalid. */
static List *
current_rows(Oid catalog_id, Oid index, AttrNumber column, Oid value)
{
	Relation catalog = table_open(catalog_id, AccessShareLock);
	List *rows = NIL;
	ScanKeyData key;
	HeapTuple tuple;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));

	SysScanDesc scan = systable_beginscan(catalog, index, OidIsValid(index), SnapshotSelf, 1, &key);

	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return rows;
}

static void *
current_row(Oid catalog, Oid index, Oid object)
{
	/* The OID is the first column of each catalog that has one. */
	List *rows = current_rows(catalog, index, 1, object);

	return rows != NIL ? linitial(rows) : NULL;
}

/* NULL for what has no place in the graph, such as an index. */
static const char *
tracked_name(char kind, Oid schema, const char *name)
{
	if (name == NULL || !relkind_has_rows(kind) || !schema_is_tracked(schema) ||
		isOtherTempNamespace(schema))
		return NULL;
	return local_relation_name(get_namespace_name_or_temp(schema), name);
}

static const char *
name_before(Oid relation)
{
	return tracked_name(get_rel_relkind(relation), get_rel_namespace(relation),
						get_rel_name(relation));
}

static const char *
name_now(Oid relation)
{
	Form_pg_class row = current_row(RelationRelationId, ClassOidIndexId, relation);

	return row != NULL ? tracked_name(row->relkind, row->relnamespace, NameStr(row->relname))
					   : NULL;
}

static void
note(const char *what, const char *relation, const char *field, const char *new_name)
{
	JsonBuilder event = {0};

	if (relation == NULL)
		return;
	if (field != NULL || new_name != NULL)
		temp_tables_rename(relation, field, new_name);
	else if (is_temp_name(relation))
		temp_tables_forget(relation);
	if (is_temp_name(relation) || !tracking_is_on())
		return;
	json_begin_object(&event, NULL);
	json_add_text(&event, "event", what);
	json_add_text(&event, "relation", relation);
	json_add_text(&event, "field", field);
	json_add_text(&event, "to", new_name);
	queue_event(json_finish(&event));
	queue_forget();
}

static void
note_if_renamed(const char *relation, const char *field, const char *new_name)
{
	const char *old_name = field != NULL ? field : relation;

	if (relation != NULL && new_name != NULL && strcmp(old_name, new_name) != 0)
		note("rename", relation, field, new_name);
}

static void
column_altered(Oid relation, AttrNumber number)
{
	const char *before = get_attname(relation, number, true);
	ListCell *cell;

	foreach(cell, current_rows(AttributeRelationId, AttributeRelidNumIndexId,
							   Anum_pg_attribute_attrelid, relation))
	{
		Form_pg_attribute column = lfirst(cell);

		if (column->attnum == number && before != NULL)
			note_if_renamed(name_before(relation), before, NameStr(column->attname));
	}
}

static void
schema_altered(Oid schema)
{
	Form_pg_namespace now = current_row(NamespaceRelationId, NamespaceOidIndexId, schema);
	const char *before = get_namespace_name(schema);
	ListCell *cell;

	if (now == NULL || before == NULL || strcmp(before, NameStr(now->nspname)) == 0)
		return;
	foreach(cell, current_rows(RelationRelationId, InvalidOid, Anum_pg_class_relnamespace, schema))
	{
		Form_pg_class row = lfirst(cell);

		note_if_renamed(tracked_name(row->relkind, schema, NameStr(row->relname)), NULL,
						local_relation_name(NameStr(now->nspname), NameStr(row->relname)));
	}
}

/* A view's definition is its rule for SELECT, which replacing the view makes anew. */
static void
rule_created(Oid rule)
{
	Form_pg_rewrite row = current_row(RewriteRelationId, RewriteOidIndexId, rule);

	if (row != NULL && row->ev_type - '0' == CMD_SELECT)
		note("view", name_now(row->ev_class), NULL, NULL);
}

static void
relation_accessed(ObjectAccessType access, Oid relation, AttrNumber column)
{
	if (access == OAT_POST_CREATE && column == 0)
		note("create", name_now(relation), NULL, NULL);
	else if (access == OAT_TRUNCATE)
		note("truncate", name_before(relation), NULL, NULL);
	else if (access == OAT_DROP && column == 0)
		note("drop", name_before(relation), NULL, NULL);
	else if (access == OAT_DROP && get_attname(relation, column, true) != NULL)
		note("drop", name_before(relation), get_attname(relation, column, true), NULL);
	else if (access == OAT_POST_ALTER && column == 0)
		note_if_renamed(name_before(relation), NULL, name_now(relation));
	else if (access == OAT_POST_ALTER)
		column_altered(relation, column);
}

static void
object_accessed(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
	if (next_hook != NULL)
		next_hook(access, catalog, object, column, argument);
	if (access == OAT_FUNCTION_EXECUTE || access == OAT_NAMESPACE_SEARCH ||
		!(tracking_is_on() || temp_tables_exist()))
		return;

	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "incql lineage", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(scratch);

	if (catalog == RelationRelationId)
		relation_accessed(access, object, (AttrNumber) column);
	else if (catalog == NamespaceRelationId && access == OAT_POST_ALTER)
		schema_altered(object);
	else if (catalog == RewriteRelationId && access == OAT_POST_CREATE)
		rule_created(object);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(scratch);
}

void
tracking_watch_ddl(void)
{
	static bool is_watching;

	if (is_watching)
		return;
	is_watching = true;
	next_hook = object_access_hook;
	object_access_hook = object_accessed;
}
