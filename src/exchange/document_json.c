/*
 * Reading JSON, with the server's parser.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"

#include "common/compat.h"
#include "exchange/document_builder.h"

typedef struct JsonReader
{
	Builder *builder;
	JsonLexContext *lexer;
	const char *counted; /* lines are counted up to here */
	int line;
} JsonReader;

static Builder *
builder_at(JsonReader *reader, const char *position)
{
	for (; reader->counted < position; reader->counted++)
		reader->line += *reader->counted == '\n';
	reader->builder->line = reader->line;
	return reader->builder;
}

static JsonActionResult
on_open(void *state)
{
	JsonReader *reader = state;
	const char *bracket = reader->lexer->token_start;

	(void) builder_open(builder_at(reader, bracket), *bracket == '{' ? VALUE_OBJECT : VALUE_ARRAY);
	JSON_ACTION_DONE;
}

static JsonActionResult
on_close(void *state)
{
	builder_close(((JsonReader *) state)->builder);
	JSON_ACTION_DONE;
}

static JsonActionResult
on_key(void *state, char *key, bool isnull)
{
	((JsonReader *) state)->builder->key = key;
	JSON_ACTION_DONE;
}

static JsonActionResult
on_scalar(void *state, char *token, JsonTokenType type)
{
	JsonReader *reader = state;
	ValueKind kind = type == JSON_TOKEN_STRING ? VALUE_STRING : VALUE_LITERAL;

	(void) builder_scalar(builder_at(reader, reader->lexer->prev_token_terminator),
						  type == JSON_TOKEN_NULL ? VALUE_NULL : kind, token);
	if (type == JSON_TOKEN_NULL)
		pfree(token);
	JSON_ACTION_DONE;
}

/* Text cannot hold the NUL that JSON can, and producers copy it from data into their messages. */
static const char *
without_nul_escapes(const char *source)
{
	if (strstr(source, "\\u0000") == NULL)
		return source;

	char *copy = pstrdup(source);

	for (char *escape = copy; (escape = strchr(escape, '\\')) != NULL && escape[1] != '\0';
		 escape += 2)
		if (strncmp(escape, "\\u0000", 6) == 0)
		{
			/* U+001A, SUBSTITUTE, is in every encoding. */
			escape[4] = '1';
			escape[5] = 'a';
		}
	return copy;
}

void
read_json(Builder *builder, const char *source)
{
	const char *rest = without_nul_escapes(source);
	const char *end = rest + strlen(rest);
	JsonReader reader = {.builder = builder, .counted = rest, .line = 1};
	JsonSemAction actions = {.semstate = &reader,
							 .object_start = on_open,
							 .array_start = on_open,
							 .object_end = on_close,
							 .array_end = on_close,
							 .object_field_start = on_key,
							 .scalar = on_scalar};
	JsonParseErrorType result;

	/* The parser stops where a second value starts, and is started again there. */
	do
	{
		reader.lexer = json_lexer(rest, end - rest);

		MemoryContext outer = MemoryContextSwitchTo(builder->memory);

		result = pg_parse_json(reader.lexer, &actions);
		MemoryContextSwitchTo(outer);
		rest = reader.lexer->token_start != NULL ? reader.lexer->token_start : end;
		if (result != JSON_SUCCESS && (result != JSON_EXPECTED_END || strchr("{[", *rest) == NULL))
			builder_refuse_syntax(builder_at(&reader, rest), json_errdetail(result, reader.lexer));
		pfree(reader.lexer->strval->data);
		pfree(reader.lexer->strval);
		pfree(reader.lexer);
	} while (result != JSON_SUCCESS);
}
