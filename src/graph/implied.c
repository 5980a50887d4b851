/*
 * The edges that verification records imply.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "common/bytes.h"
#include "common/json.h"
#include "common/pinned.h"
#include "graph/implied.h"
#include "types/label.h"

/* incql_internal.hop has these columns, then an edge's, then three that only SQL reads. */
typedef enum HopColumn
{
	HOP_SOURCE_OWNER_ID,
	HOP_TARGET_OWNER_ID,
	HOP_IS_SUMMARY,
	HOP_EDGE,
	HOP_COLUMNS = HOP_EDGE + ANSWER_DIAGNOSTICS - ANSWER_EDGE_ID + 1 + 3
} HopColumn;

/* The value in the map for an owner that has no implied edges. Any other is a List. */
#define NO_EDGES ((Datum) 1)

struct ImpliedEdges
{
	IdMap *owners;
	IdMap *states; /* of Jsonb *, for covered nodes */
	IdMap
		*executions; /* for each owner, a List of the int64 * ids of the latest ones; once needed */
	bool has_edges;
};

/* Starting a GIN scan takes time that is quadratic in its keys, so it gets a few at a time. */
static const char *const select_anchors =
	"SELECT DISTINCT anchor FROM generate_series(1, cardinality($1), 64) i, LATERAL ("
	" SELECT unnest(anchors) FROM incql_internal.anchors"
	" WHERE anchors && $1[i:i + 63] AND (NOT is_execution OR $2)"
	" UNION ALL (SELECT NULL FROM incql_internal.anchors"
	" WHERE anchors && $1[i:i + 63] AND is_execution AND NOT $2 LIMIT 1) OFFSET 0) found (anchor)";

static const char *const select_executions = "SELECT unnest(incql_internal.owner_ids(names)), id"
											 " FROM incql_internal.latest_executions($1)";

static const char *const select_relation_hops =
	"SELECT * FROM incql_internal.relation_hops($1, $2, $3, $4, $5, $6, $7, $8)";

static const char *const select_record_hops =
	"SELECT * FROM incql_internal.record_hops($1, $2, $3, $4, $5, $6, $7, $8)";

ImpliedEdges *
implied_create(void)
{
	ImpliedEdges *implied = palloc0(sizeof(ImpliedEdges));

	implied->owners = ids_create(0);
	implied->states = ids_create(0);
	return implied;
}

Edge *
implied_edge(const Rows *hops, int row)
{
	Edge *edge = palloc0(sizeof(Edge));
	Datum values[HOP_COLUMNS];
	bool nulls[HOP_COLUMNS];

	if (hops->descriptor->natts != HOP_COLUMNS)
		elog(ERROR, "a hop has %d columns", hops->descriptor->natts);
	heap_deform_tuple(hops->tuples[row], hops->descriptor, values, nulls);
	memset(edge->nulls, true, sizeof(edge->nulls));
	for (int column = ANSWER_EDGE_ID; column <= ANSWER_DIAGNOSTICS; column++)
	{
		edge->values[column] = values[HOP_EDGE + column - ANSWER_EDGE_ID];
		edge->nulls[column] = nulls[HOP_EDGE + column - ANSWER_EDGE_ID];
	}
	for (End end = END_SOURCE; end <= END_TARGET; end++)
		edge->ends[end] = (NodeKey){DatumGetInt64(edge->values[END_COLUMN(end, ANSWER_SOURCE_ID)]),
									DatumGetInt64(values[HOP_SOURCE_OWNER_ID + end])};
	edge->is_summary = DatumGetBool(values[HOP_IS_SUMMARY]);
	return edge;
}

static List *
edges_of(const ImpliedEdges *implied, int64 owner)
{
	Datum edges = implied->has_edges ? ids_get(implied->owners, owner) : NO_EDGES;

	return edges == NO_EDGES ? NIL : (List *) DatumGetPointer(edges);
}

/* Files each hop under those of its ends that were asked for. */
static void
keep_hops(ImpliedEdges *implied, const Rows *hops, IdMap *asked)
{
	for (int row = 0; row < hops->count; row++)
	{
		Edge *edge = implied_edge(hops, row);

		implied->has_edges = true;
		for (End end = END_SOURCE; end <= END_TARGET; end++)
		{
			int64 owner = edge->ends[end].owner;

			if (!ids_get(asked, owner))
				continue;

			List *edges = lappend(edges_of(implied, owner), edge);

			*ids_enter(implied->owners, owner) = PointerGetDatum(edges);
		}
	}
}

static Arg
arg_words(const List *words)
{
	return words != NIL ? arg_texts(words) : arg_datum(TEXTARRAYOID, (Datum) 0, true);
}

static void
add_id(ArrayBuildState *ids, int64 id)
{
	(void) accumArrayResult(ids, Int64GetDatum(id), false, INT8OID, CurrentMemoryContext);
}

static Arg
arg_ids(ArrayBuildState *ids)
{
	return arg_datum(INT8ARRAYOID, makeArrayResult(ids, CurrentMemoryContext), false);
}

static void
fetch_hops(Walk *walk, const char *sql, Arg ids, Arg last, IdMap *asked)
{
	const Question *question = walk->question;

	/* One more than the answer holds, to tell that it was cut short. */
	Args args = ARGS(question->selection, ids, arg_bool(question->downstream),
					 arg_bool(question->upstream), arg_words(question->edge_kinds),
					 arg_words(question->layers), arg_int8((int64) question->max_rows + 1), last);

	keep_hops(walk->implied, query_read(sql, args), asked);
}

static IdMap *
latest_executions(const Walk *walk)
{
	Rows *latest = query_read(select_executions, ARGS(walk->question->selection));
	IdMap *by_owner = ids_create(latest->count);

	for (int row = 0; row < latest->count; row++)
	{
		Datum *ids = ids_enter(by_owner, rows_int8(latest, row, 0));
		int64 *id = palloc(sizeof(int64));

		*id = rows_int8(latest, row, 1);
		*ids = PointerGetDatum(lappend((List *) DatumGetPointer(*ids), id));
	}
	return by_owner;
}

/* For its LIMIT the planner would scan the executions, which reads them all when none matches. */
static Rows *
anchors_among(ArrayBuildState *owners, bool gives_every_run)
{
	int nest_level = pin_search_path();

	pin_setting("enable_seqscan", "off");

	Rows *anchors = query_read(select_anchors, ARGS(arg_ids(owners), arg_bool(gives_every_run)));

	unpin_settings(nest_level);
	return anchors;
}

/* Most levels meet no record, and the first query is far cheaper to start than the one for hops. */
static void
fetch_relation_hops(Walk *walk, ArrayBuildState *owners, IdMap *asked)
{
	ImpliedEdges *implied = walk->implied;
	bool gives_every_run = walk->question->gives_every_run;
	Rows *anchors = anchors_among(owners, gives_every_run);
	ArrayBuildState *anchored = initArrayResult(INT8OID, CurrentMemoryContext, false);
	ArrayBuildState *executions = initArrayResult(INT8OID, CurrentMemoryContext, false);
	ListCell *cell;

	/* NULL says that some execution names one of them, without reading all that do. */
	for (int row = 0; row < anchors->count; row++)
		if (rows_isnull(anchors, row, 0) && implied->executions == NULL)
			implied->executions = latest_executions(walk);
		else if (ids_get(asked, rows_int8(anchors, row, 0)))
			add_id(anchored, rows_int8(anchors, row, 0));
	for (int i = 0; implied->executions != NULL && i < owners->nelems; i++)
	{
		int64 owner = DatumGetInt64(owners->dvalues[i]);
		List *ids = (List *) DatumGetPointer(ids_get(implied->executions, owner));

		foreach(cell, ids)
			add_id(executions, *(int64 *) lfirst(cell));
		if (ids != NIL)
			add_id(anchored, owner);
	}
	if (anchored->nelems > 0)
		fetch_hops(walk, select_relation_hops, arg_ids(anchored),
				   gives_every_run ? arg_datum(INT8ARRAYOID, (Datum) 0, true) : arg_ids(executions),
				   asked);
}

void
implied_fetch(Walk *walk)
{
	ArrayBuildState *named = initArrayResult(INT8OID, CurrentMemoryContext, false);
	ArrayBuildState *records = initArrayResult(INT8OID, CurrentMemoryContext, false);
	IdMap *asked = ids_create(0);
	ListCell *cell;

	foreach(cell, walk->level)
	{
		int64 owner = ((Visit *) lfirst(cell))->node.owner;
		Datum *edges = ids_enter(walk->implied->owners, owner);

		if (*edges != 0)
			continue;
		*edges = NO_EDGES;
		*ids_enter(asked, owner) = true;
		add_id(owner < 0 ? records : named, owner);
	}
	if (records->nelems > 0)
		fetch_hops(walk, select_record_hops, arg_ids(records), arg_bool(walk->question->is_general),
				   asked);
	if (named->nelems > 0)
		fetch_relation_hops(walk, named, asked);
}

static bool
leaves_from(const Edge *edge, End near, const Step *step)
{
	NodeKey from = step->from->node;
	bool is_reverse = direction_letter(edge->values[ANSWER_DIRECTION]) == 'r';

	if ((near == END_SOURCE) != (step->downstream != is_reverse))
		return false;
	if (step->reach == REACH_WHOLE)
		return edge->ends[near].owner == from.owner;
	return edge->ends[near].id == (step->reach == REACH_FIELD ? from.id : from.owner);
}

void
implied_offer(Walk *walk, const Step *step)
{
	ListCell *cell;

	foreach(cell, edges_of(walk->implied, step->from->node.owner))
	{
		CHECK_FOR_INTERRUPTS();
		for (End near = END_SOURCE; near <= END_TARGET; near++)
			if (walk->ending == WALK_COMPLETE && leaves_from(lfirst(cell), near, step))
				(void) walk_offer(walk, step, lfirst(cell), near);
	}
}

/* A result covers a field that it names, and every field of a relation whose columns it does not.
 */
static bool
covers(const Edge *edge, NodeKey node)
{
	int64 target = edge->ends[END_TARGET].id;

	return !edge->nulls[ANSWER_ASSURANCE_SUMMARY] &&
		   (target == node.id || (target == node.owner && !edge->is_summary)) &&
		   text_is(edge->values[ANSWER_SOURCE_KIND], "verification_assertion");
}

static void
add_column(JsonBuilder *state, const char *key, const Edge *edge, AnswerColumn column)
{
	if (!edge->nulls[column])
		json_add_text(state, key, TextDatumGetCString(edge->values[column]));
}

static void
add_relation_change(JsonBuilder *state, const Edge *edge)
{
	ListCell *cell;

	if (edge->nulls[ANSWER_DIAGNOSTICS])
		return;
	foreach(cell, json_elements(json_root(DatumGetJsonbP(edge->values[ANSWER_DIAGNOSTICS]))))
		if (same_text(json_text(json_get(lfirst(cell), "code")), "relation_changed"))
			json_add_text(state, "relation_change", json_text(json_get(lfirst(cell), "change")));
}

Jsonb *
implied_verification(Walk *walk, NodeKey node)
{
	List *edges = edges_of(walk->implied, node.owner);
	JsonBuilder states = {0};
	int64 assertion = 0;
	ListCell *cell;

	if (edges == NIL || ids_get(walk->implied->states, node.id))
		return (Jsonb *) DatumGetPointer(ids_get(walk->implied->states, node.id));

	/* An assertion has an edge per label, and they come together. */
	foreach(cell, edges)
	{
		Edge *edge = lfirst(cell);

		if (edge->ends[END_SOURCE].id == assertion || !covers(edge, node))
			continue;
		if (assertion == 0)
			json_begin_array(&states, NULL);
		assertion = edge->ends[END_SOURCE].id;
		json_begin_object(&states, NULL);
		add_column(&states, "assertion", edge, ANSWER_SCOPE);
		add_column(&states, "lifecycle", edge, ANSWER_STATUS);
		add_column(&states, "assurance_summary", edge, ANSWER_ASSURANCE_SUMMARY);
		if (!edge->nulls[ANSWER_OUTCOME])
			json_add_text(&states, "outcome",
						  label_name(DatumGetLabel(edge->values[ANSWER_OUTCOME])));
		add_relation_change(&states, edge);
		json_end(&states);
	}
	if (assertion == 0)
		return NULL;

	Jsonb *result = json_finish(&states);

	*ids_enter(walk->implied->states, node.id) = PointerGetDatum(result);
	return result;
}
