/*
 * Listed values and bounds, as values of the column that they are held against.
 *
 * Some input functions round, or drop a part, and raise no error. No type modifier is ever applied.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/jsonapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/json.h"
#include "common/numbers.h"
#include "common/subtransaction.h"
#include "compare/literals.h"
#include "compare/options.h"

/* The limits keep it within what numeric can hold. */
#define DECIMAL_NUMBER                                                                             \
	"^[+-]?([0-9]{1,255}([.][0-9]{0,255})?|[.][0-9]{1,255})([eE][+-]?[0-9]{1,3})?$"
#define BELOW_MICROSECONDS "v ~ '[.][0-9]{6}0*[1-9]'"
#define HAS_DATE "v ~ '[0-9]{4}-[0-9]+-'"

/* Each tests the text v. The time zone is UTC, and the locale of money is C. */
static const struct
{
	Oid type;
	const char *loses;
} lossy_types[] = {
	{DATEOID, "v::date <> v::timestamptz OR " BELOW_MICROSECONDS},
	{TIMESTAMPOID, "v::timestamp <> v::timestamptz OR " BELOW_MICROSECONDS},
	{TIMESTAMPTZOID, BELOW_MICROSECONDS},
	{TIMEOID, "v::time::timetz <> v::timetz OR " HAS_DATE " OR " BELOW_MICROSECONDS},
	{TIMETZOID, HAS_DATE " OR " BELOW_MICROSECONDS},
	{INTERVALOID, BELOW_MICROSECONDS},
	{FLOAT4OID, "v::float4::text::numeric <> v::numeric"},
	{FLOAT8OID, "v::float8::text::numeric <> v::numeric"},
	{MONEYOID, "v ~ '[.][0-9]{2}0*[1-9]'"},
	{NAMEOID, "v::name::text <> v"},
	{CHAROID, "v::\"char\"::text <> v"},
};

/* Each param, and the operator that a value beyond it satisfies. */
static const char *const bounds[][2] = {
	{"min", "<"}, {"max", ">"}, {"exclusive_min", "<="}, {"exclusive_max", ">="}};

typedef struct Reading
{
	Oid type;
	const List *literals;
} Reading;

static char *
literal_of(const JsonbValue *value)
{
	return value->type == jbvString ? json_text(value) : json_print(value);
}

List *
literals_in(const JsonbValue *array)
{
	List *literals = NIL;
	ListCell *cell;

	foreach(cell, json_elements(array))
		if (((JsonbValue *) lfirst(cell))->type != jbvNull)
			literals = lappend(literals, literal_of(lfirst(cell)));
	return literals;
}

List *
literals_of_bounds(const Jsonb *params)
{
	List *literals = NIL;

	for (size_t i = 0; i < lengthof(bounds); i++)
		if (json_get(json_root(params), bounds[i][0]) != NULL)
			literals = lappend(literals, literal_of(json_get(json_root(params), bounds[i][0])));
	return literals;
}

static bool
has_nan(Oid type)
{
	return type == NUMERICOID || type == FLOAT4OID || type == FLOAT8OID;
}

/* As the type's input function takes it: 0x10, 1.6e1 and 16.0 are all the integer 16. */
static const char *
spelled_for(Oid type, const char *literal)
{
	const char *number = is_integer(type) || has_nan(type) ? plain_number(literal) : NULL;

	if (number == NULL)
		return literal;
	return is_integer(type) ? numeric_to_text(numeric_from_text(number)) : number;
}

static Arg
arg_literals(Oid type, const List *literals)
{
	List *spelled = NIL;
	ListCell *cell;

	foreach(cell, literals)
		spelled = lappend(spelled, (char *) spelled_for(type, lfirst(cell)));
	return arg_datum(TEXTARRAYOID, strings_to_array(spelled), false);
}

static void
keep_text(TupleTableSlot *row, void *result)
{
	*(char **) result = TextDatumGetCString(row->tts_values[0]);
}

void
literals_require_exact(const char *column, Oid type, const List *literals)
{
	char *lossy = NULL;

	for (size_t i = 0; i < lengthof(lossy_types); i++)
		if (lossy_types[i].type == type)
			query_as_caller(
				psprintf("SELECT v FROM unnest($1) AS v WHERE %s LIMIT 1", lossy_types[i].loses),
				ARGS(arg_literals(type, literals)), keep_text, &lossy);
	if (lossy != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("\"%s\" is not exactly a value of column \"%s\"", lossy, column),
			errdetail("As %s it would be rounded, or lose a part.", format_type_be(type)),
			errhint(
				"Write it as the column would show it, or check a view that casts the column."));
}

static Datum
value_of(Oid type, const char *literal)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	return OidInputFunctionCall(input, pstrdup(spelled_for(type, literal)), parameter, -1);
}

static void
read_literals(void *argument)
{
	const Reading *reading = argument;
	ListCell *cell;

	foreach(cell, reading->literals)
		(void) value_of(reading->type, lfirst(cell));
	literals_require_exact("", reading->type, reading->literals);
}

static char *
bound_as(Draft *draft, Oid type, const char *literal)
{
	return args_bind(&draft->args, arg_datum(type, value_of(type, literal), false));
}

static bool
are_values(Oid type, const List *literals)
{
	ErrorData *error = run_in_subtransaction(read_literals, &(Reading){type, literals});

	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
		ReThrowError(error);
	return error == NULL;
}

List *
literals_of_type(Oid type, const List *literals)
{
	List *kept = NIL;
	ListCell *cell;

	if (are_values(type, literals))
		return list_copy(literals);
	foreach(cell, literals)
	{
		CHECK_FOR_INTERRUPTS();
		if (are_values(type, list_make1(lfirst(cell))))
			kept = lappend(kept, lfirst(cell));
	}
	return kept;
}

char *
is_listed_sql(Draft *draft, const Column *column, const List *literals)
{
	Oid type = column->type;
	const char *list = args_bind(&draft->args, arg_literals(type, literals));

	/* Encoding a value costs far more than comparing it, and for these it gives the same answer. */
	if (options_are_empty(column->rules) && (type == TEXTOID || type == VARCHAROID))
		return psprintf("(%s COLLATE \"C\" = ANY (%s))", column->sql, list);
	if (options_are_empty(column->rules) &&
		(is_integer(type) || type == NUMERICOID || type == UUIDOID || type == BOOLOID))
		return psprintf("(%s = ANY (%s::%s[]))", column->sql, list, format_type_be(type));

	/* The name is qualified, or a column of the subject could take its place. */
	return psprintf("(%s IN (SELECT %s FROM unnest(%s) AS listed (value)))",
					draft_packed(draft, list_make1((Column *) column)),
					draft_packed_as(draft, column, "listed.value"), list);
}

bool
is_untyped(Oid type)
{
	char category;
	bool is_preferred;

	get_type_category_preferred(type, &category, &is_preferred);
	return category == TYPCATEGORY_STRING || type == JSONOID || type == JSONBOID;
}

bool
is_number_literal(const char *literal)
{
	return IsValidJsonNumber(literal, (int) strlen(literal)) ||
		   strcmp(literal + (literal[0] == '-'), "Infinity") == 0;
}

char *
number_sql(const Column *column)
{
	const char *sql = column->sql;

	if (column->type == JSONOID || column->type == JSONBOID)
		return psprintf("CASE WHEN jsonb_typeof(%s::jsonb) = 'number' THEN %s::jsonb::numeric END",
						sql, sql);
	if (is_untyped(column->type))
		return psprintf("CASE WHEN %s::text COLLATE \"C\" ~ '" DECIMAL_NUMBER "'"
						" THEN %s::text::numeric END",
						sql, sql);

	/* The direct cast of a float keeps only 6 or 15 digits. */
	if (column->type == FLOAT4OID || column->type == FLOAT8OID)
		return psprintf("%s::text::numeric", sql);
	return is_integer(column->type) || column->type == NUMERICOID ? psprintf("%s::numeric", sql)
																  : NULL;
}

static char *
is_beyond_sql(Draft *draft, const Column *column, const char *comparison, const char *literal)
{
	const char *bound = spelled_for(column->type, literal);
	Oid type = column->type;

	require_valid(!(has_nan(type) || is_integer(type)) || pg_strcasecmp(bound, "NaN") != 0,
				  "NaN is not a bound", "No number is above or below it.", "Give a number.");

	/* In alphabetical order, 10 would lie between 1 and 7. What spells no number is beyond it. */
	if (is_untyped(type) && is_number_literal(bound))
		return psprintf("coalesce(%s %s %s, %s IS NOT NULL)", number_sql(column), comparison,
						bound_as(draft, NUMERICOID, bound), column->sql);

	/* A bound such as 0.5, or one beyond the type, is no error for a column of integers. */
	if (is_integer(type))
		type = strspn(bound, "-0123456789") == strlen(bound) && strlen(bound) <= 18 ? INT8OID
																					: NUMERICOID;
	return psprintf("%s %s %s", column->sql, comparison, bound_as(draft, type, bound));
}

char *
is_out_of_bounds_sql(Draft *draft, const Column *column, const Jsonb *params)
{
	List *tests = NIL;
	bool has_upper_bound = false;

	literals_require_exact(column->name, column->type, literals_of_bounds(params));
	for (size_t i = 0; i < lengthof(bounds); i++)
	{
		const JsonbValue *bound = json_get(json_root(params), bounds[i][0]);

		if (bound == NULL)
			continue;
		tests = lappend(tests, is_beyond_sql(draft, column, bounds[i][1], literal_of(bound)));
		has_upper_bound |= bounds[i][1][0] == '>';
	}

	/* The server sorts NaN above every number, so an upper bound has already caught it. */
	if (has_nan(column->type) && !has_upper_bound)
		tests = lappend(tests, psprintf("%s = 'NaN'", column->sql));
	return psprintf("(%s)", strings_join(tests, " OR "));
}
