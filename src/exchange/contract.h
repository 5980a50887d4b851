/*
 * What the contract standards have in common: datasets, their columns, and clauses about them.
 */
#ifndef INCQL_CONTRACT_H
#define INCQL_CONTRACT_H

#include "exchange/import.h"

typedef struct Contract
{
	Import *import;
	NodeRef node;
	const char *space;
	List *servers;		  /* of Value *: those that are PostgreSQL's */
	List *references;	  /* resolved at the end, since they may point ahead */
	InternTable *columns; /* "dataset.column", to Subject * */
	InternTable *clauses; /* each name, to the number of its uses */
	int clause_count;
	JsonBuilder queries;
} Contract;

/* What a clause is about: the contract as a whole, a dataset, or a column. */
typedef struct Subject
{
	Contract *contract;
	const char *dataset;
	const char *path;	/* the column's name in the contract */
	const char *column; /* and in the table */
	bool is_nested;
} Subject;

/* The servers are a list or a mapping, and may be NULL. */
extern Contract *contract_begin(Import *import, const char *id, const char *status,
								const Jsonb *attributes, const Value *servers);
extern void contract_finish(Contract *contract);

/* The follow-up of both formats: bound clauses become constraint evidence. */
extern void contract_stored(Import *import);

/* The physical name may be NULL. The parent of a column is a dataset, or a column that nests it. */
extern Subject contract_dataset(Contract *contract, const char *name, const char *physical_name);
extern Subject contract_column(Subject parent, const char *name, const char *physical_name,
							   const char *type);

/* A clause on the subject's own column, if it is one. params may be NULL. */
extern void add_clause(Subject subject, const char *kind, const Jsonb *params);

/* A clause that is recorded, but that nothing here can check. */
extern void add_opaque_clause(Subject subject, const char *kind, const char *what);

/* Names are as the contract has them. A target is "dataset.column". */
extern void add_primary_key(Subject dataset, const List *names);
extern void add_reference(Subject dataset, const List *names, const List *targets);

/* From the members that both standards take from JSON Schema: minimum, pattern, enum and so on. */
extern void add_value_clauses(Subject column, const Value *options);

extern void add_quality_rules(Subject subject, const Value *holder);

/* A name or a list of them, as a list of char *. */
extern List *names_in(Value *value);

#endif
