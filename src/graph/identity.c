/*
 * The identity of nodes and edges.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "common/arguments.h"
#include "common/bytes.h"
#include "common/compat.h"
#include "common/credentials.h"
#include "common/owner.h"
#include "common/pinned.h"
#include "graph/identity.h"

/* Names are indexed. */
#define NODE_NAME_MAX_BYTES 2000

typedef enum NodeColumn
{
	NODE_ID,
	NODE_OWNER_ID,
	NODE_KIND,
	NODE_NAMESPACE,
	NODE_NAME,
	NODE_RELATION,
	NODE_FIELD,
	NODE_COLUMNS
} NodeColumn;

typedef struct NodeName
{
	const char *kind;
	const char *space; /* NULL in this database */
	const char *name;  /* of a field's relation */
	List *parts;	   /* of a local relation's name, when it is SQL's kind of name */
	const char *field;
} NodeName;

static void
append_part(StringInfo key, const char *part)
{
	/* The length in front keeps ("ab", "c") from ("a", "bc"). It counts UTF-8 bytes. */
	int length = part != NULL ? (int) strlen(part) : 0;

	if (part == NULL)
	{
		appendStringInfoChar(key, '-');
		return;
	}
	(void) to_utf8(part, &length);
	appendStringInfo(key, "%d:%s", length, part);
}

static int64
id_of(const StringInfoData *key)
{
	char *digest = text_sha256(key->data, key->len);

	digest[16] = '\0';
	return (int64) (strtou64(digest, NULL, 16) >> 1);
}

static const char *
quoted(const char *identifier)
{
	if (!quote_all_identifiers)
		return quote_identifier(identifier);

	int nest_level = pin_value_settings();
	const char *result = quote_identifier(identifier);

	unpin_settings(nest_level);
	return result;
}

char *
local_relation_name(const char *schema, const char *relation)
{
	return psprintf("%s.%s", quoted(schema), quoted(relation));
}

/* The identifiers of a dotted SQL name, or NIL for other text, such as a path. */
static List *
identifiers_of(const char *name)
{
	bool in_quotes = false;
	List *parts = NIL;

	for (const char *c = name; *c != '\0'; c++)
	{
		if (*c == '"')
			in_quotes = !in_quotes;
		else if (!in_quotes && !IS_HIGHBIT_SET(*c) && !isalnum((unsigned char) *c) &&
				 strchr("_$.", *c) == NULL)
			return NIL;
	}
	return SplitIdentifierString(pstrdup(name), '.', &parts) ? parts : NIL;
}

/* A local relation is known by its identifiers, since a new server version may quote more words. */
static int64
node_id(const NodeName *node, const char *kind, const char *field)
{
	StringInfoData key;
	ListCell *cell;

	initStringInfo(&key);
	append_part(&key, kind);
	append_part(&key, node->space);
	append_part(&key, field);
	if (node->parts == NIL)
		append_part(&key, node->name);
	foreach(cell, node->parts)
		append_part(&key, lfirst(cell));
	return id_of(&key);
}

static int64
owner_id(const NodeName *node)
{
	return node_id(node, node->field != NULL ? "relation" : node->kind, NULL);
}

/* A local relation, or the field that a name of three identifiers means. */
static NodeName
local_node(char *name)
{
	NodeName node = {.kind = "relation", .parts = identifiers_of(name)};

	if (list_length(node.parts) > 3)
		node.parts = NIL;
	if (list_length(node.parts) == 3)
	{
		node.kind = "field";
		node.field = llast(node.parts);
		node.parts = list_delete_last(node.parts);
	}
	if (node.parts == NIL)
		node.name = without_credentials(name);
	else if (list_length(node.parts) == 1)
		node.name = quoted(linitial(node.parts));
	else
		node.name = local_relation_name(linitial(node.parts), lsecond(node.parts));
	return node;
}

static Datum
node_datum(FunctionCallInfo fcinfo, const NodeName *node)
{
	const char *texts[NODE_COLUMNS] = {
		[NODE_KIND] = node->kind, [NODE_NAMESPACE] = node->space, [NODE_NAME] = node->name};
	Datum values[NODE_COLUMNS];
	bool nulls[NODE_COLUMNS] = {false};

	values[NODE_ID] = values[NODE_OWNER_ID] = Int64GetDatum(owner_id(node));
	if (node->field != NULL)
	{
		values[NODE_ID] = Int64GetDatum(node_id(node, node->kind, node->field));
		texts[NODE_RELATION] = node->name;
		texts[NODE_FIELD] = node->field;
		texts[NODE_NAME] =
			psprintf("%s.%s", node->name, node->space ? node->field : quoted(node->field));
	}
	for (int column = NODE_KIND; column < NODE_COLUMNS; column++)
	{
		nulls[column] = texts[column] == NULL;
		if (nulls[column])
			continue;

		int bytes = portable_length(texts[column], (int) strlen(texts[column]));

		if (bytes > NODE_NAME_MAX_BYTES)
			ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG), errmsg("a node's name is too long"),
					errdetail("It has %d bytes.", bytes),
					errhint("Keep names and namespaces within %d bytes.", NODE_NAME_MAX_BYTES));
		values[column] = CStringGetTextDatum(texts[column]);
	}
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller_memory = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		TupleDesc descriptor;

		(void) get_call_result_type(fcinfo, NULL, &descriptor);
		fcinfo->flinfo->fn_extra = descriptor;
		MemoryContextSwitchTo(caller_memory);
	}
	return HeapTupleGetDatum(heap_form_tuple(fcinfo->flinfo->fn_extra, values, nulls));
}

PG_FUNCTION_INFO_V1(incql_node);
Datum
incql_node(PG_FUNCTION_ARGS)
{
	char *name = required_text(fcinfo, 1, "a node's name");
	NodeName node = {.kind = required_text(fcinfo, 0, "a node's kind"),
					 .space = without_credentials(optional_text(fcinfo, 2))};
	char *field = optional_text(fcinfo, 3);
	bool is_data = strcmp(node.kind, "relation") == 0 || strcmp(node.kind, "field") == 0;

	if (is_data && node.space == NULL)
		node = local_node(name);
	else
		node.name = without_credentials(name);
	if (is_data && field != NULL)
		node.field = field;
	if (is_data)
		node.kind = node.field != NULL ? "field" : "relation";
	return node_datum(fcinfo, &node);
}

/* The relations that these names mean, or whose fields they mean. */
PG_FUNCTION_INFO_V1(incql_owner_ids);
Datum
incql_owner_ids(PG_FUNCTION_ARGS)
{
	ArrayIterator names = array_create_iterator(PG_GETARG_ARRAYTYPE_P(0), 0, NULL);
	ArrayBuildState *ids = initArrayResult(INT8OID, CurrentMemoryContext, false);
	Datum name;
	bool isnull;

	while (array_iterate(names, &name, &isnull))
	{
		if (isnull)
			continue;

		NodeName node = local_node(TextDatumGetCString(name));

		accumArrayResult(ids, Int64GetDatum(owner_id(&node)), false, INT8OID, CurrentMemoryContext);
	}
	return makeArrayResult(ids, CurrentMemoryContext);
}

/* Its first two arguments are node ids, and the rest are text. */
PG_FUNCTION_INFO_V1(incql_edge_id);
Datum
incql_edge_id(PG_FUNCTION_ARGS)
{
	StringInfoData key;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		PG_RETURN_NULL();
	initStringInfo(&key);
	appendStringInfo(&key, INT64_FORMAT ">" INT64_FORMAT ">", PG_GETARG_INT64(0),
					 PG_GETARG_INT64(1));
	for (int i = 2; i < PG_NARGS(); i++)
		append_part(&key, optional_text(fcinfo, i));
	PG_RETURN_INT64(id_of(&key));
}

int64
outside_field_id(const char *space, const char *relation, const char *field)
{
	return node_id(&(NodeName){.space = space, .name = relation}, "field", field);
}

int64
field_edge_id(int64 relation_edge_id, const char *field)
{
	StringInfoData key;

	initStringInfo(&key);
	appendStringInfo(&key, INT64_FORMAT ".", relation_edge_id);
	append_part(&key, field);
	return id_of(&key);
}

/* A run is named JOB#RUN, and a test's result TEST#RUN. An event's name has no such part. */
PG_FUNCTION_INFO_V1(incql_edge_series);
Datum
incql_edge_series(PG_FUNCTION_ARGS)
{
	char *kind = required_text(fcinfo, 3, "far_kind");
	bool is_event = strcmp(kind, "runtime_lineage_event") == 0;
	bool is_of_run = strcmp(kind, "execution_run") == 0 || strcmp(kind, "quality_observation") == 0;
	char *name = is_of_run ? required_text(fcinfo, 5, "far_name") : "";
	const char *run = strrchr(name, '#');
	StringInfoData key;

	require_argument(PG_ARGISNULL(0), "edge_id");
	if (!is_event && run == NULL)
		PG_RETURN_INT64(PG_GETARG_INT64(0));
	initStringInfo(&key);
	for (int i = 1; i <= 4; i++)
		append_part(&key, optional_text(fcinfo, i));
	append_part(&key, is_event ? NULL : pnstrdup(name, run - name));
	PG_RETURN_INT64(id_of(&key));
}

bool hide_restricted = false;

bool
sees_restricted(void)
{
	return !hide_restricted && caller_has_role("incql_auditor");
}

PG_FUNCTION_INFO_V1(incql_sees_restricted);
Datum
incql_sees_restricted(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(sees_restricted());
}
