/*
 * How many rows a process has read, for other sessions to see while its transaction is open.
 */
#ifndef INCQL_PROGRESS_H
#define INCQL_PROGRESS_H

/* This process reports nothing until it calls this. Its count is then 0. */
extern void progress_begin(void);

/* By whichever process reads them, the leader or a parallel worker. */
extern void progress_add_rows(int64 rows);

/* A scan is over, and its workers are gone. This is its whole count, in place of theirs and ours.
 */
extern void progress_end_scan(int64 rows);

#endif
