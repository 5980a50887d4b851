/*
 * Matching the columns of two relations by name.
 */
#ifndef INCQL_INPUTS_H
#define INCQL_INPUTS_H

#include "compare/comparison.h"

/* Sets comparison->inputs, sorted by name, and adds omissions and obstacles. */
extern void inputs_match(Comparison *comparison);

/* By its name on either side; NULL if there is none. */
extern Input *input_find(const Comparison *comparison, const char *name);

/* The same, but raises an error that names the argument and suggests a column. */
extern Input *input_require(const Comparison *comparison, const char *name, const char *argument);

/* Raises an error if the options name a column that is in neither list. "where" says of what. */
extern void inputs_require_named(const Jsonb *options, List *columns[SIDES], bool fold,
								 const char *where);

#endif
