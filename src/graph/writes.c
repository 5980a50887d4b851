/*
 * The lineage of what INSERT, UPDATE, DELETE and MERGE write.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "graph/reading.h"

static void
read_assignments(Scope *scope, Output *written, List *assignments)
{
	ListCell *cell;

	scope->assignments = assignments;
	foreach(cell, assignments)
	{
		TargetEntry *target = lfirst(cell);

		if (!target->resjunk)
			add_to_column(written, target->resno, uses_of(scope, target->expr));
	}
}

/* The columns in one of the written table's index expressions. */
static void
read_index_expression(Scope *scope, Oid table, List *expressions, LineageKind kind)
{
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) expressions, 0))
		decides_rows(scope, relation_uses(scope->lineage, table, ((Var *) lfirst(cell))->varattno),
					 kind);
}

/* The index of the named constraint; with no conflict target, every one that can refuse a row. */
static void
read_arbiters(Scope *scope, Oid table_id, Oid constraint)
{
	Relation table = relation_open(table_id, AccessShareLock);
	ListCell *cell;

	foreach(cell, OidIsValid(constraint) ? list_make1_oid(get_constraint_index(constraint))
										 : RelationGetIndexList(table))
	{
		if (!OidIsValid(lfirst_oid(cell)))
			continue;

		Relation index = relation_open(lfirst_oid(cell), AccessShareLock);
		Form_pg_index form = index->rd_index;

		if (form->indisunique || form->indisexclusion)
		{
			for (int i = 0; i < form->indnkeyatts; i++)
				if (form->indkey.values[i] != 0)
					decides_rows(scope,
								 relation_uses(scope->lineage, table_id, form->indkey.values[i]),
								 LINEAGE_JOIN);
			read_index_expression(scope, table_id, RelationGetIndexExpressions(index),
								  LINEAGE_JOIN);
			read_index_expression(scope, table_id, RelationGetIndexPredicate(index),
								  LINEAGE_CONTROL);
		}
		relation_close(index, AccessShareLock);
	}
	relation_close(table, AccessShareLock);
}

static void
read_conflict(Scope *scope, Output *written, OnConflictExpr *conflict)
{
	Output *excluded = palloc0(sizeof(Output));

	excluded->columns = list_copy(written->columns);
	add_to_column(excluded, MaxHeapAttributeNumber, NULL);
	scope->entries[conflict->exclRelIndex] = excluded;
	read_assignments(scope, written, conflict->onConflictSet);
	decides_rows(scope, uses_of(scope, conflict->arbiterElems), LINEAGE_JOIN);
	if (conflict->arbiterElems == NIL)
		read_arbiters(scope, written->relation, conflict->constraint);
	decides_rows(scope,
				 uses_of(scope, list_make2(conflict->arbiterWhere, conflict->onConflictWhere)),
				 LINEAGE_CONTROL);
}

/* Writing a column also writes those that are generated from it. */
static void
add_generated(Output *written)
{
	Relation relation = relation_open(written->relation, AccessShareLock);

	for (int column = 1; column <= RelationGetNumberOfAttributes(relation); column++)
	{
		if (!TupleDescAttr(RelationGetDescr(relation), column - 1)->attgenerated)
			continue;

		List *inputs = pull_var_clause(build_column_default(relation, column), 0);
		ListCell *cell;

		foreach(cell, inputs)
		{
			int input = ((Var *) lfirst(cell))->varattno;

			if (input > 0 && input <= list_length(written->columns))
				add_to_column(
					written, column,
					add_as(NULL, list_nth(written->columns, input - 1), LINEAGE_VALUE, true));
		}
	}
	relation_close(relation, AccessShareLock);
}

typedef struct Assignment
{
	const Query *query;
	AttrNumber column;
} Assignment;

static bool
find_moved_value(Node *node, void *argument)
{
	Assignment *assignment = argument;
	const Query *query = assignment->query;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
		return true;
	if (IsA(node, TargetEntry))
		assignment->column = ((TargetEntry *) node)->resno;
	if (IsA(node, TargetEntry) && ((TargetEntry *) node)->resjunk)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, find_moved_value, argument);

	const Var *var = (Var *) node;
	const RangeTblEntry *entry = rt_fetch(var->varno, query->rtable);

	if (var->varno == query->resultRelation ||
		(query->onConflict != NULL && var->varno == query->onConflict->exclRelIndex))
		return var->varattno != assignment->column;
	if (entry->rtekind == RTE_SUBQUERY && query->cteList == NIL)
		return may_read_other_relation((Node *) entry->subquery, InvalidOid);
	return entry->rtekind != RTE_VALUES;
}

bool
may_move_values(Query *query)
{
	Assignment assignment = {.query = query};
	ListCell *cell;

	foreach(cell, query->mergeActionList)
		if (find_moved_value((Node *) ((MergeAction *) lfirst(cell))->targetList, &assignment))
			return true;
	return find_moved_value((Node *) query->targetList, &assignment) ||
		   (query->onConflict != NULL &&
			find_moved_value((Node *) query->onConflict->onConflictSet, &assignment));
}

Output *
read_write(Scope *scope)
{
	Query *query = scope->query;
	Output *written = palloc0(sizeof(Output));
	Output *returned = palloc0(sizeof(Output));
	ListCell *cell;

	written->relation = rt_fetch(query->resultRelation, query->rtable)->relid;
	read_assignments(scope, written, query->targetList);
	if (query->onConflict != NULL)
		read_conflict(scope, written, query->onConflict);
	foreach(cell, query->mergeActionList)
	{
		read_assignments(scope, written, ((MergeAction *) lfirst(cell))->targetList);
		decides_rows(scope, uses_of(scope, ((MergeAction *) lfirst(cell))->qual), LINEAGE_CONTROL);
	}
	add_generated(written);
	written->rows = scope->rows;
	scope->lineage->writes = lappend(scope->lineage->writes, written);
	foreach(cell, query->returningList)
		returned->columns = lappend(returned->columns, uses_of(scope, lfirst(cell)));
	return returned;
}
