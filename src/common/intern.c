/*
 * A set of byte strings, each with a pointer of the user's.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"

#include "common/intern.h"

typedef struct Bytes
{
	const char *start;
	int length;
} Bytes;

typedef struct Slot
{
	Bytes key; /* points into an Interned */
	uint32 hash;
	char status;
} Slot;

#define SH_PREFIX slots
#define SH_ELEMENT_TYPE Slot
#define SH_KEY_TYPE Bytes
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) (key).start, (key).length)
#define SH_EQUAL(table, a, b)                                                                      \
	((a).length == (b).length && memcmp((a).start, (b).start, (a).length) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, slot) (slot)->hash
#define SH_SCOPE static pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct InternTable
{
	slots_hash *slots;
	MemoryContext context;
};

static Interned *
interned_in(const Slot *slot)
{
	return (Interned *) (slot->key.start - offsetof(Interned, bytes));
}

InternTable *
intern_create(void)
{
	InternTable *table = palloc(sizeof(InternTable));

	table->context = CurrentMemoryContext;
	table->slots = slots_create(CurrentMemoryContext, 16, NULL);
	return table;
}

Interned *
intern_bytes(InternTable *table, const void *bytes, int length)
{
	bool found;
	Slot *slot = slots_insert(table->slots, (Bytes){bytes, length}, &found);

	if (!found)
	{
		Interned *copy = MemoryContextAlloc(table->context, offsetof(Interned, bytes) + length + 1);

		copy->payload = NULL;
		copy->length = length;
		memcpy(copy->bytes, bytes, length);
		copy->bytes[length] = '\0';
		slot->key.start = copy->bytes;
	}
	return interned_in(slot);
}

const char *
intern_string(InternTable *table, const char *string)
{
	return intern_bytes(table, string, (int) strlen(string))->bytes;
}

Interned *
intern_find(InternTable *table, const void *bytes, int length)
{
	Slot *slot = slots_lookup(table->slots, (Bytes){bytes, length});

	return slot != NULL ? interned_in(slot) : NULL;
}
