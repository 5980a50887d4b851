/*
 * What each kind of clause asks of a relation, as SQL over the subject "t".
 */
#ifndef INCQL_CLAUSE_RULES_H
#define INCQL_CLAUSE_RULES_H

#include "checks/clause_place.h"

typedef enum Method
{
	BY_CATALOG, /* or not at all; either way, the clause has its verdict */
	BY_CONSTRAINT,
	BY_CONDITION,
	BY_REPEATS,
	BY_NEWEST,
	BY_QUERY
} Method;

typedef struct Rule
{
	Draft *draft;
	BoundClause *clause;
	List *places;		/* of Place *, one for each of the clause's columns */
	const Place *place; /* the first of them, or NULL */
	const char *joins;	/* that follow "FROM t" */

	Method method;
	const char *sql;  /* the condition on a value that counts, or the aggregate for the newest */
	const char *what; /* is said of those that count, such as "are NULL" */
	bool counts_nulls;
} Rule;

/*
 * It reads no rows, and can be called again for another draft. Where the catalogs decide the
 * clause, or show that it cannot be checked, it sets the verdict.
 */
extern Rule clause_rule(Draft *draft, BoundClause *clause);

/* The SQL of the rule's values, separated by commas. */
extern char *rule_values(const Rule *rule);

/* For the kinds. A value counts if it is not NULL, and "holds" is not true of it. */
extern void rule_require(Rule *rule, const char *holds, const char *what);

/* Leaves the clause unchecked, since it applies only to values that the place cannot have. */
extern void rule_refuse_type(Rule *rule, const char *applies_to);

/* clause_types.c */
extern void logical_type_rule(Rule *rule);
extern void physical_type_rule(Rule *rule);
extern void format_rule(Rule *rule);
extern void time_zone_rule(Rule *rule);
extern void closed_model_rule(Rule *rule);

#endif
