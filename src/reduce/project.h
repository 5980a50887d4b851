/*
 * Projecting an assertion, or a set of them, into rows.
 */
#ifndef INCQL_PROJECT_H
#define INCQL_PROJECT_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "reduce/load.h"

/* The rows, as HeapTuples, each parent before its children. It uses the active snapshot. */
extern List *project_rows(TupleDesc descriptor, const char *assertion, View view, bool root_only);

/* The root's row as a composite, with everything that this transaction has written so far. */
extern Datum project_root(const char *assertion);

/* The evidence of a set's member, which has no facts if it has itself become a set. */
extern Evidence *member_evidence(const char *member, TimestampTz as_of);

#endif
