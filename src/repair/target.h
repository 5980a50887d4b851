/*
 * What a repair must know of the table that it writes to.
 */
#ifndef INCQL_REPAIR_TARGET_H
#define INCQL_REPAIR_TARGET_H

#include "compare/comparison.h"

#define NO_PLACE (-1)

typedef struct TargetColumn
{
	char *name;
	int number;		  /* its place in the table's list */
	char *type;		  /* the base type, as the target spells it */
	Oid builtin_type; /* the same; InvalidOid unless its OID is the same on every server */
	int32 typmod;
	char *equals;	/* the operator that an index can search by, or NULL */
	char *sequence; /* an ascending one that it owns, if it is an integer; or NULL */
	bool is_generated;
	bool is_always_identity;
	bool is_not_null;
	bool has_default;

	/* Set by columns_match(). The places are those that difference_value() takes. */
	int places[SIDES];		/* of the value to write, and of the one that is there */
	const Output *compared; /* if the column is compared as it is */
	bool is_ignored;
	const char *zone; /* assume_time_zone, if it is ignored */
} TargetColumn;

/* A unique index or an exclusion constraint. The lists hold TargetColumn. */
typedef struct UniqueKey
{
	char *id;
	List *columns;	  /* two rows can conflict only if these are equal, but for case */
	List *depends_on; /* all that it reads */
	bool nulls_conflict;
	bool identifies_rows; /* the columns' values are unique in the whole table */
} UniqueKey;

typedef struct ForeignKey
{
	char *id;
	char *table; /* the referring one */
	List *referring_names;
	List *referring;  /* of TargetColumn; NIL unless this table refers */
	List *referenced; /* the same, unless it is referred to */
	bool acts_on_delete;
	bool acts_on_update;
	bool can_defer;
	char *drop;
	List *add; /* statements */
} ForeignKey;

typedef struct TargetTable
{
	char *name;		/* as the target spells it */
	List *tree;		/* its id, and then those of the tables beneath it */
	List *children; /* those of them that are no partitions, as the evidence names relations */
	List *parents;	/* that it inherits from, named likewise */
	char *obstacle; /* why it cannot be written to, or NULL */
	bool is_foreign;
	List *columns;
	List *unique_keys;
	List *foreign_keys;
	List *disable; /* statements, for its triggers and rules */
	List *enable;
} TargetTable;

/* In the sandbox. */
extern TargetTable *target_describe(Reader *reader);

/* NULL if there is none. */
extern TargetColumn *target_column(const TargetTable *table, const char *name);

#endif
