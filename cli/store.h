/*
 * The store: a directory with a private server, in which the evidence is kept between runs.
 */
#ifndef INCQL_CLI_STORE_H
#define INCQL_CLI_STORE_H

#include "sql.h"

#define STORE_HELP                                                                                 \
	"      --store=DIRECTORY    where the evidence is kept (default: $INCQL_STORE, or\n"           \
	"                           ~/.local/share/incql, or for root /var/lib/incql)\n"

/* For the other servers. They are gone when this program ends. */
typedef struct Passwords
{
	const char *pgpass; /* in that file's format */
	const char *mysql;	/* or NULL */
} Passwords;

/*
 * Starts the server, and connects as a role that is named after the user. A NULL directory is the
 * default one. The session has the functions of store.sql.
 */
extern PGconn *store_open(const char *directory, bool may_create, Passwords passwords);

#endif
