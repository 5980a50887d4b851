/*
 * The board in shared memory, on which committing transactions, the launcher and the workers tell
 * each other which databases have work. It is only a means of waking: the work itself is in tables.
 */
#ifndef INCQL_BOARD_H
#define INCQL_BOARD_H

#include "datatype/timestamp.h"
#include "storage/latch.h"

#include "worker/dispatch.h"

/* Databases with work at one time. When there are more, the launcher looks into every one. */
#define BOARD_SIZE 1024

#define NEVER DT_NOEND

typedef struct Posting
{
	Oid database;		/* InvalidOid when free */
	TimestampTz due_at; /* when a worker is next needed, or NEVER */
	bool was_written_to;
	bool lacks_slot; /* it is due, and no worker could be started */
	int worker_pid;	 /* or 0 */
	Latch *worker_latch;
	RunnerOrder waiting; /* a run that has found no slot; its id is 0 if there is none */
} Posting;

typedef struct Board
{
	Latch *launcher_latch;
	bool overflowed;
	bool has_waiting; /* some worker or runner lacks a slot */
	Posting postings[BOARD_SIZE];
} Board;

/* Call while the library is being preloaded. */
extern void board_request(void);
extern bool board_exists(void);

extern Board *board_lock(void);
extern void board_unlock(void);

/* These two need the lock. board_post() returns NULL when the board is full. */
extern Posting *board_find(Oid database);
extern Posting *board_post(Oid database, TimestampTz due_at);

#endif
