/*
 * Stating a contract's datasets and clauses.
 *
 * A clause's node has in its attributes all that incql.verify_contract() needs, SQL aside.
 */
#include "postgres.h"

#include "common/jsonapi.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/query.h"
#include "exchange/contract.h"
#include "exchange/document_builder.h"

#define CONTRACT_MAX_CLAUSES 100000

/* It becomes an assertion's name, in which a byte may take three. */
#define CONTRACT_ID_MAX_BYTES 160

typedef struct Clause
{
	const char *kind;
	const char *label; /* for its name; the kind if NULL */
	const List *columns;
	const Jsonb *params;
	const char *severity;
	const char *query;
	bool is_quality_rule;
} Clause;

typedef struct Reference
{
	Subject dataset;
	const List *names;
	const List *targets;
} Reference;

Contract *
contract_begin(Import *import, const char *id, const char *status, const Jsonb *attributes,
			   const Value *servers)
{
	Contract *contract = palloc0(sizeof(Contract));

	if (portable_length(id, (int) strlen(id)) > CONTRACT_ID_MAX_BYTES)
		value_refuse(import->root,
					 psprintf("has an id longer than %d bytes", CONTRACT_ID_MAX_BYTES),
					 "Shorten it.");
	contract->import = import;
	contract->node = node_ref("contract_artifact", NULL, id);
	contract->space = psprintf("contract:%s", id);
	contract->columns = intern_create();
	contract->clauses = intern_create();
	json_begin_object(&contract->queries, NULL);
	foreach_value(server, value_first(servers))
		if (member_is(server, "type", "postgres") || member_is(server, "type", "postgresql"))
			contract->servers = lappend(contract->servers, server);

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

Subject
contract_dataset(Contract *contract, const char *name, const char *physical_name)
{
	Artifact *artifact = contract->import->artifact;
	Subject dataset = {.contract = contract, .dataset = name};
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
	Interned *entry = intern_bytes(contract->clauses, name, (int) strlen(name));

	if (entry->payload == NULL)
		entry->payload = palloc0(sizeof(int));

	int uses = ++*(int *) entry->payload;

	return uses > 1 ? unique_name(contract, psprintf("%s.%d", name, uses)) : name;
}

static void
state_clause(Subject subject, Clause clause)
{
	Contract *contract = subject.contract;
	Artifact *artifact = contract->import->artifact;
	const char *prefix = subject.dataset != NULL ? psprintf("%s/", subject.dataset) : "";
	const char *label = within(subject.path, clause.label != NULL ? clause.label : clause.kind);
	NodeRef node = node_ref("contract_clause", contract->space,
							unique_name(contract, psprintf("%s%s", prefix, label)));
	NodeRef rule = node_ref("quality_assertion", node.space, node.name);
	JsonBuilder attributes = {0};

	require_within(++contract->clause_count, CONTRACT_MAX_CLAUSES, "clauses",
				   contract->import->root->line);
	if (clause.columns == NIL && subject.column != NULL)
		clause.columns = list_make1((char *) subject.column);
	json_begin_object(&attributes, NULL);
	json_add_text(&attributes, "contract", contract->node.name);
	json_add_text(&attributes, "dataset", subject.dataset);
	json_add_text(&attributes, "clause", node.name + strlen(prefix));
	json_add_text(&attributes, "kind", clause.kind);
	json_add_texts(&attributes, "columns", clause.columns);
	json_add_jsonb(&attributes, "params", clause.params);
	json_add_text(&attributes, "severity", clause.severity);
	json_add_bool(&attributes, "is_nested", subject.is_nested);
	json_add_text(&contract->queries, node.name, clause.query);
	state_node(artifact, node, NULL, json_finish(&attributes));
	state_edge(artifact, contract->node, "depends_on", node);
	if (clause.is_quality_rule)
	{
		state_node(artifact, rule, NULL, TEXTS("test", clause.kind, "severity", clause.severity));
		state_edge(artifact, node, "depends_on", rule);
	}
	for (int i = 0; subject.dataset != NULL && i < Max(1, list_length(clause.columns)); i++)
	{
		NodeRef target =
			field_of(relation_of(subject), clause.columns ? list_nth(clause.columns, i) : NULL);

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
add_opaque_clause(Subject subject, const char *kind, const char *what)
{
	state_clause(subject, (Clause){.kind = kind, .label = what});
}

Subject
contract_column(Subject parent, const char *name, const char *physical_name, const char *type)
{
	Subject *column = palloc(sizeof(Subject));

	*column = (Subject){parent.contract, parent.dataset, within(parent.path, name),
						within(parent.column, physical_name != NULL ? physical_name : name),
						parent.column != NULL};

	const char *key = within(column->dataset, column->path);

	intern_bytes(parent.contract->columns, key, (int) strlen(key))->payload = column;
	state_node(parent.contract->import->artifact, field_of(relation_of(parent), column->column),
			   NULL, TEXTS("name", column->path, "type", type));
	add_clause(*column, "column", TEXTS("type", type));
	return *column;
}

static const Subject *
find_column(const Contract *contract, const char *key)
{
	const Interned *entry = intern_find(contract->columns, key, (int) strlen(key));

	return entry != NULL ? entry->payload : NULL;
}

/* A name may have its dataset in front. One that the contract lacks is taken as it is. */
static List *
columns_named(Subject dataset, const List *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		const Subject *found = find_column(dataset.contract, within(dataset.dataset, lfirst(cell)));

		if (found == NULL)
			found = find_column(dataset.contract, lfirst(cell));
		columns = lappend(columns, found != NULL && strcmp(found->dataset, dataset.dataset) == 0
									   ? (char *) found->column
									   : lfirst(cell));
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
		state_clause(dataset, (Clause){.kind = "primary_key_shape",
									   .columns = columns_named(dataset, names)});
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
		const Subject *target = find_column(contract, lfirst(cell));

		if (target == NULL || (dataset != NULL && strcmp(dataset, target->dataset) != 0))
			break;
		dataset = target->dataset;
		columns = lappend(columns, (char *) target->column);
	}
	if (columns == NIL || list_length(columns) != list_length(reference->targets) ||
		list_length(columns) != list_length(reference->names))
	{
		import_note(contract->import, "reference_unresolved",
					psprintf("\"%s\" does not name matching columns of this contract.",
							 strings_join(reference->targets, ", ")),
					NULL);
		add_opaque_clause(reference->dataset, "custom", "foreign_key_relationship");
		return;
	}
	json_begin_object(&params, NULL);
	json_add_text(&params, "dataset", dataset);
	json_add_texts(&params, "columns", columns);
	state_clause(reference->dataset,
				 (Clause){.kind = "foreign_key_relationship",
						  .columns = columns_named(reference->dataset, reference->names),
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

/* Each keeps its text, to be read as the column's type. */
static void
add_scalars(JsonBuilder *params, const char *key, Value *list)
{
	if (list == NULL)
		return;
	if (list->kind != VALUE_ARRAY)
		value_refuse(list, "is not a list", "Write a list, even of one item.");
	json_begin_array(params, key);
	foreach_value(item, value_first(list))
	{
		if (item->kind == VALUE_NULL)
			json_add_value(params, NULL, &(JsonbValue){.type = jbvNull});
		else if (value_text(item) == NULL)
			value_refuse(item, "is a list or a mapping", "Write single values.");
		json_add_text(params, NULL, item->text);
	}
	json_end(params);
}

static const char *
number_in(Value *value)
{
	const char *number = value_text(value);

	if (value != NULL && (number == NULL || !IsValidJsonNumber(number, (int) strlen(number))))
		value_refuse(value, "is not a number", "Write it like 1000 or 0.5.");
	return number;
}

/* The exclusive member is a flag on the other in ODCS 3.0, and a bound of its own elsewhere. */
static void
add_bound(Subject column, const Value *options, const char *side, const char *key,
		  const char *exclusive_key)
{
	const char *bound = member_name(options, key);
	const char *exclusive = member_name(options, exclusive_key);
	bool is_strict = member_is(options, exclusive_key, "true");

	if (bound != NULL)
		state_clause(
			column,
			(Clause){"range_bound", key,
					 .params = TEXTS(is_strict ? psprintf("exclusive_%s", side) : side, bound)});
	if (exclusive != NULL && !is_strict && !member_is(options, exclusive_key, "false"))
		state_clause(column, (Clause){"range_bound", exclusive_key,
									  .params = TEXTS(psprintf("exclusive_%s", side), exclusive)});
}

void
add_value_clauses(Subject column, const Value *options)
{
	static const char *const opaque[] = {"format",		"multipleOf",	 "minItems",
										 "maxItems",	"precision",	 "scale",
										 "uniqueItems", "minProperties", "maxProperties"};
	const char *shortest = number_in(value_get(options, "minLength"));
	const char *longest = number_in(value_get(options, "maxLength"));
	Value *pattern = value_get(options, "pattern");
	Value *values = value_get(options, "enum");

	add_bound(column, options, "min", "minimum", "exclusiveMinimum");
	add_bound(column, options, "max", "maximum", "exclusiveMaximum");
	if (shortest != NULL || longest != NULL)
		add_clause(column, "length_bound", TEXTS("min", shortest, "max", longest));

	/* What has lost a password no longer says what its author meant. */
	if (pattern != NULL && (pattern->is_redacted || value_text(pattern) == NULL))
		add_opaque_clause(column, "custom", "pattern");
	else if (pattern != NULL)
		add_clause(column, "pattern", TEXTS("pattern", pattern->text));
	if (values != NULL && values->is_redacted)
		add_opaque_clause(column, "custom", "accepted_values");
	else if (values != NULL)
	{
		JsonBuilder params = {0};

		json_begin_object(&params, NULL);
		add_scalars(&params, "values", values);
		add_clause(column, "accepted_values", json_finish(&params));
	}
	for (size_t i = 0; i < lengthof(opaque); i++)
		if (member_text(options, opaque[i]) != NULL && !member_is(options, opaque[i], "false"))
			add_opaque_clause(column, "custom", opaque[i]);
}

/* Gives how many there are. */
static int
add_thresholds(JsonBuilder *params, const Value *rule)
{
	static const char *const single[] = {"mustBe",
										 "mustNotBe",
										 "mustBeGreaterThan",
										 "mustBeGreaterOrEqualTo",
										 "mustBeGreaterThanOrEqualTo",
										 "mustBeLessThan",
										 "mustBeLessOrEqualTo",
										 "mustBeLessThanOrEqualTo"};
	static const char *const paired[] = {"mustBeBetween", "mustNotBeBetween"};
	int count = 0;

	for (size_t i = 0; i < lengthof(single); i++)
	{
		json_add_text(params, single[i], number_in(value_get(rule, single[i])));
		count += value_get(rule, single[i]) != NULL;
	}
	for (size_t i = 0; i < lengthof(paired); i++)
	{
		Value *bounds = value_get(rule, paired[i]);

		if (bounds != NULL && bounds->count != 2)
			value_refuse(bounds, "is not a list of two numbers", "Write it like [1, 100].");
		foreach_value(bound, value_first(bounds))
			(void) number_in(bound);
		add_scalars(params, paired[i], bounds);
		count += bounds != NULL;
	}
	return count;
}

/* The name that ODCS 3.1 has for a rule of its library, or NULL. */
static const char *
library_metric(const Value *rule)
{
	static const char *const names[][2] = {
		{"nullValues", "nullValues"},		   {"nullCheck", "nullValues"},
		{"missingValues", "missingValues"},	   {"invalidValues", "invalidValues"},
		{"validValues", "invalidValues"},	   {"duplicateValues", "duplicateValues"},
		{"duplicateCount", "duplicateValues"}, {"rowCount", "rowCount"}};

	for (size_t i = 0; i < lengthof(names); i++)
		if (member_is(rule, "metric", names[i][0]) || member_is(rule, "rule", names[i][0]))
			return names[i][1];
	return NULL;
}

/* Tells whether the metric has what it needs. */
static bool
add_metric(JsonBuilder *params, Clause *clause, Subject subject, const Value *rule)
{
	const Value *arguments = value_get(rule, "arguments");
	Value *valid = value_get(arguments != NULL ? arguments : rule, "validValues");
	const char *pattern = member_text(arguments, "pattern");

	json_add_text(params, "metric", clause->label);
	json_add_text(params, "unit", member_is(rule, "unit", "percent") ? "percent" : NULL);
	json_add_text(params, "pattern", pattern);
	add_scalars(params, "validValues", valid);
	add_scalars(params, "missingValues", value_get(arguments, "missingValues"));
	if (strcmp(clause->label, "rowCount") == 0)
		return true;
	if (strcmp(clause->label, "duplicateValues") == 0 && subject.column == NULL)
	{
		clause->columns = columns_named(subject, names_in(value_get(arguments, "properties")));
		return clause->columns != NIL;
	}
	return subject.column != NULL &&
		   (strcmp(clause->label, "invalidValues") != 0 || valid != NULL || pattern != NULL);
}

static void
add_quality_rule(Subject subject, const Value *rule)
{
	Clause clause = {.label = library_metric(rule),
					 .severity = member_text(rule, "severity"),
					 .is_quality_rule = true};
	JsonBuilder params = {0};

	json_begin_object(&params, NULL);

	bool has_threshold = add_thresholds(&params, rule) > 0;

	/* These two of ODCS 3.0 allow no exception unless they say so. */
	if (!has_threshold &&
		(member_is(rule, "rule", "nullCheck") || member_is(rule, "rule", "validValues")))
	{
		json_add_text(&params, "mustBe", "0");
		has_threshold = true;
	}
	if (member_is(rule, "type", "sql") && member_text(rule, "query") != NULL)
	{
		clause.kind = clause.label = "sql";
		clause.query = member_text(rule, "query");
	}
	else if (clause.label != NULL && add_metric(&params, &clause, subject, rule))
		clause.kind = "metric";
	if (clause.kind == NULL || !has_threshold || rule->is_redacted || subject.dataset == NULL)
		clause.kind = member_is(rule, "type", "text") ? "text" : "custom";
	if (member_name(rule, "id") != NULL)
		clause.label = member_name(rule, "id");
	clause.params = json_finish(&params);
	state_clause(subject, clause);
}

void
add_quality_rules(Subject subject, const Value *holder)
{
	const Value *quality = value_get(holder, "quality");

	if (value_is(quality, VALUE_OBJECT))
		add_quality_rule(subject, quality);
	else
		foreach_value(rule, member_objects(holder, "quality"))
			if (rule->kind == VALUE_OBJECT)
				add_quality_rule(subject, rule);
}
