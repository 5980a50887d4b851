/*
 * Merkle trees as in RFC 9162, section 2.1, over SHA-256.
 */
#ifndef INCQL_MERKLE_H
#define INCQL_MERKLE_H

#include "common/bytes.h"
#include "digest/sha256.h"

#define MERKLE_MAX_LEVELS 64

typedef struct MerkleHash
{
	uint8 bytes[SHA256_BYTES];
} MerkleHash;

/* A tree that grows to the right, held as the roots of its perfect subtrees. Starts zeroed. */
typedef struct MerkleTree
{
	int64 size;
	int peak_count;
	MerkleHash peaks[MERKLE_MAX_LEVELS];
} MerkleTree;

/* A sequence of hashes, with room for any proof. */
typedef struct MerklePath
{
	int count;
	MerkleHash hashes[2 * MERKLE_MAX_LEVELS];
} MerklePath;

/* Gives the root of the 2^level leaves that begin at start. */
typedef MerkleHash (*SubtreeReader)(int64 start, int level, void *argument);

static inline bool
merkle_equal(const MerkleHash *a, const MerkleHash *b)
{
	return memcmp(a, b, sizeof(MerkleHash)) == 0;
}

extern MerkleHash merkle_leaf(const void *data, Size length);

/* The same for a leaf that comes in pieces. Nothing else may be hashed in between. */
extern void merkle_leaf_begin(void);
extern void merkle_leaf_add(const void *data, Size length);
extern MerkleHash merkle_leaf_end(void);

/*
 * Appends a subtree of 2^level leaves, to a tree whose size is a multiple of that. If nodes is not
 * NULL, it receives the hash and then each ancestor that the hash completes, lowest first.
 */
extern void merkle_push(MerkleTree *tree, int level, MerkleHash hash, StringInfo nodes);

/* As merkle_push() of each leaf's hash in turn, but the nodes of one level are hashed together. */
extern void merkle_push_leaves(MerkleTree *tree, const MerkleHash *leaves, int count,
							   StringInfo nodes);

/* Sets a leaf aside, to be hashed with others. Returns true if the batch must now be pushed. */
extern bool merkle_batch_add(HashBatch *batch, const void *data, int length);

/* Pushes the batch's leaves, and empties it. */
extern void merkle_push_batch(MerkleTree *tree, HashBatch *batch, StringInfo nodes);

extern MerkleHash merkle_root(const MerkleTree *tree);

/* How many nodes merkle_push() has given for so many leaves. */
extern int64 merkle_node_count(int64 leaves);

/* The level of the largest subtree that begins at start, and does not reach past end. */
extern int merkle_level_at(int64 start, int64 end);

/* The tree over the leaves from start up to end, where start begins a subtree that holds them. */
extern MerkleTree merkle_load(int64 start, int64 end, SubtreeReader reader, void *argument);

extern MerklePath *merkle_inclusion_path(int64 index, int64 size, SubtreeReader reader,
										 void *argument);
extern MerklePath *merkle_consistency_path(int64 old_size, int64 size, SubtreeReader reader,
										   void *argument);

extern bool merkle_includes(MerkleHash leaf, int64 index, int64 size, const MerklePath *path,
							MerkleHash root);

/* For 0 < old_size < size. */
extern bool merkle_extends(int64 old_size, MerkleHash old_root, int64 size, MerkleHash root,
						   const MerklePath *path);

#endif
