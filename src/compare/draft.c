/*
 * A query over a constraint's subject, as it is being written.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/json.h"
#include "compare/draft.h"
#include "compare/options.h"
#include "common/relations.h"

Column *
draft_column(const Draft *draft, const char *relation_name, const char *name, const char *alias)
{
	const Jsonb *equality = draft->subject->equality;
	Column *column = palloc(sizeof(Column));

	*column = (Column){
		name, psprintf("%s.%s", alias, quote_identifier(name)), require_column(relation_name, name),
		options_for_values(equality, json_get(json_get(json_root(equality), "columns"), name))};
	return column;
}

List *
draft_columns(Draft *draft, const List *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		const char *quoted = quote_identifier(lfirst(cell));

		columns = lappend(columns, draft_column(draft, draft->subject->name, lfirst(cell), "t"));
		if (strings_position(draft->read, quoted) < 0)
			draft->read = lappend(draft->read, (void *) quoted);
	}
	return columns;
}

List *
draft_exact_columns(Draft *draft, const List *names)
{
	List *columns = draft_columns(draft, names);
	ListCell *cell;

	foreach(cell, columns)
		require_valid(options_are_empty(((Column *) lfirst(cell))->rules),
					  psprintf("the profile has rules for \"%s\"", ((Column *) lfirst(cell))->name),
					  "Orders, bounds and partitions go by the stored values.",
					  "Leave profile out.");
	return columns;
}

char *
draft_row_identity(Draft *draft)
{
	List *names = row_identity_columns(relation_named(draft->subject->name, false));

	return psprintf("ROW(%s)", columns_listed(draft_columns(draft, names), "", ", "));
}

char *
columns_listed(const List *columns, const char *suffix, const char *separator)
{
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, columns)
		terms = lappend(terms, psprintf("%s%s", ((Column *) lfirst(cell))->sql, suffix));
	return strings_join(terms, separator);
}

char *
draft_packed(Draft *draft, const List *columns)
{
	JsonBuilder shape = {0};
	ListCell *cell;
	ListCell *rule;

	json_begin_object(&shape, NULL);
	json_begin_array(&shape, "args");
	foreach(cell, columns)
	{
		json_begin_object(&shape, NULL);
		foreach(rule, json_members(json_root(((Column *) lfirst(cell))->rules)))
			json_add_value(&shape, ((JsonMember *) lfirst(rule))->key,
						   &((JsonMember *) lfirst(rule))->value);
		json_add_bool(&shape, "value", true);
		json_end(&shape);
	}
	return psprintf("incql_internal.pack(%s, %s)",
					args_bind(&draft->args, arg_jsonb(json_finish(&shape))),
					columns_listed(columns, "", ", "));
}

char *
draft_packed_as(Draft *draft, const Column *column, const char *text_sql)
{
	Column value = *column;

	value.sql = psprintf("CAST(%s AS %s)", text_sql, format_type_with_typemod(column->type, -1));
	return draft_packed(draft, list_make1(&value));
}

static bool
has_plain_equality(Oid type)
{
	return is_integer(type) || type == UUIDOID || type == DATEOID || type == BOOLOID;
}

char *
draft_group_terms(Draft *draft, const List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
		if (!has_plain_equality(((Column *) lfirst(cell))->type) ||
			!options_are_empty(((Column *) lfirst(cell))->rules))
			return draft_packed(draft, columns);
	return columns_listed(columns, "", ", ");
}

char *
draft_null_test(Draft *draft, const List *columns, const char *junction)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		Column *column = lfirst(cell);

		tests = lappend(tests, json_get(json_root(column->rules), "empty_string_as_null") == NULL
								   ? psprintf("%s IS NOT DISTINCT FROM NULL", column->sql)
								   : psprintf("%s = %s", draft_packed(draft, list_make1(column)),
											  draft_packed_as(draft, column, "NULL")));
	}
	return psprintf("(%s)", strings_join(tests, junction));
}
