/*
 * The objects that two sides define, each with its partner on the other side.
 *
 * A definition names other objects, and can be compared only once it is known what those are on the
 * target. So objects are paired in rounds: relations and types, then their columns, then sequences,
 * and then all the rest.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "objects/canonical.h"
#include "objects/inventory.h"
#include "objects/queries.h"

/* Printing a view locks every relation that it names. This many leave room in the lock table. */
#define BATCH_SIZE 100

typedef struct Reading
{
	Inventory *inventory;
	SideIndex side;
	InternTable *parents; /* CatalogObject by schema and name */
} Reading;

/* How a round makes keys. */
typedef struct Round
{
	Inventory *inventory;
	bool folds;
} Round;

static bool
is_one_of(const CatalogObject *object, const char *const *kinds)
{
	while (*kinds != NULL && !object_is(object, *kinds))
		kinds++;
	return *kinds != NULL;
}

/* These share one namespace, since each relation has a row type. */
static bool
can_have_parts(const CatalogObject *object)
{
	return is_one_of(object, (const char *[]){"table", "view", "materialized_view", "domain",
											  "enum", "type", NULL});
}

static bool
is_chosen(Reading *reading, const char *schema, const char *name, const List *wholes)
{
	Inventory *inventory = reading->inventory;
	const Pairing *pairing = inventory->pairing;

	if (pairing_chooses_part(pairing, reading->side, schema, name, wholes))
		return true;
	if (reading->side == SOURCE && name[0] != '\0' &&
		pairing_covers_schema(pairing, SOURCE, schema))
		inventory->left_out =
			lappend(inventory->left_out, pairing_label(pairing, SOURCE, schema, label_part(name)));
	return false;
}

static void
add_object(Reading *reading, const JsonbValue *row)
{
	CatalogObject *object = palloc(sizeof(CatalogObject));
	const char *parent = row_text(row, "parent");
	List **objects = &reading->inventory->objects[reading->side];

	*object = (CatalogObject){.side = reading->side,
							  .row = row,
							  .kind = row_required(row, "kind"),
							  .schema = row_text(row, "schema"),
							  .name = row_required(row, "name")};

	require_sound_answer(
		(parent != NULL) ==
			is_one_of(object, (const char *[]){"column", "constraint", "index", "trigger", "policy",
											   "rule", "statistics", NULL}) &&
		(object->schema != NULL ||
		 is_one_of(object,
				   (const char *[]){"extension", "cast", "event_trigger", "collation", NULL})));
	if (is_one_of(object, (const char *[]){"constraint", "index", NULL}))
		(void) row_required(json_get(row, "sql"), "definition");

	/* The printing functions read the newest catalog, and give NULL for what is gone from it. */
	if (same_text(row_text(json_get(row, "sql"), "definition"), ""))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("%s \"%s\" was dropped while the %s's definitions were being read",
					   object->kind, object->name, side_names[object->side]),
				errhint("Run the check again."));
	if (parent != NULL)
		object->parent = keyed_get(reading->parents, NAMES_KEY(false, object->schema, parent));
	if (can_have_parts(object))
		keyed_put(reading->parents, NAMES_KEY(false, object->schema, object->name), object);
	if (parent == NULL || object->parent != NULL)
		*objects = lappend(*objects, object);
}

static void
read_in_batches(Reading *reading, const BatchedQueries *queries)
{
	Catalog *catalog = reading->inventory->pairing->catalogs[reading->side];
	List *ids = NIL;
	ListCell *cell;

	foreach(cell, catalog_rows(catalog, queries->listing, NULL))
		if (is_chosen(reading, row_required(lfirst(cell), "schema"),
					  row_required(lfirst(cell), "name"),
					  json_elements(json_get(lfirst(cell), "wholes"))))
			ids = lappend(ids, row_required(lfirst(cell), "id"));
	for (int first = 0; first < list_length(ids); first += BATCH_SIZE)
	{
		List *batch = NIL;

		for (int i = first; i < Min(first + BATCH_SIZE, list_length(ids)); i++)
			batch = lappend(batch, list_nth(ids, i));
		for (const char *const *sql = queries->describing; *sql != NULL; sql++)
			foreach(cell, catalog_rows(catalog, *sql, remote_array(batch)))
				add_object(reading, lfirst(cell));
	}
}

static bool
is_row_chosen(Reading *reading, const JsonbValue *row)
{
	const Pairing *pairing = reading->inventory->pairing;
	const char *kind = row_required(row, "kind");
	const char *schema = row_text(row, "schema");
	const char *name = row_required(row, "name");

	if (row_text(row, "parent") != NULL)
		return true;

	/* An extension is chosen by the schema that it is in, which may be another on the target. */
	if (strcmp(kind, "extension") == 0)
		return !pairing_is_of_schemas(pairing) &&
			   (reading->side == TARGET ||
				is_chosen(reading, row_text(json_get(row, "plain"), "schema"), name, NIL));

	/* Where schema_map puts two schemas into one, that stands for the one that it names. */
	if (strcmp(kind, "schema") == 0 && reading->side == SOURCE && schema != NULL &&
		strcmp(
			pairing_source_schema(pairing, TARGET, pairing_target_schema(pairing, SOURCE, schema)),
			schema) != 0)
		return false;
	return is_chosen(reading, schema, name, NIL);
}

static void
read_side(Inventory *inventory, SideIndex side)
{
	Reading reading = {inventory, side, intern_create()};
	ListCell *cell;

	read_in_batches(&reading, &relation_queries);
	read_in_batches(&reading, &routine_queries);
	for (const char *const *sql = other_queries; *sql != NULL; sql++)
		foreach(cell, catalog_rows(inventory->pairing->catalogs[side], *sql, NULL))
			if (is_row_chosen(&reading, lfirst(cell)))
				add_object(&reading, lfirst(cell));
}

char *
object_label(const Inventory *inventory, const CatalogObject *object)
{
	const char *arguments = row_text(object->row, "arguments");

	if (object->parent != NULL)
		return psprintf("%s.%s", object_label(inventory, object->parent), label_part(object->name));
	if (object_is(object, "schema"))
		return pstrdup(pairing_source_schema(inventory->pairing, object->side, object->schema));

	char *label =
		pairing_label(inventory->pairing, object->side, object->schema, label_part(object->name));

	return arguments != NULL ? psprintf("%s(%s)", label, arguments) : label;
}

static char *
in_targets_terms(Inventory *inventory, const CatalogObject *object, char *sql, bool has_columns)
{
	const CatalogObject *table = object->parent != NULL ? object->parent : object;

	if (sql == NULL || object->side == TARGET)
		return sql;
	return translate_sql(&inventory->translation, sql, has_columns ? table->counterpart : NULL);
}

char *
object_sql(Inventory *inventory, const CatalogObject *object, const char *property)
{
	return in_targets_terms(inventory, object, row_text(json_get(object->row, "sql"), property),
							strcmp(property, "type") != 0);
}

static void
add_as_text(JsonBuilder *builder, const JsonbValue *properties)
{
	ListCell *cell;

	foreach(cell, json_members(properties))
	{
		JsonMember *member = lfirst(cell);

		if (member->value.type != jbvNull)
			json_add_text(builder, member->key,
						  member->value.type == jbvString ? json_text(&member->value)
														  : json_print(&member->value));
	}
}

Jsonb *
object_shown(const CatalogObject *object)
{
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	add_as_text(&builder, json_get(object->row, "plain"));
	add_as_text(&builder, json_get(object->row, "sql"));
	return json_finish(&builder);
}

Jsonb *
object_compared(Inventory *inventory, const CatalogObject *object)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql definition", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(memory);
	JsonBuilder builder = {0};
	ListCell *cell;

	json_begin_object(&builder, NULL);
	add_as_text(&builder, json_get(object->row, "plain"));
	foreach(cell, json_members(json_get(object->row, "sql")))
	{
		const char *property = ((JsonMember *) lfirst(cell))->key;
		const char *sql = object_sql(inventory, object, property);

		if (sql != NULL)
			json_add_text(&builder, property, canonical_sql(sql, inventory->pairing->fold_names));
	}

	Jsonb *compared = json_finish(&builder);

	MemoryContextSwitchTo(outer);
	compared = DatumGetJsonbPCopy(PointerGetDatum(compared));
	MemoryContextDelete(memory);
	return compared;
}

/* What its name must be unique within, in the target's terms. NULL if that has no partner. */
static char *
container_key(const Inventory *inventory, const CatalogObject *object)
{
	const CatalogObject *parent = object->parent;

	if (parent == NULL)
		return NAMES_KEY(false, object->kind,
						 pairing_target_schema(inventory->pairing, object->side, object->schema));
	if (parent->partner == NULL)
		return NULL;
	if (parent->side == SOURCE)
		parent = parent->partner;
	return NAMES_KEY(false, object->kind, parent->schema, parent->name);
}

static const CatalogObject *
table_on_source(const CatalogObject *column)
{
	return column->side == SOURCE ? column->parent : column->parent->partner;
}

static char *
key_by_name(const void *item, const void *argument)
{
	const CatalogObject *object = item;
	const Round *round = argument;
	const Pairing *pairing = round->inventory->pairing;
	char *container = container_key(round->inventory, object);
	char *arguments =
		in_targets_terms(round->inventory, object, row_text(object->row, "arguments"), false);

	if (container == NULL)
		return NULL;
	if (round->folds && !(object_is(object, "column")
							  ? pairing_folds_columns(pairing, table_on_source(object)->schema,
													  table_on_source(object)->name)
							  : pairing->fold_names))
		return NULL;
	return NAMES_KEY(false, container, round->folds ? name_key_folded(object->name) : object->name,
					 arguments != NULL ? canonical_sql(arguments, round->folds) : NULL);
}

static char *
key_by_column_map(const void *item, const void *inventory)
{
	const CatalogObject *column = item;
	char *container = container_key(inventory, column);
	const char *name = column->name;

	if (container != NULL && column->side == SOURCE)
		name = row_text(pairing_table_option(((const Inventory *) inventory)->pairing,
											 column->schema, column->parent->name, "column_map"),
						name);
	return container != NULL && name != NULL ? NAMES_KEY(false, container, name) : NULL;
}

/* The server makes these names up, and another history gives other names. */
static char *
key_by_definition(const void *item, const void *argument)
{
	const CatalogObject *object = item;
	Inventory *inventory = ((const Round *) argument)->inventory;
	char *container = container_key(inventory, object);
	const char *identity = is_one_of(object, (const char *[]){"index", "constraint", NULL})
							   ? object_sql(inventory, object, "definition")
							   : object_sql(inventory, object, "owned by");

	if (container == NULL || identity == NULL)
		return NULL;
	return NAMES_KEY(false, container, canonical_sql(identity, inventory->pairing->fold_names));
}

static Counterpart *
counterpart_of(const Inventory *inventory, const CatalogObject *object)
{
	Counterpart *counterpart = palloc(sizeof(Counterpart));
	const CatalogObject *there = object->partner != NULL ? object->partner : object;

	*counterpart = (Counterpart){
		.schema = pairing_target_schema(inventory->pairing, there->side, there->schema),
		.name = there->name,
		.is_missing = object->partner == NULL};
	return counterpart;
}

static void
note_counterpart(Inventory *inventory, CatalogObject *object)
{
	if (object_is(object, "column"))
	{
		Counterpart *table = object->parent->counterpart;

		if (object->parent->partner == NULL ||
			(object->partner != NULL && strcmp(object->name, object->partner->name) == 0))
			return;
		if (table->columns == NULL)
			table->columns = intern_create();
		keyed_put(table->columns, object->name, counterpart_of(inventory, object));
	}
	else if (object->parent == NULL && object->schema != NULL)
	{
		char *key = NAMES_KEY(false, object->schema, object->name);

		/* A function may have the name of a table, which has come first. */
		object->counterpart = counterpart_of(inventory, object);
		if (keyed_get(inventory->translation.objects, key) == NULL)
			keyed_put(inventory->translation.objects, key, object->counterpart);
	}
}

static int
round_of(const CatalogObject *object)
{
	return can_have_parts(object)		   ? 0
		   : object_is(object, "column")   ? 1
		   : object_is(object, "sequence") ? 2
		   : object->parent == NULL		   ? 3
										   : 4;
}

#define ROUNDS 5

static void
pair_round(Inventory *inventory, int number)
{
	List *items[SIDES] = {NIL, NIL};
	ListCell *cell;

	for_each_side(side)
		foreach(cell, inventory->objects[side])
			if (round_of(lfirst(cell)) == number)
				items[side] = lappend(items[side], lfirst(cell));
	if (items[SOURCE] != NIL && object_is(linitial(items[SOURCE]), "column"))
		pair_by_key(items, key_by_column_map, inventory);
	pair_by_key(items, key_by_name, &(Round){inventory, false});
	pair_by_key(items, key_by_name, &(Round){inventory, true});
	foreach(cell, items[SOURCE])
		((CatalogObject *) lfirst(cell))->is_renamed =
			((CatalogObject *) lfirst(cell))->partner == NULL;
	pair_by_key(items, key_by_definition, &(Round){inventory, false});
	foreach(cell, items[SOURCE])
	{
		CatalogObject *object = lfirst(cell);

		object->is_renamed &= object->partner != NULL;
		note_counterpart(inventory, object);
	}
}

/* What an extension has made is wherever the target has that extension, whatever the options map.
 */
static void
note_extension_members(Inventory *inventory)
{
	Catalog *const *catalogs = inventory->pairing->catalogs;
	InternTable *schemas = intern_create();
	ListCell *cell;

	foreach(cell, catalog_rows(catalogs[TARGET], extension_members_query, NULL))
		keyed_put(schemas,
				  NAMES_KEY(false, row_required(lfirst(cell), "extension"),
							row_required(lfirst(cell), "name")),
				  row_required(lfirst(cell), "schema"));
	foreach(cell, catalog_rows(catalogs[SOURCE], extension_members_query, NULL))
	{
		char *schema = row_required(lfirst(cell), "schema");
		char *name = row_required(lfirst(cell), "name");
		char *there =
			keyed_get(schemas, NAMES_KEY(false, row_required(lfirst(cell), "extension"), name));
		char *key = NAMES_KEY(false, schema, name);

		if (keyed_get(inventory->translation.objects, key) != NULL)
			continue;

		Counterpart *member = palloc(sizeof(Counterpart));

		*member = (Counterpart){there != NULL ? there : schema, name, there == NULL, NULL};
		keyed_put(inventory->translation.objects, key, member);
	}
}

Inventory *
inventory_take(const Pairing *pairing)
{
	Inventory *inventory = palloc(sizeof(Inventory));

	*inventory = (Inventory){pairing, .translation = {pairing, intern_create(), false}};
	for_each_side(side)
		read_side(inventory, side);
	pair_round(inventory, 0);
	note_extension_members(inventory);
	for (int number = 1; number < ROUNDS; number++)
		pair_round(inventory, number);
	return inventory;
}

bool
inventory_has_anything(const Pairing *pairing)
{
	ListCell *cell;

	for (const char *const *sql = contents_queries; *sql != NULL; sql++)
		for_each_side(side)
			foreach(cell, catalog_rows(pairing->catalogs[side], *sql, NULL))
				if (pairing_chooses(pairing, side, row_required(lfirst(cell), "schema"),
									row_required(lfirst(cell), "name")))
					return true;
	return false;
}
