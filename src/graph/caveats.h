/*
 * The reasons why an answer may be incomplete, or no longer true.
 */
#ifndef INCQL_GRAPH_CAVEATS_H
#define INCQL_GRAPH_CAVEATS_H

#include "graph/walk.h"

typedef struct Caveats Caveats;

extern Caveats *caveats_create(void);

/*
 * Looks at an edge that was read from a query tree, as the answer takes it. If the catalog no
 * longer agrees with it, its status becomes "outdated", and its diagnostics say why.
 */
extern void caveats_check_edge(Walk *walk, Edge *edge);

/* Whether one of the nodes noted is a relation of this database, which any function could read. */
extern void caveats_note_node(Walk *walk, const text *name);
extern bool caveats_reach_table(const Walk *walk);

/* Lists of diagnostics: for what the walk has passed, and for what holds of the whole graph. */
extern List *caveats_met(const Walk *walk);
extern List *standing_caveats(const Question *question, bool is_about_impact);

#endif
