/*
 * What violates each kind of constraint, as SQL.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/json.h"
#include "digest/encode.h"
#include "compare/counts.h"
#include "compare/literals.h"
#include "common/relations.h"

#define MAX_EXPECTED_PARTITIONS 1000000
#define ROWS "\"rows()\""

static char *
scalar_text(const JsonbValue *value)
{
	return value->type == jbvString ? json_text(value) : json_print(value);
}

static char *
bound_value(Draft *draft, const JsonbValue *value, const char *type)
{
	return psprintf("CAST(%s AS %s)", args_bind(&draft->args, arg_text(scalar_text(value))), type);
}

static Count
each_row(Draft *draft, const List *columns, const char *violates)
{
	return (Count){"t", "1", "1", draft_packed(draft, columns), .condition = violates};
}

/* For the kinds that a NULL violates. */
static Count
each_row_with_holder(Draft *draft, const List *columns, const char *violates)
{
	Count count = each_row(draft, columns, violates);

	count.holder = psprintf("CASE WHEN %s THEN %s END", draft_null_test(draft, columns, " OR "),
							draft_row_identity(draft));
	return count;
}

static Count
count_nulls(Draft *draft, const Claim *claim)
{
	List *columns = draft_columns(draft, claim->columns);
	Count count = each_row_with_holder(draft, columns, draft_null_test(draft, columns, " OR "));

	count.is_of_one_null = list_length(columns) == 1;
	return count;
}

static void
keep_digest(TupleTableSlot *row, void *digest)
{
	*(char **) digest = TextDatumGetCString(row->tts_values[0]);
}

char *
witness_of_nulls(const Subject *subject, const Claim *claim, int64 violations)
{
	Draft draft = {.subject = subject};
	const char *null =
		draft_packed_as(&draft, linitial(draft_columns(&draft, claim->columns)), "NULL");
	char *digest = NULL;

	/* In a select list the series is not stored first. */
	query_as_caller(psprintf("SELECT incql.digest_agg(%s, 1)"
							 " FROM (SELECT generate_series(1, %lld)) AS series",
							 null, (long long) violations),
					draft.args, keep_digest, &digest);
	return digest;
}

static Count
count_unaccepted(Draft *draft, const Claim *claim)
{
	List *columns = draft_columns(draft, claim->columns);
	const Column *column = linitial(columns);
	List *values = literals_in(claim_param(claim, "values"));

	literals_require_exact(column->name, column->type, values);
	return each_row(draft, columns,
					psprintf("NOT %s AND NOT %s", is_listed_sql(draft, column, values),
							 draft_null_test(draft, columns, "")));
}

static Count
count_out_of_range(Draft *draft, const Claim *claim)
{
	List *columns = draft_exact_columns(draft, claim->columns);

	return each_row(draft, columns, is_out_of_bounds_sql(draft, linitial(columns), claim->params));
}

Count
count_repeats(Draft *draft, const Claim *claim, const List *columns)
{
	const char *violations = claim->kind == PRIMARY_KEY_SHAPE ? ROWS " - (NOT \"null()\")::integer"
							 : claim_param(claim, "nulls_distinct") != NULL
								 ? "(" ROWS " - 1) * (NOT \"null()\")::integer"
								 : ROWS " - 1";
	char *terms = draft_group_terms(draft, columns);
	bool is_packed = strcmp(terms, columns_listed(columns, "", ", ")) != 0;
	char *has_null = draft_null_test(draft, columns, " OR ");
	bool null_violates = claim->kind == PRIMARY_KEY_SHAPE;
	char *holders = null_violates
						? psprintf(", incql.digest_agg(%s) FILTER (WHERE %s) AS \"holders()\"",
								   draft_row_identity(draft), has_null)
						: "";

	return (Count){
		psprintf("(SELECT " SCOPE_COLUMN ", %s, count(*) AS " ROWS ", bool_or(%s) AS \"null()\"%s"
				 " FROM t GROUP BY 1, %s) AS t",
				 is_packed ? psprintf("%s AS \"key()\"", terms) : terms, has_null, holders, terms),
		ROWS,
		violations,
		is_packed ? "\"key()\"" : draft_packed(draft, columns),
		null_violates ? "\"holders()\"" : NULL,
		.member = draft_packed(draft, columns)};
}

static void
require_same_family(const Column *own, const Column *referenced)
{
	Rules rules = rules_from_json(json_root(own->rules));
	bool by_text = false;

	if (strcmp(type_family(own->type, &rules, &by_text),
			   type_family(referenced->type, &rules, &by_text)) != 0)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("\"%s\" cannot refer to \"%s\"", own->name, referenced->name),
				errdetail("They are of types %s and %s.", format_type_be(own->type),
						  format_type_be(referenced->type)),
				errhint("Check a view that casts one of them."));
}

static Count
count_unmatched(Draft *draft, const Claim *claim)
{
	const char *relation = json_text(claim_param(claim, "references"));
	List *names = claim_names(claim, "referenced_columns");
	List *columns = draft_columns(draft, claim->columns);
	List *referenced = NIL;
	ListCell *cell;

	foreach(cell, names != NIL ? names : claim->columns)
	{
		const Column *own = list_nth(columns, foreach_current_index(cell));
		Column *column = draft_column(draft, relation, lfirst(cell), "r");

		column->rules = own->rules;
		require_same_family(own, column);
		referenced = lappend(referenced, column);
	}

	Count count = (claim->kind == REFERENTIAL_COMPLETENESS || claim_param(claim, "match_full")
					   ? each_row_with_holder
					   : each_row)(
		draft, columns,
		claim->kind == REFERENTIAL_COMPLETENESS
			? "parents.n IS NULL"
			: psprintf("parents.n IS DISTINCT FROM 1 AND NOT %s",
					   draft_null_test(draft, columns,
									   claim_param(claim, "match_full") ? " AND " : " OR ")));

	count.from = psprintf("t LEFT JOIN (SELECT %s AS k, count(*) AS n FROM %s AS r WHERE NOT %s"
						  " GROUP BY 1) AS parents ON parents.k = %s",
						  draft_packed(draft, referenced), relation,
						  draft_null_test(draft, referenced, " OR "), count.witness);
	return count;
}

/* A pair of values violates if another pair has the same value on a side that must be "one". */
static Count
count_ambiguous(Draft *draft, const Claim *claim)
{
	char *left = draft_packed(draft, draft_columns(draft, claim->columns));
	char *right = draft_packed(draft, draft_columns(draft, claim_names(claim, "to")));

	return (Count){
		psprintf("(SELECT *, count(*) OVER (PARTITION BY r) > 1%s AS shared"
				 " FROM (SELECT " SCOPE_COLUMN
				 ", %s AS l, %s AS r, count(*) AS n FROM t GROUP BY 1, 2, 3)"
				 " AS pairs) AS t",
				 claim->kind == ONE_TO_ONE_MAPPING ? " OR count(*) OVER (PARTITION BY l) > 1" : "",
				 left, right),
		"n", "shared::integer", "l || r", .member = psprintf("%s || %s", left, right)};
}

/* Rows of several tables would tie in ctid, and a tie never violates. */
static void
require_one_heap(const Subject *subject, const Claim *claim)
{
	Oid relation = relation_named(subject->name, false);
	bool is_by_table = strings_position(claim_names(claim, "within"), "tableoid") >= 0;
	ListCell *cell;

	if (strings_position(claim_names(claim, "order_by"), "ctid") < 0)
		return;
	foreach(cell, find_all_inheritors(relation, AccessShareLock, NULL))
		require_valid(get_rel_relkind(lfirst_oid(cell)) != RELKIND_FOREIGN_TABLE &&
						  (lfirst_oid(cell) == relation || is_by_table),
					  psprintf("%s has no one order on disk", subject->name),
					  "Its rows lie in several tables, or on another server.",
					  "Order by a column, or for local tables put tableoid in \"within\".");
}

/* Rows that tie in the declared order may stand either way round, so they go in order. */
static Count
count_out_of_order(Draft *draft, const Claim *claim)
{
	List *columns = draft_exact_columns(draft, claim->columns);
	List *order = draft_exact_columns(draft, claim_names(claim, "order_by"));
	List *within = draft_columns(draft, claim_names(claim, "within"));
	char *sorted = columns_listed(columns, claim_param(claim, "descending") ? " DESC" : "", ", ");

	require_one_heap(draft->subject, claim);

	/* A NULL has its place in a sort, but neither rises nor falls. */
	char *counts =
		claim->kind == SORTED_BY ? "true" : psprintf("NOT %s", draft_null_test(draft, columns, ""));

	return (Count){
		psprintf(
			"(SELECT *, lag(rank) OVER (PARTITION BY series, counts ORDER BY place, rank) AS before"
			" FROM (SELECT " SCOPE_COLUMN "%s, %s AS series, %s AS counts, %s AS value,"
			" dense_rank() OVER (ORDER BY %s) AS place, dense_rank() OVER (ORDER BY %s) AS rank"
			" FROM t) AS ranked) AS t",
			draft->carried != NULL ? draft->carried : "",
			within != NIL ? draft_packed(draft, within) : "0", counts, draft_packed(draft, columns),
			columns_listed(order, "", ", "), sorted),
		"1",
		psprintf("((counts AND before %s rank) IS TRUE)::integer",
				 claim_param(claim, "strict") ? ">=" : ">"),
		.witness = "value"};
}

static const char *
series_type(const Column *column)
{
	Oid type = column->type;

	require_valid(
		is_integer(type) || type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID,
		psprintf("cannot step through the values of \"%s\"", column->name),
		"from and to are for integers, dates and timestamps.", "List them with the param values.");
	return is_integer(type) ? "bigint" : type == TIMESTAMPTZOID ? "timestamptz" : "timestamp";
}

/* Where each expected partition starts, and where the last one ends. */
static char *
series_sql(Draft *draft, const Claim *claim, const char *type)
{
	bool of_times = strcmp(type, "bigint") != 0;
	const JsonbValue *given = claim_param(claim, "step");
	const char *step = given != NULL ? bound_value(draft, given, of_times ? "interval" : type)
					   : of_times	 ? "interval '1 day'"
									 : "1";
	const char *from = bound_value(draft, claim_param(claim, "from"), type);

	return psprintf("(SELECT generate_series(%s, %s + %s, %s) WHERE %s + %s > %s LIMIT %d)", from,
					bound_value(draft, claim_param(claim, "to"), type), step, step, from, step,
					from, MAX_EXPECTED_PARTITIONS + 2);
}

static void
keep_number(TupleTableSlot *row, void *argument)
{
	*(int64 *) argument = DatumGetInt64(row->tts_values[0]);
}

static int64
series_partitions(const Claim *claim, const char *type)
{
	Draft draft = {0};
	char *sql = psprintf("SELECT count(*) - 1 FROM %s AS series", series_sql(&draft, claim, type));
	int64 count = 0;

	query_as_caller(sql, draft.args, keep_number, &count);
	require_valid(count > 0, "no partition lies in the range",
				  "from is after to, or step does not go forward.",
				  "Give from, to and step in order.");
	if (count > MAX_EXPECTED_PARTITIONS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many partitions"),
				errdetail("At most %d can be expected.", MAX_EXPECTED_PARTITIONS),
				errhint("Give a longer step, or a shorter range."));
	return count;
}

static Count
count_uncovered(Draft *draft, const Claim *claim)
{
	bool is_listed = claim_param(claim, "values") != NULL;
	List *columns = (is_listed ? draft_columns : draft_exact_columns)(draft, claim->columns);
	const Column *column = linitial(columns);
	const char *expected;
	const char *found;

	if (is_listed)
	{
		literals_require_exact(column->name, column->type,
							   literals_in(claim_param(claim, "values")));

		/* The name is qualified, or a column of the subject could take its place. */
		expected = psprintf(
			"SELECT DISTINCT %s FROM jsonb_array_elements_text(%s -> 'values') AS listed (value)",
			draft_packed_as(draft, column, "listed.value"),
			args_bind(&draft->args, arg_jsonb(claim->params)));
		found = draft_packed(draft, columns);
	}
	else
	{
		const char *type = series_type(column);

		/* A series of dates is stepped through as timestamps. */
		literals_require_exact(column->name, column->type == DATEOID ? TIMESTAMPOID : column->type,
							   list_make2(scalar_text(claim_param(claim, "from")),
										  scalar_text(claim_param(claim, "to"))));
		expected = psprintf("SELECT generate_series(1, %d)", (int) series_partitions(claim, type));
		found = psprintf("width_bucket(CAST(%s AS %s), ARRAY%s)", column->sql, type,
						 series_sql(draft, claim, type));
	}
	return (Count){
		psprintf("(%s) AS expected (part) FULL JOIN (SELECT %s, count(*) FROM t GROUP BY 1)"
				 " AS found (part, n) ON expected.part = found.part",
				 expected, found),
		"n", "(n IS NULL)::integer", .witness = "expected.part"};
}

Count
count_for(Draft *draft, const Claim *claim)
{
	switch (claim->kind)
	{
		case UNIQUE_KEY:
		case PRIMARY_KEY_SHAPE:
			return count_repeats(draft, claim, draft_columns(draft, claim->columns));
		case FOREIGN_KEY_RELATIONSHIP:
		case REFERENTIAL_COMPLETENESS:
			return count_unmatched(draft, claim);
		case NON_NULL:
			return count_nulls(draft, claim);
		case ACCEPTED_VALUES:
			return count_unaccepted(draft, claim);
		case RANGE_BOUND:
			return count_out_of_range(draft, claim);
		case PARTITION_COVERAGE:
			return count_uncovered(draft, claim);
		case SORTED_BY:
		case MONOTONIC_BY:
			return count_out_of_order(draft, claim);
		case ONE_TO_ONE_MAPPING:
		case ONE_TO_MANY_MAPPING:
			return count_ambiguous(draft, claim);
		default:
			return (Count){"t", "1", "0", .witness = "0"};
	}
}
