/*
 * What a list of values means to a comparison: which place a row in a partition, which are its
 * key, and which are compared.
 *
 * A shape is described by a jsonb constant, so that postgres_fdw can send it to another server:
 *
 *   args      an object per value, with "partition": name, "key": true, "value": true, or
 *             "packed": true for values that pack() has already encoded; and the value's Rules
 *   salt      text that starts every row
 *   buckets   adds a last level of partitions, by key hash
 *   sample    rows are hashed only if their key hash's upper half is below this
 *   only      the scopes, below the root, whose rows are wanted
 *   skip_keys encoded keys, in hexadecimal, whose rows are left out. It is an array, or else one
 *             string with a space after each, which is quicker but unknown to 0.1.0
 *   integer_key, sketch_cells, count_only: see sketch.h and survey.h
 */
#ifndef INCQL_SHAPE_H
#define INCQL_SHAPE_H

#include "common/intern.h"
#include "digest/digest.h"
#include "digest/key_set.h"
#include "digest/row_encoder.h"
#include "digest/sketch.h"

typedef struct ShapeArg
{
	int position;
	Encoder *encoder; /* NULL if packed */
	char *name;		  /* of a partition */
	bool is_by_value;
} ShapeArg;

typedef struct ArgList
{
	int count;
	ShapeArg *items;
	RowEncoder *encoder;
} ArgList;

typedef struct Shape
{
	ArgList partitions;
	ArgList keys;
	ArgList values;
	bool integer_key;
	bool locates_by_integer; /* and this server has it as one */
	bool count_only;
	int64 sketch_cells;
	int64 buckets;
	uint64 sample;
	InternTable *only;
	KeySet *skip_keys;

	/* The row that was read last. */
	StringInfoData partition;
	StringInfoData key;
	StringInfoData row; /* the salt's field, and then the values */
	int salt_length;
	bool is_hashed;
	RowHash hash;
	uint64 key_hash;
} Shape;

/* Checks the description against the types, since any role can write one. */
extern Shape *shape_create(const Jsonb *description, int count, const Oid *types);

extern Shape *shape_of_first_call(FunctionCallInfo fcinfo, int first);

/* The shape of a call's arguments from this position on, described by the one before it. */
static inline Shape *
shape_of_call(FunctionCallInfo fcinfo, int first)
{
	return likely(fcinfo->flinfo->fn_extra != NULL) ? fcinfo->flinfo->fn_extra
													: shape_of_first_call(fcinfo, first);
}

/* Sets partition, key and key_hash. Returns false for a row that is left out. */
extern bool shape_read_identity(Shape *shape, const NullableDatum *args);

/* Then sets row and hash. */
extern void shape_read_values(Shape *shape, const NullableDatum *args);

/* Sets key and key_hash alone, for a shape that has a key. It returns the same. */
extern bool shape_read_key(Shape *shape, const NullableDatum *args);

/* Without a key, a part of the row's hash stands in for the key's. */
static inline uint64
key_hash_of_keyless(const RowHash *hash)
{
	return hash->words[1];
}

static inline int64
shape_bucket(const Shape *shape, uint64 key_hash)
{
	uint64 buckets = shape->buckets;

	/* On older processors, a division takes a tenth as long as the whole row. */
	return (int64) ((buckets & (buckets - 1)) == 0 ? key_hash & (buckets - 1) : key_hash % buckets);
}

/* Whether the sample leaves any row out. */
static inline bool
shape_samples(const Shape *shape)
{
	return shape->sample <= PG_UINT32_MAX;
}

static inline bool
shape_samples_key(const Shape *shape, uint64 key_hash)
{
	return key_hash >> 32 < shape->sample;
}

static inline bool
shape_is_sampled(const Shape *shape)
{
	return shape_samples_key(shape, shape->key_hash);
}

/* The row's number in a sketch: from its key if that is an integer, else from the key's hash. */
static inline uint64
shape_locator(const Shape *shape, const NullableDatum *args)
{
	if (!shape->locates_by_integer)
		return sketch_reduce(shape->key_hash);

	const ShapeArg *arg = &shape->keys.items[0];
	const NullableDatum *key = &args[arg->position];

	return locator_of_integer(
		key->isnull ? PG_INT64_MIN : integer_of_datum(key->value, arg->encoder->unused_bits));
}

/* The row's scope below the root, such as "/day=2026-06-19"; empty without partitions. */
extern char *shape_scope(const Shape *shape);

/* Whether "only" names this scope or one above it. */
extern bool shape_wants(const Shape *shape, const char *scope);

#endif
