/*
 * A scope's state as a row of the type incql.projection.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/compat.h"
#include "common/json.h"
#include "reduce/context.h"
#include "reduce/row.h"
#include "types/diagnostics.h"

typedef struct RowWriter
{
	Datum *values;
	bool *nulls;
	int count;
} RowWriter;

static const struct
{
	const char *code;
	const char *message;
} rule_messages[] = {
	{"check_missing", "A required check has no evidence here."},
	{"newer_unknown", "A newer attempt at a check gave no usable evidence."},
	{"population_grew", "There are more children than the covering run declared."},
	{"population_shrank", "A complete, checked run no longer has a scope that had failed."},
	{"population_undeclared", "No run has declared how many children this scope has."},
	{"profile_not_exact", "The profile is not known to compare exactly. See incql.profiles."},
	{"profiles_differ", "The source and the target have different profiles. See incql.runs."},
	{"recheck_revoked", "The verdict that displaced a failure has been revoked."},
	{"spans_contexts", "The evidence comes from more than one snapshot or watermark."},
	{"waiver_expired", "A waiver for this has expired."},
	{"waiver_lapsed", "The scope fails in a way that its waiver does not name."},
};

static void
put(RowWriter *row, Datum value, bool isnull)
{
	Assert(row->count < PROJECTION_COLUMNS);
	row->values[row->count] = value;
	row->nulls[row->count++] = isnull;
}

static void
put_text(RowWriter *row, const char *value)
{
	put(row, value != NULL ? CStringGetTextDatum(value) : (Datum) 0, value == NULL);
}

static void
put_label(RowWriter *row, Label label)
{
	put(row, LabelGetDatum(label), label == LABEL_NONE);
}

static void
put_count(RowWriter *row, int128 count)
{
	put(row, Int64GetDatum((int64) count), count < 0 || count > PG_INT64_MAX);
}

static void
put_leaf_counts(RowWriter *row, const Counts *counts)
{
	int64 combined = counts->leaves - counts->missing;

	put_count(row, counts->leaves);
	for (Label label = ASSURANCE_ATTESTED; label <= ASSURANCE_WAIVED; label++)
	{
		put_count(row, counts->by_labels[LABELS_SLOT(LABEL_BIT(label))]);
		combined -= counts->by_labels[LABELS_SLOT(LABEL_BIT(label))];
	}
	put_count(row, combined);
	put_count(row, counts->missing);
	for (int i = 0; i < OUTCOME_COUNT; i++)
		put_count(row, counts->by_outcome[i]);
}

/* A total that left out some leaves would overstate the coverage, so it is then unknown. */
static void
put_coverage(RowWriter *row, const ScopeState *state)
{
	const Counts *counts = &state->tally.counts;

	if (counts->leaves_with_covered == 0 && counts->leaves_with_total == 0)
	{
		for (int i = list_length(state->shown) - 1; i >= 0; i--)
		{
			const Fact *own = list_nth(state->shown, i);

			if (own->covered != ABSENT || own->total != ABSENT)
			{
				put_count(row, own->covered);
				put_count(row, own->total);
				return;
			}
		}
	}
	put_count(row, counts->leaves_with_covered > 0 ? state->tally.covered : ABSENT);
	put_count(row, counts->leaves_with_total == counts->leaves ? state->tally.total : ABSENT);
}

static Datum
observation_ids(const ScopeState *state)
{
	int64 *ids = palloc(sizeof(int64) * list_length(state->shown));

	for (int i = 0; i < list_length(state->shown); i++)
		ids[i] = ((Fact *) list_nth(state->shown, i))->id;
	return int64s_to_array(ids, list_length(state->shown));
}

static void
add_rule_diagnostic(JsonBuilder *builder, const char *code)
{
	for (size_t i = 0; i < lengthof(rule_messages); i++)
		if (strcmp(rule_messages[i].code, code) == 0)
		{
			json_add_jsonb(builder, NULL, diagnostic(code, rule_messages[i].message, NULL));
			return;
		}
	elog(ERROR, "the rule has no message for \"%s\"", code);
}

static bool
repeats_diagnostics(List *added, const Diagnostics *own)
{
	ListCell *cell;

	foreach(cell, added)
	{
		const Jsonb *json = ((Diagnostics *) lfirst(cell))->json;

		if (VARSIZE(json) == VARSIZE(own->json) && memcmp(json, own->json, VARSIZE(json)) == 0)
			return true;
	}
	return false;
}

/* The scope's own diagnostics in full, and then a count for each code below it. */
static const Jsonb *
row_diagnostics(const Evidence *evidence, const ScopeState *state, bool spans_contexts)
{
	JsonBuilder builder = {0};
	List *added = NIL;
	ListCell *cell;
	ListCell *element;

	if (state->tally.codes == NIL && !spans_contexts && evidence->omissions == NULL)
		return no_diagnostics();
	json_begin_array(&builder, NULL);
	foreach(element, json_elements(json_root(evidence->omissions)))
		json_add_value(&builder, NULL, lfirst(element));
	foreach(cell, state->own_codes)
		add_rule_diagnostic(&builder, lfirst(cell));
	if (spans_contexts)
		add_rule_diagnostic(&builder, "spans_contexts");
	foreach(cell, state->shown)
	{
		const Diagnostics *own = ((Fact *) lfirst(cell))->diagnostics;

		if (own == NULL || repeats_diagnostics(added, own))
			continue;
		added = lappend(added, (void *) own);
		foreach(element, json_elements(json_root(own->json)))
			if (!diagnostic_is_outdated(evidence, state, lfirst(cell),
										json_text(json_get(lfirst(element), "code"))))
				json_add_value(&builder, NULL, lfirst(element));
	}
	foreach(cell, state->children->tally.codes)
	{
		json_begin_object(&builder, NULL);
		json_add_text(&builder, "code", ((CodeCount *) lfirst(cell))->code);
		json_add_int(&builder, "count", ((CodeCount *) lfirst(cell))->scopes);
		json_end(&builder);
	}
	return json_finish(&builder);
}

void
projection_values(const Evidence *evidence, const ScopeState *state, const Evidence *owner,
				  Datum *values, bool *nulls)
{
	const Counts *counts = &state->tally.counts;
	const Context *context = context_sum_single(&state->tally.contexts);
	bool spans_contexts = context == NULL && state->tally.contexts.count > 0;
	RowWriter row = {values, nulls, 0};

	if (state->tally.contexts.count == 0 && state->population.progress != NULL)
		context = state->population.progress->context;

	put_text(&row, owner != NULL ? owner->assertion : evidence->assertion);
	put_text(&row, owner != NULL ? psprintf("%s/%s", owner->assertion, evidence->assertion)
								 : state->node->scope);
	put_label(&row, state->lifecycle);
	put_label(&row, state->outcome);
	put_label(&row, tally_assurance(counts));
	put_text(&row, tally_summary(counts));
	put_label(&row, state->own_assurance);
	put_text(&row, tally_evidence(counts));
	put(&row, Int32GetDatum(state->node->depth + (owner != NULL)), false);
	put(&row, BoolGetDatum(state->is_leaf), false);
	put_leaf_counts(&row, counts);
	put_coverage(&row, state);
	put(&row, observation_ids(state), false);
	put(&row, Int32GetDatum(evidence->revision), false);
	put_text(&row, evidence->profile);
	put(&row, PointerGetDatum(context_json(evidence, context)), false);
	put(&row, Int32GetDatum(evidence->rule_version), false);
	put(&row, PointerGetDatum(row_diagnostics(evidence, state, spans_contexts)), false);
	Assert(row.count == PROJECTION_COLUMNS);
}

void
require_projection_columns(TupleDesc descriptor, int extra)
{
	if (descriptor->natts != PROJECTION_COLUMNS + extra)
		elog(ERROR, "a projection row has %d columns, not %d", descriptor->natts,
			 PROJECTION_COLUMNS + extra);
}

HeapTuple
projection_row(TupleDesc descriptor, const Evidence *evidence, const ScopeState *state,
			   const Evidence *owner)
{
	Datum values[PROJECTION_COLUMNS];
	bool nulls[PROJECTION_COLUMNS];

	require_projection_columns(descriptor, 0);
	projection_values(evidence, state, owner, values, nulls);
	return heap_form_tuple(descriptor, values, nulls);
}
