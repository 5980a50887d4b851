/*
 * Reading YAML, with libyaml. Its events are used rather than its loader, which has no limits.
 */
#include "postgres.h"

#include <yaml.h>

#include "common/jsonapi.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "common/intern.h"
#include "exchange/document_builder.h"

#define TAG_DIRECTIVES_MAX 1000

typedef struct YamlReader
{
	Builder *builder;
	yaml_parser_t parser;
	yaml_event_t event;
	InternTable *anchors; /* to Value * */
	int64 copied;		  /* by aliases, in the whole stream */
	int64 copied_bytes;
} YamlReader;

static bool
is_one_of(const char *text, const char *a, const char *b, const char *c)
{
	return strcmp(text, a) == 0 || strcmp(text, b) == 0 || strcmp(text, c) == 0;
}

/* YAML 1.2's core schema, so "y" and "no" are strings. A number keeps its spelling. */
static ValueKind
plain_kind(char *text)
{
	if (text[0] == '\0' || strcmp(text, "~") == 0 || is_one_of(text, "null", "Null", "NULL"))
		return VALUE_NULL;
	if (is_one_of(text, "true", "True", "TRUE") || is_one_of(text, "false", "False", "FALSE"))
	{
		for (char *c = text; *c != '\0'; c++)
			*c = (char) pg_ascii_tolower((unsigned char) *c);
		return VALUE_LITERAL;
	}
	return IsValidJsonNumber(text, (int) strlen(text)) ? VALUE_LITERAL : VALUE_STRING;
}

static bool
awaits_key(const Builder *builder)
{
	return value_is(builder->open, VALUE_OBJECT) && builder->key == NULL;
}

static void
set_anchor(YamlReader *reader, const yaml_char_t *anchor, Value *value)
{
	const char *name = (const char *) anchor;

	if (name != NULL)
		intern_bytes(reader->anchors, name, (int) strlen(name))->payload = value;
}

static void
on_scalar(YamlReader *reader)
{
	const yaml_event_t *event = &reader->event;
	Builder *builder = reader->builder;
	const char *bytes = (const char *) event->data.scalar.value;
	const char *tag = (const char *) event->data.scalar.tag;
	int length = (int) event->data.scalar.length;
	bool is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
					(tag == NULL || strcmp(tag, YAML_STR_TAG) != 0);

	if (memchr(bytes, '\0', length) != NULL)
		builder_refuse_syntax(builder, "A string holds a NUL character.");
	bytes = from_utf8(bytes, &length);

	char *text = pnstrdup(bytes, length);
	Value *value;

	if (awaits_key(builder))
	{
		builder->key = is_plain && strcmp(text, merge_key) == 0 ? merge_key : text;
		if (event->data.scalar.anchor == NULL)
			return;
		value = palloc(sizeof(Value));
		*value = (Value){.kind = VALUE_STRING, .text = text};
	}
	else
		value = builder_scalar(builder, is_plain ? plain_kind(text) : VALUE_STRING, text);
	set_anchor(reader, event->data.scalar.anchor, value);
}

static Value *
open_container(Builder *builder, ValueKind kind)
{
	if (awaits_key(builder))
		builder_refuse_syntax(builder, "A key is a list or a mapping. Quote it if it is a "
									   "template's placeholder.");
	return builder_open(builder, kind);
}

static void
copy_value(YamlReader *reader, const Value *original)
{
	Builder *builder = reader->builder;

	require_within(++reader->copied, ALIASES_MAX_VALUES, "values that come from aliases",
				   builder->line);
	if (original->text != NULL && awaits_key(builder))
		builder->key = pstrdup(original->text);
	else if (original->kind == VALUE_ARRAY || original->kind == VALUE_OBJECT || awaits_key(builder))
	{
		(void) open_container(builder, original->kind);

		/* By position, since a mapping that was merged in place has given its links away. */
		for (int i = 0; i < original->count; i++)
		{
			builder->key = (char *) original->items[i]->key;
			copy_value(reader, original->items[i]);
		}
		builder_close(builder);
	}
	else
		(void) builder_scalar(builder, original->kind,
							  original->text != NULL ? pstrdup(original->text) : NULL);
}

static void
on_alias(YamlReader *reader)
{
	const char *name = (const char *) reader->event.data.alias.anchor;
	const Interned *anchor = intern_find(reader->anchors, name, (int) strlen(name));

	if (anchor == NULL)
		builder_refuse_syntax(reader->builder, psprintf("The alias \"%s\" has no anchor.", name));

	/* An array at the top has no value, and is open until the document ends. */
	const Value *original = anchor->payload;
	const Value *open = reader->builder->open;

	while (open != NULL && open != original)
		open = open->parent;
	if (open != NULL || original == NULL)
		builder_refuse_syntax(reader->builder,
							  psprintf("The alias \"%s\" lies within its own anchor.", name));

	int64 bytes_before = reader->builder->bytes;

	copy_value(reader, original);
	reader->copied_bytes += reader->builder->bytes - bytes_before;
	require_within(reader->copied_bytes, DOCUMENT_MAX_BYTES, "bytes that come from aliases",
				   reader->builder->line);
}

static void
on_event(YamlReader *reader)
{
	const yaml_event_t *event = &reader->event;
	Builder *builder = reader->builder;

	builder->line = (int) event->start_mark.line + 1;
	switch (event->type)
	{
		case YAML_DOCUMENT_START_EVENT:
			MemoryContextReset(builder->memory);
			builder->values = builder->bytes = 0;
			reader->anchors = intern_create();
			break;
		case YAML_SCALAR_EVENT:
			on_scalar(reader);
			break;
		case YAML_ALIAS_EVENT:
			on_alias(reader);
			break;
		case YAML_SEQUENCE_START_EVENT:
			set_anchor(reader, event->data.sequence_start.anchor,
					   open_container(builder, VALUE_ARRAY));
			break;
		case YAML_MAPPING_START_EVENT:
			set_anchor(reader, event->data.mapping_start.anchor,
					   open_container(builder, VALUE_OBJECT));
			break;
		case YAML_SEQUENCE_END_EVENT:
		case YAML_MAPPING_END_EVENT:
			builder_close(builder);
			break;
		default:
			break;
	}
}

static void
refuse_parser_error(YamlReader *reader, const char *source)
{
	const yaml_parser_t *parser = &reader->parser;

	if (parser->error == YAML_MEMORY_ERROR)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	reader->builder->line = (int) parser->problem_mark.line + 1;
	if (parser->error == YAML_READER_ERROR)
		for (size_t i = 0; i < parser->problem_offset; i++)
			reader->builder->line += source[i] == '\n';
	builder_refuse_syntax(
		reader->builder, parser->context != NULL
							 ? psprintf("The parser reports: %s, %s from line %d.", parser->problem,
										parser->context, (int) parser->context_mark.line + 1)
							 : psprintf("The parser reports: %s.", parser->problem));
}

/* libyaml compares each with all before it, in one call that cannot be cancelled. */
static void
limit_tag_directives(const char *source)
{
	int count = 0;

	for (const char *found = source; (found = strstr(found, "%TAG")) != NULL; found++)
		require_within(++count, TAG_DIRECTIVES_MAX, "%TAG directives", 1);
}

void
read_yaml(Builder *builder, const char *source)
{
	YamlReader *reader = palloc0(sizeof(YamlReader));
	int length = (int) strlen(source);

	require_within(length, DOCUMENT_MAX_BYTES, "bytes of YAML", 1);
	limit_tag_directives(source);

	/* A shell drops a file's last newline, which would change a block scalar at its end. */
	if (length > 0 && source[length - 1] != '\n')
	{
		source = psprintf("%s\n", source);
		length++;
	}

	const char *bytes = to_utf8(source, &length);

	reader->builder = builder;
	if (!yaml_parser_initialize(&reader->parser))
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	yaml_parser_set_input_string(&reader->parser, (const unsigned char *) bytes, length);
	yaml_parser_set_encoding(&reader->parser, YAML_UTF8_ENCODING);

	MemoryContext outer = MemoryContextSwitchTo(builder->memory);

	PG_TRY();
	{
		while (reader->event.type != YAML_STREAM_END_EVENT)
		{
			yaml_event_delete(&reader->event);
			if (!yaml_parser_parse(&reader->parser, &reader->event))
				refuse_parser_error(reader, bytes);
			on_event(reader);
		}
	}
	PG_FINALLY();
	{
		yaml_event_delete(&reader->event);
		yaml_parser_delete(&reader->parser);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(outer);
}
