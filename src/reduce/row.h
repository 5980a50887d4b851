/*
 * A scope's state as a row of the type incql.projection.
 */
#ifndef INCQL_ROW_H
#define INCQL_ROW_H

#include "access/htup.h"
#include "access/tupdesc.h"

#include "reduce/reducer.h"

#define PROJECTION_COLUMNS 34
#define PROJECTION_SCOPE_COLUMN 2

/* For a set's member, owner is the set and the row's scope is set/member; otherwise NULL. */
extern HeapTuple projection_row(TupleDesc descriptor, const Evidence *evidence,
								const ScopeState *state, const Evidence *owner);

/* Raises an error unless the row type has the projection's columns, and so many more. */
extern void require_projection_columns(TupleDesc descriptor, int extra);

/* Fills the first PROJECTION_COLUMNS of both arrays. */
extern void projection_values(const Evidence *evidence, const ScopeState *state,
							  const Evidence *owner, Datum *values, bool *nulls);

#endif
