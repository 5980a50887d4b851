/*
 * incql.digest_agg(): the digest of a group of rows.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "digest/aggregate.h"
#include "digest/containers.h"
#include "digest/digest.h"

/* Shared by all the groups of one call. */
typedef struct Arguments
{
	StringInfoData row;
	bool is_whole_row;
	Encoder *encoders[FLEXIBLE_ARRAY_MEMBER];
} Arguments;

static pg_noinline Arguments *
describe_arguments(FunctionCallInfo fcinfo)
{
	MemoryContext outer = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Arguments *arguments = palloc0(offsetof(Arguments, encoders) + sizeof(Encoder *) * PG_NARGS());

	initStringInfo(&arguments->row);
	for (int i = 1; i < PG_NARGS(); i++)
		arguments->encoders[i] =
			encoder_create(get_fn_expr_argtype(fcinfo->flinfo, i), &exact_rules);
	arguments->is_whole_row = PG_NARGS() == 2 && arguments->encoders[1]->put == put_composite;
	MemoryContextSwitchTo(outer);
	return fcinfo->flinfo->fn_extra = arguments;
}

static inline Digest *
state_argument(FunctionCallInfo fcinfo)
{
	return PG_ARGISNULL(0) ? MemoryContextAllocZero(aggregate_memory(fcinfo), sizeof(Digest))
						   : (Digest *) PG_GETARG_POINTER(0);
}

PG_FUNCTION_INFO_V1(incql_digest_step);
Datum
incql_digest_step(PG_FUNCTION_ARGS)
{
	Arguments *arguments = fcinfo->flinfo->fn_extra;
	Digest *digest = state_argument(fcinfo);

	if (unlikely(arguments == NULL))
		arguments = describe_arguments(fcinfo);

	arguments->row.len = 0;
	if (!arguments->is_whole_row)
		for (int i = 1; i < PG_NARGS(); i++)
			encode_value(arguments->encoders[i], PG_GETARG_DATUM(i), PG_ARGISNULL(i),
						 &arguments->row);
	else if (!PG_ARGISNULL(1))
		put_composite_fields(arguments->encoders[1], PG_GETARG_DATUM(1), &arguments->row);
	digest_add_row(digest, hash_row(&arguments->row));
	PG_RETURN_POINTER(digest);
}

PG_FUNCTION_INFO_V1(incql_digest_combine);
Datum
incql_digest_combine(PG_FUNCTION_ARGS)
{
	Digest *digest = state_argument(fcinfo);

	if (!PG_ARGISNULL(1))
		digest_add(digest, (Digest *) PG_GETARG_POINTER(1));
	PG_RETURN_POINTER(digest);
}

PG_FUNCTION_INFO_V1(incql_digest_serialize);
Datum
incql_digest_serialize(PG_FUNCTION_ARGS)
{
	StringInfoData message;

	pq_begintypsend(&message);
	digest_send(&message, (Digest *) PG_GETARG_POINTER(0));
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

PG_FUNCTION_INFO_V1(incql_digest_deserialize);
Datum
incql_digest_deserialize(PG_FUNCTION_ARGS)
{
	StringInfoData message = message_from_bytea(PG_GETARG_DATUM(0));
	Digest *digest = palloc(sizeof(Digest));

	*digest = digest_receive(&message);
	pq_getmsgend(&message);
	PG_RETURN_POINTER(digest);
}

PG_FUNCTION_INFO_V1(incql_digest_final);
Datum
incql_digest_final(PG_FUNCTION_ARGS)
{
	Digest empty = {0};

	PG_RETURN_TEXT_P(
		cstring_to_text(digest_text(PG_ARGISNULL(0) ? &empty : (Digest *) PG_GETARG_POINTER(0))));
}
