/*
 * The check of a contract: every clause under one snapshot, and a leaf for each.
 */
#include "postgres.h"

#include "checks/contract.h"
#include "common/arguments.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/relations.h"
#include "reduce/project.h"
#include "run/errors.h"
#include "run/trust.h"
#include "types/diagnostics.h"

/* The columns of incql_internal.contract_leaves(). */
enum
{
	LEAF_SCOPE,
	LEAF_DATASET,
	LEAF_KIND,
	LEAF_COLUMNS,
	LEAF_PARAMS,
	LEAF_SEVERITY,
	LEAF_RELATION,
	LEAF_REFERENCED,
	LEAF_CLAIM,
	LEAF_QUERY
};

typedef struct ContractState
{
	List *datasets; /* each a list of BoundClause * */
	List *omissions;
} ContractState;

/* The caller names only the contract. Whoever bound it chose the relations. */
static void
require_trusted_bindings(const char *contract, const List *relations)
{
	const Rows *bindings =
		query_write("SELECT * FROM incql_internal.contract_bindings($1)", ARGS(arg_text(contract)));
	List *untrusted = NIL;
	ListCell *cell;

	foreach(cell, relations)
		if (OidIsValid(find_relation(lfirst(cell))))
			untrusted = list_append_unique_oid(untrusted, find_relation(lfirst(cell)));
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

static RunDraft *
contract_draft(const char *contract, bool run_sql)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.contract_to_run($1, $2)",
							 ARGS(arg_text(contract), arg_bool(run_sql)));
	RunDraft *draft = palloc(sizeof(RunDraft));

	*draft =
		(RunDraft){.assertion = rows_text(rows, 0, 0),
				   .assertion_id = rows_int8(rows, 0, 1),
				   .profile = "exact",
				   .relations = rows_texts(rows, 0, 2),
				   .binding = json_parse(run_sql ? "{\"run_sql\": true}" : "{\"run_sql\": false}")};
	require_trusted_bindings(contract, draft->relations);
	return draft;
}

RunDraft *
contract_draft_by_name(const Request *request)
{
	Rows *rows = query_write("SELECT * FROM incql_internal.contract_to_rerun($1)",
							 ARGS(arg_text(request->assertion)));

	(void) request_options_among(request, "a contract", (const char *[]){NULL});
	return contract_draft(rows_text(rows, 0, 0), rows_bool(rows, 0, 1));
}

static void
load(Job *job)
{
	job->check = "clause";
	job->state = palloc0(sizeof(ContractState));
	job->relations = rows_texts(query_write("SELECT subjects FROM incql.assertions WHERE id = $1",
											ARGS(arg_int8(job->run->assertion_id))),
								0, 0);
}

static Reader *
reader_named(const Job *job, const char *relation)
{
	return list_nth(job->readers, strings_position(job->relations, relation));
}

static BoundClause *
read_clause(const Rows *leaves, int row, TimestampTz now)
{
	BoundClause *clause = palloc(sizeof(BoundClause));

	*clause = (BoundClause){.scope = strchr(rows_text(leaves, row, LEAF_SCOPE), '/'),
							.kind = rows_text(leaves, row, LEAF_KIND),
							.columns = rows_texts(leaves, row, LEAF_COLUMNS),
							.params = rows_jsonb(leaves, row, LEAF_PARAMS),
							.severity = rows_text(leaves, row, LEAF_SEVERITY),
							.relation = rows_text(leaves, row, LEAF_RELATION),
							.referenced = rows_text(leaves, row, LEAF_REFERENCED),
							.claim = rows_jsonb(leaves, row, LEAF_CLAIM),
							.query = rows_text(leaves, row, LEAF_QUERY),
							.now = now};
	if (clause_text(clause, "reason") != NULL)
		clause_leave_unchecked(clause, "clause_unsupported",
							   clip_to_characters(clause_text(clause, "reason"), 1000), WAIVE_IT);
	else if (clause->relation == NULL)
		clause_leave_unchecked(clause, "dataset_unbound", "Its dataset is not bound to a relation.",
							   "Call incql.declare_binding().");
	return clause;
}

BoundClause *
contract_clause_at(const char *scope)
{
	Rows *contract = query_write("SELECT id FROM incql_internal.contract_to_rerun($1)",
								 ARGS(arg_text(pnstrdup(scope, strcspn(scope, "/")))));
	const char *id = rows_text(contract, 0, 0);
	BoundClause *clause =
		read_clause(query_write("SELECT * FROM incql_internal.contract_leaf_at($1, $2)",
								ARGS(arg_text(id), arg_text(scope))),
					0, snapshot_moment());
	List *relations = list_make2(clause->relation, clause->referenced);

	require_trusted_bindings(id, list_delete_ptr(list_delete_ptr(relations, NULL), NULL));
	return clause;
}

static List *
read_datasets(const Job *job)
{
	Rows *leaves =
		query_read("SELECT * FROM incql_internal.contract_leaves($1, $2)",
				   ARGS(arg_int8(job->run->assertion_id),
						arg_bool(json_is_true(json_get(json_root(job->binding), "run_sql")))));
	TimestampTz now = snapshot_moment();
	List *datasets = NIL;

	for (int row = 0; row < leaves->count; row++)
	{
		if (row == 0 || !same_text(rows_text(leaves, row, LEAF_DATASET),
								   rows_text(leaves, row - 1, LEAF_DATASET)))
			datasets = lappend(datasets, NIL);
		llast(datasets) = lappend(llast(datasets), read_clause(leaves, row, now));
	}
	return datasets;
}

static List *
read_omissions(const Job *job)
{
	Rows *rows = query_read("SELECT * FROM incql_internal.contract_omissions($1)",
							ARGS(arg_int8(job->run->assertion_id)));
	List *levels = rows_texts(rows, 0, 0);
	List *unread = rows_texts(rows, 0, 1);
	List *omissions = NIL;

	if (levels != NIL)
		omissions = list_make1(diagnostic_of_names("service_levels_unchecked",
												   "Not about the rows, and so not checked",
												   "service_levels", levels, NULL));
	if (unread != NIL)
		omissions =
			lappend(omissions,
					diagnostic_of_names(
						"fields_unchecked", "Not read on import, and so not checked", "fields",
						unread, "Look for a misspelt rule. incql.graph_artifacts lists them all."));
	return omissions;
}

static void
examine(Read *read)
{
	Job *job = linitial(read->jobs);
	ContractState *state = job->state;
	ListCell *cell;

	state->datasets = read_datasets(job);
	state->omissions = read_omissions(job);
	foreach(cell, state->datasets)
		clauses_check(lfirst(cell));
}

/* Records the constraint's own evidence too, and points to it. */
static Observation
constraint_verdict(Findings *findings, const BoundClause *clause)
{
	const Job *job = findings->job;
	ConstraintCheck *check = clause->check;
	const char *referenced = json_text(claim_param(check->claim, "references"));
	List *readers = list_make1(reader_named(job, clause->relation));
	ViolationTally tally =
		check->tallies != NIL ? *(ViolationTally *) linitial(check->tallies) : (ViolationTally){0};
	JsonBuilder details = {0};

	if (referenced != NULL)
		readers = lappend(readers, reader_named(job, referenced));
	check->evidence = list_make1(job_scope(job, clause->scope));
	json_begin_object(&details, NULL);
	json_add_int(&details, "violations", tally.violations);

	int64 own = constraint_record_aside(findings, check, "exact", readers);
	Observation verdict =
		violations_verdict(findings, clause->scope, &tally, json_finish(&details));

	verdict.diagnostics = clause->verdict.diagnostics;
	verdict.evidence = list_make1(psprintf("observation:%lld", (long long) own));
	return verdict;
}

/* The gate reads it there, so that it is the severity of the version that was checked. */
static const Jsonb *
with_severity(const Jsonb *details, const char *severity)
{
	JsonBuilder added = {0};

	json_begin_object(&added, NULL);
	json_add_text(&added, "severity",
				  pg_strcasecmp(severity, "warn") == 0 ? "warning"
													   : clip_to_characters(severity, 100));
	return json_concat(details != NULL ? details : json_parse("{}"), json_finish(&added));
}

static void
report_clause(Findings *findings, const BoundClause *clause)
{
	Observation verdict = clause->error != NULL
							  ? error_observation(clause->error, findings->job->relations)
						  : clause->check != NULL ? constraint_verdict(findings, clause)
												  : clause->verdict;
	bool is_checked = verdict.outcome == OUTCOME_PASSED || verdict.outcome == OUTCOME_FAILED;

	verdict.scope = clause->scope;
	verdict.basis = clause->kind;
	verdict.assurance = is_checked ? ASSURANCE_VERIFIED : ASSURANCE_UNKNOWN;
	if (clause->severity != NULL)
		verdict.details = with_severity(verdict.details, clause->severity);
	if (verdict.outcome == OUTCOME_FAILED && clause->restricted != NULL)
		verdict.restricted_id = restrict_detail("measure", clause->restricted);
	if (verdict.outcome == OUTCOME_FAILED && clause->old_fingerprint != NULL)
		findings_keep_old_waiver(findings, &verdict, clause->old_fingerprint);
	(void) findings_add(findings, verdict);
}

static void
report(Job *job, Findings *findings)
{
	ContractState *state = job->state;
	List *clauses = NIL;
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, state->datasets)
		clauses = list_concat(clauses, lfirst(cell));
	foreach(cell, clauses)
		leaves = lappend(leaves, (char *) ((BoundClause *) lfirst(cell))->scope);
	findings_cite_snapshot(findings);
	findings_declare(findings, (Declaration){.leaves = leaves, .diagnostics = state->omissions});
	foreach(cell, clauses)
		report_clause(findings, lfirst(cell));
}

const CheckKind contract_kind = {"contract", load, NULL, examine, report, NULL};

static Datum
verify_contract(PG_FUNCTION_ARGS)
{
	RunDraft *draft =
		contract_draft(required_text(fcinfo, 0, "contract"), !PG_ARGISNULL(1) && PG_GETARG_BOOL(1));

	(void) driver_run_at_once(list_make1(draft));
	return project_root(draft->assertion);
}

PG_FUNCTION_INFO_V1(incql_verify_contract);
Datum
incql_verify_contract(PG_FUNCTION_ARGS)
{
	return driver_call(verify_contract, fcinfo);
}
