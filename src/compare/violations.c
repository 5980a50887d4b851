/*
 * Running the queries that count violations, by partition and over a sample.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/json.h"
#include "digest/survey.h"
#include "compare/counts.h"
#include "compare/literals.h"
#include "compare/violations.h"

#define SAMPLE_STEPS 1048576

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

static char *
tally_terms(Count count)
{
	char *holders =
		count.holder == NULL
			? "NULL::text"
			: psprintf("incql.digest_agg(%s) FILTER (WHERE %s > 0 AND %s IS DISTINCT FROM NULL)",
					   count.holder, count.violations, count.holder);

	return psprintf(
		"coalesce(sum(%s), 0)::bigint, incql.digest_agg(%s, %s) FILTER (WHERE %s > 0), %s",
		count.violations, count.witness, count.violations, count.violations, holders);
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
		int first = 2 + 3 * foreach_current_index(cell);
		ViolationTally *tally = palloc(sizeof(ViolationTally));

		*tally = (ViolationTally){
			scope,
			rows,
			rows,
			DatumGetInt64(row->tts_values[first]),
			row->tts_isnull[first + 1] ? "" : TextDatumGetCString(row->tts_values[first + 1]),
			row->tts_isnull[first + 2] ? NULL : TextDatumGetCString(row->tts_values[first + 2])};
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
		literals_require_exact(subject, lfirst(cell));
		count = count_for(&draft, lfirst(cell));
		terms = lappend(terms, tally_terms(count));
		by_claim = lappend(by_claim, NIL);
	}

	char *sql =
		psprintf("WITH t AS (%s) SELECT %s, coalesce(sum(%s), 0)::bigint, %s FROM %s%s",
				 subject_sql(&draft, linitial(claims)),
				 is_split ? SCOPE_COLUMN " COLLATE \"C\"" : "''::text", count.rows,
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
	Statement rows = deparse_rows(&(RowSet){comparison, side});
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

	char *sql = psprintf("WITH t AS (SELECT *, ''::text AS " SCOPE_COLUMN " FROM (%s) AS compared)"
						 " SELECT ''::text, coalesce(sum(%s), 0)::bigint, %s FROM %s",
						 rows.sql, count.rows, tally_terms(count), count.from);

	query_as_caller(sql, draft.args, keep_tallies, by_claim);
	return linitial(linitial(by_claim));
}
