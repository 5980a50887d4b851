/*
 * What the JSON and YAML readers share: building trees within the limits.
 */
#ifndef INCQL_DOCUMENT_BUILDER_H
#define INCQL_DOCUMENT_BUILDER_H

#include "exchange/document_packing.h"

#define MEGABYTE ((int64) 1024 * 1024)
#define SOURCE_MAX_BYTES (512 * MEGABYTE)
#define DOCUMENT_MAX_BYTES (100 * MEGABYTE)
#define DOCUMENT_MAX_VALUES 10000000
#define DOCUMENT_MAX_DEPTH 200
#define ALIASES_MAX_VALUES 1000000

typedef struct Builder
{
	DocumentCallback callback; /* NULL to check only */
	void *argument;
	MemoryContext memory; /* of the document being built */
	bool is_yaml;
	bool in_top_array;
	int line;
	int depth;
	int64 values;
	int64 bytes;
	int64 documents;
	char *key; /* of the next value */
	Value *open;
	StringInfoData
		packing[DOCUMENT_MAX_DEPTH + 1]; /* the items of each open JSON array, by depth */
	List *repairs;
} Builder;

/* The readers run in builder->memory. Strings become the builder's. What these return for JSON
 * is packed or freed as soon as it is complete, so only YAML may keep it. */
extern Value *builder_scalar(Builder *builder, ValueKind kind, char *text);
extern Value *builder_open(Builder *builder, ValueKind kind); /* NULL for an array at the top */
extern void builder_close(Builder *builder);

extern _Noreturn void builder_refuse_syntax(const Builder *builder, const char *cause);
extern void require_within(int64 amount, int64 limit, const char *unit, int line);

/* The key that stands for YAML's "<<". It is told by its address. */
extern char merge_key[];

extern void read_json(Builder *builder, const char *source);
extern void read_yaml(Builder *builder, const char *source);

#endif
