/*
 * The file behind a foreign table of file_fdw: which one was read, and where it is wrong.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands/defrem.h"
#include "common/cryptohash.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/lsyscache.h"

#include "common/bytes.h"
#include "common/compat.h"
#include "common/errors.h"
#include "common/json.h"
#include "compare/files.h"
#include "types/diagnostics.h"

#define CHUNK_BYTES (256 * 1024)

#define DATE_HINT                                                                                  \
	"If the day or the month comes first, give the load's DateStyle in the option "                \
	"source_settings or target_settings, such as {\"DateStyle\": \"ISO, DMY\"}."
#define ENCODING_HINT                                                                              \
	"Give the file's encoding in the foreign table's option encoding, such as 'WIN1252'. "         \
	"Convert a UTF-16 file first."

typedef struct FileState
{
	char *path; /* NULL for a program or a pipe */
	struct stat status;
} FileState;

/* How much of a line of just "\." has been seen. COPY takes that for the end of the data. */
typedef enum Marker
{
	IN_LINE,
	AT_LINE_START,
	AFTER_BACKSLASH,
	AFTER_PERIOD,
	AFTER_MARKER,
	DATA_AFTER_MARKER,
} Marker;

static const char *
table_option(Oid table, const char *name)
{
	ListCell *cell;

	foreach(cell, GetForeignTable(table)->options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	return NULL;
}

static Marker
follow_marker(Marker marker, const char *bytes, Size length)
{
	for (Size i = 0; i < length && marker != DATA_AFTER_MARKER; i++)
	{
		bool ends_line = bytes[i] == '\n' || bytes[i] == '\r';

		if (marker == AFTER_MARKER)
			marker = ends_line ? AFTER_MARKER : DATA_AFTER_MARKER;
		else if (ends_line)
			marker = marker == AFTER_PERIOD ? AFTER_MARKER : AT_LINE_START;
		else if (marker != IN_LINE)
			marker = marker == AT_LINE_START && bytes[i] == '\\'	? AFTER_BACKSLASH
					 : marker == AFTER_BACKSLASH && bytes[i] == '.' ? AFTER_PERIOD
																	: IN_LINE;
	}
	return marker;
}

static void
report_file_error(const char *path)
{
	ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path));
}

/* After an error, the transaction's abort closes the file and frees the hash. */
static char *
hash_file(FileState *file, Marker *marker)
{
	pg_cryptohash_ctx *hash = pg_cryptohash_create(PG_SHA256);
	int descriptor = OpenTransientFile(file->path, O_RDONLY | PG_BINARY);
	char *chunk = palloc(CHUNK_BYTES);
	uint8 digest[SHA256_BYTES];
	int failed = pg_cryptohash_init(hash);
	ssize_t length;

	if (descriptor < 0 || fstat(descriptor, &file->status) != 0)
		report_file_error(file->path);
	while ((length = read(descriptor, chunk, CHUNK_BYTES)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		failed |= pg_cryptohash_update(hash, (uint8 *) chunk, length);
		*marker = follow_marker(*marker, chunk, length);
	}
	if (length < 0 || CloseTransientFile(descriptor) != 0)
		report_file_error(file->path);
	if (failed != 0 || pg_cryptohash_final(hash, digest, sizeof(digest)) != 0)
		elog(ERROR, "could not hash a file: %s", pg_cryptohash_error(hash));
	pg_cryptohash_free(hash);
	pfree(chunk);
	return hex_string(digest, sizeof(digest));
}

static void
note_file(Source *source, const char *digest)
{
	const FileState *file = source->file;
	JsonBuilder note = {0};

	json_begin_object(&note, NULL);
	json_add_text(&note, "code", "file_read");
	json_add_text(&note, "message",
				  psprintf("%s is the file %s, of %lld bytes, with the SHA-256 %s.", source->name,
						   file->path, (long long) file->status.st_size, digest));
	json_add_text(&note, "path", file->path);
	json_add_int(&note, "size", file->status.st_size);
	json_add_text(&note, "sha256", digest);
	source_note(source, json_finish(&note));
	source_set_origin(source, psprintf("file:%s", file->path), psprintf("sha256:%s", digest), true);
}

void
file_identify(Oid table, Source *source)
{
	const char *path = table_option(table, "filename");
	const char *format = table_option(table, "format");
	const char *on_error = table_option(table, "on_error");
	FileState *file = MemoryContextAllocZero(source->memory, sizeof(FileState));
	Marker marker = AT_LINE_START;

	if (source->file != NULL)
		return;
	if (on_error != NULL && pg_strcasecmp(on_error, "stop") != 0)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE), errpublic(),
				errmsg("%s skips the lines that it cannot read", source->name),
				errdetail("%s has the option on_error, so some of its lines would not be checked.",
						  source->name),
				errhint("Use ALTER FOREIGN TABLE %s OPTIONS (DROP on_error).", source->name));
	if (path != NULL && stat(path, &file->status) != 0)
		report_file_error(path);

	/* A command may hold a credential, so it stays out of the evidence. */
	if (path == NULL || !S_ISREG(file->status.st_mode))
	{
		source->file = file;
		source_note(source, diagnostic("values_as_delivered",
									   psprintf("The rows of %s are as a program or a pipe "
												"delivered them, and no file is on record.",
												source->name),
									   "Write them to a file, and check that."));
		return;
	}
	file->path = MemoryContextStrdup(source->memory, path);

	char *digest = hash_file(file, &marker);

	if (marker == DATA_AFTER_MARKER && !same_text(format, "binary") &&
		(CSV_HAS_END_MARKER || !same_text(format, "csv")))
		ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT), errpublic(),
				errmsg("file \"%s\" goes on after an end-of-data marker", path),
				errdetail("The file of %s has a line that is just \\. and more lines after it, "
						  "which COPY neither loads nor reads.",
						  source->name),
				errhint("Remove that line, or put its value in quotes."));
	source->file = file;
	note_file(source, digest);
}

const char *
file_path(const Source *source)
{
	return ((const FileState *) source->file)->path;
}

void
file_require_unchanged(const Source *source)
{
	const FileState *file = source->file;
	struct stat now;

	if (file->path == NULL)
		return;
	if (stat(file->path, &now) != 0 || now.st_ino != file->status.st_ino ||
		now.st_size != file->status.st_size ||
		memcmp(&now.st_mtim, &file->status.st_mtim, sizeof(now.st_mtim)) != 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errpublic(),
				errmsg("file \"%s\" changed while it was read", file->path),
				errdetail("The file of %s changed while it was read.", source->name),
				errhint("Run the check again when it is complete."));
}

/* The server's own message may quote the data, so the evidence gets one of these. The first fits.
 */
static const struct
{
	int code;			 /* 0 for any */
	const char *pattern; /* a part of the message's untranslated format, or NULL */
	const char *cause;
	const char *hint;
} causes[] = {
	{ERRCODE_BAD_COPY_FILE_FORMAT, "header", "it is not a header of the table's column names",
	 "Check the order and the spelling of the names, and the foreign table's option delimiter. A "
	 "title or a byte order mark must not come before them."},
	{ERRCODE_BAD_COPY_FILE_FORMAT, "missing data", "it has too few fields, or is empty",
	 "Remove empty lines, and check the foreign table's options format and delimiter."},
	{ERRCODE_BAD_COPY_FILE_FORMAT, "extra data", "it has too many fields",
	 "Check the foreign table's columns, and its options delimiter and quote."},
	{ERRCODE_BAD_COPY_FILE_FORMAT, "unterminated", "a quote is not closed",
	 "Check the foreign table's options quote and escape."},
	{ERRCODE_BAD_COPY_FILE_FORMAT, "found in data", "it ends otherwise than the first line",
	 "End all lines alike, and quote the values that have a line break."},
	{ERRCODE_BAD_COPY_FILE_FORMAT, NULL, "it is not in the table's format",
	 "Check the foreign table's option format."},
	{ERRCODE_INVALID_DATETIME_FORMAT, NULL, "the value is not a date or a time", DATE_HINT},
	{ERRCODE_DATETIME_FIELD_OVERFLOW, NULL, "there is no such date or time", DATE_HINT},
	{ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, NULL, "it has a NUL, or is in another encoding",
	 ENCODING_HINT},
	{ERRCODE_UNTRANSLATABLE_CHARACTER, NULL,
	 "it has a character that the database's encoding lacks", ENCODING_HINT},
	{0, NULL, "the column's type does not take the value",
	 "Check the type, and the foreign table's options header, delimiter and null. A byte order "
	 "mark counts as a part of the first value."},
};

static int
cause_of(const ErrorData *error)
{
	int i = 0;

	while ((causes[i].code != 0 && causes[i].code != error->sqlerrcode) ||
		   (causes[i].pattern != NULL &&
			(error->message_id == NULL || strstr(error->message_id, causes[i].pattern) == NULL)))
		i++;
	return i;
}

/*
 * COPY names the line and the column in the error's context, and after a colon quotes the data.
 * Only what comes before the colon may go into the evidence. A type's input function may have put
 * a line of its own first, which can quote the data anywhere.
 */
char *
place_in_file(const char *context, const char *table)
{
	const char *start = psprintf("COPY %s,", table);
	const char *line = context;

	while (line != NULL && strncmp(line, start, strlen(start)) != 0)
		line = (line = strchr(line, '\n')) != NULL ? line + 1 : NULL;
	if (line == NULL)
		return NULL;
	line += strlen(start);
	return pnstrdup(line, strcspn(line, ":\n"));
}

void
file_explain_error(Oid table, const Source *source)
{
	if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
		return;

	ErrorData *error = CopyErrorData();

	FlushErrorState();

	char *place = place_in_file(error->context, get_rel_name(table));

	if (place == NULL)
		ReThrowError(error);
	ereport(ERROR, errcode(error->sqlerrcode), errpublic(),
			errmsg("%s,%s: %s", source->name, place, error->message),
			errdetail("The file of %s cannot be read at%s: %s.", source->name, place,
					  causes[cause_of(error)].cause),
			errhint("%s", causes[cause_of(error)].hint));
}
