/*
 * Whether two databases have the same large objects.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/bytes.h"
#include "objects/large_objects.h"

#define BATCH_SIZE 1000
#define CHUNK_BYTES "262144"

/* clang-format off */

#define ACL_ITEMS "aclexplode(nullif(coalesce(m.lomacl, acldefault('L', m.lomowner)), '{}')) g"

/*
 * The next batch after the OID $1. One that may not be read has no size, since trying would end the
 * statement. The content may be larger than any value can be, so the hash is chained over chunks.
 */
static const char hash_batch[] =
	"SELECT m.oid AS id, whole.size, encode(whole.hash, 'hex') AS content,"
	"       pg_get_userbyid(m.lomowner) AS owner,"
	"       (SELECT string_agg(DISTINCT item COLLATE \"C\", ', ' ORDER BY item COLLATE \"C\")"
	"        FROM " ACL_ITEMS ", concat_ws(' ', g.privilege_type, g.is_grantable,"
	"             CASE g.grantee WHEN 0 THEN 'PUBLIC' WHEN m.lomowner THEN 'OWNER'"
	"             ELSE '\"' || pg_get_userbyid(g.grantee) || '\"' END) item) AS grants"
	" FROM (SELECT * FROM pg_largeobject_metadata WHERE oid > $1::text::oid"
	"       ORDER BY oid LIMIT " CppAsString2(BATCH_SIZE) ") m"
	" LEFT JOIN LATERAL ("
	"    WITH RECURSIVE chain (size, hash, is_last) AS ("
	"        SELECT 0::bigint, ''::bytea, false"
	"        WHERE (SELECT rolsuper FROM pg_roles WHERE rolname = current_user)"
	"           OR current_setting('lo_compat_privileges')::boolean"
	"           OR EXISTS (SELECT FROM " ACL_ITEMS " WHERE g.privilege_type = 'SELECT'"
	"                      AND CASE g.grantee WHEN 0 THEN true ELSE pg_has_role(g.grantee, 'USAGE') END)"
	"        UNION ALL"
	"        SELECT size + length(chunk), sha256(hash || chunk), length(chunk) < " CHUNK_BYTES
	"        FROM (SELECT size, hash, lo_get(m.oid, size, " CHUNK_BYTES ") AS chunk"
	"              FROM chain WHERE NOT is_last OFFSET 0) next)"
	"    SELECT size, hash FROM chain WHERE is_last) whole ON true"
	" ORDER BY m.oid";

/* The type lo is a domain over oid. */
static const char list_holders[] =
	"SELECT DISTINCT n.nspname AS schema, c.relname AS name, c.relkind = 'f' AS is_foreign"
	" FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid"
	" JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace"
	" WHERE a.attnum > 0 AND c.relkind IN ('r', 'p', 'f', 'm') AND " IS_USERS_SCHEMA("n.nspname")
	"   AND (t.oid IN ('oid'::regtype, 'oid[]'::regtype) OR t.typbasetype = 'oid'::regtype)"
	" ORDER BY 1, 2";

/* clang-format on */

/* One side's large objects in the order of their OIDs. */
typedef struct Cursor
{
	Catalog *catalog;
	MemoryContext memory;
	List *rows;
	int position;
} Cursor;

bool
large_objects_exist(const Pairing *pairing)
{
	for_each_side(side)
		if (catalog_rows(pairing->catalogs[side], "SELECT FROM pg_largeobject_metadata LIMIT 1",
						 NULL) != NIL)
			return true;
	return false;
}

List *
tables_with_large_objects(const Pairing *pairing, bool only_foreign)
{
	InternTable *seen = intern_create();
	List *tables = NIL;
	ListCell *cell;

	for_each_side(side)
		foreach(cell, catalog_rows(pairing->catalogs[side], list_holders, NULL))
		{
			const char *schema = row_required(lfirst(cell), "schema");
			const char *name = row_required(lfirst(cell), "name");
			char *table = quote_qualified_identifier(schema, name);

			if (keyed_get(seen, table) == NULL && pairing_chooses(pairing, side, schema, name) &&
				(!only_foreign || row_is(lfirst(cell), "is_foreign")))
			{
				keyed_put(seen, table, table);
				tables = lappend(tables, table);
			}
		}
	return tables;
}

static Oid
id_of(const JsonbValue *row)
{
	return DatumGetObjectId(DirectFunctionCall1(oidin, CStringGetDatum(row_required(row, "id"))));
}

static void
fetch_after(Cursor *cursor, Oid id)
{
	MemoryContextReset(cursor->memory);

	MemoryContext outer = MemoryContextSwitchTo(cursor->memory);

	cursor->rows = catalog_rows(cursor->catalog, hash_batch, psprintf("%u", id));
	cursor->position = 0;
	MemoryContextSwitchTo(outer);
}

/* NULL at the end. */
static const JsonbValue *
current_row(Cursor *cursor)
{
	if (cursor->position == BATCH_SIZE)
		fetch_after(cursor, id_of(llast(cursor->rows)));
	return cursor->position < list_length(cursor->rows) ? list_nth(cursor->rows, cursor->position)
														: NULL;
}

static void
count_in(LargeObjectTally *tally, const LargeObjectTally *one, const char *description)
{
	char *chained = psprintf("%s %u %s", tally->fingerprint, one->id, description);

	if (tally->count == 0)
		*tally = *one;
	tally->count++;
	strlcpy(tally->fingerprint, text_sha256(chained, (int) strlen(chained)),
			sizeof(tally->fingerprint));
}

/* Either row may be NULL. What is kept goes into the result's memory context. */
static void
compare_pair(LargeObjects *result, const JsonbValue *const rows[SIDES], DefinitionsWanted wanted)
{
	const char *properties[] = {"content", wanted.owners ? "owner" : NULL,
								wanted.grants ? "grants" : NULL};
	LargeObjectTally one = {.id = id_of(rows[rows[SOURCE] != NULL ? SOURCE : TARGET]),
							.status = rows[TARGET] == NULL	 ? OBJECT_MISSING
									  : rows[SOURCE] == NULL ? OBJECT_EXTRA
															 : OBJECT_DIFFERS};
	const char *description = psprintf("%d%d", rows[SOURCE] != NULL, rows[TARGET] != NULL);

	for_each_side(side)
		one.sizes[side] = json_int(json_get(rows[side], "size"), -1);
	for_each_side(side)
		if (one.status == OBJECT_DIFFERS && one.sizes[side] < 0)
		{
			count_in(&result->unreadable[side], &one, "");
			return;
		}
	for (size_t i = 0; i < lengthof(properties); i++)
	{
		const char *source = properties[i] != NULL ? row_text(rows[SOURCE], properties[i]) : NULL;
		const char *target = properties[i] != NULL ? row_text(rows[TARGET], properties[i]) : NULL;

		if (same_text(source, target))
			continue;
		one.properties = lappend(one.properties, (char *) properties[i]);
		description = NAMES_KEY(false, description, source, target);
	}

	if (one.status == OBJECT_DIFFERS && one.properties == NIL)
		result->same++;
	else if (list_length(result->differing) == LARGE_OBJECTS_KEPT)
	{
		one.properties = NIL;
		count_in(&result->other_differing, &one, description);
	}
	else
	{
		MemoryContext outer = MemoryContextSwitchTo(GetMemoryChunkContext(result));

		one.properties = list_copy(one.properties);
		result->differing = lappend(result->differing, palloc0(sizeof(LargeObjectTally)));
		MemoryContextSwitchTo(outer);
		count_in(llast(result->differing), &one, description);
	}
}

LargeObjects *
large_objects_compare(const Pairing *pairing, DefinitionsWanted wanted)
{
	LargeObjects *result = palloc0(sizeof(LargeObjects));
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "incql large object", ALLOCSET_DEFAULT_SIZES);
	Cursor cursors[SIDES];

	for_each_side(side)
	{
		cursors[side] =
			(Cursor){.catalog = pairing->catalogs[side],
					 .memory = AllocSetContextCreate(CurrentMemoryContext, "incql large objects",
													 ALLOCSET_DEFAULT_SIZES)};
		fetch_after(&cursors[side], InvalidOid);
	}

	MemoryContext outer = MemoryContextSwitchTo(memory);

	for (;;)
	{
		const JsonbValue *rows[SIDES] = {current_row(&cursors[SOURCE]),
										 current_row(&cursors[TARGET])};

		CHECK_FOR_INTERRUPTS();
		if (rows[SOURCE] == NULL && rows[TARGET] == NULL)
			break;
		if (rows[SOURCE] != NULL && rows[TARGET] != NULL &&
			id_of(rows[SOURCE]) != id_of(rows[TARGET]))
			rows[id_of(rows[SOURCE]) < id_of(rows[TARGET]) ? TARGET : SOURCE] = NULL;
		compare_pair(result, rows, wanted);
		for_each_side(side)
			cursors[side].position += rows[side] != NULL;
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(memory);
	for_each_side(side)
		MemoryContextDelete(cursors[side].memory);
	return result;
}
