/*
 * The queue of what the stored state has yet to take in.
 */
#ifndef INCQL_QUEUE_H
#define INCQL_QUEUE_H

/* For a transaction that deletes queue rows: its own may be among them. */
extern void queue_forget_ranges(void);

#endif
