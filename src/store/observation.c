/*
 * Appending observations.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"

#include "common/arguments.h"
#include "common/errors.h"
#include "store/claims.h"
#include "store/observation.h"
#include "types/scope.h"

static const char *const insert_observation =
	"INSERT INTO incql.observations (run_id, idempotency_key, scope, check_name, lifecycle, "
	"outcome,"
	" assurance, finality, expected_children, covered, total, watermark, stream_position,"
	" supersedes, fingerprint, source_snapshot, target_snapshot, assertion_id, origin, profile,"
	" profile_version, basis, event_time, source_commitment, target_commitment, digest_algorithm,"
	" evidence, diagnostics, details, sample_reference, quality_observation_id, execution_id,"
	" restricted_id)"
	" VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19,"
	" $20, $21, $22, coalesce($23, clock_timestamp()), $24, $25, $26, $27, coalesce($28, '[]'), "
	"$29,"
	" $30, $31, $32, $33)"
	" ON CONFLICT (run_id, idempotency_key) WHERE idempotency_key IS NOT NULL DO NOTHING"
	" RETURNING id";

/* A retry repeats the claim, which is the insert's first arguments; its times may differ. */
#define CLAIM_ARG_COUNT 17

static const char *const select_retried =
	"SELECT id, (scope, check_name, lifecycle, outcome, assurance, finality, expected_children,"
	" covered, total, watermark, stream_position, supersedes, fingerprint, source_snapshot,"
	" target_snapshot) IS NOT DISTINCT FROM"
	" ($3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17)"
	" FROM incql.observations WHERE run_id = $1 AND idempotency_key = $2";

/* Takes the run's reference, or records the observation's own if it is new. */
static void
default_reference(const char **reference, const char *of_run, const char *kind)
{
	if (*reference == NULL)
		*reference = of_run;
	else if (of_run == NULL || strcmp(*reference, of_run) != 0)
		(void) query_write("SELECT incql_internal.mention_snapshot($1, $2)",
						   ARGS(arg_text(*reference), arg_text(kind)));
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
	default_reference(&o->source_snapshot, run->source_snapshot, "snapshot");
	default_reference(&o->target_snapshot, run->target_snapshot, "snapshot");
	default_reference(&o->source_commitment, run->source_commitment, "commitment");
	default_reference(&o->target_commitment, run->target_commitment, "commitment");
}

static Arg
arg_optional(Oid type, OptionalInt number)
{
	return arg_datum(type, Int64GetDatum(number.value), !number.present);
}

/* The id stored under the claim's idempotency key, or 0. */
static int64
find_retried(Args args, const char *key)
{
	Rows *rows = query_write(select_retried, (Args){CLAIM_ARG_COUNT, args.items});

	if (rows->count == 0)
		return 0;
	if (!rows_bool(rows, 0, 1))
		ereport(ERROR, errcode(ERRCODE_INCQL_IDEMPOTENCY_CONFLICT),
				errmsg("idempotency key \"%s\" was used for another claim", key),
				errdetail("Observation %lld has this key, and says something else.",
						  (long long) rows_int8(rows, 0, 0)),
				errhint("Use a new key, with supersedes if this corrects it."));
	return rows_int8(rows, 0, 0);
}

int64
observation_append(const Run *run, Observation *o)
{
	fill_defaults(run, o);
	claims_require_supported(run, o);

	Args args =
		ARGS(arg_int8(run->id), arg_text(o->idempotency_key), arg_text(o->scope),
			 arg_text(o->check_name), arg_text(label_name(o->lifecycle)),
			 arg_text(label_name(o->outcome)), arg_text(label_name(o->assurance)),
			 arg_text(label_name(o->finality)), arg_optional(INT8OID, o->expected_children),
			 arg_optional(INT8OID, o->covered), arg_optional(INT8OID, o->total),
			 arg_optional(TIMESTAMPTZOID, o->watermark), arg_optional(INT8OID, o->stream_position),
			 arg_optional(INT8OID, o->supersedes), arg_text(o->fingerprint),
			 arg_text(o->source_snapshot), arg_text(o->target_snapshot),
			 arg_int8(run->assertion_id), arg_text(run->origin), arg_text(run->profile),
			 arg_int8(run->profile_version), arg_text(o->basis),
			 arg_optional(TIMESTAMPTZOID, o->event_time), arg_text(o->source_commitment),
			 arg_text(o->target_commitment), arg_text(o->digest_algorithm), arg_texts(o->evidence),
			 arg_jsonb(o->diagnostics), arg_jsonb(o->details), arg_text(o->sample_reference),
			 arg_optional(INT8OID, o->quality_observation), arg_optional(INT8OID, o->execution),
			 arg_id(o->restricted_id));

	if (!run->has_ended)
	{
		Rows *inserted = query_write(insert_observation, args);

		if (inserted->count > 0)
			return rows_int8(inserted, 0, 0);
	}

	int64 id = o->idempotency_key != NULL ? find_retried(args, o->idempotency_key) : 0;

	if (id == 0)
		ereport(ERROR, errcode(ERRCODE_INCQL_RUN_FINISHED),
				errmsg("run %lld has ended", (long long) run->id),
				errdetail("A run takes no new observations after incql.finish_run()."),
				errhint("Start a new run with incql.start_run()."));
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

PG_FUNCTION_INFO_V1(incql_observe);
Datum
incql_observe(PG_FUNCTION_ARGS)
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

	Run *run = run_for_scope(run_load(PG_GETARG_INT64(0)), observation.scope);

	claims_require_allowed(run, &observation);
	PG_RETURN_INT64(observation_append(run, &observation));
}
