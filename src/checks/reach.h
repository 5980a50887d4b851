/*
 * Which earlier failures a comparison reads the rows of. Call these in the sandbox.
 */
#ifndef INCQL_REACH_H
#define INCQL_REACH_H

#include "compare/scan.h"
#include "run/prior.h"

/* Settles each of the job's failures that is IN_REACH_UNLESS_LATE. */
extern void reach_settle_late(Job *job, Comparison *comparison, Selection selection);

/* Refuses a watermark that leaves out a failure which was found without it. */
extern void reach_require_all(const Job *job);

/*
 * Counts and aggregates do not say which rows differ. Where the scan has no more, it takes the
 * place only of a failure that said no more either.
 */
extern void reach_limit_to_counts(Job *job, const PairScan *scan, bool is_shortcut);

#endif
