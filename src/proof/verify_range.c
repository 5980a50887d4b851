/*
 * The built-in verifier: the target is exactly the committed rows with keys in a range.
 */
#include "postgres.h"

#include "common/compat.h"
#include "proof/range.h"
#include "proof/values.h"
#include "proof/verifier.h"

/* Rebuilds the committed tree from a proof. */
typedef struct Replay
{
	const KeyRange *range;
	int64 start;
	int64 end;
	List *edges; /* of JsonbValue *: those not used yet */
	List *subtrees;
	MerkleTree tree;
	MerkleTree at_start;
	MerkleTree at_end;
} Replay;

typedef struct TargetRows
{
	const KeyRange *range;
	bool only_range;
	MerkleTree grafted; /* what lies before the range, and then the target's rows */
	MerkleTree alone;
	int64 outside;
} TargetRows;

static const JsonbValue *
take(List **values)
{
	const JsonbValue *first = *values != NIL ? linitial(*values) : NULL;

	*values = list_delete_first(*values);
	return first;
}

/* The first leaf from this position on that the proof gives in full, or the tree's size. */
static int64
next_edge(const Replay *replay, int64 position, int64 size)
{
	int64 edges[] = {replay->start - 1, replay->start, replay->end - 1, replay->end};
	int64 next = size;

	for (size_t i = 0; i < lengthof(edges); i++)
		if (edges[i] >= position)
			next = Min(next, edges[i]);
	return next;
}

static bool
replay_edge(Replay *replay)
{
	bytea *bytes = bytea_from_json(take(&replay->edges));
	int64 position = replay->tree.size;

	if (bytes == NULL)
		return false;

	Fields leaf = FIELDS(VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));

	merkle_push(&replay->tree, 0, range_leaf_hash(leaf), NULL);
	return range_side(replay->range, leaf) == (position < replay->start ? SIDE_BELOW
											   : position < replay->end ? SIDE_INSIDE
																		: SIDE_ABOVE);
}

static bool
replay_subtree(Replay *replay, int64 limit)
{
	MerkleHash hash;

	if (!hash_from_json(take(&replay->subtrees), &hash))
		return false;
	merkle_push(&replay->tree, merkle_level_at(replay->tree.size, limit), hash, NULL);
	return true;
}

/* Every subtree's place and height follow from start, count and the committed size. */
static bool
proof_holds(Replay *replay, const RangeCommitment *commitment, const JsonbValue *evidence)
{
	int64 count = count_from_json(json_get(evidence, "count"));

	replay->start = count_from_json(json_get(evidence, "start"));
	replay->end = replay->start + count;
	replay->edges = json_elements(json_get(evidence, "edges"));
	replay->subtrees = json_elements(json_get(evidence, "subtrees"));
	if (replay->start < 0 || count < 0 || replay->end > commitment->row_count)
		return false;

	while (replay->tree.size < commitment->row_count)
	{
		int64 edge = next_edge(replay, replay->tree.size, commitment->row_count);

		if (!(edge == replay->tree.size ? replay_edge(replay) : replay_subtree(replay, edge)))
			return false;
		if (replay->tree.size == replay->start)
			replay->at_start = replay->tree;
		if (replay->tree.size == replay->end)
			replay->at_end = replay->tree;
	}

	MerkleHash root = merkle_root(&replay->tree);

	return replay->edges == NIL && replay->subtrees == NIL &&
		   merkle_equal(&root, &commitment->root);
}

static void
take_target_row(Fields leaf, void *argument)
{
	TargetRows *rows = argument;
	bool is_inside = range_side(rows->range, leaf) == SIDE_INSIDE;

	if (!is_inside && rows->only_range)
		return;

	MerkleHash hash = range_leaf_hash(leaf);

	merkle_push(&rows->alone, 0, hash, NULL);
	if (is_inside)
		merkle_push(&rows->grafted, 0, hash, NULL);
	else
		rows->outside++;
}

static Verdict
compare_rows(const TargetRows *rows, const Replay *replay)
{
	MerkleHash actual = merkle_root(&rows->grafted);
	MerkleHash committed = merkle_root(&replay->at_end);
	MerkleHash result = merkle_root(&rows->alone);
	Verdict verdict = {PROOF_PROVEN, "proof_verified",
					   "These are exactly the committed rows with keys in the range.",
					   .result = psprintf(RANGE_SCHEME ":%s", hex_string(&result, SHA256_BYTES)),
					   .row_count = rows->alone.size};

	if (rows->outside == 0 && rows->grafted.size == replay->end &&
		merkle_equal(&actual, &committed))
		return verdict;
	verdict.status = PROOF_FAILED;
	verdict.rows_differ = true;
	verdict.code = "proof_rows_differ";
	verdict.message = psprintf(
		"The rows are not the committed ones. The range has %lld; the target has %lld in it, and "
		"%lld outside it.",
		(long long) (replay->end - replay->start), (long long) (rows->alone.size - rows->outside),
		(long long) rows->outside);
	return verdict;
}

Verdict
verify_range(const ProofTask *task)
{
	RangeCommitment commitment = range_commitment(json_root(task->commitment));
	KeyRange range =
		range_read(&commitment.layout, json_get(json_root(task->statement), "supported_scope"));
	Replay replay = {.range = &range};
	const char *objection = layout_objection(&commitment.layout, task->target);

	if (!proof_holds(&replay, &commitment, json_root(task->evidence)))
		return (Verdict){.status = PROOF_FAILED,
						 .code = "proof_invalid",
						 .message = "The proof does not hold for this commitment and range."};
	if (objection != NULL)
		return (Verdict){
			.status = PROOF_UNSUPPORTED, .code = "proof_columns_differ", .message = objection};

	TargetRows rows = {.range = &range, .only_range = task->only_range, .grafted = replay.at_start};

	layout_each_leaf(&commitment.layout, task->target, take_target_row, &rows);
	return compare_rows(&rows, &replay);
}
