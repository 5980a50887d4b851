/*
 * Reading from a document's tree. Its depth is limited, so recursion over it is safe.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/json.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "common/errors.h"
#include "exchange/document_packing.h"

#define NAME_MAX_IMPORTED_BYTES 1500
#define PATH_KEY_MAX_BYTES 64
#define UNSUPPORTED_MAX_PATHS 500

static int
compare_key(const void *key, const void *item)
{
	return compare_utf8(key, (*(Value *const *) item)->key);
}

bool
value_is(const Value *value, ValueKind kind)
{
	return value != NULL && value->kind == kind;
}

Value *
value_get(const Value *object, const char *key)
{
	if (!value_is(object, VALUE_OBJECT) || value_first(object) == NULL || key == NULL)
		return NULL;

	Value **found = bsearch(key, object->items, object->count, sizeof(Value *), compare_key);

	return found != NULL && (*found)->kind != VALUE_NULL ? *found : NULL;
}

Value *
value_first(const Value *container)
{
	if (container == NULL || container->count == 0)
		return NULL;
	if (value_is_packed(container))
		value_unpack((Value *) container);
	return container->items[0];
}

const char *
value_text(Value *value)
{
	if (value == NULL || value->text == NULL)
		return NULL;
	value->is_mapped = true;
	return value->text;
}

const char *
member_text(const Value *object, const char *key)
{
	return value_text(value_get(object, key));
}

bool
member_is(const Value *object, const char *key, const char *wanted)
{
	const char *found = member_text(object, key);

	return found != NULL && pg_strcasecmp(found, wanted) == 0;
}

static void
append_path(StringInfo path, const Value *value)
{
	if (value->parent == NULL)
		return;
	append_path(path, value->parent);
	if (value->parent->kind == VALUE_ARRAY)
	{
		appendStringInfoString(path, "[]");
		return;
	}

	const char *key = value->parent->has_free_keys ? "*" : value->key;

	if (path->len > 0)
		appendStringInfoChar(path, '.');
	appendStringInfoString(path, clip_to_bytes(key, PATH_KEY_MAX_BYTES));
}

char *
value_path(const Value *value)
{
	StringInfoData path;

	initStringInfo(&path);
	append_path(&path, value);
	return path.data;
}

void
value_refuse(const Value *value, const char *cause, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INCQL_DOCUMENT_UNUSABLE),
			errmsg("cannot import the document at line %d", value->line),
			value->parent != NULL ? errdetail("\"%s\" %s.", value_path(value), cause)
								  : errdetail("It %s.", cause),
			errhint("%s Nothing was imported.", hint));
}

bool
member_flag(const Value *object, const char *key, bool otherwise)
{
	Value *member = value_get(object, key);
	bool flag = otherwise;

	if (member != NULL && (member->text == NULL || !parse_bool(value_text(member), &flag)))
		value_refuse(member, "is neither true nor false", "Write one of the two.");
	return flag;
}

static void
limit_name(const Value *value, const char *name, const char *verb)
{
	if (portable_length(name, (int) strlen(name)) > NAME_MAX_IMPORTED_BYTES)
		value_refuse(value, psprintf("%s longer than %d bytes", verb, NAME_MAX_IMPORTED_BYTES),
					 "Shorten it.");
}

const char *
key_name(const Value *entry)
{
	limit_name(entry, entry->key, "has a name");
	return entry->key;
}

const char *
member_name(const Value *object, const char *key)
{
	Value *member = value_get(object, key);

	if (member == NULL)
		return NULL;
	if (member->text == NULL)
		value_refuse(member, "is a list or a mapping", "Write a name, in quotes if need be.");
	limit_name(member, member->text, "is");

	const char *name = value_text(member);

	return name != NULL && name[0] != '\0' ? name : NULL;
}

const char *
required_name(const Value *object, const char *key)
{
	const char *name = member_name(object, key);

	if (name == NULL)
		value_refuse(object, psprintf("has no \"%s\"", key), "Add it.");
	return name;
}

static Value *
first_object(const Value *container)
{
	foreach_value(item, value_first(container))
		if (item->kind != VALUE_OBJECT && item->kind != VALUE_NULL)
			value_refuse(item, "is not a mapping", "Check the indentation and the brackets.");
	return value_first(container);
}

Value *
member_objects(const Value *object, const char *key)
{
	const Value *member = value_get(object, key);

	if (member != NULL && member->kind != VALUE_ARRAY)
		value_refuse(member, "is not a list", "Write a list, even of one item.");
	return first_object(member);
}

Value *
member_entries(const Value *object, const char *key)
{
	Value *member = value_get(object, key);

	if (member == NULL)
		return NULL;
	if (member->kind != VALUE_OBJECT)
		value_refuse(member, "is not a mapping", "Write each item under its name.");
	member->has_free_keys = true;
	foreach_value(entry, value_first(member))
		(void) key_name(entry);
	return first_object(member);
}

/* The server would also take "now", and guess at 01/02/2024. */
static bool
is_plain_date(char **fields, int count)
{
	bool has_month_name = false;
	bool has_year = false;

	for (int i = 0; i < count; i++)
	{
		int meaning;
		int type = DecodeSpecial(i, fields[i], &meaning);

		if (type == RESERV)
			return false;
		has_month_name |= type == MONTH;
		has_year |= strlen(fields[i]) == 4 && strspn(fields[i], "0123456789") == 4;
	}

	size_t digits = count > 0 ? strspn(fields[0], "0123456789") : 0;

	return (has_month_name && has_year) || digits == 8 || (digits == 4 && fields[0][4] != '\0');
}

TimestampTz
value_time(Value *value, bool *has_zone)
{
	char *spelling = pstrdup(value->text != NULL ? value_text(value) : "");
	char *comma = strchr(spelling, ',');
	char buffer[MAXDATELEN + MAXDATEFIELDS];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int count = 0;
	int date_type;
	struct pg_tm parts;
	fsec_t fraction = 0;
	int zone = 0;
	TimestampTz result = 0;

	/* ISO 8601 allows a decimal comma, and Java names the zone after the offset. */
	if (comma != NULL && isdigit((unsigned char) comma[1]))
		*comma = '.';
	spelling[strcspn(spelling, "[")] = '\0';
	if (ParseDateTime(spelling, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS, &count) !=
			0 ||
		!is_plain_date(fields, count) ||
		decode_date_time(fields, types, count, &date_type, &parts, &fraction, &zone) != 0 ||
		date_type != DTK_DATE || tm2timestamp(&parts, fraction, &zone, &result) != 0)
		value_refuse(value, "is not a time, or could be read in two ways",
					 "Write it like 2026-06-19T08:30:00Z.");

	int last_type = count > 1 ? types[count - 1] : DTK_TIME;

	*has_zone = zone != 0 || last_type == DTK_TZ || last_type == DTK_STRING;
	value->meaning = psprintf(INT64_FORMAT, result);
	return result;
}

static void
append_json(StringInfo json, const Value *value, bool by_meaning)
{
	bool is_object = value->kind == VALUE_OBJECT;

	CHECK_FOR_INTERRUPTS();
	if (value->kind == VALUE_NULL)
		appendStringInfoString(json, "null");
	else if (value->kind == VALUE_LITERAL && !by_meaning)
		appendStringInfoString(json, value->text);
	else if (value->text != NULL)
		escape_json(json, by_meaning && value->meaning != NULL ? value->meaning : value->text);
	else
	{
		ItemCursor cursor = {.container = value};

		appendStringInfoChar(json, is_object ? '{' : '[');
		for (const Value *item; (item = cursor_next(&cursor)) != NULL;)
		{
			if (is_object)
			{
				escape_json(json, item->key);
				appendStringInfoChar(json, ':');
			}
			append_json(json, item, by_meaning);
			if (cursor.place < value->count)
				appendStringInfoChar(json, ',');
		}
		appendStringInfoChar(json, is_object ? '}' : ']');
	}
}

char *
value_json(const Value *value)
{
	StringInfoData json;

	initStringInfo(&json);
	append_json(&json, value, false);
	return json.data;
}

char *
value_fingerprint(const Value *value)
{
	StringInfoData json;

	initStringInfo(&json);
	append_json(&json, value, true);

	char *fingerprint = psprintf("sha256:%s", text_sha256(json.data, json.len));

	pfree(json.data);
	return fingerprint;
}

void
coverage_add_path(Coverage *coverage, const char *path)
{
	int low = 0;
	int high = list_length(coverage->unsupported);

	while (coverage->unsupported != NIL && low < high)
	{
		int middle = (low + high) / 2;
		int order = compare_utf8(path, list_nth(coverage->unsupported, middle));

		if (order == 0)
			return;
		if (order < 0)
			high = middle;
		else
			low = middle + 1;
	}
	if (list_length(coverage->unsupported) < UNSUPPORTED_MAX_PATHS)
		coverage->unsupported = list_insert_nth(coverage->unsupported, low, pstrdup(path));
}

/* Marks each container of which something is mapped. */
static void
count_scalars(Value *value, Coverage *coverage)
{
	ItemCursor cursor = {.container = value};

	if (value->text != NULL)
	{
		coverage->total++;
		coverage->mapped += value->is_mapped;
	}
	for (Value *item; (item = cursor_next(&cursor)) != NULL;)
	{
		count_scalars(item, coverage);
		value->is_mapped |= item->is_mapped;
	}
}

static bool
holds_scalar(const Value *value)
{
	ItemCursor cursor = {.container = value};

	for (const Value *item; (item = cursor_next(&cursor)) != NULL;)
		if (holds_scalar(item))
			return true;
	return value->text != NULL;
}

static void
list_unmapped(const Value *container, Coverage *coverage, StringInfo path)
{
	ItemCursor cursor = {.container = container};

	for (const Value *item; (item = cursor_next(&cursor)) != NULL;)
	{
		CHECK_FOR_INTERRUPTS();
		if (item->is_mapped)
			list_unmapped(item, coverage, path);
		else if (holds_scalar(item))
		{
			resetStringInfo(path);
			append_path(path, item);
			coverage_add_path(coverage, path->data);
		}
	}
}

Coverage
value_coverage(Value *root)
{
	Coverage coverage = {0};
	StringInfoData path;

	initStringInfo(&path);
	count_scalars(root, &coverage);
	list_unmapped(root, &coverage, &path);
	return coverage;
}
