/*
 * What a scope hands to its parent, and how that reads as one state.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "reduce/tally.h"

void
tally_add_code(Tally *tally, const char *code, int64 scopes)
{
	int low = 0;
	int high = list_length(tally->codes);

	while (low < high)
	{
		int middle = (low + high) / 2;
		CodeCount *entry = list_nth(tally->codes, middle);
		int order = strcmp(code, entry->code);

		if (order == 0)
		{
			entry->scopes += scopes;
			if (entry->scopes == 0)
				tally->codes = list_delete_nth_cell(tally->codes, middle);
			return;
		}
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}

	CodeCount *entry = palloc(sizeof(CodeCount));

	*entry = (CodeCount){pstrdup(code), scopes};
	tally->codes = list_insert_nth(tally->codes, low, entry);
}

void
tally_add(Tally *sum, const Tally *part, int sign)
{
	int64 *to = (int64 *) &sum->counts;
	const int64 *from = (const int64 *) &part->counts;
	ListCell *cell;

	for (size_t i = 0; i < sizeof(Counts) / sizeof(int64); i++)
		to[i] += sign * from[i];
	sum->covered += sign * part->covered;
	sum->total += sign * part->total;
	foreach(cell, part->codes)
		tally_add_code(sum, ((CodeCount *) lfirst(cell))->code,
					   sign * ((CodeCount *) lfirst(cell))->scopes);
	context_sum_add(&sum->contexts, &part->contexts, sign);
	sum->latest_run = Max(sum->latest_run, part->latest_run);
}

void
subtotal_add(Subtotal *sum, const Subtotal *part, int sign)
{
	sum->known += sign * part->known;
	sum->existing += sign * part->existing;
	sum->fresh += sign * part->fresh;
	tally_add(&sum->tally, &part->tally, sign);
}

Label
combine_outcomes(LabelSet outcomes, bool is_complete)
{
	LabelSet decided = outcomes & ~LABEL_BIT(OUTCOME_UNDETERMINED);
	Label only = label_set_single(decided);

	if (decided == 0 || (only == OUTCOME_PASSED && (!is_complete || decided != outcomes)))
		return OUTCOME_UNDETERMINED;
	return only != LABEL_NONE ? only : OUTCOME_MIXED;
}

Label
combine_lifecycles(LabelSet lifecycles)
{
	if (lifecycles & LABEL_BIT(LIFECYCLE_BLOCKED))
		return LIFECYCLE_BLOCKED;
	if (lifecycles == 0)
		return LIFECYCLE_PENDING;

	Label only = label_set_single(lifecycles);

	return only != LABEL_NONE ? only : LIFECYCLE_RUNNING;
}

static LabelSet
labels_counted(const int64 *counts, Label first, int length)
{
	LabelSet set = 0;

	for (int i = 0; i < length; i++)
		if (counts[i] > 0)
			set |= LABEL_BIT(first + i);
	return set;
}

Label
tally_lifecycle(const Counts *counts)
{
	LabelSet seen = labels_counted(counts->by_lifecycle, LIFECYCLE_PENDING, LIFECYCLE_COUNT);
	Label lifecycle = combine_lifecycles(seen);

	if (lifecycle == LIFECYCLE_COMPLETE && counts->missing == 0 && counts->parents_unfinished == 0)
		return LIFECYCLE_COMPLETE;
	if (lifecycle == LIFECYCLE_BLOCKED || counts->parents_stalled > 0)
		return LIFECYCLE_BLOCKED;
	if (lifecycle == LIFECYCLE_PENDING && (seen != 0 || counts->parents_started == 0))
		return LIFECYCLE_PENDING;
	return LIFECYCLE_RUNNING;
}

Label
tally_outcome(const Counts *counts, bool is_complete)
{
	return combine_outcomes(
		labels_counted(counts->by_outcome, OUTCOME_PASSED, OUTCOME_COUNT) |
			labels_counted(counts->parents_by_outcome, OUTCOME_PASSED, OUTCOME_COUNT),
		is_complete);
}

Label
tally_assurance(const Counts *counts)
{
	for (Label label = ASSURANCE_ATTESTED; label <= ASSURANCE_WAIVED; label++)
		if (counts->leaves > 0 &&
			counts->by_labels[LABELS_SLOT(LABEL_BIT(label))] == counts->leaves)
			return label;
	return LABEL_NONE;
}

const char *
tally_evidence(const Counts *counts)
{
	if (counts->missing == counts->leaves &&
		labels_counted(counts->parents_by_outcome, OUTCOME_PASSED, OUTCOME_COUNT) == 0)
		return "missing";
	return counts->missing > 0 || counts->partial > 0 ? "partial" : "present";
}

static void
append_share(StringInfo summary, const char *name, int64 count, int64 leaves)
{
	char digits[MAXINT8LEN + 1];

	if (summary->len > 0)
		appendStringInfoString(summary, ", ");
	appendStringInfoString(summary, name);
	appendStringInfoChar(summary, ':');
	appendBinaryStringInfo(summary, digits, pg_lltoa(count, digits));
	appendStringInfoChar(summary, '/');
	appendBinaryStringInfo(summary, digits, pg_lltoa(leaves, digits));
}

/* Visits the sets that extend this one, in the alphabetical order of their joined names. */
static void
append_shares(StringInfo summary, const Counts *counts, LabelSet labels, Label next, int64 *left)
{
	for (Label label = next; label <= ASSURANCE_WAIVED && *left > 0; label++)
	{
		LabelSet extended = labels | LABEL_BIT(label);
		int64 count = counts->by_labels[LABELS_SLOT(extended)];

		if (count > 0)
			append_share(summary, labels == 0 ? label_name(label) : label_set_names(extended, "+"),
						 count, counts->leaves);
		*left -= count;
		append_shares(summary, counts, extended, label + 1, left);
	}
}

char *
tally_summary(const Counts *counts)
{
	StringInfoData summary;
	int64 left = counts->leaves - counts->missing;
	Label only = tally_assurance(counts);

	initStringInfo(&summary);
	if (only != LABEL_NONE)
		append_share(&summary, label_name(only), left, counts->leaves);
	else
		append_shares(&summary, counts, 0, ASSURANCE_ATTESTED, &left);
	if (counts->missing > 0)
		append_share(&summary, "missing", counts->missing, counts->leaves);
	return summary.data;
}
