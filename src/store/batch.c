/*
 * Claims on their way into incql.observations together.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "common/arrays.h"
#include "common/errors.h"
#include "common/owner.h"
#include "store/batch.h"
#include "store/horizon.h"
#include "types/diagnostics.h"

/* The columns of incql_internal.claim. */
#define INSERT_CLAIMS                                                                              \
	"INSERT INTO incql.observations (run_id, assertion_id, event_time, profile_version, "          \
	"lifecycle,"                                                                                   \
	" outcome, assurance, finality, scope, check_name, profile, source_snapshot, target_snapshot," \
	" watermark, stream_position, expected_children, covered, total, supersedes, fingerprint,"     \
	" diagnostics, recorded_by, origin, basis, evidence, digest_algorithm, source_commitment,"     \
	" target_commitment, details, sample_reference, quality_observation_id, execution_id,"         \
	" idempotency_key, restricted_id, extent) SELECT * FROM unnest($1)"

#define CLAIM_COLUMNS 35

static const char *const insert_many = INSERT_CLAIMS;
static const char *const insert_one = INSERT_CLAIMS " RETURNING id";
static const char *const insert_unless_retried =
	INSERT_CLAIMS " ON CONFLICT (run_id, idempotency_key) WHERE idempotency_key IS NOT NULL DO "
				  "NOTHING RETURNING id";
static const char *const select_retried =
	"SELECT * FROM incql_internal.retried_claims($1) ORDER BY is_same LIMIT 1";

Batch
batch_start(void)
{
	TupleDesc descriptor =
		lookup_rowtype_tupdesc_copy(extension_type(INTERNAL_SCHEMA, "claim"), -1);

	if (descriptor->natts != CLAIM_COLUMNS)
		elog(ERROR, "a claim has %d columns, not %d", descriptor->natts, CLAIM_COLUMNS);
	return (Batch){.descriptor = descriptor};
}

static inline NullableDatum
present(Datum value)
{
	return (NullableDatum){value, false};
}

static inline NullableDatum
optional(OptionalInt number)
{
	return (NullableDatum){Int64GetDatum(number.value), !number.present};
}

static inline NullableDatum
text_or_null(const char *value)
{
	return (NullableDatum){value != NULL ? CStringGetTextDatum(value) : (Datum) 0, value == NULL};
}

void
batch_add(Batch *batch, const Run *run, const Observation *o)
{
	NullableDatum columns[CLAIM_COLUMNS] = {
		present(Int64GetDatum(run->id)),
		present(Int64GetDatum(run->assertion_id)),
		present(TimestampTzGetDatum(o->event_time.present ? o->event_time.value
														  : GetCurrentTimestamp())),
		present(Int32GetDatum((int32) run->profile_version)),
		present(LabelGetDatum(o->lifecycle)),
		present(LabelGetDatum(o->outcome)),
		present(LabelGetDatum(o->assurance)),
		present(LabelGetDatum(o->finality)),
		text_or_null(o->scope),
		text_or_null(o->check_name),
		text_or_null(run->profile),
		text_or_null(o->source_snapshot),
		text_or_null(o->target_snapshot),
		optional(o->watermark),
		optional(o->stream_position),
		optional(o->expected_children),
		optional(o->covered),
		optional(o->total),
		optional(o->supersedes),
		text_or_null(o->fingerprint),
		present(PointerGetDatum(o->diagnostics != NULL ? o->diagnostics : no_diagnostics())),
		text_or_null(caller_name()),
		text_or_null(run->origin),
		text_or_null(o->basis),
		present(strings_to_array(o->evidence)),
		text_or_null(o->digest_algorithm),
		text_or_null(o->source_commitment),
		text_or_null(o->target_commitment),
		{PointerGetDatum(o->details), o->details == NULL},
		text_or_null(o->sample_reference),
		optional(o->quality_observation),
		optional(o->execution),
		text_or_null(o->idempotency_key),
		{Int64GetDatum(o->restricted_id), o->restricted_id == 0},
		text_or_null(o->extent)};
	Datum values[CLAIM_COLUMNS];
	bool nulls[CLAIM_COLUMNS];

	for (int i = 0; i < CLAIM_COLUMNS; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull;
	}

	HeapTuple row = heap_form_tuple(batch->descriptor, values, nulls);

	horizon_hold(run);
	batch->rows = lappend(batch->rows, row);
	batch->bytes += row->t_len;
	batch->has_keys |= o->idempotency_key != NULL;
}

static Arg
arg_batch(const Batch *batch)
{
	return arg_datum(get_array_type(batch->descriptor->tdtypeid),
					 tuples_to_array(batch->rows, batch->descriptor), false);
}

/* Raises an error if a key is that of another claim. */
int64
batch_find_retried(const Batch *batch)
{
	Rows *rows = query_write(select_retried, ARGS(arg_batch(batch)));

	if (rows->count == 0)
		return 0;
	if (!rows_bool(rows, 0, 2))
		ereport(ERROR, errcode(ERRCODE_INCQL_IDEMPOTENCY_CONFLICT),
				errmsg("idempotency key \"%s\" was used for another claim", rows_text(rows, 0, 1)),
				errdetail("Observation %lld has this key, and says something else.",
						  (long long) rows_int8(rows, 0, 0)),
				errhint("Use a new key, with supersedes if this corrects it."));
	return rows_int8(rows, 0, 0);
}

int64
batch_store(Batch *batch)
{
	int count = list_length(batch->rows);
	const char *insert = batch->has_keys ? insert_unless_retried
						 : count == 1	 ? insert_one
										 : insert_many;
	Rows *inserted = query_write(insert, ARGS(arg_batch(batch)));
	int64 id = inserted->count > 0 ? rows_int8(inserted, 0, 0) : 0;

	if (batch->has_keys && inserted->count < count)
		id = batch_find_retried(batch);
	*batch = (Batch){.descriptor = batch->descriptor};
	return id;
}
