/*
 * Whether this library belongs with the extension's SQL objects in this database.
 */
#ifndef INCQL_VERSION_H
#define INCQL_VERSION_H

/* Raises an error unless the two have the same version, or an extension script is running. */
extern void require_matching_version(void);

#endif
