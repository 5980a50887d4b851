/*
 * Letting a reader of incql.events() know which ids may yet appear in a run.
 */
#ifndef INCQL_HORIZON_H
#define INCQL_HORIZON_H

#include "store/run.h"

/* Call before the transaction takes an id for an observation of the run. It never waits. */
extern void horizon_hold(const Run *run);

#endif
