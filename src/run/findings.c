/*
 * Turning what a check has found into observations.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "common/json.h"
#include "reduce/facts.h"
#include "run/errors.h"
#include "run/findings.h"
#include "run/read_points.h"
#include "types/diagnostics.h"
#include "types/scope.h"

/* So many ids keep an observation's diagnostics within their limit. */
#define MOST_NAMED 2000

typedef struct Parent
{
	const char *scope;
	int64 children;
	List *lifted; /* of OpenFailure: those below it that no leaf's verdict will name */
} Parent;

/* The scopes that a run reports. */
typedef struct ScopeTree
{
	InternTable *leaves;
	InternTable *by_scope; /* of Parent */
	List *parents;		   /* each before those below it */
} ScopeTree;

Findings
findings_begin(Job *job, Read *read)
{
	Findings findings = {.job = job, .read = read, .failures = intern_create()};
	ListCell *cell;

	foreach(cell, job->failures)
	{
		const char *scope = ((OpenFailure *) lfirst(cell))->scope;
		Interned *entry = intern_bytes(findings.failures, scope, (int) strlen(scope));

		entry->payload = lappend(entry->payload, lfirst(cell));
	}
	return findings;
}

void
findings_cite_snapshot(Findings *findings)
{
	findings->source_snapshot = snapshot_of_job(findings->read, findings->job);
	if (!findings->job->run->has_one_subject)
		findings->target_snapshot = findings->source_snapshot;
}

/* How the rows were read holds for whatever kind of check has read them. */
static const Jsonb *
with_readers_notes(const List *readers, const Jsonb *diagnostics)
{
	ListCell *cell;

	foreach(cell, readers)
		if (((Reader *) lfirst(cell))->notes != NIL)
			diagnostics = json_concat(diagnostics != NULL ? diagnostics : no_diagnostics(),
									  diagnostics_array(((Reader *) lfirst(cell))->notes));
	return diagnostics;
}

static int64
append(const Findings *findings, Observation observation)
{
	const Job *job = findings->job;
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql record", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);

	CHECK_FOR_INTERRUPTS();
	observation.scope = job_scope(job, observation.scope);
	observation.extent = extent_names[job->extent.kind];
	observation.evidence = list_concat_copy(job->plan.evidence, observation.evidence);
	if (observation.source_snapshot == NULL && observation.target_snapshot == NULL)
	{
		observation.source_snapshot = findings->source_snapshot;
		observation.target_snapshot = findings->target_snapshot;
	}
	if (observation.assurance != ASSURANCE_UNKNOWN)
		observation.event_time = SOME(read_moment(findings->read, job));

	int64 id = observation_append(job->run, &observation);

	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
	return id;
}

static Observation
progress(const char *scope, const char *check, Label lifecycle)
{
	return (Observation){.scope = scope,
						 .check_name = check,
						 .lifecycle = lifecycle,
						 .outcome = OUTCOME_UNDETERMINED,
						 .assurance = ASSURANCE_UNKNOWN};
}

static void
add_naming(Observation *observation, const char *code, const char *message, const char *hint,
		   const List *failures)
{
	JsonBuilder added = {0};

	if (failures == NIL)
		return;
	json_begin_array(&added, NULL);
	json_begin_object(&added, NULL);
	json_add_text(&added, "code", code);
	json_add_text(&added, "message", message);
	json_add_text(&added, "hint", hint);
	json_begin_array(&added, "observations");
	for (int i = 0; i < Min(list_length(failures), MOST_NAMED); i++)
		json_add_int(&added, NULL, ((OpenFailure *) list_nth(failures, i))->id);
	observation->diagnostics =
		json_concat(observation->diagnostics != NULL ? observation->diagnostics : no_diagnostics(),
					json_finish(&added));
}

static void
name_as_lifted(Observation *observation, const List *failures)
{
	add_naming(observation, LIFTING_DIAGNOSTIC, "The rows of an earlier failure were read again.",
			   NULL, failures);
}

static List *
failures_at(const Findings *findings, const char *scope)
{
	Interned *entry = intern_find(findings->failures, scope, (int) strlen(scope));

	return entry != NULL ? entry->payload : NIL;
}

static void
name_failures(const Findings *findings, Observation *verdict)
{
	List *lifted = NIL;
	List *unread = NIL;
	ListCell *cell;

	foreach(cell, failures_at(findings, verdict->scope))
	{
		OpenFailure *failure = lfirst(cell);

		/* The projection puts a repeat in its place, which lifts nothing. */
		if (strcmp(failure->check, verdict->check_name) != 0 ||
			(verdict->fingerprint != NULL && same_text(verdict->fingerprint, failure->fingerprint)))
			continue;
		if (failure->reach == IN_REACH)
			lifted = lappend(lifted, failure);
		else
			unread = lappend(unread, failure);
	}
	name_as_lifted(verdict, lifted);
	add_naming(
		verdict, "failure_not_rechecked",
		"An earlier failure still stands, since this run may not have read its rows.",
		"Run the check again on all rows, or with a watermark that is past the failing ones.",
		list_truncate(unread, 100));
}

int64
findings_add(Findings *findings, Observation result)
{
	if (result.scope == NULL)
		result.scope = "";
	if (result.check_name == NULL)
		result.check_name = findings->job->check;
	result.lifecycle = LIFECYCLE_COMPLETE;
	result.diagnostics = with_readers_notes(findings->job->readers, result.diagnostics);
	if (result.assurance != ASSURANCE_UNKNOWN)
		name_failures(findings, &result);
	return append(findings, result);
}

void
findings_keep_old_waiver(Findings *findings, Observation *failure, const char *old_fingerprint)
{
	const char *scope = failure->scope != NULL ? failure->scope : "";
	const char *details = failure->details != NULL ? json_print(json_root(failure->details)) : "";
	const char *discrepancy = failure->fingerprint != NULL
								  ? failure->fingerprint
								  : text_sha256(details, (int) strlen(details));
	Rows *first =
		query_write("SELECT * FROM incql_internal.discrepancy_behind($1, $2, $3)",
					ARGS(arg_int8(findings->job->run->assertion_id),
						 arg_text(job_scope(findings->job, scope)), arg_text(old_fingerprint)));
	bool keeps = first->count > 0 && same_text(rows_text(first, 0, 0), discrepancy);
	JsonBuilder added = {0};
	ListCell *cell;

	foreach(cell, first->count == 0 ? failures_at(findings, scope) : NIL)
	{
		const OpenFailure *old = lfirst(cell);

		keeps |= !old->has_extent && old->is_waived && same_text(old->fingerprint, old_fingerprint);
	}
	if (!keeps)
		return;
	json_begin_object(&added, NULL);
	json_add_text(&added, "discrepancy", discrepancy);
	failure->details = json_concat(failure->details != NULL ? failure->details : json_parse("{}"),
								   json_finish(&added));
	failure->fingerprint = old_fingerprint;
}

/* The parent, made on demand, and counted among its own parent's children up to the top. */
static Parent *
parent_at(ScopeTree *tree, const char *scope, int length, int top_length)
{
	Interned *entry = intern_bytes(tree->by_scope, scope, length);

	if (entry->payload == NULL)
	{
		Parent *parent = entry->payload = palloc0(sizeof(Parent));

		parent->scope = entry->bytes;
		if (length > top_length)
			parent_at(tree, scope, scope_parent_length(scope, length), top_length)->children++;
		tree->parents = lappend(tree->parents, parent);
	}
	return entry->payload;
}

/* A recheck has only some leaves, and an incremental run only some of the root's children. */
static bool
covers_children_of(const Job *job, const char *scope)
{
	return job->extent.kind == EXTENT_ALL ||
		   (job->extent.kind == EXTENT_NEWER_SCOPES && scope[0] != '\0');
}

/*
 * A failure whose scope the run does not have as a leaf, or that is of another check, is lifted by
 * the run as a whole. The highest declaration above it names it.
 */
static void
assign_failure(const Job *job, ScopeTree *tree, OpenFailure *failure)
{
	int length = (int) strlen(failure->scope);
	bool is_leaf = intern_find(tree->leaves, failure->scope, length) != NULL;
	bool is_reported = is_leaf || intern_find(tree->by_scope, failure->scope, length) != NULL;
	Parent *highest = NULL;

	if (strcmp(failure->check, job->check) == 0 ? is_leaf : is_reported && failure->is_checked)
		return;
	for (;; length = scope_parent_length(failure->scope, length))
	{
		Interned *above = intern_find(tree->by_scope, failure->scope, length);

		if (above != NULL && covers_children_of(job, above->bytes))
			highest = above->payload;
		if (length == 0)
			break;
	}
	if (highest != NULL)
		highest->lifted = lappend(highest->lifted, failure);
}

static ScopeTree
build_tree(const Job *job, const char *top, const List *leaves)
{
	ScopeTree tree = {intern_create(), intern_create(), NIL};
	int top_length = (int) strlen(top);
	ListCell *cell;

	(void) parent_at(&tree, top, top_length, top_length);
	foreach(cell, leaves != NIL ? leaves : list_make1((char *) top))
	{
		const char *scope = lfirst(cell);
		int length = (int) strlen(scope);

		(void) intern_string(tree.leaves, scope);
		if (length > top_length)
			parent_at(&tree, scope, scope_parent_length(scope, length), top_length)->children++;
	}
	foreach(cell, job->failures)
		if (((OpenFailure *) lfirst(cell))->reach == IN_REACH)
			assign_failure(job, &tree, lfirst(cell));
	return tree;
}

static void
declare(Findings *findings, Declaration declaration, Label lifecycle)
{
	const char *top = declaration.root != NULL ? declaration.root : "";
	ListCell *cell;

	foreach(cell, build_tree(findings->job, top, declaration.leaves).parents)
	{
		const Parent *parent = lfirst(cell);
		List *unnamed = parent->lifted;

		if (!covers_children_of(findings->job, parent->scope))
			continue;
		do
		{
			Observation row = progress(parent->scope, POPULATION_CHECK, lifecycle);

			row.expected_children = (OptionalInt){!declaration.is_uncounted, parent->children};
			if (foreach_current_index(cell) == 0)
				row.diagnostics =
					with_readers_notes(declaration.leaves != NIL ? findings->job->readers : NIL,
									   diagnostics_array(declaration.diagnostics));
			name_as_lifted(&row, declaration.is_uncounted ? NIL : unnamed);
			(void) append(findings, row);
			unnamed = list_delete_first_n(unnamed, Min(list_length(unnamed), MOST_NAMED));
		} while (unnamed != NIL);
	}
}

void
findings_declare(Findings *findings, Declaration declaration)
{
	/* A batch's scopes were declared when they were listed. */
	if (findings->read->batch == NIL)
		declare(findings, declaration, LIFECYCLE_COMPLETE);
}

int64
findings_add_whole(Findings *findings, Observation result)
{
	int64 id = findings_add(findings, result);

	/* Only a verdict has shown that there are no children. */
	if (result.outcome != OUTCOME_ERRORED)
		declare(findings,
				(Declaration){.root = result.scope,
							  .is_uncounted = !assurance_is_checked(result.assurance)},
				LIFECYCLE_COMPLETE);
	else if (findings->job->extent.kind == EXTENT_ALL)
	{
		Observation row = progress(result.scope, POPULATION_CHECK, LIFECYCLE_COMPLETE);

		row.outcome = OUTCOME_ERRORED;
		(void) append(findings, row);
	}
	return id;
}

void
findings_say_nothing_to_check(const Job *job)
{
	ereport(NOTICE, errmsg("no partition of \"%s\" needs checking", job->run->assertion),
			job->extent.kind == EXTENT_NEWER_SCOPES
				? errdetail("None has a newer row. Deletions, and changes that left the watermark "
							"column alone, go unseen.")
				: errdetail("All have passed."));
}

void
findings_announce(Job *job)
{
	Findings findings = findings_begin(job, NULL);
	bool is_blocked = job->plan.is_blocked;
	ListCell *cell;

	foreach(cell, job->roots)
	{
		Observation opening = progress(lfirst(cell), POPULATION_CHECK,
									   is_blocked ? LIFECYCLE_BLOCKED : LIFECYCLE_PENDING);

		opening.diagnostics = is_blocked ? job->plan.diagnostics : NULL;
		(void) append(&findings, opening);
	}
}

static List *
scopes_of(const List *work)
{
	List *scopes = NIL;
	ListCell *cell;

	foreach(cell, work)
		scopes = lappend(scopes, ((ScopeWork *) lfirst(cell))->scope);
	return scopes;
}

bool
findings_listing_lifts(Findings *findings, const List *scopes)
{
	ListCell *cell;

	foreach(cell, build_tree(findings->job, "", scopes_of(scopes)).parents)
		if (((Parent *) lfirst(cell))->lifted != NIL)
			return true;
	return false;
}

void
findings_list(Findings *findings, const Listing *listing)
{
	ListCell *cell;

	declare(
		findings,
		(Declaration){.leaves = scopes_of(listing->scopes), .diagnostics = listing->diagnostics},
		LIFECYCLE_RUNNING);
	foreach(cell, listing->scopes)
	{
		const ScopeWork *work = lfirst(cell);
		Observation pending = progress(work->scope, findings->job->check, LIFECYCLE_PENDING);

		pending.covered = SOME(0);
		pending.total = SOME(work->rows);
		(void) append(findings, pending);
	}
}

void
findings_add_error(Job *job, const ErrorData *error)
{
	Findings findings = findings_begin(job, NULL);
	Observation errored = error_observation(error, job->relations);
	bool has_listed;
	List *pending = job_pending_scopes(job, &has_listed);
	ListCell *cell;

	foreach(cell, has_listed ? scopes_of(pending) : job->roots)
	{
		errored.scope = lfirst(cell);
		if (has_listed)
			(void) findings_add(&findings, errored);
		else
			(void) findings_add_whole(&findings, errored);
	}
}
