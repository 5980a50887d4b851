/*
 * Choosing the way to a database by its foreign server.
 */
#include "postgres.h"

#include "foreign/foreign.h"

#include "common/arguments.h"
#include "compare/database_postgres.h"

#define MOST_KINDS 8

static const DatabaseKind *kinds[MOST_KINDS] = {&postgres_database_kind};
static int kind_count = 1;

void
database_kind_register(const DatabaseKind *kind)
{
	if (kind_count == MOST_KINDS)
		elog(ERROR, "too many kinds of database");
	kinds[kind_count++] = kind;
}

Database *
database_open(const char *name)
{
	if (name == NULL)
		return postgres_database_kind.open(NULL);

	ForeignServer *server = GetForeignServerByName(name, false);

	for (int i = 0; i < kind_count; i++)
		if (kinds[i]->accepts(server->serverid))
			return kinds[i]->open(name);
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot read the catalog of server \"%s\"", name),
			errdetail("Its foreign data wrapper is \"%s\".",
					  GetForeignDataWrapper(server->fdwid)->fdwname),
			errhint("Create the server with postgres_fdw, or for MySQL with incql_mysql. Otherwise "
					"import its "
					"tables, and call incql.verify_schema()."));
}

void
require_two_databases(const char *source_instance, const char *target_instance)
{
	require_valid(strcmp(source_instance, target_instance) != 0,
				  "source and target are the same database", "A database always matches itself.",
				  "Check the foreign servers' host, port and dbname. To compare two schemas of "
				  "this database, call incql.verify_schema().");
}
