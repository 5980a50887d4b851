/*
 * What a local relation's values depend on, other than the row versions of its tables.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "common/bytes.h"
#include "common/relations.h"
#include "compare/value_sources.h"

#define HASH_DIGITS 24

static void add_type(StringInfo text, Oid type);

static void
add_columns(StringInfo text, TupleDesc columns)
{
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		appendStringInfo(text, "%zu:%s %u;", strlen(NameStr(column->attname)),
						 NameStr(column->attname), column->atttypid);
		add_type(text, column->atttypid);
	}
}

/* The list comes in the order of the labels. */
static void
add_labels(StringInfo text, Oid type)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));

	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		appendStringInfo(text, "%u %zu:%s;", label->oid, strlen(NameStr(label->enumlabel)),
						 NameStr(label->enumlabel));
	}
	ReleaseSysCacheList(labels);
}

static void
add_type(StringInfo text, Oid type)
{
	check_stack_depth();
	if (type < FirstNormalObjectId)
		return;
	switch (get_typtype(type))
	{
		case TYPTYPE_ENUM:
			add_labels(text, type);
			break;
		case TYPTYPE_COMPOSITE:
			add_columns(text, lookup_rowtype_tupdesc_copy(type, -1));
			break;
		case TYPTYPE_DOMAIN:
			add_type(text, getBaseType(type));
			break;
		case TYPTYPE_RANGE:
			add_type(text, get_range_subtype(type));
			break;
		case TYPTYPE_MULTIRANGE:
			add_type(text, get_multirange_range(type));
			break;
		default:
			add_type(text, get_element_type(type));
	}
}

static void
add_relation(StringInfo text, Oid relation_id)
{
	Relation relation = relation_open(relation_id, AccessShareLock);
	TupleDesc columns = RelationGetDescr(relation);

	add_columns(text, columns);
	for (int i = 0; columns->constr != NULL && i < columns->constr->num_defval; i++)
		if (TupleDescAttr(columns, columns->constr->defval[i].adnum - 1)->attgenerated != '\0')
			appendStringInfoString(text, columns->constr->defval[i].adbin);
	relation_close(relation, AccessShareLock);
}

char *
value_definitions_hash(Oid relation)
{
	StringInfoData text;

	initStringInfo(&text);
	add_relation(&text, relation);
	return pnstrdup(text_sha256(text.data, text.len), HASH_DIGITS);
}

static bool
is_users_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

/* A user's function can be replaced, and can read anything, whatever it is marked as. */
static bool
calls_users_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_users_function, context, 0);
	return IsA(node, TableSampleClause) ||
		   check_functions_in_node(node, is_users_function, context) ||
		   expression_tree_walker(node, calls_users_function, context);
}

static bool
has_virtual_column(Relation relation)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		char generated = TupleDescAttr(RelationGetDescr(relation), i)->attgenerated;

		if (generated != '\0' && generated != ATTRIBUTE_GENERATED_STORED)
			return true;
	}
	return false;
}

static const char *
obstacle_of(Relation relation, bool is_top)
{
	char kind = relation->rd_rel->relkind;

	if (kind == RELKIND_VIEW)
	{
		Node *query = (Node *) get_view_query(relation);

		return contain_mutable_functions(query) || calls_users_function(query, NULL)
				   ? "A view calls a function, whose result can change without a write."
				   : NULL;
	}
	if (!is_top && !relation->rd_rel->relispartition && has_virtual_column(relation))
		return "A table beneath it has a virtual column, whose expression can be altered.";
	if (kind == RELKIND_PARTITIONED_TABLE)
		return NULL;
	if (RelationGetRelid(relation) < FirstNormalObjectId ||
		relation->rd_tableam != GetHeapamTableAmRoutine())
		return "Some of its rows are not those of an ordinary table.";
	return NULL;
}

const char *
why_rows_cannot_be_followed(Oid top)
{
	const char *obstacle = NULL;
	ListCell *cell;

	if (row_security_applies(top))
		return "Row-level security applies to it.";
	foreach(cell, relations_beneath(top, NoLock))
	{
		Relation relation = relation_open(lfirst_oid(cell), AccessShareLock);

		obstacle = obstacle_of(relation, lfirst_oid(cell) == top);
		relation_close(relation, NoLock);
		if (obstacle != NULL)
			break;
	}
	return obstacle;
}
