/*
 * MySQL's values as PostgreSQL's. None is rounded, cut or replaced on the way.
 */
#ifndef INCQL_MYSQL_VALUES_H
#define INCQL_MYSQL_VALUES_H

#include "fmgr.h"

#include "compare/sources.h"
#include "mysql/table.h"

/* A column that is being read. */
typedef struct MysqlField
{
	const MysqlColumn *column;
	const char *name; /* here */
	Oid type;		  /* the base type that it is wanted as */
	bool is_declared; /* by a foreign table */
	Source *source;	  /* for its settings, and for what was met */

	/* From mysql_field_prepare(). */
	MysqlForm form;
	char *sql;
	FmgrInfo input;
	Oid input_parameter;
	FmgrInfo from_utf8; /* if the database has another encoding */
	int met;			/* the kinds of Remark that have been made of it */
} MysqlField;

extern void mysql_field_prepare(MysqlField *field);

/* It raises if a declared type cannot hold what its own type can. */
extern Datum mysql_field_value(MysqlField *field, const MysqlValue *value, bool *isnull);

#endif
