/*
 * Runs of sets: all the tables of two schemas, or comparisons that a user has named.
 */
#ifndef INCQL_SCHEMA_H
#define INCQL_SCHEMA_H

#include "verify/request.h"

extern bool assertion_is_set(const char *name);

/* Opens a run of each member. For a schema, the tables are looked up anew. */
extern int64 set_open_again(const Request *request);

#endif
