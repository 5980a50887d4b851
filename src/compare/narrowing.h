/*
 * Which values of another server a declared type would round or cut.
 */
#ifndef INCQL_NARROWING_H
#define INCQL_NARROWING_H

#include "remote/connection.h"

typedef struct ModifiedType
{
	Oid id;
	int32 modifier;
} ModifiedType;

/* Whether a value of the real type is the same when it is read as the declared one. */
extern bool type_is_as_declared(ModifiedType declared, ModifiedType real);

/*
 * SQL for that server, which is true if the declared type changes the value that sql gives. NULL if
 * it can change none.
 */
extern char *narrowing_sql(Remote *remote, const char *sql, ModifiedType declared,
						   ModifiedType real);

#endif
