/*
 * incql.digest_agg(): the digest of a group of rows.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "digest/aggregate.h"
#include "digest/containers.h"
#include "digest/row_encoder.h"
#include "digest/sha256.h"

/* Shared by all the groups of one call, so that their rows are hashed together. */
typedef struct Call
{
	RowEncoder *columns;
	Encoder *whole_row; /* in place of columns */
	HashBatch batch;
	Digest *digests[BATCH_MESSAGES]; /* where each row's hash belongs */
	Digest dropped;
} Call;

typedef struct Group
{
	Digest digest;
	Call *call; /* which may have rows of ours to hash; NULL if the group takes no rows */
	MemoryContextCallback at_end;
} Group;

static pg_noinline Call *
describe_call(FunctionCallInfo fcinfo)
{
	MemoryContext outer = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Call *call = palloc0(sizeof(Call));

	hash_batch_init(&call->batch);
	call->columns = row_encoder_create(PG_NARGS());
	for (int i = 1; i < PG_NARGS(); i++)
	{
		Encoder *encoder = encoder_create(get_fn_expr_argtype(fcinfo->flinfo, i), &exact_rules);

		row_encoder_add(call->columns, i, encoder);
		if (PG_NARGS() == 2 && encoder->put == put_composite)
			call->whole_row = encoder;
	}
	MemoryContextSwitchTo(outer);
	return fcinfo->flinfo->fn_extra = call;
}

static pg_noinline void
hash_waiting_rows(Call *call)
{
	int count = hash_batch_run(&call->batch);

	for (int i = 0; i < count; i++)
		digest_add_row(call->digests[i], call->batch.hashes[i]);
}

/* The executor may drop a group without asking for its result, and then go on with the call. */
static void
forget_group(void *argument)
{
	Group *group = argument;
	Call *call = group->call;

	for (int i = 0; i < call->batch.count; i++)
		if (call->digests[i] == &group->digest)
			call->digests[i] = &call->dropped;
}

static pg_noinline Group *
new_group(FunctionCallInfo fcinfo, Call *call)
{
	MemoryContext memory = aggregate_memory(fcinfo);
	Group *group = MemoryContextAlloc(memory, sizeof(Group));

	*group = (Group){.call = call, .at_end = {forget_group, group}};
	if (call != NULL)
		MemoryContextRegisterResetCallback(memory, &group->at_end);
	return group;
}

static const Digest *
digest_of_group(Datum state)
{
	Group *group = (Group *) DatumGetPointer(state);

	if (group->call != NULL && group->call->batch.count > 0)
		hash_waiting_rows(group->call);
	return &group->digest;
}

PG_FUNCTION_INFO_V1(incql_digest_step);
Datum
incql_digest_step(PG_FUNCTION_ARGS)
{
	Call *call = fcinfo->flinfo->fn_extra;

	if (unlikely(call == NULL))
		call = describe_call(fcinfo);

	Group *group = PG_ARGISNULL(0) ? new_group(fcinfo, call) : (Group *) PG_GETARG_POINTER(0);

	if (call->whole_row == NULL)
		encode_row(call->columns, fcinfo->args, &call->batch.text);
	else if (!PG_ARGISNULL(1))
		put_composite_fields(call->whole_row, PG_GETARG_DATUM(1), &call->batch.text);
	call->digests[call->batch.count] = &group->digest;
	if (hash_batch_add(&call->batch))
		hash_waiting_rows(call);
	PG_RETURN_POINTER(group);
}

PG_FUNCTION_INFO_V1(incql_digest_combine);
Datum
incql_digest_combine(PG_FUNCTION_ARGS)
{
	Group *group = PG_ARGISNULL(0) ? new_group(fcinfo, NULL) : (Group *) PG_GETARG_POINTER(0);

	if (!PG_ARGISNULL(1))
		digest_add(&group->digest, digest_of_group(PG_GETARG_DATUM(1)));
	PG_RETURN_POINTER(group);
}

PG_FUNCTION_INFO_V1(incql_digest_serialize);
Datum
incql_digest_serialize(PG_FUNCTION_ARGS)
{
	StringInfoData message;

	pq_begintypsend(&message);
	digest_send(&message, digest_of_group(PG_GETARG_DATUM(0)));
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

PG_FUNCTION_INFO_V1(incql_digest_deserialize);
Datum
incql_digest_deserialize(PG_FUNCTION_ARGS)
{
	StringInfoData message = message_from_bytea(PG_GETARG_DATUM(0));
	Group *group = palloc0(sizeof(Group));

	group->digest = digest_receive(&message);
	pq_getmsgend(&message);
	PG_RETURN_POINTER(group);
}

PG_FUNCTION_INFO_V1(incql_digest_final);
Datum
incql_digest_final(PG_FUNCTION_ARGS)
{
	Digest empty = {0};

	PG_RETURN_TEXT_P(cstring_to_text(
		digest_text(PG_ARGISNULL(0) ? &empty : digest_of_group(PG_GETARG_DATUM(0)))));
}
