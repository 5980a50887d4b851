/*
 * Statements that bring the target's sequences and definitions into line with the source's.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/relations.h"
#include "objects/large_objects.h"
#include "objects/mends.h"
#include "objects/sequences.h"
#include "objects/tokens.h"

/* A foreign key needs the key that it refers to. */
typedef enum Stage
{
	STAGE_COLUMNS,
	STAGE_KEYS,
	STAGE_FOREIGN_KEYS,
	STAGES
} Stage;

static List *
add_mend(List *mends, const char *kind, const char *label, char *statement)
{
	Mend *mend = palloc(sizeof(Mend));

	*mend = (Mend){kind, label, statement};
	return lappend(mends, mend);
}

/* "needed" is a SELECT of a position. A sequence that has passed it stays where it is. */
static char *
setval_statement(const Sequence *sequence, const char *needed)
{
	const char *name = quote_qualified_identifier(sequence->schema, sequence->name);

	return psprintf("SELECT pg_catalog.setval(%s, needed.last_value, needed.is_called)"
					" FROM (%s) needed, %s present WHERE %s",
					quote_literal_cstr(name), needed, name,
					sequence->step > 0 ? "(present.last_value, present.is_called)"
										 " < (needed.last_value, needed.is_called)"
									   : "(needed.last_value, present.is_called)"
										 " < (present.last_value, needed.is_called)");
}

static List *
add_demands_mend(List *mends, const SequenceCheck *check, const SequenceDemand *demand,
				 bool rows_will_change)
{
	DemandStatus status = demand_status(check, demand);
	char *statement = NULL;

	if (demand->column != NULL &&
		(status == DEMAND_LAGS || (status == DEMAND_MET && rows_will_change)))
		statement = setval_statement(demand->target, demand_column_query(demand));
	else if (status == DEMAND_LAGS)
	{
		SequencePosition remedy = demand_remedy(demand);

		statement =
			setval_statement(demand->target, psprintf("SELECT %lld AS last_value, %s AS is_called",
													  (long long) remedy.last_value,
													  remedy.is_called ? "true" : "false"));
	}
	else if (status == DEMAND_MET)
		return mends;
	return add_mend(mends, "sequence", check->label, statement);
}

List *
mends_of_sequences(const Pairing *pairing, bool rows_will_change)
{
	List *checks = sequences_pair(pairing).checks;
	List *mends = NIL;
	ListCell *cell;
	ListCell *each;

	sequences_read_positions(pairing, checks);
	foreach(cell, checks)
	{
		const SequenceCheck *check = lfirst(cell);

		if (check->is_unreadable || check->demands == NIL)
			mends = add_mend(mends, "sequence", check->label, NULL);
		else
			foreach(each, check->demands)
				mends = add_demands_mend(mends, check, lfirst(each), rows_will_change);
	}
	return mends;
}

static char *
alter_parent(const CatalogObject *part, bool alone, const char *action)
{
	const CatalogObject *parent = part->parent->partner;

	return psprintf("ALTER %s %s %s",
					object_is(parent, "domain") ? "DOMAIN"
					: alone						? "TABLE ONLY"
												: "TABLE",
					quote_qualified_identifier(parent->schema, parent->name), action);
}

static bool
is_valid(const CatalogObject *object)
{
	return row_is(json_get(object->row, "plain"), "valid");
}

/* A partitioned table's index is printed with ONLY, which would leave its partitions without. */
static char *
create_index(Inventory *inventory, const CatalogObject *index)
{
	char *sql = object_sql(inventory, index, "definition");
	List *tokens = tokens_parse(sql);
	const Token *only = token_at(tokens, tokens_find(tokens, 0, "ONLY"));

	if (only->kind == TOKEN_NONE)
		return sql;
	return psprintf("%.*s%s", only->start - 1, sql, sql + only->end);
}

/* A partition's column has a verdict of its own, so a default is set on each table alone. */
static char *
alter_column(Inventory *inventory, const ObjectVerdict *verdict)
{
	const CatalogObject *column = verdict->objects[SOURCE];
	const char *name = quote_column(column->partner->name);
	List *actions = NIL;
	bool alone = true;
	ListCell *cell;

	foreach(cell, verdict->properties)
	{
		const char *wanted = object_sql(inventory, column, "default");

		if (strcmp(lfirst(cell), "default") == 0 && wanted != NULL)
			actions = lappend(actions, psprintf("ALTER COLUMN %s SET DEFAULT %s", name, wanted));
		else if (strcmp(lfirst(cell), "nullability") == 0 &&
				 same_text(row_text(json_get(column->row, "plain"), "nullability"), "NOT NULL"))
		{
			actions = lappend(actions, psprintf("ALTER COLUMN %s SET NOT NULL", name));
			alone = false;
		}
		else
			return NULL;
	}
	return alter_parent(column, alone, strings_join(actions, ", "));
}

static char *
statement_for(Inventory *inventory, const ObjectVerdict *verdict)
{
	const CatalogObject *object = verdict->objects[SOURCE];
	bool is_missing = verdict->status == OBJECT_MISSING;

	if (object == NULL || object->parent == NULL)
		return NULL;
	if (object_is(object, "column") && !is_missing)
		return alter_column(inventory, verdict);
	if (object_is(object, "index") && is_missing && is_valid(object))
		return create_index(inventory, object);
	if (object_is(object, "constraint") && is_missing)
		return alter_parent(object, false,
							psprintf("ADD CONSTRAINT %s %s%s", quote_identifier(object->name),
									 object_sql(inventory, object, "definition"),
									 is_valid(object) ? "" : " NOT VALID"));
	if (object_is(object, "constraint") && is_valid(object) &&
		list_length(verdict->properties) == 1 &&
		strcmp(linitial(verdict->properties), "valid") == 0)
		return alter_parent(
			object, false,
			psprintf("VALIDATE CONSTRAINT %s", quote_identifier(object->partner->name)));
	return NULL;
}

static Stage
stage_of(const CatalogObject *object)
{
	const char *sql = object != NULL ? row_text(json_get(object->row, "sql"), "definition") : NULL;

	if (sql == NULL)
		return STAGE_COLUMNS;
	return token_is(token_at(tokens_parse(sql), 0), "FOREIGN") ? STAGE_FOREIGN_KEYS : STAGE_KEYS;
}

List *
mends_of_definitions(const Pairing *pairing, DefinitionsWanted wanted)
{
	Definitions *definitions = definitions_compare(pairing, wanted);
	Translation *translation = &definitions->inventory->translation;
	List *stages[STAGES] = {NIL};
	ListCell *cell;

	foreach(cell, definitions->verdicts)
	{
		const ObjectVerdict *verdict = lfirst(cell);
		const CatalogObject *object = verdict->objects[SOURCE];

		/* What a partition inherits comes with the statement for its table. */
		if (verdict->status == OBJECT_SAME ||
			(verdict->status == OBJECT_MISSING && row_is(object->row, "is_inherited")))
			continue;
		translation->met_missing = false;

		char *statement = statement_for(definitions->inventory, verdict);
		Stage stage = stage_of(object);

		stages[stage] = add_mend(stages[stage], verdict->kind, verdict->label,
								 translation->met_missing ? NULL : statement);
	}
	return list_concat(list_concat(stages[STAGE_COLUMNS], stages[STAGE_KEYS]),
					   stages[STAGE_FOREIGN_KEYS]);
}

List *
mends_of_large_objects(const Pairing *pairing, DefinitionsWanted wanted)
{
	LargeObjects *found = large_objects_compare(pairing, wanted);
	const LargeObjectTally *first =
		found->differing != NIL
			? linitial(found->differing)
			: &found->unreadable[found->unreadable[SOURCE].count > 0 ? SOURCE : TARGET];

	return first->count > 0 ? add_mend(NIL, "large_object", psprintf("%u", first->id), NULL) : NIL;
}
