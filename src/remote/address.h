/*
 * Where a foreign server is, and who may connect to it. For src/remote only.
 */
#ifndef INCQL_REMOTE_ADDRESS_H
#define INCQL_REMOTE_ADDRESS_H

#include "foreign/foreign.h"

typedef struct Address
{
	const char **keywords; /* for PQconnectStartParams() */
	const char **values;
	int timeout; /* for connecting, in seconds; 0 or less for none */
	bool needs_password;
} Address;

/* It raises unless the server is PostgreSQL, and the caller has USAGE on it. */
extern ForeignServer *server_to_use(const char *name);

/* It raises unless the user has a mapping, with a password where one is needed. */
extern Address address_of(const ForeignServer *server, Oid user, bool for_replication);

extern void report_password_required(const char *server, const char *detail);

#endif
