/*
 * Building and reading jsonb without SQL.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/numeric.h"

#include "common/compat.h"
#include "common/json.h"

static JsonbValue
string_value(const char *string)
{
	return (JsonbValue){.type = jbvString,
						.val.string = {.len = (int) strlen(string), .val = (char *) string}};
}

static void
push_key(JsonBuilder *builder, const char *key)
{
	if (key != NULL)
	{
		JsonbValue value = string_value(key);

		pushJsonbValue(&builder->state, WJB_KEY, &value);
	}
}

void
json_begin_object(JsonBuilder *builder, const char *key)
{
	push_key(builder, key);
	pushJsonbValue(&builder->state, WJB_BEGIN_OBJECT, NULL);
}

void
json_begin_array(JsonBuilder *builder, const char *key)
{
	push_key(builder, key);
	pushJsonbValue(&builder->state, WJB_BEGIN_ARRAY, NULL);
}

void
json_end(JsonBuilder *builder)
{
	bool in_object = builder->state->contVal.type == jbvObject;

	builder->result =
		pushJsonbValue(&builder->state, in_object ? WJB_END_OBJECT : WJB_END_ARRAY, NULL);
}

void
json_add_value(JsonBuilder *builder, const char *key, const JsonbValue *value)
{
	if (value == NULL)
		return;
	push_key(builder, key);
	pushJsonbValue(&builder->state, key != NULL ? WJB_VALUE : WJB_ELEM, (JsonbValue *) value);
}

void
json_add_text(JsonBuilder *builder, const char *key, const char *value)
{
	if (value != NULL)
	{
		JsonbValue string = string_value(value);

		json_add_value(builder, key, &string);
	}
}

void
json_add_texts(JsonBuilder *builder, const char *key, const List *strings)
{
	json_begin_array(builder, key);
	for (int i = 0; i < list_length(strings); i++)
		json_add_text(builder, NULL, list_nth(strings, i));
	json_end(builder);
}

void
json_add_int(JsonBuilder *builder, const char *key, int64 value)
{
	json_add_value(builder, key,
				   &(JsonbValue){.type = jbvNumeric, .val.numeric = int64_to_numeric(value)});
}

void
json_add_bool(JsonBuilder *builder, const char *key, bool value)
{
	json_add_value(builder, key, &(JsonbValue){.type = jbvBool, .val.boolean = value});
}

void
json_add_jsonb(JsonBuilder *builder, const char *key, const Jsonb *value)
{
	json_add_value(builder, key, json_root(value));
}

Jsonb *
json_finish(JsonBuilder *builder)
{
	while (builder->state != NULL)
		json_end(builder);
	return JsonbValueToJsonb(builder->result);
}

JsonbValue *
json_root(const Jsonb *document)
{
	if (document == NULL)
		return NULL;

	JsonbValue *root = palloc(sizeof(JsonbValue));

	if (!JsonbExtractScalar((JsonbContainer *) &document->root, root))
		JsonbToJsonbValue((Jsonb *) document, root);
	return root;
}

bool
json_is_object(const JsonbValue *value)
{
	return value != NULL && value->type == jbvBinary &&
		   JsonContainerIsObject(value->val.binary.data);
}

bool
json_is_array(const JsonbValue *value)
{
	return value != NULL && value->type == jbvBinary &&
		   JsonContainerIsArray(value->val.binary.data);
}

JsonbValue *
json_get(const JsonbValue *object, const char *key)
{
	if (!json_is_object(object))
		return NULL;
	return getKeyJsonValueFromContainer(object->val.binary.data, key, (int) strlen(key), NULL);
}

List *
json_members(const JsonbValue *object)
{
	List *members = NIL;
	JsonbValue key;

	if (!json_is_object(object))
		return NIL;

	JsonbIterator *iterator = JsonbIteratorInit(object->val.binary.data);

	(void) JsonbIteratorNext(&iterator, &key, false);
	while (JsonbIteratorNext(&iterator, &key, true) == WJB_KEY)
	{
		JsonMember *member = palloc(sizeof(JsonMember));

		member->key = json_text(&key);
		(void) JsonbIteratorNext(&iterator, &member->value, true);
		members = lappend(members, member);
	}
	return members;
}

List *
json_elements(const JsonbValue *array)
{
	List *elements = NIL;

	if (!json_is_array(array))
		return NIL;
	for (uint32 i = 0; i < JsonContainerSize(array->val.binary.data); i++)
		elements = lappend(elements, getIthJsonbValueFromContainer(array->val.binary.data, i));
	return elements;
}

char *
json_text(const JsonbValue *value)
{
	if (value == NULL || value->type != jbvString)
		return NULL;
	return pnstrdup(value->val.string.val, value->val.string.len);
}

bool
json_is_true(const JsonbValue *value)
{
	return value != NULL && value->type == jbvBool && value->val.boolean;
}

int64
json_int(const JsonbValue *value, int64 otherwise)
{
	if (value == NULL || value->type != jbvNumeric)
		return otherwise;
	return DatumGetInt64(DirectFunctionCall1(numeric_int8, NumericGetDatum(value->val.numeric)));
}

Jsonb *
json_parse(const char *source)
{
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(source)));
}

char *
json_print(const JsonbValue *value)
{
	Jsonb *document = JsonbValueToJsonb((JsonbValue *) value);

	return JsonbToCString(NULL, &document->root, (int) VARSIZE(document));
}

List *
json_texts(const JsonbValue *array)
{
	List *strings = NIL;
	ListCell *cell;

	foreach(cell, json_elements(array))
		strings = lappend(strings, json_text(lfirst(cell)));
	return strings;
}

double
json_number(const JsonbValue *value, double otherwise)
{
	if (value == NULL || value->type != jbvNumeric)
		return otherwise;
	return DatumGetFloat8(
		DirectFunctionCall1(numeric_float8_no_overflow, NumericGetDatum(value->val.numeric)));
}

Jsonb *
json_concat(const Jsonb *a, const Jsonb *b)
{
	return DatumGetJsonbP(
		DirectFunctionCall2(jsonb_concat, PointerGetDatum(a), PointerGetDatum(b)));
}
