/*
 * From the tables to the reducer's input.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/arrays.h"
#include "common/compat.h"
#include "common/intern.h"
#include "common/json.h"
#include "common/query.h"
#include "reduce/context.h"
#include "reduce/load.h"
#include "store/observation.h"
#include "types/scope.h"

static const char *const select_revision =
	"SELECT a.id, a.revision::bigint, a.members, a.required_checks, a.revision < latest.revision,"
	" p.name, p.version::bigint, p.is_exact IS NOT FALSE,"
	" coalesce((SELECT other.id + 1 FROM incql.runs other WHERE other.assertion_id = a.id"
	" AND other.id < r.id AND other.origin <> 'approval'"
	" AND (other.profile, other.profile_version, other.source_profile, other.target_profile)"
	" IS DISTINCT FROM (r.profile, r.profile_version, r.source_profile, r.target_profile)"
	" ORDER BY other.id DESC LIMIT 1), 0)"
	" FROM incql_internal.find_assertion($1, $2) latest"
	" JOIN incql.assertions a ON a.name = latest.name AND a.revision <= latest.revision"
	" AND a.revision = coalesce($3, latest.revision)"
	" LEFT JOIN LATERAL incql_internal.latest_run(a.id, $2) r ON true"
	" LEFT JOIN LATERAL incql_internal.find_profile(coalesce($4, r.profile),"
	" coalesce($5::integer, CASE WHEN $4 IS NULL THEN r.profile_version END)) p ON true";

static const char *const select_facts =
	"SELECT id, recorded_at, run_id, event_time, profile_version, lifecycle, outcome, assurance,"
	" finality, scope, check_name, profile, source_snapshot, target_snapshot, watermark,"
	" stream_position, expected_children, covered, total, supersedes, fingerprint, diagnostics,"
	" waived_observations, waived_checks, expires_at"
	" FROM incql.observations WHERE assertion_id = $1 AND recorded_at <= $2";

typedef enum FactColumn
{
	COLUMN_ID,
	COLUMN_RECORDED_AT,
	COLUMN_RUN,
	COLUMN_EVENT_TIME,
	COLUMN_PROFILE_VERSION,
	COLUMN_LIFECYCLE,
	COLUMN_OUTCOME,
	COLUMN_ASSURANCE,
	COLUMN_FINALITY,
	COLUMN_SCOPE,
	COLUMN_CHECK,
	COLUMN_PROFILE,
	COLUMN_SOURCE_SNAPSHOT,
	COLUMN_TARGET_SNAPSHOT,
	COLUMN_WATERMARK,
	COLUMN_POSITION,
	COLUMN_EXPECTED_CHILDREN,
	COLUMN_COVERED,
	COLUMN_TOTAL,
	COLUMN_SUPERSEDES,
	COLUMN_FINGERPRINT,
	COLUMN_DIAGNOSTICS,
	COLUMN_WAIVED_OBSERVATIONS,
	COLUMN_WAIVED_CHECKS,
	COLUMN_EXPIRES_AT,
	COLUMN_COUNT
} FactColumn;

typedef struct Loader
{
	Evidence *evidence;
	ContextFilter filter;
	InternTable *strings;
	InternTable *scopes;
	InternTable *contexts;
	InternTable *diagnostics;
	const char *population_check;
	Interned *previous[COLUMN_COUNT]; /* neighbouring rows mostly repeat their values */
} Loader;

static Interned *
intern_remembering(InternTable *table, Interned **previous, const void *bytes, int length)
{
	if (*previous == NULL || (*previous)->length != length ||
		memcmp((*previous)->bytes, bytes, length) != 0)
		*previous = intern_bytes(table, bytes, length);
	return *previous;
}

static Interned *
intern_column(Loader *loader, InternTable *table, TupleTableSlot *row, FactColumn column)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(row->tts_values[column]);
	struct varlena *value = pg_detoast_datum_packed(stored);
	Interned *interned = intern_remembering(table, &loader->previous[column], VARDATA_ANY(value),
											(int) VARSIZE_ANY_EXHDR(value));

	if (value != stored)
		pfree(value);
	return interned;
}

static const char *
text_column(Loader *loader, TupleTableSlot *row, FactColumn column)
{
	return row->tts_isnull[column] ? NULL
								   : intern_column(loader, loader->strings, row, column)->bytes;
}

static int64
int8_column(TupleTableSlot *row, FactColumn column)
{
	return row->tts_isnull[column] ? ABSENT : DatumGetInt64(row->tts_values[column]);
}

static ScopeNode *
scope_node(Loader *loader, Interned *scope)
{
	if (scope->payload != NULL)
		return scope->payload;

	ScopeNode *node = palloc0(sizeof(ScopeNode));
	int parent_length = scope_parent_length(scope->bytes, (int) scope->length);

	node->scope = scope->bytes;
	if (parent_length > 0)
	{
		node->parent =
			scope_node(loader, intern_bytes(loader->scopes, scope->bytes, parent_length));
		node->parent->children = lappend(node->parent->children, node);
		node->depth = node->parent->depth + 1;
	}
	if (node->depth >= SCOPE_MAX_DEPTH || (node->parent == NULL && loader->evidence->root != NULL))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("scope \"%s\" cannot belong to \"%s\"", node->scope,
					   loader->evidence->assertion));
	scope->payload = node;
	return node;
}

static Context *
read_context(Loader *loader, TupleTableSlot *row)
{
	Context key;

	/* Its bytes are the key, padding included. */
	memset(&key, 0, sizeof(key));
	key.profile = text_column(loader, row, COLUMN_PROFILE);
	key.profile_version = DatumGetInt32(row->tts_values[COLUMN_PROFILE_VERSION]);
	key.source_snapshot = text_column(loader, row, COLUMN_SOURCE_SNAPSHOT);
	key.target_snapshot = text_column(loader, row, COLUMN_TARGET_SNAPSHOT);
	key.watermark = int8_column(row, COLUMN_WATERMARK);
	key.position = int8_column(row, COLUMN_POSITION);

	Interned *interned = intern_remembering(loader->contexts, &loader->previous[COLUMN_WATERMARK],
											&key, sizeof(key));

	if (interned->payload == NULL)
	{
		key.in_view = context_in_view(loader->evidence, &loader->filter, &key);
		interned->payload = memcpy(palloc(sizeof(key)), &key, sizeof(key));
	}
	return interned->payload;
}

static const Diagnostics *
read_diagnostics(Loader *loader, TupleTableSlot *row)
{
	Interned *interned = intern_column(loader, loader->diagnostics, row, COLUMN_DIAGNOSTICS);
	Diagnostics *diagnostics = interned->payload;
	ListCell *cell;

	if (diagnostics == NULL)
	{
		diagnostics = interned->payload = palloc0(sizeof(Diagnostics));
		diagnostics->json = DatumGetJsonbPCopy(row->tts_values[COLUMN_DIAGNOSTICS]);
		foreach(cell, json_elements(json_root(diagnostics->json)))
			diagnostics->codes =
				lappend(diagnostics->codes, json_text(json_get(lfirst(cell), "code")));
	}
	return diagnostics->codes != NIL ? diagnostics : NULL;
}

static const Waiver *
read_waiver(TupleTableSlot *row)
{
	Waiver *waiver = palloc0(sizeof(Waiver));

	waiver->expires_at = int8_column(row, COLUMN_EXPIRES_AT);
	if (!row->tts_isnull[COLUMN_WAIVED_CHECKS])
		waiver->absent_checks = array_to_strings(row->tts_values[COLUMN_WAIVED_CHECKS], "a waiver");
	if (!row->tts_isnull[COLUMN_WAIVED_OBSERVATIONS])
	{
		ArrayType *ids = DatumGetArrayTypePCopy(row->tts_values[COLUMN_WAIVED_OBSERVATIONS]);

		waiver->named_count = ARR_HASNULL(ids) ? 0 : ArrayGetNItems(ARR_NDIM(ids), ARR_DIMS(ids));
		waiver->named = (int64 *) ARR_DATA_PTR(ids);
	}
	return waiver;
}

static void
read_fact(TupleTableSlot *row, void *argument)
{
	Loader *loader = argument;
	ScopeNode *node = scope_node(loader, intern_column(loader, loader->scopes, row, COLUMN_SCOPE));
	Fact *fact = palloc(sizeof(Fact));

	*fact = (Fact){.next = node->facts,
				   .id = int8_column(row, COLUMN_ID),
				   .run = int8_column(row, COLUMN_RUN),
				   .event_time = int8_column(row, COLUMN_EVENT_TIME),
				   .recorded_at = int8_column(row, COLUMN_RECORDED_AT),
				   .context = read_context(loader, row),
				   .check = text_column(loader, row, COLUMN_CHECK),
				   .fingerprint = text_column(loader, row, COLUMN_FINGERPRINT),
				   .diagnostics = read_diagnostics(loader, row),
				   .expected_children = int8_column(row, COLUMN_EXPECTED_CHILDREN),
				   .covered = int8_column(row, COLUMN_COVERED),
				   .total = int8_column(row, COLUMN_TOTAL),
				   .supersedes = int8_column(row, COLUMN_SUPERSEDES),
				   .lifecycle = DatumGetLabel(row->tts_values[COLUMN_LIFECYCLE]),
				   .outcome = DatumGetLabel(row->tts_values[COLUMN_OUTCOME]),
				   .assurance = DatumGetLabel(row->tts_values[COLUMN_ASSURANCE]),
				   .finality = DatumGetLabel(row->tts_values[COLUMN_FINALITY])};
	fact->declares = fact->expected_children != ABSENT || fact->check == loader->population_check;
	if (fact->assurance == ASSURANCE_WAIVED)
		fact->waiver = read_waiver(row);
	node->facts = fact;
}

static Arg
arg_unless_absent(Oid type, int64 value)
{
	return arg_datum(type, Int64GetDatum(value), value == ABSENT);
}

static void
load_facts(Loader *loader, List *required_checks, TimestampTz as_of)
{
	Evidence *evidence = loader->evidence;
	ListCell *cell;

	loader->strings = intern_create();
	loader->scopes = intern_create();
	loader->contexts = intern_create();
	loader->diagnostics = intern_create();
	loader->population_check = intern_string(loader->strings, POPULATION_CHECK);
	foreach(cell, required_checks)
		evidence->required_checks = lappend(evidence->required_checks,
											(void *) intern_string(loader->strings, lfirst(cell)));
	evidence->root = scope_node(loader, intern_bytes(loader->scopes, evidence->assertion,
													 (int) strlen(evidence->assertion)));
	query_each(
		select_facts,
		ARGS(arg_int8(evidence->assertion_id), arg_timestamptz(as_of == ABSENT ? DT_NOEND : as_of)),
		read_fact, loader);
}

Evidence *
evidence_load(const char *assertion, View view)
{
	Loader loader = {.filter = context_filter(view.context)};
	Rows *rows = query_read(select_revision,
							ARGS(arg_text(assertion), arg_unless_absent(TIMESTAMPTZOID, view.as_of),
								 arg_unless_absent(INT8OID, loader.filter.revision),
								 arg_text(loader.filter.profile),
								 arg_unless_absent(INT8OID, loader.filter.profile_version)));

	if (rows->count == 0)
	{
		(void) query_read("SELECT incql_internal.current_assertion($1)", ARGS(arg_text(assertion)));
		return NULL;
	}

	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql evidence", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	loader.evidence = palloc(sizeof(Evidence));
	*loader.evidence =
		(Evidence){.assertion = pstrdup(assertion),
				   .assertion_id = rows_int8(rows, 0, 0),
				   .revision = (int32) rows_int8(rows, 0, 1),
				   .members = rows_texts(rows, 0, 2),
				   .revision_replaced = rows_bool(rows, 0, 4),
				   .profile = rows_text(rows, 0, 5),
				   .profile_version = (int32) rows_int8(rows, 0, 6),
				   .profile_is_exact = rows_bool(rows, 0, 7),
				   .other_profiles_run = view.context == NULL ? rows_int8(rows, 0, 8) : 0,
				   .one_context = view.context != NULL,
				   .now = view.as_of != ABSENT ? view.as_of : GetCurrentStatementStartTimestamp(),
				   .memory = memory};
	load_facts(&loader, rows_texts(rows, 0, 3), view.as_of);
	MemoryContextSwitchTo(outer);
	return loader.evidence;
}
