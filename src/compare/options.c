/*
 * The options argument of verify() and diff().
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/varlena.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/json.h"
#include "digest/rules.h"
#include "compare/options.h"
#include "compare/sources.h"

#define LONGEST_MISSPELLING 100

#define MYSQL_PRESET                                                                               \
	"{\"fold_names\": true, \"assume_time_zone\": \"UTC\", \"zero_dates_as_null\": true,"          \
	" \"boolean_as_number\": true, \"set_as_array\": true, \"time_as_interval\": true,"            \
	" \"double_as_real\": true, \"geometry_as_native\": true}"

typedef enum Kind
{
	KIND_BOOLEAN,
	KIND_COUNT,
	KIND_AMOUNT,
	KIND_TEXT,
	KIND_CHOICE,
	KIND_MARK,
	KIND_NAMES,
	KIND_TEXT_BY_NAME,
	KIND_COLUMNS,
} Kind;

static const char *const kind_descriptions[] = {
	[KIND_BOOLEAN] = "true or false",
	[KIND_COUNT] = "a whole number that is not negative",
	[KIND_AMOUNT] = "a number that is not negative",
	[KIND_TEXT] = "a string that is not empty",
	[KIND_CHOICE] = "one of a fixed set of words",
	[KIND_MARK] = "a time as a string, or a whole number that is not negative",
	[KIND_NAMES] = "an array of column names",
	[KIND_TEXT_BY_NAME] = "an object whose values are strings",
	[KIND_COLUMNS] = "an object with an object of options for each column",
};

#define ON_TABLE 0x01
#define ON_COLUMN 0x02
#define ON_VALUES (ON_TABLE | ON_COLUMN)
#define OF_RUN 0x04
#define IS_SQL 0x08
#define IS_SECRET 0x10
#define STAYS_EXACT 0x20
#define IS_REPEATED 0x40 /* by a rerun, although it is a run option */
#define CONVERTS 0x1000	 /* it changes a column's SQL, and is no rule for the encoder */

typedef struct Option
{
	const char *name;
	Kind kind;
	int flags;
	const char *choices[10]; /* the first is the default */
} Option;

static const Option known_options[] = {
	{"empty_string_as_null", KIND_BOOLEAN, ON_VALUES, {0}},
	{"trim_leading_spaces", KIND_BOOLEAN, ON_VALUES, {0}},
	{"trim_trailing_spaces", KIND_BOOLEAN, ON_VALUES, {0}},
	{"case_insensitive", KIND_BOOLEAN, ON_VALUES, {0}},
	{"unicode_nfc", KIND_BOOLEAN, ON_VALUES, {0}},
	{"justify_interval", KIND_BOOLEAN, ON_VALUES, {0}},
	{"numeric_scale", KIND_COUNT, ON_VALUES, {0}},
	{"timestamp_precision", KIND_COUNT, ON_VALUES, {0}},
	{"timestamp_rounding", KIND_CHOICE, ON_VALUES, {"round", "truncate"}},
	{"assume_time_zone", KIND_TEXT, ON_VALUES, {0}},
	{"tolerance", KIND_AMOUNT, ON_VALUES, {0}},
	{"relative_tolerance", KIND_AMOUNT, ON_VALUES, {0}},

	{"boolean_as_number", KIND_BOOLEAN, ON_VALUES | CONVERTS, {0}},
	{"set_as_array", KIND_BOOLEAN, ON_VALUES | CONVERTS, {0}},
	{"time_as_interval", KIND_BOOLEAN, ON_VALUES | CONVERTS, {0}},
	{"double_as_real", KIND_BOOLEAN, ON_VALUES | CONVERTS, {0}},
	{"geometry_as_native", KIND_BOOLEAN, ON_VALUES | CONVERTS, {0}},

	{"preset", KIND_CHOICE, ON_TABLE, {"none", "mysql"}},
	{"zero_dates_as_null", KIND_BOOLEAN, ON_TABLE, {0}},
	{"remove_nul_characters", KIND_BOOLEAN, ON_TABLE, {0}},
	{"source_settings", KIND_TEXT_BY_NAME, ON_TABLE | STAYS_EXACT, {0}},
	{"target_settings", KIND_TEXT_BY_NAME, ON_TABLE | STAYS_EXACT, {0}},

	{"source_expression", KIND_TEXT, ON_COLUMN | IS_SQL, {0}},
	{"target_expression", KIND_TEXT, ON_COLUMN | IS_SQL, {0}},
	{"source_cast", KIND_TEXT, ON_COLUMN | IS_SQL, {0}},
	{"target_cast", KIND_TEXT, ON_COLUMN | IS_SQL, {0}},

	{"columns", KIND_COLUMNS, ON_TABLE, {0}},
	{"column_map", KIND_TEXT_BY_NAME, ON_TABLE | STAYS_EXACT, {0}},
	{"fold_names", KIND_BOOLEAN, ON_TABLE | STAYS_EXACT, {0}},
	{"ignore_columns", KIND_NAMES, ON_TABLE, {0}},
	{"source_filter", KIND_TEXT, ON_TABLE | IS_SQL, {0}},
	{"target_filter", KIND_TEXT, ON_TABLE | IS_SQL, {0}},
	{"comparison",
	 KIND_CHOICE,
	 ON_TABLE,
	 {"bag", "keyed", "ordered", "set", "latest", "aggregate"}},
	{"order_by", KIND_NAMES, ON_TABLE | STAYS_EXACT, {0}},
	{"aggregates", KIND_TEXT_BY_NAME, ON_TABLE | IS_SQL, {0}},
	{"salt", KIND_TEXT, ON_TABLE | IS_SECRET | STAYS_EXACT, {0}},

	{"buckets", KIND_COUNT, ON_TABLE | OF_RUN | IS_REPEATED, {0}},
	{"sample", KIND_AMOUNT, ON_TABLE | OF_RUN, {0}},
	{"watermark_column", KIND_TEXT, ON_TABLE | OF_RUN, {0}},
	{"watermark", KIND_MARK, ON_TABLE | OF_RUN, {0}},
	{"incremental", KIND_BOOLEAN, ON_TABLE | OF_RUN, {0}},
	{"recheck_failed", KIND_BOOLEAN, ON_TABLE | OF_RUN, {0}},
	{"live", KIND_BOOLEAN, ON_TABLE | OF_RUN, {0}},
	{"settle_seconds", KIND_AMOUNT, ON_TABLE | OF_RUN, {0}},
	{"keep_rows", KIND_COUNT, ON_TABLE | OF_RUN, {0}},
	{"strategy",
	 KIND_CHOICE,
	 ON_TABLE | OF_RUN,
	 {"auto", "row_count", "aggregate", "keyed_digest", "partition_digest", "sample",
	  "full_materialization", "proof_verification", "staged"}},
	{"hash_at", KIND_CHOICE, ON_TABLE | OF_RUN, {"auto", "here", "source"}},
	{"coverage", KIND_CHOICE, ON_TABLE | OF_RUN, {"rows", "aggregates", "counts"}},
	{"max_seconds", KIND_AMOUNT, ON_TABLE | OF_RUN, {0}},
	{"over_budget", KIND_CHOICE, ON_TABLE | OF_RUN, {"refuse", "ask"}},
	{"weak_precondition", KIND_CHOICE, ON_TABLE | OF_RUN, {"check", "avoid", "ask", "refuse"}},
};

const char *
suggestion(const char *word, const List *known, const char *otherwise)
{
	int length = (int) strlen(word);
	int nearest = length / 3 + 2;
	const char *found = NULL;

	for (int i = 0; i < list_length(known) && length <= LONGEST_MISSPELLING; i++)
	{
		const char *candidate = list_nth(known, i);
		int distance =
			varstr_levenshtein(word, length, candidate, (int) strlen(candidate), 1, 1, 1, true);

		/* A name cut short, or in another case, is a better guess than its distance says. */
		if (length >= 3 && (strstr(candidate, word) != NULL || pg_strcasecmp(candidate, word) == 0))
			distance = Min(distance, 2);
		if (distance < nearest)
		{
			nearest = distance;
			found = candidate;
		}
	}
	return found != NULL ? psprintf("Perhaps you meant \"%s\".", found) : otherwise;
}

static const Option *
find_option(const char *name, int place)
{
	List *names = NIL;
	bool misplaced = false;

	for (size_t i = 0; i < lengthof(known_options); i++)
	{
		const Option *option = &known_options[i];

		if (strcmp(option->name, name) == 0 && (option->flags & place))
			return option;
		misplaced |= strcmp(option->name, name) == 0;
		if (option->flags & place)
			names = lappend(names, (void *) option->name);
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized option \"%s\"", name),
			errdetail("The options here are: %s.", strings_join(names, ", ")),
			errhint("%s", !misplaced ? suggestion(name, names, "Use one of those.")
						  : place == ON_TABLE
							  ? "It is an option of one column: {\"columns\": {\"name\": {...}}}."
							  : "It is an option of the whole table."));
}

static bool
is_amount(const JsonbValue *value, bool whole)
{
	if (value->type != jbvNumeric)
		return false;

	const char *digits = numeric_normalize(value->val.numeric);

	return digits[0] != '-' && (!whole || (strchr(digits, '.') == NULL && strlen(digits) <= 19));
}

static bool
is_text(const JsonbValue *value)
{
	return value->type == jbvString && value->val.string.len > 0;
}

static List *
choices_of(const Option *option)
{
	List *choices = NIL;

	for (int i = 0; option->choices[i] != NULL; i++)
		choices = lappend(choices, (void *) option->choices[i]);
	return choices;
}

static bool
has_kind(const Option *option, const JsonbValue *value)
{
	bool fits = true;
	ListCell *cell;

	switch (option->kind)
	{
		case KIND_BOOLEAN:
			return value->type == jbvBool;
		case KIND_COUNT:
		case KIND_AMOUNT:
			return is_amount(value, option->kind == KIND_COUNT);
		case KIND_TEXT:
			return is_text(value);
		case KIND_CHOICE:
			return is_text(value) && strings_position(choices_of(option), json_text(value)) >= 0;
		case KIND_MARK:
			return is_text(value) || is_amount(value, true);
		case KIND_NAMES:
			foreach(cell, json_elements(value))
				fits &= is_text(lfirst(cell));
			return fits && json_is_array(value);
		default:
			foreach(cell, json_members(value))
			{
				const JsonbValue *member = &((JsonMember *) lfirst(cell))->value;

				fits &= option->kind == KIND_COLUMNS ? json_is_object(member) : is_text(member);
			}
			return fits && json_is_object(value);
	}
}

static const Option *
checked_option(const JsonMember *member, int place)
{
	const Option *option = find_option(member->key, place);
	const char *hint = "See the manual's page on equality for examples.";

	if (member->value.type == jbvNull || has_kind(option, &member->value))
		return option;
	if (option->kind == KIND_CHOICE)
		hint =
			suggestion(is_text(&member->value) ? json_text(&member->value) : "", choices_of(option),
					   psprintf("Use one of: %s.", strings_join(choices_of(option), ", ")));
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for option \"%s\"", option->name),
			errdetail("It takes %s.", kind_descriptions[option->kind]), errhint("%s", hint));
}

static bool
is_default(const Option *option, const JsonbValue *value)
{
	return value->type == jbvNull || (value->type == jbvBool && !value->val.boolean) ||
		   (value->type == jbvBinary && JsonContainerSize(value->val.binary.data) == 0) ||
		   (option->kind == KIND_CHOICE && strcmp(json_text(value), option->choices[0]) == 0);
}

static void
check_column_options(const JsonbValue *columns)
{
	ListCell *column;
	ListCell *cell;

	foreach(column, json_members(columns))
	{
		const JsonbValue *options = &((JsonMember *) lfirst(column))->value;

		foreach(cell, json_members(options))
			(void) checked_option(lfirst(cell), ON_COLUMN);
		(void) rules_from_json(options);
	}
}

/* A profile records the expansion, so a later release may change what a preset stands for. */
const Jsonb *
options_expanded(const Jsonb *given)
{
	if (!same_text(json_text(json_get(json_root(given), "preset")), "mysql"))
		return given;
	return DatumGetJsonbP(DirectFunctionCall2(
		jsonb_delete, PointerGetDatum(json_concat(json_parse(MYSQL_PRESET), given)),
		CStringGetTextDatum("preset")));
}

Options
options_parse(const Jsonb *given)
{
	JsonbValue *root = json_root(options_expanded(given));
	JsonBuilder equality = {0};
	JsonBuilder run = {0};
	ListCell *cell;

	if (root != NULL && !json_is_object(root))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("malformed options"),
				errdetail("Options are a JSON object."),
				errhint("For example: {\"ignore_columns\": [\"loaded_at\"]}."));

	json_begin_object(&equality, NULL);
	json_begin_object(&run, NULL);
	foreach(cell, json_members(root))
	{
		const JsonMember *member = lfirst(cell);
		const Option *option = checked_option(member, ON_TABLE);

		if (!is_default(option, &member->value))
			json_add_value(option->flags & OF_RUN ? &run : &equality, option->name, &member->value);
	}
	(void) rules_from_json(root);
	for_each_side(side)
		(void) source_settings(root, side);
	check_column_options(json_get(root, "columns"));
	return (Options){json_finish(&equality), json_finish(&run)};
}

Jsonb *
options_lasting(const JsonbValue *given)
{
	JsonBuilder lasting = {0};
	ListCell *cell;

	json_begin_object(&lasting, NULL);
	foreach(cell, json_members(given))
	{
		const JsonMember *member = lfirst(cell);
		bool lasts = true;

		for (size_t i = 0; i < lengthof(known_options); i++)
			if (strcmp(known_options[i].name, member->key) == 0)
				lasts = (known_options[i].flags & (OF_RUN | IS_REPEATED)) != OF_RUN;
		if (lasts)
			json_add_value(&lasting, member->key, &member->value);
	}
	return json_finish(&lasting);
}

const char *
options_other_than(const Jsonb *run, const char *const *allowed)
{
	ListCell *cell;

	foreach(cell, json_members(json_root(run)))
	{
		const char *name = ((JsonMember *) lfirst(cell))->key;
		const char *const *next = allowed;

		while (*next != NULL && strcmp(*next, name) != 0)
			next++;
		if (*next == NULL)
			return name;
	}
	return NULL;
}

bool
options_are_empty(const Jsonb *options)
{
	return JB_ROOT_COUNT(options) == 0;
}

bool
options_are_exact(const Jsonb *equality)
{
	ListCell *cell;

	foreach(cell, json_members(json_root(equality)))
	{
		const JsonMember *member = lfirst(cell);
		const Option *option = find_option(member->key, ON_TABLE);
		const char *word = option->kind == KIND_CHOICE ? json_text(&member->value) : "";

		if (!(option->flags & STAYS_EXACT) && strcmp(word, "keyed") != 0 &&
			strcmp(word, "ordered") != 0)
			return false;
	}
	return true;
}

char *
redacted_text(const char *secret)
{
	return psprintf("sha256:%s", text_sha256(secret, (int) strlen(secret)));
}

/* Copies an object of options, hiding those with these flags. Returns whether there were any. */
static bool
add_hiding(JsonBuilder *out, const char *key, const JsonbValue *options, int place, int hidden)
{
	bool hid = false;
	ListCell *cell;
	ListCell *column;

	json_begin_object(out, key);
	foreach(cell, json_members(options))
	{
		const JsonMember *member = lfirst(cell);
		const Option *option = find_option(member->key, place);

		if (option->kind == KIND_COLUMNS)
		{
			json_begin_object(out, member->key);
			foreach(column, json_members(&member->value))
				hid |= add_hiding(out, ((JsonMember *) lfirst(column))->key,
								  &((JsonMember *) lfirst(column))->value, ON_COLUMN, hidden);
			json_end(out);
		}
		else if (option->flags & hidden)
		{
			json_add_text(out, member->key, redacted_text(json_print(&member->value)));
			hid = true;
		}
		else
			json_add_value(out, member->key, &member->value);
	}
	json_end(out);
	return hid;
}

bool
options_hold_sql(const Jsonb *equality)
{
	return add_hiding(&(JsonBuilder){0}, NULL, json_root(equality), ON_TABLE, IS_SQL);
}

Jsonb *
options_redacted(const Jsonb *equality)
{
	JsonBuilder builder = {0};

	(void) add_hiding(&builder, NULL, json_root(equality), ON_TABLE, IS_SQL | IS_SECRET);
	return json_finish(&builder);
}

Jsonb *
options_for_values(const Jsonb *equality, const JsonbValue *of_column)
{
	JsonbValue *of_table = json_root(equality);
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	for (size_t i = 0; i < lengthof(known_options); i++)
	{
		const char *name = known_options[i].name;
		const JsonbValue *value = json_get(of_column, name);

		if (value == NULL)
			value = json_get(of_table, name);
		if (known_options[i].flags == ON_VALUES && value != NULL &&
			!is_default(&known_options[i], value))
			json_add_value(&builder, name, value);
	}
	return json_finish(&builder);
}
