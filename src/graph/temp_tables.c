/*
 * Lineage through a session's temporary tables.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "graph/named_edges.h"
#include "graph/temp_tables.h"

#define TEMP_PREFIX "pg_temp."

/* What a table's lineage is, as of one level of subtransaction. Level 0 is committed. */
typedef struct Version
{
	int level;
	Jsonb *edges; /* NULL if nothing is known */
	struct Version *older;
} Version;

typedef struct TempTable
{
	char *name;
	StatementBasis basis;
	Version *latest;
} TempTable;

static MemoryContext memory;
static List *tables;
static uint64 version;

bool
is_temp_name(const char *relation)
{
	return relation != NULL && strncmp(relation, TEMP_PREFIX, strlen(TEMP_PREFIX)) == 0;
}

bool
temp_tables_exist(void)
{
	return tables != NIL;
}

uint64
temp_tables_version(void)
{
	return version;
}

static TempTable *
find_table(const char *name, StatementBasis basis)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		TempTable *table = lfirst(cell);

		if (table->basis == basis && strcmp(table->name, name) == 0)
			return table;
	}
	return NULL;
}

static const Jsonb *
stored_edges(const TempTable *table)
{
	return table != NULL && table->latest != NULL ? table->latest->edges : NULL;
}

static List *
edges_of(const char *name, StatementBasis basis)
{
	const Jsonb *stored = stored_edges(find_table(name, basis));

	/* Copied, since the edges point into it and the table may change meanwhile. */
	return stored == NULL ? NIL
						  : edges_from_json(json_root(DatumGetJsonbPCopy(PointerGetDatum(stored))));
}

static Version *
discard(Version *discarded)
{
	Version *older = discarded->older;

	if (discarded->edges != NULL)
		pfree(discarded->edges);
	pfree(discarded);
	return older;
}

static void
set_edges(const char *name, StatementBasis basis, const List *edges)
{
	TempTable *table = find_table(name, basis);
	const Jsonb *before = stored_edges(table);
	JsonBuilder json = {0};

	edges_to_json(&json, NULL, edges);

	Jsonb *after = edges != NIL ? json_finish(&json) : NULL;

	if (before == NULL || after == NULL
			? before == after
			: VARSIZE(before) == VARSIZE(after) && memcmp(before, after, VARSIZE(after)) == 0)
		return;
	if (memory == NULL)
		memory = AllocSetContextCreate(TopMemoryContext, "incql temporary tables",
									   ALLOCSET_DEFAULT_SIZES);

	MemoryContext outer = MemoryContextSwitchTo(memory);
	Version *added = palloc(sizeof(Version));

	if (table == NULL)
	{
		table = palloc(sizeof(TempTable));
		*table = (TempTable){pstrdup(name), basis, NULL};
		tables = lappend(tables, table);
	}
	*added =
		(Version){GetCurrentTransactionNestLevel(),
				  after != NULL ? DatumGetJsonbPCopy(PointerGetDatum(after)) : NULL, table->latest};
	if (added->older != NULL && added->older->level == added->level)
		added->older = discard(added->older);
	table->latest = added;
	version++;
	MemoryContextSwitchTo(outer);
}

void
temp_tables_end_level(int level, bool is_commit)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		TempTable *table = lfirst(cell);
		Version *latest = table->latest;

		if (latest != NULL && latest->level >= level && is_commit)
		{
			latest->level = level - 1;
			if (latest->older != NULL && latest->older->level == latest->level)
				latest->older = discard(latest->older);
		}
		else if (latest != NULL && latest->level >= level)
		{
			table->latest = discard(latest);
			version++;
		}
		if (stored_edges(table) != NULL || (table->latest != NULL && table->latest->older != NULL))
			continue;
		if (table->latest != NULL)
			(void) discard(table->latest);
		pfree(table->name);
		pfree(table);
		tables = foreach_delete_current(tables, cell);
	}
}

void
temp_tables_forget(const char *relation)
{
	set_edges(relation, STATEMENT_CLAIMED, NIL);
	set_edges(relation, STATEMENT_RUN, NIL);
}

void
temp_tables_rename(const char *relation, const char *field, const char *new_name)
{
	ListCell *cell;

	foreach(cell, list_copy(tables))
	{
		const TempTable *table = lfirst(cell);
		List *edges = edges_of(table->name, table->basis);

		if (strcmp(table->name, relation) != 0)
		{
			if (new_name != NULL && edges_start_at(edges, relation))
				set_edges(table->name, table->basis,
						  edges_with_source_renamed(edges, relation, field, new_name));
		}
		else if (field != NULL)
			set_edges(relation, table->basis, edges_with_target_renamed(edges, field, new_name));
		else
		{
			set_edges(new_name, table->basis, edges);
			set_edges(relation, table->basis, NIL);
		}
	}
}

static List *
outputs_of(const Jsonb *description)
{
	return json_elements(json_get(json_root(description), "outputs"));
}

static List *
temp_sources(const List *edges)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, edges_in_order(edges))
	{
		const char *name = ((const NamedEdge *) lfirst(cell))->relation;
		bool is_new = is_temp_name(name);

		for (int i = 0; is_new && i < list_length(names); i++)
			is_new = strcmp(list_nth(names, i), name) != 0;
		if (is_new)
			names = lappend(names, (char *) name);
	}
	return names;
}

bool
names_temp_table(const Jsonb *description)
{
	ListCell *cell;

	foreach(cell, outputs_of(description))
		if (is_temp_name(json_text(json_get(lfirst(cell), "relation"))) ||
			temp_sources(edges_from_json(json_get(lfirst(cell), "edges"))) != NIL)
			return true;
	return false;
}

/* A table of which nothing is known, such as one filled by COPY, stays as where lineage ends. */
static List *
resolved(List *edges, StatementBasis basis)
{
	ListCell *cell;

	foreach(cell, temp_sources(edges))
	{
		List *its_edges = edges_of(lfirst(cell), basis);

		if (its_edges != NIL)
			edges = edges_through(edges, lfirst(cell), its_edges);
	}
	return edges;
}

/* What a statement changes in a table of which nothing is known was put there unseen, and stays. */
static List *
edges_before(const JsonbValue *output, const List *edges, StatementBasis basis)
{
	const char *relation = json_text(json_get(output, "relation"));
	List *known = edges_of(relation, basis);
	ListCell *cell;

	if (known != NIL || !edges_start_at(edges, relation))
		return known;
	foreach(cell, json_elements(json_get(output, "fields")))
	{
		NamedEdge *edge = palloc(sizeof(NamedEdge));

		*edge = (NamedEdge){.relation = relation,
							.field = json_text(lfirst(cell)),
							.kind = "value_lineage",
							.target_field = json_text(lfirst(cell)),
							.coverage = "exact"};
		if (edge->field != NULL)
			known = lappend(known, edge);
	}
	return known;
}

const Jsonb *
through_temp_tables(const Jsonb *description, StatementBasis basis)
{
	JsonBuilder json = {0};
	JsonBuilder replacement = {0};
	ListCell *cell;

	if (!names_temp_table(description))
		return description;
	json_begin_array(&json, NULL);
	foreach(cell, outputs_of(description))
	{
		const char *relation = json_text(json_get(lfirst(cell), "relation"));
		List *edges = resolved(edges_from_json(json_get(lfirst(cell), "edges")), basis);

		if (is_temp_name(relation))
		{
			set_edges(relation, basis,
					  list_concat(edges, edges_before(lfirst(cell), edges, basis)));
			continue;
		}
		json_begin_object(&json, NULL);
		json_add_text(&json, "relation", relation);
		edges_to_json(&json, "edges", edges);
		json_end(&json);
	}
	json_begin_object(&replacement, NULL);
	json_add_jsonb(&replacement, "outputs", json_finish(&json));
	return json_concat(description, json_finish(&replacement));
}
