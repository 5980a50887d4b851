/*
 * Lineage as jsonb, with names for OIDs, as incql_internal.lineage_edges() reads it.
 */
#ifndef INCQL_GRAPH_DESCRIBE_H
#define INCQL_GRAPH_DESCRIBE_H

#include "utils/jsonb.h"

#include "graph/uses.h"

extern char *relation_name(Oid relation);

/*
 * Describes what the query writes, and its result if that is kept. The result's columns take the
 * given names in the given relation. With no relation, they all lead to one node for the result.
 */
extern Jsonb *describe_lineage(const Lineage *lineage, bool keeps_result, const char *relation,
							   const List *columns);

#endif
