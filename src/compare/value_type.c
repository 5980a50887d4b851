/*
 * Describing a type from its server's catalog.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "common/arrays.h"
#include "compare/value_type.h"
#include "digest/encoded.h"

typedef struct KnownType
{
	Oid id;
	const ValueType *type;
} KnownType;

/* pg_range has had a column for multiranges only since version 14. */
static const char *const select_type =
	"SELECT CASE WHEN t.typtype IN ('d', 'r', 'm', 'c', 'p', 'e') THEN t.typtype::text"
	"            WHEN t.typlen = -1 AND t.typelem <> 0 THEN 'a'"
	"            WHEN t.typcategory = 'S' AND EXISTS (SELECT FROM pg_cast"
	"                WHERE castsource = t.oid AND casttarget = 'text'::regtype"
	"                  AND castmethod = 'b' AND castcontext = 'i') THEN 'e' ELSE 'b' END,"
	" n.nspname, t.typname, (SELECT e.typdelim FROM pg_type e WHERE e.oid = t.typelem),"
	" CASE t.typtype"
	"     WHEN 'd' THEN ARRAY[t.typbasetype]"
	"     WHEN 'r' THEN ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)"
	"     WHEN 'm' THEN ARRAY(SELECT rngtypid FROM pg_range r"
	"                         WHERE to_jsonb(r) ->> 'rngmultitypid' = t.oid::text)"
	"     WHEN 'c' THEN coalesce(fields.types, '{}') ELSE ARRAY[t.typelem] END, fields.names"
	" FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace, LATERAL ("
	"     SELECT array_agg(atttypid ORDER BY attnum), array_agg(attname ORDER BY attnum)"
	"     FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped"
	" ) AS fields (types, names) WHERE t.oid = $1::text::oid";

/*
 * A built-in type has the same OID on every server. But some stand for rows of their own server's
 * catalog, which their input functions would look for in ours.
 */
static bool
is_same_everywhere(Oid type)
{
	HeapTuple tuple =
		type < FirstGenbkiObjectId ? SearchSysCache1(TYPEOID, ObjectIdGetDatum(type)) : NULL;

	if (!HeapTupleIsValid(tuple))
		return false;

	Form_pg_type form = (Form_pg_type) GETSTRUCT(tuple);
	bool is_same = form->typtype != TYPTYPE_COMPOSITE && form->typtype != TYPTYPE_PSEUDO &&
				   strncmp(NameStr(form->typname), "reg", 3) != 0 && type != ACLITEMOID &&
				   (!IsTrueArrayType(form) || is_same_everywhere(form->typelem));

	ReleaseSysCache(tuple);
	return is_same;
}

const ValueType *
value_type_local(Oid id)
{
	ValueType *type = palloc(sizeof(ValueType));

	*type = (ValueType){.kind = VALUE_LOCAL, .local = id, .name = format_type_be(id)};
	return type;
}

static ValueKind
kind_of(char letter, const char *name)
{
	if (letter == 'p')
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot compare values of type %s with another server's", name),
				errdetail("The type does not say what they consist of."),
				errhint("Cast the expression to a named type, or to text."));
	switch (letter)
	{
		case 'e':
			return VALUE_TEXT;
		case 'a':
			return VALUE_ARRAY;
		case 'r':
			return VALUE_RANGE;
		case 'm':
			return VALUE_MULTIRANGE;
		case 'c':
			return VALUE_COMPOSITE;
		default:
			return VALUE_OPAQUE;
	}
}

static const ValueType *
read_type(Remote *remote, Oid id, List **known)
{
	RemoteRows *rows = remote_or_local_query(remote, select_type, list_make1(psprintf("%u", id)));
	char letter = remote_char(rows, 0, 0);
	List *parts = remote_texts(rows, 0, 4);
	ListCell *cell;

	if (letter == 'd' && parts != NIL)
		return value_type_describe(remote, atooid(linitial(parts)), known);

	ValueType *type = palloc0(sizeof(ValueType));

	type->name = quote_qualified_identifier(remote_text(rows, 0, 1), remote_text(rows, 0, 2));
	type->kind = kind_of(letter, type->name);
	type->local = type->kind == VALUE_TEXT ? TEXTOID : encoded_value_type();
	if (type->kind == VALUE_TEXT || type->kind == VALUE_OPAQUE)
		return type;
	type->names = remote_texts(rows, 0, 5);
	type->delimiter = remote_char(rows, 0, 3);
	foreach(cell, parts)
		type->parts =
			lappend(type->parts, (void *) value_type_describe(remote, atooid(lfirst(cell)), known));
	if (list_length(parts) != (type->kind == VALUE_COMPOSITE ? list_length(type->names) : 1))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the catalog does not say what type %s consists of", type->name));
	return type;
}

const ValueType *
value_type_describe(Remote *remote, Oid id, List **known)
{
	ListCell *cell;

	check_stack_depth();
	if (is_same_everywhere(id))
		return value_type_local(id);
	foreach(cell, *known)
		if (((KnownType *) lfirst(cell))->id == id)
			return ((KnownType *) lfirst(cell))->type;

	KnownType *entry = palloc(sizeof(KnownType));

	*entry = (KnownType){id, read_type(remote, id, known)};
	*known = lappend(*known, entry);
	return entry->type;
}

char *
value_type_family(const ValueType *type, const Rules *rules, bool *by_text)
{
	List *parts = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, type->parts)
	{
		char *family = value_type_family(lfirst(cell), rules, by_text);

		if (type->kind == VALUE_COMPOSITE)
			family = psprintf("%s %s",
							  quote_identifier(list_nth(type->names, foreach_current_index(cell))),
							  family);
		parts = lappend(parts, family);
	}

	char *inner = strings_join(parts, ", ");

	switch (type->kind)
	{
		case VALUE_ARRAY:
			return psprintf("array of %s", inner);
		case VALUE_RANGE:
			return psprintf("range of %s", inner);
		case VALUE_MULTIRANGE:
			return psprintf("multi%s", inner);
		case VALUE_COMPOSITE:
			return psprintf("composite (%s)", inner);
		case VALUE_OPAQUE:
			*by_text = true;
			return type->name;
		default:
			return type_family(type->local, rules, by_text);
	}
}

/* A real and a double precision that both print as 0.1 differ, so being of one family won't do. */
bool
value_types_spell_alike(const ValueType *a, const ValueType *b)
{
	check_stack_depth();
	if (a->kind == VALUE_LOCAL || a->kind == VALUE_TEXT)
		return a->local == b->local;
	if (a->kind != b->kind || a->delimiter != b->delimiter ||
		list_length(a->parts) != list_length(b->parts))
		return false;
	for (int i = 0; i < list_length(a->parts); i++)
		if (!value_types_spell_alike(list_nth(a->parts, i), list_nth(b->parts, i)))
			return false;
	return true;
}
