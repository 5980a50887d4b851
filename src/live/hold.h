/*
 * Holding a subscription's apply worker between two commits.
 *
 * The worker waits in a transaction callback, just before it commits, so this needs the library to
 * be preloaded. A hold is nothing but an entry in shared memory with a deadline: it changes no
 * catalog, and cannot outlive its holder or the server.
 */
#ifndef INCQL_HOLD_H
#define INCQL_HOLD_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

/* The setting incql.max_apply_hold, in milliseconds. */
extern int max_apply_hold;

extern void hold_init(void);
extern bool hold_is_available(void);

/*
 * Calls work() while nothing commits under these replication origins (a list of int). However that
 * ends, they are let go. Returns false if the deadline came first.
 */
extern bool hold_during(const List *origins, void (*work)(void *), void *argument);

/* The rest is for work(). */

/* Lets the transactions through whose commit on the source ends at or before this position. */
extern void hold_admit_up_to(XLogRecPtr position);

/* Whether the origin's worker is waiting with a transaction beyond that, and so has done all
 * before. */
extern bool hold_has_stopped(RepOriginId origin);

extern bool hold_has_expired(void);

#endif
