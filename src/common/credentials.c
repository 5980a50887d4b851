/*
 * Taking passwords out of text.
 */
#include "postgres.h"

#include "common/credentials.h"

#define SPACES " \t\r\n"

/* How far an unescaped password is followed. */
#define SECRET_MAX_BYTES 4096

static bool
ends_with(const char *string, size_t length, const char *ending)
{
	size_t wanted = strlen(ending);

	return length >= wanted && pg_strncasecmp(string + length - wanted, ending, wanted) == 0;
}

bool
names_secret(const char *key, size_t length)
{
	static const char *const words[] = {"password", "passwd", "pwd",		"passphrase",
										"secret",	"token",  "credential", "credentials",
										"&sig",		"?sig",	  "signature",	"authorization"};
	static const char *const key_kinds[] = {"account", "access", "api", "private", "secret"};

	if (ends_with(key, length, "key"))
	{
		length -= strlen("key");
		if (length > 0 && strchr("_-.", key[length - 1]) != NULL)
			length--;
		for (size_t i = 0; i < lengthof(key_kinds); i++)
			if (ends_with(key, length, key_kinds[i]))
				return true;
		return false;
	}
	for (size_t i = 0; i < lengthof(words); i++)
		if (ends_with(key, length, words[i]))
			return true;
	return false;
}

/* The last "@" before one of the stops, or NULL. */
static const char *
last_at_sign(const char *start, const char *stops)
{
	const char *found = NULL;

	for (const char *c = start; strchr(stops, *c) == NULL && c - start < SECRET_MAX_BYTES; c++)
		if (*c == '@')
			found = c;
	return found;
}

/* A user alone stays, since Azure names a container so. Over HTTP it is a token. */
static const char *
after_user_info(const char *authority, bool is_http)
{
	const char *at_sign = last_at_sign(authority, "/" SPACES);
	const char *colon = authority + strcspn(authority, ":/[" SPACES);

	if (at_sign != NULL)
		return is_http || (*colon == ':' && colon < at_sign) ? at_sign + 1 : authority;
	if (*colon != ':')
		return authority;

	/* What follows the colon is a port, or else a password with an unescaped slash. */
	if (strchr("/,;?\"'" SPACES, colon[1 + strspn(colon + 1, "0123456789")]) != NULL)
		return authority;
	at_sign = last_at_sign(colon, SPACES);
	return at_sign != NULL ? at_sign + 1 : authority;
}

static const char *
after_value(const char *value)
{
	value += strspn(value, " ");
	if (*value != '\'' && *value != '"' && *value != '{')
		return value + strcspn(value, "&;" SPACES);

	char closing = *value == '{' ? '}' : *value;

	for (value++; *value != '\0'; value++)
	{
		if (value[1] != '\0' && (*value == '\\' || (*value == closing && value[1] == closing)))
			value++;
		else if (*value == closing)
			return value + 1;
	}
	return value;
}

/* Whether the text ends in a secret's key, perhaps quoted or followed by a space. */
static bool
ends_in_secret_key(const char *string, size_t length)
{
	for (int spare = 0; spare < 8 && length > 0 && strchr("\"' ", string[length - 1]); spare++)
		length--;
	return names_secret(string, length);
}

char *
without_credentials(char *string)
{
	if (string == NULL || strpbrk(string, ":=") == NULL)
		return string;

	const char *in = string;
	size_t kept = 0;

	while (*in != '\0')
	{
		char c = *in++;

		string[kept++] = c;
		if (c == '/' && ends_with(string, kept, "://"))
			in = after_user_info(in, ends_with(string, kept, "http://") ||
										 ends_with(string, kept, "https://"));
		else if (c == ':' && ends_with(string, kept, "oracle:thin:"))
		{
			const char *at_sign = last_at_sign(in, SPACES);

			in = at_sign != NULL ? at_sign : in;
		}
		else if ((c == '=' || (c == ':' && (*in == ' ' || *in == '"' || *in == '\''))) &&
				 ends_in_secret_key(string, kept - 1))
			in = after_value(in);
	}
	string[kept] = '\0';
	return string;
}
