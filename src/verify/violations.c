/*
 * The queries that count violations.
 *
 * Each kind reads the subject as "t", with its scope in the column "scope()", and yields rows that
 * stand for some number of the subject's rows, of which some number violate. Values are equal when
 * their encodings are, as in a comparison, and are ordered as their type and collation order them.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arrays.h"
#include "common/json.h"
#include "digest/encode.h"
#include "digest/survey.h"
#include "verify/options.h"
#include "verify/sandbox.h"
#include "verify/violations.h"

#define MAX_EXPECTED_PARTITIONS 1000000
#define SAMPLE_STEPS 1048576
#define SCOPE "\"scope()\""
#define ROWS "\"rows()\""

typedef struct Column
{
	const char *name;
	char *sql;
	Oid type;
	Jsonb *rules;
} Column;

typedef struct Draft
{
	const Subject *subject;
	Args args;
	List *read; /* the subject's columns, quoted, that "t" must have */
} Draft;

/* Expressions over a FROM clause. */
typedef struct Count
{
	const char *from;
	const char *rows;
	const char *violations;
	const char *witness;
} Count;

static void
require(bool condition, const char *message, const char *detail, const char *hint)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message),
				errdetail("%s", detail), errhint("%s", hint));
}

Oid
require_column(const char *relation_name, const char *name)
{
	Oid relation = relation_named(relation_name, false);
	AttrNumber number = get_attnum(relation, name);

	if (number == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" does not exist", name),
				errdetail("The constraint names it, and it is not in %s.", relation_name),
				errhint("Give the name as it is stored, without quotes."));
	return getBaseType(get_atttype(relation, number));
}

static Column *
column_of(const Draft *draft, const char *relation_name, const char *name, const char *alias)
{
	const Jsonb *equality = draft->subject->equality;
	Column *column = palloc(sizeof(Column));

	*column = (Column){
		name, psprintf("%s.%s", alias, quote_identifier(name)), require_column(relation_name, name),
		options_for_values(equality, json_get(json_get(json_root(equality), "columns"), name))};
	return column;
}

static List *
columns_named(Draft *draft, const List *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		const char *quoted = quote_identifier(lfirst(cell));

		columns = lappend(columns, column_of(draft, draft->subject->name, lfirst(cell), "t"));
		if (strings_position(draft->read, quoted) < 0)
			draft->read = lappend(draft->read, (void *) quoted);
	}
	return columns;
}

/* The same, for columns to which a profile's rules cannot be applied. */
static List *
exact_columns_named(Draft *draft, const List *names)
{
	List *columns = columns_named(draft, names);
	ListCell *cell;

	foreach(cell, columns)
		require(options_are_empty(((Column *) lfirst(cell))->rules),
				psprintf("the profile has rules for \"%s\"", ((Column *) lfirst(cell))->name),
				"Orders, bounds and partitions go by the stored values.", "Leave profile out.");
	return columns;
}

static char *
listed(const List *columns, const char *suffix, const char *separator)
{
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, columns)
		terms = lappend(terms, psprintf("%s%s", ((Column *) lfirst(cell))->sql, suffix));
	return strings_join(terms, separator);
}

static char *
packed(Draft *draft, const List *columns)
{
	JsonBuilder shape = {0};
	ListCell *cell;
	ListCell *rule;

	json_begin_object(&shape, NULL);
	json_begin_array(&shape, "args");
	foreach(cell, columns)
	{
		json_begin_object(&shape, NULL);
		foreach(rule, json_members(json_root(((Column *) lfirst(cell))->rules)))
			json_add_value(&shape, ((JsonMember *) lfirst(rule))->key,
						   &((JsonMember *) lfirst(rule))->value);
		json_add_bool(&shape, "value", true);
		json_end(&shape);
	}
	return psprintf("incql_internal.pack(%s, %s)",
					args_bind(&draft->args, arg_jsonb(json_finish(&shape))),
					listed(columns, "", ", "));
}

/* The encoding of some text, read as a value of the column. */
static char *
packed_as(Draft *draft, const Column *column, const char *text_sql)
{
	Column value = *column;

	value.sql = psprintf("CAST(%s AS %s)", text_sql, format_type_with_typemod(column->type, -1));
	return packed(draft, list_make1(&value));
}

static bool
has_plain_equality(Oid type)
{
	return is_integer(type) || type == UUIDOID || type == DATEOID || type == BOOLOID;
}

/* What to group by. The columns themselves are quicker, where they mean the same. */
static char *
group_terms(Draft *draft, const List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
		if (!has_plain_equality(((Column *) lfirst(cell))->type) ||
			!options_are_empty(((Column *) lfirst(cell))->rules))
			return packed(draft, columns);
	return listed(columns, "", ", ");
}

/* Unlike IS NULL, this does not look inside a composite value. */
static char *
null_test(Draft *draft, const List *columns, const char *junction)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		Column *column = lfirst(cell);

		tests = lappend(tests, json_get(json_root(column->rules), "empty_string_as_null") == NULL
								   ? psprintf("%s IS NOT DISTINCT FROM NULL", column->sql)
								   : psprintf("%s = %s", packed(draft, list_make1(column)),
											  packed_as(draft, column, "NULL")));
	}
	return psprintf("(%s)", strings_join(tests, junction));
}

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

static char *
listed_values(Draft *draft, const Claim *claim)
{
	return psprintf("jsonb_array_elements_text(%s -> 'values')",
					args_bind(&draft->args, arg_jsonb(claim->params)));
}

static Count
each_row(Draft *draft, const List *columns, const char *violates)
{
	return (Count){"t", "1", psprintf("(%s)::integer", violates), packed(draft, columns)};
}

static Count
count_unaccepted(Draft *draft, const Claim *claim)
{
	List *columns = columns_named(draft, claim->columns);

	return each_row(draft, columns,
					psprintf("NOT %s AND %s NOT IN (SELECT %s FROM %s AS v)",
							 null_test(draft, columns, ""), packed(draft, columns),
							 packed_as(draft, linitial(columns), "v"),
							 listed_values(draft, claim)));
}

static Count
count_out_of_range(Draft *draft, const Claim *claim)
{
	static const char *const bounds[][2] = {
		{"min", "<"}, {"max", ">"}, {"exclusive_min", "<="}, {"exclusive_max", ">="}};
	List *columns = exact_columns_named(draft, claim->columns);
	const Column *column = linitial(columns);
	Oid type = column->type;
	List *tests = NIL;

	for (size_t i = 0; i < lengthof(bounds); i++)
	{
		const JsonbValue *bound = claim_param(claim, bounds[i][0]);

		if (bound == NULL)
			continue;

		/* A bound such as 0.5, or one beyond the type, is no error for a column of integers. */
		const char *digits = scalar_text(bound);
		const char *as = !is_integer(type) ? format_type_with_typemod(type, -1)
						 : strchr(digits, '.') == NULL && strlen(digits) <= 18 ? "bigint"
																			   : "numeric";

		tests = lappend(tests, psprintf("%s %s (SELECT %s)", column->sql, bounds[i][1],
										bound_value(draft, bound, as)));
	}
	return each_row(draft, columns, psprintf("(%s) IS TRUE", strings_join(tests, " OR ")));
}

static Count
count_repeats(Draft *draft, const Claim *claim, const List *columns)
{
	const char *violations = claim->kind == PRIMARY_KEY_SHAPE ? ROWS " - (NOT \"null()\")::integer"
							 : claim_param(claim, "nulls_distinct") != NULL
								 ? "(" ROWS " - 1) * (NOT \"null()\")::integer"
								 : ROWS " - 1";
	char *terms = group_terms(draft, columns);
	bool is_packed = strcmp(terms, listed(columns, "", ", ")) != 0;

	return (Count){psprintf("(SELECT " SCOPE ", %s, count(*) AS " ROWS ", bool_or(%s) AS \"null()\""
							" FROM t GROUP BY 1, %s) AS t",
							is_packed ? psprintf("%s AS \"key()\"", terms) : terms,
							null_test(draft, columns, " OR "), terms),
				   ROWS, violations, is_packed ? "\"key()\"" : packed(draft, columns)};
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
	List *columns = columns_named(draft, claim->columns);
	List *referenced = NIL;
	ListCell *cell;

	foreach(cell, names != NIL ? names : claim->columns)
	{
		const Column *own = list_nth(columns, foreach_current_index(cell));
		Column *column = column_of(draft, relation, lfirst(cell), "r");

		column->rules = own->rules;
		require_same_family(own, column);
		referenced = lappend(referenced, column);
	}

	Count count =
		each_row(draft, columns,
				 claim->kind == REFERENTIAL_COMPLETENESS
					 ? "parents.n IS NULL"
					 : psprintf("parents.n IS DISTINCT FROM 1 AND NOT %s",
								null_test(draft, columns,
										  claim_param(claim, "match_full") ? " AND " : " OR ")));

	count.from = psprintf("t LEFT JOIN (SELECT %s AS k, count(*) AS n FROM %s AS r WHERE NOT %s"
						  " GROUP BY 1) AS parents ON parents.k = %s",
						  packed(draft, referenced), relation, null_test(draft, referenced, " OR "),
						  count.witness);
	return count;
}

/* A pair of values violates if another pair has the same value on a side that must be "one". */
static Count
count_ambiguous(Draft *draft, const Claim *claim)
{
	char *left = packed(draft, columns_named(draft, claim->columns));
	char *right = packed(draft, columns_named(draft, claim_names(claim, "to")));

	return (Count){
		psprintf("(SELECT *, count(*) OVER (PARTITION BY r) > 1%s AS shared"
				 " FROM (SELECT " SCOPE ", %s AS l, %s AS r, count(*) AS n FROM t GROUP BY 1, 2, 3)"
				 " AS pairs) AS t",
				 claim->kind == ONE_TO_ONE_MAPPING ? " OR count(*) OVER (PARTITION BY l) > 1" : "",
				 left, right),
		"n", "shared::integer", "l || r"};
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
		require(get_rel_relkind(lfirst_oid(cell)) != RELKIND_FOREIGN_TABLE &&
					(lfirst_oid(cell) == relation || is_by_table),
				psprintf("%s has no one order on disk", subject->name),
				"Its rows lie in several tables, or on another server.",
				"Order by a column, or for local tables put tableoid in \"within\".");
}

/* Rows that tie in the declared order may stand either way round, so they go in order. */
static Count
count_out_of_order(Draft *draft, const Claim *claim)
{
	List *columns = exact_columns_named(draft, claim->columns);
	List *order = exact_columns_named(draft, claim_names(claim, "order_by"));
	List *within = columns_named(draft, claim_names(claim, "within"));
	char *sorted = listed(columns, claim_param(claim, "descending") ? " DESC" : "", ", ");

	require_one_heap(draft->subject, claim);

	/* A NULL has its place in a sort, but neither rises nor falls. */
	char *counts =
		claim->kind == SORTED_BY ? "true" : psprintf("NOT %s", null_test(draft, columns, ""));

	return (Count){
		psprintf(
			"(SELECT *, lag(rank) OVER (PARTITION BY series, counts ORDER BY place, rank) AS before"
			" FROM (SELECT " SCOPE ", %s AS series, %s AS counts, %s AS value,"
			" dense_rank() OVER (ORDER BY %s) AS place, dense_rank() OVER (ORDER BY %s) AS rank"
			" FROM t) AS ranked) AS t",
			within != NIL ? packed(draft, within) : "0", counts, packed(draft, columns),
			listed(order, "", ", "), sorted),
		"1",
		psprintf("((counts AND before %s rank) IS TRUE)::integer",
				 claim_param(claim, "strict") ? ">=" : ">"),
		"value"};
}

static const char *
series_type(const Column *column)
{
	Oid type = column->type;

	require(is_integer(type) || type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID,
			psprintf("cannot step through the values of \"%s\"", column->name),
			"from and to are for integers, dates and timestamps.",
			"List them with the param values.");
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
	require(count > 0, "no partition lies in the range",
			"from is after to, or step does not go forward.", "Give from, to and step in order.");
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
	List *columns = (is_listed ? columns_named : exact_columns_named)(draft, claim->columns);
	const Column *column = linitial(columns);
	const char *expected;
	const char *found;

	if (is_listed)
	{
		expected = psprintf("SELECT DISTINCT %s FROM %s AS v", packed_as(draft, column, "v"),
							listed_values(draft, claim));
		found = packed(draft, columns);
	}
	else
	{
		const char *type = series_type(column);

		expected = psprintf("SELECT generate_series(1, %d)", (int) series_partitions(claim, type));
		found = psprintf("width_bucket(CAST(%s AS %s), ARRAY%s)", column->sql, type,
						 series_sql(draft, claim, type));
	}
	return (Count){
		psprintf("(%s) AS expected (part) FULL JOIN (SELECT %s, count(*) FROM t GROUP BY 1)"
				 " AS found (part, n) ON expected.part = found.part",
				 expected, found),
		"n", "(n IS NULL)::integer", "expected.part"};
}

static Count
count_for(Draft *draft, const Claim *claim)
{
	switch (claim->kind)
	{
		case UNIQUE_KEY:
		case PRIMARY_KEY_SHAPE:
			return count_repeats(draft, claim, columns_named(draft, claim->columns));
		case FOREIGN_KEY_RELATIONSHIP:
		case REFERENTIAL_COMPLETENESS:
			return count_unmatched(draft, claim);
		case NON_NULL:
		{
			List *columns = columns_named(draft, claim->columns);

			return each_row(draft, columns, null_test(draft, columns, " OR "));
		}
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
			return (Count){"t", "1", "0", "0"};
	}
}

/* Keys are sampled by their hash, so that a key's repeats come together. */
static char *
sample_condition(Draft *draft, const Claim *claim)
{
	int steps = Max((int) (draft->subject->sample * SAMPLE_STEPS), 1);

	if (claim->kind == UNIQUE_KEY || claim->kind == PRIMARY_KEY_SHAPE)
		return psprintf("(hashtext(encode(%s, 'hex')) & %d) < %d",
						packed(draft, columns_named(draft, claim->columns)), SAMPLE_STEPS - 1,
						steps);
	return psprintf("random() * %d < %d", SAMPLE_STEPS, steps);
}

/* It comes last, when all the columns that are read are known. */
static char *
subject_sql(Draft *draft, const Claim *claim)
{
	const Subject *subject = draft->subject;
	List *conditions = list_make1(subject->sample < 1 ? sample_condition(draft, claim) : "true");
	char *scope = "''::text";

	if (subject->partition_by != NULL)
	{
		const Column *column =
			linitial(exact_columns_named(draft, list_make1(subject->partition_by)));

		scope = psprintf("substr(incql.child_scope('t', %s, %s), 2)",
						 args_bind(&draft->args, arg_text(column->name)), column->sql);
	}
	if (subject->only != NIL)
		conditions =
			lappend(conditions, psprintf("%s = ANY (%s)", scope,
										 args_bind(&draft->args, arg_texts(subject->only))));
	return psprintf("SELECT %s FROM %s AS t WHERE %s",
					strings_join(lappend(draft->read, psprintf("%s AS " SCOPE, scope)), ", "),
					subject->name, strings_join(conditions, " AND "));
}

static char *
tally_terms(Count count)
{
	return psprintf("coalesce(sum(%s), 0)::bigint, incql.digest_agg(%s, %s) FILTER (WHERE %s > 0)",
					count.violations, count.witness, count.violations, count.violations);
}

/* The row has the scope and its rows, and then tally_terms() for each claim. */
static void
keep_tallies(TupleTableSlot *row, void *argument)
{
	List *by_claim = argument;
	char *scope = TextDatumGetCString(row->tts_values[0]);
	int64 rows = DatumGetInt64(row->tts_values[1]);
	ListCell *cell;

	if (list_length(linitial(by_claim)) >= MAX_PARTITIONS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many partitions"),
				errdetail("A check reports at most %d.", MAX_PARTITIONS),
				errhint("Partition by a column with fewer values."));
	foreach(cell, by_claim)
	{
		int first = 2 + 2 * foreach_current_index(cell);
		Tally *tally = palloc(sizeof(Tally));

		*tally = (Tally){
			scope, rows, rows, DatumGetInt64(row->tts_values[first]),
			row->tts_isnull[first + 1] ? "" : TextDatumGetCString(row->tts_values[first + 1])};
		lfirst(cell) = lappend(lfirst(cell), tally);
	}
}

static List *
run_counts(const Subject *subject, const List *claims)
{
	bool is_split = subject->partition_by != NULL;
	Draft draft = {subject, NO_ARGS, NIL};
	List *by_claim = NIL;
	List *terms = NIL;
	Count count = {0};
	ListCell *cell;

	foreach(cell, claims)
	{
		count = count_for(&draft, lfirst(cell));
		terms = lappend(terms, tally_terms(count));
		by_claim = lappend(by_claim, NIL);
	}

	char *sql =
		psprintf("WITH t AS (%s) SELECT %s, coalesce(sum(%s), 0)::bigint, %s FROM %s%s",
				 subject_sql(&draft, linitial(claims)),
				 is_split ? SCOPE " COLLATE \"C\"" : "''::text", count.rows,
				 strings_join(terms, ", "), count.from, is_split ? " GROUP BY 1 ORDER BY 1" : "");

	query_as_caller(sql, draft.args, keep_tallies, by_claim);
	return by_claim;
}

/* A tally for each of the totals, also where the sample has no row. Both are sorted by scope. */
static List *
with_totals(const List *sampled, const List *totals)
{
	List *tallies = NIL;
	int next = 0;
	ListCell *cell;

	foreach(cell, totals)
	{
		const Tally *total = lfirst(cell);
		const Tally *found = next < list_length(sampled) ? list_nth(sampled, next) : NULL;
		Tally *tally = palloc(sizeof(Tally));

		*tally = (Tally){.scope = total->scope, .witness = ""};
		if (found != NULL && strcmp(found->scope, total->scope) == 0)
			*tally = *(Tally *) list_nth(sampled, next++);
		tally->total = Max(total->rows, tally->rows);
		tallies = lappend(tallies, tally);
	}
	if (next < list_length(sampled))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the relation gave other rows when it was read again"),
				errdetail("It keeps no snapshot, or uses a volatile function."),
				errhint("Check all of it, or a copy that holds still."));
	return tallies;
}

static void
hold_to_row_count(const Claim *claim, Tally *tally)
{
	int64 short_by = json_int(claim_param(claim, "min"), 0) - tally->rows;
	int64 over_by = tally->rows - json_int(claim_param(claim, "max"), PG_INT64_MAX);

	tally->violations = Max(Max(short_by, over_by), 0);
	tally->witness = psprintf("%lld", (long long) tally->rows);
}

List *
violations_count(const Subject *subject, const List *claims)
{
	List *by_claim = run_counts(subject, claims);
	Subject whole = *subject;
	Claim any_count = {.kind = ROW_COUNT_BOUND};
	ListCell *cell;

	whole.sample = 1;

	List *totals = subject->sample < 1 ? linitial(run_counts(&whole, list_make1(&any_count))) : NIL;

	foreach(cell, by_claim)
	{
		const Claim *claim = list_nth(claims, foreach_current_index(cell));

		if (subject->sample < 1)
			lfirst(cell) = with_totals(lfirst(cell), totals);
		if (claim->kind == ROW_COUNT_BOUND)
			hold_to_row_count(claim, linitial(lfirst(cell)));
	}
	return by_claim;
}

Tally *
violations_of_key(const Comparison *comparison, SideIndex side)
{
	Statement rows = deparse_rows(comparison, side, &(Selection){0});
	Draft draft = {.args = rows.args};
	Claim unique = {.kind = UNIQUE_KEY};
	List *by_claim = list_make1(NIL);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, comparison->keys)
	{
		const Output *key = lfirst(cell);
		Column *column = palloc(sizeof(Column));

		*column = (Column){key->name, psprintf("t.%s", key->alias), key->types[side], key->options};
		columns = lappend(columns, column);
	}

	Count count = count_repeats(&draft, &unique, columns);

	char *sql = psprintf("WITH t AS (SELECT *, ''::text AS " SCOPE " FROM (%s) AS compared)"
						 " SELECT ''::text, coalesce(sum(%s), 0)::bigint, %s FROM %s",
						 rows.sql, count.rows, tally_terms(count), count.from);

	query_as_caller(sql, draft.args, keep_tallies, by_claim);
	return linitial(linitial(by_claim));
}
