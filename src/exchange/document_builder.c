/*
 * Building a document's tree from a parser's events.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "common/credentials.h"
#include "common/errors.h"
#include "exchange/document_builder.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define QUOTED_MAX_BYTES 200
#define REPAIRS_MAX 10

char merge_key[] = "<<";

void
require_within(int64 amount, int64 limit, const char *unit, int line)
{
	if (amount > limit)
		ereport(ERROR, errcode(ERRCODE_INCQL_DOCUMENT_LIMIT),
				errmsg("the document passes a limit at line %d", line),
				errdetail("It has more than %lld %s.", (long long) limit, unit),
				errhint("Split it, or leave out the parts that are not evidence."));
}

void
builder_refuse_syntax(const Builder *builder, const char *cause)
{
	const char *shown = clip_to_bytes(without_credentials(pstrdup(cause)), QUOTED_MAX_BYTES);

	ereport(ERROR, errcode(ERRCODE_INCQL_DOCUMENT_SYNTAX),
			errmsg("invalid %s at line %d", builder->is_yaml ? "YAML" : "JSON", builder->line),
			errdetail("%s", shown), errhint("Mend the document there. Nothing was imported."));
}

static void
builder_note_repair(Builder *builder, const char *repair)
{
	if (list_length(builder->repairs) < REPAIRS_MAX)
		builder->repairs = lappend(builder->repairs, (char *) repair);
}

static void
append_item(Value *container, Value *item)
{
	/* The array doubles whenever its count is a power of two. */
	if (container->count == 0)
		container->items = palloc(sizeof(Value *));
	else if ((container->count & (container->count - 1)) == 0)
		container->items = repalloc(container->items, sizeof(Value *) * container->count * 2);
	container->items[container->count++] = item;
}

/* YAML's anchors point to values, so those stay as they are. */
static bool
packs_at_once(const Builder *builder, const Value *container)
{
	return !builder->is_yaml && value_is(container, VALUE_ARRAY);
}

static Value *
add_value(Builder *builder, ValueKind kind, char *text)
{
	Value *value = palloc(sizeof(Value));

	CHECK_FOR_INTERRUPTS();
	*value = (Value){.kind = kind, .line = builder->line, .key = builder->key, .text = text};
	builder->bytes += (text ? strlen(text) : 0) + (builder->key ? strlen(builder->key) : 0);
	require_within(++builder->values, DOCUMENT_MAX_VALUES, "values", builder->line);
	require_within(builder->bytes, DOCUMENT_MAX_BYTES, "bytes of text", builder->line);
	builder->key = NULL;
	value->parent = builder->open;
	if (builder->open != NULL && !packs_at_once(builder, builder->open))
		append_item(builder->open, value);
	return value;
}

static bool
is_secret_key(const char *key)
{
	return key != NULL && names_secret(key, strlen(key));
}

static void
erase(Value *value)
{
	if (value != NULL && value->text != NULL)
	{
		value->kind = VALUE_STRING;
		value->text[0] = '\0';
		value->is_redacted = true;
	}
}

/* A host is joined to a scheme later, and only then would "user:password@" be known for one. */
static void
drop_user_info(Value *host)
{
	const char *at_sign = strrchr(host->text, '@');

	if (at_sign != NULL)
	{
		memmove(host->text, at_sign + 1, strlen(at_sign));
		host->is_redacted = true;
	}
}

static void
redact(Value *value)
{
	static const char *const naming_keys[] = {"property", "name", "key"};

	/* Its items were redacted before they were packed. */
	if (value_is_packed(value))
		return;
	if (is_secret_key(value->key))
		erase(value);
	if (value->kind == VALUE_STRING)
	{
		size_t length = strlen(value->text);

		value->is_redacted |= strlen(without_credentials(value->text)) != length;
		if (value->key != NULL && strcmp(value->key, "host") == 0)
			drop_user_info(value);
	}
	for (size_t i = 0; i < lengthof(naming_keys) && value_get(value, "value") != NULL; i++)
	{
		const Value *name = value_get(value, naming_keys[i]);

		if (name != NULL && is_secret_key(name->text))
			erase(value_get(value, "value"));
	}
	foreach_value(item, value_first(value))
	{
		redact(item);
		value->is_redacted |= item->is_redacted;
	}
}

/* An array's item, once it is complete. An object's must wait to be sorted. */
static void
pack_into_array(Builder *builder, Value *item)
{
	Value *array = builder->open;
	StringInfo packed = &builder->packing[builder->depth];

	if (array->count++ == 0)
		initStringInfo(packed);
	if (builder->callback != NULL)
		redact(item);
	array->is_redacted |= item->is_redacted;
	pack_item(packed, item);
}

static void
pack_object(const Builder *builder, Value *object)
{
	StringInfoData packed;

	if (builder->callback != NULL)
		redact(object);
	initStringInfo(&packed);
	for (int i = 0; object->items != NULL && i < object->count; i++)
		pack_item(&packed, object->items[i]);
	pfree(object->items);
	object->items = NULL;
	pack_finish(object, &packed);
}

static void
deliver(Builder *builder, Value *root)
{
	builder->documents++;
	if (builder->callback != NULL)
	{
		redact(root);
		builder->callback(&(Document){root, builder->repairs}, builder->argument);
	}
	builder->repairs = NIL;

	/* YAML's anchors reach across the elements of an array, so its reader says when to forget. */
	if (!builder->is_yaml)
	{
		builder->values = builder->bytes = 0;
		MemoryContextReset(builder->memory);
	}
}

Value *
builder_scalar(Builder *builder, ValueKind kind, char *text)
{
	Value *value = add_value(builder, kind, kind == VALUE_NULL ? NULL : text);

	if (builder->open == NULL && kind != VALUE_NULL)
		ereport(ERROR, errcode(ERRCODE_INCQL_FORMAT_UNKNOWN),
				errmsg("cannot tell the format of the document at line %d", builder->line),
				errdetail("It is a single value, where an object was expected."),
				errhint("Pass the content of a file, not its name, with no stray text before it. "
						"In YAML, a plain space must follow a key's colon."));
	if (packs_at_once(builder, builder->open))
		pack_into_array(builder, value);
	return value;
}

Value *
builder_open(Builder *builder, ValueKind kind)
{
	if (kind == VALUE_ARRAY && builder->open == NULL && !builder->in_top_array)
	{
		builder->in_top_array = true;
		return NULL;
	}
	require_within(++builder->depth, DOCUMENT_MAX_DEPTH, "levels of nesting", builder->line);
	builder->open = add_value(builder, kind, NULL);
	return builder->open;
}

typedef struct Member
{
	Value *value;
	int rank; /* of equal keys, the lowest stays */
} Member;

static int
compare_members(const void *a, const void *b)
{
	const Member *left = a;
	const Member *right = b;
	int order = compare_utf8(left->value->key, right->value->key);

	return order != 0 ? order : left->rank - right->rank;
}

static List *
with_merged_members(Builder *builder, List *members, const Value *source)
{
	if (source->kind != VALUE_OBJECT && source->kind != VALUE_ARRAY)
	{
		builder->line = source->line;
		builder_refuse_syntax(builder, "A merge key takes a mapping, or a list of mappings.");
	}
	foreach_value(item, value_first(source))
		members = source->kind == VALUE_OBJECT ? lappend(members, item)
											   : with_merged_members(builder, members, item);
	return members;
}

static void
note_repeated_key(Builder *builder, const Value *later)
{
	builder->line = later->line;
	if (builder->is_yaml)
		builder_refuse_syntax(builder, psprintf("The key \"%s\" is given twice.", later->key));
	builder_note_repair(builder, "An object repeats a key. Its last value counts.");
}

/* Sorts an object's members, and leaves one for each key. */
static void
settle_members(Builder *builder, Value *object)
{
	List *merged = NIL;
	int count = 0;

	for (int i = 0; i < object->count; i++)
		if (object->items[i]->key == merge_key)
			merged = with_merged_members(builder, merged, object->items[i]);

	Member *members = palloc(sizeof(Member) * (object->count + list_length(merged)));

	for (int i = 0; i < object->count; i++)
		if (object->items[i]->key != merge_key)
		{
			without_credentials((char *) object->items[i]->key);
			members[count++] = (Member){object->items[i], -1 - i};
		}
	for (int i = 0; i < list_length(merged); i++)
		members[count++] = (Member){list_nth(merged, i), i};
	qsort(members, count, sizeof(Member), compare_members);

	object->items = repalloc(object->items, sizeof(Value *) * Max(count, 1));
	object->count = 0;
	for (int i = 0; i < count; i++)
	{
		if (i == 0 || strcmp(members[i].value->key, members[i - 1].value->key) != 0)
		{
			members[i].value->parent = object;
			object->items[object->count++] = members[i].value;
		}
		else if (members[i].rank < 0)
			note_repeated_key(builder, members[i - 1].value);
	}
	pfree(members);
}

void
builder_close(Builder *builder)
{
	Value *container = builder->open;

	if (container == NULL)
	{
		builder->in_top_array = false;
		return;
	}
	if (container->kind == VALUE_OBJECT && container->count > 0)
		settle_members(builder, container);
	for (int i = 0; container->items != NULL && i < container->count; i++)
		container->items[i]->next = i + 1 < container->count ? container->items[i + 1] : NULL;
	if (container->count > 0 && packs_at_once(builder, container))
		pack_finish(container, &builder->packing[builder->depth]);
	else if (container->count > 0 && !builder->is_yaml && container->parent != NULL)
		pack_object(builder, container);
	builder->depth--;
	builder->open = container->parent;
	if (builder->open == NULL)
		deliver(builder, container);
	else if (packs_at_once(builder, builder->open))
		pack_into_array(builder, container);
}

/* YAML's flow style starts with a bracket too, but seldom goes on with a quote. */
static bool
looks_like_json(const char *source)
{
	size_t opening = strspn(source, "{[ \t\r\n");

	return opening > strspn(source, " \t\r\n") && strchr("\"]}", source[opening]) != NULL;
}

static int64
read_once(const char *source, DocumentCallback callback, void *argument)
{
	Builder builder = {.callback = callback,
					   .argument = argument,
					   .memory = AllocSetContextCreate(CurrentMemoryContext, "incql document",
													   ALLOCSET_DEFAULT_SIZES),
					   .is_yaml = !looks_like_json(source),
					   .line = 1};

	if (builder.is_yaml)
		read_yaml(&builder, source);
	else
		read_json(&builder, source);
	MemoryContextDelete(builder.memory);
	return builder.documents;
}

void
documents_read(const char *source, DocumentCallback callback, void *argument)
{
	require_within((int64) strlen(source), SOURCE_MAX_BYTES, "bytes", 1);
	while (strncmp(source, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		source += strlen(BYTE_ORDER_MARK);
	if (read_once(source, NULL, NULL) == 0)
		ereport(ERROR, errcode(ERRCODE_INCQL_FORMAT_UNKNOWN), errmsg("the document is empty"),
				errdetail("It holds no object."),
				errhint("Check that the file was read, and is the right one."));
	(void) read_once(source, callback, argument);
}
