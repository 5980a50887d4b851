/*
 * The lineage of an expression.
 *
 * Each expression gives a set of uses. A use keeps the kind of the place where it stands, so a
 * subquery's WHERE clause stays control lineage wherever the subquery's value goes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "common/compat.h"
#include "graph/reading.h"

typedef struct Reader
{
	Scope *scope;
	Uses *uses;
} Reader;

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

	/* A function whose body is read counts as a subquery would. */
	Output *called = read_call(scope, node);

	if (called != NULL)
	{
		reader->uses = bms_add_members(bms_join(reader->uses, all_columns(called)), called->rows);
		if (expression_returns_set(node))
			decides_rows(scope, called->rows, LINEAGE_CONTROL);
		return false;
	}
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
	else if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		uses = argument_uses(scope, (Param *) node);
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

Uses *
uses_of(Scope *scope, void *expression)
{
	Reader reader = {.scope = scope};

	(void) read_expression(expression, &reader);
	return reader.uses;
}
