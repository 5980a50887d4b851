/*
 * The planner's rules.
 */
#include "postgres.h"

#include "common/arrays.h"
#include "plan/costs.h"
#include "plan/planner.h"
#include "types/diagnostics.h"

#define DEFAULT_SAMPLE 0.01

const char *const strategy_names[STRATEGIES] = {"auto",
												"row_count",
												"partition_digest",
												"aggregate",
												"staged",
												"keyed_digest",
												"full_materialization",
												"sample",
												"proof_verification"};
const char *const coverage_names[COVERAGES] = {"rows", "aggregates", "counts"};
const char *const remedy_names[REMEDIES] = {"check", "avoid", "ask", "refuse"};
const char *const access_names[ACCESSES] = {"local", "pushdown", "fetch_only", "stream"};
const char *const hash_at_names[HASH_PLACES] = {"auto", "here", "source"};

/* The fractions that a budget chooses among. */
static const double sample_steps[] = {0.5, 0.2, 0.1, 0.05, 0.02, DEFAULT_SAMPLE};

int
word_position(const char *word, const char *const *names, int count)
{
	for (int i = 0; word != NULL && i < count; i++)
		if (strcmp(word, names[i]) == 0)
			return i;
	return 0;
}

Coverage
strategy_coverage(Strategy strategy)
{
	return strategy == ROW_COUNT   ? COVERS_COUNTS
		   : strategy == AGGREGATE ? COVERS_AGGREGATES
								   : COVERS_ROWS;
}

static Label
strategy_assurance(Strategy strategy)
{
	return strategy == SAMPLE				? ASSURANCE_SAMPLED
		   : strategy == PROOF_VERIFICATION ? ASSURANCE_PROVEN
											: ASSURANCE_VERIFIED;
}

const KeyEvidence *
key_standing(const PlanSide *side)
{
	static const KeyEvidence none = {
		.outcome = OUTCOME_UNDETERMINED, .assurance = ASSURANCE_UNKNOWN, .applies = true};
	const KeyEvidence *first = side->key_evidence != NIL ? linitial(side->key_evidence) : NULL;

	return first != NULL && first->applies ? first : &none;
}

/* Nothing tells that a table is as it was, so no earlier check is ever strong enough. */
const char *
key_weakness(const KeyEvidence *evidence)
{
	if (!evidence->applies)
		return "known only under another profile or handling of NULL";
	if (outcome_is_failure(evidence->outcome))
		return "known to have failed";
	if (evidence->outcome != OUTCOME_PASSED || evidence->assurance == ASSURANCE_UNKNOWN)
		return "unknown";
	if (assurance_is_checked(evidence->assurance))
		return "verified only under an earlier snapshot";
	if (evidence->assurance == LABEL_NONE)
		return "of mixed assurance";
	return psprintf("only %s (%s)", label_name(evidence->assurance), evidence->source);
}

static char *
weak_key_sentence(const Situation *situation)
{
	return psprintf("Uniqueness of (%s) is %s in the source, and %s in the target.",
					strings_join(situation->key, ", "),
					key_weakness(key_standing(&situation->sides[0])),
					key_weakness(key_standing(&situation->sides[1])));
}

/* The first reason is the one that stays. */
static void
reject_if(bool condition, Candidate *candidate, const char *code, const char *reason)
{
	if (condition && candidate->code == NULL)
	{
		candidate->code = code;
		candidate->reason = reason;
	}
}

/* What would make the strategy unsound, or short of what was asked for. */
static void
object_to(CheckPlan *plan, Strategy strategy)
{
	const Situation *s = plan->situation;
	const Wishes *wishes = &s->wishes;
	Candidate *c = &plan->candidates[strategy];
	Coverage coverage = strategy_coverage(strategy);
	bool is_shortcut = !s->is_aggregate && (coverage != COVERS_ROWS || strategy == STAGED);

	reject_if(strategy_assurance(strategy) != wishes->assurance, c, "other_assurance",
			  psprintf("It gives %s, and %s is requested.",
					   label_name(strategy_assurance(strategy)), label_name(wishes->assurance)));
	reject_if(s->is_aggregate && strategy != AGGREGATE, c, "not_applicable",
			  "The assertion is about aggregates.");
	reject_if(!s->is_aggregate && coverage > wishes->coverage && strategy != wishes->strategy, c,
			  "too_little_coverage",
			  psprintf("Equal %s do not show equal %s.", coverage_names[coverage],
					   coverage_names[wishes->coverage]));
	reject_if(is_shortcut && s->is_set, c, "not_applicable", "Equal sets may have other counts.");
	reject_if(s->is_partial && !s->is_aggregate &&
				  (coverage != COVERS_ROWS || strategy == PROOF_VERIFICATION),
			  c, "not_applicable", "It cannot stop at a watermark, or recheck some partitions.");
	reject_if(is_shortcut && strategy == AGGREGATE && !s->sums_show_rows, c, "not_applicable",
			  "Under these options, equal rows need not have equal aggregates in each scope.");
	reject_if(strategy == KEYED_DIGEST && s->key == NIL, c, "not_applicable",
			  "It needs a key, and a bag or keyed comparison.");
	if (strategy == PROOF_VERIFICATION)
	{
		reject_if(
			!s->is_of_all_values, c, "not_applicable",
			"A proof is of all the rows and columns as they are, and the profile says otherwise.");
		reject_if(s->proof_artifact == 0, c, s->proof_code, s->proof_reason);
	}
	if (strategy == KEYED_DIGEST && s->key != NIL)
		reject_if(wishes->remedy == REMEDY_AVOID || wishes->remedy == REMEDY_REFUSE, c,
				  "precondition_too_weak", weak_key_sentence(s));
}

static bool
fits_budget(const Wishes *wishes, double seconds)
{
	return !wishes->has_budget || seconds <= wishes->max_seconds;
}

static double
choose_sample(const Situation *situation)
{
	if (situation->wishes.sample > 0)
		return situation->wishes.sample;
	for (size_t i = 0; situation->wishes.has_budget && i < lengthof(sample_steps); i++)
		if (fits_budget(&situation->wishes, strategy_seconds(situation, SAMPLE, sample_steps[i])))
			return sample_steps[i];
	return DEFAULT_SAMPLE;
}

/* The strategy that the options or the profile name, if any. */
static Strategy
named_strategy(const Situation *situation)
{
	const Wishes *wishes = &situation->wishes;

	if (wishes->strategy == NO_STRATEGY && situation->is_keyed &&
		wishes->assurance == ASSURANCE_VERIFIED && wishes->coverage == COVERS_ROWS)
		return KEYED_DIGEST;
	return wishes->strategy;
}

/* The cheapest; but a budget is there to be used, so within it the fullest coverage comes first. */
static bool
is_better(const CheckPlan *plan, Strategy a, Strategy b)
{
	const Wishes *wishes = &plan->situation->wishes;
	double a_seconds = plan->candidates[a].seconds;
	double b_seconds = plan->candidates[b].seconds;

	if (wishes->has_budget && fits_budget(wishes, Max(a_seconds, b_seconds)) &&
		strategy_coverage(a) != strategy_coverage(b))
		return strategy_coverage(a) < strategy_coverage(b);
	return a_seconds < b_seconds;
}

static Strategy
best_strategy(const CheckPlan *plan, Strategy named)
{
	Strategy best = NO_STRATEGY;

	for (Strategy strategy = NO_STRATEGY + 1; strategy < STRATEGIES; strategy++)
		if (plan->candidates[strategy].code == NULL &&
			(named == NO_STRATEGY || strategy == named) &&
			(best == NO_STRATEGY || is_better(plan, strategy, best)))
			best = strategy;
	return best;
}

static void
note(CheckPlan *plan, const char *code, const char *message, const char *hint)
{
	plan->diagnostics = lappend(plan->diagnostics, diagnostic(code, message, hint));
}

static void
block(CheckPlan *plan, const char *message)
{
	plan->status = PLAN_BLOCKED;
	note(plan, "approval_required", message,
		 "A member of incql_approver calls incql.approve_run() or incql.reject_run().");
}

static void
give_up(CheckPlan *plan, Strategy nearest)
{
	const Candidate *candidate = &plan->candidates[nearest];

	plan->status = PLAN_UNAVAILABLE;
	plan->strategy = NO_STRATEGY;
	note(plan, "assurance_unavailable",
		 psprintf("No strategy can give %s.", label_name(plan->situation->wishes.assurance)),
		 "incql.explain_verification() says why each was rejected.");
	note(plan, candidate->code, psprintf("%s: %s", strategy_names[nearest], candidate->reason),
		 NULL);
}

static void
hold_to_budget(CheckPlan *plan)
{
	const Wishes *wishes = &plan->situation->wishes;

	for (Strategy strategy = NO_STRATEGY + 1; strategy < STRATEGIES; strategy++)
	{
		Candidate *candidate = &plan->candidates[strategy];

		if (fits_budget(wishes, candidate->seconds))
			continue;

		char *reason = psprintf("It is estimated at %.3f s, and max_seconds is %g.",
								candidate->seconds, wishes->max_seconds);

		if (strategy == plan->strategy && wishes->asks_over_budget)
			block(plan, reason);
		else
			reject_if(true, candidate, "over_budget", reason);
	}
	if (plan->candidates[plan->strategy].code != NULL)
		give_up(plan, plan->strategy);
}

/* Gives a reason to each strategy that could have served, and was not chosen. */
static void
explain_the_rest(CheckPlan *plan, Strategy named)
{
	const Situation *situation = plan->situation;

	for (Strategy strategy = NO_STRATEGY + 1; strategy < STRATEGIES; strategy++)
	{
		Candidate *c = &plan->candidates[strategy];

		if (strategy == plan->strategy)
			continue;
		if (strategy == KEYED_DIGEST && c->code == NULL)
			reject_if(
				true, c, "precondition_too_weak",
				psprintf("%s It would need verify_unique first.", weak_key_sentence(situation)));
		reject_if(named != NO_STRATEGY, c, "not_requested",
				  psprintf("%s is requested.", strategy_names[named]));
		reject_if(strategy_coverage(strategy) > strategy_coverage(plan->strategy), c,
				  "less_coverage", psprintf("%s covers more.", strategy_names[plan->strategy]));
		reject_if(true, c, "costs_more",
				  psprintf("%s is estimated to be quicker.", strategy_names[plan->strategy]));
	}
}

static void
weigh_candidates(CheckPlan *plan)
{
	const Situation *situation = plan->situation;

	for (Strategy strategy = NO_STRATEGY + 1; strategy < STRATEGIES; strategy++)
	{
		Candidate *candidate = &plan->candidates[strategy];

		candidate->seconds = strategy_seconds(situation, strategy, plan->sample);
		if (strategy == KEYED_DIGEST && plan->checks_key)
			candidate->seconds += uniqueness_seconds(situation, &situation->sides[0]) +
								  uniqueness_seconds(situation, &situation->sides[1]);
		reject_if(situation->obstacles != NIL, candidate, "not_comparable",
				  "The columns of the two sides do not fit each other.");
		object_to(plan, strategy);
	}
}

static Strategy
usual_strategy(Label assurance)
{
	return assurance == ASSURANCE_SAMPLED  ? SAMPLE
		   : assurance == ASSURANCE_PROVEN ? PROOF_VERIFICATION
										   : PARTITION_DIGEST;
}

CheckPlan *
plan_make(const Situation *situation)
{
	const Wishes *wishes = &situation->wishes;
	Strategy named = named_strategy(situation);
	CheckPlan *plan = palloc0(sizeof(CheckPlan));

	plan->situation = situation;
	plan->sample = choose_sample(situation);
	plan->checks_key = named != KEYED_DIGEST || wishes->remedy != REMEDY_ASK;
	weigh_candidates(plan);
	if (situation->obstacles != NIL)
	{
		plan->status = PLAN_UNAVAILABLE;
		plan->diagnostics = situation->obstacles;
		return plan;
	}
	if (named == KEYED_DIGEST && situation->key != NIL && wishes->remedy == REMEDY_AVOID)
	{
		named = NO_STRATEGY;
		note(plan, "precondition_avoided",
			 psprintf("%s A strategy that needs no key stands in.", weak_key_sentence(situation)),
			 NULL);
	}

	plan->strategy = best_strategy(plan, named);
	if (plan->strategy == NO_STRATEGY)
		give_up(plan, named != NO_STRATEGY ? named : usual_strategy(wishes->assurance));
	else
		hold_to_budget(plan);
	if (plan->strategy == KEYED_DIGEST && !plan->checks_key)
		block(plan, weak_key_sentence(situation));
	explain_the_rest(plan, named);

	for (size_t i = 0; i < lengthof(situation->sides) && wishes->has_budget; i++)
		if (!situation->sides[i].has_statistics)
			note(plan, "no_statistics",
				 psprintf("The size of the %s is a guess.", situation->sides[i].role),
				 "ANALYZE it, or the tables beneath it.");
	return plan;
}
