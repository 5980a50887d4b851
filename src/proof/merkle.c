/*
 * Merkle trees as in RFC 9162, section 2.1, over SHA-256.
 */
#include "postgres.h"

#include <openssl/evp.h>

#include "port/pg_bitutils.h"

#include "proof/merkle.h"

#define LEAF_PREFIX 0
#define NODE_PREFIX 1
#define NODE_BYTES (1 + 2 * SHA256_BYTES)

/* Kept for the life of the process: making one costs more than hashing a leaf. */
static EVP_MD_CTX *hasher;

static void
require_hashed(bool succeeded)
{
	if (!succeeded)
		elog(ERROR, "OpenSSL could not compute SHA-256");
}

void
merkle_leaf_begin(void)
{
	static bool knows_algorithm = false;

	if (hasher == NULL)
		hasher = EVP_MD_CTX_new();
	require_hashed(hasher != NULL &&
				   EVP_DigestInit_ex(hasher, knows_algorithm ? NULL : EVP_sha256(), NULL) == 1);
	knows_algorithm = true;
	merkle_leaf_add(&(uint8){LEAF_PREFIX}, 1);
}

void
merkle_leaf_add(const void *data, Size length)
{
	require_hashed(EVP_DigestUpdate(hasher, data, length) == 1);
}

MerkleHash
merkle_leaf_end(void)
{
	MerkleHash hash;

	require_hashed(EVP_DigestFinal_ex(hasher, hash.bytes, NULL) == 1);
	return hash;
}

MerkleHash
merkle_leaf(const void *data, Size length)
{
	merkle_leaf_begin();
	merkle_leaf_add(data, length);
	return merkle_leaf_end();
}

static inline MerkleHash
merkle_hash_of(RowHash hash)
{
	MerkleHash result;

	for (int i = 0; i < DIGEST_WORDS; i++)
		hash.words[i] = pg_hton64(hash.words[i]);
	memcpy(result.bytes, hash.words, SHA256_BYTES);
	return result;
}

static inline void
append_node(StringInfo text, const MerkleHash *left, const MerkleHash *right)
{
	char *at = field_room(text, NODE_BYTES);

	at[0] = NODE_PREFIX;
	memcpy(at + 1, left, SHA256_BYTES);
	memcpy(at + 1 + SHA256_BYTES, right, SHA256_BYTES);
	text->len += NODE_BYTES;
}

static MerkleHash
parent_of(MerkleHash left, MerkleHash right)
{
	char room[NODE_BYTES + SHA256_PADDING_ROOM + 1];
	StringInfoData node = {.data = room, .maxlen = sizeof(room)};

	append_node(&node, &left, &right);
	return merkle_hash_of(hash_row(&node));
}

/* With "known", the next node of each level above the hash's is taken from there. */
static void
push(MerkleTree *tree, int level, MerkleHash hash, const MerkleHash **known, StringInfo nodes)
{
	for (int64 left = tree->size >> level;; left >>= 1)
	{
		if (nodes != NULL)
			appendBinaryStringInfo(nodes, (char *) hash.bytes, SHA256_BYTES);
		if (!(left & 1))
			break;
		tree->peak_count--;
		hash = known != NULL ? *(*known++)++ : parent_of(tree->peaks[tree->peak_count], hash);
	}
	tree->peaks[tree->peak_count++] = hash;
	tree->size += INT64CONST(1) << level;
}

void
merkle_push(MerkleTree *tree, int level, MerkleHash hash, StringInfo nodes)
{
	push(tree, level, hash, NULL, nodes);
}

/* For at most BATCH_MESSAGES leaves. The batch is empty before and after. */
static void
push_level_by_level(MerkleTree *tree, const MerkleHash *leaves, int count, HashBatch *batch,
					StringInfo nodes)
{
	/* Each new parent joins two subtrees into one, and there are no more to begin with. */
	MerkleHash parents[BATCH_MESSAGES + MERKLE_MAX_LEVELS];
	const MerkleHash *levels[MERKLE_MAX_LEVELS];
	const MerkleHash *children = leaves;
	MerkleHash *next = parents;
	int peak = tree->peak_count;

	for (int level = 0, width = count; width > 0; level++)
	{
		/* If the level has an odd number of nodes so far, the last is a peak, and waits for one. */
		int first = (int) (tree->size >> level & 1);

		if (first == 1)
		{
			append_node(&batch->text, &tree->peaks[--peak], &children[0]);
			(void) hash_batch_add(batch);
		}
		for (int i = first; i + 1 < width; i += 2)
		{
			append_node(&batch->text, &children[i], &children[i + 1]);
			(void) hash_batch_add(batch);
		}
		width = hash_batch_run(batch);
		children = levels[level] = next;
		for (int i = 0; i < width; i++)
			*next++ = merkle_hash_of(batch->hashes[i]);
	}
	for (int i = 0; i < count; i++)
		push(tree, 0, leaves[i], levels, nodes);
}

void
merkle_push_leaves(MerkleTree *tree, const MerkleHash *leaves, int count, StringInfo nodes)
{
	HashBatch batch;

	hash_batch_init(&batch);
	for (int first = 0; first < count; first += BATCH_MESSAGES)
		push_level_by_level(tree, leaves + first, Min(count - first, BATCH_MESSAGES), &batch,
							nodes);
	pfree(batch.text.data);
}

bool
merkle_batch_add(HashBatch *batch, const void *data, int length)
{
	appendStringInfoCharMacro(&batch->text, LEAF_PREFIX);
	appendBinaryStringInfo(&batch->text, data, length);
	return hash_batch_add(batch);
}

void
merkle_push_batch(MerkleTree *tree, HashBatch *batch, StringInfo nodes)
{
	MerkleHash leaves[BATCH_MESSAGES];
	int count = hash_batch_run(batch);

	for (int i = 0; i < count; i++)
		leaves[i] = merkle_hash_of(batch->hashes[i]);
	push_level_by_level(tree, leaves, count, batch, nodes);
}

MerkleHash
merkle_root(const MerkleTree *tree)
{
	MerkleHash root;

	if (tree->size == 0)
	{
		require_hashed(EVP_Digest("", 0, root.bytes, NULL, EVP_sha256(), NULL) == 1);
		return root;
	}
	root = tree->peaks[tree->peak_count - 1];
	for (int i = tree->peak_count - 2; i >= 0; i--)
		root = parent_of(tree->peaks[i], root);
	return root;
}

int64
merkle_node_count(int64 leaves)
{
	return 2 * leaves - pg_popcount64(leaves);
}

int
merkle_level_at(int64 start, int64 end)
{
	int level = pg_leftmost_one_pos64(end - start);

	return start == 0 ? level : Min(level, pg_rightmost_one_pos64(start));
}

MerkleTree
merkle_load(int64 start, int64 end, SubtreeReader reader, void *argument)
{
	MerkleTree tree = {0};

	while (start + tree.size < end)
	{
		int level = merkle_level_at(start + tree.size, end);

		merkle_push(&tree, level, reader(start + tree.size, level, argument), NULL);
	}
	return tree;
}

/*
 * Walks from the root towards the boundary after the leaf "last", and gives the siblings on the
 * way, lowest first. An inclusion proof goes down to that leaf. A consistency proof stops at the
 * first subtree that ends with it, and names that too unless it is the whole of the old tree.
 */
static MerklePath *
path_towards(int64 last, int64 size, bool down_to_leaf, SubtreeReader reader, void *argument)
{
	MerklePath *path = palloc0(sizeof(MerklePath));
	MerkleHash from_root[MERKLE_MAX_LEVELS + 1];
	int count = 0;
	int64 start = 0;
	int64 end = size;

	while (end != last + 1 || (down_to_leaf && start != last))
	{
		int64 split = start + (INT64CONST(1) << pg_leftmost_one_pos64(end - start - 1));
		MerkleTree sibling = last < split ? merkle_load(split, end, reader, argument)
										  : merkle_load(start, split, reader, argument);

		from_root[count++] = merkle_root(&sibling);
		*(last < split ? &end : &start) = split;
	}
	if (!down_to_leaf && start > 0 && count > 0)
	{
		MerkleTree shared = merkle_load(start, end, reader, argument);

		from_root[count++] = merkle_root(&shared);
	}
	while (count > 0)
		path->hashes[path->count++] = from_root[--count];
	return path;
}

MerklePath *
merkle_inclusion_path(int64 index, int64 size, SubtreeReader reader, void *argument)
{
	return path_towards(index, size, true, reader, argument);
}

MerklePath *
merkle_consistency_path(int64 old_size, int64 size, SubtreeReader reader, void *argument)
{
	return path_towards(old_size - 1, size, false, reader, argument);
}

/*
 * Climbs from the node at "index" of a level whose last node is "last". *whole takes every sibling,
 * and *prefix those on the left. False unless the path ends exactly at the root.
 */
static bool
climb(uint64 index, uint64 last, const MerkleHash *siblings, int count, MerkleHash *whole,
	  MerkleHash *prefix)
{
	for (int i = 0; i < count; i++, index >>= 1, last >>= 1)
	{
		if (last == 0)
			return false;

		/* The last node of a level rises without a sibling until it is a right child. */
		while (index == last && !(index & 1))
			index = last >>= 1;
		if (index & 1)
		{
			*whole = parent_of(siblings[i], *whole);
			*prefix = parent_of(siblings[i], *prefix);
		}
		else
			*whole = parent_of(*whole, siblings[i]);
	}
	return last == 0;
}

bool
merkle_includes(MerkleHash leaf, int64 index, int64 size, const MerklePath *path, MerkleHash root)
{
	MerkleHash prefix = leaf;

	return index >= 0 && index < size &&
		   climb(index, size - 1, path->hashes, path->count, &leaf, &prefix) &&
		   merkle_equal(&leaf, &root);
}

bool
merkle_extends(int64 old_size, MerkleHash old_root, int64 size, MerkleHash root,
			   const MerklePath *path)
{
	int level = pg_rightmost_one_pos64(old_size);
	int given = old_size == INT64CONST(1) << level ? 0 : 1;

	if (path->count < given)
		return false;

	MerkleHash whole = given ? path->hashes[0] : old_root;
	MerkleHash prefix = whole;

	return climb((old_size - 1) >> level, (size - 1) >> level, path->hashes + given,
				 path->count - given, &whole, &prefix) &&
		   merkle_equal(&prefix, &old_root) && merkle_equal(&whole, &root);
}
