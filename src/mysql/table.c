/*
 * What MySQL's catalog says of a table.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "common/bytes.h"
#include "mysql/table.h"

/* Of SHOW FULL COLUMNS. */
enum
{
	SHOWN_NAME = 0,
	SHOWN_TYPE = 1,
	SHOWN_COLLATION = 2,
	SHOWN_EXTRA = 6,
};

static const struct
{
	const char *name;
	MysqlType type;
	Oid own_type;
	Oid if_unsigned;
} known_types[] = {
	{"tinyint", TYPE_INTEGER, INT2OID, INT2OID},
	{"smallint", TYPE_INTEGER, INT2OID, INT4OID},
	{"mediumint", TYPE_INTEGER, INT4OID, INT4OID},
	{"int", TYPE_INTEGER, INT4OID, INT8OID},
	{"bigint", TYPE_INTEGER, INT8OID, NUMERICOID},
	{"year", TYPE_YEAR, INT2OID, InvalidOid},
	{"decimal", TYPE_DECIMAL, NUMERICOID, InvalidOid},
	{"float", TYPE_FLOAT, FLOAT4OID, InvalidOid},
	{"double", TYPE_DOUBLE, FLOAT8OID, InvalidOid},
	{"bit", TYPE_BIT, BITOID, InvalidOid},
	{"date", TYPE_DATE, DATEOID, InvalidOid},
	{"datetime", TYPE_DATETIME, TIMESTAMPOID, InvalidOid},
	{"timestamp", TYPE_TIMESTAMP, TIMESTAMPTZOID, InvalidOid},
	{"time", TYPE_TIME, INTERVALOID, InvalidOid},
	{"json", TYPE_JSON, JSONOID, InvalidOid},
	{"uuid", TYPE_TEXT, UUIDOID, InvalidOid},
	{"inet4", TYPE_TEXT, INETOID, InvalidOid},
	{"inet6", TYPE_TEXT, INETOID, InvalidOid},
	{"geometry", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
	{"point", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
	{"linestring", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
	{"polygon", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
	{"multipoint", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
	{"multilinestring", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
	{"multipolygon", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
	{"geometrycollection", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
	{"geomcollection", TYPE_GEOMETRY, BYTEAOID, InvalidOid},
};

static char *
field(const List *row, int place)
{
	char *value = place < list_length(row) ? list_nth(row, place) : NULL;

	return value != NULL ? value : "";
}

/* Every other type is a string: of characters if it has a collation, and otherwise of bytes. */
static MysqlColumn *
describe_column(const List *row)
{
	MysqlColumn *column = palloc(sizeof(MysqlColumn));
	char *definition = field(row, SHOWN_TYPE);
	char *word = pnstrdup(definition, strcspn(definition, "( "));
	char *collation = field(row, SHOWN_COLLATION);
	bool is_text = collation[0] != '\0' && strcmp(collation, "binary") != 0;

	*column = (MysqlColumn){
		.name = field(row, SHOWN_NAME),
		.definition = definition,
		.type = is_text ? TYPE_TEXT : TYPE_BYTES,
		.own_type = is_text ? TEXTOID : BYTEAOID,
		.charset = is_text ? pnstrdup(collation, strcspn(collation, "_")) : NULL,
		.is_auto_increment = strstr(field(row, SHOWN_EXTRA), "auto_increment") != NULL};
	for (size_t i = 0; i < lengthof(known_types); i++)
		if (strcmp(known_types[i].name, word) == 0)
		{
			bool is_unsigned =
				OidIsValid(known_types[i].if_unsigned) && strstr(definition, "unsigned") != NULL;

			column->type = known_types[i].type;
			column->own_type = is_unsigned ? known_types[i].if_unsigned : known_types[i].own_type;
			column->charset = NULL;
		}
	if (column->type == TYPE_INTEGER && column->own_type == NUMERICOID)
		column->type = TYPE_UNSIGNED_BIGINT;
	if (column->type == TYPE_BIT)
		column->bits = definition[3] == '(' ? (int) strtol(definition + 4, NULL, 10) : 1;
	if (column->type == TYPE_BIT && (column->bits < 1 || column->bits > 64))
		elog(ERROR, "unexpected type \"%s\" in MySQL", definition);
	return column;
}

bool
mysql_table_exists(MysqlSession *session, const char *database, const char *name)
{
	ListCell *cell;

	foreach(cell,
			mysql_session_rows(
				session, psprintf("SELECT table_schema, table_name FROM information_schema.tables"
								  " WHERE table_schema = %s AND table_name = %s",
								  mysql_literal(database), mysql_literal(name))))
		if (strcmp(field(lfirst(cell), 0), database) == 0 &&
			strcmp(field(lfirst(cell), 1), name) == 0)
			return true;
	return false;
}

MysqlTable *
mysql_table_describe(MysqlSession *session, const char *database, const char *name)
{
	MysqlTable *table = palloc(sizeof(MysqlTable));
	ListCell *cell;

	*table =
		(MysqlTable){.database = pstrdup(database),
					 .name = pstrdup(name),
					 .sql = psprintf("%s.%s", mysql_identifier(database), mysql_identifier(name))};
	foreach(cell, mysql_session_rows(session, psprintf("SHOW FULL COLUMNS FROM %s", table->sql)))
		table->columns = lappend(table->columns, describe_column(lfirst(cell)));

	List *rows = mysql_session_rows(
		session, psprintf("SELECT t.table_type, t.engine, t.create_time, t.table_rows,"
						  " t.data_length, (SELECT e.transactions FROM information_schema.engines e"
						  " WHERE e.engine = t.engine) FROM information_schema.tables t"
						  " WHERE t.table_schema = %s AND t.table_name = %s",
						  mysql_literal(database), mysql_literal(name)));
	List *row = rows != NIL ? linitial(rows) : NIL;

	table->is_view = strcmp(field(row, 0), "VIEW") == 0;
	table->keeps_history = strcmp(field(row, 0), "SYSTEM VERSIONED") == 0;
	table->engine = field(row, 1);
	table->created = field(row, 2);
	table->rows = strtoll(field(row, 3), NULL, 10);
	table->bytes = strtoll(field(row, 4), NULL, 10);
	table->keeps_snapshot = strcmp(field(row, 5), "YES") == 0;
	return table;
}

MysqlColumn *
mysql_table_column(const MysqlTable *table, const char *name)
{
	MysqlColumn *found = NULL;
	ListCell *cell;

	foreach(cell, table->columns)
	{
		MysqlColumn *column = lfirst(cell);

		if (strcmp(column->name, name) == 0)
			return column;
		if (pg_strcasecmp(column->name, name) == 0)
			found = column;
	}
	return found;
}
