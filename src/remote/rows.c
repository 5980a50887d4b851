/*
 * Values on their way to and from another server, as text.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/arrays.h"
#include "common/query.h"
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

char
remote_char(const RemoteRows *rows, int row, int column)
{
	char *value = remote_text(rows, row, column);

	return value != NULL ? value[0] : '\0';
}

bool
remote_bool(const RemoteRows *rows, int row, int column)
{
	return remote_char(rows, row, column) == 't';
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

RemoteRows *
remote_or_local_query(Remote *remote, const char *sql, const List *parameters)
{
	if (remote != NULL)
		return remote_query(remote, sql, parameters);

	Arg *args = palloc(sizeof(Arg) * list_length(parameters));

	for (int i = 0; i < list_length(parameters); i++)
		args[i] = arg_text(list_nth(parameters, i));

	Rows *local = query_read(sql, (Args){list_length(parameters), args});
	int columns = local->descriptor->natts;
	RemoteRows *rows = palloc(sizeof(RemoteRows));

	*rows = (RemoteRows){local->count, columns, palloc(sizeof(char *) * local->count * columns),
						 palloc(sizeof(Oid) * columns)};
	for (int column = 0; column < columns; column++)
	{
		Oid output;
		bool is_varlena;

		rows->types[column] = TupleDescAttr(local->descriptor, column)->atttypid;
		getTypeOutputInfo(rows->types[column], &output, &is_varlena);
		for (int row = 0; row < local->count; row++)
		{
			bool isnull;
			Datum value = rows_datum(local, row, column, &isnull);

			rows->values[row * columns + column] =
				isnull ? NULL : OidOutputFunctionCall(output, value);
		}
	}
	return rows;
}
