/*
 * The file behind a foreign table of file_fdw.
 */
#ifndef INCQL_FILES_H
#define INCQL_FILES_H

#include "compare/sources.h"

/* Notes the file's path, size and SHA-256. It raises if a scan would leave some of its rows out. */
extern void file_identify(Oid table, Source *source);

/* Of a source that has been identified; NULL for a program or a pipe. */
extern const char *file_path(const Source *source);

/* After a scan: raises unless the file is still the one that was identified. */
extern void file_require_unchanged(const Source *source);

/* In PG_CATCH() of a scan: if the error is about a line of the file, raises one that says which. */
extern void file_explain_error(Oid table, const Source *source);

/* From the context of an error of COPY: " line 3, column day", or NULL. */
extern char *place_in_file(const char *context, const char *table);

#endif
