/*
 * Whether the caller may run what another role has stored. A check reads with the caller's rights,
 * so its SQL, and any code that its relations run, would borrow them.
 */
#ifndef INCQL_TRUST_H
#define INCQL_TRUST_H

#include "utils/jsonb.h"

#include "common/user_tables.h"

/* Raises an error unless is_trusted_author(). "what" names the thing that it stored. */
extern void require_trusted_author(const char *author, const char *what);

/* Before a run by name alone: the same, if the revision needs trust and is new to the caller. */
extern void require_trusted_revision(const char *assertion);

/*
 * The equality options that a caller means: those given, or else the named profile's. It refuses
 * a profile with SQL that the caller has no reason to trust.
 */
extern const Jsonb *equality_to_use(const Jsonb *given, const char *profile);

#endif
