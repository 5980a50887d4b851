/*
 * Making a survey, a row at a time. The aggregate does it for a query's rows, and a reader can do
 * it for rows that it has from elsewhere.
 */
#ifndef INCQL_SURVEYOR_H
#define INCQL_SURVEYOR_H

#include "digest/shape.h"
#include "digest/survey.h"

typedef struct Surveyor Surveyor;

/* It and its survey live in the current memory context. */
extern Surveyor *surveyor_create(Shape *shape);

/* The values need not outlast the call. It may leave garbage in the current memory context. */
extern void surveyor_add_row(Surveyor *surveyor, const NullableDatum *args);

/* The survey of all rows so far. Rows are hashed in batches, so it lags until this is called. */
extern Survey *surveyor_finish(Surveyor *surveyor);

#endif
