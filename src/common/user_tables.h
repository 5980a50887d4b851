/*
 * The conditions under which a user's tables and SQL are read.
 */
#ifndef INCQL_USER_TABLES_H
#define INCQL_USER_TABLES_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#include "common/relations.h"

/*
 * Runs work as the current user, who cannot change roles; read-only; with settings pinned; with an
 * error wherever row-level security would hide rows; and under one new snapshot, taken after these
 * relations (a list of OIDs) and those beneath them are locked.
 */
extern void sandbox_run(const List *relations, void (*work)(void *), void *argument);

/* Inside one: the OIDs of the relations that its queries have read so far, also through functions.
 */
extern List *sandbox_tables_read(void);

/* For compare/sources.c. It lasts as long as the sandbox, and is NULL outside one. */
extern struct InternTable *sandbox_sources(void);

/*
 * From now until it is released, every sandbox reads under the snapshot that this takes. They still
 * see what this transaction writes. driver_call() releases it.
 */
extern void sandbox_hold_snapshot(void);
extern void sandbox_release_snapshot(void);

/* The same with one whose xmin this process shows. */
extern void sandbox_hold_earlier_snapshot(Snapshot snapshot, TimestampTz moment,
										  XLogRecPtr log_position);

/* No commit that the held snapshot sees lies beyond it. NULL if none is held. */
extern char *held_log_position(void);

/* Pushes the snapshot that a sandbox would. */
extern void push_check_snapshot(void);

/* The error for a relation of another server, of which row-level security would hide rows. */
extern void report_hidden_rows(const char *relation);
extern bool is_report_of_hidden_rows(const ErrorData *error);

/* At its end, a sandbox calls this for each foreign table that it has read, and with whose mapping.
 */
typedef void (*ForeignTableCheck)(Oid table, Oid user);

extern void sandbox_init(ForeignTableCheck check);

/* Whether the role has the current user's rights anyway, and so gains nothing by borrowing them. */
extern bool is_trusted_author(const char *author);

/* The earliest moment that a snapshot which is asked for now can be of. */
extern TimestampTz snapshot_moment(void);

#endif
