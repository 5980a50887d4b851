/*
 * Finding the revision and profile that a projection is of.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/memutils.h"

#include "common/json.h"
#include "common/query.h"
#include "reduce/context.h"
#include "reduce/load.h"

static const char *const select_revision =
	"SELECT a.id, a.revision::bigint, a.members, a.required_checks, a.revision < latest.revision,"
	" p.name, p.version::bigint, p.is_exact IS NOT FALSE,"
	" coalesce((SELECT other.id + 1 FROM incql.runs other WHERE other.assertion_id = a.id"
	" AND other.id < r.id AND other.id >= coalesce(counting.run_id, 0)"
	" AND other.origin <> 'approval'"
	" AND (other.profile, other.profile_version, other.source_profile, other.target_profile)"
	" IS DISTINCT FROM (r.profile, r.profile_version, r.source_profile, r.target_profile)"
	" ORDER BY other.id DESC LIMIT 1), 0),"
	" (r.source_profile <> r.target_profile) IS TRUE,"
	" CASE WHEN a.kind = 'set' THEN a.definition -> 'omissions' END, counting.run_id"
	" FROM incql_internal.find_assertion($1, $2) latest"
	" JOIN incql.assertions a ON a.name = latest.name AND a.revision <= latest.revision"
	" AND a.revision = coalesce($3, latest.revision)"
	" LEFT JOIN LATERAL incql_internal.latest_run(a.id, $2) r ON true"
	" LEFT JOIN LATERAL incql_internal.find_profile(coalesce($4, r.profile),"
	" coalesce($5::integer, CASE WHEN $4 IS NULL THEN r.profile_version END)) p ON true"
	" LEFT JOIN LATERAL incql_internal.last_counting_run(a.id, a.name, p.name, p.version, $2)"
	" counting ON true";

static Arg
arg_unless_absent(Oid type, int64 value)
{
	return arg_datum(type, Int64GetDatum(value), value == ABSENT);
}

Evidence *
evidence_load(const char *assertion, View view)
{
	ContextFilter filter = context_filter(view.context);
	ListCell *cell;
	Rows *rows = query_read(
		select_revision, ARGS(arg_text(assertion), arg_unless_absent(TIMESTAMPTZOID, view.as_of),
							  arg_unless_absent(INT8OID, filter.revision), arg_text(filter.profile),
							  arg_unless_absent(INT8OID, filter.profile_version)));

	if (rows->count == 0)
	{
		(void) query_read("SELECT incql_internal.current_assertion($1)", ARGS(arg_text(assertion)));
		return NULL;
	}

	if ((view.as_of != ABSENT || view.context != NULL) && !view.accepts_pruned)
		(void) query_read("SELECT incql_internal.require_unpruned($1, $2, $3)",
						  ARGS(arg_text(assertion), arg_unless_absent(TIMESTAMPTZOID, view.as_of),
							   arg_jsonb(view.context)));

	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql evidence", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	Evidence *evidence = palloc(sizeof(Evidence));
	const Jsonb *omissions = rows_jsonb(rows, 0, 10);

	*evidence = (Evidence){
		.assertion = pstrdup(assertion),
		.rule_version = RULE_VERSION,
		.assertion_id = rows_int8(rows, 0, 0),
		.revision = (int32) rows_int8(rows, 0, 1),
		.members = rows_texts(rows, 0, 2),
		.omissions = omissions != NULL ? DatumGetJsonbPCopy(JsonbPGetDatum(omissions)) : NULL,
		.revision_replaced = rows_bool(rows, 0, 4),
		.profile = rows_text(rows, 0, 5),
		.profile_version = (int32) rows_int8(rows, 0, 6),
		.profile_is_exact = rows_bool(rows, 0, 7),
		.side_profiles_differ = rows_bool(rows, 0, 9),
		.other_profiles_run = view.context == NULL ? rows_int8(rows, 0, 8) : 0,
		.counting_run = view.context == NULL ? rows_int8(rows, 0, 11) : 0,
		.filter =
			view.context != NULL ? memcpy(palloc(sizeof(filter)), &filter, sizeof(filter)) : NULL,
		.as_of = view.as_of != ABSENT ? view.as_of : DT_NOEND,
		.checks = intern_create(),
		.last_shown = palloc0(sizeof(ShownContext)),
		.now = view.as_of != ABSENT ? view.as_of : GetCurrentStatementStartTimestamp(),
		.memory = memory};
	foreach(cell, rows_texts(rows, 0, 3))
		evidence->required_checks = lappend(evidence->required_checks,
											(void *) intern_string(evidence->checks, lfirst(cell)));
	MemoryContextSwitchTo(outer);
	if (evidence->members != NIL && view.context != NULL &&
		JB_ROOT_COUNT(view.context) > (json_get(json_root(view.context), "revision") != NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the context of a set is its revision alone"),
				errdetail("Each member has a profile and snapshots of its own."),
				errhint("Project the member with that context."));
	return evidence;
}
