/*
 * Which rows a run covers, and which earlier failures that lets it lift.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/bytes.h"
#include "run/extent.h"

const char *const extent_names[EXTENT_KINDS] = {"all", "failed_scopes", "newer_scopes",
												"named_scopes"};

bool
extent_may_be_partial(const RunOptions *options)
{
	return options->recheck_failed || options->incremental || options->partitions != NIL;
}

/* Whether, after this run, every scope has been compared up to its watermark. */
static bool
raised_all_to_its_watermark(const PriorRun *run)
{
	return run->options.watermark.column != NULL && run->is_complete && run->options.sample == 1 &&
		   run->extent != EXTENT_FAILED_SCOPES;
}

bool
extent_looks_past(const RunOptions *options, const PriorRun *run)
{
	return options->incremental && !raised_all_to_its_watermark(run);
}

/*
 * The watermark up to which every scope's standing verdict has read, or NULL if there is none. A
 * later run that covered less, such as a recheck, may have put a verdict at a lower watermark in
 * the place of one at a higher. A run with no watermark left nothing out, and so lowers nothing.
 */
static const Watermark *
watermark_reached(const Watermark *wanted, const List *runs)
{
	const Watermark *lowest = NULL;
	ListCell *cell;

	foreach(cell, runs)
	{
		const PriorRun *run = lfirst(cell);
		const Watermark *mark = &run->options.watermark;

		if (mark->column == NULL)
			continue;
		if (!same_text(mark->column, wanted->column) || mark->value.type != wanted->value.type ||
			(lowest != NULL && !watermarks_are_comparable(mark, lowest)))
			return NULL;
		if (lowest == NULL || DatumGetInt64(mark->value.value) < DatumGetInt64(lowest->value.value))
			lowest = mark;
		if (raised_all_to_its_watermark(run))
			return lowest;
	}
	return NULL;
}

Extent
extent_choose(const char *assertion, const RunOptions *options, const PriorRuns *prior)
{
	const PriorRun *last = prior->last_read;

	/* Verdicts add up only if they divide the same rows alike. */
	bool adds_up = last != NULL && prior->change <= LAYOUT_GROWN &&
				   same_text(last->options.partition_by, options->partition_by);

	if (options->partitions != NIL && last != NULL && !adds_up)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("these partitions of \"%s\" cannot be checked by themselves", assertion),
				errdetail("The last check was not by %s, or a relation has been altered or "
						  "truncated since.",
						  quote_identifier(options->partition_by)),
				errhint("Check it once without the argument partitions."));
	if (options->partitions != NIL)
		return (Extent){EXTENT_NAMED_SCOPES, .scopes = options->partitions};
	if (!adds_up || !prior->has_listed_all)
		return (Extent){EXTENT_ALL};

	/* An incremental run finds the newer rows of an added partition, and a recheck would not. */
	if (options->recheck_failed && prior->change == LAYOUT_SAME)
		return (Extent){EXTENT_FAILED_SCOPES, .scopes = prior->failed_scopes};

	const Watermark *since =
		options->incremental ? watermark_reached(&options->watermark, prior->runs) : NULL;

	/* A watermark that has gone back may be of a counter that was restarted. */
	if (since == NULL ||
		DatumGetInt64(options->watermark.value.value) < DatumGetInt64(since->value.value))
		return (Extent){EXTENT_ALL};
	return (Extent){EXTENT_NEWER_SCOPES, .since = *since};
}

Reach
extent_reach(const RunOptions *options, const RunOptions *finder, bool samples_nest)
{
	if (options->sample < 1 &&
		(finder == NULL || !samples_nest || finder->sample > options->sample))
		return OUT_OF_REACH;
	return options->watermark.column != NULL ? IN_REACH_UNLESS_LATE : IN_REACH;
}
