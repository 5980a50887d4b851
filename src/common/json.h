/*
 * Building and reading jsonb without SQL.
 */
#ifndef INCQL_JSON_H
#define INCQL_JSON_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

/*
 * Starts zeroed. In each call the key is NULL inside an array and at the top. Strings are not
 * copied until json_finish(). A NULL value leaves its member out.
 */
typedef struct JsonBuilder
{
	JsonbParseState *state;
	JsonbValue *result;
} JsonBuilder;

extern void json_begin_object(JsonBuilder *builder, const char *key);
extern void json_begin_array(JsonBuilder *builder, const char *key);
extern void json_end(JsonBuilder *builder);
extern void json_add_text(JsonBuilder *builder, const char *key, const char *value);
extern void json_add_texts(JsonBuilder *builder, const char *key, const List *strings);
extern void json_add_int(JsonBuilder *builder, const char *key, int64 value);
extern void json_add_bool(JsonBuilder *builder, const char *key, bool value);
extern void json_add_value(JsonBuilder *builder, const char *key, const JsonbValue *value);
extern void json_add_jsonb(JsonBuilder *builder, const char *key, const Jsonb *value);

/* Closes whatever is open. */
extern Jsonb *json_finish(JsonBuilder *builder);

typedef struct JsonMember
{
	char *key;
	JsonbValue value;
} JsonMember;

/* The readers accept NULL, and give NULL, NIL or false for a value of another type. */
extern JsonbValue *json_root(const Jsonb *document);
extern bool json_is_object(const JsonbValue *value);
extern bool json_is_array(const JsonbValue *value);
extern JsonbValue *json_get(const JsonbValue *object, const char *key);
extern List *json_members(const JsonbValue *object); /* of JsonMember * */
extern List *json_elements(const JsonbValue *array); /* of JsonbValue * */
extern char *json_text(const JsonbValue *value);
extern List *json_texts(const JsonbValue *array); /* of char * */
extern double json_number(const JsonbValue *value, double otherwise);
extern bool json_is_true(const JsonbValue *value);
extern int64 json_int(const JsonbValue *value, int64 otherwise);

/* The operator ||. */
extern Jsonb *json_concat(const Jsonb *a, const Jsonb *b);

extern Jsonb *json_parse(const char *source);
extern char *json_print(const JsonbValue *value);

#endif
