/*
 * Stand-ins for values of another engine that PostgreSQL cannot hold, such as a zero date or text
 * with a NUL in it.
 *
 * A stand-in is a valid value, so it passes through views, expressions and sorts. Each original has
 * its own, and a reader that makes them gives none for any other value. So it differs from whatever
 * a copy holds, unless that is the stand-in itself: see require_no_copied_stand_ins().
 */
#ifndef INCQL_STAND_INS_H
#define INCQL_STAND_INS_H

#include "utils/date.h"

/* For a date with a zero month or day, or a day that its month lacks. It is before all others. */
extern DateADT stand_in_date(int year, int month, int day);

/* For microseconds that are not within a day. */
extern TimeADT stand_in_time(int64 microseconds);

/* For bytes that are not text in this database, or that are_like_stand_in(). */
extern char *stand_in_text(const char *bytes, int length);
extern bool are_like_stand_in(const char *bytes, int length);

/* What a value of this base type stands for, as its engine prints it; NULL if it is no stand-in. */
extern char *stand_in_original(Oid type, Datum value);

#endif
