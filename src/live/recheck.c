/*
 * Settling the suspects of a live comparison.
 *
 * Each round reads them on the source and then on the target.
 *
 * A key is cleared when the target has what the source had in this round or an earlier one. The
 * earlier ones matter for a row that is written all the time, since the target is always behind.
 * A row without a key is not cleared by being gone from both sides: an update gives it another
 * identity, under which it may still differ. Nor is one that has copies cleared by any single read,
 * since a copy too many or too few looks just like one that is on its way. The two sides must be
 * equal when the target has caught up.
 *
 * A key is confirmed when neither side has touched it from before a milestone until after the
 * target has passed that. The target then had everything that the source had to give, and still
 * differed. With no subscription there are no milestones, and all that we can do is wait: a key is
 * confirmed if it has held still to the end, unless others show a backlog that is still draining.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "live/progress.h"
#include "live/recheck.h"

#define MOST_REMEMBERED 1000000
#define SHORTEST_PAUSE 5
#define LONGEST_PAUSE 200

/* A commit is sent a moment before the source shows it. A milestone is not passed sooner than this.
 */
#define LEAST_MILESTONE_MILLISECONDS 500

typedef struct Recheck
{
	Suspects *suspects;
	const Comparison *comparison;
	Link link;
	const List *subscriptions;
	MemoryContext memory;

	int round; /* 0 is under the snapshots of the first read */
	InternTable *source_states;
	int64 remembered;
	TimestampTz last_arrival; /* of a change that the source had made before the first read */

	Milestone milestone;
	TimestampTz milestone_at;
	int milestone_round; /* after which it was set; -1 if there is none */
	int passed_round;	 /* the same for the latest that has been passed */
} Recheck;

typedef struct SourceState
{
	int64 suspect;
	Digest digest;
} SourceState;

bool
reader_can_recheck(Reader *reader)
{
	const char *name;

	if (reader->capabilities & READER_SHARES_SNAPSHOT)
		return true;
	return reader->methods->renew != NULL && (reader->methods->connection == NULL ||
											  reader->methods->connection(reader, &name) != NULL);
}

/* Returns whether any of them has changed. */
static bool
read_side(Recheck *recheck, const List *open, SideIndex side)
{
	Reader *reader = recheck->comparison->sides[side].reader;
	bool has_changed = false;
	ListCell *cell;

	if (recheck->round > 0 && reader->methods->renew != NULL)
		reader->methods->renew(reader);
	PushActiveSnapshot(recheck->round > 0 ? GetLatestSnapshot() : GetActiveSnapshot());
	suspects_read(recheck->suspects, open, side);
	PopActiveSnapshot();
	reader->point.was_reread = true;
	foreach(cell, recheck->round > 0 ? open : NIL)
	{
		Suspect *suspect = lfirst(cell);

		if (memcmp(&suspect->latest[side], &suspect->previous[side], sizeof(Sighting)) != 0)
		{
			suspect->changed_in[side] = recheck->round;
			has_changed = true;
		}
	}
	return has_changed;
}

static bool
is_cleared(Recheck *recheck, const Suspect *suspect)
{
	SourceState source = {suspect->number, suspect->latest[SOURCE].digest};
	SourceState target = {suspect->number, suspect->latest[TARGET].digest};

	if (suspect->has_copies)
		return false;
	if (suspect->changed_in[SOURCE] == recheck->round && recheck->remembered++ < MOST_REMEMBERED)
		(void) intern_bytes(recheck->source_states, &source, sizeof(source));
	if (recheck->comparison->keys == NIL && target.digest.rows == 0)
		return false;
	return digests_equal(&source.digest, &target.digest) ||
		   intern_find(recheck->source_states, &target, sizeof(target)) != NULL ||
		   suspect_is_within_tolerance(recheck->suspects, suspect);
}

/* From the round before that one, so that a read of the target precedes one of the source. */
static bool
has_held_still_since(const Suspect *suspect, int round)
{
	return Max(suspect->changed_in[SOURCE], suspect->changed_in[TARGET]) < round;
}

/* The first two rounds follow each other at once, so the tool has had all the time that it gets. */
static bool
has_caught_up(const Suspect *suspect)
{
	return suspect->changed_in[SOURCE] <= 1 &&
		   digests_equal(&suspect->latest[SOURCE].digest, &suspect->latest[TARGET].digest);
}

/* For a key of which nothing more is on its way. */
static void
settle(const Recheck *recheck, Suspect *suspect)
{
	if (!digests_equal(&suspect->latest[SOURCE].digest, &suspect->latest[TARGET].digest))
		suspect->settlement = CONFIRMED;
	else if (suspect->latest[TARGET].digest.rows > 0 || recheck->comparison->keys != NIL)
		suspect->settlement = CLEARED;
}

static void
follow_progress(Recheck *recheck)
{
	if (recheck->milestone_round >= 0 &&
		TimestampDifferenceExceeds(recheck->milestone_at, GetCurrentTimestamp(),
								   LEAST_MILESTONE_MILLISECONDS) &&
		milestone_is_passed(recheck->link, recheck->subscriptions, &recheck->milestone))
	{
		recheck->passed_round = recheck->milestone_round;
		recheck->milestone_round = -1;
	}
	if (recheck->milestone_round >= 0)
		return;
	recheck->milestone = milestone_now(recheck->link);
	if (recheck->milestone.writers != NULL)
		recheck->milestone.writers =
			MemoryContextStrdup(recheck->memory, recheck->milestone.writers);
	recheck->milestone_at = GetCurrentTimestamp();
	recheck->milestone_round = recheck->round;
}

/* Returns whether anything has changed. */
static bool
make_round(Recheck *recheck, const List *open)
{
	bool has_changed = read_side(recheck, open, SOURCE);
	ListCell *cell;

	has_changed |= read_side(recheck, open, TARGET);
	foreach(cell, open)
	{
		Suspect *suspect = lfirst(cell);

		if (suspect->changed_in[SOURCE] == 0 && suspect->changed_in[TARGET] == recheck->round &&
			recheck->round > 0)
			recheck->last_arrival = GetCurrentTimestamp();
		if (is_cleared(recheck, suspect))
			suspect->settlement = CLEARED;
		else if (has_held_still_since(suspect, recheck->passed_round))
			settle(recheck, suspect);
	}
	if (recheck->subscriptions != NIL && recheck->round > 0)
		follow_progress(recheck);
	return has_changed;
}

void
recheck_suspects(Suspects *suspects, const Comparison *comparison, Link link,
				 const List *subscriptions, long milliseconds)
{
	TimestampTz began = GetCurrentTimestamp();
	Recheck recheck = {.suspects = suspects,
					   .comparison = comparison,
					   .link = link,
					   .subscriptions = subscriptions,
					   .memory = CurrentMemoryContext,
					   .source_states = intern_create(),
					   .milestone_round = -1,
					   .passed_round = -1};
	MemoryContext memory =
		AllocSetContextCreate(recheck.memory, "incql round", ALLOCSET_DEFAULT_SIZES);
	long pause = SHORTEST_PAUSE;
	bool is_last = false;
	List *open;
	ListCell *cell;

	MemoryContextSwitchTo(memory);
	for (; !is_last && (open = suspects_open(suspects)) != NIL; recheck.round++)
	{
		if (recheck.round > 1)
			live_pause(pause);

		TimestampTz round_began = GetCurrentTimestamp();

		is_last = recheck.round > 0 &&
				  TimestampDifferenceMilliseconds(began, round_began) >= milliseconds;
		pause = make_round(&recheck, open) ? SHORTEST_PAUSE : Min(2 * pause, LONGEST_PAUSE);

		/* The servers get at least as much rest as work. */
		pause = Max(pause, Min(TimestampDifferenceMilliseconds(round_began, GetCurrentTimestamp()),
							   milliseconds / 4));
		MemoryContextReset(memory);
	}
	if (subscriptions == NIL &&
		recheck.last_arrival < TimestampTzPlusMilliseconds(began, milliseconds / 2))
		foreach(cell, suspects_open(suspects))
			if (has_held_still_since(lfirst(cell), 1) || has_caught_up(lfirst(cell)))
				settle(&recheck, lfirst(cell));
	MemoryContextSwitchTo(recheck.memory);
	MemoryContextDelete(memory);
}
