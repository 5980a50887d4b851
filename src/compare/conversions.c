/*
 * Bringing a column of two types into one.
 *
 * An option's conversion goes towards the type that can hold more. So what the migration has lost
 * on the way is still a difference: true equals 1, and a 2 that became true equals nothing.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/json.h"
#include "compare/conversions.h"
#include "compare/deparse.h"
#include "compare/inputs.h"
#include "compare/user_sql.h"
#include "compare/value_type.h"
#include "digest/encode.h"
#include "types/diagnostics.h"

/* In its SQL, the column is "?". */
typedef struct Conversion
{
	const char *option;
	const char *kinds[2]; /* as kind_of() names them */
	const char *sql[2];	  /* NULL for the one that stays as it is */
	bool rounds;		  /* the first, which would hide a loss if that were the source */
} Conversion;

static const Conversion conversions[] = {
	{"boolean_as_number", {"boolean", "number"}, {"CAST(? AS integer)"}, false},
	{"boolean_as_number", {"boolean", "bit"}, {"CAST(CAST(? AS integer) AS bit(1))"}, false},
	{"set_as_array", {"text", "array of text"}, {"string_to_array(CAST(? AS text), ',')"}, false},
	{"time_as_interval", {"time", "interval"}, {"CAST(? AS interval)"}, false},

	/* A real that was copied as text is the nearest double to its digits. The cast has a range. */
	{"double_as_real",
	 {"double precision", "real"},
	 {"CASE WHEN abs(?) BETWEEN 1e-45::float8 AND 3.4028235e38::float8"
	  " THEN CAST(CAST(? AS real) AS double precision) ELSE ? END"},
	 true},
	{"geometry_as_native",
	 {"bytes", "pg_catalog.point"},
	 {"incql_internal.geometry_text(?)", "CAST(? AS text)"},
	 false},
	{"geometry_as_native",
	 {"bytes", "pg_catalog.path"},
	 {"incql_internal.geometry_text(?)", "CAST(? AS text)"},
	 false},
};

/* The type's family, but for the floats, which are one family. */
static const char *
kind_of(const Output *output, SideIndex side)
{
	Oid type = output->types[side];

	if (type == FLOAT4OID || type == FLOAT8OID)
		return format_type_be(type);
	return output->value_types[side] != NULL
			   ? value_type_family(output->value_types[side], &exact_rules, &(bool){false})
			   : type_family(type, &exact_rules, &(bool){false});
}

/* Sets *first to the side that is of the conversion's first kind. */
static const Conversion *
conversion_for(const Output *output, SideIndex *first)
{
	if (output->types[SOURCE] == output->types[TARGET])
		return NULL;

	const char *kinds[SIDES] = {kind_of(output, SOURCE), kind_of(output, TARGET)};

	for (size_t i = 0; i < lengthof(conversions); i++)
		for_each_side(side)
			if (strcmp(conversions[i].kinds[0], kinds[side]) == 0 &&
				strcmp(conversions[i].kinds[1], kinds[side == SOURCE ? TARGET : SOURCE]) == 0 &&
				!(conversions[i].rounds && side == SOURCE))
			{
				*first = side;
				return &conversions[i];
			}
	return NULL;
}

const char *
conversion_option_for(const Output *output)
{
	const Conversion *conversion = conversion_for(output, &(SideIndex){SOURCE});

	return conversion != NULL ? conversion->option : NULL;
}

char *
sql_with_column(const char *pattern, const char *column)
{
	StringInfoData sql;

	initStringInfo(&sql);
	for (; *pattern != '\0'; pattern++)
		if (*pattern == '?')
			appendStringInfoString(&sql, column);
		else
			appendStringInfoChar(&sql, *pattern);
	return sql.data;
}

/* A column's own word overrides the table's. */
static bool
is_asked_for(const Comparison *comparison, const Input *input, const char *option)
{
	const JsonbValue *of_table = json_root(comparison->definition->equality);
	const JsonbValue *asked = json_get(of_table, option);
	ListCell *cell;

	foreach(cell, json_members(json_get(of_table, "columns")))
	{
		const JsonMember *of_column = lfirst(cell);

		if (json_get(&of_column->value, option) && input_find(comparison, of_column->key) == input)
			asked = json_get(&of_column->value, option);
	}
	return json_is_true(asked);
}

bool
conversions_apply(Comparison *comparison)
{
	List *converted[lengthof(conversions)] = {0};
	bool changed = false;
	ListCell *cell;

	foreach(cell, comparison->values)
	{
		const Output *output = lfirst(cell);
		SideIndex first = SOURCE;
		const Conversion *conversion = conversion_for(output, &first);
		Input *input = conversion != NULL ? input_find(comparison, output->name) : NULL;

		if (input == NULL || !is_asked_for(comparison, input, conversion->option))
			continue;
		for_each_side(side)
		{
			const char *pattern = conversion->sql[side != first];

			if (pattern == NULL)
				continue;
			input->unconverted[side] = input->sql[side];
			input->sql[side] = sql_with_column(pattern, input->sql[side]);
		}
		converted[conversion - conversions] =
			lappend(converted[conversion - conversions], input->name);
		changed = true;
	}
	for (size_t i = 0; i < lengthof(conversions); i++)
		if (converted[i] != NIL)
			comparison->omissions =
				lappend(comparison->omissions,
						diagnostic_of_columns("types_converted",
											  psprintf("Compared under %s", conversions[i].option),
											  converted[i], NULL));
	return changed;
}

/* Only a reader knows its columns' types, and it tells them for a comparison. */
static Oid
type_of(const Comparison *comparison, SideIndex side, const char *sql)
{
	Jsonb *no_options = json_parse("{}");
	Input input = {.name = "value", .options = no_options, .is_read = true};
	Output output = {.name = "value", .sql = "value", .alias = "c1", .options = no_options};
	Comparison probe = {.definition = comparison->definition,
						.mode = MODE_BAG,
						.inputs = list_make1(&input),
						.values = list_make1(&output)};
	Reader *reader = probe.sides[side].reader = comparison->sides[side].reader;

	input.sql[side] = pstrdup(sql);
	return reader->methods->describe(reader, &(RowSet){&probe, .side = side})[0];
}

/* The server casts between boolean and integer, but no other width. Text leads anywhere. */
char *
conversion_cast(const Comparison *comparison, SideIndex side, const char *sql,
				const char *type_name)
{
	char *name = user_type_name(type_name);
	Oid from = type_of(comparison, side, sql);
	int32 modifier;
	Oid to;

	(void) parseTypeString(type_name, &to, &modifier, 0);
	if (can_coerce_type(1, &from, &to, COERCION_EXPLICIT))
		return psprintf("CAST(%s AS %s)", sql, name);
	if (getBaseType(to) == BOOLOID && TypeCategory(from) == TYPCATEGORY_NUMERIC)
		return psprintf("CAST((%s) <> 0 AS %s)", sql, name);
	return psprintf("CAST(CAST(%s AS %s) AS %s)", sql,
					(from == BOOLOID && TypeCategory(to) != TYPCATEGORY_USER) ||
							(from == BITOID && to == BOOLOID)
						? "integer"
						: "text",
					name);
}
