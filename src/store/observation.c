/*
 * Appending observations.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/arguments.h"
#include "store/batch.h"
#include "store/claims.h"
#include "store/dating.h"
#include "store/observation.h"
#include "types/scope.h"

/* Takes the run's reference, or records the observation's own if it is new. */
static void
default_reference(const Run *run, const char **reference, const char *of_run, const char *kind)
{
	if (*reference == NULL)
		*reference = of_run;
	else if ((of_run == NULL || strcmp(*reference, of_run) != 0) &&
			 !run_has_seen(run, kind, *reference))
	{
		(void) query_write("SELECT incql_internal.mention_snapshot($1, $2)",
						   ARGS(arg_text(*reference), arg_text(kind)));
		run_note_seen(run, kind, *reference);
	}
}

static void
default_position(OptionalInt *position, Arg of_run)
{
	if (!position->present && !of_run.isnull)
		*position = SOME(DatumGetInt64(of_run.value));
}

static void
fill_defaults(const Run *run, Observation *o)
{
	if (o->check_name == NULL)
		o->check_name = "default";
	if (o->basis == NULL)
		o->basis = run->origin;
	if (o->finality == LABEL_NONE)
		o->finality = o->lifecycle == LIFECYCLE_COMPLETE ? FINALITY_FINAL : FINALITY_PROVISIONAL;
	if (o->digest_algorithm == NULL && claim_is_of_digest(o))
		o->digest_algorithm = run->digest_algorithm;
	default_position(&o->watermark, run->watermark);
	default_position(&o->stream_position, run->stream_position);
	default_reference(run, &o->source_snapshot, run->source_snapshot, "snapshot");
	default_reference(run, &o->target_snapshot, run->target_snapshot, "snapshot");
	default_reference(run, &o->source_commitment, run->source_commitment, "commitment");
	default_reference(run, &o->target_commitment, run->target_commitment, "commitment");
}

void
observation_prepare(const Run *run, Observation *o)
{
	fill_defaults(run, o);
	claims_require_supported(run, o);
	verdict_date(run, o);
}

int64
observation_append(const Run *run, Observation *o)
{
	Batch batch = batch_start();

	observation_prepare(run, o);
	batch_add(&batch, run, o);

	int64 id = run->has_ended ? batch_find_retried(&batch) : batch_store(&batch);

	if (id == 0)
		run_refuse_ended(run->id);
	return id;
}

static OptionalInt
optional_int(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? (OptionalInt){0} : SOME(PG_GETARG_INT64(position));
}

static Label
label_argument(FunctionCallInfo fcinfo, int position, const char *required_as)
{
	require_argument(required_as != NULL && PG_ARGISNULL(position), required_as);
	return PG_ARGISNULL(position) ? LABEL_NONE : DatumGetLabel(PG_GETARG_DATUM(position));
}

Observation
observation_from_arguments(FunctionCallInfo fcinfo)
{
	require_argument(PG_ARGISNULL(0), "run");

	Observation observation = {.scope = required_text(fcinfo, 1, "scope"),
							   .lifecycle = label_argument(fcinfo, 2, "lifecycle"),
							   .outcome = label_argument(fcinfo, 3, "outcome"),
							   .assurance = label_argument(fcinfo, 4, "assurance"),
							   .check_name = optional_text(fcinfo, 5),
							   .basis = optional_text(fcinfo, 6),
							   .expected_children = optional_int(fcinfo, 7),
							   .covered = optional_int(fcinfo, 8),
							   .total = optional_int(fcinfo, 9),
							   .watermark = optional_int(fcinfo, 10),
							   .event_time = optional_int(fcinfo, 11),
							   .finality = label_argument(fcinfo, 12, NULL),
							   .supersedes = optional_int(fcinfo, 13),
							   .fingerprint = optional_text(fcinfo, 14),
							   .idempotency_key = optional_text(fcinfo, 15),
							   .stream_position = optional_int(fcinfo, 16),
							   .source_snapshot = optional_text(fcinfo, 17),
							   .target_snapshot = optional_text(fcinfo, 18),
							   .source_commitment = optional_text(fcinfo, 19),
							   .target_commitment = optional_text(fcinfo, 20),
							   .digest_algorithm = optional_text(fcinfo, 21),
							   .evidence = optional_texts(fcinfo, 22, "evidence"),
							   .diagnostics = optional_jsonb(fcinfo, 23),
							   .details = optional_jsonb(fcinfo, 24),
							   .sample_reference = optional_text(fcinfo, 25),
							   .quality_observation = optional_int(fcinfo, 26),
							   .execution = optional_int(fcinfo, 27)};

	scope_validate(observation.scope, (int) strlen(observation.scope));
	return observation;
}

PG_FUNCTION_INFO_V1(incql_observe);
Datum
incql_observe(PG_FUNCTION_ARGS)
{
	Observation observation = observation_from_arguments(fcinfo);
	Run *run = run_for_scope(run_load(PG_GETARG_INT64(0)), observation.scope);

	claims_require_allowed(run, &observation);
	PG_RETURN_INT64(observation_append(run, &observation));
}
