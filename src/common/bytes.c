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

bool
is_ascii(const char *string, int length)
{
	for (int i = 0; i < length; i++)
		if (IS_HIGHBIT_SET(string[i]))
			return false;
	return true;
}

const char *
to_utf8(const char *string, int *length)
{
	if (!needs_conversion() || is_ascii(string, *length))
		return string;

	const char *converted = pg_server_to_any(string, *length, PG_UTF8);

	if (converted != string)
		*length = (int) strlen(converted);
	return converted;
}

const char *
from_utf8(const char *string, int *length)
{
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		return string;

	const char *converted = pg_any_to_server(string, *length, PG_UTF8);

	if (converted != string)
		*length = (int) strlen(converted);
	return converted;
}

int
portable_length(const char *string, int length)
{
	int utf8_length = length;
	const char *utf8 = to_utf8(string, &utf8_length);

	if (utf8 != string)
		pfree((char *) utf8);
	else if (GetDatabaseEncoding() == PG_SQL_ASCII)
		(void) pg_verify_mbstr(PG_UTF8, string, length, false);
	return Max(length, utf8_length);
}

static const char *
clip(const char *string, int characters, int bytes)
{
	int length = (int) strlen(string);

	if (length <= Min(characters, bytes) && is_ascii(string, length))
		return string;

	const char *utf8 = to_utf8(string, &length);
	int kept = 0;

	for (; kept < length && characters > 0; characters--)
	{
		int next = Min(length, kept + pg_encoding_mblen(PG_UTF8, utf8 + kept));

		if (next > bytes)
			break;
		kept = next;
	}
	if (kept == length)
		return string;

	const char *start = from_utf8(utf8, &kept);

	return pnstrdup(start, kept);
}

const char *
clip_to_characters(const char *string, int most)
{
	return clip(string, most, PG_INT32_MAX);
}

const char *
clip_to_bytes(const char *string, int most)
{
	return clip(string, PG_INT32_MAX, most);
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
	if (!needs_conversion())
		return strcmp(a, b);

	int a_length = (int) strlen(a);
	int b_length = (int) strlen(b);
	const char *a_utf8 = to_utf8(a, &a_length);
	const char *b_utf8 = to_utf8(b, &b_length);
	int order = strcmp(a_utf8, b_utf8);

	if (a_utf8 != a)
		pfree((char *) a_utf8);
	if (b_utf8 != b)
		pfree((char *) b_utf8);
	return order;
}
