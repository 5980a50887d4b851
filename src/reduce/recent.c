/*
 * Choosing the few observations of a long history that its projection depends on.
 *
 * Once a run has declared the root, what earlier runs reported no longer counts (rule 2), and it
 * displaces nothing of a later run. The exceptions are lasting failures, waivers and corrections.
 * So we read the runs from that one on, and of the earlier ones:
 *
 *  - every failure, since only the rule can tell whether it still stands;
 *  - what the next run reported at the failure's scope, which has usually lifted it;
 *  - every waiver, with what it names, and every correction.
 *
 * A run's observations at one scope are taken or left together, as their order depends on each
 * other. With all corrections at hand, a failure that these facts lift is lifted in the whole
 * history too. If they do not lift it, the reducer reads all that has happened since, at its scope
 * and above. So the choice affects only the time: no failure is ever left unread.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "common/pinned.h"
#include "common/query.h"
#include "reduce/recent.h"

/* What it costs to pick an observation out, in observations of a scan of the whole history. */
#define COST_OF_RECENT 4
#define COST_OF_FAILURE 20

/* Below this, it does not matter which way is the quicker. */
#define NEGLIGIBLE_COST 1000

static const char *const select_size =
	"SELECT * FROM incql_internal.size_of_recent_evidence($1, $2)";
static const char *const select_earlier_run =
	"SELECT FROM incql.runs WHERE assertion_id = $1 AND id < $2 ORDER BY id DESC OFFSET $3 LIMIT 1";
static const char *const select_places =
	"SELECT place FROM incql_internal.recent_evidence($1, $2) ORDER BY scope COLLATE \"C\"";

/* Earlier runs are taken to be as large as the recent ones. */
static bool
is_worth_picking(const Evidence *evidence)
{
	Arg revision = arg_int8(evidence->assertion_id);
	Arg first_run = arg_int8(evidence->counting_run);

	if (query_read(select_earlier_run, ARGS(revision, first_run, arg_int8(0)))->count == 0)
		return false;

	Rows *size = query_read(select_size, ARGS(revision, first_run));
	int64 recent = rows_int8(size, 0, 1);
	int64 per_run = recent / Max(rows_int8(size, 0, 0), 1);
	int64 cost = COST_OF_RECENT * recent + COST_OF_FAILURE * rows_int8(size, 0, 2);

	/* That also bounds the list of places, which is held in memory. */
	if (cost * (int64) sizeof(ItemPointerData) > (int64) MaxAllocSize / 8)
		return false;
	return cost < NEGLIGIBLE_COST ||
		   query_read(select_earlier_run,
					  ARGS(revision, first_run, arg_int8((cost - recent) / Max(per_run, 1))))
				   ->count > 0;
}

static void
keep_place(TupleTableSlot *row, void *places)
{
	appendBinaryStringInfo(places, DatumGetPointer(row->tts_values[0]), sizeof(ItemPointerData));
}

Recent *
recent_evidence(const Evidence *evidence)
{
	/* Pruning asks which verdicts the whole history rests on. */
	if (evidence->counting_run == 0 || evidence->note_lifter != NULL)
		return NULL;

	int nest_level = pin_index_plans();
	Recent *recent = NULL;

	if (is_worth_picking(evidence))
	{
		StringInfoData places;

		initStringInfo(&places);
		query_each(select_places,
				   ARGS(arg_int8(evidence->assertion_id), arg_int8(evidence->counting_run)),
				   keep_place, &places);
		recent = palloc(sizeof(Recent));
		*recent = (Recent){evidence->counting_run, places.len / (int) sizeof(ItemPointerData),
						   (ItemPointerData *) places.data};
	}
	unpin_settings(nest_level);
	return recent;
}
