/*
 * Lineage as jsonb.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"

#include "common/bytes.h"
#include "common/json.h"
#include "common/pinned.h"
#include "graph/describe.h"
#include "graph/identity.h"

/* With a hundred arguments, a signature could be longer than a node's name may be. */
#define FUNCTION_NAME_MAX_BYTES 1900

typedef struct Describer
{
	const Lineage *lineage;
	JsonBuilder json;
	Bitmapset *used; /* the origins that some edge starts from */
} Describer;

static const char *const edge_kinds[LINEAGE_KINDS] = {
	[LINEAGE_VALUE] = "value_lineage",
	[LINEAGE_WINDOW] = "window_lineage",
	[LINEAGE_CONDITIONAL] = "conditional_lineage",
	[LINEAGE_UNKNOWN] = "unknown_lineage",
	[LINEAGE_CONTROL] = "control_lineage",
	[LINEAGE_GROUPING] = "grouping_lineage",
	[LINEAGE_ORDERING] = "ordering_lineage",
	[LINEAGE_JOIN] = "join_lineage",
	[LINEAGE_READ] = "derives_from",
};

char *
relation_name(Oid relation)
{
	char *name = get_rel_name(relation);

	if (name == NULL)
		elog(ERROR, "cache lookup failed for relation %u", relation);
	return local_relation_name(get_namespace_name_or_temp(get_rel_namespace(relation)), name);
}

static const char *
function_name(Oid function)
{
	/* A function's name has parentheses, so none is called this. */
	if (function == VARIABLE_ORIGIN)
		return "variable";

	int nest_level = pin_value_settings();
	const char *name = clip_to_bytes(format_procedure_qualified(function), FUNCTION_NAME_MAX_BYTES);

	unpin_settings(nest_level);
	return name;
}

/* Reading a relation reads rows that may have been checked under a partition's or a parent's name.
 */
static void
add_relatives(JsonBuilder *json, Oid relation)
{
	List *relatives = list_delete_first(find_all_inheritors(relation, NoLock, NULL));
	ListCell *cell;

	if (get_rel_relispartition(relation))
		relatives = list_concat(relatives, get_partition_ancestors(relation));
	foreach(cell, relatives)
	{
		/* The query need not lock these, and so neither may we. One may be gone by now. */
		char *name = get_rel_name(lfirst_oid(cell));
		char *schema = get_namespace_name_or_temp(get_rel_namespace(lfirst_oid(cell)));

		if (name == NULL || schema == NULL)
			continue;
		json_begin_object(json, NULL);
		json_add_text(json, "relation", local_relation_name(schema, name));
		json_add_text(json, "kind", edge_kinds[LINEAGE_READ]);
		json_add_text(json, "coverage", "conservative");
		json_end(json);
	}
}

static void
add_edge(Describer *describer, int origin_number, const char *kind, const char *target_field,
		 bool is_conservative)
{
	const Origin *origin = list_nth(describer->lineage->origins, origin_number);
	JsonBuilder *json = &describer->json;

	CHECK_FOR_INTERRUPTS();
	describer->used = bms_add_member(describer->used, origin_number);
	json_begin_object(json, NULL);
	if (OidIsValid(origin->function))
		json_add_text(json, "function", function_name(origin->function));
	else
		json_add_text(json, "relation", relation_name(origin->relation));
	if (origin->column != 0)
		json_add_text(json, "field",
					  get_attname(origin->relation, (AttrNumber) origin->column, false));
	json_add_text(json, "kind", kind);
	json_add_text(json, "target_field", target_field);
	json_add_text(json, "coverage",
				  OidIsValid(origin->function) ? "unknown"
				  : is_conservative			   ? "conservative"
											   : "exact");
	json_end(json);
	if (OidIsValid(origin->relation) && origin->column == 0 && target_field == NULL &&
		kind == edge_kinds[LINEAGE_READ])
		add_relatives(json, origin->relation);
}

/* Adds the uses that lead to the field, or to the relation if there is none. Gives the others. */
static Uses *
add_edges(Describer *describer, const Uses *uses, const char *target_field)
{
	Uses *left_over = NULL;

	for (int use = -1; (use = bms_next_member(uses, use)) >= 0;)
	{
		const Origin *origin = list_nth(describer->lineage->origins, USE_ORIGIN(use));
		bool is_relation = OidIsValid(origin->relation) && origin->column == 0;

		if (target_field != NULL && !LEADS_TO_FIELD(USE_KIND(use)))
			left_over = bms_add_member(left_over, use);
		else if (!USE_IS_CONSERVATIVE(use) || !bms_is_member(use - 1, uses))
			add_edge(describer, USE_ORIGIN(use),
					 edge_kinds[is_relation ? LINEAGE_READ : USE_KIND(use)], target_field,
					 USE_IS_CONSERVATIVE(use) && !is_relation);
	}
	return left_over;
}

/* A column that is mentioned to no effect still cannot be dropped. */
static void
add_unused(Describer *describer)
{
	for (int number = 0; number < list_length(describer->lineage->origins); number++)
		if (!bms_is_member(number, describer->used))
			add_edge(describer, number, "depends_on", NULL, false);
}

static void
add_output(Describer *describer, const Output *output, const char *relation, const List *names,
		   bool is_last)
{
	Uses *to_relation = bms_copy(output->rows);
	ListCell *cell;

	json_begin_object(&describer->json, NULL);
	json_add_text(&describer->json, "relation", relation);
	json_begin_array(&describer->json, "fields");
	foreach(cell, names)
		json_add_text(&describer->json, NULL, lfirst(cell));
	json_end(&describer->json);

	json_begin_array(&describer->json, "edges");
	foreach(cell, output->columns)
		to_relation =
			relation == NULL
				? bms_add_members(to_relation, lfirst(cell))
				: bms_join(to_relation, add_edges(describer, lfirst(cell),
												  list_nth(names, foreach_current_index(cell))));
	(void) add_edges(describer, to_relation, NULL);
	if (is_last)
		add_unused(describer);
	json_end(&describer->json);
	json_end(&describer->json);
}

/* Whether writing the relation may do more than the statement says. */
static bool
has_side_effects(Oid relation_id)
{
	Relation relation = relation_open(relation_id, AccessShareLock);
	bool result = relation->rd_rules != NULL;

	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
		result |= !relation->trigdesc->triggers[i].tgisinternal;
	relation_close(relation, AccessShareLock);
	return result;
}

Jsonb *
describe_lineage(const Lineage *lineage, bool keeps_result, const char *relation,
				 const List *columns)
{
	Describer describer = {.lineage = lineage};
	bool rewritten = false;
	List *views = NIL;
	ListCell *cell;

	json_begin_object(&describer.json, NULL);
	json_begin_array(&describer.json, "outputs");
	foreach(cell, lineage->writes)
	{
		const Output *written = lfirst(cell);

		rewritten |= has_side_effects(written->relation);
		add_output(&describer, written, relation_name(written->relation),
				   column_names(written->relation),
				   !keeps_result && lnext(lineage->writes, cell) == NULL);
	}
	if (keeps_result)
		add_output(&describer, lineage->result, relation, columns, true);
	json_end(&describer.json);

	foreach(cell, lineage->origins)
	{
		const Origin *origin = lfirst(cell);
		char kind = OidIsValid(origin->relation) ? get_rel_relkind(origin->relation) : '\0';

		if (origin->column == 0 && (kind == RELKIND_VIEW || kind == RELKIND_MATVIEW))
			views = lappend(views, relation_name(origin->relation));
	}
	json_add_texts(&describer.json, "views", views);
	json_add_bool(&describer.json, "has_triggers", rewritten);
	return json_finish(&describer.json);
}
