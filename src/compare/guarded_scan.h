/*
 * A plan node around the scan of a file, or of a wrapper that we know nothing of.
 */
#ifndef INCQL_GUARDED_SCAN_H
#define INCQL_GUARDED_SCAN_H

#include "nodes/pathnodes.h"

/* Replaces the paths that the table's wrapper has offered. */
extern void guard_paths(RelOptInfo *rel, const RangeTblEntry *entry);

#endif
