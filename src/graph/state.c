/*
 * An assertion's projected state, for the edges that carry it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/intern.h"
#include "common/json.h"
#include "reduce/project.h"

typedef struct StateCache
{
	TupleDesc descriptor;
	InternTable *roots;
} StateCache;

/* The root's row. An assertion has an edge per column, so one query projects it only once. */
PG_FUNCTION_INFO_V1(incql_root_state);
Datum
incql_root_state(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();

	char *assertion = optional_text(fcinfo, 0);
	View view = {.as_of = PG_ARGISNULL(1) ? ABSENT : Max(PG_GETARG_TIMESTAMPTZ(1), MIN_TIMESTAMP),
				 .context = optional_jsonb(fcinfo, 2)};
	char *key = psprintf("%s/" INT64_FORMAT "/%s", assertion, view.as_of,
						 view.context != NULL ? json_print(json_root(view.context)) : "");
	StateCache *cache = fcinfo->flinfo->fn_extra;

	if (cache == NULL)
	{
		MemoryContext call_memory = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		cache = palloc(sizeof(StateCache));
		(void) get_call_result_type(fcinfo, NULL, &cache->descriptor);
		cache->roots = intern_create();
		fcinfo->flinfo->fn_extra = cache;
		MemoryContextSwitchTo(call_memory);
	}

	Interned *root = intern_bytes(cache->roots, key, (int) strlen(key));

	if (root->payload == NULL)
	{
		List *rows = project_rows(cache->descriptor, assertion, view, true);

		if (rows == NIL)
			PG_RETURN_NULL();

		MemoryContext call_memory = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		root->payload = heap_copytuple(linitial(rows));
		MemoryContextSwitchTo(call_memory);
	}
	return heap_copy_tuple_as_datum(root->payload, cache->descriptor);
}
