/*
 * A definition of the source's, with the names that its objects have on the target.
 */
#ifndef INCQL_OBJECTS_TRANSLATE_H
#define INCQL_OBJECTS_TRANSLATE_H

#include "objects/pairing.h"

/* What an object of the source is on the target. */
typedef struct Counterpart
{
	const char *schema;
	const char *name;
	bool is_missing;	  /* then those are what it would be called */
	InternTable *columns; /* a table's: Counterpart by name, where one is renamed or missing */
} Counterpart;

typedef struct Translation
{
	const Pairing *pairing;
	InternTable *objects; /* Counterpart by NAMES_KEY(false, schema, name) */
	bool met_missing;	  /* set when a text names what the target lacks */
} Translation;

/*
 * An object that has no entry keeps its name, and follows its schema. "table" is the one whose
 * columns the text can name without saying so, or NULL.
 */
extern char *translate_sql(Translation *translation, const char *sql, const Counterpart *table);

#endif
