/*
 * The plan node that reads a MySQL table, in place of mysql_fdw or of incql_internal.mysql_rows().
 */
#ifndef INCQL_MYSQL_SCAN_H
#define INCQL_MYSQL_SCAN_H

#include "compare/wrappers.h"

extern const Bypass mysql_bypass;

#endif
