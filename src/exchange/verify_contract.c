/*
 * incql.verify_contract(): checking every clause under one snapshot, and recording a leaf for each.
 */
#include "postgres.h"

#include "common/arguments.h"
#include "common/bytes.h"
#include "common/json.h"
#include "exchange/clause_checks.h"
#include "reduce/project.h"
#include "types/diagnostics.h"
#include "verify/capture.h"
#include "verify/record.h"
#include "verify/sandbox.h"

/* The columns of incql_internal.open_contract_run(). */
enum
{
	LEAF_RUN,
	LEAF_SERVICE_LEVELS,
	LEAF_SCOPE,
	LEAF_PARENT_SCOPE,
	LEAF_KIND,
	LEAF_COLUMNS,
	LEAF_PARAMS,
	LEAF_IS_NESTED,
	LEAF_RELATION,
	LEAF_CLAIM,
	LEAF_QUERY
};

typedef struct Checkup
{
	Run *run;
	List *datasets;	 /* each a list of BoundClause * */
	List *relations; /* OIDs */
	Origin here;
	const char *snapshot;
} Checkup;

static BoundClause *
read_clause(const Rows *leaves, int row, Checkup *checkup)
{
	BoundClause *clause = palloc(sizeof(BoundClause));
	const char *bound = rows_text(leaves, row, LEAF_RELATION);

	*clause = (BoundClause){.scope = rows_text(leaves, row, LEAF_SCOPE),
							.parent_scope = rows_text(leaves, row, LEAF_PARENT_SCOPE),
							.kind = rows_text(leaves, row, LEAF_KIND),
							.columns = rows_texts(leaves, row, LEAF_COLUMNS),
							.params = rows_jsonb(leaves, row, LEAF_PARAMS),
							.claim = rows_jsonb(leaves, row, LEAF_CLAIM),
							.query = rows_text(leaves, row, LEAF_QUERY)};
	if (bound != NULL)
	{
		Oid relation = relation_named(bound, false);

		require_readable(relation);
		checkup->relations = list_append_unique_oid(checkup->relations, relation);
		clause->relation = qualified_name(relation);
	}
	if (bound == NULL && strcmp(clause->parent_scope, checkup->run->assertion) != 0)
		clause_leave_unchecked(clause, "dataset_unbound", "Its dataset is not bound to a relation.",
							   "Call incql.declare_binding().");
	else if (rows_bool(leaves, row, LEAF_IS_NESTED))
		clause_leave_unchecked(clause, "clause_nested", "It is about a part of a column.",
							   "Check it elsewhere, and waive it.");
	return clause;
}

static void
read_clauses(const Rows *leaves, Checkup *checkup)
{
	const char *parent = "";

	for (int row = 0; row < leaves->count; row++)
	{
		BoundClause *clause = read_clause(leaves, row, checkup);

		if (checkup->datasets == NIL || strcmp(clause->parent_scope, parent) != 0)
			checkup->datasets = lappend(checkup->datasets, NIL);
		llast(checkup->datasets) = lappend(llast(checkup->datasets), clause);
		parent = clause->parent_scope;
	}
}

/* Takes a list of clauses on one relation. */
static void
count_violations(void *argument)
{
	const List *clauses = argument;
	Subject *subject = palloc(sizeof(Subject));
	List *claims = NIL;
	ListCell *cell;

	*subject = (Subject){.name = ((BoundClause *) linitial(clauses))->relation,
						 .equality = json_parse("{}"),
						 .sample = 1};
	foreach(cell, clauses)
	{
		const BoundClause *clause = lfirst(cell);
		Claim *claim = palloc(sizeof(Claim));

		*claim = claim_make(clause->kind, clause->columns, clause->claim);
		claims = lappend(claims, claim);
	}

	List *tallies = violations_count(subject, claims);

	for (int i = 0; i < list_length(claims); i++)
	{
		BoundClause *clause = list_nth(clauses, i);

		clause->check = palloc(sizeof(ConstraintCheck));
		*clause->check = (ConstraintCheck){.claim = list_nth(claims, i),
										   .subject = subject,
										   .profile = "exact",
										   .tallies = list_nth(tallies, i),
										   .shared_by = list_length(clauses),
										   .evidence = list_make1((char *) clause->scope)};
	}
}

static void
check_alone(void *argument)
{
	BoundClause *clause = argument;

	if (clause->claim != NULL)
		count_violations(list_make1(clause));
	else
		clause_check(clause);
}

static bool
is_open(const BoundClause *clause)
{
	return clause->verdict.outcome == LABEL_NONE && clause->check == NULL;
}

static void
check_dataset(const List *clauses)
{
	List *sharing = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		BoundClause *clause = lfirst(cell);

		if (is_open(clause) && list_length(sharing) < MOST_PER_SCAN && clause->claim != NULL &&
			kind_shares_scan(clause->kind))
			sharing = lappend(sharing, clause);
	}

	/* If the shared scan fails, each is tried by itself, so that the error is the right clause's.
	 */
	if (sharing != NIL)
		(void) attempt(count_violations, sharing);
	foreach(cell, clauses)
	{
		BoundClause *clause = lfirst(cell);

		if (is_open(clause))
			clause->error = attempt(check_alone, clause);
	}
}

static void
check_all(void *argument)
{
	Checkup *checkup = argument;
	ListCell *cell;

	checkup->here = origin_here();
	foreach(cell, checkup->datasets)
		check_dataset(lfirst(cell));
}

static void
append(const Checkup *checkup, Observation observation)
{
	observation.lifecycle = LIFECYCLE_COMPLETE;
	observation.source_snapshot = checkup->snapshot;
	observation.target_snapshot = checkup->run->has_one_subject ? NULL : checkup->snapshot;
	(void) observation_append(checkup->run, &observation);
}

static void
declare_children(const Checkup *checkup, const char *scope, int children, const Jsonb *diagnostics)
{
	append(checkup, (Observation){.scope = scope,
								  .check_name = POPULATION_CHECK,
								  .outcome = OUTCOME_UNDETERMINED,
								  .assurance = ASSURANCE_UNKNOWN,
								  .expected_children = SOME(children),
								  .diagnostics = diagnostics});
}

/* Records the constraint's own evidence too, and points to it. */
static Observation
constraint_verdict(const Checkup *checkup, ConstraintCheck *check)
{
	ViolationTally tally =
		check->tallies != NIL ? *(ViolationTally *) linitial(check->tallies) : (ViolationTally){0};
	JsonBuilder details = {0};

	check->snapshot = checkup->snapshot;
	constraint_record(check);
	json_begin_object(&details, NULL);
	json_add_int(&details, "violations", tally.violations);
	return (Observation){
		.outcome = tally.violations > 0 ? OUTCOME_FAILED : OUTCOME_PASSED,
		.covered = SOME(tally.rows),
		.total = SOME(tally.total),
		.fingerprint =
			tally.violations > 0 ? text_sha256(tally.witness, (int) strlen(tally.witness)) : NULL,
		.evidence = list_make1(psprintf("incql.observations:" INT64_FORMAT, check->observation_id)),
		.details = json_finish(&details)};
}

static void
record_clause(const Checkup *checkup, const BoundClause *clause)
{
	Observation verdict = clause->error != NULL	  ? error_observation(clause->error)
						  : clause->check != NULL ? constraint_verdict(checkup, clause->check)
												  : clause->verdict;
	bool is_checked = verdict.outcome == OUTCOME_PASSED || verdict.outcome == OUTCOME_FAILED;

	verdict.scope = clause->scope;
	verdict.check_name = "clause";
	verdict.basis = clause->kind;
	verdict.assurance = is_checked ? ASSURANCE_VERIFIED : ASSURANCE_UNKNOWN;
	append(checkup, verdict);
}

static void
record_all(const Checkup *checkup, int64 service_levels, const List *unread)
{
	const char *root = checkup->run->assertion;
	List *omissions = NIL;
	int children = 0;
	ListCell *dataset;
	ListCell *cell;

	foreach(dataset, checkup->datasets)
	{
		const List *clauses = lfirst(dataset);
		const char *parent = ((BoundClause *) linitial(clauses))->parent_scope;

		children += strcmp(parent, root) == 0 ? list_length(clauses) : 1;
	}
	if (service_levels > 0)
		omissions = list_make1(diagnostic(
			"service_levels_unchecked",
			psprintf("Service levels left out: %lld.", (long long) service_levels), NULL));
	if (unread != NIL)
		omissions =
			lappend(omissions,
					diagnostic_of_names(
						"fields_unchecked", "Not read on import, and so not checked", "fields",
						unread, "Look for a misspelt rule. incql.graph_artifacts lists them all."));
	declare_children(checkup, root, children, diagnostics_array(omissions));
	foreach(dataset, checkup->datasets)
	{
		const List *clauses = lfirst(dataset);
		const char *parent = ((BoundClause *) linitial(clauses))->parent_scope;

		if (strcmp(parent, root) != 0)
			declare_children(checkup, parent, list_length(clauses), NULL);
		foreach(cell, clauses)
			record_clause(checkup, lfirst(cell));
	}
}

/* The caller names only the contract. Whoever bound it chose the relations. */
static void
require_trusted_bindings(const char *contract, const List *relations)
{
	const Rows *bindings =
		query_write("SELECT * FROM incql_internal.contract_bindings($1)", ARGS(arg_text(contract)));
	List *untrusted = list_copy(relations);

	for (int row = 0; row < bindings->count; row++)
		if (!rows_bool(bindings, row, 2) || is_trusted_author(rows_text(bindings, row, 1)))
			untrusted = list_delete_oid(untrusted, (Oid) rows_int8(bindings, row, 0));
	if (untrusted != NIL)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("contract \"%s\" would read %s with your rights, by another role's choice",
					   contract, qualified_name(linitial_oid(untrusted))),
				errdetail("That relation can run code, or the role that bound it may not read it."),
				errhint("Have the binding retracted, and declare it yourself."));
}

PG_FUNCTION_INFO_V1(incql_verify_contract);
Datum
incql_verify_contract(PG_FUNCTION_ARGS)
{
	const char *contract = required_text(fcinfo, 0, "contract");
	const Rows *leaves =
		query_write("SELECT * FROM incql_internal.open_contract_run($1, $2)",
					ARGS(arg_text(contract), arg_bool(!PG_ARGISNULL(1) && PG_GETARG_BOOL(1))));
	const List *unread = rows_texts(
		query_write("SELECT incql_internal.unread_fields($1)", ARGS(arg_text(contract))), 0, 0);
	Checkup checkup = {.run = run_load(rows_int8(leaves, 0, LEAF_RUN))};

	read_clauses(leaves, &checkup);
	require_trusted_bindings(contract, checkup.relations);
	sandbox_run(checkup.relations, check_all, &checkup);
	checkup.snapshot = capture_relations(checkup.relations, checkup.here);
	record_all(&checkup, rows_int8(leaves, 0, LEAF_SERVICE_LEVELS), unread);
	run_end(checkup.run->id, "complete");
	return project_root(checkup.run->assertion);
}
