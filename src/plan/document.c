/*
 * Writing a plan down.
 */
#include "postgres.h"

#include <math.h>

#include "utils/fmgrprotos.h"

#include "common/arrays.h"
#include "common/json.h"
#include "plan/costs.h"
#include "plan/planner.h"
#include "types/diagnostics.h"

#define for_each_plan_side(side, plan)                                                             \
	for (const PlanSide *side = (plan)->situation->sides; side < (plan)->situation->sides + 2;     \
		 side++)

static const char *const status_names[] = {"ready", "blocked", "unavailable"};

static const char *const strategy_descriptions[STRATEGIES] = {
	[ROW_COUNT] = "Count the rows of each partition.",
	[PARTITION_DIGEST] = "Digest each partition in one pass, and fetch only the rows that differ.",
	[AGGREGATE] = "Compare the aggregates of each partition.",
	[KEYED_DIGEST] = "Pair each key's row digests, and fetch only the rows that differ.",
	[FULL_MATERIALIZATION] = "Fetch and sort all the rows, and compare their values.",
	[SAMPLE] = "Count all the rows, and digest those that their hash picks.",
	[PROOF_VERIFICATION] = "Check the target against a proof of the source's commitment.",
};

static void
add_number(JsonBuilder *out, const char *key, double value)
{
	json_add_value(out, key,
				   &(JsonbValue){.type = jbvNumeric,
								 .val.numeric = DatumGetNumeric(
									 DirectFunctionCall1(float8_numeric, Float8GetDatum(value)))});
}

static void
add_seconds(JsonBuilder *out, double seconds)
{
	add_number(out, "estimated_seconds", rint(seconds * 1000) / 1000);
}

static char *
with_columns(const char *action, const List *columns)
{
	return columns != NIL ? psprintf("%s(%s)", action, strings_join(columns, ", "))
						  : pstrdup(action);
}

static const char *
strategy_label(const CheckPlan *plan, Strategy strategy)
{
	return with_columns(strategy_names[strategy],
						strategy == KEYED_DIGEST ? plan->situation->key : NIL);
}

static void
add_labels(JsonBuilder *out, const KeyEvidence *evidence)
{
	json_add_text(out, "constraint", evidence->constraint);
	json_add_text(out, "outcome", label_name(evidence->outcome));
	json_add_text(out, "assurance", evidence->assurance ? label_name(evidence->assurance) : NULL);
	json_add_text(out, "source", evidence->source);
	json_add_text(out, "profile", evidence->profile);
}

static void
begin_step(JsonBuilder *out, const char *action, const List *columns, const char *detail)
{
	json_begin_object(out, NULL);
	json_add_text(out, "action", action);
	json_add_text(out, "planned_step", with_columns(action, columns));
	json_add_text(out, "detail", detail);
}

static void
add_key_step(JsonBuilder *out, const CheckPlan *plan, const PlanSide *side)
{
	const KeyEvidence *evidence = key_standing(side);

	begin_step(out, plan->checks_key ? "verify_unique" : "assume_unique", side->key,
			   psprintf("Uniqueness is %s.", key_weakness(evidence)));
	json_add_text(out, "subject", side->name);
	json_add_text(out, "required_for", strategy_label(plan, KEYED_DIGEST));
	json_add_text(out, "required_assurance", label_name(ASSURANCE_VERIFIED));
	add_labels(out, evidence);
	if (plan->checks_key)
		add_seconds(out, uniqueness_seconds(plan->situation, side));
	json_end(out);
}

static void
add_strategy_step(JsonBuilder *out, const CheckPlan *plan, Strategy strategy)
{
	begin_step(out, strategy_names[strategy], strategy == KEYED_DIGEST ? plan->situation->key : NIL,
			   strategy_descriptions[strategy]);
	add_seconds(out, strategy_seconds(plan->situation, strategy, plan->sample));
	if (strategy == PROOF_VERIFICATION)
		json_add_int(out, "proof_artifact_id", plan->situation->proof_artifact);
	json_end(out);
}

static void
add_steps(JsonBuilder *out, const CheckPlan *plan)
{
	json_begin_array(out, "steps");
	if (plan->status == PLAN_BLOCKED)
	{
		begin_step(out, "await_approval", NIL, "The run is blocked until an approver acts.");
		json_end(out);
	}
	if (plan->strategy == KEYED_DIGEST)
		for_each_plan_side(side, plan) add_key_step(out, plan, side);
	if (plan->strategy == STAGED)
	{
		add_strategy_step(out, plan, ROW_COUNT);
		add_strategy_step(out, plan, PARTITION_DIGEST);
	}
	else if (plan->strategy != NO_STRATEGY)
		add_strategy_step(out, plan, plan->strategy);
	else
	{
		begin_step(out, "report_unavailable", NIL, "Nothing is compared.");
		json_end(out);
	}
	json_end(out);
}

static void
add_rewrite(JsonBuilder *out, const char *rewrite, const char *because, const List *constraints)
{
	json_begin_object(out, NULL);
	json_add_text(out, "rewrite", rewrite);
	json_add_text(out, "sound_because", because);
	json_add_texts(out, "constraints", constraints);
	json_end(out);
}

static void
add_rewrites(JsonBuilder *out, const CheckPlan *plan)
{
	const PlanSide *sides = plan->situation->sides;
	Strategy strategy = plan->strategy;

	json_begin_array(out, "rewrites");
	if (strategy == KEYED_DIGEST)
		add_rewrite(
			out, "rows to keyed digests",
			plan->checks_key
				? "The key is verified unique on both sides, under the comparison's snapshot."
				: "An approver accepts the key as unique, and a repeat that is met still "
				  "makes the run fall back.",
			sides[0].key_constraint == NULL
				? NIL
				: list_make2((void *) sides[0].key_constraint, (void *) sides[1].key_constraint));
	if (strategy == STAGED)
		add_rewrite(out, "no digest where counts differ",
					"Rows cannot be equal if their counts differ.", NIL);
	if (strategy == PARTITION_DIGEST || strategy == STAGED || strategy == SAMPLE)
		add_rewrite(out, "rows to partition digests",
					"A digest counts each row as often as it occurs, so no key need be unique.",
					NIL);
	if (plan->situation->is_partitioned && strategy != NO_STRATEGY &&
		strategy != PROOF_VERIFICATION)
		add_rewrite(out, "roll-up of partitions",
					"Each row lies in one partition, and the partitions are listed from the rows.",
					NIL);
	if (plan->situation->is_partial && strategy != NO_STRATEGY)
		add_rewrite(out, "narrowed scope",
					"Nothing is assumed of the rest: each verdict keeps its own snapshot and "
					"watermark.",
					NIL);
	json_end(out);
}

static void
add_evidence(JsonBuilder *out, const CheckPlan *plan)
{
	ListCell *cell;

	json_begin_array(out, "required_evidence");
	if (plan->strategy == KEYED_DIGEST)
		for_each_plan_side(side, plan)
		{
			json_begin_object(out, NULL);
			json_add_text(out, "constraint", side->key_constraint);
			json_add_text(out, "required_for", strategy_label(plan, KEYED_DIGEST));
			json_add_text(out, "required_assurance", label_name(ASSURANCE_VERIFIED));
			json_add_text(out, "met_by", plan->checks_key ? "verify_unique" : "approval");
			json_end(out);
		}
	json_end(out);

	json_begin_array(out, "available_evidence");
	for_each_plan_side(side, plan)
	{
		foreach(cell, side->key_evidence)
		{
			json_begin_object(out, NULL);
			add_labels(out, lfirst(cell));
			json_add_text(out, "weakness", key_weakness(lfirst(cell)));
			json_end(out);
		}
	}
	json_end(out);
}

static void
add_rejected(JsonBuilder *out, const CheckPlan *plan)
{
	json_begin_array(out, "rejected");
	for (Strategy strategy = NO_STRATEGY + 1; strategy < STRATEGIES; strategy++)
	{
		if (strategy == plan->strategy)
			continue;
		json_begin_object(out, NULL);
		json_add_text(out, "strategy", strategy_names[strategy]);
		json_add_text(out, "code", plan->candidates[strategy].code);
		json_add_text(out, "reason", plan->candidates[strategy].reason);
		add_seconds(out, plan->candidates[strategy].seconds);
		json_end(out);
	}
	json_end(out);
}

Jsonb *
strategy_omission(Strategy strategy)
{
	switch (strategy)
	{
		case ROW_COUNT:
			return diagnostic("rows_not_compared",
							  "Only counts are compared. Rows may still differ.", NULL);
		case AGGREGATE:
			return diagnostic("rows_not_compared",
							  "Only aggregates are compared. Rows may still differ.", NULL);
		case SAMPLE:
			return diagnostic("rows_sampled", "Rows outside the sample are only counted.", NULL);
		case PROOF_VERIFICATION:
			return diagnostic("source_not_read",
							  "The source is taken as it was when it was committed to.", NULL);
		default:
			return NULL;
	}
}

static void
add_coverage(JsonBuilder *out, const CheckPlan *plan)
{
	const Situation *situation = plan->situation;
	List *omissions = list_copy(situation->omissions);

	if (strategy_omission(plan->strategy) != NULL && !situation->is_aggregate)
		omissions = lappend(omissions, strategy_omission(plan->strategy));
	if (situation->is_partial)
		omissions = lappend(omissions,
							diagnostic("some_rows_left_out",
									   "Rows past a watermark, or partitions that need no recheck, "
									   "are not compared.",
									   NULL));
	json_begin_object(out, "coverage");
	json_add_text(out, "of",
				  plan->strategy == NO_STRATEGY
					  ? "nothing"
					  : coverage_names[strategy_coverage(plan->strategy)]);
	add_number(out, "fraction",
			   plan->strategy == SAMPLE ? plan->sample : plan->strategy != NO_STRATEGY);
	add_number(out, "estimated_rows",
			   rint(Max(situation->sides[0].rows, situation->sides[1].rows)));
	json_add_jsonb(out, "omissions", diagnostics_array(omissions));
	json_end(out);
}

static void
add_adapters(JsonBuilder *out, const CheckPlan *plan)
{
	Strategy strategy = plan->strategy;

	json_begin_array(out, "adapter_requirements");
	for_each_plan_side(side, plan)
	{
		bool is_source = side == plan->situation->sides;
		List *needs =
			list_make1(strategy == PROOF_VERIFICATION && is_source ? "cryptographic_query_proof"
																   : "snapshot_capture");

		if (side->access == ACCESS_PUSHDOWN &&
			(strategy == PARTITION_DIGEST || strategy == STAGED || strategy == SAMPLE))
			needs = lappend(needs, "canonical_digest");
		json_begin_object(out, NULL);
		json_add_text(out, "side", side->role);
		json_add_text(out, "relation", side->name);
		json_add_text(out, "access", access_names[side->access]);
		json_add_texts(out, "capabilities", strategy != NO_STRATEGY ? needs : NIL);
		json_end(out);
	}
	json_end(out);
}

Jsonb *
plan_document(const CheckPlan *plan)
{
	JsonBuilder out = {0};

	json_begin_object(&out, NULL);
	json_add_text(&out, "status", status_names[plan->status]);
	json_add_text(&out, "requested_assurance", label_name(plan->situation->wishes.assurance));
	if (plan->strategy != NO_STRATEGY)
	{
		json_add_text(&out, "strategy", strategy_names[plan->strategy]);
		add_seconds(&out, plan->candidates[plan->strategy].seconds);
	}
	if (plan->strategy == KEYED_DIGEST)
		json_add_text(&out, "fallback", strategy_names[PARTITION_DIGEST]);
	add_steps(&out, plan);
	add_rewrites(&out, plan);
	add_evidence(&out, plan);
	add_rejected(&out, plan);
	add_coverage(&out, plan);
	add_adapters(&out, plan);
	json_add_jsonb(&out, "diagnostics", diagnostics_array(plan->diagnostics));
	return json_finish(&out);
}
