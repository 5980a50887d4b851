/*
 * Recording which snapshot a check has read.
 */
#include "postgres.h"

#include "common/arrays.h"
#include "types/diagnostics.h"
#include "types/label.h"
#include "verify/capture.h"
#include "verify/sandbox.h"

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

const char *
capture_local(Origin here)
{
	return record_snapshot(BASIS_INTERNALLY_COMPUTED, list_make1(&here), here.moment, NULL, NIL);
}

static const char *
capture_foreign(const Capture *capture, const char *relation, Origin here)
{
	List *origins =
		capture->read_here ? lappend(list_copy(capture->origins), &here) : capture->origins;
	TimestampTz moment = remote_snapshot_moment();

	if (!capture->rows_fetched)
		return record_snapshot(BASIS_CONNECTOR_ATTESTED, origins, moment, relation, NIL);
	return record_snapshot(
		ASSURANCE_UNKNOWN, origins, moment, relation,
		list_make1(diagnostic("snapshot_unreadable",
							  "The rows came through a foreign data wrapper, which does "
							  "not say what snapshot it read.",
							  NULL)));
}

const char *
capture_relations(const List *relations, Origin here)
{
	ListCell *cell;

	foreach(cell, relations)
		if (has_foreign_rows(lfirst_oid(cell)))
			return capture_foreign(&(Capture){.read_here = true, .rows_fetched = true},
								   qualified_name(lfirst_oid(cell)), here);
	return capture_local(here);
}

void
capture_sides(const PairScan *scan, Origin here, const char *names[SIDES])
{
	const char *local = NULL;

	for_each_side(side)
	{
		const Capture *capture = &scan->captures[side];

		if (capture->origins != NIL || capture->rows_fetched)
			names[side] = capture_foreign(capture, scan->comparison->sides[side].name, here);
		else
			names[side] = local = local != NULL ? local : capture_local(here);
	}
}

List *
capture_diagnostics(const PairScan *scan)
{
	List *diagnostics = NIL;

	for_each_side(side)
	{
		const Capture *capture = &scan->captures[side];

		if (capture->origins != NIL)
			diagnostics = lappend(
				diagnostics,
				diagnostic(
					"remote_digest",
					psprintf("Another server hashed the %s rows that the user mapping may see.",
							 side_names[side]),
					NULL));
		if (capture->rows_fetched)
			diagnostics = lappend(
				diagnostics,
				diagnostic(
					"rows_fetched",
					psprintf(
						"The %s rows that the user mapping may see were fetched, and hashed here.",
						side_names[side]),
					scan->comparison->sides[side].has_other_wrappers
						? NULL
						: "Install pg_incql_evidence there, name it in the foreign server's option "
						  "\"extensions\", and use only types and expressions that postgres_fdw "
						  "sends."));
	}
	return diagnostics;
}
