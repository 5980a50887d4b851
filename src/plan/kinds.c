/*
 * The kinds of constraint, and what each takes.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/json.h"
#include "plan/kinds.h"

#define MAX_PARAMS_BYTES (1024 * 1024)
#define MANY MAX_CONSTRAINT_COLUMNS
#define OF(kind) (1 << (kind))
#define OF_REFERENCES (OF(FOREIGN_KEY_RELATIONSHIP) | OF(REFERENTIAL_COMPLETENESS))
#define OF_MAPPINGS (OF(ONE_TO_ONE_MAPPING) | OF(ONE_TO_MANY_MAPPING))
#define OF_ORDERS (OF(SORTED_BY) | OF(MONOTONIC_BY))

static const struct
{
	const char *name;
	int fewest_columns;
	int most_columns;
	const char *example;
} kinds[CONSTRAINT_KINDS] = {
	{"unique_key", 1, MANY, "{\"nulls_distinct\": true}"},
	{"primary_key_shape", 1, MANY, "{}"},
	{"foreign_key_relationship", 1, MANY,
	 "{\"references\": \"customers\", \"referenced_columns\": [\"id\"]}"},
	{"non_null", 1, MANY, "{}"},
	{"accepted_values", 1, 1, "{\"values\": [\"open\", \"paid\"]}"},
	{"range_bound", 1, 1, "{\"min\": 0, \"max\": 100}"},
	{"row_count_bound", 0, 0, "{\"min\": 1}"},
	{"partition_coverage", 1, 1, "{\"from\": \"2026-06-01\", \"to\": \"2026-06-30\"}"},
	{"sorted_by", 1, MANY, "{\"order_by\": [\"line_number\"]}"},
	{"monotonic_by", 1, 1, "{\"order_by\": [\"read_at\"], \"within\": [\"meter\"]}"},
	{"one_to_one_mapping", 1, MANY, "{\"to\": [\"code\"]}"},
	{"one_to_many_mapping", 1, MANY, "{\"to\": [\"city\"]}"},
	{"referential_completeness", 1, MANY,
	 "{\"references\": \"customers\", \"referenced_columns\": [\"id\"]}"},
};

typedef enum ParamType
{
	PARAM_FLAG,
	PARAM_COUNT,
	PARAM_NAME,
	PARAM_NAMES,
	PARAM_VALUE,
	PARAM_VALUES,
} ParamType;

static const char *const type_descriptions[] = {
	[PARAM_FLAG] = "true or false",
	[PARAM_COUNT] = "a whole number that is not negative",
	[PARAM_NAME] = "a name",
	[PARAM_NAMES] = "an array of 1 to 64 column names",
	[PARAM_VALUE] = "a string, a number or a boolean",
	[PARAM_VALUES] = "an array of strings, numbers, booleans or nulls",
};

typedef struct Param
{
	const char *name;
	ParamType type;
	int kinds;
	bool is_required;
} Param;

static const Param known_params[] = {
	{"nulls_distinct", PARAM_FLAG, OF(UNIQUE_KEY), false},
	{"references", PARAM_NAME, OF_REFERENCES, true},
	{"referenced_columns", PARAM_NAMES, OF_REFERENCES, false},
	{"match_full", PARAM_FLAG, OF(FOREIGN_KEY_RELATIONSHIP), false},
	{"values", PARAM_VALUES, OF(ACCEPTED_VALUES), true},
	{"min", PARAM_VALUE, OF(RANGE_BOUND), false},
	{"max", PARAM_VALUE, OF(RANGE_BOUND), false},
	{"exclusive_min", PARAM_VALUE, OF(RANGE_BOUND), false},
	{"exclusive_max", PARAM_VALUE, OF(RANGE_BOUND), false},
	{"min", PARAM_COUNT, OF(ROW_COUNT_BOUND), false},
	{"max", PARAM_COUNT, OF(ROW_COUNT_BOUND), false},
	{"values", PARAM_VALUES, OF(PARTITION_COVERAGE), false},
	{"from", PARAM_VALUE, OF(PARTITION_COVERAGE), false},
	{"to", PARAM_VALUE, OF(PARTITION_COVERAGE), false},
	{"step", PARAM_VALUE, OF(PARTITION_COVERAGE), false},
	{"order_by", PARAM_NAMES, OF_ORDERS, true},
	{"descending", PARAM_FLAG, OF_ORDERS, false},
	{"within", PARAM_NAMES, OF_ORDERS, false},
	{"strict", PARAM_FLAG, OF(MONOTONIC_BY), false},
	{"to", PARAM_NAMES, OF_MAPPINGS, true},
};

static void
require_of_kind(bool condition, ConstraintKind kind, const char *detail)
{
	require_valid(condition, psprintf("invalid %s constraint", kinds[kind].name), detail,
				  psprintf("An example of its params: %s.", kinds[kind].example));
}

static ConstraintKind
kind_named(const char *name)
{
	List *names = NIL;

	for (ConstraintKind kind = 0; kind < CONSTRAINT_KINDS; kind++)
	{
		if (strcmp(kinds[kind].name, name) == 0)
			return kind;
		names = lappend(names, (void *) kinds[kind].name);
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized constraint kind \"%s\"", name),
			errdetail("It is one of a fixed set of words."),
			errhint("Use one of: %s.", strings_join(names, ", ")));
}

static bool
has_type(const JsonbValue *value, ParamType type)
{
	List *elements = json_elements(value);
	bool fits = json_is_array(value);
	ListCell *cell;

	switch (type)
	{
		case PARAM_FLAG:
			return value->type == jbvBool;
		case PARAM_COUNT:
			return value->type == jbvNumeric && strlen(json_print(value)) <= 18 &&
				   strpbrk(json_print(value), "-.") == NULL;
		case PARAM_NAME:
			return value->type == jbvString && value->val.string.len > 0;
		case PARAM_VALUE:
			return IsAJsonbScalar(value);
		default:
			foreach(cell, elements)
				fits &= has_type(lfirst(cell), type == PARAM_NAMES ? PARAM_NAME : PARAM_VALUE);
			return fits && (type == PARAM_VALUES ||
							(elements != NIL && list_length(elements) <= MAX_CONSTRAINT_COLUMNS));
	}
}

static Jsonb *
checked_params(ConstraintKind kind, const JsonbValue *given)
{
	JsonBuilder builder = {0};
	List *names = NIL;
	ListCell *cell;

	json_begin_object(&builder, NULL);
	for (size_t i = 0; i < lengthof(known_params); i++)
	{
		const Param *param = &known_params[i];
		const JsonbValue *value = json_get(given, param->name);

		if (!(param->kinds & OF(kind)))
			continue;
		names = lappend(names, (void *) param->name);
		if (value == NULL || value->type == jbvNull)
		{
			require_of_kind(!param->is_required, kind,
							OF(kind) & OF_ORDERS
								? "Rows have no order of their own, so order_by must declare one."
								: psprintf("It needs the param \"%s\".", param->name));
			continue;
		}
		require_of_kind(has_type(value, param->type), kind,
						psprintf("\"%s\" takes %s.", param->name, type_descriptions[param->type]));
		if (param->type != PARAM_FLAG || json_is_true(value))
			json_add_value(&builder, param->name, value);
	}
	foreach(cell, json_members(given))
		require_of_kind(strings_position(names, ((JsonMember *) lfirst(cell))->key) >= 0, kind,
						psprintf("It has no param \"%s\". It takes: %s.",
								 ((JsonMember *) lfirst(cell))->key,
								 names != NIL ? strings_join(names, ", ") : "none"));
	return json_finish(&builder);
}

static void
require_params_agree(const Claim *claim)
{
	ConstraintKind kind = claim->kind;
	int count = JB_ROOT_COUNT(claim->params);
	List *referenced = claim_names(claim, "referenced_columns");

	if (kind == RANGE_BOUND || kind == ROW_COUNT_BOUND)
		require_of_kind(count > 0, kind, "It needs at least one bound.");
	if (kind == ROW_COUNT_BOUND)
		require_of_kind(json_int(claim_param(claim, "min"), 0) <=
							json_int(claim_param(claim, "max"), PG_INT64_MAX),
						kind, "min is above max.");
	if (kind == PARTITION_COVERAGE)
		require_of_kind(claim_param(claim, "values") != NULL ? count == 1
															 : claim_param(claim, "from") != NULL &&
																   claim_param(claim, "to") != NULL,
						kind, "It needs either values, or from and to.");
	require_of_kind(referenced == NIL || list_length(referenced) == list_length(claim->columns),
					kind, "referenced_columns has as many names as columns.");
}

static List *
without(const List *names, const List *others)
{
	List *rest = NIL;
	ListCell *cell;

	foreach(cell, names)
		if (strings_position(others, lfirst(cell)) < 0)
			rest = lappend(rest, lfirst(cell));
	return rest;
}

/* Within a series its own columns are constant, and rows that tie are taken to be in order. */
static bool
is_own_order(const Claim *claim)
{
	List *within = claim_names(claim, "within");
	List *columns = without(claim->columns, within);
	List *order = without(claim_names(claim, "order_by"), within);
	ListCell *column;
	ListCell *term;

	forboth(column, columns, term, order)
		if (strcmp(lfirst(column), lfirst(term)) != 0 || claim_param(claim, "descending") != NULL)
			return false;
	return claim_param(claim, "strict") == NULL;
}

/* Why no rows could violate the claim, or NULL if some could. */
static const char *
vacuity(const Claim *claim)
{
	const JsonbValue *values = claim_param(claim, "values");
	List *to = claim_names(claim, "to");

	if (claim->kind == PARTITION_COVERAGE && values != NULL && json_elements(values) == NIL)
		return "values lists no partition";
	if (claim->kind == ROW_COUNT_BOUND && claim_param(claim, "max") == NULL &&
		json_int(claim_param(claim, "min"), 0) == 0)
		return "Its only bound is a min of 0";
	if ((OF(claim->kind) & OF_ORDERS) && is_own_order(claim))
		return "order_by and within already put the columns in order";
	if ((OF(claim->kind) & OF_MAPPINGS) && without(claim->columns, to) == NIL &&
		(claim->kind == ONE_TO_MANY_MAPPING || without(to, claim->columns) == NIL))
		return "It maps the columns to themselves";
	return NULL;
}

Claim
claim_make(const char *kind_name, List *columns, const Jsonb *params)
{
	ConstraintKind kind = kind_named(kind_name);
	int most = kinds[kind].most_columns;
	ListCell *cell;

	require_of_kind(
		list_length(columns) >= kinds[kind].fewest_columns && list_length(columns) <= most, kind,
		most == 0	? "It takes no columns."
		: most == 1 ? "It takes one column."
					: psprintf("It takes 1 to %d columns.", most));
	foreach(cell, columns)
	{
		require_name(lfirst(cell), "an element of columns");
		require_of_kind(strings_position(columns, lfirst(cell)) == foreach_current_index(cell),
						kind, psprintf("The column \"%s\" is named twice.", (char *) lfirst(cell)));
	}
	require_of_kind(params == NULL ||
						(JB_ROOT_IS_OBJECT(params) && VARSIZE(params) <= MAX_PARAMS_BYTES),
					kind, "params is a JSON object of at most 1 MB.");

	Claim claim = {kind, columns, checked_params(kind, json_root(params))};

	require_params_agree(&claim);

	const char *reason = vacuity(&claim);

	if (reason != NULL)
		require_of_kind(false, kind, psprintf("%s, so it could never fail.", reason));
	return claim;
}

const char *
claim_kind_name(const Claim *claim)
{
	return kinds[claim->kind].name;
}

JsonbValue *
claim_param(const Claim *claim, const char *name)
{
	return json_get(json_root(claim->params), name);
}

List *
claim_names(const Claim *claim, const char *name)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, json_elements(claim_param(claim, name)))
		names = lappend(names, json_text(lfirst(cell)));
	return names;
}

bool
kind_shares_scan(const char *kind)
{
	return OF(kind_named(kind)) &
		   (OF(NON_NULL) | OF(ACCEPTED_VALUES) | OF(RANGE_BOUND) | OF(ROW_COUNT_BOUND));
}

bool
claim_can_be_sampled(const Claim *claim)
{
	return claim->kind != ROW_COUNT_BOUND && claim->kind != PARTITION_COVERAGE;
}

bool
claim_rolls_up(const Claim *claim, const char *partition_column)
{
	switch (claim->kind)
	{
		case UNIQUE_KEY:
		case PRIMARY_KEY_SHAPE:
			return strings_position(claim->columns, partition_column) >= 0;
		case SORTED_BY:
		case MONOTONIC_BY:
			return strings_position(claim_names(claim, "within"), partition_column) >= 0;
		case ROW_COUNT_BOUND:
		case PARTITION_COVERAGE:
		case ONE_TO_ONE_MAPPING:
		case ONE_TO_MANY_MAPPING:
			return false;
		default:
			return true;
	}
}

PG_FUNCTION_INFO_V1(incql_constraint_params);
Datum
incql_constraint_params(PG_FUNCTION_ARGS)
{
	PG_RETURN_JSONB_P(claim_make(required_text(fcinfo, 0, "kind"),
								 optional_texts(fcinfo, 1, "columns"), optional_jsonb(fcinfo, 2))
						  .params);
}
