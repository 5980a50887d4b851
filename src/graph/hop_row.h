/*
 * heap_form_tuple() for the rows of an answer.
 */
#ifndef INCQL_GRAPH_HOP_ROW_H
#define INCQL_GRAPH_HOP_ROW_H

#include "access/htup.h"
#include "access/tupdesc.h"

/*
 * Every column must be passed by value or be a varlena, and no value may be expanded. The row is
 * for a tuplestore: it is not a composite Datum.
 */
extern HeapTuple form_hop_row(TupleDesc descriptor, const Datum *values, const bool *nulls);

#endif
