/*
 * Getting at the query tree of a view, or of a statement's text.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "rewrite/prs2lock.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "common/arguments.h"
#include "common/owner.h"
#include "common/query.h"
#include "graph/capture.h"
#include "graph/describe.h"
#include "graph/identity.h"
#include "graph/temp_tables.h"
#include "graph/tracking.h"

static const char *const store_statement =
	"SELECT incql_internal.store_statement_lineage($1, $2, $3, $4)";

/* Column 0 stands for any column. */
static bool
caller_may(Oid relation, int column, AclMode mode)
{
	AclMode on_columns = mode & ACL_ALL_RIGHTS_COLUMN;

	if (pg_class_aclcheck(relation, caller_id(), mode) == ACLCHECK_OK)
		return true;
	return (column == 0 ? pg_attribute_aclcheck_all(relation, caller_id(), on_columns, ACLMASK_ANY)
						: pg_attribute_aclcheck(relation, (AttrNumber) column, caller_id(),
												on_columns)) == ACLCHECK_OK;
}

static void
require_privilege(Oid relation, int column, AclMode mode)
{
	if (!caller_may(relation, column, mode))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for relation %s", relation_name(relation)),
				errdetail("The statement %s it, and the caller may not.",
						  mode == ACL_SELECT ? "reads" : "writes"),
				errhint("Record lineage as the role that runs the statement."));
}

void
require_privileges(const Lineage *lineage)
{
	List *written = NIL;
	ListCell *cell;

	foreach(cell, lineage->writes)
	{
		written = lappend_oid(written, ((Output *) lfirst(cell))->relation);
		require_privilege(llast_oid(written), 0, ACL_INSERT | ACL_UPDATE | ACL_DELETE);
	}
	foreach(cell, lineage->origins)
	{
		const Origin *origin = lfirst(cell);

		if (OidIsValid(origin->relation) &&
			(origin->column != 0 || !list_member_oid(written, origin->relation)))
			require_privilege(origin->relation, origin->column, ACL_SELECT);
	}
}

Jsonb *
describe_view(Oid view_id)
{
	Relation view = try_relation_open(view_id, AccessShareLock);
	Jsonb *described = NULL;

	if (view == NULL)
		return NULL;
	for (int i = 0; view->rd_rules != NULL && i < view->rd_rules->numLocks; i++)
	{
		if (view->rd_rules->rules[i]->event != CMD_SELECT)
			continue;

		/* The cache may be rebuilt while other relations are opened. */
		Query *query = copyObjectImpl(linitial(view->rd_rules->rules[i]->actions));

		described = describe_lineage(lineage_of(query), true, relation_name(view_id),
									 column_names(view_id));
		break;
	}

	/* A schema may have more views than there is room for locks. */
	relation_close(view, AccessShareLock);
	return described;
}

/* NULL if the view is gone, or if rights are checked and the caller may not read it. */
PG_FUNCTION_INFO_V1(incql_view_lineage);
Datum
incql_view_lineage(PG_FUNCTION_ARGS)
{
	Jsonb *described = describe_view(PG_GETARG_OID(0));
	bool checks_rights = PG_GETARG_BOOL(1);

	if (described == NULL || (checks_rights && !caller_may(PG_GETARG_OID(0), 0, ACL_SELECT)))
		PG_RETURN_NULL();
	PG_RETURN_JSONB_P(described);
}

static void
refuse_statement(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot record the lineage of this statement"), errdetail("%s", detail),
			errhint("Give one SELECT, INSERT, UPDATE, DELETE, MERGE or CREATE TABLE AS."));
}

/* Makes an error's position point into the statement, rather than into the call. */
static void
locate_error(void *statement)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(statement);
	}
}

Query *
analyse_statement(char *statement, void (*adjust)(Node *, void *), void *argument)
{
	ErrorContextCallback callback = {error_context_stack, locate_error, statement};
	Oid *parameter_types = NULL;
	int parameters = 0;

	error_context_stack = &callback;

	List *parsed = pg_parse_query(statement);

	if (list_length(parsed) != 1)
		refuse_statement(psprintf("The text holds %d statements.", list_length(parsed)));
	if (adjust != NULL)
		adjust(linitial_node(RawStmt, parsed)->stmt, argument);

	Query *query =
		parse_analyze_varparams(linitial(parsed), statement, &parameter_types, &parameters, NULL);

	error_context_stack = callback.previous;
	return query;
}

/* The table need not exist yet. */
static Jsonb *
describe_creation(const Lineage *lineage, const Query *query, const IntoClause *into)
{
	Oid schema = RangeVarGetAndCheckCreationNamespace(into->rel, NoLock, NULL);
	Oid existing = get_relname_relid(into->rel->relname, schema);
	List *names = NIL;
	ListCell *cell;

	if (OidIsValid(existing) && get_rel_relkind(existing) != RELKIND_MATVIEW)
		require_privilege(existing, 0, ACL_INSERT);
	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);

		if (!target->resjunk)
			names = lappend(names, target->resno <= list_length(into->colNames)
									   ? strVal(list_nth(into->colNames, target->resno - 1))
									   : target->resname);
	}
	return describe_lineage(
		lineage, true, local_relation_name(get_namespace_name_or_temp(schema), into->rel->relname),
		names);
}

/* The text is analysed with the caller's rights and search_path. */
PG_FUNCTION_INFO_V1(incql_record_lineage);
Datum
incql_record_lineage(PG_FUNCTION_ARGS)
{
	char *statement = required_text(fcinfo, 0, "statement");
	bool keeps_sql = !PG_ARGISNULL(3) && PG_GETARG_BOOL(3);
	Query *query = analyse_statement(statement, NULL, NULL);
	IntoClause *into = NULL;

	if (query->commandType == CMD_UTILITY && IsA(query->utilityStmt, CreateTableAsStmt))
	{
		into = ((CreateTableAsStmt *) query->utilityStmt)->into;
		query = (Query *) ((CreateTableAsStmt *) query->utilityStmt)->query;
	}
	if (query->commandType == CMD_UTILITY)
		refuse_statement(
			psprintf("%s has no query to read.", CreateCommandName(query->utilityStmt)));

	Lineage *lineage = lineage_of(query);

	require_privileges(lineage);

	/* What is remembered of a temporary table must go when the table does. */
	tracking_watch_ddl();

	Jsonb *described = into != NULL ? describe_creation(lineage, query, into)
									: describe_lineage(lineage, lineage->writes == NIL, NULL, NIL);
	Rows *stored =
		query_write(store_statement,
					ARGS(arg_jsonb(through_temp_tables(described, STATEMENT_CLAIMED)),
						 arg_text(optional_text(fcinfo, 1)), arg_text(optional_text(fcinfo, 2)),
						 arg_text(keeps_sql ? statement : NULL)));

	PG_RETURN_INT64(rows_int8(stored, 0, 0));
}
