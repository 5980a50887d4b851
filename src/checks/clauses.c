/*
 * Checking the clauses of a contract that are about one relation, in as few scans as can be.
 *
 * Each step runs in a subtransaction, so that an error is the verdict of one clause only.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "checks/clause_measures.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/numbers.h"
#include "common/subtransaction.h"
#include "compare/pattern.h"
#include "types/diagnostics.h"

/*
 * The server evaluates a condition again for each aggregate that has it. So one sum does for two:
 * each value that counts adds this and its hash, and hashes are far too small to reach half of it.
 */
#define COUNTING_UNIT "1e40"

typedef struct Work
{
	BoundClause *clause;
	const Subject *subject;
	Rule rule; /* for a draft that is thrown away; a query writes it again for its own */
} Work;

/* How many values counted, and a sum of hashes that tells which; that is NULL if all were NULL. */
typedef struct Counted
{
	int64 total;
	int64 count;
	const char *witness;
} Counted;

JsonbValue *
clause_param(const BoundClause *clause, const char *name)
{
	return json_get(json_root(clause->params), name);
}

char *
clause_text(const BoundClause *clause, const char *name)
{
	return json_text(clause_param(clause, name));
}

void
clause_pass(BoundClause *clause)
{
	clause->verdict = (Observation){.outcome = OUTCOME_PASSED};
}

/* The fingerprint lets a waiver outlive a run that says the same again. */
static void
conclude(BoundClause *clause, Label outcome, const char *code, const char *message,
		 const char *hint)
{
	clause->verdict = (Observation){
		.outcome = outcome,
		.fingerprint = text_sha256(message, (int) strlen(message)),
		.diagnostics = diagnostics_array(list_make1(diagnostic(code, message, hint)))};
}

void
clause_fail(BoundClause *clause, const char *code, const char *message, const char *hint)
{
	conclude(clause, OUTCOME_FAILED, code, message, hint);

	/* 0.1.0 had the message itself for a fingerprint, and this one has not changed. */
	if (strcmp(code, "column_missing") == 0)
		clause->old_fingerprint = message;
}

void
clause_leave_unchecked(BoundClause *clause, const char *code, const char *message, const char *hint)
{
	conclude(clause, OUTCOME_UNSUPPORTED, code, message, hint);
}

static char *
hash_sql(const Rule *rule)
{
	return psprintf("hashtextextended(%s::text COLLATE \"C\", 0)",
					list_length(rule->places) > 1 ? psprintf("ROW(%s)", rule_values(rule))
												  : rule->place->value.sql);
}

static char *
write_aggregate(Draft *draft, void *argument)
{
	Rule rule = clause_rule(draft, ((Work *) argument)->clause);

	if (rule.method == BY_NEWEST)
		return pstrdup(rule.sql);
	if (rule.sql == NULL)
		return "count(*) * " COUNTING_UNIT;
	if (same_text(clause_text(rule.clause, "metric"), "nullValues"))
		return psprintf("count(*) FILTER (WHERE %s) * " COUNTING_UNIT, rule.sql);
	return psprintf("sum(" COUNTING_UNIT " + coalesce(%s, 0)) FILTER (WHERE %s)", hash_sql(&rule),
					rule.sql);
}

static Counted
counted_by(const Rider *rider)
{
	Datum sum = NumericGetDatum(numeric_from_text(rider->result != NULL ? rider->result : "0"));
	Datum unit = NumericGetDatum(numeric_from_text(COUNTING_UNIT));
	Datum count = DirectFunctionCall2(numeric_round, DirectFunctionCall2(numeric_div, sum, unit),
									  Int32GetDatum(0));
	const char *hashes = numeric_to_text(DatumGetNumeric(
		DirectFunctionCall2(numeric_sub, sum, DirectFunctionCall2(numeric_mul, count, unit))));

	return (Counted){rider->rows, DatumGetInt64(DirectFunctionCall1(numeric_int8, count)),
					 strcmp(hashes, "0") != 0 ? hashes : NULL};
}

/* NULLs are all alike, so only their rows tell one from another. */
static char *
write_null_holders(Draft *draft, void *argument)
{
	Rule rule = clause_rule(draft, ((Work *) argument)->clause);

	return psprintf("sum(hashtextextended(%s::text, 0)) FILTER (WHERE NOT %s AND (%s))",
					draft_row_identity(draft), place_is_present(rule.place), rule.sql);
}

static char *
sha256_of(const char *text)
{
	return text_sha256(text, (int) strlen(text));
}

static Claim *
claim_of(const BoundClause *clause)
{
	Claim *claim = palloc(sizeof(Claim));

	*claim = claim_make(clause->kind, clause->columns, clause->claim);
	return claim;
}

/* 0.1.0 took every clause that looks like a constraint for one, and a waiver may rest on that. */
static void
fingerprint_as_constraint(void *argument)
{
	Work *work = argument;
	const ViolationTally *tally =
		linitial(linitial(violations_count(work->subject, list_make1(claim_of(work->clause)))));

	if (tally->violations ==
		json_int(json_get(json_root(work->clause->verdict.details), "rows_counted"), 0))
		work->clause->old_fingerprint = sha256_of(tally->witness);
}

static void
judge_counted(Work *work, Counted counted)
{
	BoundClause *clause = work->clause;
	Rider holders = {write_null_holders, .argument = work};

	judge_count(&work->rule, counted.count, counted.total);
	if (clause->verdict.outcome != OUTCOME_FAILED)
		return;

	/* 0.1.0 had 0 for the witness of a row count. */
	clause->verdict.fingerprint = sha256_of(psprintf("%lld %s", (long long) counted.count,
													 counted.witness != NULL	? counted.witness
													 : work->rule.place == NULL ? "0"
																				: ""));
	if (work->rule.counts_nulls)
		(void) violations_count_along(work->subject, NIL, work->rule.joins, list_make1(&holders));
	if (holders.result != NULL)
	{
		clause->old_fingerprint = clause->verdict.fingerprint;
		clause->verdict.fingerprint =
			sha256_of(psprintf("%s %s", clause->old_fingerprint, holders.result));
	}
	else if (clause->claim != NULL)
		(void) run_in_subtransaction(fingerprint_as_constraint, work);
}

static void
judge_tallies(Work *work, Claim *claim, List *tallies, int shared_by)
{
	const ViolationTally *tally = linitial(tallies);

	work->clause->check = palloc(sizeof(ConstraintCheck));
	*work->clause->check =
		(ConstraintCheck){.claim = claim, .tallies = tallies, .shared_by = shared_by};
	judge_count(&work->rule, tally->violations, tally->rows);
}

/* Takes a list of Work with the same joins. If there are several, each can share a scan. */
static void
scan(void *argument)
{
	const Work *first = linitial(argument);
	List *constrained = NIL;
	List *claims = NIL;
	List *riders = NIL;
	ListCell *cell;

	foreach(cell, (List *) argument)
	{
		Work *work = lfirst(cell);

		if (work->rule.method == BY_CONSTRAINT)
		{
			constrained = lappend(constrained, work);
			claims = lappend(claims, claim_of(work->clause));
			continue;
		}
		riders = lappend(riders, palloc(sizeof(Rider)));
		*(Rider *) llast(riders) = (Rider){write_aggregate, .argument = work};
	}

	List *tallies = violations_count_along(first->subject, claims, first->rule.joins, riders);

	for (int i = 0; i < list_length(claims); i++)
		judge_tallies(list_nth(constrained, i), list_nth(claims, i), list_nth(tallies, i),
					  list_length(claims));
	foreach(cell, riders)
	{
		const Rider *rider = lfirst(cell);
		Work *work = rider->argument;

		if (work->rule.method == BY_NEWEST)
			judge_newest(work->clause, rider->result, rider->rows);
		else
			judge_counted(work, counted_by(rider));
	}
}

static void
keep_counted(TupleTableSlot *row, void *counted)
{
	*(Counted *) counted =
		(Counted){DatumGetInt64(row->tts_values[0]), DatumGetInt64(row->tts_values[1]),
				  row->tts_isnull[2] ? NULL : TextDatumGetCString(row->tts_values[2])};
}

/* The first of equal values is no repeat, and neither is one that has a NULL. */
static void
count_repeated(Work *work)
{
	Draft draft = {.subject = work->subject};
	Rule rule = clause_rule(&draft, work->clause);
	const char *values = rule_values(&rule);
	const char *query = subject_query(
		&draft,
		psprintf("SELECT coalesce(sum(n), 0)::bigint,"
				 " coalesce(sum(n - 1) FILTER (WHERE is_whole), 0)::bigint,"
				 " (sum((n - 1) * hash::numeric) FILTER (WHERE is_whole))::text"
				 " FROM (SELECT count(*), num_nulls(%s) = 0, hashtextextended(ROW(%s)::text, 0)"
				 " FROM t%s GROUP BY %s) AS groups (n, is_whole, hash)",
				 values, values, rule.joins, values));
	Counted counted = {0};

	query_as_caller(query, draft.args, keep_counted, &counted);
	judge_counted(work, counted);
}

static void
check_alone(void *argument)
{
	Work *work = argument;

	if (work->rule.method == BY_QUERY)
		judge_query(work->clause);
	else if (work->rule.method == BY_REPEATS)
		count_repeated(work);
	else
		scan(list_make1(work));
}

static void
prepare(void *argument)
{
	Work *work = argument;
	Draft draft = {.subject = work->subject};

	work->rule = clause_rule(&draft, work->clause);
	work->rule.draft = NULL;
}

static bool
is_open(const BoundClause *clause)
{
	return clause->verdict.outcome == LABEL_NONE && clause->error == NULL;
}

static bool
shares_scan(const Work *work)
{
	return work->rule.method == BY_CONDITION || work->rule.method == BY_NEWEST ||
		   (work->rule.method == BY_CONSTRAINT && kind_shares_scan(work->clause->kind));
}

/* Groups are lists of Work. */
static List *
with_grouped(List *groups, Work *work)
{
	ListCell *cell;

	foreach(cell, shares_scan(work) ? groups : NIL)
	{
		const Work *first = linitial(lfirst(cell));

		if (shares_scan(first) && strcmp(first->rule.joins, work->rule.joins) == 0 &&
			list_length(lfirst(cell)) < MOST_PER_SCAN)
		{
			lfirst(cell) = lappend(lfirst(cell), work);
			return groups;
		}
	}
	return lappend(groups, list_make1(work));
}

/* Readers see no error's message, so this one is put in words that name only the contract's part.
 */
static void
explain_costly_pattern(BoundClause *clause)
{
	const char *pattern = clause_text(clause, "pattern");

	if (clause->error == NULL || clause->error->sqlerrcode != ERRCODE_PATTERN_TOO_COSTLY ||
		pattern == NULL)
		return;
	clause_leave_unchecked(clause, "pattern_too_costly",
						   psprintf("The pattern \"%s\" takes too many steps on one of the values.",
									clip_to_characters(pattern, 200)),
						   clause->error->hint);
	clause->error = NULL;
}

/* If the shared scan fails, each is tried alone, so that the error is the right clause's. */
static void
check_group(List *group)
{
	ListCell *cell;

	if (list_length(group) > 1 && run_in_subtransaction(scan, group) == NULL)
		return;
	foreach(cell, group)
	{
		Work *work = lfirst(cell);

		work->clause->error = run_in_subtransaction(check_alone, work);
		explain_costly_pattern(work->clause);
	}
}

void
clauses_check(const List *clauses)
{
	Subject subject = {.name = ((BoundClause *) linitial(clauses))->relation,
					   .equality = json_parse("{}"),
					   .sample = 1};
	List *groups = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		Work *work = palloc(sizeof(Work));

		*work = (Work){lfirst(cell), .subject = &subject};
		if (is_open(work->clause))
			work->clause->error = run_in_subtransaction(prepare, work);
		if (is_open(work->clause))
			groups = with_grouped(groups, work);
	}
	foreach(cell, groups)
		check_group(lfirst(cell));
}
