/*
 * Telling how long something that a backend remembers about its own writes stays true.
 */
#ifndef INCQL_TRANSACTION_H
#define INCQL_TRANSACTION_H

/* A number, never 0, that changes when the transaction ends or any part of it is rolled back. */
extern uint64 transaction_epoch(void);

#endif
