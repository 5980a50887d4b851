/*
 * The clauses of a contract that an earlier version imported.
 *
 * Its records hold what that version understood, and records never change. But the document was
 * kept, so today's clauses are read from that whenever they are needed. Nothing is stored, and the
 * contract keeps its fingerprint, and with that its evidence and its waivers.
 */
#include "postgres.h"

#include "funcapi.h"

#include "common/arguments.h"
#include "common/compat.h"
#include "common/errors.h"
#include "common/subtransaction.h"
#include "exchange/contract.h"

typedef struct Rereading
{
	const char *document;
	const char *format;
	MemoryContext memory;
	List *clauses;
} Rereading;

static void
read_contract(Document *document, void *argument)
{
	Rereading *rereading = argument;
	Import import = {
		.root = document->root, .batch = import_batch_create(false), .format = rereading->format};
	ListCell *cell;

	json_begin_object(&import.restricted, NULL);

	Contract *contract = strcmp(import.format, odcs_format.name) == 0 ? odcs_read(&import)
																	  : data_contract_read(&import);
	MemoryContext outer = MemoryContextSwitchTo(rereading->memory);

	foreach(cell, contract->clauses)
		rereading->clauses =
			lappend(rereading->clauses, DatumGetJsonbPCopy(PointerGetDatum(lfirst(cell))));
	MemoryContextSwitchTo(outer);
}

static void
read_document(void *argument)
{
	documents_read(((Rereading *) argument)->document, read_contract, argument);
}

/* The earlier version may have passed over a member for which a document is now refused. */
static bool
is_refusal(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_INCQL_DOCUMENT_UNUSABLE ||
		   error->sqlerrcode == ERRCODE_INCQL_DOCUMENT_LIMIT;
}

static Jsonb *
refusal_clause(const ErrorData *error)
{
	JsonBuilder clause = {0};

	json_begin_object(&clause, NULL);
	json_add_text(&clause, "clause", "document");
	json_add_text(&clause, "kind", "unreadable");
	json_add_jsonb(&clause, "params", TEXTS("reason", error->detail));
	return json_finish(&clause);
}

PG_FUNCTION_INFO_V1(incql_reread_contract);
Datum
incql_reread_contract(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Rereading rereading = {required_text(fcinfo, 0, "document"), required_text(fcinfo, 1, "format"),
						   .memory = CurrentMemoryContext};
	ErrorData *error = run_in_subtransaction(read_document, &rereading);
	ListCell *cell;

	if (error != NULL && !is_refusal(error))
		ReThrowError(error);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, error == NULL ? rereading.clauses : list_make1(refusal_clause(error)))
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){PointerGetDatum(lfirst(cell))}, (bool[]){false});
	return (Datum) 0;
}
