/*
 * The checks that a claim passes on its way in. Each raises an error, or returns.
 */
#ifndef INCQL_CLAIMS_H
#define INCQL_CLAIMS_H

#include "store/observation.h"

/* Whether the caller may report this claim to this run. The engine skips it. */
extern void claims_require_allowed(const Run *run, const Observation *observation);

/* Whether the claim is well formed, and has what its label needs. Defaults are filled in. */
extern void claims_require_supported(const Run *run, const Observation *observation);

/* Whether its basis or check name says that it rests on a digest. */
extern bool claim_is_of_digest(const Observation *observation);

#endif
