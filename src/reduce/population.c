/*
 * What a run declares about a scope's children, and what follows from it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "reduce/population.h"

/* What one run, taken alone, did at and below a scope. */
typedef struct RunVerdict
{
	int64 run;
	bool present;
	bool complete; /* every leaf has checked verdicts, and every parent all its children */
	bool is_parent;
	List *checks_everywhere;	  /* the checks that every leaf has */
	const Fact *lowest_watermark; /* among its facts, or NULL */
	const Fact *lowest_position;
} RunVerdict;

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
note_watermarks(RunVerdict *verdict, const Fact *fact)
{
	if (fact == NULL)
		return;
	if (fact->context->watermark != ABSENT &&
		(verdict->lowest_watermark == NULL ||
		 fact->context->watermark < verdict->lowest_watermark->context->watermark))
		verdict->lowest_watermark = fact;
	if (fact->context->position != ABSENT &&
		(verdict->lowest_position == NULL ||
		 fact->context->position < verdict->lowest_position->context->position))
		verdict->lowest_position = fact;
}

/* Returns the run's checks at this scope, and whether the newest of each is a checked verdict. */
static List *
own_checks(const History *history, RunVerdict *verdict, bool *all_checked)
{
	List *checks = NIL;
	ListCell *cell;

	*all_checked = true;
	foreach(cell, history->reports)
	{
		const Fact *fact = lfirst(cell);

		if (fact->run != verdict->run)
			continue;
		verdict->present = true;
		if (fact->declares || fact->out_by != 0 || list_member_ptr(checks, fact->check))
			continue;
		checks = lappend(checks, (void *) fact->check);
		*all_checked &= fact_is_checked_verdict(fact);
		note_watermarks(verdict, fact);
	}
	return checks;
}

static const RunVerdict *run_verdict(const Evidence *evidence, ScopeNode *node, int64 run);

/* Returns how many children the run saw. It stops at an incomplete one, which settles all. */
static int64
add_children(const Evidence *evidence, const ScopeNode *node, RunVerdict *verdict)
{
	int64 seen = 0;
	ListCell *cell;

	foreach(cell, node->children)
	{
		const RunVerdict *child = run_verdict(evidence, lfirst(cell), verdict->run);

		if (!child->present)
			continue;
		verdict->present = verdict->is_parent = true;
		if (!child->complete)
		{
			verdict->complete = false;
			break;
		}
		verdict->checks_everywhere =
			seen++ == 0 ? child->checks_everywhere
						: list_difference_ptr(verdict->checks_everywhere,
											  list_difference_ptr(verdict->checks_everywhere,
																  child->checks_everywhere));
		note_watermarks(verdict, child->lowest_watermark);
		note_watermarks(verdict, child->lowest_position);
	}
	return seen;
}

static const RunVerdict *
run_verdict(const Evidence *evidence, ScopeNode *node, int64 run)
{
	ListCell *cell;
	bool all_checked;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	foreach(cell, node->run_verdicts)
		if (((RunVerdict *) lfirst(cell))->run == run)
			return lfirst(cell);

	MemoryContext outer = MemoryContextSwitchTo(evidence->memory);
	RunVerdict *verdict = palloc(sizeof(RunVerdict));

	*verdict = (RunVerdict){.run = run, .complete = true};

	const History *history = history_of(evidence, node);
	Population population = population_declared(history, run);
	List *checks = own_checks(history, verdict, &all_checked);
	int64 seen = add_children(evidence, node, verdict);

	if (population.progress != NULL && population.progress->outcome == OUTCOME_ERRORED)
		verdict->complete = false;
	if (verdict->is_parent || population.progress != NULL)
		verdict->complete &=
			population.count != NULL && seen >= population.count->expected_children;
	if (!verdict->is_parent)
	{
		verdict->checks_everywhere = checks;
		verdict->complete &= checks != NIL && all_checked &&
							 list_difference_ptr(evidence->required_checks, checks) == NIL;
	}
	node->run_verdicts = lappend(node->run_verdicts, verdict);
	MemoryContextSwitchTo(outer);
	return verdict;
}

static bool
is_behind(const RunVerdict *verdict, const Fact *failure)
{
	return (verdict->lowest_watermark &&
			has_earlier_watermark(verdict->lowest_watermark, failure)) ||
		   (verdict->lowest_position && has_earlier_watermark(verdict->lowest_position, failure));
}

static Release
run_releases(const Evidence *evidence, ScopeNode *covered, ScopeNode *node, const Fact *failure,
			 int64 run)
{
	const RunVerdict *here = run_verdict(evidence, node, run);

	if (here->present &&
		!(here->is_parent && list_member_ptr(here->checks_everywhere, failure->check)))
		return NOT_RELEASED;

	const RunVerdict *whole = run_verdict(evidence, covered, run);

	if (!whole->complete || is_behind(whole, failure))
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
		List *reports = history_of(evidence, covered)->reports;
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
