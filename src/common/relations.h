/*
 * What the catalogs say of a user's relation, and of those that its rows come from.
 */
#ifndef INCQL_RELATIONS_H
#define INCQL_RELATIONS_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

extern char *qualified_name(Oid relation);

/* "schema.table@server", each part quoted where need be. Without a server, a qualified_name(). */
extern char *name_on_server(const char *schema, const char *table, const char *server);

/* Whether an older server prints the name bare, and a later one takes that for something else. */
extern bool is_newly_reserved(const char *name);
#define NEWLY_RESERVING_VERSION 160000

/* As quote_identifier(), for a query that a server of a later version may run. */
extern const char *quote_column(const char *name);

/* Takes such a name apart. It gives false, and sets nothing, if the name has no server. */
extern bool split_name_on_server(const char *name, char **schema, char **table, char **server);
extern bool is_name_on_server(const char *name);

/* From a qualified_name(). Gives InvalidOid if there is none, and missing_ok. */
extern Oid relation_named(const char *qualified, bool missing_ok);

/* The same for a relation that may be missing, and whose schema the caller need not be able to use.
 */
extern Oid find_relation(const char *qualified);

/* The same, if the caller may read it. The name cannot pass to another relation while it is locked.
 */
extern Oid lock_relation_named(const char *qualified);

extern bool may_read_some_column(Oid relation);

/* Raises the server's own error unless the caller may. */
extern void require_readable(Oid relation);

/* Returns the column's base type. */
extern Oid require_column(const char *relation_name, const char *name);

/* The names of its columns, in their order. */
extern List *relation_columns(Oid relation);

/* The columns of its primary key if the caller may read those, or else all that the caller may. */
extern List *row_identity_columns(Oid relation);

/* Its present storage; InvalidOid if it has none, or is gone. */
extern Oid relation_filenode(Oid relation);

/* Whether this transaction holds a lock on it that a writer takes. */
extern bool may_have_written(Oid relation);

/* Whether it is a kind of relation that a check can read. */
extern bool relkind_has_rows(char kind);

/* The OIDs of the relation and of all beneath it, through inheritance and views, in order. */
extern List *relations_beneath(Oid relation, LOCKMODE mode);

/* A foreign table, and the role whose user mapping it is read through. */
typedef struct TableAndUser
{
	Oid table;
	Oid user;
} TableAndUser;

/* Adds one, unless the list has it. */
extern List *append_table_and_user(List *list, Oid table, Oid user);

/* Of TableAndUser: those beneath a relation, which is locked, when the current user reads it. */
extern List *foreign_tables_with_users(Oid relation);

/* Whether row-level security would hide rows from the current user, there or beneath its views. */
extern bool row_security_applies(Oid relation);

extern bool is_postgres_fdw_server(Oid server);

#endif
