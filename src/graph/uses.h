/*
 * Making and combining sets of uses.
 */
#ifndef INCQL_GRAPH_USES_H
#define INCQL_GRAPH_USES_H

#include "graph/lineage.h"

extern Uses *use_of(Lineage *lineage, Origin origin, LineageKind kind);

/*
 * These two lock no relation, since lineage is also read in the course of users' statements,
 * which must not wait for it. The names are by attribute number, with NULL for a dropped column.
 */
extern Uses *relation_uses(Lineage *lineage, Oid relation, int column);
extern List *column_names(Oid relation);

/* Adds uses to a set of the caller's own, as they count in a place of the given kind. */
extern Uses *add_as(Uses *set, const Uses *uses, LineageKind place, bool is_conservative);

/* A value such as count(*), which comes from there being rows at all. */
extern Uses *from_rows(const Uses *rows);

extern Uses *all_columns(const Output *output);
extern void add_to_column(Output *output, int column, const Uses *uses);

#endif
