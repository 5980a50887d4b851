/*
 * Numbers as people write them in a document.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "utils/fmgrprotos.h"

#include "common/numbers.h"

#define DIGITS "0123456789"

static const char *
number_in_base(const char *digits, const char *allowed, int base)
{
	if (digits[0] == '\0' || digits[strspn(digits, allowed)] != '\0')
		return NULL;
	errno = 0;

	unsigned long long number = strtoull(digits, NULL, base);

	return errno == 0 ? psprintf("%llu", number) : NULL;
}

const char *
plain_number(const char *spelling)
{
	const char *sign = spelling[0] == '-' ? "-" : "";
	const char *whole = spelling + (spelling[0] == '-' || spelling[0] == '+');

	if (strncmp(spelling, "0x", 2) == 0)
		return number_in_base(spelling + 2, DIGITS "abcdefABCDEF", 16);
	if (strncmp(spelling, "0o", 2) == 0)
		return number_in_base(spelling + 2, "01234567", 8);
	if (strcmp(whole, ".inf") == 0 || strcmp(whole, ".Inf") == 0 || strcmp(whole, ".INF") == 0)
		return psprintf("%sInfinity", sign);

	int length = (int) strspn(whole, DIGITS);
	int zeros = (int) strspn(whole, "0");
	const char *fraction = whole + length + (whole[length] == '.');
	int decimals = (int) strspn(fraction, DIGITS);
	const char *exponent = fraction + decimals;
	char *number = psprintf("%s%s%s%.*s%s", sign,
							zeros < length ? pnstrdup(whole + zeros, length - zeros) : "0",
							decimals > 0 ? "." : "", decimals, fraction, exponent);

	return length + decimals > 0 && exponent[0] != '.' &&
				   IsValidJsonNumber(number, (int) strlen(number))
			   ? number
			   : NULL;
}

Numeric
numeric_from_text(const char *number)
{
	return DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(number),
											   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

char *
numeric_to_text(Numeric number)
{
	return DatumGetCString(DirectFunctionCall1(
		numeric_out, DirectFunctionCall1(numeric_trim_scale, NumericGetDatum(number))));
}
