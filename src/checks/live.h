/*
 * What a comparison does, and says, about a target that is following its source.
 */
#ifndef INCQL_CHECKS_LIVE_H
#define INCQL_CHECKS_LIVE_H

#include "compare/strategies.h"
#include "run/read.h"

/*
 * In the sandbox, in place of strategy_execute(). For a read that is not live it only adds a hint,
 * if a table that is subscribed differs. example() makes what the option keep_rows keeps.
 */
extern PairScan *live_execute(const Read *read, const Job *job, StrategyRun *execution,
							  Jsonb *(*example)(const Difference *) );

#endif
