/*
 * What a waiver names, and when it applies.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/arrays.h"
#include "reduce/tally.h"
#include "reduce/waiver.h"

static bool
names_id(const Waiver *waiver, int64 id)
{
	for (int i = 0; i < waiver->named_count; i++)
		if (waiver->named[i] == id)
			return true;
	return false;
}

/* By its id, or as the same discrepancy found again. */
static bool
names_fact(const Waiver *waiver, const History *history, const Fact *fact)
{
	ListCell *cell;

	if (names_id(waiver, fact->id))
		return true;
	if (fact->fingerprint == NULL)
		return false;
	foreach(cell, history->reports)
	{
		const Fact *named = lfirst(cell);

		if (same_text(named->fingerprint, fact->fingerprint) && named->check == fact->check &&
			named->outcome == fact->outcome && names_id(waiver, named->id))
			return true;
	}
	return false;
}

WaiverState
waiver_state(const Evidence *evidence, const History *history, List *standing, List *absent)
{
	WaiverState state = {0};
	ListCell *each_waiver;
	ListCell *cell;

	foreach(each_waiver, history->waivers)
	{
		const Fact *candidate = lfirst(each_waiver);
		const Waiver *waiver = candidate->waiver;
		bool expired = waiver->expires_at != ABSENT && waiver->expires_at <= evidence->now;
		bool names_some = false;
		bool leaves_some = false;
		bool fails_otherwise = false;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, standing)
		{
			const Fact *fact = lfirst(cell);

			/* A checked pass needs no waiver, and must not keep one in force. */
			if (fact_has_passed(fact) && assurance_is_checked(fact->assurance))
				continue;
			if (names_fact(waiver, history, fact))
				names_some = true;
			else if (!fact_has_passed(fact))
			{
				leaves_some = true;
				fails_otherwise |=
					fact->outcome != OUTCOME_PASSED && fact->outcome != OUTCOME_UNDETERMINED;
			}
		}
		foreach(cell, absent)
		{
			bool named = strings_position(waiver->absent_checks, lfirst(cell)) >= 0;

			names_some |= named;
			leaves_some |= !named;
		}

		if (names_some && !leaves_some && !expired)
			return (WaiverState){.applying = candidate};
		state.expired |= names_some && !leaves_some;
		state.lapsed |= fails_otherwise && !expired;
	}
	return state;
}

List *
waiver_would_name(List *standing, List *absent, Label *outcome)
{
	List *named = NIL;
	LabelSet outcomes = 0;
	bool all_checked = true;
	ListCell *cell;

	foreach(cell, standing)
	{
		Fact *fact = lfirst(cell);

		all_checked &= assurance_is_checked(fact->assurance);
		if (!fact_has_passed(fact))
		{
			named = lappend(named, fact);
			outcomes |= LABEL_BIT(fact->outcome);
		}
	}
	if (named == NIL && absent == NIL && !all_checked)
	{
		*outcome = OUTCOME_PASSED;
		return standing;
	}
	*outcome = combine_outcomes(outcomes, false);
	if (*outcome == OUTCOME_UNDETERMINED)
		*outcome = OUTCOME_SKIPPED;
	return named;
}
