/*
 * Finding the revision and profile that a projection is of, under the active snapshot.
 */
#ifndef INCQL_LOAD_H
#define INCQL_LOAD_H

#include "reduce/facts.h"

typedef struct View
{
	TimestampTz as_of;	  /* ABSENT for now */
	const Jsonb *context; /* NULL for the current revision and profile */
	bool accepts_pruned;  /* or else a time or context that has lost passes is an error */
} View;

#define CURRENT_VIEW ((View){.as_of = ABSENT})

/*
 * Raises an error for a name that was never declared, and returns NULL for one that was not yet
 * declared at as_of. Delete evidence->memory to free it all.
 */
extern Evidence *evidence_load(const char *assertion, View view);

#endif
