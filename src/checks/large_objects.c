/*
 * The check that the target has the source's large objects. One that differs has a scope of its
 * own. Those that are the same share one, as do those that cannot be read.
 */
#include "postgres.h"

#include "checks/catalog_members.h"
#include "checks/large_objects.h"
#include "objects/large_objects.h"
#include "types/diagnostics.h"

typedef struct LargeObjectsState
{
	Pairing *pairing;
	LargeObjects *found;
} LargeObjectsState;

static void
load(Job *job)
{
	catalog_member_load(job, "content");
}

static void
examine(Read *read)
{
	Job *job = linitial(read->jobs);
	LargeObjectsState *state = job->state = palloc(sizeof(LargeObjectsState));

	state->pairing = catalog_member_pairing(read, job);
	state->found = large_objects_compare(state->pairing, catalog_member_wants(job->definition));
}

static Observation *
verdict(const char *label, int64 count, const char *fingerprint, Jsonb *failure)
{
	Observation *observation = palloc(sizeof(Observation));
	JsonBuilder details = {0};

	json_begin_object(&details, NULL);
	json_add_int(&details, "large_objects", count);
	*observation = (Observation){
		.scope = catalog_scope("large_object", label),
		.basis = "content_digest",
		.digest_algorithm = LARGE_OBJECT_DIGEST,
		.assurance = ASSURANCE_VERIFIED,
		.outcome = failure != NULL ? OUTCOME_FAILED : OUTCOME_PASSED,
		.fingerprint = fingerprint,
		.details = json_finish(&details),
		.diagnostics = failure != NULL ? diagnostics_array(list_make1(failure)) : NULL};
	return observation;
}

static Observation *
verdict_of_one(const LargeObjectTally *one)
{
	Jsonb *failure =
		one->status == OBJECT_MISSING
			? diagnostic("large_object_missing", "The target has no large object with this OID.",
						 "Logical replication and COPY leave large objects behind. pg_dump copies "
						 "them.")
		: one->status == OBJECT_EXTRA
			? diagnostic("large_object_extra", "Only the target has it.", NULL)
			: diagnostic_of_names("large_object_differs", "It differs in", "properties",
								  one->properties, NULL);
	Observation *observation = verdict(psprintf("%u", one->id), 1, one->fingerprint, failure);
	JsonBuilder sizes = {0};

	json_begin_object(&sizes, NULL);
	for_each_side(side)
		if (one->sizes[side] >= 0)
			json_add_int(&sizes, psprintf("%s_bytes", side_names[side]), one->sizes[side]);
	observation->details = json_concat(observation->details, json_finish(&sizes));
	return observation;
}

static Observation *
refusal(const LargeObjectTally *unreadable, SideIndex side)
{
	Observation *observation = palloc(sizeof(Observation));

	*observation = catalog_obstacle(
		catalog_scope("large_object", psprintf("unreadable on the %s", side_names[side])),
		OUTCOME_ERRORED,
		diagnostic(
			"large_object_unreadable",
			psprintf("The check may not read %lld of the %s's large objects. The first is %u.",
					 (long long) unreadable->count, side_names[side], unreadable->id),
			"Each has privileges of its own. Check as their owner, or GRANT SELECT ON LARGE "
			"OBJECT ... to the role that checks."),
		unreadable->fingerprint);
	return observation;
}

static void
report(Job *job, Findings *findings)
{
	const LargeObjectsState *state = job->state;
	const LargeObjectTally *others = &state->found->other_differing;
	List *observations = NIL;
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, state->found->differing)
		observations = lappend(observations, verdict_of_one(lfirst(cell)));
	if (others->count > 0)
		observations = lappend(
			observations,
			verdict("others", others->count, others->fingerprint,
					diagnostic("large_objects_differ",
							   psprintf("%lld more are missing, extra or different, from %u on.",
										(long long) others->count, others->id),
							   NULL)));
	for_each_side(side)
		if (state->found->unreadable[side].count > 0)
			observations = lappend(observations, refusal(&state->found->unreadable[side], side));
	if (state->found->same > 0 || observations == NIL)
		observations = lappend(observations, verdict("same", state->found->same, NULL, NULL));

	foreach(cell, observations)
		leaves = lappend(leaves, (char *) ((Observation *) lfirst(cell))->scope);
	catalog_member_declare(findings, state->pairing, (Declaration){.leaves = leaves});
	foreach(cell, observations)
		(void) findings_add(findings, *(Observation *) lfirst(cell));
}

const CheckKind large_objects_kind = {"large_objects", load, NULL, examine, report, NULL};
