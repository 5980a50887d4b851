/*
 * The edges that artifacts state, read from the indexes under the active snapshot.
 */
#ifndef INCQL_GRAPH_STATED_H
#define INCQL_GRAPH_STATED_H

#include "graph/walk.h"

typedef struct StatedEdges StatedEdges;

extern StatedEdges *stated_open(void);
extern void stated_close(StatedEdges *stated);

/* Offers the walk each selected edge of one step, until the walk ends. */
extern void stated_offer(Walk *walk, const Step *step);

#endif
