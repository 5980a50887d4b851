/*
 * Which of the target's sequences must have passed what.
 *
 * What matters is the next INSERT, so sequences are paired through the columns that they fill, and
 * by name only where that finds nothing. A sequence may fill several columns, and those may have
 * one sequence each on the other side. A column of the target that has no sequence on the source is
 * held against its own values.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/bytes.h"
#include "objects/sequences.h"

/* A column of the target, with one of its sequences. */
typedef struct Use
{
	Sequence *sequence;
	SequenceColumn *column;
} Use;

typedef struct Matching
{
	const Pairing *pairing;
	bool folds; /* in the round of pairing by name that is under way */
	List *sequences[SIDES];
	InternTable *uses[2]; /* lists of Use by column: by its exact names, and by its folded ones */
	InternTable *labels;
	Sequences result;
} Matching;

static void
keep_chosen_columns(const Pairing *pairing, Sequence *sequence)
{
	ListCell *cell;

	foreach(cell, sequence->columns)
	{
		const SequenceColumn *column = lfirst(cell);

		if (!pairing_chooses(pairing, sequence->side, column->schema, column->table))
			sequence->columns = foreach_delete_current(sequence->columns, cell);
	}
}

/* One that is owned goes with its table. */
static bool
is_chosen(const Pairing *pairing, const Sequence *sequence)
{
	return sequence->columns != NIL ||
		   (!sequence->is_owned &&
			pairing_chooses(pairing, sequence->side, sequence->schema, sequence->name));
}

static char *
column_key(bool folds, const char *schema, const char *table, const char *name)
{
	return NAMES_KEY(false, schema, NAMES_KEY(folds, table, name));
}

static void
index_uses(Matching *matching, Sequence *sequence)
{
	ListCell *cell;

	foreach(cell, sequence->columns)
	{
		SequenceColumn *column = lfirst(cell);
		Use *use = palloc(sizeof(Use));

		*use = (Use){sequence, column};
		for (int folds = false; folds <= true; folds++)
		{
			char *key = column_key(folds, column->schema, column->table, column->name);

			keyed_put(matching->uses[folds], key,
					  lappend(keyed_get(matching->uses[folds], key), use));
		}
	}
}

static void
list_side(Matching *matching, SideIndex side)
{
	const Pairing *pairing = matching->pairing;
	ListCell *cell;

	foreach(cell, sequences_of(pairing->catalogs[side]))
	{
		Sequence *sequence = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		sequence->side = side;
		keep_chosen_columns(pairing, sequence);

		/* A copy that still draws on the original's sequence has none of its own. */
		if (side == SOURCE ? !is_chosen(pairing, sequence)
						   : same_text(sequence->schema, pairing->schemas[SOURCE]))
			continue;
		matching->sequences[side] = lappend(matching->sequences[side], sequence);
		if (side == TARGET)
			index_uses(matching, sequence);
	}
}

static char *
key_by_name(const void *item, const void *argument)
{
	const Sequence *sequence = item;
	const Matching *matching = argument;

	return column_key(matching->folds,
					  pairing_target_schema(matching->pairing, sequence->side, sequence->schema),
					  NULL, sequence->name);
}

static bool
any_fills(const List *uses)
{
	ListCell *cell;

	foreach(cell, uses)
		if (((Use *) lfirst(cell))->column->is_filled)
			return true;
	return false;
}

/* The target's sequences for one of the source's columns. */
static List *
uses_on_target(const Matching *matching, const SequenceColumn *column)
{
	const Pairing *pairing = matching->pairing;
	const char *schema = pairing_target_schema(pairing, SOURCE, column->schema);
	const char *names[] = {
		row_text(pairing_table_option(pairing, column->schema, column->table, "column_map"),
				 column->name),
		column->name};
	bool may_fold = pairing_folds_columns(pairing, column->schema, column->table);
	List *uses = NIL;

	for (size_t i = 0; i < lengthof(names); i++)
		for (int folds = false; folds <= may_fold && uses == NIL && names[i] != NULL; folds++)
			uses = keyed_get(matching->uses[folds],
							 column_key(folds, schema, column->table, names[i]));
	return uses;
}

static SequenceCheck *
add_check(Matching *matching, const Sequence *sequence)
{
	const Pairing *pairing = matching->pairing;
	SequenceCheck *check = palloc0(sizeof(SequenceCheck));

	/* Between two schemas it is the bare name, on which 0.1.0's waivers rest. */
	check->label =
		pairing_label(pairing, sequence->side, sequence->schema,
					  pairing_is_of_schemas(pairing) ? sequence->name : label_part(sequence->name));
	while (keyed_get(matching->labels, check->label) != NULL)
		check->label = psprintf("%s.%s", side_names[sequence->side], check->label);
	keyed_put(matching->labels, check->label, check);
	matching->result.checks = lappend(matching->result.checks, check);
	return check;
}

static void
add_demand(SequenceCheck *check, Sequence *target, const SequenceColumn *column)
{
	SequenceDemand *demand = palloc(sizeof(SequenceDemand));

	*demand = (SequenceDemand){target, column,
							   .step = column != NULL ? target->step : check->source->step};
	check->demands = lappend(check->demands, demand);
	check->is_unreadable |= target->is_unreadable || (column != NULL && !column->is_readable);
	if (target->check == NULL)
		target->check = check;
}

static void
check_source_sequence(Matching *matching, Sequence *source)
{
	SequenceCheck *check = add_check(matching, source);
	List *targets = NIL;
	ListCell *column;
	ListCell *cell;

	check->source = source;
	foreach(column, source->columns)
	{
		List *uses = uses_on_target(matching, lfirst(column));
		bool is_filled = any_fills(uses);

		foreach(cell, uses)
		{
			const Use *use = lfirst(cell);

			if (use->column->is_filled != is_filled)
				continue;
			use->column->is_accounted_for = true;
			targets = list_append_unique_ptr(targets, use->sequence);
		}
	}
	if (targets == NIL && source->namesake != NULL)
		targets = list_make1(source->namesake);
	check->is_unreadable = source->is_unreadable && targets != NIL;
	foreach(cell, targets)
		add_demand(check, lfirst(cell), NULL);
}

static void
check_target_sequence(Matching *matching, Sequence *target)
{
	bool is_paired = target->check != NULL;
	ListCell *cell;

	foreach(cell, target->columns)
	{
		const SequenceColumn *column = lfirst(cell);
		char *key = column_key(false, column->schema, column->table, column->name);

		/* A sequence that its column only owns is presumably called by the application. */
		bool draws_on_it =
			column->is_filled || (!is_paired && !any_fills(keyed_get(matching->uses[false], key)));

		if (draws_on_it && column->holds_values && !column->is_accounted_for)
			add_demand(target->check != NULL ? target->check : add_check(matching, target), target,
					   column);
	}
	if (target->check == NULL && is_chosen(matching->pairing, target))
		matching->result.unchecked = lappend(matching->result.unchecked, target);
}

static int
compare_checks(const ListCell *a, const ListCell *b)
{
	return compare_utf8(((SequenceCheck *) lfirst(a))->label, ((SequenceCheck *) lfirst(b))->label);
}

Sequences
sequences_pair(const Pairing *pairing)
{
	Matching matching = {pairing, .uses = {intern_create(), intern_create()},
						 .labels = intern_create()};
	ListCell *cell;

	for_each_side(side)
		list_side(&matching, side);
	pair_by_key(matching.sequences, key_by_name, &matching);
	matching.folds = pairing->fold_names;
	pair_by_key(matching.sequences, key_by_name, &matching);
	foreach(cell, matching.sequences[SOURCE])
		check_source_sequence(&matching, lfirst(cell));
	foreach(cell, matching.sequences[TARGET])
		check_target_sequence(&matching, lfirst(cell));
	list_sort(matching.result.checks, compare_checks);
	return matching.result;
}
