/*
 * incql.repair_sql(): planning each table, and writing the script around the steps.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "checks/catalog_members.h"
#include "common/arguments.h"
#include "common/arrays.h"
#include "common/json.h"
#include "common/subtransaction.h"
#include "compare/options.h"
#include "repair/plan.h"
#include "repair/statements.h"

typedef struct RepairOptions
{
	bool include_waived;
	bool fire_triggers;
} RepairOptions;

typedef struct Script
{
	ReturnSetInfo *result;
	const char *assertion;
	int64 statements;
	bool is_unaligned; /* the target follows the source, and is read at another instant */
	int tables_passed_over;
} Script;

typedef struct Member
{
	RepairPlan *plan;
	TableRepair *table;
	const Recorded *recorded;
} Member;

static RepairOptions
repair_options_parse(const Jsonb *given)
{
	JsonbValue *root = json_root(given);
	List *known = list_make2("include_waived", "fire_triggers");
	ListCell *cell;

	require_valid(root == NULL || json_is_object(root), "malformed options",
				  "Options are a JSON object.", "For example: {\"include_waived\": true}.");
	foreach(cell, json_members(root))
	{
		const JsonMember *member = lfirst(cell);

		require_valid(strings_position(known, member->key) >= 0,
					  psprintf("unrecognized option \"%s\"", member->key),
					  psprintf("The options here are: %s.", strings_join(known, ", ")),
					  suggestion(member->key, known, "The others are the recorded ones."));
		require_valid(member->value.type == jbvBool || member->value.type == jbvNull,
					  psprintf("invalid value for option \"%s\"", member->key),
					  "It takes true or false.", "Give it without quotes.");
	}
	return (RepairOptions){json_is_true(json_get(root, "include_waived")),
						   json_is_true(json_get(root, "fire_triggers"))};
}

static void
plan_rows(Comparison *comparison, void *argument)
{
	Member *member = argument;

	if (!member->recorded->is_member)
		refuse_obstacles(comparison);
	if (comparison->obstacles != NIL)
		repair_note(
			member->plan, member->table,
			psprintf("not repaired, since it cannot be compared. %s", obstacles_text(comparison)),
			0);
	else
		repair_add_changes(member->plan, member->table, member->recorded, comparison);
}

static TableRepair *
add_member(RepairPlan *plan, const Recorded *recorded)
{
	TableRepair *table = palloc(sizeof(TableRepair));

	*table = (TableRepair){.assertion = recorded->assertion,
						   .is_waived = strings_position(recorded->waived, "") >= 0};
	plan->tables = lappend(plan->tables, table);
	return table;
}

static void
note_error(RepairPlan *plan, TableRepair *table, const Recorded *recorded, ErrorData *error)
{
	if (error == NULL)
		return;
	if (!recorded_is_unreadable(recorded, error))
		ReThrowError(error);
	table->is_left_out = true;
	repair_note(plan, table, psprintf("not repaired: %s", error->message), 0);
}

static void
plan_table(RepairPlan *plan, Recorded *recorded)
{
	TableRepair *table = add_member(plan, recorded);
	Definition *definition = &recorded->definition;

	table->target = definition->in_schema ? definition->relations[TARGET] : NULL;
	if (table->is_waived)
		return;

	/*
	 * Scopes matter only for waivers. Without them, a row whose partition column has changed is
	 * updated, and not deleted and inserted.
	 */
	if (recorded->waived == NIL && definition_mode(definition) != MODE_AGGREGATE)
	{
		definition->partition_by = NIL;
		definition->buckets = 1;
	}
	note_error(plan, table, recorded,
			   recorded_read(recorded, plan_rows, &(Member){plan, table, recorded}));
	if (recorded->absent != SIDES)
		repair_note(plan, table,
					psprintf("not repaired, since %s does not exist",
							 definition->relations[recorded->absent]),
					0);
}

static void
plan_mends(void *argument)
{
	Member *member = argument;
	TableRepair *table = member->table;
	ListCell *cell;

	foreach(cell, catalog_member_mends(table->assertion, member->plan->steps != NIL))
	{
		const Mend *mend = lfirst(cell);

		if (strings_position(member->recorded->waived, catalog_scope(mend->kind, mend->label)) >= 0)
			table->is_waived = true;
		else if (mend->statement != NULL)
			table->mends = lappend(table->mends, psprintf("%s;", mend->statement));
		else
			repair_note(member->plan, table,
						psprintf("%s %s is not repaired", mend->kind, mend->label), 0);
	}
}

/* After the tables, since new rows may leave a sequence behind. */
static void
plan_catalog_member(RepairPlan *plan, const Recorded *recorded)
{
	TableRepair *table = add_member(plan, recorded);

	if (!table->is_waived)
		note_error(plan, table, recorded,
				   run_in_subtransaction(plan_mends, &(Member){plan, table, recorded}));
}

static bool
has_steps(const TableRepair *table)
{
	return table->steps > 0 && !table->is_left_out;
}

/* Two members that see the same rows, as a parent and its child do, would both repair them. */
static void
leave_out_overlaps(RepairPlan *plan)
{
	InternTable *by_id = intern_create();
	ListCell *cell;
	ListCell *id;

	foreach(cell, plan->tables)
	{
		TableRepair *table = lfirst(cell);

		if (has_steps(table))
			intern_bytes(by_id, linitial(table->tree), (int) strlen(linitial(table->tree)))
				->payload = table;
	}
	foreach(cell, plan->tables)
	{
		TableRepair *table = lfirst(cell);

		foreach(id, has_steps(table) ? table->tree : NIL)
		{
			Interned *other = intern_find(by_id, lfirst(id), (int) strlen(lfirst(id)));

			if (other == NULL || other->payload == table)
				continue;
			table->is_left_out = true;
			repair_note(plan, table,
						psprintf("not repaired, since it shares rows with %s; ask for another "
								 "repair after this one",
								 ((TableRepair *) other->payload)->assertion),
						0);
			break;
		}
	}
}

/*
 * A parent's rows include its children's, and its statements reach those. So it must wait for every
 * child that is not known to be equal: one that is waived, left out, or cannot be repaired.
 */
static void
heed_inheritance(RepairPlan *plan)
{
	InternTable *equal = intern_create();
	ListCell *cell;
	ListCell *other;

	foreach(cell, plan->tables)
	{
		const TableRepair *table = lfirst(cell);

		if (table->target != NULL && table->steps == 0 && table->notes == NIL && !table->is_waived)
			(void) intern_string(equal, table->target);
	}
	foreach(cell, plan->tables)
	{
		TableRepair *table = lfirst(cell);

		foreach(other, table->target != NULL ? table->children : NIL)
			if (has_steps(table) &&
				intern_find(equal, lfirst(other), (int) strlen(lfirst(other))) == NULL)
			{
				table->is_left_out = true;
				repair_note(plan, table,
							psprintf("not repaired, since it has the rows of %s, which differs or "
									 "is not compared",
									 (char *) lfirst(other)),
							0);
			}
		foreach(other, has_steps(table) ? table->parents : NIL)
			if (intern_find(equal, lfirst(other), (int) strlen(lfirst(other))) != NULL)
				repair_note(plan, table,
							psprintf("its parent %s is equal, so rows lie in the wrong table; ask "
									 "for another repair after this one",
									 (char *) lfirst(other)),
							0);
	}
}

static void
withdraw_steps(RepairPlan *plan)
{
	ListCell *cell;

	leave_out_overlaps(plan);
	heed_inheritance(plan);
	foreach(cell, plan->steps)
	{
		Step *step = lfirst(cell);

		if (step->table->is_left_out)
			step->is_active = false;
		else if (step->is_for_extra_row && step->table->keeps_extra_rows)
		{
			step->is_active = false;
			step->table->steps--;
			repair_note(plan, step->table,
						"they are extra, but may be the target's form of a row that cannot be "
						"inserted",
						1);
		}
	}
}

static void
write_statement(Script *script, const char *assertion, const char *statement)
{
	text *columns[] = {cstring_to_text(assertion), cstring_to_text(statement)};

	CHECK_FOR_INTERRUPTS();
	tuplestore_putvalues(script->result->setResult, script->result->setDesc,
						 (Datum[]){Int64GetDatum(++script->statements), PointerGetDatum(columns[0]),
								   PointerGetDatum(columns[1])},
						 (bool[]){false, false, false});
	pfree(columns[0]);
	pfree(columns[1]);
}

static void
write_statements(Script *script, const char *assertion, const List *statements)
{
	ListCell *cell;

	foreach(cell, statements)
		write_statement(script, assertion, lfirst(cell));
}

/* Both the one who asks for the script and the one who runs it must learn what it leaves undone. */
static void
write_notes(Script *script, const TableRepair *table)
{
	ListCell *cell;

	foreach(cell, table->notes)
	{
		const RepairNote *note = lfirst(cell);
		char *message =
			note->rows == 0
				? psprintf("%s: %s", table->assertion, note->text)
				: psprintf("%s: %lld %s not repaired: %s", table->assertion, (long long) note->rows,
						   note->rows == 1 ? "row is" : "rows are", note->text);

		ereport(WARNING, errmsg_internal("%s", message));
		write_statement(script, table->assertion, statement_warning(message));
	}
	if (table->is_waived)
		ereport(NOTICE, errmsg("%s: what is waived is left alone", table->assertion),
				errhint("The option include_waived repairs it too."));
}

static void
write_spilled(Script *script, const RepairPlan *plan, const Step *step, Spilled place)
{
	char *text = spill_read(plan->texts, place);

	write_statement(script, step->table->assertion, text);
	pfree(text);
}

static void
write_step(Script *script, const RepairPlan *plan, const Step *step)
{
	ListCell *cell;

	foreach(cell, step->preconditions)
		if (!((Precondition *) lfirst(cell))->reference->is_suspended)
			write_spilled(script, plan, step, ((Precondition *) lfirst(cell))->text);
	write_spilled(script, plan, step, step->text);
}

static void
write_rows(Script *script, const RepairPlan *plan, const List *steps, RepairOptions options,
		   bool has_mends)
{
	List *silenced = NIL;
	List *dropped = NIL;
	bool defers = false;
	ListCell *cell;

	foreach(cell, options.fire_triggers ? NIL : plan->tables)
		if (has_steps(lfirst(cell)) && ((TableRepair *) lfirst(cell))->disable != NIL)
			silenced = lappend(silenced, lfirst(cell));
	foreach(cell, plan->references)
	{
		Reference *reference = lfirst(cell);

		defers |= reference->is_suspended && reference->can_defer;
		if (reference->is_suspended && !reference->can_defer)
			dropped = lappend(dropped, reference);
	}

	foreach(cell, silenced)
		write_statements(script, ((TableRepair *) lfirst(cell))->assertion,
						 ((TableRepair *) lfirst(cell))->disable);
	foreach(cell, dropped)
		write_statement(script, ((Reference *) lfirst(cell))->table->assertion,
						((Reference *) lfirst(cell))->drop);
	if (defers)
		write_statement(script, script->assertion, "SET CONSTRAINTS ALL DEFERRED;");
	foreach(cell, steps)
		write_step(script, plan, lfirst(cell));

	/* A table with checks still pending cannot be altered. */
	if (defers || silenced != NIL || dropped != NIL || has_mends)
		write_statement(script, script->assertion, "SET CONSTRAINTS ALL IMMEDIATE;");
	foreach(cell, dropped)
		write_statements(script, ((Reference *) lfirst(cell))->table->assertion,
						 ((Reference *) lfirst(cell))->add);
	foreach(cell, silenced)
		write_statements(script, ((TableRepair *) lfirst(cell))->assertion,
						 ((TableRepair *) lfirst(cell))->enable);
}

static void
write_script(Script *script, RepairPlan *plan, RepairOptions options)
{
	List *steps = repair_order(plan);
	bool has_mends = false;
	ListCell *cell;

	foreach(cell, plan->tables)
	{
		write_notes(script, lfirst(cell));
		has_mends |= ((TableRepair *) lfirst(cell))->mends != NIL;
	}
	if (script->tables_passed_over > 0)
		ereport(NOTICE,
				errmsg("%s: tables that passed the live check are left alone", script->assertion),
				errhint("If one has gone wrong since, check again first."));
	if (steps != NIL && script->is_unaligned)
		write_statement(script, script->assertion,
						statement_warning("if the source was being written to when this repair was "
										  "made, it may undo changes that were on their way; "
										  "check again afterwards"));
	if (steps != NIL || has_mends)
		write_statement(script, script->assertion, statement_settings);
	if (steps != NIL)
		write_rows(script, plan, steps, options, has_mends);

	/* By their names, the sequences come last. That is as well, since no rollback undoes setval().
	 */
	foreach(cell, plan->tables)
		write_statements(script, ((TableRepair *) lfirst(cell))->assertion,
						 ((TableRepair *) lfirst(cell))->mends);
}

static Datum
repair_sql(PG_FUNCTION_ARGS)
{
	Script script = {.result = (ReturnSetInfo *) fcinfo->resultinfo,
					 .assertion = required_text(fcinfo, 0, "assertion")};
	RepairOptions options = repair_options_parse(optional_jsonb(fcinfo, 1));
	RepairPlan plan = {.memory = CurrentMemoryContext,
					   .texts = spill_begin(),
					   .references_by_id = intern_create()};
	List *catalog_members = NIL;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, recorded_checks(script.assertion, "repair_sql"))
	{
		Recorded *recorded = lfirst(cell);

		if (!options.include_waived)
			recorded_load_state(recorded);
		if (!recorded->compares_rows)
		{
			catalog_members = lappend(catalog_members, recorded);
			continue;
		}

		/* A healthy table then differs by what is on its way, and to repair that would spoil it. */
		script.is_unaligned = recorded->is_live && !recorded->is_aligned;
		if (script.is_unaligned && recorded_has_passed(recorded))
			script.tables_passed_over++;
		else
			plan_table(&plan, recorded);
	}
	withdraw_steps(&plan);
	foreach(cell, catalog_members)
		plan_catalog_member(&plan, lfirst(cell));
	write_script(&script, &plan, options);
	spill_end(plan.texts);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(incql_repair_sql);
Datum
incql_repair_sql(PG_FUNCTION_ARGS)
{
	return recorded_call(repair_sql, fcinfo);
}
