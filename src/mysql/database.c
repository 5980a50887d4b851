/*
 * A MySQL or MariaDB server as a side of verify_database().
 *
 * What MySQL calls a database is a schema here. The side has the one that the server's option
 * dbname names, or else all that the user may see, less the system's.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/errors.h"
#include "compare/database.h"
#include "mysql/address.h"
#include "mysql/database.h"
#include "mysql/reader.h"
#include "mysql/scan.h"
#include "objects/sequences.h"

typedef struct MysqlDatabase
{
	Database database;
	MysqlSession *session;
} MysqlDatabase;

/* A unique index, while its columns are being gathered. */
typedef struct Candidate
{
	DatabaseTable *table;
	List *columns;
	bool is_primary;
	bool is_unfit; /* it has an expression, or a column that may be NULL */
} Candidate;

static char *
column_of(const ListCell *row, int place)
{
	char *value = place < list_length(lfirst(row)) ? list_nth(lfirst(row), place) : NULL;

	return value != NULL ? value : "";
}

/* The catalog compares names in any case, so rows are matched up here and not joined there. */
static List *
catalog_rows_of(Database *database, const char *columns, const char *view, const char *rest)
{
	MysqlSession *session = ((MysqlDatabase *) database)->session;
	const char *only = mysql_session_state(session)->database;

	return mysql_session_rows(
		session,
		psprintf("SELECT table_schema, table_name, %s FROM information_schema.%s"
				 " WHERE table_schema %s %s",
				 columns, view,
				 only != NULL
					 ? psprintf("= %s", mysql_literal(only))
					 : "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')",
				 rest));
}

static char *
table_key(const ListCell *row)
{
	return NAMES_KEY(false, column_of(row, 0), column_of(row, 1));
}

/*
 * The catalog does not list a table on which the user has no privilege, so nothing would miss it.
 * Only one who may read a whole database is told that a table does not exist in it.
 */
static void
require_all_tables_visible(MysqlSession *session, const char *schema)
{
	const char *server = mysql_session_state(session)->server;
	char *name = mysql_identifier(schema);

	if (mysql_session_try(session, psprintf("SELECT 1 FROM %s.`incql: no such table`", name)) !=
		ER_NO_SUCH_TABLE)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE), errpublic(),
				errmsg("server \"%s\" may hide tables of %s from the mapped user", server, name),
				errdetail("The mapped user may not read all of %s, and MySQL does not list the "
						  "tables that it may not.",
						  name),
				errhint("In MySQL, GRANT SELECT ON %s.* to that user.", name));
}

static void
require_schemas_readable(MysqlSession *session)
{
	const char *only = mysql_session_state(session)->database;
	ListCell *row;

	if (only != NULL)
	{
		require_all_tables_visible(session, only);
		return;
	}
	foreach(row, mysql_session_rows(session, "SELECT schema_name FROM information_schema.schemata"
											 " WHERE schema_name NOT IN ('mysql', 'sys',"
											 " 'information_schema', 'performance_schema')"))
		require_all_tables_visible(session, column_of(row, 0));
}

static void
choose_keys(Database *database, InternTable *tables)
{
	InternTable *by_name = intern_create();
	List *candidates = NIL;
	ListCell *cell;

	foreach(cell, catalog_rows_of(database, "index_name, column_name, nullable", "statistics",
								  "AND non_unique = 0 ORDER BY index_name, seq_in_index"))
	{
		char *name = NAMES_KEY(false, column_of(cell, 0), column_of(cell, 1), column_of(cell, 2));
		Candidate *candidate = keyed_get(by_name, name);

		if (candidate == NULL)
		{
			candidate = palloc0(sizeof(Candidate));
			candidate->table = keyed_get(tables, table_key(cell));
			candidate->is_primary = strcmp(column_of(cell, 2), "PRIMARY") == 0;
			keyed_put(by_name, name, candidate);
			candidates = candidate->is_primary ? lappend(candidates, candidate)
											   : lcons(candidate, candidates);
		}
		candidate->columns = lappend(candidate->columns, mysql_name_here(column_of(cell, 3)));

		/* MariaDB adds a hidden column to the keys of a table that keeps its history. */
		candidate->is_unfit |=
			candidate->table == NULL || strcmp(column_of(cell, 4), "YES") == 0 ||
			strings_position(candidate->table->columns, llast(candidate->columns)) < 0;
	}
	foreach(cell, candidates)
	{
		const Candidate *candidate = lfirst(cell);

		if (!candidate->is_unfit &&
			(candidate->is_primary || candidate->table->key == NIL ||
			 list_length(candidate->columns) <= list_length(candidate->table->key)))
			candidate->table->key = candidate->columns;
	}
}

static List *
list_tables(Database *database, const char *schema)
{
	InternTable *by_name = intern_create();
	List *tables = NIL;
	ListCell *row;

	require_schemas_readable(((MysqlDatabase *) database)->session);
	foreach(row, catalog_rows_of(database, "table_type", "tables",
								 "AND table_type NOT IN ('SEQUENCE', 'TEMPORARY')"))
	{
		DatabaseTable *table = palloc(sizeof(DatabaseTable));

		if (schema != NULL && strcmp(column_of(row, 0), schema) != 0)
			continue;
		*table = (DatabaseTable){.schema = column_of(row, 0),
								 .name = column_of(row, 1),
								 .kind = strcmp(column_of(row, 2), "VIEW") == 0 ? TABLE_VIEW
																				: TABLE_PLAIN};
		keyed_put(by_name, table_key(row), table);
		tables = lappend(tables, table);
	}
	foreach(row, catalog_rows_of(database, "column_name", "columns", "ORDER BY ordinal_position"))
	{
		DatabaseTable *table = keyed_get(by_name, table_key(row));

		CHECK_FOR_INTERRUPTS();
		if (table != NULL)
			table->columns = lappend(table->columns, mysql_name_here(column_of(row, 2)));
	}
	choose_keys(database, by_name);
	return tables;
}

static Reader *
open_reader(Database *database, const char *schema, const char *name)
{
	MysqlSession *session = ((MysqlDatabase *) database)->session;
	const char *only = mysql_session_state(session)->database;

	if ((only != NULL && pg_strcasecmp(only, schema) != 0) ||
		!mysql_table_exists(session, schema, name))
		return NULL;
	return mysql_reader_open(session, mysql_table_describe(session, schema, name));
}

/* A counter holds the next value that it will give. One beyond bigint is beyond any sequence. */
static Sequence *
counter(char *schema, char *name, const char *next, int64 step)
{
	Sequence *sequence = palloc0(sizeof(Sequence));

	sequence->schema = schema;
	sequence->name = name;
	sequence->step = step;
	sequence->position = (SequencePosition){strtoll(next, NULL, 10), false, true};
	return sequence;
}

/* The values that it has cached may have been given out. With a step of 0, it counts upwards. */
static Sequence *
mariadb_sequence(MysqlSession *session, char *schema, char *name)
{
	List *rows =
		mysql_session_rows(session, psprintf("SELECT next_not_cached_value, increment FROM %s.%s",
											 mysql_identifier(schema), mysql_identifier(name)));
	const ListCell *row = list_head(rows);

	if (row == NULL)
		elog(ERROR, "sequence \"%s\" has no position", name);

	int64 step = strtoll(column_of(row, 1), NULL, 10);

	mysql_session_release_locks(session);
	return counter(schema, name, column_of(row, 0), step != 0 ? step : 1);
}

/* Counters are outside the snapshot, so each is at least as far on as the rows that are read. */
static List *
list_sequences(Database *database)
{
	InternTable *next_values = intern_create();
	List *sequences = NIL;
	ListCell *row;

	foreach(row, catalog_rows_of(database, "table_type, auto_increment", "tables", ""))
		if (strcmp(column_of(row, 2), "SEQUENCE") == 0)
			sequences = lappend(sequences, mariadb_sequence(((MysqlDatabase *) database)->session,
															column_of(row, 0), column_of(row, 1)));
		else if (strcmp(column_of(row, 2), "VIEW") != 0)
			keyed_put(next_values, table_key(row), column_of(row, 3));
	foreach(row, catalog_rows_of(database, "column_name", "columns",
								 "AND extra LIKE '%auto_increment%' ORDER BY 1, 2"))
	{
		const char *next = keyed_get(next_values, table_key(row));

		if (next == NULL)
			continue;

		SequenceColumn *column = palloc(sizeof(SequenceColumn));
		Sequence *sequence =
			counter(column_of(row, 0), psprintf("%s_%s_seq", column_of(row, 1), column_of(row, 2)),
					next[0] != '\0' ? next : "1", 1);

		*column = (SequenceColumn){.schema = column_of(row, 0),
								   .table = column_of(row, 1),
								   .name = mysql_name_here(column_of(row, 2)),
								   .is_filled = true,
								   .holds_values = true,
								   .is_readable = true};
		sequence->columns = list_make1(column);
		sequences = lappend(sequences, sequence);
	}
	return sequences;
}

static Database *
open_database(const char *server)
{
	static const DatabaseMethods methods = {
		.tables = list_tables, .open_reader = open_reader, .sequences = list_sequences};
	MysqlDatabase *own = palloc(sizeof(MysqlDatabase));
	MysqlSession *session = mysql_session_open(server);
	const MysqlState *state = mysql_session_state(session);

	*own = (MysqlDatabase){
		{.methods = &methods,
		 .server = pstrdup(server),
		 .instance = psprintf("%s/%s", state->system, state->database ? state->database : "")},
		session};
	return &own->database;
}

void
mysql_init_readers(void)
{
	static const DatabaseKind kind = {is_mysql_server, open_database};

	database_kind_register(&kind);
	wrappers_init(&mysql_bypass);
}
