/*
 * The edges that verification records imply, and the state that they give to nodes.
 */
#ifndef INCQL_GRAPH_IMPLIED_H
#define INCQL_GRAPH_IMPLIED_H

#include "graph/walk.h"

typedef struct ImpliedEdges ImpliedEdges;

extern ImpliedEdges *implied_create(void);

/* One row of incql_internal.hop. The edge points into the rows. */
extern Edge *implied_edge(const Rows *hops, int row);

/* Fetches the edges of those nodes in the walk's level that it has not met before. */
extern void implied_fetch(Walk *walk);

/* Offers the walk each fetched edge of one step, until the walk ends. */
extern void implied_offer(Walk *walk, const Step *step);

/* An array with the state of each assertion that covers the node, or NULL. */
extern Jsonb *implied_verification(Walk *walk, NodeKey node);

#endif
