/*
 * One side of a comparison, from the URI or connection string that names it.
 */
#ifndef INCQL_CLI_SIDE_H
#define INCQL_CLI_SIDE_H

#include "pqexpbuffer.h"

#include "store.h"

typedef struct Side
{
	bool is_mysql;
	char *host;
	char *port;
	char *database;
	char *user;
	char *password; /* or NULL */

	/* What else the store's server needs to connect as we did: keywords and values, in turn. */
	int option_count;
	char **options;
} Side;

/* For PostgreSQL it connects, which settles every default and the password. "role" is for errors.
 */
extern Side side_resolve(const char *role, const char *uri, bool may_prompt);

extern Passwords sides_passwords(const Side *source, const Side *target);

/* Declares the foreign server and the user mapping, without the password. Returns the server's
 * name. */
extern char *side_declare(PGconn *store, const Side *side);

#endif
