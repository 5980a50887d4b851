/*
 * Whether two sides define their objects alike.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "objects/definitions.h"
#include "objects/queries.h"
#include "types/diagnostics.h"

/* The first version that has the privilege MAINTAIN, which GRANT ALL gives from then on. */
#define MAINTAIN_VERSION 170000

typedef struct Judging
{
	Definitions *result;
	Inventory *inventory;
	DefinitionsWanted wanted;
	List *uncompared;	   /* a kind and a name each */
	List *ignored_columns; /* labels */
} Judging;

static char *
plain_property(const CatalogObject *object, const char *property)
{
	return object != NULL ? row_text(json_get(object->row, "plain"), property) : NULL;
}

static List *
differing_properties(Jsonb *const compared[SIDES])
{
	List *names = NIL;
	ListCell *cell;

	for_each_side(side)
		foreach(cell, json_members(json_root(compared[side])))
		{
			char *name = ((JsonMember *) lfirst(cell))->key;

			if (!same_text(row_text(json_root(compared[SOURCE]), name),
						   row_text(json_root(compared[TARGET]), name)) &&
				strings_position(names, name) < 0)
				names = lappend(names, name);
		}
	return names;
}

/* A waiver then holds for as long as both definitions stay as they are. */
static char *
fingerprint_of(Jsonb *const compared[SIDES])
{
	JsonBuilder both = {0};

	json_begin_object(&both, NULL);
	for_each_side(side)
		json_add_jsonb(&both, side_names[side], compared[side]);

	char *text = json_print(json_root(json_finish(&both)));

	return text_sha256(text, (int) strlen(text));
}

/* A side that lacks the object has NULL. */
static ObjectVerdict *
judge(ObjectVerdict about, Jsonb *const compared[SIDES])
{
	ObjectVerdict *verdict = palloc(sizeof(ObjectVerdict));

	*verdict = about;
	if (compared[SOURCE] == NULL || compared[TARGET] == NULL)
		verdict->status = compared[SOURCE] == NULL ? OBJECT_EXTRA : OBJECT_MISSING;
	else if ((verdict->properties = differing_properties(compared)) != NIL)
		verdict->status = OBJECT_DIFFERS;
	if (verdict->status != OBJECT_SAME)
		verdict->fingerprint = fingerprint_of(compared);
	return verdict;
}

static void
keep(Judging *judging, ObjectVerdict *verdict)
{
	judging->result->verdicts = lappend(judging->result->verdicts, verdict);
}

static Jsonb *
one_property(const char *name, const char *value)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	json_add_text(&builder, name, value);
	return json_finish(&builder);
}

static int
compare_cells(const ListCell *a, const ListCell *b)
{
	return compare_utf8(lfirst(a), lfirst(b));
}

static char *
grants_of(const Pairing *pairing, const CatalogObject *object)
{
	bool has_maintain = Min(pairing->catalogs[SOURCE]->version,
							pairing->catalogs[TARGET]->version) >= MAINTAIN_VERSION;
	List *grants = json_texts(json_get(object->row, "grants"));
	List *distinct = NIL;
	ListCell *cell;

	require_sound_answer(!list_member_ptr(grants, NULL));

	/* Several roles may have granted the same. */
	list_sort(grants, compare_cells);
	foreach(cell, grants)
		if ((has_maintain || strncmp(lfirst(cell), "MAINTAIN ", strlen("MAINTAIN ")) != 0) &&
			(distinct == NIL || strcmp(llast(distinct), lfirst(cell)) != 0))
			distinct = lappend(distinct, lfirst(cell));
	return strings_join(distinct, ", ");
}

/* "aspect" is "owner" or "grants". */
static void
judge_privileges(Judging *judging, const ObjectVerdict *of_object, const char *aspect)
{
	ObjectVerdict about = {.kind = aspect,
						   .label = psprintf("%s %s", of_object->kind, of_object->label)};

	for_each_side(side)
	{
		const CatalogObject *object = about.objects[side] = of_object->objects[side];

		if (object == NULL || json_get(object->row, aspect) == NULL)
			return;
		about.shown[side] = one_property(
			aspect, strcmp(aspect, "owner") == 0 ? row_text(object->row, aspect)
												 : grants_of(judging->inventory->pairing, object));
	}
	keep(judging, judge(about, about.shown));
}

/* By their runs of digits, so that 1.10 comes after 1.9. */
static bool
is_later_version(const char *later, const char *earlier)
{
	while (isdigit((unsigned char) *later) && isdigit((unsigned char) *earlier))
	{
		char *rests[2];
		long numbers[2] = {strtol(later, &rests[0], 10), strtol(earlier, &rests[1], 10)};

		if (numbers[0] != numbers[1])
			return numbers[0] > numbers[1];
		later = rests[0] + (*rests[0] == '.');
		earlier = rests[1] + (*rests[1] == '.');
	}
	return isdigit((unsigned char) *later) && *earlier == '\0';
}

/*
 * A restore installs the newest version that the target has, so a later one is no fault. Nor is an
 * extension that has stayed in its schema, where the options map that to another.
 */
static Jsonb *
extension_as_expected(const Pairing *pairing, ObjectVerdict *about)
{
	const char *schema = plain_property(about->objects[SOURCE], "schema");
	const char *version = row_required(json_get(about->objects[SOURCE]->row, "plain"), "version");
	const char *later = plain_property(about->objects[TARGET], "version");

	if (!same_text(schema, plain_property(about->objects[TARGET], "schema")))
		schema = pairing_target_schema(pairing, SOURCE, schema);
	if (later != NULL && is_later_version(later, version))
	{
		about->remark = diagnostic(
			"extension_newer",
			psprintf("The source has version %s, and the target has %s.", version, later), NULL);
		version = later;
	}
	return json_concat(one_property("schema", schema), one_property("version", version));
}

/* The target may have more, and this database needs a wrapper to reach the other. */
static bool
is_needless_extension(const Pairing *pairing, const CatalogObject *object)
{
	return object_is(object, "extension") && object->partner == NULL &&
		   (object->side == TARGET || (pairing->catalogs[SOURCE]->remote == NULL &&
									   strcmp(object->name, "postgres_fdw") == 0));
}

static bool
is_ignored_column(const Pairing *pairing, const CatalogObject *object)
{
	if (object->parent == NULL || object->parent->partner == NULL || object->partner != NULL ||
		!object_is(object, "column"))
		return false;

	const CatalogObject *table = object->side == SOURCE ? object->parent : object->parent->partner;
	bool folds = pairing_folds_columns(pairing, table->schema, table->name);
	ListCell *cell;

	foreach(cell,
			json_texts(pairing_table_option(pairing, table->schema, table->name, "ignore_columns")))
		if (strcmp(NAMES_KEY(folds, lfirst(cell)), NAMES_KEY(folds, object->name)) == 0)
			return true;
	return false;
}

/* Between two schemas, a foreign table is the way to a table, and not the thing that was copied. */
static bool
is_behind_wrapper(const Pairing *pairing, const CatalogObject *object)
{
	return pairing_is_of_schemas(pairing) && object->partner != NULL &&
		   (plain_property(object, "server") != NULL ||
			plain_property(object->partner, "server") != NULL);
}

static void
judge_definition(Judging *judging, const CatalogObject *object, ObjectVerdict about)
{
	Jsonb *compared[SIDES] = {NULL, NULL};

	for_each_side(side)
		if (about.objects[side] != NULL)
			compared[side] = object_compared(judging->inventory, about.objects[side]);
	if (object_is(object, "extension"))
		compared[SOURCE] = extension_as_expected(judging->inventory->pairing, &about);

	/* UTF8 holds the text of any other encoding. */
	if (compared[SOURCE] != NULL &&
		same_text(plain_property(about.objects[TARGET], "encoding"), "UTF8"))
		compared[SOURCE] = json_concat(compared[SOURCE], one_property("encoding", "UTF8"));
	if (object->partner != NULL && object->is_renamed)
		about.remark = diagnostic(
			"object_renamed", psprintf("The target calls it \"%s\".", object->partner->name), NULL);

	ObjectVerdict *verdict = judge(about, compared);

	for_each_side(side)
		if (verdict->status != OBJECT_SAME && about.objects[side] != NULL)
			verdict->shown[side] = object_shown(about.objects[side]);
	if (verdict->status != OBJECT_SAME || !object_is(object, "column"))
		keep(judging, verdict);
}

static void
judge_object(Judging *judging, const CatalogObject *object)
{
	const Pairing *pairing = judging->inventory->pairing;
	const CatalogObject *parent = object->parent;

	if (parent != NULL && (parent->partner == NULL || is_behind_wrapper(pairing, parent)))
		return;

	ObjectVerdict about = {.kind = object->kind, .label = object_label(judging->inventory, object)};

	/* A scope has the source's names, as far as there are any. */
	if (parent != NULL && parent->side == TARGET)
		about.label = psprintf("%s.%s", object_label(judging->inventory, parent->partner),
							   label_part(object->name));
	about.objects[object->side] = object;
	if (object->partner != NULL)
		about.objects[TARGET] = object->partner;

	if (is_behind_wrapper(pairing, object))
	{
		ObjectVerdict *verdict = palloc(sizeof(ObjectVerdict));

		*verdict = about;
		verdict->status = OBJECT_BEHIND_WRAPPER;
		keep(judging, verdict);
		return;
	}
	if (is_ignored_column(pairing, object))
		judging->ignored_columns = lappend(judging->ignored_columns, (char *) about.label);
	else if (is_needless_extension(pairing, object) ||
			 (object->partner != NULL && row_is(object->row, "is_opaque")))
		judging->uncompared =
			lappend(judging->uncompared, psprintf("%s %s", about.kind, about.label));
	else
		judge_definition(judging, object, about);
	if (judging->wanted.owners)
		judge_privileges(judging, &about, "owner");
	if (judging->wanted.grants)
		judge_privileges(judging, &about, "grants");
}

static void
add_omission(Judging *judging, const char *code, const char *lead, List *names)
{
	list_sort(names, compare_cells);
	if (names != NIL)
		judging->result->omissions = lappend(
			judging->result->omissions, diagnostic_of_names(code, lead, "objects", names, NULL));
}

static void
name_omissions(Judging *judging)
{
	const Pairing *pairing = judging->inventory->pairing;
	DefinitionsWanted wanted = judging->wanted;
	ListCell *cell;

	foreach(cell, pairing_is_of_schemas(pairing)
					  ? NIL
					  : catalog_rows(pairing->catalogs[SOURCE], uncompared_query, NULL))
		judging->uncompared =
			lappend(judging->uncompared, psprintf("%s %s", row_required(lfirst(cell), "kind"),
												  row_required(lfirst(cell), "name")));
	judging->result->omissions = list_make1(diagnostic(
		"properties_not_compared",
		psprintf("Not compared: %s%scomments, storage, the order of columns, a sequence's start "
				 "and cache, and a function's cost.",
				 wanted.owners ? "" : "owners, ", wanted.grants ? "" : "grants, "),
		wanted.owners && wanted.grants ? NULL : "The options owners and grants add those."));
	add_omission(judging, "objects_not_compared", "Not compared", judging->uncompared);
	add_omission(judging, "objects_left_out", "Left out by include or exclude",
				 judging->inventory->left_out);
	add_omission(judging, "ignored_columns_not_compared", "Ignored, and on one side only",
				 judging->ignored_columns);
}

static int
compare_verdicts(const ListCell *a, const ListCell *b)
{
	const ObjectVerdict *first = lfirst(a);
	const ObjectVerdict *second = lfirst(b);
	int order = strcmp(first->kind, second->kind);

	if (order == 0)
		order = compare_utf8(first->label, second->label);
	return order != 0 ? order
					  : (first->objects[SOURCE] == NULL) - (second->objects[SOURCE] == NULL);
}

Definitions *
definitions_compare(const Pairing *pairing, DefinitionsWanted wanted)
{
	Definitions *result = palloc0(sizeof(Definitions));
	Judging judging = {.result = result, .inventory = inventory_take(pairing), .wanted = wanted};
	ListCell *cell;

	result->inventory = judging.inventory;
	for_each_side(side)
		foreach(cell, judging.inventory->objects[side])
		{
			const CatalogObject *object = lfirst(cell);

			CHECK_FOR_INTERRUPTS();
			if (side == SOURCE || object->partner == NULL)
				judge_object(&judging, object);
		}
	list_sort(result->verdicts, compare_verdicts);
	name_omissions(&judging);
	return result;
}
