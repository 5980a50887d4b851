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

static void
add_hash(JsonBuilder *layout, const char *name, const StringInfoData *text)
{
	json_add_text(layout, name, pnstrdup(text_sha256(text->data, text->len), HASH_DIGITS));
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
	JsonBuilder layout = {0};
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
	json_begin_object(&layout, NULL);
	json_add_text(&layout, "database", this_database());
	json_add_int(&layout, "highest", highest);
	add_hash(&layout, "identity", &identity);
	add_hash(&layout, "definition", &definition);
	add_hash(&layout, "storage", &storage);
	return json_finish(&layout);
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
layout_change(Oid relation, const Jsonb *earlier)
{
	List *beneath = relations_beneath(relation, NoLock);
	Oid highest = (Oid) json_int(json_get(json_root(earlier), "highest"), 0);
	Jsonb *now = layout_up_to(relation, beneath, highest);

	/* OIDs mean nothing in the database that a dump was restored into. */
	if (!layout_is_of_this_database(earlier))
		return LAYOUT_REWRITTEN;
	if (!agree_on(now, earlier, "identity") || !agree_on(now, earlier, "definition"))
		return LAYOUT_REPLACED;
	if (!agree_on(now, earlier, "storage"))
		return LAYOUT_REWRITTEN;
	return llast_oid(beneath) > highest ? LAYOUT_GROWN : LAYOUT_SAME;
}

bool
layout_is_of_this_database(const Jsonb *layout)
{
	return same_text(json_text(json_get(json_root(layout), "database")), this_database());
}

bool
layout_includes(const Jsonb *layout, Oid beneath)
{
	return beneath <= json_int(json_get(json_root(layout), "highest"), 0);
}
