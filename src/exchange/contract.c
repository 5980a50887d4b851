/*
 * Stating a contract's datasets and clauses.
 *
 * A clause's node has in its attributes all that incql.verify_contract() needs, SQL aside.
 */
#include "postgres.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/query.h"
#include "exchange/contract.h"
#include "exchange/document_builder.h"

#define CONTRACT_MAX_CLAUSES 100000

/* It becomes an assertion's name, in which a byte may take three. */
#define CONTRACT_ID_MAX_BYTES 160

/*
 * Which reading of the standards a clause comes from. Raise it, here and in 720_contracts.sql, when
 * the same document would give other clauses. contract_reread.c then serves the older ones.
 */
#define READING 2

typedef struct Reference
{
	Subject dataset;
	const List *names;
	const List *targets;
} Reference;

Contract *
contract_begin(Import *import, Standard standard, const char *id, const char *status,
			   const Jsonb *attributes, const Value *servers)
{
	Contract *contract = palloc0(sizeof(Contract));

	if (portable_length(id, (int) strlen(id)) > CONTRACT_ID_MAX_BYTES)
		value_refuse(import->root,
					 psprintf("has an id longer than %d bytes", CONTRACT_ID_MAX_BYTES),
					 "Shorten it.");
	contract->import = import;
	contract->standard = standard;
	contract->node = node_ref("contract_artifact", NULL, id);
	contract->space = psprintf("contract:%s", id);
	contract->columns = intern_create();
	contract->names = intern_create();
	json_begin_object(&contract->queries, NULL);
	foreach_value(server, value_first(servers))
		if (member_is(server, "type", "postgres") || member_is(server, "type", "postgresql"))
			contract->servers = lappend(contract->servers, server);
		else
			contract->has_other_servers = true;

	/* One name for both standards, so that a contract rewritten in the other replaces itself. */
	state_node(import_begin(import, contract->space, "contracts", "declared", (OptionalTime){0}),
			   contract->node, status, attributes);
	import_state_origin(import, contract->node);
	return contract;
}

static NodeRef
relation_of(Subject subject)
{
	return node_ref("relation", subject.contract->space, subject.dataset);
}

static Subject *
copy_of(Subject subject)
{
	Subject *copy = palloc(sizeof(Subject));

	*copy = subject;
	return copy;
}

Subject
contract_dataset(Contract *contract, const char *name, const char *physical_name)
{
	Artifact *artifact = contract->import->artifact;
	Subject dataset = {.contract = contract, .dataset = name, .physical_name = physical_name};
	JsonBuilder attributes = {0};
	ListCell *cell;

	json_begin_object(&attributes, NULL);
	json_add_text(&attributes, "physical_name", physical_name);
	json_begin_array(&attributes, "locations");
	foreach(cell, contract->servers)
	{
		const Value *server = lfirst(cell);
		const char *host = member_name(server, "host");
		const char *port = member_name(server, "port");
		const char *database = member_name(server, "database");
		const char *schema = member_name(server, "schema");

		if (host == NULL || database == NULL)
			continue;

		/* As OpenLineage names it. Servers hold different data, so these are not aliases. */
		NodeRef table =
			node_ref("relation", psprintf("postgres://%s:%s", host, port ? port : "5432"),
					 psprintf("%s.%s.%s", database, schema ? schema : "public",
							  physical_name ? physical_name : name));

		state_edge(artifact, contract->node, "constrains", table);
		json_add_jsonb(&attributes, NULL, TEXTS("namespace", table.space, "name", table.name));
	}
	state_node(artifact, relation_of(dataset), NULL, json_finish(&attributes));
	state_edge(artifact, contract->node, "constrains", relation_of(dataset));
	contract->datasets = lappend(contract->datasets, copy_of(dataset));
	return dataset;
}

static const char *
within(const char *parent, const char *name)
{
	return parent != NULL ? psprintf("%s.%s", parent, name) : name;
}

static const char *
unique_name(Contract *contract, const char *name)
{
	Interned *entry = intern_bytes(contract->names, name, (int) strlen(name));

	if (entry->payload == NULL)
		entry->payload = palloc0(sizeof(int));

	int uses = ++*(int *) entry->payload;

	return uses > 1 ? unique_name(contract, psprintf("%s.%d", name, uses)) : name;
}

static List *
columns_of(const List *subjects)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, subjects)
		columns = lappend(columns, (char *) ((Subject *) lfirst(cell))->column);
	return columns;
}

/* The way to each subject's values, as a member; or nothing, if all of them are plain columns. */
static bool
add_paths(JsonBuilder *params, const char *key, const List *subjects)
{
	bool is_nested = false;
	ListCell *cell;
	ListCell *step;

	foreach(cell, subjects)
		is_nested |= list_length(((Subject *) lfirst(cell))->steps) > 1;
	if (!is_nested)
		return false;
	json_begin_array(params, key);
	foreach(cell, subjects)
	{
		json_begin_array(params, NULL);
		foreach(step, ((Subject *) lfirst(cell))->steps)
			json_add_jsonb(params, NULL, lfirst(step));
		json_end(params);
	}
	json_end(params);
	return true;
}

static Jsonb *
attributes_of(Subject subject, Clause clause, const char *name)
{
	JsonBuilder paths = {0};
	JsonBuilder attributes = {0};

	json_begin_object(&paths, NULL);

	bool is_nested = add_paths(&paths, "paths", clause.about);

	if (is_nested)
		clause.params = clause.params != NULL ? json_concat(clause.params, json_finish(&paths))
											  : json_finish(&paths);
	json_begin_object(&attributes, NULL);
	json_add_int(&attributes, "reading", READING);
	json_add_text(&attributes, "contract", subject.contract->node.name);
	json_add_text(&attributes, "dataset", subject.dataset);
	json_add_text(&attributes, "clause", name);
	json_add_text(&attributes, "kind", clause.kind);
	json_add_texts(&attributes, "columns", columns_of(clause.about));
	json_add_jsonb(&attributes, "params", clause.params);
	json_add_text(&attributes, "severity", clause.severity);
	json_add_bool(&attributes, "is_nested", is_nested);
	return json_finish(&attributes);
}

void
state_clause(Subject subject, Clause clause)
{
	Contract *contract = subject.contract;
	Artifact *artifact = contract->import->artifact;
	const char *prefix = subject.dataset != NULL ? psprintf("%s/", subject.dataset) : "";
	const char *label = within(subject.path, clause.label != NULL ? clause.label : clause.kind);
	NodeRef node = node_ref("contract_clause", contract->space,
							unique_name(contract, psprintf("%s%s", prefix, label)));
	NodeRef rule = node_ref("quality_assertion", node.space, node.name);

	if (clause.about == NIL && subject.column != NULL)
		clause.about = list_make1(&subject);
	contract->clauses =
		lappend(contract->clauses, attributes_of(subject, clause, node.name + strlen(prefix)));
	require_within(list_length(contract->clauses), CONTRACT_MAX_CLAUSES, "clauses",
				   contract->import->root->line);
	json_add_text(&contract->queries, node.name, clause.query);
	state_node(artifact, node, NULL, llast(contract->clauses));
	state_edge(artifact, contract->node, "depends_on", node);
	if (clause.is_quality_rule)
	{
		state_node(artifact, rule, NULL, TEXTS("test", clause.kind, "severity", clause.severity));
		state_edge(artifact, node, "depends_on", rule);
	}
	for (int i = 0; subject.dataset != NULL && i < Max(1, list_length(clause.about)); i++)
	{
		NodeRef target =
			field_of(relation_of(subject),
					 clause.about ? ((Subject *) list_nth(clause.about, i))->column : NULL);

		state_edge(artifact, node, "constrains", target);
		if (clause.is_quality_rule)
			state_edge(artifact, rule, "measures", target);
	}
}

void
add_clause(Subject subject, const char *kind, const Jsonb *params)
{
	state_clause(subject, (Clause){.kind = kind, .params = params});
}

void
add_unsupported_clause(Subject subject, const char *label, const char *reason)
{
	state_clause(subject, (Clause){"custom", label, .params = TEXTS("reason", reason)});
}

static Subject
below(Subject parent, const Jsonb *step, const char *name, const char *physical_name)
{
	return (Subject){.contract = parent.contract,
					 .dataset = parent.dataset,
					 .path = name != NULL ? within(parent.path, name) : parent.path,
					 .column = name != NULL ? within(parent.column, physical_name) : parent.column,
					 .steps = lappend(list_copy(parent.steps), (Jsonb *) step)};
}

Subject
contract_field(Subject parent, const char *name, const char *physical_name)
{
	const char *stored_name = physical_name != NULL ? physical_name : name;

	return below(parent, TEXTS("field", stored_name), name, stored_name);
}

Subject
contract_part(Subject parent, const char *each, const char *name)
{
	Subject part = below(parent, TEXTS("each", each), name, name);

	part.id_path = parent.id_path;
	part.role = name == NULL ? within(parent.role, psprintf("%ss", each)) : NULL;
	return part;
}

void
contract_describe(const Subject *field, const char *type)
{
	Contract *contract = field->contract;
	const char *keys[] = {within(field->dataset, field->path), field->id_path};

	for (size_t i = 0; i < lengthof(keys) && keys[i] != NULL; i++)
		intern_bytes(contract->columns, keys[i], (int) strlen(keys[i]))->payload = copy_of(*field);
	state_node(contract->import->artifact, field_of(relation_of(*field), field->column), NULL,
			   TEXTS("name", field->path, "type", type));
}

const Subject *
contract_find(Subject dataset, const char *name)
{
	/* A reference may begin with the "#" that marks the top of a document. */
	const char *keys[] = {within(dataset.dataset, name), name, name + strspn(name, "#/")};

	for (size_t i = 0; i < lengthof(keys); i++)
	{
		const Interned *entry =
			intern_find(dataset.contract->columns, keys[i], (int) strlen(keys[i]));
		const Subject *found = entry != NULL ? entry->payload : NULL;

		if (found != NULL &&
			(dataset.dataset == NULL || strcmp(found->dataset, dataset.dataset) == 0))
			return found;
	}
	return NULL;
}

List *
columns_named(Subject dataset, const List *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		const Subject *found = contract_find(dataset, lfirst(cell));

		columns = lappend(
			columns, copy_of(found != NULL ? *found : contract_field(dataset, lfirst(cell), NULL)));
	}
	return columns;
}

List *
names_in(Value *value)
{
	List *names = NIL;

	if (value_text(value) != NULL)
		return list_make1(value->text);
	foreach_value(item, value_first(value))
	{
		if (value_text(item) == NULL)
			value_refuse(item, "is not a name", "Write a name, or a list of names.");
		names = lappend(names, item->text);
	}
	return names;
}

void
add_primary_key(Subject dataset, const List *names)
{
	if (names != NIL)
		state_clause(dataset,
					 (Clause){.kind = "primary_key_shape", .about = columns_named(dataset, names)});
}

void
add_reference(Subject dataset, const List *names, const List *targets)
{
	Reference *reference = palloc(sizeof(Reference));

	*reference = (Reference){dataset, names, targets};
	dataset.contract->references = lappend(dataset.contract->references, reference);
}

static void
state_reference(const Reference *reference)
{
	Contract *contract = reference->dataset.contract;
	const char *dataset = NULL;
	List *columns = NIL;
	JsonBuilder params = {0};
	ListCell *cell;

	foreach(cell, reference->targets)
	{
		const Subject *target = contract_find((Subject){.contract = contract}, lfirst(cell));

		if (target == NULL || (dataset != NULL && strcmp(dataset, target->dataset) != 0))
			break;
		dataset = target->dataset;
		columns = lappend(columns, (Subject *) target);
	}
	if (columns == NIL || list_length(columns) != list_length(reference->targets) ||
		list_length(columns) != list_length(reference->names))
	{
		const char *reason =
			psprintf("\"%s\" does not name matching columns of this contract.",
					 clip_to_characters(strings_join(reference->targets, ", "), 500));

		import_note(contract->import, "reference_unresolved", reason, NULL);
		add_unsupported_clause(reference->dataset, "foreign_key_relationship", reason);
		return;
	}
	json_begin_object(&params, NULL);
	json_add_text(&params, "dataset", dataset);
	json_add_texts(&params, "columns", columns_of(columns));
	(void) add_paths(&params, "referenced_paths", columns);
	state_clause(reference->dataset,
				 (Clause){.kind = "foreign_key_relationship",
						  .about = columns_named(reference->dataset, reference->names),
						  .params = json_finish(&params)});
}

void
contract_finish(Contract *contract)
{
	ListCell *cell;

	foreach(cell, contract->references)
		state_reference(lfirst(cell));
	json_add_jsonb(&contract->import->restricted, "queries", json_finish(&contract->queries));
}

void
contract_stored(Import *import)
{
	(void) query_write("SELECT incql_internal.contract_imported($1)",
					   ARGS(arg_text(import->artifact->name)));
}
