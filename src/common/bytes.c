/*
 * Text as UTF-8, and bytes as hexadecimal.
 */
#include "postgres.h"

#include <openssl/evp.h>

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "common/bytes.h"

/* SQL_ASCII has no known meaning above 127, so its bytes are taken as they are. */
static bool
needs_conversion(void)
{
	return GetDatabaseEncoding() != PG_UTF8 && GetDatabaseEncoding() != PG_SQL_ASCII;
}

const char *
to_utf8(const char *string, int *length)
{
	const char *converted =
		needs_conversion() ? pg_server_to_any(string, *length, PG_UTF8) : string;

	if (converted != string)
		*length = (int) strlen(converted);
	return converted;
}

const char *
from_utf8(const char *string, int *length)
{
	const char *converted = pg_any_to_server(string, *length, PG_UTF8);

	if (converted != string)
		*length = (int) strlen(converted);
	return converted;
}

char *
hex_string(const void *bytes, int length)
{
	char *hex = palloc((Size) length * 2 + 1);

	hex[hex_encode(bytes, length, hex)] = '\0';
	return hex;
}

char *
text_sha256(const char *string, int length)
{
	unsigned char hash[SHA256_BYTES];
	const char *utf8 = to_utf8(string, &length);

	if (EVP_Digest(utf8, length, hash, NULL, EVP_sha256(), NULL) != 1)
		elog(ERROR, "OpenSSL could not compute SHA-256");
	return hex_string(hash, SHA256_BYTES);
}

int
compare_utf8(const char *a, const char *b)
{
	int a_length = (int) strlen(a);
	int b_length = (int) strlen(b);

	return strcmp(to_utf8(a, &a_length), to_utf8(b, &b_length));
}
