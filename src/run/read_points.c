/*
 * Recording what a read saw: its snapshots, and each relation's layout.
 */
#include "postgres.h"

#include "common/arrays.h"
#include "common/json.h"
#include "common/user_tables.h"
#include "run/read_points.h"
#include "types/diagnostics.h"
#include "types/label.h"

static const char *
record_snapshot(Label basis, List *origins, TimestampTz moment, const char *location,
				List *diagnostics)
{
	List *systems = NIL;
	List *versions = NIL;
	ListCell *cell;

	foreach(cell, origins)
	{
		systems = lappend(systems, ((Origin *) lfirst(cell))->system);
		versions = lappend(versions, ((Origin *) lfirst(cell))->snapshot);
	}

	Rows *rows = query_write(
		"INSERT INTO incql.snapshots (name, kind, capture_basis, authority, captured_at, location,"
		" version, diagnostics) VALUES ('engine:' || gen_random_uuid(), 'snapshot', $1,"
		" nullif($2, ''), $3, $4, nullif($5, ''), $6) RETURNING name",
		ARGS(arg_text(label_name(basis)), arg_text(strings_join(systems, " ")),
			 arg_timestamptz(moment), arg_text(location), arg_text(strings_join(versions, " ")),
			 arg_jsonb(diagnostics_array(diagnostics))));

	return rows_text(rows, 0, 0);
}

/* As a snapshot's diagnostics. */
static List *
at_log_position(const char *position)
{
	JsonBuilder builder = {0};

	if (position == NULL)
		return NIL;
	json_begin_object(&builder, NULL);
	json_add_text(&builder, "code", "log_position");
	json_add_text(&builder, "message", psprintf("It sees no commit beyond %s.", position));
	json_add_text(&builder, "position", position);
	return list_make1(json_finish(&builder));
}

static const char *
record_remote_snapshot(Read *read, Reader *reader)
{
	const ReadPoint *point = &reader->point;
	List *origins =
		point->read_here ? lappend(list_copy(point->origins), &read->here) : point->origins;
	TimestampTz moment = reader->methods->moment(reader, read->here.moment);

	if (!point->rows_fetched || point->has_snapshot)
		return record_snapshot(BASIS_CONNECTOR_ATTESTED, origins, moment, reader->name,
							   at_log_position(point->log_position));
	return record_snapshot(
		ASSURANCE_UNKNOWN, origins, moment, reader->name,
		list_make1(diagnostic("snapshot_unreadable",
							  "The rows came through a foreign data wrapper, which does "
							  "not say what snapshot it read.",
							  NULL)));
}

const char *
snapshot_of_reader(Read *read, Reader *reader)
{
	if (reader != NULL && !(reader->capabilities & READER_SHARES_SNAPSHOT))
	{
		if (reader->point.snapshot == NULL)
			reader->point.snapshot = record_remote_snapshot(read, reader);
		return reader->point.snapshot;
	}
	if (read->local_snapshot == NULL)
		read->local_snapshot =
			record_snapshot(BASIS_INTERNALLY_COMPUTED, list_make1(&read->here), read->here.moment,
							NULL, at_log_position(held_log_position()));
	return read->local_snapshot;
}

const char *
snapshot_of_server(Read *read, const char *server, const RemoteState *state)
{
	if (state == NULL)
		return record_snapshot(ASSURANCE_UNKNOWN, NIL, read->here.moment, server, NIL);

	Origin origin = {state->system, "", state->snapshot, state->moment};

	return record_snapshot(BASIS_CONNECTOR_ATTESTED, list_make1(&origin), state->moment, server,
						   at_log_position(state->log_position));
}

/* If any rows came from elsewhere, this database's snapshot would claim too much. */
const char *
snapshot_of_job(Read *read, const Job *job)
{
	ListCell *cell;

	foreach(cell, job->readers)
		if (!(((Reader *) lfirst(cell))->capabilities & READER_SHARES_SNAPSHOT))
			return snapshot_of_reader(read, lfirst(cell));
	return snapshot_of_reader(read, NULL);
}

static const char *
side_of(const Job *job, int place)
{
	if (strcmp(job->kind->name, "comparison") != 0)
		return "subject";
	return place + 1 < list_length(job->readers) ? "source" : "target";
}

static const Jsonb *
mark_of(const Read *read, const Reader *reader)
{
	JsonBuilder listing = {0};

	if (reader->mark == NULL || !read->is_listing || !reader->point.is_listed)
		return reader->mark;
	json_begin_object(&listing, NULL);
	json_add_int(&listing, "listed_rows", reader->point.listed_rows);
	return json_concat(reader->mark, json_finish(&listing));
}

static void
record_point(Read *read, const Job *job, Reader *reader, const char *side)
{
	const char *snapshot = read->is_listing ? NULL : snapshot_of_reader(read, reader);

	(void) query_write(
		"INSERT INTO incql.read_points (run_id, extent, relation, side, snapshot, layout, mark)"
		" VALUES ($1, $2, $3, $4, $5, $6, $7)",
		ARGS(arg_int8(job->run->id), arg_text(extent_names[job->extent.kind]),
			 arg_text(reader->name), arg_text(side), arg_text(snapshot), arg_jsonb(reader->layout),
			 arg_jsonb(mark_of(read, reader))));
}

void
read_points_record(Read *read, const Job *job)
{
	ListCell *cell;

	foreach(cell, job->readers)
		record_point(read, job, lfirst(cell), side_of(job, foreach_current_index(cell)));
	foreach(cell, list_member_ptr(read->jobs, job) ? read->other_readers : NIL)
		record_point(read, job, lfirst(cell), "other");
}
