/*
 * A container's items as bytes.
 *
 * Each is a byte of its kind and flags; its line, unless that is the container's; its key in an
 * object; and then its text, or else its count and its own packed items. Those are copied in if
 * they are short, and otherwise pointed to, so that no byte is copied at every level above it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "exchange/document_packing.h"

#define KIND_MASK 0x07
#define IS_REDACTED 0x08
#define HAS_LINE 0x10
#define HAS_ITEMS_WITHIN 0x20 /* a byte of count and a byte of length precede them */
#define HAS_ITEMS_APART 0x40

#define MOST_BYTES_WITHIN PG_UINT8_MAX

static void
pack_string(StringInfo packed, const char *string)
{
	appendBinaryStringInfo(packed, string, (int) strlen(string) + 1);
	pfree((char *) string);
}

void
pack_item(StringInfo packed, Value *item)
{
	int flags = item->kind | (item->is_redacted ? IS_REDACTED : 0) |
				(item->line != item->parent->line ? HAS_LINE : 0);

	if (item->count > 0)
		flags |= item->packed_length > 0 ? HAS_ITEMS_WITHIN : HAS_ITEMS_APART;
	appendStringInfoChar(packed, (char) flags);
	if (flags & HAS_LINE)
		appendBinaryStringInfo(packed, (char *) &item->line, sizeof(item->line));
	if (item->key != NULL)
		pack_string(packed, item->key);
	if (item->text != NULL)
		pack_string(packed, item->text);
	if (flags & HAS_ITEMS_WITHIN)
	{
		appendStringInfoChar(packed, (char) item->count);
		appendStringInfoChar(packed, (char) item->packed_length);
		appendBinaryStringInfo(packed, item->packed, item->packed_length);
		pfree((char *) item->packed);
	}
	if (flags & HAS_ITEMS_APART)
	{
		appendBinaryStringInfo(packed, (char *) &item->count, sizeof(item->count));
		appendBinaryStringInfo(packed, (char *) &item->packed, sizeof(item->packed));
	}
	pfree(item);
}

void
pack_finish(Value *container, StringInfo packed)
{
	container->packed_length = packed->len <= MOST_BYTES_WITHIN ? packed->len : 0;

	/* A buffer has room to spare, of which a large one's pages were never touched. */
	if (packed->len > ALLOCSET_SEPARATE_THRESHOLD)
		container->packed = packed->data;
	else
	{
		container->packed = memcpy(palloc(packed->len), packed->data, packed->len);
		pfree(packed->data);
	}
}

static const char *
take(ItemCursor *cursor, size_t length)
{
	cursor->at += length;
	return cursor->at - length;
}

static char *
take_string(ItemCursor *cursor)
{
	return (char *) take(cursor, strlen(cursor->at) + 1);
}

Value *
cursor_next(ItemCursor *cursor)
{
	const Value *container = cursor->container;
	Value *item = &cursor->current;

	if (cursor->place == container->count)
		return NULL;
	if (!value_is_packed(container))
		return container->items[cursor->place++];
	if (cursor->place++ == 0)
		cursor->at = container->packed;

	int flags = (uint8) *take(cursor, 1);

	*item = (Value){.kind = flags & KIND_MASK,
					.is_redacted = flags & IS_REDACTED,
					.line = container->line,
					.parent = (Value *) container};
	if (flags & HAS_LINE)
		memcpy(&item->line, take(cursor, sizeof(item->line)), sizeof(item->line));
	if (container->kind == VALUE_OBJECT)
		item->key = take_string(cursor);
	if (item->kind == VALUE_STRING || item->kind == VALUE_LITERAL)
		item->text = take_string(cursor);
	if (flags & HAS_ITEMS_WITHIN)
	{
		item->count = (uint8) *take(cursor, 1);
		item->packed_length = (uint8) *take(cursor, 1);
		item->packed = take(cursor, item->packed_length);
	}
	if (flags & HAS_ITEMS_APART)
	{
		memcpy(&item->count, take(cursor, sizeof(item->count)), sizeof(item->count));
		memcpy(&item->packed, take(cursor, sizeof(item->packed)), sizeof(item->packed));
	}
	return item;
}

void
value_unpack(Value *container)
{
	Value *root = container;
	ItemCursor cursor = {.container = container};

	while (root->parent != NULL)
		root = root->parent;

	MemoryContext memory = GetMemoryChunkContext(root);
	Value *values = MemoryContextAlloc(memory, sizeof(Value) * container->count);
	Value **items = MemoryContextAlloc(memory, sizeof(Value *) * container->count);

	for (int i = 0; i < container->count; i++)
	{
		values[i] = *cursor_next(&cursor);
		values[i].next = i + 1 < container->count ? &values[i + 1] : NULL;
		items[i] = &values[i];
	}
	container->items = items;
}
