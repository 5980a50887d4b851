/*
 * One scope's facts, with corrections applied, sorted from newest to oldest.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "reduce/history.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int
compare_fact_ids(const ListCell *a, const ListCell *b)
{
	return COMPARE(((Fact *) lfirst(a))->id, ((Fact *) lfirst(b))->id);
}

static int
compare_arrival(const Fact *a, const Fact *b)
{
	return a->event_time != b->event_time ? COMPARE(a->event_time, b->event_time)
										  : COMPARE(a->id, b->id);
}

static int
compare_age(const Fact *a, const Fact *b, bool with_finality)
{
	if (a->run != b->run)
		return COMPARE(a->run, b->run);
	if (a->order_watermark != b->order_watermark)
		return COMPARE(a->order_watermark, b->order_watermark);
	if (a->order_position != b->order_position)
		return COMPARE(a->order_position, b->order_position);
	if (with_finality && a->finality != b->finality)
		return a->finality == FINALITY_FINAL ? 1 : -1;
	return compare_arrival(a, b);
}

bool
newer_without_finality(const Fact *a, const Fact *b)
{
	return compare_age(a, b, false) > 0;
}

static int
newest_first(const ListCell *a, const ListCell *b)
{
	return compare_age(lfirst(b), lfirst(a), true);
}

static int
by_run_and_arrival(const ListCell *a, const ListCell *b)
{
	const Fact *x = lfirst(a);
	const Fact *y = lfirst(b);

	return x->run != y->run ? COMPARE(x->run, y->run) : compare_arrival(x, y);
}

/*
 * Comparing watermarks only "where both have one" can go round in a circle, and three failures
 * would then displace one another. So a fact without one sorts under the highest that its run
 * had reported for the scope by then.
 */
static void
inherit_watermarks(List *reports)
{
	TimestampTz watermark = ABSENT;
	int64 position = ABSENT;
	int64 run = 0;
	ListCell *cell;

	list_sort(reports, by_run_and_arrival);
	foreach(cell, reports)
	{
		Fact *fact = lfirst(cell);

		if (fact->run != run)
			watermark = position = ABSENT;
		run = fact->run;
		if (fact->order_watermark == ABSENT)
			fact->order_watermark = watermark;
		if (fact->order_position == ABSENT)
			fact->order_position = position;
		watermark = Max(watermark, fact->order_watermark);
		position = Max(position, fact->order_position);
	}
}

static int
compare_id_with_cell(const void *id, const void *cell)
{
	return COMPARE(*(const int64 *) id, ((Fact *) lfirst((const ListCell *) cell))->id);
}

static void
apply_corrections(const ScopeNode *node)
{
	List *facts = NIL;
	ListCell *cell;

	for (Fact *fact = node->facts; fact != NULL; fact = fact->next)
		facts = lappend(facts, fact);
	list_sort(facts, compare_fact_ids);
	foreach(cell, facts)
	{
		const Fact *correction = lfirst(cell);
		ListCell *found = bsearch(&correction->supersedes, list_head(facts), list_length(facts),
								  sizeof(ListCell), compare_id_with_cell);
		Fact *target = found != NULL ? lfirst(found) : NULL;

		if (target != NULL && target->out_by == 0)
		{
			target->out_by = correction->id;
			target->was_revoked = correction->finality == FINALITY_REVOKED;
		}
	}
}

static void
file_fact(History *history, Fact *fact)
{
	if (fact->finality == FINALITY_REVOKED)
		return;
	if (fact->waiver != NULL)
	{
		if (fact->context->in_view && fact->out_by == 0)
			history->waivers = lappend(history->waivers, fact);
	}
	else if (fact->context->in_view)
	{
		history->reports = lappend(history->reports, fact);
		/* Also when it is out: what a declaration displaced does not come back. */
		if (fact->declares)
			history->covering_run = Max(history->covering_run, fact->run);
	}
	else
	{
		history->latest_outside_run = Max(history->latest_outside_run, fact->run);
		if (fact->declares)
			history->covering_outside_run = Max(history->covering_outside_run, fact->run);
	}
}

History *
history_read(const ScopeNode *node)
{
	History *history = palloc0(sizeof(History));
	bool has_corrections = false;
	bool has_watermarks = false;

	for (Fact *fact = node->facts; fact != NULL; fact = fact->next)
	{
		CHECK_FOR_INTERRUPTS();
		fact->order_watermark = fact->context->watermark;
		fact->order_position = fact->context->position;
		has_watermarks |= fact->order_watermark != ABSENT || fact->order_position != ABSENT;
		has_corrections |= fact->supersedes != ABSENT;
	}
	if (has_corrections)
		apply_corrections(node);
	for (Fact *fact = node->facts; fact != NULL; fact = fact->next)
		file_fact(history, fact);
	if (has_watermarks)
		inherit_watermarks(history->reports);
	list_sort(history->reports, newest_first);
	list_sort(history->waivers, newest_first);
	return history;
}
