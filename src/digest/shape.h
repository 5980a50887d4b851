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
 *   skip_keys encoded keys, in hexadecimal, whose rows are left out
 *   integer_key, sketch_cells, count_only: see sketch.h and survey.h
 */
#ifndef INCQL_SHAPE_H
#define INCQL_SHAPE_H

#include "common/intern.h"
#include "digest/digest.h"
#include "digest/encode.h"

typedef struct ShapeArg
{
	int position;
	Encoder *encoder; /* NULL if packed */
	char *name;		  /* of a partition */
} ShapeArg;

typedef struct ArgList
{
	int count;
	ShapeArg *items;
} ArgList;

typedef struct Shape
{
	ArgList partitions;
	ArgList keys;
	ArgList values;
	bool integer_key;
	int64 buckets;
	uint64 sample;
	InternTable *only;
	InternTable *skip_keys;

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

/* The shape of a call's arguments from this position on, described by the one before it. */
extern Shape *shape_of_call(FunctionCallInfo fcinfo, int first);

/* Sets partition, key and key_hash. Returns false for a row that is left out. */
extern bool shape_read_identity(Shape *shape, const NullableDatum *args);

/* Then sets row and hash. */
extern void shape_read_values(Shape *shape, const NullableDatum *args);

static inline bool
shape_is_sampled(const Shape *shape)
{
	return shape->key_hash >> 32 < shape->sample;
}

/* The row's number in a sketch: from its key if that is an integer, else from the key's hash. */
extern uint64 shape_locator(const Shape *shape, const NullableDatum *args);

/* The row's scope below the root, such as "/day=2026-06-19"; empty without partitions. */
extern char *shape_scope(const Shape *shape);

/* Whether "only" names this scope or one above it. */
extern bool shape_wants(const Shape *shape, const char *scope);

#endif
