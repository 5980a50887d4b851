/*
 * What every kind of background process here does alike.
 */
#ifndef INCQL_PROCESS_H
#define INCQL_PROCESS_H

#include "datatype/timestamp.h"
#include "postmaster/bgworker.h"

/* One that is not restarted. The kind shows in pg_stat_activity.backend_type, after "incql ". */
extern BackgroundWorker process_describe(const char *kind, const char *function, Datum argument);

extern void process_start_signals(void);

/* InvalidOid is the bootstrap superuser. Settings that would get in our way are overridden. */
extern void process_connect(Oid database, Oid user);

/* Sleeps until the latch is set or the time has come, and then handles interrupts and reloads. */
extern void process_sleep_until(TimestampTz time);

extern TimestampTz in_milliseconds(int milliseconds);

/*
 * Runs work in a transaction of its own, with an active snapshot. Returns NULL once that has
 * committed, or else its error, in the current memory context.
 */
extern ErrorData *process_transaction(const char *activity, void (*work)(void *), void *argument);

#endif
