/*
 * Taking passwords out of text.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "common/credentials.h"

#define SPACES " \t\r\n"
#define KEY_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
#define KEY_MAX_BYTES 100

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

static bool
begins_with(const char *string, const char *beginning)
{
	return pg_strncasecmp(string, beginning, strlen(beginning)) == 0;
}

static const char *
after_quoted(const char *value)
{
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

/* A password may hold "&" or ";", so one ends it only where another key follows, or nothing. */
static bool
is_separator(const char *c, char before_key)
{
	const char *in_keys = before_key == ' ' ? KEY_CHARACTERS : KEY_CHARACTERS " ";

	return (*c == '&' || *c == ';') &&
		   (strchr("\"" SPACES, c[1]) != NULL || c[1 + strspn(c + 1, in_keys)] == '=');
}

/* What stood before the key tells what parts the pairs. After ";", a value may hold spaces. */
static const char *
after_value(const char *value, char before_key)
{
	static const char *const schemes[] = {"bearer ", "basic ", "token "};

	value += strspn(value, " \t");
	if (*value == '\'' || *value == '"' || *value == '{')
		return after_quoted(value);
	if (begins_with(value, "\\\""))
	{
		const char *closing = strstr(value + 2, "\\\"");

		return closing != NULL ? closing + 2 : value + strlen(value);
	}
	for (size_t i = 0; i < lengthof(schemes); i++)
		if (begins_with(value, schemes[i]))
			value += strlen(schemes[i]);
	while (strchr(before_key == ';' ? "\r\n" : SPACES, *value) == NULL &&
		   !is_separator(value, before_key))
		value += *value == '\\' && value[1] != '\0' ? 2 : 1;
	return value;
}

/* The word at the end of some text, without the quotes and spaces after it. */
typedef struct Key
{
	const char *start;
	size_t length;
	char before; /* '\0' at the start of the text */
	bool is_secret;
} Key;

static Key
key_ending(const char *string, size_t length)
{
	for (int spare = 0; spare < 8 && length > 0 && strchr("\"'\\ \t", string[length - 1]); spare++)
		length--;

	size_t start = length;

	while (start > 0 && length - start < KEY_MAX_BYTES && strchr(KEY_CHARACTERS, string[start - 1]))
		start--;
	return (Key){string + start, length - start, start > 0 ? string[start - 1] : '\0',
				 names_secret(string, length)};
}

static bool
key_is(Key key, const char *word)
{
	return key.length == strlen(word) && begins_with(key.start, word);
}

/* Where to go on reading, if what has been kept leads up to a key's secret value. */
static const char *
after_keyed_secret(const char *string, size_t kept, const char *in)
{
	char last = string[kept - 1];
	size_t sign = last == 'D' || last == 'd' ? strlen("%3D") : 1;
	Key key = key_ending(string, kept - sign);
	bool holds = false;

	if (last == '>')
		return key.is_secret && key.before == '<' ? in + strcspn(in, "<") : in;
	if (last == '=' || sign > 1)
		holds = key.is_secret || key_is(key, "pass") || ends_with(key.start, key.length, "_pass");
	else if (last == ':') /* Unspaced, it also joins the parts of names such as "token:list". */
		holds = key.is_secret && (strchr("\"'\\ \t", *in) != NULL || key.before == '"' ||
								  (key_is(key, "password") && strchr(",;{ ", key.before) != NULL));
	else if (key.start + key.length == string + kept - 1)
		holds = (key.is_secret && begins_with(key.start, "--") && *in != '-') ||
				(key_is(key, "password") && *in == '\'' && key.before != '\'') ||
				ends_with(string, kept, "identified by ");
	if (!holds)
		return in;
	return after_value(in + (last == '=' && *in == '>'), key.before);
}

char *
without_credentials(char *string)
{
	if (string == NULL || strpbrk(string, ":= %>") == NULL)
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
		else if (c == ':' && (ends_with(string, kept, "oracle:thin:") ||
							  ends_with(string, kept, "oracle:oci:")))
		{
			const char *at_sign = last_at_sign(in, SPACES);

			in = at_sign != NULL ? at_sign : in;
		}
		else if (c == '@' && (begins_with(in, "tcp(") || begins_with(in, "unix(")))
		{
			/* MySQL's user:password@tcp(host) has no scheme to announce it. */
			while (kept > 0 && strchr("\"" SPACES, string[kept - 1]) == NULL)
				kept--;
		}
		else if (strchr("=: >", c) != NULL || ends_with(string, kept, "%3D"))
			in = after_keyed_secret(string, kept, in);
	}
	string[kept] = '\0';
	return string;
}

PG_FUNCTION_INFO_V1(incql_without_credentials);
Datum
incql_without_credentials(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(without_credentials(text_to_cstring(PG_GETARG_TEXT_PP(0)))));
}
