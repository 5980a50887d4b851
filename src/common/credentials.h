/*
 * Taking passwords out of text.
 */
#ifndef INCQL_CREDENTIALS_H
#define INCQL_CREDENTIALS_H

/* Whether a key, such as "database.password", names a secret. */
extern bool names_secret(const char *key, size_t length);

/*
 * Takes "user:password@" out of every URI, and the value out of password=... and its like. Works in
 * place, in linear time, and accepts NULL.
 */
extern char *without_credentials(char *string);

#endif
