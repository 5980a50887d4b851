/*
 * The values of a file that its foreign table would round.
 *
 * file_fdw reads a value as COPY loads it, so numeric(6, 2) makes 19.99 of 19.994 on both sides,
 * and a date drops a time of day. What the load has lost would not show. So we go over the file
 * once more, and read each such value both as it is declared and as a type that holds all of it.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "commands/copy.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/errors.h"
#include "compare/file_rounding.h"
#include "compare/files.h"

typedef struct TypeInput
{
	FmgrInfo function;
	Oid parameter;
} TypeInput;

typedef struct NarrowColumn
{
	const char *name;
	int field; /* its place in a line */
	Oid type;
	int32 modifier;
	Oid wide_type;
	TypeInput input;
	TypeInput wide_input;
	FmgrInfo output;
	FmgrInfo *equals; /* of the wide type */
} NarrowColumn;

/* The type itself, unless it accepts a text that it cannot hold. */
static Oid
wide_type_of(Oid type)
{
	static const Oid pairs[][2] = {{DATEOID, TIMESTAMPOID}, {TIMESTAMPOID, TIMESTAMPTZOID},
								   {TIMEOID, TIMETZOID},	{FLOAT4OID, NUMERICOID},
								   {FLOAT8OID, NUMERICOID}, {NAMEOID, TEXTOID},
								   {CHAROID, TEXTOID}};

	for (size_t i = 0; i < lengthof(pairs); i++)
		if (type == pairs[i][0])
			return pairs[i][1];
		else if (type == get_array_type(pairs[i][0]))
			return get_array_type(pairs[i][1]);
	return type;
}

static TypeInput
input_of(Oid type)
{
	TypeInput input;
	Oid function;

	getTypeInputInfo(type, &function, &input.parameter);
	fmgr_info(function, &input.function);
	return input;
}

static Datum
read_value(TypeInput *input, char *value, int32 modifier)
{
	return InputFunctionCall(&input->function, value, input->parameter, modifier);
}

/* NULL unless its type or its modifier can change a value. Padding changes none. */
static NarrowColumn *
narrow_column(Form_pg_attribute attribute, int field)
{
	NarrowColumn *column = palloc(sizeof(NarrowColumn));
	Oid output;
	bool is_varlena;

	*column = (NarrowColumn){NameStr(attribute->attname), field, .modifier = attribute->atttypmod};
	column->type = getBaseTypeAndTypmod(attribute->atttypid, &column->modifier);
	column->wide_type = wide_type_of(column->type);
	if ((column->modifier < 0 && column->wide_type == column->type) || column->type == BPCHAROID)
		return NULL;
	column->input = input_of(column->type);
	column->wide_input = input_of(column->wide_type);
	getTypeOutputInfo(column->type, &output, &is_varlena);
	fmgr_info(output, &column->output);
	column->equals = &lookup_type_cache(column->wide_type, TYPECACHE_EQ_OPR_FINFO)->eq_opr_finfo;
	return OidIsValid(column->equals->fn_oid) ? column : NULL;
}

static List *
narrow_columns(Relation table, const Bitmapset *read)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, CopyGetAttnums(RelationGetDescr(table), table, NIL))
	{
		int number = lfirst_int(cell);
		NarrowColumn *column = narrow_column(TupleDescAttr(RelationGetDescr(table), number - 1),
											 foreach_current_index(cell));

		if (column != NULL &&
			(bms_is_member(number - FirstLowInvalidHeapAttributeNumber, read) ||
			 bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read)))
			columns = lappend(columns, column);
	}
	return columns;
}

static bool
widens_to(NarrowColumn *column, char *value, Datum wide)
{
	return DatumGetBool(FunctionCall2Coll(column->equals, C_COLLATION_OID,
										  read_value(&column->wide_input, value, -1), wide));
}

/* Many programs print 0.1 as 0.10000000000000001. Those digits are the float's own, not lost. */
static char *
with_digits_of(const char *value, double number)
{
	int digits = 0;

	for (const char *c = value; *c != '\0' && *c != 'e' && *c != 'E'; c++)
		digits += isdigit((unsigned char) *c) && (digits > 0 || *c != '0');
	return psprintf("%.*g", digits, number);
}

static bool
is_rounded(NarrowColumn *column, char *value)
{
	Datum held = read_value(&column->input, value, column->modifier);

	if (column->wide_type == column->type)
		return !widens_to(column, value, held);

	char *printed = OutputFunctionCall(&column->output, held);

	if (strcmp(printed, value) == 0)
		return false;

	Datum whole = read_value(&column->wide_input, value, -1);

	if (widens_to(column, printed, whole))
		return false;
	return column->wide_type != NUMERICOID ||
		   !widens_to(column,
					  with_digits_of(value, column->type == FLOAT4OID ? DatumGetFloat4(held)
																	  : DatumGetFloat8(held)),
					  whole);
}

/* The markers stand for no value of the column's type. */
static NarrowColumn *
first_rounded(CopyFromState copy, const List *columns, const List *markers)
{
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext row_memory = AllocSetContextCreate(outer, "incql row", ALLOCSET_DEFAULT_SIZES);
	NarrowColumn *found = NULL;
	char **fields;
	int count;
	ListCell *cell;

	MemoryContextSwitchTo(row_memory);
	while (found == NULL && NextCopyFromRawFields(copy, &fields, &count))
	{
		CHECK_FOR_INTERRUPTS();
		foreach(cell, columns)
		{
			NarrowColumn *column = lfirst(cell);
			char *value = column->field < count ? fields[column->field] : NULL;

			if (found == NULL && value != NULL && value[0] != '\0' &&
				strings_position(markers, value) < 0 && is_rounded(column, value))
				found = column;
		}
		MemoryContextReset(row_memory);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(row_memory);
	return found;
}

static void
refuse_rounding(const char *table, const NarrowColumn *column, const char *place)
{
	char *declared = format_type_with_typemod(column->type, column->modifier);

	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE), errpublic(),
			errmsg("column \"%s\" has a value that its declared type would change", column->name),
			errdetail("The file of %s has a value at%s, column %s, that %s rounds or cuts.", table,
					  place, column->name, declared),
			errhint("Use ALTER FOREIGN TABLE %s ALTER %s TYPE %s, and if the load was meant to "
					"round, an option such as numeric_scale or source_cast.",
					table, quote_identifier(column->name),
					format_type_with_typemod(
						column->modifier < 0 ? column->wide_type : column->type, -1)));
}

void
file_require_unrounded(Relation table, const Bitmapset *read, Source *source)
{
	const char *path = file_path(source);
	List *options = NIL;
	List *markers = NIL;
	ListCell *cell;

	if (path == NULL || bms_is_subset(read, source->unrounded))
		return;
	foreach(cell, GetForeignTable(RelationGetRelid(table))->options)
	{
		DefElem *option = lfirst(cell);

		/* COPY gives no raw fields of such a file. */
		if (same_text(option->defname, "format") && same_text(defGetString(option), "binary"))
			return;
		if (same_text(option->defname, "null") || same_text(option->defname, "default"))
			markers = lappend(markers, defGetString(option));
		if (!same_text(option->defname, "filename"))
			options = lappend(options, option);
	}

	List *columns = narrow_columns(table, read);

	if (columns == NIL)
		return;

	CopyFromState copy = BeginCopyFrom(NULL, table, NULL, path, false, NULL, NIL, options);
	ErrorContextCallback context = {error_context_stack, CopyFromErrorCallback, copy};

	error_context_stack = &context;

	NarrowColumn *rounded = first_rounded(copy, columns, markers);
	char *place = rounded != NULL
					  ? place_in_file(GetErrorContextStack(), RelationGetRelationName(table))
					  : NULL;

	error_context_stack = context.previous;
	EndCopyFrom(copy);
	if (rounded != NULL)
		refuse_rounding(source->name, rounded, place != NULL ? place : " some line");

	MemoryContext outer = MemoryContextSwitchTo(source->memory);

	source->unrounded = bms_add_members(source->unrounded, read);
	MemoryContextSwitchTo(outer);
}
