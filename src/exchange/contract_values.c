/*
 * The clauses of a contract that say what each value of a field is like.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/formatting.h"

#include "common/numbers.h"
#include "exchange/contract.h"

/*
 * What each word means to src/checks/clause_types.c. The standards share three words and differ on
 * them. Files use the other standard's words too, and those mean what they mean there.
 */
static const struct
{
	const char *words;
	const char *means;
	const char *in_odcs;
} logical_types[] = {
	{" string text varchar ", "string", NULL},
	{" number numeric decimal ", "number", NULL},
	{" integer int ", "int32", "integer"},
	{" long bigint ", "int64", NULL},
	{" float ", "float32", NULL},
	{" double ", "float64", NULL},
	{" boolean ", "boolean", NULL},
	{" date ", "date", NULL},
	{" timestamp ", "timestamp_tz", "timestamp"},
	{" timestamp_tz ", "timestamp_tz", NULL},
	{" timestamp_ntz ", "timestamp_ntz", NULL},
	{" time ", "time", NULL},
	{" array ", "array", NULL},
	{" object record struct map ", "object", NULL},
	{" variant json ", "json", NULL},
	{" bytes ", "bytes", NULL},
	{" null ", "null", NULL},
};

static const char *
logical_type(Standard standard, const char *word)
{
	const char *key = psprintf(" %s ", asc_tolower(word, strlen(word)));

	/* It had no other word for a time. */
	if (standard == ODCS_BEFORE_3_1 && strcmp(key, " date ") == 0)
		return "date_or_timestamp";
	for (size_t i = 0; i < lengthof(logical_types) && strchr(word, ' ') == NULL; i++)
		if (strstr(logical_types[i].words, key) != NULL)
			return standard != DATA_CONTRACT_SPECIFICATION && logical_types[i].in_odcs != NULL
					   ? logical_types[i].in_odcs
					   : logical_types[i].means;
	return NULL;
}

static bool
is_temporal(Subject field)
{
	return field.type != NULL &&
		   (strncmp(field.type, "date", 4) == 0 || strncmp(field.type, "time", 4) == 0);
}

static const char *
label_of(Subject field, const char *label)
{
	return field.role != NULL ? psprintf("%s.%s", field.role, label) : label;
}

void
add_logical_type(Subject *field, const char *type, const Value *options)
{
	const char *zone = member_text(options, "defaultTimezone");

	field->type = type != NULL ? logical_type(field->contract->standard, type) : NULL;
	field->zone =
		zone == NULL || strcmp(zone, "UTC") == 0 || strcmp(zone, "Etc/UTC") == 0 ? NULL : zone;

	const Jsonb *params = TEXTS("type", type, "means", field->type, "format",
								is_temporal(*field) ? member_text(options, "format") : NULL);

	if (field->role == NULL)
	{
		contract_describe(field, type);
		add_clause(*field, "column", params);
	}
	else if (type != NULL)
		state_clause(*field,
					 (Clause){"logical_type", label_of(*field, "logicalType"), .params = params});
}

/* A contract that names no server describes none but the one that it is bound to. */
void
add_physical_type(Subject field, Value *type, bool is_for_postgres)
{
	const Contract *contract = field.contract;
	const char *label = label_of(field, "physicalType");

	if (type == NULL || (value_text(type) != NULL && type->text[0] == '\0'))
		return;
	if (type->text == NULL)
		add_unsupported_clause(field, label, "It is not the name of a type.");
	else if (!is_for_postgres && contract->servers == NIL && contract->has_other_servers)
		add_unsupported_clause(field, label,
							   "It is a type of the contract's servers, and none is PostgreSQL.");
	else
		state_clause(field, (Clause){"physical_type", label, .params = TEXTS("type", type->text)});
}

void
add_flag_clause(Subject field, const char *kind)
{
	state_clause(field, (Clause){kind, .label = label_of(field, kind)});
}

const char *
number_in(Value *value)
{
	const char *number = value_text(value) != NULL ? plain_number(value->text) : NULL;

	if (value != NULL && number == NULL)
		value_refuse(value, "is not a number", "Write it like 1000 or 0.5.");
	return number;
}

List *
scalars_in(Value *list)
{
	List *scalars = NIL;

	if (list->kind != VALUE_ARRAY)
		value_refuse(list, "is not a list", "Write a list, even of one item.");
	foreach_value(item, value_first(list))
	{
		if (item->kind != VALUE_NULL && value_text(item) == NULL)
			value_refuse(item, "is a list or a mapping", "Write single values.");
		scalars = lappend(scalars, item);
	}
	return scalars;
}

/* Each keeps its text, to be read as the column's type. */
void
json_add_scalars(JsonBuilder *params, const char *key, const List *scalars)
{
	ListCell *cell;

	json_begin_array(params, key);
	foreach(cell, scalars)
	{
		if (value_text(lfirst(cell)) == NULL)
			json_add_value(params, NULL, &(JsonbValue){.type = jbvNull});
		else
			json_add_text(params, NULL, value_text(lfirst(cell)));
	}
	json_end(params);
}

void
add_accepted_values(Subject field, const List *values, bool is_redacted)
{
	JsonBuilder params = {0};

	json_begin_object(&params, NULL);
	json_add_scalars(&params, "values", values);
	if (is_redacted)
		add_unsupported_clause(field, "accepted_values", LOST_A_PASSWORD);
	else
		add_clause(field, "accepted_values", json_finish(&params));
}

static void
add_bound(Subject field, const char *label, const char *param, const char *bound)
{
	const char *number = is_temporal(field) ? NULL : plain_number(bound);

	state_clause(field,
				 (Clause){"range_bound", label,
						  .params = TEXTS(param, number ? number : bound, "zone", field.zone)});
}

/* The exclusive member is a flag on the other in ODCS 3.0, and a bound of its own elsewhere. */
static void
add_bounds(Subject field, const Value *options, const char *side, const char *key,
		   const char *exclusive_key)
{
	const char *bound = member_name(options, key);
	const char *exclusive = member_name(options, exclusive_key);
	bool is_strict = member_is(options, exclusive_key, "true");

	if (bound != NULL)
		add_bound(field, key, is_strict ? psprintf("exclusive_%s", side) : side, bound);
	if (exclusive != NULL && !is_strict && !member_is(options, exclusive_key, "false"))
		add_bound(field, exclusive_key, psprintf("exclusive_%s", side), exclusive);
}

/* Those whose value is one number. */
static void
add_limits(Subject field, const Value *options)
{
	static const char *const limits[][3] = {
		{"multipleOf", "multiple_of", "of"},	   {"minItems", "item_count", "min"},
		{"maxItems", "item_count", "max"},		   {"precision", "digit_count", "max"},
		{"scale", "decimal_count", "max"},		   {"minProperties", "property_count", "min"},
		{"maxProperties", "property_count", "max"}};

	for (size_t i = 0; i < lengthof(limits); i++)
	{
		Value *limit = value_get(options, limits[i][0]);
		const char *number = value_text(limit) != NULL ? plain_number(limit->text) : NULL;

		if (number != NULL)
			state_clause(
				field, (Clause){limits[i][1], limits[i][0], .params = TEXTS(limits[i][2], number)});
		else if (limit != NULL)
			add_unsupported_clause(field, limits[i][0], "Its value is not a number.");
	}
}

/* Tells whether it is true or false. If it is something else, it adds a clause that says so. */
static bool
read_switch(Subject field, const Value *options, const char *key, bool *is_on)
{
	Value *member = value_get(options, key);

	if (value_text(member) != NULL && parse_bool(member->text, is_on))
		return true;
	if (member != NULL)
		add_unsupported_clause(field, key, "Its value is neither true nor false.");
	return false;
}

static void
add_format(Subject field, Value *format)
{
	if (format == NULL)
		return;
	if (value_text(format) == NULL)
		add_unsupported_clause(field, "format", "It is not the name of a format.");
	/* These two tell how to show a string, and allow every one. */
	else if (strcmp(format->text, "password") != 0 && strcmp(format->text, "binary") != 0)
		add_clause(field, "format",
				   TEXTS("format", format->text, "of", is_temporal(field) ? "time" : NULL));
}

void
add_value_clauses(Subject field, const Value *options)
{
	const char *shortest = number_in(value_get(options, "minLength"));
	const char *longest = number_in(value_get(options, "maxLength"));
	Value *pattern = value_get(options, "pattern");
	Value *values = value_get(options, "enum");
	bool is_on;

	add_bounds(field, options, "min", "minimum", "exclusiveMinimum");
	add_bounds(field, options, "max", "maximum", "exclusiveMaximum");
	if (shortest != NULL || longest != NULL)
		add_clause(field, "length_bound", TEXTS("min", shortest, "max", longest));
	if (pattern != NULL && value_text(pattern) == NULL)
		add_unsupported_clause(field, "pattern", "It is a list or a mapping. Put it in quotes.");
	else if (pattern != NULL && pattern->is_redacted)
		add_unsupported_clause(field, "pattern", LOST_A_PASSWORD);
	else if (pattern != NULL)
		add_clause(field, "pattern", TEXTS("pattern", pattern->text));
	if (values != NULL)
		add_accepted_values(field, values->is_redacted ? NIL : scalars_in(values),
							values->is_redacted);
	add_format(field, value_get(options, "format"));
	add_limits(field, options);
	if (read_switch(field, options, "uniqueItems", &is_on) && is_on)
		state_clause(field, (Clause){"unique_items", .label = "uniqueItems"});
	if (read_switch(field, options, "timezone", &is_on))
		state_clause(field, (Clause){"time_zone", "timezone",
									 .params = TEXTS("has_zone", is_on ? "true" : "false")});
}
