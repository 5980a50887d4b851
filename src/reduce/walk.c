/*
 * A walk over an assertion's scopes.
 *
 * In byte order a scope comes before those below it, but not always right before: "a-1" lies
 * between "a" and "a/b". So the open scopes form a stack of prefixes, of which the ancestors of
 * the current scope are some.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "reduce/fact_reader.h"
#include "reduce/history.h"
#include "reduce/walk.h"
#include "types/scope.h"

#define FACTS_BETWEEN_MEMORY_CHECKS 256
#define NODE_BLOCK_BYTES (16 * 1024)

int max_scope_memory = 1024 * 1024;

typedef struct Walk
{
	const Evidence *evidence;
	FactDecoder *decoder;
	NodeVisitor visit;
	void *argument;
	MemoryContext memory;
	List *spare_memory;
	ScopeNode *top;
	int64 whole_from; /* as in ScopeNode */
	int64 facts_read;
} Walk;

/* The facts that are being added to a node which has some. */
typedef struct Completion
{
	ScopeNode *node;
	FactDecoder *decoder;
	InternTable *runs; /* those that it had, each with all its facts */
	int64 facts_read;
} Completion;

ScopeRange *
range_of_scope(const char *scope)
{
	ScopeRange *range = palloc(sizeof(ScopeRange));

	*range = (ScopeRange){scope, psprintf("%s\x01", scope)};
	return range;
}

ScopeRange *
range_below_scope(const char *scope)
{
	ScopeRange *range = palloc(sizeof(ScopeRange));

	*range = (ScopeRange){psprintf("%s/", scope), psprintf("%s%c", scope, '/' + 1)};
	return range;
}

/* All of the top scope's facts have been read. */
static void
settle_top(Walk *walk)
{
	ScopeNode *node = walk->top;

	if (node == NULL || node->history != NULL)
		return;
	MemoryContextSwitchTo(node->memory);
	node->history = history_read(node);
	node->cover = Max(node->cover, node->history->covering_run);
	node->outside_cover = Max(node->outside_cover, node->history->covering_outside_run);
}

static void
close_top(Walk *walk)
{
	ScopeNode *node = walk->top;
	MemoryContext memory = node->memory;

	CHECK_FOR_INTERRUPTS();
	settle_top(walk);
	MemoryContextSwitchTo(memory);
	walk->visit(node, walk->argument);
	walk->top = node->opened_within;

	MemoryContextSwitchTo(walk->memory);
	MemoryContextReset(memory);
	walk->spare_memory = lappend(walk->spare_memory, memory);
}

static MemoryContext
take_memory(Walk *walk)
{
	if (walk->spare_memory == NIL)
		return AllocSetContextCreate(walk->memory, "incql scope", 0, NODE_BLOCK_BYTES,
									 ALLOCSET_DEFAULT_MAXSIZE);

	MemoryContext memory = llast(walk->spare_memory);

	walk->spare_memory = list_delete_last(walk->spare_memory);
	return memory;
}

/* Every open scope is a prefix of this one, so its length identifies it. */
static ScopeNode *
open_scope(Walk *walk, const char *scope, int length)
{
	for (ScopeNode *open = walk->top; open != NULL; open = open->opened_within)
		if (open->length == length)
			return open;

	int parent_length = scope_parent_length(scope, length);

	check_stack_depth();

	ScopeNode *parent = parent_length > 0 ? open_scope(walk, scope, parent_length) : NULL;

	if (parent == NULL && walk->top != NULL)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("scope \"%.*s\" cannot belong to \"%s\"", length, scope,
					   walk->evidence->assertion));
	settle_top(walk);
	MemoryContextSwitchTo(take_memory(walk));

	ScopeNode *node = palloc(sizeof(ScopeNode));

	*node = (ScopeNode){.scope = pnstrdup(scope, length),
						.length = length,
						.parent = parent,
						.cover = walk->evidence->other_profiles_run,
						.memory = CurrentMemoryContext,
						.opened_within = walk->top};
	if (parent != NULL)
	{
		node->depth = parent->depth + 1;
		node->whole_from = walk->whole_from;
		node->cover = parent->cover;
		node->outside_cover = parent->outside_cover;
		parent->has_children = true;
	}
	if (walk->top != NULL)
		walk->top->is_visited_late = true;
	return walk->top = node;
}

/* Whether this scope or a later one can be the node's, or lie below it. */
static bool
stays_open(const ScopeNode *node, const char *scope, int length)
{
	return node->length <= length && memcmp(node->scope, scope, node->length) == 0 &&
		   (node->length == length || (unsigned char) scope[node->length] <= '/');
}

static void
limit_memory(const ScopeNode *node)
{
	if (MemoryContextMemAllocated(node->memory, true) > (Size) max_scope_memory * 1024)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("scope \"%s\" has too many observations", node->scope),
				errdetail("They take more than incql.max_scope_memory, which is %d kB.",
						  max_scope_memory),
				errhint("Raise the setting, or start a new revision of the assertion."));
}

/* Closes the scopes that this one comes after, and opens it. */
static ScopeNode *
move_to_scope(Walk *walk, const char *scope, int length)
{
	if (walk->top->length == length && memcmp(walk->top->scope, scope, length) == 0)
		return walk->top;
	while (walk->top->parent != NULL && !stays_open(walk->top, scope, length))
		close_top(walk);
	if (!stays_open(walk->top, scope, length))
		elog(ERROR, "scope \"%.*s\" is outside its assertion", length, scope);
	return open_scope(walk, scope, length);
}

static void
add_fact(const FactRow *row, void *argument)
{
	Walk *walk = argument;
	MemoryContext outer = CurrentMemoryContext;
	ScopeNode *node = move_to_scope(walk, row->scope, row->scope_length);

	if (node->history != NULL)
		elog(ERROR, "scope \"%s\" came out of order", node->scope);
	MemoryContextSwitchTo(node->memory);
	node->facts = fact_from_row(walk->decoder, row, node->facts);
	if (++walk->facts_read % FACTS_BETWEEN_MEMORY_CHECKS == 0)
		limit_memory(node);
	MemoryContextSwitchTo(outer);
}

static Walk
begin_walk(const Evidence *evidence, NodeVisitor visit, void *argument)
{
	Walk walk = {.evidence = evidence,
				 .visit = visit,
				 .argument = argument,
				 .memory = AllocSetContextCreate(CurrentMemoryContext, "incql walk",
												 ALLOCSET_DEFAULT_SIZES)};

	(void) open_scope(&walk, evidence->assertion, (int) strlen(evidence->assertion));
	MemoryContextSwitchTo(walk.memory);
	walk.decoder = fact_decoder(evidence);
	return walk;
}

static void
end_walk(Walk *walk)
{
	while (walk->top != NULL)
		close_top(walk);
	MemoryContextSwitchTo(MemoryContextGetParent(walk->memory));
	MemoryContextDelete(walk->memory);
}

static int
compare_ranges(const ListCell *a, const ListCell *b)
{
	return strcmp(((ScopeRange *) lfirst(a))->low, ((ScopeRange *) lfirst(b))->low);
}

void
walk_ranges(const Evidence *evidence, List *ranges, NodeVisitor visit, void *argument)
{
	Walk walk = begin_walk(evidence, visit, argument);
	FactReader *reader = fact_reader_open(evidence, add_fact, &walk);
	const char *reached = "";
	ListCell *cell;

	/* Two such ranges overlap only when one holds the other. */
	list_sort(ranges, compare_ranges);
	foreach(cell, ranges)
	{
		const ScopeRange *range = lfirst(cell);

		if (strcmp(range->low, reached) < 0)
			continue;
		fact_reader_range(reader, range->low, range->high);
		reached = range->high;
	}
	fact_reader_close(reader);
	end_walk(&walk);
}

void
walk_recent(const Evidence *evidence, const Recent *recent, NodeVisitor visit, void *argument)
{
	Walk walk = begin_walk(evidence, visit, argument);
	FactReader *reader = fact_reader_open(evidence, add_fact, &walk);

	walk.whole_from = walk.top->whole_from = recent->first_run;
	fact_reader_recent(reader, recent);
	fact_reader_close(reader);
	end_walk(&walk);
}

static void
add_missing_fact(const FactRow *row, void *argument)
{
	Completion *completion = argument;
	ScopeNode *node = completion->node;

	if (intern_find(completion->runs, &row->fixed->run_id, sizeof(int64)) != NULL)
		return;

	MemoryContext outer = MemoryContextSwitchTo(node->memory);

	node->facts = fact_from_row(completion->decoder, row, node->facts);
	if (++completion->facts_read % FACTS_BETWEEN_MEMORY_CHECKS == 0)
		limit_memory(node);
	MemoryContextSwitchTo(outer);
}

/* No cover changes, since a later run than any of these has declared the root. */
void
walk_back_to(const Evidence *evidence, ScopeNode *node, int64 run)
{
	MemoryContext outer = CurrentMemoryContext;

	for (; node != NULL; node = node->parent)
	{
		if (node->whole_from <= run)
			continue;

		Completion completion = {node, fact_decoder(evidence), intern_create(), 0};
		FactReader *reader = fact_reader_open(evidence, add_missing_fact, &completion);

		for (const Fact *fact = node->facts; fact != NULL; fact = fact->next)
			(void) intern_bytes(completion.runs, &fact->run, sizeof(int64));
		fact_reader_runs(reader, node->scope, run, node->whole_from);
		fact_reader_close(reader);
		node->whole_from = run;
		if (completion.facts_read == 0)
			continue;
		MemoryContextSwitchTo(node->memory);
		node->history = history_read(node);
		MemoryContextSwitchTo(outer);
	}
}

void
walk_run(const Evidence *evidence, const char *scope, int64 run, NodeVisitor visit, void *argument)
{
	Walk walk = begin_walk(evidence, visit, argument);
	FactReader *reader = fact_reader_open(evidence, add_fact, &walk);

	fact_reader_run(reader, scope, run);
	fact_reader_close(reader);
	end_walk(&walk);
}
