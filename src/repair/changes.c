/*
 * From the rows that differ to the steps of a repair.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "compare/inputs.h"
#include "compare/user_sql.h"
#include "digest/encode.h"
#include "repair/plan.h"
#include "repair/statements.h"

/* Looser than any key's equality that we know of. See the README. */
static const Rules key_rules = {
	.trim_trailing_spaces = true, .case_insensitive = true, .justify_interval = true};

typedef struct Planner
{
	RepairPlan *plan;
	TableRepair *repair;
	InternTable *waived;
	const Comparison *comparison;
	TargetTable *table;
	ColumnMatch match;
	bool filter_is_blind;	/* the target's filter reads a column that is not compared */
	bool may_hide_partners; /* see filter_may_hide_partners() */
	bool has_inserts;
	const char *dropped_column; /* an ignored one, whose value a delete takes along */
} Planner;

/* What a step does to a row. An insert has no old cells, and a delete no new ones. */
typedef struct Change
{
	const Cell *old;
	const Cell *new;
	const Cell *assigned; /* by an update; NULL for the others */
} Change;

void
repair_note(RepairPlan *plan, TableRepair *table, const char *text, int64 rows)
{
	ListCell *cell;

	foreach(cell, table->notes)
		if (strcmp(((RepairNote *) lfirst(cell))->text, text) == 0)
		{
			((RepairNote *) lfirst(cell))->rows += rows;
			return;
		}

	MemoryContext outer = MemoryContextSwitchTo(plan->memory);
	RepairNote *note = palloc(sizeof(RepairNote));

	*note = (RepairNote){pstrdup(text), rows};
	table->notes = lappend(table->notes, note);
	MemoryContextSwitchTo(outer);
}

static List *
copy_strings(const List *strings)
{
	List *copy = NIL;
	ListCell *cell;

	foreach(cell, strings)
		copy = lappend(copy, pstrdup(lfirst(cell)));
	return copy;
}

static Reference *
reference_for(const Planner *planner, const ForeignKey *key)
{
	RepairPlan *plan = planner->plan;
	Interned *entry = intern_bytes(plan->references_by_id, key->id, (int) strlen(key->id));

	if (entry->payload == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(plan->memory);
		Reference *reference = entry->payload = palloc(sizeof(Reference));

		*reference = (Reference){.table = planner->repair,
								 .can_defer = key->can_defer,
								 .drop = pstrdup(key->drop),
								 .add = copy_strings(key->add)};
		plan->references = lappend(plan->references, reference);
		MemoryContextSwitchTo(outer);
	}
	return entry->payload;
}

/* 0 if the row has no value for the key that another row could match. */
static uint64
key_value(const char *key, const List *columns, const Cell *row, bool nulls_match)
{
	StringInfoData bytes;
	ListCell *each;

	if (row == NULL)
		return 0;
	initStringInfo(&bytes);
	appendStringInfoString(&bytes, key);
	foreach(each, columns)
	{
		const Cell *cell = &row[((TargetColumn *) lfirst(each))->number];

		if (!cell->is_known || (cell->value.isnull && !nulls_match))
			return 0;
		encode_value(encoder_create(cell->value.type, &key_rules), cell->value.datum,
					 cell->value.isnull, &bytes);
	}
	return hash_bytes_extended((unsigned char *) bytes.data, bytes.len, 0) | 1;
}

static bool
touches(const Change *change, const List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
		if (change->assigned == NULL ||
			change->assigned[((TargetColumn *) lfirst(cell))->number].is_known)
			return true;
	return false;
}

/* Of the latest step. */
static void
add_use(RepairPlan *plan, Use use, Reference *reference, uint64 value)
{
	if (value == 0)
		return;

	MemoryContext outer = MemoryContextSwitchTo(plan->memory);
	KeyUse *key_use = palloc(sizeof(KeyUse));

	*key_use = (KeyUse){value, reference, list_length(plan->steps) - 1, use};
	plan->uses = lappend(plan->uses, key_use);
	MemoryContextSwitchTo(outer);
}

static Spilled
keep_text(RepairPlan *plan, const char *text)
{
	return spill_write(plan->texts, text, strlen(text));
}

/* If it is not compared, we cannot tell whether an update changes it. */
static bool
has_unseen_generated_column(const List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
		if (((TargetColumn *) lfirst(cell))->is_generated &&
			((TargetColumn *) lfirst(cell))->compared == NULL)
			return true;
	return false;
}

static void
add_foreign_key_uses(const Planner *planner, const ForeignKey *key, const Change *change,
					 Step *step)
{
	RepairPlan *plan = planner->plan;
	Reference *reference = reference_for(planner, key);
	uint64 referred = key->referring ? key_value(key->id, key->referring, change->old, false) : 0;

	if (touches(change, key->referring))
	{
		add_use(plan, USE_STOPS_REFERRING, reference, referred);
		add_use(plan, USE_REFERS, reference,
				key_value(key->id, key->referring, change->new, false));
	}

	uint64 departing = key_value(key->id, key->referenced, change->old, false);

	if (touches(change, key->referenced))
	{
		add_use(plan, USE_DEPARTS, reference, departing);
		add_use(plan, USE_ARRIVES, reference,
				key_value(key->id, key->referenced, change->new, false));
	}
	else if (!has_unseen_generated_column(key->referenced))
		return;

	/* Before 15, an update that moves a row to another partition acts as a delete. */
	if (departing == 0 ||
		!(key->acts_on_delete || (step->kind == STEP_UPDATE && key->acts_on_update)))
		return;

	/* A row that refers to itself may go. */
	char *text =
		statement_require_unreferenced(planner->table, key, change->old, referred == departing);
	MemoryContext outer = MemoryContextSwitchTo(plan->memory);
	Precondition *precondition = palloc(sizeof(Precondition));

	*precondition = (Precondition){reference, keep_text(plan, text)};
	step->preconditions = lappend(step->preconditions, precondition);
	MemoryContextSwitchTo(outer);
}

static Step *
add_step(const Planner *planner, Change change, const char *text)
{
	RepairPlan *plan = planner->plan;
	MemoryContext outer = MemoryContextSwitchTo(plan->memory);
	Step *step = palloc(sizeof(Step));
	ListCell *cell;

	*step = (Step){.table = planner->repair,
				   .text = keep_text(plan, text),
				   .kind = change.new == NULL	? STEP_DELETE
						   : change.old == NULL ? STEP_INSERT
												: STEP_UPDATE,
				   .is_active = true};
	plan->steps = lappend(plan->steps, step);
	planner->repair->steps++;
	MemoryContextSwitchTo(outer);

	foreach(cell, planner->table->unique_keys)
	{
		const UniqueKey *key = lfirst(cell);

		if (!touches(&change, key->depends_on))
			continue;
		add_use(plan, USE_GIVES_UP, NULL,
				key_value(key->id, key->columns, change.old, key->nulls_conflict));
		add_use(plan, USE_TAKES, NULL,
				key_value(key->id, key->columns, change.new, key->nulls_conflict));
	}
	foreach(cell, planner->table->foreign_keys)
		add_foreign_key_uses(planner, lfirst(cell), &change, step);
	return step;
}

static Cell *
empty_row(const Planner *planner)
{
	return palloc0(sizeof(Cell) * list_length(planner->table->columns));
}

static Cell *
target_row(const Planner *planner, const Difference *difference)
{
	Cell *row = empty_row(planner);
	ListCell *cell;

	foreach(cell, planner->table->columns)
		row[foreach_current_index(cell)] = cell_of_target(difference, lfirst(cell));
	return row;
}

static char *
does_not_fit(const TargetColumn *column)
{
	return psprintf("column \"%s\" cannot hold the source's value", column->name);
}

/* The columns by which an insert can tell that its row has been added in the meantime. */
static List *
columns_to_count_by(const Planner *planner, const Cell *row)
{
	const Comparison *comparison = planner->comparison;
	List *compared = NIL;
	ListCell *cell;

	if (identifying_key(planner->table, row) != NULL || planner->filter_is_blind)
		return NIL;
	/* Otherwise the same key may rightly be in another partition, or outside the filter. */
	if (planner->match.key != NIL && comparison->partitions == NIL &&
		comparison->sides[TARGET].filter == NULL)
		return planner->match.key;
	foreach(cell, planner->table->columns)
		if (!((TargetColumn *) lfirst(cell))->is_ignored)
			compared = lappend(compared, lfirst(cell));
	return compared;
}

static void
plan_insert(Planner *planner, const Difference *difference)
{
	Cell *row = empty_row(planner);
	const char *obstacle = planner->match.insert_obstacle;
	bool may_be_extra_too = planner->match.key == NIL;
	ListCell *cell;

	foreach(cell, planner->table->columns)
	{
		const TargetColumn *column = lfirst(cell);

		row[column->number] = cell_of_source(difference, column);
		if (row[column->number].is_known || column->is_generated ||
			planner->match.insert_obstacle != NULL)
			continue;
		if (!column->is_ignored)
			obstacle = does_not_fit(column);
		else if (column->is_not_null && !column->has_default)
			obstacle = psprintf("the ignored column \"%s\" needs a value", column->name);
		else if (column->places[SOURCE] != NO_PLACE &&
				 !difference_value(difference, SOURCE, column->places[SOURCE]).isnull)
			repair_note(
				planner->plan, planner->repair,
				psprintf("%s, and is ignored, so a new row goes without", does_not_fit(column)), 0);
		may_be_extra_too |= list_member_ptr(planner->match.key, column);
	}
	if (obstacle != NULL)
	{
		repair_note(planner->plan, planner->repair, obstacle, 1);
		/* The target's form of this row may be among the extra ones, and would be lost. */
		planner->repair->keeps_extra_rows |= may_be_extra_too;
		return;
	}
	if (planner->filter_is_blind)
		repair_note(planner->plan, planner->repair,
					"the target's filter reads a column that is not compared, so a new row may not "
					"pass it",
					0);
	planner->has_inserts = true;
	(void) add_step(planner, (Change){.new = row},
					statement_insert(planner->table, row, columns_to_count_by(planner, row),
									 difference->namesakes));
}

/* Sets the cells that an update assigns. Returns whether there are any. */
static bool
assign_changed(const Planner *planner, const Difference *difference, Cell *assigned)
{
	const char *obstacle = NULL;
	const char *derived = NULL; /* no obstacle, if what it is derived from is being put right */
	bool assigns = false;

	for (int place = -1; (place = bms_next_member(difference->changed, place)) >= 0;)
	{
		const TargetColumn *column = planner->match.written[place];
		const char *name = ((Output *) list_nth(planner->comparison->values, place))->name;

		if (column == NULL)
		{
			obstacle = psprintf("column \"%s\" is compared through an expression", name);
			continue;
		}
		assigned[column->number] = cell_of_source(difference, column);
		if (column->is_generated)
			derived = psprintf("column \"%s\" is generated", column->name);
		else if (!assigned[column->number].is_known)
			obstacle = does_not_fit(column);
		else
			assigns = true;
	}
	if (obstacle != NULL || !assigns)
		repair_note(planner->plan, planner->repair, obstacle != NULL ? obstacle : derived, 1);
	return assigns;
}

static void
plan_update(const Planner *planner, const Difference *difference)
{
	const TargetTable *table = planner->table;
	Cell *assigned = empty_row(planner);
	Cell *new = empty_row(planner);
	bool must_split = false;
	bool may_conflict = false;
	ListCell *cell;

	if (!assign_changed(planner, difference, assigned))
		return;

	Change change = {target_row(planner, difference), new, assigned};

	foreach(cell, table->columns)
	{
		int i = foreach_current_index(cell);

		new[i] = assigned[i].is_known ? assigned[i] : change.old[i];
		/* UPDATE has no OVERRIDING SYSTEM VALUE. */
		must_split |= assigned[i].is_known && ((TargetColumn *) lfirst(cell))->is_always_identity;
	}
	foreach(cell, table->unique_keys)
		may_conflict |= touches(&change, ((UniqueKey *) lfirst(cell))->depends_on);

	bool can_split = (must_split || may_conflict) && planner->match.reads_all;

	if (must_split && !can_split)
		repair_note(planner->plan, planner->repair,
					"an identity column differs, and not all of the row can be read to replace it",
					1);
	if (!must_split)
		add_step(planner, change, statement_update(table, change.old, assigned))->can_split =
			can_split;
	if (!can_split)
		return;
	add_step(planner, (Change){.old = change.old}, statement_delete(table, change.old))->is_active =
		must_split;
	add_step(planner, (Change){.new = new}, statement_insert(table, new, NIL, 0))->is_active =
		must_split;
}

static void
plan_delete(Planner *planner, const Difference *difference)
{
	Cell *old = target_row(planner, difference);
	ListCell *cell;

	add_step(planner, (Change){.old = old}, statement_delete(planner->table, old))
		->is_for_extra_row = true;
	foreach(cell, planner->table->columns)
	{
		const TargetColumn *column = lfirst(cell);

		if (column->is_ignored && !column->is_generated && column->places[SOURCE] == NO_PLACE &&
			!(old[column->number].is_known && old[column->number].value.isnull))
			planner->dropped_column = column->name;
	}
}

static bool
plan_difference(const Difference *difference, void *argument)
{
	Planner *planner = argument;
	const char *scope = difference->partition->scope;

	if (intern_find(planner->waived, scope, (int) strlen(scope)) != NULL)
		planner->repair->is_waived = true;
	else if (planner->table->obstacle != NULL)
		repair_note(planner->plan, planner->repair, planner->table->obstacle, 1);
	else if (difference->rows[TARGET] == NULL)
		plan_insert(planner, difference);
	else if (difference->rows[SOURCE] != NULL)
		plan_update(planner, difference);
	else if (planner->may_hide_partners)
		repair_note(planner->plan, planner->repair,
					"they are extra, but the source may have their keys outside its filter", 1);
	else
		plan_delete(planner, difference);
	return true;
}

static bool
has_unequal_digests(const PairScan *scan)
{
	ListCell *cell;

	foreach(cell, scan->partitions)
		if (!digests_equal(&((Partition *) lfirst(cell))->digests[SOURCE],
						   &((Partition *) lfirst(cell))->digests[TARGET]))
			return true;
	return false;
}

static char *
obstacle_of_mode(const Comparison *comparison)
{
	bool target_has_order = comparison->mode == MODE_LATEST;
	ListCell *cell;

	foreach(cell, comparison->order_by)
		target_has_order &= ((Input *) lfirst(cell))->sql[TARGET] != NULL;
	return comparison->mode == MODE_AGGREGATE ? "only aggregates are compared"
		   : comparison->mode == MODE_ORDERED ? "rows are compared by their position"
		   : target_has_order				  ? "only the target's latest rows are compared"
											  : NULL;
}

static bool
filter_is_blind(const Comparison *comparison, const TargetTable *table)
{
	const char *filter = comparison->sides[TARGET].filter;
	ListCell *cell;

	foreach(cell, filter != NULL ? expression_columns(filter) : NIL)
		if (target_column(table, lfirst(cell)) != NULL &&
			target_column(table, lfirst(cell))->compared == NULL)
			return true;
	return false;
}

/*
 * With a filter on both sides, such as one by the time of the last change, the target is meant to
 * have rows outside it too. A row that has left the source's filter then looks extra, though it
 * has only changed. That cannot happen if the key alone decides.
 */
static bool
filter_may_hide_partners(const Comparison *comparison)
{
	const char *filter = comparison->sides[SOURCE].filter;
	List *key = NIL;
	ListCell *cell;

	if (filter == NULL || comparison->sides[TARGET].filter == NULL || comparison->keys == NIL)
		return false;
	foreach(cell, comparison->keys)
	{
		const Input *input = input_find(comparison, ((Output *) lfirst(cell))->name);

		if (input != NULL && input->columns[SOURCE] != NULL)
			key = lappend(key, input->columns[SOURCE]);
	}
	foreach(cell, expression_columns(filter))
		if (strings_position(key, lfirst(cell)) < 0)
			return true;
	return false;
}

static void
keep_table(RepairPlan *plan, TableRepair *repair, const TargetTable *table)
{
	MemoryContext outer = MemoryContextSwitchTo(plan->memory);

	repair->tree = copy_strings(table->tree);
	repair->children = copy_strings(table->children);
	repair->parents = copy_strings(table->parents);
	repair->disable = copy_strings(table->disable);
	repair->enable = copy_strings(table->enable);
	MemoryContextSwitchTo(outer);
	if (table->is_foreign && repair->steps > 0)
		repair_note(
			plan, repair,
			"the target is a foreign table, so the other server's keys and triggers are not "
			"taken into account",
			0);
}

/* Rows that bring their own numbers leave a sequence behind. A set of tables has a member for that.
 */
static void
advance_sequences(const Planner *planner)
{
	ListCell *cell;

	if (planner->repair->steps == 0 || planner->comparison->definition->in_schema)
		return;
	foreach(cell, planner->table->columns)
	{
		const TargetColumn *column = lfirst(cell);

		if (column->sequence == NULL || column->places[SOURCE] == NO_PLACE)
			continue;

		char *text = statement_advance_sequence(planner->table, column);
		MemoryContext outer = MemoryContextSwitchTo(planner->plan->memory);

		planner->repair->mends = lappend(planner->repair->mends, pstrdup(text));
		MemoryContextSwitchTo(outer);
	}
}

void
repair_add_changes(RepairPlan *plan, TableRepair *repair, const Recorded *recorded,
				   Comparison *comparison)
{
	PairScan *scan = recorded_survey(recorded, comparison);
	ListCell *cell;

	if (!has_unequal_digests(scan))
		return;

	Planner planner = {.plan = plan,
					   .repair = repair,
					   .waived = intern_create(),
					   .comparison = comparison,
					   .table = target_describe(comparison->sides[TARGET].reader)};

	foreach(cell, recorded->waived)
		(void) intern_string(planner.waived, lfirst(cell));
	if (planner.table->obstacle == NULL)
		planner.table->obstacle = obstacle_of_mode(comparison);
	if (planner.table->obstacle == NULL)
	{
		planner.match = columns_match(comparison, planner.table);
		planner.filter_is_blind = filter_is_blind(comparison, planner.table);
		planner.may_hide_partners = filter_may_hide_partners(comparison);
	}
	differences_to_repair(scan, planner.match.carried, plan_difference, &planner);
	if (comparison->keys == NIL && planner.has_inserts && planner.dropped_column != NULL)
		repair_note(plan, repair,
					psprintf("there is no key, so a changed row is replaced, and loses its value "
							 "in the ignored column \"%s\"",
							 planner.dropped_column),
					0);
	keep_table(plan, repair, planner.table);
	advance_sequences(&planner);
}
