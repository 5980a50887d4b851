/*
 * Choosing the reader for a relation.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "common/relations.h"
#include "compare/database.h"
#include "compare/reader_foreign.h"
#include "compare/reader_local.h"

Reader *
reader_of_relation(Oid relation)
{
	char kind = get_rel_relkind(relation);
	List *foreign_tables = NIL;
	ListCell *cell;

	if (!relkind_has_rows(kind))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot compare %s", qualified_name(relation)),
				errdetail_relkind_not_supported(kind),
				errhint("Name a table, a view, a materialized view or a foreign table."));
	foreach(cell, relations_beneath(relation, AccessShareLock))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			foreign_tables = lappend_oid(foreign_tables, lfirst_oid(cell));
	return foreign_tables != NIL ? foreign_reader_open(relation, foreign_tables)
								 : local_reader_open(relation);
}

Reader *
reader_open_if_there(const char *name)
{
	char *schema;
	char *table;
	char *server;

	if (!split_name_on_server(name, &schema, &table, &server))
		return reader_of_relation(lock_relation_named(name));

	Database *database = database_open(server);

	return database->methods->open_reader(database, schema, table);
}

Reader *
reader_open(const char *name)
{
	Reader *reader = reader_open_if_there(name);

	if (reader == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation %s does not exist", name));
	return reader;
}

List *
readers_relations(const List *readers)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, readers)
		if (OidIsValid(((Reader *) lfirst(cell))->relation))
			relations = lappend_oid(relations, ((Reader *) lfirst(cell))->relation);
	return relations;
}
