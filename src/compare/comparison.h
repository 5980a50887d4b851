/*
 * Two relations and a profile, resolved into columns that can be compared.
 */
#ifndef INCQL_COMPARISON_H
#define INCQL_COMPARISON_H

#include "compare/reader.h"

typedef enum SideIndex
{
	SOURCE,
	TARGET,
	SIDES
} SideIndex;

#define for_each_side(side) for (SideIndex side = SOURCE; side < SIDES; side++)

extern const char *const side_names[SIDES];

/* What the user asked to compare. The lists hold char *. */
typedef struct Definition
{
	char *relations[SIDES]; /* qualified and quoted */
	List *key;
	List *partition_by;
	int64 buckets;	/* 0 leaves it to the engine */
	bool in_schema; /* one table of many, which share their options */
	const Jsonb *equality;
} Definition;

typedef enum ComparisonMode
{
	MODE_BAG,
	MODE_KEYED,
	MODE_SET,
	MODE_LATEST,
	MODE_ORDERED,
	MODE_AGGREGATE,
} ComparisonMode;

/* A column of one relation or both, under its name in the source. */
typedef struct Input
{
	char *name;
	char *columns[SIDES];	  /* its own name on each side, or NULL */
	char *sql[SIDES];		  /* NULL where a side does not have it */
	char *unconverted[SIDES]; /* the SQL before conversions_apply() changed it, or NULL */
	Jsonb *options;			  /* for its values */
	bool is_ignored;
	bool is_read; /* an ignored one is read only if something else needs it */
} Input;

/* A value that the query yields for each row. */
typedef struct Output
{
	char *name;
	char *sql;	 /* over the inputs' names */
	char *alias; /* in the query */
	Oid types[SIDES];
	const char *families[SIDES]; /* under its options. Only equal ones can be compared */
	const struct ValueType *value_types[SIDES]; /* set by a reader whose types may not be ours */
	Jsonb *options;
	bool is_key;
} Output;

typedef struct Side
{
	Reader *reader;
	char *filter;
} Side;

typedef struct Comparison
{
	const Definition *definition;
	ComparisonMode mode;
	Side sides[SIDES];
	List *inputs;
	List *order_by;	  /* of Input */
	Input *watermark; /* or NULL */
	List *partitions; /* of Output */
	List *values;	  /* of Output, in the order that they are hashed */
	List *keys;		  /* some of the values */
	bool hashes_at_source;
	bool is_live;	 /* its snapshots are of our choosing, which a wrapper's cannot be */
	bool is_queried; /* SQL will read the relations too, and must see what their readers do */

	List *omissions; /* diagnostics: what a pass will not have shown */
	List *obstacles; /* diagnostics: why the rows cannot be compared at all */
} Comparison;

/*
 * Call it in the sandbox, with the source's reader and the target's. A wrong name or expression is
 * an error; sides that do not fit each other are obstacles.
 */
extern Comparison *comparison_resolve(const Definition *definition, const List *readers,
									  const char *watermark_column);

/* Before the rows are read: asks each reader for omissions and obstacles of its own. */
extern void comparison_inspect(Comparison *comparison);

/* Whether both sides read the same values of the same rows, and so cannot differ. */
extern bool comparison_is_with_itself(const Comparison *comparison);

/* Whether the values of a side's own column go into the comparison of this input. */
extern bool input_reads_column(const Input *input, SideIndex side);

/* Whether it is one of a set's, and names a table that this database does not have. */
extern bool definition_lacks_here(const Definition *definition, SideIndex side);

/* The source's and the target's. */
extern List *definition_open_readers(const Definition *definition);

/* Everything but the equality options, which are the profile's. */
extern Jsonb *definition_to_json(const Definition *definition);
extern Definition definition_from_json(const Jsonb *json);

extern ComparisonMode definition_mode(const Definition *definition);

#endif
