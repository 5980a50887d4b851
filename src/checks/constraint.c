/*
 * The check that counts the violations of a constraint.
 */
#include "postgres.h"

#include "checks/constraint.h"
#include "common/arguments.h"
#include "common/bytes.h"
#include "run/trust.h"
#include "types/diagnostics.h"

typedef struct ConstraintState
{
	const char *kind;
	List *columns;
	const Jsonb *params;
	ConstraintCheck check;
} ConstraintState;

static void
require_fit(const Claim *claim, const RunOptions *options)
{
	const char *kind = claim_kind_name(claim);

	require_valid(options->sample == 1 || claim_can_be_sampled(claim),
				  psprintf("%s cannot be sampled", kind),
				  "It is a claim about all the rows together.", "Leave sample out.");
	if (options->partition_by != NULL)
		require_valid(claim_rolls_up(claim, options->partition_by),
					  psprintf("this %s cannot be checked by \"%s\"", kind, options->partition_by),
					  "It could hold in each partition, and not in the whole.",
					  "Partition a key by one of its columns, and an order by one of \"within\".");
}

/* The same constraint may be named with its columns in any order, and a fingerprint depends on it.
 */
static Jsonb *
binding_for(const Claim *claim)
{
	JsonBuilder binding = {0};

	json_begin_object(&binding, NULL);
	json_add_texts(&binding, "column_order", claim->columns);
	return json_finish(&binding);
}

RunDraft *
constraint_draft(Oid relation, const Claim *claim, const char *profile, RunOptions options)
{
	require_fit(claim, &options);

	Rows *rows =
		query_write("SELECT name, assertion_id, profile || '@' || profile_version"
					" FROM incql_internal.keep_local_constraint($1, $2, $3, $4, $5)",
					ARGS(arg_oid(relation), arg_text(claim_kind_name(claim)),
						 arg_texts(claim->columns), arg_jsonb(claim->params), arg_text(profile)));
	RunDraft *draft = palloc(sizeof(RunDraft));

	*draft = (RunDraft){.assertion = rows_text(rows, 0, 0),
						.assertion_id = rows_int8(rows, 0, 1),
						.profile = rows_text(rows, 0, 2),
						.options = options,
						.binding = binding_for(claim)};
	return draft;
}

static List *
relations_of(char *subject, const Jsonb *params)
{
	char *referenced = json_text(json_get(json_root(params), "references"));

	return referenced != NULL ? list_make2(subject, referenced) : list_make1(subject);
}

RunDraft *
constraint_draft_by_name(const Request *request)
{
	Request rest = *request;
	Rows *rows = query_write("SELECT * FROM incql_internal.constraint_to_rerun($1)",
							 ARGS(arg_text(request->assertion)));
	Claim claim = claim_make(rows_text(rows, 0, 3), rows_texts(rows, 0, 4), rows_jsonb(rows, 0, 5));
	const List *partition_by = request->definition.partition_by;
	bool takes_sample = !request->is_for_set || claim_can_be_sampled(&claim);
	RunDraft *draft = palloc(sizeof(RunDraft));

	require_trusted_revision(request->assertion);
	require_valid(list_length(partition_by) <= 1, "invalid partition_by",
				  "A constraint is checked by one column at most.", "Name only the first.");
	rest.has_partition_by = false;
	*draft =
		(RunDraft){.assertion = request->assertion,
				   .assertion_id = rows_int8(rows, 0, 0),
				   .profile = rows_text(rows, 0, 1),
				   .options = request_options_among(
					   &rest, "a constraint",
					   (const char *[]){"recheck_failed", takes_sample ? "sample" : NULL, NULL}),
				   .relations = relations_of(rows_text(rows, 0, 2), claim.params),
				   .binding = binding_for(&claim)};
	draft->options.partition_by = partition_by != NIL		  ? linitial(partition_by)
								  : request->has_partition_by ? NULL
															  : rows_text(rows, 0, 6);
	require_fit(&claim, &draft->options);
	return draft;
}

static void
load(Job *job)
{
	ConstraintState *state = job->state = palloc0(sizeof(ConstraintState));
	Rows *rows = query_write("SELECT kind, subject, columns, params FROM incql.constraints"
							 " WHERE assertion_id = $1",
							 ARGS(arg_int8(job->run->assertion_id)));
	List *ordered = json_texts(json_get(json_root(job->binding), "column_order"));

	state->kind = rows_text(rows, 0, 0);
	state->columns = ordered != NIL ? ordered : rows_texts(rows, 0, 2);
	state->params = rows_jsonb(rows, 0, 3);
	job->check = "constraint";
	job->relations = relations_of(rows_text(rows, 0, 1), state->params);

	/* Only keys are sampled by their hash. */
	job->samples_nest =
		strcmp(state->kind, "unique_key") == 0 || strcmp(state->kind, "primary_key_shape") == 0;
}

/* A partition that has failed, and has no rows now, has no violations either. */
static List *
with_emptied_partitions(List *tallies, const List *wanted)
{
	InternTable *found = intern_create();
	ListCell *cell;

	foreach(cell, tallies)
		(void) intern_string(found, ((ViolationTally *) lfirst(cell))->scope);
	foreach(cell, wanted)
		if (intern_find(found, lfirst(cell), (int) strlen(lfirst(cell))) == NULL)
		{
			tallies = lappend(tallies, palloc0(sizeof(ViolationTally)));
			((ViolationTally *) llast(tallies))->scope = lfirst(cell);
		}
	return tallies;
}

/* Claims that share a scan look at every row. */
static void
note_count(const Job *job, const List *tallies)
{
	ReadPoint *point = &((Reader *) linitial(job->readers))->point;
	ListCell *cell;

	point->is_counted = job->extent.kind == EXTENT_ALL && job->options.sample == 1 &&
						kind_shares_scan(((ConstraintState *) job->state)->kind);
	point->rows = 0;
	foreach(cell, tallies)
		point->rows += ((ViolationTally *) lfirst(cell))->rows;
}

/* The jobs have the same subject, options and extent. */
static void
count_together(const List *jobs)
{
	const Job *first = linitial(jobs);
	Subject subject = {.name = linitial(first->relations),
					   .equality = first->equality,
					   .partition_by = first->options.partition_by,
					   .only = first->extent.scopes,
					   .sample = first->options.sample};
	List *claims = NIL;
	ListCell *cell;

	if (subject.only == NIL && first->extent.kind != EXTENT_ALL)
		return;
	foreach(cell, jobs)
	{
		ConstraintState *state = ((Job *) lfirst(cell))->state;
		Claim *claim = palloc(sizeof(Claim));

		*claim = claim_make(state->kind, state->columns, state->params);
		state->check = (ConstraintCheck){.claim = claim, .shared_by = list_length(jobs)};
		claims = lappend(claims, claim);
	}
	foreach(cell, violations_count(&subject, claims))
	{
		ConstraintState *state = ((Job *) list_nth(jobs, foreach_current_index(cell)))->state;

		require_valid(first->extent.kind != EXTENT_NAMED_SCOPES ||
						  list_length(lfirst(cell)) >= list_length(subject.only),
					  "a partition does not exist",
					  "One of those named has no rows, or is named twice.",
					  "Spell it as its scope ends, such as day=2026-06-19.");
		state->check.tallies = with_emptied_partitions(lfirst(cell), subject.only);
		note_count(list_nth(jobs, foreach_current_index(cell)), lfirst(cell));
	}
}

static void
examine(Read *read)
{
	List *sharing = NIL;
	ListCell *cell;

	foreach(cell, read->jobs)
	{
		if (kind_shares_scan(((ConstraintState *) ((Job *) lfirst(cell))->state)->kind))
			sharing = lappend(sharing, lfirst(cell));
		else
			count_together(list_make1(lfirst(cell)));
		if (list_length(sharing) == MOST_PER_SCAN ||
			(sharing != NIL && lnext(read->jobs, cell) == NULL))
		{
			count_together(sharing);
			sharing = NIL;
		}
	}
}

Observation
violations_verdict(Findings *findings, const char *scope, const ViolationTally *tally,
				   const Jsonb *details)
{
	Observation verdict = {.scope = scope,
						   .outcome = tally->violations > 0 ? OUTCOME_FAILED : OUTCOME_PASSED,
						   .covered = SOME(tally->rows),
						   .total = SOME(tally->total),
						   .details = details};

	if (tally->violations == 0)
		return verdict;

	const char *of_values = verdict.fingerprint =
		text_sha256(tally->witness, (int) strlen(tally->witness));

	if (tally->holders != NULL)
	{
		char *with_rows = psprintf("%s %s", tally->witness, tally->holders);

		verdict.fingerprint = text_sha256(with_rows, (int) strlen(with_rows));
		findings_keep_old_waiver(findings, &verdict, of_values);
	}
	return verdict;
}

/* Whether there were rows to check, and the sample took none in any partition. */
static bool
is_empty_sample(const List *tallies)
{
	int64 total = 0;
	ListCell *cell;

	foreach(cell, tallies)
	{
		if (((ViolationTally *) lfirst(cell))->rows > 0)
			return false;
		total += ((ViolationTally *) lfirst(cell))->total;
	}
	return total > 0;
}

static void
report_tally(Findings *findings, ConstraintCheck *check, const ViolationTally *tally,
			 bool has_verdict)
{
	JsonBuilder details = {0};

	json_begin_object(&details, NULL);
	json_add_int(&details, "violations", tally->violations);
	json_add_int(&details, "constraints_in_scan", check->shared_by);

	Observation verdict = violations_verdict(findings, tally->scope, tally, json_finish(&details));

	verdict.basis = "check";
	verdict.evidence = check->evidence;
	verdict.assurance = findings->job->options.sample < 1 ? ASSURANCE_SAMPLED : ASSURANCE_VERIFIED;
	if (!has_verdict)
	{
		verdict.outcome = OUTCOME_UNDETERMINED;
		verdict.assurance = ASSURANCE_UNKNOWN;
		verdict.diagnostics = diagnostics_array(list_make1(
			diagnostic("empty_sample", "The sample holds no row.", "Take a larger one, or none.")));
	}
	else if (tally->rows == 0)
		verdict.diagnostics = diagnostics_array(
			list_make1(diagnostic("no_rows", "There was no row to check here.", NULL)));
	check->observation_id = findings_add(findings, verdict);
}

static void
report_tallies(Findings *findings, void *argument)
{
	ConstraintCheck *check = argument;
	ViolationTally no_rows = {.scope = ""};
	List *tallies = check->tallies != NIL ? check->tallies : list_make1(&no_rows);
	bool has_verdict = !is_empty_sample(tallies);
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, tallies)
		leaves = lappend(leaves, ((ViolationTally *) lfirst(cell))->scope);
	findings_cite_snapshot(findings);
	findings_declare(findings, (Declaration){.leaves = leaves});
	foreach(cell, tallies)
		report_tally(findings, check, lfirst(cell), has_verdict);
}

static void
report(Job *job, Findings *findings)
{
	ConstraintState *state = job->state;

	if (state->check.claim == NULL)
		findings_say_nothing_to_check(job);
	else
		report_tallies(findings, &state->check);
}

int64
constraint_record_aside(const Findings *of_check, ConstraintCheck *check, const char *profile,
						List *readers)
{
	RunDraft *draft = constraint_draft(((Reader *) linitial(readers))->relation, check->claim,
									   profile, run_options_parse(NULL));

	driver_record_aside(of_check, draft, readers, report_tallies, check);
	return check->observation_id;
}

const CheckKind constraint_kind = {"constraint", load, NULL, examine, report, NULL};
