/*
 * A contract's quality rules: the metrics of the standards' library, and SQL.
 */
#include "postgres.h"

#include "exchange/contract.h"

/* An SQL rule may give a boolean. */
static const char *
threshold_in(const Value *rule, const char *key)
{
	if (member_is(rule, key, "true") || member_is(rule, key, "false"))
		return member_is(rule, key, "true") ? "true" : "false";
	return number_in(value_get(rule, key));
}

/* Tells whether there are any. */
static bool
add_thresholds(JsonBuilder *params, Standard standard, const Value *rule)
{
	static const char *const single[] = {"mustBe",
										 "mustNotBe",
										 "mustBeGreaterThan",
										 "mustBeGreaterOrEqualTo",
										 "mustBeGreaterThanOrEqualTo",
										 "mustBeLessThan",
										 "mustBeLessOrEqualTo",
										 "mustBeLessThanOrEqualTo"};
	static const char *const paired[] = {"mustBeBetween", "mustNotBeBetween"};
	bool has_any = false;

	for (size_t i = 0; i < lengthof(single); i++)
	{
		json_add_text(params, single[i], threshold_in(rule, single[i]));
		has_any |= value_get(rule, single[i]) != NULL;
	}
	for (size_t i = 0; i < lengthof(paired); i++)
	{
		Value *ends = value_get(rule, paired[i]);

		if (ends == NULL)
			continue;
		if (ends->kind != VALUE_ARRAY || ends->count != 2)
			value_refuse(ends, "is not a list of two numbers", "Write it like [1, 100].");
		json_add_texts(params, paired[i],
					   list_make2((char *) number_in(value_first(ends)),
								  (char *) number_in(value_first(ends)->next)));
		if (standard == DATA_CONTRACT_SPECIFICATION)
			json_add_bool(params, "ends_included", true);
		has_any = true;
	}

	/* These two of ODCS 3.0 allow no exception unless they say so. */
	if (has_any ||
		!(member_is(rule, "rule", "nullCheck") || member_is(rule, "rule", "validValues")))
		return has_any;
	json_add_text(params, "mustBe", "0");
	return true;
}

/* The name that ODCS 3.1 has for a rule of its library, or NULL. */
static const char *
library_metric(const Value *rule)
{
	static const char *const names[][2] = {
		{"nullValues", "nullValues"},		   {"nullCheck", "nullValues"},
		{"missingValues", "missingValues"},	   {"invalidValues", "invalidValues"},
		{"validValues", "invalidValues"},	   {"duplicateValues", "duplicateValues"},
		{"duplicateCount", "duplicateValues"}, {"rowCount", "rowCount"}};

	for (size_t i = 0; i < lengthof(names); i++)
		if (member_is(rule, "metric", names[i][0]) || member_is(rule, "rule", names[i][0]))
			return names[i][1];
	return NULL;
}

static bool
takes_argument(const char *metric, Subject subject, const char *key)
{
	if (strcmp(metric, "invalidValues") == 0)
		return strcmp(key, "validValues") == 0 || strcmp(key, "pattern") == 0;
	if (strcmp(metric, "duplicateValues") == 0)
		return strcmp(key, "properties") == 0 && subject.column == NULL;
	return strcmp(metric, "missingValues") == 0 && strcmp(key, "missingValues") == 0;
}

/* These give the reason why the rule cannot be checked, or NULL. */

static const char *
add_unit(JsonBuilder *params, const char *metric, const Value *rule)
{
	if (value_get(rule, "unit") == NULL || member_is(rule, "unit", "rows"))
		return NULL;
	if (!member_is(rule, "unit", "percent"))
		return psprintf("The unit \"%s\" is neither rows nor percent.",
						member_text(rule, "unit") != NULL ? member_text(rule, "unit") : "");
	json_add_text(params, "unit", "percent");
	return strcmp(metric, "rowCount") == 0 ? "A count of all rows is no percentage." : NULL;
}

static const char *
add_metric(JsonBuilder *params, Clause *clause, Subject subject, const Value *rule)
{
	const char *metric = clause->label;
	const Value *arguments = value_get(rule, "arguments");
	Value *valid = value_get(arguments, "validValues");
	Value *missing = value_get(arguments, "missingValues");
	const char *pattern = member_text(arguments, "pattern");

	if (valid == NULL)
		valid = value_get(rule, "validValues");
	json_add_text(params, "metric", metric);
	json_add_text(params, "pattern", pattern);
	if (valid != NULL)
		json_add_scalars(params, "validValues", scalars_in(valid));
	if (missing != NULL)
		json_add_scalars(params, "missingValues", scalars_in(missing));
	if (arguments != NULL && arguments->kind != VALUE_OBJECT)
		return "Its arguments are not a mapping.";
	foreach_value(argument, value_first(arguments))
		if (!takes_argument(metric, subject, argument->key))
			return psprintf("%s takes no argument \"%s\" here.", metric, argument->key);
	if (pattern == NULL && value_get(arguments, "pattern") != NULL)
		return "Its pattern is a list or a mapping. Put it in quotes.";
	if (strcmp(metric, "duplicateValues") == 0 && subject.column == NULL)
		clause->about = columns_named(subject, names_in(value_get(arguments, "properties")));
	if (strcmp(metric, "rowCount") != 0 && subject.column == NULL && clause->about == NIL)
		return "It names no column.";
	if (strcmp(metric, "invalidValues") == 0 && valid == NULL && pattern == NULL)
		return "It has neither validValues nor a pattern among its arguments.";
	return add_unit(params, metric, rule);
}

/* What another dialect means by a query may differ, even where this server can run it. */
static const char *
add_query(Clause *clause, const Value *rule)
{
	static const char *const ours[] = {"postgres", "postgresql", "ansi", "sql"};

	clause->kind = clause->label = "sql";
	clause->query = member_text(rule, "query");
	for (size_t i = 0; i < lengthof(ours); i++)
		if (member_text(rule, "dialect") == NULL || member_is(rule, "dialect", ours[i]))
			return NULL;
	return psprintf("Its query is in the dialect \"%s\".", member_text(rule, "dialect"));
}

static const char *
why_not_ours(const Value *rule)
{
	const char *metric = member_text(rule, value_get(rule, "metric") ? "metric" : "rule");

	if (member_is(rule, "type", "text"))
		return "It is a description for people, with nothing to run.";
	if (member_is(rule, "type", "sql"))
		return "It has no query.";
	return metric != NULL ? psprintf("The standards' library has no metric \"%s\".", metric)
						  : "It is written for another tool.";
}

/* Call it once the thresholds have been read. */
static const char *
threshold_problem(const Value *rule, bool has_threshold)
{
	foreach_value(member, value_first(rule))
		if (strncmp(member->key, "must", 4) == 0 && member->kind != VALUE_NULL &&
			!member->is_mapped && !(member->count > 0 && value_first(member)->is_mapped))
			return psprintf("The standards have no threshold \"%s\".", member->key);
	return has_threshold ? NULL : "It has no threshold, such as mustBe.";
}

static void
add_quality_rule(Subject subject, const Value *rule)
{
	Clause clause = {.kind = "metric",
					 .label = library_metric(rule),
					 .severity = member_text(rule, "severity"),
					 .is_quality_rule = true};
	JsonBuilder params = {0};

	json_begin_object(&params, NULL);

	bool has_threshold = add_thresholds(&params, subject.contract->standard, rule);
	bool is_sql = member_is(rule, "type", "sql") && member_text(rule, "query") != NULL;
	const char *reason = is_sql					? add_query(&clause, rule)
						 : clause.label == NULL ? why_not_ours(rule)
						 : subject.dataset		? add_metric(&params, &clause, subject, rule)
												: NULL;

	if (reason == NULL)
		reason = subject.dataset == NULL ? "It stands outside any dataset."
				 : rule->is_redacted	 ? LOST_A_PASSWORD
										 : threshold_problem(rule, has_threshold);
	if (reason != NULL)
		clause.kind = member_is(rule, "type", "text") ? "text" : "custom";
	if (member_name(rule, "id") != NULL)
		clause.label = member_name(rule, "id");
	json_add_text(&params, "reason", reason);
	clause.params = json_finish(&params);
	state_clause(subject, clause);
}

void
add_quality_rules(Subject subject, const Value *holder)
{
	const Value *quality = value_get(holder, "quality");

	if (value_is(quality, VALUE_OBJECT))
		add_quality_rule(subject, quality);
	else
		foreach_value(rule, member_objects(holder, "quality"))
			if (rule->kind == VALUE_OBJECT)
				add_quality_rule(subject, rule);
}
