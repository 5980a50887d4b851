/*
 * The type of a value on any PostgreSQL server, which this database need not have.
 *
 * Built-in types are the same everywhere. An enum compares as text does. Any other value arrives as
 * its text, and is put into the canonical encoding by going through its type's structure.
 */
#ifndef INCQL_VALUE_TYPE_H
#define INCQL_VALUE_TYPE_H

#include "digest/encode.h"
#include "remote/connection.h"

typedef enum ValueKind
{
	VALUE_LOCAL, /* this database has it */
	VALUE_TEXT,	 /* an enum, or a string such as citext */
	VALUE_ARRAY,
	VALUE_RANGE,
	VALUE_MULTIRANGE,
	VALUE_COMPOSITE,
	VALUE_OPAQUE, /* compared by its text */
} ValueKind;

/* Domains are taken off, at every level. */
typedef struct ValueType
{
	ValueKind kind;
	Oid local;		/* the type that holds its values here */
	char *name;		/* for messages, and an opaque type's family */
	List *parts;	/* of ValueType: a composite's fields, or what another container holds */
	List *names;	/* of a composite's fields */
	char delimiter; /* of an array's elements */
} ValueType;

/* Of a server's type, or with NULL of this database's. *known is a cache that starts as NIL. */
extern const ValueType *value_type_describe(Remote *remote, Oid type, List **known);

/* For values that are to be read as a type of this database, whatever they are elsewhere. */
extern const ValueType *value_type_local(Oid type);

/* As type_family() gives it for a local copy of the type. */
extern char *value_type_family(const ValueType *type, const Rules *rules, bool *by_text);

/* Whether the same text is the same value in both. */
extern bool value_types_spell_alike(const ValueType *a, const ValueType *b);

typedef struct ValueParser ValueParser;

/* It lives in the current memory context. */
extern ValueParser *value_parser_create(const ValueType *type, const Rules *rules);

/* From the text that the type's output function gave, to a value of its "local" type. */
extern Datum value_parse(ValueParser *parser, char *printed);

#endif
