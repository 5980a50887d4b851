/*
 * The conditions that MySQL may be given to narrow a scan.
 */
#ifndef INCQL_MYSQL_CONDITIONS_H
#define INCQL_MYSQL_CONDITIONS_H

#include "mysql/values.h"

/*
 * As much of a scan's conditions as means the same there, or NULL. They must all still be tested
 * here. The fields are by attribute number less one, and have no column where they are not read.
 */
extern char *mysql_conditions(List *conditions, const MysqlField *fields);

#endif
