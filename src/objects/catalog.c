/*
 * Asking a side's catalog, in this database or on another PostgreSQL server.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/query.h"
#include "common/subtransaction.h"
#include "compare/database.h"
#include "objects/catalog.h"

typedef struct LocalQuery
{
	const char *sql;
	const char *argument;
	List *values;
} LocalQuery;

static void
keep_value(TupleTableSlot *row, void *argument)
{
	LocalQuery *query = argument;

	query->values = lappend(query->values, TextDatumGetCString(row->tts_values[0]));
}

static void
run_query(void *argument)
{
	LocalQuery *query = argument;

	query_as_caller(query->sql, ARGS(arg_text(query->argument)), keep_value, query);
}

static List *
query_here(Catalog *catalog, const char *sql, const char *argument)
{
	LocalQuery query = {sql, argument, NIL};

	run_and_roll_back(run_query, &query);
	return query.values;
}

Catalog *
catalog_local(void)
{
	static const CatalogMethods methods = {.query = query_here};
	static Catalog local = {&methods, PG_VERSION_NUM, NULL};

	return &local;
}

static List *
query_there(Catalog *catalog, const char *sql, const char *argument)
{
	RemoteRows *rows =
		remote_query(catalog->remote, sql, argument != NULL ? list_make1((char *) argument) : NIL);
	List *values = NIL;

	remote_release_locks(catalog->remote);
	require_sound_answer(rows->columns == 1);
	for (int i = 0; i < rows->count; i++)
		values = lappend(values, remote_text(rows, i, 0));
	return values;
}

typedef struct OtherCatalog
{
	Catalog catalog;
	Database *database;
} OtherCatalog;

static List *
other_sequences(Catalog *catalog)
{
	Database *database = ((OtherCatalog *) catalog)->database;

	return database->methods->sequences(database);
}

static Catalog *
catalog_of_other_engine(Database *database)
{
	static const CatalogMethods methods = {.sequences = other_sequences};
	OtherCatalog *other = palloc(sizeof(OtherCatalog));

	*other = (OtherCatalog){{.methods = &methods}, database};
	return &other->catalog;
}

Catalog *
catalog_of_server(const char *server)
{
	static const CatalogMethods methods = {.query = query_there};
	Database *database = database_open(server);

	if (!database->is_postgres)
		return catalog_of_other_engine(database);

	Catalog *catalog = palloc(sizeof(Catalog));
	Remote *remote = remote_open(server);

	*catalog = (Catalog){&methods, remote_state(remote)->version, remote};
	return catalog;
}

List *
catalog_rows(Catalog *catalog, const char *sql, const char *argument)
{
	List *rows = catalog->methods->query(
		catalog, psprintf("SELECT to_jsonb(answer)::text FROM (%s) answer", sql), argument);
	ListCell *cell;

	foreach(cell, rows)
	{
		char *text = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		require_sound_answer(text != NULL);
		lfirst(cell) = json_root(json_parse(text));
		pfree(text);
	}
	return rows;
}

void
require_sound_answer(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("a catalog has given an incomplete description of an object"),
				errdetail("The object was dropped meanwhile, or the server is not PostgreSQL."),
				errhint("Run the check again."));
}

char *
row_required(const JsonbValue *row, const char *column)
{
	char *text = row_text(row, column);

	require_sound_answer(text != NULL);
	return text;
}
