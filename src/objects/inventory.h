/*
 * The objects that two sides define, each with its partner on the other side.
 */
#ifndef INCQL_OBJECTS_INVENTORY_H
#define INCQL_OBJECTS_INVENTORY_H

#include "objects/translate.h"

typedef struct CatalogObject
{
	struct CatalogObject *partner; /* first, for pair_by_key() */
	SideIndex side;
	const JsonbValue *row; /* as queries.h describes it */
	char *kind;
	char *schema;
	char *name;
	struct CatalogObject *parent; /* the relation or domain that it is a part of */
	Counterpart *counterpart;	  /* on the source, for one that a definition can name */
	bool is_renamed;			  /* it was paired by its definition */
} CatalogObject;

typedef struct Inventory
{
	const Pairing *pairing;
	List *objects[SIDES]; /* those that are chosen; a parent comes before its parts */
	List *left_out;		  /* the labels of those that the options leave out */
	Translation translation;
} Inventory;

/* In the sandbox. Both sides are PostgreSQL. */
extern Inventory *inventory_take(const Pairing *pairing);

/* Whether a side has a chosen relation or function. Empty schemas must not pass for a copy. */
extern bool inventory_has_anything(const Pairing *pairing);

static inline bool
object_is(const CatalogObject *object, const char *kind)
{
	return strcmp(object->kind, kind) == 0;
}

/* Its name in a scope, which is unique within its kind and side. */
extern char *object_label(const Inventory *inventory, const CatalogObject *object);

/* One of its SQL properties, with the target's names. NULL if it has none. */
extern char *object_sql(Inventory *inventory, const CatalogObject *object, const char *property);

/* Its properties as an object of strings: as they are shown, or as they are compared. */
extern Jsonb *object_shown(const CatalogObject *object);
extern Jsonb *object_compared(Inventory *inventory, const CatalogObject *object);

#endif
