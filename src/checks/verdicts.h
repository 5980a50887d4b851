/*
 * What a scan of two relations says, as observations.
 */
#ifndef INCQL_VERDICTS_H
#define INCQL_VERDICTS_H

#include "compare/scan.h"
#include "run/findings.h"

/* Whether the strategy can show that the rows differ, but not that they are equal. */
extern bool strategy_is_shortcut(Strategy strategy, const Definition *definition);

/* Diagnostics for what every verdict of this scan leaves unsaid. */
extern List *verdicts_omissions(const Job *job, const PairScan *scan);

/* Declares the scan's partitions, and adds a verdict for each. They all cite the evidence. */
extern void verdicts_report(Findings *findings, const PairScan *scan, bool is_shortcut,
							List *evidence);

#endif
