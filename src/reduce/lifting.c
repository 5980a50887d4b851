/*
 * Which failures stand until they are lifted, and whether a verdict has read their rows.
 */
#include "postgres.h"

#include "common/arrays.h"
#include "reduce/lifting.h"

/* A bundle restates a whole projection, so its failures stand for as long as it repeats them. */
bool
must_be_lifted(const Evidence *evidence, const Fact *fact)
{
	if (!outcome_is_failure(fact->outcome))
		return false;
	return assurance_is_checked(fact->assurance) ||
		   (evidence->rule_version > 1 && fact_is_verdict(fact) && !fact->declares &&
			fact->origin != FROM_BUNDLE);
}

bool
names_as_lifted(const Fact *fact, const Fact *failure)
{
	const Diagnostics *own = fact->diagnostics;

	return own != NULL && own->lifted_count > 0 &&
		   bsearch(&failure->id, own->lifted, own->lifted_count, sizeof(int64), compare_int64s) !=
			   NULL;
}

bool
has_earlier_watermark(const Context *context, const Fact *failure)
{
	return (context->watermark != ABSENT && context->watermark < failure->context->watermark) ||
		   (context->position != ABSENT && context->position < failure->context->position);
}

/*
 * The event time of the engine's failure may be its transaction's start, long before it read, so
 * only its recording bounds that. Equal event times are of one transaction, which may recheck its
 * own repair. A job says itself when it read.
 */
bool
was_read_before(TimestampTz event_time, const Fact *failure)
{
	return event_time < failure->recorded_at &&
		   (failure->origin == FROM_ENGINE ? event_time != failure->event_time
										   : event_time < failure->event_time);
}

/*
 * Whether the verdict reports the same discrepancy again. It can then take the failure's place
 * even if it read earlier, because whatever lifts it will have read the same rows.
 */
static bool
repeats(const Fact *verdict, const Fact *failure)
{
	return verdict->fingerprint != NULL && same_text(verdict->fingerprint, failure->fingerprint) &&
		   verdict->outcome == failure->outcome && verdict->recorded_at >= failure->recorded_at;
}

/*
 * A failure that was found with no watermark may lie above the verdict's. Only a time at or after
 * its recording rules that out.
 */
static bool
may_stop_short(const Context *context, const Fact *failure)
{
	return (context->watermark != ABSENT && failure->context->watermark == ABSENT &&
			context->watermark < failure->recorded_at) ||
		   (context->position != ABSENT && failure->context->position == ABSENT);
}

bool
reread_failing_rows(const Evidence *evidence, const Fact *verdict, const Fact *failure)
{
	if (evidence->rule_version > 1 && names_as_lifted(verdict, failure))
		return true;
	if (has_earlier_watermark(verdict->context, failure))
		return false;
	if (repeats(verdict, failure))
		return true;
	if (evidence->rule_version == 1)
		return failure->origin != FROM_ENGINE || !was_read_before(verdict->event_time, failure);
	if (verdict->has_extent)
		return false;

	/* What is left are jobs' verdicts, and those that the engine of 0.1.0 recorded. */
	if (verdict->assurance == ASSURANCE_SAMPLED &&
		(failure->assurance != ASSURANCE_SAMPLED || failure->origin != verdict->origin))
		return false;
	if (verdict->run == failure->run)
		return true;
	return !was_read_before(verdict->event_time, failure) &&
		   (verdict->origin == FROM_ENGINE || !may_stop_short(verdict->context, failure));
}
