/*
 * Marking a relation of this database, and telling what has happened to it since.
 */
#ifndef INCQL_LOCAL_MARK_H
#define INCQL_LOCAL_MARK_H

#include "compare/reader.h"

/* The reader's methods of those names. */
extern Jsonb *local_mark(Reader *reader, int64 page_budget);
extern RelationChange local_change_since_mark(Reader *reader, const Jsonb *layout,
											  const Jsonb *mark);

/* The mark of a relation whose rows cannot be followed, which says why. */
extern Jsonb *catalog_mark(Oid relation, const char *obstacle);

/*
 * What the catalogs alone say of the relation that had this name: RELATION_UNCHANGED if they show
 * nothing. It needs no privilege, and does not wait for a lock on the relation. New storage is no
 * change by itself, since VACUUM FULL gives it as TRUNCATE does.
 */
extern RelationChange catalog_change(const char *name, const Jsonb *layout, const Jsonb *mark,
									 bool *has_new_storage);

#endif
