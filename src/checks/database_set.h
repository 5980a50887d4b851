/*
 * Runs of the set that compares two databases.
 */
#ifndef INCQL_CHECKS_DATABASE_SET_H
#define INCQL_CHECKS_DATABASE_SET_H

#include "checks/tables.h"

/* From the arguments of verify_database(). */
extern RunDraft *set_draft_of_databases(FunctionCallInfo fcinfo);

extern bool set_is_of_databases(const StoredSet *stored);
extern RunDraft *database_set_draft_again(const Request *request, const StoredSet *stored);

/* As table_set_find_new(). */
extern void database_set_find_new(TableSet tables, List *names[SIDES]);

#endif
