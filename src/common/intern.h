/*
 * A set of byte strings, each with a pointer of the user's. Equal strings get one address.
 */
#ifndef INCQL_INTERN_H
#define INCQL_INTERN_H

typedef struct Interned
{
	void *payload;					   /* NULL when new */
	int64 length;					   /* this wide to keep bytes aligned for any struct */
	char bytes[FLEXIBLE_ARRAY_MEMBER]; /* followed by a NUL */
} Interned;

typedef struct InternTable InternTable;

/* Everything lives in the memory context that is current here. */
extern InternTable *intern_create(void);

extern Interned *intern_bytes(InternTable *table, const void *bytes, int length);
extern const char *intern_string(InternTable *table, const char *string);

/* NULL when absent. */
extern Interned *intern_find(InternTable *table, const void *bytes, int length);

#endif
