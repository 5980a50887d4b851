/*
 * Whether two numbers are close enough. No digest can tell, so this judges rows that differ.
 */
#ifndef INCQL_TOLERANCE_H
#define INCQL_TOLERANCE_H

#include "utils/numeric.h"

#include "digest/field.h"
#include "compare/comparison.h"

/* Either may be NULL. */
typedef struct Tolerance
{
	Numeric absolute;
	Numeric relative;
} Tolerance;

/* One for each of comparison->values. */
extern Tolerance *tolerances_of(const Comparison *comparison);

extern bool tolerance_allows(const Tolerance *tolerance, Field a, Field b);

#endif
