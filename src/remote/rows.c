/*
 * Values on their way to and from another server, as text.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "common/arrays.h"
#include "remote/connection.h"

char *
remote_text(const RemoteRows *rows, int row, int column)
{
	if (row >= rows->count || column >= rows->columns)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the other server's answer has too few rows or columns"));
	return rows->values[(Size) row * rows->columns + column];
}

int64
remote_int8(const RemoteRows *rows, int row, int column)
{
	char *value = remote_text(rows, row, column);

	return value != NULL ? pg_strtoint64(value) : 0;
}

bool
remote_bool(const RemoteRows *rows, int row, int column)
{
	char *value = remote_text(rows, row, column);

	return value != NULL && value[0] == 't';
}

List *
remote_texts(const RemoteRows *rows, int row, int column)
{
	char *value = remote_text(rows, row, column);

	if (value == NULL)
		return NIL;
	return array_to_strings(OidInputFunctionCall(F_ARRAY_IN, value, TEXTOID, -1),
							"the other server's answer");
}

char *
remote_array(const List *strings)
{
	return OidOutputFunctionCall(F_ARRAY_OUT, strings_to_array(strings));
}
