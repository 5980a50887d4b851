/*
 * The data owner's side: committing to a relation, and proving a range of it.
 *
 * No tree is stored, since its leaves hold keys. A proof reads the rows again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "common/arguments.h"
#include "common/errors.h"
#include "proof/range.h"
#include "proof/values.h"

typedef struct Committer
{
	Oid relation;
	Layout layout; /* at first, only what the caller named */
	MerkleTree tree;
	HashBatch batch;
} Committer;

typedef struct ProofRequest
{
	const JsonbValue *proof; /* without its evidence */
	Oid relation;
	Jsonb *evidence;
} ProofRequest;

/* A leaf is placed once the next is known, since that decides whether it is at an edge. */
typedef struct Prover
{
	KeyRange range;
	MerkleTree tree;
	int64 counts[SIDE_ABOVE + 1];

	bool has_pending;
	StringInfoData pending;
	RangeSide pending_side;
	RangeSide side_before_pending;

	HashBatch batch; /* of placed leaves that are not yet in the tree */
	bool is_edge[BATCH_MESSAGES];

	List *edges; /* of char *, in hexadecimal */
	int64 after_last_edge;
	StringInfoData subtrees; /* of MerkleHash */
	StringInfoData nodes;
} Prover;

static void
require_ownership(Oid relation, const char *name)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	Oid owner = InvalidOid;

	if (HeapTupleIsValid(tuple))
	{
		owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
		ReleaseSysCache(tuple);
	}
	if (!has_privs_of_role(GetUserId(), owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only its owner may commit to %s", name),
				errdetail("The commitment is signed in this database's name."),
				errhint("Ask the owner, or commit to a view of your own."));
}

static void
grow_tree(Fields leaf, void *argument)
{
	Committer *committer = argument;

	if (merkle_batch_add(&committer->batch, leaf.at, fields_length(leaf)))
		merkle_push_batch(&committer->tree, &committer->batch, NULL);
}

static void
build_tree(void *argument)
{
	Committer *committer = argument;

	committer->layout =
		layout_choose(committer->relation, committer->layout.key, committer->layout.columns);
	hash_batch_init(&committer->batch);
	layout_each_leaf(&committer->layout, committer->relation, grow_tree, committer);
	merkle_push_batch(&committer->tree, &committer->batch, NULL);
}

PG_FUNCTION_INFO_V1(incql_commit_relation);
Datum
incql_commit_relation(PG_FUNCTION_ARGS)
{
	List *key = optional_texts(fcinfo, 1, "key");

	require_argument(PG_ARGISNULL(0), "relation");
	require_argument(key == NIL, "key");

	Oid relation = PG_GETARG_OID(0);
	char *name = qualified_name(relation);
	Committer committer = {.relation = relation,
						   .layout = {.key = key, .columns = optional_texts(fcinfo, 2, "columns")}};
	JsonBuilder builder = {0};

	require_ownership(relation, name);
	sandbox_run(list_make1_oid(relation), build_tree, &committer);

	MerkleHash root = merkle_root(&committer.tree);

	json_begin_object(&builder, NULL);
	json_add_text(&builder, "scheme", RANGE_SCHEME);
	json_add_text(&builder, "relation", name);
	json_add_text(&builder, "root", hex_string(root.bytes, SHA256_BYTES));
	json_add_int(&builder, "row_count", committer.tree.size);
	layout_write(&committer.layout, &builder);

	Rows *issued = query_write("SELECT incql_internal.issue_commitment($1)",
							   ARGS(arg_jsonb(json_finish(&builder))));

	PG_RETURN_TEXT_P(cstring_to_text(rows_text(issued, 0, 0)));
}

static void
push_placed_leaves(Prover *prover)
{
	int64 before = prover->tree.size;

	resetStringInfo(&prover->nodes);
	merkle_push_batch(&prover->tree, &prover->batch, &prover->nodes);
	for (int64 size = before + 1; size <= prover->tree.size; size++)
	{
		int64 leaf_node = merkle_node_count(size - 1) - merkle_node_count(before);
		int level = 0;

		if (prover->is_edge[size - 1 - before])
		{
			prover->after_last_edge = size;
			continue;
		}

		/* The highest completed node that holds no edge replaces the subtrees below it. */
		while (level < pg_rightmost_one_pos64(size) &&
			   size - (INT64CONST(2) << level) >= prover->after_last_edge)
			level++;
		prover->subtrees.len -= level * SHA256_BYTES;
		appendBinaryStringInfo(&prover->subtrees,
							   prover->nodes.data + (leaf_node + level) * SHA256_BYTES,
							   SHA256_BYTES);
	}
}

static void
place_pending(Prover *prover, RangeSide next_side)
{
	const StringInfoData *leaf = &prover->pending;
	bool is_edge =
		prover->pending_side != prover->side_before_pending || prover->pending_side != next_side;

	prover->counts[prover->pending_side]++;
	if (is_edge)
		prover->edges = lappend(prover->edges, hex_string(leaf->data, leaf->len));
	prover->is_edge[prover->batch.count] = is_edge;
	if (merkle_batch_add(&prover->batch, leaf->data, leaf->len))
		push_placed_leaves(prover);
	prover->side_before_pending = prover->pending_side;
}

static void
take_leaf(Fields leaf, void *argument)
{
	Prover *prover = argument;
	RangeSide side = range_side(&prover->range, leaf);

	if (prover->has_pending)
		place_pending(prover, side);
	resetStringInfo(&prover->pending);
	appendBinaryStringInfo(&prover->pending, leaf.at, fields_length(leaf));
	prover->pending_side = side;
	prover->has_pending = true;
}

static void
refuse_outdated(Oid relation, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INCQL_COMMITMENT_OUTDATED),
			errmsg("%s is not what was committed to", qualified_name(relation)),
			errdetail("%s", detail),
			errhint("Commit again, or give as relation a copy of the committed rows."));
}

static void
prove(void *argument)
{
	ProofRequest *request = argument;
	Oid relation = request->relation;
	const JsonbValue *scope = json_get(json_get(request->proof, "statement"), "supported_scope");
	RangeCommitment commitment = range_commitment(json_get(request->proof, "commitment"));
	Prover prover = {.range = range_read(&commitment.layout, scope),
					 .side_before_pending = SIDE_BELOW};
	const char *objection = layout_objection(&commitment.layout, relation);
	JsonBuilder builder = {0};

	if (objection != NULL)
		refuse_outdated(relation, objection);
	initStringInfo(&prover.pending);
	initStringInfo(&prover.subtrees);
	initStringInfo(&prover.nodes);
	hash_batch_init(&prover.batch);
	layout_each_leaf(&commitment.layout, relation, take_leaf, &prover);
	if (prover.has_pending)
		place_pending(&prover, SIDE_ABOVE);
	push_placed_leaves(&prover);

	MerkleHash root = merkle_root(&prover.tree);

	if (!merkle_equal(&root, &commitment.root))
		refuse_outdated(relation, "Its rows give another root.");

	json_begin_object(&builder, NULL);
	json_add_int(&builder, "start", prover.counts[SIDE_BELOW]);
	json_add_int(&builder, "count", prover.counts[SIDE_INSIDE]);
	json_add_texts(&builder, "edges", prover.edges);
	json_begin_array(&builder, "subtrees");
	for (int at = 0; at < prover.subtrees.len; at += SHA256_BYTES)
		json_add_text(&builder, NULL, hex_string(prover.subtrees.data + at, SHA256_BYTES));
	request->evidence = json_finish(&builder);
}

PG_FUNCTION_INFO_V1(incql_prove_range);
Datum
incql_prove_range(PG_FUNCTION_ARGS)
{
	Rows *claim =
		query_write("SELECT * FROM incql_internal.range_to_prove($1, $2, $3, $4)",
					ARGS(arg_passed(fcinfo, 0, TEXTOID), arg_passed(fcinfo, 1, TEXTARRAYOID),
						 arg_passed(fcinfo, 2, TEXTARRAYOID), arg_passed(fcinfo, 3, REGCLASSOID)));
	Jsonb *proof = rows_jsonb(claim, 0, 0);
	ProofRequest request = {.proof = json_root(proof), .relation = (Oid) rows_int8(claim, 0, 1)};

	if (rows_bool(claim, 0, 2) && !is_trusted_author(rows_text(claim, 0, 3)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("the commitment would run another role's SQL with your rights"),
				errdetail("You did not make it, and %s can run code.",
						  qualified_name(request.relation)),
				errhint("Give the relation yourself."));
	sandbox_run(list_make1_oid(request.relation), prove, &request);

	Rows *written =
		query_read("SELECT incql_internal.document_text(jsonb_insert($1, '{evidence}', $2))",
				   ARGS(arg_jsonb(proof), arg_jsonb(request.evidence)));

	PG_RETURN_TEXT_P(cstring_to_text(rows_text(written, 0, 0)));
}
