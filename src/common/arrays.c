/*
 * Between SQL arrays and lists of C strings.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "common/arrays.h"

List *
array_to_strings(Datum array, const char *what)
{
	List *strings = NIL;
	Datum *elements;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements,
					  &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("%s must not contain NULL", what),
					errdetail("Element %d is NULL.", i + 1), errhint("Remove that element."));
		strings = lappend(strings, TextDatumGetCString(elements[i]));
	}
	return strings;
}

Datum
strings_to_array(const List *strings)
{
	int count = list_length(strings);
	Datum *elements = palloc(sizeof(Datum) * count);

	for (int i = 0; i < count; i++)
		elements[i] = CStringGetTextDatum(list_nth(strings, i));
	return PointerGetDatum(construct_array(elements, count, TEXTOID, -1, false, TYPALIGN_INT));
}

Datum
int64s_to_array(const int64 *values, int count)
{
	Datum *elements = palloc(sizeof(Datum) * count);

	for (int i = 0; i < count; i++)
		elements[i] = Int64GetDatum(values[i]);
	return PointerGetDatum(
		construct_array(elements, count, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

Datum
tuples_to_array(const List *tuples, TupleDesc descriptor)
{
	int count = list_length(tuples);
	Datum *elements = palloc(sizeof(Datum) * count);

	for (int i = 0; i < count; i++)
		elements[i] = HeapTupleGetDatum((HeapTuple) list_nth(tuples, i));
	return PointerGetDatum(
		construct_array(elements, count, descriptor->tdtypeid, -1, false, TYPALIGN_DOUBLE));
}

int
strings_position(const List *strings, const char *wanted)
{
	for (int i = 0; i < list_length(strings); i++)
		if (strcmp(list_nth(strings, i), wanted) == 0)
			return i;
	return -1;
}

char *
strings_join(const List *strings, const char *separator)
{
	StringInfoData joined;

	initStringInfo(&joined);
	for (int i = 0; i < list_length(strings); i++)
	{
		appendStringInfoString(&joined, i > 0 ? separator : "");
		appendStringInfoString(&joined, list_nth(strings, i));
	}
	return joined.data;
}

int
compare_int64s(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

int
compare_string_cells(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}
