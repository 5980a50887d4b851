/*
 * The option hash_at: having other servers hash their own rows, with nothing but built-in SQL.
 */
#ifndef INCQL_SOURCE_HASHING_H
#define INCQL_SOURCE_HASHING_H

#include "compare/scan.h"

typedef struct HashPlace
{
	bool is_at_source;
	const char *reason; /* a sentence for the plan; NULL if no side has the choice */
} HashPlace;

extern HashPlace hash_place_choose(const Comparison *comparison, Strategy strategy, HashAt wish);

/*
 * The surveys that streaming all rows would give for the scan's selection, which this may adjust.
 * False if the rows must be streamed after all.
 */
extern bool survey_at_source(PairScan *scan, Survey *surveys[SIDES]);

#endif
