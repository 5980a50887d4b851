/*
 * An invertible Bloom lookup table that names the keys whose rows differ.
 *
 * Each row adds a weight, taken from its hash, under its locator, which stands for its key. In the
 * difference of two sketches equal rows have cancelled, however many there were, and a few
 * remaining locators can be read off. The answer only says where to look: the digests decide
 * whether it was the whole truth.
 */
#ifndef INCQL_SKETCH_H
#define INCQL_SKETCH_H

#include "lib/stringinfo.h"

/* The arithmetic is modulo this prime, the largest below 2^64. */
#define SKETCH_PRIME_GAP 59
#define SKETCH_PRIME (UINT64CONST(0) - SKETCH_PRIME_GAP)

#define SKETCH_MAX_CELLS 65536

typedef struct Sketch Sketch;

/* The finaliser of SplitMix64. */
static inline uint64
mix_bits(uint64 bits)
{
	bits = (bits ^ bits >> 30) * UINT64CONST(0xBF58476D1CE4E5B9);
	bits = (bits ^ bits >> 27) * UINT64CONST(0x94D049BB133111EB);
	return bits ^ bits >> 31;
}

static inline uint64
sketch_reduce(uint64 number)
{
	return number >= SKETCH_PRIME ? number - SKETCH_PRIME : number;
}

/* The 59 largest integers share their locators with the 59 smallest. */
static inline uint64
locator_of_integer(int64 key)
{
	return sketch_reduce((uint64) key - (uint64) PG_INT64_MIN);
}

static inline int64
integer_of_locator(uint64 locator)
{
	return (int64) (locator + (uint64) PG_INT64_MIN);
}

/* It has three tables of so many cells, and can name about twice that many keys. */
extern Sketch *sketch_create(int64 cells);
extern Sketch *sketch_copy(const Sketch *sketch, MemoryContext memory);

typedef struct SketchRow
{
	uint64 locator;
	uint64 hash;
} SketchRow;

extern void sketch_add_rows(Sketch *sketch, const SketchRow *rows, int count);

/* Both raise an error if the sizes differ. */
extern void sketch_add(Sketch *sketch, const Sketch *part);
extern void sketch_subtract(Sketch *sketch, const Sketch *part);

/* Empties the sketch into an array. Returns NULL if it holds too many to read. */
extern uint64 *sketch_locators(Sketch *sketch, int *count);

extern void sketch_send(StringInfo message, const Sketch *sketch);
extern Sketch *sketch_receive(StringInfo message);

#endif
