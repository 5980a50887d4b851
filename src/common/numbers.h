/*
 * Numbers as people write them in a document.
 */
#ifndef INCQL_NUMBERS_H
#define INCQL_NUMBERS_H

#include "utils/numeric.h"

/*
 * A number of YAML 1.2, such as +1, .5 or 0x1F, as JSON would spell it, or as Infinity or
 * -Infinity. What JSON already allows is left as it is. Gives NULL for any other text.
 */
extern const char *plain_number(const char *spelling);

extern Numeric numeric_from_text(const char *number);

/* With no exponent, and no zeros at the end of a fraction. */
extern char *numeric_to_text(Numeric number);

#endif
