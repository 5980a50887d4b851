/*
 * The reasons why an answer may be incomplete, or no longer true.
 */
#ifndef INCQL_GRAPH_CAVEATS_H
#define INCQL_GRAPH_CAVEATS_H

#include "graph/walk.h"

typedef struct Caveats Caveats;

extern Caveats *caveats_create(const Question *question);

/*
 * Looks at an edge that was read from a query tree, as the answer takes it. If the catalog no
 * longer agrees with it, its status becomes "outdated", and its diagnostics say why.
 */
extern void caveats_check_edge(Walk *walk, Edge *edge);

/* A relation of this database could be read by any function that cannot be seen through. */
extern void caveats_note_node(Walk *walk, const text *name);

/* Lists of diagnostics: all for a finished walk, or those that hold of the whole graph. */
extern List *caveats_met(const Walk *walk);
extern List *standing_caveats(const Question *question);

#endif
