/*
 * Running statements. An error ends the program.
 */
#ifndef INCQL_CLI_SQL_H
#define INCQL_CLI_SQL_H

#include "libpq-fe.h"

typedef struct Params
{
	int count;
	const char *const *values;
} Params;

#define NO_PARAMS ((Params){0, NULL})
#define PARAMS(...)                                                                                \
	((Params){lengthof(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__}})

/* Without parameters there may be several statements. */
extern PGresult *sql_rows(PGconn *connection, const char *statement, Params params);
extern void sql_run(PGconn *connection, const char *statement, Params params);

/* The first column of the first row; NULL if there is none, or it is NULL. */
extern char *sql_value(PGconn *connection, const char *statement, Params params);
extern bool sql_is_true(PGconn *connection, const char *statement, Params params);

/* Writes the first column of each row as a line, as the rows arrive. */
extern void sql_print(PGconn *connection, FILE *file, const char *statement, Params params);

#endif
