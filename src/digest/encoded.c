/*
 * A value of another server's type. It is a varlena of the text, a zero byte, and the encoding.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "utils/syscache.h"

#include "common/owner.h"
#include "digest/encoded.h"

Oid
encoded_value_type(void)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("encoded_value"),
						   ObjectIdGetDatum(get_namespace_oid(INTERNAL_SCHEMA, true)));
}

void
encoded_value_begin(StringInfo value, const char *shown, int length)
{
	initStringInfo(value);
	appendStringInfoSpaces(value, VARHDRSZ);
	appendBinaryStringInfo(value, shown, length);
	appendStringInfoChar(value, '\0');
}

Datum
encoded_value_end(StringInfo value)
{
	SET_VARSIZE(value->data, value->len);
	return PointerGetDatum(value->data);
}

void
put_encoded(Encoder *encoder, Datum value, StringInfo out)
{
	struct varlena *stored = readable_varlena(value);
	int skipped = (int) strlen(VARDATA_ANY(stored)) + 1;

	appendBinaryStringInfo(out, VARDATA_ANY(stored) + skipped,
						   (int) VARSIZE_ANY_EXHDR(stored) - skipped);
}

PG_FUNCTION_INFO_V1(incql_encoded_value_in);
Datum
incql_encoded_value_in(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot accept a value of type %s", INTERNAL_SCHEMA ".encoded_value"));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(incql_encoded_value_out);
Datum
incql_encoded_value_out(PG_FUNCTION_ARGS)
{
	struct varlena *stored = readable_varlena(PG_GETARG_DATUM(0));

	PG_RETURN_CSTRING(pstrdup(VARDATA_ANY(stored)));
}
