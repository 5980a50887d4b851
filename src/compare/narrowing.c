/*
 * Which values of another server a declared type would round or cut.
 *
 * That server lacks our composites and ranges, and so cannot cast to them. We take both types apart
 * instead, down to the built-in types that it has.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arrays.h"
#include "compare/copy_stream.h"
#include "compare/narrowing.h"

typedef enum PartKind
{
	PART_NONE = '\0',
	PART_BASE = 'd',	/* of a domain */
	PART_ELEMENT = 'e', /* of an array or a multirange */
	PART_BOUND = 'b',
	PART_FIELD = 'f'
} PartKind;

/* Rows of a PartKind, a type, its modifier and a field's name. pg_range has rngmultitypid from 14.
 */
static const char *const select_parts =
	"SELECT 'd', typbasetype, typtypmod, NULL::name, 0 FROM pg_type"
	" WHERE oid = $1::oid AND typtype = 'd'"
	" UNION ALL SELECT 'e', oid, -1, NULL, 0 FROM pg_type WHERE typarray = $1::oid"
	" UNION ALL SELECT 'e', rngtypid, -1, NULL, 0 FROM pg_range r"
	" WHERE (to_jsonb(r) ->> 'rngmultitypid')::oid = $1::oid"
	" UNION ALL SELECT 'b', rngsubtype, -1, NULL, 0 FROM pg_range WHERE rngtypid = $1::oid"
	" UNION ALL SELECT 'f', atttypid, atttypmod, attname, attnum"
	" FROM pg_attribute JOIN pg_type t ON typrelid = attrelid"
	" WHERE t.oid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY 5";

static RemoteRows *
parts_of(Remote *remote, ModifiedType type)
{
	return remote_or_local_query(remote, select_parts, list_make1(psprintf("%u", type.id)));
}

static PartKind
kind_of(const RemoteRows *parts)
{
	return parts->count > 0 ? remote_char(parts, 0, 0) : PART_NONE;
}

/* An array's modifier is that of its elements. */
static ModifiedType
part_type(const RemoteRows *parts, int place, ModifiedType whole)
{
	return (ModifiedType){(Oid) remote_int8(parts, place, 1),
						  kind_of(parts) == PART_ELEMENT ? whole.modifier
														 : (int32) remote_int8(parts, place, 2)};
}

bool
type_is_as_declared(ModifiedType declared, ModifiedType real)
{
	return declared.id < FirstGenbkiObjectId && real.id == declared.id &&
		   (declared.modifier == -1 || declared.modifier == real.modifier);
}

/* The type in which to hold a value against what its declared type makes of it; or InvalidOid. */
static Oid
exact_type(Oid declared, int32 modifier, Oid real)
{
	bool is_moment = real == TIMESTAMPOID || real == TIMESTAMPTZOID;

	/* Text that a number would not give back, such as a postal code's leading zero. */
	Oid if_text = real == TEXTOID || real == VARCHAROID || real == BPCHAROID ? TEXTOID : InvalidOid;

	switch (declared)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return if_text;
		case NUMERICOID:
			return modifier != -1 ? NUMERICOID : if_text;
		case DATERANGEOID:
		case TSRANGEOID:
			return TSTZRANGEOID;
		case FLOAT4OID:
			return real == FLOAT8OID ? FLOAT8OID : NUMERICOID;
		case FLOAT8OID:
			return real == FLOAT4OID || real == INT2OID || real == INT4OID ? InvalidOid
																		   : NUMERICOID;
		case MONEYOID:
			return MONEYOID;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return real != DATEOID ? TIMESTAMPTZOID : InvalidOid;
		case TIMEOID:
		case TIMETZOID:
			return is_moment ? TEXTOID : TIMETZOID;
		case INTERVALOID:
			return modifier != -1 ? INTERVALOID : InvalidOid;
		case VARCHAROID:
			return modifier != -1 ? TEXTOID : InvalidOid;
		case BPCHAROID:
		case NAMEOID:
		case CHAROID:
			return TEXTOID;
		default:
			return InvalidOid;
	}
}

/* For a built-in type, or an array of one. The real type's id may be invalid, if it is unknown. */
static char *
narrowing_by_cast(const char *sql, ModifiedType declared, Oid real)
{
	Oid element = get_element_type(declared.id);
	Oid exact = OidIsValid(element)
					? exact_type(element, declared.modifier,
								 real < FirstGenbkiObjectId ? get_element_type(real) : InvalidOid)
					: exact_type(declared.id, declared.modifier, real);

	if (!OidIsValid(exact))
		return NULL;

	/* Money's text is no number, but it has a cast to one. */
	const char *by_text = exact == MONEYOID ? "" : "::text";
	const char *as_exact = psprintf("%s%s", format_type_be(exact == MONEYOID ? NUMERICOID : exact),
									OidIsValid(element) ? "[]" : "");

	return psprintf(
		"%s::%s%s::%s <> %s::text::%s", copy_form(sql, &(ValueType){.kind = VALUE_TEXT}),
		format_type_with_typemod(declared.id, declared.modifier), by_text, as_exact, sql, as_exact);
}

static char *
narrowing_of_parts(Remote *remote, const char *sql, ModifiedType declared, ModifiedType real,
				   const RemoteRows *theirs)
{
	RemoteRows *ours = parts_of(NULL, declared);
	PartKind kind = kind_of(ours);
	bool is_alike = kind_of(theirs) == kind && theirs->count == ours->count;
	List *terms = NIL;

	for (int i = 0; i < ours->count; i++)
	{
		List *parts =
			kind == PART_BOUND ? list_make2(psprintf("lower(%s)", sql), psprintf("upper(%s)", sql))
			: kind == PART_FIELD && is_alike
				? list_make1(psprintf("(%s).%s", sql, quote_identifier(remote_text(theirs, i, 3))))
				: list_make1("each.element");
		ListCell *part;

		foreach(part, parts)
		{
			char *term =
				narrowing_sql(remote, lfirst(part), part_type(ours, i, declared),
							  is_alike ? part_type(theirs, i, real) : (ModifiedType){InvalidOid});

			if (term != NULL)
				terms = lappend(terms, term);
		}
	}
	if (terms == NIL)
		return NULL;

	/* Its parts cannot be reached there, so any value may have lost something. */
	if (!is_alike)
		return psprintf("%s IS DISTINCT FROM NULL", sql);
	if (kind == PART_ELEMENT)
		return psprintf("EXISTS (SELECT FROM (SELECT unnest(%s)) AS each (element) WHERE %s)", sql,
						strings_join(terms, " OR "));
	return strings_join(terms, " OR ");
}

char *
narrowing_sql(Remote *remote, const char *sql, ModifiedType declared, ModifiedType real)
{
	check_stack_depth();
	declared.id = getBaseTypeAndTypmod(declared.id, &declared.modifier);
	if (type_is_as_declared(declared, real))
		return NULL;

	Oid element = get_element_type(declared.id);
	Oid inner = OidIsValid(element) ? element : declared.id;
	bool has_parts = inner >= FirstGenbkiObjectId || type_is_multirange(inner);

	if (!has_parts && real.id < FirstGenbkiObjectId)
		return narrowing_by_cast(sql, declared, real.id);

	RemoteRows *theirs = parts_of(remote, real);

	if (kind_of(theirs) == PART_BASE)
		return narrowing_sql(remote, sql, declared, part_type(theirs, 0, real));
	return has_parts ? narrowing_of_parts(remote, sql, declared, real, theirs)
					 : narrowing_by_cast(sql, declared, real.id);
}
