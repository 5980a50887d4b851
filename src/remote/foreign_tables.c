/*
 * What another server's catalog says of the relation behind a table of postgres_fdw.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/lsyscache.h"

#include "common/relations.h"
#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "remote/foreign_tables.h"

typedef struct Visit
{
	Oid foreign_table;
	Oid user;
	Remote *remote;
} Visit;

static const char *const select_columns =
	"SELECT c.oid, c.relkind, a.attname,"
	"       CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END,"
	"       CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE a.atttypmod END"
	" FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
	" LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
	" LEFT JOIN pg_type t ON t.oid = a.atttypid"
	" WHERE n.nspname = $1 AND c.relname = $2 ORDER BY a.attnum";

/*
 * Whether it has a policy; whether any table has; and a view's columns, if it calls a function.
 * row_security_active() also knows of a policy that is newer than our snapshot.
 */
static const char *const select_policies =
	"WITH RECURSIVE used (class, id) AS ("
	"    SELECT 'pg_class'::regclass::oid, $1::oid"
	"    UNION"
	"    SELECT d.refclassid, d.refobjid FROM used u"
	"    JOIN pg_rewrite r ON r.ev_class = u.id AND u.class = 'pg_class'::regclass"
	"    JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid)"
	" SELECT row_security_active($1::oid), "
	"    EXISTS (SELECT FROM pg_class"
	"            WHERE relkind IN ('r', 'p') AND (relrowsecurity OR row_security_active(oid))),"
	"    (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute"
	"     WHERE attrelid = $1::oid AND attnum > 0 AND has_column_privilege(attrelid, attnum, "
	"'SELECT')"
	"       AND EXISTS (SELECT FROM used"
	"                   WHERE class IN ('pg_proc'::regclass, 'pg_operator'::regclass)))";

bool
is_postgres_fdw_table(Oid relation)
{
	return get_rel_relkind(relation) == RELKIND_FOREIGN_TABLE &&
		   is_postgres_fdw_server(GetForeignTable(relation)->serverid);
}

static char *
option_or(const List *options, const char *name, char *otherwise)
{
	ListCell *cell;

	foreach(cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return otherwise;
}

char *
real_column_name(Oid foreign_table, AttrNumber column)
{
	return option_or(GetForeignColumnOptions(foreign_table, column), "column_name",
					 get_attname(foreign_table, column, false));
}

static void
connect_for(void *argument)
{
	Visit *visit = argument;

	visit->remote = remote_open_as(GetForeignTable(visit->foreign_table)->serverid, visit->user);
}

static RealRelation *
look_up(const Visit *visit)
{
	Oid table = visit->foreign_table;
	List *options = GetForeignTable(table)->options;
	char *schema = option_or(options, "schema_name", get_namespace_name(get_rel_namespace(table)));
	char *name = option_or(options, "table_name", get_rel_name(table));
	RemoteRows *rows = remote_query(visit->remote, select_columns, list_make2(schema, name));

	if (rows->count == 0)
		return NULL;

	RealRelation *relation = palloc(sizeof(RealRelation));

	*relation = (RealRelation){visit->remote,
							   schema,
							   name,
							   name_on_server(schema, name, NULL),
							   (Oid) remote_int8(rows, 0, 0),
							   remote_char(rows, 0, 1),
							   NIL};
	for (int i = 0; i < rows->count && remote_text(rows, i, 2) != NULL; i++)
	{
		RealColumn *column = palloc(sizeof(RealColumn));

		*column = (RealColumn){remote_text(rows, i, 2), (Oid) remote_int8(rows, i, 3),
							   (int32) remote_int8(rows, i, 4)};
		relation->columns = lappend(relation->columns, column);
	}
	return relation;
}

RealRelation *
real_relation(Oid foreign_table, Oid user)
{
	Visit visit = {foreign_table, user, NULL};

	return run_in_subtransaction(connect_for, &visit) == NULL ? look_up(&visit) : NULL;
}

RemoteRows *
real_relation_query(const RealRelation *relation, const char *sql)
{
	RemoteRows *rows =
		remote_query(relation->remote, psprintf("SET LOCAL lock_timeout = '10s'; %s", sql), NIL);

	remote_release_locks(relation->remote);
	return rows;
}

static void
explain_visit(void *table)
{
	errcontext("while asking whether row-level security hides rows of %s, which is not needed if "
			   "its foreign server has options '-c row_security=off'",
			   (char *) table);
}

/*
 * A view's policies go by its owner, and planning it raises the error. Those of a table that one of
 * its functions reads are met only by running it.
 */
static void
ask_about_policies(void *argument)
{
	Visit *visit = argument;
	char *name = qualified_name(visit->foreign_table);
	ErrorContextCallback context = {error_context_stack, explain_visit, name};

	error_context_stack = &context;
	connect_for(visit);

	RealRelation *relation = look_up(visit);

	if (relation == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the other server's catalog does not have the relation behind %s", name));

	RemoteRows *rows =
		remote_query(visit->remote, select_policies, list_make1(psprintf("%u", relation->oid)));
	const char *columns = remote_text(rows, 0, 2);

	if (remote_bool(rows, 0, 0))
		report_hidden_rows(name);
	if (relation->kind == RELKIND_VIEW && remote_bool(rows, 0, 1))
		(void) real_relation_query(
			relation, columns != NULL
						  ? psprintf("SELECT count(ROW(%s)) FROM %s", columns, relation->name)
						  : psprintf("SELECT FROM %s LIMIT 0", relation->name));
	error_context_stack = context.previous;
}

/* Of several values the last counts. The server itself then raises the error. */
static bool
turns_row_security_off(Oid server)
{
	const char *options = option_or(GetForeignServer(server)->options, "options", "");
	const char *last = NULL;

	while ((options = strstr(options, "row_security=")) != NULL)
		last = options += strlen("row_security=");
	return last != NULL && strncmp(last, "off", strlen("off")) == 0;
}

void
require_no_hidden_rows(Oid foreign_table, Oid user)
{
	if (is_postgres_fdw_table(foreign_table) &&
		!turns_row_security_off(GetForeignTable(foreign_table)->serverid))
		remote_scope_run(ask_about_policies, &(Visit){foreign_table, user, NULL});
}
