/*
 * Making and combining sets of uses.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_attribute.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "graph/uses.h"

/* ATTRIBUTE_GENERATED_VIRTUAL, which no column has before PostgreSQL 18. */
#define VIRTUAL_COLUMN 'v'

Uses *
use_of(Lineage *lineage, Origin origin, LineageKind kind)
{
	Interned *known = intern_bytes(lineage->origin_numbers, &origin, sizeof(origin));

	if (known->payload == NULL)
	{
		int *number = palloc(sizeof(int));

		*number = list_length(lineage->origins);
		known->payload = number;
		lineage->origins = lappend(lineage->origins, known->bytes);
	}
	return bms_make_singleton(USE(*(int *) known->payload, kind, false));
}

Uses *
add_as(Uses *set, const Uses *uses, LineageKind place, bool is_conservative)
{
	for (int use = -1; (use = bms_next_member(uses, use)) >= 0;)
	{
		LineageKind kind = USE_KIND(use);

		if (place != LINEAGE_VALUE && LEADS_TO_FIELD(kind))
			kind = place;
		set = bms_add_member(
			set, USE(USE_ORIGIN(use), kind,
					 USE_IS_CONSERVATIVE(use) || (is_conservative && LEADS_TO_FIELD(kind))));
	}
	return set;
}

Uses *
all_columns(const Output *output)
{
	Uses *uses = NULL;
	ListCell *cell;

	foreach(cell, output->columns)
		uses = bms_add_members(uses, lfirst(cell));
	return uses;
}

void
add_to_column(Output *output, int column, const Uses *uses)
{
	while (list_length(output->columns) < column)
		output->columns = lappend(output->columns, NULL);

	ListCell *cell = list_nth_cell(output->columns, column - 1);

	lfirst(cell) = bms_union(lfirst(cell), uses);
}

Uses *
from_rows(const Uses *rows)
{
	Uses *uses = NULL;

	for (int use = -1; (use = bms_next_member(rows, use)) >= 0;)
		if (USE_KIND(use) == LINEAGE_READ)
			uses = bms_add_member(uses, USE(USE_ORIGIN(use), LINEAGE_VALUE, false));
	return uses;
}

List *
column_names(Oid relation)
{
	List *names = NIL;
	HeapTuple tuple;

	while ((tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relation),
									Int16GetDatum(list_length(names) + 1))) != NULL)
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);

		names = lappend(names, column->attisdropped ? NULL : pstrdup(NameStr(column->attname)));
		ReleaseSysCache(tuple);
	}
	return names;
}

/* The Vars in a generated column's expression. */
static List *
generation_inputs(Oid relation, int column)
{
	Relation catalog = table_open(AttrDefaultRelationId, AccessShareLock);
	List *inputs = NIL;
	ScanKeyData keys[2];
	bool isnull;

	ScanKeyInit(&keys[0], Anum_pg_attrdef_adrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relation));
	ScanKeyInit(&keys[1], Anum_pg_attrdef_adnum, BTEqualStrategyNumber, F_INT2EQ,
				Int16GetDatum(column));

	SysScanDesc scan = systable_beginscan(catalog, AttrDefaultIndexId, true, NULL, 2, keys);
	HeapTuple tuple = systable_getnext(scan);

	if (HeapTupleIsValid(tuple))
		inputs =
			pull_var_clause(stringToNode(TextDatumGetCString(heap_getattr(
								tuple, Anum_pg_attrdef_adbin, RelationGetDescr(catalog), &isnull))),
							0);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return inputs;
}

Uses *
relation_uses(Lineage *lineage, Oid relation, int column)
{
	Uses *inputs = NULL;
	ListCell *cell;

	if (column == 0)
	{
		foreach(cell, column_names(relation))
			if (lfirst(cell) != NULL)
				inputs = bms_join(
					inputs, relation_uses(lineage, relation, foreach_current_index(cell) + 1));
		return add_as(NULL, inputs, LINEAGE_VALUE, true);
	}

	Uses *uses = use_of(lineage, (Origin){relation, column, InvalidOid}, LINEAGE_VALUE);

	/* A virtual column is computed as it is read, from columns that are not generated. */
	if (get_attgenerated(relation, (AttrNumber) column) == VIRTUAL_COLUMN)
		foreach(cell, generation_inputs(relation, column))
			inputs = bms_join(inputs,
							  relation_uses(lineage, relation, ((Var *) lfirst(cell))->varattno));
	return add_as(uses, inputs, LINEAGE_VALUE, true);
}
