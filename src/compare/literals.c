/*
 * The values in a constraint's params, as values of its column.
 *
 * Some input functions round, or drop a part, and raise no error. No type modifier is ever applied.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "common/json.h"
#include "compare/literals.h"
#include "common/relations.h"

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

static List *
with_literal(List *literals, const JsonbValue *value)
{
	if (value == NULL || value->type == jbvNull)
		return literals;
	return lappend(literals, value->type == jbvString ? json_text(value) : json_print(value));
}

static List *
literals_of(const Claim *claim)
{
	static const char *const bounds[] = {"min",			  "max",  "exclusive_min",
										 "exclusive_max", "from", "to"};
	List *literals = NIL;
	ListCell *cell;

	for (size_t i = 0; i < lengthof(bounds); i++)
		literals = with_literal(literals, claim_param(claim, bounds[i]));
	foreach(cell, json_elements(claim_param(claim, "values")))
		literals = with_literal(literals, lfirst(cell));
	return literals;
}

static void
keep_text(TupleTableSlot *row, void *result)
{
	*(char **) result = TextDatumGetCString(row->tts_values[0]);
}

void
literals_require_exact(const Subject *subject, const Claim *claim)
{
	if (claim->kind != RANGE_BOUND && claim->kind != ACCEPTED_VALUES &&
		claim->kind != PARTITION_COVERAGE)
		return;

	const char *column = linitial(claim->columns);
	Oid type = require_column(subject->name, column);
	char *lossy = NULL;

	/* A series of dates is stepped through as timestamps. */
	if (type == DATEOID && claim_param(claim, "from") != NULL)
		type = TIMESTAMPOID;
	for (size_t i = 0; i < lengthof(lossy_types); i++)
		if (lossy_types[i].type == type)
			query_as_caller(
				psprintf("SELECT v FROM unnest($1) AS v WHERE %s LIMIT 1", lossy_types[i].loses),
				ARGS(arg_texts(literals_of(claim))), keep_text, &lossy);
	if (lossy != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("\"%s\" is not exactly a value of column \"%s\"", lossy, column),
			errdetail("As %s it would be rounded, or lose a part.", format_type_be(type)),
			errhint(
				"Write it as the column would show it, or check a view that casts the column."));
}
