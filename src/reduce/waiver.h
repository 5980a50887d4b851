/*
 * What a waiver names, and when it applies (rule 4).
 */
#ifndef INCQL_WAIVER_H
#define INCQL_WAIVER_H

#include "reduce/history.h"

/* Stands for the absent check of a leaf with nothing standing, when no check is required. */
#define ANY_CHECK "*"

typedef struct WaiverState
{
	const Fact *applying;
	bool expired; /* none applies, but one would have */
	bool lapsed;  /* none applies, and the scope fails in a way that a live one does not name */
} WaiverState;

/* standing holds facts, and absent the names of checks. */
extern WaiverState waiver_state(const Evidence *evidence, const History *history, List *standing,
								List *absent);

/* The facts that a new waiver would name, and the outcome that it would repeat. */
extern List *waiver_would_name(List *standing, List *absent, Label *outcome);

#endif
