/*
 * The identity of nodes and edges.
 *
 * An id is 63 bits of the SHA-256 of what it identifies, so it is the same in every database and
 * whatever the order of arrival. Nodes that stand for a stored record have negative ids instead.
 */
#ifndef INCQL_GRAPH_IDENTITY_H
#define INCQL_GRAPH_IDENTITY_H

/* A relation's name as the graph spells it, whatever quote_all_identifiers says. */
extern char *local_relation_name(const char *schema, const char *relation);

/* The setting incql.hide_restricted, under which an auditor sees the graph as a reader does. */
extern bool hide_restricted;
extern bool sees_restricted(void);

extern int64 outside_field_id(const char *space, const char *relation, const char *field);

/* The id of the edge that one between two relations implies between their fields of one name. */
extern int64 field_edge_id(int64 relation_edge_id, const char *field);

#endif
