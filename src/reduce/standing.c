/*
 * Which of a scope's facts stand.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "reduce/lifting.h"
#include "reduce/population.h"
#include "reduce/standing.h"

/* A fact that is out still displaces what was there before it went, and nothing later. */
static bool
had_effect_on(const Fact *newer, const Fact *fact)
{
	return newer->check == fact->check && (newer->out_by == 0 || fact->id < newer->out_by);
}

static bool
displaces_other(const Fact *newer, const Fact *fact)
{
	if (newer->declares && !fact_is_checked_failure(newer))
		return false;
	return assurance_is_checked(newer->assurance) || newer->assurance == fact->assurance ||
		   !same_context(newer->context, fact->context) || fact->assurance == ASSURANCE_UNKNOWN;
}

static bool
lifts(const Evidence *evidence, const Fact *newer, const Fact *failure)
{
	bool has_weight =
		assurance_is_checked(failure->assurance)
			? fact_is_checked_verdict(newer) &&
				  (!newer->declares || failure->declares || fact_is_checked_failure(newer))
			: fact_is_verdict(newer) && displaces_other(newer, failure);

	return has_weight && newer_without_finality(newer, failure) &&
		   reread_failing_rows(evidence, newer, failure);
}

/* Those before this place in the history are newer. The nearest usually settles it. */
static bool
is_displaced(const History *history, int place)
{
	const Fact *fact = list_nth(history->reports, place);

	while (--place >= 0)
	{
		const Fact *newer = list_nth(history->reports, place);

		if (had_effect_on(newer, fact) && displaces_other(newer, fact))
			return true;
	}
	return false;
}

static void
note_lifter(const Evidence *evidence, int64 observation, int64 run)
{
	if (evidence->note_lifter != NULL)
		evidence->note_lifter(evidence->note_argument, observation, run);
}

static bool
is_lifted(const Evidence *evidence, const History *history, int place, bool *recheck_revoked)
{
	const Fact *failure = list_nth(history->reports, place);

	while (--place >= 0)
	{
		const Fact *newer = list_nth(history->reports, place);

		if (!had_effect_on(newer, failure) || !lifts(evidence, newer, failure))
			continue;
		note_lifter(evidence, newer->id, 0);
		if (newer->out_by == 0)
			return true;
		*recheck_revoked |= newer->was_revoked;
	}
	return false;
}

static void
judge_failure(const Evidence *evidence, ScopeNode *node, const History *history, int place,
			  int64 cover, Standing *standing)
{
	Fact *failure = list_nth(history->reports, place);
	bool recheck_revoked = false;
	int64 by_run;

	if (is_lifted(evidence, history, place, &recheck_revoked))
		return;

	Release release =
		failure->run < cover ? population_releases(evidence, node, failure, &by_run) : NOT_RELEASED;

	standing->awaits_release |= failure->run < cover && release == NOT_RELEASED;
	if (release != NOT_RELEASED)
	{
		note_lifter(evidence, 0, by_run);
		standing->shrank |= release == RELEASED_BY_SHRINKING && by_run == cover;
		standing->released_by = Max(standing->released_by, by_run);
		return;
	}
	standing->failures = lappend(standing->failures, failure);
	if (recheck_revoked)
		/* The failure does not come back, but neither may the gate open over it. */
		standing->unsettled = list_append_unique_ptr(standing->unsettled, (void *) failure->check);
	else
		standing->facts = lappend(standing->facts, failure);
}

Standing
standing_facts(const Evidence *evidence, ScopeNode *node, const History *history, int64 cover)
{
	Standing standing = {0};

	for (int place = 0; place < list_length(history->reports); place++)
	{
		Fact *fact = list_nth(history->reports, place);

		CHECK_FOR_INTERRUPTS();
		if (fact->run >= cover)
		{
			standing.latest_run = Max(standing.latest_run, fact->run);
			standing.has_fresh_result |= !fact->declares;
		}
		if (fact->out_by != 0)
			continue;
		if (must_be_lifted(evidence, fact))
			judge_failure(evidence, node, history, place, cover, &standing);
		else if (fact->run >= cover && !fact->declares && !is_displaced(history, place))
			standing.facts = lappend(standing.facts, fact);
	}
	return standing;
}

int64
standing_first_unlifted(const Evidence *evidence, const History *history, int64 before)
{
	for (int place = list_length(history->reports) - 1; place >= 0; place--)
	{
		const Fact *failure = list_nth(history->reports, place);

		CHECK_FOR_INTERRUPTS();
		if (failure->run >= before)
			break;
		if (failure->out_by == 0 && must_be_lifted(evidence, failure) &&
			!is_lifted(evidence, history, place, &(bool){false}))
			return failure->run;
	}
	return 0;
}

bool
standing_gives_verdict(const List *standing, const Fact *fact)
{
	if (fact->assurance != ASSURANCE_UNKNOWN || fact->declares)
		return true;
	for (int i = 0; i < list_length(standing); i++)
	{
		const Fact *other = list_nth(standing, i);

		if (other->check == fact->check && other->assurance != ASSURANCE_UNKNOWN)
			return false;
	}
	return true;
}
