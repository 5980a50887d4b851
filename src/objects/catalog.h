/*
 * One side's database, as far as it is not rows of tables: definitions, sequences and large
 * objects.
 */
#ifndef INCQL_OBJECTS_CATALOG_H
#define INCQL_OBJECTS_CATALOG_H

#include "common/json.h"
#include "remote/connection.h"

/* A condition on a schema's name: it is neither the server's nor this extension's. */
#define IS_USERS_SCHEMA(name)                                                                      \
	"(" name " !~ '^pg_' AND " name " NOT IN ('information_schema', 'incql', 'incql_internal'))"

/*
 * The rows of pg_depend that say what an object depends on, and what depends on it. A database that
 * was just restored has no true statistics, and the planner would then pick the wrong index, or
 * none, for a lookup that is made once for each object. OFFSET 0 leaves it only the right one.
 */
#define DEPENDENCIES_OF(catalog, id)                                                               \
	"(SELECT * FROM pg_depend WHERE classid = " catalog " AND objid = " id " OFFSET 0)"
#define DEPENDENTS_OF(catalog, id)                                                                 \
	"(SELECT * FROM pg_depend WHERE refclassid = " catalog " AND refobjid = " id " OFFSET 0)"

/* A condition on an object: it was not made by an extension's script. */
#define IS_IN_NO_EXTENSION(catalog, id)                                                            \
	"NOT EXISTS (SELECT FROM " DEPENDENCIES_OF("'" catalog "'::regclass",                          \
											   id) " e WHERE e.deptype = 'e')"

/* A table or a sequence of another extension's whose content is the user's, so that a dump has it.
 */
#define IS_DUMPED_FOR_EXTENSION(id)                                                                \
	id " IN (SELECT unnest(extconfig) FROM pg_extension WHERE extname <> 'pg_incql_evidence')"

typedef struct Catalog
{
	const struct CatalogMethods *methods;
	int version;	/* server_version_num; 0 if the server is not PostgreSQL */
	Remote *remote; /* NULL unless it is read through a connection of ours */
} Catalog;

/* They are called in the sandbox. */
typedef struct CatalogMethods
{
	/*
	 * Runs a SELECT of one text column under the side's snapshot, with search_path and the output
	 * settings pinned, and returns its values. $1 is text, if there is an argument. Afterwards it
	 * holds none of the statement's locks, as a database may have more objects than there is room
	 * for locks. NULL if the server is not PostgreSQL.
	 */
	List *(*query)(Catalog *catalog, const char *sql, const char *argument);

	/*
	 * For a server that is not PostgreSQL, and NULL otherwise: whatever numbers its rows, as a list
	 * of Sequence (see sequences.h), each with its position and the columns that it fills.
	 */
	List *(*sequences)(Catalog *catalog);
} CatalogMethods;

/* This database's, with the current user's rights. */
extern Catalog *catalog_local(void);

/* That of a foreign server's database. It lasts as long as the scope's connection. */
extern Catalog *catalog_of_server(const char *server);

/*
 * The rows of a SELECT, each as a JsonbValue * that has its columns as members. An OID is a string
 * there. The statement must run on every supported version, with built-in functions alone.
 */
extern List *catalog_rows(Catalog *catalog, const char *sql, const char *argument);

static inline char *
row_text(const JsonbValue *row, const char *column)
{
	return json_text(json_get(row, column));
}

/* An answer comes from another server, so nothing about it can be assumed. These raise an error. */
extern void require_sound_answer(bool condition);
extern char *row_required(const JsonbValue *row, const char *column);

static inline bool
row_is(const JsonbValue *row, const char *column)
{
	return json_is_true(json_get(row, column));
}

#endif
