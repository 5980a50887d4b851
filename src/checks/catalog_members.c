/*
 * The members of a set of schemas or databases that are about no table.
 *
 * A member's definition says which objects it is about. What the options say of columns is in each
 * run's binding instead. It only helps to pair things, and in the definition it would have made a
 * new revision of every NAME:sequences that 0.1.0 declared, and so have ended their waivers.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "checks/catalog_members.h"
#include "common/arguments.h"
#include "common/bytes.h"
#include "compare/database.h"
#include "objects/large_objects.h"
#include "objects/sequences.h"
#include "run/read_points.h"
#include "run/trust.h"
#include "types/diagnostics.h"
#include "types/scope.h"

static const char *const own_options[] = {"objects", "owners", "grants", "large_objects"};

/* What a look at the catalogs has found, before anything is declared. */
typedef struct Prospect
{
	const Jsonb *definition;
	const Jsonb *binding;
	bool wants_objects;

	Sequences sequences;
	bool has_objects;
	bool has_large_objects;
	List *large_object_tables;
} Prospect;

typedef struct MendRequest
{
	const Jsonb *definition;
	const Jsonb *binding;
	bool rows_will_change;
	List *mends;
} MendRequest;

static const char *
server_of(const JsonbValue *definition, SideIndex side)
{
	return row_text(json_get(definition, "servers"), side_names[side]);
}

static Pairing *
open_pairing(const Jsonb *definition, const Jsonb *binding)
{
	const JsonbValue *root = json_root(definition);
	bool is_of_databases = json_get(root, "servers") != NULL;
	Pairing *pairing = palloc(sizeof(Pairing));

	*pairing = (Pairing){.choice = root,
						 .columns = json_get(json_root(binding), "columns"),
						 .fold_names = row_is(root, "fold_names")};
	if (is_of_databases)
		require_two_databases(database_open(server_of(root, SOURCE))->instance,
							  database_open(server_of(root, TARGET))->instance);
	for_each_side(side)
	{
		const char *server = server_of(root, side);

		pairing->catalogs[side] = server != NULL ? catalog_of_server(server) : catalog_local();
		pairing->schemas[side] = is_of_databases ? NULL : row_text(root, side_names[side]);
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
	Pairing *pairing = open_pairing(prospect->definition, prospect->binding);

	prospect->sequences = sequences_pair(pairing);
	if (pairing->catalogs[SOURCE]->version == 0 || pairing->catalogs[TARGET]->version == 0)
		return;
	prospect->has_large_objects = !pairing_is_of_schemas(pairing) && large_objects_exist(pairing);
	prospect->has_objects =
		prospect->wants_objects && (prospect->has_large_objects || inventory_has_anything(pairing));

	/* Two schemas share their large objects, unless a table is really another server's. */
	if (prospect->has_large_objects || pairing_is_of_schemas(pairing))
		prospect->large_object_tables =
			tables_with_large_objects(pairing, pairing_is_of_schemas(pairing));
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

/* "sides" is an open object. Options that are not given add nothing, as in 0.1.0's definitions. */
static Jsonb *
finish_definition(JsonBuilder *sides, const JsonbValue *options, const JsonbValue *equality)
{
	static const char *const choosing[] = {"include", "exclude", "schema_map"};

	json_add_bool(sides, "fold_names", row_is(equality, "fold_names"));
	for (size_t i = 0; i < lengthof(choosing); i++)
		json_add_value(sides, choosing[i], json_get(options, choosing[i]));
	return json_finish(sides);
}

/* Large objects are in no schema, so include leaves them in only if a table may refer to them. */
static void
add_large_objects(CatalogMembers *members, const char *set, const Prospect *prospect,
				  const Jsonb *options, DefinitionsWanted wanted)
{
	bool by_default = !json_is_array(json_get(json_root(options), "include")) ||
					  prospect->large_object_tables != NIL;
	const char *hint = prospect->has_large_objects
						   ? "The option large_objects compares them."
						   : "incql.verify_database() compares large objects.";

	if (option_is_on(options, "large_objects", by_default) && prospect->has_large_objects)
		add_member(members, set, "large_objects", with_privileges(prospect->definition, wanted),
				   NULL);
	else if (prospect->large_object_tables != NIL)
		add_omission(members, "large_objects_not_compared",
					 "Not compared: the large objects that these may refer to",
					 prospect->large_object_tables, hint);
	else if (prospect->has_large_objects)
		members->omissions =
			lappend(members->omissions,
					diagnostic("large_objects_not_compared", "Not compared: large objects.", hint));
}

/* What cannot be compared must not seem to have been, so asking for it is an error. */
static void
refuse_options(const Jsonb *options, const char *const *names, const char *detail)
{
	for (; *names != NULL; names++)
		require_valid(!option_is_on(options, *names, false),
					  psprintf("option \"%s\" does not apply here", *names), detail,
					  "Leave it out.");
}

static CatalogMembers
declare_members(const char *set, JsonBuilder *sides, const Jsonb *options, const char *profile,
				bool objects_by_default)
{
	const JsonbValue *equality =
		json_root(profile != NULL ? equality_to_use(NULL, profile) : options);
	DefinitionsWanted wanted = {option_is_on(options, "owners", false),
								option_is_on(options, "grants", false)};
	bool wants_privileges = wanted.owners || wanted.grants;
	Prospect prospect = {
		.definition = finish_definition(sides, json_root(options), equality),
		.binding = binding_for(equality, json_get(json_root(options), "tables")),
		.wants_objects = option_is_on(options, "objects", objects_by_default || wants_privileges)};
	CatalogMembers members = {0};

	require_valid(prospect.wants_objects || !wants_privileges, "the options do not fit together",
				  "Owners and grants are compared with the definitions.", "Leave objects out.");
	sandbox_run(NIL, look_at_catalogs, &prospect);
	if (prospect.sequences.checks != NIL)
		add_member(&members, set, "sequences", prospect.definition, prospect.binding);
	if (prospect.has_objects)
		add_member(&members, set, "objects", with_privileges(prospect.definition, wanted),
				   prospect.binding);
	add_omission(&members, "sequences_not_compared", "Only in the target, and filling no column",
				 sequence_names(prospect.sequences.unchecked), NULL);
	add_large_objects(&members, set, &prospect, options, wanted);
	return members;
}

CatalogMembers
catalog_members_of_schemas(const char *set, const char *source, const char *target,
						   const Jsonb *options, const char *profile)
{
	JsonBuilder sides = {0};

	refuse_options(
		options, (const char *[]){"large_objects", NULL},
		"Large objects belong to a database, and incql.verify_database() compares them.");
	json_begin_object(&sides, NULL);
	json_add_text(&sides, "source", source);
	json_add_text(&sides, "target", target);
	return declare_members(set, &sides, options, profile, false);
}

CatalogMembers
catalog_members_of_databases(const char *set, const char *const servers[SIDES],
							 const Jsonb *options, const char *profile)
{
	bool are_postgres =
		database_open(servers[SOURCE])->is_postgres && database_open(servers[TARGET])->is_postgres;
	JsonBuilder sides = {0};

	if (!are_postgres)
		refuse_options(options,
					   (const char *[]){"objects", "owners", "grants", "large_objects", NULL},
					   "It needs PostgreSQL on both sides.");
	json_begin_object(&sides, NULL);
	json_begin_object(&sides, "servers");
	for_each_side(side)
		json_add_text(&sides, side_names[side], servers[side]);
	json_end(&sides);

	/* These are the assertion's subjects. */
	for_each_side(side)
		json_add_text(&sides, side_names[side],
					  servers[side] != NULL ? psprintf("@%s", quote_identifier(servers[side]))
											: quote_identifier(get_database_name(MyDatabaseId)));

	CatalogMembers members = declare_members(set, &sides, options, profile, are_postgres);

	if (!are_postgres || !option_is_on(options, "objects", true))
		members.omissions =
			lappend(members.omissions,
					diagnostic("objects_not_compared",
							   "Not compared: indexes, constraints and other definitions.", NULL));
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
	MendRequest request = {rows_jsonb(member, 0, 1), rows_jsonb(member, 0, 2), rows_will_change,
						   NIL};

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
	Pairing *pairing = open_pairing(job->definition, job->binding);

	for_each_side(side)
		if (pairing->catalogs[side]->remote != NULL)
			job->servers =
				lappend(job->servers, (void *) remote_state(pairing->catalogs[side]->remote));

	/* Their snapshots may be older than ours, and what has failed since is then out of reach. */
	if (job->servers != NIL)
		failures_load(job, read_moment(read, job));
	return pairing;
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
	const char **snapshots[SIDES] = {&findings->source_snapshot, &findings->target_snapshot};

	for_each_side(side)
	{
		const char *server = server_of(pairing->choice, side);
		const Remote *remote = pairing->catalogs[side]->remote;

		*snapshots[side] = server == NULL
							   ? snapshot_of_reader(findings->read, NULL)
							   : snapshot_of_server(findings->read, server,
													remote != NULL ? remote_state(remote) : NULL);
	}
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
