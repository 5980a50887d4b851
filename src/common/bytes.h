/*
 * Text as UTF-8, and bytes as hexadecimal.
 */
#ifndef INCQL_BYTES_H
#define INCQL_BYTES_H

#define SHA256_BYTES 32

/* Text in the database's encoding as UTF-8, and back. Both update *length, and may not copy. */
extern const char *to_utf8(const char *string, int *length);
extern const char *from_utf8(const char *string, int *length);

extern bool is_ascii(const char *string, int length);

/*
 * The bytes that count against a limit: those here or in UTF-8, whichever are more, so that a dump
 * restores into a UTF-8 database. For the same reason it raises if the text has no UTF-8 form.
 */
extern int portable_length(const char *string, int length);

/* These measure in UTF-8, so every database cuts alike. They return the string itself if it fits.
 */
extern const char *clip_to_characters(const char *string, int most);
extern const char *clip_to_bytes(const char *string, int most);

/* As strcmp(), but in an order that is the same in every database. */
extern int compare_utf8(const char *a, const char *b);

/* NULL equals only NULL. */
static inline bool
same_text(const char *a, const char *b)
{
	return a == b || (a != NULL && b != NULL && strcmp(a, b) == 0);
}

extern char *hex_string(const void *bytes, int length);

/* SHA-256 of the text's UTF-8 form, in hexadecimal. */
extern char *text_sha256(const char *string, int length);

#endif
