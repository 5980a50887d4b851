/*
 * Acting as the extension's owner, on behalf of a caller.
 *
 * No role may write the evidence tables. Our code does so as their owner, and remembers whom it
 * acts for. SECURITY DEFINER cannot serve here: it forgets the current user, and the session's
 * user is the wrong one inside another definer's function or a view refresh.
 */
#ifndef INCQL_OWNER_H
#define INCQL_OWNER_H

#define INTERNAL_SCHEMA "incql_internal"

/* Runs work as the owner, with search_path pinned. It must never reach a user's code. */
extern void owner_run(void (*work)(void *), void *argument);

/* The role that called into the extension: the current user, outside owner_run(). */
extern Oid caller_id(void);
extern char *caller_name(void);

/* Whether the caller has the privileges of the named role; false if there is none. */
extern bool caller_has_role(const char *role);

/* The OID of one of the extension's types. */
extern Oid extension_type(const char *schema, const char *name);

/* The OID of one of its tables or indexes. */
extern Oid extension_relation(const char *schema, const char *name);

#endif
