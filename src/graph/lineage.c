/*
 * Column lineage from an analysed query tree: each level's FROM, CTEs, set operations and clauses.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "graph/reading.h"

void
decides_rows(Scope *scope, const Uses *uses, LineageKind kind)
{
	scope->rows = add_as(scope->rows, uses, kind, false);
}

Scope *
scope_at(Scope *scope, Index levels_up)
{
	while (levels_up-- > 0)
		scope = scope->outer;
	return scope;
}

static Output *
cte_output(Scope *scope, const RangeTblEntry *entry)
{
	Scope *holder = scope_at(scope, entry->ctelevelsup);
	ListCell *definition;
	ListCell *output;

	forboth(definition, holder->query->cteList, output, holder->ctes)
		if (strcmp(((CommonTableExpr *) lfirst(definition))->ctename, entry->ctename) == 0)
			return lfirst(output);
	elog(ERROR, "could not find the CTE \"%s\"", entry->ctename);
}

/*
 * The relation whose columns an entry has, or InvalidOid. A trigger's transition table has those
 * of its table. A temporary view is its session's own, so it is read as a subquery is.
 */
static Oid
entry_relation(const RangeTblEntry *entry)
{
	Oid relation = entry->rtekind == RTE_SUBQUERY ? expanded_view(entry) : entry->relid;

	if (OidIsValid(relation) && get_rel_relkind(relation) == RELKIND_VIEW &&
		get_rel_persistence(relation) == RELPERSISTENCE_TEMP)
		return InvalidOid;
	return relation;
}

static Query *
temporary_view_query(Oid view_id)
{
	Relation view = relation_open(view_id, AccessShareLock);
	Query *query = copyObjectImpl(get_view_query(view));

	relation_close(view, AccessShareLock);
	return query;
}

/* A function's arguments decide its rows too, and which of its columns use which is not known. */
static void
add_function_columns(Output *output, const Uses *uses, int columns)
{
	for (int column = 0; column < columns; column++)
		output->columns = lappend(output->columns, add_as(NULL, uses, LINEAGE_VALUE, columns > 1));
	output->rows = add_as(output->rows, uses, LINEAGE_JOIN, false);
}

static void
add_function(Scope *scope, Output *output, const RangeTblFunction *function)
{
	Output *called = read_call(scope, function->funcexpr);
	ListCell *cell;

	if (called == NULL)
	{
		add_function_columns(output, uses_of(scope, function->funcexpr), function->funccolcount);
		return;
	}
	output->rows = bms_add_members(output->rows, called->rows);

	/* The body may give its row as one value. */
	if (list_length(called->columns) != function->funccolcount)
		add_function_columns(output, all_columns(called), function->funccolcount);
	else
		foreach(cell, called->columns)
			output->columns = lappend(output->columns, lfirst(cell));
}

/* The output of a range table entry that is neither a relation nor a join. */
static Output *
entry_output(Scope *scope, int entry_number)
{
	RangeTblEntry *entry = rt_fetch(entry_number, scope->query->rtable);
	ListCell *cell;
	ListCell *value;

	if (scope->entries[entry_number] != NULL)
		return scope->entries[entry_number];

	Output *output = palloc0(sizeof(Output));

	if (entry->rtekind == RTE_SUBQUERY)
		output = read_query(scope->lineage, scope, entry->subquery);
	else if (entry->rtekind == RTE_RELATION)
		output = read_query(scope->lineage, scope, temporary_view_query(entry->relid));
	else if (entry->rtekind == RTE_CTE)
		output = cte_output(scope, entry);
	else if (entry->rtekind == RTE_TABLEFUNC)
		add_function_columns(output, uses_of(scope, entry->tablefunc),
							 list_length(entry->coltypes));
	foreach(cell, entry->functions)
		add_function(scope, output, lfirst(cell));
	foreach(cell, entry->values_lists)
		foreach(value, (List *) lfirst(cell))
			add_to_column(output, foreach_current_index(value) + 1, uses_of(scope, lfirst(value)));
	return scope->entries[entry_number] = output;
}

Uses *
column_uses(Scope *scope, int entry_number, int column)
{
	RangeTblEntry *entry = rt_fetch(entry_number, scope->query->rtable);
	List *aliased = entry->rtekind == RTE_JOIN ? entry->joinaliasvars : grouped_expressions(entry);

	/* EXCLUDED is a relation's entry that has been given the inserted values. */
	Oid relation = scope->entries[entry_number] == NULL ? entry_relation(entry) : InvalidOid;

	if (OidIsValid(relation))
		return relation_uses(scope->lineage, relation, column);
	if (aliased != NIL)
		return column > 0 ? uses_of(scope, list_nth(aliased, column - 1))
						  : add_as(NULL, uses_of(scope, aliased), LINEAGE_VALUE, true);

	Output *output = entry_output(scope, entry_number);

	if (column > 0 && column <= list_length(output->columns))
		return list_nth(output->columns, column - 1);

	/* Also the columns that WITH ORDINALITY, SEARCH and CYCLE add. */
	return add_as(NULL, all_columns(output), LINEAGE_VALUE, true);
}

static void
read_from(Scope *scope, Node *item)
{
	check_stack_depth();
	if (IsA(item, JoinExpr))
	{
		read_from(scope, ((JoinExpr *) item)->larg);
		read_from(scope, ((JoinExpr *) item)->rarg);
		decides_rows(scope, uses_of(scope, ((JoinExpr *) item)->quals), LINEAGE_JOIN);
		return;
	}

	int entry_number = castNode(RangeTblRef, item)->rtindex;
	RangeTblEntry *entry = rt_fetch(entry_number, scope->query->rtable);
	Oid relation = entry_relation(entry);

	if (!OidIsValid(relation))
		decides_rows(scope, entry_output(scope, entry_number)->rows, LINEAGE_CONTROL);
	else
	{
		decides_rows(scope, use_of(scope->lineage, (Origin){.relation = relation}, LINEAGE_READ),
					 LINEAGE_READ);
		decides_rows(scope, uses_of(scope, entry->tablesample), LINEAGE_CONTROL);
	}
}

static Output *
read_set_operation(Scope *scope, Node *node)
{
	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		read_from(scope, node);
		return entry_output(scope, ((RangeTblRef *) node)->rtindex);
	}

	SetOperationStmt *operation = castNode(SetOperationStmt, node);
	Output *sides[] = {read_set_operation(scope, operation->larg),
					   read_set_operation(scope, operation->rarg)};
	Output *output = palloc0(sizeof(Output));
	ListCell *cell;

	for (size_t side = 0; side < lengthof(sides); side++)
	{
		if (operation->op != SETOP_UNION)
			decides_rows(scope, all_columns(sides[side]), LINEAGE_CONTROL);
		else if (!operation->all)
			decides_rows(scope, all_columns(sides[side]), LINEAGE_GROUPING);

		/* No value of EXCEPT comes from its right side. */
		if (side == 0 || operation->op != SETOP_EXCEPT)
			foreach(cell, sides[side]->columns)
				add_to_column(output, foreach_current_index(cell) + 1, lfirst(cell));
	}
	return output;
}

/* A recursive query is read again until its columns gain nothing. */
static void
read_cte(Scope *scope, CommonTableExpr *cte)
{
	Output *output = palloc0(sizeof(Output));
	bool has_grown = true;
	ListCell *cell;

	scope->ctes = lappend(scope->ctes, output);
	while (has_grown)
	{
		Output *again = read_query(scope->lineage, scope, (Query *) cte->ctequery);

		has_grown = !bms_is_subset(again->rows, output->rows);
		output->rows = bms_union(output->rows, again->rows);
		foreach(cell, again->columns)
		{
			int position = foreach_current_index(cell);

			has_grown |= position >= list_length(output->columns) ||
						 !bms_is_subset(lfirst(cell), list_nth(output->columns, position));
			add_to_column(output, position + 1, lfirst(cell));
		}
		has_grown &= cte->cterecursive;
	}
}

static void
read_clause(Scope *scope, const Output *output, List *clauses, LineageKind kind)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		TargetEntry *target = get_sortgroupclause_tle(lfirst(cell), scope->query->targetList);

		decides_rows(scope, list_nth(output->columns, target->resno - 1), kind);
	}
}

/* Its hidden columns, which only clauses refer to, come last. */
static Output *
read_select(Scope *scope)
{
	Query *query = scope->query;
	Output *output = query->setOperations != NULL ? read_set_operation(scope, query->setOperations)
												  : palloc0(sizeof(Output));
	int shown = 0;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (query->setOperations == NULL)
			add_to_column(output, target->resno, uses_of(scope, target->expr));
		shown += !target->resjunk;
	}
	read_clause(scope, output, query->groupClause, LINEAGE_GROUPING);
	read_clause(scope, output, query->distinctClause, LINEAGE_GROUPING);
	read_clause(scope, output, query->sortClause, LINEAGE_ORDERING);
	decides_rows(
		scope, uses_of(scope, list_make3(query->havingQual, query->limitOffset, query->limitCount)),
		LINEAGE_CONTROL);
	output->columns = list_truncate(output->columns, shown);
	return output;
}

Output *
read_query(Lineage *lineage, Scope *outer, Query *query)
{
	Scope scope = {.lineage = lineage,
				   .outer = outer,
				   .query = query,
				   .entries = palloc0(sizeof(Output *) * (list_length(query->rtable) + 1))};
	ListCell *cell;

	check_stack_depth();

	/* The parser has put each CTE after those that it refers to. */
	foreach(cell, query->cteList)
		read_cte(&scope, lfirst(cell));
	foreach(cell, query->jointree->fromlist)
		read_from(&scope, lfirst(cell));
	if (query->commandType == CMD_MERGE)
		decides_rows(&scope, uses_of(&scope, merge_condition(query)), LINEAGE_JOIN);
	else
		decides_rows(&scope, uses_of(&scope, query->jointree->quals), LINEAGE_CONTROL);

	Output *output = query->commandType == CMD_SELECT ? read_select(&scope) : read_write(&scope);

	output->rows = scope.rows;
	return output;
}

static Lineage *
read_statement(Query *query, bool has_variables)
{
	Lineage *lineage = palloc0(sizeof(Lineage));

	lineage->origin_numbers = intern_create();
	lineage->has_variables = has_variables;
	lineage->result = read_query(lineage, NULL, query);
	return lineage;
}

Lineage *
lineage_of(Query *query)
{
	return read_statement(query, false);
}

Lineage *
lineage_with_variables(Query *query)
{
	return read_statement(query, true);
}
