/*
 * The tables of other engines, and the files, that a sandbox reads.
 *
 * They may lie beneath views or partitions, and be read by any of a check's queries. So this is
 * where a check leaves the settings for their scans, and where those leave what they have met.
 */
#ifndef INCQL_SOURCES_H
#define INCQL_SOURCES_H

#include "pgtime.h"

#include "compare/scan.h"

typedef struct SourceSettings
{
	int date_order;
	pg_tz *zone; /* NULL if neither it nor the order is set */
	bool zero_dates_as_null;
	bool remove_nul_characters;
} SourceSettings;

/* What can be said of a column's values. */
typedef enum Remark
{
	REMARK_STAND_IN,
	REMARK_ZERO_DATE,
	REMARK_NUL_REMOVED,
	REMARKS
} Remark;

typedef struct Source
{
	char *name; /* a foreign table's, or else a reader's */
	SourceSettings settings;
	MemoryContext memory;

	List *remarks[REMARKS]; /* the names of the columns */
	List *notes;			/* diagnostics */
	Origin *origin;			/* NULL unless it is known what was read */
	bool keeps_snapshot;
	struct FileState *file;
	Bitmapset *unrounded; /* the file's columns that file_require_unrounded() has been through */
} Source;

/* Outside a sandbox, one that nobody will look at. */
extern Source *source_named(const char *name);

/* These keep one of each. */
extern void source_note(Source *source, const Jsonb *diagnostic);
extern void source_remark(Source *source, Remark kind, const char *column);

extern void source_set_origin(Source *source, const char *system, const char *version,
							  bool keeps_snapshot);

/* Raises an error for a wrong name or value in source_settings or target_settings. */
extern SourceSettings source_settings(const JsonbValue *options, SideIndex side);

/* Sets how the sources are read: the first reader's as the source, and the second's as the target.
 */
extern void sources_configure(const List *readers, const Jsonb *equality);

/* Raises an error if the options set how a side is read that has no source to read. */
extern void require_settings_apply(const Comparison *comparison);

/* Once the rows have been read, copies into the reader what the evidence should say of them. */
extern void sources_describe(Reader *reader);

/* What a value that the reader has given stands for, as text; NULL if it is what it seems. */
extern char *source_original(const Reader *reader, Oid type, Datum value);

/*
 * If one side gave stand-ins, this reads the other again. It raises if that holds one too, as a
 * real value, since the two would have been taken for equal.
 */
extern void require_no_copied_stand_ins(const PairScan *scan);

#endif
