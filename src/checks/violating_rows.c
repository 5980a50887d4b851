/*
 * incql.violations(): the rows that break a constraint or a contract's clause now.
 *
 * It asks for the rows of the same SQL that a check counts, and stores nothing.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "checks/clause_rules.h"
#include "checks/contract.h"
#include "common/arguments.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "compare/counts.h"
#include "run/trust.h"

#define KEY_COLUMN "\"row_key()\""
#define VALUES_COLUMN "\"row_values()\""

typedef struct Lister
{
	const char *scope;
	Subject subject;
	BoundClause *clause; /* or else the claim */
	Claim claim;
	int64 max_rows;
	ReturnSetInfo *result;
	bool is_truncated;
} Lister;

static char *
object_sql(Draft *draft, const List *columns)
{
	List *names = NIL;
	List *values = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		names = lappend(names, (char *) ((Column *) lfirst(cell))->name);
		values = lappend(values, psprintf("to_jsonb(%s)", ((Column *) lfirst(cell))->sql));
	}
	return psprintf("(SELECT jsonb_object_agg(members.name, members.value)"
					" FROM unnest(%s, ARRAY[%s]::jsonb[]) AS members (name, value))",
					args_bind(&draft->args, arg_texts(names)), strings_join(values, ", "));
}

/* It becomes a column of "t", and is worked out only for the rows that are listed. */
static void
add_object(Draft *draft, const List *names, const char *alias)
{
	const char *object = object_sql(draft, draft_columns(draft, names));

	draft->read = lappend(draft->read, psprintf("%s AS %s", object, alias));
}

/* Each of these gives a query for a key and values, or NULL if no single row can be at fault. */

static char *
claim_query(Draft *draft, const Claim *claim)
{
	if (!claim_can_be_sampled(claim))
		return NULL;
	add_object(draft, list_concat_copy(claim->columns, claim_names(claim, "to")), VALUES_COLUMN);
	draft->carried = ", " KEY_COLUMN ", " VALUES_COLUMN;

	Count count = count_for(draft, claim);
	const char *violating =
		psprintf("%s WHERE %s", count.from,
				 count.condition != NULL ? count.condition : psprintf("%s > 0", count.violations));

	if (count.member != NULL)
		violating =
			psprintf("t WHERE (%s) IN (SELECT %s FROM %s)", count.member, count.witness, violating);
	return psprintf("SELECT " KEY_COLUMN ", " VALUES_COLUMN " FROM %s", violating);
}

static void
require_checkable(const Lister *lister)
{
	const Observation *verdict = &lister->clause->verdict;

	if (verdict->outcome == OUTCOME_UNSUPPORTED)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("clause \"%s\" cannot be checked", lister->scope),
				errdetail("%s", json_text(json_get(
									linitial(json_elements(json_root(verdict->diagnostics))),
									"message"))),
				errhint("Ask only for the clauses that have failed."));
}

static char *
clause_query(Draft *draft, Lister *lister)
{
	BoundClause *clause = lister->clause;
	Rule rule = clause_rule(draft, clause);
	List *columns = NIL;
	ListCell *cell;

	require_checkable(lister);
	if (rule.method == BY_CONSTRAINT)
	{
		lister->claim = claim_make(clause->kind, clause->columns, clause->claim);
		return claim_query(draft, &lister->claim);
	}
	if (rule.method != BY_REPEATS && (rule.method != BY_CONDITION || rule.sql == NULL))
		return NULL;
	foreach(cell, rule.places)
		columns = lappend(columns, &((Place *) lfirst(cell))->value);

	const char *values = object_sql(draft, columns);

	if (rule.method == BY_CONDITION)
		return psprintf("SELECT " KEY_COLUMN ", %s FROM t%s WHERE %s", values, rule.joins,
						rule.sql);
	return psprintf("SELECT key, value FROM (SELECT " KEY_COLUMN ", %s, count(*) OVER (PARTITION BY"
					" %s) FROM t%s WHERE num_nulls(%s) = 0) AS groups (key, value, n) WHERE n > 1",
					values, rule_values(&rule), rule.joins, rule_values(&rule));
}

static void
keep_row(TupleTableSlot *row, void *argument)
{
	Lister *lister = argument;

	lister->is_truncated = DatumGetBool(row->tts_values[2]);
	tuplestore_putvalues(lister->result->setResult, lister->result->setDesc, row->tts_values,
						 row->tts_isnull);
}

static void
list_rows(void *argument)
{
	Lister *lister = argument;
	Draft draft = {.subject = &lister->subject};

	add_object(&draft, row_identity_columns(relation_named(lister->subject.name, false)),
			   KEY_COLUMN);

	const char *query =
		lister->clause != NULL ? clause_query(&draft, lister) : claim_query(&draft, &lister->claim);

	if (query == NULL)
	{
		ereport(
			WARNING, errmsg("\"%s\" is not about single rows", lister->scope),
			errdetail("It is about a type, or about the relation as a whole, so no row is listed."),
			errhint("Its verdict's diagnostics say what was found."));
		return;
	}
	if (lister->max_rows == PG_INT64_MAX)
		query = psprintf("SELECT *, false FROM (%s) AS found", query);
	else
		query =
			psprintf("SELECT *, count(*) OVER () > %lld FROM (%s LIMIT %lld) AS found LIMIT %lld",
					 (long long) lister->max_rows, query, (long long) lister->max_rows + 1,
					 (long long) lister->max_rows);
	query = subject_query(&draft, query);
	query_as_caller(query, draft.args, keep_row, lister);
}

/* Returns the names of the relations that it reads. */
static List *
find_clause(Lister *lister)
{
	BoundClause *clause = lister->clause = contract_clause_at(lister->scope);

	require_checkable(lister);
	lister->subject.name = clause->relation;
	return clause->referenced != NULL ? list_make2(clause->relation, clause->referenced)
									  : list_make1(clause->relation);
}

static List *
find_constraint(Lister *lister)
{
	const char *partition = lister->scope + strcspn(lister->scope, "/");
	const char *name = pnstrdup(lister->scope, partition - lister->scope);
	Rows *kind = query_write("SELECT incql_internal.kind_to_run($1)", ARGS(arg_text(name)));

	if (!same_text(rows_text(kind, 0, 0), "constraint"))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is neither a constraint nor a contract's clause", lister->scope),
				errdetail("Only those have violations."),
				errhint("incql.differences() lists the rows in which a comparison differs."));
	require_trusted_revision(name);

	Rows *rows =
		query_write("SELECT * FROM incql_internal.constraint_to_rerun($1)", ARGS(arg_text(name)));

	lister->claim =
		claim_make(rows_text(rows, 0, 3), rows_texts(rows, 0, 4), rows_jsonb(rows, 0, 5));
	lister->subject.name = rows_text(rows, 0, 2);
	lister->subject.equality = equality_to_use(NULL, rows_text(rows, 0, 1));
	if (partition[0] != '\0')
	{
		lister->subject.partition_by = rows_text(rows, 0, 6);
		lister->subject.only = list_make1((char *) partition);
		require_valid(lister->subject.partition_by != NULL,
					  psprintf("constraint \"%s\" has no partitions", name),
					  "Its last check was of the relation as a whole.", "Give its name alone.");
	}

	char *referenced = json_text(claim_param(&lister->claim, "references"));

	return referenced != NULL ? list_make2(lister->subject.name, referenced)
							  : list_make1(lister->subject.name);
}

PG_FUNCTION_INFO_V1(incql_violations);
Datum
incql_violations(PG_FUNCTION_ARGS)
{
	Lister lister = {.scope = required_text(fcinfo, 0, "scope"),
					 .subject = {.equality = json_parse("{}"), .sample = 1},
					 .max_rows = PG_ARGISNULL(1) ? PG_INT64_MAX : PG_GETARG_INT64(1),
					 .result = (ReturnSetInfo *) fcinfo->resultinfo};
	bool is_clause = strncmp(lister.scope, "contract:", strlen("contract:")) == 0;
	List *relations = NIL;
	ListCell *cell;

	require_valid(lister.max_rows > 0, "max_rows must be positive",
				  "No rows would read as no violations.", "Leave it out for all of them.");
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, is_clause ? find_clause(&lister) : find_constraint(&lister))
		relations = lappend_oid(relations, lock_relation_named(lfirst(cell)));
	sandbox_run(relations, list_rows, &lister);
	if (lister.is_truncated)
		ereport(WARNING, errmsg("there are more than %lld violations", (long long) lister.max_rows),
				errdetail("The result is cut off by max_rows."),
				errhint("A check counts them all."));
	return (Datum) 0;
}
