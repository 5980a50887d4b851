/*
 * One snapshot of this database for all the transactions of a runner.
 */
#ifndef INCQL_HOLDER_H
#define INCQL_HOLDER_H

typedef struct HeldSnapshot HeldSnapshot;

/* In a transaction. It lasts until this process ends. NULL if no worker slot is free. */
extern HeldSnapshot *holder_start(void);

/* In a later one: has the sandboxes read under it, until sandbox_release_snapshot(). */
extern void holder_lend(const HeldSnapshot *held);

#endif
