/*
 * The reader of a MySQL table that has no foreign table.
 *
 * It runs the queries of a local table, with mysql_rows() in the table's place. So a user's filters
 * and expressions are PostgreSQL's, and are evaluated here.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/relations.h"
#include "compare/reader_local.h"
#include "mysql/reader.h"

typedef struct MysqlReader
{
	Reader reader;
	MysqlSession *session;
	MysqlTable *table;
	TimestampTz moment;
} MysqlReader;

char *
mysql_name_here(const char *name)
{
	return pnstrdup(name, pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1));
}

static List *
column_names(Reader *reader)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, ((MysqlReader *) reader)->table->columns)
		names = lappend(names, mysql_name_here(((MysqlColumn *) lfirst(cell))->name));
	return names;
}

static Survey *
survey(Reader *reader, const RowSet *rows)
{
	Statement statement = deparse_survey(rows);
	Survey *result = NULL;

	query_as_caller(statement.sql, statement.args, keep_survey, &result);
	return result;
}

static void
fetch_keys(Reader *reader, const RowSet *rows, RowCallback callback, void *argument)
{
	Statement statement = deparse_keys(rows);

	query_as_caller(statement.sql, statement.args, callback, argument);
}

static RelationSize
estimate(Reader *reader)
{
	const MysqlTable *table = ((MysqlReader *) reader)->table;

	return (RelationSize){table->rows, table->bytes, !table->is_view};
}

static Jsonb *
layout(Reader *reader)
{
	const MysqlReader *own = (MysqlReader *) reader;
	StringInfoData definition;
	ListCell *cell;

	initStringInfo(&definition);
	foreach(cell, own->table->columns)
	{
		const MysqlColumn *column = lfirst(cell);

		appendStringInfo(&definition, "%s %s %s;", mysql_identifier(column->name),
						 column->definition, column->charset != NULL ? column->charset : "");
	}
	return layout_create(reader->instance, InvalidOid, own->table->sql, definition.data,
						 psprintf("%s %s", own->table->engine, own->table->created));
}

static LayoutChange
changed_since(Reader *reader, const Jsonb *earlier)
{
	return layouts_compare(layout(reader), InvalidOid, earlier);
}

static void
renew(Reader *reader)
{
	mysql_session_renew_snapshot(((MysqlReader *) reader)->session);
}

static TimestampTz
moment(Reader *reader, TimestampTz local_moment)
{
	return ((MysqlReader *) reader)->moment;
}

static bool
blocks_commit(Reader *reader)
{
	return false;
}

static const ReaderMethods methods = {
	.columns = column_names,
	.describe = local_describe,
	.survey = survey,
	.fetch_rows = local_fetch_rows,
	.fetch_keys = fetch_keys,
	.estimate = estimate,
	.layout = layout,
	.changed_since = changed_since,
	.renew = renew,
	.moment = moment,
	.blocks_commit = blocks_commit,
};

static char *
from_item(const char *name, const char *server, const MysqlTable *table)
{
	List *names = NIL;
	List *definitions = NIL;
	ListCell *cell;

	foreach(cell, table->columns)
	{
		const MysqlColumn *column = lfirst(cell);

		names = lappend(names, quote_literal_cstr(column->name));
		definitions = lappend(
			definitions,
			psprintf("%s %s", quote_identifier(mysql_name_here(column->name)),
					 format_type_with_typemod(column->own_type,
											  column->own_type == BITOID ? column->bits : -1)));
	}
	return psprintf("incql_internal.mysql_rows(%s, %s, %s, %s, ARRAY[%s]) AS %s (%s)",
					quote_literal_cstr(name), quote_literal_cstr(server),
					quote_literal_cstr(table->database), quote_literal_cstr(table->name),
					strings_join(names, ", "), quote_identifier(mysql_name_here(table->name)),
					strings_join(definitions, ", "));
}

Reader *
mysql_reader_open(MysqlSession *session, MysqlTable *table)
{
	const MysqlState *state = mysql_session_state(session);
	MysqlReader *own = palloc(sizeof(MysqlReader));
	char *name = name_on_server(table->database, table->name, state->server);

	/* The catalog leaves out the columns that the user may not read, and this refuses them. */
	(void) mysql_session_rows(session, psprintf("SELECT * FROM %s LIMIT 0", table->sql));
	mysql_session_release_locks(session);

	*own = (MysqlReader){.reader = {.methods = &methods,
									.name = name,
									.from = from_item(name, state->server, table),
									.instance = psprintf("%s/%s", state->system, table->database),
									.capabilities = READER_TAKES_CONDITIONS | READER_STREAMS,
									.point.rows_fetched = true},
						 .session = session,
						 .table = table,
						 .moment = state->moment};
	return &own->reader;
}
