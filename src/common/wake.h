/*
 * Telling this database's background worker that there is work for it.
 */
#ifndef INCQL_WAKE_H
#define INCQL_WAKE_H

/*
 * Wakes or starts the worker when this transaction commits or is prepared. It is cheap enough to
 * call for every row, and does nothing unless the library is preloaded.
 */
extern void wake_worker_at_commit(void);

/* Names the function that does the waking, which must not raise an error. */
extern void wake_install(void (*wake)(void));

#endif
