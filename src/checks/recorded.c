/*
 * Reading the rows of a recorded comparison again, outside any run.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "checks/recorded.h"
#include "common/arrays.h"
#include "common/json.h"
#include "common/subtransaction.h"
#include "common/user_tables.h"
#include "compare/strategies.h"
#include "run/live.h"
#include "run/trust.h"

typedef struct Reading
{
	Recorded *recorded;
	void (*work)(Comparison *, void *);
	void *argument;
	List *readers;
} Reading;

static void
load_comparison(Recorded *recorded, const Jsonb *stored)
{
	Rows *rows = query_write("SELECT profile FROM incql_internal.comparison_to_rerun($1)",
							 ARGS(arg_text(recorded->assertion)));
	Definition *definition = &recorded->definition;

	require_trusted_revision(recorded->assertion);
	*definition = definition_from_json(stored);
	definition->equality = equality_to_use(json_parse("{}"), rows_text(rows, 0, 0));
}

static void
align_if_live(const char *assertion, const List *checks)
{
	Rows *last = query_write(
		"SELECT r.id FROM incql_internal.find_assertion($1) a, incql_internal.latest_run(a.id) r",
		ARGS(arg_text(assertion)));
	int64 run = last->count > 0 ? rows_int8(last, 0, 0) : 0;
	bool is_live = run_is_live(run);
	bool has_tried = !is_live;
	bool is_aligned = false;
	ListCell *cell;

	foreach(cell, checks)
	{
		Recorded *recorded = lfirst(cell);
		char *const *relations = recorded->definition.relations;

		if (recorded->compares_rows && !has_tried)
			has_tried = live_align_again(run, list_make2(relations[SOURCE], relations[TARGET]),
										 &is_aligned);
		recorded->is_live = is_live;
		recorded->is_aligned = is_aligned;
	}
}

List *
recorded_definitions(const char *assertion, const char *function)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.recorded_checks($1, $2)",
							 ARGS(arg_text(assertion), arg_text(function)));
	List *checks = NIL;

	for (int i = 0; i < rows->count; i++)
	{
		Recorded *recorded = palloc(sizeof(Recorded));

		CHECK_FOR_INTERRUPTS();
		*recorded = (Recorded){.assertion = rows_text(rows, i, 0),
							   .compares_rows = rows_bool(rows, i, 1),
							   .absent = SIDES};
		recorded->is_member = strcmp(recorded->assertion, assertion) != 0;
		if (recorded->compares_rows)
			load_comparison(recorded, rows_jsonb(rows, i, 2));
		checks = lappend(checks, recorded);
	}
	return checks;
}

List *
recorded_checks(const char *assertion, const char *function)
{
	List *checks = recorded_definitions(assertion, function);

	align_if_live(assertion, checks);

	/* Rows that refer to each other must be of one moment, or their repair would break a key. */
	if (list_length(checks) > 1 && held_log_position() == NULL)
		sandbox_hold_snapshot();
	return checks;
}

Datum
recorded_call(PGFunction work, FunctionCallInfo fcinfo)
{
	bool was_held = held_log_position() != NULL;
	volatile Datum result = 0;

	PG_TRY();
	{
		result = remote_scope_call(work, fcinfo);
	}
	PG_FINALLY();
	{
		if (!was_held)
			sandbox_release_snapshot();
	}
	PG_END_TRY();
	return result;
}

void
recorded_load_state(Recorded *recorded)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.recorded_scopes($1)",
							 ARGS(arg_text(recorded->assertion)));

	recorded->is_one_scope = rows_bool(rows, 0, 0);
	recorded->waived = rows_texts(rows, 0, 1);
}

bool
recorded_has_passed(const Recorded *recorded)
{
	return query_write("SELECT 1 FROM incql.project($1) WHERE depth = 0 AND outcome = 'passed'",
					   ARGS(arg_text(recorded->assertion)))
			   ->count > 0;
}

static void
resolve_and_work(void *argument)
{
	Reading *reading = argument;
	Comparison *comparison =
		comparison_resolve(&reading->recorded->definition, reading->readers, NULL);

	comparison->is_live = reading->recorded->is_aligned;
	comparison_inspect(comparison);
	reading->work(comparison, reading->argument);
}

static void
lock_and_read(void *argument)
{
	Reading *reading = argument;
	const Definition *definition = &reading->recorded->definition;

	for_each_side(side)
		if (definition_lacks_here(definition, side))
		{
			reading->recorded->absent = side;
			return;
		}
	for_each_side(side)
	{
		const char *name = definition->relations[side];
		Reader *reader = definition->in_schema ? reader_open_if_there(name) : reader_open(name);

		if (reader == NULL)
		{
			reading->recorded->absent = side;
			return;
		}
		reading->readers = lappend(reading->readers, reader);
	}
	sandbox_run(readers_relations(reading->readers), resolve_and_work, reading);
}

static void
read_and_unlock(void *reading)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql recorded", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	run_and_roll_back(lock_and_read, reading);
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
}

ErrorData *
recorded_read(Recorded *recorded, void (*work)(Comparison *, void *), void *argument)
{
	ErrorData *error =
		run_in_subtransaction(read_and_unlock, &(Reading){recorded, work, argument, NIL});

	/* The query holds the assertion's filters and expressions, which only auditors may see. */
	if (error != NULL)
	{
		error->internalquery = NULL;
		error->internalpos = 0;
		error->context = psprintf("while reading the rows of \"%s\"", recorded->assertion);
	}
	return error;
}

bool
recorded_is_unreadable(const Recorded *recorded, const ErrorData *error)
{
	return recorded->is_member && (error->sqlerrcode == ERRCODE_INSUFFICIENT_PRIVILEGE ||
								   error->sqlerrcode == ERRCODE_UNDEFINED_TABLE);
}

PairScan *
recorded_survey(const Recorded *recorded, Comparison *comparison)
{
	const Definition *definition = comparison->definition;
	Strategy strategy = comparison->mode == MODE_AGGREGATE ? AGGREGATE : PARTITION_DIGEST;

	/* A run folds the automatic buckets of a small table into one scope. */
	bool is_folded = recorded->is_one_scope && definition->buckets == 0;

	return scan_survey(
		comparison, (Selection){.buckets = is_folded ? 0 : strategy_buckets(strategy, definition)});
}

char *
obstacles_text(const Comparison *comparison)
{
	List *messages = NIL;
	ListCell *cell;

	foreach(cell, comparison->obstacles)
		messages = lappend(messages, json_text(json_get(json_root(lfirst(cell)), "message")));
	return strings_join(messages, "\n");
}

void
refuse_obstacles(const Comparison *comparison)
{
	if (comparison->obstacles != NIL)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH), errmsg("the relations cannot be compared"),
			errdetail("%s", obstacles_text(comparison)),
			errhint("%s", json_text(json_get(json_root(linitial(comparison->obstacles)), "hint"))));
}
