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

/* How an assertion's leaves make up the number of rows that it looked at. */
typedef enum RowCounting
{
	ROWS_ADD_UP,	 /* each leaf has rows of its own */
	ROWS_ARE_SHARED, /* a contract's clauses read the same rows, so the largest counts */
	ROWS_ARE_NONE,	 /* its leaves are sequences or definitions */
} RowCounting;

typedef struct Gate
{
	LabelSet accepted;
	TimestampTz not_before; /* ABSENT without max_age */
	const char *profile;
	bool requires_unchanged;
	int64 min_rows;			  /* ABSENT if it was not given */
	List *ignored_severities; /* of char * */

	/* Of the assertion that is being judged. */
	bool may_fail;
	RowCounting counting;
	int128 rows;

	int128 rows_so_far; /* of those before it */
	int64 relation_count;
	int64 reason_count;
	List *reasons; /* of char *: those that are shown, with the failures first */
	int failures_shown;
	ReturnSetInfo *listing; /* takes every reason, if it is not NULL */
} Gate;

static void
add_reason(Gate *gate, const char *scope, const char *reason, bool is_failure)
{
	if (gate->listing != NULL)
		tuplestore_putvalues(gate->listing->setResult, gate->listing->setDesc,
							 (Datum[]){CStringGetTextDatum(scope), CStringGetTextDatum(reason)},
							 (bool[]){false, false});
	gate->reason_count++;

	int place = is_failure ? gate->failures_shown : list_length(gate->reasons);

	if (place == REASONS_SHOWN)
		return;

	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(gate));

	gate->reasons = list_truncate(
		list_insert_nth(gate->reasons, place, psprintf("%s: %s.", scope, reason)), REASONS_SHOWN);
	gate->failures_shown += is_failure;
	MemoryContextSwitchTo(caller);
}

static void
object(Gate *gate, const char *scope, const char *reason)
{
	add_reason(gate, scope, reason, false);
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

/* dbt and OpenLineage say "warn" where contracts say "warning". */
static const char *
usual_spelling(const char *severity)
{
	return pg_strcasecmp(severity, "warn") == 0 ? "warning" : severity;
}

static bool
severity_is_ignored(const Gate *gate, const char *severity)
{
	ListCell *cell;

	foreach(cell, severity != NULL ? gate->ignored_severities : NIL)
		if (pg_strcasecmp(usual_spelling(severity), usual_spelling(lfirst(cell))) == 0)
			return true;
	return false;
}

/* A contract's clause has a severity of its own, which the engine records with its verdict. */
static bool
clause_may_fail(const Gate *gate, const Fact *fact)
{
	if (gate->ignored_severities == NIL || gate->counting != ROWS_ARE_SHARED)
		return false;

	Rows *rows = query_read("SELECT details ->> 'severity' FROM incql.observations"
							" WHERE id = $1 AND origin = 'engine'",
							ARGS(arg_int8(fact->id)));

	return rows->count > 0 && severity_is_ignored(gate, rows_text(rows, 0, 0));
}

/* An ignored failure counts as a pass would. A check that gave no verdict has not failed. */
static bool
counts_as_passed(const Gate *gate, const Fact *fact)
{
	return fact_has_passed(fact) ||
		   (fact_is_verdict(fact) && (gate->may_fail || clause_may_fail(gate, fact)));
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
		if (!counts_as_passed(gate, fact))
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
has_failed(const Gate *gate, const ScopeState *state)
{
	ListCell *cell;

	foreach(cell, state->waiver == NULL ? state->standing : NIL)
		if (fact_is_verdict(lfirst(cell)) && !counts_as_passed(gate, lfirst(cell)))
			return true;
	return false;
}

static bool
profile_matches(const Evidence *evidence, const char *wanted)
{
	return evidence->profile != NULL &&
		   (strcmp(wanted, evidence->profile) == 0 ||
			strcmp(wanted, psprintf("%s@%d", evidence->profile, evidence->profile_version)) == 0);
}

/*
 * The engine's declaration of a root that its run has not completed, or NULL. Such a run is why
 * evidence and counts are lacking there, so those are no reasons of their own.
 */
static const Fact *
unfinished_run(const ScopeState *state)
{
	const Fact *progress = state->population.progress;

	return state->node->parent == NULL && state->lifecycle != LIFECYCLE_COMPLETE &&
				   progress != NULL && progress->origin == FROM_ENGINE
			   ? progress
			   : NULL;
}

static void
judge_scope(const Evidence *evidence, const ScopeState *state, void *argument)
{
	Gate *gate = argument;
	const char *scope = state->node->scope;
	const char *reason = objection(gate, state);
	const Fact *run = unfinished_run(state);

	if (reason != NULL && (run == NULL || state->standing != NIL))
		add_reason(gate, scope, reason, has_failed(gate, state));
	if (run == NULL && !state->is_leaf && state->population.count == NULL)
		object(gate, scope, "no run has declared its children (population_undeclared)");
	if (gate->counting == ROWS_ADD_UP || (gate->counting == ROWS_ARE_SHARED && state->is_leaf))
		gate->rows = Max(gate->rows, state->tally.covered);
	if (state->node->parent != NULL)
		return;
	if (run != NULL && run->outcome == OUTCOME_ERRORED)
		object(gate, scope,
			   psprintf("its run ended early, at %s", tally_summary(&state->tally.counts)));
	else if (state->lifecycle != LIFECYCLE_COMPLETE)
		object(gate, scope,
			   psprintf("it is %s, at %s", label_name(state->lifecycle),
						tally_summary(&state->tally.counts)));
	if (gate->profile != NULL && !profile_matches(evidence, gate->profile))
		object(gate, scope,
			   psprintf("its evidence is not under the profile \"%s\"", gate->profile));
}

static void
load_severity_and_kind(Gate *gate, const Evidence *evidence)
{
	Rows *rows = query_read("SELECT a.severity, incql_internal.check_kind(a)"
							" FROM incql.assertions a WHERE a.id = $1",
							ARGS(arg_int8(evidence->assertion_id)));
	const char *kind = rows_text(rows, 0, 1);

	gate->may_fail = severity_is_ignored(gate, rows_text(rows, 0, 0));
	if (kind == NULL || same_text(kind, "comparison") || same_text(kind, "constraint") ||
		same_text(kind, "proof"))
		gate->counting = ROWS_ADD_UP;
	else
		gate->counting = same_text(kind, "contract") ? ROWS_ARE_SHARED : ROWS_ARE_NONE;
}

static void
judge_evidence(Gate *gate, Evidence *evidence)
{
	if (gate->ignored_severities != NIL || gate->min_rows != ABSENT)
		load_severity_and_kind(gate, evidence);

	/* The statement may have begun long ago, with the check that is being gated. */
	evidence->now = GetCurrentTimestamp();
	gate->rows = 0;
	reduce(evidence, judge_scope, gate);
	gate->rows_so_far += gate->rows;
}

static void
judge_relation(TupleTableSlot *row, void *argument)
{
	Gate *gate = argument;

	gate->relation_count++;
	if (!row->tts_isnull[1])
		object(gate, TextDatumGetCString(row->tts_values[0]),
			   TextDatumGetCString(row->tts_values[1]));
}

/* It reads the caller's tables, so it runs with the caller's rights. */
static void
judge_relations(Gate *gate, const char *assertion)
{
	query_as_caller("SELECT * FROM incql_internal.changed_relations($1)", ARGS(arg_text(assertion)),
					judge_relation, gate);
	if (gate->relation_count == 0)
		object(gate, assertion, "its evidence is of no relation that could be shown unchanged");
}

/* The functions that 0.1.0 had, which users' views may still call, end before these. */
static void
take_later_arguments(Gate *gate, FunctionCallInfo fcinfo)
{
	gate->min_rows = ABSENT;
	if (PG_NARGS() <= 4)
		return;
	gate->requires_unchanged = !PG_ARGISNULL(4) && PG_GETARG_BOOL(4);
	if (!PG_ARGISNULL(5))
	{
		gate->min_rows = PG_GETARG_INT64(5);
		require_valid(gate->min_rows >= 0, "min_rows is negative",
					  "It is the least number of rows that must have been checked.",
					  "Leave it out to accept any number.");
	}
	gate->ignored_severities = optional_texts(fcinfo, 6, "ignore_severities");
}

static void
object_to_retired(Gate *gate, const List *assertions)
{
	Rows *rows = query_read("SELECT assertion FROM incql_internal.retired_assertions"
							" WHERE assertion = ANY ($1) ORDER BY 1",
							ARGS(arg_texts(assertions)));

	for (int i = 0; i < rows->count; i++)
		object(gate, rows_text(rows, i, 0), "it is retired");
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
	if (PG_NARGS() > 2 && !PG_ARGISNULL(2))
		gate->not_before = DatumGetTimestampTz(
			DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(GetCurrentTimestamp()),
								PG_GETARG_DATUM(2)));
	gate->profile = PG_NARGS() > 3 ? optional_text(fcinfo, 3) : NULL;
	take_later_arguments(gate, fcinfo);
	gate->listing = listing;

	Evidence *evidence = evidence_load(assertion, CURRENT_VIEW);

	object_to_retired(gate, lcons(assertion, list_copy(evidence->members)));
	if (evidence->members == NIL)
		judge_evidence(gate, evidence);
	foreach(cell, evidence->members)
	{
		Evidence *member = member_evidence(lfirst(cell), ABSENT);

		judge_evidence(gate, member);
		MemoryContextDelete(member->memory);
	}
	MemoryContextDelete(evidence->memory);
	if (gate->rows_so_far < gate->min_rows)
		object(gate, assertion,
			   psprintf("%lld rows were checked, and min_rows is %lld",
						(long long) gate->rows_so_far, (long long) gate->min_rows));
	if (gate->requires_unchanged)
		judge_relations(gate, assertion);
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
		gate->reasons =
			lappend(gate->reasons,
					psprintf("And %lld more.", (long long) gate->reason_count - REASONS_SHOWN));
	if (gate->reason_count > 0)
		ereport(ERROR, errcode(ERRCODE_INCQL_GATE_CLOSED),
				errmsg("the gate is closed for \"%s\"", optional_text(fcinfo, 0)),
				errdetail("%s", strings_join(gate->reasons, "\n")),
				errhint("Accepted: %s. See incql.current_state, then repair and verify, or waive.",
						gate->accepted != 0 ? label_set_names(gate->accepted, ", ") : "nothing"));
	PG_RETURN_BOOL(true);
}
