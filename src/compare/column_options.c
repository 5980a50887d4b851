/*
 * Whether the options that name a column can act on its type. A table's options pass over the
 * columns that they do not fit. One that is given for a column and does nothing would leave the
 * user believing that it had been applied.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/json.h"
#include "compare/column_options.h"
#include "compare/inputs.h"
#include "digest/encoded.h"

typedef struct Reach
{
	const char *options[6];
	const char *families[5]; /* as type_family() names them */
	const char *description;
	bool is_for_whole_values; /* and so neither for what a container holds, nor for a key */
} Reach;

static const Reach reaches[] = {
	{{"empty_string_as_null", "trim_leading_spaces", "trim_trailing_spaces", "case_insensitive",
	  "unicode_nfc"},
	 {"text"},
	 "text",
	 false},
	{{"numeric_scale"}, {"number", "float"}, "numbers", false},
	{{"tolerance", "relative_tolerance"}, {"number", "float"}, "numbers outside the key", true},
	{{"timestamp_precision", "timestamp_rounding"},
	 {"time", "time with time zone", "timestamp", "timestamp with time zone"},
	 "times and timestamps",
	 false},
	/* A watermark on a date is read in this zone too. */
	{{"assume_time_zone"}, {"timestamp", "date"}, "timestamps without a time zone", false},
	{{"justify_interval"}, {"interval"}, "intervals", false},
};

static bool
is_among(const char *word, const char *const *words)
{
	for (; *words != NULL; words++)
		if (strcmp(word, *words) == 0)
			return true;
	return false;
}

static bool
acts_on(const Reach *reach, Oid type)
{
	const Encoder *encoder = encoder_create(type, &exact_rules);

	check_stack_depth();
	type = encoder->type;
	if (type == encoded_value_type())
		return !reach->is_for_whole_values;
	if (encoder->family != NULL)
		return is_among(encoder->family, reach->families);
	if (reach->is_for_whole_values)
		return false;
	if (type == RECORDOID)
		return true;
	if (!type_is_rowtype(type))
		return acts_on(reach, type_is_array(type)	? get_element_type(type)
							  : type_is_range(type) ? get_range_subtype(type)
													: get_multirange_range(type));

	TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);

	for (int i = 0; i < fields->natts; i++)
		if (!TupleDescAttr(fields, i)->attisdropped &&
			acts_on(reach, TupleDescAttr(fields, i)->atttypid))
			return true;
	return false;
}

static void
require_applies(const char *option, const Output *column)
{
	for (size_t i = 0; i < lengthof(reaches); i++)
	{
		const Reach *reach = &reaches[i];
		bool fits = acts_on(reach, column->types[SOURCE]) || acts_on(reach, column->types[TARGET]);

		if (!is_among(option, reach->options) ||
			(fits && !(reach->is_for_whole_values && column->is_key)))
			continue;
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" cannot apply to column \"%s\"", option, column->name),
				fits ? errdetail("The option is for %s.", reach->description)
					 : errdetail("The option is for %s, and the column is of type %s.",
								 reach->description, format_type_be(column->types[SOURCE])),
				fits
					? errhint("Leave it out, or round the key with the option numeric_scale.")
					: errhint("Leave it out, or give the column a source_cast and a target_cast."));
	}
}

void
require_options_apply_to_columns(const Comparison *comparison)
{
	ListCell *entry;
	ListCell *value;
	ListCell *cell;

	foreach(entry, json_members(json_get(json_root(comparison->definition->equality), "columns")))
	{
		const JsonMember *of_column = lfirst(entry);
		const Input *input = input_find(comparison, of_column->key);

		foreach(value, input != NULL ? comparison->values : NIL)
		{
			const Output *column = lfirst(value);

			/* An option that is switched off is not among the column's. */
			foreach(cell, column->name == input->name ? json_members(&of_column->value) : NIL)
				if (json_get(json_root(column->options), ((JsonMember *) lfirst(cell))->key))
					require_applies(((JsonMember *) lfirst(cell))->key, column);
		}
	}
}
