/*
 * One round of a database's worker, in which each task does what is due.
 */
#ifndef INCQL_ROUND_H
#define INCQL_ROUND_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct Round
{
	const char *task;
	bool is_thorough; /* set at most once a second: look for work that no commit announces */
	TimestampTz next; /* when another round is needed even if nothing commits */
	List *failures;
	MemoryContext memory; /* lasts for the round */
} Round;

/* Returns false if the database does not have the extension. */
extern bool round_begin(Round *round);

/*
 * Runs work in a transaction of its own, as a superuser, with an active snapshot, and returns
 * whether that committed. An error is logged and shown in incql.worker_status, and the task's
 * attempts on this subject are then passed over for a time that doubles with each failure. The
 * subject is "" for a task that has only one.
 */
extern bool round_attempt(Round *round, const char *subject, void (*work)(void *), void *argument);

/* Asks for another round by this time. */
extern void round_due(Round *round, TimestampTz time);

#endif
