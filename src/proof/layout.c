/*
 * Which columns a commitment covers, and a relation's rows as its leaves.
 *
 * A leaf is the row's sort key and then the SHA-256 of its canonical encoding. Sorting leaves as
 * bytes therefore sorts them by key, and the server's sort can do that within work_mem.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/compat.h"
#include "digest/containers.h"
#include "digest/digest.h"
#include "proof/layout.h"
#include "proof/sort_key.h"

typedef struct LeafReader
{
	LeafCallback callback;
	void *argument;
} LeafReader;

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return compare_utf8(lfirst(a), lfirst(b));
}

/* Every column, with no key. */
static Layout
describe(Oid relation)
{
	TupleDesc descriptor =
		query_describe(psprintf("SELECT * FROM %s", qualified_name(relation)), NO_ARGS);
	Layout layout = {0};
	bool by_text = false;

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);

		layout.columns = lappend(layout.columns, NameStr(column->attname));
		layout.families =
			lappend(layout.families, type_family(column->atttypid, &exact_rules, &by_text));
	}
	return layout;
}

/* NULL when there is no such column. */
static char *
family_of(const Layout *layout, const char *column)
{
	int position = strings_position(layout->columns, column);

	return position >= 0 ? list_nth(layout->families, position) : NULL;
}

Oid
layout_key_type(const Layout *layout, int position)
{
	const char *family = family_of(layout, list_nth(layout->key, position));

	return family != NULL ? sort_key_type(family) : InvalidOid;
}

Layout
layout_choose(Oid relation, List *key, List *columns)
{
	Layout all = describe(relation);
	Layout layout = {.key = key};
	List *named = list_concat_copy(key, columns);
	List *sorted = list_copy(all.columns);

	for (int i = 0; i < list_length(named); i++)
		if (family_of(&all, list_nth(named, i)) == NULL)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" does not exist", (char *) list_nth(named, i)),
					errdetail("The columns are: %s.", strings_join(all.columns, ", ")),
					errhint("Give names as they are stored, without quotes."));
	list_sort(sorted, compare_names);
	for (int i = 0; i < list_length(sorted); i++)
	{
		char *column = list_nth(sorted, i);

		if (columns != NIL && strings_position(named, column) < 0)
			layout.excluded = lappend(layout.excluded, column);
		else
		{
			layout.columns = lappend(layout.columns, column);
			layout.families = lappend(layout.families, family_of(&all, column));
		}
	}
	for (int i = 0; i < list_length(key); i++)
		if (!OidIsValid(layout_key_type(&layout, i)))
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" cannot be a commitment's key", (char *) list_nth(key, i)),
				errdetail("Its type is of the family \"%s\".", family_of(&all, list_nth(key, i))),
				errhint("Use an exact number, text, bytea, uuid, boolean, date, time or "
						"timestamp."));
	return layout;
}

void
layout_write(const Layout *layout, JsonBuilder *commitment)
{
	json_add_texts(commitment, "key", layout->key);
	json_add_texts(commitment, "columns", layout->columns);
	json_add_texts(commitment, "families", layout->families);
	json_add_texts(commitment, "excluded_columns", layout->excluded);
}

static bool
read_names(const JsonbValue *commitment, const char *member, List **names)
{
	JsonbValue *array = json_get(commitment, member);

	if (!json_is_array(array) ||
		JsonContainerSize(array->val.binary.data) > MaxTupleAttributeNumber)
		return false;
	*names = json_elements(array);
	for (int i = 0; i < list_length(*names); i++)
		if ((lfirst(list_nth_cell(*names, i)) = json_text(list_nth(*names, i))) == NULL)
			return false;
	return true;
}

bool
layout_read(const JsonbValue *commitment, Layout *layout)
{
	if (!read_names(commitment, "key", &layout->key) ||
		!read_names(commitment, "columns", &layout->columns) ||
		!read_names(commitment, "families", &layout->families) ||
		!read_names(commitment, "excluded_columns", &layout->excluded) ||
		list_length(layout->columns) != list_length(layout->families))
		return false;
	for (int i = 0; i < list_length(layout->key); i++)
		if (!OidIsValid(layout_key_type(layout, i)))
			return false;
	return layout->key != NIL;
}

const char *
layout_objection(const Layout *layout, Oid relation)
{
	Layout actual = describe(relation);

	for (int i = 0; i < list_length(layout->columns); i++)
	{
		const char *column = list_nth(layout->columns, i);
		const char *committed = list_nth(layout->families, i);
		const char *family = family_of(&actual, column);

		if (family == NULL)
			return psprintf("The relation lacks the committed column \"%s\".", column);
		if (strcmp(family, committed) != 0)
			return psprintf("The column \"%s\" was committed as %s, and here it is %s.", column,
							committed, family);
	}
	for (int i = 0; i < list_length(actual.columns); i++)
	{
		const char *column = list_nth(actual.columns, i);

		if (family_of(layout, column) == NULL && strings_position(layout->excluded, column) < 0)
			return psprintf("The commitment says nothing of the column \"%s\".", column);
	}
	return NULL;
}

static char *
column_list(const List *names)
{
	List *quoted = NIL;

	for (int i = 0; i < list_length(names); i++)
		quoted = lappend(quoted, psprintf("t.%s", quote_identifier(list_nth(names, i))));
	return strings_join(quoted, ", ");
}

static void
read_leaf(TupleTableSlot *row, void *argument)
{
	LeafReader *reader = argument;
	bytea *leaf = DatumGetByteaPP(row->tts_values[0]);

	reader->callback(FIELDS(VARDATA_ANY(leaf), VARSIZE_ANY_EXHDR(leaf)), reader->argument);
}

void
layout_each_leaf(const Layout *layout, Oid relation, LeafCallback callback, void *argument)
{
	/* The second column keeps the sort within work_mem, for the reason in common/byte_sort.c. */
	query_as_caller(
		psprintf("SELECT incql_internal.row_leaf(ROW(%s), ROW(%s)), true FROM %s t ORDER BY 1",
				 column_list(layout->key), column_list(layout->columns), qualified_name(relation)),
		NO_ARGS, read_leaf, &(LeafReader){callback, argument});
}

PG_FUNCTION_INFO_V1(incql_row_leaf);
Datum
incql_row_leaf(PG_FUNCTION_ARGS)
{
	Encoder **encoders = fcinfo->flinfo->fn_extra;
	StringInfoData fields;
	StringInfoData leaf;

	if (encoders == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		encoders = palloc(2 * sizeof(Encoder *));
		encoders[0] = encoder_create(RECORDOID, &exact_rules);
		encoders[1] = encoder_create(RECORDOID, &exact_rules);
		fcinfo->flinfo->fn_extra = encoders;
		MemoryContextSwitchTo(outer);
	}
	initStringInfo(&fields);
	pq_begintypsend(&leaf);

	put_composite_fields(encoders[0], PG_GETARG_DATUM(0), &fields);
	for (Fields key = FIELDS(fields.data, fields.len); key.at < key.end;)
		sort_key_append(field_next(&key), &leaf);

	resetStringInfo(&fields);
	put_composite_fields(encoders[1], PG_GETARG_DATUM(1), &fields);

	RowHash hash = hash_row(&fields);

	for (int i = 0; i < DIGEST_WORDS; i++)
		pq_sendint64(&leaf, hash.words[i]);
	PG_RETURN_BYTEA_P(pq_endtypsend(&leaf));
}
