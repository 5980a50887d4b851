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
