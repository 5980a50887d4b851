/*
 * Whether two sides define their objects alike.
 */
#ifndef INCQL_OBJECTS_DEFINITIONS_H
#define INCQL_OBJECTS_DEFINITIONS_H

#include "objects/inventory.h"

typedef enum ObjectStatus
{
	OBJECT_SAME,
	OBJECT_MISSING,
	OBJECT_EXTRA,
	OBJECT_DIFFERS,
	OBJECT_BEHIND_WRAPPER, /* a foreign table stands for it, and does not show its definition */
} ObjectStatus;

/* Of an object's definition, or of its owner, or of its grants. */
typedef struct ObjectVerdict
{
	const char *kind; /* these two make its scope */
	const char *label;
	ObjectStatus status;
	const CatalogObject *objects[SIDES]; /* NULL where it is absent */

	/* Where it is not the same. */
	List *properties; /* the names of those that differ */
	Jsonb *shown[SIDES];
	char *fingerprint;

	/* A harmless difference, as a diagnostic; or NULL. */
	Jsonb *remark;
} ObjectVerdict;

typedef struct DefinitionsWanted
{
	bool owners;
	bool grants;
} DefinitionsWanted;

typedef struct Definitions
{
	Inventory *inventory;

	/*
	 * Of ObjectVerdict. There is none for the parts of an object that one side lacks, nor for a
	 * column that is the same, as those would only swell the evidence.
	 */
	List *verdicts;
	List *omissions; /* diagnostics that name what was not compared */
} Definitions;

/* In the sandbox. Both sides are PostgreSQL. */
extern Definitions *definitions_compare(const Pairing *pairing, DefinitionsWanted wanted);

#endif
