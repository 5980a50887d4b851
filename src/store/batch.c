/*
 * Claims on their way into incql.observations together.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "common/arrays.h"
#include "common/compat.h"
#include "common/errors.h"
#include "common/owner.h"
#include "store/batch.h"
#include "store/horizon.h"

/* The columns of incql_internal.claim. */
#define INSERT_CLAIMS                                                                              \
	"INSERT INTO incql.observations (run_id, assertion_id, event_time, profile_version, "          \
	"lifecycle,"                                                                                   \
	" outcome, assurance, finality, scope, check_name, profile, source_snapshot, target_snapshot," \
	" watermark, stream_position, expected_children, covered, total, supersedes, fingerprint,"     \
	" diagnostics, recorded_by, origin, basis, evidence, digest_algorithm, source_commitment,"     \
	" target_commitment, details, sample_reference, quality_observation_id, execution_id,"         \
	" idempotency_key, restricted_id) SELECT * FROM unnest($1)"

#define CLAIM_COLUMNS 34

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

static Arg
arg_optional(OptionalInt number)
{
	return arg_datum(INT8OID, Int64GetDatum(number.value), !number.present);
}

static Arg
arg_label(Label label)
{
	return arg_datum(InvalidOid, LabelGetDatum(label), false);
}

static const Jsonb *
no_diagnostics(void)
{
	static Jsonb empty = {.root.header = JB_FARRAY};

	SET_VARSIZE(&empty, offsetof(Jsonb, root.children));
	return &empty;
}

void
batch_add(Batch *batch, const Run *run, const Observation *o)
{
	Arg columns[CLAIM_COLUMNS] = {
		arg_int8(run->id),
		arg_int8(run->assertion_id),
		arg_timestamptz(o->event_time.present ? o->event_time.value : GetCurrentTimestamp()),
		arg_datum(INT4OID, Int32GetDatum((int32) run->profile_version), false),
		arg_label(o->lifecycle),
		arg_label(o->outcome),
		arg_label(o->assurance),
		arg_label(o->finality),
		arg_text(o->scope),
		arg_text(o->check_name),
		arg_text(run->profile),
		arg_text(o->source_snapshot),
		arg_text(o->target_snapshot),
		arg_optional(o->watermark),
		arg_optional(o->stream_position),
		arg_optional(o->expected_children),
		arg_optional(o->covered),
		arg_optional(o->total),
		arg_optional(o->supersedes),
		arg_text(o->fingerprint),
		arg_jsonb(o->diagnostics != NULL ? o->diagnostics : no_diagnostics()),
		arg_text(caller_name()),
		arg_text(run->origin),
		arg_text(o->basis),
		arg_texts(o->evidence),
		arg_text(o->digest_algorithm),
		arg_text(o->source_commitment),
		arg_text(o->target_commitment),
		arg_jsonb(o->details),
		arg_text(o->sample_reference),
		arg_optional(o->quality_observation),
		arg_optional(o->execution),
		arg_text(o->idempotency_key),
		arg_id(o->restricted_id)};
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
