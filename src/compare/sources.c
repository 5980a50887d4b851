/*
 * The tables of other engines, and the files, that a sandbox reads.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/arguments.h"
#include "common/arrays.h"
#include "common/bytes.h"
#include "common/errors.h"
#include "common/intern.h"
#include "common/json.h"
#include "common/pinned.h"
#include "common/user_tables.h"
#include "compare/sources.h"
#include "compare/stand_ins.h"
#include "compare/wrappers.h"
#include "types/diagnostics.h"

/* A table may have thousands of files as its partitions, and an observation 100 diagnostics. */
#define MOST_NOTES 20

static const struct
{
	const char *code;
	const char *lead;
	const char *hint;
} remark_texts[REMARKS] = {
	[REMARK_STAND_IN] = {"values_not_representable",
						 "has values that PostgreSQL cannot hold, which equal nothing here",
						 "If the migration has changed them on purpose, say so with the option "
						 "zero_dates_as_null or remove_nul_characters, or waive the difference."},
	[REMARK_ZERO_DATE] = {"zero_dates_as_null", "has zero dates, which were read as NULL", NULL},
	[REMARK_NUL_REMOVED] = {"nul_characters_removed", "has NUL characters, which were left out",
							NULL},
};

Source *
source_named(const char *name)
{
	InternTable *sources = sandbox_sources();
	Interned *entry = sources != NULL ? intern_bytes(sources, name, (int) strlen(name)) : NULL;

	if (entry != NULL && entry->payload != NULL)
		return entry->payload;

	MemoryContext memory = sources != NULL ? GetMemoryChunkContext(sources) : CurrentMemoryContext;
	Source *source = MemoryContextAlloc(memory, sizeof(Source));

	*source = (Source){.name = MemoryContextStrdup(memory, name), .memory = memory};
	if (entry != NULL)
		entry->payload = source;
	return source;
}

void
source_note(Source *source, const Jsonb *diagnostic)
{
	Size size = VARSIZE(diagnostic);
	ListCell *cell;

	foreach(cell, source->notes)
		if (VARSIZE(lfirst(cell)) == size && memcmp(lfirst(cell), diagnostic, size) == 0)
			return;

	MemoryContext outer = MemoryContextSwitchTo(source->memory);

	source->notes = lappend(source->notes, memcpy(palloc(size), diagnostic, size));
	MemoryContextSwitchTo(outer);
}

void
source_remark(Source *source, Remark kind, const char *column)
{
	MemoryContext outer = MemoryContextSwitchTo(source->memory);

	if (strings_position(source->remarks[kind], column) < 0)
		source->remarks[kind] = lappend(source->remarks[kind], pstrdup(column));
	MemoryContextSwitchTo(outer);
}

void
source_set_origin(Source *source, const char *system, const char *version, bool keeps_snapshot)
{
	MemoryContext outer = MemoryContextSwitchTo(source->memory);

	source->origin = palloc(sizeof(Origin));
	*source->origin = (Origin){.system = pstrdup(system), .snapshot = pstrdup(version)};
	source->keeps_snapshot = keeps_snapshot;
	MemoryContextSwitchTo(outer);
}

static char *
settings_option(SideIndex side)
{
	return psprintf("%s_settings", side_names[side]);
}

/* The server parses the values, so they mean what they meant to the session that loaded the file.
 */
SourceSettings
source_settings(const JsonbValue *options, SideIndex side)
{
	SourceSettings settings = {
		.zero_dates_as_null = json_is_true(json_get(options, "zero_dates_as_null")),
		.remove_nul_characters = json_is_true(json_get(options, "remove_nul_characters"))};
	List *given = json_members(json_get(options, settings_option(side)));
	ListCell *cell;

	if (given == NIL)
		return settings;

	int nest_level = pin_value_settings();

	foreach(cell, given)
	{
		const JsonMember *member = lfirst(cell);

		require_valid(
			pg_strcasecmp(member->key, "DateStyle") == 0 ||
				pg_strcasecmp(member->key, "TimeZone") == 0,
			psprintf("unrecognized setting \"%s\"", member->key),
			psprintf("%s takes DateStyle and TimeZone.", settings_option(side)),
			"For example: {\"DateStyle\": \"ISO, DMY\", \"TimeZone\": \"Europe/Berlin\"}.");
		pin_setting(member->key, json_text(&member->value));
	}
	settings.date_order = DateOrder;
	settings.zone = session_timezone;
	unpin_settings(nest_level);
	return settings;
}

/* OIDs. The relations beneath the reader's are locked. */
static List *
foreign_tables_of(const Reader *reader)
{
	List *tables = NIL;
	ListCell *cell;

	if (!OidIsValid(reader->relation) || (reader->capabilities & READER_SHARES_SNAPSHOT))
		return NIL;
	foreach(cell, relations_beneath(reader->relation, NoLock))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			tables = lappend_oid(tables, lfirst_oid(cell));
	return tables;
}

static List *
sources_of(const Reader *reader)
{
	List *sources = NIL;
	ListCell *cell;

	if (!OidIsValid(reader->relation))
		return list_make1(source_named(reader->name));
	foreach(cell, foreign_tables_of(reader))
		sources = lappend(sources, source_named(qualified_name(lfirst_oid(cell))));
	return sources;
}

void
sources_configure(const List *readers, const Jsonb *equality)
{
	List *configured = NIL;
	ListCell *cell;

	for (SideIndex side = SOURCE; side < SIDES && (int) side < list_length(readers); side++)
	{
		SourceSettings settings = source_settings(json_root(equality), side);

		foreach(cell, sources_of(list_nth(readers, side)))
		{
			Source *source = lfirst(cell);

			if (side == TARGET && list_member_ptr(configured, source))
				require_valid(source->settings.zone == settings.zone &&
								  source->settings.date_order == settings.date_order,
							  psprintf("%s is read under two sets of settings", source->name),
							  "Both sides read it, and source_settings and target_settings differ.",
							  "Give both the same, or declare a second foreign table.");
			source->settings = settings;
			configured = lappend(configured, source);
		}
	}
}

static bool
parses_text(const Reader *reader)
{
	ListCell *cell;

	foreach(cell, foreign_tables_of(reader))
	{
		WrapperKind kind = wrapper_kind(GetForeignTable(lfirst_oid(cell))->serverid);

		if (kind == WRAPPER_FILE || kind == WRAPPER_OTHER)
			return true;
	}
	return false;
}

/* A schema's options are for those of its tables that they fit. */
void
require_settings_apply(const Comparison *comparison)
{
	const Definition *definition = comparison->definition;

	for_each_side(side)
		if (!definition->in_schema &&
			json_get(json_root(definition->equality), settings_option(side)))
			require_valid(parses_text(comparison->sides[side].reader),
						  psprintf("%s has no effect here", settings_option(side)),
						  psprintf("It says how a file's dates are read, and %s reads no file.",
								   comparison->sides[side].reader->name),
						  "Leave it out. For a timestamp without a zone, give assume_time_zone.");
}

static List *
notes_of(const Source *source)
{
	List *notes = list_copy(source->notes);

	for (Remark kind = 0; kind < REMARKS; kind++)
		if (source->remarks[kind] != NIL)
			notes = lappend(notes, diagnostic_of_columns(
									   remark_texts[kind].code,
									   psprintf("%s %s", source->name, remark_texts[kind].lead),
									   source->remarks[kind], remark_texts[kind].hint));
	return notes;
}

/* One for each code that the notes have, with a hash that stands for all that they say. */
static List *
summed_up(const List *notes)
{
	char *all = json_print(json_root(diagnostics_array(notes)));
	List *codes = NIL;
	ListCell *cell;

	foreach(cell, notes)
	{
		char *code = json_text(json_get(json_root(lfirst(cell)), "code"));

		if (strings_position(codes, code) < 0)
			codes = lappend(codes, code);
	}
	foreach(cell, codes)
		lfirst(cell) = diagnostic(
			lfirst(cell),
			psprintf("This is among %d further notes on foreign tables, whose SHA-256 is %s.",
					 list_length(notes), text_sha256(all, (int) strlen(all))),
			NULL);
	return codes;
}

/* Only if it is known of all the sources do they make a snapshot. */
static void
describe_origins(Reader *reader, const List *sources)
{
	List *origins = NIL;
	ListCell *cell;

	foreach(cell, sources)
	{
		const Source *source = lfirst(cell);
		const Origin *last = origins != NIL ? llast(origins) : NULL;

		if (source->origin == NULL || !source->keeps_snapshot || list_length(origins) == MOST_NOTES)
			return;
		if (last == NULL || strcmp(last->system, source->origin->system) != 0)
			origins = lappend(origins, source->origin);
	}
	if (origins == NIL)
		return;
	reader->point.origins = origins;
	reader->point.has_snapshot = reader->point.rows_fetched = true;
	reader->point.read_here = false;
	foreach(cell, OidIsValid(reader->relation) ? relations_beneath(reader->relation, NoLock) : NIL)
		reader->point.read_here |= RELKIND_HAS_STORAGE(get_rel_relkind(lfirst_oid(cell)));
}

void
sources_describe(Reader *reader)
{
	List *sources = sources_of(reader);
	List *notes = NIL;
	ListCell *cell;

	describe_origins(reader, sources);
	foreach(cell, sources)
		notes = list_concat(notes, notes_of(lfirst(cell)));
	if (list_length(notes) > MOST_NOTES)
	{
		List *rest = summed_up(list_copy_tail(notes, MOST_NOTES));

		notes = list_concat(list_truncate(notes, MOST_NOTES), rest);
	}
	reader->notes = notes;
}

static bool
reader_gave_stand_ins(const Reader *reader)
{
	ListCell *cell;

	foreach(cell, sources_of(reader))
		if (((Source *) lfirst(cell))->remarks[REMARK_STAND_IN] != NIL)
			return true;
	return false;
}

char *
source_original(const Reader *reader, Oid type, Datum value)
{
	char *original = stand_in_original(type, value);

	return original != NULL && reader_gave_stand_ins(reader) ? original : NULL;
}

typedef struct StandInSearch
{
	List *outputs;
	SideIndex side;
	MemoryContext row_memory;
} StandInSearch;

/* The option assume_time_zone moves a stand-in by less than a day. */
static bool
could_equal_stand_in(Oid type, Datum value)
{
	if (stand_in_original(type, value) != NULL)
		return true;
	return type == TIMESTAMPTZOID && DatumGetTimestampTz(value) < 0 &&
		   stand_in_original(type, TimestampTzGetDatum(DatumGetTimestampTz(value) + USECS_PER_DAY));
}

static void
refuse_stand_ins(TupleTableSlot *row, void *argument)
{
	StandInSearch *search = argument;
	MemoryContext outer = MemoryContextSwitchTo(search->row_memory);
	ListCell *cell;

	foreach(cell, search->outputs)
	{
		const Output *output = lfirst(cell);
		int place = foreach_current_index(cell);

		if (!row->tts_isnull[place] &&
			could_equal_stand_in(output->types[search->side], row->tts_values[place]))
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errpublic(),
					errmsg("the %s holds a stand-in", side_names[search->side]),
					errdetail("In the column \"%s\", the %s has a value that stands for one which "
							  "PostgreSQL cannot hold: a date before 2900 BC, or text that begins "
							  "as a stand-in does.",
							  output->name, side_names[search->side]),
					errhint("Change that value, or leave the column out with ignore_columns."));
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(search->row_memory);
}

void
require_no_copied_stand_ins(const PairScan *scan)
{
	const Comparison *comparison = scan->comparison;

	for_each_side(side)
	{
		Reader *reader = comparison->sides[side].reader;

		if (!reader_gave_stand_ins(comparison->sides[side == SOURCE ? TARGET : SOURCE].reader) ||
			reader_gave_stand_ins(reader))
			continue;

		StandInSearch search = {
			list_concat_copy(comparison->partitions, comparison->values), side,
			AllocSetContextCreate(CurrentMemoryContext, "incql row", ALLOCSET_DEFAULT_SIZES)};

		reader->methods->fetch_rows(
			reader, &(RowSet){comparison, side, .selection.only = scan->selection.only},
			refuse_stand_ins, &search);
		MemoryContextDelete(search.row_memory);
	}
}
