/*
 * The values in a constraint's params, as values of its column.
 */
#ifndef INCQL_LITERALS_H
#define INCQL_LITERALS_H

#include "compare/violations.h"

/* Raises an error if one would become another value, so that another claim would be checked. */
extern void literals_require_exact(const Subject *subject, const Claim *claim);

#endif
