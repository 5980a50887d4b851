/*
 * Choosing the few observations of a long history that its projection depends on.
 */
#ifndef INCQL_RECENT_H
#define INCQL_RECENT_H

#include "storage/itemptr.h"

#include "reduce/facts.h"

typedef struct Recent
{
	int64 first_run; /* from this one on, no observation is left out */
	int64 count;
	ItemPointerData *places; /* in incql.observations, in the order of their scopes */
} Recent;

/* Under the active snapshot. Returns NULL if it is as quick to read the whole history. */
extern Recent *recent_evidence(const Evidence *evidence);

#endif
