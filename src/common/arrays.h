/*
 * Between SQL arrays and lists of C strings.
 */
#ifndef INCQL_ARRAYS_H
#define INCQL_ARRAYS_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

/* A text[] as a list of char *. A NULL element is an error that names what the array is. */
extern List *array_to_strings(Datum array, const char *what);
extern Datum strings_to_array(const List *strings);

extern Datum int64s_to_array(const int64 *values, int count);

/* For qsort() and bsearch(). */
extern int compare_int64s(const void *a, const void *b);

/* A list of HeapTuples as an array of their row type. */
extern Datum tuples_to_array(const List *tuples, TupleDesc descriptor);

/* For list_sort(), by bytes. */
extern int compare_string_cells(const ListCell *a, const ListCell *b);

/* The position of a string in a list of char *, or -1. */
extern int strings_position(const List *strings, const char *wanted);
extern char *strings_join(const List *strings, const char *separator);

#endif
