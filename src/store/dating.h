/*
 * When the rows behind a job's verdict were read.
 */
#ifndef INCQL_DATING_H
#define INCQL_DATING_H

#include "store/observation.h"

/*
 * Gives a verdict that has no event time the capture time of its newest snapshot, if each snapshot
 * has one. Otherwise a retry of an old task would look newer than a failure that was found since.
 */
extern void verdict_date(const Run *run, Observation *verdict);

#endif
