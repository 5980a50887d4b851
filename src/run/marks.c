/*
 * Marking the relations of a read.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "executor/instrument.h"
#include "utils/lsyscache.h"

#include "common/owner.h"
#include "common/user_tables.h"
#include "run/marks.h"

int64
pages_touched(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
		   pgBufferUsage.local_blks_hit + pgBufferUsage.local_blks_read;
}

static bool
is_ours(Oid table)
{
	Oid schema = get_rel_namespace(table);

	return schema == get_namespace_oid("incql", false) ||
		   schema == get_namespace_oid(INTERNAL_SCHEMA, false);
}

static void
add_known(InternTable *known, const Reader *reader)
{
	ListCell *cell;

	foreach(cell, relations_beneath(reader->relation, NoLock))
		(void) intern_bytes(known, &lfirst_oid(cell), sizeof(Oid));
}

/*
 * A filter or a contract's rule may have a subquery, and the verdict then rests on its relations. A
 * plan names a view or a parent before what is beneath it, for which that then stands.
 */
static List *
other_readers(const Read *read)
{
	InternTable *known = intern_create();
	List *readers = NIL;
	ListCell *cell;

	foreach(cell, read->readers)
		add_known(known, lfirst(cell));
	foreach(cell, sandbox_tables_read())
		if (intern_find(known, &lfirst_oid(cell), sizeof(Oid)) == NULL &&
			!is_ours(lfirst_oid(cell)))
		{
			Reader *reader = reader_of_relation(lfirst_oid(cell));

			add_known(known, reader);
			reader->layout = reader->methods->layout(reader);
			readers = lappend(readers, reader);
		}
	return readers;
}

void
marks_take(Read *read, int64 pages)
{
	InternTable *marks = intern_create(); /* jobs that are read together share their relations */
	ListCell *cell;

	if (read->readers == NIL)
		return;
	read->other_readers = other_readers(read);
	foreach(cell, list_concat_copy(read->readers, read->other_readers))
	{
		Reader *reader = lfirst(cell);
		Interned *entry = intern_bytes(marks, reader->name, (int) strlen(reader->name));

		if (entry->payload == NULL && reader->methods->mark != NULL)
			entry->payload = reader->methods->mark(reader, pages);
		reader->mark = entry->payload;
	}
}
