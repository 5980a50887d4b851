/*
 * A scope's state as a row of the type incql.projection.
 */
#ifndef INCQL_ROW_H
#define INCQL_ROW_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "reduce/reducer.h"

/* For a set's member, owner is the set and the row's scope is set/member; otherwise NULL. */
extern HeapTuple projection_row(TupleDesc descriptor, const Evidence *evidence,
								const ScopeState *state, const Evidence *owner);

#endif
