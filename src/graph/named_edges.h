/*
 * The edges that lead into one table, by name rather than by OID, so that they can outlive the
 * statement that they were read from, and the tables that it named.
 */
#ifndef INCQL_GRAPH_NAMED_EDGES_H
#define INCQL_GRAPH_NAMED_EDGES_H

#include "common/json.h"

/* An element of "edges" in describe_lineage()'s result. It is never changed once it is made. */
typedef struct NamedEdge
{
	const char *relation; /* NULL if it starts from a function */
	const char *field;
	const char *function;
	const char *kind;
	const char *target_field; /* NULL if it leads to the table as a whole */
	const char *coverage;
} NamedEdge;

/* Leaves out what a query mentions to no effect, since no data passes that way. */
extern List *edges_from_json(const JsonbValue *array);

/* Each edge once, in a fixed order. So equal lineage gives equal JSON. */
extern List *edges_in_order(const List *edges);
extern void edges_to_json(JsonBuilder *json, const char *key, const List *edges);

extern bool edges_start_at(const List *edges, const char *relation);

/* Replaces each edge from the relation by edges from where the relation's own edges start. */
extern List *edges_through(const List *edges, const char *relation, const List *its_edges);

/* With fields, only that column of the relation is renamed. */
extern List *edges_with_source_renamed(const List *edges, const char *relation, const char *field,
									   const char *new_name);

/* With no new name, the edges that lead to the column are left out. */
extern List *edges_with_target_renamed(const List *edges, const char *field, const char *new_name);

#endif
