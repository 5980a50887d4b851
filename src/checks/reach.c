/*
 * Which earlier failures a comparison reads the rows of.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "checks/reach.h"
#include "common/errors.h"
#include "compare/inputs.h"
#include "compare/watermark.h"

static bool
has(InternTable *set, const char *string)
{
	return intern_find(set, string, (int) strlen(string)) != NULL;
}

/* A row cannot then move past the watermark, as it would be another key's. */
static bool
watermark_is_in_key(const Comparison *comparison)
{
	ListCell *cell;

	foreach(cell, comparison->definition->key)
		if (input_find(comparison, lfirst(cell)) == comparison->watermark)
			return true;
	return false;
}

static InternTable *
marks_of(const Comparison *comparison, const List *keys)
{
	InternTable *marks = intern_create();
	ListCell *cell;

	foreach(cell, keys)
	{
		CHECK_FOR_INTERRUPTS();
		(void) intern_string(marks, key_mark(comparison, lfirst(cell)));
	}
	return marks;
}

static bool
shares_a_mark(InternTable *marks, const char *others)
{
	for (size_t at = 0; at + KEY_MARK_LENGTH <= strlen(others); at += KEY_MARK_LENGTH)
		if (intern_find(marks, others + at, KEY_MARK_LENGTH) != NULL)
			return true;
	return false;
}

static bool
was_found_under_same_watermark(const Job *job, const OpenFailure *failure)
{
	return failure->finder != NULL &&
		   watermarks_are_comparable(&failure->finder->options.watermark, &job->options.watermark);
}

/* The tests go from the cheapest to the dearest, which reads the late rows too. */
void
reach_settle_late(Job *job, Comparison *comparison, Selection selection)
{
	InternTable *late_marks = NULL;
	LeftOut left_out = {0};
	ListCell *cell;

	foreach(cell, job->failures)
	{
		OpenFailure *failure = lfirst(cell);

		if (failure->reach != IN_REACH_UNLESS_LATE)
			continue;
		failure->reach = IN_REACH;
		if (selection.skip_keys == NIL ||
			(failure->keeps_its_scope && was_found_under_same_watermark(job, failure) &&
			 watermark_is_in_key(comparison)))
			continue;
		if (failure->key_marks != NULL && late_marks == NULL)
			late_marks = marks_of(comparison, selection.skip_keys);
		if (failure->key_marks != NULL && !shares_a_mark(late_marks, failure->key_marks))
			continue;
		if (left_out.in_doubt == NULL)
			left_out = left_out_of(comparison, selection);

		/* A scope that means nothing to this comparison could stand for any rows. */
		bool is_placed = failure->keeps_its_scope || has(left_out.with_rows, failure->scope);

		if (has(left_out.in_doubt, is_placed ? failure->scope : ""))
			failure->reach = IN_REACH_UNLESS_LATE;
	}
}

void
reach_require_all(const Job *job)
{
	ListCell *cell;

	foreach(cell, job->failures)
	{
		const OpenFailure *failure = lfirst(cell);

		if (failure->reach == IN_REACH_UNLESS_LATE && failure->finder != NULL &&
			failure->is_checked && !failure->is_waived &&
			!was_found_under_same_watermark(job, failure))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the watermark leaves out rows where an earlier run found a failure"),
					errdetail("A failure was found with no watermark, or with another column or "
							  "time zone, so the rows that differ may be among those left out."),
					errhint("Check the failed scopes as that run did, or waive them."),
					errpublic());
	}
}

void
reach_limit_to_counts(Job *job, const PairScan *scan, bool is_shortcut)
{
	InternTable *compared = intern_create();
	bool has_counted = is_shortcut;
	ListCell *cell;

	foreach(cell, job->failures != NIL && !is_shortcut ? scan->partitions : NIL)
	{
		const Partition *partition = lfirst(cell);

		has_counted |= partition->is_only_counted;
		if (!partition->is_only_counted)
			(void) intern_string(compared, partition->scope);
	}
	foreach(cell, has_counted ? job->failures : NIL)
	{
		OpenFailure *failure = lfirst(cell);

		if ((failure->fingerprint != NULL || failure->finder == NULL) &&
			!has(compared, failure->scope))
			failure->reach = OUT_OF_REACH;
	}
}
