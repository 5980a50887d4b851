/*
 * Getting at the query tree of a view, or of a statement's text.
 */
#ifndef INCQL_GRAPH_CAPTURE_H
#define INCQL_GRAPH_CAPTURE_H

#include "utils/jsonb.h"

#include "graph/lineage.h"

/* As describe_lineage() has it. NULL if the relation is gone, or is no view. */
extern Jsonb *describe_view(Oid view);

/* Analyses one statement with the current rights. If given, adjust may first change the raw tree.
 */
extern Query *analyse_statement(char *statement, void (*adjust)(Node *, void *), void *argument);

/* Raises an error unless the caller may read and write what the query does. */
extern void require_privileges(const Lineage *lineage);

#endif
