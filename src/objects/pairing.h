/*
 * Which objects of two schemas or two databases a check is about, and which name on the source
 * stands for which on the target.
 */
#ifndef INCQL_OBJECTS_PAIRING_H
#define INCQL_OBJECTS_PAIRING_H

#include "common/intern.h"
#include "compare/comparison.h"
#include "objects/catalog.h"

typedef struct Pairing
{
	Catalog *catalogs[SIDES];
	const char *schemas[SIDES]; /* two of one database; NULL for whole databases */
	const JsonbValue *choice;	/* has the options include, exclude and schema_map */
	const JsonbValue *columns;	/* has column_map and ignore_columns, also under "tables" */
	bool fold_names;
} Pairing;

static inline bool
pairing_is_of_schemas(const Pairing *pairing)
{
	return pairing->schemas[SOURCE] != NULL;
}

/* An object that is in no schema has NULL for it. A schema itself has "" for a name. */
extern bool pairing_chooses(const Pairing *pairing, SideIndex side, const char *schema,
							const char *name);

/* The same for one that goes with others, each a row of a schema and a name, as a partition does.
 */
extern bool pairing_chooses_part(const Pairing *pairing, SideIndex side, const char *schema,
								 const char *name, const List *wholes);

/* Whether anything in the schema could be chosen, whatever include and exclude say. */
extern bool pairing_covers_schema(const Pairing *pairing, SideIndex side, const char *schema);

/* The other side's name for a schema; NULL if schema_map gives its name another meaning. */
extern const char *schema_counterpart(const JsonbValue *schema_map, SideIndex side,
									  const char *schema);

/* What a side's schema is called on the target. */
extern const char *pairing_target_schema(const Pairing *pairing, SideIndex side,
										 const char *schema);

/* And on the source. */
extern const char *pairing_source_schema(const Pairing *pairing, SideIndex side,
										 const char *schema);

/* How a scope names an object. It has the source's name for the schema, or none for two schemas. */
extern char *pairing_label(const Pairing *pairing, SideIndex side, const char *schema,
						   const char *name);

/* An option of one of the source's tables: its own, or else the set's. */
extern const JsonbValue *pairing_table_option(const Pairing *pairing, const char *schema,
											  const char *table, const char *option);

/* Whether the names of that table's columns pair in any case. */
extern bool pairing_folds_columns(const Pairing *pairing, const char *schema, const char *table);

/* One part of a dotted label, quoted if it could be taken for more. */
extern const char *label_part(const char *name);

/* ASCII text that is equal for the names that fold_names pairs. */
extern char *name_key_folded(const char *name);

/* Text that is equal only for equal lists of names. NULL counts as empty. */
#define NAMES_KEY(fold, ...)                                                                       \
	names_key(fold, (const char *[]){__VA_ARGS__}, lengthof(((const char *[]){__VA_ARGS__})))
extern char *names_key(bool fold, const char *const *names, int count);

/* A table's payload by such a key. */
extern void *keyed_get(InternTable *table, const char *key);
extern void keyed_put(InternTable *table, const char *key, void *payload);

/*
 * Makes partners of the items that have none yet, where exactly one on each side has a key. Each
 * item begins with the pointer to its partner. One whose key is NULL takes no part.
 */
typedef char *(*KeyOf)(const void *item, const void *argument);
extern void pair_by_key(List *const items[SIDES], KeyOf key_of, const void *argument);

#endif
