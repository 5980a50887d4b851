/*
 * Importing OpenLineage events.
 *
 * What an event adds to its run is in an artifact named after its content. What a later event may
 * replace, such as a facet, is an artifact of its own, whose revisions are ordered by event time.
 * Neither depends on the order or the number of deliveries.
 */
#include "postgres.h"

#include "utils/formatting.h"

#include "common/bytes.h"
#include "exchange/import.h"

typedef struct Event
{
	Import *import;
	Artifact *artifact;
	OptionalTime time;
	const char *type;
	NodeRef job;
	NodeRef actor;		 /* the run, or else the job; its kind is NULL for a dataset event */
	const char *run_id;	 /* or what stands in for it */
	bool stands_alone;	 /* it replaces nothing, and nothing replaces it */
	InternTable *traced; /* the datasets whose fields have lineage in the job's facet */
} Event;

typedef void (*FacetImporter)(Event *event, Artifact *artifact, NodeRef subject, Value *facet);

static NodeRef
named_node(Event *event, const char *kind, const Value *object)
{
	/* The root of a bucket is a dataset whose name is empty. */
	bool is_root = strcmp(kind, "relation") == 0 && member_is(object, "name", "");
	const char *name = is_root ? "" : required_name(object, "name");
	const char *space = import_expected(event->import, object, "namespace");

	/* With no namespace it would be taken for a local relation. */
	return node_ref(kind, space != NULL ? space : "unknown", name);
}

static char *
key_of(NodeRef node)
{
	return node.kind == NULL ? ""
							 : psprintf("%zu:%s%zu:%s", strlen(node.space), node.space,
										strlen(node.name), node.name);
}

static NodeRef
run_of(NodeRef job, const char *run_id)
{
	return node_ref("execution_run", job.space, psprintf("%s#%s", job.name, run_id));
}

static void
note_unreadable(Event *event, const Value *value)
{
	import_note(event->import, "facet_malformed",
				psprintf("\"%s\" is not as its schema has it, and is left out.", value_path(value)),
				NULL);
}

/* Facets are held to no schema on their way here, so a bad one does not cost the event. */
static Value *
facet_items(Event *event, const Value *object, const char *key, ValueKind kind)
{
	Value *member = value_get(object, key);

	if (member == NULL)
		return NULL;
	if (member->kind != kind)
	{
		note_unreadable(event, member);
		return NULL;
	}
	member->has_free_keys = kind == VALUE_OBJECT;
	return value_first(member);
}

static bool
has_text(const Value *object, const char *key)
{
	const Value *member = value_get(object, key);

	return member != NULL && member->text != NULL && member->text[0] != '\0';
}

static bool
facet_item_has(Event *event, const Value *item, const char *key)
{
	if (!has_text(item, key))
		note_unreadable(event, item);
	return has_text(item, key);
}

static void
import_fields(Event *event, Artifact *artifact, NodeRef owner, Value *holder)
{
	foreach_value(item, facet_items(event, holder, "fields", VALUE_ARRAY))
	{
		if (!facet_item_has(event, item, "name"))
			continue;

		const char *name = member_name(item, "name");
		NodeRef field = field_of(owner, owner.field ? psprintf("%s.%s", owner.field, name) : name);

		state_node(artifact, field, NULL, TEXTS("type", member_text(item, "type")));
		import_fields(event, artifact, field, item);
	}
}

static void
import_symlinks(Event *event, Artifact *artifact, NodeRef dataset, Value *facet)
{
	foreach_value(item, facet_items(event, facet, "identifiers", VALUE_ARRAY))
	{
		if (!facet_item_has(event, item, "name"))
			continue;

		NodeRef alias = named_node(event, "relation", item);

		if (strcmp(key_of(alias), key_of(dataset)) != 0)
			state_edge_with(artifact, dataset, "binds_to", alias,
							(EdgeFacts){.status = member_text(item, "type")});
	}
}

static const char *
lineage_kind(const Value *transformation)
{
	static const char *const indirect[][2] = {
		{"FILTER", "control_lineage"},	  {"CONDITIONAL", "control_lineage"},
		{"GROUP_BY", "grouping_lineage"}, {"SORT", "ordering_lineage"},
		{"JOIN", "join_lineage"},		  {"WINDOW", "window_lineage"}};

	if (member_is(transformation, "type", "DIRECT"))
		return "value_lineage";
	for (size_t i = 0; i < lengthof(indirect); i++)
		if (member_is(transformation, "type", "INDIRECT") &&
			member_is(transformation, "subtype", indirect[i][0]))
			return indirect[i][1];
	return "unknown_lineage";
}

/* A dataset, a field or a job that a lineage facet names. Its kind is NULL if it is unreadable. */
static NodeRef
lineage_end(Event *event, const Value *item)
{
	bool is_job = member_is(item, "type", "JOB");

	if (is_job && !has_text(item, "name") && event->actor.kind != NULL)
		return event->actor;
	if ((is_job || !member_is(item, "name", "")) && !facet_item_has(event, item, "name"))
		return (NodeRef){0};
	if (!is_job)
		return field_of(named_node(event, "relation", item), member_name(item, "field"));

	NodeRef job = named_node(event, "plan", item);

	return has_text(item, "runId") ? run_of(job, member_name(item, "runId")) : job;
}

static void
import_inputs(Event *event, Artifact *artifact, NodeRef target, const Value *holder,
			  const char *key)
{
	bool into_data = strcmp(target.kind, "relation") == 0;

	foreach_value(input, facet_items(event, holder, key, VALUE_ARRAY))
	{
		NodeRef source = lineage_end(event, input);

		if (source.kind == NULL)
			continue;

		bool from_data = strcmp(source.kind, "relation") == 0;

		if (!into_data)
			state_edge(artifact, target, from_data ? "reads" : "depends_on", source);
		else if (!from_data)
			state_edge(artifact, source, "writes", target);
		else if (value_first(value_get(input, "transformations")) == NULL)
			state_edge(artifact, source,
					   source.field || target.field ? "unknown_lineage" : "derives_from", target);
		else
			foreach_value(step, value_first(value_get(input, "transformations")))
				state_edge_with(artifact, source, lineage_kind(step), target,
								(EdgeFacts){.status = member_text(step, "subtype")});
	}
}

/* The two below read "columnLineage", and the "lineage" facet or one of its entries. */
static bool
is_column_lineage(const Value *facet)
{
	return facet->key != NULL && strcmp(facet->key, "columnLineage") == 0;
}

static void
import_whole_lineage(Event *event, Artifact *artifact, NodeRef target, Value *facet)
{
	import_inputs(event, artifact, target, facet, is_column_lineage(facet) ? "dataset" : "inputs");
}

static void
import_field_lineage(Event *event, Artifact *artifact, NodeRef dataset, Value *facet)
{
	foreach_value(field, facet_items(event, facet, "fields", VALUE_OBJECT))
		import_inputs(event, artifact, field_of(dataset, key_name(field)), field,
					  is_column_lineage(facet) ? "inputFields" : "inputs");
}

static void
import_job_lineage(Event *event, Artifact *artifact, NodeRef job, Value *facet)
{
	foreach_value(entry, facet_items(event, facet, "entries", VALUE_ARRAY))
	{
		NodeRef target = lineage_end(event, entry);

		if (target.kind == NULL)
			continue;
		(void) intern_string(event->traced, key_of(target));
		import_whole_lineage(event, artifact, target, entry);
		if (strcmp(target.kind, "relation") == 0)
			import_field_lineage(event, artifact, target, entry);
	}
}

/* Assertions need no names, so two may have the same. They are then told apart by their order. */
static const char *
numbered(InternTable *names, const char *name)
{
	Interned *known = intern_bytes(names, name, (int) strlen(name));

	if (known->payload == NULL)
		known->payload = palloc0(sizeof(int));

	int number = ++*(int *) known->payload;

	return number == 1 ? name : psprintf("%s (%d)", name, number);
}

/* incql_internal.report_openlineage_tests() makes assertions of these, from their attributes. */
static void
import_assertions(Event *event, Artifact *artifact, NodeRef dataset, Value *facet)
{
	InternTable *names = intern_create();

	foreach_value(item, facet_items(event, facet, "assertions", VALUE_ARRAY))
	{
		if (!facet_item_has(event, item, "assertion"))
			continue;

		const char *column = member_name(item, "column");
		const char *test = member_name(item, "assertion");
		const char *title = member_name(item, "name");
		const char *name = numbered(names, psprintf("%s%s%s/%s", dataset.name, column ? "." : "",
													column ? column : "", title ? title : test));
		const char *outcome = member_is(item, "success", "true")	? "passed"
							  : member_is(item, "success", "false") ? "failed"
																	: "undetermined";
		NodeRef assertion = node_ref("quality_assertion", dataset.space, name);
		NodeRef observation =
			node_ref("quality_observation", dataset.space, psprintf("%s#%s", name, event->run_id));

		state_node(artifact, assertion, NULL,
				   TEXTS("test", test, "severity", member_text(item, "severity")));
		state_edge(artifact, assertion, "measures", field_of(dataset, column));
		state_node(artifact, observation, outcome,
				   TEXTS("assertion", name, "dataset", dataset.name, "column", column, "severity",
						 member_text(item, "severity"), "job", event->job.name));
		state_edge_with(artifact, observation, "observes", assertion,
						(EdgeFacts){.outcome = outcome});
		if (event->actor.kind != NULL)
			state_edge(artifact, event->actor, "produces", observation);
	}
}

/* The artifact for a part that the holder's later events replace. */
static Artifact *
begin_part(Event *event, NodeRef holder, NodeRef subject, const char *part)
{
	if (event->stands_alone)
		return event->artifact;

	Artifact revision = *event->artifact;
	const char *key = psprintf("%s %s %s", part, key_of(holder), key_of(subject));

	revision.name = psprintf("openlineage-part:%s", text_sha256(key, (int) strlen(key)));
	revision.effective_at = event->time;
	revision.details = TEXTS("part", part, "event", event->artifact->name);
	return artifact_begin(event->import->batch, revision);
}

static void
finish_part(const Event *event, const Artifact *part)
{
	if (part != event->artifact)
		artifact_finish(part);
}

static void
import_facet(Event *event, NodeRef subject, Value *facet, const char *part, FacetImporter importer)
{
	if (facet == NULL)
		return;
	if (facet->kind != VALUE_OBJECT)
	{
		note_unreadable(event, facet);
		return;
	}
	(void) member_text(facet, "_producer");
	(void) member_text(facet, "_schemaURL");

	Artifact *artifact = begin_part(event, event->actor, subject, part);

	if (!member_is(facet, "_deleted", "true"))
		importer(event, artifact, subject, facet);
	finish_part(event, artifact);
}

static Value *
facets_of(const Value *holder, const char *key)
{
	Value *facets = value_get(holder, key);

	if (value_is(facets, VALUE_OBJECT))
		facets->is_mapped = true;
	return facets;
}

/* A field that the facet leaves out may come from any of the job's inputs. */
static bool
traces_every_field(const Value *lineage, const Value *schema)
{
	const Value *traced = value_get(lineage, "fields");

	foreach_value(field, value_first(value_get(schema, "fields")))
		if (has_text(field, "name") && value_get(traced, value_get(field, "name")->text) == NULL)
			return false;
	return value_first(traced) != NULL;
}

/* Tells whether the event gives lineage for the dataset's fields. */
static bool
import_dataset_facets(Event *event, NodeRef dataset, const Value *object, const char *role)
{
	static const char *const holders[] = {"facets", "inputFacets", "outputFacets"};
	const Value *facets = facets_of(object, "facets");
	const char *key = key_of(dataset);
	bool is_traced = intern_find(event->traced, key, (int) strlen(key)) != NULL;
	Value *lineage = value_get(facets, "lineage");

	if (lineage == NULL && !is_traced)
		lineage = value_get(facets, "columnLineage");
	import_facet(event, dataset, lineage, psprintf("%s lineage", role), import_field_lineage);

	/* Producers repeat the facet without this half, and do not mean to withdraw it. */
	if (value_get(lineage, "dataset") || value_get(lineage, "inputs") ||
		value_get(lineage, "_deleted"))
		import_facet(event, dataset, lineage, psprintf("%s whole lineage", role),
					 import_whole_lineage);
	import_facet(event, dataset, value_get(facets, "schema"), psprintf("%s schema", role),
				 import_fields);
	import_facet(event, dataset, value_get(facets, "symlinks"), psprintf("%s symlinks", role),
				 import_symlinks);
	for (size_t i = 0; i < lengthof(holders); i++)
		import_facet(event, dataset,
					 value_get(facets_of(object, holders[i]), "dataQualityAssertions"),
					 psprintf("%s %s assertions", role, holders[i]), import_assertions);
	return traces_every_field(lineage, value_get(facets, "schema"));
}

static void
import_datasets(Event *event, Artifact *artifact)
{
	const Value *root = event->import->root;
	Value *outputs = member_objects(root, "outputs");
	bool all_traced = outputs != NULL;

	foreach_value(output, outputs)
	{
		NodeRef dataset = named_node(event, "relation", output);
		bool is_traced = import_dataset_facets(event, dataset, output, "output");

		state_edge_with(artifact, event->actor, "writes", dataset,
						(EdgeFacts){.status = event->type, .is_summary = is_traced});
		all_traced &= is_traced;
	}
	foreach_value(input, member_objects(root, "inputs"))
	{
		NodeRef dataset = named_node(event, "relation", input);

		(void) import_dataset_facets(event, dataset, input, "input");
		state_edge_with(artifact, event->actor, "reads", dataset,
						(EdgeFacts){.status = event->type, .is_summary = all_traced});
	}
}

static const char *
event_type(Import *import)
{
	static const char *const types[] = {"START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER"};

	for (size_t i = 0; i < lengthof(types); i++)
		if (member_is(import->root, "eventType", types[i]))
			return types[i];
	if (value_get(import->root, "eventType") != NULL)
		import_note(import, "event_type_unknown", "An event's type is read as OTHER.", NULL);
	return "OTHER";
}

static bool
is_uuid(const char *text)
{
	return strlen(text) == 36 && strspn(text, "0123456789abcdefABCDEF-") == 36;
}

static void
import_run(Event *event, const Value *run)
{
	const char *id = import_expected(event->import, run, "runId");
	const Value *parent = value_get(facets_of(run, "facets"), "parent");

	event->type = event_type(event->import);
	if (id != NULL && !is_uuid(id))
		import_note(event->import, "run_id_not_uuid", "A run's id is not a UUID.", NULL);
	if (id != NULL)
		event->run_id = is_uuid(id) ? asc_tolower(id, strlen(id)) : id;
	event->actor = run_of(event->job, event->run_id);
	state_edge(event->artifact, event->actor, "depends_on", event->job);

	/* Only an ending describes the run, so that no other event of the same instant hides it. */
	if (strstr("COMPLETE ABORT FAIL", event->type) != NULL)
		state_node(event->artifact, event->actor, event->type,
				   TEXTS("job", event->job.name, "run_id", id != NULL ? event->run_id : NULL,
						 "parent_run_id", member_text(value_get(parent, "run"), "runId")));
}

static void
import_job(Event *event, const Value *job, const Value *run)
{
	const Value *facets = facets_of(job, "facets");
	const Value *pattern = value_get(value_get(facets, "jobType"), "emissionPattern");

	event->stands_alone |= member_is(pattern, "eventContentMode", "COMPLETE_SNAPSHOT");
	event->actor = event->job = named_node(event, "plan", job);
	if (run != NULL)
		import_run(event, run);
	import_facet(event, event->job, value_get(facets, "lineage"), "job lineage",
				 import_job_lineage);

	/* A run's datasets add up. A job's are declared, and the latest declaration holds. */
	Artifact *artifact =
		run != NULL ? event->artifact : begin_part(event, event->job, event->job, "job datasets");

	import_datasets(event, artifact);
	finish_part(event, artifact);
}

/* The version in https://openlineage.io/spec/2-0-2/OpenLineage.json. */
static const char *
version_in(const char *url)
{
	const char *spec = url != NULL ? strstr(url, "/spec/") : NULL;
	size_t length = spec != NULL ? strspn(spec + strlen("/spec/"), "0123456789-") : 0;

	return length > 0 ? pnstrdup(spec + strlen("/spec/"), length) : NULL;
}

static void
import_event(Import *import)
{
	const Value *root = import->root;
	const Value *run = value_get(root, "run");
	const Value *job = value_get(root, "job");
	const Value *dataset = value_get(root, "dataset");
	const char *kind = run != NULL ? "RunEvent" : job != NULL ? "JobEvent" : "DatasetEvent";
	Event event = {.import = import,
				   .time = import_time(import, root, "eventTime"),
				   .traced = intern_create()};
	NodeRef subject;

	if (job == NULL && (run != NULL || dataset == NULL))
		value_refuse(root, "has no \"job\"", "An event names a job, or a dataset and no run.");
	import->format_version = version_in(import_expected(import, root, "schemaURL"));
	event.stands_alone = !event.time.present;
	event.artifact = import_begin(import, NULL, run != NULL ? "runtime_observations" : "catalog",
								  run != NULL ? "observed" : "declared", (OptionalTime){0});
	event.run_id = event.artifact->fingerprint;
	if (run != NULL)
		event.artifact->event_time = event.time;
	if (job != NULL)
	{
		import_job(&event, job, run);
		subject = event.actor;
	}
	else
	{
		subject = named_node(&event, "relation", dataset);
		(void) import_dataset_facets(&event, subject, dataset, "dataset");
	}

	NodeRef node = node_ref("runtime_lineage_event", NULL, event.artifact->name);

	state_node(event.artifact, node, event.type,
			   TEXTS("event_kind", kind, "producer", import_expected(import, root, "producer")));
	event.artifact->layer = "imported";
	state_edge(event.artifact, subject, "imports_from", node);
}

static bool
is_event(const Value *root)
{
	bool names_subject = value_is(value_get(root, "job"), VALUE_OBJECT) ||
						 value_is(value_get(root, "run"), VALUE_OBJECT) ||
						 value_is(value_get(root, "dataset"), VALUE_OBJECT);

	return value_get(root, "eventTime") != NULL ||
		   (names_subject && (value_get(root, "producer") || value_get(root, "eventType")));
}

const ImportFormat openlineage_format = {
	.name = "openlineage", .detects = is_event, .import = import_event, .is_batched = true};
