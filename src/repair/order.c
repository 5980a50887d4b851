/*
 * Putting the steps of a repair in an order that its constraints allow. See the README.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "repair/plan.h"

typedef struct Edge
{
	int ends[2];		  /* the earlier node, and the later */
	Reference *reference; /* that asks for it; NULL for a unique key */
} Edge;

/* The first nodes are the steps. The others each stand between two groups of them. */
typedef struct StepGraph
{
	const RepairPlan *plan;
	int nodes;
	List *edges;
} StepGraph;

typedef enum Direction
{
	FORWARD,
	BACKWARD,
} Direction;

static Step *
step_at(const RepairPlan *plan, int place)
{
	return list_nth(plan->steps, place);
}

static int
compare_uses(const ListCell *a, const ListCell *b)
{
	const KeyUse *x = lfirst(a);
	const KeyUse *y = lfirst(b);

	CHECK_FOR_INTERRUPTS();
	if (x->value != y->value)
		return x->value < y->value ? -1 : 1;
	return x->step != y->step ? x->step - y->step : (int) x->use - (int) y->use;
}

/* The end of the run of uses that have the same value as this one. */
static int
end_of_value(const List *uses, int start)
{
	int end = start + 1;

	CHECK_FOR_INTERRUPTS();
	while (end < list_length(uses) &&
		   ((KeyUse *) list_nth(uses, end))->value == ((KeyUse *) list_nth(uses, start))->value)
		end++;
	return end;
}

/* The active steps that make this use of a value, in ascending order. */
static List *
steps_with_use(const RepairPlan *plan, int start, int end, Use use)
{
	List *steps = NIL;

	for (int i = start; i < end; i++)
	{
		const KeyUse *key_use = list_nth(plan->uses, i);

		if (key_use->use == use && step_at(plan, key_use->step)->is_active)
			steps = lappend_int(steps, key_use->step);
	}
	return steps;
}

static void
add_edge(StepGraph *graph, int earlier, int later, Reference *reference)
{
	Edge *edge = palloc(sizeof(Edge));

	*edge = (Edge){{earlier, later}, reference};
	graph->edges = lappend(graph->edges, edge);
}

/*
 * Each of the earlier steps goes before each of the later, through two nodes in between. A step
 * that is in both lists goes between those two. Several such steps would each have to go first.
 */
static void
add_edges(StepGraph *graph, const List *earlier, const List *later, Reference *reference)
{
	int first = graph->nodes++;
	int second = graph->nodes++;
	int previous = -1;
	int i = 0;
	int j = 0;

	add_edge(graph, first, second, reference);
	while (i < list_length(earlier) || j < list_length(later))
	{
		int a = i < list_length(earlier) ? list_nth_int(earlier, i) : PG_INT32_MAX;
		int b = j < list_length(later) ? list_nth_int(later, j) : PG_INT32_MAX;

		if (a <= b)
			add_edge(graph, a, a == b ? second : first, reference);
		if (b <= a)
			add_edge(graph, a == b ? first : second, b, reference);
		if (a == b && previous >= 0)
		{
			add_edge(graph, previous, a, reference);
			add_edge(graph, a, previous, reference);
		}
		previous = a == b ? a : previous;
		i += a <= b;
		j += b <= a;
	}
}

static StepGraph
graph_of(const RepairPlan *plan, bool with_foreign_keys)
{
	StepGraph graph = {.plan = plan, .nodes = list_length(plan->steps)};

	for (int start = 0, end; start < list_length(plan->uses); start = end)
	{
		Reference *reference = ((KeyUse *) list_nth(plan->uses, start))->reference;

		end = end_of_value(plan->uses, start);
		if (end - start == 1 ||
			(reference != NULL && (!with_foreign_keys || reference->is_suspended)))
			continue;
		for (Use use = USE_GIVES_UP; use < USE_DEPARTS; use += 2)
		{
			List *earlier = steps_with_use(plan, start, end, use);
			List *later = steps_with_use(plan, start, end, use + 1);

			if (earlier != NIL && later != NIL)
				add_edges(&graph, earlier, later, reference);
			list_free(earlier);
			list_free(later);
		}
	}
	return graph;
}

/* Kahn's sort. It leaves out the nodes on a cycle, and those that come after one. */
static List *
sort_nodes(const StepGraph *graph, Direction direction)
{
	int steps = list_length(graph->plan->steps);
	int *waits_for = palloc0(sizeof(int) * graph->nodes);
	List **successors = palloc0(sizeof(List *) * graph->nodes);
	List *sorted = NIL;
	ListCell *cell;

	foreach(cell, graph->edges)
	{
		const int *ends = ((Edge *) lfirst(cell))->ends;

		successors[ends[direction]] = lappend_int(successors[ends[direction]], ends[!direction]);
		waits_for[ends[!direction]]++;
	}
	for (StepKind kind = 0; kind <= STEP_KINDS; kind++)
		for (int node = 0; node < graph->nodes; node++)
			if (waits_for[node] == 0 &&
				kind == (node < steps ? step_at(graph->plan, node)->kind : STEP_KINDS))
				sorted = lappend_int(sorted, node);
	for (int i = 0; i < list_length(sorted); i++)
	{
		CHECK_FOR_INTERRUPTS();
		foreach(cell, successors[list_nth_int(sorted, i)])
			if (--waits_for[lfirst_int(cell)] == 0)
				sorted = lappend_int(sorted, lfirst_int(cell));
	}
	return sorted;
}

/* For each node, whether it lies on a cycle or between two. */
static bool *
find_cycles(const StepGraph *graph)
{
	bool *is_stuck = memset(palloc(sizeof(bool) * graph->nodes), true, sizeof(bool) * graph->nodes);
	ListCell *cell;

	for (Direction direction = FORWARD; direction <= BACKWARD; direction++)
		foreach(cell, sort_nodes(graph, direction))
			is_stuck[lfirst_int(cell)] = false;
	return is_stuck;
}

static void
split_cycles_of_unique_values(RepairPlan *plan)
{
	StepGraph graph = graph_of(plan, false);
	bool *is_stuck = find_cycles(&graph);

	for (int i = 0; i < list_length(plan->steps); i++)
		if (is_stuck[i] && step_at(plan, i)->can_split)
		{
			step_at(plan, i)->is_active = false;
			step_at(plan, i + 1)->is_active = step_at(plan, i + 2)->is_active = true;
		}
}

static void
suspend_keys_of_moving_values(RepairPlan *plan)
{
	for (int start = 0, end; start < list_length(plan->uses); start = end)
	{
		Reference *reference = ((KeyUse *) list_nth(plan->uses, start))->reference;

		end = end_of_value(plan->uses, start);
		if (reference != NULL && end - start > 1 &&
			steps_with_use(plan, start, end, USE_DEPARTS) != NIL &&
			steps_with_use(plan, start, end, USE_ARRIVES) != NIL)
			reference->is_suspended = true;
	}
}

/* One at a time, and first those that need only be deferred. Returns whether there was one. */
static bool
suspend_key_on_cycle(const StepGraph *graph)
{
	bool *is_stuck = find_cycles(graph);
	Reference *chosen = NULL;
	ListCell *cell;

	foreach(cell, graph->edges)
	{
		const Edge *edge = lfirst(cell);

		if (edge->reference != NULL && is_stuck[edge->ends[0]] && is_stuck[edge->ends[1]] &&
			(chosen == NULL || edge->reference->can_defer))
			chosen = edge->reference;
	}
	if (chosen != NULL)
		chosen->is_suspended = true;
	return chosen != NULL;
}

static List *
steps_in_order(const RepairPlan *plan)
{
	StepGraph graph = graph_of(plan, true);
	List *nodes = sort_nodes(&graph, FORWARD);
	bool *is_placed = palloc0(sizeof(bool) * graph.nodes);
	List *steps = NIL;
	ListCell *cell;

	foreach(cell, nodes)
		is_placed[lfirst_int(cell)] = true;
	/* Updates that could not be split. If their cycle is real, the server will refuse one. */
	for (int i = 0; i < list_length(plan->steps); i++)
		if (!is_placed[i])
			nodes = lappend_int(nodes, i);
	foreach(cell, nodes)
		if (lfirst_int(cell) < list_length(plan->steps) &&
			step_at(plan, lfirst_int(cell))->is_active)
			steps = lappend(steps, step_at(plan, lfirst_int(cell)));
	return steps;
}

List *
repair_order(RepairPlan *plan)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "incql repair order", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(scratch);
	StepGraph graph;

	list_sort(plan->uses, compare_uses);
	split_cycles_of_unique_values(plan);
	suspend_keys_of_moving_values(plan);
	do
	{
		MemoryContextReset(scratch);
		graph = graph_of(plan, true);
	} while (suspend_key_on_cycle(&graph));
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(scratch);
	return steps_in_order(plan);
}
