/*
 * What a run declares about a scope's children, and what follows from it.
 */
#include "postgres.h"

#include "reduce/lifting.h"
#include "reduce/population.h"
#include "reduce/walk.h"

#define CHECKED_LABELS (LABEL_BIT(ASSURANCE_VERIFIED) | LABEL_BIT(ASSURANCE_PROVEN))

/* What one run, taken alone, did at and below a scope. */
typedef struct RunVerdict
{
	int64 run;
	bool present;
	bool complete;	 /* every leaf has verdicts, and every parent all its children */
	LabelSet labels; /* of the leaves' verdicts */
	bool is_parent;
	List *checks_everywhere; /* the checks that every leaf has */
	int64 children_seen;
	TimestampTz lowest_watermark; /* among its facts, or ABSENT */
	int64 lowest_position;
	TimestampTz earliest_event;
} RunVerdict;

typedef struct Inquiry
{
	const Evidence *evidence;
	ScopeNode *about;
	RunVerdict *verdict;
} Inquiry;

Population
population_declared(const History *history, int64 run)
{
	Population population = {0};
	ListCell *cell;

	foreach(cell, history->reports)
	{
		const Fact *fact = lfirst(cell);

		if (fact->run < run || population.count != NULL)
			break;
		if (fact->run > run || !fact->declares || fact->out_by != 0)
			continue;
		if (population.progress == NULL)
			population.progress = fact;
		if (fact->expected_children != ABSENT)
			population.count = fact;
	}
	return population;
}

static void
lower_to(int64 *lowest, int64 value)
{
	if (value != ABSENT && (*lowest == ABSENT || value < *lowest))
		*lowest = value;
}

/* Returns the run's checks at this scope, and the labels of each one's newest result. */
static List *
own_checks(const History *history, RunVerdict *verdict, LabelSet *labels)
{
	List *checks = NIL;
	ListCell *cell;

	*labels = 0;
	foreach(cell, history->reports)
	{
		const Fact *fact = lfirst(cell);

		if (fact->run != verdict->run)
			continue;
		verdict->present = true;
		if (fact->declares || fact->out_by != 0 || list_member_ptr(checks, fact->check))
			continue;
		checks = lappend(checks, (void *) fact->check);
		*labels |= LABEL_BIT(fact_is_verdict(fact) ? fact->assurance : ASSURANCE_UNKNOWN);
		lower_to(&verdict->lowest_watermark, fact->context->watermark);
		lower_to(&verdict->lowest_position, fact->context->position);
		lower_to(&verdict->earliest_event, fact->event_time);
	}
	return checks;
}

static RunVerdict *
new_verdict(const ScopeNode *node, int64 run)
{
	RunVerdict *verdict = MemoryContextAlloc(node->memory, sizeof(RunVerdict));

	*verdict = (RunVerdict){.run = run,
							.complete = true,
							.lowest_watermark = ABSENT,
							.lowest_position = ABSENT,
							.earliest_event = ABSENT};
	return verdict;
}

static void
add_child(RunVerdict *verdict, const RunVerdict *child)
{
	ListCell *cell;

	verdict->present = verdict->is_parent = true;
	verdict->complete &= child->complete;
	verdict->labels |= child->labels;
	if (verdict->children_seen++ == 0)
		verdict->checks_everywhere = list_copy(child->checks_everywhere);
	foreach(cell, verdict->checks_everywhere)
		if (!list_member_ptr(child->checks_everywhere, lfirst(cell)))
			verdict->checks_everywhere = foreach_delete_current(verdict->checks_everywhere, cell);
	lower_to(&verdict->lowest_watermark, child->lowest_watermark);
	lower_to(&verdict->lowest_position, child->lowest_position);
	lower_to(&verdict->earliest_event, child->earliest_event);
}

/* Completes a verdict that has the children's. */
static void
add_own_facts(const Evidence *evidence, const History *history, RunVerdict *verdict)
{
	Population population = population_declared(history, verdict->run);
	LabelSet labels;
	List *checks = own_checks(history, verdict, &labels);

	if (population.progress != NULL && population.progress->outcome == OUTCOME_ERRORED)
		verdict->complete = false;
	if (verdict->is_parent || population.progress != NULL)
		verdict->complete &= population.count != NULL &&
							 verdict->children_seen >= population.count->expected_children;
	if (!verdict->is_parent)
	{
		verdict->checks_everywhere = checks;
		verdict->labels = labels;
		verdict->complete &= checks != NIL && !(labels & LABEL_BIT(ASSURANCE_UNKNOWN)) &&
							 list_difference_ptr(evidence->required_checks, checks) == NIL;
	}
}

/* Hands the verdict on a scope that lies below the one inquired about to its parent. */
static void
judge_below(ScopeNode *node, void *argument)
{
	Inquiry *inquiry = argument;
	int64 run = inquiry->verdict->run;

	if (node->depth <= inquiry->about->depth)
		return;

	RunVerdict *verdict = node->children != NULL ? node->children : new_verdict(node, run);

	add_own_facts(inquiry->evidence, node->history, verdict);
	if (!verdict->present)
		return;
	if (node->depth == inquiry->about->depth + 1)
	{
		MemoryContextSwitchTo(inquiry->about->memory);
		add_child(inquiry->verdict, verdict);
		return;
	}
	if (node->parent->children == NULL)
		node->parent->children = new_verdict(node->parent, run);
	MemoryContextSwitchTo(node->parent->memory);
	add_child(node->parent->children, verdict);
}

static const RunVerdict *
run_verdict(const Evidence *evidence, ScopeNode *node, int64 run)
{
	ListCell *cell;

	foreach(cell, node->run_verdicts)
		if (((RunVerdict *) lfirst(cell))->run == run)
			return lfirst(cell);

	MemoryContext outer = MemoryContextSwitchTo(node->memory);
	RunVerdict *verdict = new_verdict(node, run);

	if (node->has_children)
		walk_run(evidence, node->scope, run, judge_below, &(Inquiry){evidence, node, verdict});
	add_own_facts(evidence, node->history, verdict);
	node->run_verdicts = lappend(node->run_verdicts, verdict);
	MemoryContextSwitchTo(outer);
	return verdict;
}

/* The run counts as one verdict, with its lowest watermark and its earliest event time. */
static bool
run_reread_failing_rows(const Evidence *evidence, const History *history, const RunVerdict *verdict,
						const Fact *failure)
{
	Context lowest = {.watermark = verdict->lowest_watermark, .position = verdict->lowest_position};
	ListCell *cell;

	foreach(cell, history->reports)
	{
		Fact whole = *(Fact *) lfirst(cell);

		if (whole.run != verdict->run || !whole.declares || whole.out_by != 0)
			continue;
		whole.context = &lowest;
		whole.event_time = verdict->earliest_event;
		whole.fingerprint = NULL;
		whole.assurance =
			verdict->labels & LABEL_BIT(ASSURANCE_SAMPLED) ? ASSURANCE_SAMPLED : ASSURANCE_UNKNOWN;
		if (reread_failing_rows(evidence, &whole, failure))
			return true;
	}
	return false;
}

static Release
run_releases(const Evidence *evidence, ScopeNode *covered, ScopeNode *node, const Fact *failure,
			 int64 run)
{
	Population population = population_declared(covered->history, run);

	/* A run under way is incomplete, and need not be read to find that out. */
	if (population.progress != NULL && population.count == NULL)
		return NOT_RELEASED;

	const RunVerdict *here = run_verdict(evidence, node, run);
	bool is_checked = assurance_is_checked(failure->assurance);

	if (is_checked && here->present &&
		!(here->is_parent && list_member_ptr(here->checks_everywhere, failure->check)))
		return NOT_RELEASED;

	const RunVerdict *whole = run_verdict(evidence, covered, run);

	if (!whole->complete || (is_checked && (whole->labels & ~CHECKED_LABELS)) ||
		!run_reread_failing_rows(evidence, covered->history, whole, failure))
		return NOT_RELEASED;
	return here->present ? RELEASED_BY_CHILDREN : RELEASED_BY_SHRINKING;
}

Release
population_releases(const Evidence *evidence, ScopeNode *node, const Fact *failure, int64 *by_run)
{
	Release result = NOT_RELEASED;

	/* The earliest such run is the one that did it. */
	*by_run = PG_INT64_MAX;
	for (ScopeNode *covered = node; covered != NULL; covered = covered->parent)
	{
		List *reports = covered->history->reports;
		int64 tried = failure->run;

		for (int i = list_length(reports) - 1; i >= 0; i--)
		{
			const Fact *declaration = list_nth(reports, i);

			if (!declaration->declares || declaration->out_by != 0 || declaration->run <= tried)
				continue;
			if (declaration->run >= *by_run)
				break;
			tried = declaration->run;

			Release release = run_releases(evidence, covered, node, failure, tried);

			if (release != NOT_RELEASED)
			{
				result = release;
				*by_run = tried;
			}
		}
	}
	return result;
}
