/*
 * Snapshots of a publisher and of this database that see exactly the same source transactions.
 */
#ifndef INCQL_ALIGN_H
#define INCQL_ALIGN_H

#include "live/subscriptions.h"

typedef struct Alignment
{
	const char *obstacle; /* a sentence; NULL if the snapshots are aligned */
	XLogRecPtr position;
	long held_milliseconds;
	TimestampTz moments[SIDES]; /* of each snapshot, by which it can be recognized */
} Alignment;

/*
 * Gives the source's shared connection its snapshot, and has the sandbox hold ours. If the servers
 * or the caller's rights do not allow that, it stops nothing, and says why. It raises if a
 * subscription has not caught up within so many milliseconds, or the hold runs out.
 */
extern Alignment align_snapshots(Link link, const List *subscriptions, long patience);

/* Whether neither snapshot has been replaced since. */
extern bool alignment_holds(Link link, const Alignment *alignment);

#endif
