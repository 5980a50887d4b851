/*
 * A PostgreSQL database as a side of a comparison.
 */
#ifndef INCQL_DATABASE_POSTGRES_H
#define INCQL_DATABASE_POSTGRES_H

#include "compare/database.h"

/* Given NULL for a server, it opens this database. */
extern const DatabaseKind postgres_database_kind;

#endif
