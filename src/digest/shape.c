/*
 * What a list of values means to a comparison.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "common/json.h"
#include "digest/shape.h"
#include "digest/spell.h"
#include "types/scope.h"

static void
require_fit(bool condition)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the description of a row does not fit its values"),
				errdetail("This function is for incql.verify() and incql.diff() to call."),
				errhint("Use incql.digest_agg() for a digest of your own."));
}

static ArgList
arg_list_create(int capacity)
{
	return (ArgList){0, palloc(sizeof(ShapeArg) * capacity), row_encoder_create(capacity)};
}

static void
add_arg(ArgList *list, ShapeArg arg)
{
	list->items[list->count++] = arg;
	row_encoder_add(list->encoder, arg.position, arg.encoder);
}

static void
describe_args(Shape *shape, List *args, int count, const Oid *types)
{
	require_fit(list_length(args) == count);
	shape->partitions = arg_list_create(count);
	shape->keys = arg_list_create(count);
	shape->values = arg_list_create(count);
	for (int i = 0; i < count; i++)
	{
		const JsonbValue *described = list_nth(args, i);
		Rules rules = rules_from_json(described);
		ShapeArg arg = {i, NULL, json_text(json_get(described, "partition")),
						get_typbyval(types[i])};

		if (json_is_true(json_get(described, "packed")))
			require_fit(types[i] == BYTEAOID && arg.name == NULL);
		else
			arg.encoder = encoder_create(types[i], &rules);
		if (arg.name != NULL)
			add_arg(&shape->partitions, arg);
		if (json_is_true(json_get(described, "key")))
			add_arg(&shape->keys, arg);
		if (json_is_true(json_get(described, "value")))
			add_arg(&shape->values, arg);
	}
}

static InternTable *
string_set(const JsonbValue *array)
{
	InternTable *set = json_is_array(array) ? intern_create() : NULL;
	ListCell *cell;

	foreach(cell, json_elements(array))
	{
		char *string = json_text(lfirst(cell));

		CHECK_FOR_INTERRUPTS();
		require_fit(string != NULL);
		(void) intern_string(set, string);
	}
	return set;
}

/* It overwrites the text. */
static void
add_hex_key(KeySet *set, char *hex, size_t length)
{
	CHECK_FOR_INTERRUPTS();
	(void) key_set_add(set, hex, (int) hex_decode(hex, length, hex));
}

static KeySet *
keys_to_skip(const JsonbValue *given)
{
	char *joined = json_text(given);
	List *listed = json_elements(given);
	int count = list_length(listed);
	ListCell *cell;

	if (joined == NULL && listed == NIL)
		return NULL;
	for (const char *at = joined; at != NULL && *at != '\0'; at++)
		count += *at == ' ';

	KeySet *set = key_set_create(count);

	for (char *at = joined, *end; at != NULL && (end = strchr(at, ' ')) != NULL; at = end + 1)
		add_hex_key(set, at, end - at);
	foreach(cell, listed)
	{
		const JsonbValue *hex = lfirst(cell);

		require_fit(hex->type == jbvString);
		add_hex_key(set, json_text(hex), hex->val.string.len);
	}
	return set;
}

Shape *
shape_create(const Jsonb *description, int count, const Oid *types)
{
	JsonbValue *root = json_root(description);
	const char *salt = json_text(json_get(root, "salt"));
	Shape *shape = palloc0(sizeof(Shape));

	describe_args(shape, json_elements(json_get(root, "args")), count, types);
	shape->integer_key = json_is_true(json_get(root, "integer_key"));
	shape->count_only = json_is_true(json_get(root, "count_only"));
	shape->sketch_cells = json_int(json_get(root, "sketch_cells"), 0);
	shape->buckets = json_int(json_get(root, "buckets"), 0);
	shape->sample = json_int(json_get(root, "sample"), PG_INT64_MAX);
	shape->only = string_set(json_get(root, "only"));
	shape->skip_keys = keys_to_skip(json_get(root, "skip_keys"));
	require_fit(shape->buckets >= 0 && shape->buckets <= PG_INT32_MAX &&
				(!shape->integer_key || shape->keys.count == 1));

	/* On another server, the column may have another type than it is declared with. */
	shape->locates_by_integer = shape->integer_key && shape->keys.items[0].encoder != NULL &&
								shape->keys.items[0].encoder->integer_tag == TAG_INTEGER;

	initStringInfo(&shape->partition);
	initStringInfo(&shape->key);
	initStringInfo(&shape->row);
	if (salt != NULL)
		encode_text(salt, (int) strlen(salt), &shape->row);
	shape->salt_length = shape->row.len;
	return shape;
}

Shape *
shape_of_first_call(FunctionCallInfo fcinfo, int first)
{
	MemoryContext outer = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Oid types[FUNC_MAX_ARGS];

	require_fit(!PG_ARGISNULL(first - 1));
	for (int i = first; i < PG_NARGS(); i++)
		types[i - first] = get_fn_expr_argtype(fcinfo->flinfo, i);
	fcinfo->flinfo->fn_extra =
		shape_create(PG_GETARG_JSONB_P(first - 1), PG_NARGS() - first, types);
	MemoryContextSwitchTo(outer);
	return fcinfo->flinfo->fn_extra;
}

void
shape_read_values(Shape *shape, const NullableDatum *args)
{
	if (shape->is_hashed)
		return;
	shape->row.len = shape->salt_length;
	encode_row(shape->values.encoder, args, &shape->row);
	shape->hash = hash_row(&shape->row);
	shape->is_hashed = true;
}

bool
shape_read_key(Shape *shape, const NullableDatum *args)
{
	shape->key.len = 0;
	encode_row(shape->keys.encoder, args, &shape->key);
	shape->key_hash = hash_key(shape->key.data, shape->key.len);
	return shape->skip_keys == NULL ||
		   !key_set_has(shape->skip_keys, shape->key.data, shape->key.len, shape->key_hash);
}

bool
shape_read_identity(Shape *shape, const NullableDatum *args)
{
	shape->is_hashed = false;
	if (shape->keys.count == 0)
	{
		shape_read_values(shape, args);
		shape->key_hash = key_hash_of_keyless(&shape->hash);
	}
	else if (!shape_read_key(shape, args))
		return false;

	shape->partition.len = 0;
	encode_row(shape->partitions.encoder, args, &shape->partition);
	if (shape->buckets > 0)
		field_put_integer(&shape->partition, TAG_INTEGER, shape_bucket(shape, shape->key_hash));
	return true;
}

char *
shape_scope(const Shape *shape)
{
	Fields fields = FIELDS(shape->partition.data, shape->partition.len);
	StringInfoData scope;

	initStringInfo(&scope);
	for (int i = 0; fields.at < fields.end; i++)
		scope_append_segment(
			&scope, i < shape->partitions.count ? shape->partitions.items[i].name : "bucket",
			spell_field(field_next(&fields)));
	return scope.data;
}

bool
shape_wants(const Shape *shape, const char *scope)
{
	if (shape->only == NULL)
		return true;
	for (int length = (int) strlen(scope); length > 0; length = scope_parent_length(scope, length))
		if (intern_find(shape->only, scope, length) != NULL)
			return true;
	return false;
}

/* The values' fields, for a row too wide for one call and for grouping by our own equality. */
PG_FUNCTION_INFO_V1(incql_pack);
Datum
incql_pack(PG_FUNCTION_ARGS)
{
	Shape *shape = shape_of_call(fcinfo, 1);

	shape->row.len = 0;
	encode_row(shape->values.encoder, fcinfo->args + 1, &shape->row);
	PG_RETURN_BYTEA_P((bytea *) cstring_to_text_with_len(shape->row.data, shape->row.len));
}

/* Lets a query pick out the rows that a sketch has named. */
PG_FUNCTION_INFO_V1(incql_locator);
Datum
incql_locator(PG_FUNCTION_ARGS)
{
	Shape *shape = shape_of_call(fcinfo, 1);

	if (!shape_read_identity(shape, fcinfo->args + 1))
		PG_RETURN_NULL();
	PG_RETURN_INT64((int64) shape_locator(shape, fcinfo->args + 1));
}
