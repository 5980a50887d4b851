/*
 * Where a clause's values are, as SQL over the subject "t".
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "checks/clause_formats.h"
#include "checks/clause_place.h"
#include "common/relations.h"
#include "compare/literals.h"

char
type_category(Oid type)
{
	char category;
	bool is_preferred;

	get_type_category_preferred(type, &category, &is_preferred);
	return category;
}

bool
place_is_json(const Place *place)
{
	return place->value.type == JSONBOID;
}

static void
move_to(Place *place, const char *sql, Oid type, int32 modifier)
{
	place->is_within_json = place_is_json(place);
	place->declared_type = type;
	place->declared_modifier = place->modifier = modifier;
	place->value.type = getBaseTypeAndTypmod(type, &place->modifier);
	place->value.sql = pstrdup(sql);
	if (place->value.type == JSONOID || place->value.type == JSONBOID)
	{
		place->value.type = JSONBOID;
		place->value.sql = psprintf("nullif(%s::jsonb, 'null')", sql);
	}
}

/* Of a relation or a composite type. Tells whether it has the attribute. */
static bool
move_to_attribute(Place *place, const char *holder_sql, Oid holder, const char *name)
{
	AttrNumber number = get_attnum(holder, name);
	Oid type;
	int32 modifier;
	Oid collation;

	if (number <= 0)
		return false;
	get_atttypetypmodcoll(holder, number, &type, &modifier, &collation);
	move_to(place, psprintf("%s.%s", holder_sql, quote_identifier(name)), type, modifier);
	return true;
}

static void
enter_field(Place *place, const char *name)
{
	const char *sql = place->value.sql;
	Oid composite = get_typ_typrelid(place->value.type);

	place->parent = sql;
	if (place_is_json(place))
		move_to(place, psprintf("(%s -> %s::text)", sql, quote_literal_cstr(name)), JSONBOID, -1);
	else if (!OidIsValid(composite) ||
			 !move_to_attribute(place, psprintf("(%s)", sql), composite, name))
		place->obstacle =
			psprintf("The type %s has no field \"%s\".", format_type_be(place->value.type), name);
}

/* In a select list, unnest() leaves a composite whole. */
static void
join_each(Place *place, const char *values, Oid type, int32 modifier, int depth)
{
	place->joins = psprintf("%s CROSS JOIN LATERAL (SELECT %s AS value) AS part%d", place->joins,
							values, depth);
	move_to(place, psprintf("part%d.value", depth), type, modifier);
}

static void
enter_each(Place *place, const char *each, int depth)
{
	Oid element = get_element_type(place->value.type);
	bool is_item = strcmp(each, "item") == 0;

	if (place_is_json(place))
		join_each(place,
				  is_item ? psprintf("jsonb_array_elements(%s)", place_as_array(place))
				  : strcmp(each, "key") == 0
					  ? psprintf("to_jsonb(jsonb_object_keys(%s))", place_as_object(place))
					  : psprintf("(jsonb_each(%s)).value", place_as_object(place)),
				  JSONBOID, -1, depth);
	else if (is_item && OidIsValid(element))
	{
		place->array = place->value.sql;
		join_each(place, psprintf("unnest(%s)", place->array), element, place->modifier, depth);
	}
	else
		place->obstacle =
			psprintf("The type %s has no %ss.", format_type_be(place->value.type), each);
}

/* The steps are those of src/exchange/contract.c; a plain column has none. */
static Place
place_at(Draft *draft, const char *name, const List *steps)
{
	Place place = {.value = {.name = name, .rules = json_parse("{}")}, .joins = ""};
	char *column = steps != NIL ? json_text(json_get(linitial(steps), "field")) : pstrdup(name);

	if (move_to_attribute(&place, "t", relation_named(draft->subject->name, false), column))
		(void) draft_columns(draft, list_make1(column));
	else
		place.obstacle = "The relation has no column of exactly this name.";
	for (int i = 1; i < list_length(steps) && place.obstacle == NULL; i++)
	{
		const char *field = json_text(json_get(list_nth(steps, i), "field"));

		place.parent = place.array = NULL;
		if (field != NULL)
			enter_field(&place, field);
		else
			enter_each(&place, json_text(json_get(list_nth(steps, i), "each")), i);
	}
	return place;
}

static List *
steps_in(const JsonbValue *paths, int position)
{
	return paths != NULL ? json_elements(list_nth(json_elements(paths), position)) : NIL;
}

Place
clause_place(Draft *draft, const BoundClause *clause, int position)
{
	return place_at(draft, list_nth(clause->columns, position),
					steps_in(clause_param(clause, "paths"), position));
}

Place
referenced_place(Draft *draft, const BoundClause *clause, int position)
{
	return place_at(draft, list_nth(json_texts(clause_param(clause, "columns")), position),
					steps_in(clause_param(clause, "referenced_paths"), position));
}

char *
place_as_text(const Place *place)
{
	char category = type_category(place->value.type);

	if (place_is_json(place))
		return psprintf("(%s #>> '{}')", place->value.sql);

	/* The cast would add a netmask, which the value is not shown with. */
	if (place->value.type == INETOID)
		return psprintf("abbrev(%s)", place->value.sql);
	if (category == TYPCATEGORY_ARRAY || category == TYPCATEGORY_COMPOSITE ||
		place->value.type == BYTEAOID)
		return NULL;
	return psprintf("%s::text", place->value.sql);
}

char *
matches_sql(Draft *draft, const char *text_sql, const char *pattern)
{
	return psprintf("incql_internal.matches(%s, %s)", text_sql,
					args_bind(&draft->args, arg_text(pattern)));
}

char *
place_as_time(Draft *draft, const Place *place, const char *zone)
{
	Oid type = place->value.type;

	if (type == TIMESTAMPTZOID)
		return place->value.sql;

	const char *in_zone = psprintf("::timestamp AT TIME ZONE %s",
								   args_bind(&draft->args, arg_text(zone != NULL ? zone : "UTC")));

	if (type == DATEOID || type == TIMESTAMPOID)
		return psprintf("(%s%s)", place->value.sql, in_zone);
	if (!is_untyped(type))
		return NULL;

	const char *text = place_as_text(place);

	return psprintf("CASE WHEN %s THEN %s::timestamptz WHEN %s THEN %s%s END",
					matches_sql(draft, text, WHOLE(ISO_TIMESTAMP ISO_ZONE)), text,
					matches_sql(draft, text, WHOLE(ISO_DATE "|" ISO_TIMESTAMP)), text, in_zone);
}

static char *
json_if(const Place *place, const char *json_type)
{
	return psprintf("CASE WHEN jsonb_typeof(%s) = '%s' THEN %s END", place->value.sql, json_type,
					place->value.sql);
}

char *
place_as_array(const Place *place)
{
	if (place_is_json(place))
		return json_if(place, "array");
	return type_is_array(place->value.type) ? psprintf("to_jsonb(%s)", place->value.sql) : NULL;
}

/* The only way for a composite to lack a field is to have NULL there. */
char *
place_as_object(const Place *place)
{
	if (place_is_json(place))
		return json_if(place, "object");
	return type_is_rowtype(place->value.type)
			   ? psprintf("jsonb_strip_nulls(to_jsonb(%s))", place->value.sql)
			   : NULL;
}

char *
place_is_present(const Place *place)
{
	return psprintf("(%s IS DISTINCT FROM NULL)", place->value.sql);
}
