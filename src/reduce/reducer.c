/*
 * The projection rule: each scope from its children, as leaves (rule 5) and parents (rule 6).
 */
#include "postgres.h"

#include "common/arrays.h"
#include "reduce/reducer.h"
#include "reduce/waiver.h"
#include "reduce/walk.h"
#include "types/scope.h"

typedef struct Reduction
{
	const Evidence *evidence;
	const Part *part;
	ScopeVisitor visit;
	void *argument;
} Reduction;

static void
say(ScopeState *state, const char *code)
{
	state->own_codes = lappend(state->own_codes, (void *) code);
}

static bool
has_errored(const Fact *progress)
{
	return progress != NULL && progress->outcome == OUTCOME_ERRORED;
}

static bool
has_stalled(const Fact *progress)
{
	return has_errored(progress) || (progress != NULL && progress->lifecycle == LIFECYCLE_BLOCKED);
}

static bool
has_check(List *facts, const char *check)
{
	ListCell *cell;

	foreach(cell, facts)
		if (((Fact *) lfirst(cell))->check == check)
			return true;
	return false;
}

/* Settles state->standing, absent and waiver. */
static void
gather_own_evidence(const Evidence *evidence, const History *history, const Standing *standing,
					ScopeState *state)
{
	ListCell *cell;

	foreach(cell, standing->facts)
	{
		Fact *fact = lfirst(cell);

		if (state->is_leaf || fact->lifecycle == LIFECYCLE_COMPLETE ||
			fact_is_checked_failure(fact))
			state->standing = lappend(state->standing, fact);
	}
	state->failures = standing->failures;
	state->absent = list_copy(standing->unsettled);
	if (state->is_leaf)
	{
		foreach(cell, evidence->required_checks)
			if (!has_check(state->standing, lfirst(cell)))
				state->absent = list_append_unique_ptr(state->absent, lfirst(cell));
	}
	if (has_errored(state->population.progress))
		state->standing = lcons((void *) state->population.progress, state->standing);
	if (state->is_leaf && state->standing == NIL && state->absent == NIL)
		state->absent = list_make1(ANY_CHECK);

	WaiverState waivers = waiver_state(evidence, history, state->standing, state->absent);

	state->waiver = waivers.applying;
	if (waivers.expired)
		say(state, "waiver_expired");
	if (waivers.lapsed)
		say(state, "waiver_lapsed");
	if (standing->unsettled != NIL)
		say(state, "recheck_revoked");
}

/* The outcomes and labels of the scope's own checks. */
static LabelSet
own_verdict(ScopeState *state, LabelSet *outcomes)
{
	LabelSet labels = 0;
	bool unknown_aside = false;
	ListCell *cell;

	if (state->waiver != NULL)
	{
		*outcomes = LABEL_BIT(state->waiver->outcome);
		return LABEL_BIT(ASSURANCE_WAIVED);
	}
	*outcomes = 0;
	foreach(cell, state->standing)
	{
		const Fact *fact = lfirst(cell);

		if (!standing_gives_verdict(state->standing, fact))
			unknown_aside = true;
		else
		{
			*outcomes |= LABEL_BIT(fact->outcome);
			if (!has_errored(fact) || !fact->declares || list_length(state->standing) == 1)
				labels |= LABEL_BIT(fact->assurance);
		}
	}
	if (unknown_aside)
		say(state, "newer_unknown");
	return labels;
}

static Label
leaf_lifecycle(const ScopeState *state, const Standing *standing)
{
	const Fact *progress = state->population.progress;
	LabelSet lifecycles = 0;
	ListCell *cell;

	/* A run that covers this scope is under way, and has yet to give its verdict. */
	if (progress != NULL && progress->lifecycle != LIFECYCLE_COMPLETE &&
		(state->population.count == NULL || !standing->has_fresh_result))
		return has_stalled(progress) ? LIFECYCLE_BLOCKED : progress->lifecycle;
	/* Nothing has been reported since the profile changed. */
	if (state->node->parent == NULL && standing->latest_run == 0)
		return LIFECYCLE_PENDING;
	if (state->waiver != NULL)
		return LIFECYCLE_COMPLETE;

	foreach(cell, state->standing)
		lifecycles |= LABEL_BIT(((Fact *) lfirst(cell))->lifecycle);
	if (state->absent != NIL)
		lifecycles |= LABEL_BIT(has_stalled(progress) ? LIFECYCLE_BLOCKED : LIFECYCLE_PENDING);
	return combine_lifecycles(lifecycles);
}

/* Of several checks, the one that covers the smallest share speaks for the leaf. */
static void
count_coverage(ScopeState *state)
{
	const Fact *least = NULL;
	ListCell *cell;

	foreach(cell, state->standing)
	{
		const Fact *fact = lfirst(cell);

		if (fact->covered == ABSENT && fact->total == ABSENT)
			continue;
		if (least == NULL || (int128) Max(fact->covered, 0) * Max(least->total, 0) <
								 (int128) Max(least->covered, 0) * Max(fact->total, 0))
			least = fact;
	}
	if (least == NULL)
		return;
	state->tally.counts.leaves_with_covered = least->covered != ABSENT;
	state->tally.counts.leaves_with_total = least->total != ABSENT;
	state->tally.covered = Max(least->covered, 0);
	state->tally.total = Max(least->total, 0);
}

static void
reduce_leaf(ScopeState *state, const Standing *standing)
{
	Counts *counts = &state->tally.counts;
	LabelSet outcomes;
	LabelSet labels = own_verdict(state, &outcomes);

	state->lifecycle = leaf_lifecycle(state, standing);
	state->own_assurance = label_set_single(labels);
	counts->leaves = 1;
	counts->by_lifecycle[state->lifecycle - LIFECYCLE_PENDING] = 1;
	if (labels == 0)
	{
		counts->missing = 1;
		return;
	}
	state->outcome = combine_outcomes(outcomes, state->lifecycle == LIFECYCLE_COMPLETE);
	counts->by_labels[LABELS_SLOT(labels)] = 1;
	counts->by_outcome[state->outcome - OUTCOME_PASSED] = 1;
	if (state->absent != NIL && state->waiver == NULL)
	{
		counts->partial = 1;
		say(state, "check_missing");
	}
	count_coverage(state);
}

static void
reduce_parent(ScopeState *state)
{
	const Subtotal *children = state->children;
	Counts *counts = &state->tally.counts;
	const Fact *progress = state->population.progress;
	const Fact *count = state->population.count;
	LabelSet outcomes;
	bool lacks_check = state->absent != NIL && state->waiver == NULL;
	bool unfinished = count == NULL || children->fresh < count->expected_children || lacks_check;

	state->own_assurance = label_set_single(own_verdict(state, &outcomes));
	for (Label outcome = OUTCOME_PASSED; outcome <= OUTCOME_UNDETERMINED; outcome++)
		counts->parents_by_outcome[outcome - OUTCOME_PASSED] +=
			(outcomes & LABEL_BIT(outcome)) != 0;

	if (count == NULL)
		say(state, "population_undeclared");
	else if (children->existing < count->expected_children)
	{
		counts->missing += count->expected_children - children->existing;
		counts->leaves += count->expected_children - children->existing;
	}
	else if (children->fresh > count->expected_children)
		say(state, "population_grew");

	counts->partial += lacks_check;
	counts->parents_unfinished += unfinished;
	counts->parents_stalled += unfinished && has_stalled(progress);
	counts->parents_started += progress != NULL && progress->lifecycle != LIFECYCLE_PENDING;
	state->lifecycle = tally_lifecycle(counts);
	state->outcome = tally_outcome(counts, state->lifecycle == LIFECYCLE_COMPLETE);
}

static bool
is_said_below(const ScopeState *state, const char *code)
{
	ListCell *cell;

	foreach(cell, state->children->tally.codes)
		if (strcmp(((CodeCount *) lfirst(cell))->code, code) == 0)
			return true;
	return false;
}

/*
 * The engine says how it read on each leaf, and again on its declaration, which stands while later
 * runs replace the leaves. Only an incremental run reads all the rows that were past a watermark,
 * since some may be in scopes that the declaration does not have.
 */
bool
diagnostic_is_outdated(const Evidence *evidence, const ScopeState *state, const Fact *fact,
					   const char *code)
{
	static const char *const of_one_run[] = {"plan_approved",	  "precondition_failed",
											 "remote_digest",	  "rows_fetched",
											 "rows_not_compared", "rows_sampled"};
	bool is_of_one_run = false;

	if (!fact->declares || fact->origin != FROM_ENGINE || state->is_leaf ||
		state->lifecycle != LIFECYCLE_COMPLETE || evidence->rule_version < 2)
		return false;
	for (size_t i = 0; i < lengthof(of_one_run); i++)
		is_of_one_run |= strcmp(code, of_one_run[i]) == 0;
	if (strcmp(code, "past_watermark") == 0)
		is_of_one_run = is_said_below(state, "incremental");
	return is_of_one_run && !is_said_below(state, code);
}

/* Lists the facts that the row draws on, and adds their contexts and codes to the tally. */
static void
collect_shown(const Evidence *evidence, ScopeState *state, const Standing *standing)
{
	const Fact *others[] = {state->population.progress, state->population.count, state->waiver};
	List *codes = list_copy(state->own_codes);
	ListCell *cell;

	state->shown = list_copy(standing->facts);
	for (size_t i = 0; i < lengthof(others); i++)
		if (others[i] != NULL)
			state->shown = list_append_unique_ptr(state->shown, (void *) others[i]);
	list_sort(state->shown, compare_fact_ids);

	foreach(cell, state->standing)
		context_sum_add_one(&state->tally.contexts, ((Fact *) lfirst(cell))->context);
	foreach(cell, state->shown)
	{
		const Fact *fact = lfirst(cell);
		ListCell *code;

		foreach(code, fact->diagnostics != NULL ? fact->diagnostics->codes : NIL)
			if (!diagnostic_is_outdated(evidence, state, fact, lfirst(code)))
				codes = lappend(codes, lfirst(code));
	}
	foreach(cell, codes)
		if (strings_position(codes, lfirst(cell)) == foreach_current_index(cell))
			tally_add_code(&state->tally, lfirst(cell), 1);
}

static void
mark_if_replaced(const Evidence *evidence, ScopeState *state, int64 replacing_run)
{
	Counts *counts = &state->tally.counts;
	bool replaced = evidence->revision_replaced ||
					(state->tally.latest_run != 0 && replacing_run > state->tally.latest_run);

	if (state->is_leaf)
		counts->replaced = replaced;
	if (replaced || (counts->replaced > 0 && counts->replaced == counts->leaves))
		state->lifecycle = LIFECYCLE_SUPERSEDED;
}

static void
reduce_existing(const Evidence *evidence, ScopeState *state, const Standing *standing)
{
	const ScopeNode *node = state->node;

	if (standing->shrank)
		say(state, "population_shrank");
	state->population = population_declared(node->history, node->cover);
	state->is_leaf =
		state->children->existing == 0 &&
		(state->population.count == NULL || state->population.count->expected_children == 0);
	state->tally.latest_run = Max(state->tally.latest_run, standing->latest_run);
	gather_own_evidence(evidence, node->history, standing, state);
	if (state->is_leaf)
		reduce_leaf(state, standing);
	else
		reduce_parent(state);
	if (node->parent == NULL && !evidence->profile_is_exact)
		say(state, "profile_not_exact");
	if (node->parent == NULL && evidence->side_profiles_differ)
		say(state, "profiles_differ");
	collect_shown(evidence, state, standing);
	if (evidence->filter != NULL)
		mark_if_replaced(evidence, state,
						 Max(node->outside_cover, node->history->latest_outside_run));
}

Subtotal
state_share(const ScopeState *state)
{
	return (Subtotal){1, state->exists, state->is_fresh, state->tally};
}

/* The scope's memo as it was, whose sum of children is kept up as they are reduced. */
static Memo *
memo_of(const Reduction *reduction, ScopeNode *node, bool create)
{
	MemoryContext outer = MemoryContextSwitchTo(node->memory);

	if (node->children == NULL && reduction->part->recall != NULL)
		node->children = reduction->part->recall(node, reduction->part->argument);
	if (node->children == NULL && create)
		node->children = palloc0(sizeof(Memo));
	MemoryContextSwitchTo(outer);
	return node->children;
}

static void
reduce_scope(ScopeNode *node, void *argument)
{
	static const Subtotal no_children;
	const Reduction *reduction = argument;
	const Memo *before = memo_of(reduction, node, false);
	ScopeState state = {.node = node, .children = before ? &before->children : &no_children};

	node->has_children = state.children->known > 0;
	if (node->has_children)
		tally_add(&state.tally, &state.children->tally, 1);

	int64 unlifted = standing_first_unlifted(reduction->evidence, node->history, node->whole_from);

	/* What was left out may have lifted it, here or by splitting this scope. */
	if (unlifted != 0)
	{
		walk_back_to(reduction->evidence, node, unlifted);
		node->has_children = true;
	}

	Standing standing = standing_facts(reduction->evidence, node, node->history, node->cover);

	state.is_fresh = standing.latest_run != 0 || state.children->fresh > 0;
	state.exists = state.is_fresh || node->parent == NULL || state.children->existing > 0 ||
				   standing.facts != NIL || standing.unsettled != NIL;
	state.awaits_release = standing.awaits_release;
	state.released_by = standing.released_by;
	if (state.exists)
		reduce_existing(reduction->evidence, &state, &standing);
	else if (standing.shrank)
		tally_add_code(&state.tally, "population_shrank", 1);
	if (state.exists || reduction->part->recall != NULL)
		reduction->visit(reduction->evidence, &state, reduction->argument);

	if (node->parent == NULL)
		return;

	Subtotal *siblings = &memo_of(reduction, node->parent, true)->children;
	Subtotal share = state_share(&state);

	MemoryContextSwitchTo(node->parent->memory);
	subtotal_add(siblings, &share, 1);
	if (before != NULL && before->share.known > 0)
		subtotal_add(siblings, &before->share, -1);
}

void
reduce_part(const Evidence *evidence, const Part *part, ScopeVisitor visit, void *argument)
{
	walk_ranges(evidence, part->ranges, reduce_scope,
				&(Reduction){evidence, part, visit, argument});
}

void
reduce_branch(const Evidence *evidence, const char *scope, ScopeVisitor visit, void *argument)
{
	Part part = {.ranges = list_make1(range_below_scope(scope))};

	for (int length = (int) strlen(scope); length > 0; length = scope_parent_length(scope, length))
		part.ranges = lappend(part.ranges, range_of_scope(pnstrdup(scope, length)));
	reduce_part(evidence, &part, visit, argument);
}

void
reduce(const Evidence *evidence, ScopeVisitor visit, void *argument)
{
	Recent *recent = recent_evidence(evidence);

	if (recent == NULL)
	{
		reduce_branch(evidence, evidence->assertion, visit, argument);
		return;
	}
	walk_recent(evidence, recent, reduce_scope,
				&(Reduction){evidence, &(Part){0}, visit, argument});
	pfree(recent->places);
}
