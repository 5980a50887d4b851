/*
 * What a walk takes from a field's relation, besides the field's own edges.
 *
 * A filter on a relation affects each of its fields. That a job wrote the relation, and read some
 * others, says much less: any field may come from any of those. So the walk goes on through such a
 * job only for a field of which nothing more exact is known.
 */
#ifndef INCQL_GRAPH_FIELDS_H
#define INCQL_GRAPH_FIELDS_H

#include "graph/walk.h"

/* Whether a step from a field takes this edge of its relation. It may lessen the far end's reach.
 */
extern bool field_follows(Walk *walk, const Step *step, const Edge *edge, Reach *reach);

/* The two below need the step of REACH_SHARED to have been taken from the field's relation. */
extern bool field_needs_writers(Walk *walk, const Visit *field);

/* A symlink binds two outside names of a dataset, and so each field under one to the other's. */
extern void field_offer_symlinks(Walk *walk, Visit *field);

#endif
