/*
 * Settling the suspects of a live comparison, where the snapshots could not be aligned.
 */
#ifndef INCQL_RECHECK_H
#define INCQL_RECHECK_H

#include "live/subscriptions.h"
#include "live/suspects.h"

/* Whether the reader can look at its rows again under a later snapshot. */
extern bool reader_can_recheck(Reader *reader);

/*
 * In the sandbox: reads them again and again, for at most so long, and sets their settlement. The
 * subscriptions are those that carry the rows; with none, nothing says how far the target has got.
 */
extern void recheck_suspects(Suspects *suspects, const Comparison *comparison, Link link,
							 const List *subscriptions, long milliseconds);

#endif
