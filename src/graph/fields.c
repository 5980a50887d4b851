/*
 * What a walk takes from a field's relation.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"

#include "graph/fields.h"
#include "graph/identity.h"
#include "graph/stated.h"

/* The most names of one field that are searched for its lineage. */
#define NAMES_MAX 32

typedef struct Symlink
{
	Edge edge;
	End near;
} Symlink;

/* What a relation's own edges say, read once they are needed. */
typedef struct RelationFacts
{
	const Walk *walk;
	bool is_read;
	bool is_defined; /* by one query, so a field with no lineage is a constant */
	List *symlinks;
} RelationFacts;

/* A search for a field's lineage, under each of its names. */
typedef struct Search
{
	List *names; /* of Visit * */
	bool is_found;
} Search;

static bool
is_binding(const Edge *edge)
{
	return direction_letter(edge->values[ANSWER_DIRECTION]) == 'b';
}

static RelationFacts *
facts_entry(Walk *walk, int64 owner)
{
	Datum *facts = ids_enter(walk->relation_facts, owner);

	if (*facts == 0)
		*facts = PointerGetDatum(palloc0(sizeof(RelationFacts)));
	return (RelationFacts *) DatumGetPointer(*facts);
}

bool
field_follows(Walk *walk, const Step *step, const Edge *edge, Reach *reach)
{
	bool is_writer = !step->downstream && text_is(edge->values[ANSWER_EDGE_KIND], "writes");

	if (!is_writer && !is_binding(edge))
		return step->reach == REACH_SHARED && !edge->is_summary;
	(void) facts_entry(walk, step->from->node.owner);

	/* A relation's other name stands for no more of it than was reached. */
	if (!is_writer)
	{
		*reach = step->reach;
		return true;
	}

	/* OpenLineage's column lineage may leave any field out. A query tree leaves none. */
	if (step->reach == REACH_WRITERS)
		return !edge->is_summary || text_is(edge->values[ANSWER_BASIS], "openlineage");
	if (!walk->question->is_general)
		*reach = REACH_NOTHING;
	return !edge->is_summary;
}

static void
note_relation_edge(const Edge *edge, End near, void *argument)
{
	RelationFacts *facts = argument;

	facts->is_defined |= text_is(edge->values[ANSWER_BASIS], "view_definition") ||
						 (text_is(edge->values[ANSWER_BASIS], "dbt_compiled_code"));
	if (!is_binding(edge) || edge->nulls[ANSWER_SOURCE_NAMESPACE] ||
		edge->nulls[ANSWER_TARGET_NAMESPACE] ||
		edge->ends[OTHER_END(near)].id != edge->ends[OTHER_END(near)].owner ||
		!text_is(edge->values[END_COLUMN(near, ANSWER_SOURCE_KIND)], "relation") ||
		!text_is(edge->values[END_COLUMN(OTHER_END(near), ANSWER_SOURCE_KIND)], "relation"))
		return;

	Symlink *symlink = palloc0(sizeof(Symlink));

	symlink->near = near;
	symlink->edge.is_restricted = edge->is_restricted;
	memcpy(symlink->edge.ends, edge->ends, sizeof(edge->ends));
	memset(symlink->edge.nulls, true, sizeof(symlink->edge.nulls));
	for (int column = ANSWER_EDGE_ID; column <= ANSWER_DIAGNOSTICS; column++)
	{
		Form_pg_attribute type = TupleDescAttr(facts->walk->descriptor, column);

		symlink->edge.nulls[column] = edge->nulls[column];
		if (!edge->nulls[column])
			symlink->edge.values[column] =
				datumCopy(edge->values[column], type->attbyval, type->attlen);
	}
	facts->symlinks = lappend(facts->symlinks, symlink);
}

static const RelationFacts *
facts_of(Walk *walk, const Visit *field)
{
	RelationFacts *facts = facts_entry(walk, field->node.owner);

	if (!facts->is_read)
	{
		*facts = (RelationFacts){.walk = walk, .is_read = true};
		stated_offer(walk, &(Step){.from = (Visit *) field,
								   .reach = REACH_SHARED,
								   .look = note_relation_edge,
								   .argument = facts});
	}
	return facts;
}

/* The symlink as an edge between two fields. An outside field is named RELATION.FIELD. */
static Edge
between_fields(const Symlink *symlink, const Visit *field)
{
	Edge edge = symlink->edge;
	char *relation =
		TextDatumGetCString(edge.values[END_COLUMN(symlink->near, ANSWER_SOURCE_NAME)]);
	const char *name = text_to_cstring(field->name) + strlen(relation) + 1;

	for (End end = END_SOURCE; end <= END_TARGET; end++)
	{
		relation = TextDatumGetCString(edge.values[END_COLUMN(end, ANSWER_SOURCE_NAME)]);
		edge.ends[end].id = outside_field_id(
			TextDatumGetCString(edge.values[END_COLUMN(end, ANSWER_SOURCE_NAMESPACE)]), relation,
			name);
		edge.values[END_COLUMN(end, ANSWER_SOURCE_ID)] = Int64GetDatum(edge.ends[end].id);
		edge.values[END_COLUMN(end, ANSWER_SOURCE_KIND)] = CStringGetTextDatum("field");
		edge.values[END_COLUMN(end, ANSWER_SOURCE_NAME)] =
			CStringGetTextDatum(psprintf("%s.%s", relation, name));
	}
	edge.values[ANSWER_EDGE_ID] =
		Int64GetDatum(field_edge_id(DatumGetInt64(edge.values[ANSWER_EDGE_ID]), name));
	return edge;
}

void
field_offer_symlinks(Walk *walk, Visit *field)
{
	Step step = {.from = field, .reach = REACH_FIELD};
	ListCell *cell;

	if (!ids_get(walk->relation_facts, field->node.owner))
		return;
	foreach(cell, facts_of(walk, field)->symlinks)
	{
		const Symlink *symlink = lfirst(cell);
		Edge edge = between_fields(symlink, field);

		CHECK_FOR_INTERRUPTS();
		if (walk->ending == WALK_COMPLETE)
			(void) walk_offer(walk, &step, &edge, symlink->near);
	}
}

static void
note_field_edge(const Edge *edge, End near, void *argument)
{
	Search *search = argument;
	NodeKey far = edge->ends[OTHER_END(near)];
	ListCell *cell;

	search->is_found |= direction_letter(edge->values[ANSWER_DIRECTION]) == 'f';
	if (!is_binding(edge) || far.id == far.owner || list_length(search->names) == NAMES_MAX)
		return;
	foreach(cell, search->names)
		if (((Visit *) lfirst(cell))->node.id == far.id)
			return;

	Visit *name = palloc0(sizeof(Visit));

	name->node = far;
	name->name = DatumGetTextPCopy(edge->values[END_COLUMN(OTHER_END(near), ANSWER_SOURCE_NAME)]);
	search->names = lappend(search->names, name);
}

bool
field_needs_writers(Walk *walk, const Visit *field)
{
	if (!ids_get(walk->relation_facts, field->node.owner))
		return false;

	Search search = {.names = list_make1((Visit *) field)};
	ListCell *cell;

	for (int i = 0; i < list_length(search.names) && !search.is_found; i++)
	{
		Visit *name = list_nth(search.names, i);
		const RelationFacts *facts = facts_of(walk, name);

		if (facts->is_defined)
			return false;
		stated_offer(walk, &(Step){.from = name,
								   .reach = REACH_FIELD,
								   .look = note_field_edge,
								   .argument = &search});
		foreach(cell, facts->symlinks)
		{
			Edge edge = between_fields(lfirst(cell), name);

			note_field_edge(&edge, ((Symlink *) lfirst(cell))->near, &search);
		}
	}
	return !search.is_found;
}
