/*
 * Whether a comparison can be read a few partitions at a time without reading rows many times.
 */
#ifndef INCQL_BATCHING_H
#define INCQL_BATCHING_H

#include "compare/comparison.h"

/* Call it in the sandbox. It reads one row of each side. */
extern bool batches_are_cheap(const Comparison *comparison);

#endif
