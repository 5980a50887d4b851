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

static const char list_sequences[] =
	"SELECT c.oid AS id, n.nspname AS schema, c.relname AS name, s.seqincrement AS step,"
	"       CASE WHEN s.seqcycle THEN NULL WHEN s.seqincrement > 0 THEN s.seqmax ELSE s.seqmin END AS bound,"
	"       has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS is_readable"
	" FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,"
	"      LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = c.oid OFFSET 0) s"
	" WHERE c.relkind = 'S' AND " IS_USERS_SCHEMA("n.nspname")
	"   AND (" IS_IN_NO_EXTENSION("pg_class", "c.oid") " OR " IS_DUMPED_FOR_EXTENSION("c.oid") ")"
	" ORDER BY 2, 3";

#define DEFAULT_OF(column) \
	"(SELECT * FROM pg_attrdef WHERE adrelid = " column ".attrelid AND adnum = " column ".attnum OFFSET 0)"

#define SIMPLE_NAME "(?:[a-zA-Z_][a-zA-Z0-9_]*|\"[a-zA-Z0-9_]+\")"

/*
 * A column is tied to a sequence by ownership or identity, by its default, or by its domain's. A
 * default that names the sequence as text, as those of very old databases do, records no dependency.
 * A table's partitions and children have its default, and add nothing. As in DEPENDENCIES_OF(),
 * OFFSET 0 makes each step a lookup.
 */
static const char list_uses[] =
	"SELECT tie.*, n.nspname AS schema, c.relname AS table, a.attname AS name,"
	"       tie.is_plain AND coalesce(nullif(t.typbasetype, 0), t.oid)"
	"                        = ANY ('{int2,int4,int8,numeric}'::regtype[]) AS holds_values,"
	"       has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, a.attnum, 'SELECT') AS is_readable"
	" FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
	" CROSS JOIN LATERAL (SELECT * FROM pg_attribute"
	"                     WHERE attrelid = c.oid AND attnum > 0 AND attgenerated = '' OFFSET 0) a"
	" CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE oid = a.atttypid OFFSET 0) t"
	" LEFT JOIN LATERAL " DEFAULT_OF("a") " d ON true"
	" CROSS JOIN pg_get_expr(coalesce(d.adbin, t.typdefaultbin), 0) AS expression"
	" CROSS JOIN LATERAL ("
	"    SELECT sequence, bool_or(deptype <> 'a') AS is_filled, bool_or(deptype <> 'n') AS is_owner,"
	"           every(deptype <> 'n' OR expression ~ '^[(]*nextval[(]+''([^'']|'''')*''[a-z0-9:()]*$') AS is_plain"
	"    FROM (SELECT objid, deptype FROM (SELECT * FROM pg_depend WHERE refclassid = 'pg_class'::regclass"
	"                                      AND refobjid = c.oid AND refobjsubid = a.attnum OFFSET 0) owned"
	"          WHERE classid = 'pg_class'::regclass AND deptype IN ('a', 'i')"
	"          UNION ALL"
	"          SELECT refobjid, deptype FROM "
	DEPENDENCIES_OF("CASE WHEN d.oid IS NULL THEN 'pg_type'::regclass ELSE 'pg_attrdef' END",
					"coalesce(d.oid, t.oid)") " named"
	"          WHERE expression LIKE '%nextval(%' AND refclassid = 'pg_class'::regclass AND deptype = 'n'"
	"          UNION ALL"
	"          SELECT (SELECT oid FROM pg_class WHERE relname = parts[cardinality(parts)]::name"
	"                  AND relnamespace = CASE cardinality(parts) WHEN 1 THEN n.oid"
	"                      ELSE (SELECT oid FROM pg_namespace WHERE nspname = parts[1]::name) END), 'n'"
	"          FROM parse_ident(substring(expression FROM"
	"               'nextval[(][(]''((?:" SIMPLE_NAME "[.])?" SIMPLE_NAME ")''::text[)]::regclass')) AS parts"
	"          WHERE expression LIKE '%::text)::regclass%') ties (sequence, deptype)"
	"    WHERE (SELECT relkind FROM pg_class WHERE oid = sequence) = 'S' GROUP BY 1) tie"
	" WHERE c.relkind IN ('r', 'p', 'f') AND " IS_USERS_SCHEMA("n.nspname") " AND (tie.is_owner OR NOT EXISTS ("
	"    SELECT FROM pg_inherits i,"
	"         LATERAL (SELECT * FROM pg_attribute WHERE attrelid = i.inhparent AND attname = a.attname"
	"                  AND attgenerated = '' OFFSET 0) p,"
	"         LATERAL " DEFAULT_OF("p") " inherited"
	"    WHERE i.inhrelid = c.oid AND pg_get_expr(inherited.adbin, 0) = expression"
	"      AND (SELECT relnamespace FROM pg_class WHERE oid = i.inhparent) = n.oid OFFSET 0))"
	" ORDER BY n.nspname, c.relname, a.attname";

/* clang-format on */

static SequenceColumn *
column_from_row(const JsonbValue *row)
{
	SequenceColumn *column = palloc(sizeof(SequenceColumn));

	*column = (SequenceColumn){.schema = row_required(row, "schema"),
							   .table = row_required(row, "table"),
							   .name = row_required(row, "name"),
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

	*sequence = (Sequence){.schema = row_required(row, "schema"),
						   .name = row_required(row, "name"),
						   .step = json_int(json_get(row, "step"), 1),
						   .limit = limit,
						   .has_limit = limit == json_int(json_get(row, "bound"), 1),
						   .is_unreadable = !row_is(row, "is_readable")};
	require_sound_answer(sequence->step != 0);
	return sequence;
}

List *
sequences_of(Catalog *catalog)
{
	if (catalog->methods->sequences != NULL)
		return catalog->methods->sequences(catalog);

	InternTable *by_id = intern_create();
	List *sequences = NIL;
	ListCell *cell;

	foreach(cell, catalog_rows(catalog, list_sequences, NULL))
	{
		sequences = lappend(sequences, sequence_from_row(lfirst(cell)));
		keyed_put(by_id, row_required(lfirst(cell), "id"), llast(sequences));
	}
	foreach(cell, sequences != NIL ? catalog_rows(catalog, list_uses, NULL) : NIL)
	{
		Sequence *sequence = keyed_get(by_id, row_required(lfirst(cell), "sequence"));

		if (sequence == NULL)
			continue;
		sequence->columns = lappend(sequence->columns, column_from_row(lfirst(cell)));
		sequence->is_owned |= row_is(lfirst(cell), "is_owner");
	}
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

		if (check->is_unreadable)
			continue;

		/* Where the target has none, the source's position is only for the hint. */
		if (check->source != NULL && !check->source->position.exists &&
			(check->demands != NIL || !check->source->is_unreadable))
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
	{
		const SequenceCheck *check = lfirst(cell);

		foreach(each, check->demands)
			if (check->source != NULL && ((SequenceDemand *) lfirst(each))->column == NULL)
				((SequenceDemand *) lfirst(each))->position = check->source->position;
	}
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
