/*
 * A difference as JSON.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/bytes.h"
#include "common/json.h"
#include "common/subtransaction.h"
#include "compare/shown.h"
#include "compare/sources.h"
#include "digest/spell.h"

/* A jsonb holds 256 MB. This leaves room for the columns' names and for stand-ins. */
#define ROW_BYTES ((int64) JENTRY_OFFLENMASK - 1024 * 1024)

/* Below this size, no built-in type's JSON or text can outgrow a jsonb. */
#define SURELY_FITS 4096

typedef enum Form
{
	AS_JSON,
	AS_TEXT,
} Form;

typedef struct Conversion
{
	Value value;
	Form form;
	JsonbValue *result;
} Conversion;

static JsonbValue *
string_value(const char *string)
{
	JsonbValue *value = palloc(sizeof(JsonbValue));

	*value = (JsonbValue){.type = jbvString,
						  .val.string = {.len = (int) strlen(string), .val = (char *) string}};
	return value;
}

static int64
size_of(const JsonbValue *value)
{
	return value->type == jbvString	   ? value->val.string.len
		   : value->type == jbvBinary  ? value->val.binary.len
		   : value->type == jbvNumeric ? (int) VARSIZE(value->val.numeric)
									   : 0;
}

static int64
stored_size(Value value)
{
	return get_typlen(value.type) == -1 ? (int64) toast_raw_datum_size(value.datum) : 0;
}

static void
convert(void *argument)
{
	Conversion *conversion = argument;
	Value value = conversion->value;
	FmgrInfo to_jsonb;

	/* The JSON of these is their text, which is to be had with fewer copies. */
	if (conversion->form == AS_TEXT || value.type == TEXTOID || value.type == VARCHAROID ||
		value.type == BYTEAOID)
	{
		conversion->result = string_value(value_output(value));
		return;
	}
	fmgr_info(F_TO_JSONB, &to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID,
											 list_make1(makeNullConst(value.type, -1, InvalidOid)),
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &to_jsonb);
	conversion->result = json_root(DatumGetJsonbP(FunctionCall1(&to_jsonb, value.datum)));
}

/*
 * An extension's cast to json may refuse a value, as PostGIS's does a curve, and json holds more
 * than jsonb can. Either may lie inside an array or a composite.
 */
static bool
may_raise(Value value, Form form)
{
	return stored_size(value) > SURELY_FITS ||
		   (form == AS_JSON && (value.type >= FirstGenbkiObjectId || value.type == JSONOID ||
								value.type == JSONARRAYOID || value.type == RECORDOID ||
								value.type == RECORDARRAYOID));
}

/* NULL if the value has no such form within so many bytes. */
static JsonbValue *
value_in_form(Value value, Form form, int64 room)
{
	Conversion conversion = {.value = value, .form = form};

	if (value.isnull)
		return palloc0(sizeof(JsonbValue));
	if (stored_size(value) > room)
		return NULL;
	if (may_raise(value, form))
		(void) run_in_subtransaction(convert, &conversion);
	else
		convert(&conversion);
	if (conversion.result == NULL && form == AS_JSON)
		return value_in_form(value, AS_TEXT, room);
	return conversion.result != NULL && size_of(conversion.result) <= room ? conversion.result
																		   : NULL;
}

/* A value that PostgreSQL cannot hold is shown as its own engine has it. */
static JsonbValue *
side_in_form(const Difference *difference, SideIndex side, int place, Form form, int64 room)
{
	Value value = difference_value(difference, side, place);
	char *original =
		value.isnull || get_typlen(value.type) < 0
			? NULL
			: source_original(difference->comparison->sides[side].reader, value.type, value.datum);

	return original != NULL ? string_value(original) : value_in_form(value, form, room);
}

/* From the encoding that was compared, which is different wherever the values are. */
static JsonbValue *
stand_in(const Record *row, int place)
{
	Fields values = row->values;
	Field field = field_next(&values);

	for (int i = 0; i < place; i++)
		field = field_next(&values);
	if (field.tag == TAG_HASHED)
		return string_value(psprintf("(a long value with the hash %s)",
									 hex_string(field.payload.at, fields_length(field.payload))));
	return field.tag == TAG_NULL ? palloc0(sizeof(JsonbValue)) : string_value(spell_field(field));
}

static bool
look_alike(JsonbValue *const values[SIDES])
{
	if (values[SOURCE] == NULL || values[TARGET] == NULL ||
		values[SOURCE]->type != values[TARGET]->type)
		return false;
	if (values[SOURCE]->type == jbvString)
		return fields_equal(FIELDS(values[SOURCE]->val.string.val, values[SOURCE]->val.string.len),
							FIELDS(values[TARGET]->val.string.val, values[TARGET]->val.string.len));
	return compareJsonbContainers(&JsonbValueToJsonb(values[SOURCE])->root,
								  &JsonbValueToJsonb(values[TARGET])->root) == 0;
}

/*
 * JSON loses an array's bounds, and has one null. Text is the same for a real and for the double
 * precision that is near it. So a changed column goes on to the next form until the two differ.
 */
static void
show_column(const Difference *difference, int place, Form form, const bool wanted[SIDES],
			const int64 room[SIDES], JsonbValue *shown[SIDES])
{
	for_each_side(side)
		shown[side] = wanted[side] ? side_in_form(difference, side, place, form, room[side]) : NULL;

	bool are_alike = bms_is_member(place, difference->changed) && look_alike(shown);

	if (are_alike && form == AS_JSON)
		show_column(difference, place, AS_TEXT, wanted, room, shown);
	else
		for_each_side(side)
			if (wanted[side] && (are_alike || shown[side] == NULL))
				shown[side] = stand_in(difference->rows[side], place);
}

/* With no places, every column. */
static Shown
show(const Difference *difference, const Bitmapset *places, Form form, const bool wanted[SIDES])
{
	JsonBuilder builders[SIDES] = {0};
	int64 room[SIDES] = {ROW_BYTES, ROW_BYTES};
	Shown shown = {0};
	ListCell *cell;

	for_each_side(side)
		json_begin_object(&builders[side], NULL);
	foreach(cell, difference->comparison->values)
	{
		JsonbValue *values[SIDES];

		if (places != NULL && !bms_is_member(foreach_current_index(cell), places))
			continue;
		show_column(difference, foreach_current_index(cell), form, wanted, room, values);
		for_each_side(side)
			if (wanted[side])
			{
				json_add_value(&builders[side], ((Output *) lfirst(cell))->name, values[side]);
				room[side] -= size_of(values[side]);
			}
	}
	for_each_side(side)
		if (wanted[side])
			shown.sides[side] = json_finish(&builders[side]);
	return shown;
}

Shown
show_rows(const Difference *difference)
{
	return show(difference, NULL, AS_JSON,
				(bool[]){difference->rows[SOURCE] != NULL, difference->rows[TARGET] != NULL});
}

Shown
show_changes(const Difference *difference)
{
	return show(difference, difference->changed, AS_TEXT,
				(bool[]){difference->rows[SOURCE] != NULL, difference->rows[TARGET] != NULL});
}

Jsonb *
show_key(const Difference *difference)
{
	SideIndex side = difference->rows[SOURCE] != NULL ? SOURCE : TARGET;
	Bitmapset *places = NULL;
	ListCell *cell;

	foreach(cell, difference->comparison->values)
		if (((Output *) lfirst(cell))->is_key)
			places = bms_add_member(places, foreach_current_index(cell));
	if (places == NULL)
		return NULL;
	return show(difference, places, AS_JSON, (bool[]){side == SOURCE, side == TARGET}).sides[side];
}

List *
show_changed_columns(const Difference *difference)
{
	List *names = NIL;

	for (int place = -1; (place = bms_next_member(difference->changed, place)) >= 0;)
		names = lappend(names, ((Output *) list_nth(difference->comparison->values, place))->name);
	return names;
}
