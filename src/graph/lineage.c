/*
 * Column lineage from an analysed query tree.
 *
 * Each expression gives a set of uses. A use keeps the kind of the place where it stands, so a
 * subquery's WHERE clause stays control lineage wherever the subquery's value goes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "common/compat.h"
#include "graph/lineage.h"

/* One level of a query. */
typedef struct Scope
{
	Lineage *lineage;
	struct Scope *outer;
	Query *query;
	Output **entries;  /* by range table index, once needed */
	List *ctes;		   /* of Output *, as far as they have been read */
	List *assignments; /* the SET list being read */
	Uses *rows;
} Scope;

typedef struct Reader
{
	Scope *scope;
	Uses *uses;
} Reader;

static Output *read_query(Lineage *lineage, Scope *outer, Query *query);
static Uses *uses_of(Scope *scope, void *expression);
static Uses *column_uses(Scope *scope, int entry_number, int column);

static Uses *
use_of(Lineage *lineage, Origin origin, LineageKind kind)
{
	Interned *known = intern_bytes(lineage->origin_numbers, &origin, sizeof(origin));

	if (known->payload == NULL)
	{
		int *number = palloc(sizeof(int));

		*number = list_length(lineage->origins);
		known->payload = number;
		lineage->origins = lappend(lineage->origins, known->bytes);
	}
	return bms_make_singleton(USE(*(int *) known->payload, kind, false));
}

/* Adds uses to a set of the caller's own, as they count in a place of the given kind. */
static Uses *
add_as(Uses *set, const Uses *uses, LineageKind place, bool is_conservative)
{
	for (int use = -1; (use = bms_next_member(uses, use)) >= 0;)
	{
		LineageKind kind = USE_KIND(use);

		if (place != LINEAGE_VALUE && LEADS_TO_FIELD(kind))
			kind = place;
		set = bms_add_member(
			set, USE(USE_ORIGIN(use), kind,
					 USE_IS_CONSERVATIVE(use) || (is_conservative && LEADS_TO_FIELD(kind))));
	}
	return set;
}

static void
decides_rows(Scope *scope, const Uses *uses, LineageKind kind)
{
	scope->rows = add_as(scope->rows, uses, kind, false);
}

static Uses *
all_columns(const Output *output)
{
	Uses *uses = NULL;
	ListCell *cell;

	foreach(cell, output->columns)
		uses = bms_add_members(uses, lfirst(cell));
	return uses;
}

static void
add_to_column(Output *output, int column, const Uses *uses)
{
	while (list_length(output->columns) < column)
		output->columns = lappend(output->columns, NULL);

	ListCell *cell = list_nth_cell(output->columns, column - 1);

	lfirst(cell) = bms_union(lfirst(cell), uses);
}

static Scope *
scope_at(Scope *scope, Index levels_up)
{
	while (levels_up-- > 0)
		scope = scope->outer;
	return scope;
}

/* A value such as count(*), which comes from there being rows at all. */
static Uses *
from_rows(const Uses *rows)
{
	Uses *uses = NULL;

	for (int use = -1; (use = bms_next_member(rows, use)) >= 0;)
		if (USE_KIND(use) == LINEAGE_READ)
			uses = bms_add_member(uses, USE(USE_ORIGIN(use), LINEAGE_VALUE, false));
	return uses;
}

/* Whether a function may read tables that the tree does not show. */
static bool
is_opaque(Oid function)
{
	if (function >= FirstNormalObjectId)
		return func_volatile(function) != PROVOLATILE_IMMUTABLE;

	const char *name = get_func_name(function);

	return strstr(name, "_to_xml") != NULL || strcmp(name, "ts_stat") == 0 ||
		   function == F_TS_REWRITE_TSQUERY_TEXT;
}

static bool
note_function(Oid function, void *argument)
{
	Reader *reader = argument;

	if (is_opaque(function))
		reader->uses =
			bms_join(reader->uses, use_of(reader->scope->lineage, (Origin){.function = function},
										  LINEAGE_UNKNOWN));
	return false;
}

static Uses *
case_uses(Scope *scope, CaseExpr *choice)
{
	Uses *uses = add_as(uses_of(scope, choice->defresult), uses_of(scope, choice->arg),
						LINEAGE_CONDITIONAL, false);
	ListCell *cell;

	foreach(cell, choice->args)
	{
		CaseWhen *branch = lfirst(cell);

		uses = add_as(uses, uses_of(scope, branch->expr), LINEAGE_CONDITIONAL, false);
		uses = bms_join(uses, uses_of(scope, branch->result));
	}
	return uses;
}

static Uses *
aggregate_uses(Scope *scope, Aggref *aggregate)
{
	Uses *uses = uses_of(scope, aggregate->aggdirectargs);
	ListCell *cell;

	foreach(cell, aggregate->args)
	{
		TargetEntry *argument = lfirst(cell);

		uses = add_as(uses, uses_of(scope, argument->expr),
					  argument->resjunk ? LINEAGE_ORDERING : LINEAGE_VALUE, false);
	}
	if (uses == NULL)
		uses = from_rows(scope_at(scope, aggregate->agglevelsup)->rows);
	return add_as(uses, uses_of(scope, aggregate->aggfilter), LINEAGE_CONDITIONAL, false);
}

static Uses *
window_uses(Scope *scope, WindowFunc *function)
{
	Uses *uses = uses_of(scope, function->args);
	ListCell *cell;

	foreach(cell, scope->query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		if (window->winref != function->winref)
			continue;

		List *inputs =
			list_make4(get_sortgrouplist_exprs(window->partitionClause, scope->query->targetList),
					   get_sortgrouplist_exprs(window->orderClause, scope->query->targetList),
					   window->startOffset, window->endOffset);

		uses = add_as(uses, uses_of(scope, inputs), LINEAGE_WINDOW, false);
	}
	if (uses == NULL || function->winstar)
		uses = bms_join(uses, from_rows(scope->rows));
	return add_as(uses, uses_of(scope, function->aggfilter), LINEAGE_CONDITIONAL, false);
}

static Uses *
sublink_uses(Scope *scope, SubLink *link)
{
	Output *output = read_query(scope->lineage, scope, (Query *) link->subselect);
	Uses *uses = bms_add_members(uses_of(scope, link->testexpr), output->rows);

	return bms_join(uses, link->subLinkType == EXISTS_SUBLINK ? from_rows(output->rows)
															  : all_columns(output));
}

/* One column of SET (a, b) = (SELECT ...). The subquery stands at the end of the list. */
static Uses *
assigned_uses(Scope *scope, const Param *parameter)
{
	ListCell *cell;

	foreach(cell, scope->assignments)
	{
		SubLink *link = (SubLink *) ((TargetEntry *) lfirst(cell))->expr;

		if (IsA(link, SubLink) && link->subLinkId == parameter->paramid >> 16)
		{
			Output *output = read_query(scope->lineage, scope, (Query *) link->subselect);

			return bms_union(list_nth(output->columns, (parameter->paramid & 0xFFFF) - 1),
							 output->rows);
		}
	}
	return NULL;
}

static bool
read_expression(Node *node, void *argument)
{
	Reader *reader = argument;
	Scope *scope = reader->scope;
	Reader call = {.scope = scope};
	Uses *uses = NULL;

	if (node == NULL)
		return false;
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	(void) check_functions_in_node(node, note_function, &call);
	if (IsA(node, Var))
		uses = column_uses(scope_at(scope, ((Var *) node)->varlevelsup), ((Var *) node)->varno,
						   ((Var *) node)->varattno);
	else if (IsA(node, CaseExpr))
		uses = case_uses(scope, (CaseExpr *) node);
	else if (IsA(node, Aggref))
		uses = aggregate_uses(scope, (Aggref *) node);
	else if (IsA(node, WindowFunc))
		uses = window_uses(scope, (WindowFunc *) node);
	else if (IsA(node, GroupingFunc))
		uses =
			add_as(NULL, uses_of(scope, ((GroupingFunc *) node)->args), LINEAGE_CONDITIONAL, false);
	else if (IsA(node, SubLink))
		uses = sublink_uses(scope, (SubLink *) node);
	else if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_MULTIEXPR)
		uses = assigned_uses(scope, (Param *) node);
	else
	{
		Reader operands = {.scope = scope};

		(void) expression_tree_walker(node, read_expression, &operands);
		uses = operands.uses;
	}

	/* A set-returning function makes rows in a select list, just as it does in FROM. */
	if ((IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset) ||
		(IsA(node, OpExpr) && ((OpExpr *) node)->opretset))
	{
		scope->rows = add_as(scope->rows, uses, LINEAGE_JOIN, call.uses != NULL);
		decides_rows(scope, call.uses, LINEAGE_JOIN);
	}

	/* An opaque function need not use its arguments, and one field of a record need not use all. */
	reader->uses =
		add_as(reader->uses, uses, LINEAGE_VALUE, call.uses != NULL || IsA(node, FieldSelect));
	reader->uses = bms_join(reader->uses, call.uses);
	return false;
}

static Uses *
uses_of(Scope *scope, void *expression)
{
	Reader reader = {.scope = scope};

	(void) read_expression(expression, &reader);
	return reader.uses;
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

/* A function's arguments decide its rows too, and which of its columns use which is not known. */
static void
add_function_columns(Output *output, const Uses *uses, int columns)
{
	for (int column = 0; column < columns; column++)
		output->columns = lappend(output->columns, add_as(NULL, uses, LINEAGE_VALUE, columns > 1));
	output->rows = add_as(output->rows, uses, LINEAGE_JOIN, false);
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
	else if (entry->rtekind == RTE_CTE)
		output = cte_output(scope, entry);
	else if (entry->rtekind == RTE_TABLEFUNC)
		add_function_columns(output, uses_of(scope, entry->tablefunc),
							 list_length(entry->coltypes));
	foreach(cell, entry->functions)
		add_function_columns(output, uses_of(scope, ((RangeTblFunction *) lfirst(cell))->funcexpr),
							 ((RangeTblFunction *) lfirst(cell))->funccolcount);
	foreach(cell, entry->values_lists)
		foreach(value, (List *) lfirst(cell))
			add_to_column(output, foreach_current_index(value) + 1, uses_of(scope, lfirst(value)));
	return scope->entries[entry_number] = output;
}

static Uses *
relation_uses(Lineage *lineage, Oid relation_id, int column)
{
	if (column != 0)
		return use_of(lineage, (Origin){relation_id, column, InvalidOid}, LINEAGE_VALUE);

	Relation relation = relation_open(relation_id, AccessShareLock);
	Uses *uses = NULL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		if (!TupleDescAttr(RelationGetDescr(relation), i)->attisdropped)
			uses = bms_join(uses, relation_uses(lineage, relation_id, i + 1));
	relation_close(relation, AccessShareLock);
	return add_as(NULL, uses, LINEAGE_VALUE, true);
}

/* Column 0 is the whole row. */
static Uses *
column_uses(Scope *scope, int entry_number, int column)
{
	RangeTblEntry *entry = rt_fetch(entry_number, scope->query->rtable);
	List *aliased = entry->rtekind == RTE_JOIN ? entry->joinaliasvars : grouped_expressions(entry);

	/* EXCLUDED is a relation's entry that has been given the inserted values. */
	if (entry->rtekind == RTE_RELATION && scope->entries[entry_number] == NULL)
		return relation_uses(scope->lineage, entry->relid, column);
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

	if (entry->rtekind != RTE_RELATION)
		decides_rows(scope, entry_output(scope, entry_number)->rows, LINEAGE_CONTROL);
	else
	{
		decides_rows(scope,
					 use_of(scope->lineage, (Origin){.relation = entry->relid}, LINEAGE_READ),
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

/* Notes what the statement writes, and gives what it returns. */
static Output *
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

static Output *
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

Lineage *
lineage_of(Query *query)
{
	Lineage *lineage = palloc0(sizeof(Lineage));

	lineage->origin_numbers = intern_create();
	lineage->result = read_query(lineage, NULL, query);
	return lineage;
}
