/*
 * A record's canonical form, which is its leaf in the ledger.
 *
 * One record that could not be written would stop all sealing. So this hashes in pieces, does not
 * recurse, and has a spelling for bytes that are no character.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/compat.h"
#include "common/json.h"
#include "proof/jcs.h"
#include "proof/leaf.h"

#define PIECE_BYTES 16384

/* Never part of UTF-8. It goes before each byte that cannot be converted. */
#define UNCONVERTED_MARK '\xFF'

typedef struct Column
{
	int index;
	const char *name;
	bool is_jsonb;
	FmgrInfo output;
	StringInfoData label; /* "name": */
	bool has_fixed_default;
	const char *default_text;
} Column;

struct LeafFormat
{
	TupleDesc descriptor;
	const char *table;
	JcsKey *sealed; /* of Column, in the leaf's order */
	int sealed_count;
	List *later; /* of Column * */
	bool converts;
	Oid conversion; /* invalid if the encoding has none to UTF-8 */
	Datum *values;
	bool *nulls;
	MemoryContext scratch;
	StringInfoData piece;
	StringInfo copy;
};

/* An object or array that is being written. */
typedef struct OpenContainer
{
	JsonbContainer *container;
	JcsKey *keys; /* of JsonbValue; NULL for an array */
	int next;
} OpenContainer;

static void
flush(LeafFormat *format)
{
	merkle_leaf_add(format->piece.data, format->piece.len);
	if (format->copy != NULL)
		appendBinaryStringInfo(format->copy, format->piece.data, format->piece.len);
	resetStringInfo(&format->piece);
}

static JcsKey
as_utf8(const LeafFormat *format, const char *bytes, int length)
{
	char converted[PIECE_BYTES];
	StringInfoData utf8;

	if (!format->converts)
		return (JcsKey){bytes, length, NULL};
	initStringInfo(&utf8);
	for (int done = 0; done < length;)
	{
		int taken = 0;

		if (OidIsValid(format->conversion))
			taken = pg_do_encoding_conversion_buf(
				format->conversion, GetDatabaseEncoding(), PG_UTF8, (unsigned char *) bytes + done,
				length - done, (unsigned char *) converted, sizeof(converted), true);
		if (taken > 0)
			appendStringInfoString(&utf8, converted);
		else
		{
			if (IS_HIGHBIT_SET(bytes[done]))
				appendStringInfoChar(&utf8, UNCONVERTED_MARK);
			appendStringInfoChar(&utf8, bytes[done]);
		}
		done += Max(taken, 1);
	}
	return (JcsKey){utf8.data, utf8.len, NULL};
}

static void
write_utf8(LeafFormat *format, JcsKey string)
{
	appendStringInfoCharMacro(&format->piece, '"');
	for (int done = 0; done < string.length; done += PIECE_BYTES)
	{
		if (format->piece.len >= PIECE_BYTES)
			flush(format);
		jcs_append_escaped(&format->piece, string.bytes + done,
						   Min(PIECE_BYTES, string.length - done));
	}
	appendStringInfoCharMacro(&format->piece, '"');
}

static void
write_string(LeafFormat *format, const char *string)
{
	write_utf8(format, as_utf8(format, string, (int) strlen(string)));
}

static OpenContainer *
open_container(LeafFormat *format, const JsonbValue *value)
{
	OpenContainer *open = palloc0(sizeof(OpenContainer));
	List *members = json_members(value);

	open->container = value->val.binary.data;
	appendStringInfoChar(&format->piece, json_is_object(value) ? '{' : '[');
	if (!json_is_object(value))
		return open;
	open->keys = palloc_extended(sizeof(JcsKey) * list_length(members), MCXT_ALLOC_HUGE);
	for (int i = 0; i < list_length(members); i++)
	{
		JsonMember *member = list_nth(members, i);

		open->keys[i] = as_utf8(format, member->key, (int) strlen(member->key));
		open->keys[i].member = &member->value;
	}
	qsort(open->keys, list_length(members), sizeof(JcsKey), jcs_compare_keys);
	return open;
}

/* Closes the containers that are finished, and gives the next value, or NULL at the end. */
static const JsonbValue *
next_json_value(LeafFormat *format, List **stack)
{
	for (; *stack != NIL; *stack = list_delete_last(*stack))
	{
		OpenContainer *open = llast(*stack);
		int position = open->next++;

		if (position == (int) JsonContainerSize(open->container))
		{
			appendStringInfoChar(&format->piece, open->keys != NULL ? '}' : ']');
			continue;
		}
		if (position > 0)
			appendStringInfoChar(&format->piece, ',');
		if (open->keys == NULL)
			return getIthJsonbValueFromContainer(open->container, position);
		write_utf8(format, open->keys[position]);
		appendStringInfoChar(&format->piece, ':');
		return open->keys[position].member;
	}
	return NULL;
}

/* Numbers keep their digits: as doubles, two different ones could hash alike. */
static void
write_jsonb(LeafFormat *format, const Jsonb *document)
{
	List *stack = NIL;

	appendStringInfoChar(&format->piece, '[');
	for (const JsonbValue *value = json_root(document); value != NULL;
		 value = next_json_value(format, &stack))
	{
		CHECK_FOR_INTERRUPTS();
		if (format->piece.len >= PIECE_BYTES)
			flush(format);
		if (value->type == jbvBinary)
			stack = lappend(stack, open_container(format, value));
		else if (value->type == jbvString)
			write_utf8(format, as_utf8(format, value->val.string.val, value->val.string.len));
		else
		{
			char *literal = json_print(value);

			appendStringInfoString(&format->piece, literal);
			pfree(literal);
		}
	}
	appendStringInfoChar(&format->piece, ']');
}

MerkleHash
leaf_hash(LeafFormat *format, HeapTuple record, StringInfo copy)
{
	MemoryContext outer = MemoryContextSwitchTo(format->scratch);

	heap_deform_tuple(record, format->descriptor, format->values, format->nulls);
	format->copy = copy;
	merkle_leaf_begin();
	appendStringInfoString(&format->piece, "{\"record\":{");
	for (int i = 0; i < format->sealed_count; i++)
	{
		Column *column = (Column *) format->sealed[i].member;
		Datum value = format->values[column->index];

		if (i > 0)
			appendStringInfoCharMacro(&format->piece, ',');
		appendBinaryStringInfo(&format->piece, column->label.data, column->label.len);
		if (format->nulls[column->index])
			appendBinaryStringInfo(&format->piece, "null", 4);
		else if (column->is_jsonb)
			write_jsonb(format, DatumGetJsonbP(value));
		else
			write_string(format, OutputFunctionCall(&column->output, value));
	}
	appendStringInfoString(&format->piece, "},\"table\":");
	write_string(format, format->table);
	appendStringInfoChar(&format->piece, '}');
	flush(format);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(format->scratch);
	return merkle_leaf_end();
}

const char *
leaf_altered_later_column(LeafFormat *format, HeapTuple record)
{
	MemoryContext outer = MemoryContextSwitchTo(format->scratch);
	const char *altered = NULL;

	for (int i = 0; i < list_length(format->later) && altered == NULL; i++)
	{
		Column *column = list_nth(format->later, i);
		bool isnull;
		Datum value = heap_getattr(record, column->index + 1, format->descriptor, &isnull);

		if (!isnull && column->has_fixed_default &&
			(column->default_text == NULL ||
			 strcmp(OutputFunctionCall(&column->output, value), column->default_text) != 0))
			altered = column->name;
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(format->scratch);
	return altered;
}

static void
find_default(Relation table, Column *column)
{
	Node *expression = build_column_default(table, column->index + 1);
	bool isnull;

	column->has_fixed_default = expression == NULL || (!contain_mutable_functions(expression) &&
													   !contain_var_clause(expression));
	if (expression == NULL || !column->has_fixed_default)
		return;

	EState *executor = CreateExecutorState();
	Datum value = ExecEvalExpr(ExecPrepareExpr((Expr *) expression, executor),
							   GetPerTupleExprContext(executor), &isnull);

	if (!isnull)
		column->default_text = OutputFunctionCall(&column->output, value);
	FreeExecutorState(executor);
}

static Column *
describe_column(Form_pg_attribute attribute)
{
	Column *column = palloc0(sizeof(Column));
	Oid output;
	bool is_varlena;

	column->index = attribute->attnum - 1;
	column->name = pstrdup(NameStr(attribute->attname));
	column->is_jsonb = getBaseType(attribute->atttypid) == JSONBOID;
	getTypeOutputInfo(attribute->atttypid, &output, &is_varlena);
	fmgr_info(output, &column->output);
	initStringInfo(&column->label);
	appendStringInfoChar(&column->label, '"');
	jcs_append_escaped(&column->label, column->name, (int) strlen(column->name));
	appendStringInfoString(&column->label, "\":");
	return column;
}

int
leaf_column_count(Relation table)
{
	int count = 0;

	for (int i = 0; i < RelationGetDescr(table)->natts; i++)
		count += !TupleDescAttr(RelationGetDescr(table), i)->attisdropped;
	return count;
}

LeafFormat *
leaf_format(Relation table, const char *name, int column_count)
{
	LeafFormat *format = palloc0(sizeof(LeafFormat));
	int encoding = GetDatabaseEncoding();
	int width = RelationGetDescr(table)->natts;

	format->descriptor = RelationGetDescr(table);
	format->table = name;
	format->converts = encoding != PG_UTF8 && encoding != PG_SQL_ASCII;
	if (format->converts)
		format->conversion = FindDefaultConversionProc(encoding, PG_UTF8);
	format->values = palloc(sizeof(Datum) * width);
	format->nulls = palloc(sizeof(bool) * width);
	format->sealed = palloc(sizeof(JcsKey) * width);
	format->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "incql leaf", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&format->piece);

	for (int i = 0; i < width; i++)
	{
		if (TupleDescAttr(format->descriptor, i)->attisdropped)
			continue;

		Column *column = describe_column(TupleDescAttr(format->descriptor, i));

		if (format->sealed_count < column_count)
			format->sealed[format->sealed_count++] =
				(JcsKey){column->name, (int) strlen(column->name), column};
		else
		{
			find_default(table, column);
			format->later = lappend(format->later, column);
		}
	}
	qsort(format->sealed, format->sealed_count, sizeof(JcsKey), jcs_compare_keys);
	return format;
}
