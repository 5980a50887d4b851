/*
 * Whether the options that name a column can act on its type.
 */
#ifndef INCQL_COLUMN_OPTIONS_H
#define INCQL_COLUMN_OPTIONS_H

#include "compare/comparison.h"

/* Raises an error for one that cannot. The values' types must be known. */
extern void require_options_apply_to_columns(const Comparison *comparison);

#endif
