/*
 * What the prover and the verifier of a range share.
 *
 * A proof covers the whole tree: the leaves on both sides of each edge of the range in full, and
 * the largest subtrees that fit between them. It holds without the rows, so that a bad proof and
 * bad rows can be told apart.
 */
#ifndef INCQL_RANGE_H
#define INCQL_RANGE_H

#include "proof/layout.h"
#include "proof/merkle.h"

#define RANGE_SCHEME "incql-merkle-range-1"

typedef struct RangeCommitment
{
	Layout layout;
	int64 row_count;
	MerkleHash root;
} RangeCommitment;

/* The first columns of a key; none for an open end. Bounds are inclusive. */
typedef struct Bound
{
	List *spelled; /* of char *, normalised; NULL for SQL NULL */
	StringInfoData key;
} Bound;

typedef struct KeyRange
{
	Bound from;
	Bound to;
} KeyRange;

typedef enum RangeSide
{
	SIDE_BELOW,
	SIDE_INSIDE,
	SIDE_ABOVE,
} RangeSide;

/* These raise an error for what is malformed. */
extern RangeCommitment range_commitment(const JsonbValue *document);
extern KeyRange range_read(const Layout *layout, const JsonbValue *scope);

extern RangeSide range_side(const KeyRange *range, Fields leaf);

static inline MerkleHash
range_leaf_hash(Fields leaf)
{
	return merkle_leaf(leaf.at, fields_length(leaf));
}

#endif
