/*
 * A JSON or YAML document as a tree.
 *
 * Unlike jsonb it keeps each scalar's text and line, and notes what has been read from it, which is
 * how an import knows its mapping coverage. Passwords are gone before anyone sees it.
 */
#ifndef INCQL_DOCUMENT_H
#define INCQL_DOCUMENT_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef enum ValueKind
{
	VALUE_NULL,
	VALUE_STRING,
	VALUE_LITERAL, /* a number, true or false */
	VALUE_ARRAY,
	VALUE_OBJECT
} ValueKind;

typedef struct Value
{
	int line;
	int count;
	uint8 kind;			 /* a ValueKind */
	uint8 packed_length; /* if that is short, and otherwise 0 */
	bool is_mapped;		 /* set on a container, it has its unmapped members listed one by one */
	bool is_redacted;	 /* it, or something within it, lost a password */
	bool has_free_keys;	 /* its keys are the user's names, not the format's */
	const char *key;
	char *text;
	union
	{
		const char *meaning; /* stands for the text in a fingerprint, where spellings vary */
		const char *packed;	 /* a container's items: see document_packing.h */
	};
	struct Value **items; /* an object's are sorted by key. NULL until value_first() is asked */
	struct Value *parent;
	struct Value *next;
} Value;

typedef struct Document
{
	Value *root;
	List *repairs; /* of char *: what had to be changed to read it */
} Document;

/* The document, and whatever the callback allocates in the current context, is freed after it. */
typedef void (*DocumentCallback)(Document *document, void *argument);

/*
 * Reads JSON values one after another, or a YAML stream. An array at the top counts as its
 * elements. The whole text is checked before the first callback.
 */
extern void documents_read(const char *source, DocumentCallback callback, void *argument);

/* Everything below accepts NULL for a value. Null reads as absent. */
extern Value *value_get(const Value *object, const char *key);
extern bool value_is(const Value *value, ValueKind kind);
extern Value *value_first(const Value *container);

#define foreach_value(item, first) for (Value *item = (first); item != NULL; item = item->next)

/* A scalar's text, which is then mapped. NULL for anything else. */
extern const char *value_text(Value *value);
extern const char *member_text(const Value *object, const char *key);
extern bool member_is(const Value *object, const char *key, const char *wanted);

/* These raise IQ092 for a member of another type. The last two give its first item. */
extern bool member_flag(const Value *object, const char *key, bool otherwise);
extern const char *member_name(const Value *object, const char *key); /* NULL if empty */
extern const char *key_name(const Value *entry);
extern const char *required_name(const Value *object, const char *key);
extern Value *member_objects(const Value *object, const char *key);
extern Value *member_entries(const Value *object, const char *key);

/* A time without a zone is in UTC. Raises IQ092 for what is not plainly a time. */
extern TimestampTz value_time(Value *value, bool *has_zone);

/* As in "outputs[].facets.schema". */
extern char *value_path(const Value *value);

extern _Noreturn void value_refuse(const Value *value, const char *cause, const char *hint);

extern char *value_json(const Value *value);

/* Layout, the order of keys, and whether a scalar is quoted make no difference to it. */
extern char *value_fingerprint(const Value *value);

typedef struct Coverage
{
	int64 mapped;
	int64 total;
	List *unsupported; /* of char *: distinct paths, sorted */
} Coverage;

/* Counts scalars. A path is that of the largest part of which nothing was mapped. */
extern Coverage value_coverage(Value *root);
extern void coverage_add_path(Coverage *coverage, const char *path);

#endif
