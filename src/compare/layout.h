/*
 * A relation's layout: which tables hold its rows, how it is defined, and where they are stored.
 * Two reads add up to one verdict only if the layout has stayed the same between them.
 */
#ifndef INCQL_COMPARE_LAYOUT_H
#define INCQL_COMPARE_LAYOUT_H

#include "utils/jsonb.h"

/* From the mildest to the worst. */
typedef enum LayoutChange
{
	LAYOUT_SAME,
	LAYOUT_GROWN,	  /* it has new partitions */
	LAYOUT_REWRITTEN, /* by TRUNCATE, VACUUM FULL or a restore, which the catalogs cannot tell apart
					   */
	LAYOUT_REPLACED,  /* it is made of other tables, or has another definition */
} LayoutChange;

/* The caller has locked the relation and those beneath it. */
extern Jsonb *layout_of(Oid relation);
extern LayoutChange layout_change(Oid relation, const Jsonb *earlier);

/* For a relation of any database: the layout of the tables whose OIDs are at most the highest. */
extern Jsonb *layout_create(const char *database, Oid highest, const char *identity,
							const char *definition, const char *storage);
extern char *layout_hash(const char *text);
extern Oid layout_highest(const Jsonb *layout);

/* "now" goes only up to the earlier one's highest OID. */
extern LayoutChange layouts_compare(const Jsonb *now, Oid highest_now, const Jsonb *earlier);

/* Whether its OIDs are this database's, and whether it counts a table that is beneath it now. */
extern bool layout_is_of_this_database(const Jsonb *layout);
extern bool layout_includes(const Jsonb *layout, Oid beneath);

#endif
