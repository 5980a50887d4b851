/*
 * A set of encoded keys.
 *
 * With many keys, a lookup costs what its cache misses cost. So the keys lie end to end, a slot has
 * eight bytes, and a still smaller filter turns away most keys that are absent.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "digest/key_set.h"

#define FILTER_BITS_PER_SLOT 4

typedef struct Slot
{
	uint32 hash;
	uint32 end; /* of the key, where its length is kept; 0 if the slot is empty */
} Slot;

struct KeySet
{
	StringInfoData keys;
	uint32 count;
	uint32 size; /* a power of two, of which at most half is used */
	Slot *slots;
	uint8 *filter;
	MemoryContext memory;
};

static inline uint32
filter_bit(const KeySet *set, uint32 hash)
{
	return hash & (set->size * FILTER_BITS_PER_SLOT - 1);
}

static void
fill_slot(KeySet *set, Slot slot)
{
	uint32 place = slot.hash & (set->size - 1);

	while (set->slots[place].end != 0)
		place = (place + 1) & (set->size - 1);
	set->slots[place] = slot;
	set->filter[filter_bit(set, slot.hash) / 8] |= 1 << filter_bit(set, slot.hash) % 8;
}

static void
allocate_slots(KeySet *set, uint32 size)
{
	set->size = size;
	set->slots = MemoryContextAllocZero(set->memory, sizeof(Slot) * size);
	set->filter = MemoryContextAllocZero(set->memory, (Size) size * FILTER_BITS_PER_SLOT / 8);
}

static void
grow(KeySet *set)
{
	KeySet old = *set;

	allocate_slots(set, 2 * old.size);
	for (uint32 i = 0; i < old.size; i++)
		if (old.slots[i].end != 0)
			fill_slot(set, old.slots[i]);
	pfree(old.slots);
	pfree(old.filter);
}

KeySet *
key_set_create(int expected)
{
	KeySet *set = palloc0(sizeof(KeySet));

	/* So that no key ends at 0. */
	initStringInfo(&set->keys);
	appendStringInfoChar(&set->keys, '\0');
	set->memory = CurrentMemoryContext;
	allocate_slots(set, 2 * pg_nextpower2_32(Max(expected, 8)));
	return set;
}

bool
key_set_has(const KeySet *set, const char *key, int length, uint64 hash)
{
	uint32 bit = filter_bit(set, (uint32) hash);

	if (!(set->filter[bit / 8] >> bit % 8 & 1))
		return false;
	for (uint32 place = hash & (set->size - 1); set->slots[place].end != 0;
		 place = (place + 1) & (set->size - 1))
	{
		const char *end = set->keys.data + set->slots[place].end;

		if (set->slots[place].hash == (uint32) hash && memcmp(end, &length, sizeof(length)) == 0 &&
			memcmp(end - length, key, length) == 0)
			return true;
	}
	return false;
}

bool
key_set_add(KeySet *set, const char *key, int length)
{
	uint64 hash = hash_key(key, length);

	if (key_set_has(set, key, length, hash))
		return false;
	if (++set->count > set->size / 2)
		grow(set);
	appendBinaryStringInfo(&set->keys, key, length);
	fill_slot(set, (Slot){(uint32) hash, set->keys.len});
	appendBinaryStringInfo(&set->keys, (char *) &length, sizeof(length));
	return true;
}
