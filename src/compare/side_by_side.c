/*
 * Surveying both sides of a comparison at the same time, in one process.
 *
 * Another server stops sending once its socket is full. So while a query here surveys this side,
 * its aggregate lets us take in what has arrived, every so many rows. We go on for as long as there
 * is more, and that leaves most of this side to the query's parallel workers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/resowner.h"
#include "utils/wait_event.h"

#include "common/compat.h"
#include "common/progress.h"
#include "compare/side_by_side.h"

static void
take_what_has_arrived(void *argument)
{
	SurveyTask *task = argument;

	while (task->advance(task) == REMOTE_ADVANCED)
		;
}

static Survey *
survey_while_receiving(Reader *reader, const RowSet *rows, SurveyTask *other)
{
	Interlude outer = survey_interlude;
	Survey *volatile survey = NULL;

	if (other == NULL)
		return reader->methods->survey(reader, rows);
	survey_interlude = (Interlude){take_what_has_arrived, other};
	PG_TRY();
	{
		survey = reader->methods->survey(reader, rows);
	}
	PG_FINALLY();
	{
		survey_interlude = outer;
	}
	PG_END_TRY();
	return survey;
}

static void
take_turns(SurveyTask *tasks[SIDES], WaitEventSet *events)
{
	for (;;)
	{
		bool has_advanced = false;
		WaitEvent event;

		for_each_side(side)
		{
			RemoteProgress progress = tasks[side]->advance(tasks[side]);

			if (progress == REMOTE_ENDED)
				return;
			has_advanced |= progress == REMOTE_ADVANCED;
		}
		if (!has_advanced && WaitEventSetWait(events, -1, &event, 1, PG_WAIT_EXTENSION) == 1 &&
			(event.events & WL_LATCH_SET))
			ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Until one of them has all its rows. */
static void
receive_both(SurveyTask *tasks[SIDES])
{
	WaitEventSet *events = create_wait_event_set(SIDES + 2);

	PG_TRY();
	{
		(void) AddWaitEventToSet(events, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
		if (IsUnderPostmaster)
			(void) AddWaitEventToSet(events, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
		for_each_side(side)
			(void) AddWaitEventToSet(events, WL_SOCKET_READABLE, tasks[side]->socket, NULL, NULL);
		take_turns(tasks, events);
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(events);
	}
	PG_END_TRY();
}

void
survey_side_by_side(const Comparison *comparison, const Selection *selection,
					Survey *surveys[SIDES])
{
	RowSet rows[SIDES];
	SurveyTask *tasks[SIDES] = {NULL, NULL};
	bool is_read[SIDES];

	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;

		rows[side] = (RowSet){comparison, side, .selection = *selection};
		surveys[side] = NULL;
		is_read[side] =
			!OidIsValid(selection->past.type) || comparison->watermark->sql[side] != NULL;
		if (is_read[side] && reader->methods->begin_survey != NULL)
			tasks[side] = reader->methods->begin_survey(reader, &rows[side]);
	}
	if (tasks[SOURCE] != NULL && tasks[TARGET] != NULL)
		receive_both(tasks);
	for_each_side(side)
	{
		SurveyTask *other = tasks[side == SOURCE ? TARGET : SOURCE];

		if (!is_read[side] || tasks[side] != NULL)
			continue;
		surveys[side] = survey_while_receiving(comparison->sides[side].reader, &rows[side], other);
		progress_end_scan(selection->count_only ? 0 : survey_rows(surveys[side]));
	}
	for_each_side(side)
		if (tasks[side] != NULL)
		{
			surveys[side] = tasks[side]->finish(tasks[side]);
			progress_end_scan(selection->count_only ? 0 : survey_rows(surveys[side]));
		}
}
