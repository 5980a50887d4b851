/*
 * When the rows behind one of our own verdicts were read.
 */
#ifndef INCQL_DATING_H
#define INCQL_DATING_H

#include "store/observation.h"

/* Gives a verdict that has no event time that of its oldest snapshot. */
extern void verdict_date(const Run *run, Observation *verdict);

#endif
