/*
 * Whether two databases have the same large objects. They pair by OID, which is what rows hold.
 */
#ifndef INCQL_OBJECTS_LARGE_OBJECTS_H
#define INCQL_OBJECTS_LARGE_OBJECTS_H

#include "objects/definitions.h"

/* From no bytes, h = SHA-256(h || chunk) for each 256 kB, up to the first chunk that is short. */
#define LARGE_OBJECT_DIGEST "incql-sha256-chain-1"

/* A database may have millions. So many that differ are kept one by one. */
#define LARGE_OBJECTS_KEPT 100

/* One large object, or several that fared alike. */
typedef struct LargeObjectTally
{
	Oid id;				 /* of the first */
	int64 sizes[SIDES];	 /* of the first, in bytes; -1 where it is absent or unreadable */
	List *properties;	 /* of the first: which of content, owner and grants differ */
	ObjectStatus status; /* of the first */
	int64 count;
	char fingerprint[65]; /* of all */
} LargeObjectTally;

typedef struct LargeObjects
{
	List *differing; /* of LargeObjectTally, with one each */
	LargeObjectTally other_differing;
	LargeObjectTally unreadable[SIDES];
	int64 same;
} LargeObjects;

/* These run in the sandbox, and both sides are PostgreSQL. */
extern bool large_objects_exist(const Pairing *pairing);

/* The chosen tables, qualified, that have a column of a type that holds large objects. */
extern List *tables_with_large_objects(const Pairing *pairing, bool only_foreign);

/* Each server hashes its own. Memory does not grow with their number or their size. */
extern LargeObjects *large_objects_compare(const Pairing *pairing, DefinitionsWanted wanted);

#endif
