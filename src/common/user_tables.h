/*
 * The conditions under which a user's tables and SQL are read.
 */
#ifndef INCQL_USER_TABLES_H
#define INCQL_USER_TABLES_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/*
 * Runs work as the current user, who cannot change roles; read-only; with settings pinned; with an
 * error wherever row-level security would hide rows; and under one new snapshot, taken after these
 * relations (a list of OIDs) are locked.
 */
extern void sandbox_run(const List *relations, void (*work)(void *), void *argument);

/* The earliest moment that a snapshot which is asked for now can be of. */
extern TimestampTz snapshot_moment(void);

/* The same of a foreign server's, which a wrapper may keep for all of our transaction. */
extern TimestampTz remote_snapshot_moment(void);

extern bool has_foreign_rows(Oid relation);

/* Raises the server's own error unless the caller may read some column of the relation. */
extern void require_readable(Oid relation);

/* Whether the role has the current user's rights anyway, and so gains nothing by borrowing them. */
extern bool is_trusted_author(const char *author);

/* Whether it is a kind of relation that a check can read. */
extern bool relkind_has_rows(char kind);

extern char *qualified_name(Oid relation);

#endif
