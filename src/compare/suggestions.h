/*
 * The options that would take a comparison's obstacles away.
 */
#ifndef INCQL_SUGGESTIONS_H
#define INCQL_SUGGESTIONS_H

#include "compare/comparison.h"

/*
 * In the sandbox. It gives the options that must be set for that, as an object, each with all that
 * it has for this comparison's columns already; or NULL if there is nothing to suggest.
 */
extern Jsonb *suggest_for(const Comparison *comparison);

#endif
