/*
 * The reasons why an answer may be incomplete, or no longer true.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "common/json.h"
#include "graph/capture.h"
#include "graph/caveats.h"
#include "graph/temp_tables.h"
#include "types/diagnostics.h"

/* How a node or an artifact compares with the catalog. */
typedef enum Agreement
{
	NOT_COMPARED,
	AGREES,
	DISAGREES
} Agreement;

struct Caveats
{
	IdMap *artifacts; /* of Agreement */
	IdMap *nodes;
	bool is_outdated;
	bool is_opaque;
	List *standing;
	Jsonb *about_tables; /* a standing caveat that holds once the walk reaches one of ours */
};

/* The fingerprint is as incql_internal.lineage_artifact() makes it. */
static const char *const select_same_lineage =
	"SELECT fingerprint = incql_internal.fingerprint_of(jsonb_build_array($2, NULL))"
	" FROM incql_internal.artifact_records WHERE id = $1";

static const char *const select_replaced =
	"SELECT EXISTS (SELECT FROM incql_internal.tracked_tables"
	" WHERE relation = $1 AND relation_id <> $2)";

static const char *const select_standing = "SELECT incql_internal.standing_caveats($1, $2)";

static List *
load_standing(const Question *question, bool is_about_impact)
{
	Rows *found = query_read(select_standing, ARGS(question->selection, arg_bool(is_about_impact)));
	List *caveats = NIL;
	ListCell *cell;

	foreach(cell, json_elements(json_root(rows_jsonb(found, 0, 0))))
		caveats = lappend(caveats, JsonbValueToJsonb(lfirst(cell)));
	return caveats;
}

List *
standing_caveats(const Question *question)
{
	return load_standing(question, false);
}

Caveats *
caveats_create(const Question *question)
{
	Caveats *caveats = palloc(sizeof(Caveats));
	List *standing = load_standing(question, question->downstream && !question->is_general);

	*caveats = (Caveats){.artifacts = ids_create(0), .nodes = ids_create(0), .standing = standing};
	if (standing != NIL &&
		strcmp(json_text(json_get(json_root(llast(standing)), "code")), "opaque_function") == 0)
	{
		caveats->about_tables = llast(standing);
		caveats->standing = list_delete_last(standing);
	}
	return caveats;
}

/* The relation that a local name means, if it has the column that the name may end in. */
static Oid
relation_in_catalog(const char *name)
{
	List *parts;

	if (!SplitIdentifierString(pstrdup(name), '.', &parts) || list_length(parts) < 2)
		return InvalidOid;

	Oid relation = get_relname_relid(lsecond(parts), get_namespace_oid(linitial(parts), true));

	if (list_length(parts) > 2 && get_attnum(relation, lthird(parts)) == InvalidAttrNumber)
		return InvalidOid;
	return relation;
}

static bool
view_agrees(int64 artifact, Oid view)
{
	if (!OidIsValid(view))
		return false;

	/* A question must not wait for DDL, whose change has not been committed anyway. */
	if (!ConditionalLockRelationOid(view, AccessShareLock))
		return true;

	Jsonb *described = describe_view(view);

	UnlockRelationOid(view, AccessShareLock);
	return described != NULL &&
		   rows_bool(query_read(select_same_lineage, ARGS(arg_id(artifact), arg_jsonb(described))),
					 0, 0);
}

/* The artifact of a view or of a tracked table is named after it. */
static bool
artifact_agrees(const Edge *edge)
{
	const char *name = strchr(TextDatumGetCString(edge->values[ANSWER_SOURCE_ARTIFACT]), ':');

	if (name++ == NULL)
		return true;
	if (text_is(edge->values[ANSWER_BASIS], "view_definition"))
		return is_temp_name(name) ||
			   view_agrees(edge->semantic_artifact, relation_in_catalog(name));
	return !text_is(edge->values[ANSWER_BASIS], "tracked_statement") ||
		   !rows_bool(query_read(select_replaced,
								 ARGS(arg_text(name), arg_oid(relation_in_catalog(name)))),
					  0, 0);
}

static bool
artifact_is_current(Caveats *caveats, const Edge *edge)
{
	Datum *known = ids_enter(caveats->artifacts, edge->semantic_artifact);

	if (*known == NOT_COMPARED)
	{
		MemoryContext scratch =
			AllocSetContextCreate(CurrentMemoryContext, "incql lineage", ALLOCSET_DEFAULT_SIZES);
		MemoryContext outer = MemoryContextSwitchTo(scratch);

		*known = artifact_agrees(edge) ? AGREES : DISAGREES;
		MemoryContextSwitchTo(outer);
		MemoryContextDelete(scratch);
	}
	return *known == AGREES;
}

static bool
end_exists(Caveats *caveats, const Edge *edge, End end)
{
	Datum kind = edge->values[END_COLUMN(end, ANSWER_SOURCE_KIND)];
	Datum *known = ids_enter(caveats->nodes, edge->ends[end].id);

	if (*known == NOT_COMPARED)
	{
		char *name = TextDatumGetCString(edge->values[END_COLUMN(end, ANSWER_SOURCE_NAME)]);
		bool is_local = edge->nulls[END_COLUMN(end, ANSWER_SOURCE_NAMESPACE)] &&
						(text_is(kind, "relation") || text_is(kind, "field"));

		/* A temporary table is a node only where nothing is known of what filled it. */
		caveats->is_opaque |= is_local && is_temp_name(name);
		*known = !is_local || is_temp_name(name) || OidIsValid(relation_in_catalog(name))
					 ? AGREES
					 : DISAGREES;
	}
	return *known == AGREES;
}

static void
mark_outdated(Edge *edge, const Jsonb *reason)
{
	edge->values[ANSWER_STATUS] = CStringGetTextDatum("outdated");
	edge->nulls[ANSWER_STATUS] = false;
	edge->values[ANSWER_DIAGNOSTICS] =
		JsonbPGetDatum(json_concat(DatumGetJsonbP(edge->values[ANSWER_DIAGNOSTICS]),
								   diagnostics_array(list_make1((Jsonb *) reason))));
}

static bool
is_opaque_edge(const Edge *edge)
{
	ListCell *cell;

	if (VARSIZE_ANY_EXHDR(DatumGetPointer(edge->values[ANSWER_DIAGNOSTICS])) <= sizeof(uint32))
		return false;
	foreach(cell, json_elements(json_root(DatumGetJsonbP(edge->values[ANSWER_DIAGNOSTICS]))))
	{
		const char *code = json_text(json_get(lfirst(cell), "code"));

		if (strcmp(code, "opaque_function") == 0 || strcmp(code, "triggers_not_followed") == 0)
			return true;
	}
	return false;
}

void
caveats_check_edge(Walk *walk, Edge *edge)
{
	Caveats *caveats = walk->caveats;

	caveats->is_opaque = caveats->is_opaque || is_opaque_edge(edge);

	/* The catalog can speak only of the present. */
	if (walk->question->as_of != DT_NOEND)
		return;
	if (!artifact_is_current(caveats, edge))
	{
		caveats->is_outdated = true;
		mark_outdated(edge, diagnostic("lineage_outdated",
									   "The relation was changed, replaced or dropped after its "
									   "lineage was recorded.",
									   NULL));
	}
	else if (!text_is(edge->values[ANSWER_BASIS], "view_definition") &&
			 !(end_exists(caveats, edge, END_SOURCE) && end_exists(caveats, edge, END_TARGET)))
	{
		/* Tracked lineage leads through a job's dropped staging table on purpose. */
		caveats->is_outdated |= !text_is(edge->values[ANSWER_BASIS], "tracked_statement");
		mark_outdated(edge, diagnostic("not_in_catalog",
									   "A relation or column at one end does not exist.", NULL));
	}
}

void
caveats_note_node(Walk *walk, const text *name)
{
	Caveats *caveats = walk->caveats;

	if (caveats->about_tables == NULL || !OidIsValid(relation_in_catalog(text_to_cstring(name))))
		return;
	caveats->standing = lappend(caveats->standing, caveats->about_tables);
	caveats->about_tables = NULL;
}

List *
caveats_met(const Walk *walk)
{
	List *caveats = NIL;

	if (walk->caveats->is_outdated)
		caveats = lappend(caveats, diagnostic("lineage_outdated",
											  "The hops whose status is outdated no longer match "
											  "the catalog.",
											  "Record their lineage again, or turn on "
											  "incql.track_lineage."));
	if (walk->caveats->is_opaque)
		caveats = lappend(caveats,
						  diagnostic("passes_opaque",
									 "The answer passes a function, a trigger or a temporary table "
									 "that cannot be seen through, so it may be incomplete.",
									 "See the hops' diagnostics."));
	return list_concat(caveats, walk->caveats->standing);
}
