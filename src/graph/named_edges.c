/*
 * The edges that lead into one table, by name.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/bytes.h"
#include "graph/named_edges.h"

#define VALUE_KIND "value_lineage"
#define READ_KIND "derives_from"

static NamedEdge *
copy_of(const NamedEdge *edge)
{
	NamedEdge *copy = palloc(sizeof(NamedEdge));

	*copy = *edge;
	return copy;
}

List *
edges_from_json(const JsonbValue *array)
{
	List *edges = NIL;
	ListCell *cell;

	foreach(cell, json_elements(array))
	{
		const JsonbValue *item = lfirst(cell);
		NamedEdge edge = {.relation = json_text(json_get(item, "relation")),
						  .field = json_text(json_get(item, "field")),
						  .function = json_text(json_get(item, "function")),
						  .kind = json_text(json_get(item, "kind")),
						  .target_field = json_text(json_get(item, "target_field")),
						  .coverage = json_text(json_get(item, "coverage"))};

		if (!same_text(edge.kind, "depends_on"))
			edges = lappend(edges, copy_of(&edge));
	}
	return edges;
}

static int
edge_order(const ListCell *a, const ListCell *b)
{
	const NamedEdge *x = lfirst(a);
	const NamedEdge *y = lfirst(b);
	const char *pairs[][2] = {
		{x->target_field, y->target_field}, {x->relation, y->relation}, {x->field, y->field},
		{x->function, y->function},			{x->kind, y->kind},			{x->coverage, y->coverage}};
	int order = 0;

	/* No name is empty. */
	for (size_t i = 0; order == 0 && i < lengthof(pairs); i++)
		order = strcmp(pairs[i][0] ? pairs[i][0] : "", pairs[i][1] ? pairs[i][1] : "");
	return order;
}

List *
edges_in_order(const List *edges)
{
	List *sorted = list_copy(edges);
	List *distinct = NIL;
	ListCell *cell;

	list_sort(sorted, edge_order);
	foreach(cell, sorted)
		if (distinct == NIL || edge_order(list_last_cell(distinct), cell) != 0)
			distinct = lappend(distinct, lfirst(cell));
	list_free(sorted);
	return distinct;
}

void
edges_to_json(JsonBuilder *json, const char *key, const List *edges)
{
	ListCell *cell;

	json_begin_array(json, key);
	foreach(cell, edges_in_order(edges))
	{
		const NamedEdge *edge = lfirst(cell);

		json_begin_object(json, NULL);
		json_add_text(json, "relation", edge->relation);
		json_add_text(json, "field", edge->field);
		json_add_text(json, "function", edge->function);
		json_add_text(json, "kind", edge->kind);
		json_add_text(json, "target_field", edge->target_field);
		json_add_text(json, "coverage", edge->coverage);
		json_end(json);
	}
	json_end(json);
}

bool
edges_start_at(const List *edges, const char *relation)
{
	ListCell *cell;

	foreach(cell, edges)
		if (same_text(((const NamedEdge *) lfirst(cell))->relation, relation))
			return true;
	return false;
}

/* Whether what the outer edge takes from a table came into that table by the inner edge. */
static bool
continues(const NamedEdge *inner, const NamedEdge *outer)
{
	if (outer->field != NULL)
		return same_text(inner->target_field, outer->field);

	/* It takes the rows. A value such as count(*) comes only from there being rows at all. */
	return inner->target_field == NULL &&
		   (outer->target_field == NULL || same_text(inner->kind, READ_KIND));
}

/* As in a subquery, a use has the kind of the outermost place that does more than pass a value. */
static NamedEdge *
joined(const NamedEdge *inner, const NamedEdge *outer)
{
	NamedEdge *edge = copy_of(inner);

	edge->target_field = outer->target_field;
	if (outer->field != NULL && !same_text(outer->kind, VALUE_KIND) &&
		!same_text(inner->kind, READ_KIND))
		edge->kind = outer->kind;
	if (same_text(inner->coverage, "exact"))
		edge->coverage = outer->coverage;
	return edge;
}

List *
edges_through(const List *edges, const char *relation, const List *its_edges)
{
	List *result = NIL;
	ListCell *outer;
	ListCell *inner;

	foreach(outer, edges)
	{
		CHECK_FOR_INTERRUPTS();
		if (!same_text(((const NamedEdge *) lfirst(outer))->relation, relation))
		{
			result = lappend(result, lfirst(outer));
			continue;
		}
		foreach(inner, its_edges)
			if (continues(lfirst(inner), lfirst(outer)))
				result = lappend(result, joined(lfirst(inner), lfirst(outer)));
	}
	return result;
}

List *
edges_with_source_renamed(const List *edges, const char *relation, const char *field,
						  const char *new_name)
{
	List *result = list_copy(edges);
	ListCell *cell;

	foreach(cell, result)
	{
		NamedEdge *edge = lfirst(cell);

		if (!same_text(edge->relation, relation) || (field && !same_text(edge->field, field)))
			continue;
		lfirst(cell) = edge = copy_of(edge);
		*(field != NULL ? &edge->field : &edge->relation) = new_name;
	}
	return result;
}

List *
edges_with_target_renamed(const List *edges, const char *field, const char *new_name)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, edges)
	{
		NamedEdge *edge = lfirst(cell);

		if (same_text(edge->target_field, field))
		{
			if (new_name == NULL)
				continue;
			edge = copy_of(edge);
			edge->target_field = new_name;
		}
		result = lappend(result, edge);
	}
	return result;
}
