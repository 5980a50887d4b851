/*
 * libFuzzer inside a backend. Only scripts/fuzz links this into the library.
 *
 * A target is a statement that takes the input as $1. An error with a SQLSTATE of its own is the
 * right answer to bad input. An internal error is a finding, like a crash or a sanitizer's report.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "compare/copy_stream.h"
#include "digest/aggregate.h"
#include "digest/survey.h"

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*try)(const uint8 *, size_t));

static SPIPlanPtr target;

static void
judge_error(void)
{
	ErrorData *error = CopyErrorData();

	FlushErrorState();
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTERNAL_ERROR)
	{
		fprintf(stderr, "internal error: %s\n", error->message);
		abort();
	}
}

static int
try_input(const uint8 *data, size_t size)
{
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext memory = AllocSetContextCreate(outer, "fuzz input", ALLOCSET_SMALL_SIZES);
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		Datum input = PointerGetDatum(cstring_to_text_with_len((const char *) data, (int) size));

		(void) SPI_execute_plan(target, &input, NULL, false, 0);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		judge_error();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(outer);
	CurrentResourceOwner = owner;
	MemoryContextDelete(memory);
	return 0;
}

/* Never returns: libFuzzer ends the process. */
PG_FUNCTION_INFO_V1(incql_fuzz_run);
Datum
incql_fuzz_run(PG_FUNCTION_ARGS)
{
	List *options = list_concat(list_make3("fuzz", "-timeout=20", "-max_len=8192"),
								array_to_strings(PG_GETARG_DATUM(1), "options"));
	int argc = list_length(options);
	char **argv = palloc0(sizeof(char *) * (argc + 1));

	for (int i = 0; i < argc; i++)
		argv[i] = list_nth(options, i);
	SPI_connect();
	target = SPI_prepare(text_to_cstring(PG_GETARG_TEXT_PP(0)), 1, (Oid[]){BYTEAOID});

	/* libFuzzer leaves alone a signal that has a handler, and needs these. */
	signal(SIGALRM, SIG_DFL);
	signal(SIGINT, SIG_DFL);
	signal(SIGTERM, SIG_DFL);
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, try_input));
}

/* SQL cannot call a function that takes or returns "internal". These two can. */
PG_FUNCTION_INFO_V1(incql_fuzz_receive);
Datum
incql_fuzz_receive(PG_FUNCTION_ARGS)
{
	StringInfoData message = message_from_bytea(PG_GETARG_DATUM(1));

	(void) OidReceiveFunctionCall(PG_GETARG_OID(0), &message, InvalidOid, -1);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(incql_fuzz_pass_state);
Datum
incql_fuzz_pass_state(PG_FUNCTION_ARGS)
{
	return OidFunctionCall1(PG_GETARG_OID(1),
							OidFunctionCall2(PG_GETARG_OID(0), PG_GETARG_DATUM(2), (Datum) 0));
}

/* What the engine does with another server's answer. */
PG_FUNCTION_INFO_V1(incql_fuzz_use_survey);
Datum
incql_fuzz_use_survey(PG_FUNCTION_ARGS)
{
	Survey *part = survey_from_bytea(PG_GETARG_DATUM(0));
	Survey *sum = survey_create();
	int count;

	survey_add(sum, part);
	survey_add(sum, part);
	if (sum->sketch != NULL)
	{
		sketch_subtract(sum->sketch, part->sketch);
		(void) sketch_locators(sum->sketch, &count);
	}
	PG_RETURN_VOID();
}

static char *
encoding_of(Oid type, NullableDatum value)
{
	StringInfoData bytes;

	initStringInfo(&bytes);
	encode_value(encoder_create(type, &exact_rules), value.value, value.isnull, &bytes);
	return hex_string(bytes.data, bytes.len);
}

/* The encoding of a value, and below that of a text which another server gives for its type. */
PG_FUNCTION_INFO_V1(incql_fuzz_encoding);
Datum
incql_fuzz_encoding(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(
		cstring_to_text(encoding_of(get_fn_expr_argtype(fcinfo->flinfo, 0), fcinfo->args[0])));
}

PG_FUNCTION_INFO_V1(incql_fuzz_parse_value);
Datum
incql_fuzz_parse_value(PG_FUNCTION_ARGS)
{
	const ValueType *type = value_type_describe(NULL, PG_GETARG_OID(0), &(List *){NIL});
	Datum value =
		value_parse(value_parser_create(type, &exact_rules), text_to_cstring(PG_GETARG_TEXT_PP(1)));

	PG_RETURN_TEXT_P(cstring_to_text(encoding_of(type->local, (NullableDatum){value, false})));
}

static void
encode_row(const NullableDatum *row, void *types)
{
	for (int i = 0; i < list_length(types); i++)
		(void) encoding_of(list_nth_oid(types, i), row[i]);
}

/* The first message of a COPY whose columns are those of a table. */
PG_FUNCTION_INFO_V1(incql_fuzz_copy_row);
Datum
incql_fuzz_copy_row(PG_FUNCTION_ARGS)
{
	const ValueType *table = value_type_describe(NULL, PG_GETARG_OID(0), &(List *){NIL});
	bytea *given = PG_GETARG_BYTEA_PP(1);
	Size length = VARSIZE_ANY_EXHDR(given);
	List *types = NIL;
	ListCell *cell;

	foreach(cell, table->parts)
		types = lappend_oid(types, ((ValueType *) lfirst(cell))->local);

	CopyStream *stream = copy_stream_create(NULL, list_length(types), encode_row, types);

	foreach(cell, table->parts)
		copy_stream_select(stream, foreach_current_index(cell), "", lfirst(cell), &exact_rules);

	/* As libpq allocates it. The sanitizer does not see the end of a chunk from palloc(). */
	char *message = calloc(length + 1, 1);

	PG_TRY();
	{
		memcpy(message, VARDATA_ANY(given), length);
		copy_stream_read(stream, message, message + length);
	}
	PG_FINALLY();
	{
		free(message);
	}
	PG_END_TRY();
	PG_RETURN_VOID();
}
