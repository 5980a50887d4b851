/*
 * A whole database as one side of a comparison: this one, or the one behind a foreign server.
 *
 * A table of another server is named "schema.table@server" wherever a relation is named: see
 * name_on_server(). reader_open() takes such a name, so a stored definition is all that is needed
 * to read the table again. All of this is used inside remote_scope_run().
 */
#ifndef INCQL_DATABASE_H
#define INCQL_DATABASE_H

#include "compare/reader.h"

/* Only a plain table is sure to be compared. The others are if they are paired with one. */
typedef enum TableKind
{
	TABLE_PLAIN, /* a partitioned table and a materialized view too */
	TABLE_VIEW,
	TABLE_FOREIGN,
	TABLE_OF_EXTENSION, /* its rows come from the extension's script, and not from a dump */
	TABLE_UNPOPULATED,	/* a materialized view */
	TABLE_KINDS
} TableKind;

/* The names are as they are stored, and the lists hold char *. */
typedef struct DatabaseTable
{
	char *schema;
	char *name;
	TableKind kind;
	List *columns;
	List *key; /* the primary key, or the narrowest unique one that cannot be NULL; or NIL */

	/* The partitioned tables that it is part of. */
	List *ancestor_schemas;
	List *ancestor_names;
} DatabaseTable;

typedef struct Database
{
	const struct DatabaseMethods *methods;
	const char *server;	  /* the foreign server's name; NULL for this database */
	const char *instance; /* the same for two sides only if they are one database */
	bool is_postgres;
} Database;

typedef struct DatabaseMethods
{
	/* Of DatabaseTable: those of one schema, or with NULL of all but the system's and ours. */
	List *(*tables)(Database *database, const char *schema);

	/* NULL if there is no such table. The reader's name is the table's name_on_server(). */
	Reader *(*open_reader)(Database *database, const char *schema, const char *table);

	/* For a server that is not PostgreSQL: as objects/catalog.h describes it. */
	List *(*sequences)(Database *database);
} DatabaseMethods;

/* A kind of foreign server. */
typedef struct DatabaseKind
{
	bool (*accepts)(Oid server);

	/* It checks the caller's rights. Within a scope, all that it opens read one snapshot. */
	Database *(*open)(const char *server);
} DatabaseKind;

extern void database_kind_register(const DatabaseKind *kind);

/* With NULL, this database. */
extern Database *database_open(const char *server);

/* Raises an error if they are the same database. */
extern void require_two_databases(const char *source_instance, const char *target_instance);

#endif
