/*
 * The values of a file that its foreign table would round.
 *
 * file_fdw reads a value as COPY loads it, so numeric(6, 2) makes 19.99 of 19.994 on both sides,
 * and what the load has lost would not show. It cannot be told to leave a type's modifier out. So
 * we go over the file once more, and read each such value with the modifier and without.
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

typedef struct ModifiedColumn
{
	const char *name;
	int field; /* its place in a line */
	Oid type;
	int32 modifier;
	FmgrInfo input;
	Oid input_parameter;
	FmgrInfo *equals;
} ModifiedColumn;

/* NULL unless its type has a modifier that can change a value. Padding changes none. */
static ModifiedColumn *
modified_column(Form_pg_attribute attribute, int field)
{
	ModifiedColumn *column = palloc(sizeof(ModifiedColumn));
	Oid input;

	*column =
		(ModifiedColumn){NameStr(attribute->attname), field, .modifier = attribute->atttypmod};
	column->type = getBaseTypeAndTypmod(attribute->atttypid, &column->modifier);
	if (column->modifier < 0 || column->type == BPCHAROID)
		return NULL;
	getTypeInputInfo(column->type, &input, &column->input_parameter);
	fmgr_info(input, &column->input);
	column->equals = &lookup_type_cache(column->type, TYPECACHE_EQ_OPR_FINFO)->eq_opr_finfo;
	return OidIsValid(column->equals->fn_oid) ? column : NULL;
}

static List *
modified_columns(Relation table, const Bitmapset *read)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, CopyGetAttnums(RelationGetDescr(table), table, NIL))
	{
		int number = lfirst_int(cell);
		ModifiedColumn *column = modified_column(TupleDescAttr(RelationGetDescr(table), number - 1),
												 foreach_current_index(cell));

		if (column != NULL &&
			(bms_is_member(number - FirstLowInvalidHeapAttributeNumber, read) ||
			 bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read)))
			columns = lappend(columns, column);
	}
	return columns;
}

static bool
is_rounded(ModifiedColumn *column, char *value)
{
	return !DatumGetBool(FunctionCall2Coll(
		column->equals, C_COLLATION_OID,
		InputFunctionCall(&column->input, value, column->input_parameter, column->modifier),
		InputFunctionCall(&column->input, value, column->input_parameter, -1)));
}

/* The markers stand for no value of the column's type. */
static ModifiedColumn *
first_rounded(CopyFromState copy, const List *columns, const List *markers)
{
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext row_memory = AllocSetContextCreate(outer, "incql row", ALLOCSET_DEFAULT_SIZES);
	ModifiedColumn *found = NULL;
	char **fields;
	int count;
	ListCell *cell;

	MemoryContextSwitchTo(row_memory);
	while (found == NULL && NextCopyFromRawFields(copy, &fields, &count))
	{
		CHECK_FOR_INTERRUPTS();
		foreach(cell, columns)
		{
			ModifiedColumn *column = lfirst(cell);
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
refuse_rounding(const char *table, const ModifiedColumn *column, const char *place)
{
	char *declared = format_type_with_typemod(column->type, column->modifier);

	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE), errpublic(),
			errmsg("column \"%s\" has a value that its declared type would change", column->name),
			errdetail("The file of %s has a value at%s, column %s, that %s rounds or cuts.", table,
					  place, column->name, declared),
			errhint("Use ALTER FOREIGN TABLE %s ALTER %s TYPE %s, and if the load was meant to "
					"round, the option numeric_scale or timestamp_precision.",
					table, quote_identifier(column->name),
					format_type_with_typemod(column->type, -1)));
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

	List *columns = modified_columns(table, read);

	if (columns == NIL)
		return;

	CopyFromState copy = BeginCopyFrom(NULL, table, NULL, path, false, NULL, NIL, options);
	ErrorContextCallback context = {error_context_stack, CopyFromErrorCallback, copy};

	error_context_stack = &context;

	ModifiedColumn *rounded = first_rounded(copy, columns, markers);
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
