/*
 * Finding a side's sequences, reading their positions, and judging those.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/builtins.h"

#include "objects/sequences.h"
#include "objects/tokens.h"

/* Each sequence that a statement reads takes a place in the lock table. */
#define SEQUENCES_PER_QUERY 100

/* clang-format off */

/*
 * A column is tied to a sequence by ownership or identity, by its default, or by its domain's. A
 * default that names the sequence as text, as those of very old databases do, records no dependency.
 * A table's partitions and children have its default, and add nothing.
 */
static const char list_sequences[] =
	"WITH defaults AS ("
	"    SELECT a.attrelid, a.attnum, pg_get_expr(coalesce(d.adbin, t.typdefaultbin), 0) AS expression,"
	"           coalesce(d.tableoid, t.tableoid) AS catalog, coalesce(d.oid, t.oid) AS id"
	"    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid"
	"    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)"
	"    WHERE a.attgenerated = '' AND (a.atthasdef OR t.typdefaultbin IS NOT NULL)"
	"), ties (sequence, relation, attnum, is_filled, is_owner, expression) AS ("
	"    SELECT objid, refobjid, refobjsubid, deptype = 'i', true, NULL FROM pg_depend"
	"    WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass"
	"      AND deptype IN ('a', 'i') AND objid IN (SELECT seqrelid FROM pg_sequence)"
	"    UNION ALL"
	"    SELECT d.refobjid, f.attrelid, f.attnum, true, false, f.expression FROM defaults f"
	"    JOIN pg_depend d ON (d.classid, d.objid) = (f.catalog, f.id)"
	"    WHERE d.refclassid = 'pg_class'::regclass AND d.deptype = 'n' AND f.expression LIKE '%nextval(%'"
	"    UNION ALL"
	"    SELECT s.oid, f.attrelid, f.attnum, true, false, f.expression FROM defaults f"
	"    JOIN pg_class c ON c.oid = f.attrelid"
	"    CROSS JOIN parse_ident(substring(f.expression FROM 'nextval[(][(]''((?:[a-zA-Z_]\\w*[.]|\"\\w+\"[.])?"
	"(?:[a-zA-Z_]\\w*|\"\\w+\"))''::text[)]::regclass')) AS parts"
	"    JOIN pg_class s ON s.relname = parts[cardinality(parts)]::name AND s.relkind = 'S'"
	"    JOIN pg_namespace n ON n.oid = s.relnamespace"
	"    WHERE CASE cardinality(parts) WHEN 1 THEN n.oid = c.relnamespace ELSE n.nspname = parts[1] END"
	"), uses AS ("
	"    SELECT t.sequence, t.relation, c.relnamespace, c.relname, a.attname, a.attnum, a.atttypid,"
	"           bool_or(t.is_filled) AS is_filled, bool_or(t.is_owner) AS is_owner,"
	"           every(t.expression IS NULL OR t.expression ~ '^[(]*nextval[(]+''([^'']|'''')*''[a-z0-9:()]*$')"
	"               AS is_plain"
	"    FROM ties t JOIN pg_class c ON c.oid = t.relation AND c.relkind IN ('r', 'p', 'f')"
	"    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (t.relation, t.attnum)"
	"    GROUP BY 1, 2, 3, 4, 5, 6, 7"
	"), own_uses AS ("
	"    SELECT sequence, relation, attname FROM uses"
	"    EXCEPT"
	"    SELECT u.sequence, c.oid, u.attname FROM uses u JOIN pg_inherits i ON i.inhparent = u.relation"
	"    JOIN pg_class c ON c.oid = i.inhrelid AND c.relnamespace = u.relnamespace WHERE u.is_filled"
	"), by_sequence AS ("
	"    SELECT u.sequence, bool_or(u.is_owner) AS is_owned, jsonb_agg(jsonb_build_object("
	"        'schema', n.nspname, 'table', u.relname, 'name', u.attname, 'is_filled', u.is_filled,"
	"        'holds_values', u.is_plain AND coalesce(nullif(t.typbasetype, 0), t.oid)"
	"                                       = ANY ('{int2,int4,int8,numeric}'::regtype[]),"
	"        'is_readable', has_schema_privilege(n.oid, 'USAGE')"
	"                       AND has_column_privilege(u.relation, u.attnum, 'SELECT'))"
	"        ORDER BY n.nspname, u.relname, u.attname) AS columns"
	"    FROM uses u JOIN own_uses USING (sequence, relation, attname)"
	"    JOIN pg_namespace n ON n.oid = u.relnamespace JOIN pg_type t ON t.oid = u.atttypid"
	"    WHERE " IS_USERS_SCHEMA("n.nspname") " GROUP BY 1"
	") "
	"SELECT n.nspname AS schema, c.relname AS name, s.seqincrement AS step, u.is_owned, u.columns,"
	"       CASE WHEN s.seqcycle THEN NULL WHEN s.seqincrement > 0 THEN s.seqmax ELSE s.seqmin END AS bound,"
	"       has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS is_readable"
	" FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace"
	" LEFT JOIN by_sequence u ON u.sequence = c.oid"
	" WHERE " IS_USERS_SCHEMA("n.nspname") " AND " IS_IN_NO_EXTENSION("pg_class", "c.oid")
	" ORDER BY 1, 2";

/* clang-format on */

static SequenceColumn *
column_from_row(const JsonbValue *row)
{
	SequenceColumn *column = palloc(sizeof(SequenceColumn));

	*column = (SequenceColumn){.schema = row_text(row, "schema"),
							   .table = row_text(row, "table"),
							   .name = row_text(row, "name"),
							   .is_filled = row_is(row, "is_filled"),
							   .holds_values = row_is(row, "holds_values"),
							   .is_readable = row_is(row, "is_readable")};
	return column;
}

static Sequence *
sequence_from_row(const JsonbValue *row)
{
	Sequence *sequence = palloc(sizeof(Sequence));
	int64 limit = json_int(json_get(row, "bound"), 0);
	ListCell *cell;

	*sequence = (Sequence){.schema = row_text(row, "schema"),
						   .name = row_text(row, "name"),
						   .step = json_int(json_get(row, "step"), 1),
						   .limit = limit,
						   .has_limit = limit == json_int(json_get(row, "bound"), 1),
						   .is_unreadable = !row_is(row, "is_readable"),
						   .is_owned = row_is(row, "is_owned")};
	foreach(cell, json_elements(json_get(row, "columns")))
		sequence->columns = lappend(sequence->columns, column_from_row(lfirst(cell)));
	return sequence;
}

List *
sequences_of(Catalog *catalog)
{
	if (catalog->methods->sequences != NULL)
		return catalog->methods->sequences(catalog);

	List *sequences = catalog_rows(catalog, list_sequences, NULL);
	ListCell *cell;

	foreach(cell, sequences)
		lfirst(cell) = sequence_from_row(lfirst(cell));
	return sequences;
}

/* Always in quotes, since another version may reserve other words. */
static char *
name_in_query(const char *schema, const char *name)
{
	return psprintf("%s.%s", quoted(schema, '"'), quoted(name, '"'));
}

static SequencePosition
position_from_row(const JsonbValue *row)
{
	return (SequencePosition){json_int(json_get(row, "last_value"), 0), row_is(row, "is_called"),
							  true};
}

static void
read_sequences(Catalog *catalog, const List *sequences)
{
	for (int first = 0; first < list_length(sequences); first += SEQUENCES_PER_QUERY)
	{
		int count = Min(SEQUENCES_PER_QUERY, list_length(sequences) - first);
		StringInfoData sql;

		initStringInfo(&sql);
		for (int i = 0; i < count; i++)
		{
			const Sequence *sequence = list_nth(sequences, first + i);

			appendStringInfo(&sql, "%sSELECT %d AS place, last_value, is_called FROM %s",
							 i > 0 ? " UNION ALL " : "", i,
							 name_in_query(sequence->schema, sequence->name));
		}

		List *rows = catalog_rows(catalog, psprintf("%s ORDER BY 1", sql.data), NULL);

		if (list_length(rows) != count)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("a sequence was replaced while it was being read"),
					errhint("Run the check again."));
		for (int i = 0; i < count; i++)
			((Sequence *) list_nth(sequences, first + i))->position =
				position_from_row(list_nth(rows, i));
	}
}

char *
demand_column_query(const SequenceDemand *demand)
{
	const SequenceColumn *column = demand->column;
	char *farthest =
		psprintf("%s(%s)", demand->step > 0 ? "max" : "min", quoted(column->name, '"'));

	return psprintf(
		"SELECT %s::bigint AS last_value, true AS is_called FROM %s HAVING %s IS NOT NULL",
		farthest, name_in_query(column->schema, column->table), farthest);
}

/* The source is read last. It only moves on, so a pass is then true of the later moment. */
void
sequences_read_positions(const Pairing *pairing, const List *checks)
{
	List *sequences[SIDES] = {NIL, NIL};
	ListCell *cell;
	ListCell *each;

	foreach(cell, checks)
	{
		const SequenceCheck *check = lfirst(cell);

		if (check->is_unreadable || (check->demands == NIL && check->source->is_unreadable))
			continue;
		if (check->source != NULL && !check->source->position.exists)
			sequences[SOURCE] = lappend(sequences[SOURCE], check->source);
		foreach(each, check->demands)
		{
			SequenceDemand *demand = lfirst(each);
			List *rows = demand->column == NULL ? NIL
												: catalog_rows(pairing->catalogs[TARGET],
															   demand_column_query(demand), NULL);

			if (rows != NIL)
				demand->position = position_from_row(linitial(rows));
			if (!demand->target->position.exists)
				sequences[TARGET] = lappend(sequences[TARGET], demand->target);
		}
	}
	read_sequences(pairing->catalogs[TARGET], sequences[TARGET]);
	read_sequences(pairing->catalogs[SOURCE], sequences[SOURCE]);
	foreach(cell, checks)
		foreach(each, ((SequenceCheck *) lfirst(cell))->demands)
			if (((SequenceDemand *) lfirst(each))->column == NULL)
				((SequenceDemand *) lfirst(each))->position =
					((SequenceCheck *) lfirst(cell))->source->position;
}

static int128
next_value(const Sequence *sequence)
{
	return (int128) sequence->position.last_value +
		   (sequence->position.is_called ? sequence->step : 0);
}

static bool
is_beyond_limit(const Sequence *sequence, int128 value)
{
	return sequence->has_limit &&
		   (sequence->step > 0 ? value > sequence->limit : value < sequence->limit);
}

DemandStatus
demand_status(const SequenceCheck *check, const SequenceDemand *demand)
{
	const Sequence *target = demand->target;
	int128 lead = (next_value(target) - demand->position.last_value) * (demand->step > 0 ? 1 : -1);

	if ((demand->step > 0) != (target->step > 0))
		return DEMAND_OPPOSED;
	if (demand->position.exists && lead < demand->position.is_called)
		return DEMAND_LAGS;
	if (is_beyond_limit(target, next_value(target)) &&
		(check->source == NULL || !is_beyond_limit(check->source, next_value(check->source))))
		return DEMAND_EXHAUSTED;
	return DEMAND_MET;
}

/* It moves by whole steps, as two servers may share a range by taking the odd and the even values.
 */
SequencePosition
demand_remedy(const SequenceDemand *demand)
{
	const Sequence *target = demand->target;
	int128 distance = (int128) demand->position.last_value - target->position.last_value;
	int128 reached = demand->position.last_value - distance % target->step;

	if (reached == demand->position.last_value)
		return demand->position;

	/* One step short of it, and called, so that the next value lies past it. */
	return (SequencePosition){(int64) reached, true, true};
}
