/*
 * Recording which snapshot a check has read.
 */
#ifndef INCQL_CAPTURE_H
#define INCQL_CAPTURE_H

#include "verify/scan.h"

/* Records this database's snapshot, from origin_here() in the sandbox, and returns its name. */
extern const char *capture_local(Origin here);

/* The same for relations (a list of OIDs) that were read here, some perhaps through a wrapper. */
extern const char *capture_relations(const List *relations, Origin here);

/* Local sides share one name. */
extern void capture_sides(const PairScan *scan, Origin here, const char *names[SIDES]);

/* What a reader of the results should know about how other servers' rows were read. */
extern List *capture_diagnostics(const PairScan *scan);

#endif
