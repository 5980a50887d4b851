/*
 * One round of a database's worker.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/query.h"
#include "common/process.h"
#include "worker/round.h"

#define POLL_MILLISECONDS 1000

typedef struct Failure
{
	const char *task;
	const char *subject;
	TimestampTz retry_at;
	const ErrorData *error;
} Failure;

typedef struct Attempt
{
	const Failure *earlier;
	void (*work)(void *);
	void *argument;
} Attempt;

typedef struct Survey
{
	Round *round;
	bool is_installed;
} Survey;

static const char *const select_failures =
	"SELECT task, subject, retry_at FROM incql_internal.worker_errors WHERE retry_at IS NOT NULL";
static const char *const select_prepared =
	"SELECT EXISTS (SELECT FROM pg_prepared_xacts WHERE database = current_database())";
static const char *const clear_failure =
	"UPDATE incql_internal.worker_errors SET retry_at = NULL, failures = 0"
	" WHERE task = $1 AND subject = $2";

void
round_due(Round *round, TimestampTz time)
{
	round->next = Min(round->next, time);
}

static bool
is_installed(void)
{
	return OidIsValid(get_extension_oid("pg_incql_evidence", true));
}

static void
take_failure(TupleTableSlot *row, void *argument)
{
	Round *round = argument;
	MemoryContext outer = MemoryContextSwitchTo(round->memory);
	Failure *failure = palloc(sizeof(Failure));

	*failure =
		(Failure){TextDatumGetCString(row->tts_values[0]), TextDatumGetCString(row->tts_values[1]),
				  DatumGetTimestampTz(row->tts_values[2]), NULL};
	round->failures = lappend(round->failures, failure);
	MemoryContextSwitchTo(outer);
}

static void
survey_database(void *argument)
{
	Survey *survey = argument;

	survey->is_installed = is_installed();
	if (!survey->is_installed)
		return;
	query_each(select_failures, NO_ARGS, take_failure, survey->round);

	/* COMMIT PREPARED wakes nobody. Asking before the work is done leaves no gap. */
	if (max_prepared_xacts > 0 && rows_bool(query_read(select_prepared, NO_ARGS), 0, 0))
		round_due(survey->round, in_milliseconds(POLL_MILLISECONDS));
}

/* Someone else's lock, such as that of DROP EXTENSION or VACUUM FULL, is no failure. */
static bool
only_gave_way(Round *round, const ErrorData *error)
{
	if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		return false;
	round_due(round, in_milliseconds(POLL_MILLISECONDS));
	return true;
}

static void
log_error(const char *activity, const ErrorData *error)
{
	ereport(LOG, errcode(error->sqlerrcode),
			errmsg("incql worker failed at %s: %s", activity, error->message),
			error->detail != NULL ? errdetail("%s", error->detail) : 0);
}

bool
round_begin(Round *round)
{
	Survey survey = {round, false};
	ErrorData *error = process_transaction("looking for work", survey_database, &survey);

	if (error != NULL && !only_gave_way(round, error))
	{
		log_error("looking for work", error);
		round_due(round, in_milliseconds(10 * POLL_MILLISECONDS));
	}
	return error == NULL && survey.is_installed;
}

static void
record_failure(void *argument)
{
	Failure *failure = argument;
	bool isnull;

	if (!is_installed())
		return;

	Rows *rows = query_write("SELECT incql_internal.record_worker_error($1, $2, $3, $4)",
							 ARGS(arg_text(failure->task), arg_text(failure->subject),
								  arg_text(unpack_sql_state(failure->error->sqlerrcode)),
								  arg_text(failure->error->message)));

	failure->retry_at = DatumGetTimestampTz(rows_datum(rows, 0, 0, &isnull));
}

static void
work_and_clear_failure(void *argument)
{
	const Attempt *attempt = argument;

	if (!is_installed())
		return;
	attempt->work(attempt->argument);
	if (attempt->earlier != NULL)
		(void) query_write(clear_failure, ARGS(arg_text(attempt->earlier->task),
											   arg_text(attempt->earlier->subject)));
}

static const Failure *
earlier_failure(const Round *round, const char *subject)
{
	ListCell *cell;

	foreach(cell, round->failures)
	{
		const Failure *failure = lfirst(cell);

		if (strcmp(failure->task, round->task) == 0 && strcmp(failure->subject, subject) == 0)
			return failure;
	}
	return NULL;
}

bool
round_attempt(Round *round, const char *subject, void (*work)(void *), void *argument)
{
	Attempt attempt = {earlier_failure(round, subject), work, argument};
	const char *activity =
		subject[0] != '\0' ? psprintf("%s of %s", round->task, subject) : round->task;

	if (attempt.earlier != NULL && attempt.earlier->retry_at > GetCurrentTimestamp())
	{
		round_due(round, attempt.earlier->retry_at);
		return false;
	}

	ErrorData *error = process_transaction(activity, work_and_clear_failure, &attempt);

	if (error != NULL && !only_gave_way(round, error))
	{
		Failure failure = {round->task, subject, in_milliseconds(POLL_MILLISECONDS), error};

		log_error(activity, error);
		(void) process_transaction(activity, record_failure, &failure);
		round_due(round, failure.retry_at);
	}
	return error == NULL;
}
