/*
 * The files that the command writes.
 */
#ifndef INCQL_CLI_OUTPUT_H
#define INCQL_CLI_OUTPUT_H

#include "sql.h"

/* Ends the program unless the file can be written. That is better known before the comparison. */
extern void output_require_writable(const char *path);

/* Replaces the file with a query's lines, whole or not at all. "-" is standard output. */
extern void output_write(PGconn *store, const char *path, bool is_private, const char *query,
						 Params params);

#endif
