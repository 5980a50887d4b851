/*
 * A map from ids to a word of the user's.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "graph/ids.h"

typedef struct IdEntry
{
	int64 id;
	Datum value;
	char status;
} IdEntry;

static inline uint32
hash_id(int64 id)
{
	return murmurhash32((uint32) ((uint64) id ^ ((uint64) id >> 32)));
}

#define SH_PREFIX id_map
#define SH_ELEMENT_TYPE IdEntry
#define SH_KEY_TYPE int64
#define SH_KEY id
#define SH_HASH_KEY(table, key) hash_id(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

IdMap *
ids_create(int expected)
{
	return id_map_create(CurrentMemoryContext, Max(expected, 64), NULL);
}

Datum *
ids_enter(IdMap *map, int64 id)
{
	bool found;
	IdEntry *entry = id_map_insert(map, id, &found);

	if (!found)
		entry->value = 0;
	return &entry->value;
}

void
ids_prefetch(IdMap *map, int64 id)
{
	__builtin_prefetch(&map->data[hash_id(id) & map->sizemask]);
}

Datum
ids_get(IdMap *map, int64 id)
{
	IdEntry *entry = map->members > 0 ? id_map_lookup(map, id) : NULL;

	return entry != NULL ? entry->value : 0;
}
