/*
 * Running the queries that count violations, by partition and over a sample.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/json.h"
#include "digest/survey.h"
#include "compare/counts.h"
#include "compare/violations.h"

#define SAMPLE_STEPS 1048576

typedef struct Scan
{
	List *by_claim; /* a list of tallies for each */
	const List *riders;
} Scan;

/* Keys are sampled by their hash, so that a key's repeats come together. */
static char *
sample_condition(Draft *draft, const Claim *claim)
{
	int steps = Max((int) (draft->subject->sample * SAMPLE_STEPS), 1);

	if (claim->kind == UNIQUE_KEY || claim->kind == PRIMARY_KEY_SHAPE)
		return psprintf("(hashtext(encode(%s, 'hex')) & %d) < %d",
						draft_packed(draft, draft_columns(draft, claim->columns)), SAMPLE_STEPS - 1,
						steps);
	return psprintf("random() * %d < %d", SAMPLE_STEPS, steps);
}

static char *
subject_sql(Draft *draft, char *sample)
{
	const Subject *subject = draft->subject;
	List *conditions = list_make1(sample);
	char *scope = "''::text";

	if (subject->partition_by != NULL)
	{
		const Column *column =
			linitial(draft_exact_columns(draft, list_make1((char *) subject->partition_by)));

		scope = psprintf("substr(incql.child_scope('t', %s, %s), 2)",
						 args_bind(&draft->args, arg_text(column->name)), column->sql);
	}
	if (subject->only != NIL)
		conditions =
			lappend(conditions, psprintf("%s = ANY (%s)", scope,
										 args_bind(&draft->args, arg_texts(subject->only))));
	return psprintf(
		"SELECT %s FROM %s AS t WHERE %s",
		strings_join(lappend(draft->read, psprintf("%s AS " SCOPE_COLUMN, scope)), ", "),
		subject->name, strings_join(conditions, " AND "));
}

char *
subject_query(Draft *draft, const char *query)
{
	return psprintf("WITH t AS NOT MATERIALIZED (%s) %s", subject_sql(draft, "true"), query);
}

/*
 * The server evaluates a condition again for each aggregate that has it. So where a violation is a
 * row, the count is left to the digest, which begins with the number of its rows.
 */
static char *
tally_terms(Count count)
{
	if (count.is_of_one_null)
		return psprintf("NULL::bigint, NULL::text, incql.digest_agg(%s) FILTER (WHERE %s)",
						count.holder, count.condition);

	const char *violates =
		count.condition != NULL ? count.condition : psprintf("%s > 0", count.violations);
	char *holders =
		count.holder == NULL
			? "NULL::text"
			: psprintf("incql.digest_agg(%s) FILTER (WHERE (%s) AND %s IS DISTINCT FROM NULL)",
					   count.holder, violates, count.holder);

	return psprintf("%s::bigint, incql.digest_agg(%s, %s) FILTER (WHERE %s), %s",
					count.condition != NULL ? "NULL"
											: psprintf("coalesce(sum(%s), 0)", count.violations),
					count.witness, count.violations, violates, holders);
}

static char *
text_or_null(const TupleTableSlot *row, int column)
{
	return row->tts_isnull[column] ? NULL : TextDatumGetCString(row->tts_values[column]);
}

/* The row has the scope and its rows, then tally_terms() for each claim, and then the riders. */
static void
keep_tallies(TupleTableSlot *row, void *argument)
{
	Scan *scan = argument;
	char *scope = TextDatumGetCString(row->tts_values[0]);
	int64 rows = DatumGetInt64(row->tts_values[1]);
	int column = 2;
	ListCell *cell;

	foreach(cell, scan->by_claim)
	{
		ViolationTally *tally = palloc(sizeof(ViolationTally));
		char *witness = text_or_null(row, column + 1);
		char *holders = text_or_null(row, column + 2);

		if (list_length(lfirst(cell)) >= MAX_PARTITIONS)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("too many partitions"),
					errdetail("A check reports at most %d.", MAX_PARTITIONS),
					errhint("Partition by a column with fewer values."));
		*tally = (ViolationTally){.scope = scope,
								  .rows = rows,
								  .total = rows,
								  .violations =
									  row->tts_isnull[column]
										  ? strtoi64(witness != NULL ? witness : holders, NULL, 10)
										  : DatumGetInt64(row->tts_values[column]),
								  .witness = witness,
								  .holders = holders};
		lfirst(cell) = lappend(lfirst(cell), tally);
		column += 3;
	}
	foreach(cell, scan->riders)
	{
		((Rider *) lfirst(cell))->rows = rows;
		((Rider *) lfirst(cell))->result = text_or_null(row, column++);
	}
}

static void
complete_witnesses(const Subject *subject, const Claim *claim, const List *tallies)
{
	ListCell *cell;

	foreach(cell, tallies)
	{
		ViolationTally *tally = lfirst(cell);

		if (tally->witness == NULL)
			tally->witness =
				tally->violations > 0 ? witness_of_nulls(subject, claim, tally->violations) : "";
	}
}

List *
violations_count_along(const Subject *subject, const List *claims, const char *joins,
					   const List *riders)
{
	bool is_split = subject->partition_by != NULL;
	Draft draft = {.subject = subject};
	Scan scan = {NIL, riders};
	List *terms = NIL;
	Count count = {.from = "t", .rows = "1"};
	ListCell *cell;

	foreach(cell, claims)
	{
		count = count_for(&draft, lfirst(cell));
		terms = lappend(terms, tally_terms(count));
		scan.by_claim = lappend(scan.by_claim, NIL);
	}
	foreach(cell, riders)
	{
		const Rider *rider = lfirst(cell);

		terms = lappend(terms, psprintf("(%s)::text", rider->write(&draft, rider->argument)));
	}

	char *sample = subject->sample < 1 ? sample_condition(&draft, linitial(claims)) : "true";
	char *sql =
		psprintf("WITH t AS (%s) SELECT %s, coalesce(sum(%s), 0)::bigint, %s FROM %s%s%s",
				 subject_sql(&draft, sample), is_split ? SCOPE_COLUMN " COLLATE \"C\"" : "''::text",
				 count.rows, strings_join(terms, ", "), count.from, joins,
				 is_split ? " GROUP BY 1 ORDER BY 1" : "");

	query_as_caller(sql, draft.args, keep_tallies, &scan);
	foreach(cell, claims)
		complete_witnesses(subject, lfirst(cell),
						   list_nth(scan.by_claim, foreach_current_index(cell)));
	return scan.by_claim;
}

static List *
run_counts(const Subject *subject, const List *claims)
{
	return violations_count_along(subject, claims, "", NIL);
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
		const ViolationTally *total = lfirst(cell);
		const ViolationTally *found = next < list_length(sampled) ? list_nth(sampled, next) : NULL;
		ViolationTally *tally = palloc(sizeof(ViolationTally));

		*tally = (ViolationTally){.scope = total->scope, .witness = ""};
		if (found != NULL && strcmp(found->scope, total->scope) == 0)
			*tally = *(ViolationTally *) list_nth(sampled, next++);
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
hold_to_row_count(const Claim *claim, ViolationTally *tally)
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

ViolationTally *
violations_of_key(const Comparison *comparison, SideIndex side)
{
	Statement rows = deparse_rows(&(RowSet){comparison, .side = side});
	Draft draft = {.args = rows.args};
	Claim unique = {.kind = UNIQUE_KEY};
	Scan scan = {.by_claim = list_make1(NIL)};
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

	char *sql = psprintf("WITH t AS (SELECT *, ''::text AS " SCOPE_COLUMN " FROM (%s) AS compared)"
						 " SELECT ''::text, coalesce(sum(%s), 0)::bigint, %s FROM %s",
						 rows.sql, count.rows, tally_terms(count), count.from);

	query_as_caller(sql, draft.args, keep_tallies, &scan);
	return linitial(linitial(scan.by_claim));
}
