/*
 * The traversal.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/owner.h"
#include "graph/caveats.h"
#include "graph/fields.h"
#include "graph/hop_row.h"
#include "graph/identity.h"
#include "graph/implied.h"
#include "graph/stated.h"
#include "graph/walk.h"

/* Growing a map costs more than clearing one of this size. */
#define PRESIZED_ROWS 8192

static const char *const select_restrictions =
	"SELECT node_id, true FROM incql_internal.restricted_nodes"
	" UNION ALL SELECT artifact_id, false FROM incql_internal.revealing_artifacts";

static void
load_restriction(TupleTableSlot *row, void *argument)
{
	Walk *walk = argument;
	IdMap *map = DatumGetBool(row->tts_values[1]) ? walk->restricted_nodes : walk->hidden_artifacts;

	*ids_enter(map, DatumGetInt64(row->tts_values[0])) = true;
}

static MemoryContext
new_row_memory(const Walk *walk)
{
	return GenerationContextCreate(walk->memory, "incql graph level", ALLOCSET_DEFAULT_SIZES);
}

Walk *
walk_begin(const Question *question, TupleDesc descriptor, Tuplestorestate *answer)
{
	Walk *walk = palloc(sizeof(Walk));
	int expected = Min(question->max_rows, PRESIZED_ROWS);

	*walk = (Walk){
		.question = question,
		.descriptor = descriptor,
		.answer = answer,
		.memory = CurrentMemoryContext,
		.implied = implied_create(),
		.caveats = caveats_create(question),
		.relation_facts = ids_create(0),
		.sees_restricted = sees_restricted(),
		.restricted_nodes = ids_create(0),
		.hidden_artifacts = ids_create(0),
		.found_word = CStringGetTextDatum("found"),
		.visibility_words = {CStringGetTextDatum("public"), CStringGetTextDatum("restricted")},
		.edges_taken = ids_create(expected),
		.nodes_expanded = ids_create(expected / 2)};
	walk->row_memory = new_row_memory(walk);
	query_each(select_restrictions, NO_ARGS, load_restriction, walk);
	return walk;
}

bool
walk_admits(const List *words, Datum word)
{
	ListCell *cell;

	foreach(cell, words)
		if (text_is(word, lfirst(cell)))
			return true;
	return words == NIL;
}

static bool
touches_restricted(const Walk *walk, const Edge *edge)
{
	for (End end = END_SOURCE; end <= END_TARGET; end++)
		if (ids_get(walk->restricted_nodes, edge->ends[end].id) ||
			ids_get(walk->restricted_nodes, edge->ends[end].owner))
			return true;
	return false;
}

static void
set_column(Edge *edge, AnswerColumn column, Datum value)
{
	edge->values[column] = value;
	edge->nulls[column] = false;
}

static void
make_row(Walk *walk, Visit *visit, Edge *edge, End near)
{
	if (edge->semantic_artifact != 0)
		caveats_check_edge(walk, edge);

	MemoryContext memory = MemoryContextSwitchTo(walk->row_memory);
	End far = OTHER_END(near);
	bool is_restricted =
		edge->is_restricted || (walk->sees_restricted && touches_restricted(walk, edge));

	set_column(edge, ANSWER_DEPTH, Int32GetDatum(walk->depth));
	set_column(edge, ANSWER_RESULT, walk->found_word);
	set_column(edge, ANSWER_VISIBILITY, walk->visibility_words[is_restricted]);
	set_column(edge, ANSWER_VIA_ID, Int64GetDatum(visit->parent->node.id));
	set_column(edge, ANSWER_VIA_NAME, PointerGetDatum(visit->parent->name));
	set_column(edge, ANSWER_REACHED_ID, Int64GetDatum(visit->node.id));
	set_column(edge, ANSWER_REACHED_KIND, edge->values[END_COLUMN(far, ANSWER_SOURCE_KIND)]);
	set_column(edge, ANSWER_REACHED_NAME, PointerGetDatum(visit->name));
	set_column(edge, ANSWER_PROJECTION_RULE, walk->question->projection_rule);
	visit->row = form_hop_row(walk->descriptor, edge->values, edge->nulls);
	MemoryContextSwitchTo(memory);
}

static Visit *
new_visit(Walk *walk, NodeKey node, const text *name)
{
	Visit *visit = MemoryContextAlloc(walk->row_memory, sizeof(Visit) + VARSIZE_ANY(name));

	*visit = (Visit){.node = node,
					 .name = (text *) (visit + 1),
					 .reach = node.id == node.owner ? REACH_WHOLE : REACH_FIELD};
	memcpy(visit->name, name, VARSIZE_ANY(name));
	return visit;
}

static bool
is_expanded(const Walk *walk, int64 node, Reach reach)
{
	return ids_get(walk->nodes_expanded, node) & ((1 << reach) | (1 << REACH_WHOLE));
}

static Visit *
visit_across(Walk *walk, Visit *from, const Edge *edge, End far)
{
	Visit *visit = new_visit(walk, edge->ends[far],
							 DatumGetTextPP(edge->values[END_COLUMN(far, ANSWER_SOURCE_NAME)]));

	visit->parent = from;
	visit->edge_id = DatumGetInt64(edge->values[ANSWER_EDGE_ID]);
	memcpy(visit->ends, edge->ends, sizeof(visit->ends));
	walk->level = lappend(walk->level, visit);
	return visit;
}

/* The reach is for the far end, unless that is a field. Tells whether the answer has gained a row.
 */
static bool
take(Walk *walk, Visit *from, Edge *edge, End near, Reach reach)
{
	End far = OTHER_END(near);

	if (!walk->sees_restricted && touches_restricted(walk, edge))
		return false;

	Datum *is_taken = ids_enter(walk->edges_taken, DatumGetInt64(edge->values[ANSWER_EDGE_ID]));

	if (edge->ends[far].id != edge->ends[far].owner)
		reach = REACH_FIELD;
	if (*is_taken)
	{
		/* The answer shows an edge once, but this time it may lead to more of a relation. */
		if (reach >= REACH_WRITERS && !is_expanded(walk, edge->ends[far].owner, reach))
		{
			Visit *again = visit_across(walk, from, edge, far);

			again->reach = reach;
			if (walk->question->destination != NULL)
				make_row(walk, again, edge, near);
		}
		return false;
	}
	if (walk->depth > walk->question->max_depth || walk->rows == walk->question->max_rows)
	{
		walk->ending =
			walk->depth > walk->question->max_depth ? WALK_AT_MAX_DEPTH : WALK_AT_MAX_ROWS;
		return false;
	}
	*is_taken = true;

	Visit *visit = visit_across(walk, from, edge, far);

	visit->reach = reach;
	make_row(walk, visit, edge, near);
	walk->rows++;
	return true;
}

bool
walk_offer(Walk *walk, const Step *step, Edge *edge, End near)
{
	const Question *question = walk->question;
	bool is_binding = direction_letter(edge->values[ANSWER_DIRECTION]) == 'b';
	bool is_filtered = question->is_general || !is_binding;
	Reach reach = REACH_WHOLE;

	if (is_filtered && !(walk_admits(question->edge_kinds, edge->values[ANSWER_EDGE_KIND]) &&
						 walk_admits(question->layers, edge->values[ANSWER_LAYER])))
		return false;
	if ((step->reach == REACH_SHARED || step->reach == REACH_WRITERS) &&
		!field_follows(walk, step, edge, &reach))
		return true;
	walk->has_evidence |= take(walk, step->from, edge, near, reach) && is_filtered;
	return true;
}

void
walk_start_at(Walk *walk, NodeKey node, text *name)
{
	walk->level = lappend(walk->level, new_visit(walk, node, name));
}

void
walk_start_along(Walk *walk, Edge *edge)
{
	Visit *start =
		new_visit(walk, edge->ends[END_SOURCE], DatumGetTextPP(edge->values[ANSWER_SOURCE_NAME]));

	walk->depth = 1;
	walk->has_evidence |= take(walk, start, edge, END_SOURCE, REACH_WHOLE);
}

static void
take_step(Walk *walk, Visit *from, Reach reach)
{
	int64 key = reach == REACH_FIELD ? from->node.id : from->node.owner;
	Datum *done = ids_enter(walk->nodes_expanded, key);

	if (*done & ((1 << reach) | (1 << REACH_WHOLE)))
		return;
	*done |= 1 << reach;
	if (reach != REACH_FIELD)
		caveats_note_node(walk, from->name);
	for (int downstream = 0; downstream < 2; downstream++)
	{
		Step step = {.from = from, .reach = reach, .downstream = downstream};

		if (downstream ? !walk->question->downstream || reach == REACH_WRITERS
					   : !walk->question->upstream)
			continue;
		if (from->node.id >= 0)
			stated_offer(walk, &step);
		implied_offer(walk, &step);
	}
}

static int
visit_order(const void *a, const void *b)
{
	const Visit *first = lfirst((const ListCell *) a);
	const Visit *second = lfirst((const ListCell *) b);
	int order = text_order(first->name, second->name);

	return order != 0 ? order
					  : (first->edge_id > second->edge_id) - (first->edge_id < second->edge_id);
}

/* What affects a relation affects each of its fields, so a field has its relation's edges too. */
static void
expand(Walk *walk, Visit *from)
{
	int first = list_length(walk->level);

	if (from->reach == REACH_FIELD)
	{
		/* Most visits are to a field that another hop has reached first. */
		if (ids_get(walk->nodes_expanded, from->node.id) ||
			is_expanded(walk, from->node.owner, REACH_WHOLE))
			return;
		take_step(walk, from, REACH_FIELD);
		take_step(walk, from, REACH_SHARED);
		field_offer_symlinks(walk, from);
		if (walk->question->upstream && !is_expanded(walk, from->node.owner, REACH_WRITERS) &&
			field_needs_writers(walk, from))
			take_step(walk, from, REACH_WRITERS);
	}
	else if (from->reach != REACH_NOTHING)
		take_step(walk, from, from->reach);
	if (list_length(walk->level) > first + 1)
		qsort(list_nth_cell(walk->level, first), list_length(walk->level) - first, sizeof(ListCell),
			  visit_order);
}

static void
write_row(Walk *walk, const Visit *visit)
{
	int columns[2] = {ANSWER_SOURCE_VERIFICATION + 1, ANSWER_TARGET_VERIFICATION + 1};
	Datum states[2];
	bool nulls[2];

	for (End end = END_SOURCE; end <= END_TARGET; end++)
	{
		states[end] = PointerGetDatum(implied_verification(walk, visit->ends[end]));
		nulls[end] = DatumGetPointer(states[end]) == NULL;
	}
	if (nulls[END_SOURCE] && nulls[END_TARGET])
	{
		tuplestore_puttuple(walk->answer, visit->row);
		return;
	}

	HeapTuple row =
		heap_modify_tuple_by_cols(visit->row, walk->descriptor, 2, columns, states, nulls);

	tuplestore_puttuple(walk->answer, row);
	heap_freetuple(row);
}

static void
write_path(Walk *walk, const Visit *last)
{
	check_stack_depth();
	if (last->parent == NULL)
		return;
	write_path(walk, last->parent);
	write_row(walk, last);
}

static bool
arrives(const Visit *visit, const NodeKey *destination)
{
	return visit->parent != NULL && visit->node.owner == destination->owner &&
		   (visit->node.id == destination->id || visit->reach == REACH_WHOLE ||
			destination->id == destination->owner);
}

/* Returns false when the level holds the destination. */
static bool
write_level(Walk *walk)
{
	const NodeKey *destination = walk->question->destination;
	ListCell *cell;

	foreach(cell, walk->level)
	{
		Visit *visit = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (destination == NULL && visit->row != NULL)
			write_row(walk, visit);
		else if (destination != NULL && walk->depth <= walk->question->max_depth &&
				 arrives(visit, destination))
		{
			write_path(walk, visit);
			walk->ending = WALK_COMPLETE;
			return false;
		}
	}
	return true;
}

void
walk_to_end(Walk *walk)
{
	bool has_arrived = false;

	walk->stated = stated_open();
	while (walk->level != NIL)
	{
		MemoryContext frontier_memory = walk->row_memory;
		List *frontier = walk->level;
		ListCell *cell;

		implied_fetch(walk);
		has_arrived = !write_level(walk);
		if (has_arrived || walk->ending != WALK_COMPLETE)
			break;

		/* Past max_depth, this only looks for an edge that the answer would leave out. */
		walk->depth++;
		walk->level = NIL;
		walk->row_memory = new_row_memory(walk);
		foreach(cell, frontier)
		{
			CHECK_FOR_INTERRUPTS();
			if (walk->ending == WALK_COMPLETE)
				expand(walk, lfirst(cell));
		}
		list_free(frontier);
		if (walk->question->destination == NULL)
			MemoryContextDelete(frontier_memory);
	}
	stated_close(walk->stated);
	if (walk->question->destination != NULL)
		walk->has_evidence = has_arrived;
}
