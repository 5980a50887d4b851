/*
 * The text of a repair's statements. Names are qualified, and every value is a quoted literal.
 */
#include "postgres.h"

#include <openssl/sha.h>

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "common/arrays.h"
#include "common/bytes.h"
#include "common/compat.h"
#include "common/relations.h"
#include "repair/statements.h"

/* A guard holds the hash of a longer value, where the value's type allows. */
#define LONGEST_GUARD 500

const char *const statement_settings =
	"SET LOCAL array_nulls = on; SET LOCAL extra_float_digits = 3; "
	"SET LOCAL IntervalStyle = postgres; SET LOCAL lc_monetary = 'C'; "
	"SET LOCAL standard_conforming_strings = on; SET LOCAL xmloption = content;";

/*
 * With E, a backslash means the same under any standard_conforming_strings. Control characters are
 * escaped too, so that no editor or terminal changes them, and a statement is one line.
 */
static char *
literal(const char *text)
{
	StringInfoData quoted;
	bool has_escapes = false;

	if (text == NULL)
		return "NULL";
	initStringInfo(&quoted);
	appendStringInfoString(&quoted, "E'");
	for (const char *at = text; *at != '\0'; at++)
	{
		bool is_control = (unsigned char) *at < ' ' || *at == '\x7f';

		has_escapes |= is_control || *at == '\\';
		if (*at == '\\' || *at == '\'')
			appendStringInfoCharMacro(&quoted, *at);
		if (*at == '\n')
			appendStringInfoString(&quoted, "\\n");
		else if (is_control)
			appendStringInfo(&quoted, "\\x%02x", *at);
		else
			appendStringInfoCharMacro(&quoted, *at);
	}
	appendStringInfoChar(&quoted, '\'');
	return quoted.data + !has_escapes;
}

static char *
typed_literal(const TargetColumn *column, const Cell *cell)
{
	return psprintf("%s::%s", literal(cell->text), column->type);
}

static char *
block(const char *body)
{
	char *tag = "$repair$";

	for (int i = 1; strstr(body, tag) != NULL; i++)
		tag = psprintf("$repair%d$", i);
	return psprintf("DO %sBEGIN %s END%s;", tag, body, tag);
}

static char *
raise_if(const char *condition, const char *sqlstate, const char *message)
{
	return psprintf("IF %s THEN RAISE %s USING MESSAGE = %s; END IF;", condition, sqlstate,
					literal(message));
}

static char *
raise_if_stale(const char *condition, const TargetTable *table)
{
	return raise_if(condition, "serialization_failure",
					psprintf("a row of %s has changed since the repair was written", table->name));
}

const UniqueKey *
identifying_key(const TargetTable *table, const Cell *row)
{
	ListCell *each_key;
	ListCell *cell;

	foreach(each_key, table->unique_keys)
	{
		const UniqueKey *key = lfirst(each_key);
		bool identifies = key->identifies_rows;

		foreach(cell, key->columns)
			identifies &= row[((TargetColumn *) lfirst(cell))->number].text != NULL;
		if (identifies)
			return key;
	}
	return NULL;
}

/* NULL for a short value, or one whose text depends on settings. */
static char *
hash_condition(const TargetColumn *column, const Cell *cell)
{
	const char *name = quote_column(column->name);
	Oid type = column->builtin_type;
	unsigned char hash[SHA256_DIGEST_LENGTH];

	if (cell->text == NULL || strlen(cell->text) <= LONGEST_GUARD || type != cell->value.type)
		return NULL;
	if (type == BYTEAOID)
	{
		bytea *bytes = DatumGetByteaPP(cell->value.datum);

		(void) SHA256((unsigned char *) VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), hash);
		return psprintf("pg_catalog.encode(pg_catalog.sha256(t.%s), 'hex') = '%s'", name,
						hex_string(hash, sizeof(hash)));
	}
	if (GetDatabaseEncoding() == PG_SQL_ASCII ||
		(type != TEXTOID && type != VARCHAROID && type != JSONOID && type != JSONBOID))
		return NULL;
	return psprintf("pg_catalog.encode(pg_catalog.sha256(pg_catalog.convert_to(t.%s::text, "
					"'UTF8')), 'hex') = '%s'",
					name, text_sha256(cell->text, (int) strlen(cell->text)));
}

/*
 * That the row "t" has these values in these columns. The comparison of texts decides. The terms
 * before it let an index find the row, or else spare most rows from being printed.
 */
static char *
row_condition(const TargetTable *table, const Cell *row, const List *columns)
{
	const UniqueKey *key = identifying_key(table, row);
	List *terms = NIL;
	List *names = NIL;
	List *literals = NIL;
	ListCell *each;

	foreach(each, columns)
	{
		const TargetColumn *column = lfirst(each);
		const Cell *cell = &row[column->number];
		char *name = psprintf("t.%s", quote_column(column->name));
		char *by_hash = hash_condition(column, cell);

		if (!cell->is_known)
			continue;
		if (column->equals != NULL && cell->text != NULL &&
			(key != NULL ? list_member_ptr(key->columns, column) : by_hash == NULL))
			terms = lappend(
				terms, psprintf("%s %s %s", name, column->equals, typed_literal(column, cell)));
		if (by_hash != NULL)
			terms = lappend(terms, by_hash);
		else
		{
			names = lappend(names, name);
			literals = lappend(literals, typed_literal(column, cell));
		}
	}
	return strings_join(
		lappend(terms, psprintf("ROW(%s)::text = ROW(%s)::text", strings_join(names, ", "),
								strings_join(literals, ", "))),
		" AND ");
}

/* Without a unique key there may be several such rows, and only one is meant. */
static char *
changing_one_row(const TargetTable *table, const char *command, const Cell *old)
{
	char *condition = row_condition(table, old, table->columns);

	if (identifying_key(table, old) == NULL)
		condition = psprintf(
			"(t.tableoid, t.ctid) = (SELECT t.tableoid, t.ctid FROM %s t WHERE %s LIMIT 1)",
			table->name, condition);
	return block(
		psprintf("%s WHERE %s; %s", command, condition, raise_if_stale("NOT FOUND", table)));
}

char *
statement_delete(const TargetTable *table, const Cell *old)
{
	return changing_one_row(table, psprintf("DELETE FROM %s t", table->name), old);
}

char *
statement_update(const TargetTable *table, const Cell *old, const Cell *changes)
{
	const UniqueKey *key = identifying_key(table, old);
	Cell *guarded = palloc0(sizeof(Cell) * list_length(table->columns));
	List *assignments = NIL;
	ListCell *cell;

	foreach(cell, table->columns)
	{
		const TargetColumn *column = lfirst(cell);
		const Cell *change = &changes[column->number];

		if (change->is_known && !column->is_generated)
			assignments = lappend(assignments, psprintf("%s = %s", quote_column(column->name),
														literal(change->text)));
		/* An ignored column is not overwritten, and so is free to change in the meantime. */
		if (!column->is_ignored || key == NULL || list_member_ptr(key->columns, column))
			guarded[column->number] = old[column->number];
	}
	return changing_one_row(
		table, psprintf("UPDATE %s t SET %s", table->name, strings_join(assignments, ", ")),
		guarded);
}

char *
statement_insert(const TargetTable *table, const Cell *row, const List *columns, int64 most)
{
	List *names = NIL;
	List *literals = NIL;
	bool overrides = false;
	ListCell *cell;

	foreach(cell, table->columns)
	{
		const TargetColumn *column = lfirst(cell);

		if (!row[column->number].is_known || column->is_generated)
			continue;
		names = lappend(names, (void *) quote_column(column->name));
		literals = lappend(literals, literal(row[column->number].text));
		overrides |= column->is_always_identity;
	}

	char *insert =
		names == NIL
			? psprintf("INSERT INTO %s DEFAULT VALUES;", table->name)
			: psprintf("INSERT INTO %s (%s)%s VALUES (%s);", table->name, strings_join(names, ", "),
					   overrides ? " OVERRIDING SYSTEM VALUE" : "", strings_join(literals, ", "));

	if (columns == NIL)
		return insert;

	char *too_many = psprintf("(SELECT pg_catalog.count(*) FROM %s t WHERE %s) > %lld", table->name,
							  row_condition(table, row, columns), (long long) most);

	return block(psprintf("%s %s", raise_if_stale(too_many, table), insert));
}

char *
statement_require_unreferenced(const TargetTable *table, const ForeignKey *key, const Cell *old,
							   int most)
{
	List *terms = NIL;
	ListCell *name;
	ListCell *cell;

	forboth(name, key->referring_names, cell, key->referenced)
	{
		const TargetColumn *column = lfirst(cell);

		terms = lappend(terms, psprintf("t.%s %s %s", quote_column(lfirst(name)),
										column->equals != NULL ? column->equals : "=",
										typed_literal(column, &old[column->number])));
	}

	/* The key's action reaches the rows that a policy hides from the count. */
	char *if_hidden =
		raise_if(psprintf("pg_catalog.row_security_active(%s)", literal(key->table)),
				 "insufficient_privilege",
				 psprintf("row-level security may hide rows of %s that repairing %s would change",
						  key->table, table->name));
	char *if_referred_to = raise_if(
		psprintf("(SELECT pg_catalog.count(*) FROM %s t WHERE %s) > %d", key->table,
				 strings_join(terms, " AND "), most),
		"foreign_key_violation",
		psprintf("repairing %s would change rows of %s that refer to it", table->name, key->table));

	return block(psprintf("%s %s", if_hidden, if_referred_to));
}

char *
statement_advance_sequence(const TargetTable *table, const TargetColumn *column)
{
	char *sequence = literal(column->sequence);

	return block(psprintf(
		"IF pg_catalog.has_sequence_privilege(%s, 'SELECT') AND "
		"pg_catalog.has_sequence_privilege(%s, 'UPDATE') THEN "
		"PERFORM pg_catalog.setval(%s, m.top) FROM (SELECT pg_catalog.max(t.%s) FROM %s t) m "
		"(top), "
		"%s s WHERE m.top > s.last_value OR m.top = s.last_value AND NOT s.is_called; "
		"ELSE RAISE WARNING USING MESSAGE = %s; END IF;",
		sequence, sequence, sequence, quote_column(column->name), table->name, column->sequence,
		literal(psprintf("no permission to move %s past the repaired rows", column->sequence))));
}

char *
statement_warning(const char *message)
{
	return block(psprintf("RAISE WARNING USING MESSAGE = %s;", literal(message)));
}
