/*
 * What the contract standards have in common: datasets, their columns, and clauses about them.
 *
 * A member that is about the data always becomes a clause. If it cannot be checked as its standard
 * means it, the clause is of the kind "custom", and has the reason among its params.
 */
#ifndef INCQL_CONTRACT_H
#define INCQL_CONTRACT_H

#include "exchange/import.h"

typedef enum Standard
{
	ODCS_BEFORE_3_1,
	ODCS,
	DATA_CONTRACT_SPECIFICATION
} Standard;

typedef struct Contract
{
	Import *import;
	Standard standard;
	NodeRef node;
	const char *space;
	List *servers;			/* of Value *: those that are PostgreSQL's */
	bool has_other_servers; /* than those */
	List *datasets;			/* of Subject * */
	List *references;		/* resolved at the end, since they may point ahead */
	InternTable *columns;	/* "dataset.column", or a path of ids, to Subject * */
	InternTable *names;		/* each clause's, to the number of its uses */
	List *clauses;			/* of Jsonb *: their attributes */
	JsonBuilder queries;
} Contract;

/* What a clause is about: the contract as a whole, a dataset, a column, or a part of one. */
typedef struct Subject
{
	Contract *contract;
	const char *dataset;
	const char *physical_name; /* of the dataset, or NULL */
	const char *path;		   /* the column's name in the contract */
	const char *column;		   /* and in the table */
	const char *role;		   /* "items", for what has no name of its own there; or NULL */
	const char *id_path;	   /* such as schema/orders_tbl/properties/id_pk */
	List *steps;			   /* from the row to the value; see contract_part() */
	const char *type;		   /* its logical type, as logical_type() gives it */
	const char *zone;		   /* of a time that has none; NULL for UTC */
} Subject;

typedef struct Clause
{
	const char *kind;
	const char *label; /* for its name; the kind if NULL */
	const List *about; /* of Subject *, where that is not the clause's own subject */
	const Jsonb *params;
	const char *severity;
	const char *query;
	bool is_quality_rule;
} Clause;

/* Each reads a document, and states it. */
extern Contract *odcs_read(Import *import);
extern Contract *data_contract_read(Import *import);

/* The servers are a list or a mapping, and may be NULL. */
extern Contract *contract_begin(Import *import, Standard standard, const char *id,
								const char *status, const Jsonb *attributes, const Value *servers);
extern void contract_finish(Contract *contract);

/* The follow-up of both formats: bound clauses become constraint evidence. */
extern void contract_stored(Import *import);

/* The physical name may be NULL. */
extern Subject contract_dataset(Contract *contract, const char *name, const char *physical_name);

/* A column of a dataset, or a field of a column. */
extern Subject contract_field(Subject parent, const char *name, const char *physical_name);

/* Each "item" of an array, or each "key" or "value" of a map. The name may be NULL. */
extern Subject contract_part(Subject parent, const char *each, const char *name);

/* States the field, so that other clauses can name it. The type may be NULL. */
extern void contract_describe(const Subject *field, const char *type);

/* By a name, with or without its dataset in front, or a path of ids. NULL if there is none. */
extern const Subject *contract_find(Subject dataset, const char *name);

/* The same, as a list of Subject *. A name that the contract lacks is taken for a column's. */
extern List *columns_named(Subject dataset, const List *names);

extern void state_clause(Subject subject, Clause clause);

/* A clause on the subject's own column, if it is one. params may be NULL. */
extern void add_clause(Subject subject, const char *kind, const Jsonb *params);

/* The reason is a sentence. */
extern void add_unsupported_clause(Subject subject, const char *label, const char *reason);

/* Names are as the contract has them. A target is "dataset.column", or a path of ids. */
extern void add_primary_key(Subject dataset, const List *names);
extern void add_reference(Subject dataset, const List *names, const List *targets);

/* A name or a list of them, as a list of char *. */
extern List *names_in(Value *value);

/* contract_values.c */

/* Sets the field's type and zone, and adds the clause that it has that type, which may be NULL. */
extern void add_logical_type(Subject *field, const char *type, const Value *options);
extern void add_physical_type(Subject field, Value *type, bool is_for_postgres);

/* "required" and "unique". */
extern void add_flag_clause(Subject field, const char *kind);

/* From the members that both standards take from JSON Schema: minimum, pattern, enum and so on. */
extern void add_value_clauses(Subject field, const Value *options);
extern void add_accepted_values(Subject field, const List *values, bool is_redacted);

/* Its number, as plain_number() spells it; NULL for NULL. It refuses anything else. */
extern const char *number_in(Value *value);

/* The items of a list of single values, as a list of Value *. It refuses anything else. */
extern List *scalars_in(Value *list);
extern void json_add_scalars(JsonBuilder *params, const char *key, const List *scalars);

#define LOST_A_PASSWORD "It lost a password on import, and so no longer says what was meant."
#define KEY_WITHIN_COLUMN "The standards do not say among which values a nested key is unique."

/* contract_rules.c */

extern void add_quality_rules(Subject subject, const Value *holder);

/* contract_levels.c */

extern void add_sla_property(Contract *contract, const Value *property,
							 const char *default_element);
extern void add_service_level(Contract *contract, const Value *level);

#endif
