/*
 * Finding a user's tables, and surviving the errors of reading them.
 */
#ifndef INCQL_SANDBOX_H
#define INCQL_SANDBOX_H

#include "common/user_tables.h"

/*
 * Runs work in a subtransaction and the current memory context. Returns its error, or NULL. A
 * cancellation is not caught.
 */
extern ErrorData *attempt(void (*work)(void *), void *argument);

extern bool error_is_row_security(const ErrorData *error);

/* From a qualified_name(). Gives InvalidOid if there is none, and missing_ok. */
extern Oid relation_named(const char *qualified, bool missing_ok);

/* Returns the column's base type. */
extern Oid require_column(const char *relation_name, const char *name);

#endif
