/*
 * The worker's task of keeping stored state up to date.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "common/pinned.h"
#include "common/query.h"
#include "reduce/refresh.h"
#include "common/process.h"
#include "worker/tasks.h"

#define BUSY_RETRY_MILLISECONDS 500

typedef struct Projection
{
	Round *round;
	List *outdated;
	const char *assertion;
} Projection;

/* Finding those that were never stored means looking at every assertion. */
static const char *const select_outdated =
	"SELECT DISTINCT name FROM incql_internal.outdated_assertions WHERE reason <> 'unbuilt'";
static const char *const select_all_outdated =
	"SELECT DISTINCT name FROM incql_internal.outdated_assertions";
static const char *const select_next_expiry =
	"SELECT coalesce(min(expires_at), 'infinity') FROM incql.observations"
	" WHERE assurance = 'waived' AND expires_at > statement_timestamp()";

static void
take_name(TupleTableSlot *row, void *argument)
{
	Projection *projection = argument;
	MemoryContext outer = MemoryContextSwitchTo(projection->round->memory);

	projection->outdated = lappend(projection->outdated, TextDatumGetCString(row->tts_values[0]));
	MemoryContextSwitchTo(outer);
}

static void
find_outdated(void *argument)
{
	Projection *projection = argument;
	Round *round = projection->round;
	int nest_level = pin_index_plans();
	bool isnull;

	query_each(round->is_thorough ? select_all_outdated : select_outdated, NO_ARGS, take_name,
			   projection);
	round_due(round, DatumGetTimestampTz(
						 rows_datum(query_read(select_next_expiry, NO_ARGS), 0, 0, &isnull)));
	unpin_settings(nest_level);
}

static void
refresh_one(void *argument)
{
	Projection *projection = argument;

	/* If a crash loses this transaction, its queue rows come back with it. */
	(void) set_config_option("synchronous_commit", "off", PGC_SUSET, PGC_S_SESSION,
							 GUC_ACTION_LOCAL, true, 0, false);
	if (refresh_assertion(projection->assertion, REFRESH_UNLESS_BUSY) == REFRESH_WAS_BUSY)
		round_due(projection->round, in_milliseconds(BUSY_RETRY_MILLISECONDS));
}

void
task_projection(Round *round)
{
	Projection projection = {.round = round};
	ListCell *cell;

	(void) round_attempt(round, "", find_outdated, &projection);
	foreach(cell, projection.outdated)
	{
		projection.assertion = lfirst(cell);
		(void) round_attempt(round, projection.assertion, refresh_one, &projection);
	}
}
