/*
 * Reading a commitment and a range of its keys.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/lsyscache.h"

#include "common/pinned.h"
#include "digest/encode.h"
#include "digest/spell.h"
#include "proof/range.h"
#include "proof/sort_key.h"
#include "proof/values.h"

RangeCommitment
range_commitment(const JsonbValue *document)
{
	RangeCommitment commitment = {.row_count = count_from_json(json_get(document, "row_count"))};
	const char *scheme = json_text(json_get(document, "scheme"));

	if (scheme == NULL || strcmp(scheme, RANGE_SCHEME) != 0 || commitment.row_count < 0 ||
		!hash_from_json(json_get(document, "root"), &commitment.root) ||
		!layout_read(document, &commitment.layout))
		(void) query_read("SELECT incql_internal.refuse_document('commitment', $1)",
						  ARGS(arg_text("It is not one that incql.commit_relation() makes.")));
	return commitment;
}

static void
refuse_range(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid range of keys"),
			errdetail("%s", detail),
			errhint("A bound lists values for the key's first columns, such as '{100}'."));
}

static void
extend_bound(Bound *bound, Oid type, char *spelled)
{
	StringInfo encoded = makeStringInfo();
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	encode_value(encoder_create(type, &exact_rules),
				 OidInputFunctionCall(input, spelled, parameter, -1), spelled == NULL, encoded);

	Field field = field_next(&FIELDS(encoded->data, encoded->len));

	sort_key_append(field, &bound->key);
	bound->spelled = lappend(bound->spelled, spell_field(field));
}

static Bound
read_bound(const Layout *layout, const JsonbValue *array)
{
	List *values = json_elements(array);
	Bound bound = {0};

	if (array != NULL && array->type != jbvNull && !json_is_array(array))
		refuse_range("A bound is not a list.");
	if (list_length(values) > list_length(layout->key))
		refuse_range("A bound has more values than the key has columns.");
	initStringInfo(&bound.key);
	for (int i = 0; i < list_length(values); i++)
	{
		const JsonbValue *value = list_nth(values, i);

		if (value->type != jbvString && value->type != jbvNull)
			refuse_range("A bound's values are not text.");
		extend_bound(&bound, layout_key_type(layout, i), json_text(value));
	}
	return bound;
}

/* Zero when either begins with the other. */
static int
compare_with_bound(Fields key, const Bound *bound)
{
	return memcmp(key.at, bound->key.data, Min(fields_length(key), bound->key.len));
}

KeyRange
range_read(const Layout *layout, const JsonbValue *scope)
{
	int nest_level = pin_value_settings();
	KeyRange range = {read_bound(layout, json_get(scope, "from")),
					  read_bound(layout, json_get(scope, "to"))};

	unpin_settings(nest_level);
	if (compare_with_bound(FIELDS(range.from.key.data, range.from.key.len), &range.to) > 0)
		refuse_range("It begins after it ends.");
	return range;
}

RangeSide
range_side(const KeyRange *range, Fields leaf)
{
	if (compare_with_bound(leaf, &range->from) < 0)
		return SIDE_BELOW;
	return compare_with_bound(leaf, &range->to) > 0 ? SIDE_ABOVE : SIDE_INSIDE;
}

static void
add_bound(JsonBuilder *builder, const char *name, const Bound *bound)
{
	json_begin_array(builder, name);
	for (int i = 0; i < list_length(bound->spelled); i++)
		if (list_nth(bound->spelled, i) == NULL)
			json_add_value(builder, NULL, &(JsonbValue){.type = jbvNull});
		else
			json_add_text(builder, NULL, list_nth(bound->spelled, i));
	json_end(builder);
}

/* The statement about a range, normalised. The scopes follow from the commitment and the bounds. */
PG_FUNCTION_INFO_V1(incql_range_statement);
Datum
incql_range_statement(PG_FUNCTION_ARGS)
{
	Layout layout = range_commitment(json_root(PG_GETARG_JSONB_P(0))).layout;
	KeyRange range = range_read(&layout, json_root(PG_GETARG_JSONB_P(1)));
	JsonBuilder builder = {0};

	json_begin_object(&builder, NULL);
	json_add_text(&builder, "verifier", RANGE_SCHEME);
	json_add_text(&builder, "claim", "exactly_these_rows");
	json_begin_object(&builder, "supported_scope");
	json_add_texts(&builder, "key", layout.key);
	json_add_texts(&builder, "columns", layout.columns);
	add_bound(&builder, "from", &range.from);
	add_bound(&builder, "to", &range.to);
	json_end(&builder);
	json_begin_object(&builder, "excluded_scope");
	if (layout.excluded != NIL)
		json_add_texts(&builder, "columns", layout.excluded);
	if (range.from.spelled != NIL || range.to.spelled != NIL)
		json_add_text(&builder, "rows", "outside_range");
	PG_RETURN_JSONB_P(json_finish(&builder));
}
