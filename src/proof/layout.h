/*
 * Which columns a commitment covers, and a relation's rows as its leaves.
 */
#ifndef INCQL_LAYOUT_H
#define INCQL_LAYOUT_H

#include "common/json.h"
#include "common/query.h"
#include "common/user_tables.h"
#include "digest/field.h"

/* Lists of char *. */
typedef struct Layout
{
	List *key;
	List *columns;	/* in the order in which they are hashed; the key's are among them */
	List *families; /* of each column */
	List *excluded;
} Layout;

/* Raises an error for a column that is absent, or cannot be a key. NIL means every column. */
extern Layout layout_choose(Oid relation, List *key, List *columns);

extern void layout_write(const Layout *layout, JsonBuilder *commitment);

/* False if the commitment does not describe one. */
extern bool layout_read(const JsonbValue *commitment, Layout *layout);

/* Why the relation's rows cannot be such leaves, or NULL. */
extern const char *layout_objection(const Layout *layout, Oid relation);

/* The type in which a bound on that column of the key is read. */
extern Oid layout_key_type(const Layout *layout, int position);

/* The leaf lasts only for the call. */
typedef void (*LeafCallback)(Fields leaf, void *argument);

/* Visits the leaves in order. Call it inside sandbox_run(). */
extern void layout_each_leaf(const Layout *layout, Oid relation, LeafCallback callback,
							 void *argument);

#endif
