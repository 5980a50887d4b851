/*
 * Text as UTF-8, and bytes as hexadecimal.
 */
#ifndef INCQL_BYTES_H
#define INCQL_BYTES_H

#define SHA256_BYTES 32

/* Text in the database's encoding as UTF-8, and back. Both update *length, and may not copy. */
extern const char *to_utf8(const char *string, int *length);
extern const char *from_utf8(const char *string, int *length);

/* As strcmp(), but in an order that is the same in every database. */
extern int compare_utf8(const char *a, const char *b);

extern char *hex_string(const void *bytes, int length);

/* SHA-256 of the text's UTF-8 form, in hexadecimal. */
extern char *text_sha256(const char *string, int length);

#endif
