/*
 * What another server's catalog says of the relation behind a table of postgres_fdw.
 *
 * This transaction may hold locks there through the wrapper, and a wait for those would never end.
 * So the catalog is read without locks, and the few queries that need one wait only so long.
 */
#ifndef INCQL_REMOTE_FOREIGN_TABLES_H
#define INCQL_REMOTE_FOREIGN_TABLES_H

#include "remote/connection.h"

typedef struct RealColumn
{
	char *name;
	Oid type; /* of a domain, its base */
	int32 modifier;
} RealColumn;

typedef struct RealRelation
{
	Remote *remote;
	char *schema;
	char *table;
	char *name; /* qualified and quoted */
	Oid oid;
	char kind;
	List *columns; /* of RealColumn */
} RealRelation;

extern bool is_postgres_fdw_table(Oid relation);

/* The name that a column of the foreign table has there. */
extern char *real_column_name(Oid foreign_table, AttrNumber column);

/*
 * Through the mapping of the user with whose rights the table is read, which the caller has
 * checked. NULL if the server cannot be reached or has no such relation: reading the table will say
 * why.
 */
extern RealRelation *real_relation(Oid foreign_table, Oid user);

/* A query that locks the relation, and holds no lock afterwards. */
extern RemoteRows *real_relation_query(const RealRelation *relation, const char *sql);

/* Raises an error if row-level security there hides rows of the table from that user. */
extern void require_no_hidden_rows(Oid foreign_table, Oid user);

#endif
