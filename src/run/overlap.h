/*
 * How a check gets on with others that run at the same time. README has the argument.
 */
#ifndef INCQL_OVERLAP_H
#define INCQL_OVERLAP_H

#include "run/job.h"

/* Before a read: waits for a transaction that is checking rows which it has not yet committed. */
extern void await_loaders(const Job *job);

/* Raises 40001 if the transaction's snapshot is older than a failure that the engine has found. */
extern void require_no_unseen_failure(const Job *job);

/* Under SERIALIZABLE, the checks of a database take turns. An error ends the turn too. */
extern void begin_serializable_turn(void);
extern void end_serializable_turn(void);

#endif
