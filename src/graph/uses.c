/*
 * Making and combining sets of uses.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/rel.h"

#include "graph/uses.h"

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

Uses *
relation_uses(Lineage *lineage, Oid relation_id, int column)
{
	if (column != 0)
		return use_of(lineage, (Origin){relation_id, column, InvalidOid}, LINEAGE_VALUE);

	Relation relation = relation_open(relation_id, AccessShareLock);
	Uses *uses = NULL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
		if (!TupleDescAttr(RelationGetDescr(relation), i)->attisdropped)
			uses = bms_join(uses, relation_uses(lineage, relation_id, i + 1));
	relation_close(relation, AccessShareLock);
	return add_as(NULL, uses, LINEAGE_VALUE, true);
}
