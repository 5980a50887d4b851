/*
 * Where the value for each of the target's columns comes from, and how it is to be spelled.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/bytes.h"
#include "common/json.h"
#include "common/subtransaction.h"
#include "common/relations.h"
#include "compare/sources.h"
#include "compare/tolerance.h"
#include "compare/user_sql.h"
#include "digest/encoded.h"
#include "digest/spell.h"
#include "repair/columns.h"

/* Ways to spell a value of one type so that another type of its family reads the same value. */
typedef enum Spelling
{
	AS_PRINTED,
	AS_COMPARED, /* without padding or trailing zeros, a real in full, a timestamp in its zone */
	AS_LOCAL_TIME,
	SPELLINGS
} Spelling;

typedef struct Fitting
{
	Value source;
	Oid type;
	int32 typmod;
	const Output *compared; /* NULL if any value that the type reads will do */
	Spelling spelling;
	Cell result;
} Fitting;

static bool
is_as_it_is(const Input *input, SideIndex side)
{
	return input->columns[side] != NULL &&
		   same_text(input->sql[side], quote_column(input->columns[side]));
}

/* NO_PLACE if the caller may not read the column. */
static int
carry(const Comparison *comparison, ColumnMatch *match, SideIndex side, char *column)
{
	/* The older rows of a key are told apart by their compared values alone. */
	if (column == NULL || (comparison->mode == MODE_LATEST && side == SOURCE) ||
		!fetch_can_carry(comparison, side, column))
		return NO_PLACE;
	match->carried[side] = lappend(match->carried[side], column);
	return list_length(comparison->values) + list_length(match->carried[side]) - 1;
}

static bool
is_in_unique_key(const TargetTable *table, const TargetColumn *column)
{
	ListCell *cell;

	foreach(cell, table->unique_keys)
		if (list_member_ptr(((UniqueKey *) lfirst(cell))->depends_on, column))
			return true;
	return false;
}

/*
 * The target numbers its own surrogate keys, and the source's could be taken there. And a column of
 * another kind of server may be ignored because it cannot be read, so it is tried only at need.
 */
static bool
is_copied_though_ignored(const Comparison *comparison, const TargetTable *table,
						 const TargetColumn *column)
{
	if (column->is_generated || (column->has_default && is_in_unique_key(table, column)))
		return false;
	return (comparison->sides[SOURCE].reader->capabilities & READER_TAKES_CONDITIONS) ||
		   (column->is_not_null && !column->has_default);
}

static int
place_of(const Comparison *comparison, const Input *input)
{
	ListCell *cell;

	foreach(cell, comparison->values)
		if (((Output *) lfirst(cell))->name == input->name)
			return foreach_current_index(cell);
	elog(ERROR, "column \"%s\" is not among the compared values", input->name);
}

/*
 * An expression on the source gives the value to write. One on the target cannot be undone. But if
 * the source has the same one, then copying its column gives the same result on both sides.
 */
static void
match_compared(const Comparison *comparison, const Input *input, TargetColumn *column,
			   ColumnMatch *match)
{
	int place = place_of(comparison, input);

	if (column != NULL)
		column->is_ignored = false;
	if (column != NULL && is_as_it_is(input, TARGET))
	{
		column->compared = list_nth(comparison->values, place);
		column->places[SOURCE] = column->places[TARGET] = place;
		match->written[place] = column;
		return;
	}

	/* An option has converted it to the source's form, whose text the column's own type reads. */
	if (column != NULL && same_text(input->unconverted[TARGET], quote_column(column->name)))
	{
		column->places[SOURCE] = place;
		match->written[place] = column;
		return;
	}

	bool is_mirrored = same_text(input->sql[SOURCE], input->sql[TARGET]);

	if (is_mirrored && column != NULL)
		column->places[SOURCE] = carry(comparison, match, SOURCE, input->columns[SOURCE]);
	if (!is_mirrored || (column != NULL && column->places[SOURCE] == NO_PLACE))
		match->insert_obstacle =
			psprintf("column \"%s\" is compared through an expression", input->name);
	else if (column != NULL && input_reads_column(input, TARGET) &&
			 list_length(expression_columns(input->sql[TARGET])) == 1)
		match->written[place] = column;
}

ColumnMatch
columns_match(const Comparison *comparison, TargetTable *table)
{
	ColumnMatch match = {.written =
							 palloc0(sizeof(TargetColumn *) * list_length(comparison->values)),
						 .reads_all = true};
	ListCell *cell;

	foreach(cell, comparison->inputs)
	{
		const Input *input = lfirst(cell);
		TargetColumn *column = target_column(table, input->columns[TARGET]);

		if (!input->is_ignored)
			match_compared(comparison, input, column, &match);
		else if (column != NULL && is_copied_though_ignored(comparison, table, column))
		{
			column->places[SOURCE] = carry(comparison, &match, SOURCE, input->columns[SOURCE]);
			column->zone = json_text(json_get(json_root(input->options), "assume_time_zone"));
		}
	}
	foreach(cell, table->columns)
	{
		TargetColumn *column = lfirst(cell);

		if (column->compared == NULL)
			column->places[TARGET] = carry(comparison, &match, TARGET, column->name);
		else if (column->compared->is_key)
			match.key = lappend(match.key, column);
		match.reads_all &= column->places[TARGET] != NO_PLACE;
	}
	if (list_length(match.key) != list_length(comparison->keys))
		match.key = NIL;
	return match;
}

static Cell
cell_of(Value value)
{
	return (Cell){true, value, value_output(value)};
}

Cell
cell_of_target(const Difference *difference, const TargetColumn *column)
{
	return column->places[TARGET] != NO_PLACE
			   ? cell_of(difference_value(difference, TARGET, column->places[TARGET]))
			   : (Cell){0};
}

static Field
encoded(Value value, const Output *compared)
{
	Rules rules = rules_from_json(json_root(compared->options));
	StringInfoData bytes;

	initStringInfo(&bytes);
	encode_value(encoder_create(value.type, &rules), value.datum, value.isnull, &bytes);
	return field_next(&FIELDS(bytes.data, bytes.len));
}

/* NULL if the value has no such spelling. */
static char *
spelled(const Fitting *fitting)
{
	Value source = fitting->source;

	if (fitting->spelling == AS_PRINTED)
		return value_output(source);
	if (fitting->compared == NULL)
		return NULL;
	if (fitting->spelling == AS_COMPARED)
		return spell_field(encoded(source, fitting->compared));

	char *zone = json_text(json_get(json_root(fitting->compared->options), "assume_time_zone"));

	if (zone == NULL || source.type != TIMESTAMPTZOID)
		return NULL;
	return value_output((Value){
		.type = TIMESTAMPOID,
		.datum = DirectFunctionCall2(timestamptz_zone, CStringGetTextDatum(zone), source.datum)});
}

static bool
compares_equal(Value a, Value b, const Output *compared)
{
	Field x = encoded(a, compared);
	Field y = encoded(b, compared);

	return (x.tag == y.tag && fields_equal(x.payload, y.payload)) ||
		   (!compared->is_key &&
			tolerance_allows(tolerances_of(&(Comparison){.values = list_make1((void *) compared)}),
							 x, y));
}

/* Reads the spelling as the column would. It raises if the column refuses it. */
static void
try_spelling(void *argument)
{
	Fitting *fitting = argument;
	char *text = spelled(fitting);
	Value stored = {.type = fitting->type};
	Oid input;
	Oid io_parameter;

	if (text == NULL)
		return;
	getTypeInputInfo(fitting->type, &input, &io_parameter);
	stored.datum = OidInputFunctionCall(input, text, io_parameter, fitting->typmod);
	if (fitting->compared == NULL || compares_equal(fitting->source, stored, fitting->compared))
		fitting->result = cell_of(stored);
}

/* A type that only the target's server has must be left to read the source's text there. */
static Oid
type_to_fit(const Difference *difference, const TargetColumn *column, Value source)
{
	if (column->places[TARGET] == NO_PLACE)
		return source.type;

	Oid type = kept_type(difference->kept[TARGET], column->places[TARGET]);

	return type != source.type && type == encoded_value_type() ? source.type : type;
}

/* No comparison says what an ignored column's timestamp means, so the option is applied here. */
static Value
in_assumed_zone(Value value, Oid type, const char *zone)
{
	PGFunction convert = value.type == TIMESTAMPOID && type == TIMESTAMPTZOID	? timestamp_zone
						 : value.type == TIMESTAMPTZOID && type == TIMESTAMPOID ? timestamptz_zone
																				: NULL;

	if (zone == NULL || convert == NULL || value.isnull)
		return value;
	return (Value){.type = type,
				   .datum = DirectFunctionCall2(convert, CStringGetTextDatum(zone), value.datum)};
}

/* A column that would round the value, or read another from its text, must not get it quietly. */
Cell
cell_of_source(const Difference *difference, const TargetColumn *column)
{
	if (column->places[SOURCE] == NO_PLACE)
		return (Cell){0};

	Value source = difference_value(difference, SOURCE, column->places[SOURCE]);
	Oid type = type_to_fit(difference, column, source);
	Fitting fitting = {.source = source,
					   .type = type,
					   .typmod = type == column->builtin_type ? column->typmod : -1,
					   .compared = column->compared};

	if (source.isnull && column->is_not_null && !column->is_generated)
		return (Cell){0};
	if (!source.isnull &&
		source_original(difference->comparison->sides[SOURCE].reader, source.type, source.datum))
		return (Cell){0};
	source = fitting.source = in_assumed_zone(source, type, column->zone);
	if (source.isnull || (type == source.type && fitting.typmod < 0))
		return cell_of(source);
	for (; !fitting.result.is_known && fitting.spelling < SPELLINGS; fitting.spelling++)
		(void) run_in_subtransaction(try_spelling, &fitting);
	return fitting.result;
}
