/*
 * The options that would take a comparison's obstacles away.
 *
 * Types are only looked at once all the columns have partners. So the suggestions are tried out, in
 * rounds, until nothing is left in the way. Each loses as little as it can.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/json.h"
#include "common/relations.h"
#include "compare/conversions.h"
#include "compare/inputs.h"
#include "compare/options.h"
#include "compare/suggestions.h"

#define MOST_ROUNDS 6

typedef struct Suggestion
{
	const Comparison *comparison; /* as it resolves under the options so far */
	Jsonb *options;				  /* those that have been set */
} Suggestion;

static const JsonbValue *
present(const Suggestion *suggestion, const char *option)
{
	const JsonbValue *value = json_get(json_root(suggestion->options), option);

	return value != NULL
			   ? value
			   : json_get(json_root(suggestion->comparison->definition->equality), option);
}

static void
set_option(Suggestion *suggestion, JsonBuilder *member)
{
	suggestion->options = json_concat(suggestion->options, json_finish(member));
}

/* A table's own options replace its set's, and may name only its own columns. */
static void
begin_by_column(JsonBuilder *out, const Suggestion *suggestion, const char *option)
{
	ListCell *cell;

	json_begin_object(out, NULL);
	json_begin_object(out, option);
	foreach(cell, json_members(present(suggestion, option)))
	{
		const JsonMember *member = lfirst(cell);
		const Input *input = input_find(suggestion->comparison, member->key);

		if (input != NULL && (strcmp(option, "column_map") != 0 ||
							  same_text(input->columns[TARGET], json_text(&member->value))))
			json_add_value(out, member->key, &member->value);
	}
}

/* Without case and without separators, as in orderId and order_id. */
static char *
bare_name(const char *name)
{
	char *bare = pstrdup(name);
	int length = 0;

	for (; *name != '\0'; name++)
		if (strchr("_- ", *name) == NULL)
			bare[length++] = (char) pg_ascii_tolower(*name);
	bare[length] = '\0';
	return bare;
}

static bool
suggest_pairs(Suggestion *suggestion, List *const unpaired[SIDES])
{
	JsonBuilder map = {0};
	List *taken = NIL;
	bool differ_by_case = !json_is_true(present(suggestion, "fold_names"));
	ListCell *source;
	ListCell *target;

	begin_by_column(&map, suggestion, "column_map");
	foreach(source, unpaired[SOURCE])
		foreach(target, unpaired[TARGET])
		{
			char *names[SIDES] = {((Input *) lfirst(source))->columns[SOURCE],
								  ((Input *) lfirst(target))->columns[TARGET]};

			CHECK_FOR_INTERRUPTS();
			if (names[SOURCE] == NULL || names[TARGET] == NULL ||
				list_member_ptr(taken, lfirst(target)) ||
				strcmp(bare_name(names[SOURCE]), bare_name(names[TARGET])) != 0)
				continue;
			differ_by_case &= pg_strcasecmp(names[SOURCE], names[TARGET]) == 0;
			taken = lappend(taken, lfirst(target));
			json_add_text(&map, names[SOURCE], names[TARGET]);
			break;
		}
	if (taken == NIL)
		return false;
	suggestion->options =
		json_concat(suggestion->options,
					differ_by_case ? json_parse("{\"fold_names\": true}") : json_finish(&map));
	return true;
}

static bool
is_in_key(const Comparison *comparison, const Input *input)
{
	ListCell *cell;

	foreach(cell, comparison->definition->key)
		if (input_find(comparison, lfirst(cell)) == input)
			return true;
	return false;
}

/* Rows cannot be paired by a key that is ignored. */
static bool
suggest_ignoring(Suggestion *suggestion, const List *unpaired)
{
	JsonBuilder ignored = {0};
	ListCell *cell;

	json_begin_object(&ignored, NULL);
	json_begin_array(&ignored, "ignore_columns");
	foreach(cell, suggestion->comparison->inputs)
	{
		const Input *input = lfirst(cell);

		if (list_member_ptr(unpaired, input) && is_in_key(suggestion->comparison, input))
			return false;
		if (input->is_ignored || list_member_ptr(unpaired, input))
			json_add_text(&ignored, NULL, input->name);
	}
	set_option(suggestion, &ignored);
	return true;
}

/* A column of these two families gets the option. One that is about a side is for the first's. */
static const struct
{
	const char *families[2]; /* NULL for any */
	const char *option;		 /* after "source" or "target", if it begins with an underscore */
	const char *value;		 /* as JSON, or for an expression as SQL with "?" for the column */
} remedies[] = {
	{{"timestamp", "timestamp with time zone"}, "assume_time_zone", "\"UTC\""},

	/* A float is then compared by its shortest digits, to as many places as MySQL can have. */
	{{"float", "number"}, "numeric_scale", "30"},
	{{"date", "timestamp"}, "_cast", "\"timestamp\""},
	{{"date", "timestamp with time zone"}, "_cast", "\"timestamptz\""},
	{{"bit", "bit varying"}, "_cast", "\"varbit\""},
	{{"bit", "number"}, "_cast", "\"bigint\""},
	{{"text", "json"}, "_cast", "\"json\""},
	{{"uuid", "bytes"}, "_expression", "uuid_send(?)"},
	{{"text", "bytes"}, "_expression", "convert_to(CAST(? AS text), 'UTF8')"},
	{{NULL, "text"}, "_cast", "\"text\""},
};

static bool
add_listed_remedy(JsonBuilder *out, const Input *input, const Output *output)
{
	for (size_t i = 0; i < lengthof(remedies); i++)
		for_each_side(side)
		{
			const char *const *families = remedies[i].families;
			const char *option = remedies[i].option;
			bool is_plain = input->columns[side] != NULL &&
							same_text(input->sql[side], quote_column(input->columns[side]));

			if ((families[0] != NULL && strcmp(families[0], output->families[side]) != 0) ||
				strcmp(families[1], output->families[side == SOURCE ? TARGET : SOURCE]) != 0 ||
				(option[0] == '_' && !is_plain))
				continue;

			char *name = psprintf("%s%s", option[0] == '_' ? side_names[side] : "", option);

			if (strcmp(option, "_expression") == 0)
				json_add_text(out, name, sql_with_column(remedies[i].value, input->sql[side]));
			else
				json_add_value(out, name, json_root(json_parse(remedies[i].value)));
			return true;
		}
	return false;
}

/* The entry that the options have for the column may be under another of its names. */
static void
add_column_entry(JsonBuilder *out, const Suggestion *suggestion, const Input *input,
				 const Output *output)
{
	const char *conversion = conversion_option_for(output);
	const char *name = input->name;
	List *earlier = NIL;
	ListCell *cell;

	foreach(cell, json_members(present(suggestion, "columns")))
		if (input_find(suggestion->comparison, ((JsonMember *) lfirst(cell))->key) == input)
		{
			name = ((JsonMember *) lfirst(cell))->key;
			earlier = json_members(&((JsonMember *) lfirst(cell))->value);
		}
	json_begin_object(out, name);
	foreach(cell, earlier)
		json_add_value(out, ((JsonMember *) lfirst(cell))->key,
					   &((JsonMember *) lfirst(cell))->value);
	if (conversion != NULL)
		json_add_bool(out, conversion, true);
	else if (!add_listed_remedy(out, input, output))
		for_each_side(side)
			json_add_text(out, psprintf("%s_cast", side_names[side]), "text");
	json_end(out);
}

/* Of two members with one name, a jsonb keeps the later. */
static bool
suggest_types(Suggestion *suggestion)
{
	JsonBuilder columns = {0};
	bool found = false;
	ListCell *cell;

	begin_by_column(&columns, suggestion, "columns");
	foreach(cell, suggestion->comparison->values)
	{
		const Output *output = lfirst(cell);
		const Input *input = input_find(suggestion->comparison, output->name);

		if (input == NULL || same_text(output->families[SOURCE], output->families[TARGET]))
			continue;
		add_column_entry(&columns, suggestion, input, output);
		found = true;
	}
	if (found)
		set_option(suggestion, &columns);
	return found;
}

static bool
suggest_more(Suggestion *suggestion)
{
	List *unpaired[SIDES] = {NIL, NIL};
	ListCell *cell;

	foreach(cell, suggestion->comparison->inputs)
		for_each_side(side)
		{
			Input *input = lfirst(cell);

			if (!input->is_ignored && input->sql[side == SOURCE ? TARGET : SOURCE] == NULL)
				unpaired[side] = lappend(unpaired[side], input);
		}
	if (unpaired[SOURCE] == NIL && unpaired[TARGET] == NIL)
		return suggest_types(suggestion);
	return suggest_pairs(suggestion, unpaired) ||
		   suggest_ignoring(suggestion, list_concat_copy(unpaired[SOURCE], unpaired[TARGET]));
}

Jsonb *
suggest_for(const Comparison *comparison)
{
	Suggestion suggestion = {comparison, json_parse("{}")};
	List *readers = list_make2(comparison->sides[SOURCE].reader, comparison->sides[TARGET].reader);

	for (int round = 0; round < MOST_ROUNDS && suggestion.comparison->obstacles != NIL &&
						suggest_more(&suggestion);
		 round++)
	{
		Definition *tried = palloc(sizeof(Definition));

		*tried = *comparison->definition;
		tried->equality = json_concat(tried->equality, suggestion.options);
		suggestion.comparison = comparison_resolve(tried, readers, NULL);
	}
	return options_are_empty(suggestion.options) ? NULL : suggestion.options;
}
