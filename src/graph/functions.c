/*
 * The lineage of function calls.
 *
 * A function with an SQL body (RETURN, or BEGIN ATOMIC) is stored as an analysed query, which is
 * read as a view's is. Any other body is text, whose names get their meaning only when it runs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "graph/reading.h"

/* Functions that each call the next one twice would take exponential time. */
#define CALLS_FOLLOWED_MAX 1000

bool
is_opaque(Oid function)
{
	if (function >= FirstNormalObjectId)
		return func_volatile(function) != PROVOLATILE_IMMUTABLE;

	const char *name = get_func_name(function);

	return strstr(name, "_to_xml") != NULL || strcmp(name, "ts_stat") == 0 ||
		   function == F_TS_REWRITE_TSQUERY_TEXT;
}

static bool
is_users_function(Oid function, void *argument)
{
	return function >= FirstNormalObjectId && is_opaque(function);
}

static bool
find_other_relation(Node *node, void *relation)
{
	if (node == NULL || IsA(node, Var) || IsA(node, Const))
		return false;
	if (IsA(node, RangeTblEntry))
		return OidIsValid(((RangeTblEntry *) node)->relid) &&
			   (((RangeTblEntry *) node)->relid != *(Oid *) relation);
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_other_relation, relation,
								 QTW_EXAMINE_RTES_BEFORE);
	return check_functions_in_node(node, is_users_function, NULL) ||
		   expression_tree_walker(node, find_other_relation, relation);
}

bool
may_read_other_relation(Node *tree, Oid relation)
{
	return find_other_relation(tree, &relation);
}

/* The one query that is a function's body, or NULL. */
static Query *
body_of(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return NULL;

	/* Whoever may call a SECURITY DEFINER function need not have a right to what it reads. */
	Datum stored = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &isnull);
	Node *body = isnull || ((Form_pg_proc) GETSTRUCT(tuple))->prosecdef
					 ? NULL
					 : stringToNode(TextDatumGetCString(stored));

	ReleaseSysCache(tuple);
	while (body != NULL && IsA(body, List))
		body = list_length((List *) body) == 1 ? linitial((List *) body) : NULL;
	if (body == NULL || ((Query *) body)->commandType != CMD_SELECT ||
		((Query *) body)->hasModifyingCTE)
		return NULL;

	/* A pure function needs no reading: its arguments are all that it has. */
	return is_opaque(function) || may_read_other_relation(body, InvalidOid) ? (Query *) body : NULL;
}

Output *
read_call(Scope *scope, Node *call)
{
	Scope around = {.lineage = scope->lineage, .outer = scope};
	List *arguments = NIL;
	ListCell *cell;

	if (IsA(call, FuncExpr))
	{
		around.function = ((FuncExpr *) call)->funcid;
		arguments = ((FuncExpr *) call)->args;
	}
	else if (IsA(call, OpExpr))
	{
		around.function = ((OpExpr *) call)->opfuncid;
		arguments = ((OpExpr *) call)->args;
	}
	if (around.function < FirstNormalObjectId ||
		scope->lineage->calls_followed >= CALLS_FOLLOWED_MAX)
		return NULL;
	for (const Scope *caller = scope; caller != NULL; caller = caller->outer)
		if (caller->function == around.function)
			return NULL;

	Query *body = body_of(around.function);

	if (body == NULL)
		return NULL;
	scope->lineage->calls_followed++;
	around.arguments = palloc0(sizeof(Uses *) * FUNC_MAX_ARGS);
	foreach(cell, arguments)
		around
			.arguments[IsA(lfirst(cell), NamedArgExpr) ? ((NamedArgExpr *) lfirst(cell))->argnumber
													   : foreach_current_index(cell)] =
			uses_of(scope, lfirst(cell));
	return read_query(scope->lineage, &around, body);
}

static Uses *
variable_use(Lineage *lineage)
{
	return use_of(lineage, (Origin){.function = VARIABLE_ORIGIN}, LINEAGE_UNKNOWN);
}

/* Outside a function's body, a parameter's value comes from the client or from a variable. */
Uses *
argument_uses(Scope *scope, const Param *parameter)
{
	Lineage *lineage = scope->lineage;

	while (scope != NULL && scope->arguments == NULL)
		scope = scope->outer;
	if (scope != NULL)
		return scope->arguments[parameter->paramid - 1];
	return lineage->has_variables ? variable_use(lineage) : NULL;
}

static bool
find_parameter(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXTERN;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_parameter, NULL, 0);
	return expression_tree_walker(node, find_parameter, NULL);
}

bool
has_parameter(Node *tree)
{
	return find_parameter(tree, NULL);
}

bool
keep_variables_as_values(Lineage *lineage)
{
	int origin = USE_ORIGIN(bms_singleton_member(variable_use(lineage)));
	Uses *in_values = bms_add_range(NULL, USE(origin, 0, 0), USE(origin, LINEAGE_CONTROL, 0) - 1);
	Uses *in_rows =
		bms_add_range(NULL, USE(origin, LINEAGE_CONTROL, 0), USE(origin, LINEAGE_KINDS, 0) - 1);
	bool is_value = false;
	ListCell *cell;
	ListCell *column;

	foreach(cell, lappend(list_copy(lineage->writes), lineage->result))
	{
		Output *output = lfirst(cell);

		output->rows = bms_difference(output->rows, in_rows);
		foreach(column, output->columns)
		{
			lfirst(column) = bms_difference(lfirst(column), in_rows);
			is_value |= bms_overlap(lfirst(column), in_values);
		}
	}
	return is_value;
}
