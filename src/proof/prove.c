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
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/arguments.h"
#include "common/errors.h"
#include "proof/range.h"

/* A leaf is placed once the next is known, since that decides whether it is at an edge. */
typedef struct Prover
{
	KeyRange range;
	MerkleTree tree;
	int64 counts[SIDE_ABOVE + 1];

	bool has_pending;
	StringInfoData pending;
	Side pending_side;
	Side side_before_pending;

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
grow_tree(Fields leaf, void *tree)
{
	merkle_push(tree, 0, range_leaf_hash(leaf), NULL);
}

PG_FUNCTION_INFO_V1(incql_commit_relation);
Datum
incql_commit_relation(PG_FUNCTION_ARGS)
{
	List *key = optional_texts(fcinfo, 1, "key");

	require_argument(PG_ARGISNULL(0), "relation");
	require_argument(key == NIL, "key");

	Oid relation = PG_GETARG_OID(0);
	char *name = proof_relation_name(relation);
	MerkleTree tree = {0};
	JsonBuilder builder = {0};

	require_ownership(relation, name);
	push_fresh_snapshot();

	Layout layout = layout_choose(relation, key, optional_texts(fcinfo, 2, "columns"));

	layout_each_leaf(&layout, relation, grow_tree, &tree);
	PopActiveSnapshot();

	MerkleHash root = merkle_root(&tree);

	json_begin_object(&builder, NULL);
	json_add_text(&builder, "scheme", RANGE_SCHEME);
	json_add_text(&builder, "relation", name);
	json_add_text(&builder, "root", hex_string(root.bytes, SHA256_BYTES));
	json_add_int(&builder, "row_count", tree.size);
	layout_write(&layout, &builder);

	Rows *issued = query_write("SELECT incql_internal.issue_commitment($1)",
							   ARGS(arg_jsonb(json_finish(&builder))));

	PG_RETURN_TEXT_P(cstring_to_text(rows_text(issued, 0, 0)));
}

static void
place_pending(Prover *prover, Side next_side)
{
	Fields leaf = FIELDS(prover->pending.data, prover->pending.len);
	int level = 0;

	resetStringInfo(&prover->nodes);
	merkle_push(&prover->tree, 0, range_leaf_hash(leaf), &prover->nodes);
	prover->counts[prover->pending_side]++;
	if (prover->pending_side != prover->side_before_pending || prover->pending_side != next_side)
	{
		prover->edges = lappend(prover->edges, hex_string(leaf.at, fields_length(leaf)));
		prover->after_last_edge = prover->tree.size;
	}
	else
	{
		/* The highest completed node that holds no edge replaces the subtrees below it. */
		while ((level + 1) * SHA256_BYTES < prover->nodes.len &&
			   prover->tree.size - (INT64CONST(2) << level) >= prover->after_last_edge)
			level++;
		prover->subtrees.len -= level * SHA256_BYTES;
		appendBinaryStringInfo(&prover->subtrees, prover->nodes.data + level * SHA256_BYTES,
							   SHA256_BYTES);
	}
	prover->side_before_pending = prover->pending_side;
}

static void
take_leaf(Fields leaf, void *argument)
{
	Prover *prover = argument;
	Side side = range_side(&prover->range, leaf);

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
			errmsg("%s is not what was committed to", proof_relation_name(relation)),
			errdetail("%s", detail),
			errhint("Commit again, or give as relation a copy of the committed rows."));
}

static Jsonb *
prove(const JsonbValue *document, const JsonbValue *scope, Oid relation)
{
	RangeCommitment commitment = range_commitment(document);
	Prover prover = {.range = range_read(&commitment.layout, scope),
					 .side_before_pending = SIDE_BELOW};
	const char *objection = layout_objection(&commitment.layout, relation);
	JsonBuilder builder = {0};

	if (objection != NULL)
		refuse_outdated(relation, objection);
	initStringInfo(&prover.pending);
	initStringInfo(&prover.subtrees);
	initStringInfo(&prover.nodes);
	layout_each_leaf(&commitment.layout, relation, take_leaf, &prover);
	if (prover.has_pending)
		place_pending(&prover, SIDE_ABOVE);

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
	return json_finish(&builder);
}

static Arg
optional_argument(FunctionCallInfo fcinfo, int position, Oid type)
{
	return arg_datum(type, PG_GETARG_DATUM(position), PG_ARGISNULL(position));
}

PG_FUNCTION_INFO_V1(incql_prove_range);
Datum
incql_prove_range(PG_FUNCTION_ARGS)
{
	Rows *claim = query_write("SELECT * FROM incql_internal.range_to_prove($1, $2, $3, $4)",
							  ARGS(optional_argument(fcinfo, 0, TEXTOID),
								   optional_argument(fcinfo, 1, TEXTARRAYOID),
								   optional_argument(fcinfo, 2, TEXTARRAYOID),
								   optional_argument(fcinfo, 3, REGCLASSOID)));
	Jsonb *proof = rows_jsonb(claim, 0, 0);
	JsonbValue *root = json_root(proof);

	push_fresh_snapshot();

	Jsonb *evidence = prove(json_get(root, "commitment"),
							json_get(json_get(root, "statement"), "supported_scope"),
							(Oid) rows_int8(claim, 0, 1));

	PopActiveSnapshot();

	Rows *written =
		query_read("SELECT incql_internal.document_text(jsonb_insert($1, '{evidence}', $2))",
				   ARGS(arg_jsonb(proof), arg_jsonb(evidence)));

	PG_RETURN_TEXT_P(cstring_to_text(rows_text(written, 0, 0)));
}
