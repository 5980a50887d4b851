/*
 * The members of a set of schemas or databases that are about no table.
 *
 * A member's definition says which objects it is about. What the options say of columns is in each
 * run's binding instead. It only helps to pair things, and in the definition it would have made a
 * new revision of every NAME:sequences that 0.1.0 declared, and so have ended their waivers.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "checks/catalog_members.h"
#include "common/arguments.h"
#include "common/bytes.h"
#include "objects/large_objects.h"
#include "objects/sequences.h"
#include "run/read_points.h"
#include "run/trust.h"
#include "types/diagnostics.h"
#include "types/scope.h"

static const char *const own_options[] = {"objects", "owners", "grants"};

/* What a look at the catalogs has found, before anything is declared. */
typedef struct Prospect
{
	Pairing *pairing;
	Sequences sequences;
	List *large_object_tables;
	bool has_objects; /* they are asked for, and there are some */
} Prospect;

typedef struct MendRequest
{
	const Jsonb *definition;
	const Jsonb *binding;
	bool rows_will_change;
	List *mends;
} MendRequest;

static Pairing *
open_pairing(const Jsonb *definition, const Jsonb *binding)
{
	const JsonbValue *root = json_root(definition);
	Pairing *pairing = palloc(sizeof(Pairing));

	*pairing = (Pairing){.choice = root,
						 .columns = json_get(json_root(binding), "columns"),
						 .fold_names = row_is(root, "fold_names")};
	for_each_side(side)
	{
		const JsonbValue *servers = json_get(root, "servers");
		const char *server = row_text(servers, side_names[side]);

		pairing->catalogs[side] = server != NULL ? catalog_of_server(server) : catalog_local();
		pairing->schemas[side] = servers == NULL ? row_text(root, side_names[side]) : NULL;
	}
	return pairing;
}

const Jsonb *
catalog_options_removed(const Jsonb *options)
{
	for (size_t i = 0; i < lengthof(own_options) && json_is_object(json_root(options)); i++)
		options = DatumGetJsonbP(DirectFunctionCall2(jsonb_delete, PointerGetDatum(options),
													 CStringGetTextDatum(own_options[i])));
	return options;
}

static bool
option_is_on(const Jsonb *options, const char *name, bool by_default)
{
	const JsonbValue *value = json_get(json_root(options), name);

	if (value == NULL || value->type == jbvNull)
		return by_default;
	require_valid(value->type == jbvBool, psprintf("invalid value for option \"%s\"", name),
				  "It takes true or false.", "Write it without quotes.");
	return value->val.boolean;
}

static void
add_column_options(JsonBuilder *builder, const JsonbValue *options)
{
	static const char *const names[] = {"column_map", "ignore_columns", "fold_names"};

	for (size_t i = 0; i < lengthof(names); i++)
		json_add_value(builder, names[i], json_get(options, names[i]));
}

static Jsonb *
binding_for(const JsonbValue *equality, const JsonbValue *tables)
{
	JsonBuilder builder = {0};
	ListCell *cell;

	json_begin_object(&builder, NULL);
	json_begin_object(&builder, "columns");
	add_column_options(&builder, equality);
	json_begin_object(&builder, "tables");
	foreach(cell, json_members(tables))
	{
		json_begin_object(&builder, ((JsonMember *) lfirst(cell))->key);
		add_column_options(&builder, &((JsonMember *) lfirst(cell))->value);
		json_end(&builder);
	}
	return json_finish(&builder);
}

static RunDraft *
member_draft(const char *assertion, int64 assertion_id, const Jsonb *binding)
{
	RunDraft *draft = palloc(sizeof(RunDraft));

	*draft = (RunDraft){.assertion = assertion,
						.assertion_id = assertion_id,
						.profile = "exact",
						.binding = binding};
	return draft;
}

static void
add_member(CatalogMembers *members, const char *set, const char *kind, const Jsonb *definition,
		   const Jsonb *binding)
{
	char *name = psprintf("%s:%s", set, kind);
	Rows *rows = query_write("SELECT incql_internal.declare_catalog_member($1, $2, $3)",
							 ARGS(arg_text(name), arg_text(kind), arg_jsonb(definition)));

	members->drafts = lappend(members->drafts, member_draft(name, rows_int8(rows, 0, 0), binding));
	members->names = lappend(members->names, name);
}

static void
add_omission(CatalogMembers *members, const char *code, const char *lead, const List *relations,
			 const char *hint)
{
	if (relations != NIL)
		members->omissions = lappend(members->omissions,
									 diagnostic_of_names(code, lead, "relations", relations, hint));
}

static void
look_at_catalogs(void *argument)
{
	Prospect *prospect = argument;

	prospect->has_objects = prospect->has_objects && inventory_has_anything(prospect->pairing);
	prospect->sequences = sequences_pair(prospect->pairing);
	prospect->large_object_tables =
		tables_with_large_objects(prospect->pairing, pairing_is_of_schemas(prospect->pairing));
}

static List *
sequence_names(const List *sequences)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, sequences)
		names = lappend(names, quote_qualified_identifier(((Sequence *) lfirst(cell))->schema,
														  ((Sequence *) lfirst(cell))->name));
	return names;
}

static Jsonb *
with_privileges(const Jsonb *definition, DefinitionsWanted wanted)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	json_add_bool(&builder, "owners", wanted.owners);
	json_add_bool(&builder, "grants", wanted.grants);
	return json_concat(definition, json_finish(&builder));
}

CatalogMembers
catalog_members_of_schemas(const char *set, const char *source, const char *target,
						   const Jsonb *options, const char *profile)
{
	const JsonbValue *equality =
		json_root(profile != NULL ? equality_to_use(NULL, profile) : options);
	DefinitionsWanted wanted = {option_is_on(options, "owners", false),
								option_is_on(options, "grants", false)};
	bool has_objects = option_is_on(options, "objects", wanted.owners || wanted.grants);
	Jsonb *binding = binding_for(equality, json_get(json_root(options), "tables"));
	JsonBuilder builder = {0};
	CatalogMembers members = {0};

	require_valid(has_objects || !(wanted.owners || wanted.grants),
				  "the options do not fit together",
				  "Owners and grants are compared with the definitions.", "Leave objects out.");
	json_begin_object(&builder, NULL);
	json_add_text(&builder, "source", source);
	json_add_text(&builder, "target", target);
	json_add_bool(&builder, "fold_names", row_is(equality, "fold_names"));

	Jsonb *definition = json_finish(&builder);
	Prospect prospect = {open_pairing(definition, binding), .has_objects = has_objects};

	sandbox_run(NIL, look_at_catalogs, &prospect);
	if (prospect.sequences.checks != NIL)
		add_member(&members, set, "sequences", definition, binding);
	if (prospect.has_objects)
		add_member(&members, set, "objects", with_privileges(definition, wanted), binding);
	add_omission(&members, "sequences_not_compared", "Only in the target, and filling no column",
				 sequence_names(prospect.sequences.unchecked), NULL);
	add_omission(&members, "large_objects_not_compared",
				 "Not compared: the large objects that these may refer to",
				 prospect.large_object_tables, "incql.verify_database() compares large objects.");
	return members;
}

/* Its id, its definition, and what its last run knew of the columns. */
static Rows *
stored_member(const char *assertion)
{
	return query_write("SELECT * FROM incql_internal.catalog_member($1)",
					   ARGS(arg_text(assertion)));
}

bool
is_catalog_member(const char *assertion)
{
	return stored_member(assertion)->count > 0;
}

RunDraft *
catalog_member_draft_by_name(const Request *request)
{
	Rows *member = stored_member(request->assertion);
	const JsonbValue *definition = json_root(rows_jsonb(member, 0, 1));

	(void) request_options_among(request,
								 row_is(definition, "sequences") ? "a check of sequences"
								 : row_is(definition, "objects") ? "a check of definitions"
																 : "a check of large objects",
								 (const char *[]){NULL});
	require_trusted_revision(request->assertion);
	return member_draft(request->assertion, rows_int8(member, 0, 0), rows_jsonb(member, 0, 2));
}

static void
find_mends(void *argument)
{
	MendRequest *request = argument;
	const JsonbValue *definition = json_root(request->definition);
	Pairing *pairing = open_pairing(request->definition, request->binding);
	DefinitionsWanted wanted = catalog_member_wants(request->definition);

	request->mends = row_is(definition, "sequences")
						 ? mends_of_sequences(pairing, request->rows_will_change)
					 : row_is(definition, "objects") ? mends_of_definitions(pairing, wanted)
													 : mends_of_large_objects(pairing, wanted);
}

List *
catalog_member_mends(const char *assertion, bool rows_will_change)
{
	Rows *member = stored_member(assertion);
	MendRequest request = {rows_jsonb(member, 0, 1), rows_jsonb(member, 0, 2), rows_will_change};

	require_trusted_revision(assertion);
	sandbox_run(NIL, find_mends, &request);
	return request.mends;
}

void
catalog_member_load(Job *job, const char *check)
{
	job->check = check;
	job->records_refusal = true;
}

Pairing *
catalog_member_pairing(Read *read, Job *job)
{
	return open_pairing(job->definition, job->binding);
}

DefinitionsWanted
catalog_member_wants(const Jsonb *definition)
{
	return (DefinitionsWanted){row_is(json_root(definition), "owners"),
							   row_is(json_root(definition), "grants")};
}

void
catalog_member_declare(Findings *findings, const Pairing *pairing, Declaration declaration)
{
	findings_cite_snapshot(findings);
	findings_declare(findings, declaration);
}

char *
catalog_scope(const char *kind, const char *label)
{
	StringInfoData scope;

	initStringInfo(&scope);
	scope_append_segment(&scope, kind, label);
	return scope.data;
}

Observation
catalog_obstacle(const char *scope, Label outcome, Jsonb *diagnostic, const char *what)
{
	return (Observation){.scope = scope,
						 .outcome = outcome,
						 .assurance = ASSURANCE_UNKNOWN,
						 .fingerprint = text_sha256(what, (int) strlen(what)),
						 .diagnostics = diagnostics_array(list_make1(diagnostic))};
}
