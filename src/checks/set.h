/*
 * Runs of sets: all the tables of two schemas, or checks that a user has named.
 */
#ifndef INCQL_CHECK_SET_H
#define INCQL_CHECK_SET_H

#include "checks/request.h"

/* From the arguments of verify_schema(). */
extern RunDraft *set_draft_of_schemas(FunctionCallInfo fcinfo);

extern RunDraft *set_draft_by_name(const Request *request);

/*
 * For a set of two schemas or two databases: by side, the names of the tables that a rerun would
 * compare and the last run did not list. It stores nothing.
 */
extern void set_find_new_tables(const char *assertion, List *names[SIDES]);

#endif
