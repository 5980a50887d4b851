/*
 * The gate: whether an assertion may ship, and if not, why.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/compat.h"
#include "common/errors.h"
#include "common/query.h"
#include "reduce/project.h"
#include "reduce/reducer.h"

#define REASONS_SHOWN 10

typedef struct Gate
{
	LabelSet accepted;
	TimestampTz not_before; /* ABSENT without max_age */
	const char *profile;
	int64 reason_count;
	StringInfoData reasons;
	ReturnSetInfo *listing; /* takes every reason, if it is not NULL */
} Gate;

static void
object(Gate *gate, const char *scope, const char *reason)
{
	if (gate->listing != NULL)
		tuplestore_putvalues(gate->listing->setResult, gate->listing->setDesc,
							 (Datum[]){CStringGetTextDatum(scope), CStringGetTextDatum(reason)},
							 (bool[]){false, false});
	if (++gate->reason_count <= REASONS_SHOWN)
		appendStringInfo(&gate->reasons, "%s%s: %s.", gate->reason_count > 1 ? "\n" : "", scope,
						 reason);
}

/* An event time in the future does not make evidence young. */
static bool
is_too_old(const Gate *gate, const Fact *fact)
{
	return Min(fact->event_time, fact->recorded_at) < gate->not_before;
}

static bool
check_is_accepted(const Gate *gate, List *standing, const char *check, bool *too_old)
{
	bool accepted = false;
	ListCell *cell;

	*too_old = true;
	foreach(cell, standing)
	{
		const Fact *fact = lfirst(cell);

		if (fact->check == check && (gate->accepted & LABEL_BIT(fact->assurance)) &&
			standing_gives_verdict(standing, fact))
		{
			accepted = true;
			*too_old &= is_too_old(gate, fact);
		}
	}
	return accepted;
}

/* A waiver has its own expiry, so max_age is held against what it is about. */
static const char *
waiver_objection(const Gate *gate, const ScopeState *state)
{
	bool too_old = state->standing == NIL && is_too_old(gate, state->waiver);
	ListCell *cell;

	if (!(gate->accepted & LABEL_BIT(ASSURANCE_WAIVED)))
		return "waived, which is not accepted";
	foreach(cell, state->standing)
		too_old |= is_too_old(gate, lfirst(cell));
	return too_old ? "the waived evidence is older than max_age" : NULL;
}

static const char *
evidence_objection(const Gate *gate, const ScopeState *state)
{
	ListCell *cell;
	bool too_old;

	foreach(cell, state->standing)
	{
		const Fact *fact = lfirst(cell);

		if (!standing_gives_verdict(state->standing, fact))
			continue;
		if (!fact_has_passed(fact))
			return psprintf("check \"%s\" is %s, %s (%s)", fact->check, label_name(fact->lifecycle),
							label_name(fact->outcome), label_name(fact->assurance));
		if (!check_is_accepted(gate, state->standing, fact->check, &too_old))
			return psprintf("check \"%s\" is %s, which is not accepted", fact->check,
							label_name(fact->assurance));
		if (too_old)
			return psprintf("check \"%s\" is older than max_age", fact->check);
	}
	if (state->absent == NIL)
		return NULL;
	return state->standing == NIL
			   ? "there is no evidence"
			   : psprintf("there is no evidence of %s", strings_join(state->absent, ", "));
}

/* A waiver adds a way through. It never takes away from evidence that the caller accepts. */
static const char *
objection(const Gate *gate, const ScopeState *state)
{
	const char *reason = evidence_objection(gate, state);

	return reason != NULL && state->waiver != NULL ? waiver_objection(gate, state) : reason;
}

static bool
profile_matches(const Evidence *evidence, const char *wanted)
{
	return evidence->profile != NULL &&
		   (strcmp(wanted, evidence->profile) == 0 ||
			strcmp(wanted, psprintf("%s@%d", evidence->profile, evidence->profile_version)) == 0);
}

static void
judge_scope(const Evidence *evidence, const ScopeState *state, void *argument)
{
	Gate *gate = argument;
	const char *scope = state->node->scope;
	const char *reason = objection(gate, state);

	if (reason != NULL)
		object(gate, scope, reason);
	if (!state->is_leaf && state->population.count == NULL)
		object(gate, scope, "no run has declared its children (population_undeclared)");
	if (state->node->parent != NULL)
		return;
	if (state->lifecycle != LIFECYCLE_COMPLETE)
		object(gate, scope,
			   psprintf("it is %s, at %s", label_name(state->lifecycle),
						tally_summary(&state->tally.counts)));
	if (gate->profile != NULL && !profile_matches(evidence, gate->profile))
		object(gate, scope,
			   psprintf("its evidence is not under the profile \"%s\"", gate->profile));
}

static void
judge_evidence(Gate *gate, Evidence *evidence)
{
	/* The statement may have begun long ago, with the check that is being gated. */
	evidence->now = GetCurrentTimestamp();
	reduce(evidence, judge_scope, gate);
}

/* Under the active snapshot. */
static Gate *
judge_listing(FunctionCallInfo fcinfo, ReturnSetInfo *listing)
{
	char *assertion = required_text(fcinfo, 0, "assertion");
	Gate *gate = palloc0(sizeof(Gate));
	ListCell *cell;

	require_argument(PG_ARGISNULL(1), "accept");
	gate->accepted = label_set_from_array(PG_GETARG_DATUM(1), "an element of accept");
	gate->not_before = ABSENT;
	if (!PG_ARGISNULL(2))
		gate->not_before = DatumGetTimestampTz(
			DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(GetCurrentTimestamp()),
								PG_GETARG_DATUM(2)));
	gate->profile = optional_text(fcinfo, 3);
	gate->listing = listing;
	initStringInfo(&gate->reasons);

	Evidence *evidence = evidence_load(assertion, CURRENT_VIEW);

	if (evidence->members == NIL)
		judge_evidence(gate, evidence);
	foreach(cell, evidence->members)
	{
		Evidence *member = member_evidence(lfirst(cell), ABSENT);

		judge_evidence(gate, member);
		MemoryContextDelete(member->memory);
	}
	MemoryContextDelete(evidence->memory);
	return gate;
}

static Gate *
judge(FunctionCallInfo fcinfo)
{
	push_fresh_snapshot();

	Gate *gate = judge_listing(fcinfo, NULL);

	PopActiveSnapshot();
	return gate;
}

PG_FUNCTION_INFO_V1(incql_objections);
Datum
incql_objections(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	(void) judge_listing(fcinfo, (ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(incql_passes);
Datum
incql_passes(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(judge(fcinfo)->reason_count == 0);
}

PG_FUNCTION_INFO_V1(incql_gate);
Datum
incql_gate(PG_FUNCTION_ARGS)
{
	Gate *gate = judge(fcinfo);

	if (gate->reason_count > REASONS_SHOWN)
		appendStringInfo(&gate->reasons, "\nAnd %lld more.",
						 (long long) gate->reason_count - REASONS_SHOWN);
	if (gate->reason_count > 0)
		ereport(ERROR, errcode(ERRCODE_INCQL_GATE_CLOSED),
				errmsg("the gate is closed for \"%s\"", optional_text(fcinfo, 0)),
				errdetail("%s", gate->reasons.data),
				errhint("Accepted: %s. See incql.current_state, then repair and verify, or waive.",
						gate->accepted != 0 ? label_set_names(gate->accepted, ", ") : "nothing"));
	PG_RETURN_BOOL(true);
}
