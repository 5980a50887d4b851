/*
 * Holding what was measured against a clause's limits.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/parsenodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "checks/clause_measures.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/numbers.h"
#include "common/pinned.h"
#include "common/relations.h"
#include "compare/user_sql.h"

#define NUMBER_CHARACTERS_SHOWN 60

/* Whether a measure may be below the limit, at it, and above it. */
static const struct
{
	const char *key;
	bool allows[3];
	const char *words;
} comparisons[] = {
	{"mustBe", {false, true, false}, "must be"},
	{"mustNotBe", {true, false, true}, "must not be"},
	{"mustBeGreaterThan", {false, false, true}, "must be over"},
	{"mustBeGreaterOrEqualTo", {false, true, true}, "must be at least"},
	{"mustBeGreaterThanOrEqualTo", {false, true, true}, "must be at least"},
	{"mustBeLessThan", {true, false, false}, "must be under"},
	{"mustBeLessOrEqualTo", {true, true, false}, "must be at most"},
	{"mustBeLessThanOrEqualTo", {true, true, false}, "must be at most"},
};

/* -1, 0 or 1. The limits true and false are 1 and 0, and so is a boolean measure. */
static int
compare_to_limit(Numeric measure, const char *limit)
{
	Numeric number = numeric_from_text(strcmp(limit, "true") == 0	 ? "1"
									   : strcmp(limit, "false") == 0 ? "0"
																	 : limit);
	int order = DatumGetInt32(
		DirectFunctionCall2(numeric_cmp, NumericGetDatum(measure), NumericGetDatum(number)));

	return (order > 0) - (order < 0);
}

static const char *
shown_limit(const char *limit, const char *unit)
{
	return psprintf("%s%s", clip_to_characters(limit, NUMBER_CHARACTERS_SHOWN), unit);
}

/* ODCS leaves the ends of a range out, and the Data Contract Specification takes them in. */
static char *
broken_range(const BoundClause *clause, Numeric measure, const char *unit, bool must_be_within)
{
	List *ends =
		json_texts(clause_param(clause, must_be_within ? "mustBeBetween" : "mustNotBeBetween"));
	int margin = json_is_true(clause_param(clause, "ends_included")) ? 0 : 1;

	if (ends == NIL)
		return NULL;

	bool is_within = compare_to_limit(measure, linitial(ends)) >= margin &&
					 compare_to_limit(measure, lsecond(ends)) <= -margin;

	if (is_within == must_be_within && !numeric_is_nan(measure))
		return NULL;
	return psprintf("must %sbe between %s and %s, ends %s", must_be_within ? "" : "not ",
					shown_limit(linitial(ends), unit), shown_limit(lsecond(ends), unit),
					margin == 0 ? "included" : "excluded");
}

/* The first limit that the measure does not keep, in words; or NULL. NaN keeps none. */
static char *
broken_limit(const BoundClause *clause, Numeric measure, const char *unit)
{
	for (size_t i = 0; i < lengthof(comparisons); i++)
	{
		const char *limit = clause_text(clause, comparisons[i].key);

		if (limit != NULL && (numeric_is_nan(measure) ||
							  !comparisons[i].allows[compare_to_limit(measure, limit) + 1]))
			return psprintf("%s %s", comparisons[i].words, shown_limit(limit, unit));
	}

	char *broken = broken_range(clause, measure, unit, true);

	return broken != NULL ? broken : broken_range(clause, measure, unit, false);
}

/* With as few decimals as still break the limit, lest it read "10% are NULL; must be over 10%". */
static char *
shown_percentage(const BoundClause *clause, Numeric percentage)
{
	for (int decimals = 1; decimals < 16; decimals++)
	{
		Numeric rounded = DatumGetNumeric(DirectFunctionCall2(
			numeric_round, NumericGetDatum(percentage), Int32GetDatum(decimals)));

		if (broken_limit(clause, rounded, "") != NULL)
			return numeric_to_text(rounded);
	}
	return numeric_to_text(percentage);
}

static void
conclude(BoundClause *clause, const char *measured, const char *broken, const char *hint)
{
	if (broken == NULL)
		clause_pass(clause);
	else
		clause_fail(clause, "limit_broken", psprintf("%s; %s.", measured, broken), hint);
}

void
judge_count(const Rule *rule, int64 counted, int64 total)
{
	BoundClause *clause = rule->clause;
	bool is_of_rows = rule->place == NULL || rule->place->joins[0] == '\0';
	const char *hint = rule->what != NULL ? "incql.violations() lists them." : NULL;
	const char *measured =
		rule->what == NULL ? psprintf("The row count is %lld", (long long) counted)
						   : psprintf("%lld of %lld %s %s", (long long) counted, (long long) total,
									  is_of_rows ? "rows" : "items", rule->what);
	JsonBuilder details = {0};

	if (strcmp(clause->kind, "metric") != 0)
		conclude(clause, measured, counted > 0 ? "must be none" : NULL, hint);
	else if (clause_param(clause, "unit") == NULL)
		conclude(clause, measured, broken_limit(clause, int64_to_numeric(counted), ""), hint);
	else
	{
		Numeric percentage = DatumGetNumeric(DirectFunctionCall2(
			numeric_div,
			NumericGetDatum(numeric_from_text(psprintf("%lld00", (long long) counted))),
			NumericGetDatum(int64_to_numeric(Max(total, 1)))));

		conclude(clause, psprintf("%s%% %s", shown_percentage(clause, percentage), rule->what),
				 broken_limit(clause, percentage, "%"), hint);
	}
	if (is_of_rows)
		clause->verdict.covered = clause->verdict.total = SOME(total);
	json_begin_object(&details, NULL);
	json_add_int(&details, "rows_counted", counted);
	clause->verdict.details = json_finish(&details);
}

/* Rounded, so that evidence does not hold the row's value. */
static char *
shown_age(TimestampTz then, TimestampTz now)
{
	static const struct
	{
		const char *name;
		double seconds;
	} units[] = {{"days", SECS_PER_DAY}, {"hours", SECS_PER_HOUR}, {"minutes", SECS_PER_MINUTE}};
	double seconds = ((double) now - (double) then) / USECS_PER_SEC;

	for (size_t i = 0; i < lengthof(units); i++)
		if (seconds >= 2 * units[i].seconds)
			return psprintf("%.1f %s", seconds / units[i].seconds, units[i].name);
	return psprintf("%.1f seconds", seconds);
}

void
judge_newest(BoundClause *clause, const char *newest, int64 rows)
{
	const char *limit = clause_text(clause, "limit");
	TimestampTz oldest_allowed = DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(clause->now),
							DirectFunctionCall3(interval_in, CStringGetDatum(limit),
												ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1))));
	TimestampTz time = DatumGetTimestampTz(
		DirectFunctionCall3(timestamptz_in, CStringGetDatum(newest != NULL ? newest : "-infinity"),
							ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));

	if (TIMESTAMP_NOT_FINITE(time))
		conclude(clause, "No row has a time in the past",
				 psprintf("the newest must be at most %s old", limit), NULL);
	else
		conclude(clause, psprintf("The newest row is %s old", shown_age(time, clause->now)),
				 time < oldest_allowed ? psprintf("must be at most %s", limit) : NULL, NULL);
	clause->verdict.covered = clause->verdict.total = SOME(rows);

	/* The discrepancy stays the same while the row grows older. */
	if (clause->verdict.outcome == OUTCOME_FAILED && newest != NULL)
		clause->verdict.fingerprint = text_sha256(newest, (int) strlen(newest));
}

static bool
is_among(const char *word, const char *words)
{
	return strstr(words, psprintf(" %s ", word)) != NULL;
}

/*
 * Fills in {table}, ${column} and their like, and drops a last semicolon. Gives NULL if it asks for
 * the name of what is not a column.
 */
static char *
query_text(const BoundClause *clause)
{
	StringInfoData query;

	initStringInfo(&query);
	for (const char *c = clause->query; *c != '\0'; c++)
	{
		const char *brace = c + (*c == '$');
		size_t length = *brace == '{' ? strspn(brace + 1, "abcdefghijklmnopqrstuvwxyz") : 0;
		const char *word =
			length > 0 && brace[length + 1] == '}' ? pnstrdup(brace + 1, length) : "";

		if (is_among(word, " object table model "))
			appendStringInfoString(&query, clause->relation);
		else if (!is_among(word, " property column field ") || clause->columns == NIL)
		{
			appendStringInfoChar(&query, *c);
			continue;
		}
		else if (clause_param(clause, "paths") == NULL)
			appendStringInfoString(&query, quote_identifier(linitial(clause->columns)));
		else
			return NULL;
		c = brace + length + 1;
	}
	while (query.len > 0 && strchr("; \t\r\n", query.data[query.len - 1]) != NULL)
		query.data[--query.len] = '\0';
	return query.data;
}

/* Whether an expression, which is a query in parentheses, selects count() and nothing more. */
static bool
is_count(const Node *expression)
{
	if (!IsA(expression, SubLink))
		return false;

	const Query *query = castNode(Query, ((SubLink *) expression)->subselect);
	const Aggref *aggregate = (Aggref *) linitial_node(TargetEntry, query->targetList)->expr;

	return IsA(aggregate, Aggref) &&
		   (aggregate->aggfnoid == F_COUNT_ || aggregate->aggfnoid == F_COUNT_ANY);
}

static void
keep_measure(TupleTableSlot *row, void *measure)
{
	if (!row->tts_isnull[0])
		*(Numeric *) measure = DatumGetNumericCopy(row->tts_values[0]);
}

/*
 * Anything but a count or a boolean may be a row's value, such as the highest salary. That is for
 * auditors. Equal measures need not come from the same rows, so a failure has no fingerprint.
 */
static void
judge_result(BoundClause *clause, Numeric measure, const Node *expression)
{
	const char *broken = broken_limit(clause, measure, "");
	const char *shown = numeric_to_text(measure);
	JsonBuilder restricted = {0};

	if (exprType(expression) == BOOLOID)
		conclude(clause, psprintf("The query gave %s", shown[0] == '1' ? "true" : "false"), broken,
				 NULL);
	else if (is_count(expression))
		conclude(clause, psprintf("The query gave %s", shown), broken, NULL);
	else
	{
		conclude(clause, "The query gave a number that only auditors may see", broken,
				 "It is in incql.restricted_details.");
		json_begin_object(&restricted, NULL);
		json_add_text(&restricted, "measured", shown);
		clause->restricted = broken != NULL ? json_finish(&restricted) : NULL;
	}
	clause->verdict.fingerprint = NULL;
}

void
judge_query(BoundClause *clause)
{
	const char *query = clause->query != NULL ? query_text(clause) : NULL;

	if (query == NULL)
	{
		if (clause->query == NULL)
			clause_leave_unchecked(clause, "sql_not_run", "A contract's SQL runs only when asked.",
								   "Read it, and then pass run_sql => true.");
		else
			clause_leave_unchecked(clause, "clause_unsupported",
								   "Its query has a placeholder for a part of a column.",
								   "Write the expression out.");
		return;
	}

	Oid schema = get_rel_namespace(relation_named(clause->relation, false));
	const char *select =
		psprintf("SELECT %s", user_expression(psprintf("(%s\n)", query), "a contract's SQL"));
	int nest_level = pin_search_path();
	Numeric measure = NULL;

	pin_setting("search_path",
				psprintf("pg_catalog, %s, pg_temp", quote_identifier(get_namespace_name(schema))));

	const Node *expression =
		(Node *) linitial_node(TargetEntry, query_parse(select, NO_ARGS)->targetList)->expr;

	query_as_caller(
		psprintf("%s%s::numeric", select, exprType(expression) == BOOLOID ? "::integer" : ""),
		NO_ARGS, keep_measure, &measure);
	unpin_settings(nest_level);
	if (measure == NULL)
		clause_leave_unchecked(clause, "no_measure", "The query gave NULL, or no row.", NULL);
	else
		judge_result(clause, measure, expression);
}
