/*
 * Reading binary COPY. The server sends each row as a message of its own.
 *
 * Only scalars travel in their binary form. That of a container has OIDs in it, which differ
 * between servers, and receive functions would take the text in it to be in our own client's
 * encoding.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/uuid.h"

#include "common/arrays.h"
#include "compare/copy_stream.h"

/* The signature, no flags, and no extension. */
static const char copy_header[19] = "PGCOPY\n\377\r\n";

/* So many rows share one reset of their memory, unless they are long. */
#define ROWS_PER_TURN 128
#define BYTES_PER_TURN 65536

typedef enum Form
{
	FORM_BOOLEAN,
	FORM_16_BITS,
	FORM_32_BITS,
	FORM_64_BITS,
	FORM_UUID,
	FORM_BYTES,
	FORM_STRING,
	FORM_RECEIVED, /* by the type's receive function */
	FORM_PRINTED,
} Form;

typedef struct CopyColumn
{
	Form form;
	int position;
	FmgrInfo receive;
	ValueParser *parser;
} CopyColumn;

struct CopyStream
{
	Remote *remote;
	RowSink sink;
	void *argument;
	List *select_list;
	CopyColumn *columns;
	NullableDatum *row;
	MemoryContext row_memory;
	bool has_header;
	bool has_ended;
};

static Form
form_of(const ValueType *type)
{
	if (type->kind == VALUE_TEXT)
		return FORM_STRING;
	switch (type->local)
	{
		case BOOLOID:
			return FORM_BOOLEAN;
		case INT2OID:
			return FORM_16_BITS;
		case INT4OID:
		case DATEOID:
		case FLOAT4OID:
			return FORM_32_BITS;
		case INT8OID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case FLOAT8OID:
			return FORM_64_BITS;
		case UUIDOID:
			return FORM_UUID;
		case BYTEAOID:
			return FORM_BYTES;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			return FORM_STRING;
		case NUMERICOID:
		case TIMEOID:
		case TIMETZOID:
		case INTERVALOID:
			return FORM_RECEIVED;
		default:
			return FORM_PRINTED;
	}
}

bool
copy_form_is_text(const ValueType *type)
{
	return form_of(type) == FORM_STRING || form_of(type) == FORM_PRINTED;
}

/*
 * concat() calls the output function, which a cast to text does not for every type. IS NOT NULL
 * would look inside a composite.
 */
char *
copy_form(const char *sql, const ValueType *type)
{
	if (type->kind == VALUE_TEXT || form_of(type) == FORM_PRINTED)
		return psprintf("CASE WHEN %s IS DISTINCT FROM NULL THEN concat(%s) END", sql, sql);
	return psprintf("CAST(%s AS %s)", sql, format_type_with_typemod(type->local, -1));
}

CopyStream *
copy_stream_create(Remote *remote, int width, RowSink sink, void *argument)
{
	CopyStream *stream = palloc(sizeof(CopyStream));

	*stream = (CopyStream){.remote = remote,
						   .sink = sink,
						   .argument = argument,
						   .columns = palloc0(sizeof(CopyColumn) * width),
						   .row = palloc(sizeof(NullableDatum) * width),
						   .row_memory = AllocSetContextCreate(
							   CurrentMemoryContext, "incql copied rows", ALLOCSET_DEFAULT_SIZES)};
	for (int i = 0; i < width; i++)
		stream->row[i] = (NullableDatum){.isnull = true};
	return stream;
}

void
copy_stream_select(CopyStream *stream, int position, const char *sql, const ValueType *type,
				   const Rules *rules)
{
	CopyColumn *column = &stream->columns[list_length(stream->select_list)];
	Oid receive;
	Oid parameter;

	stream->select_list = lappend(stream->select_list, pstrdup(sql));
	column->form = form_of(type);
	column->position = position;
	if (column->form == FORM_PRINTED)
		column->parser = value_parser_create(type, rules);
	if (column->form == FORM_RECEIVED)
	{
		getTypeBinaryInputInfo(type->local, &receive, &parameter);
		fmgr_info(receive, &column->receive);
	}
}

void
copy_stream_start(CopyStream *stream, const char *from)
{
	remote_send(stream->remote,
				psprintf("COPY (SELECT %s FROM %s) TO STDOUT (FORMAT binary)",
						 strings_join(stream->select_list, ", "), from),
				NIL);
}

static inline void
require_well_formed(bool condition)
{
	if (unlikely(!condition))
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
				errmsg("the other server sent a malformed row"));
}

static inline uint16
read_16(const char *at)
{
	uint16 value;

	memcpy(&value, at, sizeof(value));
	return pg_ntoh16(value);
}

static inline uint32
read_32(const char *at)
{
	uint32 value;

	memcpy(&value, at, sizeof(value));
	return pg_ntoh32(value);
}

/* A short value gets its header where its length was, and is not copied. */
static inline Datum
varlena_at(char *data, int length)
{
	if (length >= VARATT_SHORT_MAX)
		return PointerGetDatum(cstring_to_text_with_len(data, length));
	SET_VARSIZE_SHORT(data - VARHDRSZ_SHORT, length + VARHDRSZ_SHORT);
	return PointerGetDatum(data - VARHDRSZ_SHORT);
}

static inline void
require_valid_text(const char *data, int length)
{
	unsigned char doubts = 0;

	/* Only bytes from 1 to 127 leave the top bit clear. */
	for (int i = 0; i < length; i++)
		doubts |= (unsigned char) (data[i] | (data[i] - 1));
	if (IS_HIGHBIT_SET(doubts))
		(void) pg_verifymbstr(data, length, false);
}

static Datum
received_value(CopyColumn *column, char *data, int length)
{
	StringInfoData bytes = {.data = data, .len = length, .maxlen = length + 1};
	Datum value = ReceiveFunctionCall(&column->receive, &bytes, InvalidOid, -1);

	require_well_formed(bytes.cursor == length);
	return value;
}

static inline Datum
read_value(CopyColumn *column, char *data, int length)
{
	switch (column->form)
	{
		case FORM_BOOLEAN:
			require_well_formed(length == 1);
			return BoolGetDatum(data[0] != 0);
		case FORM_16_BITS:
			require_well_formed(length == 2);
			return Int16GetDatum((int16) read_16(data));
		case FORM_32_BITS:
			require_well_formed(length == 4);
			return Int32GetDatum((int32) read_32(data));
		case FORM_64_BITS:
			require_well_formed(length == 8);
			return UInt64GetDatum((uint64) read_32(data) << 32 | read_32(data + 4));
		case FORM_UUID:
			require_well_formed(length == UUID_LEN);
			return PointerGetDatum(data);
		case FORM_BYTES:
			return varlena_at(data, length);
		case FORM_STRING:
			require_valid_text(data, length);
			return varlena_at(data, length);
		case FORM_RECEIVED:
			return received_value(column, data, length);
		default:
			require_valid_text(data, length);
			return value_parse(column->parser, pnstrdup(data, length));
	}
}

void
copy_stream_read(CopyStream *stream, char *at, const char *end)
{
	int count = list_length(stream->select_list);

	if (unlikely(!stream->has_header))
	{
		require_well_formed(end - at >= (int) sizeof(copy_header) &&
							memcmp(at, copy_header, sizeof(copy_header)) == 0);
		at += sizeof(copy_header);
		stream->has_header = true;
	}
	require_well_formed(end - at >= 2);
	if (read_16(at) == PG_UINT16_MAX)
		return;
	require_well_formed(read_16(at) == count);
	at += 2;
	for (CopyColumn *column = stream->columns; column < stream->columns + count; column++)
	{
		NullableDatum *value = &stream->row[column->position];

		require_well_formed(end - at >= 4);

		int length = (int) read_32(at);

		at += 4;
		value->isnull = length == -1;
		if (value->isnull)
			continue;
		require_well_formed(length >= 0 && length <= end - at);
		value->value = read_value(column, at, length);
		at += length;
	}
	require_well_formed(at == end);
	stream->sink(stream->row, stream->argument);
}

RemoteProgress
copy_stream_advance(CopyStream *stream)
{
	if (stream->has_ended)
		return REMOTE_ENDED;

	MemoryContext outer = MemoryContextSwitchTo(stream->row_memory);
	RemoteProgress progress = REMOTE_ADVANCED;
	int64 bytes = 0;

	for (int rows = 0; rows < ROWS_PER_TURN && bytes < BYTES_PER_TURN; rows++)
	{
		StringInfoData message;

		progress = remote_poll_copy(stream->remote, &message);
		if (progress != REMOTE_ADVANCED)
			break;
		bytes += message.len;
		copy_stream_read(stream, message.data, message.data + message.len);
	}
	MemoryContextSwitchTo(outer);
	stream->has_ended = progress == REMOTE_ENDED;
	(stream->has_ended ? MemoryContextDelete : MemoryContextReset)(stream->row_memory);
	return progress;
}

void
copy_stream_finish(CopyStream *stream)
{
	RemoteProgress progress;

	while ((progress = copy_stream_advance(stream)) != REMOTE_ENDED)
		if (progress == REMOTE_WAITING)
			remote_await(stream->remote);
}
