/*
 * Turning what the engine found into observations.
 */
#ifndef INCQL_RECORD_H
#define INCQL_RECORD_H

#include "store/observation.h"
#include "verify/job.h"
#include "verify/scan.h"

/* Declares the run blocked or pending at the root, unless it may add to a complete projection. */
extern void record_opening(int64 run);

/* Declares the parents of the scan's partitions, and, if listing, each of them as pending. */
extern void record_population(const Job *job, const PairScan *scan, const char *snapshots[SIDES]);

/* A verdict for each of the scan's partitions. */
extern void record_partitions(const Job *job, const PairScan *scan, const char *snapshots[SIDES]);

/* Ends a covering run at its root, with no children. */
extern void record_at_root(const Job *job, Observation result);

/* The same, after a verdict that was appended elsewhere. */
extern void record_root_population(const Job *job, bool is_childless);

/* At the scopes that are still pending, or else at the root. */
extern void record_error(const Job *job, const ErrorData *error);

/* The scopes that the run has listed and not checked, as (scope, rows); NULL before it has listed.
 */
extern Rows *pending_scopes(const Job *job);

/* An errored result, still without scope and check. The message is kept for auditors. */
extern Observation error_observation(const ErrorData *error);

#endif
