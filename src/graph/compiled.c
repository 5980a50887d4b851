/*
 * The lineage of a query that another tool has compiled, such as a dbt model's.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/varlena.h"

#include "common/json.h"
#include "common/owner.h"
#include "common/pinned.h"
#include "common/subtransaction.h"
#include "graph/capture.h"
#include "graph/describe.h"

/* The server's default, under which dbt runs unless its role has another. */
#define MODEL_SEARCH_PATH "\"$user\", public, pg_temp"

typedef struct Model
{
	char *code;
	const char *relation;
	const JsonbValue *local_names; /* by database.schema.table */
	Jsonb *described;
} Model;

/* The code names relations as they are called where it was compiled for. */
static bool
apply_bindings(Node *node, void *model)
{
	if (node == NULL)
		return false;
	if (!IsA(node, RangeVar))
		return raw_expression_tree_walker(node, apply_bindings, model);

	RangeVar *name = (RangeVar *) node;
	List *parts;

	if (name->catalogname == NULL)
		return false;

	char *local = json_text(
		json_get(((Model *) model)->local_names,
				 psprintf("%s.%s.%s", name->catalogname, name->schemaname, name->relname)));

	if (local == NULL || !SplitIdentifierString(local, '.', &parts) || list_length(parts) != 2)
		return false;
	if (name->alias == NULL)
		name->alias = makeAlias(name->relname, NIL);
	name->catalogname = NULL;
	name->schemaname = linitial(parts);
	name->relname = lsecond(parts);
	return false;
}

static void
adjust_query(Node *statement, void *model)
{
	if (!IsA(statement, SelectStmt) || ((SelectStmt *) statement)->intoClause != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("its code is not a SELECT"));
	(void) apply_bindings(statement, model);
}

/*
 * Analysis passes literals to their types' input functions, and so may reach a domain's check. That
 * must not run as the owner. Rolling back restores the user and the settings, and frees the locks.
 */
static void
describe_as_caller(void *argument)
{
	Model *model = argument;
	List *names = NIL;
	ListCell *cell;
	Oid user;
	int security_context;

	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(caller_id(), security_context | SECURITY_LOCAL_USERID_CHANGE |
											SECURITY_RESTRICTED_OPERATION);
	XactReadOnly = true;
	(void) NewGUCNestLevel();
	pin_setting("search_path", MODEL_SEARCH_PATH);

	Query *query = analyse_statement(model->code, adjust_query, model);

	if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("its code is not a SELECT"));

	Lineage *lineage = lineage_of(query);

	require_privileges(lineage);
	foreach(cell, query->targetList)
		if (!((TargetEntry *) lfirst(cell))->resjunk)
			names = lappend(names, ((TargetEntry *) lfirst(cell))->resname);
	model->described = describe_lineage(lineage, true, model->relation, names);
}

static void
describe_and_roll_back(void *model)
{
	run_and_roll_back(describe_as_caller, model);
}

/* Gives describe_lineage()'s result, or an object with the member "error". */
PG_FUNCTION_INFO_V1(incql_compiled_lineage);
Datum
incql_compiled_lineage(PG_FUNCTION_ARGS)
{
	Model model = {.code = text_to_cstring(PG_GETARG_TEXT_PP(0)),
				   .relation = text_to_cstring(PG_GETARG_TEXT_PP(1)),
				   .local_names = json_root(PG_GETARG_JSONB_P(2))};
	ErrorData *error = run_in_subtransaction(describe_and_roll_back, &model);
	JsonBuilder failure = {0};

	if (error == NULL)
		PG_RETURN_JSONB_P(model.described);
	json_begin_object(&failure, NULL);
	json_add_text(&failure, "error", error->message);
	PG_RETURN_JSONB_P(json_finish(&failure));
}
