/*
 * Estimates in seconds, for sides that turn out to be equal.
 */
#ifndef INCQL_COSTS_H
#define INCQL_COSTS_H

#include "plan/situation.h"

/* Without its preconditions. The fraction is a sample's. */
extern double strategy_seconds(const Situation *situation, Strategy strategy, double fraction);

extern double uniqueness_seconds(const Situation *situation, const PlanSide *side);

#endif
