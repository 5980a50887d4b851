/*
 * The check that the target's sequences have caught up with the source's.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "checks/catalog_members.h"
#include "checks/sequences.h"
#include "common/bytes.h"
#include "objects/sequences.h"
#include "types/diagnostics.h"

/* A sequence that many tables share may be many on the target. */
#define MOST_DESCRIBED 20

typedef struct SequencesState
{
	Pairing *pairing;
	List *checks;
} SequencesState;

static void
load(Job *job)
{
	catalog_member_load(job, "position");
}

static void
examine(Read *read)
{
	Job *job = linitial(read->jobs);
	SequencesState *state = job->state = palloc(sizeof(SequencesState));
	ListCell *cell;

	state->pairing = catalog_member_pairing(read, job);
	state->checks = sequences_pair(state->pairing).checks;

	/* Between schemas a refusal has always been an error of the whole, and waivers rest on that. */
	foreach(cell, pairing_is_of_schemas(state->pairing) ? state->checks : NIL)
		((SequenceCheck *) lfirst(cell))->is_unreadable = false;
	sequences_read_positions(state->pairing, state->checks);
}

/* The next value may lie just outside bigint. */
static char *
value_after(SequencePosition position, int64 step)
{
	Datum sum = DirectFunctionCall2(
		numeric_add, DirectFunctionCall1(int8_numeric, Int64GetDatum(position.last_value)),
		DirectFunctionCall1(int8_numeric, Int64GetDatum(position.is_called ? step : 0)));

	return DatumGetCString(DirectFunctionCall1(numeric_out, sum));
}

static Jsonb *
lag_diagnostic(const SequenceDemand *demand, const char *name)
{
	const SequenceColumn *column = demand->column;
	SequencePosition remedy = demand_remedy(demand);
	char *next = value_after(demand->target->position, demand->target->step);
	char *needed = value_after(demand->position, demand->step > 0 ? 1 : -1);
	const char *reason = column == NULL
							 ? "the source's"
							 : psprintf("the values in %s.%s",
										quote_qualified_identifier(column->schema, column->table),
										quote_identifier(column->name));
	JsonBuilder values = {0};

	json_begin_object(&values, NULL);
	json_add_text(&values, "sequence", name);
	json_add_jsonb(&values, "next_value", json_parse(next));
	json_add_jsonb(&values, "needed_value", json_parse(needed));
	return json_concat(
		diagnostic("sequence_lags",
				   psprintf("The next value of %s is %s. To follow %s, it must be at %s %s.", name,
							next, reason, demand->step > 0 ? "least" : "most", needed),
				   psprintf("Call setval(%s, %lld%s) on the target.", quote_literal_cstr(name),
							(long long) remedy.last_value, remedy.is_called ? "" : ", false")),
		json_finish(&values));
}

static Jsonb *
demand_diagnostic(const SequenceDemand *demand, DemandStatus status)
{
	const char *name = quote_qualified_identifier(demand->target->schema, demand->target->name);

	if (status == DEMAND_LAGS)
		return lag_diagnostic(demand, name);
	if (status == DEMAND_OPPOSED)
		return diagnostic("sequence_lags",
						  psprintf("%s counts by %lld, and the source's by %lld.", name,
								   (long long) demand->target->step, (long long) demand->step),
						  "Change its increment with ALTER SEQUENCE.");
	return diagnostic("sequence_exhausted",
					  psprintf("%s has reached its limit, %lld, and has no next value.", name,
							   (long long) demand->target->limit),
					  "Give it a wider type or limit with ALTER SEQUENCE.");
}

static void
append_position(StringInfo text, SequencePosition position, int64 step)
{
	appendStringInfo(text, "%lld %d %lld;", (long long) position.last_value, position.is_called,
					 (long long) step);
}

static void
judge_demands(Findings *findings, const SequenceCheck *check, Observation *verdict)
{
	List *diagnostics = NIL;
	StringInfoData positions;
	ListCell *cell;

	initStringInfo(&positions);
	foreach(cell, check->demands)
	{
		const SequenceDemand *demand = lfirst(cell);
		DemandStatus status = demand_status(check, demand);

		if (status == DEMAND_MET)
			continue;
		append_position(&positions, demand->position, demand->step);
		append_position(&positions, demand->target->position, demand->target->step);
		if (list_length(diagnostics) < MOST_DESCRIBED)
			diagnostics = lappend(diagnostics, demand_diagnostic(demand, status));
	}
	if (diagnostics == NIL)
		return;
	verdict->outcome = OUTCOME_FAILED;
	verdict->diagnostics = diagnostics_array(diagnostics);
	verdict->fingerprint = text_sha256(positions.data, positions.len);
	findings_keep_old_waiver(findings, verdict, "sequence_lags");
}

static void
report_check(Findings *findings, const SequenceCheck *check, const char *scope)
{
	Observation verdict = {.scope = scope,
						   .basis = "sequence_position",
						   .assurance = ASSURANCE_VERIFIED,
						   .outcome = OUTCOME_PASSED};

	if (check->is_unreadable)
		verdict = catalog_obstacle(
			scope, OUTCOME_ERRORED,
			diagnostic(
				"sequence_unreadable",
				"The check may not read the sequence on one side, or a column that it fills.",
				"Sequences have privileges of their own: GRANT SELECT ON ALL SEQUENCES IN "
				"SCHEMA ... to the role that checks."),
			"sequence_unreadable");
	else if (check->demands == NIL)
	{
		verdict.outcome = OUTCOME_FAILED;
		verdict.fingerprint = "sequence_missing";
		verdict.diagnostics = diagnostics_array(list_make1(diagnostic(
			"sequence_missing", "The target has no sequence for it, by column or by name.",
			psprintf("Create one whose next value is %s.",
					 check->source->position.exists
						 ? value_after(check->source->position, check->source->step)
						 : "past the source's"))));
	}
	else
		judge_demands(findings, check, &verdict);
	(void) findings_add(findings, verdict);
}

static void
report(Job *job, Findings *findings)
{
	SequencesState *state = job->state;
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, state->checks)
		leaves =
			lappend(leaves, catalog_scope("sequence", ((SequenceCheck *) lfirst(cell))->label));
	catalog_member_declare(findings, state->pairing, (Declaration){.leaves = leaves});
	foreach(cell, state->checks)
		report_check(findings, lfirst(cell), list_nth(leaves, foreach_current_index(cell)));
}

const CheckKind sequences_kind = {"sequences", load, NULL, examine, report, NULL};
