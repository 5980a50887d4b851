/*
 * Knowing that the target has applied all that the source had committed at some moment.
 */
#ifndef INCQL_PROGRESS_H
#define INCQL_PROGRESS_H

#include "live/subscriptions.h"

typedef struct Milestone
{
	XLogRecPtr inserted;
	TimestampTz flushed_by;
	char *writers; /* NULL unless commits there can wait for a standby */
} Milestone;

/* It lies after every commit that has been seen on either side so far. */
extern Milestone milestone_now(Link link);

extern bool milestone_is_passed(Link link, const List *subscriptions, const Milestone *milestone);

#endif
