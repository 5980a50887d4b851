/*
 * Surveying both sides of a comparison at the same time.
 */
#ifndef INCQL_SIDE_BY_SIDE_H
#define INCQL_SIDE_BY_SIDE_H

#include "compare/deparse.h"

/* A side that the selection's watermark does not apply to gets NULL. */
extern void survey_side_by_side(const Comparison *comparison, const Selection *selection,
								Survey *surveys[SIDES]);

#endif
