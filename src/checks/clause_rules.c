/*
 * What each kind of clause asks of a relation's values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "checks/clause_formats.h"
#include "checks/clause_rules.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/numbers.h"
#include "common/relations.h"
#include "compare/literals.h"
#include "compare/pattern.h"

#define CHARACTERS_SHOWN 200

/* Each param, the comparison that a value within it satisfies, and that in words. */
static const char *const bounds[][3] = {{"min", ">=", "at least"},
										{"max", "<=", "at most"},
										{"exclusive_min", ">", "over"},
										{"exclusive_max", "<", "under"}};

static void
count_where(Rule *rule, const char *condition, const char *what)
{
	rule->method = BY_CONDITION;
	rule->sql = condition;
	rule->what = what;
}

void
rule_require(Rule *rule, const char *holds, const char *what)
{
	count_where(rule, psprintf("(%s) IS NOT TRUE AND %s", holds, place_is_present(rule->place)),
				what);
}

void
rule_refuse_type(Rule *rule, const char *applies_to)
{
	clause_leave_unchecked(rule->clause, "type_unsuitable",
						   psprintf("It applies to %s, and the type is %s.", applies_to,
									format_type_be(rule->place->declared_type)),
						   NULL);
}

char *
rule_values(const Rule *rule)
{
	List *values = NIL;
	ListCell *cell;

	foreach(cell, rule->places)
		values = lappend(values, ((Place *) lfirst(cell))->value.sql);
	return strings_join(values, ", ");
}

static char *
bound_param(Rule *rule, const char *name, const char *type)
{
	return psprintf("%s::%s",
					args_bind(&rule->draft->args, arg_text(clause_text(rule->clause, name))), type);
}

/* A clause on plain columns may be a constraint, which has evidence of its own. */
static bool
leave_to_constraint(Rule *rule, const char *what)
{
	rule->what = what;
	if (rule->clause->claim != NULL)
		rule->method = BY_CONSTRAINT;
	return rule->method == BY_CONSTRAINT;
}

/* As in JSON Schema, a field is required only of an object that is there. */
static void
non_null_rule(Rule *rule)
{
	const Place *place = rule->place;

	if (leave_to_constraint(rule, "are NULL"))
		return;
	count_where(rule,
				psprintf("NOT %s AND %s IS DISTINCT FROM NULL", place_is_present(place),
						 place->parent != NULL ? place->parent : "true"),
				"are NULL or absent");
	rule->counts_nulls = true;
}

static void
unique_rule(Rule *rule)
{
	if (!leave_to_constraint(rule, "are repeats"))
		rule->method = BY_REPEATS;
}

static void
primary_key_rule(Rule *rule)
{
	if (!leave_to_constraint(rule, "repeat a key, or have a NULL in it"))
		clause_leave_unchecked(rule->clause, "clause_unsupported",
							   "A part of the key lies within a column.", WAIVE_IT);
}

/* A value within a column has no type in common with one outside, so both are taken as JSON. */
static void
reference_rule(Rule *rule)
{
	BoundClause *clause = rule->clause;
	Draft parent = {.subject =
						&(Subject){.name = clause->referenced, .equality = json_parse("{}")}};
	Rule of_parent = {.joins = ""};

	if (leave_to_constraint(rule, psprintf("do not refer to exactly one row of \"%s\"",
										   clause_text(clause, "dataset"))))
		return;
	if (clause->referenced == NULL)
	{
		clause_leave_unchecked(clause, "dataset_unbound",
							   "The dataset that it refers to is not bound.",
							   "Call incql.declare_binding().");
		return;
	}
	for (int i = 0; i < list_length(rule->places); i++)
	{
		Place *place = palloc(sizeof(Place));

		*place = referenced_place(&parent, clause, i);
		if (place->obstacle != NULL || (place->joins[0] != '\0' && list_length(rule->places) > 1))
		{
			clause_leave_unchecked(
				clause, "part_missing",
				place->obstacle != NULL
					? place->obstacle
					: "It refers to several columns, and one is within an array.",
				NULL);
			return;
		}
		of_parent.places = lappend(of_parent.places, place);
		of_parent.joins = place->joins;
	}
	rule->joins = psprintf("%s LEFT JOIN (SELECT jsonb_build_array(%s) AS key, count(*) AS n"
						   " FROM %s AS t%s GROUP BY 1) AS parents"
						   " ON parents.key = jsonb_build_array(%s)",
						   rule->joins, rule_values(&of_parent), clause->referenced,
						   of_parent.joins, rule_values(rule));
	count_where(rule,
				psprintf("parents.n IS DISTINCT FROM 1 AND num_nulls(%s) = 0", rule_values(rule)),
				rule->what);
}

static char *
is_among_sql(Rule *rule, const char *param)
{
	List *literals = literals_in(clause_param(rule->clause, param));
	Column value = rule->place->value;

	if (!place_is_json(rule->place))
		return is_listed_sql(rule->draft, &value, literals_of_type(value.type, literals));

	Column number = {value.name, psprintf("%s::numeric", value.sql), NUMERICOID, value.rules};
	Column text = {value.name, place_as_text(rule->place), TEXTOID, value.rules};

	return psprintf("CASE WHEN jsonb_typeof(%s) = 'number' THEN %s ELSE %s END", value.sql,
					is_listed_sql(rule->draft, &number, literals_of_type(NUMERICOID, literals)),
					is_listed_sql(rule->draft, &text, literals));
}

/* A constraint refuses a list with something that its column cannot hold, such as "n/a". */
static void
accepted_values_rule(Rule *rule)
{
	const char *what = "are not among the listed values";
	List *listed = literals_in(clause_param(rule->clause, "values"));
	List *usable = literals_of_type(rule->place->value.type, listed);
	bool is_mixed = usable != NIL && list_length(usable) < list_length(listed);

	if (place_is_json(rule->place) || is_mixed || !leave_to_constraint(rule, what))
		rule_require(rule, is_among_sql(rule, "values"), what);
}

/* Such as "at least 1 and at most 5". */
static char *
bounds_in_words(const BoundClause *clause)
{
	List *words = NIL;

	for (size_t i = 0; i < lengthof(bounds); i++)
		if (clause_text(clause, bounds[i][0]) != NULL)
			words = lappend(words, psprintf("%s %s", bounds[i][2],
											clip_to_characters(clause_text(clause, bounds[i][0]),
															   CHARACTERS_SHOWN)));
	return strings_join(words, " and ");
}

/* An offset would be read as POSIX has it, with the sign the other way round. */
static bool
has_usable_zone(BoundClause *clause)
{
	const char *zone = clause_text(clause, "zone");

	if (zone == NULL || strpbrk(zone, "0123456789") == NULL || strchr(zone, '/') != NULL)
		return true;
	clause_leave_unchecked(clause, "zone_unknown", "Its defaultTimezone is not the name of a zone.",
						   "Write it like Australia/Sydney.");
	return false;
}

/* For a time that is text, or whose zone the contract gives. A clause has one bound. */
static void
hold_to_time_bound(Rule *rule, const char *literal, const char *what)
{
	const char *zone = clause_text(rule->clause, "zone");
	Place bound = {
		.value = {.sql = args_bind(&rule->draft->args, arg_text(literal)), .type = TEXTOID}};
	const char *comparison = NULL;

	for (size_t i = 0; i < lengthof(bounds); i++)
		if (clause_param(rule->clause, bounds[i][0]) != NULL)
			comparison = bounds[i][1];
	if (pattern_matches(literal, WHOLE(ISO_DATE "|" ISO_TIMESTAMP ISO_ZONE "?")))
		rule_require(rule,
					 psprintf("%s %s (SELECT %s)", place_as_time(rule->draft, rule->place, zone),
							  comparison, place_as_time(rule->draft, &bound, zone)),
					 what);
	else if (pattern_matches(literal, WHOLE(ISO_TIME)) && is_untyped(rule->place->value.type))
		rule_require(rule,
					 psprintf("CASE WHEN %s THEN %s::time %s %s::time END",
							  matches_sql(rule->draft, place_as_text(rule->place), WHOLE(ISO_TIME)),
							  place_as_text(rule->place), comparison, bound.value.sql),
					 what);
	else
		clause_leave_unchecked(rule->clause, "bound_unreadable",
							   psprintf("The bound \"%s\" is neither a number nor a time.",
										clip_to_characters(literal, CHARACTERS_SHOWN)),
							   "Write it like 10, 2026-06-19 or 2026-06-19T08:30:00Z.");
}

/* The server would also take "today", and guess at 02/01/26. */
static bool
is_bound_for(Oid type, const char *literal)
{
	if (is_integer(type))
		return is_number_literal(literal);
	if ((type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID) &&
		!pattern_matches(literal, "^\\d{4}(?:-|\\d{4})"))
		return false;
	return is_untyped(type) || literals_of_type(type, list_make1((char *) literal)) != NIL;
}

static void
range_rule(Rule *rule)
{
	BoundClause *clause = rule->clause;
	const Column *value = &rule->place->value;
	const char *literal = linitial(literals_of_bounds(clause->params));
	const char *what = psprintf("are not %s", bounds_in_words(clause));
	bool is_zoned = clause_param(clause, "zone") != NULL &&
					(value->type == TIMESTAMPOID || value->type == TIMESTAMPTZOID);

	if (is_zoned || (is_untyped(value->type) && !is_number_literal(literal)))
	{
		if (has_usable_zone(clause))
			hold_to_time_bound(rule, literal, what);
	}
	else if (!is_bound_for(value->type, literal))
		clause_leave_unchecked(clause, "bound_unreadable",
							   psprintf("The bound \"%s\" is not plainly a value of the type %s.",
										clip_to_characters(literal, CHARACTERS_SHOWN),
										format_type_be(value->type)),
							   "Write it as the column would show it, and a date like 2026-06-19.");
	else if (place_is_json(rule->place) || !leave_to_constraint(rule, what))
		count_where(rule, is_out_of_bounds_sql(rule->draft, value, clause->params), what);
}

/* For a whole number that is worked out from each value, and held to min and max. */
static char *
is_count_out_of_bounds(Rule *rule, const char *measure)
{
	Column count = {rule->place->value.name, pstrdup(measure), .type = INT4OID};

	return is_out_of_bounds_sql(rule->draft, &count, rule->clause->params);
}

static char *
count_in_words(const Rule *rule, const char *things)
{
	return psprintf("do not have %s %s", bounds_in_words(rule->clause), things);
}

/* A value that has no such number, being of another kind, counts too. */
static void
hold_to_bounds(Rule *rule, const char *measure, const char *things)
{
	rule_require(rule, psprintf("NOT %s", is_count_out_of_bounds(rule, measure)),
				 count_in_words(rule, things));
}

static void
length_rule(Rule *rule)
{
	count_where(rule,
				is_count_out_of_bounds(rule, psprintf("length(%s)", place_as_text(rule->place))),
				count_in_words(rule, "characters"));
}

static void
item_count_rule(Rule *rule)
{
	const Place *place = rule->place;

	hold_to_bounds(rule,
				   place_is_json(place)
					   ? psprintf("jsonb_array_length(%s)", place_as_array(place))
					   : psprintf("coalesce(array_length(%s, 1), 0)", place->value.sql),
				   "items");
}

static void
property_count_rule(Rule *rule)
{
	hold_to_bounds(rule,
				   psprintf("jsonb_array_length(jsonb_path_query_array(%s, '$.*'))",
							place_as_object(rule->place)),
				   "properties");
}

static void
digit_count_rule(Rule *rule)
{
	const char *number = number_sql(&rule->place->value);

	hold_to_bounds(
		rule,
		psprintf("(length(ltrim(trunc(abs(%s))::text, '0')) + min_scale(%s))", number, number),
		"digits");
}

static void
decimal_count_rule(Rule *rule)
{
	hold_to_bounds(rule, psprintf("min_scale(%s)", number_sql(&rule->place->value)),
				   "decimal places");
}

static void
multiple_rule(Rule *rule)
{
	const Column *value = &rule->place->value;
	const char *factor = numeric_to_text(numeric_from_text(clause_text(rule->clause, "of")));
	const char *what =
		psprintf("are not multiples of %s", clip_to_characters(factor, CHARACTERS_SHOWN));

	if (strcmp(factor, "0") == 0 || !isdigit((unsigned char) factor[0]))
	{
		clause_leave_unchecked(rule->clause, "bound_unreadable",
							   "multipleOf takes a finite number above 0.", NULL);
		return;
	}

	const char *placeholder = args_bind(&rule->draft->args, arg_text(factor));

	/* Dividing numerics would take longer than all of a row's other clauses together. */
	if (is_integer(value->type) && strchr(factor, '.') == NULL && strlen(factor) <= 9)
		count_where(rule, psprintf("%s %% %s::integer <> 0", value->sql, placeholder), what);
	else
		rule_require(rule, psprintf("%s %% %s::numeric = 0", number_sql(value), placeholder), what);
}

static void
unique_items_rule(Rule *rule)
{
	const char *array = place_as_array(rule->place);

	rule_require(rule,
				 psprintf("jsonb_array_length(%s) = (SELECT count(DISTINCT items.item)"
						  " FROM jsonb_array_elements(%s) AS items (item))",
						  array, array),
				 "have an item twice");
}

static void
required_properties_rule(Rule *rule)
{
	List *names = json_texts(clause_param(rule->clause, "names"));

	rule_require(rule,
				 psprintf("%s ?& %s", place_as_object(rule->place),
						  args_bind(&rule->draft->args, arg_texts(names))),
				 psprintf("lack one of the properties %s",
						  clip_to_characters(strings_join(names, ", "), CHARACTERS_SHOWN)));
}

/* Gives NULL if it has left the clause unchecked. */
static char *
pattern_holds_sql(Rule *rule)
{
	const char *pattern = clause_text(rule->clause, "pattern");
	const char *problem = pattern_problem(pattern);

	if (problem != NULL)
		clause_leave_unchecked(rule->clause, "pattern_unsupported",
							   psprintf("The pattern \"%s\" cannot be used: %s.",
										clip_to_characters(pattern, CHARACTERS_SHOWN), problem),
							   "Write it as ECMA-262 defines regular expressions.");
	else if (place_as_text(rule->place) == NULL)
		rule_refuse_type(rule, "strings");
	else
		return matches_sql(rule->draft, place_as_text(rule->place), pattern);
	return NULL;
}

/* The kind "pattern", and the metric invalidValues, which may have a list too or instead. */
static void
validity_rule(Rule *rule)
{
	const char *pattern = clause_text(rule->clause, "pattern");
	List *tests = NIL;
	List *phrases = NIL;

	if (clause_param(rule->clause, "validValues") != NULL)
	{
		tests = list_make1(is_among_sql(rule, "validValues"));
		phrases = list_make1("are not among the valid values");
	}
	if (pattern != NULL)
	{
		tests = lappend(tests, pattern_holds_sql(rule));
		phrases = lappend(phrases, psprintf("do not match the pattern \"%s\"",
											clip_to_characters(pattern, CHARACTERS_SHOWN)));
	}
	if (tests == NIL)
		elog(ERROR, "a clause has neither valid values nor a pattern");
	if (llast(tests) != NULL)
		rule_require(rule, strings_join(tests, " AND "), strings_join(phrases, ", or "));
}

static void
metric_rule(Rule *rule)
{
	const char *metric = clause_text(rule->clause, "metric");

	if (strcmp(metric, "rowCount") == 0)
		count_where(rule, NULL, NULL);
	else if (strcmp(metric, "invalidValues") == 0)
		validity_rule(rule);
	else if (strcmp(metric, "duplicateValues") == 0)
		unique_rule(rule);
	else
	{
		const char *is_null = psprintf("NOT %s", place_is_present(rule->place));

		rule->counts_nulls = true;
		if (strcmp(metric, "nullValues") == 0)
			count_where(rule, is_null, "are NULL");
		else
			count_where(rule, psprintf("%s OR %s", is_null, is_among_sql(rule, "missingValues")),
						"are missing");
	}
}

/* Gives NULL if it has left the clause unchecked. */
static char *
time_sql(Rule *rule, const Place *place)
{
	char *time = place_as_time(rule->draft, place, clause_text(rule->clause, "zone"));

	rule->place = place;
	if (time == NULL)
		rule_refuse_type(rule, "dates and timestamps");
	return time != NULL && has_usable_zone(rule->clause) ? time : NULL;
}

static char *
now_sql(Rule *rule)
{
	return args_bind(&rule->draft->args, arg_timestamptz(rule->clause->now));
}

/* A row that is dated 9999 says nothing of when data last came. A day allows for any clock. */
static void
freshness_rule(Rule *rule)
{
	const char *time = time_sql(rule, rule->place);

	if (time == NULL)
		return;
	rule->method = BY_NEWEST;
	rule->sql = psprintf("max(%s) FILTER (WHERE %s <= (SELECT %s + interval '1 day'))", time, time,
						 now_sql(rule));
}

static void
retention_rule(Rule *rule)
{
	const char *time = time_sql(rule, rule->place);

	if (time != NULL)
		rule_require(rule,
					 psprintf("%s >= (SELECT %s - %s)", time, now_sql(rule),
							  bound_param(rule, "limit", "interval")),
					 psprintf("are older than %s", clause_text(rule->clause, "limit")));
}

/* A row that has not been processed yet has waited until now. */
static void
latency_rule(Rule *rule)
{
	const char *processed = time_sql(rule, lsecond(rule->places));
	const char *source = processed != NULL ? time_sql(rule, linitial(rule->places)) : NULL;

	if (source != NULL)
		rule_require(rule,
					 psprintf("coalesce(%s, %s) <= %s + %s", processed, now_sql(rule), source,
							  bound_param(rule, "limit", "interval")),
					 psprintf("took longer than %s", clause_text(rule->clause, "limit")));
}

static char *
place_as_number(const Place *place)
{
	return number_sql(&place->value);
}

static const struct
{
	const char *kind;
	void (*write)(Rule *rule);

	/* For a kind that applies to some values only: what must not give NULL, and what they are. */
	char *(*needs)(const Place *place);
	const char *applies_to;
} kinds[] = {
	{"column", .write = logical_type_rule},
	{"logical_type", .write = logical_type_rule},
	{"physical_type", .write = physical_type_rule},
	{"format", .write = format_rule},
	{"time_zone", .write = time_zone_rule},
	{"closed_model", .write = closed_model_rule},
	{"non_null", .write = non_null_rule},
	{"unique_key", .write = unique_rule},
	{"primary_key_shape", .write = primary_key_rule},
	{"foreign_key_relationship", .write = reference_rule},
	{"accepted_values", .write = accepted_values_rule},
	{"range_bound", .write = range_rule},
	{"length_bound", length_rule, place_as_text, "strings"},
	{"pattern", .write = validity_rule},
	{"multiple_of", multiple_rule, place_as_number, "numbers"},
	{"digit_count", digit_count_rule, place_as_number, "numbers"},
	{"decimal_count", decimal_count_rule, place_as_number, "numbers"},
	{"item_count", item_count_rule, place_as_array, "arrays"},
	{"unique_items", unique_items_rule, place_as_array, "arrays"},
	{"property_count", property_count_rule, place_as_object, "objects"},
	{"required_properties", required_properties_rule, place_as_object, "objects"},
	{"metric", .write = metric_rule},
	{"freshness", .write = freshness_rule},
	{"latency", .write = latency_rule},
	{"retention", .write = retention_rule},
};

/* Tells whether the clause can be checked there. */
static bool
find_places(Rule *rule, bool may_be_missing)
{
	BoundClause *clause = rule->clause;

	for (int i = 0; i < list_length(clause->columns); i++)
	{
		Place *place = palloc(sizeof(Place));

		*place = clause_place(rule->draft, clause, i);
		rule->places = lappend(rule->places, place);
		rule->place = linitial(rule->places);
		rule->joins = place->joins;
		if (place->obstacle != NULL && !may_be_missing)
		{
			if (clause_param(clause, "paths") == NULL)
				(void) require_column(clause->relation, place->value.name);
			clause_leave_unchecked(clause, "part_missing", place->obstacle, NULL);
			return false;
		}
		if (place->joins[0] != '\0' && list_length(clause->columns) > 1)
		{
			clause_leave_unchecked(clause, "clause_unsupported",
								   "It is about several columns, and one is within an array.",
								   WAIVE_IT);
			return false;
		}
	}
	return true;
}

Rule
clause_rule(Draft *draft, BoundClause *clause)
{
	Rule rule = {.draft = draft, .clause = clause, .joins = "", .method = BY_CATALOG};

	if (strcmp(clause->kind, "sql") == 0)
	{
		rule.method = BY_QUERY;
		return rule;
	}
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (strcmp(kinds[i].kind, clause->kind) != 0)
			continue;

		/* A row count may stand under a column, and is still of the rows. */
		if (!same_text(clause_text(clause, "metric"), "rowCount") &&
			!find_places(&rule, kinds[i].write == logical_type_rule))
			return rule;
		if (kinds[i].needs != NULL && rule.place == NULL)
			elog(ERROR, "a clause of the kind %s names no column", clause->kind);
		if (kinds[i].needs != NULL && kinds[i].needs(rule.place) == NULL)
			rule_refuse_type(&rule, kinds[i].applies_to);
		else
			kinds[i].write(&rule);
		return rule;
	}
	clause_leave_unchecked(clause, "clause_unsupported", "There is no check for this clause.",
						   WAIVE_IT);
	return rule;
}
