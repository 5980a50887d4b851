/*
 * A container's items as bytes, until something asks for them.
 *
 * A Value is some thirty times as large as the shortest JSON for it, and an import reads little of
 * most documents. Packed, items take about as much room as their text did.
 */
#ifndef INCQL_DOCUMENT_PACKING_H
#define INCQL_DOCUMENT_PACKING_H

#include "lib/stringinfo.h"

#include "exchange/document.h"

static inline bool
value_is_packed(const Value *value)
{
	return value->count > 0 && value->items == NULL;
}

/* Appends an item of item->parent, and frees it. If it has items itself, they must be packed. */
extern void pack_item(StringInfo packed, Value *item);

/* Makes those the container's items, and takes their memory over. */
extern void pack_finish(Value *container, StringInfo packed);

/* Sets the items of a container that is packed, for as long as its document lasts. */
extern void value_unpack(Value *container);

/* Goes through a container's items without unpacking them. Start with only the container set. */
typedef struct ItemCursor
{
	const Value *container;
	int place;
	const char *at;
	Value current;
} ItemCursor;

/* NULL at the end. A packed item lasts until the next call, and its "next" is not set. */
extern Value *cursor_next(ItemCursor *cursor);

#endif
