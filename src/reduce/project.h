/*
 * Projecting an assertion, or a set of them, into rows.
 */
#ifndef INCQL_PROJECT_H
#define INCQL_PROJECT_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "utils/tuplestore.h"

#include "reduce/load.h"
#include "reduce/reducer.h"

/* The rows, as HeapTuples, in the order of their scopes. It uses the active snapshot. */
extern List *project_rows(TupleDesc descriptor, const char *assertion, View view, bool root_only);

/* The rows of an assertion that is not a set, in the order of their scopes. */
extern void project_into(Tuplestorestate *result, TupleDesc descriptor, const Evidence *evidence);

/* The root's row as a composite, with everything that this transaction has written so far. */
extern Datum project_root(const char *assertion);

/* As reduce(), except that it need visit no scope but the root. */
typedef void (*RootReducer)(const Evidence *evidence, ScopeVisitor visit, void *argument);

/* A set's own row, and then a row for each member. */
extern List *project_set(TupleDesc descriptor, const Evidence *set, RootReducer reduce_root);

/* The evidence of a set's member, which has no facts if it has itself become a set. */
extern Evidence *member_evidence(const char *member, TimestampTz as_of);

#endif
