/*
 * From a question's arguments to a walk, and the rows that say why an answer is empty or short.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/bytes.h"
#include "common/owner.h"
#include "common/pinned.h"
#include "graph/caveats.h"
#include "graph/implied.h"
#include "graph/walk.h"
#include "types/diagnostics.h"

#define LONGEST_NAME_ASKED 10000

#define DEPTH_LIMIT 1000
#define ROW_LIMIT 1000000

/* The arguments of incql_internal.walk(). */
typedef enum Argument
{
	ARGUMENT_NOUN,
	ARGUMENT_NAME,
	ARGUMENT_NODE_KINDS,
	ARGUMENT_NAMESPACE,
	ARGUMENT_DIRECTION,
	ARGUMENT_EDGE_KINDS,
	ARGUMENT_LAYERS,
	ARGUMENT_MAX_DEPTH,
	ARGUMENT_MAX_ROWS,
	ARGUMENT_GRAPH,
	ARGUMENT_AS_OF,
	ARGUMENT_DURING,
	ARGUMENT_IS_GENERAL,
	ARGUMENT_SKIPS_FIELDS,
	ARGUMENT_DESTINATION,
	ARGUMENT_ASSURANCE,
	ARGUMENT_OUTCOME
} Argument;

typedef enum MatchColumn
{
	MATCH_ID,
	MATCH_KIND,
	MATCH_NAMESPACE,
	MATCH_NAME,
	MATCH_OWNER_ID
} MatchColumn;

typedef struct Asking
{
	FunctionCallInfo fcinfo;
	ReturnSetInfo *result;
	Question question;
	const char *noun; /* what the name should be of */
} Asking;

static const char *const select_selection =
	"SELECT s, s.as_of, s.during, s.include, incql_internal.graph_rule()"
	" FROM incql_internal.check_question($1, $2, $3, $4), incql_internal.choose_evidence($5, $6, "
	"$7) s";

static const char *const select_matches =
	"SELECT * FROM incql_internal.find_nodes($1, $2, $3, $4, $5)";

static const char *const select_results = "SELECT * FROM incql_internal.result_hops($1, $2, $3)";

static Arg
passed_on(const Asking *asking, Argument position, Oid type)
{
	FunctionCallInfo fcinfo = asking->fcinfo;

	return arg_datum(type, PG_GETARG_DATUM(position), PG_ARGISNULL(position));
}

static int
bound(FunctionCallInfo fcinfo, Argument position, const char *name, int limit)
{
	require_argument(PG_ARGISNULL(position), name);
	if (PG_GETARG_INT32(position) < 1 || PG_GETARG_INT32(position) > limit)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is out of range: %d", name, PG_GETARG_INT32(position)),
				errdetail("Every question about the graph is bounded."),
				errhint("Give a number from 1 to %d.", limit));
	return PG_GETARG_INT32(position);
}

static bool
is_set(FunctionCallInfo fcinfo, Argument position)
{
	return !PG_ARGISNULL(position) && PG_GETARG_BOOL(position);
}

static void
read_question(Asking *asking)
{
	FunctionCallInfo fcinfo = asking->fcinfo;
	Question *question = &asking->question;
	char *direction = required_text(fcinfo, ARGUMENT_DIRECTION, "direction");
	Rows *chosen =
		query_read(select_selection,
				   ARGS(arg_text(direction), passed_on(asking, ARGUMENT_NODE_KINDS, TEXTARRAYOID),
						passed_on(asking, ARGUMENT_EDGE_KINDS, TEXTARRAYOID),
						passed_on(asking, ARGUMENT_LAYERS, TEXTARRAYOID),
						passed_on(asking, ARGUMENT_GRAPH, INT8OID),
						passed_on(asking, ARGUMENT_AS_OF, TIMESTAMPTZOID),
						passed_on(asking, ARGUMENT_DURING, TSTZRANGEOID)));
	bool isnull;

	asking->noun = required_text(fcinfo, ARGUMENT_NOUN, "noun");
	*question = (Question){
		.selection = arg_datum(TupleDescAttr(chosen->descriptor, 0)->atttypid,
							   rows_datum(chosen, 0, 0, &isnull), false),
		.as_of = rows_isnull(chosen, 0, 1) ? DT_NOEND
										   : DatumGetTimestampTz(rows_datum(chosen, 0, 1, &isnull)),
		.during = rows_isnull(chosen, 0, 2) ? NULL
											: DatumGetRangeTypeP(rows_datum(chosen, 0, 2, &isnull)),
		.families = rows_texts(chosen, 0, 3),
		.projection_rule = rows_datum(chosen, 0, 4, &isnull),
		.edge_kinds = optional_texts(fcinfo, ARGUMENT_EDGE_KINDS, "edge_kinds"),
		.layers = optional_texts(fcinfo, ARGUMENT_LAYERS, "layers"),
		.downstream = strcmp(direction, "upstream") != 0,
		.upstream = strcmp(direction, "downstream") != 0,
		.is_general = is_set(fcinfo, ARGUMENT_IS_GENERAL),
		.skips_fields = is_set(fcinfo, ARGUMENT_SKIPS_FIELDS),
		.max_depth = bound(fcinfo, ARGUMENT_MAX_DEPTH, "max_depth", DEPTH_LIMIT),
		.max_rows = bound(fcinfo, ARGUMENT_MAX_ROWS, "max_rows", ROW_LIMIT)};
	question->gives_every_run =
		question->is_general || question->skips_fields || question->during != NULL;
}

/* A row that is no hop. The node that it is about, if any, is shown as its source. */
static void
write_notice(const Asking *asking, const char *result, const Rows *matches, int match,
			 const List *reasons)
{
	Datum values[ANSWER_COLUMNS] = {[ANSWER_RESULT] = CStringGetTextDatum(result),
									[ANSWER_DIAGNOSTICS] =
										JsonbPGetDatum(diagnostics_array(reasons)),
									[ANSWER_PROJECTION_RULE] = asking->question.projection_rule};
	bool nulls[ANSWER_COLUMNS];

	memset(nulls, true, sizeof(nulls));
	nulls[ANSWER_RESULT] = nulls[ANSWER_DIAGNOSTICS] = nulls[ANSWER_PROJECTION_RULE] = false;
	for (int column = MATCH_ID; matches != NULL && column <= MATCH_NAME; column++)
		values[ANSWER_SOURCE_ID + column] =
			rows_datum(matches, match, column, &nulls[ANSWER_SOURCE_ID + column]);
	tuplestore_putvalues(asking->result->setResult, asking->result->setDesc, values, nulls);
}

static void
write_truncation(const Asking *asking, WalkEnding ending, List *caveats)
{
	const char *limit = ending == WALK_AT_MAX_DEPTH ? "max_depth" : "max_rows";
	int value =
		ending == WALK_AT_MAX_DEPTH ? asking->question.max_depth : asking->question.max_rows;

	write_notice(asking, "truncated", NULL, 0,
				 lcons(diagnostic(psprintf("%s_reached", limit),
								  psprintf("more evidence lies beyond %s %d", limit, value),
								  psprintf("Raise %s, or narrow the question.", limit)),
					   caveats));
}

/* The one node that a name means. Otherwise it writes why not, and returns NULL. */
static Rows *
resolve(const Asking *asking, const char *name, Arg node_kinds, Arg space)
{
	/* What is longer matches no node, cut or whole, and would be slow to take apart. */
	name = clip_to_bytes(name, LONGEST_NAME_ASKED);

	int max_rows = asking->question.max_rows;
	Rows *matches =
		query_read(select_matches, ARGS(asking->question.selection, arg_text(name), node_kinds,
										space, arg_int8((int64) max_rows + 1)));

	if (matches->count == 1)
		return matches;
	if (matches->count == 0)
		write_notice(asking, "no_evidence", NULL, 0,
					 lcons(diagnostic("no_node_matched",
									  psprintf("no selected evidence graph node matched %s %s",
											   asking->noun, name),
									  "Names match exactly. See incql.graph_nodes."),
						   standing_caveats(&asking->question)));
	for (int match = 0; match < Min(matches->count, max_rows); match++)
		write_notice(
			asking, "ambiguous", matches, match,
			list_make1(diagnostic("ambiguous_name",
								  psprintf("several nodes match %s %s", asking->noun, name),
								  psprintf("Ask for id:" INT64_FORMAT " to mean this one.",
										   rows_int8(matches, match, MATCH_ID)))));
	if (matches->count > max_rows)
		write_truncation(asking, WALK_AT_MAX_ROWS, NIL);
	return NULL;
}

static NodeKey
matched_node(const Rows *match)
{
	return (NodeKey){rows_int8(match, 0, MATCH_ID), rows_int8(match, 0, MATCH_OWNER_ID)};
}

static void
finish(const Asking *asking, Walk *walk, const Rows *start, const char *code, const char *message)
{
	walk_to_end(walk);

	/* A path that was found is whole, whatever else the search met on its way. */
	if (asking->question.destination != NULL && walk->has_evidence)
		return;

	List *caveats = caveats_met(walk);

	if (walk->ending != WALK_COMPLETE)
		write_truncation(asking, walk->ending, caveats);
	else if (!walk->has_evidence)
	{
		tuplestore_clear(walk->answer);
		write_notice(
			asking, "no_evidence", start, 0,
			lcons(diagnostic(code, message,
							 "The graph is open-world: this does not show that there is none."),
				  caveats));
	}
	else if (caveats != NIL)
		write_notice(asking, "incomplete", NULL, 0, caveats);
}

static void
answer_about_node(Asking *asking)
{
	FunctionCallInfo fcinfo = asking->fcinfo;
	char *destination = optional_text(fcinfo, ARGUMENT_DESTINATION);
	Rows *start = resolve(asking, required_text(fcinfo, ARGUMENT_NAME, asking->noun),
						  passed_on(asking, ARGUMENT_NODE_KINDS, TEXTARRAYOID),
						  passed_on(asking, ARGUMENT_NAMESPACE, TEXTOID));
	NodeKey destination_node;

	if (start == NULL)
		return;
	if (destination != NULL)
	{
		Rows *end =
			resolve(asking, destination, arg_datum(TEXTARRAYOID, (Datum) 0, true), arg_text(NULL));

		if (end == NULL)
			return;
		destination_node = matched_node(end);
		asking->question.destination = &destination_node;
	}

	Walk *walk = walk_begin(&asking->question, asking->result->setDesc, asking->result->setResult);
	char *name = rows_text(start, 0, MATCH_NAME);

	walk_start_at(walk, matched_node(start), cstring_to_text(name));
	finish(asking, walk, start, "no_edge_matched",
		   destination != NULL
			   ? psprintf("no selected evidence leads from %s to %s", name, destination)
			   : psprintf("no selected evidence answers this for %s %s", asking->noun, name));
	asking->question.destination = NULL;
}

static void
answer_about_results(Asking *asking)
{
	Rows *hops =
		query_read(select_results,
				   ARGS(asking->question.selection,
						passed_on(asking, ARGUMENT_ASSURANCE, extension_type("incql", "assurance")),
						passed_on(asking, ARGUMENT_OUTCOME, extension_type("incql", "outcome"))));
	Walk *walk = walk_begin(&asking->question, asking->result->setDesc, asking->result->setResult);

	for (int row = 0; row < hops->count; row++)
		walk_start_along(walk, implied_edge(hops, row));
	finish(asking, walk, NULL, "no_result_matched",
		   "no selected verification result has that assurance and outcome");
}

PG_FUNCTION_INFO_V1(incql_walk);
Datum
incql_walk(PG_FUNCTION_ARGS)
{
	Asking asking = {.fcinfo = fcinfo, .result = (ReturnSetInfo *) fcinfo->resultinfo};

	InitMaterializedSRF(fcinfo, 0);

	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql graph question", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller_memory = MemoryContextSwitchTo(memory);
	int nest_level = pin_search_path();

	/* Our queries have many branches and touch few rows: planning or compiling them would dominate.
	 */
	pin_setting("plan_cache_mode", "force_generic_plan");
	pin_setting("jit", "off");
	read_question(&asking);
	if (strcmp(asking.noun, "result") == 0)
		answer_about_results(&asking);
	else
		answer_about_node(&asking);
	unpin_settings(nest_level);
	MemoryContextSwitchTo(caller_memory);
	MemoryContextDelete(memory);
	return (Datum) 0;
}
