/*
 * The values of a file that its foreign table would round.
 */
#ifndef INCQL_FILE_ROUNDING_H
#define INCQL_FILE_ROUNDING_H

#include "utils/relcache.h"

#include "compare/sources.h"

/*
 * After a scan, and under its settings: raises if a column's declared type has changed one of the
 * file's values. The columns that were read are as pull_varattnos() gives them.
 */
extern void file_require_unrounded(Relation table, const Bitmapset *read, Source *source);

#endif
