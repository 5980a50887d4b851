/*
 * Checking a contract's columns, lengths, patterns, metrics and SQL rules.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"

#include "checks/clauses.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/pinned.h"
#include "common/relations.h"
#include "compare/user_sql.h"
#include "types/diagnostics.h"

void
clause_leave_unchecked(BoundClause *clause, const char *code, const char *message, const char *hint)
{
	clause->verdict.outcome = OUTCOME_UNSUPPORTED;
	clause->verdict.diagnostics = diagnostics_array(list_make1(diagnostic(code, message, hint)));
}

static void
fail(BoundClause *clause, const char *code, const char *message)
{
	clause->verdict.outcome = OUTCOME_FAILED;
	clause->verdict.fingerprint = message;
	clause->verdict.diagnostics = diagnostics_array(list_make1(diagnostic(code, message, NULL)));
}

static JsonbValue *
param(const BoundClause *clause, const char *name)
{
	return json_get(json_root(clause->params), name);
}

static bool
is_among(const char *word, const char *words)
{
	return strchr(word, ' ') == NULL && strstr(words, psprintf(" %s ", word)) != NULL;
}

/* Whether a column's type serves for a contract's. *is_known tells if that is a word we know. */
static bool
type_serves(Oid type, int32 modifier, const char *word, bool *is_known)
{
	char category;
	bool is_preferred;
	bool is_json = type == JSONOID || type == JSONBOID;
	bool is_timestamp = type == TIMESTAMPOID || type == TIMESTAMPTZOID;
	bool is_whole_numeric =
		type == NUMERICOID && modifier >= 0 && ((modifier - VARHDRSZ) & 0xffff) == 0;

	get_type_category_preferred(type, &category, &is_preferred);

	const struct
	{
		const char *words;
		bool serves;
	} families[] = {
		{" string text varchar ",
		 category == TYPCATEGORY_STRING || category == TYPCATEGORY_ENUM || type == UUIDOID},
		{" number numeric decimal float double ", category == TYPCATEGORY_NUMERIC},
		{" integer int long bigint ", is_integer(type) || is_whole_numeric},
		{" boolean ", type == BOOLOID},
		{" date ", type == DATEOID || is_timestamp}, /* ODCS 3.0 has no other word for them */
		{" timestamp ", is_timestamp},
		{" timestamp_tz ", type == TIMESTAMPTZOID},
		{" timestamp_ntz ", type == TIMESTAMPOID},
		{" time ", type == TIMEOID || type == TIMETZOID},
		{" array ", category == TYPCATEGORY_ARRAY || is_json},
		{" object record struct map variant json ", category == TYPCATEGORY_COMPOSITE || is_json},
		{" bytes ", type == BYTEAOID}};

	for (size_t i = 0; i < lengthof(families); i++)
		if ((*is_known = is_among(word, families[i].words)))
			return families[i].serves;
	return false;
}

static void
check_column(BoundClause *clause)
{
	Oid relation = relation_named(clause->relation, false);
	AttrNumber number = get_attnum(relation, linitial(clause->columns));
	const char *wanted = json_text(param(clause, "type"));
	bool is_known;
	Oid type;
	int32 modifier;
	Oid collation;

	if (number <= 0)
	{
		fail(clause, "column_missing", "The relation has no column of exactly this name.");
		return;
	}
	get_atttypetypmodcoll(relation, number, &type, &modifier, &collation);
	type = getBaseTypeAndTypmod(type, &modifier);
	if (wanted == NULL ||
		type_serves(type, modifier, asc_tolower(wanted, strlen(wanted)), &is_known))
		clause->verdict.outcome = OUTCOME_PASSED;
	else if (is_known)
		fail(clause, "type_mismatch", psprintf("The column's type is not a kind of %s.", wanted));
	else
		clause_leave_unchecked(clause, "type_unknown", "The standards have no such type.", NULL);
}

static char *
bound_text(Args *args, const BoundClause *clause, const char *name)
{
	return args_bind(args, arg_text(json_text(param(clause, name))));
}

static char *
is_listed(Args *args, const BoundClause *clause, const char *value, const char *name)
{
	return psprintf("(%s IN (SELECT jsonb_array_elements_text(%s -> '%s'))) IS TRUE", value,
					args_bind(args, arg_jsonb(clause->params)), name);
}

/* The condition on a row that a clause counts. The value is the column as text. */
static char *
counted_condition(Args *args, const BoundClause *clause, const char *value, const char *metric)
{
	List *terms = NIL;

	if (is_among(metric, " nullValues missingValues "))
		terms = lappend(terms, psprintf("%s IS NULL", value));
	if (strcmp(metric, "missingValues") == 0)
		terms = lappend(terms, is_listed(args, clause, value, "missingValues"));
	if (terms != NIL)
		return strings_join(terms, " OR ");

	if (param(clause, "validValues") != NULL)
		terms = lappend(terms, psprintf("NOT %s", is_listed(args, clause, value, "validValues")));
	if (param(clause, "pattern") != NULL)
		terms = lappend(terms, psprintf("%s !~ %s", value, bound_text(args, clause, "pattern")));
	if (param(clause, "min") != NULL)
		terms = lappend(
			terms, psprintf("length(%s) < %s::numeric", value, bound_text(args, clause, "min")));
	if (param(clause, "max") != NULL)
		terms = lappend(
			terms, psprintf("length(%s) > %s::numeric", value, bound_text(args, clause, "max")));
	return psprintf("%s IS NOT NULL AND (%s)", value, strings_join(terms, " OR "));
}

/* NULLs are all alike, so only their rows tell one from another. */
static char *
null_holders(const BoundClause *clause, const char *value, const char *metric)
{
	List *identity = NIL;
	ListCell *cell;

	if (!is_among(metric, " nullValues missingValues "))
		return "NULL";
	foreach(cell, row_identity_columns(relation_named(clause->relation, false)))
		identity = lappend(identity, psprintf("t.%s", quote_identifier(lfirst(cell))));
	return psprintf("sum(hashtextextended(ROW(%s)::text, 0)) FILTER (WHERE %s IS NULL)",
					strings_join(identity, ", "), value);
}

/* A query for the number of rows, how many of them count, and two sums that tell which did. */
static char *
counting_query(Args *args, const BoundClause *clause, const char *metric)
{
	List *values = NIL;
	ListCell *cell;

	if (strcmp(metric, "rowCount") == 0)
		return psprintf("SELECT count(*), count(*), 0, NULL FROM %s", clause->relation);
	foreach(cell, clause->columns)
	{
		(void) require_column(clause->relation, lfirst(cell));
		values = lappend(values, psprintf("t.%s", quote_identifier(lfirst(cell))));
	}

	const char *listed = strings_join(values, ", ");

	if (strcmp(metric, "duplicateValues") == 0)
		return psprintf(
			"SELECT coalesce(sum(n), 0), coalesce(sum(n - 1) FILTER (WHERE is_whole), 0),"
			" sum((n - 1) * hash::numeric) FILTER (WHERE is_whole), NULL"
			" FROM (SELECT count(*), num_nulls(%s) = 0, hashtextextended(ROW(%s)::text, 0)"
			" FROM %s AS t GROUP BY %s) AS groups (n, is_whole, hash)",
			listed, listed, clause->relation, listed);

	const char *value = psprintf("(%s::text COLLATE \"C\")", listed);
	const char *condition = counted_condition(args, clause, value, metric);

	return psprintf("SELECT count(*), count(*) FILTER (WHERE %s),"
					" sum(hashtextextended(%s, 0)) FILTER (WHERE %s), %s FROM %s AS t",
					condition, value, condition, null_holders(clause, value, metric),
					clause->relation);
}

static void
take_count(TupleTableSlot *row, void *argument)
{
	BoundClause *clause = argument;
	Observation *verdict = &clause->verdict;
	JsonBuilder details = {0};

	verdict->outcome = DatumGetBool(row->tts_values[0]) ? OUTCOME_PASSED : OUTCOME_FAILED;
	verdict->covered = verdict->total = SOME(DatumGetInt64(row->tts_values[1]));
	json_begin_object(&details, NULL);
	json_add_int(&details, "rows_counted", DatumGetInt64(row->tts_values[2]));
	verdict->details = json_finish(&details);
	if (verdict->outcome != OUTCOME_FAILED)
		return;
	verdict->fingerprint = TextDatumGetCString(row->tts_values[3]);
	if (!row->tts_isnull[4])
	{
		char *with_rows =
			psprintf("%s %s", verdict->fingerprint, TextDatumGetCString(row->tts_values[4]));

		clause->old_fingerprint = verdict->fingerprint;
		verdict->fingerprint = text_sha256(with_rows, (int) strlen(with_rows));
	}
}

static void
check_count(BoundClause *clause)
{
	const char *metric = json_text(param(clause, "metric"));
	const char *pattern = json_text(param(clause, "pattern"));
	Args args = NO_ARGS;

	/* They are word boundaries to the standards, and control characters to the server. */
	if (pattern != NULL && (strstr(pattern, "\\b") != NULL || strstr(pattern, "\\B") != NULL))
	{
		clause_leave_unchecked(clause, "pattern_unsupported", "The pattern has \\b or \\B.", NULL);
		return;
	}

	const char *counts = counting_query(&args, clause, metric != NULL ? metric : "");
	bool in_percent = param(clause, "unit") != NULL && clause->columns != NIL;
	const char *thresholds = args_bind(
		&args, arg_jsonb(metric != NULL ? clause->params : json_parse("{\"mustBe\": 0}")));

	query_as_caller(
		psprintf("SELECT incql_internal.meets_thresholds(%s, %s), total::bigint, counted::bigint,"
				 " encode(sha256(convert_to(concat(counted, ' ', witness), 'UTF8')), 'hex'), "
				 "holders::text"
				 " FROM (%s) AS counts (total, counted, witness, holders)",
				 in_percent ? "100.0 * counted / greatest(total, 1)" : "counted", thresholds,
				 counts),
		args, take_count, clause);
}

/* Fills in {table}, ${column} and their like, and drops a last semicolon. */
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
		else if (is_among(word, " property column field ") && clause->columns != NIL)
			appendStringInfoString(&query, quote_identifier(linitial(clause->columns)));
		else
		{
			appendStringInfoChar(&query, *c);
			continue;
		}
		c = brace + length + 1;
	}
	while (query.len > 0 && strchr("; \t\r\n", query.data[query.len - 1]) != NULL)
		query.data[--query.len] = '\0';
	return query.data;
}

/* The measure may be a row's value, so neither it nor a digest of it is kept. */
static void
take_sql_result(TupleTableSlot *row, void *argument)
{
	BoundClause *clause = argument;

	if (row->tts_isnull[0])
		clause_leave_unchecked(clause, "no_measure", "The query gave NULL, or no row.", NULL);
	else
		clause->verdict.outcome =
			DatumGetBool(row->tts_values[0]) ? OUTCOME_PASSED : OUTCOME_FAILED;
}

static void
check_sql(BoundClause *clause)
{
	if (clause->query == NULL)
	{
		clause_leave_unchecked(clause, "sql_not_run", "A contract's SQL runs only when asked.",
							   "Read it, and then pass run_sql => true.");
		return;
	}

	Oid schema = get_rel_namespace(relation_named(clause->relation, false));
	const char *measure =
		user_expression(psprintf("(%s\n)", query_text(clause)), "a contract's SQL");
	int nest_level = pin_search_path();

	pin_setting("search_path",
				psprintf("pg_catalog, %s, pg_temp", quote_identifier(get_namespace_name(schema))));
	query_as_caller(psprintf("SELECT incql_internal.meets_thresholds(%s::numeric, $1)", measure),
					ARGS(arg_jsonb(clause->params)), take_sql_result, clause);
	unpin_settings(nest_level);
}

void
clause_check(BoundClause *clause)
{
	if (strcmp(clause->kind, "column") == 0)
		check_column(clause);
	else if (is_among(clause->kind, " length_bound pattern metric "))
		check_count(clause);
	else if (strcmp(clause->kind, "sql") == 0)
		check_sql(clause);
	else if (strcmp(clause->kind, "foreign_key_relationship") == 0)
		clause_leave_unchecked(clause, "dataset_unbound",
							   "The dataset that it refers to is not bound.",
							   "Call incql.declare_binding().");
	else
		clause_leave_unchecked(clause, "clause_unsupported", "There is no check for this clause.",
							   "Check it elsewhere, and waive it.");
}
