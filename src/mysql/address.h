/*
 * Where a foreign server's MySQL is, and who may connect to it.
 */
#ifndef INCQL_MYSQL_ADDRESS_H
#define INCQL_MYSQL_ADDRESS_H

#include "foreign/foreign.h"

#include "mysql/client.h"

extern bool is_mysql_fdw_server(Oid server);

/* Of mysql_fdw, or of our own wrapper incql_mysql. */
extern bool is_mysql_server(Oid server);

/* From a list of DefElem; NULL if it is not there. */
extern const char *option_named(const List *options, const char *name);

/*
 * Through a foreign table, a role reaches what mysql_fdw would let it reach. By the server's name,
 * one that is not a superuser must also authenticate with its own password.
 */
extern MysqlAddress mysql_address(const ForeignServer *server, Oid user, bool is_by_name);

#endif
