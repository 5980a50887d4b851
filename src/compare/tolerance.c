/*
 * Whether two numbers are close enough.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "common/json.h"
#include "digest/spell.h"
#include "compare/tolerance.h"

static Numeric
amount(const Output *output, const char *option)
{
	const JsonbValue *value = json_get(json_root(output->options), option);

	return value != NULL ? value->val.numeric : NULL;
}

Tolerance *
tolerances_of(const Comparison *comparison)
{
	Tolerance *tolerances = palloc(sizeof(Tolerance) * list_length(comparison->values));
	ListCell *cell;

	foreach(cell, comparison->values)
		tolerances[foreach_current_index(cell)] = (Tolerance){
			amount(lfirst(cell), "tolerance"), amount(lfirst(cell), "relative_tolerance")};
	return tolerances;
}

/* A float counts as its shortest decimal, so that 1.1 is within 0.1 of 1.0, as people expect. */
static bool
read_finite(Field field, Datum *number)
{
	if (field.tag != TAG_INTEGER && field.tag != TAG_DECIMAL && field.tag != TAG_FLOAT)
		return false;
	*number = DirectFunctionCall3(numeric_in, CStringGetDatum(spell_field(field)),
								  ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	return !numeric_is_nan(DatumGetNumeric(*number)) && !numeric_is_inf(DatumGetNumeric(*number));
}

static bool
at_most(Datum a, Datum b)
{
	return DatumGetBool(DirectFunctionCall2(numeric_le, a, b));
}

bool
tolerance_allows(const Tolerance *tolerance, Field a, Field b)
{
	Datum x;
	Datum y;

	if ((tolerance->absolute == NULL && tolerance->relative == NULL) || !read_finite(a, &x) ||
		!read_finite(b, &y))
		return false;

	Datum gap = DirectFunctionCall1(numeric_abs, DirectFunctionCall2(numeric_sub, x, y));
	Datum larger = DirectFunctionCall2(numeric_larger, DirectFunctionCall1(numeric_abs, x),
									   DirectFunctionCall1(numeric_abs, y));

	return (tolerance->absolute != NULL && at_most(gap, NumericGetDatum(tolerance->absolute))) ||
		   (tolerance->relative != NULL &&
			at_most(gap, DirectFunctionCall2(numeric_mul, larger,
											 NumericGetDatum(tolerance->relative))));
}
