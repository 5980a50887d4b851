/*
 * The conditions that MySQL may be given: comparisons of integers, and of dates, with constants.
 * Nothing about text is sent, since it would be compared under that server's collations.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "nodes/primnodes.h"
#include "utils/array.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/arrays.h"
#include "compare/deparse.h"
#include "mysql/conditions.h"

/* So many keep a statement within the smallest default of max_allowed_packet, which is 4 MB. */
#define MOST_LISTED 100000

static const MysqlField *
field_in(Node *node, const MysqlField *fields)
{
	if (!IsA(node, Var) || ((Var *) node)->varattno <= 0)
		return NULL;

	const MysqlField *field = &fields[((Var *) node)->varattno - 1];

	return field->column != NULL ? field : NULL;
}

static bool
is_integer_field(const MysqlField *field)
{
	return is_integer(field->type) &&
		   (field->column->type == TYPE_INTEGER || field->column->type == TYPE_UNSIGNED_BIGINT);
}

/* MySQL rounds or wraps a constant that the column's type could not hold. */
static char *
moment_literal(const MysqlField *field, Datum value)
{
	bool is_narrow = field->column->type == TYPE_TIMESTAMP;
	struct pg_tm parts = {0};
	fsec_t fraction = 0;

	if (field->type == DATEOID && !DATE_NOT_FINITE(DatumGetDateADT(value)))
		j2date(DatumGetDateADT(value) + POSTGRES_EPOCH_JDATE, &parts.tm_year, &parts.tm_mon,
			   &parts.tm_mday);
	else if (field->type == DATEOID || field->column->type == TYPE_DATE ||
			 TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)) ||
			 timestamp2tm(DatumGetTimestamp(value), NULL, &parts, &fraction, NULL, NULL) != 0)
		return NULL;
	if (fraction != 0 || parts.tm_year < (is_narrow ? 1971 : 1000) ||
		parts.tm_year > (is_narrow ? 2037 : 9999))
		return NULL;
	return psprintf("TIMESTAMP '%04d-%02d-%02d %02d:%02d:%02d'", parts.tm_year, parts.tm_mon,
					parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec);
}

static char *
literal(const MysqlField *field, Oid type, Datum value)
{
	if (is_integer_field(field) && is_integer(type))
		return psprintf("%lld", type == INT2OID	  ? (long long) DatumGetInt16(value)
								: type == INT4OID ? (long long) DatumGetInt32(value)
												  : (long long) DatumGetInt64(value));
	if (field->form == FORM_MOMENT && type == field->type &&
		(type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID))
		return moment_literal(field, value);
	return NULL;
}

static const char *
comparison_name(Oid operator)
{
	static const char *const names[] = {"=", "<", "<=", ">", ">="};
	const char *name = operator<FirstGenbkiObjectId ? get_opname(operator) : NULL;

	for (size_t i = 0; name != NULL && i < lengthof(names); i++)
		if (strcmp(name, names[i]) == 0)
			return name;
	return NULL;
}

static Const *
constant_in(Node *node)
{
	return IsA(node, Const) && !((Const *) node)->constisnull ? (Const *) node : NULL;
}

static char *
comparison_sql(const OpExpr *test, const MysqlField *fields)
{
	const char *name = comparison_name(test->opno);

	if (name == NULL || list_length(test->args) != 2)
		return NULL;

	const MysqlField *field = field_in(linitial(test->args), fields);
	Const *constant = constant_in(lsecond(test->args));
	char *value = field != NULL && constant != NULL
					  ? literal(field, constant->consttype, constant->constvalue)
					  : NULL;

	return value != NULL ? psprintf("%s %s %s", field->sql, name, value) : NULL;
}

static char *
list_sql(const ScalarArrayOpExpr *test, const MysqlField *fields)
{
	const char *name = comparison_name(test->opno);
	const MysqlField *field = field_in(linitial(test->args), fields);
	Const *constant = constant_in(lsecond(test->args));
	List *values = NIL;
	Datum element;
	bool isnull;

	if (!test->useOr || name == NULL || strcmp(name, "=") != 0 || field == NULL || constant == NULL)
		return NULL;

	ArrayType *array = DatumGetArrayTypeP(constant->constvalue);
	ArrayIterator elements = array_create_iterator(array, 0, NULL);

	while (array_iterate(elements, &element, &isnull))
	{
		char *value = isnull ? "NULL" : literal(field, ARR_ELEMTYPE(array), element);

		if (value == NULL || list_length(values) == MOST_LISTED)
			return NULL;
		values = lappend(values, value);
	}
	return values != NIL ? psprintf("%s IN (%s)", field->sql, strings_join(values, ",")) : "FALSE";
}

/* NULL stands for a condition that any row may meet. */
static char *
junction_sql(List *conditions, bool is_or, const MysqlField *fields)
{
	List *terms = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, conditions)
	{
		Node *node = lfirst(cell);
		char *term = NULL;

		if (IsA(node, OpExpr))
			term = comparison_sql((OpExpr *) node, fields);
		else if (IsA(node, ScalarArrayOpExpr))
			term = list_sql((ScalarArrayOpExpr *) node, fields);
		else if (is_andclause(node) || is_orclause(node))
			term = junction_sql(((BoolExpr *) node)->args, is_orclause(node), fields);
		else if (IsA(node, NullTest) && ((NullTest *) node)->nulltesttype == IS_NULL)
		{
			const MysqlField *field = field_in((Node *) ((NullTest *) node)->arg, fields);

			if (field != NULL && is_integer_field(field))
				term = psprintf("%s IS NULL", field->sql);
		}
		if (term == NULL && is_or)
			return NULL;
		if (term != NULL)
			terms = lappend(terms, term);
	}
	return terms != NIL ? psprintf("(%s)", strings_join(terms, is_or ? " OR " : " AND ")) : NULL;
}

char *
mysql_conditions(List *conditions, const MysqlField *fields)
{
	return junction_sql(conditions, false, fields);
}
