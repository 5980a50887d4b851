/*
 * The steps of a repair, for all its tables, before they are put in order. See the README.
 */
#ifndef INCQL_REPAIR_PLAN_H
#define INCQL_REPAIR_PLAN_H

#include "checks/recorded.h"
#include "common/spill.h"

/* Something that the script says and does not do. */
typedef struct RepairNote
{
	char *text;
	int64 rows; /* that are not repaired for this reason; 0 if it is not about rows */
} RepairNote;

typedef struct TableRepair
{
	const char *assertion;
	const char *target; /* the relation, if it is one of a schema's or a database's */
	List *tree;			/* these five as in TargetTable */
	List *children;
	List *parents;
	List *disable;
	List *enable;
	List *notes;
	List *mends; /* statements for sequences and definitions, which come after all rows */
	int64 steps;
	bool is_waived;		   /* in whole, or where a row differs */
	bool is_left_out;	   /* none of its steps count */
	bool keeps_extra_rows; /* its deletes do not */
} TableRepair;

/* A foreign key, which the tables at its two ends share. */
typedef struct Reference
{
	const TableRepair *table; /* the first that met it */
	bool can_defer;
	char *drop;
	List *add;
	bool is_suspended;
} Reference;

/* In the order in which they run, where nothing says otherwise. */
typedef enum StepKind
{
	STEP_DELETE,
	STEP_UPDATE,
	STEP_INSERT,
	STEP_KINDS
} StepKind;

/* A statement that goes just before its step, unless the foreign key is suspended. */
typedef struct Precondition
{
	const Reference *reference;
	Spilled text;
} Precondition;

typedef struct Step
{
	TableRepair *table;
	Spilled text;
	StepKind kind;
	List *preconditions;
	bool is_for_extra_row;
	bool is_active;
	bool can_split; /* the next two steps, which are not active, could take its place */
} Step;

/* What a step does with a key's value. In each pair, the first must come before the second. */
typedef enum Use
{
	USE_GIVES_UP,
	USE_TAKES,
	USE_ARRIVES,
	USE_REFERS,
	USE_STOPS_REFERRING,
	USE_DEPARTS,
} Use;

typedef struct KeyUse
{
	uint64 value;		  /* a hash of the key and its value */
	Reference *reference; /* NULL for a unique key */
	int step;
	Use use;
} KeyUse;

typedef struct RepairPlan
{
	MemoryContext memory;
	Spill *texts;
	List *tables;
	List *references;
	InternTable *references_by_id;
	List *steps;
	List *uses;
} RepairPlan;

/* Adds a note, or counts these rows into the same one. */
extern void repair_note(RepairPlan *plan, TableRepair *table, const char *text, int64 rows);

/* In the sandbox: adds the steps for one comparison, less those for its waived scopes. */
extern void repair_add_changes(RepairPlan *plan, TableRepair *table, const Recorded *recorded,
							   Comparison *comparison);

/* The active steps, in order. It may split some, and suspend foreign keys. */
extern List *repair_order(RepairPlan *plan);

#endif
