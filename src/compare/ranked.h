/*
 * The comparisons "latest" and "ordered", for rows that come with their rank in the comparison's
 * order. Both go by our encoding where ranks tie, which another server cannot compute.
 */
#ifndef INCQL_RANKED_H
#define INCQL_RANKED_H

#include "compare/comparison.h"
#include "compare/copy_stream.h"
#include "digest/shape.h"

typedef struct RankedRows RankedRows;

/* A row has the shape's values, then its rank, and then whether it is wanted in the end. */
extern RankedRows *ranked_begin(const Comparison *comparison, SideIndex side, Shape *shape);
extern void ranked_add(const NullableDatum *row, void *ranked);

/* Gives the sink each key's latest rows, or all rows with their positions. */
extern void ranked_end(RankedRows *ranked, RowSink sink, void *argument);

#endif
