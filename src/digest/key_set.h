/*
 * A set of encoded keys, small enough to stay near the processor while every row is looked up.
 */
#ifndef INCQL_KEY_SET_H
#define INCQL_KEY_SET_H

#include "digest/sketch.h"

typedef struct KeySet KeySet;

/* FNV-1a, and then mixed. The server's own hash functions depend on the byte order. */
static inline uint64
hash_key(const char *key, int length)
{
	uint64 hash = UINT64CONST(0xCBF29CE484222325);

	for (int i = 0; i < length; i++)
		hash = (hash ^ (unsigned char) key[i]) * UINT64CONST(0x100000001B3);
	return mix_bits(hash);
}

/* It lives in the current memory context, and grows past what is expected if it must. */
extern KeySet *key_set_create(int expected);

/* Returns whether the key is new. */
extern bool key_set_add(KeySet *set, const char *key, int length);

/* The hash is hash_key()'s. */
extern bool key_set_has(const KeySet *set, const char *key, int length, uint64 hash);

#endif
