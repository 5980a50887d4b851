/*
 * Choosing the few observations of a long history that its projection depends on.
 *
 * Once a run has declared the root, what earlier runs reported no longer counts (rule 2), and it
 * displaces nothing of a later run. The exceptions are lasting failures, waivers and corrections.
 * So we read the runs from that one on, and of the earlier ones:
 *
 *  - every failure, since only the rule can tell whether it still stands;
 *  - what the next run reported at the failure's scope, which has usually lifted it. Where
 *    much of a run has failed, it is quicker to take that run and the next ones whole;
 *  - every waiver, with what it names, and every correction.
 *
 * A run's observations at one scope are taken or left together, as their order depends on each
 * other. With all corrections at hand, a failure that these facts lift is lifted in the whole
 * history too. If they do not lift it, the reducer reads all that has happened since, at its scope
 * and above. So the choice affects only the time: no failure is ever left unread.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/memutils.h"

#include "common/arrays.h"
#include "common/pinned.h"
#include "common/query.h"
#include "reduce/recent.h"

/* What it costs to pick an observation out, in observations of a scan of the whole history. */
#define COST_IN_WHOLE_RUN 3
#define COST_OF_FAILURE 40

/* Below this, it does not matter which way is the quicker. */
#define NEGLIGIBLE_COST 1000

static const char *const select_earlier_run =
	"SELECT FROM incql.runs WHERE assertion_id = $1 AND id < $2 ORDER BY id DESC OFFSET $3 LIMIT 1";
static const char *const select_size =
	"SELECT count(*), sum(size)::bigint FROM (SELECT count(*) AS size FROM incql.observations"
	" WHERE assertion_id = $1 AND run_id >= $2 GROUP BY run_id) runs";
static const char *const select_failing_runs = "SELECT * FROM incql_internal.failing_runs($1, $2)";
static const char *const select_next_runs =
	"SELECT ARRAY(SELECT DISTINCT r.run_id FROM unnest($3) AS run,"
	" LATERAL incql_internal.runs_up_to_next_count($1, $2, run) r)";
static const char *const select_places =
	"SELECT place FROM incql_internal.recent_evidence($1, $2, $3, $4) ORDER BY scope COLLATE \"C\"";

/* Each earlier run that has a failure is in one of these arrays. */
typedef struct Choice
{
	Arg whole_runs;
	Arg failing_runs;
} Choice;

static bool
has_earlier_runs(const Evidence *evidence, int64 count)
{
	return query_read(select_earlier_run,
					  ARGS(arg_int8(evidence->assertion_id), arg_int8(evidence->counting_run),
						   arg_int8(count - 1)))
			   ->count > 0;
}

static Arg
arg_runs(const int64 *runs, int count)
{
	return arg_datum(INT8ARRAYOID, int64s_to_array(runs, count), false);
}

/* Returns false if that is no quicker. Earlier runs are taken to be as large as the recent ones. */
static bool
choose_runs(const Evidence *evidence, Choice *choice)
{
	if (!has_earlier_runs(evidence, 1))
		return false;

	Args since = ARGS(arg_int8(evidence->assertion_id), arg_int8(evidence->counting_run));
	Rows *size = query_read(select_size, since);
	Rows *failing = query_read(select_failing_runs, since);
	int64 recent = rows_int8(size, 0, 1);
	int64 per_run = Max(recent / Max(rows_int8(size, 0, 0), 1), 1);
	int64 cost_of_two_runs = per_run * 2 * COST_IN_WHOLE_RUN;
	int64 cost = COST_IN_WHOLE_RUN * recent;
	int64 *dense = palloc(sizeof(int64) * failing->count);
	int64 *sparse = palloc(sizeof(int64) * failing->count);
	int dense_count = 0;
	int sparse_count = 0;

	for (int i = 0; i < failing->count; i++)
	{
		int64 one_by_one = COST_OF_FAILURE * rows_int8(failing, i, 1);

		if (one_by_one < cost_of_two_runs)
			sparse[sparse_count++] = rows_int8(failing, i, 0);
		else
			dense[dense_count++] = rows_int8(failing, i, 0);
		cost += Min(one_by_one, cost_of_two_runs);
	}

	/* The first of these bounds the list of places, which is held in memory. */
	if (cost * (int64) sizeof(ItemPointerData) > (int64) MaxAllocSize / 8 ||
		(cost > NEGLIGIBLE_COST && !has_earlier_runs(evidence, (cost - recent) / per_run + 1)))
		return false;
	*choice = (Choice){arg_runs(dense, dense_count), arg_runs(sparse, sparse_count)};
	if (dense_count > 0)
		choice->whole_runs.value = rows_datum(
			query_read(select_next_runs,
					   ARGS(since.items[0], arg_text(evidence->assertion), choice->whole_runs)),
			0, 0, &choice->whole_runs.isnull);
	return true;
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
	Choice choice;

	if (choose_runs(evidence, &choice))
	{
		StringInfoData places;

		initStringInfo(&places);
		query_each(select_places,
				   ARGS(arg_int8(evidence->assertion_id), arg_int8(evidence->counting_run),
						choice.whole_runs, choice.failing_runs),
				   keep_place, &places);
		recent = palloc(sizeof(Recent));
		*recent = (Recent){evidence->counting_run, places.len / (int) sizeof(ItemPointerData),
						   (ItemPointerData *) places.data};
	}
	unpin_settings(nest_level);
	return recent;
}
