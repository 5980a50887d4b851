/*
 * Running work in a subtransaction. It stays in the current memory context, and so do its results.
 */
#ifndef INCQL_SUBTRANSACTION_H
#define INCQL_SUBTRANSACTION_H

/* Returns the work's error, or NULL. A cancellation is not caught. */
extern ErrorData *run_in_subtransaction(void (*work)(void *), void *argument);

/*
 * For work that writes nothing. Rolling it back releases the locks that it took, which would
 * otherwise be held to the end of the transaction. Its error is raised.
 */
extern void run_and_roll_back(void (*work)(void *), void *argument);

#endif
