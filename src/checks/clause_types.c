/*
 * The clauses about types: logical and physical ones, formats, zones, and closed models.
 *
 * A column's type is a promise about all its values, so the catalogs decide. JSON has no such
 * promise, and there each value is looked at.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_type.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "checks/clause_formats.h"
#include "checks/clause_rules.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/pinned.h"
#include "common/relations.h"
#include "common/subtransaction.h"
#include "compare/literals.h"
#include "types/diagnostics.h"

#define NAME_CHARACTERS_SHOWN 200

/* src/exchange/contract_values.c says which of these each standard's words mean. */
typedef struct LogicalType
{
	const char *name;
	Oid types[3];
	const char *categories;
	const char *json_type;
	const char *format; /* of a number in JSON; or for a string there, its pattern */
} LogicalType;

static const LogicalType logical_types[] = {
	{"string", {UUIDOID}, "SE", "string", NULL},
	{"number", {0}, "N", "number", NULL},
	{"integer", {INT2OID, INT4OID, INT8OID}, "", "number", "whole"},
	{"int32", {INT4OID}, "", "number", "i32"},
	{"int64", {INT8OID}, "", "number", "i64"},
	{"float32", {FLOAT4OID}, "", "number", "f32"},
	{"float64", {FLOAT8OID}, "", "number", "f64"},
	{"boolean", {BOOLOID}, "", "boolean", NULL},
	{"date", {DATEOID}, "", "string", WHOLE(ISO_DATE)},
	{"date_or_timestamp",
	 {DATEOID, TIMESTAMPOID, TIMESTAMPTZOID},
	 "",
	 "string",
	 WHOLE(ISO_DATE "|" ISO_TIMESTAMP ISO_ZONE "?")},
	{"timestamp", {TIMESTAMPOID, TIMESTAMPTZOID}, "", "string", WHOLE(ISO_TIMESTAMP ISO_ZONE "?")},
	{"timestamp_tz", {TIMESTAMPTZOID}, "", "string", WHOLE(ISO_TIMESTAMP ISO_ZONE)},
	{"timestamp_ntz", {TIMESTAMPOID}, "", "string", WHOLE(ISO_TIMESTAMP)},
	{"time", {TIMEOID, TIMETZOID}, "", "string", WHOLE(ISO_TIME ISO_ZONE "?")},
	{"array", {JSONBOID}, "A", "array", NULL},
	{"object", {JSONBOID}, "C", "object", NULL},
	{"json", {JSONBOID}, "C", NULL, NULL},
	{"bytes", {BYTEAOID}, "", "string", NULL},
};

typedef struct NamedType
{
	const char *spelling;
	const Place *place;
	Oid type;
	int32 modifier;
} NamedType;

/* A float holds a number if it gives the same digits back. */
static char *
fits_float_sql(const char *number, const char *type, const char *least, const char *most)
{
	return psprintf("CASE WHEN abs(%s) BETWEEN %s AND %s THEN %s::%s::text::numeric = %s"
					" ELSE %s IN (0, 'NaN', 'Infinity', '-Infinity') END",
					number, least, most, number, type, number, number);
}

/* The condition that a number has one of Rust's types, such as u8; NULL for another name. */
static char *
fits_sql(const char *number, const char *format)
{
	static const char *const widths[] = {"8", "16", "32", "64", "128"};

	if (strcmp(format, "whole") == 0)
		return psprintf("min_scale(%s) = 0", number);
	if (strcmp(format, "f32") == 0)
		return fits_float_sql(number, "float4", "1e-45", "3.4028235e38");
	if (strcmp(format, "f64") == 0)
		return fits_float_sql(number, "float8", "5e-324", "1.7976931348623157e308");
	for (size_t i = 0; i < lengthof(widths) && (format[0] == 'i' || format[0] == 'u'); i++)
		if (strcmp(format + 1, widths[i]) == 0)
			return psprintf("min_scale(%s) = 0 AND %s >= -%d * 2::numeric ^ (%s - 1)"
							" AND %s < 2::numeric ^ (%s - %d)",
							number, number, format[0] == 'i', widths[i], number, widths[i],
							format[0] == 'i');
	return NULL;
}

static bool
type_serves(const Place *place, const LogicalType *wanted)
{
	Oid type = place->value.type;

	for (size_t i = 0; i < lengthof(wanted->types); i++)
		if (wanted->types[i] == type)
			return true;
	if (type == NUMERICOID && strcmp(wanted->name, "integer") == 0)
		return place->modifier >= 0 && ((place->modifier - VARHDRSZ) & 0xffff) == 0;
	return strchr(wanted->categories, type_category(type)) != NULL;
}

static char *
json_has_type_sql(Rule *rule, const LogicalType *wanted)
{
	const Place *place = rule->place;
	char *has_type = psprintf("jsonb_typeof(%s) = '%s'", place->value.sql, wanted->json_type);
	const char *format =
		strcmp(wanted->name, "bytes") == 0 ? format_named("byte").pattern : wanted->format;

	/* A time that has a format of its own is held to that by another clause. */
	if (format == NULL || clause_param(rule->clause, "format") != NULL)
		return has_type;
	return psprintf("%s AND %s", has_type,
					strcmp(wanted->json_type, "number") == 0
						? fits_sql(number_sql(&place->value), format)
						: matches_sql(rule->draft, place_as_text(place), format));
}

static const char *
declared_type(const Place *place)
{
	return format_type_with_typemod(place->declared_type, place->declared_modifier);
}

static void
fail_by_type(Rule *rule, const char *wanted)
{
	clause_fail(rule->clause, "type_mismatch",
				psprintf("The type is %s; must be %s.", declared_type(rule->place),
						 clip_to_characters(wanted, NAME_CHARACTERS_SHOWN)),
				NULL);
}

static void
hold_to_logical_type(Rule *rule, const LogicalType *wanted, const char *word)
{
	const Place *place = rule->place;
	const char *what = psprintf("are not of the type %s", word);

	if (!place->is_within_json && !type_serves(place, wanted))
	{
		fail_by_type(
			rule, strcmp(word, wanted->name) == 0 ? word : psprintf("%s (%s)", word, wanted->name));
		rule->clause->old_fingerprint = psprintf("The column's type is not a kind of %s.", word);
	}
	else if (place_is_json(place) && wanted->json_type != NULL)
		rule_require(rule, json_has_type_sql(rule, wanted), what);

	/* The type of an array does not say how many dimensions it has. */
	else if (place->array != NULL)
		rule_require(rule, psprintf("array_ndims(%s) = 1", place->array),
					 "lie in an array of several dimensions");
	else
		clause_pass(rule->clause);
}

void
logical_type_rule(Rule *rule)
{
	BoundClause *clause = rule->clause;
	const char *word = clause_text(clause, "type");
	const char *means = clause_text(clause, "means");

	if (rule->place->obstacle != NULL)
		clause_fail(clause, "column_missing", rule->place->obstacle, NULL);
	else if (word == NULL)
		clause_pass(clause);
	else if (same_text(means, "null"))
		rule_require(rule, "false", "are not NULL");
	else if (same_text(means, "array") && rule->place->array != NULL && !place_is_json(rule->place))
		clause_leave_unchecked(clause, "clause_unsupported",
							   "The server's arrays have dimensions, and hold no arrays.",
							   WAIVE_IT);
	else
	{
		clause_leave_unchecked(clause, "type_unknown",
							   psprintf("The standards have no type \"%s\".", word), NULL);
		for (size_t i = 0; i < lengthof(logical_types); i++)
			if (same_text(means, logical_types[i].name))
			{
				clause->verdict = (Observation){0};
				hold_to_logical_type(rule, &logical_types[i], word);
			}
	}
}

/* A user's type may be named without its schema. */
static void
look_up_type(void *argument)
{
	NamedType *named = argument;
	int nest_level = pin_search_path();
	Oid schema = get_object_namespace(
		&(ObjectAddress){.classId = TypeRelationId, .objectId = named->place->declared_type});

	pin_setting("search_path",
				psprintf("pg_catalog, %s, pg_temp", quote_identifier(get_namespace_name(schema))));
	(void) parseTypeString(named->spelling, &named->type, &named->modifier, 0);
	unpin_settings(nest_level);
}

static const char *
without_serial(const char *spelling)
{
	static const char *const serials[][2] = {{"smallserial", "int2"}, {"serial2", "int2"},
											 {"serial", "int4"},	  {"serial4", "int4"},
											 {"bigserial", "int8"},	  {"serial8", "int8"}};

	for (size_t i = 0; i < lengthof(serials); i++)
		if (pg_strcasecmp(spelling, serials[i][0]) == 0)
			return serials[i][1];
	return spelling;
}

/* A length or a precision counts only if the contract gives one. */
static bool
is_named_type(const NamedType *named, Oid type, int32 modifier)
{
	return named->type == type && (named->modifier < 0 || named->modifier == modifier);
}

void
physical_type_rule(Rule *rule)
{
	const Place *place = rule->place;
	const char *spelling = clause_text(rule->clause, "type");
	NamedType named = {without_serial(spelling), .place = place};
	int32 modifier = place->declared_modifier;
	Oid base = getBaseTypeAndTypmod(place->declared_type, &modifier);

	/* The information schema calls every array that. */
	bool is_any_array = pg_strcasecmp(spelling, "array") == 0 && type_is_array(base);

	if (place->is_within_json)
		clause_leave_unchecked(rule->clause, "type_unknown",
							   "A value within JSON has no type of PostgreSQL's.", WAIVE_IT);
	else if (!is_any_array && run_in_subtransaction(look_up_type, &named) != NULL)
		clause_leave_unchecked(rule->clause, "type_unknown",
							   psprintf("This database has no type \"%s\".",
										clip_to_characters(spelling, NAME_CHARACTERS_SHOWN)),
							   "Write it as in CREATE TABLE.");
	else if (is_any_array ||
			 is_named_type(&named, place->declared_type, place->declared_modifier) ||
			 is_named_type(&named, base, modifier))
		clause_pass(rule->clause);
	else
		fail_by_type(rule, spelling);
}

static bool
has_zone(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMETZOID;
}

/* A stored time has no spelling. It can be shown in a format that has the same parts. */
static bool
has_parts_of(Oid type, Format format)
{
	return format.has_date == (type != TIMEOID && type != TIMETZOID) &&
		   format.has_time == (type != DATEOID) && (!format.has_zone || has_zone(type));
}

void
format_rule(Rule *rule)
{
	const Place *place = rule->place;
	const char *name = clause_text(rule->clause, "format");
	const char *shown = clip_to_characters(name, NAME_CHARACTERS_SHOWN);
	const char *what = psprintf("are not of the format \"%s\"", shown);
	const char *number = number_sql(&place->value);
	bool is_time = type_category(place->value.type) == TYPCATEGORY_DATETIME;
	Format format = format_named(name);

	if (format.pattern == NULL && (is_time || clause_param(rule->clause, "of") != NULL))
		format = format_of_time(name);
	if (format.pattern == NULL && strcmp(name, "whole") != 0 && fits_sql("", name) != NULL)
	{
		if (number != NULL)
			rule_require(rule, fits_sql(number, name), what);
		else
			rule_refuse_type(rule, "numbers");
	}
	else if (format.pattern == NULL)
		clause_leave_unchecked(rule->clause, "format_unknown",
							   psprintf("There is no check for the format \"%s\".", shown),
							   "Give a pattern instead, or check it elsewhere and waive it.");
	else if (is_time && has_parts_of(place->value.type, format))
		clause_pass(rule->clause);
	else if (is_time)
		fail_by_type(rule, psprintf("one that holds what \"%s\" shows", shown));
	else if (place_as_text(place) == NULL)
		rule_refuse_type(rule, "strings");
	else
		rule_require(rule, matches_sql(rule->draft, place_as_text(place), format.pattern), what);
}

void
time_zone_rule(Rule *rule)
{
	Oid type = rule->place->value.type;
	bool is_wanted = same_text(clause_text(rule->clause, "has_zone"), "true");

	if (is_untyped(type))
		rule_require(
			rule,
			psprintf("%s%s", is_wanted ? "" : "NOT ",
					 matches_sql(rule->draft, place_as_text(rule->place),
								 ":\\d\\d(?:\\.\\d+)? ?(?:[Zz]|[+-]\\d\\d(?::?\\d\\d)?)$")),
			is_wanted ? "have no time zone" : "have a time zone");
	else if (type_category(type) != TYPCATEGORY_DATETIME)
		rule_refuse_type(rule, "times");
	else if (has_zone(type) == is_wanted)
		clause_pass(rule->clause);
	else
		fail_by_type(rule, is_wanted ? "one with a time zone" : "one without a time zone");
}

void
closed_model_rule(Rule *rule)
{
	BoundClause *clause = rule->clause;
	List *described = json_texts(clause_param(clause, "names"));
	List *others = NIL;
	ListCell *cell;

	foreach(cell, relation_columns(relation_named(clause->relation, false)))
		if (strings_position(described, lfirst(cell)) < 0)
			others = lappend(others, lfirst(cell));
	if (others == NIL)
	{
		clause_pass(clause);
		return;
	}
	clause_fail(clause, "columns_undescribed", strings_join(others, ", "), NULL);
	clause->verdict.diagnostics = diagnostics_array(
		list_make1(diagnostic_of_columns("columns_undescribed", "The model is closed, and lacks",
										 others, "Describe them, or say additionalFields: true.")));
}
