/*
 * Whether a target schema's sequences have caught up with the source's. One that lags would hand
 * out keys that are already taken.
 */
#include "postgres.h"

#include "types/diagnostics.h"
#include "types/scope.h"
#include "verify/capture.h"
#include "verify/record.h"
#include "verify/sandbox.h"
#include "verify/sequences.h"

typedef enum PairColumn
{
	PAIR_NAME,
	PAIR_QUERIES,					   /* for each side's position; the target's may be NULL */
	PAIR_STEPS = PAIR_QUERIES + SIDES, /* each side's increment */
} PairColumn;

typedef struct Position
{
	int64 last_value;
	bool is_called;
	bool exists; /* an empty column has none */
} Position;

typedef struct Reading
{
	const Rows *pairs;
	Position (*positions)[SIDES];
	Origin here;
} Reading;

static void
keep_position(TupleTableSlot *row, void *position)
{
	*(Position *) position =
		(Position){DatumGetInt64(row->tts_values[0]), DatumGetBool(row->tts_values[1]), true};
}

static void
read_positions(void *argument)
{
	Reading *reading = argument;

	reading->here = origin_here();
	for (int i = 0; i < reading->pairs->count; i++)
		for_each_side(side)
		{
			const char *query = rows_text(reading->pairs, i, PAIR_QUERIES + side);

			if (query != NULL)
				query_as_caller(query, NO_ARGS, keep_position, &reading->positions[i][side]);
		}
}

/* NULL if the target's next value is none that the source has handed out. */
static const char *
fault(const Reading *reading, int pair)
{
	int64 source_step = rows_int8(reading->pairs, pair, PAIR_STEPS + SOURCE);
	int64 target_step = rows_int8(reading->pairs, pair, PAIR_STEPS + TARGET);
	Position source = reading->positions[pair][SOURCE];
	Position target = reading->positions[pair][TARGET];

	if (!target.exists)
		return "sequence_missing";
	if (!source.exists)
		return NULL;

	int128 next = (int128) target.last_value + (target.is_called ? target_step : 0);
	int128 lead = source_step > 0 ? next - source.last_value : source.last_value - next;

	return (source_step > 0) != (target_step > 0) || lead < source.is_called ? "sequence_lags"
																			 : NULL;
}

void
sequences_check(const Job *job)
{
	Reading reading = {
		.pairs = query_write(
			"SELECT s.* FROM incql_internal.engine_job($1), incql_internal.schema_sequences("
			"definition ->> 'source', definition ->> 'target', definition -> 'fold_names' = "
			"'true') s",
			ARGS(arg_int8(job->run->id)))};

	reading.positions = palloc0(sizeof(Position) * SIDES * reading.pairs->count);
	sandbox_run(NIL, read_positions, &reading);

	const char *snapshot = capture_local(reading.here);
	Observation common = {.scope = job->run->assertion,
						  .lifecycle = LIFECYCLE_COMPLETE,
						  .source_snapshot = snapshot,
						  .target_snapshot = snapshot};
	Observation declaration = common;

	declaration.check_name = POPULATION_CHECK;
	declaration.outcome = OUTCOME_UNDETERMINED;
	declaration.assurance = ASSURANCE_UNKNOWN;
	declaration.expected_children = SOME(reading.pairs->count);
	(void) observation_append(job->run, &declaration);

	for (int i = 0; i < reading.pairs->count; i++)
	{
		Observation verdict = common;
		const char *code = fault(&reading, i);
		StringInfoData scope;

		initStringInfo(&scope);
		appendStringInfoString(&scope, job->run->assertion);
		scope_append_segment(&scope, "sequence", rows_text(reading.pairs, i, PAIR_NAME));
		verdict.scope = scope.data;
		verdict.check_name = job_check(job);
		verdict.basis = "sequence_position";
		verdict.assurance = ASSURANCE_VERIFIED;
		verdict.outcome = code != NULL ? OUTCOME_FAILED : OUTCOME_PASSED;
		verdict.fingerprint = code;
		if (code != NULL)
			verdict.diagnostics = diagnostics_array(list_make1(diagnostic(
				code, "The target has no such sequence, or would repeat a value that is taken.",
				"Create it, and move it on with setval().")));
		(void) observation_append(job->run, &verdict);
	}
}
