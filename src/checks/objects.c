/*
 * The check that the target defines its objects as the source does.
 */
#include "postgres.h"

#include "checks/catalog_members.h"
#include "checks/objects.h"
#include "run/errors.h"
#include "types/diagnostics.h"

#define WHERE_TO_LOOK "An auditor finds the definitions in incql.restricted_details."

static void
load(Job *job)
{
	catalog_member_load(job, "definition");
}

static void
examine(Read *read)
{
	Job *job = linitial(read->jobs);

	job->state = definitions_compare(catalog_member_pairing(read, job),
									 catalog_member_wants(job->definition));
}

static Jsonb *
failure_diagnostic(const ObjectVerdict *verdict)
{
	if (verdict->status == OBJECT_MISSING)
		return diagnostic("object_missing", "The target does not have it.", WHERE_TO_LOOK);
	if (verdict->status == OBJECT_EXTRA)
		return diagnostic("object_extra", "Only the target has it.", WHERE_TO_LOOK);
	return diagnostic_of_names("object_differs", "It differs in", "properties", verdict->properties,
							   WHERE_TO_LOOK);
}

/* A definition is SQL text, and may quote anything. */
static void
restrict_definitions(Observation *failure, const ObjectVerdict *verdict)
{
	JsonBuilder both = {0};

	json_begin_object(&both, NULL);
	for_each_side(side)
		json_add_jsonb(&both, side_names[side], verdict->shown[side]);
	failure->restricted_id = restrict_detail("definitions", json_finish(&both));
}

static Observation
observation_of(const ObjectVerdict *verdict, const char *scope)
{
	Observation observation = {.scope = scope,
							   .basis = "catalog_definition",
							   .assurance = ASSURANCE_VERIFIED,
							   .outcome = OUTCOME_PASSED,
							   .fingerprint = verdict->fingerprint};
	List *diagnostics = verdict->remark != NULL ? list_make1(verdict->remark) : NIL;

	if (verdict->status == OBJECT_BEHIND_WRAPPER)
		return catalog_obstacle(
			scope, OUTCOME_UNSUPPORTED,
			diagnostic("definition_behind_wrapper",
					   "A foreign table does not show how the table behind it is defined.",
					   "incql.verify_database() reads the other server's catalog."),
			"definition_behind_wrapper");
	if (verdict->status != OBJECT_SAME)
	{
		observation.outcome = OUTCOME_FAILED;
		diagnostics = lcons(failure_diagnostic(verdict), diagnostics);
		restrict_definitions(&observation, verdict);
	}
	if (diagnostics != NIL)
		observation.diagnostics = diagnostics_array(diagnostics);
	return observation;
}

/* Two objects can have one label, as when a table was renamed and another has taken its name. */
static List *
distinct_scopes(const List *verdicts)
{
	InternTable *taken = intern_create();
	List *scopes = NIL;
	ListCell *cell;

	foreach(cell, verdicts)
	{
		const ObjectVerdict *verdict = lfirst(cell);
		char *scope = catalog_scope(verdict->kind, verdict->label);

		for (int number = 2; keyed_get(taken, scope) != NULL; number++)
			scope = catalog_scope(verdict->kind, psprintf("%s #%d", verdict->label, number));
		keyed_put(taken, scope, scope);
		scopes = lappend(scopes, scope);
	}
	return scopes;
}

static void
report(Job *job, Findings *findings)
{
	const Definitions *definitions = job->state;
	List *leaves = distinct_scopes(definitions->verdicts);
	ListCell *cell;

	catalog_member_declare(findings, definitions->inventory->pairing,
						   (Declaration){.leaves = leaves, .diagnostics = definitions->omissions});
	foreach(cell, definitions->verdicts)
		(void) findings_add(
			findings, observation_of(lfirst(cell), list_nth(leaves, foreach_current_index(cell))));
}

const CheckKind objects_kind = {"objects", load, NULL, examine, report, NULL};
