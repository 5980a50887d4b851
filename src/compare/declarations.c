/*
 * Holding the declaration of a foreign table against the other server's catalog.
 *
 * postgres_fdw reads each value's text as the declared type. Most types refuse a text that they
 * cannot hold, but some round it or cut it short, and a copy that was made through the same
 * declaration would then pass.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/arrays.h"
#include "common/relations.h"
#include "compare/copy_stream.h"
#include "compare/declarations.h"
#include "compare/narrowing.h"
#include "compare/user_sql.h"
#include "remote/foreign_tables.h"
#include "types/diagnostics.h"

typedef struct DeclaredColumn
{
	char *name;
	ModifiedType type; /* with domains taken off, also from an array's elements */
	bool is_domain;
	const RealColumn *real; /* NULL if there is none */
} DeclaredColumn;

static List *
declared_columns(Oid table, const RealRelation *relation)
{
	List *columns = NIL;
	ListCell *name;
	ListCell *cell;

	foreach(name, relation_columns(table))
	{
		AttrNumber number = get_attnum(table, lfirst(name));
		const char *real_name = real_column_name(table, number);
		DeclaredColumn *column = palloc0(sizeof(DeclaredColumn));
		Oid collation;
		Oid type;

		column->name = lfirst(name);
		get_atttypetypmodcoll(table, number, &type, &column->type.modifier, &collation);
		column->type.id = getBaseTypeAndTypmod(type, &column->type.modifier);

		Oid element = get_element_type(column->type.id);

		if (OidIsValid(element) && get_typtype(element) == TYPTYPE_DOMAIN)
		{
			Oid array = get_array_type(getBaseTypeAndTypmod(element, &column->type.modifier));

			column->type.id = OidIsValid(array) ? array : getBaseType(element);
		}
		column->is_domain = column->type.id != type;
		foreach(cell, relation->columns)
			if (strcmp(((RealColumn *) lfirst(cell))->name, real_name) == 0)
				column->real = lfirst(cell);
		columns = lappend(columns, column);
	}
	return columns;
}

static List *
undeclared_columns(const RealRelation *relation, const List *declared)
{
	List *left = list_copy(relation->columns);
	ListCell *cell;

	foreach(cell, declared)
		left = list_delete_ptr(left, (void *) ((DeclaredColumn *) lfirst(cell))->real);
	foreach(cell, left)
		lfirst(cell) = ((RealColumn *) lfirst(cell))->name;
	return left;
}

static ModifiedType
real_type(const DeclaredColumn *column)
{
	return (ModifiedType){column->real->type, column->real->modifier};
}

/* Beneath a view, any column may be. */
static bool
is_read(const Comparison *comparison, SideIndex side, const char *column)
{
	const Side *of_side = &comparison->sides[side];
	ListCell *cell;

	if (get_rel_relkind(of_side->reader->relation) == RELKIND_VIEW)
		return true;
	foreach(cell, comparison->inputs)
	{
		const Input *input = lfirst(cell);

		if (input->is_read && input->sql[side] != NULL &&
			strings_position(expression_columns(input->sql[side]), column) >= 0)
			return true;
	}
	return false;
}

static void
add_finding(List **findings, const char *code, const char *lead, const List *columns,
			const char *hint)
{
	if (columns != NIL)
		*findings = lappend(*findings, diagnostic_of_columns(code, lead, columns, hint));
}

/* A narrow type that all the values fit has done no harm, so that takes a look at the rows. */
static void
find_narrow_columns(Comparison *comparison, SideIndex side, const RealRelation *relation,
					const List *declared, List **narrow, List **altered)
{
	List *names = NIL;
	List *terms = NIL;
	ListCell *cell;

	foreach(cell, declared)
	{
		const DeclaredColumn *column = lfirst(cell);
		char *sql = column->real != NULL && is_read(comparison, side, column->name)
						? narrowing_sql(relation->remote, quote_column(column->real->name),
										column->type, real_type(column))
						: NULL;

		if (sql == NULL)
			continue;
		names = lappend(names, column->name);
		terms = lappend(terms, psprintf("bool_or(%s)", sql));
	}
	if (terms == NIL)
		return;

	RemoteRows *rows = real_relation_query(
		relation, psprintf("SELECT %s FROM %s", strings_join(terms, ", "), relation->name));

	foreach(cell, names)
	{
		List **found = remote_bool(rows, 0, foreach_current_index(cell)) ? altered : narrow;

		if (strings_position(*found, lfirst(cell)) < 0)
			*found = lappend(*found, lfirst(cell));
	}
}

/* The wrapper quotes only the words that this server reserves. */
static List *
misread_columns(const Comparison *comparison, SideIndex side, const RealRelation *relation,
				const List *declared)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell,
			remote_state(relation->remote)->version >= NEWLY_RESERVING_VERSION ? declared : NIL)
	{
		const DeclaredColumn *column = lfirst(cell);

		if (column->real != NULL && is_read(comparison, side, column->name) &&
			strcmp(quote_identifier(column->real->name), quote_column(column->real->name)) != 0)
			names = lappend(names, column->name);
	}
	return names;
}

/* The wrapper evaluates a user's SQL here, or sends only what means the same there. */
static bool
takes_columns_as_they_are(const Comparison *comparison, SideIndex side)
{
	ListCell *cell;

	foreach(cell, comparison->inputs)
	{
		const Input *input = lfirst(cell);

		if (input->sql[side] != NULL &&
			(input->columns[side] == NULL ||
			 strcmp(input->sql[side], quote_column(input->columns[side])) != 0))
			return false;
	}
	foreach(cell, comparison->partitions)
		if (strcmp(((Output *) lfirst(cell))->sql, quote_column(((Output *) lfirst(cell))->name)) !=
			0)
			return false;
	return comparison->sides[side].filter == NULL && !comparison->is_queried &&
		   (comparison->mode == MODE_BAG || comparison->mode == MODE_SET);
}

/* What gives the value that the wrapper would; or NULL. */
static const char *
streamed_sql(const DeclaredColumn *column)
{
	if (column->real == NULL || column->is_domain)
		return NULL;

	const char *name = quote_column(column->real->name);

	if (type_is_as_declared(column->type, real_type(column)))
		return name;
	if (column->type.modifier != -1 ||
		(column->type.id != TEXTOID && column->type.id < FirstGenbkiObjectId))
		return NULL;
	return copy_form(name, &(ValueType){.kind = VALUE_TEXT});
}

/*
 * Our connection does not see what this transaction has written through the wrapper. And in a
 * transaction block, the wrapper's snapshot is that of the user's other statements too.
 */
static RemoteReader *
reader_in_its_place(const RealRelation *relation, const List *declared, bool is_live)
{
	List *columns = is_live ? list_make1("xmin") : NIL;
	ListCell *cell;

	if ((remote_scope_is_in_block() && !is_live) ||
		remote_state(relation->remote)->version < OLDEST_VERSION_TO_READ ||
		relation->kind == RELKIND_VIEW ||
		rows_bool(query_read("SELECT incql_internal.has_foreign_writes()", NO_ARGS), 0, 0))
		return NULL;
	foreach(cell, declared)
	{
		const DeclaredColumn *column = lfirst(cell);
		const char *sql = streamed_sql(column);

		if (sql == NULL)
			return NULL;
		columns = lappend(columns, psprintf("%s AS %s", sql, quote_column(column->name)));
	}

	RemoteReader *reader = remote_reader_open(relation->remote, relation->schema, relation->table);

	if (reader == NULL || reader->table->has_foreign_tables)
		return NULL;
	reader->from = psprintf("(SELECT %s FROM %s) AS declared", strings_join(columns, ", "),
							reader->table->name);
	return reader;
}

static bool
renames_columns(const List *declared)
{
	ListCell *cell;

	foreach(cell, declared)
	{
		const DeclaredColumn *column = lfirst(cell);

		if (column->real == NULL || strcmp(column->name, column->real->name) != 0)
			return true;
	}
	return false;
}

RemoteReader *
declarations_inspect(Comparison *comparison, SideIndex side)
{
	Reader *reader = comparison->sides[side].reader;
	bool is_view = get_rel_relkind(reader->relation) == RELKIND_VIEW;
	RemoteReader *stream = NULL;
	List *unread = NIL;
	List *undeclared = NIL;
	List *narrow = NIL;
	List *altered = NIL;
	List *misread = NIL;
	ListCell *cell;
	ListCell *name;

	foreach(cell, foreign_tables_with_users(reader->relation))
	{
		const TableAndUser *read = lfirst(cell);

		if (!is_postgres_fdw_table(read->table))
			continue;

		const RealRelation *relation = real_relation(read->table, read->user);

		if (relation == NULL)
		{
			unread = lappend(unread, qualified_name(read->table));
			continue;
		}

		List *declared = declared_columns(read->table, relation);

		/* A view is meant to leave columns out. */
		foreach(name, is_view ? NIL : undeclared_columns(relation, declared))
			if (strings_position(undeclared, lfirst(name)) < 0)
				undeclared = lappend(undeclared, lfirst(name));
		find_narrow_columns(comparison, side, relation, declared, &narrow, &altered);
		misread = list_concat(misread, misread_columns(comparison, side, relation, declared));
		if (read->table != reader->relation)
			continue;
		reader->instance = remote_state(relation->remote)->instance;
		reader->instance_oid = renames_columns(declared) ? InvalidOid : relation->oid;
		if (comparison->is_live)
		{
			/* A filter or an expression will run there, which the table alone gives no right to. */
			if (!takes_columns_as_they_are(comparison, side))
				(void) remote_open(remote_state(relation->remote)->server);
			stream = reader_in_its_place(relation, declared, true);
		}
		else if (!(reader->capabilities & READER_HASHES_REMOTELY) &&
				 takes_columns_as_they_are(comparison, side))
			stream = reader_in_its_place(relation, declared, false);
	}
	if (comparison->is_live && stream == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s cannot be checked live", reader->name),
				errdetail("It must stand for a table, be declared with that table's types, and not "
						  "have been written to in this transaction."),
				errhint("Declare it with IMPORT FOREIGN SCHEMA, or use incql.verify_database()."));
	if (unread != NIL)
		comparison->omissions =
			lappend(comparison->omissions,
					diagnostic_of_names("catalog_not_read", "Taken as they are declared",
										"relations", unread, NULL));
	add_finding(&comparison->omissions, "columns_not_declared",
				psprintf("Not compared, as the %s's foreign table lacks them", side_names[side]),
				undeclared, "Add them to the foreign table, or call incql.verify_database().");
	add_finding(&comparison->omissions, "declared_type_differs",
				psprintf("Declared in the %s with another type than they have, which changes none "
						 "of their values",
						 side_names[side]),
				narrow, NULL);
	add_finding(&comparison->obstacles, "declared_type_narrower",
				psprintf("Declared in the %s with a type that rounds or cuts their values",
						 side_names[side]),
				altered,
				psprintf("Declare them as they are there. If that loss is meant, give the option "
						 "%s_cast as well.",
						 side_names[side]));
	add_finding(
		&comparison->obstacles, "column_misread",
		psprintf("In the %s, postgres_fdw would call a function in place of", side_names[side]),
		misread, "Call incql.verify_database(), which does not read through the wrapper.");
	return stream;
}
