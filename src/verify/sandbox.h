/*
 * The conditions under which a user's tables and SQL are read.
 */
#ifndef INCQL_SANDBOX_H
#define INCQL_SANDBOX_H

#include "nodes/pg_list.h"

/*
 * Runs work as the current user, who cannot change roles; read-only; with settings pinned; with an
 * error wherever row-level security would hide rows; and under one new snapshot, taken after these
 * relations (a list of OIDs) are locked.
 */
extern void sandbox_run(const List *relations, void (*work)(void *), void *argument);

/*
 * Runs work in a subtransaction and the current memory context. Returns its error, or NULL. A
 * cancellation is not caught.
 */
extern ErrorData *attempt(void (*work)(void *), void *argument);

extern bool error_is_row_security(const ErrorData *error);

/* Raises the server's own error unless the caller may read some column of the relation. */
extern void require_readable(Oid relation);

extern char *qualified_name(Oid relation);

/* From a qualified_name(). Gives InvalidOid if there is none, and missing_ok. */
extern Oid relation_named(const char *qualified, bool missing_ok);

#endif
