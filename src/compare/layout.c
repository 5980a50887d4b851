/*
 * A relation's layout, as hashes of what the catalogs say now, whatever the snapshot.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xlog.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "common/bytes.h"
#include "common/json.h"
#include "common/relations.h"
#include "compare/layout.h"

#define HASH_DIGITS 24

static void
add_columns(StringInfo definition, Oid relation_id)
{
	Relation relation = relation_open(relation_id, AccessShareLock);

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		appendStringInfo(definition, "%zu:%s %u %d;", strlen(NameStr(column->attname)),
						 NameStr(column->attname), column->atttypid, column->atttypmod);
	}
	relation_close(relation, AccessShareLock);
}

/* What says where a view's or a foreign table's rows come from. */
static void
add_source(StringInfo definition, Oid relation_id)
{
	char kind = get_rel_relkind(relation_id);

	if (kind != RELKIND_VIEW && kind != RELKIND_FOREIGN_TABLE)
		return;

	Relation relation = relation_open(relation_id, AccessShareLock);

	if (kind == RELKIND_VIEW)
		appendStringInfoString(definition, nodeToString(get_view_query(relation)));
	else
	{
		ForeignTable *table = GetForeignTable(relation_id);

		appendStringInfo(definition, "%u %s %s", table->serverid, nodeToString(table->options),
						 nodeToString(GetForeignServer(table->serverid)->options));
		for (int number = 1; number <= RelationGetNumberOfAttributes(relation); number++)
			appendStringInfoString(definition, nodeToString(GetForeignColumnOptions(
												   relation_id, (AttrNumber) number)));
	}
	relation_close(relation, AccessShareLock);
}

char *
layout_hash(const char *text)
{
	return pnstrdup(text_sha256(text, (int) strlen(text)), HASH_DIGITS);
}

Jsonb *
layout_create(const char *database, Oid highest, const char *identity, const char *definition,
			  const char *storage)
{
	JsonBuilder layout = {0};

	json_begin_object(&layout, NULL);
	json_add_text(&layout, "database", database);
	json_add_int(&layout, "highest", highest);
	json_add_text(&layout, "identity", layout_hash(identity));
	json_add_text(&layout, "definition", layout_hash(definition));
	json_add_text(&layout, "storage", layout_hash(storage));
	return json_finish(&layout);
}

Oid
layout_highest(const Jsonb *layout)
{
	return (Oid) json_int(json_get(json_root(layout), "highest"), 0);
}

static char *
this_database(void)
{
	return psprintf("%llu/%u", (unsigned long long) GetSystemIdentifier(), MyDatabaseId);
}

/* A new partition has a higher OID than all that were there, so a limit leaves it out. */
static Jsonb *
layout_up_to(Oid relation, const List *beneath, Oid highest)
{
	StringInfoData identity;
	StringInfoData definition;
	StringInfoData storage;
	ListCell *cell;

	initStringInfo(&identity);
	initStringInfo(&definition);
	initStringInfo(&storage);
	appendStringInfo(&identity, "%u", relation);
	add_columns(&definition, relation);
	foreach(cell, beneath)
		if (lfirst_oid(cell) <= highest)
		{
			appendStringInfo(&identity, " %u", lfirst_oid(cell));
			add_source(&definition, lfirst_oid(cell));
			appendStringInfo(&storage, " %u", relation_filenode(lfirst_oid(cell)));
		}
	return layout_create(this_database(), highest, identity.data, definition.data, storage.data);
}

Jsonb *
layout_of(Oid relation)
{
	List *beneath = relations_beneath(relation, NoLock);

	return layout_up_to(relation, beneath, llast_oid(beneath));
}

static bool
agree_on(const Jsonb *a, const Jsonb *b, const char *name)
{
	return same_text(json_text(json_get(json_root(a), name)),
					 json_text(json_get(json_root(b), name)));
}

LayoutChange
layouts_compare(const Jsonb *now, Oid highest_now, const Jsonb *earlier)
{
	/* OIDs mean nothing in the database that a dump was restored into. */
	if (!agree_on(now, earlier, "database"))
		return LAYOUT_REWRITTEN;
	if (!agree_on(now, earlier, "identity") || !agree_on(now, earlier, "definition"))
		return LAYOUT_REPLACED;
	if (!agree_on(now, earlier, "storage"))
		return LAYOUT_REWRITTEN;
	return highest_now > layout_highest(earlier) ? LAYOUT_GROWN : LAYOUT_SAME;
}

LayoutChange
layout_change(Oid relation, const Jsonb *earlier)
{
	List *beneath = relations_beneath(relation, NoLock);

	return layouts_compare(layout_up_to(relation, beneath, layout_highest(earlier)),
						   llast_oid(beneath), earlier);
}

bool
layout_is_of_this_database(const Jsonb *layout)
{
	return same_text(json_text(json_get(json_root(layout), "database")), this_database());
}

bool
layout_includes(const Jsonb *layout, Oid beneath)
{
	return beneath <= layout_highest(layout);
}
