/*
 * Finding the foreign tables beneath a relation.
 */
#ifndef INCQL_FOREIGN_H
#define INCQL_FOREIGN_H

#include "verify/comparison.h"

/* Sets is_foreign, has_other_wrappers and shards. */
extern void foreign_inspect(Side *side);

#endif
