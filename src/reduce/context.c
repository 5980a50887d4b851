/*
 * Contexts as jsonb.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/json.h"
#include "common/pinned.h"
#include "reduce/context.h"

static const struct
{
	const char *name;
	enum jbvType type;
} context_members[] = {
	{"revision", jbvNumeric},		 {"profile", jbvString},
	{"profile_version", jbvNumeric}, {"source_snapshot", jbvString},
	{"target_snapshot", jbvString},	 {"watermark", jbvString},
	{"stream_position", jbvNumeric},
};

static bool
is_context_member(const JsonMember *member)
{
	for (size_t i = 0; i < lengthof(context_members); i++)
		if (strcmp(member->key, context_members[i].name) == 0)
			return member->value.type == jbvNull || member->value.type == context_members[i].type;
	return false;
}

static void
refuse_context(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("malformed context"),
			errdetail("%s", detail),
			errhint("Pass the context column of a projection row, or some of its members."));
}

static TimestampTz
parse_watermark(const char *spelled)
{
	int nest_level = pin_value_settings();
	Datum parsed = DirectFunctionCall3(timestamptz_in, CStringGetDatum(spelled),
									   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	unpin_settings(nest_level);
	return DatumGetTimestampTz(parsed);
}

ContextFilter
context_filter(const Jsonb *context)
{
	JsonbValue *root = json_root(context);
	const char *watermark = json_text(json_get(root, "watermark"));
	ListCell *cell;

	if (root != NULL && !json_is_object(root))
		refuse_context("A context is a JSON object.");
	foreach(cell, json_members(root))
		if (!is_context_member(lfirst(cell)))
			refuse_context(psprintf("The member \"%s\" is unknown, or has the wrong type.",
									((JsonMember *) lfirst(cell))->key));

	return (ContextFilter){.revision = json_int(json_get(root, "revision"), ABSENT),
						   .profile = json_text(json_get(root, "profile")),
						   .profile_version = json_int(json_get(root, "profile_version"), ABSENT),
						   .source_snapshot = json_get(root, "source_snapshot"),
						   .target_snapshot = json_get(root, "target_snapshot"),
						   .has_watermark = json_get(root, "watermark") != NULL,
						   .watermark = watermark != NULL ? parse_watermark(watermark) : ABSENT,
						   .has_position = json_get(root, "stream_position") != NULL,
						   .position = json_int(json_get(root, "stream_position"), ABSENT)};
}

static bool
name_matches(const JsonbValue *wanted, const char *name)
{
	if (wanted == NULL)
		return true;
	if (wanted->type == jbvNull || name == NULL)
		return wanted->type == jbvNull && name == NULL;
	return strcmp(json_text(wanted), name) == 0;
}

bool
context_matches(const ContextFilter *filter, const Context *context)
{
	return name_matches(filter->source_snapshot, context->source_snapshot) &&
		   name_matches(filter->target_snapshot, context->target_snapshot) &&
		   (!filter->has_watermark || filter->watermark == context->watermark) &&
		   (!filter->has_position || filter->position == context->position);
}

static void
add_text_or_null(JsonBuilder *builder, const char *key, const char *value)
{
	if (value != NULL)
		json_add_text(builder, key, value);
	else
		json_add_value(builder, key, &(JsonbValue){.type = jbvNull});
}

static void
add_references(JsonBuilder *builder, const Context *context)
{
	static const int utc = 0;

	add_text_or_null(builder, "source_snapshot", context->source_snapshot);
	add_text_or_null(builder, "target_snapshot", context->target_snapshot);
	add_text_or_null(builder, "watermark",
					 context->watermark == ABSENT
						 ? NULL
						 : JsonEncodeDateTime(NULL, TimestampTzGetDatum(context->watermark),
											  TIMESTAMPTZOID, &utc));
	if (context->position != ABSENT)
		json_add_int(builder, "stream_position", context->position);
	else
		add_text_or_null(builder, "stream_position", NULL);
}

static const char *
replace_name(MemoryContext memory, const char *old, const char *new)
{
	if (old != NULL)
		pfree((void *) old);
	return new != NULL ? MemoryContextStrdup(memory, new) : NULL;
}

static void
remember_shown(const Evidence *evidence, const Context *context, const Jsonb *json)
{
	ShownContext *last = evidence->last_shown;

	if (last->json != NULL)
		pfree(last->json);
	last->json = memcpy(MemoryContextAlloc(evidence->memory, VARSIZE(json)), json, VARSIZE(json));
	last->context.source_snapshot =
		replace_name(evidence->memory, last->context.source_snapshot, context->source_snapshot);
	last->context.target_snapshot =
		replace_name(evidence->memory, last->context.target_snapshot, context->target_snapshot);
	last->context.watermark = context->watermark;
	last->context.position = context->position;
}

const Jsonb *
context_json(const Evidence *evidence, const Context *context)
{
	const ShownContext *last = evidence->last_shown;
	JsonBuilder builder = {0};

	if (context != NULL && last->json != NULL && same_context(context, &last->context))
		return last->json;

	json_begin_object(&builder, NULL);
	json_add_int(&builder, "revision", evidence->revision);
	if (evidence->profile != NULL)
	{
		json_add_text(&builder, "profile", evidence->profile);
		json_add_int(&builder, "profile_version", evidence->profile_version);
	}
	if (context == NULL)
		return json_finish(&builder);

	add_references(&builder, context);
	remember_shown(evidence, context, json_finish(&builder));
	return last->json;
}
